"""covary.plot"""

from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv

WIENER = cv.GP(cv.Wiener(), mean=1.0)([4, 1, 9])
SORTED = [1, 0, 2]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_paths_run_in_order_of_time_with_one_label():
    _, ax = plt.subplots()
    assert cv.plot.paths(WIENER, 5, rng=0, ax=ax, lw=2, label="draws") is ax
    assert_array_equal(ax.lines[0].get_xdata(), [1, 4, 9])
    assert_array_equal([line.get_ydata() for line in ax.lines], WIENER.sample(5, rng=0)[:, SORTED])
    assert ax.get_legend_handles_labels()[1] == ["draws"]
    assert (ax.lines[0].get_alpha(), ax.lines[0].get_linewidth()) == (0.5, 2)


def test_paths_from_arrays():
    assert_array_equal(cv.plot.paths([2, 1], [5, 6]).lines[0].get_xydata(), [[1, 6], [2, 5]])


def test_a_band_spans_the_interval():
    ax = cv.plot.band(WIENER, 0.682689492)
    assert_array_equal(ax.lines[0].get_ydata(), 1)
    corners = np.unique(ax.collections[0].get_paths()[0].vertices.round(6), axis=0)
    assert_allclose(corners, [[1, 0], [1, 2], [4, -1], [4, 3], [9, -2], [9, 4]])


def test_a_covariance_image_is_centred_on_zero():
    image = cv.plot.covariance(WIENER).collections[0]
    assert_array_equal(image.get_array(), [[1, 1, 1], [1, 4, 4], [1, 4, 9]])
    assert image.get_clim() == (-9, 9)


def test_dates_stay_dates():
    dates = np.datetime64("2024-01-01T06:00") + np.arange(3) * np.timedelta64(50, "h")
    assert_array_equal(cv.plot.band(cv.GP(cv.RBF())(dates)).lines[0].get_xdata(), dates)


def test_only_the_covariance_image_takes_several_columns():
    field = cv.GP(cv.RBF())(np.eye(3))
    assert cv.plot.covariance(field).collections[0].get_array().shape == (3, 3)
    with pytest.raises(cv.InputError, match="one input column"):
        cv.plot.band(field)


def test_notebooks_get_tables_in_which_names_stay_text():
    kernel = cv.Matern(name="<b>$x$") + cv.Wiener(cv.Fixed(2))
    t = np.arange(1.0, 40)
    ranking = cv.compare([kernel], t, 9 * np.sin(t / 3), noise=cv.Fixed(0.1))
    for shown, rows in ((kernel, 5), (ranking, 2), (ranking.best, 4), (ranking.best.plan(), 0)):
        page = ElementTree.fromstring(shown._repr_html_())
        assert len(page.findall(".//tr")) == rows
        assert not page.findall(".//b")
        assert ("<b>$x$" if rows else "logpdf: markov (exact)") in "".join(page.itertext())


@pytest.mark.parametrize(("volatility", "lines"), [(0.2, 10), ([0.2, 0.4], 20)])
def test_a_motion_draws_its_paths(volatility, lines):
    source = cv.GeometricBrownianMotion(volatility=volatility)(np.linspace(0, 1, 9))
    drawn = [line.get_ydata() for line in cv.plot.paths(source, 10, rng=0).lines]
    assert len(drawn) == lines
    assert np.array_equal(drawn[:10], np.atleast_3d(source.sample(10, rng=0))[..., 0])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("names", ["ab", "abc"])
def test_the_columns_of_a_frame_are_paths(frame, names):
    columns = {name: [k, k + 5, k + 7] for k, name in enumerate(names)}
    ax = cv.plot.paths([1, 2, 3], frame(columns))
    assert_array_equal([line.get_ydata() for line in ax.lines], list(columns.values()))


@pytest.mark.parametrize("picture", [cv.plot.band, cv.plot.paths, cv.plot.covariance])
def test_zoned_times_are_labelled_as_utc(picture):
    for zone, label in ((None, ""), ("Asia/Tokyo", "time (UTC)")):
        marginal = cv.GP(cv.RBF())(pd.date_range("2024-01-01", periods=3, tz=zone))
        assert picture(marginal).get_xlabel() == label

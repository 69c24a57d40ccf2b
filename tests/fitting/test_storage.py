"""Model files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catalogue import MODELS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covary as cv
from covary import Fixed, Param
from covary.fitting.io.storage import VERSION

pytestmark = pytest.mark.filterwarnings("ignore::covary.FitWarning")

KEPT = Path(__file__).parents[1] / "data"
T = np.arange(30.0)
Y = np.sin(T / 3) + 0.1 * np.cos(T**2)


def assert_round_trip(fit, x_new, path):
    fit.save(path)
    loaded = cv.load(path)
    assert loaded.summary() == fit.summary()
    assert repr(loaded.gp) == repr(fit.gp)
    ours, theirs = fit.predict(x_new), loaded.predict(x_new)
    assert_array_equal(
        [ours.mean, ours.var, ours.sample(rng=0)], [theirs.mean, theirs.var, theirs.sample(rng=0)]
    )
    loaded.save(path.with_suffix(".again"))
    assert path.with_suffix(".again").read_bytes() == path.read_bytes()
    return loaded


@pytest.mark.parametrize("model", [m for m in MODELS if "Custom" not in repr(m.kernel)], ids=str)
@pytest.mark.exhaustive
def test_every_kernel(model, tmp_path):
    x = model.points(12, seed=1)
    fit = cv.fit(model.kernel, x, model.points(12, seed=2).reshape(12, -1)[:, 0], starts=1)
    assert_round_trip(fit, model.points(3, seed=3), tmp_path / "model.json")


STAMPS = 1_700_000_000_000_000_001 + 7 * np.arange(30)
FRAME = pd.DataFrame(
    {"day": pd.date_range("1960-01-01", periods=30, freq="7h"), "depth": np.cos(T)}
)


@pytest.mark.parametrize(
    ("gp", "x", "options"),
    [
        (cv.GP(cv.Matern(nu=np.inf, name="smooth"), Param(bounds=(-1, 1))), T, {"yerr": T / 300}),
        (cv.GP(cv.Wiener(start=STAMPS[0] - 3), 0.5), STAMPS, {"noise": Fixed(T / 300 + 0.01)}),
        (cv.GP(cv.Matern().on(0), cv.Trend(1, covariates=[1])), FRAME, {"method": "dense"}),
        (cv.RBF(lengthscale=[Fixed(2), Param(name="l", bounds=(None, 9))]), FRAME, {"noise": 0.1}),
        (cv.RBF(lengthscale=Param([2, 3], name="l")), np.c_[T, T % 3], {"noise": Param(0.1)}),
        (cv.RBF(), np.c_[T, 0 * T], {}),
        (cv.IntegratedWiener(), STAMPS, {}),
    ],
)
@pytest.mark.exhaustive
def test_all_that_a_fit_can_be_given(gp, x, options, tmp_path):
    fit = cv.fit(gp, x, np.where(T == 4, np.nan, Y), **options)
    loaded = assert_round_trip(fit, x[-3:], tmp_path / "model.json")
    assert_array_equal(loaded.cross_validate(2).mean, fit.cross_validate(2).mean)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_file_of_each_version_still_opens(version):
    fit = cv.load(KEPT / f"model-version-{version}.json")  # the Nile
    assert fit.params == pytest.approx({"wiener.variance": 1469.18, "noise": 15098.52}, abs=0.05)
    assert fit.stderr["noise"] == pytest.approx(3145, abs=2)
    assert (fit.labels.x, fit.labels.y, len(fit.y)) == (("year",), "volume", 100)
    assert_allclose(fit.predict({"year": [1971]}).mean, 798.37, atol=5e-3)
    assert fit.cross_validate(2).rmse > 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged, or is no model file"),
        (lambda text: "", "not JSON"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: "[1, 2]", "not a covary model file"),
        (lambda text: text.replace("1120.0", "1121.0"), "damaged: its contents have changed"),
        (lambda text: text.replace('"warnings"', '"other"'), "damaged"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "newer covary"),
    ],
)
def test_a_damaged_or_newer_file(damage, message, tmp_path):
    (tmp_path / "model.json").write_text(damage((KEPT / "model-version-1.json").read_text()))
    with pytest.raises(cv.ModelFileError, match=message):
        cv.load(tmp_path / "model.json")


def test_a_reformatted_file_is_not_damaged(tmp_path):
    model = json.loads((KEPT / "model-version-1.json").read_text())
    (tmp_path / "model.json").write_text(
        json.dumps(model, indent=4, sort_keys=True), "utf-8-sig", newline="\r\n"
    )
    assert cv.load(tmp_path / "model.json").logpdf == pytest.approx(-632.5456, abs=5e-5)


@pytest.mark.parametrize("gp", [cv.GP(cv.RBF(), np.sin), cv.Custom(lambda s, t: 0.9 ** abs(s - t))])
def test_code_is_not_saved_and_the_old_file_stays(gp, tmp_path):
    (tmp_path / "model.json").write_text("old")
    with pytest.raises(cv.InputError, match="holds no code"):
        cv.fit(gp, T, Y).save(tmp_path / "model.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_numbered_columns_are_still_matched_by_name(tmp_path):
    frame = pd.DataFrame(np.c_[T, np.cos(T)])
    assert_round_trip(cv.fit(cv.RBF(), frame, Y), frame.iloc[:3, ::-1], tmp_path / "model.json")


@pytest.mark.parametrize("names", [[("a", "x"), ("a", "y")], np.array([7, 3]), [0.5, 1.5]], ids=str)
def test_any_column_name_is_kept(names, tmp_path):
    columns = dict(zip(names, (T, np.cos(T)), strict=True))
    for x in (columns, pd.DataFrame(columns)):
        assert_round_trip(
            cv.fit(cv.RBF(), x, Y), dict(reversed(columns.items())), tmp_path / "m.json"
        )


def test_a_name_that_cannot_be_kept_is_refused(tmp_path):
    with pytest.raises(cv.InputError, match="cannot hold the column name"):
        cv.fit(cv.RBF(), {pd.Timestamp(0): T}, Y).save(tmp_path / "model.json")


def test_a_scipy_prior_is_kept(tmp_path):
    kernel = cv.RBF(lengthscale=Param(prior=stats.gamma(30, scale=0.05)))
    fit = cv.fit(kernel, T, Y, noise=Param(prior=stats.truncnorm(0, np.inf, scale=0.1)))
    loaded = assert_round_trip(fit, [40], tmp_path / "model.json")
    assert_array_equal(loaded.cross_validate(2).mean, fit.cross_validate(2).mean)


def test_a_prior_that_is_code_is_left_out_only_on_request(tmp_path):
    fit, path = cv.fit(cv.Wiener(Param(prior=lambda v: -v)), T, Y), tmp_path / "model.json"
    with pytest.raises(cv.InputError, match="priors=False"):
        fit.save(path)
    fit.save(path, priors=False)
    assert assert_round_trip(cv.load(path), [40], path).summary() == fit.summary()
    with pytest.raises(cv.InputError, match="holds no priors"):
        cv.load(path).cross_validate()


def test_dates_in_a_file_of_version_1_still_start_in_1970_and_keep_their_zone():
    fit = cv.load(KEPT / "model-version-1-dates.json")  # Wiener, mean 0, at noon in Tokyo
    days, new = 10 + np.arange(6) + 3 / 24, np.array([5.0, 20.0])
    variance, y = fit.params["wiener.variance"], np.array([3, 4, 2, 5, 6, 4])
    weights = np.linalg.solve(variance * np.minimum.outer(days, days) + 0.5 * np.eye(6), y)
    times = pd.to_datetime(new, unit="D")
    expected = variance * np.minimum.outer(new, days) @ weights
    assert_allclose(fit.predict(times.tz_localize("UTC")).mean, expected)
    with pytest.raises(cv.InputError, match="zone"):
        fit.predict(times)
    with pytest.raises(cv.InputError, match="holds no priors"):
        fit.cross_validate(2)

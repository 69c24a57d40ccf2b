"""One path as a function."""

import pickle

import numpy as np
import oracle
import pandas as pd
import pytest
from catalogue import MODELS
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
from covary.process.path import parts


@pytest.fixture(autouse=True)
def _few_normals(monkeypatch):
    monkeypatch.setattr(parts, "_AT_ONCE", 1)


def in_pieces(gp, x):
    path = gp.draw(rng=0)
    first = path(x[:2])
    middle = [path(x[2:3]), path(x[3:])]
    assert_array_equal(path(x), np.concatenate([first, *middle]))
    return path(x)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_exact_law_of_a_prior(model):
    x = model.points(6, seed=0)
    x[4] = x[0]
    mean, cov = oracle.law_of(lambda: in_pieces(cv.GP(model.kernel, 1.5), x))
    assert_array_equal(mean, 1.5)
    assert_allclose(cov, oracle.matrix(model.kernel, x), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.exhaustive
def test_the_exact_law_of_a_posterior(model):
    x, new, y = model.points(4, seed=1), model.points(5, seed=0), np.array([1, 0, 2, -1.0])
    new[1], noise = x[2], np.array([0, 0.1, 0.2, 0.1])
    posterior = cv.GP(model.kernel, cv.Trend(0))(x, noise=noise).condition(y)
    _, mean, cov = oracle.kriging(model.kernel, lambda *point: [1], x, y, noise, new)
    found_mean, found_cov = oracle.law_of(lambda: in_pieces(posterior, new))
    assert_allclose(found_mean, mean, rtol=1e-9, atol=1e-10)
    # A state of eleven derivatives has a covariance that is singular to rounding.
    assert_allclose(found_cov, cov, rtol=1e-8 if "10.5" in str(model) else 1e-9, atol=1e-10)


def test_thousands_of_single_queries_make_a_wiener_path():
    path, t = cv.GP(cv.Wiener(2), 3).draw(rng=0), np.random.default_rng(0).random(20_000)
    values = np.array([path(time) for time in t.tolist()])
    assert (path(0), path(0.0), type(path(0.5))) == (3, 3, float)
    assert_array_equal(path(t), values)
    steps = np.diff(values[np.argsort(t)]) / np.sqrt(2 * np.diff(np.sort(t)))
    oracle.assert_gaussian(steps[1:].reshape(-1, 3), 0, np.eye(3))
    with pytest.raises(cv.DomainError, match="negative time"):
        path(-1.0)
    with pytest.raises(cv.InputError, match="NaN"):
        path(np.nan)


@pytest.mark.parametrize(
    "kernel", [cv.Matern(nu=2.5), cv.IntegratedWiener(order=2), cv.RBF()], ids=repr
)
def test_a_smooth_path_stays_smooth_as_it_is_refined(kernel):
    path, t = cv.GP(kernel).draw(rng=0), 1 + 2.0 ** -np.arange(50)
    values = np.array([path(time) for time in [1.0, *t.tolist()]])
    slopes = (values[1:] - values[0]) / (t - 1)
    assert slopes[12] == pytest.approx(slopes[14], abs=0.02)
    assert abs(values[-15:] - values[0]).max() < 3e-6
    assert abs(np.diff(path(np.linspace(0.5, 3, 500)), 2)).max() < 1e-3


def test_a_posterior_on_singular_data_is_no_wider_than_it_should_be():
    x, new = np.linspace(0, 5, 60), np.array([6, 2.51, 7, 6.5])
    posterior = cv.GP(cv.RBF())(x).condition(np.sin(x))
    mean, cov = oracle.law_of(lambda: in_pieces(posterior, new))
    assert_allclose(mean, posterior(new).mean, atol=1e-3)
    assert_allclose(cov, posterior(new).cov, rtol=1e-2, atol=1e-8)


@pytest.mark.parametrize("kernel", [cv.Wiener(), cv.RBF()], ids=repr)
def test_a_pickled_path_goes_on_as_it_would_have(kernel):
    path = cv.GP(kernel)([1]).condition([2]).draw(rng=0)
    path([0.3, 2]), path(0.7)
    assert_array_equal(pickle.loads(pickle.dumps(path))([0.7, 0.5, 2]), path([0.7, 0.5, 2]))


def test_dates_grids_and_a_posterior_through_its_data():
    days = pd.date_range("2020-01-01", periods=3)
    path = cv.GP(cv.Wiener(start=days[0]))(days).condition([0, 5, 2]).draw(rng=1)
    assert path(days[1]) == pytest.approx(5)
    assert path(days[1] + pd.Timedelta(1, "ms")) == pytest.approx(5, abs=1e-3)
    field, grid = cv.GP(cv.RBF()).draw(rng=0), cv.Grid([0, 1, 2], [5, 6])
    assert field(grid)[2, 0] == field([[2, 5]]).item()
    with pytest.raises(cv.InputError, match="earlier points have 2"):
        field([1.0])
    with pytest.raises(cv.InputError, match="until it is conditioned"):
        cv.GP(cv.RBF(), cv.Trend()).draw()

"""Leaving out one row or many, against conditioning on the rest."""

import numpy as np
import pytest
from catalogue import MODELS
from numpy.testing import assert_allclose
from scipy import integrate, stats

import covary as cv
from covary.sklearn.regressor import held

pytestmark = pytest.mark.filterwarnings("ignore::covary.FitWarning")


def assert_leaves_one_out(kernel, mean, x, y, noise, method):
    f = cv.GP(kernel.rebuilt(held), mean)
    loo = cv.fit(f, x, y, noise=noise, method=method).loo()
    for row, rest in enumerate(~np.eye(len(y), dtype=bool)):
        posterior = f(x[rest], noise=noise[rest], method="dense").condition(y[rest])
        expected = posterior(x[row : row + 1], noise=noise[row])
        assert_allclose(
            [loo.mean[row], loo.var[row]], [*expected.mean, *expected.var], rtol=1e-7, atol=1e-9
        )


@pytest.mark.parametrize("mean", [0.5, cv.Trend(1)], ids=repr)
@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.exhaustive
def test_every_kernel_through_every_solver(model, mean):
    x, y = model.points(8, seed=1), np.random.default_rng(0).normal(size=8)
    x[2] = x[6]
    for method in model.methods[model.method == "diagonal" :]:
        assert_leaves_one_out(model.kernel, mean, x, y, np.linspace(0.1, 0.3, 8), method)


@pytest.mark.parametrize("method", ["markov", "dense"])
@pytest.mark.parametrize("mean", [0.0, cv.Trend(0)], ids=repr)
@pytest.mark.parametrize("noise", [[0, 0, 0, 0, 0.1], [1e-13] * 4 + [0.1], [0.1, 0, 0.2, 0, 0.3]])
def test_rows_with_little_or_no_noise(noise, mean, method):
    x, y = np.array([0, 1, 2.5, 3, 3]), np.array([0, 1, -1, 0.5, 0.7])
    assert_leaves_one_out(cv.Wiener(2), mean, x, y, np.array(noise), method)


def test_scores():
    scores = cv.Validation(
        np.array([0.3, np.nan, 9.0]), np.array([1.0, np.nan, 2]), np.array([4.0, np.nan, 9])
    )

    def crps(y, law):
        below = integrate.quad(lambda u: law.cdf(u) ** 2, -50, y)[0]
        return below + integrate.quad(lambda u: law.sf(u) ** 2, y, 50)[0]

    first, last = stats.norm(1, 2), stats.norm(2, 3)
    assert scores.crps == pytest.approx((crps(0.3, first) + crps(9, last)) / 2)
    assert scores.nll == pytest.approx(-(first.logpdf(0.3) + last.logpdf(9)) / 2)
    assert (scores.rmse, scores.coverage) == pytest.approx((np.sqrt((0.49 + 49) / 2), 0.5))


def test_folds():
    t = np.random.default_rng(0).permutation(60) / 3
    y = cv.GP(cv.Matern(lengthscale=3))(t, noise=0.05).sample(rng=0)
    fit = cv.fit(cv.Matern(), t, y)
    assert_allclose(fit.cross_validate(60, refit=False).var, fit.loo().var)

    blocked, middle = fit.cross_validate(3, blocked=True), (t >= 20 / 3) & (t < 40 / 3)
    expected = cv.fit(cv.Matern(), t[~middle], y[~middle]).predict(t[middle])
    assert_allclose([blocked.mean[middle], blocked.var[middle]], [expected.mean, expected.var])
    assert_allclose(fit.cross_validate(np.where(middle, "b", "a")).mean[middle], expected.mean)
    assert blocked.rmse > fit.cross_validate(3).rmse
    with pytest.raises(cv.InputError, match="61 folds, but only 60"):
        fit.cross_validate(61)


def test_a_million_rows_are_left_out_in_linear_time():
    t = np.arange(1e6)
    f = cv.GP(cv.Matern(lengthscale=cv.Fixed(20), variance=cv.Fixed(1)), 0)
    loo = cv.fit(f, t, f(t, noise=0.1).sample(rng=0), noise=cv.Fixed(0.1)).loo()
    assert loo.coverage == pytest.approx(0.95, abs=0.002)

"""Fits to exact values, as in computer experiments, end at one answer whatever the rounding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import covary as cv
from covary.fitting.model.objective import Objective
from covary.fitting.model.request import request_for

RNG = np.random.default_rng(0)
X, NEW = RNG.random((60, 2)), RNG.random((300, 2))


def wave(x):
    return np.sin(5 * x[:, 0]) + x[:, 1]


def branin(x):
    a, b = 15 * x[:, 0] - 5, 15 * x[:, 1]
    valley = b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


@pytest.mark.parametrize("noise", [0, None])
@pytest.mark.parametrize("kernel", [cv.Matern(nu=2.5), cv.RBF()], ids=repr)
@pytest.mark.parametrize("function", [wave, branin])
@pytest.mark.exhaustive
def test_other_rounding_gives_the_same_fit_and_no_warning(function, kernel, noise):
    y = function(X)
    fit = cv.fit(kernel, X, y, noise=noise)
    mean = fit.posterior(NEW).mean
    assert np.std(mean - function(NEW)) < 0.02 * y.std()
    for scale in (3.0, 0.7, 1.1):  # the same problem, in which every product rounds differently
        other = cv.fit(kernel, scale * X, y, noise=noise)
        for name, value in fit.params.items():
            units = scale if name.endswith("lengthscale") else 1
            assert_allclose(other.params[name] / units, value, rtol=0.02)
            assert_allclose(other.stderr[name] / units, fit.stderr[name], rtol=0.2)
        assert other.logpdf == pytest.approx(fit.logpdf, abs=0.02)
        assert_allclose(other.posterior(scale * NEW).mean, mean, atol=2e-4 * y.std())


def test_values_with_slopes():
    x = X[:15]
    y = [
        np.sin(3 * x[:, 0]) * x[:, 1],
        np.c_[3 * np.cos(3 * x[:, 0]) * x[:, 1], np.sin(3 * x[:, 0])],
    ]
    fits = [
        cv.fit(cv.Matern(nu=2.5), cv.Together(x, cv.Slopes(x)), [k * y[0], k * y[1]], noise=0)
        for k in (1, 3, 0.7)
    ]
    assert_allclose(
        *([fit.params["matern.lengthscale"] for fit in each] for each in (fits, fits[::-1])),
        rtol=0.01,
    )


@pytest.mark.parametrize("noise", [0, None])
def test_the_result_has_no_jitter(noise):
    fit = cv.fit(cv.Matern(nu=2.5), X[:30], branin(X[:30]), noise=noise)
    marginal = fit.gp(X[:30], noise=fit.noise)
    assert (fit.noise == 0) == (noise == 0)
    assert fit.logpdf == marginal.logpdf(branin(X[:30]))
    assert_allclose(fit.posterior(NEW).mean, marginal.condition(branin(X[:30]))(NEW).mean)


def test_a_singular_fit_interpolates_and_reports_its_rank():
    t = np.linspace(0, 50, 120)
    fit = cv.fit(cv.RBF(), t, np.sin(t / 3), noise=0)
    assert_allclose(fit.posterior(t + 0.2).mean[:-1], np.sin((t[:-1] + 0.2) / 3), atol=1e-6)
    assert f"rank {fit.gp(t).condition(fit.y).data.density.rank} of 120" in fit.notes[0]


def test_near_repeats_do_not_shorten_the_scale():
    x = np.vstack([X, X[:5] + 1e-7])
    fit = cv.fit(cv.Matern(nu=2.5), x, wave(x), noise=0)
    assert np.std(fit.posterior(NEW).mean - wave(NEW)) < 1e-3


def test_values_that_no_smooth_path_fits_are_fitted_with_a_warning():
    x = np.vstack([X, X[:1] + 1e-6])
    with pytest.warns(cv.FitWarning):
        fit = cv.fit(cv.RBF(), x, wave(x) + (np.arange(61) == 60), noise=0)
    assert_allclose(fit.posterior(x).mean, fit.y)


@pytest.mark.parametrize("kernel", [cv.RBF(), cv.RBF() * cv.Linear(start=-1)], ids=repr)
def test_the_gradient_has_the_jitters_part(kernel):
    model = request_for(kernel, X[:12], wave(X[:12]), 0, None, None, None, None).model()
    objective, point = Objective(model, model.data), np.zeros(len(model.slots))
    objective.jitter = 1e-3  # large enough for differences to see
    steps = 1e-5 * np.eye(len(point))
    expected = [(objective.value(point + h) - objective.value(point - h)) / 2e-5 for h in steps]
    assert_allclose(objective.value_and_grad(point)[1], expected, rtol=1e-6)

"""Ordinary and universal kriging, through every solver."""

from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from catalogue import M32, MODELS
from numpy.testing import assert_allclose
from scipy import stats

import covary as cv


def assert_posterior(posterior, x_new, mean, cov):
    marginal = posterior(x_new)
    assert_allclose(marginal.mean, mean, rtol=1e-8, atol=1e-9)
    assert_allclose(marginal.var, cov.diagonal(), rtol=1e-8, atol=1e-10)
    assert_allclose(marginal.cov, cov, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_every_kernel_through_every_solver(model):
    x, x_new, y = model.points(9, seed=1), model.points(4, seed=2), np.arange(9.0) % 4
    x[2] = x[6]
    logpdf, mean, cov = oracle.kriging(model.kernel, lambda *p: [1, *p], x, y, 0.1, x_new)
    for method in model.methods[model.method == "diagonal" :]:
        observed = cv.GP(model.kernel, cv.Trend(1))(x, noise=0.1, method=method)
        assert observed.logpdf(y) == pytest.approx(logpdf, rel=1e-10)
        posterior, noisy = observed.condition(y), cov + 0.2 * np.eye(4)
        assert_posterior(posterior, x_new, mean, cov)
        oracle.assert_gaussian(posterior(x_new, noise=0.2).sample(4000, rng=0), mean, noisy)
        expected = -0.5 * np.linalg.slogdet(2 * np.pi * noisy)[1]
        assert posterior(x_new, noise=0.2).logpdf(mean) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("method", ["markov", "dense"])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_wiener_process_from_an_unknown_level_with_no_noise(method, count):
    t, y = np.array([0, 1, 3, 4, 9.0])[:count], np.array([7, 8, 6, 6.5, 2])[:count]
    observed = cv.GP(cv.Wiener(2), cv.Trend(0))(t, method=method)
    steps = -0.5 * (np.diff(y) ** 2 / (2 * np.diff(t)) + np.log(4 * np.pi * np.diff(t)))
    assert observed.logpdf(y) == pytest.approx(steps.sum(), abs=1e-12)
    later = observed.condition(y)([0, t[-1] + 3])
    assert_allclose([later.mean, later.var], [[7, y[-1]], [0, 6]], atol=1e-12)


@pytest.mark.parametrize(
    ("trend", "terms"),
    [
        (cv.Trend(2), lambda a, b: [1, a, b, a * a, a * b, b * b]),
        (cv.Trend(2, covariates=[1]), lambda a, b: [1, a, a * a, b]),
        (cv.Trend(1, columns=[1]), lambda a, b: [1, b]),
        (cv.Trend(covariates=lambda x: x**2), lambda a, b: [1, a * a, b * b]),
    ],
    ids=["quadratic", "covariate", "one column", "function"],
)
def test_terms_and_their_coefficients(trend, terms):
    rng, kernel = np.random.default_rng(0), M32.on(0)
    x, x_new, y = 3 + rng.random((12, 2)), 3 + rng.random((3, 2)), rng.normal(size=12)
    logpdf, mean, cov = oracle.kriging(kernel, terms, x, y, 0.1, x_new)
    observed = cv.GP(kernel, trend)(x, noise=0.1)
    assert observed.plan().method == "markov"
    assert observed.logpdf(y) == pytest.approx(logpdf, rel=1e-10)
    assert_posterior(observed.condition(y), x_new, mean, cov)
    in_turn = cv.GP(kernel, trend)(x[:8], noise=0.1).condition(y[:8])(x[8:], noise=0.1)
    assert_posterior(in_turn.condition(y[8:]), x_new, mean, cov)

    design = np.array([terms(*point) for point in x], dtype=float)
    weighted = np.linalg.solve(oracle.matrix(kernel, x) + 0.1 * np.eye(12), design)
    spread = np.linalg.inv(design.T @ weighted)
    expected = np.c_[spread @ weighted.T @ y, np.sqrt(spread.diagonal())]
    assert_allclose(list(observed.condition(y).coefficients().values()), expected, rtol=1e-6)


def test_a_cubic_in_dates_or_julian_dates_keeps_its_digits():
    days, y = np.arange(10), np.random.default_rng(0).normal(size=10)
    f = cv.GP(M32, cv.Trend(3))
    plain = f(days, noise=0.1)
    for start in (2_450_000, pd.Timestamp("2020-01-01")):
        unit = pd.Timedelta(days=1) if isinstance(start, pd.Timestamp) else 1
        far = f(start + pd.Index(days) * unit, noise=0.1)
        assert far.logpdf(y) == pytest.approx(plain.logpdf(y), rel=1e-12)
        ahead = far.condition(y)([start + 12 * unit])
        assert ahead.mean == pytest.approx(plain.condition(y)([12]).mean, rel=1e-11)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: cv.GP(M32, cv.Trend())([0, 1]).sample(), "until it is conditioned"),
        (lambda: cv.GP(M32, cv.Trend())([0, 1]).var, "until it is conditioned"),
        (lambda: cv.GP(M32, cv.Trend(2))([0, 1, 1], noise=1).logpdf([0, 1, 2]), "only 2 distinct"),
        (
            lambda: cv.GP(M32, cv.Trend(1))([[0, 0], [1, 2], [2, 4]]).condition([0, 1, 2]),
            "collinear",
        ),
        (lambda: cv.GP(M32, cv.Trend(covariates=[1]))([0, 1]), "asks for column 1"),
        (lambda: cv.GP(M32, cv.Trend(6))(np.eye(9)), "the limit is 1,000"),
        (lambda: cv.GP(cv.White(), cv.Trend())([0, 1], method="diagonal"), "coefficients tie"),
        (lambda: cv.GP(M32, cv.Trend), "with its degree"),
        (lambda: cv.Trend(0.5), "whole number"),
    ],
)
def test_mistakes(use, message):
    with pytest.raises(cv.CovaryError, match=message):
        use()


NILE = pd.read_csv(Path(__file__).parents[2] / "examples" / "data" / "nile_flow.csv")


@pytest.mark.parametrize("origin", [0, 1870, 1871, 3000])
def test_the_constant_beside_a_wiener_term_is_the_first_level(origin):
    # The smoothed level of 1871 and its variance, by the exact diffuse filter.
    fit = cv.fit(cv.Wiener(), NILE.year - origin, NILE.volume)
    assert fit.coefficients["constant"] == pytest.approx((1111.668, 4032.158**0.5), rel=1e-4)


def test_each_output_has_such_a_constant():
    y = {
        "a": NILE.volume,
        "b": np.roll(NILE.volume, 3),
    }
    fit = cv.fit(cv.Wiener(), NILE.year, y)
    first = fit.posterior([1871])
    assert_allclose(list(fit.coefficients.values()), np.c_[first.mean[0], first.std[0]], rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_aic_compares_trends_in_any_units(scale):
    junk, year, y = np.random.default_rng(0).normal(size=100), NILE.year, NILE.volume.to_numpy()
    gp = cv.GP(cv.Wiener().on(0), cv.Trend(0, covariates=[1]))
    fit = cv.fit(gp, {"year": year, "junk": scale * junk}, y)
    # The density of the first differences, at the covariate's estimate.
    differences, effect = np.diff(np.eye(100), axis=0), fit.coefficients["junk"][0] * scale * junk
    covariance = (
        fit.params["wiener.variance"] * np.eye(99) + fit.noise * differences @ differences.T
    )
    logpdf = stats.multivariate_normal(cov=covariance).logpdf(np.diff(y - effect))
    assert fit.aic == pytest.approx(2 * 4 - 2 * logpdf)
    assert -3 < fit.aic - cv.fit(cv.Wiener(), year, y).aic < 2.01


@pytest.mark.parametrize("first", [0, np.datetime64("2020-01-01")])
def test_a_free_mean_beside_a_wiener_term_leaves_the_noise_to_be_found(first):
    rng = np.random.default_rng(3)
    y = 100 + np.cumsum(rng.normal(size=300)) + rng.normal(size=300)
    fit = cv.fit(cv.GP(cv.Wiener(), cv.Param()), first + np.arange(300), y)
    since_start = 299.0 + np.arange(300)
    covariance = fit.params["wiener.variance"] * np.minimum.outer(since_start, since_start)
    normal = stats.multivariate_normal(
        np.full(300, fit.params["mean"]), covariance + fit.noise * np.eye(300)
    )
    assert fit.logpdf == pytest.approx(normal.logpdf(y))
    assert abs(fit.noise - 1) < 3 * fit.stderr["noise"] < 0.6

"""Inputs long enough to cross runs, tiles and batches, and to earn unrolled loops."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats

import covary as cv
from covary.compiled import layouts

WIDE_STATE = cv.Matern(nu=2.5) * cv.Oscillator() * cv.Matern(lengthscale=3) + cv.Wiener(0.1)


def kriging(kernel, x, y, noise, new):
    factor = linalg.cholesky(kernel(x) + np.diag(noise), lower=True)
    z, V = (linalg.solve_triangular(factor, b, lower=True) for b in (y, kernel(x, new)))
    logpdf = stats.norm.logpdf(z).sum() - np.log(factor.diagonal()).sum()
    return logpdf, z @ V, kernel(new) - V.T @ V


@pytest.mark.parametrize("exact_from", [None, 0, 1500], ids=["plain", "roots", "switching"])
@pytest.mark.parametrize("method", ["markov", "dense"])
@pytest.mark.exhaustive
def test_several_runs_and_chunks(method, exact_from):
    rng, kernel = np.random.default_rng(0), WIDE_STATE + cv.Linear(0.01)
    x, new = np.cumsum(rng.uniform(0.05, 0.2, 2000)), rng.uniform(0, 260, 2500)
    noise = rng.uniform(0.1, 0.2, 2000)
    if exact_from is not None:
        noise[exact_from::7] = 0
    marginal = cv.GP(kernel)(x, noise=noise, method=method)
    paths = marginal.sample(3, rng=1)
    logpdf, mean, cov = kriging(kernel, x, paths[2], noise, new)
    posterior = marginal.condition(paths[2])(new)
    assert marginal.logpdf(paths)[2] == pytest.approx(logpdf, rel=1e-10)
    assert_allclose(posterior.var, cov.diagonal(), atol=1e-9)
    assert_allclose(posterior.mean, mean, atol=1e-9)
    assert_allclose(posterior.cov, cov, atol=1e-9)
    assert abs(logpdf - marginal.logpdf(0 * x) + 1000) < 160  # half a chi-square, to 5 sigma


@pytest.mark.parametrize("noise", [0.1, 0.0])
@pytest.mark.exhaustive
def test_unrolled_loops_give_the_same_bits(monkeypatch, noise):
    def results(threshold):
        monkeypatch.setattr(layouts, "WORTH_UNROLLING", threshold)
        marginal = cv.GP(cv.Matern() + cv.Wiener())(np.linspace(1, 90, 300), noise=noise)
        paths = marginal.sample(3, rng=0)
        posterior = marginal.condition(paths[0])([0.5, 7.7, 95])
        return np.hstack([*paths, marginal.logpdf(paths), posterior.mean, posterior.var])

    assert_array_equal(results(np.inf), results(0))


def test_a_long_ornstein_uhlenbeck_path_follows_its_recursion():
    t = np.cumsum(np.random.default_rng(0).exponential(0.1, 300_000))
    marginal = cv.GP(cv.OrnsteinUhlenbeck(rate=0.5, volatility=1))(t)
    paths, gaps = marginal.sample(2, rng=0), np.diff(t, prepend=-np.inf)
    spread = np.sqrt(-np.expm1(-gaps))
    shocks = (paths - np.exp(-0.5 * gaps) * np.roll(paths, 1, axis=1)) / spread
    assert stats.kstest(shocks.ravel(), "norm").pvalue > 1e-3
    assert abs(np.corrcoef(shocks)[0, 1]) < 0.01
    assert_allclose(marginal.logpdf(paths), (stats.norm.logpdf(shocks) - np.log(spread)).sum(1))


def test_a_long_smooth_path_has_the_right_increments():
    kernel, t = cv.Matern(nu=2.5, lengthscale=0.01), np.arange(200_000) * 1e-4
    path = cv.GP(kernel)(t).sample(rng=0)
    third = np.array([1, -3, 3, -1])
    assert np.diff(path, n=3).var() == pytest.approx(third @ kernel(t[:4]) @ third, rel=0.02)


@pytest.mark.parametrize(
    "kernel", [cv.Linear() + cv.White(), cv.Oscillator() + cv.Constant() + cv.White()], ids=str
)
def test_paths_do_not_depend_on_threads_or_batches(monkeypatch, kernel):
    x = np.random.default_rng(0).uniform(0, 1000, 300_000)
    marginal = cv.GP(kernel, mean=np.sin)(x, noise=0.1)
    posterior = cv.GP(kernel)(x[:500], noise=1).condition(np.sin(x[:500]))(x)
    for law in (marginal, posterior):
        monkeypatch.setenv("COVARY_NUM_THREADS", "1")
        alone = law.sample(9, rng=4)
        monkeypatch.setenv("COVARY_NUM_THREADS", "5")
        assert_array_equal(law.sample(9, rng=4), alone)
        assert_array_equal(law.sample(2, rng=4, first=5), alone[5:7])


def peak_bytes(call):
    call()  # so that compiling is not counted
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("kernel", [cv.Wiener(), cv.Linear() + cv.White(), cv.RBF()], ids=str)
def test_sampling_holds_little_beyond_its_output(monkeypatch, kernel):
    monkeypatch.setenv("COVARY_NUM_THREADS", "2")
    marginal = cv.GP(kernel, mean=np.sin)(np.linspace(0, 1, 500), noise=0.1)
    assert peak_bytes(lambda: marginal.sample(20_000, rng=0)) < 1.1 * 8 * 10**7


def test_the_dense_method_holds_one_matrix(monkeypatch):
    monkeypatch.setenv("COVARY_NUM_THREADS", "2")
    x = np.random.default_rng(0).random((2000, 3))
    f = cv.GP(cv.Matern() * cv.RBF() + cv.Periodic())
    assert peak_bytes(lambda: f(x, noise=0.1).logpdf(x[:, 0])) < 1.2 * 8 * 2000**2


def test_jobs_that_cannot_fit_are_refused_before_they_start():
    huge = cv.GP(cv.RBF())(np.arange(2_000_000) ** 1.1, noise=0.1)
    assert huge.plan().memory == 32e12
    assert huge.var[0] == 1.1
    wiener = cv.GP(cv.Wiener())(np.arange(10**5))
    jobs = (
        huge.sample,
        lambda: huge.cov,
        lambda: huge.logpdf(huge.mean),
        lambda: wiener.sample(10**9),
    )
    for job in jobs:
        with pytest.raises(cv.TooLargeError, match=r"needs \d+ TB"):
            job()


@pytest.mark.parametrize("row", [2**18 - 1, 2**18, 2**19 - 1])
def test_checks_see_the_rows_where_two_bands_meet(row):
    t, wiener = np.arange(2.0**19 + 5), cv.GP(cv.Wiener())
    path = wiener(t).sample(rng=0)
    t[[row, row + 1]] = t[[row + 1, row]]
    assert_array_equal(wiener(t).sample(rng=0), path[t.astype(int)])
    t[row] = np.nan
    with pytest.raises(cv.InputError, match=f"NaN .* in row {row}"):
        wiener(t)

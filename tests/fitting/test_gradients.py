"""Likelihoods and their gradients, through every solver, against the oracle."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from catalogue import M12, M32, M52, MODELS, RINGING
from gradient_oracle import assert_right, by_oracle, differences
from numpy.testing import assert_array_equal
from scipy import integrate, stats

import covary as cv
from covary.kernels.distance import distance
from covary.kernels.radial import Radial


@pytest.mark.parametrize("mean", [cv.Param(0.3), cv.Trend(1)], ids=["fitted mean", "trend"])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_every_kernel_through_every_solver(model, mean):
    x, y = model.points(8, seed=1), np.random.default_rng(2).normal(size=8)
    if isinstance(mean, cv.Param):
        x[3] = x[5]
    yerr, expected, theta = np.linspace(0, 0.3, 8), None, None
    for method in model.methods[isinstance(mean, cv.Trend) and model.method == "diagonal" :]:
        f = cv.GP(model.kernel, mean)
        ll = cv.Likelihood(f, x, y, noise=cv.Param(0.2), yerr=yerr, method=method)
        theta = np.linspace(-0.4, 0.5, len(ll.names))
        expected = assert_right(ll, by_oracle(ll, x, y, yerr**2), theta, expected)


class Triangle(Radial):
    max_columns = 1
    why_valid = "it is the length shared by two intervals"

    def formula(self, s, t):
        return self.variance * np.maximum(0, 1 - distance(s, t, self.lengthscale))


def test_a_new_kernel_needs_only_its_formula():
    x, y = np.array([0, 0.3, 0.9, 1.4, 3]), np.array([1, 0.5, -1, 0, 2])

    def logpdf(theta):
        variance, scale, noise = np.exp(theta)
        cov = variance * np.maximum(0, 1 - abs(x - x[:, None]) / scale) + noise * np.eye(5)
        return stats.multivariate_normal(cov=cov).logpdf(y)

    assert_right(cv.Likelihood(cv.GP(Triangle(), 0), x, y), logpdf, np.array([0.2, 0.25, -1]))


@pytest.mark.parametrize(
    "kernel",
    [
        cv.Matern(nu=cv.Param(1.5)),
        cv.Wiener(cv.Fixed(2)) * cv.Matern() + cv.Matern() * cv.OrnsteinUhlenbeck(volatility=2),
        cv.Matern(nu=cv.Param(0.4, bounds=(0.1, 3))),
        cv.Matern(nu=1, lengthscale=cv.Param(bounds=(None, 5))),
        cv.Oscillator(quality=0.5, period=cv.Param(2, bounds=(1, None))) * cv.RBF(),
        cv.RBF(lengthscale=cv.Param(name="l")) + cv.Matern(lengthscale=cv.Param(2, name="l")),
        cv.Matern(variance=cv.Param(2, name="v")) * cv.Wiener(cv.Param(2, name="v")),
    ],
    ids=repr,
)
def test_orders_bounds_and_ties(kernel):
    x, y = np.array([0.1, 0.5, 0.6, 1.9, 3]), np.array([1, 0.5, -1, 0, 2])
    ll = cv.Likelihood(cv.GP(kernel, 0), x, y, noise=0.1)
    assert_right(ll, by_oracle(ll, x, y), ll.start)


@pytest.mark.parametrize("method", ["markov", "dense"])
@pytest.mark.parametrize("mean", [0.0, cv.Trend(0), cv.Trend(1)], ids=repr)
@pytest.mark.parametrize(
    "kernel", [M52, M12 + RINGING, cv.Wiener(2) + cv.Cosine(period=3, variance=1)], ids=repr
)
def test_without_noise_and_with_a_point_that_only_features_leave_free(kernel, mean, method):
    x = np.array([0, 0.1, 0.15, 0.9, 1.5, 2.2, 3])
    ll = cv.Likelihood(cv.GP(kernel, mean), x, np.cos(x), noise=0, method=method)
    assert_right(ll, by_oracle(ll, x, np.cos(x)), ll.start)


@pytest.mark.parametrize("noise", [0.1, 1e-8])
@pytest.mark.parametrize("kernel", [M32, M12 * cv.Cosine(period=2) + RINGING], ids=repr)
@pytest.mark.exhaustive
def test_a_series_of_many_runs(kernel, noise):
    t = 2_450_000 + np.cumsum(np.random.default_rng(0).exponential(0.1, 50_000))
    y = cv.GP(kernel)(t, noise=noise).sample(rng=1)
    ll = cv.Likelihood(cv.GP(kernel, cv.Trend(1)), t, y, noise=noise)

    def logpdf(theta):
        return ll.gp(theta)(t, noise=ll.params(theta)["noise"]).logpdf(y)

    assert_right(ll, logpdf, ll.start + 0.1)


def test_a_dense_gradient_of_many_tiles_holds_one_matrix():
    rng = np.random.default_rng(0)
    x, y = rng.random((1500, 6)), rng.normal(size=1500)
    ll = cv.Likelihood(cv.Matern(nu=2.5), x, y)
    theta, direction = np.linspace(-1, 0, 8), rng.normal(size=8)
    (expected,) = differences(lambda h: ll(theta + h * direction), np.zeros(1))
    tracemalloc.start()
    gradient = ll.value_and_grad(theta)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert gradient @ direction == pytest.approx(expected, rel=1e-7)
    assert peak < 2 * 8 * 1500**2


@pytest.mark.parametrize("bounds", [None, (0.5, 9), (0.5, None), (None, 9)])
def test_a_prior_becomes_a_density_over_theta(bounds):
    prior, x, y = stats.lognorm(0.7, scale=2), [1.0, 2.0, 4.0], [1.0, 0.0, 3.0]
    with_prior, without = (
        cv.Likelihood(cv.GP(cv.Wiener(cv.Param(2, bounds=bounds, prior=p)), 0), x, y, noise=0)
        for p in (prior, None)
    )
    mass = integrate.quad(lambda u: np.exp(with_prior([u]) - without([u])), -30, 30, points=[0])[0]
    low, high = bounds or (None, None)
    assert mass == pytest.approx(prior.cdf(high or np.inf) - prior.cdf(low or 0), rel=1e-5)
    assert_right(with_prior, with_prior, np.array([0.4]))
    assert with_prior.params(with_prior.start)["wiener.variance"] == pytest.approx(2)


@pytest.mark.parametrize("kernel", [cv.Matern(), cv.RBF(), cv.Oscillator() * cv.Cosine()], ids=repr)
@pytest.mark.parametrize("wild", [-1e4, -290, -80, 80, 290, np.inf, np.nan])
def test_a_wild_theta_is_no_error(kernel, wild):
    ll = cv.Likelihood(kernel, np.arange(30.0), np.sin(np.arange(30.0)))
    for move in np.eye(len(ll.names), dtype=bool):
        theta = np.where(move, wild, 0.0)
        value, gradient = ll.value_and_grad(theta)
        assert ll(theta) < np.inf
        assert value < np.inf
        assert np.isfinite(gradient).all()


def test_a_singular_covariance_is_not_compared_with_a_regular_one():
    x = np.linspace(0, 1, 50)
    ll = cv.Likelihood(cv.GP(cv.RBF(), 0), x, x, noise=0)
    assert ll([0, 0]) == -np.inf
    assert np.isfinite(ll(ll.start))


def test_threads_and_pickles_give_the_same_values():
    t = np.arange(2000.0)
    ll, thetas = cv.Likelihood(cv.Matern(), t, np.sin(t)), np.random.default_rng(0).random((300, 3))
    expected = [ll(theta) for theta in thetas]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(ll, thetas)), expected)
    assert pickle.loads(pickle.dumps(ll))(thetas[0]) == expected[0]
    assert ll.params(thetas)["noise"] == pytest.approx(np.exp(thetas[:, 2]))
    with pytest.raises(cv.InputError, match=r"one number each for .*matern\.variance"):
        ll([0, 0])

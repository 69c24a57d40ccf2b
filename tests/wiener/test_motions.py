"""Motions as processes: moments, densities and conditioning, against closed forms and SciPy."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, linalg, special, stats

import covary as cv

T = np.array([0.7, 0.2, 3.0, 1.5])
R = np.array([[1, -0.6], [-0.6, 1]])


def by_ode(matrix, drift, volatility, initial, t, correlation=R):
    """The mean and the covariance of the flattened path, from their differential equations."""
    m = len(initial)

    def slopes(u, state):
        F, mean, P, flow = matrix(u), state[:m], *state[m:].reshape(2, m, m)
        W = np.outer(volatility(u), volatility(u)) * correlation[:m, :m]
        return np.r_[F @ mean + drift(u), np.ravel(F @ P + P @ F.T + W), np.ravel(F @ flow)]

    start = np.r_[initial, np.zeros(m * m), np.eye(m).ravel()]
    states = [
        integrate.solve_ivp(slopes, (0, end), start, "DOP853", rtol=1e-13, atol=1e-15).y[:, -1]
        for end in t
    ]
    P, flows = np.array([state[m:].reshape(2, m, m) for state in states]).swapaxes(0, 1)

    def block(i, j):
        return flows[i] @ np.linalg.solve(flows[j], P[j]) if t[i] >= t[j] else block(j, i).T

    rows = range(len(t))
    return np.array(states)[:, :m], np.block([[block(i, j) for j in rows] for i in rows])


SPIN = np.array([[-0.3, 2.0], [-1.0, -0.1]])
CASES = {
    "drifts": (
        cv.BrownianMotion(drift=[1, -2], volatility=[0.5, 2], initial=[3, 0], correlation=R),
        (lambda u: np.zeros((2, 2)), lambda u: [1, -2], lambda u: [0.5, 2], [3, 0]),
    ),
    "two factors": (
        cv.MeanReversion(rate=[0.1, 2], level=1, volatility=[0.5, 2], correlation=R),
        (lambda u: -np.diag([0.1, 2]), lambda u: [0.1, 2], lambda u: [0.5, 2], [0, 0]),
    ),
    "a moving level": (
        cv.MeanReversion(rate=2, level=lambda t: 1 + t, volatility=0.3),
        (lambda u: -2 * np.eye(1), lambda u: [2 + 2 * u], lambda u: [0.3], [0]),
    ),
    "all moving": (
        cv.MeanReversion(rate=[np.cosh, 1], level=np.sin, volatility=[1, np.exp], correlation=R),
        (
            lambda u: -np.diag([np.cosh(u), 1]),
            lambda u: np.sin(u) * np.array([np.cosh(u), 1]),
            lambda u: [1, np.exp(u)],
            [0, 0],
        ),
    ),
    "coupled": (
        cv.LinearSDE(matrix=SPIN, drift=[1, 0], volatility=[0, 1], initial=[1, 2], correlation=R),
        (lambda u: SPIN, lambda u: [1, 0], lambda u: [0, 1], [1, 2]),
    ),
    "coupled and moving": (
        cv.LinearSDE(matrix=[[-1, np.cos], [0.5, -0.2]], initial=[1, 2], correlation=R),
        (lambda u: np.array([[-1, np.cos(u)], [0.5, -0.2]]), lambda u: 0, lambda u: [1, 1], [1, 2]),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_moments_densities_and_conditioning(case):
    motion, equation = CASES[case]
    paths, (mean, cov) = motion(T), by_ode(*equation, T)
    close = {"rtol": 1e-7, "atol": 1e-9}
    assert_allclose(paths.mean.ravel(), mean.ravel(), **close)
    assert_allclose(paths.cov, cov, **close)
    assert_allclose(paths.var.ravel(), cov.diagonal(), **close)
    y, mean = paths.sample(rng=0), mean.ravel()
    assert paths.plan("logpdf").method == "markov"
    assert_allclose(paths.logpdf(y), stats.multivariate_normal(mean, cov).logpdf(y.ravel()), 1e-7)
    y.ravel()[[0, -1]] = np.nan
    seen = ~np.isnan(y.ravel())
    gain = np.linalg.solve(cov[seen][:, seen], cov[seen]).T
    posterior = paths.condition(y)(T)
    assert_allclose(posterior.mean.ravel(), mean + gain @ (y.ravel() - mean)[seen], **close)
    assert_allclose(posterior.cov, cov - gain @ cov[seen], rtol=1e-6, atol=1e-7)
    assert_allclose(posterior.sample(3, rng=1).reshape(3, -1)[:, seen], [y.ravel()[seen]] * 3)


@pytest.mark.parametrize("sobol", [None, "bridge"])
@pytest.mark.parametrize("case", CASES)
def test_the_joint_distribution_of_draws(case, sobol):
    motion, equation = CASES[case]
    (mean, cov), count = by_ode(*equation, T), 2**14
    draws = motion(T).sample(count, rng=0, sobol=sobol).reshape(count, -1)
    white = linalg.solve_triangular(np.linalg.cholesky(cov), (draws - mean.ravel()).T, lower=True)
    assert abs(white.mean(axis=1)).max() < 4.5 / count**0.5
    assert abs(white @ white.T / count - np.eye(len(white))).max() < 6 / count**0.5


def test_hull_white_reprices_its_initial_curve():
    a, sigma, maturities = 0.1, 0.01, np.array([0.25, 5, 30])

    def forward(t):
        return 0.05 - 0.02 * np.exp(-t / 4)

    def theta(t):
        return 0.005 * np.exp(-t / 4) + a * forward(t) - sigma**2 / (2 * a) * np.expm1(-2 * a * t)

    paths = cv.LinearSDE(
        matrix=[[-a, 0], [1, 0]], drift=[theta, 0], volatility=[sigma, 0], initial=[0.03, 0]
    )(maturities)
    bonds = np.exp(-0.05 * maturities - 0.08 * np.expm1(-maturities / 4))
    assert_allclose(np.exp(paths.var / 2 - paths.mean)[:, 1], bonds, rtol=1e-12)
    drawn = np.exp(-paths.sample(2**13, rng=0, sobol="pca")[:, :, 1]).mean(axis=0)
    assert_allclose(drawn, bonds, rtol=1e-3)
    short = cv.MeanReversion(rate=a, level=lambda t: theta(t) / a, volatility=sigma, initial=0.03)
    assert_allclose(short(maturities).mean, paths.mean[:, 0], rtol=1e-12)


@given(st.floats(0.01, 0.99), st.floats(1e-6, 1e6))
def test_a_jump_in_the_volatility_anywhere(place, end):
    motion = cv.BrownianMotion(volatility=lambda t: np.where(t < place * end, 1, 3))
    assert_allclose(motion([end]).var, end * (place + 9 * (1 - place)), rtol=1e-11)


@pytest.mark.parametrize("gap", [1e-12, 1.0, 1e4])
def test_steps_of_any_length_keep_their_digits(gap):
    moving = cv.MeanReversion(rate=lambda t: 3 + 0 * t, level=2)([gap])
    assert_allclose([moving.mean, moving.var], -np.expm1([[-3 * gap], [-6 * gap]]) * [[2], [1 / 6]])
    integral = cv.LinearSDE(matrix=[[0, 0], [1, 0]], volatility=[1, 0])([gap])
    assert_allclose(integral.cov, [[gap, gap**2 / 2], [gap**2 / 2, gap**3 / 3]], rtol=1e-12)


@pytest.mark.parametrize("drift", [0, np.zeros_like])
def test_a_long_chain_of_integrals(drift):
    paths = cv.LinearSDE(matrix=np.eye(9, k=1), volatility=[0] * 8 + [1], drift=drift)([2])
    order = np.arange(9)[::-1]
    expected = 2.0 ** (2 * order + 1) / ((2 * order + 1) * special.factorial(order) ** 2)
    assert_allclose(paths.var[0], expected, rtol=1e-10)


def test_columns_are_matched_by_name():
    paths = cv.BrownianMotion(volatility=pd.Series({"a": 1, "b": 5}))([1])
    swapped = pd.DataFrame({"b": [3.0], "a": [1.0]})
    assert_allclose(paths.logpdf(swapped), stats.norm.logpdf([1, 3], 0, [1, 5]).sum())
    assert_allclose(paths.condition(swapped)([2]).mean, [[1, 3]])


def test_a_value_that_is_determined_has_no_jacobian():
    paths = cv.GeometricBrownianMotion(volatility=0.3, correlation=np.ones((2, 2)))([1])
    assert_allclose(paths.logpdf([[2, 2]]), stats.lognorm.logpdf(2, 0.3, scale=np.exp(-0.045)))


def test_pickling():
    motion = cv.MeanReversion(level=np.sin, rate=np.cosh, volatility=np.exp)
    for each in (motion(T), motion([0.1]).condition([1])(T), (2 * motion + motion / 3)(T)):
        drawn = each.sample(rng=0)
        assert_array_equal(pickle.loads(pickle.dumps(each)).sample(rng=0), drawn)


def test_a_long_series_crosses_chunks():
    t = np.linspace(0, 1, 20_001)[1:]
    paths = cv.BrownianMotion(volatility=lambda t: 1 + t)(t)
    y, deviations = paths.sample(rng=0), np.sqrt(np.diff((1 + t) ** 3, prepend=1) / 3)
    assert_allclose(paths.logpdf(y), stats.norm.logpdf(np.diff(y, prepend=0), 0, deviations).sum())


def test_a_geometric_motion_is_log_normal():
    paths = cv.GeometricBrownianMotion(drift=0.1, volatility=0.4, initial=50)([0, 1, 3, 3])
    t = np.array([1.0, 3.0])
    exact = stats.lognorm(0.4 * t**0.5, scale=50 * np.exp(0.02 * t))
    assert_allclose([paths.mean[1:3], paths.std[1:3]], [exact.mean(), exact.std()])
    assert_allclose(paths.cov[1, 2], 2500 * np.exp(0.4) * np.expm1(0.16))
    assert_allclose(paths.quantile([0.1, 0.8])[:, 1:3], exact.ppf([[0.1], [0.8]]))
    assert_allclose(paths.cdf([[60], [-1]])[:, :3], [[1, *exact.cdf(60)], [0, 0, 0]])
    later = stats.lognorm(0.4 * 2**0.5, scale=60 * np.exp(0.04))
    found = paths.logpdf([[50, 60, 40, 40], [50, 60, np.nan, 40], [51, 60, 40, 40], [50, 0, 4, 4]])
    assert_allclose(found, [exact.logpdf(60)[0] + later.logpdf(40)] * 2 + [-np.inf] * 2)


def test_a_bridge_and_a_forecast():
    bridge = cv.BrownianMotion(drift=7, volatility=2, initial=1)([4]).condition([3])
    t = np.array([0, 1, 2.5, 4, 6])
    assert_allclose(bridge(t).mean, [1, 1.5, 2.25, 3, 17])
    assert_allclose(bridge(t).var, [0, 3, 3.75, 0, 8], atol=1e-14)
    assert_allclose([bridge([6]).mean, bridge([6]).var], [[17], [8]])
    assert_allclose(bridge([2]).condition([0])([1, 3, 5]).mean, [0.5, 1.5, 10])
    assert_allclose(bridge([5]).condition([0])([6]).mean, 7)
    assert_allclose(bridge([5]).condition([0])([2, 4.5]).mean, [2, 1.5])
    assert_allclose(pickle.loads(pickle.dumps(bridge))(t).mean, bridge(t).mean)
    assert_allclose(cv.BrownianMotion()([1]).condition([np.nan])([2]).var, 2)


@pytest.mark.parametrize("unit", ["year", "Years", 365.25, np.timedelta64(8766, "h")])
def test_dates_count_in_the_unit_of_time(unit):
    dates = pd.date_range("2020-01-01", periods=4, freq="100D", tz="Europe/Paris")
    years = ((dates - dates[0]) / pd.Timedelta(days=365.25)).to_numpy()
    options = {"rate": 2, "level": lambda t: 1 + t, "volatility": np.exp}
    dated, plain = cv.MeanReversion(**options, time_unit=unit), cv.MeanReversion(**options)
    assert_allclose(dated(dates).sample(2, rng=0), plain(years).sample(2, rng=0), rtol=1e-9)
    ahead = dated(dates[:2]).condition([0, 1])(dates[2:])
    expected = plain(years[:2]).condition([0, 1])(years)
    assert_allclose([ahead.mean, ahead.var], [expected.mean[2:], expected.var[2:]], rtol=1e-9)


def test_quantiles_and_probabilities_of_a_marginal():
    marginal = cv.GP(cv.Wiener(), 1)([0, 1, 4], noise=[0, 3, 5])
    exact = stats.norm(1, [2, 3])
    assert_allclose(marginal.quantile([0.05, 0.7])[:, 1:], exact.ppf([[0.05], [0.7]]))
    assert_allclose(marginal.cdf([1, 0, -80]), [1, *exact.cdf([0, -80])])
    grid = cv.GP(cv.RBF())(cv.Grid([0, 1], [0, 1, 2]))
    assert_allclose(grid.cdf(grid.quantile([0.2, 0.9])), np.ones((2, 2, 3)) * [[[0.2]], [[0.9]]])


def test_labelled_thresholds_go_to_their_outputs_and_points():
    marginal = cv.GP(cv.RBF() * cv.Coregional(["a", "b"]))([0, 1, 2])
    columns, expected = {"b": [1, 2, 3], "a": [0, 0, 0]}, stats.norm.cdf([[0, 1], [0, 2], [0, 3]])
    for table in (columns, pd.DataFrame(columns), pl.DataFrame(columns)):
        assert_allclose(marginal.cdf(table), expected)
    assert_allclose(marginal.cdf(pd.Series({"b": 1, "a": 0})), expected[[0, 0, 0]])
    field = cv.GP(cv.RBF())(
        cv.Grid(pd.Series([0.0, 1.0], name="u"), pd.Series([0.0, 1.0, 2.0], name="v"))
    )
    levels = xr.DataArray(np.arange(6).reshape(3, 2), dims=["v", "u"])
    assert_allclose(field.cdf(levels), stats.norm.cdf(levels.values.T))


def test_sums_and_multiples_of_independent_processes():
    f, g = cv.GP(cv.Wiener(), np.sin), cv.GP(cv.Matern(), 3)
    total = (np.float64(2) * f - g / 2 + 1 + cv.MeanReversion(level=1))(T)
    motion = cv.MeanReversion(level=1)(T)
    assert_allclose(total.mean, 2 * np.sin(T) - 0.5 + motion.mean)
    assert_allclose(total.cov, 4 * f(T).cov + g(T).cov / 4 + motion.cov)
    assert total.plan().method == "markov"
    both = (cv.BrownianMotion(drift=1, volatility=3) - 2 * cv.BrownianMotion(volatility=2))(T)
    assert_allclose([both.mean, both.var], [T, 25 * T])
    assert (cv.GP(cv.RBF(), cv.Trend(1)) + g).mean == cv.Trend(1)


def test_a_biased_walk_is_binomial_and_tends_to_its_limit():
    walk = cv.RandomWalk(variance=4, step=0.25, drift=2)
    assert (walk.height, walk.probability) == (1, 0.75)
    ups = (walk.sample([1], 20_000, rng=0)[:, 0] + 4) / 2
    expected = 20_000 * stats.binom.pmf(range(5), 4, 0.75)
    assert stats.chisquare(np.bincount(ups.astype(int)), expected).pvalue > 1e-3
    fine = cv.RandomWalk(variance=4, step=1e-8, drift=2)
    ends, limit = fine.sample([3], 5000, rng=0), fine.limit([3])
    assert stats.kstest(limit.cdf(ends).ravel(), "uniform").pvalue > 1e-3


def test_the_start_is_drawn_exactly():
    motion = cv.GeometricBrownianMotion(initial=[100, 7], volatility=[np.exp, 1])
    assert_array_equal(motion([0, 1]).sample(2, rng=0)[:, 0], [[100, 7]] * 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cv.BrownianMotion(volatility=np.negative)([1]).var, "at least 0"),
        (lambda: cv.BrownianMotion(drift=np.log)([1]).sample(), "drift is not finite at t = 0"),
        (lambda: cv.BrownianMotion(drift=lambda t: np.c_[t, t])([1]).mean, "initial as a list"),
        (lambda: cv.BrownianMotion(initial=np.sin), "finite number"),
        (lambda: cv.BrownianMotion(time_unit="fortnight"), "'year'"),
        (lambda: cv.BrownianMotion(time_unit="year")([1]), "is for dates"),
        (lambda: cv.BrownianMotion().gp(np.array(["2020"], "M8[D]")), "takes numbers"),
        (lambda: cv.BrownianMotion(drift=cv.Param()).gp, "holds its parameters"),
        (lambda: cv.BrownianMotion(names=["a", "b"])([1]).logpdf({"a": [0]}), "components are"),
        (lambda: cv.LinearSDE(matrix=[1, 2]), r"shape \(2, 2\)"),
        (lambda: cv.BrownianMotion()([1, 2]).logpdf([1, 2, 3]), r"has shape \(2,\)"),
        (lambda: cv.GeometricBrownianMotion()([1]).condition([-1]), "must be positive"),
        (lambda: cv.BrownianMotion()([0]).condition([1]), "starts at 0"),
        (lambda: cv.BrownianMotion()([1]).quantile(95), "between 0 and 1"),
        (lambda: cv.BrownianMotion()([1, 2]).cdf([1, 2, 3]), "threshold has shape"),
        (lambda: 2 * cv.GeometricBrownianMotion(), "not a Gaussian"),
        (lambda: 2 * cv.GP(cv.RBF())([0]).condition([1]), "whole prior"),
        (lambda: cv.RandomWalk(drift=11), "at most 10"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(cv.CovaryError, match=message):
        call()

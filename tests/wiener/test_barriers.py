"""Joint extremes, double barriers and exit times, against closed forms.

The library sums images. The oracles here are eigenfunction series, martingales and Feller's range.
"""

import numpy as np
import pandas as pd
import pytest
from commands import covary, table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import covary as cv
from covary.compiled.extremes import _depth
from covary.compiled.jit import compiled

MODES = np.arange(1, 201)


def killed_density(x, t, lower, upper, drift=0.0, sigma=1.0):
    """The density at x of a motion from 0 that has stayed in the interval until t."""
    waves = MODES * np.pi / (upper - lower)
    terms = np.sin(-waves * lower) * np.exp(-0.5 * (sigma * waves) ** 2 * t)
    girsanov = np.exp((drift * x - 0.5 * drift**2 * t) / sigma**2)
    return 2 / (upper - lower) * girsanov * (np.sin(np.multiply.outer(x - lower, waves)) @ terms)


def survival(t, lower, upper, drift=0.0, sigma=1.0):
    return integrate.quad(killed_density, lower, upper, (t, lower, upper, drift, sigma))[0]


def assert_mean(draws, exact):
    """Within four standard errors."""
    assert abs(np.mean(draws) - exact) < 4 * stats.sem(draws)


def everything(at, paths, interval, **options):
    return [
        *at.extremes(paths, **options),
        *at.first_exit(paths, interval, **options),
        *(at.first_passage(paths, level, **options) for level in interval),
        at.crossing_probability(paths, interval),
    ]


@pytest.mark.parametrize("t", [[0, 1.0], [0.3, 1.0], np.linspace(0, 1, 20)])
@pytest.mark.parametrize(
    ("lower", "upper", "drift"), [(-0.5, 0.5, 0), (-0.2, 1.5, 0.8), (-1.4, 0.7, -0.5)]
)
def test_the_chance_of_staying_between_two_barriers(t, lower, upper, drift):
    at = cv.BrownianMotion(drift=drift)(t)
    paths, exact = at.sample(100_000, rng=0), survival(1, lower, upper, drift)
    assert_mean((at.minimum(paths, rng=1) > lower) & (at.maximum(paths, rng=1) < upper), exact)
    assert_mean(1 - at.crossing_probability(paths, (lower, upper)), exact)


@pytest.mark.parametrize("t", [0.3, 1, 5, 40, 1e4])
def test_the_crossing_probability_of_a_bridge_to_rounding_error(t):
    ends = np.linspace(-0.39, 0.99, 24)
    exact = 1 - killed_density(ends, t, -0.4, 1) / stats.norm.pdf(ends, scale=np.sqrt(t))
    found = cv.BrownianMotion()([t]).crossing_probability(ends[:, None], (-0.4, 1))
    assert_allclose(found, exact, rtol=0, atol=1e-14)


@pytest.mark.parametrize("level", [0.2, 0.5, 1, 3, 15])
def test_a_symmetric_interval_gives_kolmogorovs_distribution_far_into_its_tail(level):
    found = cv.BrownianMotion()([1]).crossing_probability([0], (-level, level))
    assert_allclose(found, stats.kstwobign.sf(level), rtol=1e-13)


def test_the_range_has_fellers_distribution():
    at = cv.BrownianMotion()([1])
    low, high = at.extremes(at.sample(50_000, rng=0), rng=0)
    k = MODES[:40]

    def cdf(r):
        return 1 - 8 * stats.norm.sf(np.outer(r, k)) @ ((-1.0) ** (k - 1) * k)

    assert stats.kstest(high - low, cdf).pvalue > 1e-3
    assert_mean((high - low) ** 2, 4 * np.log(2))


@pytest.mark.parametrize("end", [0, 0.4, -3, 1e9])
def test_the_minimum_of_a_bridge_keeps_its_own_distribution(end):
    low = cv.BrownianMotion()([1]).minimum(np.full((20_000, 1), end), rng=0)
    assert stats.kstest(2 * low * (low - end), "expon").pvalue > 1e-3


@compiled
def depth(uniform: float, rise: float, excess: float) -> float:
    return _depth(uniform, rise, excess)


@pytest.mark.parametrize(("rise", "excess"), [(0, 0.05), (0, 1), (0.5, 0.3), (2, 0.01)])
@pytest.mark.parametrize("uniform", [1e-3, 0.3, 0.9, 0.999])
def test_the_minimum_given_the_maximum_is_the_exact_quantile(rise, excess, uniform):
    lower, upper = -depth(uniform, rise, excess), rise + excess
    waves = MODES * np.pi / (upper + 1e-30j - lower)  # a complex step, for the derivative in upper
    terms = (
        waves * np.sin(-waves * lower) * np.sin(waves * (rise - lower)) * np.exp(-(waves**2) / 2)
    )
    joint = (2 / np.pi * terms / MODES).sum().imag / 1e-30
    marginal = 2 * (2 * upper - rise) * stats.norm.pdf(2 * upper - rise)
    assert 1 - joint / marginal == pytest.approx(uniform, abs=1e-12)


@pytest.mark.parametrize("t", [[200], [1, 200], [*np.linspace(0, 5, 30), 200], [1e12]])
@pytest.mark.parametrize("drift", [0.6, -0.3])
def test_the_mean_exit_time_and_the_side_with_drift(t, drift):
    lower, upper, sigma = -1, 2, 1.3
    at = cv.BrownianMotion(drift=drift, volatility=sigma, initial=5)(t)
    time, side = at.first_exit(at.sample(50_000, rng=0), (5 + lower, 5 + upper), rng=0)
    ruin = np.exp(-2 * drift / sigma**2 * np.array([lower, upper]))
    chance = (ruin[0] - 1) / (ruin[0] - ruin[1])
    assert_mean(side, 2 * chance - 1)
    assert_mean(time, (lower + chance * (upper - lower)) / drift)
    for sign, other in ((1, -lower), (-1, upper)):  # the Laplace transform on each side
        root = np.sqrt(drift**2 + 2 * sigma**2) / sigma**2
        tilt = np.exp(drift * (upper if sign > 0 else lower) / sigma**2)
        exact = tilt * np.sinh(root * other) / np.sinh(root * (upper - lower))
        assert_mean(np.exp(-time) * (side == sign), exact)


def test_an_exit_has_its_law_jointly_with_the_paths_end():
    at = cv.BrownianMotion(drift=0.4)([1])
    paths = at.sample(100_000, rng=0)
    time, side = at.first_exit(paths, (-0.4, 0.7), rng=0)
    for t in (0.05, 0.2, 0.6, 1):
        assert_mean(time > t, survival(t, -0.4, 0.7, 0.4))
    for sign, level in ((-1, -0.4), (1, 0.7)):  # from the barrier, the motion starts afresh
        left = 1 - time[side == sign]
        rest = (paths[side == sign, 0] - level - 0.4 * left) / np.sqrt(left)
        assert stats.kstest(rest, "norm").pvalue > 1e-3


def test_a_double_knock_out_call():
    rate, sigma, lower, upper = 0.05, 0.3, np.log(0.8), np.log(1.4)

    def integrand(x):
        return 100 * np.expm1(x) * killed_density(x, 1, lower, upper, rate - sigma**2 / 2, sigma)

    exact = integrate.quad(integrand, 0, upper)[0]
    stock = cv.GeometricBrownianMotion(drift=rate, volatility=sigma, initial=100)([0.5, 1])
    paths = stock.sample(2**16, rng=0, sobol="bridge")
    payoff = np.maximum(paths[:, -1] - 100, 0)
    alive = 1 - stock.crossing_probability(paths, (80, 140))
    assert np.mean(payoff * alive) == pytest.approx(exact, rel=2e-3)
    low, high = stock.extremes(paths, rng=0)
    assert_mean(payoff * ((low > 80) & (high < 140)), exact)


@pytest.mark.parametrize("motion", [cv.BrownianMotion, cv.GeometricBrownianMotion])
def test_one_seed_tells_one_story(motion):
    t = np.array([0.3, 0.5, 1.5])
    at = motion(initial=1)(t)
    paths = at.sample(20_000, rng=0)
    low, high, time, side, down, up, _ = everything(at, paths, (0.4, 1.8), rng=1)
    assert_array_equal(low, at.minimum(paths, rng=1))
    assert_array_equal(high, at.maximum(paths, rng=1))
    assert_array_equal(down < np.inf, low <= 0.4)
    assert_array_equal(up < np.inf, high >= 1.8)
    assert_array_equal(side == 0, time == np.inf)
    exit_step, down_step, up_step = np.searchsorted(t, [time, down, up])
    assert_array_equal(exit_step, np.minimum(down_step, up_step))
    apart = down_step != up_step
    assert_array_equal(side[apart], np.sign(down_step - up_step)[apart])


def test_an_exit_with_one_far_barrier_is_a_first_passage():
    at = cv.BrownianMotion()([0.5, 1])
    paths = at.sample(2000, rng=0)
    for interval, near in (((-1e308, 0.5), 0.5), ((-0.5, 1e308), -0.5), ((-0.5, 50), -0.5)):
        assert_array_equal(
            at.first_exit(paths, interval, rng=1)[0], at.first_passage(paths, near, rng=1)
        )
        assert_array_equal(
            at.crossing_probability(paths, interval), at.crossing_probability(paths, near)
        )
    assert not at.crossing_probability(paths, (-1e308, 1e308)).any()
    assert not at.first_exit(paths, (-1e308, 1e308))[1].any()


def test_batches_and_threads_change_nothing(monkeypatch):
    at = cv.GeometricBrownianMotion()(np.linspace(0, 1, 30))
    paths = at.sample(10_000, rng=0)
    monkeypatch.setenv("COVARY_NUM_THREADS", "3")
    whole = np.array(everything(at, paths, (0.5, 2), rng=1))
    monkeypatch.setenv("COVARY_NUM_THREADS", "1")
    assert_array_equal(everything(at, paths[777:], (0.5, 2), rng=1, first=777), whole[:, 777:])
    assert_array_equal(everything(at, paths[9], (0.5, 2), rng=1, first=9), whole[:, 9])


@pytest.mark.parametrize(("clock", "sigma"), [(1e-300, 1), (1e300, 1), (1, 1e-200), (1e100, 1e200)])
def test_results_follow_a_change_of_units(clock, sigma):
    t, unit = np.array([0.4, 1]), sigma * np.sqrt(clock)
    standard, scaled = cv.BrownianMotion()(t), cv.BrownianMotion(volatility=sigma)(clock * t)
    paths = standard.sample(500, rng=0)
    found = everything(scaled, unit * paths, (-0.6 * unit, unit), rng=1)
    units = np.array([unit, unit, clock, 1, clock, clock, 1])
    assert_allclose(found / units[:, None], everything(standard, paths, (-0.6, 1), rng=1), 1e-9)


def test_an_interval_far_narrower_than_a_step():
    at = cv.BrownianMotion()([1e300])
    time, side = at.first_exit(at.sample(20_000, rng=0), (-1e-20, 3e-20), rng=0)
    assert_mean(time / 1e-40, 3)
    assert_mean(side, -0.5)


def test_a_steep_path_escapes_a_barrier_just_behind_it():
    at = cv.BrownianMotion(drift=1e20)([1])
    _, side = at.first_exit(at.sample(20_000, rng=0), (-1e-20, 1e19), rng=0)
    assert_mean(side == -1, np.exp(-2))


def test_repeated_times_add_nothing():
    at = cv.BrownianMotion()([0, 0, 0.5, 0.5, 1, 1])
    paths = at.sample(20_000, rng=0)
    low, high, time, *_, chance = everything(at, paths, (-1, 1), rng=0)
    assert_array_equal(
        chance, cv.BrownianMotion()([0.5, 1]).crossing_probability(paths[:, [2, 4]], (-1, 1))
    )
    assert_mean((low > -1) & (high < 1), survival(1, -1, 1))
    assert_mean(time > 0.7, survival(0.7, -1, 1))


@pytest.mark.parametrize("volatility", [0, 1e-320, 1e-150, 1e-90, 1e-20])
def test_a_straight_line(volatility):
    line = cv.BrownianMotion(drift=-1, volatility=volatility)([1, 2])
    found = everything(line, [-1, -2], (-1.25, 1), rng=0)
    assert_allclose(found, [-2, 0, 1.25, -1, 1.25, np.inf, 1], atol=1e-14)
    assert line.first_exit([-1, -2], (-3, 1)) == (np.inf, 0)
    assert line.crossing_probability([-1, -2], (-3, 1)) == 0


def test_the_extremes_of_a_steady_price_are_its_own_values():
    stock = cv.GeometricBrownianMotion(drift=0.1, volatility=0, initial=100)([1, 2])
    path = stock.sample(rng=0)
    assert stock.extremes(path) == (100, path[-1])


def test_a_start_on_a_barrier_is_an_exit():
    at = cv.BrownianMotion(start=3)([4])
    assert at.first_exit([0.5], (0, 1)) == (3, -1)
    assert at.first_exit([-0.5], (-1, 0)) == (3, 1)
    assert at.crossing_probability([0.5], (0, 1)) == 1


def test_exits_in_dates():
    days = pd.date_range("2020-01-01", periods=3)
    time, side = cv.BrownianMotion(volatility=0)(days).first_exit(
        [[0, 1, 2], [0, -2, 0], [0, 0, 0]], (-1, 1.25)
    )
    assert_array_equal(time, np.array(["2020-01-02T06", "2020-01-01T12", "NaT"], "M8[us]"))
    assert_array_equal(side, [1, -1, 0])


AT = cv.BrownianMotion()([1])


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: AT.first_exit([0], 1), "use first_passage"),
        (lambda: AT.first_passage([0], (-1, 1)), "use first_exit"),
        (lambda: AT.first_exit([0], (1, -1)), "below the upper; got 1 and -1"),
        (lambda: AT.first_exit([0], (1, 2)), "either side of the initial value, 0"),
        (lambda: AT.first_exit([0], (np.nan, 2)), "interval must be finite"),
        (lambda: AT.crossing_probability([0], (-1, 1, 2)), "got 3 numbers"),
        (lambda: AT.extremes([np.nan]), "paths must be finite"),
        (lambda: cv.GeometricBrownianMotion()([1]).first_exit([1], (0, 2)), "must be positive"),
        (lambda: cv.BrownianMotion(drift=[1, 2])([1]).first_exit([0], (-1, 1)), "one component"),
    ],
)
def test_mistakes(use, message):
    with pytest.raises(cv.InputError, match=message):
        use()


def test_two_barriers_on_the_command_line():
    command = "sample --process 'BrownianMotion()' --grid 0:1:3 --paths 300 --seed 2 --barrier 1"
    result = covary(f"{command} --barrier -0.8")
    at = cv.BrownianMotion()([0, 0.5, 1])
    low, high, time, side, _, _, chance = everything(at, at.sample(300, rng=2), (-0.8, 1), rng=2)
    found = table(result).fillna(np.inf)
    names = ["minimum", "maximum", "first_exit", "side", "crossing_probability"]
    assert_allclose(found[names].T, [low, high, time, side, chance])
    assert f"reaching -0.8 or 1 is about {chance.mean():.4g}" in result.stderr
    assert "either side of the initial" in covary(f"{command} --barrier 2", 2).stderr
    assert "twice for an interval" in covary(f"{command} --barrier 2 --barrier 3", 2).stderr


def test_the_maximum_of_a_bridge_and_a_passage_in_years():
    bridge = cv.BrownianMotion(drift=5)([1]).condition([0.5])
    paths = bridge([0.3, 1])
    reached = paths.crossing_probability(paths.sample(2**12, rng=0, sobol="bridge"), 1)
    assert reached.mean() == pytest.approx(np.exp(-1), rel=2e-3)
    dates = np.array(["2020-01-01", "2024-01-01"], "M8[D]")
    line = cv.BrownianMotion(drift=1, volatility=0, time_unit="year")(dates)
    late = line.first_passage([0, 4], 2) - np.datetime64("2021-12-31T12")
    assert abs(late) < np.timedelta64(1, "s")
    with pytest.raises(cv.InputError, match="every earlier time"):
        bridge([0.5, 2]).maximum([0, 0])
    with pytest.raises(cv.InputError, match="constant in time"):
        cv.BrownianMotion(drift=np.sin)([1]).maximum([0])

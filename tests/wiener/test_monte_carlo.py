"""Motions, variance reduction, expansions and extremes, against closed forms."""

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covary as cv

T = np.array([0, 0.2, 1, 1.5])
CORRELATION = np.array([[1, -0.6, 0.2], [-0.6, 1, 0], [0.2, 0, 1]])
PHI = stats.norm.cdf


def test_correlated_motion_with_drift():
    sigma = np.array([1, 2, 0.5])
    motion = cv.BrownianMotion(
        drift=pd.Series([1, 0, -1]), volatility=sigma, initial=3, correlation=CORRELATION, start=-1
    )
    mean, cov = oracle.law_of(lambda: motion(T).sample(rng=0))
    assert_allclose(mean, (3 + np.outer(T + 1, [1, 0, -1])).ravel())
    assert_allclose(
        cov, np.kron(np.minimum.outer(T, T) + 1, CORRELATION * np.outer(sigma, sigma)), atol=1e-13
    )


def test_mean_reversion_from_a_given_start():
    motion = cv.MeanReversion(rate=2, level=1, volatility=0.5, initial=4)
    mean, cov = oracle.law_of(lambda: motion(T).sample(rng=0))
    assert_allclose(mean, 1 + 3 * np.exp(-2 * T))
    assert_allclose(
        cov, (np.exp(-2 * abs(T - T[:, None])) - np.exp(-2 * (T + T[:, None]))) / 16, atol=1e-14
    )


def test_geometric_motion():
    paths = cv.GeometricBrownianMotion(drift=0.1, volatility=0.3, initial=100)(T).sample(
        50_000, rng=0
    )
    assert (paths[:, 0] == 100).all()
    oracle.assert_gaussian(np.log(paths / 100), 0.055 * T, 0.09 * np.minimum.outer(T, T))


SOURCES = {
    "wiener": cv.GP(cv.Wiener(), np.sin)(T),
    "bridge": cv.GP(cv.BrownianBridge(end=1.5) * cv.Linear())([1, 0.2, 1.5, 1, 0, 0.7]),
    "reverting": cv.GP(cv.OrnsteinUhlenbeck())(T),
    "started": cv.MeanReversion(rate=2, initial=1)(T),
    "posterior": cv.GP(cv.RBF())([0.5]).condition([1])(T, noise=0.1),
    "field": cv.GP(cv.Matern())(cv.Grid([0, 1], [0, 1, 2])),
    "assets": cv.BrownianMotion(drift=1, correlation=CORRELATION)(T),
}


@pytest.mark.parametrize("sobol", [None, "bridge", "pca"])
@pytest.mark.parametrize("antithetic", [False, True])
@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.exhaustive
def test_every_way_of_drawing_has_the_law_and_comes_in_any_pieces(name, antithetic, sobol):
    source, options = SOURCES[name], {"rng": 3, "antithetic": antithetic, "sobol": sobol}
    mean, cov = oracle.law_of(lambda: source.sample(rng=0))
    paths = source.sample(2**14, **options)
    oracle.assert_gaussian(paths[:: 1 + antithetic].reshape(-1, len(mean)), mean, cov)
    if antithetic:
        assert_allclose((paths[::2] + paths[1::2]).reshape(-1, len(mean)) / 2 - mean, 0, atol=1e-14)
    assert_array_equal(np.concatenate(list(source.batches(2**14, 5001, **options))), paths)
    assert_array_equal(source.sample(4, first=9001, **options), paths[9001:9005])
    assert_array_equal(
        source.sample(50, dtype=np.float32, **options), paths[:50].astype(np.float32), strict=True
    )


def test_the_bridge_puts_the_first_coordinate_on_the_end_and_the_second_on_the_middle():
    paths = cv.GP(cv.Wiener())(np.arange(1, 9) / 8).sample(64, rng=0, sobol="bridge")
    cells = [np.floor(8 * PHI(z)) for z in (paths[:, 7], 2 * paths[:, 3] - paths[:, 7])]
    assert len(set(8 * cells[0] + cells[1])) == 64


def test_a_geometric_asian_option_with_a_tenth_of_the_error():
    t, (rate, sigma) = np.arange(1, 65) / 64, (0.05, 0.2)
    centre, spread = (
        np.log(100) + (rate - sigma**2 / 2) * t.mean(),
        sigma * np.sqrt(np.minimum.outer(t, t).mean()),
    )
    d = (centre - np.log(100)) / spread
    exact = np.exp(centre + spread**2 / 2) * PHI(d + spread) - 100 * PHI(d)
    stock = cv.GeometricBrownianMotion(drift=rate, volatility=sigma, initial=100)(t)

    def error(sobol):
        averages = [
            stats.gmean(stock.sample(2**14, rng=seed, sobol=sobol), axis=1) for seed in range(12)
        ]
        return np.sqrt(np.mean((np.maximum(np.array(averages) - 100, 0).mean(axis=1) - exact) ** 2))

    plain = error(None)
    assert plain < 0.1
    assert max(error("bridge"), error("pca")) < plain / 10


def passed_by(t, distance, drift, sigma):
    """The reflection principle, with drift towards the barrier."""
    s = sigma * np.sqrt(t)
    return PHI((drift * t - distance) / s) + np.exp(2 * drift * distance / sigma**2) * PHI(
        -(drift * t + distance) / s
    )


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("steps", [1, 8])
@pytest.mark.parametrize("drift", [0, 0.7, -0.5])
def test_crossings_have_no_bias_from_the_grid(drift, steps, side):
    at = cv.BrownianMotion(drift=side * drift, volatility=1.3, initial=5)(
        np.linspace(0, 2, steps + 1)[1:]
    )
    paths, barrier = at.sample(200_000, rng=0), 5 + side
    extreme = side * ((at.maximum if side > 0 else at.minimum)(paths, rng=0) - 5)
    when = at.first_passage(paths, barrier, rng=0)
    assert_array_equal(np.isfinite(when), extreme >= 1)
    assert_array_equal(
        at.first_passage(paths[70_000:], barrier, rng=0, first=70_000), when[70_000:]
    )
    chance = passed_by(2, 1, drift, 1.3)
    assert at.crossing_probability(paths, barrier).mean() == pytest.approx(chance, abs=0.004)
    assert stats.kstest(extreme, lambda m: 1 - passed_by(2, m, drift, 1.3)).pvalue > 1e-3
    assert (
        stats.kstest(when[when < np.inf], lambda t: passed_by(t, 1, drift, 1.3) / chance).pvalue
        > 1e-3
    )


def test_a_down_and_out_call():
    rate, sigma, barrier = 0.05, 0.3, 90

    def call(spot):
        d = (np.log(spot / 100) + rate - sigma**2 / 2) / sigma
        return spot * PHI(d + sigma) - 100 * np.exp(-rate) * PHI(d)

    exact = call(100) - (barrier / 100) ** (2 * rate / sigma**2 - 1) * call(barrier**2 / 100)
    stock = cv.GeometricBrownianMotion(drift=rate, volatility=sigma, initial=100)(
        np.linspace(0, 1, 9)
    )
    paths = stock.sample(2**16, rng=0, sobol="bridge")
    payoff = np.exp(-rate) * np.maximum(paths[:, -1] - 100, 0)
    assert np.mean(payoff * (1 - stock.crossing_probability(paths, barrier))) == pytest.approx(
        exact, abs=0.03
    )
    assert np.mean(payoff * (stock.minimum(paths, rng=0) > barrier)) == pytest.approx(
        exact, abs=0.2
    )


def test_passages_at_the_start_on_a_straight_line_and_in_dates():
    days = pd.date_range("2020-01-01", periods=3)
    line = cv.BrownianMotion(drift=1, volatility=0)(days)
    path = line.sample(rng=0)
    assert line.first_passage(path, 1.25) == np.datetime64("2020-01-02T06:00")
    assert line.first_passage(path, 0) == np.datetime64("2020-01-01")
    assert np.isnat(line.first_passage(path, 9))
    assert [line.crossing_probability(path, barrier) for barrier in (0, 1.25, 9)] == [1, 1, 0]
    assert line.maximum(path) == 2


def test_the_karhunen_loeve_expansion_of_the_wiener_process():
    t = np.linspace(0, 1, 501)
    expansion, waves = cv.GP(cv.Wiener(), 2)(t).karhunen_loeve(4), (np.arange(4) + 0.5) * np.pi
    assert_allclose(expansion.eigenvalues, waves**-2, rtol=1e-4)
    assert_allclose(expansion.functions, np.sqrt(2) * np.sin(np.outer(waves, t)), atol=1e-8)
    assert_allclose(expansion.explained, np.cumsum(2 / waves**2), rtol=1e-4)
    assert_allclose(expansion.paths([0, 1, 0, 0]), 2 + expansion.functions[1] / waves[1], atol=1e-5)


@pytest.mark.parametrize("name", ["posterior", "field"])
def test_a_whole_expansion_gives_the_covariance(name):
    marginal = SOURCES[name]
    expansion = marginal.karhunen_loeve()
    root = (expansion.paths(np.eye(len(expansion))) - marginal.mean).reshape(len(expansion), -1)
    assert_allclose(root.T @ root, marginal.cov, atol=1e-13)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: cv.BrownianMotion(correlation=[[1, 2], [2, 1]]), "eigenvalue -1"),
        (lambda: cv.BrownianMotion(correlation=[[4, 0], [0, 1]]), "1 on its diagonal"),
        (lambda: cv.BrownianMotion(correlation=0.5), "square matrix"),
        (lambda: cv.BrownianMotion(drift=[1, 2], initial=[1, 2, 3]), "different numbers"),
        (lambda: cv.BrownianMotion(volatility=-1), "at least 0"),
        (lambda: cv.GeometricBrownianMotion(initial=0), "must be positive"),
        (lambda: cv.MeanReversion()([-1]), "negative time"),
        (lambda: SOURCES["assets"].maximum(T), "one component"),
        (lambda: cv.BrownianMotion()([2, 1]).maximum([0, 0]), "Sort the times"),
        (lambda: SOURCES["wiener"].sample(sobol=True), "'bridge' or 'pca'"),
        (lambda: SOURCES["wiener"].sample(dtype=int), "float64 or float32"),
        (lambda: cv.GP(cv.Wiener())(range(30_000)).sample(sobol="pca"), "at most 21,201"),
    ],
)
def test_mistakes(use, message):
    with pytest.raises(cv.CovaryError, match=message):
        use()


def test_labelled_parameters_must_agree_on_the_order_of_the_components():
    correlation = pd.DataFrame(np.eye(2), index=["a", "b"], columns=["a", "b"])
    volatility = pd.Series({"b": 1.0, "a": 2.0})
    with pytest.raises(cv.InputError, match="different orders"):
        cv.BrownianMotion(volatility=volatility, correlation=correlation)
    motion = cv.BrownianMotion(volatility=volatility.sort_index(), correlation=correlation)
    assert motion.volatility == [2, 1]

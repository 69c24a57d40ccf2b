"""Places where the textbook algorithm loses its digits."""

import math

import mpmath as mp
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
from covary.structures.dynamics import MaternSDE, OscillatorSDE

X = np.sort(np.random.default_rng(0).uniform(0, 4, 16))
NEW = np.array([0.0, 0.31, X[4] + 1e-3, 1.7, 3.99, 5])
CLUSTER = 1 + 1e-5 * np.arange(12)
AROUND = np.array([0, 1 - 1e-5, 1 + 2.5e-5, 1.1, 2])
QUADRATIC = (cv.Constant() + cv.Linear()) * (cv.Constant() + cv.Linear())

ILL_CONDITIONED = {
    "tight exact cluster": (cv.Matern(nu=1.5), CLUSTER, 0, AROUND),
    "tight exact cluster, smoother": (cv.Matern(nu=2.5), CLUSTER, 0, AROUND),
    "tight exact cluster, a sum": (
        cv.Matern() + cv.Matern(nu=2.5, lengthscale=5),
        CLUSTER,
        0,
        AROUND,
    ),
    "very smooth and exact": (cv.Matern(nu=8.5), X, 0, NEW),
    "a state of 81, exact": (math.prod([cv.Matern(nu=2.5)] * 4), X, 0, NEW),
    "Wiener on Julian dates": (cv.Wiener(), X + 2.46e6, 0.01, NEW + 2.46e6),
    "spline on calendar years": (cv.IntegratedWiener(), X + 2000, 0.01, NEW + 2000),
    "smoother spline on calendar years": (cv.IntegratedWiener(order=2), X + 2000, 0.01, NEW + 2000),
    "vague level, Markov": (cv.Constant(1e12) + cv.Matern(), X, 0.01, NEW),
    "vague level, dense": (cv.Constant(1e12) + cv.RBF(), X, 0.01, NEW),
    "slope on Julian dates": (
        cv.Constant(1e4) + cv.Linear() + cv.Matern(),
        X + 2.46e6,
        0.01,
        NEW + 2.46e6,
    ),
    "exact value at Wiener's origin": (cv.Wiener() + cv.Constant(), np.append(0, X), 0, NEW[1:]),
    "noise over 20 decades": (QUADRATIC, X, np.where(np.arange(16) == 11, 1e-20, 1), NEW),
    "barely damped": (cv.Oscillator(quality=1e9), X, 0, NEW),
    "nearly critical": (cv.Oscillator(quality=0.5000001), np.append(X, 1e6), 1e-4, NEW),
    "heavily damped": (cv.Oscillator(quality=1e-4), np.append(X, 1e6), 1e-4, NEW),
    "length scale beyond all data": (
        cv.Matern(nu=2.5, lengthscale=1e7, variance=1e14),
        X,
        0.01,
        NEW,
    ),
}


@pytest.mark.parametrize(
    ("kernel", "x", "noise", "new"), ILL_CONDITIONED.values(), ids=ILL_CONDITIONED
)
@pytest.mark.exhaustive
def test_the_posterior_is_right_relative_to_its_own_spread(kernel, x, noise, new):
    marginal = cv.GP(kernel)(x, noise=noise)
    y = marginal.sample(rng=1)
    logpdf, mean, cov = oracle.posterior(kernel, x, y, noise, new)
    posterior, std = marginal.condition(y)(new), np.sqrt(cov.diagonal())
    assert marginal.logpdf(y) == pytest.approx(logpdf, rel=1e-7)
    assert np.all(abs(posterior.mean - mean) <= 1e-6 * std + 1e-15 * abs(mean))
    assert_allclose(posterior.std, std, rtol=1e-7)
    assert np.all(abs(posterior.cov - cov) <= 2e-7 * np.outer(std, std))
    assert_allclose((posterior.sample(10_000, rng=2) - mean).std(axis=0), std, rtol=0.04)


def step(dynamics, gap):
    A, Q = np.empty((2, dynamics.size, dynamics.size, 1))
    dynamics.step(np.zeros(1), np.array([gap]), A, Q)
    return A[..., 0], Q[..., 0]


def test_the_step_covariance_of_a_tiny_step():
    _, Q = step(MaternSDE(3, np.sqrt(5) / 0.8), 1e-4)
    assert Q[0, 0] == pytest.approx(4.547e-19, rel=1e-4, abs=0)


@pytest.mark.parametrize("gap", [1e-9, 1e-3, 0.24, 0.26, 0.99, 1.01, 1.8, 7.7, 40])
@pytest.mark.parametrize(
    "dynamics",
    [
        *(MaternSDE(size, 1.0) for size in (1, 2, 3, 6)),
        *(OscillatorSDE(1.0, q) for q in (0.01, 0.5, 30)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_steps_against_the_matrix_exponential(dynamics, gap):
    size = dynamics.size
    with mp.workdps(160):
        if isinstance(dynamics, MaternSDE):
            F = mp.matrix((np.eye(size, k=1) - np.eye(size)).tolist())
            depths = range(size - 1, -1, -1)
            P = mp.matrix([[mp.binomial(a + b, a) / 2 ** (a + b) for b in depths] for a in depths])
            P /= P[0, 0]
        else:
            F, P = mp.matrix([[0, 1], [-1, -1 / dynamics.quality]]), mp.eye(2)
        A = mp.expm(F * gap)
        A, Q = (np.array(M.tolist(), dtype=float) for M in (A, P - A * P * A.T))
    computed_A, computed_Q = step(dynamics, gap)
    assert_allclose(computed_A, A, rtol=0, atol=2e-14)
    assert np.all(abs(computed_Q - Q) <= 1e-13 * np.sqrt(np.outer(Q.diagonal(), Q.diagonal())))


@pytest.mark.parametrize("nu", [0.05, 0.5, 1, 3.3, 20.5, 34.9, 35.1, 200])
def test_matern_of_any_order(nu):
    r = np.array([0, 1e-300, 1e-12, 1e-7, 1e-3, 0.3, 1, 3, 8, 50])
    kernel = cv.Matern(nu=nu)
    assert_allclose(kernel([0], r), oracle.matrix(kernel, [0], r), rtol=1e-13, atol=1e-16)
    assert_array_equal(kernel([0], [0, 1e200]), [[1, 0]])


def test_matern_tends_to_rbf():
    assert_allclose(cv.Matern(nu=np.inf)(X), cv.RBF()(X), atol=1e-15)


def test_fractional_noise_at_long_lags():
    kernel, lags = cv.FractionalNoise(hurst=0.9), [0.5, 3.99, 4, 100, 1e8]
    assert kernel([0], [1e8])[0, 0] == pytest.approx(0.0180855823, abs=1e-10)
    assert_allclose(kernel([0], lags), oracle.matrix(kernel, [0], lags), rtol=1e-14)


def test_fractional_motion_between_very_early_and_late_times():
    kernel, t = cv.FractionalBrownian(hurst=0.9), [-1e-9, 0, 1e-12, 1, 1e6]
    assert_allclose(kernel(t), oracle.matrix(kernel, t), rtol=1e-13)


def test_a_noise_free_rbf_reports_its_rank_and_interpolates():
    x, new = np.linspace(0, 5, 200), np.linspace(0.01, 4.99, 77)
    marginal = cv.GP(cv.RBF())(x)
    assert 15 <= marginal.rank <= 22
    posterior = marginal.condition(np.sin(x))(new)
    assert_allclose(posterior.mean, np.sin(new), atol=1e-6)
    assert abs(posterior.sample(50, rng=0) - np.sin(new)).max() < 1e-5
    assert 0 <= posterior.var.min() <= posterior.var.max() < 1e-12
    with pytest.raises(cv.ConflictError, match="noise="):
        marginal.condition(abs(x - 2))


def test_a_smooth_path_has_no_jitter_in_its_increments():
    t = np.linspace(0, 1, 1001)
    paths = cv.GP(cv.RBF())(t).sample(4000, rng=0)
    assert np.diff(paths).var() == pytest.approx(1e-6, rel=0.06)
    assert np.diff(paths, n=2).var() == pytest.approx(3e-12, rel=0.06, abs=0)


@pytest.mark.parametrize("method", ["low_rank", "markov", "dense"])
def test_points_on_a_known_line_add_nothing(method):
    f = cv.GP(cv.Linear())
    line = f([1, 2, 3], method=method)
    assert line.rank == 1
    assert line.logpdf([2, 4, 6]) == pytest.approx(f([1]).logpdf([2]))
    assert line.logpdf([2, 4, 6.01]) == -np.inf
    given = f([3], method=method).condition([6])([1, 2])
    assert (given.logpdf([2, 4]), given.logpdf([2, 5]), given.rank) == (0, -np.inf, 0)


@pytest.mark.parametrize("method", ["markov", "dense"])
def test_both_ends_of_a_bridge_are_determined(method):
    f = cv.GP(cv.BrownianBridge(end=2), mean=1.0)
    bridge = f([2, 0.5, 0, 2], method=method)
    assert_array_equal(bridge.sample(3, rng=0)[:, [0, 2, 3]], 1)
    assert bridge.logpdf([1, 1.3, 1, 1]) == pytest.approx(f([0.5]).logpdf([1.3]))
    assert bridge.logpdf([1, 1.3, 1 + 1e-9, 1]) == -np.inf
    with pytest.raises(cv.ConflictError, match="row 2"):
        bridge.condition([1, 1.3, 0, 1])
    nothing_new = f([0, 2], method=method).condition([1, 1])([0.5, 2])
    assert_allclose(nothing_new.var, [0.375, 0])


def test_one_time_seen_through_more_weights_than_it_has_states():
    kernel = cv.Matern().on(0) * cv.Linear().on(1)
    x = np.array([[0.0, 1], [0, 2], [1, 3], [1, -1]])
    marginal = cv.GP(kernel)(x)
    assert (marginal.plan().method, marginal.rank) == ("markov", 2)
    kept = cv.GP(kernel)(x[[0, 3]], method="dense")
    assert marginal.logpdf([1, 2, -3, 1]) == pytest.approx(kept.logpdf([1, 1]))
    assert marginal.logpdf([1, 2, -3, 2]) == -np.inf


def test_features_beside_a_point_that_only_rounding_separates():
    kernel, x = cv.Matern() + cv.Constant() + cv.Linear(), np.array([0.1 + 0.2, 0.3, 1, 2, 3])
    posterior = cv.GP(kernel)(x).condition(np.sin(x) + x)([1.5, 6])
    _, mean, cov = oracle.posterior(kernel, x[1:], np.sin(x[1:]) + x[1:], 0, [1.5, 6])
    assert_allclose(posterior.mean, mean)
    assert_allclose(posterior.cov, cov)


@pytest.mark.parametrize(
    "features", [cv.Linear(1e6), cv.Constant(1e14) + cv.Linear(), cv.Cosine(period=0.7)], ids=str
)
def test_features_do_not_drown_a_singular_matrix(features):
    x = np.arange(1990, 2020, 0.125)
    marginal = cv.GP(cv.RBF() + features)(x)
    assert_allclose(
        marginal.condition(np.sin(x))(x[1:] - 0.06).mean, np.sin(x[1:] - 0.06), atol=1e-6
    )
    assert np.isfinite(marginal.logpdf(marginal.sample(100, rng=0))).all()


@pytest.mark.exhaustive
def test_many_vague_features_do_not_drown_the_noise():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(100, 70)), rng.normal(size=100)
    logpdf, _ = oracle.eliminate(oracle.exact_matrix(cv.Linear(1e12), x) + np.eye(100), y)[:2]
    assert cv.GP(cv.Linear(1e12))(x, noise=1).logpdf(y) == pytest.approx(logpdf, rel=1e-12)


@pytest.mark.parametrize("nu", [3.5, 5.5, 10.5])
def test_a_smooth_markov_path_sampled_more_finely_than_floats_resolve(nu):
    x = np.linspace(0, 0.05, 5000)
    marginal = cv.GP(cv.Matern(nu=nu))(x)
    assert marginal.rank < len(x)
    assert np.isfinite(marginal.logpdf(marginal.sample(10, rng=0))).all()
    assert marginal.logpdf(np.sin(x) + 1e-5 * (x == x[4000])) < -1e4
    outside = marginal.condition(np.sin(x))([-0.3, 0.35])
    assert_allclose(outside.sample(400, rng=1).std(axis=0), outside.std, rtol=0.2)


def test_half_a_period_determines_a_cosine():
    posterior = cv.GP(cv.Cosine())([0.5, 1.5], noise=[0, 1e-5]).condition([-2, -2.001])
    assert (posterior([3]).rank, posterior([3]).logpdf(2)) == (0, pytest.approx(0, abs=1e-12))


def test_an_exact_parabola_on_calendar_years():
    x = np.arange(1990.0, 2020)
    marginal, y = cv.GP(QUADRATIC)(x), (x - 1990) ** 2
    assert marginal.condition(y)([2030]).mean == pytest.approx(1600, rel=1e-9)
    assert marginal.logpdf(y + 1e-4 * (x == 2000)) == -np.inf


@pytest.mark.parametrize("known", [[0.5], [0, 1], [0, 0.5, 1]])
def test_a_posterior_on_a_line_is_scored_without_its_matrix(known):
    posterior = cv.GP(cv.Constant() + cv.Linear())(known).condition(np.add(known, 1))
    t = np.linspace(2, 3, 200_000)
    logpdf = posterior(t).logpdf([t + 1, t + 1 + 1e-6 * (t == t[7])])
    ends = [posterior(end).logpdf(end + 1) for end in (2, 3)]
    assert logpdf[0] in [pytest.approx(end) for end in ends]
    assert logpdf[1] == -np.inf


@pytest.mark.parametrize("nu", [0.01, 0.3, 0.8, 1, 2.2, 7, 20.3, 34.9])
@pytest.mark.exhaustive
def test_matern_of_any_order_between_the_nodes_of_its_table(nu):
    r = np.exp(np.random.default_rng(0).uniform(-22, 5, 150))
    kernel = cv.Matern(nu=nu)
    expected = oracle.matrix(kernel, [0.0], r)
    assert_allclose(kernel([0.0], r), expected, rtol=3e-13, atol=1e-300)


@pytest.mark.parametrize("kernel", [cv.Periodic(period=86400), cv.Cosine(period=86400)], ids=repr)
def test_whole_periods_cost_no_digits(kernel):
    seconds = np.random.default_rng(0).integers(0, 86400, 20)
    stamps = 1_700_006_400.0 + seconds + 86400 * np.arange(0, 3660, 183)
    assert_allclose(kernel(stamps), kernel(1.0 * seconds), rtol=0, atol=2e-15)

"""The Volterra process and its driver, against quadrature of the integrals that define them."""

import pickle
from functools import cache

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covary as cv
from covary.kernels.riemann_liouville import WithDriver
from covary.wiener import convolution

HURSTS = [0.02, 0.1, 0.3, 0.5 - 1e-9, 0.5, 0.7, 0.9, 1 - 1e-9]
TIMES = {
    "semiseparable": np.linspace(0, 2, 101),
    "convolution": np.arange(1, 1101) / 550,
    "dense": np.sort(np.random.default_rng(0).uniform(0, 2, 40)),
}


@cache
def product_moment(first, s, second, t):
    """E z(s) z(t), for one driver and a Hurst exponent each. An exponent of 1/2 gives w."""
    if s > t:
        return product_moment(second, t, first, s)
    with mp.workdps(20):
        a, b, gap = mp.mpf(first) - 0.5, mp.mpf(second) - 0.5, mp.mpf(t) - s
        # With u^power as the variable, where u is the time before s, the integrand is bounded.
        power, b = (a + 1, b) if gap else (a + b + 1, 0)
        edges = [edge**power for edge in (0, min(gap, s), mp.mpf(s))]
        integral = mp.quad(lambda v: (gap + v ** (1 / power)) ** b, edges) / power
        return float(2 * mp.sqrt(mp.mpf(first) * second) * integral)


def joint_covariance(hurst, t):
    """Of w at all the times, and then z."""
    rows = [(each, float(time)) for each in (0.5, hurst) for time in t]
    return np.array([[product_moment(*a, *b) for b in rows] for a in rows])


def assert_same_covariance(actual, expected, tolerance=1e-13):
    stds = np.sqrt(expected.diagonal())
    assert (abs(actual - expected) <= tolerance * np.outer(stds, stds)).all()


def linear_map(monkeypatch, hurst, t, normals):
    """The paths whose normals are the unit vectors. Their Gram matrix is the draws' covariance."""
    with monkeypatch.context() as patch:
        patch.setattr(
            convolution,
            "normal_rows",
            lambda key, stream, first, paths, count: np.eye(paths, count, first),
        )
        return cv.Volterra(hurst)(t).sample_with_driver(normals)


@pytest.mark.parametrize("hurst", HURSTS)
def test_covariance_and_cross_covariance(hurst):
    t = np.array([0, 1e-6, 0.5, 1, 1 + 1e-12, 1.9])
    expected = joint_covariance(hurst, t)
    assert_allclose(cv.Volterra(hurst)(t).cov, expected[6:, 6:], rtol=1e-13)
    rows = np.column_stack([np.tile(t, 2), np.repeat([0, 1], 6)])
    assert_allclose(WithDriver(hurst=hurst)(rows), expected, rtol=1e-13)


@pytest.mark.parametrize("longest", [0, 1024], ids=["convolution", "semiseparable"])
@pytest.mark.parametrize("hurst", HURSTS)
def test_the_joint_law_on_a_grid_is_exact(monkeypatch, hurst, longest):
    monkeypatch.setattr(convolution, "_LONGEST_BY_MATRIX", longest)
    t, some = np.arange(151) / 64, [0, 1, 32, 33, 150]
    w, z = linear_map(monkeypatch, hurst, t, 8 * 150)
    root = np.hstack([w[:, some], z[:, some]])
    assert_same_covariance(root.T @ root, joint_covariance(hurst, t[some]))
    assert_same_covariance(z.T @ z, cv.Volterra(hurst)(t).cov)


@pytest.mark.parametrize("steps", [1, 2, 31, 32, 33, 65, 1024])
def test_every_length_of_grid_is_exact(monkeypatch, steps):
    t = np.arange(1, steps + 1) * 0.3
    root = np.hstack(linear_map(monkeypatch, 0.1, t, 2 * steps))
    rows = np.column_stack([np.tile(t, 2), np.repeat([0, 1], steps)])
    assert_same_covariance(root.T @ root, WithDriver(hurst=0.1)(rows))


@pytest.mark.parametrize("hurst", [0.02, 0.3, 0.9])
def test_filters_are_exact_at_long_lags(hurst):
    steps = 100_000
    filters = convolution.filters(hurst, steps)
    for lag in (0, 1, 1023, 1024, 90_000):
        actual = np.sum(filters[:, lag:] * filters[:, : steps - lag])
        assert_allclose(actual, product_moment(hurst, steps - lag, hurst, steps), rtol=1e-13)


@pytest.mark.parametrize("method", TIMES)
@pytest.mark.parametrize("hurst", [0.02, 0.9])
def test_draws_and_their_increments_have_the_joint_law(hurst, method):
    t, size, some = TIMES[method], 2000, [1, 2, 20, -2, -1]
    paths = cv.Volterra(hurst)(t)
    assert paths.plan().method == method
    draws = np.hstack([each[:, some] for each in paths.sample_with_driver(size, rng=1)])
    # Whitening leaves each value's innovation, so it magnifies any error in the increments.
    white = np.linalg.solve(np.linalg.cholesky(joint_covariance(hurst, t[some])), draws.T)
    errors = (white @ white.T / size - np.eye(10)) / np.sqrt((1 + np.eye(10)) / size)
    assert abs(errors).max() < 4.5
    assert stats.kstest(white.ravel(), "norm").pvalue > 1e-4


@pytest.mark.parametrize("method", TIMES)
def test_a_hurst_exponent_of_one_half_gives_the_driver(method):
    w, z = cv.Volterra(0.5)(TIMES[method]).sample_with_driver(5, rng=0)
    assert_allclose(z, w, atol=1e-12)
    assert w.std() > 0.1


@pytest.mark.parametrize("method", TIMES)
@pytest.mark.parametrize("options", [{}, {"antithetic": True}, {"dtype": np.float32}], ids=str)
def test_a_path_depends_on_its_seed_and_number_alone(monkeypatch, method, options):
    paths, options = cv.Volterra(0.1)(TIMES[method]), {"rng": 3, **options}
    w, z = paths.sample_with_driver(300, **options)
    assert_array_equal(paths.sample(300, **options), z)
    assert_array_equal(np.vstack(list(paths.batches(300, 77, **options))), z)
    assert_array_equal(paths.sample_with_driver(**options), (w[0], z[0]))
    for threads in ("1", "3"):
        monkeypatch.setenv("COVARY_NUM_THREADS", threads)
        later = pickle.loads(pickle.dumps(paths)).sample_with_driver(150, first=131, **options)
        assert_array_equal(later, (w[131:281], z[131:281]))


def test_antithetic_pairs_reflect_both_paths():
    for each in cv.Volterra(0.1)([1, 2, 3]).sample_with_driver(4, rng=0, antithetic=True):
        assert_array_equal(each[::2], -each[1::2])
        assert each.all()


@pytest.mark.parametrize("sobol", ["bridge", "pca"])
def test_sobol_draws_have_the_joint_law(sobol):
    t = [0, 0.5, 1, 1.5]
    paths = cv.Volterra(0.1)(t)
    w, z = paths.sample_with_driver(2**14, rng=0, sobol=sobol)
    draws = np.hstack([w, z])
    assert_same_covariance(draws.T @ draws / 2**14, joint_covariance(0.1, t), 3e-3)
    assert_array_equal(paths.sample(2**14, rng=0, sobol=sobol), z)


@pytest.mark.parametrize("steps", [12, 1200])
def test_times_on_one_grid_share_their_paths(steps):
    t, process = np.arange(steps + 1) / 4, cv.Volterra(0.2)
    whole = np.array(process(t).sample_with_driver(3, rng=0))
    assert not whole[..., 0].any()
    shuffled = np.random.default_rng(0).permutation([*range(steps + 1), 0, 5])
    for rows in (slice(1, None), slice(7, None), shuffled, np.delete(np.arange(steps + 1), 4)):
        assert_array_equal(process(t[rows]).sample_with_driver(3, rng=0), whole[..., rows])


def test_the_start_may_be_any_time_or_date():
    expected = cv.Volterra(0.2)(np.arange(48) / 24)
    hours = np.datetime64("2024-03-01T00") + np.arange(48)
    for paths in (
        cv.Volterra(0.2)(hours),
        cv.Volterra(0.2, start=hours[0])(hours),
        cv.Volterra(0.2, start=-1)(np.arange(48) / 24 - 1),
    ):
        assert_allclose(paths.cov, expected.cov, rtol=1e-10)
        assert_allclose(paths.sample(2, rng=0), expected.sample(2, rng=0), atol=1e-12)


def test_nothing_has_happened_at_the_start():
    assert_array_equal(cv.Volterra(0.1)([0]).sample_with_driver(2), np.zeros((2, 2, 1)))


def test_it_is_a_marginal():
    t, y = np.array([0.5, 1, 1.9]), np.array([0.3, -0.2, 1.0])
    paths, covariance = cv.Volterra(0.3)(t), joint_covariance(0.3, t)[3:, 3:]
    assert_array_equal(paths.mean, np.zeros(3))
    assert_allclose(paths.var, t**0.6)
    assert_allclose(paths.logpdf(y), stats.multivariate_normal(cov=covariance).logpdf(y))
    assert paths.plan("logpdf").method == "dense"
    forecast = paths.condition([*y[:2], np.nan])(t[2:]).mean
    assert_allclose(forecast, covariance[2, :2] @ np.linalg.solve(covariance[:2, :2], y[:2]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cv.Volterra(0), "hurst must lie strictly between 0 and 1"),
        (lambda: cv.Volterra(1), "hurst must lie strictly between 0 and 1"),
        (lambda: cv.Volterra("rough"), "hurst"),
        (lambda: cv.Volterra(0.1)([1, -1]), "negative time, but t is -1 in row 1"),
        (lambda: cv.Volterra(0.1, start=2)([1]), "before its start"),
        (lambda: cv.Volterra(0.1)([1, np.nan]), "NaN"),
        (lambda: cv.Volterra(0.1)(np.ones((3, 2))), "one column of times"),
        (lambda: cv.Volterra(0.1)([1]).sample_with_driver(-1), "size"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(cv.CovaryError, match=message):
        call()


def test_a_job_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr("covary.runtime.memory._memory_left", lambda: 3e8)
    with pytest.raises(cv.TooLargeError, match="1,000,000 steps"):
        cv.Volterra(0.1)(np.arange(10**6 + 1)).sample()
    with pytest.raises(cv.TooLargeError, match="even grid"):
        cv.Volterra(0.1)(np.arange(10**5) ** 1.5).sample()

"""Sobol paths: their nets, their seeds, their factors, and random access to them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import ndtr, ndtri

import covary as cv
from covary.compiled.normals import new_key
from covary.compiled.quantiles import quantiles_of_cells
from covary.compiled.shuffles import shuffle_block
from covary.process.sobol import direction_numbers

T = np.arange(1, 9) / 8
SIGMA = np.array([0.2, 0.3])


def uniforms(dimensions, size, **options):
    """The points themselves: a standard motion's components at time 1 are their quantiles."""
    motion = cv.BrownianMotion(drift=np.zeros(dimensions))([1])
    return ndtr(motion.sample(size, sobol="bridge", **options)[:, 0])


def is_net(points, t=0):
    """Whether 2^m points in the square have 2^t in every elementary box of area 2^(t - m)."""
    digits = len(points).bit_length() - 1 - t
    for across in range(digits + 1):
        x, y = (points * [2**across, 2 ** (digits - across)]).astype(int).T
        if (np.bincount((y << across) + x, minlength=2**digits) != 2**t).any():
            return False
    return True


def test_the_first_power_of_two_are_scipys_points_in_another_order():
    points = stats.qmc.Sobol(3, bits=32, rng=new_key(5)).random(2**17) + 2.0**-33
    paths = cv.GP(cv.White())([0, 1, 2]).sample(2**17, rng=5, sobol="bridge")
    for count in (1, 2**4, 2**17):
        ours, theirs = paths[:count], ndtri(points[:count])
        assert_allclose(ours[ours[:, 0].argsort()], theirs[theirs[:, 0].argsort()], rtol=1e-10)


def test_quantiles_of_the_outermost_and_middle_cells():
    ends = quantiles_of_cells(np.array([[0, 2**31, 2**32 - 1]]), np.array([[0]]))
    assert_allclose(ends[0], ndtri([2.0**-33, 0.5 + 2.0**-33, 1 - 2.0**-33]), rtol=1e-10)


@pytest.mark.parametrize(
    ("dimensions", "count"),
    [
        (1, 20),
        (2, 20),
        (3, 20),
        (54, 18),
        (400, 16),
        pytest.param(3_700, 18, marks=pytest.mark.exhaustive),
        pytest.param(8, 29, marks=pytest.mark.exhaustive),
    ],
)
def test_the_recurrence_gives_scipys_direction_numbers(dimensions, count):
    engine = stats.qmc.Sobol(dimensions, bits=32, scramble=False)
    for k, numbers in enumerate(direction_numbers(dimensions, count)):
        engine.fast_forward(2 ** (k + 1) - 1 - engine.num_generated)  # whose Gray code is 2^k
        assert_array_equal(numbers, engine.random(1)[0] * 2**32)


def test_the_shuffle_is_one_permutation_whatever_the_size_of_its_blocks():
    def shuffled(depth):
        order = np.empty((1, 2**depth), np.int64)
        blocks = range(2 ** (10 - depth))
        return np.hstack([(shuffle_block(7, b, depth, order) << depth) + order[0] for b in blocks])

    assert_array_equal(np.sort(shuffled(10)), np.arange(2**10))
    for depth in (0, 3, 9):
        assert_array_equal(shuffled(depth), shuffled(10))


@pytest.mark.parametrize("first", [0, 3 * 2**16, 2**31, 2**32 - 2**16])
@pytest.mark.parametrize("dimensions", [3, 40])
def test_every_aligned_block_is_a_net(dimensions, first):
    points = uniforms(dimensions, 2**16, rng=1, first=first)
    for m in (1, 4, 9, 13, 16):
        for block in points.reshape(-1, 2**m, dimensions)[:: 2 ** max(0, 12 - m) + 1]:
            assert is_net(block[:, :2])
            assert is_net(block[:, 1:3], t=1)
            assert_array_equal(np.sort((block[:, -1] * 2**m).astype(int)), np.arange(2**m))


def test_separate_seeds_are_uncorrelated():
    count = 2**12
    draws = np.hstack([ndtri(uniforms(4, count, rng=seed)) for seed in range(40)])
    seeds = np.arange(160) // 4
    scores = np.corrcoef(draws.T)[seeds[:, None] < seeds] * np.sqrt(count)
    # Paths 2i and 2i + 1 have opposite signs, which can at most double the variance.
    assert scores.std() < np.sqrt(2)
    assert abs(scores).max() < 5 * np.sqrt(2)


def exchange_errors(prices, correlation):
    """Against Margrabe's formula, for two stocks that start at 100."""
    spread = np.sqrt(SIGMA @ SIGMA - 2 * correlation * SIGMA.prod())
    exact = 100 * (ndtr(spread / 2) - ndtr(-spread / 2))
    return np.array([np.maximum(a - b, 0).mean() - exact for a, b in prices])


@pytest.mark.parametrize("sobol", ["bridge", "pca"])
def test_an_exchange_option_from_one_draw_converges_at_the_qmc_rate(sobol):
    stocks = cv.GeometricBrownianMotion(
        volatility=SIGMA, initial=100, correlation=[[1, 0.4], [0.4, 1]]
    )(T)

    def error(count, sobol):
        ends = (stocks.sample(count, rng=seed, sobol=sobol)[:, -1].T for seed in range(30))
        return np.sqrt(np.mean(exchange_errors(ends, 0.4) ** 2))

    # 64 times the paths would take plain Monte Carlo's error down by 8.
    assert error(2**14, sobol) < error(2**8, sobol) / 20
    assert error(2**14, sobol) < error(2**14, None) / 20


def test_an_exchange_option_from_two_draws_with_separate_seeds():
    stocks = [cv.GeometricBrownianMotion(volatility=sigma, initial=100)(T) for sigma in SIGMA]
    ends = (
        [stock.sample(2**14, rng=seed + k, sobol="bridge")[:, -1] for k, stock in enumerate(stocks)]
        for seed in range(0, 60, 2)
    )
    errors = exchange_errors(ends, 0)
    assert np.sqrt(np.mean(errors**2)) < 0.15  # which is plain Monte Carlo's
    assert abs(errors.mean()) < 4 * errors.std() / np.sqrt(len(errors))


@pytest.mark.parametrize("scale", [1, 1e3, 1e-9])
@pytest.mark.parametrize("kind", ["motion", "outputs", "posterior"])
def test_the_best_coordinates_go_to_the_ends_of_all_factors(kind, scale):
    gp = cv.GP(cv.Wiener() * cv.Coregional(2, variance=[1, scale**2]))
    if kind == "motion":
        source = cv.BrownianMotion(volatility=[1, scale])(T)
    elif kind == "outputs":
        source = gp(T)
    else:
        source = gp([1]).condition([[0, 0]])(1 + T)
    paths = source.sample(2**10, rng=2, sobol="bridge") / [1, scale]
    ends, middles = paths[:, 7], 2 * paths[:, 3] - paths[:, 7]
    points = uniforms(16, 2**10, rng=2)
    for normals, coordinates in [(ends, points[:, :2]), (middles, points[:, 2:4])]:
        assert_allclose(np.sort(ndtr(normals)), np.sort(coordinates), atol=1e-7)


def test_an_output_that_the_data_fix_stays_fixed():
    gp = cv.GP(cv.Matern() * cv.Coregional([[1, 0.5], [0.5, 1]]))
    y = np.column_stack([np.sin(T), np.full(8, np.nan)])
    posterior = gp(T).condition(y)(T)
    paths = posterior.sample(2**12, rng=0, sobol="bridge")
    assert_allclose(paths[..., 0] - y[:, 0], 0, atol=1e-6)
    assert_allclose(paths[..., 1].var(axis=0), posterior.var[:, 1], rtol=0.01)


@pytest.mark.parametrize("antithetic", [False, True])
@pytest.mark.parametrize("sobol", ["bridge", "pca"])
def test_a_path_is_the_same_in_any_piece(sobol, antithetic):
    source = cv.BrownianMotion(drift=[0, 1])(T)
    options = {"rng": 3, "sobol": sobol, "antithetic": antithetic}
    paths = source.sample(40_000, **options)
    assert_array_equal(np.concatenate(list(source.batches(40_000, 3001, **options))), paths)
    for first, size in [(0, 0), (0, 1), (5, 0), (1023, 3), (16_001, 20_000)]:
        assert_array_equal(source.sample(size, first=first, **options), paths[first:][:size])
    far = source.sample(10, first=2**31 - 5, **options)
    assert_array_equal(source.sample(3, first=2**31, **options), far[5:8])


def test_a_late_path_does_not_step_through_those_before_it(monkeypatch):
    steps, forward = [], stats.qmc.Sobol.fast_forward
    monkeypatch.setattr(
        stats.qmc.Sobol, "fast_forward", lambda self, n: (steps.append(n), forward(self, n))[1]
    )
    direction_numbers.cache_clear()
    source = cv.GP(cv.Wiener())(np.arange(1, 257))
    source.sample(1, rng=0, first=2**32 - 1, sobol="bridge")
    assert 0 < sum(steps) < 2**12
    with pytest.raises(cv.InputError, match=r"only 2\*\*32"):
        source.sample(2, rng=0, first=2**32 - 1, sobol="bridge")

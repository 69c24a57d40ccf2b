"""The Brownian tree: its law, its consistency, and torchsde's protocol."""

import math
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import pairwise, product
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covary as cv

DRAWS = 40_000


def neighbours(time, steps):
    """Times that are so many float64 spacings after `time`."""
    return [time + step * math.ulp(time) for step in steps]


TIMES = {
    "ordinary": [0.0, 0.1, 0.3, 0.7, 1.0],
    "nodes": [0.0, 0.25, 0.5, 0.75, 1.0],
    "many roots": [-5.3, -2.0, -0.4, 1.7, 90.1],
    "negative": [-9.0, -4.0, -1.0, -0.3, -0.0],
    "adjacent floats": neighbours(0.3, [0, 1, 2, 5, 12]),
    "across a root's end": neighbours(1 - 2.0**-51, [0, 3, 4, 6, 10]),
    "Unix seconds": [1.7e9 + step for step in (0, 1e-6, 1e-3, 0.3, 1)],
    "Unix nanoseconds": neighbours(1.7e18, [0, 1, 3, 1000, 1001]),
    "tiny": [-3e-30, -1e-30, 0.0, 2e-30, 7e-30],
}
EXTREME_TIMES = {
    "subnormal": neighbours(0.0, [0, 1, 2, 5, 12]),
    "huge": [-1e300, -3e299, 1e299, 7e299, 1e300],
}


def correlation(first, second):
    """Of two integrals of dW over intervals: of 1 for an increment, or centre - u for an area."""
    (a, b, is_area), (c, d, other_is_area) = first, second
    a, b, c, d = map(Fraction, (a, b, c, d))
    low, high = max(a, c), min(b, d)
    if high <= low:
        return 0.0

    def integrand(u):
        one = ((a + b) / 2 - u) / (b - a) if is_area else 1
        return one * (((c + d) / 2 - u) / (d - c) if other_is_area else 1)

    simpson = (integrand(low) + 4 * integrand((low + high) / 2) + integrand(high)) / Fraction(6)
    overlap = math.sqrt((high - low) ** 2 / (b - a) / (d - c))
    return float(simpson) * overlap * math.sqrt(12) ** (is_area + other_is_area)


def standardised(W, s, t):
    increment, area = W.increment_and_area(s, t)
    return increment / math.sqrt(t - s), area / math.sqrt(t - s) * math.sqrt(12)


def assert_second_moments(draws, expected):
    error = np.sqrt((1 + expected**2) / draws.shape[1])
    assert (np.abs(draws @ draws.T / draws.shape[1] - expected) < 5 * error).all()


@pytest.mark.parametrize(
    "name", [*TIMES, *(pytest.param(name, marks=pytest.mark.exhaustive) for name in EXTREME_TIMES)]
)
def test_joint_law_of_increments_and_areas(name):
    times = (TIMES | EXTREME_TIMES)[name]
    W = cv.BrownianTree(times[0], times[-1], DRAWS, rng=0)
    intervals = [*pairwise(times), (times[0], times[3]), (times[1], times[4])]
    draws = np.concatenate([standardised(W, s, t) for s, t in intervals])
    rows = [(s, t, is_area) for (s, t), is_area in product(intervals, (False, True))]
    assert_second_moments(draws, np.array([[correlation(a, b) for a in rows] for b in rows]))
    assert stats.kstest(draws[:8].ravel(), "norm").pvalue > 1e-4


def test_values_have_the_wiener_covariance():
    t = np.array([2.1, 2.5, 4.0, 6.3])
    W = cv.BrownianTree(2, 7, DRAWS, rng=1)
    std = np.sqrt(t - 2)[:, None]
    assert_second_moments(W(t) / std, np.minimum.outer(t - 2, t - 2) / std / std.T)
    assert not W(2).any()


def test_components_and_seeds_are_independent():
    draws = [standardised(cv.BrownianTree(0, 1, (DRAWS, 2), rng=seed), 0, 0.3) for seed in (0, 1)]
    assert_second_moments(np.swapaxes(draws, 2, 3).reshape(8, DRAWS), np.eye(8))


def test_the_tree_is_independent_of_other_draws_with_its_seed():
    noise = cv.GP(cv.White())(np.arange(2 * DRAWS)).sample(rng=0).reshape(DRAWS, 2).T
    draws = standardised(cv.BrownianTree(0, 1, DRAWS, rng=0), 0, 1)
    assert_second_moments(np.concatenate([noise, draws]), np.eye(4))


@pytest.mark.parametrize("name", TIMES | EXTREME_TIMES)
def test_chens_relation(name):
    times = (TIMES | EXTREME_TIMES)[name]
    W = cv.BrownianTree(times[0], times[-1], 20, rng=2)
    for s, u, t in zip(times, times[1:], times[2:], strict=False):
        (w1, H1), (w2, H2) = W.increment_and_area(s, u), W.increment_and_area(u, t)
        before, after = (u - s) / (t - s), (t - u) / (t - s)
        expected = w1 + w2, before * H1 + after * H2 + (after * w1 - before * w2) / 2
        assert_allclose(W.increment_and_area(s, t), expected, rtol=0, atol=1e-13 * (t - s) ** 0.5)


def test_the_area_is_the_integral_of_the_path():
    W, t = cv.BrownianTree(0, 2, 10, rng=3), np.linspace(0.3, 1.4, 2001)
    increment, integral = W(0.3, 1.4, return_U=True)
    assert_allclose(increment, W(1.4) - W(0.3), rtol=0, atol=1e-13)
    trapezoid_std = math.sqrt(2000 * (1.1 / 2000) ** 3 / 12)
    assert_allclose(integral, np.trapezoid(W(t) - W(0.3), t, axis=0), atol=5 * trapezoid_std)


@pytest.mark.parametrize("shape", [(), (3,), (2, 301)])
def test_values_depend_on_the_seed_and_the_time_alone(shape):
    t = np.random.default_rng(0).uniform(-1, 3, 50)
    W = cv.BrownianTree(-1, 3, shape, rng=4)
    expected = W(t)
    assert expected.shape == (50, *shape)
    assert_array_equal([W(each) for each in t[::-1]], expected[::-1])
    assert_array_equal(W(t.reshape(5, 10).T), expected.reshape(5, 10, *shape).swapaxes(0, 1))
    assert_array_equal(pickle.loads(pickle.dumps(W))(t), expected)
    assert_array_equal(cv.BrownianTree(-1, 1e6, shape, rng=4)(t), expected)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(W, t)), expected)


def test_a_component_is_the_same_in_any_shape_and_span(monkeypatch):
    expected = np.array(cv.BrownianTree(0, 1, 5000, rng=5).increment_and_area(0.1, 0.3))
    monkeypatch.setenv("COVARY_NUM_THREADS", "1")
    for size in (1, 3, 257, 4500):
        W = cv.BrownianTree(-7, 9, size, rng=5)
        assert_array_equal(W.increment_and_area(0.1, 0.3), expected[:, :size])


def test_arrays_of_intervals_broadcast():
    W, starts, ends = cv.BrownianTree(0, 1, 2, rng=6), [[0.1], [0.4]], [0.4, 0.5, 1]
    expected = [[W(s, t, return_U=True) for t in ends] for (s,) in starts]
    assert_array_equal(np.stack(W(starts, ends, return_U=True), axis=2), expected)


def test_empty_queries():
    W = cv.BrownianTree(0, 1, 2, rng=0)
    assert_array_equal(W.increment_and_area(0.3, 0.3), np.zeros((2, 2)))
    assert W([]).shape == (0, 2)
    assert cv.BrownianTree(0, 1, (0, 2))(0.5).shape == (0, 2)
    assert isinstance(cv.BrownianTree(0, 1)(1), float)


def test_memory_does_not_grow():
    W, times = cv.BrownianTree(0, 1, 3, rng=0), np.linspace(0, 1, 5000).tolist()
    W(0.5)
    tracemalloc.start()
    for t in times:
        W(t)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(times)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda W: cv.BrownianTree(1, 1), "t1 must be later"),
        (lambda W: cv.BrownianTree(0, math.inf), "t1 must be one finite number"),
        (lambda W: cv.BrownianTree(-1e308, 0), "must lie within"),
        (lambda W: cv.BrownianTree(0, 1, (2, -1)), "length in shape .* got -1"),
        (lambda W: cv.BrownianTree(0, 1, 2.5), "length in shape .* got 2.5"),
        (lambda W: cv.BrownianTree(0, 1, rng=-1), "rng must be"),
        (lambda W: cv.BrownianTree(0, 1, like=np.zeros(1)), "like must be a PyTorch tensor"),
        (lambda W: W(1.5), "time 1.5 is not in the tree's span, from 0.0 to 1.0"),
        (lambda W: W([0.5, -0.1], 1), "time -0.1 is not in"),
        (lambda W: W(math.nan), "time nan is not in"),
        (lambda W: W("noon"), "holds text"),
        (lambda W: W(0.5, 0.25), "goes back from 0.5 to 0.25"),
        (lambda W: W.increment_and_area([0, 0.5], 0.25), "goes back from 0.5 to 0.25"),
        (lambda W: W([0, 0], [1, 1, 1]), "do not broadcast"),
        (lambda W: W(0, 1, return_A=True), "none between components"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(cv.InputError, match=message):
        call(cv.BrownianTree(0, 1, rng=0))


def test_a_query_too_large_for_memory():
    with pytest.raises(cv.TooLargeError, match="fewer times"):
        cv.BrownianTree(0, 1, 10**15)(0.5)


class Tensor:
    """As much of PyTorch's tensor as the tree uses."""

    def __init__(self, data, dtype=np.float32, device="cpu"):
        self.data, self.dtype, self.device = np.asarray(data, dtype), dtype, device

    def tolist(self):
        return self.data.tolist()

    def is_floating_point(self):
        return self.data.dtype.kind == "f"

    def double(self):
        return Tensor(self.data, np.float64, self.device)

    def new_tensor(self, data):
        return Tensor(data, self.dtype, self.device)

    def new_empty(self, size):
        return self.new_tensor(np.empty(size))


@pytest.fixture
def pretend_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, as_tensor=Tensor))


@pytest.mark.usefixtures("pretend_torch")
def test_torchsdes_protocol():
    W = cv.BrownianTree(0, 1, [4, 2], rng=0)
    assert (W.shape, W.levy_area_approximation) == ((4, 2), "space-time")
    increment, area = W.increment_and_area(0.25, 0.75)
    s, t = Tensor(0.25, device="other"), Tensor(0.75, device="other")
    results = W(s, t, return_U=True, return_A=False)
    for result, expected in zip(results, (increment, (area + increment / 2) / 2), strict=True):
        assert (result.dtype, result.device) == (np.float32, "other")
        assert_array_equal(result.data, expected.astype(np.float32))
    assert W(Tensor(1, int)).dtype == np.float64


@pytest.mark.usefixtures("pretend_torch")
def test_like_sets_the_type_of_results():
    W = cv.BrownianTree(Tensor(0), Tensor(1), 2, rng=0, like=Tensor([1], np.float64, "other"))
    for result in (W(0.5), W(Tensor(0), Tensor(0.5))):
        assert (result.dtype, result.device) == (np.float64, "other")
        assert_array_equal(result.data, cv.BrownianTree(0, 1, 2, rng=0)(0.5))


@pytest.mark.usefixtures("pretend_torch")
def test_float32_ends_stand_for_the_ends_of_the_span():
    W = cv.BrownianTree(-0.1, 0.1, 2, rng=0)
    assert_array_equal(W(Tensor(-0.1), Tensor(0.1)).data, W(0.1).astype(np.float32))
    with pytest.raises(cv.InputError, match="not in the tree's span"):
        W(Tensor(0.1000001))


@pytest.mark.exhaustive
def test_torch_is_not_imported(python):
    script = "import sys, covary; covary.BrownianTree(0, 1)(0.3); print('torch' in sys.modules)"
    assert python("-c", script).strip() == "False"


@pytest.fixture
def torchsde():
    return pytest.importorskip("torchsde")


def sde(noise_type, sde_type, f, g):
    return SimpleNamespace(noise_type=noise_type, sde_type=sde_type, f=f, g=g)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_srk_integrates_the_path_exactly(torchsde, dtype):
    """For dx = dW and dy = x dt, one step gives the increment and U."""
    import torch

    y0 = torch.zeros(5, 2, dtype=getattr(torch, dtype))
    drift, noise = y0.new_tensor([[0, 1], [0, 0]]), y0.new_tensor([[1], [0]]).expand(5, 2, 1)
    equation = sde("additive", "ito", lambda t, y: y @ drift, lambda t, y: noise)
    W = cv.BrownianTree(0, 1.1, (5, 1), rng=0)
    y = torchsde.sdeint(equation, y0, [0, 1.1], bm=W, method="srk", dt=0.3)
    expected = np.hstack(W(0, 1.1, return_U=True))
    assert_allclose(y[-1].numpy(), expected, rtol=0, atol=100 * torch.finfo(y0.dtype).eps)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("method", "order"), [("euler", 0.5), ("milstein", 1), ("srk", 1.5)])
def test_torchsde_has_its_strong_order(torchsde, method, order):
    import torch

    W, y0 = cv.BrownianTree(0, 1, (2000, 1), rng=0), torch.ones(2000, 1, dtype=torch.float64)
    equation = sde("diagonal", "ito", lambda t, y: y / 8, lambda t, y: y / 2)
    solutions = [
        torchsde.sdeint(equation, y0, [0, 1], bm=W, method=method, dt=dt)[-1].detach().numpy()
        for dt in (1 / 10, 1 / 160)
    ]
    coarse, fine = np.abs(solutions - np.exp(W(1) / 2)).mean(axis=(1, 2))
    assert math.log(coarse / fine, 16) == pytest.approx(order, abs=0.1)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("sde_type", "method"), [("ito", "srk"), ("stratonovich", "midpoint")])
def test_torchsdes_adjoint(torchsde, sde_type, method):
    """The solution is a multiple of exp(scale W), whose derivative in the scale is known."""
    import torch

    W, y0 = cv.BrownianTree(0, 1, (8, 1), rng=0), torch.ones(8, 1, dtype=torch.float64)
    scale = y0.new_full((8, 1), 0.25).requires_grad_()
    equation = sde("diagonal", sde_type, lambda t, y: 0 * y, lambda t, y: scale * y)
    options = {"bm": W, "method": method, "dt": 0.002, "adjoint_params": (scale,)}
    torchsde.sdeint_adjoint(equation, y0, [0, 1], **options)[-1].sum().backward()
    correction = 0.25 * (sde_type == "ito")
    expected = (W(1) - correction) * np.exp(0.25 * (W(1) - correction / 2))
    assert_allclose(scale.grad.numpy(), expected, rtol=0, atol=0.002)

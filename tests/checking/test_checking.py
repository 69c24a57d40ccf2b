"""cv.check, cv.check_consistency, and the checks on a Custom kernel."""

import math

import numpy as np
import pytest
from catalogue import MODELS
from numpy.linalg import norm
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import covary as cv


def matern32(r):
    return (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)


def box(s, t):
    return float(abs(s - t) < 1)


INVALID = {
    "box": box,
    "box a year of seconds wide": lambda s, t: 1.0 * (abs(s - t) < 3e7),
    "periodic on Euclidean distance": lambda s, t: np.exp(-2 * np.sin(np.pi * norm(s - t)) ** 2),
    "Matérn on city-block distance": lambda s, t: matern32(abs(s - t).sum()),
    "the same in odd units": lambda s, t: 1e-20 * matern32(abs(s - t) @ [1e-4, 300]),
    "triangle in the plane": lambda s, t: max(0, 1 - norm(s - t)),
    "power just above two": lambda s, t: np.exp(-(abs(s - t) ** 2.05)),
    "sigmoid": lambda s, t: np.tanh(np.dot(s, t) + 1),
    "slightly anticorrelated everywhere": lambda s, t: 1.0 if s == t else -0.01,
    "distance": lambda s, t: abs(s - t),
    "Wiener at negative times": min,
}
VALID = {
    "Matérn": (lambda s, t: matern32(norm(s - t)), {}),
    "exponential on city-block distance": (lambda s, t: np.exp(-abs(s - t).sum()), {}),
    "RBF, numerically singular": (lambda s, t: np.exp(-((s - t) ** 2)), {}),
    "cosine, of rank two": (lambda s, t: np.cos(s - t), {}),
    "one that overflows": (lambda s, t: math.exp(s * t), {}),
    "triangle on the line": (INVALID["triangle in the plane"], {"dims": 1}),
    "Wiener": (min, {"domain": (0, np.inf)}),
    "bridge": (lambda s, t: min(s, t) - s * t, {"domain": (0, 1)}),
}


def assert_witness(report, function):
    matrix = np.array([[function(s, t) for t in report.points] for s in report.points])
    assert (report.verdict, report.valid, bool(report)) == ("invalid", False, False)
    assert report.vector @ matrix @ report.vector == pytest.approx(report.variance, rel=1e-9, abs=0)
    assert report.variance < 0


@pytest.mark.parametrize("function", INVALID.values(), ids=INVALID)
def test_the_search_finds_a_witness(function):
    assert_witness(cv.check(function), function)


@pytest.mark.parametrize(("function", "options"), VALID.values(), ids=VALID)
@pytest.mark.exhaustive
def test_the_search_raises_no_false_alarm(function, options):
    report = cv.check(function, **options)
    assert (report.verdict, report.valid, report.vector) == ("no violation found", True, None)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_built_in_kernels_are_valid_by_construction(model):
    verdict = "no violation found" if "Custom" in repr(model.kernel) else "valid"
    assert cv.check(model.kernel).verdict == verdict
    assert cv.check(model.kernel, model.points(9, seed=0)).verdict == verdict


def test_the_reason_covers_each_term():
    reason = cv.check(cv.Linear() * cv.RBF()).reason
    assert all(words in reason for words in ("inner product", "spectral density", "products"))


def test_a_witness_comes_from_the_given_points_and_is_small():
    x = np.linspace(0, 3, 31)
    report = cv.check(box, x)
    assert_witness(report, box)
    assert np.isin(report.points, x).all()
    assert len(report.points) < 15
    assert cv.check(box, [0, 2, 4]).singular is False


@pytest.mark.parametrize("kernel", [cv.Linear(), lambda s, t: s * t])
def test_singular_is_not_invalid(kernel):
    report = cv.check(kernel, [0, 1e-9, 1, 1, 1e9])
    assert (report.valid, report.singular, report.rank) == (True, True, 1)


def test_the_spherical_model_fails_in_four_dimensions():
    assert cv.check(cv.Spherical(), dims=3).verdict == "valid"
    report = cv.check(cv.Spherical(lengthscale=7), dims=4)
    r = np.minimum(cdist(report.points, report.points) / 7, 1)
    assert not report.valid
    assert report.vector @ (1 - 1.5 * r + 0.5 * r**3) @ report.vector < -1e-3


def test_a_kernel_outside_its_domain():
    assert_witness(cv.check(cv.Wiener(), [1, -1]), min)
    assert_witness(cv.check(cv.Wiener(), domain=(-5, 5)), min)
    assert cv.check(cv.Wiener(), domain=(0, 5)).verdict == "valid"
    assert "one input column" in cv.check(cv.Wiener(), dims=2).reason


def test_the_report_owns_up_to_sets_that_it_skipped():
    assert "other sets were skipped" in cv.check(lambda s, t: math.exp(s * t)).reason


def test_a_function_of_outer_products_never_gets_a_whole_tile():
    sizes = []

    def outer(s, t):
        sizes.append(np.size(s))
        return np.exp(-(np.subtract.outer(s, t) ** 2) / 2)

    assert_allclose(cv.Custom(outer)(np.arange(20)), cv.RBF()(np.arange(20)))
    assert max(sizes) < 10


def test_asymmetry():
    report = cv.check(lambda s, t: np.exp(-abs(s - t)) * (1 + 0.1 * np.tanh(s - t)))
    assert (report.valid, len(report.points)) == (False, 2)
    assert "not symmetric" in report.reason


def test_a_function_that_never_works_is_an_error():
    with pytest.raises(cv.KernelError, match="failed on every set"):
        cv.check(lambda s: 1.0)
    with pytest.raises(cv.InputError, match="failed on every set"):
        cv.check_consistency(lambda points: np.eye(2))


@pytest.mark.parametrize(
    ("matrix", "fault"),
    [
        (lambda t: cv.RBF(lengthscale=np.ptp(t))(t), "dropping"),
        (lambda x: np.exp(-cdist(x, x) / np.median(cdist(x, x))), "dropping"),
        (lambda t: cv.Linear()(t - t.mean()), "dropping"),
        (lambda t: cv.RBF()(t) + np.eye(len(t)) / len(t), "dropping"),
        (lambda t: cv.Wiener()(np.sort(t)), "reversing"),
        (lambda t: cv.RBF()(np.arange(len(t))), "sorting"),
    ],
)
def test_inconsistent_recipes(matrix, fault):
    report = cv.check_consistency(matrix)
    assert not report.valid
    assert fault in report.reason


def test_consistent_recipes():
    assert cv.check_consistency(lambda T: T @ T.T + np.eye(len(T))).valid
    assert cv.check_consistency(lambda t: np.eye(len(t))).valid
    assert cv.check_consistency(lambda x: np.exp(-cdist(x, x))).valid
    assert cv.check_consistency(lambda t: np.outer(t, t) + np.eye(len(t)), [3, 1, 2]).valid


@pytest.mark.parametrize(
    "function",
    [
        lambda s, t: math.exp(-math.dist(s, t)) + 0.5 * (tuple(s) == tuple(t)),
        lambda s, t: np.exp(-norm(s - t, axis=-1)) + 0.5 * (s == t).all(axis=-1),
        lambda s, t: np.exp(-norm(s - t, axis=-1)) + 0.5 * np.array_equal(s, t),
        lambda s, t: np.exp(-np.hypot(s[0] - t[0], s[1] - t[1])) + 0.5 * np.all(s == t),
    ],
    ids=["scalar", "broadcasts", "only seems to broadcast", "indexes"],
)
def test_a_custom_function_need_not_broadcast(function):
    x, built_in = np.random.default_rng(0).random((30, 2)), cv.Matern(nu=0.5) + cv.White(0.5)
    for rows, columns in ((x, x), (x, x[7:9]), (x[:1], x[:2])):
        assert_allclose(cv.Custom(function)(rows, columns), built_in(rows, columns))


def test_noise_does_not_hide_an_invalid_custom_kernel():
    f = cv.GP(cv.Custom(box))
    with pytest.raises(cv.KernelError, match="not a covariance"):
        f([0, 0.6, 1.2], noise=10).logpdf([0, 0, 0])
    with pytest.raises(cv.KernelError, match="not a covariance"):
        f([0, 1.2]).condition([0, 0])([0.6]).std  # noqa: B018
    with pytest.raises(cv.KernelError, match="not a covariance"):
        f([9]).condition([0])([0, 0.6, 1.2]).sample()
    with pytest.raises(cv.KernelError, match="asymmetric"):
        cv.GP(cv.Custom(lambda s, t: np.exp(-abs(s - t)) + 0.01 * (s > t)))([0, 1]).sample()


@pytest.mark.parametrize("scale", [1, 300, 1e4])
@pytest.mark.parametrize(
    "function",
    [
        lambda s, t: np.exp(s * t) - 1,
        lambda s, t: 0.7 * (np.cos(s - t) - np.cos(s + t)),
        lambda s, t: np.exp(-((s - t) ** 2) / 2) - np.exp(-(s * s + t * t) / 2),
    ],
    ids=["power series", "sines", "pinned"],
)
def test_a_formulas_own_rounding_near_its_zero_is_no_witness(function, scale):
    assert cv.check(lambda s, t: function(s / scale, t / scale), dims=1).valid


@pytest.mark.parametrize("scale", [1e-3, 1, 300])
def test_a_function_that_vanishes_at_zero_is_still_refuted(scale):
    assert not cv.check(lambda s, t: s * t * (abs(s - t) < scale), dims=1).valid
    assert not cv.check(lambda s, t: 1 - np.exp(-abs(s * t) / scale**2), dims=1).valid


@pytest.mark.parametrize(
    "of_distance",
    [lambda r: np.exp(-2 * np.sin(np.pi * r) ** 2), lambda r: max(0, 1 - r), lambda r: r < 1],
    ids=["periodic", "triangle", "box"],
)
@pytest.mark.exhaustive
def test_a_growing_term_hides_no_violation(of_distance):
    for combine in (np.add, np.multiply):
        report = cv.check(
            lambda s, t, f=combine: f(np.sum(s * t), of_distance(np.linalg.norm(s - t)))
        )
        assert not report.valid


def test_a_huge_violation_is_no_rounding():
    assert not cv.check(lambda s, t: np.exp(s * t) * (abs(s - t) < 1), dims=1).valid


def test_a_smooth_factor_does_not_hide_a_violation():
    def function(s, t):
        return np.exp((s * t).sum(-1)) * np.maximum(0, 1 - np.linalg.norm(s - t, axis=-1))

    report = cv.check(function, dims=2)
    assert not report.valid
    assert report.vector @ function(report.points[:, None], report.points) @ report.vector < 0

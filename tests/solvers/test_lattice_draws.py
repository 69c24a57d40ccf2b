"""Draws on evenly spaced points and grids: their exact law, their increments and their seeds."""

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv

LINE = np.linspace(0, 3, 13)
PLANE = cv.Grid(np.linspace(0, 1, 5), np.linspace(2, 0.5, 4))
BOX = cv.Grid(range(3), range(4), range(3))
SHEET = cv.Wiener(2).on(0) * cv.Wiener().on(1)

CASES = [
    (cv.RBF(lengthscale=3), LINE, "circulant"),
    (cv.RBF(lengthscale=0.1), LINE, "circulant"),
    (cv.Matern(nu=0.3, lengthscale=5) + cv.Linear() + cv.White(0.1), LINE, "circulant"),
    (cv.RationalQuadratic(alpha=0.4), LINE, "circulant"),
    (cv.RBF() * cv.Cosine(period=0.7), LINE[::-1], "circulant"),
    (cv.Spherical(lengthscale=7), LINE[[0, 1, 4, 4, 9, 12]], "circulant"),
    (cv.Periodic(period=0.9) + cv.Matern(nu=1), LINE, "circulant"),
    (cv.FractionalNoise(hurst=0.02), np.arange(12), "circulant"),
    (cv.FractionalNoise(hurst=0.99), np.arange(12), "circulant"),
    (cv.FractionalNoise(hurst=0.8), LINE, "circulant"),
    (cv.FractionalBrownian(hurst=0.02), LINE, "circulant"),
    (3 * cv.FractionalBrownian(hurst=0.99), LINE + 0.5, "circulant"),
    (cv.FractionalBrownian(hurst=0.7), LINE - 1, "circulant"),
    (cv.FractionalBrownian(hurst=0.7), LINE + 0.1, "circulant"),
    (cv.FractionalBrownian(hurst=0.3) + cv.Wiener(2) + cv.RBF(), LINE + 100, "circulant"),
    (cv.Matern(lengthscale=[0.1, 0.6]), PLANE, "circulant"),
    (cv.Spherical(lengthscale=1.2) + cv.Constant(), PLANE, "circulant"),
    (cv.Matern(nu=0.5, lengthscale=0.4), cv.Grid(range(4), [7], range(3)), "circulant"),
    (cv.Matern(nu=0.5, lengthscale=[0.2, 0.5, 0.3]), BOX, "circulant"),
    (cv.Matern(lengthscale=0.1) + SHEET + cv.Periodic(period=0.37), PLANE, "circulant"),
    (cv.RBF(lengthscale=[1, 9], variance=2) + cv.Linear(), PLANE, "kronecker"),
    (SHEET + cv.White(0.1), cv.Grid([0, 0.3, 2], [1, 5, 1.5]), "kronecker"),
    (cv.Periodic().on([0, 2]) * (cv.Matern() + cv.Constant()).on(1) * 3, BOX, "kronecker"),
]


@pytest.mark.parametrize(("kernel", "x", "method"), CASES, ids=str)
def test_the_exact_law(kernel, x, method):
    marginal = cv.GP(kernel, 2.0)(x, noise=0.01, method=method)
    mean, cov = oracle.law_of(lambda: marginal.sample(rng=0))
    expected = oracle.matrix(kernel, marginal.x) + 0.01 * np.eye(len(mean))
    assert_array_equal(mean, 2)
    assert_allclose(cov, expected, rtol=1e-11, atol=1e-12 * expected.max())


@pytest.mark.parametrize(("kernel", "x", "method"), CASES, ids=str)
def test_paths_are_independent_and_keep_their_bits(kernel, x, method, monkeypatch):
    marginal = cv.GP(kernel)(x, method=method)
    paths = marginal.sample(6000, rng=1)
    assert paths.shape == (6000, *np.shape(marginal.mean))
    oracle.assert_gaussian(paths.reshape(3000, -1), 0, np.kron(np.eye(2), marginal.cov))
    monkeypatch.setenv("COVARY_NUM_THREADS", "1")
    assert_array_equal(marginal.sample(3, rng=1, first=4001), paths[4001:4004])
    assert_array_equal(marginal.sample(rng=1), paths[0])


@pytest.mark.parametrize(
    ("kernel", "x", "methods"),
    [
        (cv.RBF(), np.arange(100), "circulant toeplitz"),
        (cv.RBF(), np.arange(20), "dense dense"),
        (cv.RBF(), np.arange(100) ** 1.001, "dense dense"),
        (
            cv.RBF(lengthscale=0.04),
            2.45e6 + np.arange(100) / 24,
            "circulant dense",
        ),  # coarsely rounded
        (cv.RBF(), 2.45e6 + np.arange(100) / 1e6, "dense dense"),
        (cv.RBF(lengthscale=30), np.arange(400), "circulant dense"),  # singular
        (cv.RBF(), np.delete(np.arange(100), 7), "circulant dense"),
        (cv.Matern(), np.arange(100), "markov markov"),
        (cv.FractionalBrownian(), np.linspace(0, 1, 100), "circulant toeplitz"),
        (cv.FractionalNoise(), pd.date_range("2020", periods=100), "circulant toeplitz"),
        (cv.Custom(lambda s, t: 0.5 ** abs(s - t)), np.arange(100), "dense dense"),
        (cv.Matern(), cv.Grid(range(30), range(30)), "circulant dense"),
        (cv.RBF(), cv.Grid(range(10), np.arange(10) ** 2), "kronecker kronecker"),
        (
            cv.RBF(),
            np.random.default_rng(0).permutation(np.argwhere(np.ones((9, 8)))),
            "kronecker kronecker",
        ),
        (SHEET, cv.Grid(range(10), range(10)), "kronecker kronecker"),
        (cv.RBF(), cv.Grid(range(5000), range(3)), "circulant kronecker"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_the_plan(kernel, x, methods):
    marginal = cv.GP(kernel)(x)
    assert [marginal.plan(task).method for task in ("sample", "logpdf")] == methods.split()


@pytest.mark.parametrize("hurst", [0.02, 0.3, 0.5, 0.8, 0.99])
def test_increments_of_long_fractional_paths(hurst):
    t = np.linspace(0, 2, 4097)
    paths = cv.GP(cv.FractionalBrownian(hurst=hurst))(t).sample(3000, rng=0)
    assert not paths[:, 0].any()
    steps = np.diff(paths)[:, [0, 1, 2, 50, 2000, 4095]] / t[1] ** hurst
    oracle.assert_gaussian(
        steps, 0, oracle.matrix(cv.FractionalNoise(hurst=hurst), [0, 1, 2, 50, 2000, 4095])
    )
    assert np.var(np.diff(paths, 2)) == pytest.approx(
        (4 - 4**hurst) * t[1] ** (2 * hurst), rel=3e-3
    )


@pytest.mark.parametrize(
    ("kernel", "x"),
    [
        (cv.RBF(), np.linspace(0, 1, 2000)),
        (cv.RBF(), cv.Grid(np.linspace(0, 1, 6), np.linspace(0, 1, 2000))),
        (cv.Periodic(period=np.pi, lengthscale=2), np.linspace(0, 1, 2000)),
    ],
)
def test_a_smooth_kernel_as_long_as_the_domain_gives_smooth_paths(kernel, x):
    marginal = cv.GP(kernel)(x)
    assert marginal.plan("sample").method != "dense"
    paths = marginal.sample(1500, rng=0) * 1999
    assert np.var(np.diff(paths)) == pytest.approx(1, rel=0.12)
    assert np.var(np.diff(paths, 2) * 1999) == pytest.approx(
        3 + 4 * isinstance(kernel, cv.Periodic), rel=0.15
    )


@pytest.mark.parametrize(
    ("shape", "nu", "scales"),
    [((700, 500), 1.5, [3, 6]), ((70, 60, 50), 0.5, [1, 2, 1.5]), ((300_000,), 0.8, [4])],
)
def test_a_large_field_along_each_axis(shape, nu, scales):
    kernel = cv.Matern(nu=nu, lengthscale=scales)
    field = cv.GP(kernel)(cv.Grid(*map(range, shape))).sample(rng=0)
    for axis, step in enumerate(np.eye(len(shape))):
        expected = 2 - 2 * oracle.matrix(kernel, [0 * step], [step]).item()
        assert np.mean(np.diff(field, axis=axis) ** 2) == pytest.approx(expected, rel=0.03)


OFF = np.array([[0.31, 1.2], [0.33, 1.22], [0.5, 1.0], [1.2, 0.4]])


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize(
    ("kernel", "x", "new", "method"),
    [
        (cv.Matern(lengthscale=0.05), OFF, PLANE, "circulant"),
        (cv.Spherical(lengthscale=0.9) + cv.White(0.1), OFF, PLANE, "circulant"),
        (cv.RBF(lengthscale=[0.4, 2]), OFF, PLANE, "kronecker"),
        (SHEET, OFF, PLANE, "kronecker"),
        (cv.Matern(nu=1, lengthscale=0.5), [-0.4, 1, 1.3, 1.31], LINE, "circulant"),
        (cv.RBF(), [-5, 0.25, 1, 9], LINE, "circulant"),
        (cv.FractionalBrownian(hurst=0.8), [0.25, 0.5, 1, 9], LINE + 1, "circulant"),
    ],
    ids=str,
)
@pytest.mark.exhaustive
def test_the_exact_law_given_points_off_the_grid(kernel, x, new, method, noise):
    y = np.array([1, 1.1, -1, 0.5])
    marginal = cv.GP(kernel, cv.Trend(0))(x, noise=noise).condition(y)(new, method=method)
    assert marginal.plan("sample").method == method
    _, mean, cov = oracle.kriging(kernel, lambda *point: [1], np.array(x), y, noise, marginal.x)
    found_mean, found_cov = oracle.law_of(lambda: marginal.sample(rng=0))
    assert_allclose(found_mean, mean, atol=1e-9)
    assert_allclose(found_cov, cov, atol=1e-10)


@pytest.mark.parametrize(
    "kernel",
    [cv.Matern(lengthscale=8), cv.Spherical(lengthscale=20), cv.RBF(lengthscale=6)],
    ids=repr,
)
@pytest.mark.exhaustive
def test_a_conditional_field_on_both_sides_of_a_datum(kernel):
    x = np.vstack([[30.4, 20.5], np.random.default_rng(0).uniform(0, 50, (20, 2))])
    posterior = cv.GP(kernel, cv.Trend(1))(x).condition(np.cos(x).sum(axis=1))
    field = posterior(cv.Grid(range(60), range(50)))
    assert field.plan("sample").method != "dense"
    paths = field.sample(1500, rng=0)
    assert_array_equal(field.sample(3, rng=0, first=901), paths[901:904])
    assert_array_equal(field.sample(rng=0), paths[0])
    near = posterior(cv.Grid(range(28, 34), [20, 21]))
    assert near.cov[0, -2] < 0.5 * np.sqrt(near.cov[0, 0] * near.cov[-2, -2])
    oracle.assert_gaussian(paths[:, 28:34, 20:22].reshape(1500, -1), near.mean.ravel(), near.cov)


def test_values_have_the_grids_shape():
    grid, f = (
        cv.Grid(pd.date_range("2020", periods=3), [0.5, 1]),
        cv.GP(cv.RBF(), lambda x: x[:, 1]),
    )
    marginal = f(grid, noise=np.array([[1, 2], [3, 4], [5, 6]]))
    assert_array_equal(marginal.mean, [[0.5, 1]] * 3)
    assert_array_equal(marginal.var, [[2, 3], [4, 5], [6, 7]])
    y = marginal.sample(4, rng=0)
    y[0, 1, 1] = np.nan
    listed = f(pd.DataFrame({"t": grid.axes[0].repeat(2), "z": [0.5, 1] * 3}), noise=range(1, 7))
    assert_allclose(marginal.logpdf(y), listed.logpdf(y.reshape(4, 6)))
    assert_allclose(listed.condition(y[0].ravel())(grid).std, marginal.condition(y[0])(grid).std)
    with pytest.raises(cv.InputError, match=r"have shape \(3, 2\), in that order"):
        marginal.logpdf(y[1].T)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: cv.GP(cv.RBF())([0, 1, 2.001**0.5], method="circulant"), "not evenly spaced"),
        (lambda: cv.GP(cv.RBF())(LINE, method="circulant").logpdf(LINE), "not densities"),
        (lambda: cv.GP(cv.RBF())(LINE, noise=1, method="toeplitz").sample(), "not draws"),
        (lambda: cv.GP(cv.RBF())(LINE, noise=LINE, method="toeplitz"), "noise differs"),
        (lambda: cv.GP(cv.IntegratedWiener())(LINE, method="circulant"), "stationary"),
        (lambda: cv.GP(cv.Matern())(PLANE, method="kronecker"), "not a product"),
        (lambda: cv.GP(SHEET)(cv.Grid([1], [-1])), "negative time"),
        (lambda: cv.Grid(*np.meshgrid(LINE, LINE)), "not a mesh"),
        (lambda: cv.GP(cv.Matern())(cv.Grid(*[range(10**5)] * 3)).sample(), "of memory"),
    ],
)
def test_mistakes(use, message):
    with pytest.raises(cv.CovaryError, match=message):
        use()

"""Slopes, averages, components and outputs: closed forms, inputs and refusals."""

import pickle

import mpmath as mp
import numpy as np
import oracle
import pandas as pd
import pytest
from catalogue import M12, M32, M52, RINGING
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv


@pytest.mark.parametrize("hurst", [0.05, 0.3, 0.9])
def test_integrals_of_fractional_motion_from_its_origin(hurst):
    ends = np.array([0.01, 1, 300])
    law = cv.GP(cv.FractionalBrownian(hurst=hurst))(cv.Integrals([0], ends))
    assert_allclose(law.var, ends ** (2 * hurst + 2) / (2 * hurst + 2), rtol=1e-8)


@pytest.mark.parametrize("scale", [1e-5, 0.03, 1, 1e4])
@pytest.mark.parametrize("method", ["markov", "dense"])
def test_averages_far_wider_or_narrower_than_the_length_scale(scale, method):
    z = mp.mpf(1) / scale
    own, next_one = 2 * (z - 1 + mp.exp(-z)) / z**2, (mp.expm1(-z) / z) ** 2
    expected = np.array([[own, next_one], [next_one, own]], dtype=float)
    start = 2_459_000.0
    f = cv.GP(cv.Matern(nu=0.5, lengthscale=scale))
    law = f(cv.Averages([start, start + 1], [start + 1, start + 2]), method=method)
    assert_allclose(law.cov, expected, rtol=0, atol=1e-11)
    peak = -0.5 * np.linalg.slogdet(2 * np.pi * expected)[1]
    assert law.logpdf([0, 0]) == pytest.approx(peak, abs=1e-6)


def test_the_variance_of_blocks():
    # Spherical is a polynomial in the distance, whose moments in a unit square are known.
    root, log = np.sqrt(2), np.arcsinh(1)
    first, third = (2 + root + 5 * log) / 15, (8 + 17 * root + 21 * log) / 210
    square = cv.GP(cv.Spherical(lengthscale=2))(cv.Averages([[5, 7]], [[6, 8]]))
    assert square.var.item() == pytest.approx(1 - 0.75 * first + third / 16, abs=1e-8)
    scales = [0.3, 1, 2]
    cube = cv.GP(cv.RBF(lengthscale=scales))(cv.Averages([[0, 0, 0]], [[1, 1, 1]]))
    each = [
        mp.quad(lambda h, c=c: 2 * (1 - h) * mp.exp(-((h / c) ** 2) / 2), [0, 1]) for c in scales
    ]
    assert cube.var.item() == pytest.approx(float(np.prod(each)), abs=1e-8)
    sheet = cv.GP(cv.Wiener().on(0) * cv.Wiener().on(1))(cv.Integrals([[0, 0]], [[2, 3]]))
    assert sheet.var.item() == pytest.approx(8 / 3 * 27 / 3, rel=1e-10)


def test_a_kriged_block_is_the_mean_of_its_kriged_points():
    x = np.random.default_rng(0).random((20, 2))
    f = cv.GP(cv.Spherical(lengthscale=0.6), cv.Trend(2))(x, noise=0.01).condition(
        np.sin(5 * x[:, 0])
    )
    cells = (np.arange(600) + 0.5) / 600
    expected = f(cv.Grid(0.2 + 0.4 * cells, 0.1 + 0.3 * cells)).mean.mean()
    assert f(cv.Averages([[0.2, 0.1]], [[0.6, 0.4]])).mean.item() == pytest.approx(
        expected, abs=1e-6
    )


@pytest.mark.parametrize("kernel", [M32 + RINGING, cv.RBF(lengthscale=0.2)], ids=str)
def test_noise_free_readings_determine_each_other(kernel):
    edges, f = np.linspace(0, 2, 9), cv.GP(kernel, np.cos)
    ends = f(edges).sample(rng=0)
    steps = f(edges).condition(ends).derivative()(cv.Integrals(edges[:-1], edges[1:]))
    assert_allclose(steps.mean, np.diff(ends), atol=1e-8)
    assert_allclose(steps.var, 0, atol=1e-9)
    parts = cv.Integrals(edges[:-1], edges[1:])
    areas = f(parts).sample(rng=0)
    running = f(parts).condition(areas)(cv.Integrals([0], edges))
    assert_allclose(running.mean, np.append(0, areas.cumsum()), atol=1e-8)
    assert_allclose(running.sample(rng=0), running.mean, atol=1e-5)


@pytest.mark.exhaustive
def test_a_long_markov_series_crosses_runs():
    rng = np.random.default_rng(0)
    t = np.cumsum(rng.uniform(0.01, 0.2, 700))
    x = cv.Together(cv.Averages(t - rng.uniform(0, 0.5, 700), t), cv.Slopes(t[::3]), t[::5])
    f = cv.GP(M52 + RINGING + M32, cv.Trend(1))
    y = cv.GP(M52)(x, noise=0.1).sample(rng=0)
    fast, slow = (f(x, noise=0.1, method=method) for method in ("markov", "dense"))
    assert fast.logpdf(y) == pytest.approx(slow.logpdf(y), rel=1e-9)
    new = cv.Averages(t[:-50:9], t[50::9])
    a, b = (law.condition(y).derivative()(new) for law in (fast, slow))
    assert_allclose([a.mean, a.var], [b.mean, b.var], atol=1e-8)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("method", ["markov", "dense"])
def test_units_change_nothing(unit, method):
    def moments(c):
        t = c * np.array([1.0, 2, 3, 5])
        kernel = cv.Matern(nu=2.5, lengthscale=c) + cv.IntegratedWiener(variance=c**-3)
        x = cv.Together(t, cv.Slopes(t), cv.Integrals(t, 1.5 * t))
        f = cv.GP(kernel, cv.Trend(1))(x, yerr=[0.1, 0.1 / c, 0.1 * c], method=method)
        law = f.condition([[1, 2, 0, 1], np.ones(4) / c, np.ones(4) * c]).derivative()(t + c / 3)
        return law.mean * c, law.std * c

    assert_allclose(moments(unit), moments(1.0), rtol=1e-7)


@pytest.mark.parametrize(
    ("mean", "slope", "x"),
    [
        (
            lambda t: np.sin(2 * np.pi * t),
            lambda t: 2 * np.pi * np.cos(2 * np.pi * t),
            np.arange(900.0),
        ),
        (np.log, lambda t: 1 / t, np.array([1e-3, 1, 50])),
        (
            lambda t: np.exp(-1e6 * t * t),
            lambda t: -2e6 * t * np.exp(-1e6 * t * t),
            np.array([1e-3, 1]),
        ),
        (lambda t: 1e4 + abs(t - 3), lambda t: np.sign(t - 3), np.array([2.0, 3.5])),
        (lambda t: 5.0, lambda t: 0 * t, np.array([2.0])),
    ],
)
def test_the_slope_of_a_mean_function(mean, slope, x):
    found = cv.GP(cv.RBF(), mean).derivative()(x).mean
    assert_allclose(found, slope(x), rtol=1e-8, atol=1e-10)


def test_slopes_of_covariates_and_of_named_columns():
    x = pd.DataFrame(np.random.default_rng(0).random((12, 2)), columns=["a", "b"])
    trend = cv.Trend(2, covariates=lambda x: np.exp(3 * x[:, 0]))
    f = cv.GP(cv.RBF(variance=1e-9), trend)(x, noise=1e-9).condition(np.exp(3 * x.a) + x.a * x.b**1)
    expected = np.column_stack([3 * np.exp(3 * x.a) + x.b, x.a])
    assert_allclose(f(cv.Slopes(x)).mean, expected, atol=1e-6)
    assert_allclose(f(cv.Slopes(x[["b", "a"]])).mean, expected[:, ::-1], atol=1e-6)
    assert f.derivative(1)(cv.Grid([0, 1], [0, 1, 2])).mean.shape == (2, 3)


def test_a_derivative_can_be_conditioned_and_gives_back_its_process():
    f = cv.GP(M52)
    slope = f.derivative()([0, 1], noise=0.1).condition([1, -1])
    same = f(cv.Slopes([0, 1]), noise=0.1).condition([1, -1])
    assert_array_equal(slope.whole([0.4]).mean, same([0.4]).mean)
    law = pickle.loads(pickle.dumps(slope(cv.Averages([0], [0.3]))))
    assert_array_equal(law.mean, same.derivative()(cv.Averages([0], [0.3])).mean)
    assert repr(slope.prior).endswith(").derivative()")


@pytest.mark.parametrize("kernel", [M32 + cv.Linear() + M52 * cv.Cosine(), cv.RBF()], ids=str)
@pytest.mark.parametrize("given", [False, True])
@pytest.mark.exhaustive
def test_one_path_of_a_derivative(kernel, given, monkeypatch):
    monkeypatch.setattr("covary.process.path.parts._AT_ONCE", 2)
    f = cv.GP(kernel * cv.Coregional([[1, 0.5], [0.5, 2]]), np.sin)
    if given:
        f = f(cv.Averages([0, 0.5], [1, 2]), noise=0.1).condition([[1, 2], [np.nan, 0]])

    def in_turn():
        path = f.derivative().draw(rng=0)
        return np.vstack([path([1.5, 0.2]), path(0.7), path([-1.0, 1.5])])

    mean, cov = oracle.law_of(in_turn)
    law = f.derivative()([1.5, 0.2, 0.7, -1, 1.5])
    assert_allclose(mean, law.mean.ravel(), atol=1e-8)
    assert_allclose(cov, law.cov, atol=1e-8)


def test_outputs_by_name():
    f = cv.GP(M12 * cv.Coregional(["a", "b", "c"], variance=[1, 2, 3], partials=0.5))
    table = pd.DataFrame({"c": [1.0, 2.0], "a": [0.5, np.nan]})
    same = [[0.5, np.nan, 1], [np.nan, np.nan, 2]]
    assert f([0, 1]).logpdf(table) == f([0, 1]).logpdf(same)
    long = f(cv.Outputs([0, 0, 1], ["a", "c", "c"]))
    assert long.logpdf([0.5, 1, 2]) == pytest.approx(f([0, 1]).logpdf(same))
    assert f(cv.Grid([0, 1], [0, 1, 2])).sample(4, rng=0).shape == (4, 2, 3, 3)


@pytest.mark.parametrize("rank", [1, 2, 5])
def test_a_matrix_between_outputs_is_kept(rank):
    root = np.random.default_rng(rank).standard_normal((5, rank)) * np.logspace(-4, 4, 5)[:, None]
    assert_allclose(cv.Coregional(root @ root.T).matrix, root @ root.T, rtol=1e-6)


TWO = cv.GP(M32 * cv.Coregional(["a", "b"]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cv.GP(cv.Wiener()).derivative(), "Wiener.. cannot be differentiated: its paths"),
        (lambda: cv.GP(M32).derivative().derivative(), "more than once: that needs nu above 2"),
        (lambda: cv.GP(M32 + cv.White())(cv.Slopes([0])), "use noise=.*without 'white'"),
        (lambda: cv.GP(cv.Custom(min)).derivative(), "derivatives are not known"),
        (lambda: cv.GP(cv.RBF(lonlat=True)).derivative(), "on the globe"),
        (lambda: cv.GP(M32).derivative(1)([0]), "last input column is 0"),
        (lambda: cv.GP(M32, np.floor).derivative()([0.5, 1]).mean, r"no derivative .* at \[1"),
        (lambda: cv.GP(M32, cv.Trend(0))(cv.Slopes([0])).condition([1]), "slopes alone"),
        (lambda: cv.GP(M32 + M12).component("matern"), "'matern_1', 'matern_2', 'mean'"),
        (lambda: cv.Averages([0, 2], [1, 1]), "below lower in row 1"),
        (lambda: cv.Averages([0, 2], [1, 3, 4]), "2 lower corners, but 3"),
        (lambda: cv.GP(cv.Wiener())(cv.Averages([-1], [1])), "negative time"),
        (lambda: cv.GP(cv.RBF())(cv.Averages([[0] * 5], [[1] * 5])).var, "at most 4 columns"),
        (lambda: cv.GP(M32)(cv.Together([0, 1], [2])).logpdf([[1], [2, 3]]), "parts of shapes"),
        (lambda: cv.GP(M32).output(0), "only one output"),
        (lambda: TWO.output("c"), "They are a, b"),
        (lambda: TWO([0]).logpdf({"a": [1], "z": [2]}), "the column 'z'"),
        (lambda: TWO(cv.Together([0], cv.Outputs([1], "a"))), "Name all"),
        (lambda: cv.Coregional([[1, 2], [2, 1]]), "negative eigenvalue"),
        (lambda: cv.GP(cv.Coregional(2) + cv.Coregional(3)), "same outputs"),
        (lambda: cv.fit(TWO.output(0), [0, 1], [0, 1]), r"Fit its \.whole"),
        (lambda: M32(cv.Slopes([0])), "plain points"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(cv.CovaryError, match=message):
        call()


@pytest.mark.parametrize("x", [2_459_000.1 + np.linspace(0, 3, 200), np.array([1.0, 2, 3])])
def test_a_periodic_mean_is_not_aliased(x):
    f = cv.GP(cv.RBF(), lambda t: np.sin(2 * np.pi * t)).derivative()
    phase = 2 * np.pi * (x % 1)
    assert_allclose(f(x).mean, 2 * np.pi * np.cos(phase), atol=1e-5)
    assert_allclose(f.derivative()(x).mean, -4 * np.pi**2 * np.sin(phase), atol=2e-3)
    assert_allclose(f([0, 1e9]).mean, 2 * np.pi, rtol=1e-4)


def test_names_decide_in_rows_and_in_gradients():
    assert TWO([0]).logpdf(pd.Series({"b": 3, "a": 1})) == TWO([0]).logpdf([[1, 3]])
    assert_allclose(TWO([0, 1], yerr=pd.Series({"b": 2, "a": 0})).var[0], [1.3, 5.3])
    numbered = cv.GP(M32 * cv.Coregional(2, variance=[1, 9]))([0])
    assert numbered.logpdf({"1": [3], "0": [1]}) == numbered.logpdf([[1, 3]])
    x = pd.DataFrame(np.random.default_rng(0).random((9, 2)), columns=["p", "q"])
    slopes = pd.DataFrame({"q": np.cos(x.q), "p": 5 * x.p})
    law = cv.GP(cv.RBF())(cv.Together(x, cv.Slopes(x)), noise=[pd.Series([0.1] * 9), 0.2])
    assert law.logpdf([x.p, slopes]) == law.logpdf([x.p, np.c_[slopes.p, slopes.q]])
    assert cv.Likelihood(cv.RBF(), cv.Slopes(x), slopes).names[-1] == "noise.slope_1"

"""Toeplitz and Kronecker densities, gradients and posteriors."""

import tracemalloc

import numpy as np
import oracle
import pytest
from gradient_oracle import assert_right, by_oracle
from numpy.testing import assert_allclose

import covary as cv
from covary.sklearn.regressor import held

LINE, PLANE = np.linspace(0, 3, 7), cv.Grid([0, 0.4, 1], [2, 0.5, 1])
SHEET = cv.Wiener(2).on(0) * cv.Wiener().on(1)
LARGE_STATE = cv.Matern(nu=2.5) * cv.Oscillator(period=9) * cv.Matern(nu=5.5)

CASES = [
    (cv.FractionalNoise(hurst=0.9), 2 * LINE, "toeplitz"),
    (
        cv.RBF(lengthscale=0.4) + cv.Matern(nu=0.8) * cv.Cosine() + cv.Linear(),
        LINE[::-1],
        "toeplitz",
    ),
    (cv.FractionalBrownian(hurst=0.2, start=0), LINE, "toeplitz"),
    (2 * cv.FractionalBrownian(hurst=0.8, start=0), LINE - 1, "toeplitz"),
    (cv.FractionalBrownian(hurst=0.7, start=0) + cv.Wiener() + cv.RBF(), LINE + 0.3, "toeplitz"),
    (cv.RBF(lengthscale=[0.5, 1]), PLANE, "kronecker"),
    (SHEET, PLANE, "kronecker"),
    (cv.Matern().on(1) * cv.RBF().on(0) + cv.Linear(), PLANE, "kronecker"),
    (
        cv.Periodic(period=3).on([0, 1]) * cv.Wiener().on(2),
        cv.Grid([0, 1], [0, 2], [1, 3]),
        "kronecker",
    ),
]


def points_of(x):
    return x.points.values if isinstance(x, cv.Grid) else x


@pytest.mark.parametrize("mean", [0.0, cv.Trend(1)], ids=repr)
@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize(("kernel", "x", "method"), CASES, ids=str)
@pytest.mark.exhaustive
def test_against_the_oracle(kernel, x, method, noise, mean):
    rows, f = points_of(x), cv.GP(kernel, mean)
    y = cv.GP(kernel)(rows, noise=noise, method="dense").sample(rng=0)
    # The oracle takes no point that is determined.
    free = (kernel(rows).diagonal() > 0) | bool(noise)
    if isinstance(mean, cv.Trend):
        free[np.flatnonzero(~free)[: 1 + (rows.ndim > 1)]] = True
    new = np.concatenate([rows[-2:], rows[1:4] + 0.15, rows[-1:] + 2])
    terms = (lambda *point: [1, *point]) if isinstance(mean, cv.Trend) else (lambda *point: [0])
    logpdf, expected, cov = oracle.kriging(kernel, terms, rows[free], y[free], noise, new)
    observed = f(x, noise=noise, method=method)
    if isinstance(mean, cv.Trend):
        assert free.all() or np.isfinite(observed.logpdf(y))
    if free.all() or not isinstance(mean, cv.Trend):
        logpdf = logpdf if mean else oracle.posterior(kernel, rows[free], y[free], noise, new)[0]
        assert observed.logpdf(y) == pytest.approx(logpdf, rel=1e-9)
        ll = cv.Likelihood(f, x, y, noise=noise, method=method)
        assert_right(ll, by_oracle(ll, rows[free], y[free]), ll.start)
    posterior = observed.condition(y)(new)
    assert_allclose(posterior.mean, expected, atol=1e-9)
    assert_allclose(posterior.var, cov.diagonal(), atol=1e-9)
    assert_allclose(posterior.cov, cov, atol=1e-9)


@pytest.mark.parametrize(("kernel", "x", "method"), CASES, ids=str)
@pytest.mark.parametrize("mean", [0.0, cv.Trend(0)], ids=repr)
def test_leaving_one_out(kernel, x, method, mean):
    f, y = cv.GP(kernel.rebuilt(held), mean), np.cos(np.arange(len(x)))
    ours, dense = (cv.fit(f, x, y, noise=cv.Fixed(0.1), method=m).loo() for m in (method, "dense"))
    assert_allclose([ours.mean, ours.var], [dense.mean, dense.var], atol=1e-10)


@pytest.mark.parametrize(
    ("kernel", "noise"),
    [
        (cv.FractionalNoise(hurst=0.02), 0),
        (cv.FractionalNoise(hurst=0.99), 0),
        (cv.FractionalBrownian(hurst=0.7), 0.3),
        (cv.RBF(lengthscale=40), 2e-7),
        (cv.Periodic(period=51.3) * cv.RBF(lengthscale=900), 1e-5),
    ],
    ids=str,
)
@pytest.mark.exhaustive
def test_a_long_series_agrees_with_the_dense_method(kernel, noise):
    t, new = np.arange(1.0, 2500), np.r_[2500:2510, 1200.5, 77]
    fast, dense = (cv.GP(kernel)(t, noise=noise, method=method) for method in (None, "dense"))
    y = dense.sample(2, rng=0)
    assert fast.plan("condition").method == "toeplitz"
    assert_allclose(fast.logpdf(y), dense.logpdf(y), rtol=1e-8)
    ours, theirs = (each.condition(y[0])(new) for each in (fast, dense))
    assert_allclose(ours.mean, theirs.mean, atol=1e-6)
    assert_allclose(ours.var, theirs.var, rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize("kind", [cv.FractionalNoise, cv.FractionalBrownian])
@pytest.mark.exhaustive
def test_fitting_and_forecasting_fifty_thousand_points_in_linear_memory(kind):
    t = np.arange(50_000)
    y = cv.GP(kind(hurst=0.8, variance=3))(t).sample(rng=0)
    tracemalloc.start()
    fit = cv.fit(kind(), t, y, noise=0)
    ahead = fit.posterior(np.arange(50_000, 50_100))
    paths = ahead.sample(30, rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8
    assert (fit.plan().method, ahead.plan("sample").method) == ("toeplitz", "circulant")
    assert list(fit.params.values()) == pytest.approx([3, 0.8], rel=0.08)
    assert list(fit.stderr.values())[1] == pytest.approx(0.003, rel=0.1)
    assert np.std((paths - ahead.mean) / ahead.std) == pytest.approx(1, abs=0.3)


def test_a_brownian_sheet_that_breaks_its_edge_is_refused():
    observed = cv.GP(SHEET)(PLANE, method="kronecker")
    y = observed.sample(rng=0)
    assert (observed.rank, y[0].tolist()) == (6, [0, 0, 0])
    y[0, 1] = 1
    assert observed.logpdf(y) == -np.inf
    with pytest.raises(cv.ConflictError, match="row 1"):
        observed.condition(y)


def test_an_image_is_fitted_refined_and_drawn():
    coarse, fine = (
        cv.Grid(np.linspace(0, 9, 10 * k + 1), np.linspace(0, 5, 7 * k + 1)) for k in (10, 20)
    )
    truth = cv.GP(cv.RBF(lengthscale=[0.5, 0.8]))(fine).sample(rng=0)
    fit = cv.fit(
        cv.RBF(), coarse, truth[::2, ::2] + 0.1 * np.random.default_rng(0).normal(size=coarse.shape)
    )
    refined = fit.posterior(fine)
    assert (fit.plan().method, refined.plan("sample").method) == ("kronecker", "kronecker")
    assert_allclose(fit.params["rbf.lengthscale"], [0.5, 0.8], rtol=0.05)
    for field in (truth, refined.sample(rng=0)):
        assert np.std((field - refined.mean) / refined.std) == pytest.approx(1, abs=0.15)


def test_a_smooth_noise_free_grid_is_interpolated():
    axis = np.linspace(0, 3, 60)
    y = np.outer(np.sin(axis), np.cos(axis))
    posterior = cv.GP(cv.RBF())(cv.Grid(axis, axis)).condition(y)
    assert posterior([[1.234, 0.567]]).mean == pytest.approx(
        np.sin(1.234) * np.cos(0.567), abs=1e-6
    )


@pytest.mark.parametrize(
    ("power", "noise", "method"), [(1, 0.1, "toeplitz"), (1.1, 0.1, "dense"), (1, 0, "markov")]
)
@pytest.mark.exhaustive
def test_a_large_state_gives_way_to_quicker_methods(power, noise, method):
    t, new = np.arange(64.0) ** power, np.array([3.5, 900])
    chosen = cv.GP(LARGE_STATE, cv.Trend(0))(t, noise=noise)
    logpdf, mean, cov = oracle.kriging(LARGE_STATE, lambda *point: [1], t, np.sin(t), noise, new)
    posterior = chosen.condition(np.sin(t))(new)
    assert chosen.plan().method == method
    assert chosen.logpdf(np.sin(t)) == pytest.approx(logpdf, rel=1e-10)
    assert_allclose([posterior.mean, posterior.var], [mean, cov.diagonal()], atol=1e-10)


def test_a_large_state_is_drawn_by_circulant_on_even_steps_and_kept_on_long_uneven_ones():
    gp, t = cv.GP(LARGE_STATE), np.arange(64.0)
    assert gp(t).plan("sample").method == "circulant"
    drawn = oracle.law_of(lambda: gp(t).sample(rng=0))[1]
    assert_allclose(drawn, oracle.matrix(LARGE_STATE, t), atol=1e-12)
    assert gp(np.arange(9000) ** 1.1, noise=0.1).plan().method == "markov"


def test_a_large_state_keeps_the_differences_of_close_points():
    gp = cv.GP(cv.Matern(nu=2.5) * cv.Matern(nu=2.5, lengthscale=2))
    bends = np.diff(gp(np.arange(8) * 1e-5).sample(4000, rng=0), 2) / 1e-10
    assert bends.var() == pytest.approx(
        25 + 25 / 16 + 6 * 25 / 36, rel=0.1
    )  # the fourth derivative


def test_many_new_points_do_not_each_take_a_toeplitz_solve():
    t = np.arange(20_000.0)
    data = cv.GP(cv.Matern(nu=10.5, lengthscale=3))(t, noise=0.1)
    assert (data.plan().method, data.plan("condition").method) == ("toeplitz", "markov")
    between, ends = (data.condition(np.sin(t))(new) for new in (t + 0.5, t[:3] + 0.5))
    assert_allclose(between.var[:3], ends.var)

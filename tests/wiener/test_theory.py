"""The six facts of docs/theory.md."""

import itertools

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covary as cv

PANELS = [(0.01, 0.001), (0.001, 0.01), (1, 0.1), (1, 10)]
TIMES = np.array([0.3, 1.0, 1.1, 2.5, 4.0])


def test_1_marginals_are_multivariate_normal():
    x = np.random.default_rng(0).normal(size=(5, 2))
    marginal = cv.GP(cv.RBF(), mean=lambda x: x[:, 0] * x[:, 1])(x)
    law = stats.multivariate_normal(x.prod(axis=1), oracle.matrix(cv.RBF(), x))
    draws = marginal.sample(20_000, rng=0)
    assert_allclose(marginal.logpdf(draws), law.logpdf(draws), rtol=1e-10, atol=1e-10)
    oracle.assert_gaussian(draws, law.mean, law.cov)
    whitened = np.linalg.solve(np.linalg.cholesky(law.cov), (draws - law.mean).T)
    assert stats.kstest((whitened**2).sum(axis=0), "chi2", args=(5,)).pvalue > 1e-3


def test_2_reordering_and_dropping_points_give_the_same_law():
    f = cv.GP(cv.Matern() + cv.Wiener(), mean=np.cos)
    y = f(TIMES).sample(rng=0)
    for order in itertools.permutations(range(5)):
        assert f(TIMES[[*order]]).logpdf(y[[*order]]) == pytest.approx(f(TIMES).logpdf(y))
    middle = np.linspace(-15, 15, 4001)
    paths = np.tile(y, (len(middle), 1))
    paths[:, 3] = middle
    integral = np.trapezoid(np.exp(f(TIMES).logpdf(paths)), middle)
    assert np.log(integral) == pytest.approx(f(np.delete(TIMES, 3)).logpdf(np.delete(y, 3)))


def test_2_a_length_scale_from_the_points_defines_no_process():
    assert cv.check_consistency(cv.RBF()).valid
    assert not cv.check_consistency(lambda t: cv.RBF(lengthscale=t.std())(t)).valid


@pytest.mark.parametrize(("alpha", "beta"), PANELS)
def test_3_linear_plus_white(alpha, beta):
    kernel, rng = cv.Linear(alpha) + cv.White(beta), np.random.default_rng(0)
    T, v = rng.normal(size=(20, 3)), rng.normal(size=20)
    assert v @ kernel(T) @ v == pytest.approx(alpha * ((T.T @ v) ** 2).sum() + beta * v @ v)
    t = np.linspace(-3, 3, 100)
    marginal = cv.GP(kernel, mean=np.sin)(t)
    assert marginal.plan("sample").method == "low_rank"
    cov = alpha * np.outer(t, t) + beta * np.eye(100)
    oracle.assert_gaussian(marginal.sample(20_000, rng=0), np.sin(t), cov)


def test_3_which_term_dominates():
    def correlations(alpha, beta):
        marginal = cv.GP(cv.Linear(alpha) + cv.White(beta))([-3, -0.5, 0.4, 0.5, 2.5, 3])
        return np.corrcoef(marginal.sample(50_000, rng=0).T)

    linear = correlations(1, 0.1)
    assert 0 < linear[2, 3] < linear[3, 4] < linear[4, 5]
    assert linear[0, 5] < linear[1, 3] < 0
    assert abs(correlations(0.001, 10) - np.eye(6)).max() < 0.02


def test_4_the_wiener_process():
    t = np.append(0, TIMES)
    marginal = cv.GP(cv.Wiener(2.0))(t)
    draws = marginal.sample(20_000, rng=0)
    assert_array_equal(draws[:, 0], 0)
    assert_array_equal(marginal.var, 2 * t)
    oracle.assert_gaussian(draws, 0, 2 * np.minimum.outer(t, t))


def test_5_the_walk_moves_by_h_at_each_step_and_only_then():
    walk = cv.RandomWalk(variance=2.0, step=0.1)
    paths = walk.sample(np.arange(200) * 0.05, 500, rng=0)
    assert_array_equal(paths[:, 0], 0)
    assert_array_equal(paths[:, 1::2], paths[:, ::2])
    moves = np.diff(paths[:, ::2])
    assert_allclose(abs(moves), np.sqrt(0.2))
    assert stats.binomtest(int((moves > 0).sum()), moves.size).pvalue > 1e-3


@pytest.mark.parametrize("step", [0.1, 1e-12])
def test_5_the_walk_has_wieners_covariance_however_many_steps_it_takes(step):
    t = TIMES[[3, 0, 4, 1, 2, 0]]
    paths = cv.RandomWalk(variance=2.0, step=step).sample(t, 20_000, rng=1)
    oracle.assert_gaussian(paths, 0, 2 * np.minimum.outer(t, t))


def test_5_the_walk_tends_to_the_normal_law():
    ends = [cv.RandomWalk(step=10.0**-k).sample([1], 200_000, rng=2)[:, 0] for k in (1, 2, 3, 8)]
    tests = [stats.kstest(end, "norm") for end in ends]
    assert np.all(np.diff([test.statistic for test in tests]) < 0)
    assert tests[2].pvalue < 1e-6 < 1e-3 < tests[3].pvalue


def test_5_a_walk_is_the_same_however_many_are_drawn():
    walk = cv.RandomWalk()
    assert_array_equal(walk.sample(TIMES, rng=3), walk.sample(TIMES, 50_000, rng=3)[0])


def test_6_increments_are_independent_and_their_densities_multiply():
    t = np.append(0, TIMES)
    marginal, increments = cv.GP(cv.Wiener(2.0))(t), cv.wiener_increments(t, variance=2.0)
    paths = marginal.sample(20_000, rng=0)
    assert increments.plan().method == "diagonal"
    assert_allclose(increments.var, 2 * np.diff(t, prepend=0))
    oracle.assert_gaussian(np.diff(paths, prepend=0), 0, increments.cov)
    product = stats.norm.logpdf(np.diff(paths), scale=np.sqrt(2 * np.diff(t))).sum(axis=1)
    assert_allclose(cv.wiener_logpdf(t, paths, variance=2.0), product)
    assert_allclose(marginal.logpdf(paths), product)
    assert cv.wiener_logpdf(t, paths[0] + 1) == -np.inf

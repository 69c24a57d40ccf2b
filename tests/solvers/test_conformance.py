"""Every kernel, by every solver that applies, on every task, against the oracle."""

from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import oracle
import pytest
from catalogue import METHODS, MODELS
from conftest import needs_gpu
from numpy import testing
from scipy.stats import multivariate_normal

import covary as cv
from covary.runtime.devices import on_host

NOISES = ["even", "uneven", "none"]
SOLVERS = [
    pytest.param(model, method, device, id=f"{model}-{method}-{device}", marks=marks)
    for device, marks in (("cpu", ()), ("cuda", needs_gpu))
    for model in MODELS
    for method in model.methods
]
every_solver = pytest.mark.parametrize(("model", "method", "device"), SOLVERS)
every_noise = pytest.mark.parametrize("noise", NOISES)


def assert_allclose(actual, expected, **tolerances):
    testing.assert_allclose(on_host(actual), on_host(expected), **tolerances)


def assert_array_equal(actual, expected):
    testing.assert_array_equal(on_host(actual), on_host(expected))


def mean(x):
    return 3 + np.sin(x if x.ndim == 1 else x.sum(axis=1))


@cache
def problem(model, noise):
    """Data with repeats, and new points that repeat each other and the data."""
    rng = np.random.default_rng(1)
    x, x_new = model.points(12, seed=2), model.points(6, seed=3)
    if model.columns > 1:
        x[3, 0], x[4, 1] = x[0, 0], x[1, 1]  # distinct points that share a coordinate
    if noise == "none":
        x = x[: np.linalg.matrix_rank(oracle.matrix(model.kernel, x), rtol=1e-13)]
        variances = 0.0
    else:
        x[7], x[9] = x[2], x[2]
        variances = 0.2 if noise == "even" else np.append(0.0, rng.uniform(0.01, 1, len(x) - 1))
    x_new[1], x_new[4], x_new[5] = x[0], x_new[0], x[min(2, len(x) - 1)]
    prior = oracle.matrix(model.kernel, x) + np.diag(np.broadcast_to(variances, len(x)))
    y = mean(x) + np.linalg.cholesky(prior) @ rng.standard_normal(len(x))
    logpdf, shift, cov = oracle.posterior(model.kernel, x, y - mean(x), variances, x_new)
    return SimpleNamespace(
        x=x, y=y, noise=variances, x_new=x_new, prior=prior, logpdf=logpdf,
        mean=mean(x_new) + shift, cov=cov, scale=oracle.matrix(model.kernel, x_new).max(),
    )  # fmt: skip


def marginal(model, method, case, device="cpu"):
    return cv.GP(model.kernel, mean)(case.x, noise=case.noise, method=method, device=device)


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("task", ["sample", "logpdf", "condition"])
def test_plan(model, task):
    case = problem(model, "even")
    prior = marginal(model, None, case)
    expected, noise = ("dense", case.noise) if model.is_quicker_dense else (model.method, None)
    for law in (prior, prior.condition(case.y)(case.x_new, noise=noise)):
        assert (law.plan(task).method, law.plan(task).exact) == (expected, True)
    for method in METHODS:
        if method in model.methods:
            assert marginal(model, method, case).plan(task).method == method
        else:
            with pytest.raises(cv.MethodError, match="does not apply: "):
                marginal(model, method, case)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_moments(model):
    case = problem(model, "uneven")
    prior = marginal(model, None, case)
    assert_allclose(prior.cov, case.prior, rtol=1e-12, atol=1e-14)
    assert_allclose(prior.var, case.prior.diagonal(), rtol=1e-12)
    assert_array_equal(prior.mean, mean(case.x))
    cross = oracle.matrix(model.kernel, case.x, case.x_new)
    assert_allclose(model.kernel(case.x, case.x_new), cross, rtol=1e-12, atol=1e-14)


@every_solver
@every_noise
def test_logpdf(model, method, device, noise):
    case = problem(model, noise)
    prior = marginal(model, method, case, device)
    assert prior.logpdf(case.y) == pytest.approx(case.logpdf, rel=1e-8)
    mirrored = 2 * mean(case.x) - case.y
    peak = -0.5 * np.linalg.slogdet(2 * np.pi * case.prior)[1]
    batch = prior.logpdf([mirrored, case.y, mean(case.x)])
    assert_allclose(batch, [case.logpdf, case.logpdf, peak], rtol=1e-8)


@every_solver
@every_noise
def test_posterior_moments(model, method, device, noise):
    case = problem(model, noise)
    posterior = marginal(model, method, case, device).condition(case.y)(case.x_new)
    assert_allclose(posterior.mean, case.mean, rtol=0, atol=1e-8 * np.sqrt(case.scale))
    assert_allclose(posterior.var, case.cov.diagonal(), rtol=0, atol=1e-10 * case.scale)
    assert_allclose(posterior.cov, case.cov, rtol=0, atol=1e-10 * case.scale)
    assert_array_equal(posterior.cov, posterior.cov.T)


@every_solver
@every_noise
@pytest.mark.exhaustive
def test_posterior_logpdf(model, method, device, noise):
    case = problem(model, noise)
    posterior = marginal(model, method, case, device).condition(case.y)(case.x_new, noise=0.3)
    law = multivariate_normal(case.mean, case.cov + 0.3 * np.eye(6), seed=4)
    paths = law.rvs(3)
    assert_allclose(posterior.logpdf(paths), law.logpdf(paths), rtol=1e-8)


@every_solver
def test_conditioning_twice(model, method, device):
    case, f = problem(model, "uneven"), cv.GP(model.kernel, mean)
    for part in (slice(0, 8), slice(8, None)):
        f = f(case.x[part], noise=case.noise[part], method=method, device=device).condition(
            case.y[part]
        )
    assert f(case.x_new).plan("sample").method == method
    assert_allclose(f(case.x_new).mean, case.mean, rtol=0, atol=1e-8 * np.sqrt(case.scale))
    assert_allclose(f(case.x_new).cov, case.cov, rtol=0, atol=1e-10 * case.scale)


@every_solver
@every_noise
def test_prior_draws(model, method, device, noise):
    case = problem(model, noise)
    draws = marginal(model, method, case, device).sample(20_000, rng=5)
    oracle.assert_gaussian(on_host(draws), mean(case.x), case.prior)


@every_solver
@every_noise
def test_posterior_draws(model, method, device, noise):
    case = problem(model, noise)
    draws = (
        marginal(model, method, case, device).condition(case.y)(case.x_new).sample(20_000, rng=6)
    )
    if case.cov.max() > 1e-20:
        oracle.assert_gaussian(on_host(draws), case.mean, case.cov)
    else:  # the data determine everything
        assert abs(on_host(draws) - case.mean).max() < 1e-6 * np.sqrt(case.scale)


@every_solver
def test_a_path_is_the_same_in_any_batch(model, method, device):
    case = problem(model, "uneven")
    prior = marginal(model, method, case, device)
    for law in (prior, prior.condition(case.y)(case.x_new, noise=0.1)):
        many = law.sample(1_500, rng=7)
        # To the bit on the CPU, and to rounding on a GPU.
        same = partial(
            assert_allclose, rtol=0, atol=0 if device == "cpu" else 1e-11 * float(abs(many).max())
        )
        same(law.sample(rng=7), many[0])
        same(law.sample(7, rng=7), many[:7])
        same(law.sample(901, rng=7, first=599), many[599:])


@every_solver
def test_noise_free_draws_are_possible(model, method, device):
    """Whatever is determined in them, by repeats or by finite rank, agrees with the model."""
    x = model.points(30, seed=8)
    x[5] = x[17]
    prior = cv.GP(model.kernel, mean)(x, method=method, device=device)
    paths = prior.sample(20, rng=9)
    assert np.isfinite(prior.logpdf(paths)).all()
    posterior = prior.condition(paths[0])
    assert_allclose(posterior(x).sample(rng=10), paths[0], rtol=1e-12, atol=1e-12)
    assert_array_equal(posterior(x).var, 0)
    further = posterior(model.points(9, seed=11))
    assert np.isfinite(further.logpdf(further.sample(5, rng=12))).all()
    paths[0, 5] += 1e-9
    assert prior.logpdf(paths[0]) == -np.inf

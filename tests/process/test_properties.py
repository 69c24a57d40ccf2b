"""Laws that must hold for any kernel expression and any inputs."""

import operator

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
from covary.cli.expressions import parse_kernel

scales = st.floats(0.2, 5)
markov_leaves = st.one_of(
    *(st.builds(kind, scales) for kind in (cv.Constant, cv.Linear, cv.White, cv.Wiener)),
    st.builds(cv.Matern, nu=st.sampled_from([0.5, 1.5, 2.5]), lengthscale=scales),
    st.builds(cv.Oscillator, period=scales, quality=scales),
    st.builds(cv.Cosine, period=scales),
    st.builds(cv.OrnsteinUhlenbeck, rate=scales),
    st.builds(cv.IntegratedWiener, order=st.integers(0, 2)),
    st.just(cv.BrownianBridge(end=3)),
)
leaves = markov_leaves | st.builds(cv.RBF, lengthscale=scales)


def expressions(leaves):
    def combine(parts):
        return st.builds(operator.add, parts, parts) | st.builds(operator.mul, parts, parts)

    return st.recursive(leaves, combine, max_leaves=4)


# Coarse times, so that repeats, the origin and the bridge's end all turn up.
times = st.lists(st.integers(0, 12), min_size=2, max_size=8).map(lambda t: np.array(t) / 4)


def observations(kernel, x):
    noise = np.random.default_rng(0).uniform(0.05, 0.5, len(x))
    return cv.GP(kernel)(x, noise=noise).sample(rng=0), noise


@given(expressions(leaves), times, times)
def test_any_expression_agrees_with_the_oracle(kernel, x, new):
    y, noise = observations(kernel, x)
    logpdf, mean, cov = oracle.posterior(kernel, x, y, noise, new)
    marginal, scale = cv.GP(kernel)(x, noise=noise), 1 + kernel(np.append(x, new)).max()
    posterior = marginal.condition(y)(new)
    assert marginal.logpdf(y) == pytest.approx(logpdf, rel=1e-8, abs=1e-10)
    assert_allclose(posterior.mean, mean, rtol=0, atol=1e-9 * np.sqrt(scale))
    assert_allclose(posterior.cov, cov, rtol=0, atol=1e-11 * scale)


@given(expressions(markov_leaves), times)
def test_markov_kernels_never_need_the_matrix(kernel, x):
    assert cv.GP(kernel)(x).plan().method != "dense"


@given(expressions(leaves), times, st.randoms())
def test_the_order_of_rows_does_not_matter(kernel, x, random):
    f, order = cv.GP(kernel), random.sample(range(len(x)), len(x))
    y = f(x).sample(rng=0)
    assert_array_equal(f(x[order]).sample(rng=0), y[order])
    assert f(x[order]).logpdf(y[order]) == f(x).logpdf(y) > -np.inf


@given(expressions(leaves), times, st.sampled_from([1e-60, 1e-9, 1e9, 1e60]))
def test_results_follow_a_change_of_units_in_y(kernel, x, unit):
    y, noise = observations(kernel, x)
    plain, scaled = cv.GP(kernel)(x, noise=noise), cv.GP(unit**2 * kernel)(x, noise=unit**2 * noise)
    assert scaled.logpdf(unit * y) + len(x) * np.log(unit) == pytest.approx(plain.logpdf(y))
    after = scaled.condition(unit * y)([0.3, 2.9]).mean / unit
    assert_allclose(after, plain.condition(y)([0.3, 2.9]).mean, rtol=1e-7, atol=1e-9)


@given(times, st.sampled_from([1e-30, 1e-9, 1e9, 1e30]), st.sampled_from(["markov", "dense"]))
def test_results_follow_a_change_of_units_in_x(x, unit, method):
    def marginal(unit):
        kernel = cv.Matern(lengthscale=unit) * cv.Oscillator(period=unit) + cv.Wiener(1 / unit)
        return cv.GP(kernel + cv.Linear(unit**-2))(unit * x, method=method)

    y = marginal(1).sample(rng=0)
    assert marginal(unit).logpdf(y) == pytest.approx(marginal(1).logpdf(y), rel=1e-9)


@given(expressions(leaves), times)
def test_the_chain_rule(kernel, x):
    y, noise = observations(kernel, x)
    f, total = cv.GP(kernel), 0
    for row in range(len(x)):
        step = f(x[row], noise=noise[row])
        f, total = step.condition(y[row]), total + step.logpdf(y[row])
    assert total == pytest.approx(cv.GP(kernel)(x, noise=noise).logpdf(y), rel=1e-8, abs=1e-9)


@given(expressions(leaves))
def test_a_kernel_prints_as_the_text_that_makes_it(kernel):
    assert parse_kernel(repr(kernel)) == kernel
    assert parse_kernel(repr(kernel.on([1, 0]) * 2)) == kernel.on([1, 0]) * 2


@given(expressions(leaves), times, st.randoms())
def test_leaving_rows_unobserved_is_dropping_them(kernel, x, random):
    y, noise = observations(kernel, x)
    kept = np.isin(range(len(x)), random.sample(range(len(x)), random.randint(1, len(x))))
    f = cv.GP(kernel)
    whole, part = f(x, noise=noise), f(x[kept], noise=noise[kept])
    assert whole.logpdf(np.where(kept, y, np.nan)) == pytest.approx(part.logpdf(y[kept]))
    assert_allclose(whole.cov[np.ix_(kept, kept)], part.cov, rtol=1e-13)


@given(expressions(leaves), times, st.integers(1, 7))
def test_conditioning_in_two_batches(kernel, x, cut):
    x, cut = np.sort(x), min(cut, len(x) - 1)
    (y, noise), f = observations(kernel, x), cv.GP(kernel, cv.Trend(0))
    first = f(x[:cut], noise=noise[:cut]).condition(y[:cut])
    a, b = first(x[cut:], noise=noise[cut:]).condition(y[cut:]), f(x, noise=noise).condition(y)
    for new in ([3.0], [0.3, 2.9]):
        assert_allclose([a(new).mean, a(new).var], [b(new).mean, b(new).var], rtol=1e-7, atol=1e-8)


stationary_leaves = st.one_of(
    st.builds(cv.Matern, nu=st.sampled_from([0.5, 0.8, 1.5]), lengthscale=scales),
    st.builds(cv.RBF, lengthscale=scales),
    st.builds(cv.Oscillator, period=scales, quality=scales),
    st.builds(cv.FractionalNoise, hurst=st.floats(0.05, 0.95)),
    st.builds(cv.Periodic, period=scales),
)


@given(
    expressions(stationary_leaves),
    expressions(leaves),
    st.sampled_from(["toeplitz", "kronecker", "vecchia"]),
)
def test_the_other_solvers_agree_with_the_oracle(steady, other, method):
    x = np.arange(6) / 2
    kernel, new = steady, np.array([0.3, 1.0, 2.9])
    if method == "kronecker":
        kernel = steady.on(0) * cv.Matern(nu=0.8).on(1)
        x, new = cv.Grid(x[:3], [0, 0.4]).points.values, np.c_[new, new]
    elif method == "vecchia":
        kernel, method = steady + other, cv.Vecchia(6)
    y = np.cos(np.arange(6))
    logpdf, mean, cov = oracle.posterior(kernel, x, y, 0.1, new)
    marginal = cv.GP(kernel)(x, noise=0.1, method=method)
    assert marginal.logpdf(y) == pytest.approx(logpdf, rel=1e-8)
    posterior = marginal.condition(y)(new)
    assert_allclose([posterior.mean, posterior.var], [mean, cov.diagonal()], atol=1e-8)


@given(expressions(markov_leaves), times, times)
def test_integrals_add_up_by_either_method(kernel, x, ends):
    y, noise = observations(kernel, x)
    ends = np.sort(ends)
    ends[-1] = 3 if ends[0] == ends[-1] != 3 else ends[-1]
    means = []
    for method in (None, "dense"):
        f = cv.GP(kernel)(x, noise=noise, method=method).condition(y)
        means += [
            f(cv.Integrals(ends[:-1], ends[1:])).mean.sum(),
            f(cv.Integrals(ends[:1], ends[-1:])).mean.item(),
        ]
    assert_allclose(means, means[0], rtol=1e-7, atol=1e-8)

"""Slopes, averages, components, outputs and updates, by every solver, against dense algebra."""

from functools import cache
from types import SimpleNamespace

import linear_oracle as linear
import mpmath as mp
import numpy as np
import oracle
import pytest
from catalogue import M12, M32, M52, METHODS, MODELS, RINGING, Model
from conftest import needs_gpu
from linear_oracle import Row
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import covary as cv
from covary.runtime.devices import on_host

LINE = cv.Linear(0.3) + cv.Constant(2)
SMOOTH = [
    Model(LINE * (cv.Linear(0.2) + cv.Cosine(period=1.7)), "low_rank"),
    Model(cv.Linear(0.5) * cv.Linear().on(1), "low_rank", 2),
    Model(M32, "markov"),
    Model(cv.Matern(nu=4.5, lengthscale=0.5) + LINE, "markov"),
    Model(RINGING + cv.Oscillator(period=0.9, quality=0.1), "markov"),
    Model(cv.IntegratedWiener(order=2, start=-0.5), "markov"),
    Model(M52 * RINGING + M32 * cv.Cosine(period=0.9), "markov"),
    Model(cv.IntegratedWiener(start=-1) * M32 * LINE, "markov"),
    Model(M52.on(1) * cv.Linear().on(0), "markov", 2),
    Model(cv.RBF(lengthscale=[1, 2, 0.7]), "dense", 3),
    Model(cv.Matern(nu=1.5, lengthscale=[1, 2], angle=30), "dense", 2),
    Model(cv.Matern(nu=1.3, lengthscale=1.2) + cv.Matern(nu=2, lengthscale=0.6), "dense"),
    Model(cv.RationalQuadratic(alpha=0.7, lengthscale=0.9) * RINGING.on(1), "dense", 2),
    Model(cv.Periodic(period=[1.6, 2.7], lengthscale=0.8) * LINE, "dense", 2),
]
AVERAGED = [
    Model(LINE + cv.Cosine(period=0.7) * cv.Linear(), "low_rank"),
    Model(cv.Wiener(1.5, start=-1) + M12, "markov"),
    Model(M52 + LINE, "markov"),
    Model(cv.IntegratedWiener(start=-0.5), "markov"),
    Model(cv.Oscillator(period=2, quality=0.1) + M32 * RINGING, "markov"),
    Model(3 * M12 * (cv.Cosine(period=0.9) + cv.Constant(1.1)), "markov"),
    Model(M32.on(0) * cv.Linear().on(1), "markov", 2),
    Model(cv.BrownianBridge(start=-0.5, end=4) + cv.Wiener(start=-1) * M12, "dense"),
    Model(cv.RBF(lengthscale=[0.4, 2]) * cv.Periodic(period=1.9).on(0), "dense", 2),
    Model(cv.Spherical(lengthscale=0.75), "dense"),
]


def rows_for(model, kind):
    """Data and new rows, out of order, with repeats, ties, overlaps, nesting and a common start."""

    def at(time, *more, **named):
        others = (1 + (3 * time) % 1.25, 0.5 + time / 2)
        return Row((time, *others[: model.columns - 1]), *more, **named)

    data = [at(1.0), at(0.25), at(2.0), at(1.0)]
    new = [at(0.5), at(2.0), at(2.25)]
    if kind != "averages":
        last = model.columns - 1
        data += [at(1.0, (0,)), at(1.0, (last,)), at(1.75, (last,)), at(0.0, (0,))]
        new += [at(1.0, (0,)), at(1.25, (last,)), at(2.5, (0,))]
    if kind != "slopes":
        data += [at(0.0, end=0.5), at(0.5, end=1.25), at(0.75, end=1.0, integral=True)]
        data += [at(0.5, end=0.75), at(1.0, end=1.5)]
        new += [at(0.0, end=0.5), at(0.25, end=1.5, integral=True), at(1.25, end=1.5)]
    if kind == "both":
        data += [at(0.25, (0,), 0.75)]
        new += [at(1.0, (0,), 1.25)]
    return data, new


CASES = [(model, "slopes") for model in SMOOTH] + [(model, "averages") for model in AVERAGED]
CASES += [(Model(M32 + RINGING + LINE, "markov"), "both")]
every_case = pytest.mark.parametrize(
    ("model", "kind", "method", "device"),
    [
        pytest.param(
            model, kind, method, device, id=f"{model}-{kind}-{method}-{device}", marks=marks
        )
        for device, marks in (("cpu", ()), ("cuda", needs_gpu))
        for model, kind in CASES
        for method in model.methods
    ],
)


def mean(x):
    return 3 + np.sin(x if x.ndim == 1 else x.sum(axis=1))


def exact_mean(*columns):
    return 3 + mp.sin(sum(columns))


@cache
def problem(model, kind, noise=0.05):
    data, new = rows_for(model, kind)
    joint, count = linear.matrix(model.kernel, data + new), len(data)
    variances = noise * joint.diagonal()[:count].mean() * np.linspace(1, 3, count)
    prior = joint[:count, :count] + np.diag(variances)
    residuals = np.linalg.cholesky(prior) @ np.random.default_rng(0).standard_normal(count)
    blocks = prior, joint[:count, count:], joint[count:, count:]
    logpdf, shift, cov = linear.conditioned(*blocks, residuals)
    own, theirs = (linear.means(exact_mean, rows) for rows in (data, new))
    return SimpleNamespace(
        rows=data, new_rows=new, x=linear.inputs(data), new=linear.inputs(new), noise=variances,
        prior_mean=own, y=own + residuals, blocks=blocks, logpdf=logpdf, mean=theirs + shift,
        cov=cov, scale=joint.max(),
    )  # fmt: skip


def assert_law(marginal, mean, cov, scale):
    assert_allclose(on_host(marginal.mean).ravel(), mean, rtol=0, atol=1e-7 * np.sqrt(scale))
    assert_allclose(on_host(marginal.var).ravel(), cov.diagonal(), rtol=0, atol=1e-9 * scale)
    assert_allclose(on_host(marginal.cov), cov, rtol=0, atol=1e-9 * scale)


@pytest.mark.parametrize(("model", "kind"), CASES, ids=str)
@pytest.mark.exhaustive
def test_the_plan_keeps_the_fast_method(model, kind):
    case = problem(model, kind)
    prior = cv.GP(model.kernel)(case.x, noise=case.noise)
    for law in (prior, prior.condition(case.y)(case.new)):
        assert {law.plan(task).method for task in ("sample", "logpdf", "condition")} == {
            model.method
        }


@every_case
@pytest.mark.parametrize("noise", [0.05, 1e-6])
@pytest.mark.exhaustive
def test_moments_and_densities(model, kind, method, device, noise):
    case = problem(model, kind, noise)
    prior = cv.GP(model.kernel, mean)(case.x, noise=case.noise, method=method, device=device)
    assert_law(prior, case.prior_mean, case.blocks[0], case.scale)
    assert prior.logpdf(case.y) == pytest.approx(case.logpdf, abs=1e-9 / noise * 10)
    posterior = prior.condition(case.y)
    assert_law(posterior(case.new), case.mean, case.cov, case.scale)
    law = multivariate_normal(case.mean, case.cov + case.scale * np.eye(len(case.mean)), seed=1)
    paths = law.rvs(2)
    found = posterior(case.new, noise=case.scale).logpdf(paths)
    assert_allclose(on_host(found), law.logpdf(paths), rtol=1e-7)


@every_case
@pytest.mark.exhaustive
def test_draws(model, kind, method, device):
    case = problem(model, kind)
    prior = cv.GP(model.kernel, mean)(case.x, noise=case.noise, method=method, device=device)
    oracle.assert_gaussian(on_host(prior.sample(20_000, rng=0)), case.prior_mean, case.blocks[0])
    draws = prior.condition(case.y)(case.new).sample(20_000, rng=1)
    oracle.assert_gaussian(on_host(draws), case.mean, case.cov)


@every_case
@pytest.mark.exhaustive
def test_under_a_trend_and_one_row_at_a_time(model, kind, method, device):
    case = problem(model, kind)
    powers = [lambda *x: 1, lambda *x: x[0], lambda *x: x[0] ** 2]
    terms = [
        np.array([linear.means(f, rows) for f in powers]) for rows in (case.rows, case.new_rows)
    ]
    logpdf, shift, cov = linear.conditioned(*case.blocks, case.y, *terms)
    f = cv.GP(model.kernel, cv.Trend(2, columns=[0]))
    options = {"method": method, "device": device}
    assert f(case.x, noise=case.noise, **options).logpdf(case.y) == pytest.approx(logpdf, rel=1e-7)
    f = f([row.point for row in case.rows[:4]], noise=case.noise[:4], **options).condition(
        case.y[:4]
    )
    for row, noise, y in zip(case.rows[4:], case.noise[4:], case.y[4:], strict=True):
        f = f(row.as_input(), noise=noise).condition([y])
    assert_law(f(case.new), shift, cov, max(case.scale, cov.max()))


@pytest.mark.parametrize(("model", "kind"), CASES, ids=str)
@pytest.mark.exhaustive
def test_gradients(model, kind):
    case = problem(model, kind)
    for method in model.methods[:: len(model.methods) - 1 or 1]:
        ll = cv.Likelihood(model.kernel, case.x, case.y, noise=0.1 * case.scale, method=method)
        theta = ll.start
        steps = 1e-5 * np.eye(len(theta))
        expected = [(ll(theta + step) - ll(theta - step)) / 2e-5 for step in steps]
        assert_allclose(ll.value_and_grad(theta)[1], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        Model(M52 * cv.Cosine(period=2) + LINE * LINE, "markov"),
        Model(cv.IntegratedWiener(order=3, start=-1), "markov"),
        Model(cv.Matern(nu=2.5, lengthscale=[1, 2]) + cv.Periodic(period=3), "dense", 2),
    ],
    ids=str,
)
def test_second_derivatives(model):
    x, last = model.points(5, seed=0).reshape(5, -1), model.columns - 1
    data, new = ([Row(tuple(point), axes) for point in x.tolist()] for axes in ((), (0, last)))
    joint = linear.matrix(model.kernel, data + new)
    blocks = joint[:5, :5] + 0.1 * np.eye(5), joint[:5, 5:], joint[5:, 5:]
    _, shift, cov = linear.conditioned(*blocks, np.arange(5.0))
    for method in model.methods:
        f = cv.GP(model.kernel, mean)(x, noise=0.1, method=method).condition(mean(x) + np.arange(5))
        bend = f.derivative(last).derivative()(x)
        assert_law(bend, linear.means(exact_mean, new) + shift, cov, joint.max())


PARTS = {
    "slow": cv.Matern(nu=2.5, lengthscale=3, name="slow"),
    "season": M32 * cv.Cosine(period=0.9, name="season"),
    "rough": cv.Wiener(0.3, name="rough"),
    "line": cv.Linear(0.2, name="line"),
    "nugget": cv.White(0.05, name="nugget"),
}


@pytest.mark.parametrize("method", ["markov", "dense", cv.Vecchia(30)], ids=str)
@pytest.mark.parametrize(
    "names", [["slow"], ["season", "rough"], ["line", "mean"], ["mean"]], ids=str
)
def test_components(names, method):
    x, new = np.array([1, 0.25, 2, 1, 3.5, 1.5]), np.array([0.5, 2, 0.5, 4])
    y, whole = np.cos(3 * x) + np.arange(6), sum(PARTS.values())
    part = sum((PARTS[name] for name in names if name != "mean"), cv.Constant(0))
    blocks = (
        oracle.matrix(whole, x) + 0.1 * np.eye(6),
        oracle.matrix(part, x, new),
        oracle.matrix(part, new),
    )
    _, shift, cov = linear.conditioned(
        *blocks, y, np.ones((1, 6)), np.full((1, 4), "mean" in names)
    )
    posterior = cv.GP(whole, cv.Trend(0))(x, noise=0.1, method=method).condition(y)
    law = posterior.component(*names)(new)
    assert_law(law, shift, cov, 1.0)
    if isinstance(method, str):
        oracle.assert_gaussian(law.sample(20_000, rng=0), shift, cov)


def test_components_add_up_even_at_the_data():
    x = np.array([1, 0.25, 2, 3.5, 1.5])
    posterior = cv.GP(2 * sum(PARTS.values()), mean)(x).condition(np.cos(x))
    assert posterior.components == list(PARTS)
    parts = [posterior.component(name)(x).mean for name in [*PARTS, "mean"]]
    assert_allclose(sum(parts), np.cos(x), atol=1e-10)
    assert posterior.component("slow").derivative()(x).plan("sample").method == "markov"


BETWEEN = np.array([[2.0, -0.9, 0.3], [-0.9, 1.0, 0.2], [0.3, 0.2, 0.5]])
SHARED = np.outer([1.0, 2.0, -1.0], [1.0, 2.0, -1.0])


@pytest.mark.parametrize("method", METHODS[2:])
@pytest.mark.parametrize("noise", [[0.1, 0.02, 0.3], [0.0, 0.0, 0.0]])
def test_outputs_at_different_inputs(method, noise):
    line = cv.Linear(0.3)
    kernel = M32 * cv.Coregional(BETWEEN) + (M12 + line) * cv.Coregional(SHARED) + RINGING
    x, new = np.array([1, 0.25, 2, 3.5, 1.5]), np.array([0.5, 2, 4])

    def matrix(s, t):
        terms = (M32, BETWEEN), (M12 + line, SHARED), (RINGING, np.ones((3, 3)))
        return sum(np.kron(oracle.matrix(own, s, t), between) for own, between in terms)

    y = np.random.default_rng(0).standard_normal((5, 3))
    y[[0, 1, 2, 2, 4], [0, 1, 0, 2, 2]] = np.nan
    seen = ~np.isnan(y.ravel())
    data = (matrix(x, x) + np.diag(np.tile(noise, 5)))[seen][:, seen]
    levels = np.tile(np.eye(3), 5)[:, seen], np.tile(np.eye(3), 3)
    blocks = data, matrix(x, new)[seen], matrix(new, new)
    logpdf, shift, cov = linear.conditioned(*blocks, y.ravel()[seen], *levels)
    f = cv.GP(kernel, cv.Trend(0))
    wide = f(x, noise=noise, method=method)
    rows, which = np.nonzero(~np.isnan(y))
    long = f(cv.Outputs(x[rows], which), noise=np.take(noise, which), method=method)
    assert f(x).plan().method == "markov"
    for law, values in ((wide, y), (long, y[rows, which])):
        assert law.logpdf(values) == pytest.approx(logpdf, rel=1e-9)
        posterior = law.condition(values)
        assert posterior(new).mean.shape == (3, 3)
        assert_law(posterior(new), shift, cov, 10.0)
        assert_law(posterior.output(1)(new), shift[1::3], cov[1::3, 1::3], 10.0)
    oracle.assert_gaussian(posterior(new).sample(20_000, rng=0).reshape(-1, 9), shift, cov)


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("trend", [False, True])
@pytest.mark.exhaustive
def test_updating_one_point_at_a_time_equals_conditioning_at_once(model, trend):
    x = model.points(34, seed=0)
    time = 1 if "on(1)" in repr(model.kernel) and model.method == "markov" else 0
    x = x[np.argsort(x.reshape(34, -1)[:, time])]
    x[23], x[27] = x[22], x[3]  # a repeat of the latest, and one of an early point
    f, noise = cv.GP(model.kernel, cv.Trend(0) if trend else mean), np.linspace(0.05, 0.3, 34)
    y = cv.GP(model.kernel, mean)(x, noise=noise).sample(rng=1)
    streamed = f(x[:20], noise=noise[:20]).condition(y[:20])
    for row in range(20, 31):
        law = streamed(x[row : row + 1], noise=noise[row])
        before, after = (f(x[:end], noise=noise[:end]).logpdf(y[:end]) for end in (row, row + 1))
        assert law.logpdf(y[row : row + 1]) == pytest.approx(after - before, rel=1e-7, abs=1e-8)
        streamed = law.condition(y[row : row + 1])
    at_once = f(x[:31], noise=noise[:31], method="dense").condition(y[:31])
    for new in (x[31:], x[::7]):
        assert_law(streamed(new), at_once(new).mean, at_once(new).cov, model.kernel(x).max())

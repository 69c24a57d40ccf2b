"""Conditioning again reuses the earlier work, and changes no answer."""

import pickle
from unittest import mock

import numpy as np
import pytest
from catalogue import M32, RINGING
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
from covary.compiled import triangular
from covary.solvers.markov.state_space import StateSpaceModel

T = np.sort(np.random.default_rng(0).uniform(0, 60, 400))
Y = np.sin(T) + 0.05 * T


def assert_same(a, b, x):
    assert_allclose([a(x).mean, a(x).var], [b(x).mean, b(x).var], atol=1e-9)


def test_later_times_touch_only_themselves():
    prior = cv.GP(M32 + RINGING + cv.Cosine(), cv.Trend(1))
    f = prior(T[:300], noise=0.1).condition(Y[:300])(T[300:301], noise=0.1).condition(Y[300:301])
    with mock.patch.object(
        StateSpaceModel, "chunk", autospec=True, side_effect=StateSpaceModel.chunk
    ) as run:
        for k in range(301, 400, 3):
            f = f(T[k : k + 3], noise=0.1).condition(Y[k : k + 3])
            ahead = f([61, 70])
            assert np.isfinite([ahead.mean, ahead.var]).all()
    assert max(len(call.args[0].timeline.points) for call in run.call_args_list) == 3
    for x in ([61, 70], [5, 61]):
        assert_same(f, prior(T, noise=0.1).condition(Y), x)
    assert_same(pickle.loads(pickle.dumps(f)), f, [61])


def test_a_dense_factor_grows_and_is_shared():
    prior = cv.GP(cv.RBF() + cv.Linear(), cv.Trend(0))
    first = f = prior(T[:380], noise=0.1).condition(Y[:380])
    before, rows = first([60]).mean, [*range(380, 400), 5, 399, 5]
    with mock.patch.object(triangular, "regular_factor", wraps=triangular.regular_factor) as factor:
        for k in rows:
            f = f(T[k : k + 1], noise=0.1).condition(Y[k : k + 1])
        slope = f.derivative()([3, 61]).mean
    assert max(len(call.args[0]) for call in factor.call_args_list) == 1
    rows = [*range(380), *rows]
    at_once = prior(T[rows], noise=0.1).condition(Y[rows])
    assert_same(f, at_once, [1, 60, 62])
    assert_allclose(slope, at_once.derivative()([3, 61]).mean, atol=1e-9)
    assert f.data.density.logpdf == pytest.approx(at_once.data.density.logpdf, rel=1e-12)
    assert_array_equal(first([60]).mean, before)


@pytest.mark.parametrize("method", ["markov", "dense"])
def test_noise_free_updates_and_conflicts(method):
    prior, t, y = cv.GP(M32 + cv.Wiener(), cv.Trend(0)), T[::10], Y[::10]
    f = prior(t[:30], method=method).condition(y[:30])
    for k in [*range(30, 40), 39]:
        f = f(t[k : k + 1]).condition(y[k : k + 1])
    assert_same(f, prior(t).condition(y), [t[-1], 62])
    with pytest.raises(cv.ConflictError, match="duplicate x"):
        f(t[-1:]).condition([7.0])


def test_outputs_that_arrive_in_turn():
    prior, y = cv.GP(M32 * cv.Coregional(2, partials=0.7), cv.Trend(0)), np.c_[Y, np.cos(T)][:20]
    f = prior(T[:10], noise=0.1).condition(y[:10])
    for k in range(10, 20):
        for output in (1, 0):
            f = f.output(output)(T[k : k + 1], noise=0.1).condition(y[k : k + 1, output]).whole
    assert_same(f, prior(T[:20], noise=0.1).condition(y), [T[19], 5])


@pytest.mark.parametrize("kernel", [cv.Matern(), cv.RBF()], ids=str)
def test_a_fit_takes_more_data(kernel, tmp_path):
    y = Y + np.random.default_rng(0).normal(0, 0.2, 400)
    fit = cv.fit(kernel, T[:380], y[:380], yerr=0.1)
    more = fit.update(T[380:390], y[380:390], yerr=0.1).update(T[390:], y[390:])
    law = fit.gp(T, noise=fit.noise, yerr=0.1)
    assert more.logpdf == pytest.approx(law.logpdf(y), rel=1e-9)
    assert (more.params, more.stderr, len(more.y), len(fit.y)) == (fit.params, fit.stderr, 400, 380)
    more.save(tmp_path / "model.json")
    for model in (more, cv.load(tmp_path / "model.json")):
        assert_same(model.posterior, law.condition(y), [30, 61])
        assert np.isfinite(model.loo().rmse)

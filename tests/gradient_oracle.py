"""Gradients by central differences of the oracle's log density."""

import numpy as np
import oracle
from numpy.testing import assert_allclose

import covary as cv


def differences(function, theta, step=1e-5):
    steps = step * np.eye(len(theta))
    return np.array([function(theta + h) - function(theta - h) for h in steps]) / (2 * step)


def by_oracle(ll, x, y, errors=0.0):
    def logpdf(theta):
        gp, noise = ll.gp(theta), ll.params(theta).get("noise", 0.0) + errors
        if isinstance(gp.mean, cv.Trend):
            terms = (lambda *point: [1, *point]) if gp.mean.degree else (lambda *point: [1])
            return oracle.kriging(gp.kernel, terms, x, y, noise, x[:0])[0]
        return oracle.posterior(gp.kernel, x, y - gp.mean, noise, x[:0])[0]

    return logpdf


def assert_right(ll, logpdf, theta, expected=None):
    value, gradient = ll.value_and_grad(theta)
    expected = differences(logpdf, theta) if expected is None else expected
    assert_allclose([value, ll(theta)], logpdf(theta), rtol=1e-9)
    assert_allclose(gradient, expected, rtol=1e-6, atol=1e-7 * abs(expected).max())
    return expected

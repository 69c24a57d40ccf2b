"""A formula's derivative in one hyperparameter, by central differences and Richardson's rule."""

import math
from collections.abc import Callable

from covary.inputs.arrays import EPSILON, Array

_STEP = 1e-4
_GOOD_ENOUGH = 1e-6  # the error before extrapolation, which about squares it


def central_difference(function: Callable[[float], Array], at: float, *, is_scale: bool) -> Array:
    """A scale sets its own step. For a location or an angle, the best of a few steps is taken."""
    if is_scale and at:
        return _extrapolated(lambda u: function(at * math.exp(u)), _STEP)[0] / at
    size = float(abs(function(at)).sum())
    tried = []
    for factor in (1, 1e-2, 1e2, 1e-4, 1e4, 1e-6, 1e6, 1e-8, 1e8):
        step = (at + _STEP * factor * max(1.0, _STEP * abs(at))) - at  # which is exact
        derivative, correction = _extrapolated(lambda move: function(at + move), step)
        error = float(abs(correction).sum()) + EPSILON * size / (step or 1e-300)
        change = float(abs(derivative).sum())
        if error <= _GOOD_ENOUGH * change:
            return derivative
        if math.isfinite(error):
            tried.append((error / change if change else 1.0, derivative))
    return min(tried, key=lambda pair: pair[0])[1] if tried else derivative


def _extrapolated(function: Callable[[float], Array], step: float) -> tuple[Array, Array]:
    """The derivative at 0, and the correction that the longer step made to it."""
    near, far = ((function(h) - function(-h)) / (2 * h) for h in (step, 2 * step))
    correction = (near - far) / 3
    return near + correction, correction

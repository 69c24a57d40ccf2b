"""Derivatives of users' own functions, such as a mean, by central differences."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import product

import numpy as np

from covary.errors import InputError
from covary.inputs import EPSILON, Array
from covary.readings import Axes

_LEAST_DIGITS = 1e-6


def derivative(function: Callable[[Array], Array], x: Array, axes: Axes, name: str) -> Array:
    """Of a function from points (n, d) to values (functions, n), which are NaN out of its domain.

    Its scale is not known, so steps grow from one that is surely too short. Each value takes the
    step that agrees best with the one before, and stops once that agreement worsens.
    """
    orders, spans = Counter(axes), np.ptp(x, axis=0)
    scales = np.maximum(np.where(spans > 0, spans, 1.0), abs(x).max(axis=0) * 2.0**-20)
    size = abs(function(x))
    usual = size.max(axis=1, keepdims=True) / math.prod(scales[list(axes)])
    best, error, last = np.zeros(size.shape), np.full(size.shape, np.inf), np.nan
    is_open = np.ones(size.shape, dtype=bool)
    for power in range(-32, 8, 2):
        steps = 2.0 ** (np.floor(np.log2(scales)) + power)
        unit, (estimate, rounding) = math.prod(steps[list(axes)]), np.zeros((2, *size.shape))
        for taps in product(*map(_stencil, orders.values())):
            offsets, weights = zip(*taps, strict=True)
            moved = x.copy()
            moved[:, list(orders)] += steps[list(orders)] * offsets
            term = math.prod(weights) / unit * function(moved)
            estimate, rounding = estimate + term, rounding + EPSILON * abs(term)
        gap, last = np.maximum(abs(estimate - last), rounding), estimate
        is_better = is_open & (gap < error)
        best[is_better], error[is_better] = estimate[is_better], gap[is_better]
        is_open &= ~((gap > 1e3 * error) & (error < _LEAST_DIGITS * abs(best))) & (error > 0)
        if power >= 0:  # steps longer than the span only refine what is nearly known
            is_open &= error < 1e-3 * (abs(best) + usual)
        if not is_open.any():
            break
    if (is_lost := (error > _LEAST_DIGITS * (abs(best) + usual)).any(axis=0)).any():
        raise InputError(f"{name} has no derivative that can be found at {x[is_lost.argmax()]}.")
    return best


def _stencil(order: int) -> list[tuple[int, float]]:
    """Offsets and weights, with an error of the sixth power of the step."""
    offsets = np.arange(-(reach := (order + 1) // 2 + 2), reach + 1)
    moments = math.factorial(order) * np.eye(len(offsets))[order]
    weights = np.linalg.solve(np.vander(offsets, increasing=True).T, moments)
    weights = (weights + (-1) ** order * weights[::-1]) / 2
    return [tap for tap in zip(offsets.tolist(), weights.tolist(), strict=True) if tap[1]]

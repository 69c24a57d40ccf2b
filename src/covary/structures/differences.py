"""Derivatives of users' own functions, such as a mean, by central differences."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import product

import numpy as np

from covary.errors import InputError
from covary.inputs.arrays import EPSILON, Array
from covary.inputs.functionals import Axes

_GROWTH = 3.7  # no whole number, so that successive steps cannot all be whole periods
_LONGEST = 64  # times the span of the points


def derivative(function: Callable[[Array], Array], x: Array, axes: Axes, name: str) -> Array:
    """Of a function from points (n, d) to values (functions, n), which are NaN out of its domain.

    Its scale is not known, so steps grow from a few rounding errors of each point. A value takes
    the step that agrees best with the one before, and stops once that agreement worsens.
    """
    orders, centre = Counter(axes), function(x)
    columns, spans = list(orders), np.ptp(x, axis=0)[list(orders)]
    spans, places = np.where(spans > 0, spans, 1.0), abs(x[:, columns])
    steps = np.maximum(places * 2.0**-46, spans * 2.0**-50)
    best, allowed, last = np.zeros((3, *centre.shape))
    error, is_open = np.full(centre.shape, np.inf), np.ones(centre.shape, dtype=bool)
    while is_open.any():
        grain = np.spacing(places + 4 * steps)
        steps = np.round(steps / grain) * grain
        unit = (steps ** [*orders.values()]).prod(axis=1)
        (estimate, rounding, change) = np.zeros((3, *centre.shape))
        for taps in product(*map(_stencil, orders.values())):
            offsets, weights = zip(*taps, strict=True)
            moved = x.copy()
            moved[:, columns] += steps * offsets
            values = function(moved)
            estimate += math.prod(weights) * (values - centre) / unit
            rounding += abs(math.prod(weights) * values) * EPSILON / unit
            change = np.maximum(change, abs(values - centre) / unit)
        # The function may round its argument too, as when it multiplies a Julian date.
        noise = rounding + change * EPSILON * (places / steps).max(axis=1)
        gap, last = np.maximum(abs(estimate - last), noise), estimate
        is_better = is_open & (gap < error)
        best[is_better], error[is_better] = estimate[is_better], gap[is_better]
        allowed[is_better] = (1e-4 * abs(estimate) + 1e-5 * change + 100 * rounding)[is_better]
        steps = steps * _GROWTH
        is_open &= (gap < 100 * error) & (steps < _LONGEST * np.maximum(spans, places)).all(axis=1)
        is_open &= (error < 100 * allowed) | (steps < 0.1 * spans).all(axis=1)
    if (is_lost := ~(error <= allowed).all(axis=0)).any():
        raise InputError(f"{name} has no derivative that can be found at {x[is_lost.argmax()]}.")
    return best


def _stencil(order: int) -> list[tuple[int, float]]:
    """Offsets and weights, with an error of the sixth power of the step."""
    offsets = np.arange(-(reach := (order + 1) // 2 + 2), reach + 1)
    moments = math.factorial(order) * np.eye(len(offsets))[order]
    weights = np.linalg.solve(np.vander(offsets, increasing=True).T, moments)
    weights = (weights + (-1) ** order * weights[::-1]) / 2
    return [tap for tap in zip(offsets.tolist(), weights.tolist(), strict=True) if tap[1]]

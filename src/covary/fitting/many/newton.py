"""Newton's method on many functions of a few numbers at once, from differences."""

import math
from collections.abc import Callable
from itertools import combinations

import numpy as np

from covary.inputs.arrays import Array, Index

_STEP, _LONGEST_MOVE, _ITERATIONS = 1e-3, 1.5, 16


def maximize(
    function_of: Callable[[Index], Callable[[Array], Array]],
    starts: Array,
    rows: Index,
    tolerance: float,
) -> tuple[Array, Array]:
    """Where each of the `rows` ends, and its standard errors. Those are NaN if it is no summit.

    `function_of(rows)` gives a function from a place for each of those to its value.
    """
    places = starts.copy()
    errors = np.full(starts.shape, np.nan)
    moves = np.zeros(starts.shape)
    values = np.full(len(starts), -math.inf)
    for _ in range(_ITERATIONS):
        if not len(rows):
            break
        function, trial = function_of(rows), places[rows] + moves[rows]
        value, slope, bend = _differences(function, trial)
        is_better = (value >= values[rows]) & np.isfinite(bend).all(axis=(1, 2))
        moves[rows[~is_better]] /= 4
        moved, slope = rows[is_better], slope[is_better]
        places[moved], values[moved] = trial[is_better], value[is_better]
        eigenvalues, axes = np.linalg.eigh(-bend[is_better])
        along = (axes * slope[:, :, None]).sum(axis=1) / np.maximum(abs(eigenvalues), 1e-3)
        move = (axes * along[:, None]).sum(axis=2)
        moves[moved] = move / np.maximum(1, abs(move).max(axis=1, keepdims=True) / _LONGEST_MOVE)
        done = 0.5 * (move * slope).sum(axis=1) < tolerance
        variances = (axes**2 / np.where(eigenvalues > 0, eigenvalues, np.nan)[:, None]).sum(axis=2)
        errors[moved[done]] = np.sqrt(variances[done])
        rows = np.setdiff1d(rows, moved[done])
    return places, errors


def _differences(function: Callable[[Array], Array], at: Array) -> tuple[Array, Array, Array]:
    """The value, the gradient and the Hessian at each row."""
    steps, value = _STEP * np.eye(at.shape[1]), function(at)
    ahead, behind = (np.array([function(at + sign * step) for step in steps]) for sign in (1, -1))
    bend = np.eye(len(steps))[:, :, None] * (ahead + behind - 2 * value)
    for i, j in combinations(range(len(steps)), 2):
        bend[i, j] = bend[j, i] = function(at + steps[i] + steps[j]) - ahead[i] - ahead[j] + value
    return value, (ahead - behind).T / (2 * _STEP), bend.T / _STEP**2

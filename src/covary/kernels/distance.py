"""Distances between points. Inputs are subtracted first, so that large offsets cost no digits."""

import importlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from covary.compiled import distances
from covary.inputs.arrays import Array
from covary.parameters import PerColumn
from covary.runtime.devices import CPU, device_of
from covary.structures import inner

_FAR = 1e100  # every kernel has decayed by then, and a square is still finite


def differences(s: Array, t: Array, scale: PerColumn) -> Iterator[Array]:
    """(s - t) / scale, one column at a time."""
    for column in range(s.shape[-1]):
        difference = s[..., column] - t[..., column]
        difference /= scale[column] if isinstance(scale, tuple) else scale
        yield difference


def squared_distance(s: Array, t: Array, scale: PerColumn) -> Array:
    if device_of(s) is not CPU:
        return _on_gpu().squared_distances(s, t, _inverse(scale, s))
    if s is t:
        return np.zeros(s.shape[:-1])
    if _is_wide_tile(s, t):
        out, inverse = np.empty((len(s), t.shape[1])), _inverse(scale, s)
        distances.squared_distances(s[:, 0].copy(), t[0].T.copy(), inverse, out)
        return out
    if pairs := _by_column(s, t):
        flat = np.empty(pairs[0].shape[1])
        distances.paired_squares(*pairs, _inverse(scale, s), flat)
        return flat.reshape(s.shape[:-1])
    with np.errstate(over="ignore"):
        squares = (np.square(each, out=each) for each in differences(s, t, scale))
        total = next(squares)
        for square in squares:
            total += square
    return total


def weighted_squares(s: Array, t: Array, scale: PerColumn, weights: Array) -> Iterable[float]:
    """For each column, the sum of the weights times its part of the squared distance."""
    if device_of(s) is not CPU:
        return _on_gpu().weighted_squares(s, t, _inverse(scale, s), weights)
    if pairs := _by_column(s, t):
        out = np.empty(s.shape[-1])
        distances.sum_paired_squares(*pairs, _inverse(scale, s), weights.reshape(-1), out)
        return out.tolist()
    if not _is_wide_tile(s, t):
        return [inner(weights * each, each) for each in differences(s, t, scale)]
    out, inverse = np.empty(s.shape[2]), _inverse(scale, s)
    distances.sum_weighted_squares(
        s[:, 0].copy(), t[0].T.copy(), inverse, weights, np.empty(t.shape[1]), out
    )
    return out.tolist()


def _on_gpu() -> Any:
    return importlib.import_module("covary.compiled.cuda.distances")


def _inverse(scale: PerColumn, s: Array) -> Array:
    return 1 / np.full(s.shape[-1], scale, float)


def _by_column(s: Array, t: Array) -> tuple[Array, Array] | None:
    """Tables of pairs with shape (d, n), if that is how they lie in memory."""
    if s.ndim != 3 or s.shape != t.shape:
        return None
    s, t = s.transpose(2, 0, 1), t.transpose(2, 0, 1)
    if not (s.flags.c_contiguous and t.flags.c_contiguous):
        return None
    return s.reshape(len(s), -1), t.reshape(len(t), -1)


def _is_wide_tile(s: Array, t: Array) -> bool:
    """Whether these are the rows and columns of a part of a matrix, with several input columns."""
    return s.ndim == 3 == t.ndim and s.shape[1] == 1 == len(t) and s.shape[2] > 1


def distance(s: Array, t: Array, scale: PerColumn) -> Array:
    if s.shape[-1] == 1:
        r = next(differences(s, t, scale))
        np.abs(r, out=r)
    else:
        r = squared_distance(s, t, scale)
        np.sqrt(r, out=r)
    return capped(r, _FAR)


def capped(values: Array, most: float) -> Array:
    """In place. On the CPU the test is cheaper, while a GPU would have to be waited for."""
    is_within = device_of(values) is CPU and values.max() <= most
    return values if is_within else np.minimum(values, most, out=values)

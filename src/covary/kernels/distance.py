"""Distances between points. Inputs are subtracted first, so that large offsets cost no digits."""

from collections.abc import Iterator

import numpy as np

from covary.compiled.distances import squared_distances
from covary.inputs import Array
from covary.parameters import PerColumn

_FAR = 1e100  # every kernel has decayed by then, and a square is still finite


def differences(s: Array, t: Array, scale: PerColumn) -> Iterator[Array]:
    """(s - t) / scale, one column at a time."""
    for column in range(s.shape[-1]):
        difference = s[..., column] - t[..., column]
        difference /= scale[column] if isinstance(scale, tuple) else scale
        yield difference


def squared_distance(s: Array, t: Array, scale: PerColumn) -> Array:
    if s.ndim == 3 and s.shape[1] == 1 == len(t) and s.shape[2] > 1:  # a tile of a matrix
        out, inverse = np.empty((len(s), t.shape[1])), np.ones(s.shape[2]) / scale
        squared_distances(s[:, 0].copy(), t[0].T.copy(), inverse, out)
        return out
    with np.errstate(over="ignore"):
        squares = (np.square(each, out=each) for each in differences(s, t, scale))
        total = next(squares)
        for square in squares:
            total += square
    return total


def distance(s: Array, t: Array, scale: PerColumn) -> Array:
    if s.shape[-1] == 1:
        r = next(differences(s, t, scale))
        np.abs(r, out=r)
    else:
        r = squared_distance(s, t, scale)
        np.sqrt(r, out=r)
    return capped(r, _FAR)


def capped(values: Array, most: float) -> Array:
    return values if values.max() <= most else np.minimum(values, most)  # the test is cheaper

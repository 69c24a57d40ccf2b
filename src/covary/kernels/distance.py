"""Distances between points. Inputs are subtracted first, so that large offsets cost no digits."""

from collections.abc import Iterator

import numpy as np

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
    with np.errstate(over="ignore"):
        squares = (np.square(each, out=each) for each in differences(s, t, scale))
        total = next(squares)
        for square in squares:
            total += square
    return total


def distance(s: Array, t: Array, scale: PerColumn) -> Array:
    if s.shape[-1] == 1:
        r = np.abs(next(differences(s, t, scale)))
    else:
        r = np.sqrt(squared_distance(s, t, scale))
    return np.minimum(r, _FAR, out=r)

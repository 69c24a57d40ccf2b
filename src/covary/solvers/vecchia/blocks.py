"""Each of some points regressed on its neighbours, a tile of small matrices at a time."""

from functools import cache
from typing import NamedTuple

import numpy as np

from covary.compiled.blocks import factor_blocks
from covary.compiled.jit import Rows
from covary.compiled.threads import TILE, slices
from covary.inputs import EPSILON, Array, Index
from covary.structures import Covariance


@cache
def _packing(size: int) -> tuple[Index, Index, Index]:
    """The row and the column of each packed entry, and which are on the diagonal."""
    rows, columns = np.tril_indices(size)
    return rows, columns, np.flatnonzero(rows == columns)


def tiles(count: int, neighbours: int) -> list[slice]:
    """Of about as many blocks as stay in cache, in whole vectors."""
    return slices(count, max(1, TILE // (neighbours + 1) ** 2 // 8) * 8 if neighbours < 400 else 1)


def tolerance(neighbours: int) -> float:
    return 4 * (neighbours + 32) * EPSILON


class Tile(NamedTuple):
    """Blocks run along the last axis. `s` and `t` are the two points of each packed entry."""

    s: Array
    t: Array
    factors: Array
    weights: Array
    variances: Array

    @property
    def diagonal(self) -> Index:
        return _packing(len(self.weights) + 1)[2]


def regress(
    formula: Covariance,
    data: Array,
    noise: Array,
    neighbours: Rows,
    points: Array,
    own_noise: Array,
) -> Tile:
    """`data` has one row a column, so that each coordinate of the pairs lies together."""
    lanes, count = neighbours.shape
    rows, columns, diagonal = _packing(count + 1)
    listed = np.ascontiguousarray(neighbours.T)
    block = np.concatenate([data.take(listed, axis=1), points.T[:, None]], axis=1)
    s, t = (block.take(each, axis=1).transpose(1, 2, 0) for each in (rows, columns))
    factors = np.ascontiguousarray(formula(s, t))
    # Without its rounding error allowed for, a smooth kernel's block would not factor.
    factors[diagonal] *= 1 + tolerance(count)
    factors[diagonal[:-1]] += noise.take(listed, mode="clip")
    factors[-1] += own_noise
    if listed[-1].min() < 0:  # a missing neighbour has no variance, and so is left out
        is_there = np.vstack([listed >= 0, np.ones(lanes, bool)])
        factors *= is_there[rows] & is_there[columns]
    weights, variances = np.empty((count, lanes)), np.empty(lanes)
    factor_blocks(factors, EPSILON, weights, variances)
    return Tile(s, t, factors, weights, variances)

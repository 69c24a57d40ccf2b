"""Each of some points regressed on its neighbours, a tile of small matrices at a time."""

from functools import cache
from typing import NamedTuple

import numpy as np

from covary.compiled.blocks import factor_blocks, packed
from covary.compiled.jit import Rows
from covary.inputs.arrays import EPSILON, Array, Index, at_rows
from covary.runtime.devices import Device, device_of
from covary.runtime.threads import slices
from covary.structures import Covariance


@cache
def _packing(size: int, device: Device) -> tuple[Index, Index, Index]:
    """The row and the column of each packed entry, and which are on the diagonal."""
    rows, columns = np.tril_indices(size)
    return device.put(rows), device.put(columns), device.put(np.flatnonzero(rows == columns))


def tiles(neighbours: Rows, device: Device) -> list[slice]:
    """Of about as many blocks as stay in cache, in whole vectors."""
    count = neighbours.shape[1]
    lanes = min(4 * device.tile, device.batch) // (count + 1) ** 2
    return slices(len(neighbours), max(1, lanes // 16) * 16 if count < 400 else lanes)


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
        return _packing(len(self.weights) + 1, device_of(self.weights))[2]


def regress(
    formula: Covariance,
    data: Array,
    noise: Array,
    neighbours: Rows,
    points: Array,
    response_noise: Array,
) -> Tile:
    """`data` has one row a column, so that each coordinate of the pairs lies together."""
    (lanes, count), device = neighbours.shape, device_of(data)
    (rows, columns, diagonal), xp = _packing(count + 1, device), device.xp
    listed = xp.ascontiguousarray(neighbours.T)
    block = np.concatenate([data.take(listed, axis=1), points.T[:, None]], axis=1)
    short = np.flatnonzero(listed[-1] < 0)
    s, t = (packed(block, each).transpose(1, 2, 0) for each in (rows, columns))
    factors = xp.ascontiguousarray(formula(s, t))
    # Without its rounding error allowed for, a smooth kernel's block would not factor.
    factors[diagonal] *= 1 + tolerance(count)
    factors[diagonal[:-1]] += at_rows(noise, listed)
    factors[-1] += response_noise
    if len(short):  # a missing neighbour has no variance, and so is left out
        is_there = np.vstack([listed[:, short] >= 0, xp.ones(len(short), bool)])
        factors[:, short] *= is_there[rows] & is_there[columns]
    weights, variances = xp.empty((count, lanes)), xp.empty(lanes)
    factor_blocks(factors, EPSILON, weights, variances)
    return Tile(s, t, factors, weights, variances)

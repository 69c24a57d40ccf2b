"""Distances between points of any shapes that broadcast, without a pass for each column."""

import cupy
from cupyx import jit

from covary.compiled.cuda.launch import launch, rawkernel
from covary.inputs.arrays import Array

_THREADS = (128, 2)
_SUMS = (2048, 64)


def squared_distances(s: Array, t: Array, inverse_scale: Array) -> Array:
    out = cupy.empty(cupy.broadcast_shapes(s.shape, t.shape)[:-1])
    table = out.reshape(-1, out.shape[-1])
    extent = table.shape[1], 1 + len(table) // 8
    launch(_square, extent, _THREADS, *_pairs(s, t), cupy.asarray(inverse_scale), table)
    return out


def weighted_squares(s: Array, t: Array, inverse_scale: Array, weights: Array) -> list[float]:
    table, sums = weights.reshape(-1, weights.shape[-1]), cupy.zeros((s.shape[-1], *_SUMS[::-1]))
    launch(_weigh, _SUMS, _THREADS, *_pairs(s, t), cupy.asarray(inverse_scale), table, sums)
    return sums.sum(axis=2).sum(axis=1).tolist()


def _pairs(s: Array, t: Array) -> list[Array]:
    """Views of shape (d, rows, columns), in which neighbouring threads read adjoining values."""
    shape = cupy.broadcast_shapes(s.shape, t.shape)

    def view(points: Array) -> Array:
        points = points.reshape((1,) * (len(shape) - points.ndim) + points.shape)
        by_column = cupy.ascontiguousarray(cupy.moveaxis(points, -1, 0))
        return cupy.broadcast_to(by_column, (shape[-1], *shape[:-1])).reshape(
            shape[-1], -1, shape[-2]
        )

    return [view(s), view(t)]


@rawkernel
def _square(s: Array, t: Array, inverse_scale: Array, out: Array) -> None:
    (x, y), (width, height) = jit.grid(2), jit.gridsize(2)
    for i in range(y, out.shape[0], height):
        for j in range(x, out.shape[1], width):
            total = 0.0
            for axis in range(len(s)):
                difference = (s[axis, i, j] - t[axis, i, j]) * inverse_scale[axis]
                total += difference * difference
            out[i, j] = total


@rawkernel
def _weigh(s: Array, t: Array, inverse_scale: Array, weights: Array, sums: Array) -> None:
    (x, y), (width, height) = jit.grid(2), jit.gridsize(2)
    for axis in range(len(s)):
        total = 0.0
        for i in range(y, weights.shape[0], height):
            for j in range(x, weights.shape[1], width):
                difference = (s[axis, i, j] - t[axis, i, j]) * inverse_scale[axis]
                total += difference * weights[i, j] * difference
        sums[axis, y, x] = total

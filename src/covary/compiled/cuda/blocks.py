"""Small packed matrices: threads run across the lanes, and share out the rows of each."""

import cupy
from cupyx import jit

from covary.compiled.cuda.launch import helper, launch, rawkernel
from covary.compiled.jit import Rows
from covary.inputs.arrays import Array, Index

_THREADS = (16, 16)


def packed(block: Array, places: Index) -> Array:
    out = cupy.empty((len(block), len(places), block.shape[2]))
    launch(_pack, (block.shape[2], 1 + len(places) // 16), (256, 1), block, places, out)
    return out


def factor_blocks(blocks: Array, tolerance: float, weights: Array, variances: Array) -> None:
    launch(_factor, (len(variances), 1), _THREADS, blocks, tolerance, weights, variances)


def block_derivatives(factors: Array, weights: Array, pulled: Array, bend: Array) -> None:
    launch(_derive, (len(bend), 1), _THREADS, factors, weights, pulled, bend)


def neighbour_sums(neighbours: Rows, weights: Array, paths: Array, offset: int, out: Array) -> None:
    extent = len(neighbours), len(paths)
    launch(_sum, extent, (32, 4), neighbours, weights, paths, offset, out)


def referrers(neighbours: Rows, count: int) -> tuple[Index, Index]:
    """The entries that name each of `count` points, one point after another, and their starts."""
    entries = cupy.argsort(neighbours.ravel())
    return entries, cupy.searchsorted(neighbours.ravel()[entries], cupy.arange(count + 1))


def gather_from_referrers(
    entries: Index, starts: Index, weights: Array, values: Array, power: int, out: Array
) -> None:
    """As `spread_to_neighbours`. Atomic sums would round differently from run to run."""
    terms = (weights if power == 1 else weights * weights) * values[:, None]
    launch(_gather, (len(out),), (128,), entries, starts, terms.ravel(), out)


@rawkernel
def _pack(block: Array, places: Index, out: Array) -> None:
    (x, y), (width, height) = jit.grid(2), jit.gridsize(2)
    for lane in range(x, block.shape[2], width):
        for entry in range(y, len(places), height):
            for axis in range(len(block)):
                out[axis, entry, lane] = block[axis, places[entry], lane]


@helper
def _row(i: int) -> int:
    return (i * (i + 1)) >> 1


@helper
def _solve_backwards(factors: Array, values: Array, count: int, lane: int, rows: int) -> None:
    """Threads with no lane have 0 `rows`. They only wait with the others."""
    for i in range(count - 1, -1, -1):
        jit.syncthreads()
        for j in range(jit.threadIdx.y, min(i, rows), jit.blockDim.y):
            known = values[i, lane] * factors[_row(i) + i, lane]
            values[j, lane] -= factors[_row(i) + j, lane] * known
    jit.syncthreads()
    for i in range(jit.threadIdx.y, min(count, rows), jit.blockDim.y):
        values[i, lane] *= factors[_row(i) + i, lane]


@rawkernel
def _factor(blocks: Array, tolerance: float, weights: Array, variances: Array) -> None:
    count, thread, team = len(weights), cupy.int64(jit.threadIdx.y), jit.blockDim.y
    for first in range(jit.grid(1) - jit.threadIdx.x, len(variances), jit.gridsize(1)):
        lane = first + jit.threadIdx.x
        rows = (count + 1) * (lane < len(variances))
        for j in range(count + 1):
            column = _row(j)
            for i in range(j + thread, rows, team):
                row = _row(i)
                whole = blocks[row + j, lane]
                left = whole
                for k in range(j):
                    left -= blocks[row + k, lane] * blocks[column + k, lane]
                if i == j:
                    variances[lane] = left if left > tolerance * whole else 0.0
                    left = 1 / cupy.sqrt(left) if left > tolerance * whole else 0.0
                blocks[row + j, lane] = left
            jit.syncthreads()
            for i in range(j + 1 + thread, rows, team):
                blocks[_row(i) + j, lane] *= blocks[column + j, lane]
            jit.syncthreads()
        for j in range(thread, rows - 1, team):
            weights[j, lane] = blocks[_row(count) + j, lane]
        _solve_backwards(blocks, weights, count, lane, rows)


@rawkernel
def _derive(factors: Array, weights: Array, pulled: Array, bend: Array) -> None:
    count, thread, team = len(weights), cupy.int64(jit.threadIdx.y), jit.blockDim.y
    for first in range(jit.grid(1) - jit.threadIdx.x, len(bend), jit.gridsize(1)):
        lane = first + jit.threadIdx.x
        rows = (count + 1) * (lane < len(bend))
        for j in range(count):
            for i in range(j + 1 + thread, rows - 1, team):
                known = pulled[j, lane] * factors[_row(j) + j, lane]
                pulled[i, lane] -= factors[_row(i) + j, lane] * known
            jit.syncthreads()
        for i in range(thread, rows - 1, team):
            pulled[i, lane] *= factors[_row(i) + i, lane]
        _solve_backwards(factors, pulled, count, lane, rows)
        for i in range(thread, rows, team):
            pulled[i, lane] = (
                pulled[i, lane] - bend[lane] * weights[i, lane] if i < count else bend[lane]
            )
        jit.syncthreads()
        for i in range(thread, rows, team):
            a, z = -weights[i, lane] if i < count else 1.0, pulled[i, lane]
            for j in range(i):
                factors[_row(i) + j, lane] = a * pulled[j, lane] - weights[j, lane] * z
            factors[_row(i) + i, lane] = a * z


@rawkernel
def _sum(neighbours: Rows, weights: Array, paths: Array, offset: int, out: Array) -> None:
    (x, y), (width, height) = jit.grid(2), jit.gridsize(2)
    for path in range(y, len(paths), height):
        for row in range(x, len(neighbours), width):
            total = 0.0
            for j in range(neighbours.shape[1]):
                total += weights[row, j] * paths[path, max(neighbours[row, j], 0)]
            out[path, offset + row] = total


@rawkernel
def _gather(entries: Index, starts: Index, terms: Array, out: Array) -> None:
    for point in range(jit.grid(1), len(out), jit.gridsize(1)):
        total = out[point]
        for place in range(starts[point], starts[point + 1]):
            total += terms[entries[place]]
        out[point] = total

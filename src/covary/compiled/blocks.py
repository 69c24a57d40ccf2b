"""Many small covariance matrices side by side, one a vector lane, and sums over neighbours.

A block is packed: entry (i, j), with j <= i, is row i (i + 1) / 2 + j, and lanes run along the
rows. Its last point is the one that is predicted from the others.
"""

import math

from covary.compiled.jit import In1, In2, Out1, Out2, Rows, compiled, fma, inlined, portable
from covary.inputs.arrays import Array, Index


@portable
def packed(block: Array, places: Index) -> Array:
    """From shape (d, points, lanes), the one point that each packed entry has at its `places`."""
    return block.take(places, axis=1)


@portable
@compiled
def factor_blocks(blocks: Out2, tolerance: float, weights: Out2, variances: Out1) -> None:
    """Replace each block by its Cholesky factor, with the diagonal inverted.

    Also write the last point's weights on the others, and the variance that they leave. A point
    whose variance falls to `tolerance` times its own is left out, or, if it is the last, gets 0.
    """
    count, lanes = weights.shape
    for i in range(count + 1):
        row = i * (i + 1) // 2
        for lane in range(lanes):
            variances[lane] = tolerance * blocks[row + i, lane]
        for j in range(i + 1):
            column, entry = j * (j + 1) // 2, blocks[row + j]
            _subtract_products(entry, blocks, row, column, j)
            if j < i:
                pivot = blocks[column + j]
                for lane in range(lanes):
                    entry[lane] *= pivot[lane]
            else:
                for lane in range(lanes):
                    left = entry[lane] if entry[lane] > variances[lane] else 0.0
                    variances[lane], entry[lane] = left, 1 / math.sqrt(left) if left else 0.0
    for j in range(count):
        for lane in range(lanes):
            weights[j, lane] = blocks[count * (count + 1) // 2 + j, lane]
    _solve_backwards(blocks, weights)


@inlined
def _subtract_products(entry: Out1, blocks: In2, row: int, column: int, count: int) -> None:
    """Four at a time, so that the sum is stored a quarter as often."""
    for group in range(count // 4):
        i, j = row + 4 * group, column + 4 * group
        a, b, c, d = blocks[i], blocks[i + 1], blocks[i + 2], blocks[i + 3]
        e, f, g, h = blocks[j], blocks[j + 1], blocks[j + 2], blocks[j + 3]
        for k in range(len(entry)):
            entry[k] -= fma(a[k], e[k], b[k] * f[k]) + fma(c[k], g[k], d[k] * h[k])
    for m in range(count - count % 4, count):
        a, e = blocks[row + m], blocks[column + m]
        for k in range(len(entry)):
            entry[k] = fma(-a[k], e[k], entry[k])


@inlined
def _solve_backwards(factors: In2, values: Out2) -> None:
    for i in range(len(values) - 1, -1, -1):
        row, target = i * (i + 1) // 2, values[i]
        for j in range(i, -1, -1):
            entry, other = factors[row + j], values[j]
            for k in range(len(target)):
                other[k] = target[k] * entry[k] if j == i else fma(-entry[k], target[k], other[k])


@portable
@compiled
def block_derivatives(factors: Out2, weights: In2, pulled: Out2, bend: In1) -> None:
    """Replace the factors by the derivative of a log density in each packed entry.

    With w the weights of the last point's error, that is w' dK z. Here z is the solve of `pulled`
    with the others' covariance, plus `bend` times w. `pulled` has a last row to work in.
    """
    count, lanes = weights.shape
    for i in range(count):
        row, target = i * (i + 1) // 2, pulled[i]
        for j in range(i + 1):
            entry, other = factors[row + j], pulled[j]
            for k in range(lanes):
                target[k] = target[k] * entry[k] if j == i else fma(-entry[k], other[k], target[k])
    _solve_backwards(factors, pulled[:count])
    for i in range(count + 1):
        z = pulled[i]
        for k in range(lanes):
            z[k] = fma(-bend[k], weights[i, k], z[k]) if i < count else bend[k]
        for j in range(i + 1):
            entry, other = factors[i * (i + 1) // 2 + j], pulled[j]
            if i < count:
                a, b, half = weights[i], weights[j], -0.5 if j == i else -1.0
                for k in range(lanes):
                    entry[k] = half * fma(a[k], other[k], b[k] * z[k])
            elif j < count:
                b = weights[j]
                for k in range(lanes):
                    entry[k] = fma(-b[k], z[k], other[k])
            else:
                for k in range(lanes):
                    entry[k] = z[k]


@portable
@compiled
def neighbour_sums(neighbours: Rows, weights: In2, paths: In2, offset: int, out: Out2) -> None:
    """out[:, offset:] gets each row's weighted sum of the paths at its neighbours."""
    for path in range(len(paths)):
        values = paths[path]
        for row in range(len(neighbours)):
            total = 0.0
            for j in range(neighbours.shape[1]):
                total = fma(weights[row, j], values[neighbours[row, j]], total)
            out[path, offset + row] = total


@compiled
def spread_to_neighbours(
    neighbours: Rows, weights: In2, values: In1, power: int, out: Out1
) -> None:
    """The transpose: add each row's value, times a power of its weights, at its neighbours."""
    for row in range(len(neighbours)):
        for j in range(neighbours.shape[1]):
            weight = weights[row, j] if power == 1 else weights[row, j] ** 2
            out[neighbours[row, j]] += weight * values[row]


@compiled
def draw_in_order(order: Rows, neighbours: Rows, weights: In2, paths: Out2) -> None:
    """`paths` hold each point's own error, and get its prediction from earlier points added."""
    for path in range(len(paths)):
        values = paths[path]
        for row in order[0]:
            total = values[row]
            for j in range(neighbours.shape[1]):
                total = fma(weights[row, j], values[neighbours[row, j]], total)
            values[row] = total

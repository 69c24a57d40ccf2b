"""The sums that turn whitened values into a log density, and a gradient's into a number."""

import math

import numpy as np

from covary.compiled.jit import (
    In1,
    In2,
    In3,
    Out1,
    Out2,
    Out3,
    Table,
    compiled,
    fma,
    inlined,
    scratch,
)

_LANES = 16  # separate running sums, which the compiler makes one vector
_FACTORS = 1000  # from 1 to 2, whose product cannot overflow
_FRACTION, _ONE = np.uint64(2**52 - 1), np.float64(1).view(np.uint64)
_WORST_CONDITION = 100.0  # the normal equations lose as many digits as this has


@inlined
def _dot(a: In1, b: In1, lanes: Out1) -> float:
    blocks, total = len(a) // _LANES, 0.0
    for lane in range(_LANES):
        lanes[lane] = 0.0
    for block in range(blocks):
        for lane in range(_LANES):
            k = block * _LANES + lane
            lanes[lane] = fma(a[k], b[k], lanes[lane])
    for k in range(blocks * _LANES, len(a)):
        total = fma(a[k], b[k], total)
    for lane in range(_LANES):
        total += lanes[lane]
    return total


@inlined
def _log_sum(values: In1, fractions: Out1) -> float:
    # Exponents add and fractions multiply, so that few logarithms are taken and nothing overflows.
    total, exponents, invalid = 0.0, np.int64(0), np.int64(0)
    for low in range(0, len(values), _FACTORS):
        some = values[low : low + _FACTORS]
        count = len(some)
        for k in range(count):
            bits = np.float64(some[k]).view(np.uint64)
            exponent = np.int64(bits >> np.uint64(52))
            invalid += (exponent == 0) | (exponent > 2046)
            exponents += exponent - 1023
            fractions[k] = np.uint64(bits & _FRACTION | _ONE).view(np.float64)
        while count > 1:  # by halves, so that no product waits on the one before
            later = fractions[(count + 1) // 2 : count]
            for k in range(len(later)):
                fractions[k] *= later[k]
            count -= len(later)
        total += math.log(fractions[0])
    return math.nan if invalid else total + exponents * math.log(2.0)


@compiled
def log_sum(values: In1) -> float:
    """The sum of their logarithms, or NaN unless all are positive, normal numbers."""
    return _log_sum(values, scratch(1, _FACTORS)[0])


@compiled
def sum_squares(rows: In2, out: Out1) -> None:
    lanes = scratch(1, _LANES)[0]
    for row in range(len(rows)):
        out[row] = _dot(rows[row], rows[row], lanes)


@compiled
def contract_steps(in_A: In2, in_Q: In2, low: int, high: int, dA: In3, dQ: In3) -> float:
    """The sum of in_A dA + in_Q dQ over rows `low` to `high`, which are copies of one block."""
    lanes, size, total = scratch(1, _LANES)[0], len(dA), 0.0
    for row in range(low, high):
        i, j = (row - low) // size % size, (row - low) % size
        total += _dot(in_A[row], dA[i, j], lanes) + _dot(in_Q[row], dQ[i, j], lanes)
    return total


@inlined
def _normal_equations(
    features: In2,
    paths: Out2,
    low: int,
    high: int,
    proper: int,
    out: Out2,
    squares: Out1,
    work: Out2,
) -> float:
    rank, count, lanes, vector = len(features), len(paths), work[0], work[1]
    root, inverse = work[2:], out[count:]
    determinant, condition = 0.0, 0.0
    for i in range(rank):
        for j in range(i + 1):
            left = _dot(features[i, low:high], features[j, low:high], lanes)
            vector[i] = left = left + (j == i < proper)
            for m in range(j):
                left -= root[i, m] * root[j, m]
            root[i, j] = left / root[j, j] if j < i else math.sqrt(left)
        determinant += 2 * math.log(root[i, i])
        for j in range(rank):
            left = 1.0 if i == j else 0.0
            for m in range(j, i):
                left -= root[i, m] * inverse[m, j]
            inverse[i, j] = left / root[i, i]
            condition += inverse[i, j] ** 2 * vector[j] if j <= i else 0.0
    if not (condition < _WORST_CONDITION + rank and abs(determinant) < math.inf):
        return math.nan
    for path in range(count):
        residuals, weights, prior = paths[path, low:high], out[path], 0.0
        for i in range(rank):
            vector[i], weights[i] = _dot(residuals, features[i, low:high], lanes), 0.0
            projection = 0.0
            for j in range(i + 1):
                projection += inverse[i, j] * vector[j]
            for j in range(i + 1):
                weights[j] += projection * inverse[i, j]
        for i in range(rank):
            feature, weight = features[i, low:high], weights[i]
            prior += weight * weight if i < proper else 0.0
            for k in range(len(residuals)):
                residuals[k] = fma(-weight, feature[k], residuals[k])
        squares[path] = _dot(residuals, residuals, lanes) + prior
    return determinant


@compiled
def normal_equations(features: In2, paths: Out2, proper: int, out: Out2, squares: Out1) -> float:
    """Regress each path on at most 16 features, of which the first `proper` have a unit prior.

    The paths become their residuals. `out` gets each one's weights, and then the inverse of the
    Cholesky factor of the Gram matrix. Gives that matrix's log determinant, or NaN, with the paths
    untouched, if it is too ill-conditioned.
    """
    work = scratch(2 + _LANES, _LANES)
    return _normal_equations(features, paths, 0, paths.shape[1], proper, out, squares, work)


@compiled
def sums_by_segment(
    features: In2, path: Out2, inverse_std: In1, ends: Table, out: Out3, sums: Out2
) -> None:
    """`normal_equations` for one path, between each two `ends`, with flat priors.

    Each row of `sums` gets the squares, and the log determinant of the segment's covariance.
    """
    work, fractions = scratch(2 + _LANES, _LANES), scratch(1, _FACTORS)[0]
    for k in range(len(sums)):
        low, high = ends[0, k], ends[0, k + 1]
        determinant = _normal_equations(features, path, low, high, 0, out[k], sums[k], work)
        sums[k, 1] = determinant - 2 * _log_sum(inverse_std[low:high], fractions)


@compiled
def cumulative_sums(normals: In2, stride: int, out: Out2) -> None:
    """Of every `stride`-th normal in each row, from 0. NumPy's `cumsum` is four times slower."""
    for path in range(len(out)):
        total = out[path, 0] = 0.0
        for k in range(out.shape[1] - 1):
            total += normals[path, k * stride]
            out[path, k + 1] = total

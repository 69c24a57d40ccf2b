"""Distances between all pairs of two sets of points."""

from covary.compiled.jit import In1, In2, Out1, Out2, compiled, fma, scratch

_RUN = 256


@compiled
def squared_distances(rows: In2, columns: In2, inverse_scale: In1, out: Out2) -> None:
    """For points of shape (n, d) and (d, m). It subtracts first, so offsets cost no digits."""
    for i in range(len(rows)):
        target = out[i]
        for j in range(len(target)):
            target[j] = 0.0
        for axis in range(len(columns)):
            coordinate, others, factor = rows[i, axis], columns[axis], inverse_scale[axis]
            for j in range(len(target)):
                difference = (coordinate - others[j]) * factor
                target[j] = fma(difference, difference, target[j])


@compiled
def sum_weighted_squares(
    rows: In2, columns: In2, inverse_scale: In1, weights: In2, work: Out1, out: Out1
) -> None:
    """For each axis, the sum over pairs of `weights` times its part of `squared_distances`."""
    for axis in range(len(columns)):
        others, factor = columns[axis], inverse_scale[axis]
        for j in range(len(work)):
            work[j] = 0.0
        for i in range(len(rows)):
            coordinate, weight = rows[i, axis], weights[i]
            for j in range(len(work)):
                difference = (coordinate - others[j]) * factor
                work[j] = fma(difference * weight[j], difference, work[j])
        total = 0.0
        for j in range(len(work)):
            total += work[j]
        out[axis] = total


@compiled
def paired_squares(s: In2, t: In2, inverse_scale: In1, out: Out1) -> None:
    """The squared distance of each pair, for points of shape (d, n)."""
    for axis in range(len(s)):
        coordinate, others, factor = s[axis], t[axis], inverse_scale[axis]
        for k in range(len(out)):
            difference = (coordinate[k] - others[k]) * factor
            out[k] = fma(difference, difference, out[k] if axis else 0.0)


@compiled
def sum_paired_squares(s: In2, t: In2, inverse_scale: In1, weights: In1, out: Out1) -> None:
    """As `sum_weighted_squares`, for those pairs."""
    sums = scratch(1, _RUN)[0]
    for axis in range(len(s)):
        for k in range(_RUN):
            sums[k] = 0.0
        for low in range(0, len(weights), _RUN):
            coordinate, others, weight = s[axis, low:], t[axis, low:], weights[low : low + _RUN]
            for k in range(len(weight)):
                difference = (coordinate[k] - others[k]) * inverse_scale[axis]
                sums[k] = fma(difference * weight[k], difference, sums[k])
        out[axis] = 0.0
        for k in range(_RUN):
            out[axis] += sums[k]

"""From a filter's output to the two sums in a log density, in one call."""

import math

from covary.compiled.jit import In1, In2, Out1, Out2, Out3, Table, compiled, fma, inlined, scratch

_LANES = 8
_MOST_CANCELLED = 1e-4


@compiled
def gram_factor(rows: In2, scale: In1, factor: Out2) -> float:
    """Write the Cholesky factor of rows @ rows', and give the sum of the logarithms of `scale`.

    It gives NaN if the factor has lost more than four digits, or a scale is 0.
    """
    return _factor(rows, scale, 0, len(scale), factor, scratch(1, _LANES)[0])


@compiled
def gram_factors(rows: In2, scale: In1, ends: Table, factors: Out3, logarithms: Out1) -> None:
    """The same for each stretch between two of the `ends`."""
    lanes = scratch(1, _LANES)[0]
    for k in range(len(factors)):
        logarithms[k] = _factor(rows, scale, ends[0, k], ends[0, k + 1], factors[k], lanes)


@inlined
def _factor(rows: In2, scale: In1, low: int, high: int, factor: Out2, lanes: Out1) -> float:
    scale, count = scale[low:high], high - low
    whole = count - count % _LANES
    for i in range(len(rows)):
        for j in range(i + 1):
            a, b, total = rows[i, low:], rows[j, low:], 0.0
            for lane in range(_LANES):
                lanes[lane] = 0.0
            for block in range(whole // _LANES):
                for lane in range(_LANES):
                    k = block * _LANES + lane
                    lanes[lane] = fma(a[k], b[k], lanes[lane])
            for k in range(whole, count):
                total = fma(a[k], b[k], total)
            for lane in range(_LANES):
                total += lanes[lane]
            left = total
            for m in range(j):
                left -= factor[i, m] * factor[j, m]
            if j < i:
                factor[i, j] = left / factor[j, j]
            elif left > _MOST_CANCELLED * total:
                factor[i, i] = math.sqrt(left)
            else:
                return math.nan
    logarithm, product = 0.0, 1.0
    for k in range(count):
        product *= scale[k]
        if not 1e-140 < product < 1e140:
            if not product > 0:
                return math.nan
            logarithm, product = logarithm + math.log(product), 1.0
    return logarithm + math.log(product)

"""Normal quantiles of the middles of 2^32 equal cells, to eleven digits, with no branch.

With w = -log(4 p (1 - p)), the quantile divided by 2 p - 1 is a smooth function of w, which one
polynomial follows over the whole range.
"""

import math
from functools import cache
from typing import Any

import numpy as np
lazy from scipy.special import ndtri

from covary.compiled.jit import In1, Out1, Out2, Table, compiled, fma, scratch
from covary.compiled.normals import logarithm
from covary.inputs.arrays import Array

BITS = 32

_CELL = 2.0**-BITS
_LARGEST = -math.log(2 * _CELL)
_HALF = 17  # of the polynomial's terms


def quantiles_of_cells(cells: Table, flips: Table) -> Array:
    """For each row of `cells`, with the digits flipped that the same row of `flips` has set."""
    out = np.empty(cells.shape)
    _middles(cells, flips, out)
    _to_quantiles(_coefficients(), out.ravel())  # a row may be too short to fill a register
    return out


@cache
def _coefficients() -> Array:
    def ratio(u: Array) -> Array:
        w = (u + 1) / 2 * _LARGEST
        centred = np.sqrt(-np.expm1(-w))
        return -ndtri(np.exp(-w) / (2 + 2 * centred)) / centred

    chebyshev: Any = np.polynomial.chebyshev
    return np.array(chebyshev.cheb2poly(chebyshev.chebinterpolate(ratio, 2 * _HALF - 1)), float)


@compiled
def _middles(cells: Table, flips: Table, out: Out2) -> None:
    for row in range(len(cells)):
        digits, source, target = flips[row, 0], cells[row], out[row]
        for k in range(len(source)):
            target[k] = ((source[k] ^ digits) + 0.5) * _CELL


@compiled
def _to_quantiles(coefficients: In1, values: Out1) -> None:
    terms = scratch(1, 2 * _HALF)[0]
    for j in range(2 * _HALF):
        terms[j] = coefficients[j]
    for k in range(len(values)):
        p = values[k]
        u = fma(logarithm(4 * p * (1 - p)), -2 / _LARGEST, -1.0)
        even = odd = 0.0
        for j in range(_HALF - 1, -1, -1):
            even, odd = fma(even, u * u, terms[2 * j]), fma(odd, u * u, terms[2 * j + 1])
        values[k] = fma(odd, u, even) * (2 * p - 1)

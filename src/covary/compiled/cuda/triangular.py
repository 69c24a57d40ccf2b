"""What is done with a lower Cholesky factor on the GPU."""

import cupy
import numpy as np

from covary.compiled.cuda import blas
from covary.compiled.panels import factor_by_panels, invert_by_panels
from covary.inputs.arrays import Array

_PANEL = 512
_DOUBT = 100  # within this factor of the tolerance, the CPU's own estimate could differ


def regular_factor(matrix: Array, tolerance: float) -> Array | None:
    is_positive = factor_by_panels(matrix, _PANEL, blas)
    if not is_positive or (tolerance and not _DOUBT * tolerance * _inverse_norm(matrix) < 1):
        return None
    return matrix


def _inverse_norm(factor: Array) -> float:
    """Hager's estimate of the 1-norm of the inverse, as in LAPACK."""

    def solve(vector: Array) -> Array:
        column = cupy.asarray(vector[:, None].copy())
        return cupy.asnumpy(solved(factor, solved(factor, column, False), True))[:, 0]

    size, norms = len(factor), []
    probe = np.full(size, 1 / size)
    for _ in range(3):
        norms.append(abs(image := solve(probe)).sum())
        probe = np.eye(1, size, int(abs(solve(np.copysign(1.0, image))).argmax()))[0]
    return float(np.max(norms))


def times(factor: Array, columns: Array) -> Array:
    return (columns.T @ factor.T).T


def solved(factor: Array, columns: Array, transposed: bool) -> Array:
    out = cupy.asfortranarray(columns)
    blas.divide(out, factor, transposed=transposed)
    return out


def inverted(factor: Array) -> Array:
    invert_by_panels(factor, _PANEL, blas)
    return factor


def subtract_gram(matrix: Array, columns: Array) -> None:
    blas.subtract_product(matrix, columns, columns, "a")

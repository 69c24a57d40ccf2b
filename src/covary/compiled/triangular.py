"""What is done with a lower Cholesky factor, in LAPACK's order of entries, and in place."""

import math

lazy from scipy.linalg import blas, lapack

from covary.compiled import blas as panel_blas
from covary.compiled.jit import portable
from covary.compiled.panels import factor_by_panels, invert_by_panels
from covary.inputs.arrays import Array, Index
from covary.runtime.threads import blas_threads

# OpenBLAS's threaded dsyrk overruns its buffer on large matrices, and the process dies. dpotrf,
# dpotri and dpstrf all call it, so they get no larger matrix than this.
_LARGEST_WHOLE = 10_000
_PANEL = 512


@portable
def regular_factor(matrix: Array, tolerance: float) -> Array | None:
    """Of correlations. None if they are singular, or 1 / condition is below `tolerance`."""
    with blas_threads():
        if len(matrix) > _LARGEST_WHOLE:
            factor, failed = matrix, int(not factor_by_panels(matrix, _PANEL, panel_blas))
        else:
            factor, failed = lapack.dpotrf(matrix, lower=1, clean=0, overwrite_a=1)
    if failed or (tolerance and lapack.dpocon(factor, 1.0, uplo="L")[0] < tolerance):
        return None
    return factor


def pivoted_factor(matrix: Array, tolerance: float) -> tuple[Array, Index, int]:
    """The rank-revealing factor, the order of its rows, and the rank. For the CPU alone."""
    with blas_threads(1 if len(matrix) > _LARGEST_WHOLE else math.inf):
        factor, pivots, rank, _ = lapack.dpstrf(matrix, tol=tolerance, lower=1, overwrite_a=1)
    return factor, pivots - 1, rank


@portable
def times(factor: Array, columns: Array) -> Array:
    """The factor may have only its first columns."""
    if factor.shape[1] < len(factor):
        return blas.dgemm(1.0, factor, columns)
    return blas.dtrmm(1.0, factor, columns, lower=1, overwrite_b=1)


@portable
def solved(factor: Array, columns: Array, transposed: bool) -> Array:
    if columns.shape[1] == 1:  # the routine for many would first copy the factor
        return blas.dtrsv(factor, columns[:, 0], lower=1, trans=transposed)[:, None]
    if columns.flags.c_contiguous:  # which is LAPACK's order for the transposed problem
        options = {"side": 1, "trans_a": not transposed}
        return blas.dtrsm(1.0, factor, columns.T, lower=1, overwrite_b=1, **options).T
    return blas.dtrsm(1.0, factor, columns, lower=1, trans_a=transposed, overwrite_b=1)


@portable
def inverted(factor: Array) -> Array:
    """The inverse of the factored matrix. Only its lower triangle need be right."""
    with blas_threads():
        if len(factor) <= _LARGEST_WHOLE:
            return lapack.dpotri(factor, lower=1, overwrite_c=1)[0]
        invert_by_panels(factor, _PANEL, panel_blas)
        return factor


@portable
def subtract_gram(matrix: Array, columns: Array) -> None:
    blas.dgemm(-1.0, columns, columns, beta=1.0, c=matrix, trans_a=1, overwrite_c=1)

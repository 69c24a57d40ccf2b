"""What is done with a lower Cholesky factor, in LAPACK's order of entries, and in place."""

from covary.compiled.jit import portable
from covary.inputs import Array


@portable
def regular_factor(matrix: Array, tolerance: float) -> Array | None:
    """Of correlations. None if they are singular, or 1 / condition is below `tolerance`."""
    from scipy.linalg import lapack

    factor, failed = lapack.dpotrf(matrix, lower=1, clean=0, overwrite_a=1)
    if failed or (tolerance and lapack.dpocon(factor, 1.0, uplo="L")[0] < tolerance):
        return None
    return factor


@portable
def times(factor: Array, columns: Array) -> Array:
    """The factor may have only its first columns."""
    from scipy.linalg import blas

    if factor.shape[1] < len(factor):
        return blas.dgemm(1.0, factor, columns)
    return blas.dtrmm(1.0, factor, columns, lower=1, overwrite_b=1)


@portable
def solved(factor: Array, columns: Array, transposed: bool) -> Array:
    from scipy.linalg import blas

    if columns.shape[1] == 1:  # the routine for many would first copy the factor
        return blas.dtrsv(factor, columns[:, 0], lower=1, trans=transposed)[:, None]
    if columns.flags.c_contiguous:  # which is LAPACK's order for the transposed problem
        options = {"side": 1, "trans_a": not transposed}
        return blas.dtrsm(1.0, factor, columns.T, lower=1, overwrite_b=1, **options).T
    return blas.dtrsm(1.0, factor, columns, lower=1, trans_a=transposed, overwrite_b=1)


@portable
def inverted(factor: Array) -> Array:
    """The inverse of the factored matrix. Only its lower triangle need be right."""
    from scipy.linalg import lapack

    return lapack.dpotri(factor, lower=1, overwrite_c=1)[0]


@portable
def subtract_gram(matrix: Array, columns: Array) -> None:
    from scipy.linalg import blas

    blas.dgemm(-1.0, columns, columns, 1.0, matrix, trans_a=1, overwrite_c=1)

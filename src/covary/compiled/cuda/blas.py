"""cuBLAS and cuSOLVER on parts of matrices in LAPACK's order, which CuPy's functions would copy."""

import cupy
import numpy as np
from cupy.cuda import cublas, cusolver

from covary.inputs.arrays import Array

_LOWER = cublas.CUBLAS_FILL_MODE_LOWER


def _place(matrix: Array) -> tuple[int, int]:
    """Its address, and the distance between its columns."""
    return matrix.data.ptr, max(matrix.strides[1] // 8, len(matrix))  # type: ignore[attr-defined]


def _operation(transposed: bool) -> int:
    return cublas.CUBLAS_OP_T if transposed else cublas.CUBLAS_OP_N


def subtract_product(out: Array, a: Array, b: Array, transposed: str = "") -> None:
    """out -= a @ b, where those that are named are transposed first."""
    factors, inner = np.array([-1.0, 1.0]), a.shape["a" not in transposed]
    if out.size and inner:
        cublas.dgemm(
            cupy.cuda.Device().cublas_handle,
            *(_operation(name in transposed) for name in "ab"),
            *(*out.shape, inner, factors.ctypes.data, *_place(a), *_place(b)),
            *(factors[1:].ctypes.data, *_place(out)),
        )


def divide(out: Array, factor: Array, *, on_right: bool = False, transposed: bool = False) -> None:
    one = np.ones(1)
    if out.size:
        cublas.dtrsm(
            cupy.cuda.Device().cublas_handle,
            cublas.CUBLAS_SIDE_RIGHT if on_right else cublas.CUBLAS_SIDE_LEFT,
            *(_LOWER, _operation(transposed), cublas.CUBLAS_DIAG_NON_UNIT),
            *(*out.shape, one.ctypes.data, *_place(factor), *_place(out)),
        )


def factorise(matrix: Array, failure: Array) -> None:
    """Writes 0 to `failure` if the matrix is positive definite."""
    arguments = cupy.cuda.Device().cusolver_handle, _LOWER, len(matrix), *_place(matrix)
    work = cupy.empty(cusolver.dpotrf_bufferSize(*arguments))
    cusolver.dpotrf(*arguments, work.data.ptr, work.size, failure.data.ptr)  # type: ignore[attr-defined]

"""SciPy's BLAS and LAPACK on parts of matrices in LAPACK's order, which its wrappers would copy."""

import ctypes
from functools import cache
from typing import Any

from numba.extending import get_cython_function_address

from covary.inputs.arrays import Array


def subtract_product(out: Array, a: Array, b: Array, transposed: str = "") -> None:
    """out -= a @ b, where those that are named are transposed first."""
    inner = a.shape["a" not in transposed]
    if out.size and inner:
        operations = (b"T" if name in transposed else b"N" for name in "ab")
        _call("blas", "dgemm", *operations, *out.shape, inner, -1.0, a, b, 1.0, out)


def divide(out: Array, factor: Array, *, on_right: bool = False, transposed: bool = False) -> None:
    """Overwrite `out` with its product with the inverse of a lower triangular factor."""
    if out.size:
        options = b"R" if on_right else b"L", b"L", b"T" if transposed else b"N", b"N"
        _call("blas", "dtrsm", *options, *out.shape, 1.0, factor, out)


def factorise(matrix: Array, failure: Array) -> None:
    """Writes 0 to `failure`, an int32, if the matrix is positive definite."""
    _call("lapack", "dpotrf", b"L", len(matrix), matrix, failure)


def _call(library: str, name: str, *arguments: Any) -> None:
    """Fortran takes everything by reference, and each matrix with the step between its columns."""
    pointers: list[Any] = []
    for argument in arguments:
        if isinstance(argument, bytes):
            pointers.append(argument)
        elif isinstance(argument, int):
            pointers.append(ctypes.byref(ctypes.c_int(argument)))
        elif isinstance(argument, float):
            pointers.append(ctypes.byref(ctypes.c_double(argument)))
        else:
            pointers.append(ctypes.c_void_p(argument.ctypes.data))
            if argument.ndim == 2:
                assert len(argument) == 1 or argument.strides[0] == 8
                step = max(argument.strides[1] // 8, len(argument))
                pointers.append(ctypes.byref(ctypes.c_int(step)))
    _routine(library, name, len(pointers))(*pointers)


@cache
def _routine(library: str, name: str, count: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(address)

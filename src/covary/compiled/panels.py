"""Blocked Cholesky factorisation and inversion, in place, for either device.

Nearly all of the work is in general matrix products. `blas` is a module that has
`subtract_product`, `divide` and `factorise`, for parts of matrices in LAPACK's order.
"""

from typing import Any

import numpy as np

from covary.inputs.arrays import Array
from covary.runtime.devices import CPU, device_of
from covary.runtime.threads import slices


def factor_by_panels(matrix: Array, width: int, blas: Any) -> bool:
    """Overwrite the lower triangle with its factor. False if it is not positive definite."""
    device, panels = device_of(matrix), slices(len(matrix), width)
    failures = device.xp.zeros((len(panels), 1), np.int32)
    for panel, failure in zip(panels, failures, strict=True):
        done = matrix[panel.start :, : panel.start]
        beside_corner = done[: panel.stop - panel.start]
        blas.subtract_product(matrix[panel.start :, panel], done, beside_corner, "b")
        blas.factorise(matrix[panel, panel], failure)
        if device is CPU and failure[0]:  # a GPU would have to be waited for
            break
        matrix[panel, panel] = device.xp.tril(matrix[panel, panel])
        below = matrix[panel.stop :, panel]
        blas.divide(below, matrix[panel, panel], on_right=True, transposed=True)
    return not failures.any()


def invert_by_panels(factor: Array, width: int, blas: Any) -> None:
    """Overwrite a factor with the whole inverse of the matrix that it is the factor of.

    It goes from the last panel up. Each one's part follows from the inverse below and right of it.
    """
    for panel in slices(len(factor), width)[::-1]:
        later, corner = slice(panel.stop, None), factor[panel, panel]
        weights = factor[later, panel].copy(order="F")
        root = device_of(factor).xp.eye(len(corner), order="F")
        blas.divide(weights, corner, on_right=True)
        blas.divide(root, corner)
        factor[panel.start :, panel] = 0
        blas.subtract_product(corner, root, root, "a")
        corner *= -1
        blas.subtract_product(factor[later, panel], factor[later, later], weights)
        blas.subtract_product(corner, weights, factor[later, panel], "a")
        factor[panel, later] = factor[later, panel].T

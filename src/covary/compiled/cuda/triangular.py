"""Panel by panel, so that nearly all of the work is in large products."""

import cupy
import numpy as np

from covary.compiled.cuda.blas import divide, factorise, subtract_product
from covary.inputs import Array
from covary.threads import slices

_PANEL = 512
_DOUBT = 100  # within this factor of the tolerance, the CPU's own estimate could differ


def regular_factor(matrix: Array, tolerance: float) -> Array | None:
    panels = slices(len(matrix), _PANEL)
    failures = cupy.zeros((len(panels), 1), cupy.int32)
    for own, failure in zip(panels, failures, strict=True):
        done = matrix[own.start :, : own.start]
        subtract_product(matrix[own.start :, own], done, done[: own.stop - own.start], "b")
        factorise(matrix[own, own], failure)
        matrix[own, own] = cupy.tril(matrix[own, own])
        divide(matrix[own.stop :, own], matrix[own, own], on_right=True, transposed=True)
    if failures.any() or (tolerance and not _DOUBT * tolerance * _inverse_norm(matrix) < 1):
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
    divide(out, factor, transposed=transposed)
    return out


def inverted(factor: Array) -> Array:
    """From the last panel up. Each one's part follows from the inverse below and right of it."""
    for own in slices(len(factor), _PANEL)[::-1]:
        later, corner = slice(own.stop, None), factor[own, own]
        weights, root = factor[later, own].copy(order="F"), cupy.eye(len(corner), order="F")
        divide(weights, corner, on_right=True)
        divide(root, corner)
        factor[later, own], factor[own, own] = 0, root.T @ root
        subtract_product(factor[later, own], factor[later, later], weights)
        subtract_product(corner, weights, factor[later, own], "a")
        factor[own, later] = factor[later, own].T
    return factor


def subtract_gram(matrix: Array, columns: Array) -> None:
    subtract_product(matrix, columns, columns, "a")

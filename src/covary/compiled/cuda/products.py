"""A row's rounding may depend on the rows beside it here."""

import cupy

from covary.inputs.arrays import Array


def add_product(out: Array, offset: int, rows: Array, matrix: Array) -> None:
    out[:, offset : offset + matrix.shape[1]] += cupy.asarray(rows) @ cupy.asarray(matrix)

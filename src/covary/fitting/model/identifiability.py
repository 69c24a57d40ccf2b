"""What the data can tell apart among the terms of a kernel."""

from collections.abc import Sequence

import numpy as np

from covary.inputs.arrays import Array
from covary.inputs.points import Points
from covary.kernels.terms import Leaves, product_of
from covary.kernels.transformed import Intervals, TransformedKernel
from covary.structures import Structure


def structure_of(factors: Leaves, points: Points) -> Structure:
    """Of one term, on the points' rows. They take every term, as the data of a fit do."""
    operator, origin = points.operator, points.columns.origin
    kernel = product_of(factors, operator.columns)
    if operator.is_plain:
        return (kernel if origin is None else kernel.measured_from(origin)).structure(
            operator.columns
        )
    return TransformedKernel(kernel, origin, operator, Intervals(operator, points.rows)).of_term(
        factors, 0
    )


def is_like_noise(structure: Structure, rows: Array) -> bool:
    """Whether a term gives distinct points independent values of one variance."""
    return not structure.correlated and bool(np.ptp(structure.total(rows, rows)) == 0)


def is_in_span(structure: Structure, rows: Array, basis: Array) -> bool:
    """Whether a term is made of features that a trend with these terms has already."""
    if structure.white or structure.full_rank or not structure.features:
        return False
    values = structure.features.at(rows)
    return bool((abs(detrended(values, basis)) <= 1e-11 * abs(values).max()).all())


def detrended(values: Array, basis: Array) -> Array:
    """What least squares on the rows of `basis` leaves, along the last axis."""
    if (basis[0] == 1).all():
        values = values - values.mean(axis=-1, keepdims=True)
        if len(basis) == 1:
            return values
    return values - np.linalg.lstsq(basis.T, values.T)[0].T @ basis


def independent_columns(matrix: Array, order: Sequence[int]) -> list[int]:
    """Those columns that are no combination of the ones before them in `order`."""
    chosen: list[int] = []
    for column in order if len(matrix) else ():
        if np.linalg.matrix_rank(matrix[:, [*chosen, column]]) > len(chosen):
            chosen.append(column)
    return chosen

"""A kernel multiplied out into a sum of products, which shows what the data can tell apart."""

import math
from collections.abc import Iterator, Sequence
from itertools import count, product

import numpy as np

from covary.errors import KernelError
from covary.inputs import Array
from covary.kernels.base import Kernel, Leaf, Product, Restricted, Sum
from covary.points import Columns
from covary.structures import Structure

Term = tuple[int, ...]
"""The numbers of the leaves that multiply."""

Leaves = Sequence[tuple[Leaf, Sequence[int]]]

_MOST_TERMS = 4096


def terms_of(kernel: Kernel, numbers: Iterator[int] | None = None) -> list[Term]:
    numbers = numbers or count()
    if isinstance(kernel, Restricted):
        return terms_of(kernel.kernel, numbers)
    if not isinstance(kernel, Sum | Product):
        return [(next(numbers),)]
    parts = [terms_of(part, numbers) for part in kernel.parts]
    if isinstance(kernel, Sum):
        return [term for part in parts for term in part]
    if math.prod(map(len, parts)) > _MOST_TERMS:
        raise KernelError(f"Multiplied out, a kernel to fit can have at most {_MOST_TERMS} terms.")
    return [sum(factors, ()) for factors in product(*parts)]


def structure_of(term: Term, leaves: Leaves, columns: Columns) -> Structure:
    """For points that are measured from the columns' origin."""
    factors = (leaves[number][0].on(leaves[number][1]) for number in term)
    kernel = Product.of(*factors)
    kernel = kernel if columns.origin is None else kernel.measured_from(columns.origin)
    return kernel.structure(len(columns))


def is_like_noise(structure: Structure, rows: Array) -> bool:
    """Whether a term gives distinct points independent values of one variance."""
    return not structure.correlated and bool(np.ptp(structure.total(rows, rows)) == 0)


def is_in_span(structure: Structure, rows: Array, basis: Array) -> bool:
    """Whether a term is made of features that a trend with these terms has already."""
    if structure.white or structure.rest or not structure.features:
        return False
    values = structure.features.at(rows)
    return bool((abs(detrended(values, basis)) <= 1e-11 * abs(values).max()).all())


def detrended(values: Array, basis: Array) -> Array:
    """What least squares on the rows of `basis` leaves, along the last axis."""
    values = values - values.mean(axis=-1, keepdims=True)  # a constant is always among them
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

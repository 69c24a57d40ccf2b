"""Very many small integrals at once, each refined until it is accurate.

The Clenshaw-Curtis rule has nodes on a cell's edges. So it cannot miss a narrow peak of a
covariance, as cells are cut where that lies.
"""

from collections.abc import Callable, Iterator
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from covary.errors import KernelError
from covary.inputs.arrays import Array, Index

MOST_AXES = 4

_NODES = 9
_AT_ONCE = 2**15
_TOLERANCES = (1e-11, 1e-8)  # over one input column, and over several
_MOST_CELLS = 200_000  # for each integral


class Cells(NamedTuple):
    """Boxes with corners of shape (axes, cells). Each is a part of its `owner`'s integral."""

    owners: Index
    low: Array
    high: Array

    def take(self, which: Index | slice) -> Cells:
        return Cells(self.owners[which], self.low[:, which], self.high[:, which])


class Nodes(NamedTuple):
    """Arrays with a row for each cell, and an entry for each of its nodes.

    Attributes
    ----------
    values
        Of one or more functions, along a first axis.
    weights
        A probability density. `integrate` multiplies it by the rule's own weights.
    places
        Whatever the functions were called on.
    """

    values: Array
    weights: Array
    places: tuple[Array, ...]


Integrand = Callable[[Index, Array], Nodes]
"""Takes each cell's owner, and coordinates of shape (axes, cells, nodes)."""


def integrate(
    integrand: Integrand, cells: Cells, scales: Array, columns: int
) -> Iterator[tuple[Index, Nodes]]:
    """Yield owners and their weighted nodes. Errors are small beside `scales`, or the values."""
    axes, pending, scales = len(cells.low), [cells], scales.copy()
    grid, weights, tails = _rule(axes)
    tolerance, most = _TOLERANCES[columns > 1], max(8, _AT_ONCE // len(weights))
    used = np.zeros(len(scales), dtype=np.intp)
    while pending:
        if len((cells := pending.pop()).owners) > most:
            pending.append(cells.take(slice(most, None)))
            cells = cells.take(slice(most))
        widths = cells.high - cells.low
        nodes = integrand(cells.owners, cells.low[:, :, None] + widths[:, :, None] * grid[:, None])
        nodes = nodes._replace(weights=nodes.weights * widths.prod(axis=0)[:, None] * weights)
        np.maximum.at(scales, cells.owners, abs(nodes.values).max(axis=(0, 2)))
        table = nodes.values.reshape(len(nodes.values), -1, *[_NODES] * axes)
        errors = np.array([_tail(table, 2 + axis, tails) for axis in range(axes)])
        rough = errors.max(axis=0) * nodes.weights.sum(axis=1) > tolerance * scales[cells.owners]
        if rough.any():
            np.add.at(used, cells.owners[rough], 2)
            if used[cells.owners].max() > _MOST_CELLS:
                raise KernelError(
                    "An average cannot be found accurately, as its kernel or mean varies too "
                    "often within it. Take smaller intervals."
                )
            pending.append(_halves(cells.take(np.flatnonzero(rough)), errors[:, rough].argmax(0)))
            nodes.weights[rough] = 0
        yield cells.owners, nodes


def sums(pieces: Iterator[tuple[Index, Nodes]], functions: int, count: int) -> Array:
    """Each function's integrals, from what `integrate` yields."""
    out = np.zeros((functions, count))
    for owners, nodes in pieces:
        for row, values in zip(out, nodes.values, strict=True):
            np.add.at(row, owners, np.einsum("ck,ck->c", values, nodes.weights))
    return out


def _tail(table: Array, axis: int, tails: Array) -> Array:
    """The size of the last two Chebyshev coefficients along an axis, in each cell."""
    coefficients = abs(np.einsum("...k,tk->t...", np.moveaxis(table, axis, -1), tails))
    return coefficients.reshape(2 * len(table), table.shape[1], -1).max(axis=(0, 2))


def _halves(cells: Cells, axes: Index) -> Cells:
    is_cut, middle = np.arange(len(cells.low))[:, None] == axes, (cells.low + cells.high) / 2
    return Cells(
        np.tile(cells.owners, 2),
        np.hstack([cells.low, np.where(is_cut, middle, cells.low)]),
        np.hstack([np.where(is_cut, middle, cells.high), cells.high]),
    )


@cache
def _rule(axes: int) -> tuple[Array, Array, Array]:
    """Nodes in the unit cube, their weights, and the rows that give those last coefficients."""
    x = np.sin(np.linspace(-np.pi / 2, np.pi / 2, _NODES))
    to_series = np.linalg.inv(np.polynomial.chebyshev.chebvander(x, _NODES - 1))
    weights = np.array([0 if k % 2 else 1 / (1 - k * k) for k in range(_NODES)]) @ to_series
    grid = np.array(np.meshgrid(*[(x + 1) / 2] * axes, indexing="ij")).reshape(axes, -1)
    return grid, reduce(np.multiply.outer, [weights] * axes).ravel(), to_series[-2:]

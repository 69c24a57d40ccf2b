"""Points that are every combination of some values in each column."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covary.inputs.arrays import EPSILON, Array, Index
from covary.runtime.memory import require_memory

_SPARSEST = 16  # a lattice with more cells than this for each point is not worth filling


@dataclass(frozen=True, eq=False)
class Lattice:
    """The last column runs fastest."""

    axes: tuple[Array, ...]

    def __len__(self) -> int:
        return math.prod(self.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @cached_property
    def rows(self) -> Array:
        require_memory(
            8 * len(self) * len(self.axes), f"Listing {len(self):,} points", "Take fewer."
        )
        rows = np.empty((*self.shape, len(self.axes)))
        for column, axis in enumerate(np.ix_(*self.axes)):
            rows[..., column] = axis
        return rows.reshape(len(self), -1)

    @cached_property
    def steps(self) -> tuple[float, ...] | None:
        """Of each sorted axis, if all are evenly spaced to rounding."""
        steps = []
        for axis in self.axes:
            step = float(axis[-1] - axis[0]) / (len(axis) - 1) if len(axis) > 1 else 1.0
            tolerance = rounding(axis, step)
            if abs(axis[len(axis) // 2] - axis[0] - len(axis) // 2 * step) > tolerance:
                return None  # which spares uneven times the whole test
            if abs(axis - axis[0] - np.arange(len(axis)) * step).max() > tolerance:
                return None
            steps.append(step)
        return tuple(steps)

    def line(self, column: int) -> Array:
        """Points that run along one axis."""
        points = np.tile([axis[0] for axis in self.axes], (self.shape[column], 1))
        points[:, column] = self.axes[column]
        return points


def rounding(axis: Array, step: float) -> float:
    """How far evenly spaced values may be from their places. Coarse rounding makes them uneven."""
    absolute = 2 * EPSILON * max(abs(axis[0]), abs(axis[-1]))
    return float(max(8 * EPSILON * (axis[-1] - axis[0]), min(absolute, 1e-5 * step)))


def rows_of(points: Array | Lattice) -> Array:
    return points.rows if isinstance(points, Lattice) else points


def columns_in(points: Array | Lattice) -> int:
    return len(points.axes) if isinstance(points, Lattice) else points.shape[1]


def lattice_in(points: Array | Lattice) -> Lattice | None:
    """The lattice that sorted, distinct points are, if they are one."""
    if isinstance(points, Lattice):
        return points
    if points.shape[1] == 1:
        return Lattice((points[:, 0],))
    axes, block = [], len(points)
    for number, column in enumerate(points.T):
        run = int(column[:block].searchsorted(column[0], side="right"))
        if not run or block % run:
            return None
        if run < block and (points[run] != points[0])[number + 1 :].any():
            return None  # which spares scattered points the whole test
        table = column.reshape(-1, block // run, run)
        if (table != table[:1, :, :1]).any() or (np.diff(table[0, :, 0]) <= 0).any():
            return None
        axes.append(table[0, :, 0])
        block = run
    return Lattice(tuple(axes))


class EnclosingGrid(NamedTuple):
    """A lattice, and each point's cell in it, or -1 for a stray. None if they are the lattice."""

    lattice: Lattice
    cells: Index | None = None


def enclosing_grid(
    points: Array | Lattice, core: Array | Lattice | None = None
) -> EnclosingGrid | None:
    """A lattice that holds all of the `core` points, or all of the points if there is none.

    It is evenly spaced if that can be, and then it reaches as far as the other points.
    """
    whole = lattice_in(points)
    if whole and whole.steps:
        return EnclosingGrid(whole)
    for held in (points, core):
        if held is None or (held is points and whole and len(whole.axes) > 1):
            continue
        inner_lattice = lattice_in(held)
        axes = (
            inner_lattice.axes
            if inner_lattice
            else [np.unique(column) for column in rows_of(held).T]
        )
        filled = [_evenly_through(axis, _SPARSEST * len(held)) for axis in axes]
        if all(len(axis) for axis in filled) and math.prod(map(len, filled)) <= _SPARSEST * len(
            held
        ):
            return _placed(rows_of(points), Lattice(tuple(filled)))
    if whole:
        return EnclosingGrid(whole)
    inner_lattice = None if core is None else lattice_in(core)
    return _placed(rows_of(points), inner_lattice) if inner_lattice else None


def _evenly_through(axis: Array, most: int) -> Array:
    """Evenly spaced values that include these, or none."""
    if len(axis) == 1:
        return axis
    count = round((axis[-1] - axis[0]) / np.diff(axis).min()) + 1
    if count > most:
        return axis[:0]
    even, step = np.linspace(axis[0], axis[-1], count, retstep=True)
    nearest = even[np.rint((axis - axis[0]) / step).astype(np.intp)]
    return even if abs(axis - nearest).max() <= rounding(axis, float(step)) else axis[:0]


def _placed(points: Array, lattice: Lattice) -> EnclosingGrid:
    places, is_off_grid = [], np.zeros(len(points), dtype=bool)
    for axis, column, step in zip(
        lattice.axes, points.T, lattice.steps or [0.0] * points.shape[1], strict=True
    ):
        places.append(np.searchsorted((axis[1:] + axis[:-1]) / 2, column))
        is_off_grid |= abs(axis[places[-1]] - column) > (rounding(axis, step) if step else 0)
    return EnclosingGrid(
        lattice, np.where(is_off_grid, -1, np.ravel_multi_index(places, lattice.shape))
    )

"""Points that are every combination of some values in each column, and the users' `Grid`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.caching import cached_property
from covary.errors import InputError
from covary.frames import Axis, as_array, name_of
from covary.inputs import EPSILON, Array, Index
from covary.memory import require_memory
from covary.points import Columns, Points, Readings, as_points
from covary.readings import VALUE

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
    own = 2 * EPSILON * max(abs(axis[0]), abs(axis[-1]))
    return float(max(8 * EPSILON * (axis[-1] - axis[0]), min(own, 1e-5 * step)))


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


class Cover(NamedTuple):
    """A lattice, and each point's cell in it, or -1 for a stray. None if they are the lattice."""

    lattice: Lattice
    cells: Index | None = None


def cover_of(points: Array | Lattice, core: Array | Lattice | None = None) -> Cover | None:
    """A lattice that holds all of the `core` points, or all of the points if there is none.

    It is evenly spaced if that can be, and then it reaches as far as the other points.
    """
    whole = lattice_in(points)
    if whole and whole.steps:
        return Cover(whole)
    for held in (points, core):
        if held is None or (held is points and whole and len(whole.axes) > 1):
            continue
        own = lattice_in(held)
        axes = own.axes if own else [np.unique(column) for column in rows_of(held).T]
        filled = [_evenly_through(axis, _SPARSEST * len(held)) for axis in axes]
        if all(len(axis) for axis in filled) and math.prod(map(len, filled)) <= _SPARSEST * len(
            held
        ):
            return _placed(rows_of(points), Lattice(tuple(filled)))
    if whole:
        return Cover(whole)
    own = None if core is None else lattice_in(core)
    return _placed(rows_of(points), own) if own else None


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


def _placed(points: Array, lattice: Lattice) -> Cover:
    places, is_stray = [], np.zeros(len(points), dtype=bool)
    for axis, column, step in zip(
        lattice.axes, points.T, lattice.steps or [0.0] * points.shape[1], strict=True
    ):
        places.append(np.searchsorted((axis[1:] + axis[:-1]) / 2, column))
        is_stray |= abs(axis[places[-1]] - column) > (rounding(axis, step) if step else 0)
    return Cover(lattice, np.where(is_stray, -1, np.ravel_multi_index(places, lattice.shape)))


def flattened(values: Any, shape: tuple[int, ...]) -> Any:
    """Values whose last axes have a grid's shape, with those made one. Others pass through."""
    if values is None or len(shape) == 1:
        return values
    array = as_array(values, "y")
    if array.shape[-len(shape) :] == shape:
        return array.reshape(*array.shape[: -len(shape)], math.prod(shape))
    if array.ndim >= len(shape) and array.shape[-1] != math.prod(shape):
        raise InputError(
            f"Values at these points have shape {shape}, in that order; got {array.shape}."
        )
    return array


class Grid:
    """Every combination of the values of some axes. Values on it have its `shape`.

    Examples
    --------
    >>> import covary as cv
    >>> sheet = cv.GP(cv.Wiener().on(0) * cv.Wiener().on(1))
    >>> sheet(cv.Grid([1, 2], [1, 2, 3])).var
    array([[1., 2., 3.],
           [2., 4., 6.]])
    """

    def __init__(self, *axes: ArrayLike) -> None:
        if not axes:
            raise InputError("A Grid needs at least one axis, as in Grid(x_values, y_values).")
        self._axes = [
            as_points(axis, f"Axis {number} of the Grid") for number, axis in enumerate(axes)
        ]
        if any(len(axis.columns) > 1 for axis in self._axes):
            raise InputError("Each axis of a Grid is one list of values, not a mesh of them.")
        origins = [axis.columns.origin for axis in self._axes]
        origin = np.concatenate([[0.0] if each is None else each for each in origins])
        dated = tuple(axis.columns.dated[0] for axis in self._axes)
        zone = next(filter(None, (axis.columns.zone for axis in self._axes)), None)
        names = tuple(map(name_of, axes))
        self.columns = Columns(
            dated,
            names if len(set(names) - {None}) == len(axes) > 1 else None,
            None if all(each is None for each in origins) else origin,
            zone,
        )

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"<Grid of {' x '.join(map(str, self.shape))} points>"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self._axes)

    @property
    def axes(self) -> tuple[NDArray[Any], ...]:
        """Each as floats or dates."""
        return tuple(axis.column(0) for axis in self._axes)

    @property
    def labelled(self) -> tuple[Axis, ...]:
        """What labelled values are paired with."""
        return tuple(axis.axes[0] for axis in self._axes)

    def part(self, spans: Sequence[slice]) -> "Grid":
        """With a span of each axis."""
        grid = self._with(self.columns)
        pairs = zip(self._axes, spans, strict=True)
        grid._axes = [axis.take(np.arange(len(axis))[span]) for axis, span in pairs]
        return grid

    @cached_property
    def points(self) -> Points:
        """One row a point."""
        return self._combined(lambda columns: Lattice(tuple(columns)).rows)

    @property
    def outline(self) -> Points:
        """A few points that have every value of each axis."""
        rows = np.arange(max(self.shape))
        return self._combined(lambda columns: np.column_stack([c[rows % len(c)] for c in columns]))

    @property
    def lattice(self) -> Lattice:
        """Measured from the columns' origin."""
        outline = self.outline.from_origin
        return Lattice(tuple(outline[:count, j].copy() for j, count in enumerate(self.shape)))

    def matched_to(self, other: Columns, name: str, others: str) -> "Grid | Points":
        """In another's columns. Axes go by name if they have any of its names, else by position."""
        names, wanted = self.columns.names or (), other.names or ()
        if set(names) & set(wanted) and names != wanted:
            return self.shaped_points.matched_to(other, name, others)
        unnamed = self._with(replace(self.columns, names=None))
        return self._with(unnamed.outline.matched_to(other, name, others).columns)

    @property
    def shaped_points(self) -> Points:
        """One row a point, where values still have the grid's shape and labels."""
        readings = Readings((VALUE,), np.zeros(len(self.points), np.intp), None, self.shape)
        return replace(self.points, readings=readings, labelled=self.labelled)

    def _with(self, columns: Columns) -> "Grid":
        grid = object.__new__(Grid)
        grid._axes, grid.columns = self._axes, columns
        return grid

    def _combined(self, combine: Any) -> Points:
        values, remainder = combine([axis.values[:, 0] for axis in self._axes]), None
        if any(axis.remainder is not None for axis in self._axes):
            parts = [
                np.zeros(len(a)) if a.remainder is None else a.remainder[:, 0] for a in self._axes
            ]
            remainder = combine(parts)
        return Points(values, remainder, self.columns, len(self._axes) == 1)

"""The users' `Grid`: every combination of some axes, whose points are listed only on demand."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.errors import InputError
from covary.inputs.coercion import as_points
from covary.inputs.frames import Axis, as_array, for_users, name_of
from covary.inputs.functionals import VALUE
from covary.inputs.lattice import Lattice
from covary.inputs.points import Columns, LazyPoints, Points, RowFunctionals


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


class Grid(LazyPoints):
    """A rectilinear grid of input points: the Cartesian product of some axes.

    Use it wherever `x` goes. Values on it are arrays of its `shape`, indexed as by
    ``numpy.meshgrid(*axes, indexing="ij")``. Its points are listed only when they are needed.

    Parameters
    ----------
    *axes
        For each input column, a one-dimensional array of numbers or dates.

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
        """The length of each axis."""
        return tuple(len(axis) for axis in self._axes)

    @property
    def axes(self) -> tuple[NDArray[Any], ...]:
        """The coordinates along each axis, as floats or dates."""
        return tuple(for_users(axis.column(0)) for axis in self._axes)

    @property
    def labelled(self) -> tuple[Axis, ...]:
        """What labelled values are paired with."""
        return tuple(axis.axes[0] for axis in self._axes)

    def part(self, spans: Sequence[slice]) -> Grid:
        """Take a rectangular part of the grid.

        Parameters
        ----------
        spans
            One slice for each axis.

        Returns
        -------
        Grid
            The product of the sliced axes.

        Examples
        --------
        >>> import covary as cv
        >>> cv.Grid(range(4), range(5)).part([slice(2), slice(1, 4)]).shape
        (2, 3)
        """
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

    def matched_to(self, other: Columns, name: str, others: str) -> Grid | Points:
        """In another's columns. Axes go by name if they have any of its names, else by position."""
        names, wanted = self.columns.names or (), other.names or ()
        if set(names) & set(wanted) and names != wanted:
            return self.shaped_points.matched_to(other, name, others)
        unnamed = self._with(replace(self.columns, names=None))
        return self._with(unnamed.outline.matched_to(other, name, others).columns)

    @property
    def shaped_points(self) -> Points:
        """One row a point, where values still have the grid's shape and labels."""
        row_functionals = RowFunctionals(
            (VALUE,), np.zeros(len(self.points), np.intp), None, self.shape
        )
        return replace(self.points, row_functionals=row_functionals, labelled=self.labelled)

    def _with(self, columns: Columns) -> Grid:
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

"""Points once they have been read: their values, their columns, and what each row reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary.errors import InputError
from covary.inputs.arrays import Array, Index
from covary.inputs.frames import Axis, for_users, with_zone
from covary.inputs.functionals import Functional, ObservationOperator

_of_values = cache(ObservationOperator)


@dataclass(frozen=True, eq=False)
class Columns:
    """What the columns of some points are. Points that are used together must agree on it.

    Attributes
    ----------
    dated
        Whether each column holds dates.
    names
        If they came from a data frame.
    origin
        A point near the data in the columns that have more digits than a float, and 0 in the
        others. None if there is no such column.
    zone
        The time zone that any dates came in. They are held in UTC.
    """

    dated: tuple[bool, ...]
    names: tuple[Any, ...] | None
    origin: Array | None
    zone: str | None = None

    def __len__(self) -> int:
        return len(self.dated)


@dataclass(frozen=True, eq=False)
class RowFunctionals:
    """What each of some points reads of a process.

    Attributes
    ----------
    kinds, numbers
        The different ones, and each row's place among those.
    corners
        The lower and the upper, if any is a box. The points are then their middles.
    shape, parts
        Of the values as users give them: all together, and in any parts that they came in.
    part_axes
        The `axes` of each part.
    """

    functionals: tuple[Functional, ...]
    numbers: Index
    corners: tuple[Points, Points] | None
    shape: tuple[int, ...]
    parts: tuple[tuple[int, ...], ...] = ()
    part_axes: tuple[tuple[Axis, ...], ...] = ()


@dataclass(frozen=True, eq=False)
class Points:
    """Inputs as an (n, d) float64 array.

    Dates and nanosecond stamps have more digits than that. `values + remainder` keeps them all, so
    that differences stay exact if they are taken from the columns' origin.
    """

    values: Array
    remainder: Array | None
    columns: Columns
    flat: bool
    row_functionals: RowFunctionals | None = None
    labelled: tuple[Axis, ...] = ()
    """What is known of the rows, or of each axis of the grid that they came from."""

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<{len(self):,} {'observations' if self.row_functionals else 'points'}>"

    @property
    def shape(self) -> tuple[int, ...]:
        """Of their values."""
        return self.row_functionals.shape if self.row_functionals else (len(self),)

    @property
    def axes(self) -> tuple[Axis, ...]:
        """What labelled values are paired with. Any axis for outputs or a gradient follows."""
        return self.labelled or (Axis(points=() if self.row_functionals else (self,)),)

    @property
    def operator(self) -> ObservationOperator:
        if self.row_functionals:
            return ObservationOperator(len(self.columns), self.row_functionals.functionals)
        return _of_values(self.values.shape[1])

    @property
    def functional_numbers(self) -> Index:
        return (
            self.row_functionals.numbers if self.row_functionals else np.zeros(len(self), np.intp)
        )

    @property
    def plain(self) -> Points:
        return replace(self, row_functionals=None) if self.row_functionals else self

    @property
    def corners(self) -> tuple[Points, Points]:
        """The lower and the upper. A point is both of its own."""
        lower, upper = (self.row_functionals and self.row_functionals.corners) or (self.plain,) * 2
        return replace(lower, columns=self.columns), replace(upper, columns=self.columns)

    @cached_property
    def rows(self) -> Array:
        """In the columns of their `operator`, measured from the origin."""
        if not self.row_functionals:
            return self.from_origin
        lower, upper = (corner.from_origin for corner in self.corners)
        return self.operator.rows(upper, lower, self.row_functionals.numbers)

    def with_functionals(self, functionals: Sequence[Functional], numbers: Index) -> Points:
        """Each row gets the functional of its number. Only those in use are kept, once each."""
        assert self.row_functionals
        used = np.bincount(numbers, minlength=len(functionals)) > 0
        places = {
            functional: None
            for functional, is_used in zip(functionals, used, strict=True)
            if is_used
        }
        table = {functional: place for place, functional in enumerate(places)}
        numbers = np.array([table.get(functional, 0) for functional in functionals], np.intp)[
            numbers
        ]
        return replace(
            self,
            row_functionals=replace(
                self.row_functionals, functionals=tuple(table), numbers=numbers
            ),
        )

    @property
    def as_given(self) -> Array:
        """The values, with shape (n,) if that is how they came."""
        return self.values[:, 0] if self.flat else self.values

    @property
    def labels(self) -> NDArray[Any]:
        """The same, but dates are dates again, to the microsecond."""
        if not all(self.columns.dated) or self.remainder is None:
            return self.as_given
        dates = as_dates(self.values, self.remainder).reshape(self.as_given.shape)
        return for_users(with_zone(dates, self.columns.zone))

    @cached_property
    def from_origin(self) -> Array:
        """The values measured from the columns' origin, if they have one."""
        if self.columns.origin is None:
            return self.values
        shifted = self.values - self.columns.origin
        return shifted if self.remainder is None else shifted + self.remainder

    def column(self, number: int) -> NDArray[Any]:
        """One column, as dates or long integers if that is what it held."""
        values = self.values[:, number]
        if self.columns.dated[number]:
            dates = as_dates(values, 0.0 if self.remainder is None else self.remainder[:, number])
            return with_zone(dates, self.columns.zone)
        if self.remainder is not None and 2**53 <= abs(values).max() < 2**63:
            return values.astype(np.int64) + self.remainder[:, number].astype(np.int64)
        return values

    def like(self, values: Array) -> Points:
        """Other points in the same columns."""
        return replace(self, values=values, remainder=None, row_functionals=None, labelled=())

    def take(self, rows: NDArray[Any]) -> Points:
        remainder = None if self.remainder is None else self.remainder[rows]
        taken = replace(self, values=self.values[rows], remainder=remainder, labelled=())
        if not (functionals_of_rows := self.row_functionals):
            return taken
        corners = functionals_of_rows.corners and (
            functionals_of_rows.corners[0].take(rows),
            functionals_of_rows.corners[1].take(rows),
        )
        row_functionals = RowFunctionals(
            functionals_of_rows.functionals,
            functionals_of_rows.numbers[rows],
            corners,
            (len(taken),),
        )
        return replace(taken, row_functionals=row_functionals).with_functionals(
            functionals_of_rows.functionals, row_functionals.numbers
        )

    def near_origin(self) -> Points:
        """With an origin in each column that is so far from 0 that subtracting it is exact."""
        first, old = self.values[0], self.columns.origin
        lower, upper = self.corners
        spans = upper.values.max(axis=0) - lower.values.min(axis=0)
        origin = np.where(abs(first) > 2 * spans, first, 0.0)
        if not origin.any():
            return self
        origin = origin if old is None else np.where(old != 0, old, origin)
        return replace(self, columns=replace(self.columns, origin=origin))

    def matched_to(self, other: Columns, name: str, others: str) -> Points:
        """These points in another's columns. Named columns are put in its order."""
        if len(self.columns) != len(other):
            raise InputError(
                f"{name} has shape {self.as_given.shape}, but {others} have {len(other)} input "
                f"columns. Give shape (n, {len(other)}), with one row a point."
            )
        names, order = self.columns.names, list(range(len(other)))
        if names and other.names and names != other.names and len(other) > 1:
            if set(names) != set(other.names) or len(set(names)) < len(names):
                raise InputError(
                    f"{name} has the columns {list(names)}, but {others} have {list(other.names)}. "
                    "Rename them, or give an array to match columns by position."
                )
            order = [names.index(label) for label in other.names]
        for column, dated in zip(order, other.dated, strict=True):
            if self.columns.dated[column] != dated:
                mine, theirs = ("numbers", "dates") if dated else ("dates", "numbers")
                raise InputError(
                    f"{name} holds {mine} in column {column}, but {others} hold {theirs}. "
                    f"Give {theirs}."
                )
        if any(other.dated) and bool(self.columns.zone) != bool(other.zone):
            raise InputError(
                f"The times of {others} have a zone, and those of {name} have none. Add one."
                if other.zone
                else f"The times of {name} have a zone, and those of {others} have none. Drop it."
            )
        if order == sorted(order):
            return replace(self, columns=other)
        return self._reordered(order, other)

    def _reordered(self, order: list[int], columns: Columns) -> Points:
        remainder = None if self.remainder is None else self.remainder[:, order]
        reordered = self.row_functionals
        if reordered:
            corners = reordered.corners
            reordered = replace(
                reordered,
                functionals=tuple(each.reordered(order) for each in reordered.functionals),
                corners=corners
                and (corners[0]._reordered(order, columns), corners[1]._reordered(order, columns)),
            )
        values = np.ascontiguousarray(self.values[:, order])
        return Points(values, remainder, columns, self.flat, reordered, self.labelled)


def stacked(parts: Sequence[Points]) -> Points:
    """Points in the same columns, end to end."""
    remainder = None
    if any(part.remainder is not None for part in parts):
        lost = [0 * part.values if part.remainder is None else part.remainder for part in parts]
        remainder = np.concatenate(lost)
    values = np.concatenate([part.values for part in parts])
    whole = Points(values, remainder, parts[0].columns, parts[0].flat)
    if not any(part.row_functionals for part in parts):
        return whole
    corners = None
    if any(part.operator.has_boxes for part in parts):
        corners = stacked([p.corners[0] for p in parts]), stacked([p.corners[1] for p in parts])
    firsts = np.cumsum([0, *(len(part.operator.functionals) for part in parts)])
    numbers = np.concatenate(
        [p.functional_numbers + n for p, n in zip(parts, firsts, strict=False)]
    )
    shapes, axes = zip(*((part.shape, part.axes) for part in parts), strict=True)
    row_functionals = RowFunctionals((), numbers, corners, (len(whole),), shapes, axes)
    functionals = [functional for part in parts for functional in part.operator.functionals]
    return replace(whole, row_functionals=row_functionals).with_functionals(functionals, numbers)


def as_dates(days: Array | float, remainder: Array | float = 0.0) -> NDArray[np.datetime64]:
    whole = np.floor(days)
    microseconds = np.rint((days - whole + remainder) * 86_400e6)
    return whole.astype("datetime64[D]") + microseconds.astype("timedelta64[us]")


class LazyPoints:
    """Inputs, such as a `Grid`, that list their points only when those are asked for."""

    @cached_property
    def points(self) -> Points:
        raise NotImplementedError

"""The one coercion of users' input points: numbers, dates or durations, in one or more columns."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.errors import InputError
from covary.inputs import Array, Index, as_array, as_floats
from covary.readings import VALUE, Kind, Scheme
from covary.threads import in_bands

if TYPE_CHECKING:
    from covary.lattice import Grid

_DAY = np.timedelta64(1, "D")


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
    """

    dated: tuple[bool, ...]
    names: tuple[Any, ...] | None
    origin: Array | None

    def __len__(self) -> int:
        return len(self.dated)


@dataclass(frozen=True, eq=False)
class Readings:
    """What each of some points reads of a process.

    Attributes
    ----------
    kinds, numbers
        The different ones, and each row's place among those.
    corners
        The lower and the upper, if any is a box. The points are then their middles.
    shape, parts
        Of the values as users give them: all together, and in any parts that they came in.
    """

    kinds: tuple[Kind, ...]
    numbers: Index
    corners: "tuple[Points, Points] | None"
    shape: tuple[int, ...]
    parts: tuple[tuple[int, ...], ...] = ()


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
    readings: Readings | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<{len(self):,} {'readings' if self.readings else 'points'}>"

    @property
    def shape(self) -> tuple[int, ...]:
        """Of their values."""
        return self.readings.shape if self.readings else (len(self),)

    @property
    def scheme(self) -> Scheme:
        return Scheme(len(self.columns), self.readings.kinds if self.readings else (VALUE,))

    @property
    def kind_numbers(self) -> Index:
        return self.readings.numbers if self.readings else np.zeros(len(self), np.intp)

    @property
    def plain(self) -> "Points":
        return replace(self, readings=None) if self.readings else self

    @property
    def corners(self) -> "tuple[Points, Points]":
        """The lower and the upper. A point is both of its own."""
        lower, upper = (self.readings and self.readings.corners) or (self.plain,) * 2
        return replace(lower, columns=self.columns), replace(upper, columns=self.columns)

    @cached_property
    def rows(self) -> Array:
        """In the columns of their `scheme`, measured from the origin."""
        if not self.readings:
            return self.from_origin
        lower, upper = (corner.from_origin for corner in self.corners)
        return self.scheme.rows(upper, lower, self.readings.numbers)

    def with_kinds(self, kinds: Sequence[Kind], numbers: Index) -> "Points":
        """Each row gets the kind of its number. Only those in use are kept, once each."""
        assert self.readings
        used = np.bincount(numbers, minlength=len(kinds)) > 0
        places = {kind: None for kind, is_used in zip(kinds, used, strict=True) if is_used}
        table = {kind: place for place, kind in enumerate(places)}
        numbers = np.array([table.get(kind, 0) for kind in kinds], np.intp)[numbers]
        return replace(self, readings=replace(self.readings, kinds=tuple(table), numbers=numbers))

    @property
    def as_given(self) -> Array:
        """The values, with shape (n,) if that is how they came."""
        return self.values[:, 0] if self.flat else self.values

    @property
    def labels(self) -> NDArray[Any]:
        """The same, but dates are dates again, to the microsecond."""
        if not all(self.columns.dated) or self.remainder is None:
            return self.as_given
        return as_dates(self.values, self.remainder).reshape(self.as_given.shape)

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
            return as_dates(values, 0.0 if self.remainder is None else self.remainder[:, number])
        if self.remainder is not None and 2**53 <= abs(values).max() < 2**63:
            return values.astype(np.int64) + self.remainder[:, number].astype(np.int64)
        return values

    def like(self, values: Array) -> "Points":
        """Other points in the same columns."""
        return replace(self, values=values, remainder=None, readings=None)

    def take(self, rows: NDArray[Any]) -> "Points":
        remainder = None if self.remainder is None else self.remainder[rows]
        taken = replace(self, values=self.values[rows], remainder=remainder)
        if not (own := self.readings):
            return taken
        corners = own.corners and (own.corners[0].take(rows), own.corners[1].take(rows))
        readings = Readings(own.kinds, own.numbers[rows], corners, (len(taken),))
        return replace(taken, readings=readings).with_kinds(own.kinds, readings.numbers)

    def near_origin(self) -> "Points":
        """With an origin in each column that is so far from 0 that subtracting it is exact."""
        first, old = self.values[0], self.columns.origin
        lower, upper = self.corners
        spans = upper.values.max(axis=0) - lower.values.min(axis=0)
        origin = np.where(abs(first) > 2 * spans, first, 0.0)
        if not origin.any():
            return self
        origin = origin if old is None else np.where(old != 0, old, origin)
        return replace(self, columns=replace(self.columns, origin=origin))

    def matched_to(self, other: Columns, name: str, others: str) -> "Points":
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
                own, theirs = ("numbers", "dates") if dated else ("dates", "numbers")
                raise InputError(
                    f"{name} holds {own} in column {column}, but {others} hold {theirs}. "
                    f"Give {theirs}."
                )
        if order == sorted(order):
            return replace(self, columns=other)
        return self._reordered(order, other)

    def _reordered(self, order: list[int], columns: Columns) -> "Points":
        remainder, own = None if self.remainder is None else self.remainder[:, order], self.readings
        if own:
            corners = own.corners and tuple(c._reordered(order, columns) for c in own.corners)
            own = replace(own, kinds=tuple(k.reordered(order) for k in own.kinds), corners=corners)  # type: ignore[arg-type]
        values = np.ascontiguousarray(self.values[:, order])
        return Points(values, remainder, columns, self.flat, own)


def stacked(parts: Sequence[Points]) -> Points:
    """Points in the same columns, end to end."""
    remainder = None
    if any(part.remainder is not None for part in parts):
        lost = [0 * part.values if part.remainder is None else part.remainder for part in parts]
        remainder = np.concatenate(lost)
    values = np.concatenate([part.values for part in parts])
    whole = Points(values, remainder, parts[0].columns, parts[0].flat)
    if not any(part.readings for part in parts):
        return whole
    corners = None
    if any(part.scheme.has_boxes for part in parts):
        corners = stacked([p.corners[0] for p in parts]), stacked([p.corners[1] for p in parts])
    firsts = np.cumsum([0, *(len(part.scheme.kinds) for part in parts)])
    numbers = np.concatenate([p.kind_numbers + n for p, n in zip(parts, firsts, strict=False)])
    readings = Readings((), numbers, corners, (len(whole),), tuple(part.shape for part in parts))
    kinds = [kind for part in parts for kind in part.scheme.kinds]
    return replace(whole, readings=readings).with_kinds(kinds, numbers)


Inputs = ArrayLike | Points | Mapping[Any, ArrayLike]
"""Points as users give them. A mapping holds named columns."""


def as_points(x: "Inputs | Grid", name: str = "x") -> Points:
    """Read shape (n,) or (n, d): numbers, or dates and durations, which count in days."""
    if isinstance(x, Points):
        return x
    if hasattr(x, "lattice"):  # a Grid, which is built on this module
        return x.points  # type: ignore[union-attr]
    is_plain = type(x) is np.ndarray and x.dtype == float and x.size and 0 < x.ndim < 3
    if is_plain and (copied := _finite_copy(x.reshape(len(x), -1))) is not None:  # type: ignore[union-attr,arg-type]
        return Points(copied, None, Columns((False,) * copied.shape[1], None, None), x.ndim == 1)  # type: ignore[union-attr]
    arrays, names, flat = _as_columns(x, name)
    arrays = [_gather_times(array) if array.dtype == object else array for array in arrays]
    values = np.empty((len(arrays[0]), len(arrays)))
    lost = [_convert(array, out, name) for array, out in zip(arrays, values.T, strict=True)]
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values).all(axis=1)))
        what = "NaN" if np.isnan(values[row]).any() else "infinity"
        raise InputError(
            f"{name} contains {what} (a non-finite value) in row {row}. "
            "Every point needs a location: drop that row or fill it in."
        )
    values.flags.writeable = False
    remainder = origin = None
    if any(long := [digits is not None for digits in lost]):
        remainder = np.column_stack([np.zeros(len(values)) if r is None else r for r in lost])
        origin = np.where(long, values[0], 0.0)
    dated = tuple(array.dtype.kind == "M" for array in arrays)
    return Points(values, remainder, Columns(dated, names, origin), flat)


def _finite_copy(table: Array) -> Array | None:
    out = np.empty(table.shape)

    def copy(rows: slice) -> bool:
        out[rows] = table[rows]
        return bool(np.isfinite(out[rows]).all())

    is_finite = all(in_bands(copy, len(table), table.shape[1]))
    out.flags.writeable = False
    return out if is_finite else None


def as_dates(days: Array | float, remainder: Array | float = 0.0) -> NDArray[np.datetime64]:
    whole = np.floor(days)
    microseconds = np.rint((days - whole + remainder) * 86_400e6)
    return whole.astype("datetime64[D]") + microseconds.astype("timedelta64[us]")


def _as_columns(x: Any, name: str) -> tuple[list[NDArray[Any]], tuple[Any, ...] | None, bool]:
    """Each column in its own type, their names, and whether there was no second axis."""
    if isinstance(x, Mapping):
        columns = [as_array(column, name) for column in x.values()]
        shapes = {column.shape for column in columns}
        if len(shapes) != 1 or columns[0].ndim != 1 or not columns[0].size:
            raise InputError(
                f"{name} has columns of shapes {sorted(shapes)}. Give each shape (n,)."
            )
        return columns, tuple(x), False
    is_frame = hasattr(x, "iloc") and x.ndim == 2
    table = x if is_frame else np.atleast_1d(as_array(x, name))
    if table.ndim > 2 or table.size == 0:
        raise InputError(
            f"{name} has shape {table.shape}. Give one row a point, with shape (n,) or (n, d), "
            "and at least one point."
        )
    if is_frame:
        return [as_array(column, name) for _, column in x.items()], tuple(x.columns), False
    return list(table.reshape(len(table), -1).T), None, table.ndim == 1


def _convert(column: NDArray[Any], out: Array, name: str) -> Array | None:
    """Round a column into `out`. Return what that lost, if its type has digits to lose."""
    if column.dtype.kind in "Mm":
        elapsed = column - np.datetime64("1970-01-01") if column.dtype.kind == "M" else column
        if np.datetime_data(elapsed.dtype)[0] in ("Y", "M"):
            raise InputError(f"{name} counts months or years, which vary in length. Give days.")
        with np.errstate(invalid="ignore"):
            days, rest = np.divmod(elapsed, _DAY)
        out[:] = days + rest / _DAY
        return (days - out) + rest / _DAY
    try:
        out[:] = as_floats(column, name)
    except InputError as error:
        hint = "If they are dates, convert them first, as with pandas.to_datetime."
        raise InputError(f"{error} {hint}" if column.dtype.kind in "OSTU" else str(error)) from None
    if column.dtype.kind in "iu" and np.abs(out).max() >= 2**53:
        low = column % 2048  # what is left has at most 53 significant bits
        return ((column - low) - out) + low
    return None


def _gather_times(column: NDArray[Any]) -> NDArray[Any]:
    """Turn Python's dates or durations into NumPy's. Anything else passes through."""
    kinds = {type(item) for item in column if item is not None}
    if kinds and all(issubclass(kind, datetime.timedelta) for kind in kinds):
        return np.array(column.tolist(), dtype="timedelta64[us]")
    if not kinds or not all(issubclass(kind, datetime.date) for kind in kinds):
        return column
    stamps = [
        item.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(item, "tzinfo", 0) else item
        for item in column
    ]
    return np.array(stamps, dtype="datetime64[us]")

"""The one coercion of users' input points: numbers, dates or durations, in one or more columns."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.errors import InputError
from covary.inputs import Array, as_array, as_floats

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
class Points:
    """Inputs as an (n, d) float64 array.

    Dates and nanosecond stamps have more digits than that. `values + remainder` keeps them all, so
    that differences stay exact if they are taken from the columns' origin.
    """

    values: Array
    remainder: Array | None
    columns: Columns
    flat: bool

    def __len__(self) -> int:
        return len(self.values)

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
        return replace(self, values=values, remainder=None)

    def take(self, rows: NDArray[Any]) -> "Points":
        remainder = None if self.remainder is None else self.remainder[rows]
        return replace(self, values=self.values[rows], remainder=remainder)

    def near_origin(self) -> "Points":
        """With an origin in each column that is so far from 0 that subtracting it is exact."""
        first, old = self.values[0], self.columns.origin
        origin = np.where(abs(first) > 2 * np.ptp(self.values, axis=0), first, 0.0)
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
        remainder = None if self.remainder is None else self.remainder[:, order]
        return Points(np.ascontiguousarray(self.values[:, order]), remainder, other, self.flat)


Inputs = ArrayLike | Points | Mapping[Any, ArrayLike]
"""Points as users give them. A mapping holds named columns."""


def as_points(x: Inputs, name: str = "x") -> Points:
    """Read shape (n,) or (n, d): numbers, or dates and durations, which count in days."""
    if isinstance(x, Points):
        return x
    if hasattr(x, "lattice"):  # a Grid, which is built on this module
        return x.points  # type: ignore[union-attr]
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

"""The one coercion of users' input points: numbers, dates or durations, in one or more columns."""

import datetime
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.errors import InputError
from covary.inputs import Array, as_array, as_floats, index_of, require_aligned
from covary.points.records import Columns, Points
from covary.threads import in_bands

if TYPE_CHECKING:
    from covary.lattice import Grid

_DAY = np.timedelta64(1, "D")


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
    given = [column for _, column in x.items()] if names else [x]  # type: ignore[union-attr]
    zoned, index = any(map(_is_zoned, given + arrays)), index_of(x)
    require_aligned(index, x, f"a column of {name}")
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
    return Points(values, remainder, Columns(dated, names, origin, zoned), flat, index=index)


def _finite_copy(table: Array) -> Array | None:
    out = np.empty(table.shape)

    def copy(rows: slice) -> bool:
        out[rows] = table[rows]
        return bool(np.isfinite(out[rows]).all())

    is_finite = all(in_bands(copy, len(table), table.shape[1]))
    out.flags.writeable = False
    return out if is_finite else None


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


def _is_zoned(column: Any) -> bool:
    """Of pandas' dates, or of an array of Python's."""
    if isinstance(column, np.ndarray):
        return column.dtype == object and bool(getattr(column.flat[0], "tzinfo", None))
    return getattr(getattr(column, "dtype", None), "tz", None) is not None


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

"""The one coercion of users' input points: numbers, dates or durations, in one or more columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.errors import InputError
from covary.inputs.alignment import aligned
from covary.inputs.arrays import Array, all_true
from covary.inputs.frames import Axis, as_array, axes_of, columns_of, name_of, zone_of
from covary.inputs.points import Columns, LazyPoints, Points
from covary.inputs.times import as_numbers, as_times
from covary.runtime.threads import in_bands

Inputs = ArrayLike | Points | Mapping[Any, ArrayLike]
"""Points as users give them. A mapping holds named columns."""


def as_points(x: Inputs | LazyPoints, name: str = "x") -> Points:
    """Read shape (n,) or (n, d): numbers, or dates and durations, which count in days."""
    if isinstance(x, Points):
        return x
    if isinstance(x, LazyPoints):
        return x.points
    is_plain = type(x) is np.ndarray and x.dtype == float and x.size and 0 < x.ndim < 3
    if is_plain and (copied := _finite_copy(x.reshape(len(x), -1))) is not None:  # type: ignore[union-attr,arg-type]
        return Points(copied, None, Columns((False,) * copied.shape[1], None, None), x.ndim == 1)  # type: ignore[union-attr]
    points = _read(x, name)
    if not np.isfinite(points.values).all():
        row = int(np.argmin(np.isfinite(points.values).all(axis=1)))
        what = "NaN" if np.isnan(points.values[row]).any() else "infinity"
        raise InputError(
            f"{name} contains {what} (a non-finite value) in row {row}. "
            "Every point needs a location: drop that row or fill it in."
        )
    return points


def row_axis(x: Any) -> Axis:
    """What labelled values are paired with. Faults in `x` are left for `as_points` to report."""
    try:
        return _read(x, "x").axes[0]
    except InputError:
        return _row_labels(x, columns_of(x))


def _read(x: Any, name: str) -> Points:
    table = columns_of(x)
    rows = _row_labels(x, table)
    arrays, flat = _as_columns(x, name) if table is None else (_named(table, rows, name), False)
    arrays = [as_times(array, name) for array in arrays]
    values = np.empty((len(arrays[0]), len(arrays)))
    lost = [as_numbers(array, out, name) for array, out in zip(arrays, values.T, strict=True)]
    values.flags.writeable = False
    remainder = origin = None
    if any(long := [digits is not None for digits in lost]):
        remainder = np.column_stack([np.zeros(len(values)) if r is None else r for r in lost])
        origin = np.where(long, values[0], 0.0)
    dated = tuple(array.dtype.kind == "M" for array in arrays)
    zone = next(filter(None, map(zone_of, arrays)), None)
    columns = Columns(dated, None if table is None else tuple(table), origin, zone)
    points = Points(values, remainder, columns, flat)
    if rows.index is None and not rows.names:
        return points
    return replace(points, labelled=(rows._replace(points=(points,)),))


def _row_labels(x: Any, table: Mapping[Any, Any] | None) -> Axis:
    """Of `x`, whose columns, if it has named ones, are `table`."""
    sources = [x] if table is None else table.values()
    rows = next((axes[0] for axes in map(axes_of, sources) if axes), Axis())
    name = name_of(x) if table is None else None
    return rows._replace(names=rows.names | {name}) if name else rows


def _finite_copy(table: Array) -> Array | None:
    out = np.empty(table.shape)

    def copy(rows: slice) -> bool:
        band = out[rows] = table[rows]
        return all_true(np.isfinite(band))

    is_finite = all(in_bands(copy, len(table), table.shape[1]))
    out.setflags(write=False)
    return out if is_finite else None


def _named(table: Mapping[Any, Any], rows: Axis, name: str) -> list[NDArray[Any]]:
    columns = [
        as_array(aligned(column, [rows], f"a column of {name}"), name) for column in table.values()
    ]
    shapes = {column.shape for column in columns}
    if len(shapes) != 1 or columns[0].ndim != 1 or not columns[0].size:
        raise InputError(
            f"{name} has columns of shapes {sorted(shapes)}. Give each shape (n,), "
            "with at least one point."
        )
    return columns


def _as_columns(x: Any, name: str) -> tuple[list[NDArray[Any]], bool]:
    """Each column in its own type, and whether there was no second axis."""
    table = np.atleast_1d(as_array(x, name))
    if table.ndim > 2 or table.size == 0:
        raise InputError(
            f"{name} has shape {table.shape}. Give one row a point, with shape (n,) or (n, d), "
            "and at least one point."
        )
    return list(table.reshape(len(table), -1).T), table.ndim == 1

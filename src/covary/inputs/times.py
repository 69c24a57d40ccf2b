"""One column of numbers, dates or durations, as floats that count days."""

import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary.errors import InputError
from covary.inputs.arrays import Array, as_floats
from covary.inputs.frames import with_zone

_DAY = np.timedelta64(1, "D")


def as_numbers(column: NDArray[Any], out: Array, name: str) -> Array | None:
    """Round a column into `out`. Return what that lost, if its type has digits to lose."""
    column = as_times(column, name)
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


def as_times(column: NDArray[Any], name: str) -> NDArray[Any]:
    """Turn Python's dates or durations into NumPy's, and pandas' periods into their starts.

    Anything else passes through.
    """
    if column.dtype != object:
        return column
    items = column.tolist()
    kinds = set(map(type, items)) - {type(None)}
    if kinds and all(issubclass(kind, datetime.timedelta) for kind in kinds):
        return np.array(items, dtype="timedelta64[us]")
    if kinds and all(hasattr(kind, "start_time") for kind in kinds):
        return np.array([item and item.start_time for item in items], dtype="datetime64[us]")
    if not kinds or not all(issubclass(kind, datetime.date) for kind in kinds):
        return column
    zones = [getattr(item, "tzinfo", None) for item in items if item is not None]
    if any(zones):
        if not all(zones):
            raise InputError(f"{name} has times with a zone and times without. Give all a zone.")
        items = [item and item.astimezone(datetime.UTC).replace(tzinfo=None) for item in items]
    return with_zone(np.array(items, dtype="datetime64[us]"), zones[-1] and str(zones[-1]))

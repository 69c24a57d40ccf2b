"""The one coercion of users' points, values, noise, counts and seeds."""

import datetime
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.errors import InputError

Array = NDArray[np.floating[Any]]
Index = NDArray[np.integer[Any]]
Seed = int | np.random.Generator | None

EPSILON = float(np.finfo(np.float64).eps)
_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True, eq=False)
class Points:
    """Inputs as an (n, d) float64 array, with whatever float64 could not hold.

    Dates and nanosecond stamps have more digits than a float. `values + remainder` keeps them
    all, so that differences stay exact if they are taken from `origin`, which lies near the
    points in such columns and is 0 in the others.
    """

    values: Array
    flat: bool
    dated: bool = False
    remainder: Array | None = None
    origin: Array | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def columns(self) -> int:
        return self.values.shape[1]

    @property
    def as_given(self) -> Array:
        """The values, with shape (n,) if that is how they came."""
        return self.values[:, 0] if self.flat else self.values

    @property
    def labels(self) -> NDArray[Any]:
        """The same, but dates are dates again, to the microsecond."""
        if not self.dated or self.remainder is None:
            return self.as_given
        days = np.floor(self.values)
        microseconds = np.rint((self.values - days + self.remainder) * 86_400e6)
        dates = days.astype("datetime64[D]") + microseconds.astype("timedelta64[us]")
        return dates.reshape(self.as_given.shape)

    def relative_to(self, origin: Array | None) -> Array:
        """The points measured from an origin, or rounded as they are if there is none."""
        if origin is not None:
            shifted = self.values - origin
            return shifted if self.remainder is None else shifted + self.remainder
        if self.remainder is not None:
            for values, remainder in zip(self.values.T, self.remainder.T, strict=True):
                order = np.argsort(values)
                merged = (np.diff(values[order]) == 0) & (np.diff(remainder[order]) != 0)
                if merged.any():
                    first, second = sorted(order[np.argmax(merged) :][:2])
                    raise InputError(
                        f"x differs in rows {first} and {second} by less than float64 can hold. "
                        "Count time from the start of the series: subtract the first time."
                    )
        return self.values


def as_points(x: ArrayLike, name: str = "x") -> Points:
    """Read shape (n,) or (n, d): numbers, or dates and durations, which count in days."""
    columns, flat = _as_columns(x, name)
    columns = [_gather_dates(column) if column.dtype == object else column for column in columns]
    values = np.empty((len(columns[0]), len(columns)))
    remainders = [
        _convert(column, out, name) for column, out in zip(columns, values.T, strict=True)
    ]
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values).all(axis=1)))
        what = "NaN" if np.isnan(values[row]).any() else "infinity"
        raise InputError(
            f"{name} contains {what} (a non-finite value) in row {row}. "
            "Every point needs a location: drop that row or fill it in."
        )
    values.flags.writeable = False
    long = [lost is not None for lost in remainders]
    if not any(long):
        return Points(values, flat)
    lost = np.column_stack([np.zeros(len(values)) if r is None else r for r in remainders])
    dated = all(column.dtype.kind == "M" for column in columns)
    return Points(values, flat, dated, lost, np.where(long, values[0], 0.0))


def as_times(t: ArrayLike, name: str = "t") -> Array:
    """Read one column of times that start at zero or later."""
    points = as_points(t, name)
    if points.columns != 1:
        raise InputError(f"{name} has {points.columns} columns. Give one column of times.")
    times = points.values[:, 0]
    if times.min() < 0:
        row = int(np.argmax(times < 0))
        raise InputError(
            f"{name} is negative in row {row}: {times[row]:g}. The process starts at time 0."
        )
    return times


def as_values(y: ArrayLike, count: int, name: str = "y") -> Array:
    """Read shape (count,) or (paths, count), without copying. NaN means unobserved."""
    values = np.atleast_1d(as_floats(y, name))
    if values.shape == (count, 1) and count > 1:
        values = values[:, 0]
    if values.ndim > 2 or values.shape[-1] != count:
        raise InputError(
            f"{name} has shape {values.shape}, but there are {count} points. "
            f"Give shape ({count},), or (paths, {count}) with one path a row."
        )
    return values


def unobserved(values: Array, name: str = "y") -> NDArray[np.bool_] | None:
    """Where values are NaN, or None if they are all there."""
    if np.isfinite(values).all():
        return None
    if np.isinf(values).any():
        row = np.argwhere(np.isinf(values))[0, -1]
        raise InputError(f"{name} is infinite in row {row}. Use NaN for a missing value.")
    return np.isnan(values)


def as_noise(noise: ArrayLike | None, yerr: ArrayLike | None, count: int) -> Array:
    """The noise variance, with shape (1,) if it is the same everywhere, else (count,)."""
    total = np.zeros(1)
    for name, given, power in (("noise", noise, 1), ("yerr", yerr, 2)):
        if given is None:
            continue
        values = as_floats(given, name)
        if values.size != 1 and values.shape not in ((count,), (count, 1)):
            raise InputError(
                f"{name} has shape {values.shape}, but there are {count} points. "
                "Give one number, or one per point."
            )
        values = values.reshape(-1)
        if not (values.min() >= 0 and values.max() < np.inf):
            row = int(np.argmin((values >= 0) & (values < np.inf)))
            place = f" in row {row}" if values.size > 1 else ""
            raise InputError(f"{name} is {values[row]:g}{place}. It must be finite and at least 0.")
        total = total + values**power
    return total


def as_floats(data: ArrayLike, name: str) -> Array:
    """Read real numbers of any shape. None, pandas' NA and masked entries become NaN."""
    array = _as_array(data, name)
    if array.dtype.kind not in "biufO":
        kind = "text" if array.dtype.kind in "UST" else f"values of type {array.dtype}"
        raise InputError(f"{name} holds {kind}. Convert it to real numbers first.")
    try:
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold real numbers: {error}.") from None


def as_count(value: Any, name: str, least: int = 0) -> int:
    """Read a whole number."""
    try:
        if operator.index(value) >= least:
            return operator.index(value)
    except TypeError:
        pass
    raise InputError(f"{name} must be a whole number, at least {least}; got {value!r}.")


def as_generator(rng: Seed) -> np.random.Generator:
    """Read `rng=`: a seed, a generator, or None for fresh entropy."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(
            f"rng must be a whole number of at least 0, or a numpy.random.Generator; got {rng!r}."
        ) from None


def _as_array(data: Any, name: str) -> NDArray[Any]:
    if type(data) is np.ndarray:
        return data
    if hasattr(data, "filled") and np.ma.is_masked(data):
        return np.ma.filled(data.astype(np.float64), np.nan)
    if getattr(getattr(data, "dtype", None), "tz", None) is not None:
        return np.asarray(data, dtype=data.dtype.base)  # zoned pandas dates, in UTC
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths. Make them equal.") from None
    if array.dtype == object and hasattr(data, "isna"):
        return np.where(data.isna(), None, array)  # type: ignore[call-overload]
    return array


def _as_columns(x: Any, name: str) -> tuple[list[NDArray[Any]], bool]:
    """Each column in its own type, and whether there was no second axis."""
    is_frame = hasattr(x, "iloc") and x.ndim == 2
    table = x if is_frame else np.atleast_1d(_as_array(x, name))
    if table.ndim > 2 or table.size == 0:
        raise InputError(
            f"{name} has shape {table.shape}. Give one row a point, with shape (n,) or (n, d), "
            "and at least one point."
        )
    if is_frame:
        return [_as_array(column, name) for _, column in x.items()], False
    return list(table.reshape(len(table), -1).T), table.ndim == 1


def _convert(column: NDArray[Any], out: Array, name: str) -> Array | None:
    """Round a column into `out`. Return what that lost, if its type has digits to lose."""
    if column.dtype.kind in "Mm":
        elapsed = column - np.datetime64("1970-01-01") if column.dtype.kind == "M" else column
        with np.errstate(invalid="ignore"):
            days, rest = np.divmod(elapsed, _DAY)
        out[:] = days + rest / _DAY
        return (days - out) + rest / _DAY
    out[:] = as_floats(column, name)
    if column.dtype.kind in "iu" and np.abs(out).max() >= 2**53:
        low = column % 2048  # what is left has at most 53 significant bits
        return ((column - low) - out) + low
    return None


def _gather_dates(column: NDArray[Any]) -> NDArray[Any]:
    """Turn Python's date objects into NumPy's. Anything else passes through."""
    dates = [item for item in column if item is not None]
    if not dates or not all(isinstance(item, datetime.date) for item in dates):
        return column
    stamps = [
        item.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(item, "tzinfo", 0) else item
        for item in column
    ]
    present = [stamp if stamp == stamp else None for stamp in stamps]  # pandas' NaT is a date
    return np.array(present, dtype="datetime64[us]")

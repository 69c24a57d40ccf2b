"""Checks that turn what users give for a parameter into its plain form."""

import datetime
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from covary.errors import InputError
from covary.inputs.arrays import as_count, as_floats
from covary.inputs.coercion import as_points
from covary.runtime.devices import GPU

PerColumn = float | Sequence[float]
Reader = Callable[[Any, str], Any]


def real(value: Any, name: str) -> float:
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    number = as_floats(value, name)
    if number.ndim != 0 or not math.isfinite(number):
        raise InputError(f"{name} must be one finite number; got {value!r}.")
    return float(number)


def positive(value: Any, name: str) -> float:
    if real(value, name) <= 0:
        raise InputError(f"{name} must be positive; got {value}.")
    return float(value)


def positive_or_infinite(value: Any, name: str) -> float:
    return math.inf if isinstance(value, float) and value == math.inf else positive(value, name)


def non_negative(value: Any, name: str) -> float:
    if real(value, name) < 0:
        raise InputError(f"the kernel {name} is negative: {value}. It must be at least 0.")
    return float(value)


def fraction(value: Any, name: str) -> float:
    if not 0 < real(value, name) < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1; got {value}.")
    return float(value)


def length(value: Any, name: str) -> float:
    """A positive distance: a number, or a duration, which counts in days as in the inputs."""
    is_duration = isinstance(value, datetime.timedelta | np.timedelta64)
    return positive(instant(value, name) if is_duration else value, name)


def per_column(value: Any, name: str) -> PerColumn:
    if isinstance(value, str) or not np.iterable(value):
        return length(value, name)
    return tuple(length(each, name) for each in value)


class Number(float):
    """A float that carries something more."""

    def __cupy_get_ndarray__(self) -> Any:  # CuPy takes no subclass of float
        return GPU.put(float(self))


class Instant(Number):
    """A time that keeps the digits that its float lacks."""

    remainder = 0.0
    is_zoned: bool | None = None
    """Whether it came with a time zone, if it came as a date."""


def instant(value: Any, name: str) -> float:
    """A time: a number, or a date, which counts in days as it does in the inputs."""
    if isinstance(value, Instant):
        return value
    points = as_points(value, name)
    time = Instant(real(points.values.squeeze(), name))
    time.remainder = 0.0 if points.remainder is None else points.remainder.item()
    time.is_zoned = bool(points.columns.zone) if points.columns.dated[0] else None
    return time


def later_by(time: float, offset: float) -> float:
    """Their sum, with the digits that a float would lose."""
    total = Instant(time + offset)
    total.remainder = offset - (total - time)
    return total


def since(origin: float, time: float) -> float:
    """A time that `instant` has read, measured from an origin as points are."""
    return time - origin + getattr(time, "remainder", 0.0)


def whole_up_to(most: int) -> Reader:
    def read(value: Any, name: str) -> int:
        if as_count(value, name) > most:
            raise InputError(f"{name} can be at most {most}; got {value}.")
        return int(value)

    return read

"""The check that times lie where a process is defined."""

import math

import numpy as np

from covary.errors import DomainError
from covary.inputs.points import Points, as_dates
from covary.parameters import since


def require_within(
    interval: tuple[float, float], points: Points, column: int, name: str, process: str
) -> None:
    """Raise unless one column of the points, which users know by `name`, is in the interval."""
    start, end = interval
    origin = 0.0 if points.columns.origin is None else points.columns.origin[column]
    times, dated = points.from_origin[:, column], points.columns.dated[column]
    first, last = since(origin, start), since(origin, end)

    def show(time: float) -> str:
        return str(np.datetime_as_string(as_dates(time), "auto")) if dated else f"{time:.16g}"

    if times.min() < first:
        row, remedy = np.argmax(times < first), "start="
        where = f"before its start, {show(start)}" if start or dated else "at negative time"
    elif end < math.inf and times.max() > last:
        row, remedy = np.argmax(times > last), "end="
        where = f"after its end, {show(end)}"
    else:
        return
    raise DomainError(
        f"The {process} process is not defined {where}, but {name} is "
        f"{show(points.values[row, column])} in row {row}. Shift the times, or set {remedy}."
    )

"""The time since a start, with all the digits of dates."""

from typing import Any

from covary.inputs.arrays import Array
from covary.inputs.coercion import Inputs, as_points
from covary.inputs.points import Points
from covary.kernels import Wiener
from covary.structures.matrices import variances


def start_of(points: Points, start: Any) -> float:
    """The time that was given, or else 0, or the first date."""
    kernel = Wiener().started_by(points) if start is None else Wiener(start=start)
    assert isinstance(kernel, Wiener)
    return kernel.start


def elapsed(t: Inputs, start: Any) -> Array:
    points = as_points(t, "t")
    kernel, times = Wiener(start=start_of(points, start)).accept(points, "t")
    return variances(kernel.formula, times)  # with unit variance, that is the time since the start

"""The data of a fit, read once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.errors import InputError
from covary.inputs import arrays
from covary.inputs.arrays import Array
from covary.inputs.coercion import Inputs, as_points
from covary.inputs.frames import name_of
from covary.inputs.functionals import VALUE
from covary.inputs.grid import Grid
from covary.inputs.observables import by_row, resolved
from covary.inputs.points import Points


class Labels(NamedTuple):
    """What the data are called.

    If `log` is set, the values are the logarithms of `y`.
    """

    x: tuple[str, ...]
    y: str = "y"
    yerr: str | None = None
    log: bool = False

    @property
    def values(self) -> str:
        return f"log({self.y})" if self.log else self.y


@dataclass(frozen=True, eq=False)
class Observations:
    """`y` is NaN where it is unobserved. `errors` are the variances of its error bars."""

    points: Points
    y: Array
    errors: Array
    labels: Labels

    def __len__(self) -> int:
        return len(self.y)

    @property
    def seen(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.y)

    def take(self, rows: NDArray[Any]) -> Observations:
        errors = self.errors[rows] if len(self.errors) > 1 else self.errors
        return replace(self, points=self.points.take(rows), y=self.y[rows], errors=errors)


def as_observations(
    x: Inputs | Grid,
    y: ArrayLike,
    yerr: ArrayLike | None,
    outputs: Sequence[str] = (),
    x_name: str | None = None,
) -> Observations:
    """`x_name` is that of one column of points that have been read already."""
    rows = resolved(x if isinstance(x, Grid) else as_points(x), VALUE, outputs)
    points = as_points(rows)
    values = arrays.as_values(by_row(y, rows, outputs, "y"), len(points))
    if values.ndim > 1:
        raise InputError(f"y has shape {values.shape}. Fit one series, ({len(points)},).")
    yerr = by_row(yerr, rows, outputs, "yerr")
    errors = arrays.as_noise(None, yerr, len(points), arrays.unobserved(values))
    count = len(points.columns)
    names = points.columns.names or ([x_name or "x"] if count == 1 else range(count))
    columns = tuple(name if isinstance(name, str) else f"x{name}" for name in names)
    labels = Labels(columns, ", ".join(outputs) or name_of(y) or "y")
    return Observations(points, values.copy(), errors, labels)

"""What all pictures share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
lazy import matplotlib.pyplot as plt

from covary.errors import InputError
from covary.inputs.arrays import Array, Index
from covary.inputs.coercion import Inputs, as_points
from covary.inputs.frames import zone_of
from covary.inputs.points import Points


def along(x: Inputs) -> tuple[NDArray[Any], Index]:
    """One column of inputs in ascending order, and that order."""
    points = as_points(x)
    if len(points.columns) != 1:
        raise InputError(f"This picture needs one input column, but x has {len(points.columns)}.")
    order = np.argsort(points.values[:, 0], kind="stable")
    return points.column(0)[order], order


def shorten_dates(x: NDArray[Any], *axes: Axis) -> None:
    """Or, for numbers such as Julian dates, write them in full."""
    for axis in axes:
        if x.dtype.kind == "M":
            axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))  # type: ignore[no-untyped-call]
            if zone_of(x) and not axis.label.get_text():
                axis.set_label_text("time (UTC)")
        elif 1e5 < abs(x).max() < 1e10:
            axis.set_major_formatter("{x:.12g}")
            axis.set_major_locator(MaxNLocator(4))


def name_axes(ax: Axes, x: str, y: str) -> None:
    """Column names are text, even with dollar signs in them."""
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)


def new_axes(rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None) -> Any:
    return plt.subplots(rows, columns, figsize=size, layout="constrained")[1]


def paint(ax: Axes, at: Points, values: Array, **style: Any) -> Any:
    """Over the first two columns: as cells if the points are some of a lattice's, else as dots."""
    (xs, i), (ys, j) = (np.unique(at.column(column), return_inverse=True) for column in (0, 1))
    if len(xs) * len(ys) > 8 * len(values) or min(len(xs), len(ys)) < 2:
        image: Any = ax.scatter(at.column(0), at.column(1), c=values, s=12, **style)
    else:
        cells = np.full((len(ys), len(xs)), np.nan)
        cells[j, i] = values
        image = ax.pcolormesh(xs, ys, cells, shading="nearest", rasterized=True, **style)
    if not any(at.columns.dated):
        width, height = np.ptp(at.values[:, :2], axis=0)
        ax.locator_params(nbins=4)
        ax.set_aspect("equal" if height / 4 < width < 4 * height else "auto")
    shorten_dates(xs, ax.xaxis)
    shorten_dates(ys, ax.yaxis)
    return image


def recent_rows(times: Array, end: float, fewest: int) -> slice:
    """Of sorted times, those to show before a forecast that lasts until `end`."""
    count = int((times >= times[-1] - 6 * (end - times[-1])).sum())
    return slice(-max(count, fewest), None)

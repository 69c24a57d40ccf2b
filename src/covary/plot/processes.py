"""Pictures of processes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.colors import CenteredNorm
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from covary.errors import InputError
from covary.inputs.alignment import aligned
from covary.inputs.arrays import Seed, as_values
from covary.inputs.coercion import Inputs, as_points
from covary.inputs.frames import as_array, is_dataframe
from covary.inputs.grid import flattened
from covary.inputs.points import Points
from covary.plot.axes import along, name_axes, new_axes, paint, shorten_dates
from covary.process import GP, Marginal
from covary.runtime.devices import on_host
from covary.wiener.paths import Paths


def paths(
    source: Marginal | Paths | Inputs,
    draws: int | ArrayLike = 30,
    *,
    rng: Seed = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw half-transparent paths: ``paths(marginal, 30, rng=0)`` or ``paths(t, values)``.

    A motion at some times serves as a marginal. `style` goes to `Axes.plot`. A `label` is given to
    the first path only.
    """
    if isinstance(source, GP):
        _points_of(source)
    points = source.points if isinstance(source, Marginal | Paths) else as_points(source)
    x, order = along(points)
    if isinstance(source, Marginal | Paths) and isinstance(draws, int | np.integer):
        draws = source.sample(int(draws), rng=rng)
    if isinstance(source, Paths) and source.motion.components:
        ax = ax or new_axes()
        for number, component in enumerate(np.moveaxis(on_host(draws), -1, 0)):
            coloured: dict[str, Any] = {"color": f"C{number}"} | style
            paths(points, component, ax=ax, **coloured)
        return ax
    if is_dataframe(draws) and np.shape(draws)[0] == len(x):  # one path a column
        draws = as_array(aligned(draws, points.axes, "draws", trailing=1), "draws").T
    values = np.atleast_2d(as_values(aligned(draws, points.axes, "draws"), len(x), "draws"))
    ax, label = ax or new_axes(), style.pop("label", None)
    lines = ax.plot(x, values[:, order].T, **_styled(style, alpha=0.5, linewidth=0.8))
    for line in lines[:1]:
        line.set_label(label)
    shorten_dates(x, ax.xaxis)
    return ax


def fields(
    marginal: Marginal,
    draws: int | ArrayLike = 1,
    *,
    rng: Seed = None,
    axes: Sequence[Axes] | None = None,
    names: Sequence[str] = ("x", "y", "z"),
    **style: Any,
) -> Sequence[Axes]:
    """Show draws over the first two columns, side by side and in the same colours.

    `draws` is how many, or their values. Of a grid with more axes, the middle slice is shown.
    """
    if len(_points_of(marginal).columns) == 1:
        raise InputError("This picture needs two input columns or more. For one, use paths.")
    if isinstance(draws, int | np.integer):
        draws = marginal.sample(int(draws), rng=rng)
    points = marginal.points
    values = np.atleast_2d(as_values(flattened(draws, marginal.shape), len(points), "draws"))
    where = ""
    if marginal.grid and len(marginal.shape) > 2:
        middle = [count // 2 for count in marginal.shape[2:]]
        rows = np.arange(len(points)).reshape(-1, *marginal.shape[2:]).T[tuple(middle[::-1])]
        points, values = points.take(rows), values[:, rows]
        where = (
            f"at {names[2]} = {points.column(2)[0].item():.4g}"
            if not points.columns.dated[2]
            else ""
        )
    if axes is None:
        axes = np.atleast_1d(new_axes(1, len(values), (2 + 3.3 * len(values), 4))).tolist()
    if not style.keys() & {"norm", "vmin", "vmax"}:
        style |= {"vmin": np.nanmin(values), "vmax": np.nanmax(values)}
    for ax, field in zip(axes, values, strict=True):
        image = paint(ax, points, field, **style)
        name_axes(ax, names[0], names[1] if ax is axes[0] else "")
        ax.set_title(where, fontsize="medium", parse_math=False)
    ax.figure.colorbar(image, ax=list(axes), shrink=0.8)
    return axes


def band(marginal: Marginal, level: float = 0.95, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw the mean, and shade the central interval at each point. `style` is the mean's."""
    x, order = along(_points_of(marginal))
    lower, upper = map(on_host, marginal.interval(level))
    ax = ax or new_axes()
    (line,) = ax.plot(x, on_host(marginal.mean)[order], **style)
    ax.fill_between(x, lower[order], upper[order], color=line.get_color(), alpha=0.2, linewidth=0)
    shorten_dates(x, ax.xaxis)
    return ax


def covariance(marginal: Marginal, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Show the covariance matrix as an image, in which white is zero.

    With one input column the axes are its values; with more, the row numbers.
    `style` goes to `Axes.pcolormesh`.
    """
    one_column = len(_points_of(marginal).columns) == 1
    x, order = along(marginal.points if one_column else np.arange(len(marginal)))
    matrix = on_host(marginal.cov)[np.ix_(order, order)]
    ax = ax or new_axes()
    if not style.keys() & {"norm", "vmin", "vmax"}:
        style["norm"] = CenteredNorm()
    defaults: dict[str, Any] = {"cmap": "RdBu_r", "shading": "nearest", "rasterized": True}
    image = ax.pcolormesh(x, x, matrix, **(defaults | style))
    ax.set_aspect("equal")
    ax.yaxis.set_inverted(True)
    ax.figure.colorbar(image, ax=ax, label="covariance")
    shorten_dates(x, ax.xaxis, ax.yaxis)
    return ax


def _points_of(marginal: Marginal | GP) -> Points:
    if not isinstance(marginal, Marginal):
        raise InputError(
            f"This picture needs a marginal, such as gp(x); got {type(marginal).__name__}."
        )
    return marginal.points


def _styled(style: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    return {"color": "C0", **defaults, **normalize_kwargs(style, Line2D)}

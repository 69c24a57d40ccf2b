"""Pictures of processes."""

import math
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
    """Plot sample paths over one input column, as half-transparent lines.

    Call it as `paths(marginal, 30, rng=0)` to draw new samples, or as `paths(t, values)` to show
    those that you have.

    Parameters
    ----------
    source : Marginal, Paths, or array_like of shape (n,)
        A process at n points, such as `gp(t)` or a motion at some times, or the points alone. Each
        component of a motion gets a colour of its own.
    draws : int or array_like of shape (n,) or (size, n), default 30
        The number of paths to sample, or their values. With points alone, it must be the values. A
        data frame of n rows has one path in each column.
    rng : int or numpy.random.Generator, optional
        The seed or generator for the samples.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.
    **style
        Passed to `Axes.plot`. A `label` is given to the first path only.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import covary as cv
    >>> ax = cv.plot.paths(cv.GP(cv.Wiener())(range(100)), 5, rng=0)
    >>> len(ax.lines)
    5
    >>> plt.close(ax.figure)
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
    """Plot samples of a random field over its first two input columns, on one colour scale.

    The samples stand side by side. Points on a lattice are shown as cells, and scattered points as
    dots. Of a `Grid` with more than two axes, the middle slice is shown.

    Parameters
    ----------
    marginal : Marginal
        A process at points with two or more input columns, such as `gp(Grid(x, y))`.
    draws : int or array_like, default 1
        The number of fields to sample, or their values, as `marginal.sample` returns them.
    rng : int or numpy.random.Generator, optional
        The seed or generator for the samples.
    axes : sequence of matplotlib.axes.Axes, optional
        One for each sample. By default, a new figure.
    names : sequence of str, default ("x", "y", "z")
        The labels of the input columns. The third goes in the title of a slice.
    **style
        Passed to `Axes.pcolormesh` for cells, or to `Axes.scatter` for dots.

    Returns
    -------
    sequence of matplotlib.axes.Axes
        One for each sample.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import covary as cv
    >>> field = cv.GP(cv.Matern(lengthscale=4))(cv.Grid(range(16), range(16)))
    >>> axes = cv.plot.fields(field, 2, rng=0)
    >>> len(axes)
    2
    >>> plt.close(axes[0].figure)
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


def band(
    marginal: Marginal | Paths, level: float = 0.95, *, ax: Axes | None = None, **style: Any
) -> Axes:
    """Plot the mean of a process, and shade its pointwise credible interval.

    Parameters
    ----------
    marginal : Marginal
        A prior or posterior process at points with one input column, such as `gp(t)`.
    level : float, default 0.95
        The probability in the central interval at each point.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.
    **style
        Passed to `Axes.plot` for the mean. The band takes the colour of that line.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import numpy as np
    >>> import covary as cv
    >>> posterior = cv.GP(cv.RBF())([1, 3]).condition([0.5, -1])
    >>> ax = cv.plot.band(posterior(np.linspace(0, 4, 50)), 0.9, label="posterior")
    >>> ax.lines[0].get_label()
    'posterior'
    >>> plt.close(ax.figure)
    """
    x, order = along(_points_of(marginal))
    lower, upper = map(on_host, marginal.interval(level))
    ax = ax or new_axes()
    curves = (each.reshape(len(x), -1)[order].T for each in (on_host(marginal.mean), lower, upper))
    for mean, low, high in zip(*curves, strict=True):  # one for each component of a motion
        (line,) = ax.plot(x, mean, **style)
        ax.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    shorten_dates(x, ax.xaxis)
    return ax


def covariance(marginal: Marginal | Paths, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Plot a covariance matrix as a heat map, in which white is zero.

    With one input column, the axes show its values. With more, they show the row numbers.

    Parameters
    ----------
    marginal : Marginal
        A process at some points, such as `gp(x)`. The matrix is its `cov`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.
    **style
        Passed to `Axes.pcolormesh`. A `cmap`, `norm`, `vmin` or `vmax` replaces the default colour
        scale.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import covary as cv
    >>> ax = cv.plot.covariance(cv.GP(cv.Wiener())(range(20)))
    >>> ax.collections[0].get_array().shape
    (20, 20)
    >>> plt.close(ax.figure)
    """
    one_column = len(_points_of(marginal).columns) == 1 and len(marginal) == math.prod(
        marginal.shape
    )
    x, order = along(marginal.points if one_column else np.arange(math.prod(marginal.shape)))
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


def _points_of(marginal: Marginal | Paths | GP) -> Points:
    if not isinstance(marginal, Marginal | Paths):
        raise InputError(
            f"This picture needs a marginal, such as gp(x); got {type(marginal).__name__}."
        )
    return marginal.points


def _styled(style: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    return {"color": "C0", **defaults, **normalize_kwargs(style, Line2D)}

"""Pictures of fitted models."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
lazy from scipy.special import ndtri

from covary.diagnostics.variogram import Variogram
from covary.diagnostics.variogram import variogram as variogram_of
from covary.errors import InputError
from covary.fitting.motions import MotionFit
from covary.fitting.result import Fit
from covary.inputs.arrays import Index
from covary.inputs.coercion import Inputs, as_points
from covary.inputs.observables import output_number
from covary.inputs.points import Points
from covary.plot.axes import name_axes, new_axes, paint, recent_rows, shorten_dates
from covary.plot.motions import path_and_forecast
from covary.runtime.devices import on_host

_CURVE_POINTS = 1500
_MAP_SIDE = 120
_MOST_DOTS = 20_000


Output = int | str | None


def fit(
    model: Fit | MotionFit,
    x: Inputs | None = None,
    *,
    level: float = 0.95,
    output: Output = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a fitted series: the data, the posterior mean and two pointwise intervals.

    The inner band is the credible interval of the latent function. The wider one is the prediction
    interval for new observations, which includes the noise. The model must have one input column,
    beside any covariates.

    Parameters
    ----------
    model : Fit
        The result of `covary.fit`.
    x : array_like, optional
        More points for the curve to cover, beside the data. Before a forecast that is short
        compared with the data, only the latest data are shown.
    level : float, default 0.95
        The probability in the central interval at each point.
    output : int or str, optional
        Which of several outputs to show, by number or by name. By default, the first.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import numpy as np
    >>> import covary as cv
    >>> t = np.linspace(0, 10, 40)
    >>> y = np.sin(t) + np.random.default_rng(0).normal(0, 0.2, 40)
    >>> ax = cv.plot.fit(cv.fit(cv.RBF(), t, y), [12])
    >>> ax.get_legend_handles_labels()[1]
    ['95% of new observations', '95% band of the function', 'data', 'mean']
    >>> plt.close(ax.figure)
    """
    if isinstance(model, MotionFit):
        return path_and_forecast(model, x, level, output, ax)
    shown, (at, rows) = _Shown(model, output), _curve(model, x)
    (column,), rows = model.input_columns, rows[shown.rows[rows]]
    latent, t = shown.posterior(at), at.column(column)
    show = np.exp if model.labels.log else np.asarray
    ax = ax or new_axes(size=(8, 4))
    bands = [(latent, 0.3, f"{level:.0%} band of the function")]
    if shown.rows.any():
        observed = model.predict(at, output=shown.output)
        bands.insert(0, (observed, 0.15, f"{level:.0%} of new observations"))
    for marginal, alpha, label in bands:
        lower, upper = map(show, map(on_host, marginal.interval(level)))
        ax.fill_between(t, lower, upper, color="C0", alpha=alpha, lw=0, label=label)
    rows = rows[:: 1 + len(rows) // _MOST_DOTS]
    data_x, y, yerr = model.points.column(column)[rows], model.y[rows], model.yerr[rows]
    if yerr.any() and len(y) <= 300:
        ax.vlines(data_x, show(y - yerr), show(y + yerr), color="k", lw=0.6)
    if model.points.operator.has_boxes and len(y) <= 300:
        starts, ends = (corner.column(column)[rows] for corner in model.points.corners)
        ax.hlines(show(y), starts, ends, color="k", lw=0.6)
    ax.plot(data_x, show(y), "k.", markersize=_dot_size(len(y)), label="data" if len(y) else None)
    middle = "median" if model.labels.log else "mean"
    ax.plot(t, show(on_host(latent.mean)), color="C0", lw=1, label=middle)
    name_axes(ax, _time_label(model, column), shown.labels.y)
    shorten_dates(t, ax.xaxis)
    ax.legend(frameon=False, fontsize="small", ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def components(
    model: Fit,
    x: Inputs | None = None,
    *,
    level: float = 0.95,
    output: Output = None,
    axes: Sequence[Axes] | None = None,
) -> Sequence[Axes]:
    """Plot the additive decomposition of a fitted series.

    Each summand of the kernel gets a panel, with its posterior mean and credible interval. The last
    panel has the residuals: the data minus the posterior mean. The model's mean goes with the first
    summand, as the data can seldom tell it from a slowly varying term.

    Parameters
    ----------
    model : Fit
        The result of `covary.fit`, with one input column beside any covariates.
    x : array_like, optional
        More points for the curves to cover, as in `covary.plot.fit`.
    level : float, default 0.95
        The probability in the central interval at each point.
    output : int or str, optional
        Which of several outputs to show, by number or by name. By default, the first.
    axes : sequence of matplotlib.axes.Axes, optional
        One for each summand, and one more. By default, a new figure.

    Returns
    -------
    sequence of matplotlib.axes.Axes
        The panels of the summands, and then that of the residuals.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import numpy as np
    >>> import covary as cv
    >>> t = np.linspace(0, 10, 40)
    >>> y = np.sin(t) + np.random.default_rng(0).normal(0, 0.2, 40)
    >>> kernel = cv.Linear(name="drift") + cv.RBF(name="wave")
    >>> axes = cv.plot.components(cv.fit(kernel, t, y + t))
    >>> [ax.get_ylabel() for ax in axes[:2]]
    ['drift + mean', 'wave']
    >>> plt.close(axes[0].figure)
    """
    shown, (at, rows) = _Shown(model, output), _curve(model, x)
    (column,), rows, names = model.input_columns, rows[shown.rows[rows]], model.gp.components
    axes = new_axes(len(names) + 1, 1, (8, 2.6 + 1.6 * len(names))) if axes is None else axes
    t = at.column(column)
    for number, (name, ax) in enumerate(zip(names, axes, strict=False)):
        chosen = [name, "mean"] if number == 0 else [name]
        distribution = shown.posterior.component(*chosen)(at)
        ax.fill_between(t, *map(on_host, distribution.interval(level)), color="C0", alpha=0.3, lw=0)
        ax.plot(t, on_host(distribution.mean), color="C0", lw=0.8)
        name_axes(ax, "", " + ".join(chosen))
        if not ax.get_shared_x_axes().joined(ax, axes[-1]):
            ax.sharex(axes[-1])
        ax.tick_params(labelbottom=False)
    if len(rows := rows[:: 1 + len(rows) // _MOST_DOTS]):
        data = model.points.take(rows)
        left = model.y[rows] - on_host(model.posterior(data).mean)
        axes[-1].plot(data.column(column), left, "k.", markersize=_dot_size(len(rows)))
    name_axes(axes[-1], _time_label(model, column), "residuals")
    axes[0].set_title(shown.labels.values, fontsize="medium", parse_math=False)
    shorten_dates(t, axes[-1].xaxis)
    return axes


class _Shown:
    """One output of a model, or its only one."""

    def __init__(self, model: Fit, output: Output) -> None:
        if not isinstance(model, Fit):
            raise InputError(f"This picture needs the fit of a kernel; got {type(model).__name__}.")
        self.rows = model.rows_of(output)
        self.posterior = model.posterior
        self.labels = model.labels
        self.output = output_number(output or 0, model.outputs) if model.outputs else None
        if self.output is not None:
            self.posterior = model.posterior.output(self.output)
            self.labels = model.labels._replace(y=model.outputs[self.output])


def _curve(model: Fit, x: Inputs | None) -> tuple[Points, Index]:
    """Sorted points to draw a series at, and the rows of the data among them."""
    if len(model.input_columns) != 1:
        raise InputError(
            f"This picture needs one input column, but x has {len(model.input_columns)}."
        )
    points = model.points
    (column,), rows, new = model.input_columns, points.values, points.values[:0]
    if x is not None:
        new = as_points(x).matched_to(points.columns, "x", "the data").values
    order = np.argsort(rows[:, column], kind="stable")
    last = rows[order[-1], column]
    if len(new) and new[:, column].min() >= last:
        fewest = 100 * max(1, len(model.outputs))
        order = order[recent_rows(rows[order, column], new[:, column].max(), fewest)]
    ends = [
        corner.values[order[end]][None] for corner, end in zip(points.corners, (0, -1), strict=True)
    ]
    curve = np.vstack(
        [each[:: 1 + len(each) // _CURVE_POINTS] for each in (rows[order], new, *ends)]
    )
    if rows.shape[1] == 1:  # with covariates, only those rows are known
        curve = np.vstack([curve, np.linspace(curve.min(axis=0), curve.max(axis=0), _CURVE_POINTS)])
    return points.like(curve[np.argsort(curve[:, column], kind="stable")]), order


def maps(
    model: Fit,
    x: Inputs | None = None,
    *,
    output: Output = None,
    axes: Sequence[Axes] | None = None,
) -> Sequence[Axes]:
    """Map the posterior mean and standard deviation over the first two input columns.

    These are the kriging prediction and its standard error, for the latent function without noise.
    The data are drawn on both maps as dots, thinned to 2,000 at most.

    Parameters
    ----------
    model : Fit
        The result of `covary.fit`, with two or more input columns.
    x : array_like of shape (m, d) or Grid, optional
        The points to map, with all d input columns. By default, a 120 by 120 grid over the bounding
        box of the data. A model with more than two columns needs them.
    output : int or str, optional
        Which of several outputs to show, by number or by name. By default, the first.
    axes : sequence of matplotlib.axes.Axes, optional
        Two axes to draw on. By default, a new figure.

    Returns
    -------
    sequence of matplotlib.axes.Axes
        The map of the mean, and that of the standard deviation.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import numpy as np
    >>> import covary as cv
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(0, 5, (40, 2))
    >>> y = np.sin(x).sum(axis=1) + rng.normal(0, 0.1, 40)
    >>> mean, std = cv.plot.maps(cv.fit(cv.RBF(), x, y))
    >>> std.get_title()
    'standard deviation of y, without noise'
    >>> plt.close(mean.figure)
    """
    view = _Shown(model, output)
    points, names, y = model.points, model.labels.x, model.y[view.rows]
    if len(names) < 2 or (x is None and len(names) > 2):
        remedy = " Give the points to map, with all their columns." * (len(names) > 2)
        raise InputError(f"A map needs two input columns, but the data have {len(names)}.{remedy}")
    if x is None:
        sides = np.linspace(points.values.min(axis=0), points.values.max(axis=0), _MAP_SIDE).T
        at = points.like(np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2))
    else:
        at = as_points(x).matched_to(points.columns, "x", "the data")
    latent = view.posterior(at)
    axes = new_axes(1, 2, (10, 4.5)) if axes is None else axes
    shown = np.flatnonzero(view.rows)[:: 1 + len(y) // 2000]
    unique = points.column(0)[shown], points.column(1)[shown]
    panels = (
        (on_host(latent.mean), "viridis", "mean"),
        (on_host(latent.std), "magma", "standard deviation"),
    )
    for ax, (values, colours, what) in zip(axes, panels, strict=True):
        low, high = values.min(), values.max()
        if what == "mean" and len(y) and low < y.max() and high > y.min():
            # A guess far from the data must not take up the colours.
            low, high = max(low, y.min()), min(high, y.max())
        image = paint(ax, at, values, cmap=colours, norm=Normalize(low, high))
        beyond = ["neither", "min", "max", "both"][
            int(values.min() < low) + 2 * int(values.max() > high)
        ]
        fill = {"c": model.y[shown], "norm": image.norm} if what == "mean" else {"c": "w"}
        ax.scatter(*unique, s=_dot_size(len(shown)) ** 2, edgecolors="k", linewidths=0.3, **fill)
        ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), extend=beyond)
        ax.set_title(
            f"{what} of {view.labels.values}, without noise", fontsize="medium", parse_math=False
        )
        name_axes(ax, *names[:2])
    return axes


def residuals(
    model: Fit, *, output: Output = None, axes: Sequence[Axes] | None = None
) -> Sequence[Axes]:
    """Plot four diagnostics of the leave-one-out (LOO) residuals.

    The standardised residual of an observation y is `(y - m) / s`, where m and s are its predictive
    mean and standard deviation given all the other observations. It is standard normal if the model
    is right. Dashed lines at ±1.96 should hold about 95% of them.

    Parameters
    ----------
    model : Fit
        The result of `covary.fit`.
    output : int or str, optional
        Which of several outputs to show, by number or by name. By default, the first.
    axes : sequence of matplotlib.axes.Axes, optional
        Four axes to draw on, in a flat sequence. By default, a new figure.

    Returns
    -------
    sequence of matplotlib.axes.Axes
        The four panels: y against m, the residuals against the first input column, the residuals
        against m, and a normal quantile-quantile (Q-Q) plot.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import numpy as np
    >>> import covary as cv
    >>> t = np.linspace(0, 10, 40)
    >>> y = np.sin(t) + np.random.default_rng(0).normal(0, 0.2, 40)
    >>> axes = cv.plot.residuals(cv.fit(cv.RBF(), t, y))
    >>> axes[3].get_xlabel()
    'normal quantile'
    >>> plt.close(axes[0].figure)
    """
    shown = _Shown(model, output)
    chosen = shown.rows if shown.rows.any() else np.isfinite(model.y)
    points = model.points.take(chosen)
    loo = model.loo().take(chosen)
    name = shown.labels.values
    axes = list(new_axes(2, 2, (9, 7)).flat) if axes is None else axes
    against_y, against_x, against_mean, quantiles = axes
    rows = np.flatnonzero(np.isfinite(loo.residuals))
    ordered, every = np.sort(loo.residuals[rows]), 1 + len(rows) // _MOST_DOTS
    rows = rows[::every]
    z = loo.residuals[rows]
    dots: dict[str, Any] = {"marker": ".", "ls": "", "ms": _dot_size(len(rows))}
    guide: dict[str, Any] = {"color": "0.4", "lw": 0.8}

    against_y.plot(loo.mean[rows], loo.y[rows], **dots)
    against_y.axline((loo.mean[rows].mean(),) * 2, slope=1, **guide)
    against_y.set_title(str(loo), fontsize="medium")
    name_axes(against_y, "predicted from the other rows", name)
    for ax, values, label in (
        (against_x, points.column(0)[rows], model.labels.x[0]),
        (against_mean, loo.mean[rows], "predicted from the other rows"),
    ):
        ax.plot(values, z, **dots)
        for edge in (-1.96, 1.96):
            ax.axhline(edge, ls="--", **guide)
        name_axes(ax, label, "error, in standard deviations")
        shorten_dates(values, ax.xaxis)
    ranks = np.arange(len(ordered))
    ranks = ranks[(ranks % every == 0) | (np.minimum(ranks, ranks[::-1]) < 500)]  # all of the tails
    quantiles.plot(ndtri((ranks + 0.5) / len(ordered)), ordered[ranks], **dots)
    quantiles.axline((0, 0), slope=1, **guide)
    name_axes(quantiles, "normal quantile", "error, in standard deviations")
    return axes


def variogram(source: Fit | Variogram, *, ax: Axes | None = None) -> Axes:
    """Plot the empirical variogram: the semivariance against distance.

    The semivariance is half the mean squared difference between the values of the pairs of points
    in a bin of distances. For a fitted model, a line shows what it expects of the same pairs.

    Parameters
    ----------
    source : Fit or Variogram
        The result of `covary.fit`, or that of `covary.variogram`, which lets you choose the bins
        and the output.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import numpy as np
    >>> import covary as cv
    >>> t = np.linspace(0, 10, 40)
    >>> y = np.sin(t) + np.random.default_rng(0).normal(0, 0.2, 40)
    >>> ax = cv.plot.variogram(cv.variogram(t, y, bins=8))
    >>> ax.get_ylabel()
    'semivariance'
    >>> plt.close(ax.figure)
    """
    found = variogram_of(source) if isinstance(source, Fit) else source
    ax = ax or new_axes()
    ax.plot(found.distance, found.semivariance, "ko", label="data")
    if found.model is not None:
        ax.plot(found.distance, found.model, label="model")
        ax.legend(frameon=False)
    ax.set(xlim=(0, None), ylim=(0, None))
    name_axes(ax, "distance" + ", km" * found.in_km, "semivariance")
    return ax


def _time_label(model: Fit, column: int) -> str:
    return model.labels.x[column] + " (UTC)" * bool(model.points.columns.zone)


def _dot_size(count: int) -> float:
    return min(6.0, max(1.0, 60 / math.sqrt(count or 1)))

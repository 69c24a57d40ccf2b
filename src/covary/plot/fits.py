"""Pictures of fitted models."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from covary.devices import on_host
from covary.errors import InputError
from covary.fitting import Fit, Variogram
from covary.fitting import variogram as variogram_of
from covary.plot.axes import name_axes, new_axes, paint, shorten_dates
from covary.points import Inputs, Points, as_points

_CURVE_POINTS = 1500
_MAP_SIDE = 120
_MOST_DOTS = 20_000


def fit(
    model: Fit, x: Inputs | None = None, *, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """The data, the fitted function with its band, and the wider band for new observations.

    One input column, beside any covariates. The curve covers the data, and any points `x`.
    Before a forecast that is short beside the data, only the latest are shown.
    """
    points = _points_of(model)
    if len(model.input_columns) != 1:
        raise InputError(
            f"This picture needs one input column, but x has {len(model.input_columns)}."
        )
    (column,), rows, new = model.input_columns, points.values, points.values[:0]
    if x is not None:
        new = as_points(x).matched_to(points.columns, "x", "the data").values
    order = np.argsort(rows[:, column], kind="stable")
    last = rows[order[-1], column]
    if len(new) and new[:, column].min() >= last:
        recent = rows[order, column] >= last - 6 * (new[:, column].max() - last)
        order = order[-max(int(recent.sum()), 100) :]
    curve = np.vstack([each[:: 1 + len(each) // _CURVE_POINTS] for each in (rows[order], new)])
    if rows.shape[1] == 1:  # with covariates, only those rows are known
        curve = np.vstack([curve, np.linspace(curve.min(axis=0), curve.max(axis=0), _CURVE_POINTS)])
    at = points.like(curve[np.argsort(curve[:, column], kind="stable")])
    latent, t, show = model.posterior(at), at.column(column), _unlog(model)
    data_x = points.column(column)[order]
    ax = ax or new_axes(size=(8, 4))
    for marginal, alpha, label in (
        (model.predict(at), 0.15, f"{level:.0%} of new observations"),
        (latent, 0.3, f"{level:.0%} band of the function"),
    ):
        ax.fill_between(
            t,
            *map(show, map(on_host, marginal.interval(level))),
            color="C0",
            alpha=alpha,
            lw=0,
            label=label,
        )
    some = slice(None, None, 1 + len(order) // _MOST_DOTS)
    y, yerr = model.y[order][some], model.yerr[order][some]
    if yerr.any() and len(y) <= 300:
        ax.vlines(data_x[some], show(y - yerr), show(y + yerr), color="k", lw=0.6)
    ax.plot(data_x[some], show(y), "k.", markersize=_dot_size(len(y)), label="data")
    ax.plot(
        t,
        show(on_host(latent.mean)),
        color="C0",
        lw=1,
        label="median" if model.labels.log else "mean",
    )
    name_axes(ax, model.labels.x[column] + " (UTC)" * model.labels.utc, model.labels.y)
    shorten_dates(t, ax.xaxis)
    ax.legend(frameon=False, fontsize="small", ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def maps(
    model: Fit, x: Inputs | None = None, *, axes: Sequence[Axes] | None = None
) -> Sequence[Axes]:
    """Two maps over the first two input columns: the function's mean, and its standard deviation.

    Left out, the points `x` are a grid around the data. A model with more columns needs them.
    """
    points, names = _points_of(model), model.labels.x
    if len(names) < 2 or (x is None and len(names) > 2):
        remedy = " Give the points to map, with all their columns." * (len(names) > 2)
        raise InputError(f"A map needs two input columns, but the data have {len(names)}.{remedy}")
    if x is None:
        sides = np.linspace(points.values.min(axis=0), points.values.max(axis=0), _MAP_SIDE).T
        at = points.like(np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2))
    else:
        at = as_points(x).matched_to(points.columns, "x", "the data")
    latent = model.posterior(at)
    axes = new_axes(1, 2, (10, 4.5)) if axes is None else axes
    shown = np.flatnonzero(~np.isnan(model.y))[:: 1 + len(points) // 2000]
    sites = points.column(0)[shown], points.column(1)[shown]
    panels = (
        (on_host(latent.mean), "viridis", "mean"),
        (on_host(latent.std), "magma", "standard deviation"),
    )
    for ax, (values, colours, what) in zip(axes, panels, strict=True):
        low, high = values.min(), values.max()
        if what == "mean" and low < np.nanmax(model.y) and high > np.nanmin(model.y):
            # A guess far from the data must not take up the colours.
            low, high = max(low, np.nanmin(model.y)), min(high, np.nanmax(model.y))
        image = paint(ax, at, values, cmap=colours, norm=Normalize(low, high))
        beyond = ["neither", "min", "max", "both"][
            int(values.min() < low) + 2 * int(values.max() > high)
        ]
        fill = {"c": model.y[shown], "norm": image.norm} if what == "mean" else {"c": "w"}
        ax.scatter(*sites, s=_dot_size(len(shown)) ** 2, edgecolors="k", linewidths=0.3, **fill)
        ax.figure.colorbar(image, ax=ax, shrink=0.8, extend=beyond)
        ax.set_title(
            f"{what} of {model.labels.values}, without noise", fontsize="medium", parse_math=False
        )
        name_axes(ax, *names[:2])
    return axes


def residuals(model: Fit, *, axes: Sequence[Axes] | None = None) -> Sequence[Axes]:
    """Four views of the leave-one-out errors, which are standard normal if the model is right."""
    from scipy.special import ndtri

    points, loo, name = _points_of(model), model.loo(), model.labels.values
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
    """The empirical variogram, with what a fitted model expects of the same pairs."""
    found, ax = variogram_of(source) if isinstance(source, Fit) else source, ax or new_axes()
    ax.plot(found.distance, found.semivariance, "ko", label="data")
    if found.model is not None:
        ax.plot(found.distance, found.model, label="model")
        ax.legend(frameon=False)
    ax.set(xlim=(0, None), ylim=(0, None))
    name_axes(ax, "distance" + ", km" * found.in_km, "semivariance")
    return ax


def _points_of(model: Fit) -> Points:
    if not isinstance(model, Fit):
        raise InputError(f"This picture needs the result of fit; got {type(model).__name__}.")
    return model.points


def _unlog(model: Fit) -> Any:
    return np.exp if model.labels.log else np.asarray


def _dot_size(count: int) -> float:
    return min(6.0, max(1.0, 60 / math.sqrt(count)))

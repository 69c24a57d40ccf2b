"""The picture of a fitted motion."""

import numpy as np
from matplotlib.axes import Axes

from covary.fitting.motions import MotionFit
from covary.inputs.coercion import Inputs, as_points
from covary.inputs.observables import output_number
from covary.plot.axes import name_axes, new_axes, recent_rows, shorten_dates
from covary.runtime.devices import on_host


def path_and_forecast(
    model: MotionFit, x: Inputs | None, level: float, output: int | str | None, ax: Axes | None
) -> Axes:
    """With no times `x`, the forecast is for a fifth of the data's span."""
    number = output_number(output or 0, model.outputs) if model.outputs else None
    points, y = model.points, model.y if number is None else model.y[:, number]
    rows = np.argsort(points.values[:, 0])
    first, last = points.values[rows[~np.isnan(y[rows])][[0, -1]], 0]
    if x is None:
        new = np.linspace(last, last + (last - first) / 5, 200)[1:]
    else:
        new = as_points(x).matched_to(points.columns, "x", "the data").values[:, 0]
    if new.min() >= last:
        rows = rows[points.values[rows, 0] <= last]
        rows = rows[recent_rows(points.values[rows, 0], new.max(), 100)]
        new = np.append(last + 1e-6 * np.ptp(new), new)  # just after, so that it is a forecast
    at = points.like(np.unique(new)[:, None])
    prediction, t = model.predict(at), at.column(0)
    curves = np.array(list(map(on_host, (*prediction.interval(level), prediction.mean))))
    lower, upper, mean = curves if number is None else curves[..., number]
    ax = ax or new_axes(size=(8, 4))
    dots = 2 * bool(np.isnan(y[rows]).any())  # a value between two gaps has no line
    ax.plot(points.column(0)[rows], y[rows], "k.-", lw=0.8, ms=dots, label="data")
    ax.fill_between(t, lower, upper, color="C0", alpha=0.25, lw=0, label=f"{level:.0%} band")
    ax.plot(t, mean, color="C0", lw=1, label="mean")
    name_axes(ax, model.labels.x[0], model.labels.y if number is None else model.outputs[number])
    shorten_dates(t, ax.xaxis)
    ax.legend(frameon=False, fontsize="small", ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax

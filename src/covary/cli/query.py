"""Where a saved model is asked, and what is reported of it there."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import covary as cv
from covary.cli import places
from covary.cli.common import listed, say
from covary.cli.tables import Table
from covary.inputs.frames import with_zone
from covary.runtime.devices import on_host
from covary.wiener.paths import Paths


class Query(NamedTuple):
    """The input columns as they are written out, and which of their rows are whole."""

    columns: places.Columns
    whole: NDArray[np.bool_]
    grid: cv.Grid | None = None

    def points(self, model: cv.Fit | cv.MotionFit) -> dict[Any, NDArray[Any]]:
        names = model.points.columns.names or self.columns
        return dict(zip(names, (c[self.whole] for c in self.columns.values()), strict=True))


def query_for(
    model: cv.Fit | cv.MotionFit,
    table: Table | None,
    x: list[str] | None,
    grid: list[str] | None,
    horizon: str | None,
    step: str | None,
) -> Query:
    if (table is not None) + bool(grid) + bool(horizon) > 1:
        raise cv.InputError("Give only one of --at, --grid and --horizon.")
    if (step and not horizon) or (x and table is None):
        raise cv.InputError("--step goes with --horizon." if step else "--x goes with --at.")
    zone = model.points.columns.zone
    if table is not None:
        return _rows_of(table, model, listed(x, table.names))
    if grid:
        points = places.read_grid(grid, model.labels.x, model.points.columns.dated, zone)
        places.require_zones(grid, model)
        return Query(
            places.Listed(points, model.labels.x), np.ones(len(points), dtype=bool), points
        )
    columns = places.ahead(model, horizon, step) if horizon else places.across(model)
    return Query(columns, np.ones(len(columns[model.labels.x[0]]), dtype=bool))


def _rows_of(table: Table, model: cv.Fit | cv.MotionFit, chosen: list[str]) -> Query:
    names = places.in_table(table, model, chosen)
    labels = model.labels
    for position, (name, dated) in enumerate(zip(names, model.points.columns.dated, strict=True)):
        values = table.column(name, digits_may_be_dates=dated)
        table.refuse_undeclared_codes(name)
        if not table.complete([name])[0].any():
            continue
        if (values.dtype.kind == "M") != dated:
            found, wanted = ("numbers", "dates") if dated else ("dates", "numbers")
            raise cv.InputError(
                f"The column {name} holds {found}, but the model was fitted to {wanted}."
            )
        if dated and position in model.input_columns:
            places.require_zone(model, table.is_zoned(name), f"those in the column {name}")
    whole, reasons = table.complete(names)
    if not whole.any():
        raise cv.InputError(f"No row of the file has all of {', '.join(names)}.")
    if reasons:
        say(
            f"Left {len(table) - whole.sum():,} of {len(table):,} rows empty: {'; '.join(reasons)}."
        )
    columns = (with_zone(table.column(name), model.points.columns.zone) for name in names)
    return Query(dict(zip(labels.x, columns, strict=True)), whole)


def chosen_process(model: cv.Fit, component: list[str] | None, derivative: str | None) -> cv.GP:
    process, inputs = model.posterior, [name.lower() for name in model.labels.x]
    if component:
        process = process.component(*listed(component, process.components))
    if derivative is None:
        return process
    if derivative.lower() not in inputs:
        raise cv.InputError(
            f"--derivative takes one of {', '.join(model.labels.x)}; got {derivative!r}."
        )
    return process.derivative(inputs.index(derivative.lower()))


def statistics(
    marginal: cv.Marginal | Paths, level: float, outputs: Sequence[str], *, log: bool
) -> dict[str, Any]:
    table = _summarised(marginal, level, log=log)
    if not outputs:
        return table
    return {
        f"{output}_{name}": values[:, j]
        for j, output in enumerate(outputs)
        for name, values in table.items()
    }


def _summarised(marginal: cv.Marginal | Paths, level: float, *, log: bool) -> dict[str, Any]:
    lower, upper, mean, var = map(on_host, (*marginal.interval(level), marginal.mean, marginal.var))
    if not log:
        return {"mean": mean, "std": np.sqrt(var), "lower": lower, "upper": upper}
    with np.errstate(over="ignore"):
        expected = np.exp(mean + var / 2)
        spread, ends = expected * np.sqrt(np.expm1(var)), np.exp([lower, upper, mean])
    return {"mean": expected, "std": spread, "lower": ends[0], "upper": ends[1], "median": ends[2]}

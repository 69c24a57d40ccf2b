"""`covary predict`."""

import secrets
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from typer import Argument, Option

import covary as cv
from covary.cli import common, output, pictures, places
from covary.cli.common import listed, say
from covary.cli.tables import Table
from covary.devices import on_host


class Query(NamedTuple):
    """The input columns as they are written out, and which of their rows are whole."""

    columns: places.Columns
    whole: NDArray[np.bool_]
    grid: cv.Grid | None = None

    def points(self, model: cv.Fit) -> dict[Any, NDArray[Any]]:
        names = model.points.columns.names or self.columns
        return dict(zip(names, (c[self.whole] for c in self.columns.values()), strict=True))


def query_for(
    model: cv.Fit,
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
    if table is not None:
        return _rows_of(table, model, listed(x, table.names))
    if grid:
        points = places.read_grid(grid, model.labels.x, model.points.columns.dated)
        return Query(
            places.Listed(points, model.labels.x), np.ones(len(points), dtype=bool), points
        )
    columns = places.ahead(model, horizon, step) if horizon else places.across(model)
    return Query(columns, np.ones(len(columns[model.labels.x[0]]), dtype=bool))


def _rows_of(table: Table, model: cv.Fit, chosen: list[str]) -> Query:
    names, labels = places.in_table(table, model, chosen), model.labels
    for name, dated in zip(names, model.points.columns.dated, strict=True):
        table.refuse_undeclared_codes(name)
        if (table.column(name).dtype.kind == "M") != dated and table.complete([name])[0].any():
            own, theirs = ("numbers", "dates") if dated else ("dates", "numbers")
            raise cv.InputError(
                f"The column {name} holds {own}, but the model was fitted to {theirs}."
            )
        if dated and labels.utc and not table.is_zoned(name):
            raise cv.InputError(
                f"The model's times had a zone, and those in the column {name} have none. "
                "Add one, such as Z or +02:00."
            )
    whole, reasons = table.complete(names)
    if not whole.any():
        raise cv.InputError(f"No row of the file has all of {', '.join(names)}.")
    if reasons:
        say(
            f"Left {len(table) - whole.sum():,} of {len(table):,} rows empty: {'; '.join(reasons)}."
        )
    columns = {label: table.column(name) for label, name in zip(labels.x, names, strict=True)}
    return Query(columns, whole)


def predict(
    model_file: Annotated[
        Path, Argument(metavar="MODEL", help="Saved by covary fit.", show_default=False)
    ],
    at: common.At = None,
    x: Annotated[
        list[str] | None, Option(help="The columns of --at, if their names differ.")
    ] = None,
    grid: common.Grid = None,
    horizon: common.Horizon = None,
    step: common.Step = None,
    latent: Annotated[
        bool, Option("--latent", help="The function itself, without the noise of observations.")
    ] = False,
    component: Annotated[
        list[str] | None,
        Option(help='Only these terms, by their names in the summary. The trend is "mean".'),
    ] = None,
    derivative: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The slope along this input. Dates count in days."),
    ] = None,
    yerr: Annotated[
        str | None, Option(help="A column of --at with the new observations' errors.")
    ] = None,
    level: Annotated[float, Option(help="Of the central interval.")] = 0.95,
    draws: Annotated[int, Option(min=0, help="Add this many joint draws, a column each.")] = 0,
    seed: common.Seed = None,
    device: common.Device = None,
    out: Annotated[
        Path | None, Option("--output", "-o", help="A .csv file. Left out, CSV is printed.")
    ] = None,
    plot: Annotated[Path | None, Option(help="Also draw them: .png, .svg or .pdf.")] = None,
    missing: common.Missing = None,
    date_format: common.DateFormat = None,
    decimal: common.Decimal = None,
) -> None:
    """Predict from a saved model: at a file's rows, on a grid, or some way ahead."""
    with common.plain_errors():
        output.require_writable([(out, (".csv",)), (plot, pictures.KINDS)], inputs=[model_file, at])
        model = cv.load(model_file, device=device)
        if not (at or grid or horizon):
            raise cv.InputError("Say where to predict, with --at, --grid or --horizon.")
        table = common.table_at(at, missing, date_format, decimal) if at else None
        query = query_for(model, table, x, grid, horizon, step)
        points, errors = query.points(model), None
        process, labels = _chosen(model, component, derivative), model.labels
        if not process.is_whole:  # a part or a slope of a logarithm stays one
            latent, labels = True, labels._replace(y=labels.values, log=False)
        if yerr:
            if table is None or latent or labels.log or model.outputs:
                raise cv.InputError(
                    "--yerr goes with --at, and not with --latent, --log or several outputs."
                )
            errors = table.column(table.resolve(yerr, "--yerr"))[query.whole]
        marginal = process(points) if latent else model.predict(points, yerr=errors)
        columns = dict(query.columns)
        for name, values in _statistics(marginal, level, model.outputs, log=labels.log).items():
            name = f"predicted_{name}" if name in columns else name
            columns[name] = np.full(len(query.whole), np.nan)
            columns[name][query.whole] = values
        seed = secrets.randbits(32) if seed is None else seed
        what = "the function itself" if latent else "new observations"
        if not process.is_whole:
            what = "the slope of " * bool(derivative) + "a part of " * bool(component) + labels.y
        what += "" if model.plan().exact else ", approximately,"
        seeded = f", with --seed {seed}" * (draws > 0)
        say(f"Predicting {what} at {marginal.shape[0]:,} points{seeded}.")
        ensemble = output.Ensemble(
            marginal, draws, seed, columns, query.whole, labels, "draw", outputs=model.outputs
        )
        picture = partial(pictures.of_fit, model, points, plot, level=level, draws=ensemble)
        if not process.is_whole:
            picture = partial(pictures.of_reading, process, points, what, plot, level=level)
        output.write_all({out: output.table_writer(ensemble, out), plot: picture})
        if out is None:
            output.print_table(ensemble)


def _chosen(model: cv.Fit, component: list[str] | None, derivative: str | None) -> cv.GP:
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


def _statistics(
    marginal: cv.Marginal, level: float, outputs: Sequence[str], *, log: bool
) -> dict[str, Any]:
    table = _summarised(marginal, level, log=log)
    if not outputs:
        return table
    return {
        f"{output}_{name}": values[:, j]
        for j, output in enumerate(outputs)
        for name, values in table.items()
    }


def _summarised(marginal: cv.Marginal, level: float, *, log: bool) -> dict[str, Any]:
    lower, upper, mean, var = map(on_host, (*marginal.interval(level), marginal.mean, marginal.var))
    if not log:
        return {"mean": mean, "std": np.sqrt(var), "lower": lower, "upper": upper}
    with np.errstate(over="ignore"):
        expected = np.exp(mean + var / 2)
        spread, ends = expected * np.sqrt(np.expm1(var)), np.exp([lower, upper, mean])
    return {"mean": expected, "std": spread, "lower": ends[0], "upper": ends[1], "median": ends[2]}

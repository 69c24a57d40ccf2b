"""`covary predict`."""

import secrets
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
lazy import numpy as np

import covary as cv
from covary.cli import common
from covary.cli.common import say
lazy from covary.cli import output, pictures, widths
lazy from covary.cli.query import chosen_process, query_for, statistics
lazy from covary.cli.tables import read_table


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
    width: common.Width = None,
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
    sep: common.Sep = None,
    skip: common.Skip = None,
    sheet: common.Sheet = None,
) -> None:
    """Predict from a saved model: at a file's rows, on a grid, or some way ahead."""
    with common.plain_errors():
        output.require_writable([(out, (".csv",)), (plot, pictures.KINDS)], inputs=[model_file, at])
        model = cv.load(model_file, device=device)
        if not (at or grid or horizon):
            raise cv.InputError("Say where to predict, with --at, --grid or --horizon.")
        table = None
        if at:
            table = read_table(
                at,
                missing=missing,
                date_format=date_format,
                decimal=decimal,
                sep=sep,
                skip=skip,
                sheet=sheet,
            )
        query = query_for(model, table, x, grid, horizon, step)
        points, errors = query.points(model), None
        process: Any = model.posterior
        labels, is_part = model.labels, bool(component or derivative)
        if isinstance(model, cv.Fit):
            process = chosen_process(model, component, derivative)
        elif is_part or width or yerr:
            raise cv.InputError("A motion has no --component, --derivative, --width or --yerr.")
        if is_part:  # a part or a slope of a logarithm stays one
            latent, labels = True, labels._replace(y=labels.values, log=False)
        if yerr:
            if table is None or latent or labels.log or model.outputs:
                raise cv.InputError(
                    "--yerr goes with --at, and not with --latent, --log or several outputs."
                )
            errors = table.column(table.resolve(yerr, "--yerr"), digits_may_be_dates=False)
            errors = errors[query.whole]
        inputs = len(model.input_columns)
        rows: Any = points
        ends: dict[str, Any] = {}
        if width:
            lower, upper = widths.intervals(points, width, inputs, log=labels.log, allow_mixed=True)
            rows = cv.Averages(lower, upper)
            for label, name in zip(labels.x[:inputs], points, strict=False):
                ends |= {f"{label}_start": lower[name], f"{label}_end": upper[name]}
        is_noisy = isinstance(model, cv.Fit) and not latent
        marginal = process(rows) if not is_noisy else model.predict(rows, yerr=errors)  # type: ignore[call-arg]
        columns = dict(query.columns)
        results = statistics(marginal, level, model.outputs, log=labels.log)
        for name, values in (results | ends).items():
            name = f"predicted_{name}" if name in columns else name
            columns[name] = np.full(len(query.whole), None, values.dtype)  # NaN or NaT
            columns[name][query.whole] = values
        seed = secrets.randbits(32) if seed is None else seed
        what = "the function itself" if latent else "new observations"
        if is_part:
            what = "the slope of " * bool(derivative) + "a part of " * bool(component) + labels.y
        what += "" if model.plan().exact else ", approximately,"
        what = f"averages of {what}" if width else what
        if model.points.operator.has_boxes and not width:
            say("The data were averages, and these are values at points. See --width.")
        seeded = f", with --seed {seed}" * (draws > 0)
        say(f"Predicting {what} at {marginal.shape[0]:,} points{seeded}.")
        ensemble = output.Ensemble(
            marginal, draws, seed, columns, query.whole, labels, "draw", outputs=model.outputs
        )
        picture = partial(pictures.of_fit, model, points, plot, level=level, draws=ensemble)
        if is_part:
            picture = partial(pictures.of_reading, process, points, what, plot, level=level)
        output.write_all({out: output.table_writer(ensemble, out), plot: picture})
        if out is None:
            output.print_table(ensemble)

"""`covary fit`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
lazy import numpy as np

import covary as cv
from covary.cli import common
from covary.cli.common import say, show
lazy from covary.cli import choices, each, motions, output, pictures, places, widths
lazy from covary.cli.expressions import parse_method, parse_motion, parse_setting
lazy from covary.cli.roles import choose_columns, read_rows
lazy from covary.cli.tables import read_table
lazy from covary.runtime.devices import as_device

_FOR_EACH = "Matern(nu=1.5)"
_BLOCKS = 10


def fit(
    data: Annotated[Path, Argument(help="A CSV, Parquet or Excel file.", show_default=False)],
    x: Annotated[
        list[str] | None,
        Option(help='Input columns, by name or number: --x lon,lat. "row" is the row number.'),
    ] = None,
    y: Annotated[
        list[str] | None, Option(help="The column to model. Several are correlated outputs.")
    ] = None,
    yerr: Annotated[list[str] | None, Option(help="A column of standard errors for each.")] = None,
    width: common.Width = None,
    covariate: Annotated[
        list[str] | None, Option(help="Columns that enter the trend, and not the kernel.")
    ] = None,
    by: Annotated[
        str | None, Option(help="A column that names many series. Each is fitted on its own.")
    ] = None,
    log: Annotated[bool, Option("--log", help="Model the logarithm of a positive y.")] = False,
    lonlat: Annotated[
        bool, Option("--lonlat", help="The first two inputs are longitude and latitude.")
    ] = False,
    kernel: Annotated[
        list[str] | None,
        Option(
            help='As in Python: "Matern(nu=1.5)". Several are ranked; left out, a few usual ones.'
        ),
    ] = None,
    process: Annotated[
        str | None,
        Option(help="In place of a kernel, a motion: \"MeanReversion(time_unit='year')\"."),
    ] = None,
    mean: Annotated[
        str, Option(help='"Trend(degree)", a known number, or "Param()".')
    ] = "Trend(0)",
    noise: Annotated[
        str | None, Option(help='A variance to start from, 0, "Fixed(0.1)" or "VaryingNoise()".')
    ] = None,
    method: common.Method = None,
    device: common.Device = None,
    starts: Annotated[int | None, Option(min=1, help="How many starts to climb from.")] = None,
    folds: Annotated[int | None, Option(min=2, help="Also cross-validate, with refitting.")] = None,
    blocked: Annotated[bool, Option("--blocked", help="Folds are stretches or regions.")] = False,
    out: Annotated[
        Path | None,
        Option("--output", "-o", help="Save the model: .json. With --by, the table: .csv."),
    ] = None,
    plot: Annotated[Path | None, Option(help="Draw the fit, or maps: .png, .svg or .pdf.")] = None,
    horizon: common.Horizon = None,
    residuals: Annotated[Path | None, Option(help="Draw the leave-one-out errors.")] = None,
    components: Annotated[Path | None, Option(help="Draw each term of a series.")] = None,
    variogram: Annotated[Path | None, Option(help="Draw the variogram, with the model's.")] = None,
    missing: common.Missing = None,
    date_format: common.DateFormat = None,
    decimal: common.Decimal = None,
    sep: common.Sep = None,
    skip: common.Skip = None,
    sheet: common.Sheet = None,
) -> None:
    """Fit a model to the columns of a table, and print its summary."""
    with common.plain_errors():
        wanted = [
            (out, (".csv" if by else ".json",)),
            *((path, pictures.KINDS) for path in (plot, residuals, components, variogram)),
        ]
        output.require_writable(wanted, inputs=[data])
        if horizon and not plot:
            raise cv.InputError("Here --horizon extends --plot. For numbers, use covary predict.")
        if by and (
            any(path for path, _ in wanted[1:])
            or folds
            or blocked
            or width
            or len(kernel or ()) > 1
        ):
            raise cv.InputError(
                "--by takes one kernel and no --width, and gives no pictures or folds."
            )
        as_device(device)
        motion = None if process is None else parse_motion(process)
        of_kernels = (
            yerr,
            width,
            covariate,
            by,
            log,
            lonlat,
            kernel,
            noise,
            method,
            device,
            starts,
        )
        of_checks = (folds, blocked, residuals, components, variogram, mean != "Trend(0)")
        if motion and any((*of_kernels, *of_checks)):
            raise cv.InputError(
                "--process goes only with --x, --y, -o, --plot, --horizon and the table's options."
            )
        table = read_table(
            data,
            missing=missing,
            date_format=date_format,
            decimal=decimal,
            sep=sep,
            skip=skip,
            sheet=sheet,
            by=by,
        )
        by = by and table.resolve(by, "--by")
        roles = choose_columns(table, x, y, yerr, covariate, by)
        inputs, labels = roles.inputs, roles.labels(log=log)
        points, values, errors, names = read_rows(table, roles, log=log)
        if motion:
            motions.fit(motion, points, values, labels, out, plot, horizon)
            return
        count = len(points[labels.x[0]])
        texts = choices.on_globe(kernel, inputs) if lonlat else kernel
        options: dict[str, Any] = {
            "noise": None if noise is None else parse_setting(noise, "noise"),
            "yerr": errors,
            "method": parse_method(method),
            "device": device,
            "starts": starts,
        }
        trend = choices.mean_for(mean, inputs, len(labels.x))
        if by:
            text = texts[len(texts) // 2] if texts else _FOR_EACH
            gp = cv.GP(choices.kernels_for([text], inputs, len(labels.x), count)[text], trend)
            say(f"Fitting {text} to each {by}.")
            each.write(cv.fit_each(gp, points, values, by=names, **options), by, out)
            return
        if horizon:
            places.require_series(labels.x, inputs, "--horizon")
            places.times_after(points[labels.x[0]], horizon, None)  # as a check
        folds = folds or (_BLOCKS if blocked else None)
        observed = np.isfinite(list(values.values()) if len(roles.y) > 1 else values).sum()
        if folds and folds > observed:
            raise cv.InputError(f"There are {folds} folds, but only {observed} observations.")
        if plot and inputs > 1 and len(labels.x) > 2:
            cause = f"takes one or two input columns, and there are {inputs}"
            if inputs == 2:
                cause = "cannot draw a map without the covariates all over it"
            raise cv.InputError(
                f"--plot {cause}. Use --residuals, or covary predict --at with --plot."
            )
        kernels = choices.kernels_for(texts, inputs, len(labels.x), count)
        if components and inputs > 1:
            raise cv.InputError(f"--components takes one input column, and there are {inputs}.")
        rows: Any = points
        if width:
            rows = cv.Averages(*widths.intervals(points, width, inputs, log=log, allow_mixed=False))
        ranking = cv.compare(kernels, rows, values, mean=trend, **options)
        model = ranking.best
        model.labels = labels
        output.write_all({out: model.write})  # first, so that no later failure costs the fit
        if len(ranking) > 1:
            show(f"{ranking}\n\nTook {ranking.names[0]}, which has the lowest BIC.\n")
        show(model)
        if folds:
            scores = model.cross_validate(folds, blocked=blocked)
            show(f"{folds} {'blocked ' * blocked}folds: {scores}")
        future = places.ahead(model, horizon, None) if horizon else None
        output.write_all(
            {
                plot: partial(pictures.of_fit, model, future, plot),
                residuals: partial(pictures.of_residuals, model, residuals),
                components: partial(pictures.of_components, model, future, components),
                variogram: partial(pictures.of_variogram, model, variogram),
            }
        )

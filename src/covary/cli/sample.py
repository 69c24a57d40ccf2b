"""`covary sample`."""

import secrets
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import covary as cv
from covary.cli import common, output, pictures, places
from covary.cli.expressions import parse_kernel, parse_mean
from covary.cli.predict import query_for


def sample(
    model_file: Annotated[
        Path | None,
        Argument(metavar="[MODEL]", help="Saved by covary fit. Paths are then given its data."),
    ] = None,
    kernel: Annotated[
        str | None, Option(help='The covariance, as in Python: "Matern(nu=1.5) + White(0.1)".')
    ] = None,
    mean: Annotated[str | None, Option(help='A number, or a formula in t: "2 + sin(t)".')] = None,
    grid: common.Grid = None,
    at: common.At = None,
    horizon: common.Horizon = None,
    step: common.Step = None,
    paths: Annotated[int, Option(min=1, help="How many paths to draw.")] = 1,
    seed: common.Seed = None,
    noise: Annotated[float, Option(help="Variance of independent noise on each value.")] = 0.0,
    method: common.Method = None,
    out: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="A .csv (a column a path), .npy (a row a path), .png, .svg or .pdf file. "
            "Without this or --plot, CSV is printed.",
        ),
    ] = None,
    plot: Annotated[Path | None, Option(help="Also draw the paths: .png, .svg or .pdf.")] = None,
    missing: common.Missing = None,
    date_format: common.DateFormat = None,
    decimal: common.Decimal = None,
) -> None:
    """Draw paths of a process, or of a saved model given its data."""
    with common.plain_errors():
        wanted = [(out, (*output.TABLES, *pictures.KINDS)), (plot, pictures.KINDS)]
        output.require_writable(wanted, inputs=[model_file, at])
        seed = secrets.randbits(32) if seed is None else seed
        model = None
        if model_file and not (kernel or mean):
            model = cv.load(model_file)
            table = common.table_at(at, missing, date_format, decimal) if at else None
            query = query_for(model, table, None, grid, horizon, step)
            marginal = model.posterior(query.points(model), noise=noise, method=method)
            job = output.Ensemble(marginal, paths, seed, query.columns, query.whole, model.labels)
            title = f"{model.labels.y}, given the data"
        elif kernel is not None and not (model_file or at or horizon or step):
            process = cv.GP(parse_kernel(kernel), parse_mean(mean or "0"))
            columns = places.on_grid(grid or ["0:1:101"], ["t"], [False])
            marginal, title = process(columns["t"], noise=noise, method=method), kernel
            job = output.Ensemble(marginal, paths, seed, columns)
        else:
            raise cv.InputError(
                "Give a saved model, or --kernel. --mean goes with --kernel, and --at and "
                "--horizon go with a model."
            )
        method = marginal.plan("sample").method
        summary = f"{paths:,} x {len(marginal):,} values by the {method} method (exact)"
        common.say(f"Drawing {summary}, with --seed {seed}.")
        output.write_all(
            {
                path: partial(pictures.of_paths, job, title, model, path)
                if path and path.suffix.lower() in pictures.KINDS
                else output.table_writer(job, path)
                for path in (out, plot)
            }
        )
        if not (out or plot):
            output.print_table(job)

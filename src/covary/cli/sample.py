"""`covary sample`."""

import secrets
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option
lazy import numpy as np

import covary as cv
from covary.cli import common
lazy from covary.cli import output, pictures, places
lazy from covary.cli.expressions import parse_kernel, parse_mean, parse_method
lazy from covary.cli.output import Ensemble
lazy from covary.cli.passages import of_motion, write_passages
lazy from covary.cli.query import query_for
lazy from covary.cli.tables import read_table
lazy from covary.inputs.coercion import as_points
lazy from covary.wiener.paths import Paths

_UNIT_INTERVAL = ["0:1:101"]


class Construction(StrEnum):
    bridge = "bridge"
    pca = "pca"


def sample(
    model_file: Annotated[
        Path | None,
        Argument(metavar="[MODEL]", help="Saved by covary fit. Paths are then given its data."),
    ] = None,
    kernel: Annotated[
        str | None, Option(help='The covariance, as in Python: "Matern(nu=1.5) + White(0.1)".')
    ] = None,
    mean: Annotated[
        str | None, Option(help='A number, or a formula in t, or in x, y and z: "2 + sin(t)".')
    ] = None,
    process: Annotated[
        str | None,
        Option(
            help='In place of a kernel: "GeometricBrownianMotion(volatility=0.2, initial=100)".'
        ),
    ] = None,
    grid: common.Grid = None,
    at: common.At = None,
    horizon: common.Horizon = None,
    step: common.Step = None,
    paths: Annotated[int, Option(min=1, help="How many paths or fields to draw.")] = 1,
    seed: common.Seed = None,
    noise: Annotated[float, Option(help="Variance of independent noise on each value.")] = 0.0,
    method: common.Method = None,
    device: common.Device = None,
    antithetic: Annotated[bool, Option("--antithetic", help="In mirrored pairs.")] = False,
    sobol: Annotated[Construction | None, Option(help="From scrambled Sobol points.")] = None,
    float32: Annotated[bool, Option("--float32", help="In single precision.")] = False,
    barrier: Annotated[
        list[float] | None,
        Option(
            help="For a --process: write when each path first reached this. "
            "Give it twice for an interval."
        ),
    ] = None,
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
    sep: common.Sep = None,
    skip: common.Skip = None,
    sheet: common.Sheet = None,
) -> None:
    """Draw paths or fields of a process, or of a saved model given its data."""
    with common.plain_errors():
        kinds = (*output.TABLES, *pictures.KINDS) if barrier is None else (".csv",)
        output.require_writable([(out, kinds), (plot, pictures.KINDS)], inputs=[model_file, at])
        sources = {"a saved model": model_file, "--kernel": kernel, "--process": process}
        given = [name for name, source in sources.items() if source is not None]
        if len(given) != 1:
            raise cv.InputError("Give one of a saved model, --kernel and --process.")
        for option, value, needs in (
            ("--mean", mean, ["--kernel"]),
            ("--at, --horizon or --step", at or horizon or step, ["a saved model"]),
            ("--noise or --method", noise or method, ["a saved model", "--kernel"]),
            ("--barrier", barrier is not None, ["--process", "a saved model"]),
        ):
            if value and given[0] not in needs:
                raise cv.InputError(f"{option} goes with {' or '.join(needs)}, not {given[0]}.")

        seed, model = secrets.randbits(32) if seed is None else seed, None
        if model_file:
            model = cv.load(model_file, device=device)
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
            query = query_for(model, table, None, grid, horizon, step)
            title = f"{model.labels.y}, given the data"
            marginal: cv.Marginal | Paths
            if isinstance(model, cv.Fit):
                at_points = query.grid or query.points(model)
                marginal = model.posterior(at_points, noise=noise, method=parse_method(method))
            elif noise or method:
                raise cv.InputError("--noise and --method do not go with a saved motion.")
            else:
                marginal = model.posterior(as_points(query.points(model)), device=device)
            job = Ensemble(
                marginal,
                paths,
                seed,
                query.columns,
                query.whole,
                model.labels,
                outputs=model.outputs,
            )
        elif kernel is not None:
            names = places.column_names(len(grid or _UNIT_INTERVAL))
            points = places.read_grid(grid or _UNIT_INTERVAL, names, [False] * len(names))
            gp = cv.GP(parse_kernel(kernel), parse_mean(mean, names) if mean else 0.0)
            marginal = gp(points, noise=noise, method=parse_method(method), device=device)
            columns = places.Listed(points, names)
            whole = np.ones(len(points), dtype=bool)
            job, title = Ensemble(marginal, paths, seed, columns, whole, outputs=gp.outputs), kernel
        else:
            job = of_motion(str(process), grid or _UNIT_INTERVAL, paths, seed, device)
            title = str(process)
        dtype = np.float32 if float32 else np.float64
        job = replace(
            job, options={"antithetic": antithetic, "sobol": sobol and sobol.value, "dtype": dtype}
        )

        plan = job.source.plan("sample")
        how = f"by the {plan.method} method ({'exact' if plan.exact else 'approximate'})"
        how += " on the GPU" * (plan.device != "cpu")
        how = f"from Sobol points ({sobol.value})" if sobol else how
        shape = " x ".join(f"{count:,}" for count in (paths, *job.source.shape))
        common.say(f"Drawing {shape} values {how}, with --seed {seed}.")
        writers = {
            path: partial(pictures.of_paths, job, title, model, path)
            if path and path.suffix.lower() in pictures.KINDS
            else output.table_writer(job, path)
            for path in (out, plot)
        }
        if barrier is not None:
            writers[out] = partial(write_passages, job, barrier)
        output.write_all(writers)
        if barrier is not None and not out:
            output.print_with(writers[out])
        elif not (out or plot):
            output.print_table(job)

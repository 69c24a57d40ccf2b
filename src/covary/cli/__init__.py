"""The `covary` command."""

import secrets
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from typer import Option

import covary as cv
from covary.cli import output
from covary.cli.expressions import parse_kernel, parse_mean
from covary.inputs import Array
from covary.memory import require_memory

app = typer.Typer(
    help="Gaussian processes: write the model once, and get the fastest exact algorithm.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

KernelText = Annotated[
    str, Option(help='The covariance, as in Python: "Matern(nu=1.5) + White(0.1)".')
]


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"covary {cv.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
def sample(
    kernel: KernelText,
    mean: Annotated[str, Option(help='A number, or a formula in t: "2 + sin(t)".')] = "0",
    grid: Annotated[
        str, Option(metavar="FIRST:LAST:COUNT", help="Evenly spaced times, both ends included.")
    ] = "0:1:101",
    paths: Annotated[int, Option(min=1, help="How many paths to draw.")] = 1,
    seed: Annotated[int | None, Option(min=0, help="Left out, one is chosen and shown.")] = None,
    noise: Annotated[float, Option(help="Variance of independent noise on each value.")] = 0.0,
    method: Annotated[
        str | None, Option(help="diagonal, low_rank, markov or dense. Left out, the fastest.")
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
) -> None:
    """Draw paths of a process."""
    with _plain_errors():
        process = cv.GP(parse_kernel(kernel), parse_mean(mean))
        marginal = process(_parse_grid(grid), noise=noise, method=method)
        job = output.Ensemble(marginal, paths, secrets.randbits(32) if seed is None else seed)
        method = marginal.plan("sample").method
        summary = f"{paths:,} x {len(marginal):,} values by the {method} method (exact)"
        typer.echo(f"Drawing {summary}, with --seed {job.seed}.", err=True)
        output.write(job, out, plot, title=kernel)


@app.command()
def check(
    kernel: KernelText,
    dims: Annotated[
        int | None, Option(min=1, help="Input dimensions. Left out, the fewest that it needs.")
    ] = None,
) -> None:
    """Check that a kernel is a covariance function. Exits with 1 if it is not."""
    with _plain_errors():
        report = cv.check(parse_kernel(kernel), dims=dims)
    typer.echo(report)
    raise typer.Exit(0 if report.valid else 1)


@contextmanager
def _plain_errors() -> Iterator[None]:
    # Leave by an exception on SIGTERM too, so that unfinished files are removed.
    previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has had enough, and Typer leaves quietly
    except (cv.CovaryError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None
    finally:
        signal.signal(signal.SIGTERM, previous)


def _parse_grid(text: str) -> Array:
    try:
        first, last, count = map(float, text.split(":"))
    except ValueError:
        first = last = count = np.nan
    if not (np.isfinite(last - first) and count >= 1 + (first != last) and count.is_integer()):
        raise cv.InputError(
            "--grid must be three plain numbers, FIRST:LAST:COUNT, where COUNT is how many times "
            f"there are, not their step, as in --grid=-3:3:100; got {text!r}."
        )
    require_memory(48 * count, f"A grid of {count:,.0f} times", "Take fewer.")
    return np.linspace(first, last, int(count))

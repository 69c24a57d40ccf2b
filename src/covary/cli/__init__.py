"""The `covary` command. Each subcommand imports its work as it runs, so that help is quick."""

import io
import os
import sys
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

import covary as cv
from covary.cli import fit, predict, sample
from covary.cli.common import plain_errors
lazy from covary.cli.expressions import parse_kernel


class _Commands(TyperGroup):
    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows, the * of --missing "*" would become the names of files.
        options["windows_expand_args"] = False
        return super().main(*args, **options)


app = typer.Typer(
    cls=_Commands,
    help="Gaussian processes: write the model once, and get the fastest exact algorithm.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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
    # Pictures go to files, and a notebook's backend may not be installed here.
    os.environ["MPLBACKEND"] = "agg"
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of some name
        sys.stdout.reconfigure(errors="backslashreplace")


app.command()(fit.fit)
app.command()(predict.predict)
app.command()(sample.sample)


@app.command()
def check(
    kernel: Annotated[str, Option(help='The covariance, as in Python: "Spherical()".')],
    dims: Annotated[
        int | None, Option(min=1, help="Input dimensions. Left out, the fewest that it needs.")
    ] = None,
) -> None:
    """Check that a kernel is a covariance function. Exits with 1 if it is not."""
    with plain_errors():
        report = cv.check(parse_kernel(kernel), dims=dims)
    typer.echo(report)
    raise typer.Exit(0 if report.valid else 1)

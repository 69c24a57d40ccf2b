"""The `covary` command. Each subcommand imports its work as it runs, so that help is quick."""

from typing import Annotated

import typer
from typer import Option

import covary as cv
from covary.cli import fit, predict, sample
from covary.cli.common import plain_errors

app = typer.Typer(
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
    pass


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
    from covary.cli.expressions import parse_kernel

    with plain_errors():
        report = cv.check(parse_kernel(kernel), dims=dims)
    typer.echo(report)
    raise typer.Exit(0 if report.valid else 1)

"""What the commands share: options, and how they speak."""

import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import covary as cv

if TYPE_CHECKING:
    from covary.cli.tables import Table

_FILES = "Reading the table"

Method = Annotated[
    str | None,
    Option(help="Left out, the fastest exact one. 'Vecchia(neighbors=30)' approximates."),
]
Device = Annotated[str | None, Option(help='"cuda" works on the GPU.')]
Seed = Annotated[int | None, Option(min=0, help="Left out, one is chosen and shown.")]
Missing = Annotated[
    list[str] | None,
    Option(
        metavar="CODE",
        help="A code for a missing value, as in --missing=-200. Repeat it for more.",
        rich_help_panel=_FILES,
    ),
]
DateFormat = Annotated[
    str | None,
    Option(help='How dates are written, if that is ambiguous: "%d/%m/%Y".', rich_help_panel=_FILES),
]
Decimal = Annotated[
    str | None,
    Option(help='The decimal mark, if that is ambiguous: "," or ".".', rich_help_panel=_FILES),
]
Grid = Annotated[
    list[str] | None,
    Option(
        metavar="FIRST:LAST:COUNT",
        help="Evenly spaced numbers, or a model's dates, with both ends. One for each column.",
    ),
]
At = Annotated[Path | None, Option(help="A table with the model's input columns.")]
Horizon = Annotated[
    str | None,
    Option(help="How far past the data, in the units of x. For dates: 90d, 6mo, 10y and so on."),
]
Width = Annotated[
    str | None,
    Option(help="Each row is a mean over this much of x, around it. For dates: 30min, 7d."),
]
Step = Annotated[str | None, Option(help="Between points of the horizon. Left out, the data's.")]


def say(message: str) -> None:
    typer.echo(message, err=True)


def table_at(
    path: Path, missing: list[str] | None, dates: str | None, decimal: str | None
) -> "Table":
    from covary.cli.tables import read_table

    return read_table(path, missing=missing or (), date_format=dates, decimal=decimal)


def listed(options: Sequence[str] | None, known: Sequence[str]) -> list[str]:
    """From an option that is repeated, or lists names with commas. A `known` name is not split."""
    return [
        name.strip()
        for option in options or ()
        for name in ([option] if option in known else option.split(","))
    ]


@contextmanager
def plain_errors() -> Iterator[None]:
    # Leave by an exception on SIGTERM too, so that unfinished files are removed.
    previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cv.FitWarning)  # they are in the summary
            yield
    except BrokenPipeError:
        raise  # the reader has had enough, and Typer leaves quietly
    except (cv.CovaryError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        say(f"Error: {f'Cannot read {error.filename}: {error.strerror}.' if named else error}")  # type: ignore[union-attr]
        raise typer.Exit(2) from None
    finally:
        signal.signal(signal.SIGTERM, previous)

"""What the commands share: options, and how they speak."""

import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TextIO

import typer
from typer import Option

import covary as cv

_FILES = "Reading the table"


def _as_separator(text: str | None) -> str | None:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(text or "", text)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise typer.BadParameter("Give one character, 'tab' or 'space'.")
    return separator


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
Sep = Annotated[
    str | None,
    Option(
        callback=_as_separator,
        help='What separates the fields: ";", "tab", "space". Left out, it is detected.',
        rich_help_panel=_FILES,
    ),
]
Skip = Annotated[
    int | None,
    Option(min=0, help="How many lines stand above the header.", rich_help_panel=_FILES),
]
Sheet = Annotated[
    str | None,
    Option(help="The sheet of a workbook, if several are filled.", rich_help_panel=_FILES),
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
    Option(help="Each row is a mean over this much of x. For dates: 30min, 7d, 1mo."),
]
Step = Annotated[str | None, Option(help="Between points of the horizon. Left out, the data's.")]


def say(message: str) -> None:
    """On standard error."""
    _print(message, sys.stderr)


def show(result: object) -> None:
    """On standard output."""
    _print(result, sys.stdout)


def _print(message: object, stream: TextIO) -> None:
    """A reader that has had enough, such as `head`, must not cost the files still to be written."""
    try:
        typer.echo(message, stream)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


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
    except MemoryError:
        say("Error: Out of memory. Use fewer rows or points, or allow the command more memory.")
        raise typer.Exit(2) from None
    finally:
        signal.signal(signal.SIGTERM, previous)

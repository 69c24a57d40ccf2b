"""`covary fit --by`: a table with a row for each series."""

import csv
import io
from functools import partial
from pathlib import Path
from typing import BinaryIO

import covary as cv
from covary.cli.common import say
from covary.cli.output import as_text, print_with, write_all


def write(fits: cv.Fits, by: str, path: Path | None) -> None:
    if len(fits.failures) == len(fits):
        say(str(fits))
        raise cv.InputError("No series could be fitted.")
    writer = partial(_write_csv, fits, by)
    write_all({path: writer})  # first, so that no later failure costs the fits
    say(str(fits))
    if not path:
        print_with(writer)


def _write_csv(fits: cv.Fits, by: str, file: BinaryIO) -> None:
    def cell(value: object) -> object:
        return as_text(value) if isinstance(value, str) else "" if value != value else value

    text, (_, *names) = io.StringIO(), fits.columns
    rows = zip(*(column.tolist() for column in fits.columns.values()), strict=True)
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in [(by, *names), *rows])
    file.write(text.getvalue().encode())

"""The one place that reads users' tables. What could be read two ways is refused, not guessed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covary.cli.tables.cells import Cells, Column, Spelling
from covary.cli.tables.codes import suspected_code
from covary.cli.tables.dates import dates_in_digits, read_dates
from covary.cli.tables.files import load
from covary.cli.tables.numbers import decimal_marks, read_numbers
from covary.errors import InputError

__all__ = ["Table", "read_table"]

_ROW = "row"
_MOST_LISTED = 30


def read_table(
    path: Path,
    *,
    missing: Sequence[str] = (),
    date_format: str | None = None,
    decimal: str | None = None,
) -> "Table":
    """Read a CSV, TSV or Parquet file. Its columns are converted when they are asked for."""
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal is {decimal!r}. Give '.' or ','.")
    cells = load(path, Spelling(tuple(code.strip() for code in missing), date_format, decimal))
    return Table(cells.names, cells)


class _Converted(NamedTuple):
    values: NDArray[Any]
    marks: NDArray[Any]


@dataclass(frozen=True)
class Table:
    """Named columns of numbers or dates. Without a header, they are column_1, column_2, ..."""

    names: tuple[str, ...]
    _cells: Cells = field(repr=False)
    _converted: dict[str, _Converted] = field(default_factory=dict, repr=False, compare=False)

    def __len__(self) -> int:
        return self._cells.length

    def resolve(self, wanted: str, option: str) -> str:
        """The column that `wanted` means: a name, a name in any case, a number, or "row"."""
        loose = wanted.strip().casefold()
        found = [name for name in self.names if name == wanted]
        found = found or [name for name in self.names if name.casefold() == loose]
        if not found and loose.isdecimal() and 1 <= int(loose) <= len(self.names):
            found = [self.names[int(loose) - 1]]
        if len(found) == 1:
            return found[0]
        if not found and loose == _ROW:
            return _ROW
        listed = ", ".join(map(repr, self.names[:_MOST_LISTED]))
        raise InputError(
            f"{option} {wanted!r} matches {len(found) or 'none'} of the columns of "
            f"{self._cells.path}: {listed}{', ...' * (len(self.names) > _MOST_LISTED)}. "
            f"Give an exact name, or a number from 1 to {len(self.names)}."
        )

    def column(self, name: str) -> NDArray[Any]:
        """Floats with NaN, dates with NaT, or integers where floats would lose digits."""
        return self._convert(name).values

    def take_as_numbers(self, name: str) -> None:
        """Digits in this column are not dates, whatever they look like."""
        known = self._converted.get(name)
        if name not in self.names or (known and known.values.dtype.kind != "M"):
            return
        column = Column(self._cells, name)
        if decimal_marks(column.first() or ""):
            self._converted[name] = _Converted(read_numbers(column), column.marks)

    def require_dates(self, names: Sequence[str]) -> None:
        """Among these, if a format was given for some."""
        given = self._cells.spelling.date_format
        if given and not any(self.column(name).dtype.kind == "M" for name in names):
            raise InputError(
                f"--date-format {given!r} fits none of the input columns, {', '.join(names)}."
            )

    def texts(self, name: str) -> NDArray[Any]:
        """The cells as they are written, or "" for a declared code. Here "NA" is a name."""
        if name not in self.names:
            raise InputError(f"{name!r} is not a column of {self._cells.path}.")
        texts = Column(self._cells, name).evaluate("cell", otherwise="")
        return np.where(np.isin(texts, self._cells.spelling.missing), "", texts)

    def is_zoned(self, name: str) -> bool:
        """Whether a column holds times with a zone, which `column` gives in UTC."""
        if self.column(name).dtype.kind != "M":
            return False
        first = Column(self._cells, self.resolve(name, "The name")).first()
        return bool(re.search(r":\d\d(\.\d+)?(Z| UTC| ?[-+]\d\d(:?\d\d)?)$", first or ""))

    def complete(self, names: Sequence[str]) -> tuple[NDArray[np.bool_], list[str]]:
        """Which rows have all these columns, and why the others do not. A row counts once."""
        kept = np.ones(len(self), dtype=bool)
        reasons = []
        for name in names:
            marks = self._convert(name).marks
            for mark, count in zip(*np.unique(marks[kept], return_counts=True), strict=True):
                if mark:
                    rows = "1 row has" if count == 1 else f"{count:,} rows have"
                    reasons.append(f"{rows} {self._cells.spelling.describe(mark, name)}")
            kept &= marks == 0
        return kept, reasons

    def refuse_undeclared_codes(self, name: str) -> None:
        """Stop at a number such as -999 that seems to stand for a missing value."""
        name = self.resolve(name, "The name")
        values = self.column(name)
        if "none" in self._cells.spelling.missing or values.dtype.kind == "M":
            return
        if (code := suspected_code(values)) is not None:
            rows = np.flatnonzero(values == code)
            text = repr(code).removesuffix(".0")
            place = Column(self._cells, name).place(rows[0])
            raise InputError(
                f"{place}: {text} stands apart from the other values and looks like a "
                f"missing-value code (in {len(rows):,} of {len(self):,} rows). Give "
                f"--missing={text} to drop such rows, or --missing none to keep them as data."
            )

    def _convert(self, name: str) -> _Converted:
        name = self.resolve(name, "The name")
        if name not in self.names:
            return _Converted(np.arange(1.0, len(self) + 1), np.zeros(len(self), dtype=int))
        if name not in self._converted:
            column = Column(self._cells, name)
            self._converted[name] = _Converted(_values(column), column.marks)
        return self._converted[name]


def _values(column: Column) -> NDArray[Any]:
    """The first value decides between numbers and dates, and every other must follow it."""
    first = column.first()
    if first is None:
        return np.full(column.cells.length, np.nan)
    if not decimal_marks(first):
        return read_dates(column, first)
    dates = dates_in_digits(column, first)
    return read_numbers(column) if dates is None else dates

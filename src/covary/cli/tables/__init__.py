"""The one place that reads users' tables. What could be read two ways is refused, not guessed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary.cli.tables.cells import Options
from covary.cli.tables.codes import suspected_code
from covary.cli.tables.dates import dates_in_digits, has_zone, read_dates
from covary.cli.tables.files import load
from covary.cli.tables.numbers import decimal_marks, read_numbers
from covary.errors import InputError


class Table:
    """Named columns of numbers or dates, which are converted when they are asked for."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self._columns = {column.name: column for column in load(options)}
        self.names = tuple(self._columns)
        self._values = {} if "row" in self.names else {"row": np.arange(1.0, len(self) + 1)}

    def __len__(self) -> int:
        return len(self._columns[self.names[0]].marks)

    def resolve(self, wanted: str, option: str = "The name") -> str:
        """The column that `wanted` means: a name, a name in any case, a number, or "row"."""
        loose = wanted.strip().casefold()
        found = [name for name in self.names if name == wanted]
        found = found or [name for name in self.names if name.casefold() == loose]
        if not found and loose.isdecimal() and 1 <= int(loose) <= len(self.names):
            return self.names[int(loose) - 1]
        if len(found) == 1 or (not found and loose == "row"):
            return found[0] if found else "row"
        listed = ", ".join(map(repr, self.names[:30])) + ", ..." * (len(self.names) > 30)
        raise InputError(
            f"{option} {wanted!r} matches {len(found) or 'none'} of the columns of "
            f"{self.options.path}: {listed}. Give an exact name, or a number from 1."
        )

    def column(self, name: str, *, digits_may_be_dates: bool = True) -> NDArray[Any]:
        """Floats with NaN, dates with NaT, or long integers. The first call settles the type."""
        name = self.resolve(name)
        if name not in self._values:
            column = self._columns[name]
            first = column.first() or "0"  # the first value decides, and the others must follow it
            if not decimal_marks(first):
                self._values[name] = read_dates(column, first)
            elif digits_may_be_dates and (dates := dates_in_digits(column, first)) is not None:
                self._values[name] = dates
            else:
                self._values[name] = read_numbers(column, self._columns.values())
        return self._values[name]

    def texts(self, name: str) -> NDArray[Any]:
        """The cells as they are written, or "" for a declared code. Here "NA" is a name."""
        if name not in self.names:
            raise InputError(f"{name!r} is not a column of {self.options.path}.")
        texts = self._columns[name].evaluate("cell", otherwise="")
        return np.where(np.isin(texts, self.options.missing), "", texts)

    def is_zoned(self, name: str) -> bool:
        """Whether a column holds times with a zone, which `column` gives in UTC."""
        return self.column(name).dtype.kind == "M" and has_zone(self._columns[name])

    def complete(self, names: Sequence[str]) -> tuple[NDArray[np.bool_], list[str]]:
        """Which rows have all these columns, and why the others do not. A row counts once."""
        kept = np.ones(len(self), dtype=bool)
        reasons = []
        for column in (self._columns[name] for name in names if name in self.names):
            self.column(column.name)  # this marks the numeric codes
            for mark, count in enumerate(np.bincount(column.marks[kept])):
                if mark and count:
                    rows = "1 row has" if count == 1 else f"{count:,} rows have"
                    reasons.append(f"{rows} {column.describe(mark)}")
            kept &= column.marks == 0
        return kept, reasons

    def refuse_undeclared_codes(self, name: str) -> None:
        """Stop at a number such as -999 that seems to stand for a missing value."""
        name = self.resolve(name)
        values = self.column(name)
        is_checked = "none" not in self.options.missing and values.dtype.kind != "M"
        if is_checked and (code := suspected_code(values)):
            cells = self.texts(name)[values == code]
            self._columns[name].refuse(
                cells[0],
                f"stands apart, and looks like a missing-value code (in {len(cells):,} of "
                f"{len(self):,} rows). Give --missing={repr(code).removesuffix('.0')} to drop such "
                "rows, or --missing none to keep them as data.",
            )


def read_table(path: Path, **options: Any) -> Table:
    return Table(Options(path, **options))

"""A table's cells as text in DuckDB, and the user's word on how they are spelled."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from covary.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

PADDING = " \t\N{NO-BREAK SPACE}"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_LONGEST_SHOWN = 60
# Case matters, since "Na" is sodium.
_USUAL_MARKS = (
    *("", ".", "..", "...", "-", "--", "---", "?", "*", "**", "***", "****", "*****"),
    *("NA", "na", "N/A", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "-nan", "NAN", "NaT"),
    *("NULL", "Null", "null", "None", "none", "missing", "\\N", "\N{EN DASH}", "\N{EM DASH}"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
)


def literal(text: object) -> str:
    """The only way by which outside text enters SQL. Columns there go by position: c0, c1, ..."""
    return "'" + str(text).replace("'", "''") + "'"


def matches(pattern: str) -> str:
    return f"regexp_full_match(cell, {literal(pattern)})"


@dataclass(frozen=True)
class Spelling:
    """The options --missing, --date-format and --decimal."""

    missing: tuple[str, ...]
    date_format: str | None
    decimal: str | None

    @property
    def marks(self) -> tuple[str, ...]:
        """All that means "no value". Marks are numbered from 1, and 0 stands for a value."""
        return _USUAL_MARKS + self.missing

    def describe(self, mark: int, name: str) -> str:
        text = self.marks[mark - 1]
        if mark > len(_USUAL_MARKS):
            return f"the missing-value code {text} for {name}"
        return f"{text!r} for {name}" if text else f"no {name}"


@dataclass(frozen=True)
class Cells:
    """The table `cells` of a database in memory."""

    path: Path
    names: tuple[str, ...]
    length: int
    spelling: Spelling
    database: "DuckDBPyConnection"
    separator: str | None = None
    typed: frozenset[str] = frozenset()  # Parquet's numbers and dates, which have one spelling


class Column:
    """One column of cells, to be queried in SQL, where its text is `cell`."""

    def __init__(self, cells: Cells, name: str) -> None:
        self.cells, self.name = cells, name
        self.is_typed = name in cells.typed
        self._source = f"(SELECT c{cells.names.index(name)} AS cell FROM cells)"
        self._marks = ", ".join(map(literal, cells.spelling.marks))

    @cached_property
    def marks(self) -> NDArray[Any]:
        """For each row, 0 if it has a value and otherwise the number of its mark."""
        position = f"list_position([{self._marks}], cell)"
        return self.evaluate(f"if(cell IN ({self._marks}), {position}, 0)", otherwise=0)

    def evaluate(self, expression: str, otherwise: float | str) -> NDArray[Any]:
        """An expression for every row, with `otherwise` for NULL."""
        query = f"SELECT {expression} AS result FROM {self._source}"
        return np.ma.filled(self.cells.database.execute(query).fetchnumpy()["result"], otherwise)

    def first(self, condition: str = "true") -> str | None:
        """The first cell that is not missing and meets a condition."""
        query = f"FROM {self._source} WHERE cell NOT IN ({self._marks}) AND ({condition}) LIMIT 1"
        found = self.cells.database.execute(query).fetchone()
        return found[0] if found else None

    def require(self, readable: NDArray[np.bool_], problem: str, option: str = "") -> None:
        """Every row must be readable or missing."""
        if len(rows := np.flatnonzero(~readable & (self.marks == 0))):
            query = f"FROM {self._source} LIMIT 1 OFFSET {rows[0]}"
            [(cell,)] = self.cells.database.execute(query).fetchall()
            raise self.unreadable(cell, problem, option)

    def unreadable(self, cell: str, problem: str, option: str = "") -> InputError:
        remedy = f"Correct it, give {option}, or" if option else "Correct it, or"
        code = shlex.quote(cell) if len(cell) <= _LONGEST_SHOWN else "TEXT"
        return self.error(cell, f"{problem}. {remedy} give --missing={code} if it means no value.")

    def error(self, cell: str, problem: str) -> InputError:
        row = int(self.evaluate(f"cell = {literal(cell)}", otherwise=False).argmax())
        shown = cell[:_LONGEST_SHOWN] + "..." * (len(cell) > _LONGEST_SHOWN)
        return InputError(f"{self.place(row)}: {shown!r} {problem}")

    def place(self, row: int) -> str:
        return f"{self.cells.path}, column {self.name!r}, data row {row + 1}"

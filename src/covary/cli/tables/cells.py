"""A table's cells as text in DuckDB, and the options that say how to read them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import duckdb
import numpy as np
from numpy.typing import NDArray

from covary.errors import InputError

Database = duckdb.DuckDBPyConnection
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
QUARTER = r"(?i)\d{4}[-/:._ ]?Q[1-4]|(?:Q[1-4]|[1-4]Q)[-/:._ ]?\d{4}"
STORED_POINT = "\N{DECIMAL SEPARATOR KEY SYMBOL}"
"""The decimal mark of a workbook's numeric cells, which sets them apart from its text."""
_PADDING = "' \t\N{NO-BREAK SPACE}'"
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


def stripped(text: str) -> str:
    """SQL for text without its padding. `trim` is slow, so most cells are spared it."""
    is_padded = f"contains({_PADDING}, left({text}, 1)) OR contains({_PADDING}, right({text}, 1))"
    return f"coalesce(if({is_padded}, trim({text}, {_PADDING}), {text}), '')"


def matches(pattern: str) -> str:
    return f"regexp_full_match(cell, {literal(pattern)})"


@dataclass
class Options:
    """A file, and the command's options of these names. Reading sets `sep` and `is_workbook`."""

    path: Path
    missing: Sequence[str] = ()
    date_format: str | None = None
    decimal: str | None = None
    sep: str | None = None
    skip: int | None = None
    sheet: str | None = None
    by: str | None = None
    is_workbook: bool = False

    def __post_init__(self) -> None:
        self.missing = [code.strip() for code in self.missing or ()]
        self.marks = (*_USUAL_MARKS, *self.missing)  # all that means "no value"
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {self.decimal!r}. Give '.' or ','.")


@dataclass
class Column:
    """One column of the table `cells`, to be queried in SQL, where its text is `cell`.

    Cells that the file holds as numbers are `is_stored`, and have a decimal point.
    """

    name: str
    position: int
    is_typed: bool  # Parquet's numbers and dates, which have one spelling
    options: Options
    database: Database

    @property
    def source(self) -> str:
        cell = f"c{self.position}"
        is_stored = str(self.is_typed)
        if self.options.is_workbook:
            is_stored = f"contains({cell}, '{STORED_POINT}')"
            cell = f"replace({cell}, '{STORED_POINT}', '.')"
        return f"(SELECT {cell} AS cell, {is_stored} AS is_stored FROM cells)"

    @cached_property
    def marks(self) -> NDArray[Any]:
        """For each row, 0 if it has a value and otherwise the number of its mark, from 1."""
        marks = ", ".join(map(literal, self.options.marks))
        return self.evaluate(f"if(cell IN ({marks}), list_position([{marks}], cell), 0)", 0)

    def describe(self, mark: int) -> str:
        text = self.options.marks[mark - 1]
        if mark > len(_USUAL_MARKS):
            return f"the missing-value code {text} for {self.name}"
        if not text and self.options.is_workbook and self.first() is None:
            return (
                f"no {self.name} (formulas have no values until a spreadsheet program saves them)"
            )
        return f"{text!r} for {self.name}" if text else f"no {self.name}"

    def evaluate(self, expression: str, otherwise: float | str) -> NDArray[Any]:
        """An expression for every row, with `otherwise` for NULL."""
        query = f"SELECT {expression} AS result FROM {self.source}"
        return np.ma.filled(self.database.execute(query).fetchnumpy()["result"], otherwise)

    def first(self, condition: str = "true") -> str | None:
        """The first cell that is not missing and meets a condition."""
        marks = ", ".join(map(literal, self.options.marks))
        query = f"SELECT cell FROM {self.source} WHERE cell NOT IN ({marks})"
        found = self.database.execute(f"{query} AND ({condition}) LIMIT 1").fetchone()
        return found[0] if found else None

    def require(self, readable: NDArray[np.bool_], problem: str, option: str = "") -> None:
        """Every row must be readable or missing."""
        if len(rows := np.flatnonzero(~readable & (self.marks == 0))):
            cell = self.evaluate("cell", otherwise="")[rows[0]]
            code = shlex.quote(cell) if len(cell) <= 60 else "TEXT"
            remedy = f"Correct it, give {option}, or" if option else "Correct it, or"
            self.refuse(cell, f"{problem}. {remedy} give --missing={code} if it means no value.")

    def refuse(self, cell: str, problem: str) -> NoReturn:
        row = self.evaluate(f"cell = {literal(cell)}", otherwise=False).argmax() + 1
        place = f"{self.options.path}, column {self.name!r}, data row {row}"
        raise InputError(f"{place}: {cell[:60] + '...' * (len(cell) > 60)!r} {problem}")

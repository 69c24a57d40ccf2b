"""Cells as numbers, with either decimal mark."""

import contextlib
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary.cli.tables.cells import Column, literal, matches

_MINUS = "\N{MINUS SIGN}"
_SIGN = f"[-+{_MINUS}]?"
_GROUPING = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_THOUSANDS = {".": "," + _GROUPING, ",": "." + _GROUPING}
_NUMBER = {
    point: rf"{_SIGN}(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+)"
    rf"(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    for point, thousands in _THOUSANDS.items()
}


def decimal_marks(cell: str) -> set[str]:
    """The decimal marks with which this is a number: none, one or both."""
    return {point for point, number in _NUMBER.items() if re.fullmatch(number, cell)}


def read_numbers(column: Column, others: Iterable[Column]) -> NDArray[Any]:
    """Also marks the rows whose value is a declared code, however it is written."""
    options = column.options
    point = "." if column.is_typed else options.decimal or _decimal_mark(column, others)
    simple = rf"-?\d*[{point}]?\d+"  # spares most cells the slow translation
    plain = f"translate(cell, {literal(point + _MINUS + _THOUSANDS[point])}, '.-')"
    values = column.evaluate(
        f"""CASE WHEN is_stored THEN try_cast(cell AS DOUBLE)
            WHEN {matches(simple)} THEN try_cast(replace(cell, '{point}', '.') AS DOUBLE)
            WHEN {matches(_NUMBER[point])} THEN try_cast({plain} AS DOUBLE) END""",
        otherwise=np.nan,
    )
    for code in options.missing:
        with contextlib.suppress(ValueError):
            column.marks[values == float(code.replace(",", "."))] = options.marks.index(code) + 1
    style = " with a decimal comma" * (point == ",")
    column.require(np.isfinite(values), f"is not a finite number{style}")
    values[column.marks > 0] = np.nan
    if 2**53 <= np.abs(values).max() < 2**63 and not column.first("NOT " + matches(r"-?\d+")):
        return column.evaluate("cell::BIGINT", otherwise=0)
    return values


def _decimal_mark(column: Column, others: Iterable[Column]) -> str:
    """From this column if it shows one, and otherwise from the rest of the file."""
    if points := _marks_shown(column):
        return points.pop()
    doubtful = column.first("NOT is_stored AND " + matches(rf"{_SIGN}[1-9]\d?\d?[.,]\d\d\d"))
    if doubtful is None:
        return "."
    mark = doubtful[-4]
    points = set().union(*map(_marks_shown, others))
    # Commas between fields speak for a decimal point. Semicolons only cast doubt on one.
    hint = (column.options.sep, mark)
    if hint == (",", ".") or (points and hint == (";", ",")):
        points.add(mark)
    if len(points) != 1:
        column.refuse(
            doubtful,
            f"may be {doubtful.replace(mark, '')} or have three decimals. Give the file's "
            "decimal mark, as --decimal '.' or --decimal ','.",
        )
    return points.pop()


def _marks_shown(column: Column) -> set[str]:
    witness = column.first(f"NOT is_stored AND {matches(_NUMBER['.'])} <> {matches(_NUMBER[','])}")
    return decimal_marks(witness) if witness else set()

"""Cells as dates and times."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from covary.cli.tables.cells import MONTH, Column, literal, matches

Dates = NDArray[np.datetime64]

_NAT = np.iinfo(np.int64).min
_REACH_OF_NANOSECONDS = np.timedelta64(106_000, "D")
_ISO = (
    r"\d{4}-\d\d?-\d\d?"
    r"(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:Z| UTC| ?[-+]\d\d(?::?\d\d)?)?)?"
)
_TIME_OF_DAY = r"\d\d?(:\d\d.*|\.(00|1[3-9]|[2-5]\d)\.\d\d)|00?\.\d\d\.\d\d"
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H.%M.%S")
# Dates that look like numbers, and how many rows it takes to tell.
_IN_DIGITS = (
    (r"(1[6-9]|2[01])\d{6}", "%Y%m%d", 1),
    (r"(1[6-9]|2[01])\d{4}", "%Y%m", 12),
    (r"(19|20)\d{8}", "%Y%m%d%H", 12),
    (r"(19|20)\d{10}", "%Y%m%d%H%M", 12),
    (r"(19|20)\d{12}", "%Y%m%d%H%M%S", 12),
    (r"[01]\d\.(19|20)\d\d", "%m.%Y", 12),
)
# What the one- or two-digit numbers (n) of a date may be, by the order of its parts.
_SHORT_NUMBERS = {
    **{"Ynn": ["md"], "nnY": ["dm", "md"], "Yn": ["m"], "nY": ["m"]},
    **{"nbY": ["d"], "bnY": ["d"], "Ybn": ["d"], "bY": [""], "Yb": [""]},
}


def read_dates(column: Column, first: str) -> Dates:
    given = None if column.is_typed else column.cells.spelling.date_format
    is_iso = re.fullmatch(_ISO, first)
    if given:
        dates = _parse(column, [given])
        if not (is_iso and np.isnat(dates).all()):  # or else it is meant for another column
            column.require(~np.isnat(dates), f"does not fit --date-format {given!r}")
            return dates
    dates = _parse_iso(column) if is_iso else _parse(column, _formats(column, first))
    column.require(~np.isnat(dates), "is not a valid date in the column's format", "--date-format")
    return dates


def dates_in_digits(column: Column, first: str) -> Dates | None:
    """Numbers such as 20150529 are dates if nearly all are, in full. The rest are mistakes."""
    usual = [
        (layout, 0.9)
        for pattern, layout, least in _IN_DIGITS
        if re.fullmatch(rf"{pattern}(\.0)?", first) and column.cells.length >= least
    ]
    given = column.cells.spelling.date_format
    for layout, share in [(given, 0.5), *usual] if given else usual:
        # A program that took them for numbers has added ".0", or dropped a leading 0.
        cell = r"regexp_replace(cell, '\.0$', '')"
        own, padded = (_strptime([layout], text) for text in (cell, f"'0' || {cell}"))
        stamp = f"""CASE WHEN strftime({own}, {literal(layout)}) = {cell} THEN {own}
            WHEN strftime({padded}, {literal(layout)}) = '0' || {cell}
            AND year({padded}) BETWEEN 1600 AND 2199 THEN {padded} END"""
        dates = _microseconds(column, stamp)
        if (~np.isnat(dates))[column.marks == 0].mean() > share:
            column.require(~np.isnat(dates), f"is not a date like the others, which are {layout!r}")
            return dates
    return None


def _formats(column: Column, first: str) -> list[str]:
    """Formats for the column. A date that fits only one order of day and month settles that."""
    orders = [_with_times(column, first, layout) for layout in _layouts(column, first)]
    if len(orders) == 1:
        return orders[0]
    one, other = map(_strptime, orders)
    if witness := column.first(f"({one} IS NULL) <> ({other} IS NULL)"):
        return orders[0] if _fits(column, witness, orders[0]) else orders[1]
    if doubtful := column.first(f"{one} <> {other}"):
        options = " or ".join(f"--date-format {formats[0]!r}" for formats in orders)
        raise column.error(doubtful, f"may have the day or the month first. Give {options}.")
    return orders[0]


def _layouts(column: Column, first: str) -> list[str]:
    """The formats that the first date may have, without its time of day."""
    if re.fullmatch(_TIME_OF_DAY, first):
        raise column.error(
            first,
            "is a time of day with no date. Use a column that has the dates too, or give "
            "--x row if the rows are evenly spaced.",
        )
    template = re.sub(r" +\d\d?[:.]\d\d.*", "", first.replace("%", ""))
    for part, code in ((MONTH, "%b"), (r"\b\d{4}\b", "%Y"), (r"\b\d\d?\b", "%n")):
        template = re.sub(part, code, template, flags=re.IGNORECASE)
    parts = "".join(re.findall("%(.)", template))
    if re.fullmatch(r"%.([-/., ]+%.)+", template):
        if parts in _SHORT_NUMBERS:
            return [template.replace("%n", "%{}").format(*codes) for codes in _SHORT_NUMBERS[parts]]
        if parts in ("nnn", "nbn", "bnn", "bn"):
            raise column.error(
                first,
                "has no four-digit year. Give the order of its parts, as in "
                "--date-format '%d/%m/%y', where %y is a year from 1969 to 2068.",
            )
    raise column.unreadable(first, "is not a number or a date", "--date-format")


def _with_times(column: Column, first: str, layout: str) -> list[str]:
    """Spreadsheets leave out midnight, so times may vary. The likeliest format comes first."""
    days = dict.fromkeys([layout, layout.replace("%b", "%B")])
    formats = [day + time for time in _TIMES for day in days]
    return sorted(formats, key=lambda each: not _fits(column, first, [each]))


def _fits(column: Column, cell: str, formats: Sequence[str]) -> bool:
    query = f"SELECT {_strptime(formats)} IS NOT NULL FROM (SELECT {literal(cell)} AS cell)"
    return column.cells.database.execute(query).fetchall()[0][0]


def _strptime(formats: Sequence[str], cell: str = "cell") -> str:
    return f"try_strptime({cell}, [{', '.join(map(literal, formats))}])"


def _parse(column: Column, formats: Sequence[str]) -> Dates:
    dates = _microseconds(column, _strptime(formats))
    dates[dates < np.datetime64("0100")] = "NaT"  # DuckDB's %Y takes 15 for the year 15
    return dates


def _parse_iso(column: Column) -> Dates:
    # The pattern comes first, since the cast would pass over a closing "PM".
    tidy = "replace(replace(cell, ' +', '+'), ' -', '-')"
    stamp = f"CASE WHEN {matches(_ISO)} THEN try_cast({tidy} AS TIMESTAMPTZ) END"
    dates = _microseconds(column, stamp)
    near_1970 = not (abs(dates - np.datetime64("1970")) > _REACH_OF_NANOSECONDS).any()
    if near_1970 and column.first(r"regexp_matches(cell, '\.\d{7}')"):
        digits = r"rpad(regexp_extract(cell, '\.\d{6}(\d+)', 1), 3, '0')::BIGINT"
        return dates + column.evaluate(digits, otherwise=0).astype("timedelta64[ns]")
    return dates


def _microseconds(column: Column, stamp: str) -> Dates:
    counts = column.evaluate(f"epoch_us({stamp})", otherwise=_NAT)
    return np.where(column.marks == 0, counts, _NAT).view("datetime64[us]")

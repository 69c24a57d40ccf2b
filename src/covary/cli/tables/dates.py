"""Cells as dates and times."""

import re

import numpy as np
from numpy.typing import NDArray

from covary.cli.tables.cells import MONTH, QUARTER, Column, literal, matches

Dates = NDArray[np.datetime64]

_NAT = np.iinfo(np.int64).min
_REACH_OF_NANOSECONDS = np.timedelta64(106_000, "D")
_ZONE = r"Z| UTC| ?[-+]\d\d(?::?\d\d)?"
_ISO = rf"\d{{4}}-\d\d?-\d\d?(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:{_ZONE})?)?"
_TIME_OF_DAY = r"\d\d?(:\d\d.*|\.(00|1[3-9]|[2-5]\d)\.\d\d)|00?\.\d\d\.\d\d"
_ORDERS = ("Ymd", "dmY", "mdY", "dbY", "bdY", "Ybd", "Ym", "mY", "bY", "Yb")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H.%M.%S")
_QUARTER_START = rf"""CASE WHEN {matches(QUARTER)} THEN make_date(
    regexp_extract(cell, '^\d{{4}}|\d{{4}}$')::INT,
    3 * trim(regexp_extract(upper(cell), '^[1-4]Q|Q[1-4]'), 'Q')::INT - 2, 1) END"""
# Dates that look like numbers, and how many rows it takes to tell.
_IN_DIGITS = (
    (r"(1[6-9]|2[01])\d{6}", "%Y%m%d", 1),
    (r"(1[6-9]|2[01])\d{4}", "%Y%m", 12),
    (r"(19|20)\d{8}", "%Y%m%d%H", 12),
    (r"(19|20)\d{10}", "%Y%m%d%H%M", 12),
    (r"(19|20)\d{12}", "%Y%m%d%H%M%S", 12),
    (r"[01]\d\.(19|20)\d\d", "%m.%Y", 12),
)


def read_dates(column: Column, first: str) -> Dates:
    """By --date-format, unless that is meant for another column, or else in the `first`'s form."""
    # Calamine gives midnight for a date below the spreadsheet's range.
    has_midnight = column.options.is_workbook and column.first("cell = '00:00:00'")
    if has_midnight and not column.first(f"{matches(_TIME_OF_DAY)} AND cell <> '00:00:00'"):
        column.refuse(
            "00:00:00",
            "is how a workbook gives a date before 1900. Write those as text: 1850-01-31.",
        )
    is_iso = re.fullmatch(_ISO, first)
    is_quarter = re.fullmatch(QUARTER, first)
    if (given := column.options.date_format) and not column.is_typed:
        if "%Z" in given and (cell := column.first("NOT " + matches(r".*(UTC|GMT|Z$|\pL/\pL).*"))):
            column.refuse(cell, "needs a zone such as +01:00, for %z: abbreviations are ambiguous.")
        dates = _microseconds(column, _strptime([given]))
        if not ((is_iso or is_quarter) and np.isnat(dates).all()):
            column.require(~np.isnat(dates), f"does not fit --date-format {given!r}")
            return dates
    if is_iso:
        dates = _parse_iso(column)
    else:
        stamp = _QUARTER_START if is_quarter else _strptime(_formats(column, first))
        dates = _microseconds(column, stamp)
    problem = "a number or a date" if np.isnat(dates).all() else "a date in the column's format"
    column.require(~np.isnat(dates), f"is not {problem}", "--date-format")
    return dates


def dates_in_digits(column: Column, first: str) -> Dates | None:
    """Numbers such as 20150529 are dates if nearly all are, in full. The rest are mistakes."""
    layouts = [(column.options.date_format, 0.5)] if column.options.date_format else []
    for pattern, layout, least in _IN_DIGITS:
        if re.fullmatch(rf"{pattern}(\.0)?", first) and len(column.marks) >= least:
            layouts.append((layout, 0.9))
    for layout, share in layouts:
        # A program that took them for numbers has added ".0", or dropped a leading 0.
        cell = r"regexp_replace(cell, '\.0$', '')"
        plain = _strptime([layout], cell)
        padded = _strptime([layout], f"'0' || {cell}")
        stamp = f"""CASE WHEN strftime({plain}, {literal(layout)}) = {cell} THEN {plain}
            WHEN strftime({padded}, {literal(layout)}) = '0' || {cell}
            AND year({padded}) BETWEEN 1600 AND 2199 THEN {padded} END"""
        dates = _microseconds(column, stamp)
        if (~np.isnat(dates)).sum() > share * (column.marks == 0).sum():
            column.require(~np.isnat(dates), f"is not a date like the others, which are {layout!r}")
            return dates
    return None


def has_zone(column: Column) -> bool:
    in_format = "%z" in (column.options.date_format or "").lower()
    return in_format or bool(re.search(rf":\d\d(\.\d+)?({_ZONE})$", column.first() or ""))


def _formats(column: Column, first: str) -> list[str]:
    """Formats for the column. A date that fits only one order of day and month settles that."""
    if re.fullmatch(_TIME_OF_DAY, first):
        column.refuse(first, "is a time of day with no date. Give --x row for evenly spaced rows.")
    day = re.sub(r" +\d\d?[:.]\d\d.*", "", first)
    if re.fullmatch(rf"(?i)(\d\d?|{MONTH})([-/., ]+(\d\d?|{MONTH})){{1,2}}", day):
        column.refuse(first, "has no four-digit year. Give its form: --date-format '%d/%m/%y'.")
    template = re.sub(r"[^-/., ]+", "%{}", day)
    orders = []
    for layout in [template.format(*ymd) for ymd in _ORDERS if len(ymd) == template.count("%")]:
        # Spreadsheets leave out midnight, so times may vary. The likeliest format comes first.
        formats = [each + time for time in _TIMES for each in (layout, layout.replace("b", "B"))]
        if fitting := [each for each in formats if _fits(column, first, [each])]:
            orders.append(list(dict.fromkeys(fitting + formats)))
    if len(orders) < 2:
        return orders[0] if orders else ["%Y-%m-%d"]
    one, other = map(_strptime, orders[:2])
    if witness := column.first(f"({one} IS NULL) <> ({other} IS NULL)"):
        return orders[0] if _fits(column, witness, orders[0]) else orders[1]
    if doubtful := column.first(f"{one} <> {other}"):
        options = " or ".join(f"--date-format {formats[0]!r}" for formats in orders)
        column.refuse(doubtful, f"may have the day or the month first. Give {options}.")
    return orders[0]


def _fits(column: Column, cell: str, formats: list[str]) -> bool:
    query = f"SELECT 1 WHERE {_strptime(formats, literal(cell))} IS NOT NULL"
    return bool(column.database.execute(query).fetchall())


def _strptime(formats: list[str], cell: str = "cell") -> str:
    """SQL for a cell's date. A year below 100 is none, since DuckDB's %Y takes 15 for one."""
    dates = f"[try_strptime({cell}, [{', '.join(map(literal, formats))}])]"
    return f"list_filter({dates}, lambda stamp: year(stamp) >= 100)[1]"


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

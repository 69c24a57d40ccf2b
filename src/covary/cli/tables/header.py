"""A table's header and its first row.

In doubt a line counts as data, where it can cause an error, and not as a title, where it is lost.
"""

import csv
import re
from typing import NamedTuple

from covary.cli.tables.cells import MONTH, STORED_POINT, Options
from covary.errors import InputError

LINES_EXAMINED = 300
_RDB_RULE = r"[- ]*--[- ]*|\d*[sdnSDN]( \d*[sdnSDN])+"  # dashes, or widths and types
VALUE = re.compile(
    rf"[-+\N{{MINUS SIGN}}]?(?:inf|(?:[.,]|{MONTH}[- ])?\d"
    rf"(?:[-+\d.,:/'\sTE{STORED_POINT}]|{MONTH})*(?<!,)(?:[AP]M|Z|UTC|%)?)",
    re.IGNORECASE,
)


class _Row(NamedTuple):
    line: int
    cells: list[str]  # without the empty ones at the end
    fields: int
    values: set[int]  # the positions of what looks like a number or a date
    words: set[int]  # and of other text, apart from the marks of missing values


def from_gslib(text: str) -> str:
    """A GSLIB file has a title, a count, and as many lines of names. Other text is left alone."""
    found = re.match(r".*\n *(\d{1,3})\b.*\n((?: *[^\W\d].*\n){2,})(.*)", text)
    if not found or not int(found[1]) == found[2].count("\n") == len(found[3].split()):
        return text
    header = " ".join(f'"{name.strip()}"' for name in found[2].replace('"', '""').splitlines())
    return f"{header}\n{text[found.start(3) :]}"


def find_header(text: str, comment: str, options: Options) -> tuple[list[str], str]:
    """A name for every column, empty if it has none, and the text from the first data row on."""
    lines = text.split("\n", LINES_EXAMINED)
    if not (rows := _rows(lines[:LINES_EXAMINED], options)):
        raise InputError("it is empty")
    if len(rows) > 3 and {rows[0].cells[0], rows[1].cells[0]} == {"Price", "Ticker"}:  # yfinance
        prices, tickers = (cells[1:] for cells in sorted(row.cells for row in rows[:2]))
        pairs = [f"{price} {ticker}" for price, ticker in zip(prices, tickers, strict=False)]
        names = pairs if len(set(tickers)) > 1 else prices
        index = rows.pop(2).cells[0] if len(rows[2].cells) == 1 else ""
        return [index, *names], "\n".join(lines[rows[2].line :])
    header, data = _header_and_data(rows, options)
    if header and data and re.fullmatch(_RDB_RULE, " ".join(data[0].cells)):
        data = data[1:]
    if not data:
        raise InputError("it has no data rows")
    width = max(len(row.cells) for row in data)
    commented = [r for r in _rows([comment], options) if len(r.cells) == width and not r.values]
    header = header or next(iter(commented), _Row(0, [], width, set(), set()))  # as NumPy writes it
    unnamed = width - len(header.cells) if header.fields >= width else 0
    return header.cells + [""] * unnamed, "\n".join(lines[data[0].line :])


def _rows(lines: list[str], options: Options) -> list[_Row]:
    csv.field_size_limit(2**31 - 1)  # a polygon can take megabytes
    ended = (f"{line}\n" for line in lines)
    reader = csv.reader(ended, delimiter=options.sep or ",", skipinitialspace=True)
    rows = []
    line = 0
    for fields in reader:
        cells = [field.strip() for field in fields]
        while cells and not cells[-1]:
            cells.pop()
        values = {index for index, cell in enumerate(cells) if VALUE.fullmatch(cell)}
        words = {index for index, cell in enumerate(cells) if cell not in options.marks} - values
        if cells:
            rows.append(_Row(line, cells, len(fields), values, words))
        line = reader.line_num
    return rows


def _header_and_data(rows: list[_Row], options: Options) -> tuple[_Row | None, list[_Row]]:
    if not (with_values := [row for row in rows if row.values]):
        # Dates like 2015-W22 differ only in their digits.
        shapes = [re.sub(r"\d+", "0", str(row.cells)) for row in rows[:2]]
        return (None, rows) if shapes[1:] == shapes[:1] else (rows[0], rows[1:])
    typical = with_values[len(with_values) // 2 :]  # well below any notes on the export
    width = min(len(row.cells) for row in typical)
    fields = max(row.fields for row in typical)
    votes = [sum((i in row.values) - (i in row.words) for row in typical) for i in range(fields)]
    numeric = {i for i in range(fields) if votes[i] > 0}

    def is_data(row: _Row) -> bool:
        is_note = 0 in row.words and len(row.cells) == 2 < width  # such as "Station,72"
        is_clean = bool(row.values & numeric) and not row.words & numeric
        return 0 in row.values & numeric or (is_clean and not is_note)

    def is_header(row: _Row) -> bool:  # the first name may be empty, above an index
        is_named = all(row.cells[1:width]) and len(row.cells) >= width
        return is_named and bool(row.words & numeric) and not row.values & numeric

    start = rows.index(next(filter(is_data, rows), with_values[0]))
    widest = max(rows, key=lambda row: len(row.cells))
    below = rows[rows.index(widest) + 1 :]
    is_top = widest in rows[: start + 1] + with_values[:2] and not any(map(is_header, below))
    if is_top and _names_years(widest, typical, options):
        return widest, below
    untitled = [row for row in rows[:start] if not len(row.cells) == len(row.words) == 1 < fields]
    if not (worded := [row for row in untitled if row.words & numeric]):
        return None, untitled + rows[start:]
    headers = list(filter(is_header, worded))
    headers = [row for row in headers if len(row.cells) <= fields] or headers or worded[:1]
    header = headers.pop()
    while headers and headers[-1].line == header.line - 1:
        header = headers.pop()  # the topmost that no empty line sets apart as a title
    if header.values & numeric:
        _require_skip(header, options)
    return header, rows[rows.index(header) + 1 :]


def _names_years(row: _Row, typical: list[_Row], options: Options) -> bool:
    """Whether a row is labels and then years in order, as the World Bank's header is."""
    years = [row.cells[index] for index in sorted(row.values)]
    ordered = sorted({cell for cell in years if re.fullmatch(r"(1[7-9]|2[01])\d\d", cell)})
    if 0 in row.values or not years or years not in (ordered, ordered[::-1]):
        return False
    below = (each.cells[index] for each in typical for index in each.values & row.values)
    may_be_data = len(years) < 4 and any(re.fullmatch(r"\d{3,5}", cell) for cell in below)
    if may_be_data and len(years) > 1:
        _require_skip(row, options)
    return len(years) > 1 or not may_be_data


def _require_skip(row: _Row, options: Options) -> None:
    if options.skip is None or row.line:
        raise InputError(
            f"it starts with {', '.join(row.cells)[:80]!r}, which may be a header or data. For a "
            "header, give --skip with the number of lines above it. For data, add a header"
        )

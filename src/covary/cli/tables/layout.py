"""Where the table is in a text: its separator, its header and its first row.

In doubt a line counts as data, where it can cause an error, and not as a title, where it is lost.
"""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from covary.cli.tables.cells import MONTH, Spelling
from covary.errors import InputError

_LINES_EXAMINED = 300
_COMMENT = r"#(?:[#\t ].*|[^\n,;\t|/!?]*)$"  # but "#N/A" and "#12,0.5" are data
_OPENING = r"#(?![A-Z/]+[!?]|N/A)[^\d\n]*|sep=."  # comments too, but only above the table
_SPACED_NUMBERS = r"[-+]?[\d.]+([eE][-+]?\d+)?( +[-+.\deE]+)+"
_GROUPED_DIGITS = r"[-+]?\d{1,3}( \d{3})*(\.\d+)?"
_VALUE = re.compile(
    rf"[-+\N{{MINUS SIGN}}]?(?:inf|(?:[.,]|{MONTH}[- ])?\d"
    rf"(?:[-+\d.,:/'\sTE]|{MONTH})*(?<!,)(?:[AP]M|Z|UTC|%)?)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]  # a name for every column, empty if it has none
    body: str


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]  # without the empty ones at the end
    fields: int
    values: set[int]  # the positions of what looks like a number or a date
    words: set[int]  # and of other text, apart from the marks of missing values


def find_layout(text: str, spelling: Spelling, path: Path) -> Layout:
    last_comment, text = _without_comments(text)
    lines = text.split("\n", _LINES_EXAMINED)
    try:
        separator, rows = _split(lines[:_LINES_EXAMINED], spelling, path)
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}. Check its quotes.") from None
    if not rows:
        raise InputError(f"{path} is empty. Give a table with at least one row.")
    if re.search(rf'\n"?totals?"?[{separator}].*\s*$', text[-10_000:], re.IGNORECASE):
        raise InputError(f"{path} ends with a row of totals, which is not data. Delete that row.")
    header, data = _header_and_data(rows, path)
    if not data:
        raise InputError(f"{path} has no data rows. Give a table with at least one.")
    width = max(len(row.cells) for row in data)
    if width == 1 and re.fullmatch(_SPACED_NUMBERS, data[-1].cells[0]):
        if all(re.fullmatch(_GROUPED_DIGITS, row.cells[0]) for row in data):
            raise InputError(
                f"{path} may have spaces between columns, or thousands. Use commas or tabs."
            )
        spaced = re.sub(r"(?<=[^\s#]) +", "\t", f"{last_comment}\n{text}")
        return find_layout(re.sub(r"(?m)^ +", "", spaced), spelling, path)
    if header is None:  # NumPy writes its header as a comment
        comment = _rows([last_comment.lstrip("# ")], separator, spelling)
        header = next((row for row in comment if len(row.cells) == width and not row.values), None)
    names = header.cells if header else []
    if header is None or header.fields >= width:
        names = names + [""] * (width - len(names))
    return Layout(separator, names, "\n".join(lines[data[0].line :]))


def _without_comments(text: str) -> tuple[str, str]:
    """The last line of the opening comments, and the text that is no comment."""
    preamble = re.match(rf"(?:(?:{_COMMENT}|{_OPENING})?\n)*", text, re.MULTILINE)
    assert preamble
    text = text[preamble.end() :]
    if "\n#" in text:
        text = re.sub(rf'("[^"]*")|^{_COMMENT}', r"\1", text, flags=re.MULTILINE)
    last = preamble[0].rstrip().rpartition("\n")[2]
    return last if last.startswith("#") else "", text


def _rows(lines: list[str], separator: str, spelling: Spelling) -> list[_Row]:
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    marks = set(spelling.marks)
    rows, line = [], 0
    for fields in reader:
        cells = [field.strip() for field in fields]
        while cells and not cells[-1]:
            cells.pop()
        values = {index for index, cell in enumerate(cells) if _VALUE.fullmatch(cell)}
        words = {index for index, cell in enumerate(cells) if cell not in marks} - values
        if cells:
            rows.append(_Row(line, cells, len(fields), values, words))
        line = reader.line_num
    return rows


def _split(lines: list[str], spelling: Spelling, path: Path) -> tuple[str, list[_Row]]:
    """The separator that sets most digits free as values: "1,5;2,5" is not split at commas."""
    splits = {separator: _rows(lines, separator, spelling) for separator in "\t;,|"}

    def merit(separator: str) -> tuple[int, int]:
        rows = [row for row in splits[separator] if row.fields > 1]
        return sum(len(row.cells[index]) for row in rows for index in row.values), len(rows)

    best = max(splits, key=merit)
    if not merit(best)[0] and any(row.values for row in splits["|"]):
        best = "|"  # one column, and any separator is part of its title
    whole = splits["\t"]
    pairs = all(re.fullmatch(r"[-+]?\d+(\.\d{3})*(,\d+)?", row.cells[0]) for row in whole[1:])
    if best == "," and pairs and whole[-1].values:
        if spelling.decimal == ",":
            return "\t", whole
        if spelling.decimal is None and splits[","][0].fields == 1:
            raise InputError(
                f"{path} may be one column with decimal commas, or two without a header. "
                "Give --decimal , for one column or --decimal . for two."
            )
    return best, splits[best]


def _header_and_data(rows: list[_Row], path: Path) -> tuple[_Row | None, list[_Row]]:
    with_values = [row for row in rows if row.values]
    if not with_values:  # as with dates like 2015-W22, which differ only in their digits
        shapes = [re.sub(r"\d+", "0", str(row.cells)) for row in rows[:2]]
        return (None, rows) if shapes[1:] == shapes[:1] else (rows[0], rows[1:])
    typical = with_values[len(with_values) // 2 :]  # well below any notes on the export
    width, fields = min(len(row.cells) for row in typical), max(row.fields for row in typical)
    numeric = {
        index
        for index in range(fields)
        if sum((index in row.values) - (index in row.words) for row in typical) > 0
    }

    def is_data(row: _Row) -> bool:
        is_note = 0 in row.words and len(row.cells) == 2 < width  # such as "Station,72"
        is_clean = bool(row.values & numeric) and not row.words & numeric
        return 0 in row.values & numeric or (is_clean and not is_note)

    def is_header(row: _Row) -> bool:  # the first name may be empty, above an index
        named = all(row.cells[1:width]) and len(row.cells) >= width
        return named and bool(row.words & numeric) and not row.values & numeric

    start = rows.index(next(filter(is_data, rows), with_values[0]))
    headers = [row for row in rows[:start] if is_header(row)]
    headers = [row for row in headers if len(row.cells) <= fields] or headers
    if headers:  # of several, the topmost that no empty line sets apart as a title
        header = headers.pop()
        while headers and headers[-1].line == header.line - 1:
            header = headers.pop()
        return header, rows[rows.index(header) + 1 :]
    for position, row in enumerate(rows[:start]):
        if len(row.cells) == len(row.words) == 1 < fields:
            continue  # a title
        if not row.words & numeric:
            return None, rows[position:]
        if row.values & numeric:
            raise InputError(
                f"{path} starts with {', '.join(row.cells)[:80]!r}, which may be a header or "
                "data. Start the table with a header in which no name is a number."
            )
        return row, rows[position + 1 :]
    return None, rows[start:]

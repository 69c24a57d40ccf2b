"""From a file of text, a Parquet file or a workbook to its cells."""

import csv
import datetime
import gzip
import io
import json
import re
import tempfile
import zlib
from pathlib import Path
from typing import Any

import duckdb
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from covary.cli.common import say
from covary.cli.tables.cells import STORED_POINT, Column, Database, Options, literal, stripped
from covary.cli.tables.header import VALUE
from covary.cli.tables.text import load_text
from covary.errors import InputError

_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# pandas counts periods from the one that holds 1 January 1970. Its weeks count from the one before.
_PERIODS = {
    **{"Y-DEC": "1 year", "A-DEC": "1 year", "Q-DEC": "3 months", "M": "1 month", "D": "1 day"},
    **{"W-SUN": "7 days", "h": "1 hour", "min": "1 minute", "s": "1 second"},
}


def load(options: Options) -> list[Column]:
    database = duckdb.connect(config={**_OFFLINE, "temp_directory": ""})
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    try:
        database.execute(f"SELECT try_strptime('', {literal(options.date_format or '%Y')})")
    except duckdb.Error:
        raise InputError(f"--date-format {options.date_format!r} has an unknown code.") from None
    try:
        # DuckDB gets a copy, since it would take some names for patterns or addresses.
        with tempfile.TemporaryDirectory() as folder:
            header, typed = _load_cells(database, Path(folder) / "table", options)
    except UnicodeError:
        raise InputError(f"{options.path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (InputError, OSError, EOFError, zlib.error, duckdb.Error) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise InputError(
            f"Cannot read {options.path}: {cause}.".replace(STORED_POINT, ".")
        ) from None
    if not database.execute("FROM cells LIMIT 1").fetchall():
        raise InputError(f"Cannot read {options.path}: it has no data rows.")
    header = [name.replace(STORED_POINT, ".") for name in header]
    # A column without a name goes by its number, and a repeated name gains the number.
    names = [name.strip() or f"column_{number}" for number, name in enumerate(header, 1)]
    names = [f"{name} ({i})" if names.count(name) > 1 else name for i, name in enumerate(names, 1)]
    return [Column(name, i, i in typed, options, database) for i, name in enumerate(names)]


def _load_cells(database: Database, copy: Path, options: Options) -> tuple[list[str], list[int]]:
    """Fill the table `cells`. Returns the names, and which columns were not text."""
    if options.path.is_dir():
        raise InputError("it is a folder")
    content = options.path.read_bytes()
    content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    if content.startswith(_WORKBOOKS):
        options.sep = ","
        options.is_workbook = True
        return load_text(database, copy, _as_csv(content, options), options), []
    if options.sheet:
        raise InputError("it is not a workbook, so it has no --sheet")
    if content.startswith(b"PAR1") and b"\0" in content:
        copy.write_bytes(content)
        return _load_parquet(database, literal(copy))
    if b"\0" in content:  # valid in UTF-8, but a sign of UTF-16 or of a binary file
        raise UnicodeError
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    return load_text(database, copy, text, options), []


def _as_csv(workbook: bytes, options: Options) -> str:
    """A sheet as text, so that titles, headers and cells follow the same rules in both."""
    sheet = _chosen_sheet(workbook, options.sheet)
    rows = _without_footnotes(sheet.to_python())
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_spelled, row) for row in rows)
    return "\n" * (sheet.start or (0, 0))[0] + text.getvalue()  # --skip counts empty rows too


def _chosen_sheet(workbook: bytes, wanted: str | None) -> CalamineSheet:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(workbook))
        if wanted and wanted not in book.sheet_names:
            raise InputError(
                f"it has no sheet named {wanted!r}. Give --sheet with one of {book.sheet_names}"
            )
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names = [wanted] if wanted else shown
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except CalamineError as error:
        raise InputError(f"it is a zip archive, or a damaged or locked workbook: {error}") from None
    filled = [sheet for sheet in sheets if sheet.start]
    if len(filled) != 1:
        raise InputError(f"give --sheet with the one that holds the table, of {book.sheet_names}")
    return filled[0]


def _without_footnotes(rows: list[list[Any]]) -> list[list[Any]]:
    """Those are lone cells of text, below an empty row under a table of two columns or more."""
    end = len(rows)
    for number in reversed(range(len(rows))):
        cells = [cell for cell in rows[number] if cell != ""]
        if not cells:
            end = number
        elif len(cells) > 1:
            if end < len(rows):
                say("The text below the table was taken for footnotes.")
            return rows[:end]
        elif not isinstance(cells[0], str) or VALUE.fullmatch(cells[0].strip()):
            break
    return rows


def _spelled(cell: object) -> object:
    if isinstance(cell, datetime.timedelta):
        cell = cell / datetime.timedelta(days=1)
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", STORED_POINT)
    return int(cell) if isinstance(cell, bool) else cell


def _load_parquet(database: Database, file: str) -> tuple[list[str], list[int]]:
    """The digits of numbers and dates all survive the way through text."""
    kinds = [row[1] for row in database.execute(f"DESCRIBE FROM read_parquet({file})").fetchall()]
    # The names come from the schema, since DuckDB changes those that differ only in case.
    schema = database.execute(f"SELECT name, num_children FROM parquet_schema({file})").fetchall()
    names = []
    nested = 0
    for name, children in schema[1:]:
        if not nested:
            names.append(name)
        nested = max(nested - 1, 0) + (children or 0)
    periods = _periods(database, file)
    columns = []
    for index, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        value = f"#{index + 1}{'::INT' * (kind == 'BOOLEAN')}"
        value = _period_start(value, periods[name]) if name in periods else value
        columns.append(f"{stripped(f'{value}::VARCHAR')} AS c{index}")
    database.execute(f"CREATE TABLE cells AS SELECT {', '.join(columns)} FROM read_parquet({file})")
    return names, [index for index, kind in enumerate(kinds) if kind != "VARCHAR"]


def _periods(database: Database, file: str) -> dict[str, str]:
    """The frequency of each column of pandas' periods, which Parquet holds as whole numbers."""
    query = f"SELECT value FROM parquet_kv_metadata({file}) WHERE key = 'pandas'"
    found = database.execute(query).fetchone()
    return {
        column["field_name"]: match[1]
        for column in (json.loads(found[0])["columns"] if found else [])
        if (match := re.fullmatch(r"period\[\d*(.+)\]", str(column.get("numpy_type"))))
    }


def _period_start(count: str, frequency: str) -> str:
    """SQL for that. At other frequencies it is text, so that only using the column is an error."""
    if frequency not in _PERIODS:
        return f"({literal(f'pandas period[{frequency}] number ')} || {count})"
    origin = "1969-12-22" if frequency == "W-SUN" else "1970-01-01"
    return f"(TIMESTAMP '{origin}' + {count} * INTERVAL '{_PERIODS[frequency]}')"

"""From a file of text, a Parquet file or a workbook to its cells."""

import csv
import gzip
import io
import tempfile
import zlib
from pathlib import Path

import duckdb
from python_calamine import CalamineError, CalamineWorkbook

from covary.cli.tables.cells import Column, Database, Options, literal, stripped
from covary.cli.tables.text import load_text
from covary.errors import InputError

_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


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
        raise InputError(f"Cannot read {options.path}: {cause}.") from None
    if not database.execute("FROM cells LIMIT 1").fetchall():
        raise InputError(f"Cannot read {options.path}: it has no data rows.")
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
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(workbook))
        names = [name for name in book.sheet_names if options.sheet in (None, name)]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except CalamineError as error:
        raise InputError(f"it is a zip archive, or a damaged or locked workbook: {error}") from None
    filled = [sheet for sheet in sheets if sheet.start]
    if len(filled) != 1:
        raise InputError(f"give --sheet with the one that holds the table, of {book.sheet_names}")

    def spelled(cell: object) -> object:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", options.decimal or ".")
        return int(cell) if isinstance(cell, bool) else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(spelled, r) for r in filled[0].to_python())
    return "\n" * (filled[0].start or (0, 0))[0] + text.getvalue()  # --skip counts empty rows too


def _load_parquet(database: Database, file: str) -> tuple[list[str], list[int]]:
    """The digits of numbers and dates all survive the way through text."""
    kinds = [row[1] for row in database.execute(f"DESCRIBE FROM read_parquet({file})").fetchall()]
    texts = [f"#{i}{'::INT' * (kind == 'BOOLEAN')}::VARCHAR" for i, kind in enumerate(kinds, 1)]
    columns = ", ".join(f"{stripped(text)} AS c{index}" for index, text in enumerate(texts))
    database.execute(f"CREATE TABLE cells AS SELECT {columns} FROM read_parquet({file})")
    # The names come from the schema, since DuckDB changes those that differ only in case.
    schema = database.execute(f"SELECT name, num_children FROM parquet_schema({file})").fetchall()
    names = []
    nested = 0
    for name, children in schema[1:]:
        if not nested:
            names.append(name)
        nested = max(nested - 1, 0) + (children or 0)
    return names, [index for index, kind in enumerate(kinds) if kind != "VARCHAR"]

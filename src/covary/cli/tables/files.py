"""From a file to its cells."""

import gzip
import io
import re
import tempfile
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from covary.cli.tables.cells import PADDING, Cells, Spelling, literal
from covary.cli.tables.layout import Layout, find_layout
from covary.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_NO_EXTENSIONS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# A last row of our own: after an unclosed quote, DuckDB drops the rest of a file without a word.
_END = "(end of covary table)"
_QUOTING = 'Put text that holds a separator in quotes, and write a quote inside it as "".'
_EXPORT = "Save the table as CSV in UTF-8, or as Parquet."


def load(path: Path, spelling: Spelling) -> Cells:
    import duckdb  # here, so that commands that read no table start sooner

    content = _read(path)
    database = duckdb.connect(config={**_NO_EXTENSIONS, "temp_directory": ""})
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    if spelling.date_format is not None:
        try:
            database.execute(f"SELECT try_strptime('', {literal(spelling.date_format)})")
        except duckdb.Error:
            raise InputError(
                f"--date-format {spelling.date_format!r} has an unknown code. Use those of "
                "strptime, as in '%d/%m/%Y %H:%M'."
            ) from None
    separator: str | None = None
    typed: list[int] = []
    # DuckDB gets a copy, since it would take some names for patterns or addresses.
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "table"
        try:
            if content.startswith(b"PAR1") and b"\0" in content:
                copy.write_bytes(content)
                header, typed = _load_parquet(database, copy)
            else:
                layout = find_layout(_decode(content, path), spelling, path)
                _load_text(database, copy, layout, path)
                header, separator = layout.header, layout.separator
        except duckdb.Error as error:
            if line := re.search(r"Original Line: *\n?(.*)", str(error)):
                raise InputError(
                    f"{path} has stray quotes or too many fields in the row {line[1][:80]!r}. "
                    + _QUOTING
                ) from None
            cause = str(error).splitlines()[0].replace(str(copy), str(path))
            raise InputError(f"Cannot read {path}: {cause}. {_EXPORT}") from None
    [(length,)] = database.execute("SELECT count(*) FROM cells").fetchall()
    if not length:
        raise InputError(f"{path} has no data rows. Give a table with at least one.")
    names = _distinct(header)
    fixed = frozenset(names[index] for index in typed)
    return Cells(path, names, length, spelling, database, separator, fixed)


def _read(path: Path) -> bytes:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a CSV, TSV or Parquet file.")
    try:
        content = path.read_bytes()
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}. Check the name and the file.") from None


def _decode(content: bytes, path: Path) -> str:
    if content.startswith(_WORKBOOKS):
        raise InputError(f"{path} is a workbook or a zip archive. {_EXPORT}")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. {_EXPORT}") from None
    if "\0" in text:
        raise InputError(f"{path} has NUL bytes, so it is not UTF-8 text. {_EXPORT}")
    return text


def _load_text(database: "DuckDBPyConnection", copy: Path, layout: Layout, path: Path) -> None:
    """Nothing is left to DuckDB's sniffer, which passes over rows that do not fit its guess."""
    copy.write_bytes(f"{layout.body}\n{_END}\n".encode())
    width = len(layout.header)
    columns = [f"c{index}" for index in range(width + 1)]  # one more, for rows that are too long
    # DuckDB cannot pad short rows in parallel if a field may hold a line break.
    database.execute(f"""
        CREATE TABLE cells AS
        FROM (
            SELECT {", ".join(f"{_stripped(column)} AS {column}" for column in columns)}
            FROM read_csv(
                {literal(copy)}, columns = {dict.fromkeys(columns, "VARCHAR")},
                auto_detect = false, header = false, delim = {literal(layout.separator)},
                quote = '"', escape = '"', null_padding = true, parallel = {'"' not in layout.body}
            ))
        WHERE {" OR ".join(f"{column} <> ''" for column in columns)}""")
    if database.execute(f"DELETE FROM cells WHERE c0 = '{_END}'").fetchone() != (1,):
        raise InputError(f"{path} has a quote that is never closed. {_QUOTING}")
    if long := database.execute(f"SELECT rowid, * FROM cells WHERE c{width} <> ''").fetchone():
        raise InputError(
            f"{path}, data row {long[0] + 1}: {layout.separator.join(long[1:])[:80]!r} has more "
            f"fields than the table has columns ({width}). Name every column in the header, and "
            "put values that hold the separator in quotes."
        )


def _load_parquet(database: "DuckDBPyConnection", copy: Path) -> tuple[list[str], list[int]]:
    """The names, and which columns are not text. Their digits all survive the way through text."""
    source = f"read_parquet({literal(copy)})"
    names, kinds, *_ = zip(*database.execute(f"DESCRIBE FROM {source}").fetchall(), strict=True)
    casts = {
        "BOOLEAN": "{}::TINYINT",
        "TIMESTAMP WITH TIME ZONE": "(make_timestamp(epoch_us({})) || 'Z')",
    }
    texts = [
        casts.get(kind, "{}").format(f"#{i + 1}") + "::VARCHAR" for i, kind in enumerate(kinds)
    ]
    columns = ", ".join(f"{_stripped(text)} AS c{index}" for index, text in enumerate(texts))
    database.execute(f"CREATE TABLE cells AS SELECT {columns} FROM {source}")
    return list(names), [index for index, kind in enumerate(kinds) if kind != "VARCHAR"]


def _stripped(text: str) -> str:
    return f"coalesce(trim({text}, {literal(PADDING)}), '')"


def _distinct(header: Sequence[str]) -> tuple[str, ...]:
    """A column without a name goes by its number, and a repeated name gains the number."""
    names = [name.strip() or f"column_{number}" for number, name in enumerate(header, 1)]
    counts = Counter(names)
    return tuple(
        f"{name} ({number})" if counts[name] > 1 else name for number, name in enumerate(names, 1)
    )

"""From text to cells. DuckDB's sniffer proposes the separator, and the reading is strict."""

import re
from pathlib import Path

import duckdb

from covary.cli.common import say
from covary.cli.tables.cells import MONTH, QUARTER, Database, Options, literal, stripped
from covary.cli.tables.header import LINES_EXAMINED, find_header, from_gslib
from covary.cli.tables.numbers import decimal_marks
from covary.errors import InputError

_COMMENT = r"#(?:[#\t ].*|[^\n,;\t|/!?]*)$"  # but "#N/A" and "#12,0.5" are data
_OPENING = r"#(?![A-Z/]+[!?]|N/A)[^\d\n]*|sep=."  # comments too, but only above the table
# Text in brackets, or a run of words with any "Jan 5, " at its end.
_PROSE = r"\(+[^()\n]*\)+(, ?(?=\())?|[^\W\d]([^\d\n(]*[^\W\d])?(( \d\d?)?, )?"
# Lines that may be one value, though they hold a comma or spaces.
_NUMBER_WITH_COMMA = r"[-+]?\d+(\.\d{3})*,\d+ *"
_NUMBER_WITH_SPACES = r"[-+]?\d{1,3}( \d{3})*(\.\d+)?"
_DATE_WITH_SPACES = rf"{QUARTER}|(?!.* -?\d+\.\d+( |$)).*(\b{MONTH},? \d|\d:\d).*"
# A last row of our own: after an unclosed quote, DuckDB drops the rest of a file without a word.
_END = "(end_of_covary_table)"
_QUOTING = 'Put text that holds a separator in quotes, and write a quote inside it as ""'


def load_text(database: Database, copy: Path, raw: str, options: Options) -> list[str]:
    """Fill the table `cells`, by way of the file `copy`, and return the names."""
    raw = from_gslib(f"{raw}\n".split("\n", options.skip or 0)[-1])
    text, comment = _without_comments(raw)
    is_guessed = options.sep is None
    options.sep = options.sep or _propose_separator(database, copy, text, options)
    if options.sep == " ":
        text = "\n".join([" ".join(line.split()) for line in text.split("\n")])
    names, body = find_header(text, comment, options)
    sep = re.escape(options.sep)
    like_a_row = rf"#(?=.*{sep} *[-+.]?\d)(?:[^{sep}\n]*{sep}){{{len(names) - 1}}}"
    if options.sep != " " and re.search(rf"(?m)\n(?={_COMMENT}){like_a_row}", f"\n{raw}"):
        # Such a line may be a row that was commented out, or one of a series named "# 2".
        if (options.by or "").casefold() in ("1", names[0].casefold() or "column_1"):
            names, body = find_header(*_without_comments(raw, unless=like_a_row), options)
        else:
            say("Some rows start with #, and were taken for comments.")
    if re.search(rf'\n"?totals?"?{sep}.*\s*$', body[-10_000:], re.IGNORECASE):
        raise InputError("it ends with a row of totals, which is not data. Delete that row")
    _read_strictly(database, copy, body, options.sep, len(names))
    short_row = f"SELECT rowid + 1 FROM cells WHERE c{len(names) - 1} = ''"
    if is_guessed and options.sep == " " and (row := database.execute(short_row).fetchone()):
        raise InputError(f"data row {row[0]} is short. Give --sep space if it lacks its end")
    return names


def _without_comments(text: str, unless: str = "(?!)") -> tuple[str, str]:
    """The text that is no comment, and the last line of the opening comments."""
    opening_line = rf"(?!{unless})(?:{_COMMENT}|{_OPENING})?\n"
    opening, text = re.split(rf"(?m)^(?!{opening_line})", text, maxsplit=1)
    if "\n#" in text:
        text = re.sub(rf'(?m)("[^"]*")|^(?!{unless}){_COMMENT}', r"\1", text)
    last = opening.rstrip().rpartition("\n")[2]
    return text, last.lstrip("# ") if last.startswith("#") else ""


def _propose_separator(database: Database, copy: Path, text: str, options: Options) -> str:
    """The sniffer prefers many columns, so it is not shown the commas in numbers and in prose."""
    head = re.sub(r'"[^"]*"', "a0", "\n".join(text.split("\n", LINES_EXAMINED)[:LINES_EXAMINED]))
    lines = [line.strip(" ") for line in head.split("\n") if re.search(r"\d", line)] or [head]
    sample = "\n".join(lines[len(lines) // 2 :]) + "\n"  # well below any titles
    fields = re.split(r"([;\t|\n])", sample)
    masked = "".join("0" if decimal_marks(field.strip()) else field for field in fields)
    size = copy.write_bytes(re.sub(_PROSE, "a", masked).encode())
    [(separator, count)] = database.execute(f"""
        SELECT Delimiter, len(Columns) FROM sniff_csv({literal(copy)}, quote = '', comment = '',
            null_padding = true, strict_mode = false, max_line_size = {size + 99})""").fetchall()
    if count > 1:
        return separator
    if "," in sample:  # the sniffer saw one column, since "1,5" passed for a number
        first, *rest = head.split("\n")
        is_single = all(re.fullmatch(_NUMBER_WITH_COMMA, line) for line in rest if "," in line)
        if is_single and not options.decimal and "," not in first:
            raise InputError("it may be one column, or two. Give --decimal , for one or . for two")
        return "\t" if is_single and options.decimal == "," else ","
    has_fields = " " in lines[-1] and any(map(decimal_marks, lines[-1].split(" ")))
    if not has_fields or re.fullmatch(_DATE_WITH_SPACES, lines[-1]):
        return "\t"
    if all(re.fullmatch(_NUMBER_WITH_SPACES, line) for line in lines[1:] or lines):
        raise InputError("it has spaces between columns, or thousands. Give --sep space or tab")
    return " "


def _read_strictly(database: Database, copy: Path, body: str, sep: str, width: int) -> None:
    """Nothing is left to the sniffer here, since it passes over rows that do not fit its guess."""
    size = copy.write_bytes(f"{body}\n{_END}\n".encode())
    # Room for rows of any length would stop DuckDB from sharing an ordinary file among threads.
    has_long_row = any("\n" not in body[at : at + 2**18] for at in range(0, len(body), 2**18))
    columns = [f"c{index}" for index in range(width + 1)]  # one more, for rows that are too long
    try:  # DuckDB cannot pad short rows in parallel if a field may hold a line break.
        database.execute(f"""
            CREATE TABLE cells AS FROM (
                SELECT {", ".join(f"{stripped(column)} AS {column}" for column in columns)}
                FROM read_csv(
                    {literal(copy)}, columns = {dict.fromkeys(columns, "VARCHAR")},
                    auto_detect = false, header = false, delim = {literal(sep)}, quote = '"',
                    escape = '"', null_padding = true, parallel = {'"' not in body},
                    max_line_size = {size + 1 if has_long_row else 2_000_000}))
            WHERE {" OR ".join(f"{column} <> ''" for column in columns)}""")
    except duckdb.Error as error:
        if line := re.search(r"Original Line: *\n?(.{0,80})", str(error)):
            cause = f"it has stray quotes or too many fields in the row {line[1]!r}. {_QUOTING}"
            raise InputError(cause) from None
        raise
    if database.execute(f"DELETE FROM cells WHERE c0 = '{_END}'").fetchone() != (1,):
        raise InputError(f"it has a quote that is never closed. {_QUOTING}")
    if long := database.execute(f"SELECT rowid + 1, * FROM cells WHERE c{width} <> ''").fetchone():
        cause = f"{sep.join(long[1:])[:80]!r} has more fields than the table has columns ({width})"
        raise InputError(f"data row {long[0]}: {cause}. {_QUOTING}")

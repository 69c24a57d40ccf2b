"""Lines and tables, as text for a terminal or as HTML for a notebook."""

import html
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_WIDTH = 100


class Table(NamedTuple):
    """The first column has names, and the others numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


Block = str | Table


def as_text(blocks: Iterable[Block]) -> str:
    return "\n".join(
        _text_table(block)
        if isinstance(block, Table)
        else textwrap.fill(block, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)
        for block in blocks
    )


def as_html(blocks: Iterable[Block]) -> str:
    """The first line is a title. Users' names stay text."""
    parts = [
        _html_table(block)
        if isinstance(block, Table)
        else _tag(
            "div", block, "margin-left:2em" if block[0] == " " else "" if k else "font-weight:bold"
        )
        for k, block in enumerate(blocks)
        if block
    ]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _text_table(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
    return "\n".join(
        "  ".join(
            [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]
        ).rstrip()
        for row in (table.header, *table.rows)
    )


def _html_table(table: Table) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        tags = (_tag(tag, cell, "" if k else "text-align:left") for k, cell in enumerate(cells))
        return f"<tr>{''.join(tags)}</tr>"

    body = "".join(line(row, "td") for row in table.rows)
    return f"<table><thead>{line(table.header, 'th')}</thead><tbody>{body}</tbody></table>"


def _tag(tag: str, text: str, style: str) -> str:
    return f'<{tag} style="{style}">{html.escape(text)}</{tag}>'

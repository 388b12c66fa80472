"""CSV parts, written a column at a time so that only the columns that need it are quoted."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
import pcre2

from shardmill.core.event_columns import Values
from shardmill.core.events import encode_lines
from sinks.encoding.columns import Column, texts

_FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")
_HARMLESS = re.compile(r"-|[-+]([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_MAY_HOLD_FORMULA = pcre2.compile(r"\n(?!(?:-[0-9]*+(?:(?<!-)\.[0-9]++)?)?\n)[-=+@\s\x1c-\x1f]")
"""Searches cells that are joined by line feeds. It passes over empty ones, `-` and negative numbers."""


def pack(values: Values) -> bytes:
    return msgspec.msgpack.encode([_cells(column) for column in values.values()])


def unpack(data: bytes | memoryview, rows: int, names: Sequence[str], wanted: Sequence[str]) -> bytes:
    """Return the rows of what `pack` has made of the fields `names`, with the columns `wanted`."""
    columns = dict(zip(names, msgspec.msgpack.decode(data), strict=True))
    return _rows([columns.get(name) or [""] * rows for name in wanted])


def csv_rows(columns: Sequence[Column]) -> bytes:
    return _rows(list(map(_cells_of_texts, columns)))


def _cells_of_texts(column: Column) -> list[str]:
    """Most cells of a wide table are empty, and need no check."""
    cells = _cells(list(filter(None, column)))
    if len(cells) == len(column):
        return cells
    remaining = iter(cells)
    return [next(remaining) if text else "" for text in column]


def _rows(columns: Sequence[list[str]]) -> bytes:
    # A row of one empty cell is quoted, as readers skip empty lines.
    rows = map(",".join, zip(*columns, strict=True)) if len(columns) > 1 else (cell or '""' for cell in columns[0])
    return "\r\n".join([*rows, ""]).encode()


def _cells(values: list[Any]) -> list[str]:
    try:
        joined = "\n".join(["", *values, ""])
    except TypeError:
        return _cells(_texts(values))
    has_line_feeds = joined.count("\n") > len(values) + 1
    if has_line_feeds or _MAY_HOLD_FORMULA.search(joined):
        values = list(map(_without_formula, values))
    if has_line_feeds or '"' in joined or "," in joined or "\r" in joined:
        return [
            '"' + cell.replace('"', '""') + '"' if '"' in cell or "," in cell or "\n" in cell or "\r" in cell else cell
            for cell in values
        ]
    return values


def _texts(values: list[Any]) -> list[str]:
    lines = encode_lines(values)
    if lines.startswith(b'"') or b'\n"' in lines:
        return [text or "" for text in texts(values)]
    return lines.replace(b"null\n", b"\n").decode().split("\n")[:-1]


def _without_formula(cell: str) -> str:
    """Put `'` before a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell) else cell

"""The W3C extended log format of IIS, CloudFront and proxies: rows whose names come from the latest `#Fields:` line."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count, repeat
from operator import ne

from shardmill.formats.csv_rows import MAX_COLUMNS
from shardmill.formats.cutting import Read
from shardmill.formats.lines import Decoded, Text

_CHUNK_BYTES = 1 << 20
_LONGEST_DIRECTIVE = 256 << 10
_DIRECTIVE = re.compile(rb"#fields[: \t]([^\r\n]*)", re.IGNORECASE)
_BEFORE_DIRECTIVE = b"\r\n\0\xbf"
"""A line ending, the NULs of a crash, or the last byte of a byte-order mark in files that were joined."""
_CELL = re.compile(r'"((?:[^"]|"")*+)"(?= |$)|([^ ]+)')


def find_fields(read: Read, start: int, end: int, encoding: str) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The `#Fields` lines that begin from `start`, which is the start of a line, to `end`: their offsets and names."""
    previous = b"\n"
    for offset in range(start, end, _CHUNK_BYTES):
        chunk, at = read(offset, min(_CHUNK_BYTES, end - offset)), -1
        while (at := chunk.find(b"#", at + 1)) >= 0:
            if (chunk[at - 1 : at] or previous) in _BEFORE_DIRECTIVE and _DIRECTIVE.match(read(offset + at, 8)):
                line = read(offset + at, _LONGEST_DIRECTIVE).splitlines()[0]
                yield offset + at, _names(line[len(b"#Fields:") :].decode(encoding, "replace"))
        previous = chunk[-1:]


def _names(text: str) -> tuple[str, ...]:
    names = text.split()
    if len(names) > MAX_COLUMNS:
        raise ValueError(f"a #Fields line has more than the limit of {MAX_COLUMNS:,} names")
    unique: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        unique[f"{name}_{place}" if name in unique else name] = None
    return tuple(unique)


class W3cRows(Text):
    """Cells are separated by tabs if the row has any, and else by spaces. Lines that begin with `#` are no records."""

    def __init__(self, encoding: str, columns: Sequence[str]) -> None:
        super().__init__(encoding)
        self._columns = columns

    def decode(self, data: bytes) -> Decoded:
        lines, width = list(map(str.rstrip, self._filled_lines(data), repeat(" "))), len(self._columns)
        if b"#" in data:
            lines = [line for line in lines if not self._is_blank(line)]
        separator = "\t" if b"\t" in data else " "
        cells = f"{separator}\n{separator}".join([*lines, ""]).split(separator)
        is_regular = len(cells) == len(lines) * (width + 1) + 1 and cells[width :: width + 1].count("\n") == len(lines)
        if is_regular and (separator == "\t" or not (b'"' in data or "" in cells[:-1])):
            return {name: cells[place : -1 : width + 1] for place, name in enumerate(self._columns)}
        columns = list(zip(*map(self._cells, lines), strict=True)) or [()] * width
        return dict(zip(self._columns, columns, strict=True))

    def _doubtful(self, parts: list[bytes]) -> Iterable[int]:
        separator = b"\t" if parts and b"\t" in parts[-1] else b" "
        gaps = map(bytes.count, parts, repeat(separator))
        yield from compress(count(), map(ne, gaps, repeat(len(self._columns) - 1)))
        yield from super()._doubtful(parts)

    def _cells(self, row: str) -> list[str]:
        if "\t" in row:
            cells = row.split("\t")
        else:
            cells = [bare or quoted.replace('""', '"') for quoted, bare in _CELL.findall(row)]
        if len(cells) != len(self._columns):
            raise ValueError(f"the row has {len(cells)} cells, but its #Fields line has {len(self._columns)}")
        return cells

    def _is_blank(self, record: str) -> bool:
        return record.lstrip("\ufeff").startswith("#") or super()._is_blank(record)

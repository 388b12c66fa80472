"""Encodes events in the text format of COPY."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from msgspec import Raw

from shardmill.core.events import encode_lines
from shardmill.core.provenance import UNKNOWN, ProvenanceLog
from sinks.encoding.columns import Column, decode_events, read_known, read_strings, take, texts
from sinks.encoding.tables import ColumnMapping
from sinks.encoding.times import read_time, rfc3339
from sinks.spool import Chunk

ORIGIN = "__origin__"
"""The column for provenance: the writer, the origin's key, first and last position, and the record's time, joined by
colons. The first field begins with the format's version.
"""
_NULL = "\\N"
_JSON_TYPES = ("json", "jsonb")
_NUL = re.compile(rb"\\u0000|(\\\\)")


def writer_field(writer: str) -> str:
    return f"1.{writer}"


def origin_cells(log: ProvenanceLog, ordinals: Sequence[int]) -> list[str]:
    cells: list[str] = []
    for each in log.select(ordinals):
        prefix = ":".join(map(str, (writer_field(log.writer), *each.origin, "")))
        cells += [_NULL] * each.count if each.origin == UNKNOWN else map(prefix.__add__, each.times)
    return cells


@dataclass(frozen=True)
class CopyEncoder:
    mapping: ColumnMapping
    types: dict[str, str]
    defaulted: frozenset[str]
    """The columns that have a default."""
    optional: tuple[str, ...] = ()
    """The fields that are dropped if the table has no place for them."""

    def rows(
        self, chunk: Chunk, refuse: Callable[[Chunk, str], None], origins: list[str] | None = None
    ) -> Iterator[tuple[list[str], bytes]]:
        """Yield lists of columns, each with the rows for one COPY. `origins` has each event's cell for `ORIGIN`.

        There may be several, because COPY applies a column's default only if the column is left out of the statement.
        """
        mapping, lines = self.mapping, without_nul(b"".join(chunk.lines))
        if mapping.rest and not mapping.named:
            escaped = lines.replace(b"\\", b"\\\\").replace(b"\t", b" ").replace(b"\r", b" ")
            yield _with_origins([mapping.rest], escaped, origins)
            return
        needs_escapes = any(character in lines for character in (b"\\", b"\t", b"\r"))
        if self._takes_strings and not needs_escapes and (rows := read_strings(lines, tuple(mapping.named), _NULL)):
            end = "\t{}\n" if mapping.rest else "\n"
            yield _with_origins(mapping.columns, end.join([*map("\t".join, rows), ""]).encode(), origins)
            return
        has_json = any(self.types[name] in _JSON_TYPES for name in mapping.named)
        if has_json or not (columns := read_known(lines, tuple(mapping.named), self._dropped)):
            columns, refused = self._columns_from_dicts(decode_events(lines))
            for index, reason in refused.items():
                refuse(chunk.part(index, index + 1), reason)
            origins = origins and [cell for index, cell in enumerate(origins) if index not in refused]
        elif mapping.rest:
            columns.append(["{}"] * len(columns[0]))
        cells = {}
        for name, column in zip(mapping.columns, columns, strict=True):
            column = list(map(in_utc, column)) if self.types[name].startswith("timestamp") else column
            cells[name] = _escaped(column) if needs_escapes else column
        if origins:
            cells[ORIGIN] = list(origins)
        for group in self._without_absent_defaults(cells):
            yield list(group), copy_text(list(group.values()), is_escaped=True)

    @cached_property
    def _dropped(self) -> tuple[str, ...]:
        return () if self.mapping.rest else tuple(name for name in self.optional if name not in self.mapping.named)

    @cached_property
    def _takes_strings(self) -> bool:
        """Whether every column takes a string unchanged, and NULL for an absent field."""
        special = (*_JSON_TYPES, "timestamp")
        return not any(name in self.defaulted or self.types[name].startswith(special) for name in self.mapping.named)

    def _columns_from_dicts(self, events: list[dict[str, Raw]]) -> tuple[list[Column], dict[int, str]]:
        """Return the columns, and why each event that is left out of them was refused, by its index."""
        mapping = self.mapping
        fields = mapping.match_case(events, set(chain.from_iterable(events)))
        refused = mapping.unstorable(events, fields.difference(self._dropped))
        events = [event for index, event in enumerate(events) if index not in refused]
        columns = [
            (_as_json if self.types[name] in _JSON_TYPES else texts)(take(events, name)) for name in mapping.named
        ]
        return [*columns, _as_json(events)] if mapping.rest else columns, refused

    def _without_absent_defaults(self, cells: dict[str, Column]) -> Iterator[dict[str, Column]]:
        """Group the rows by which defaulted columns they lack, and leave those columns out of each group."""
        lacking = [name for name in cells if name in self.defaulted and None in cells[name]]
        if not lacking:
            yield cells
            return
        groups = defaultdict(list)
        for index, row in enumerate(zip(*(cells[name] for name in lacking), strict=True)):
            groups[tuple(name for name, cell in zip(lacking, row, strict=True) if cell is None)].append(index)
        for absent, indices in groups.items():
            names = [name for name in cells if name not in absent] or lacking[:1]
            yield {name: list(map(cells[name].__getitem__, indices)) for name in names}


def without_nul(lines: bytes) -> bytes:
    if b"\\" in lines and b"\\u0000" in lines:  # Searching for one byte first is many times faster.
        return _NUL.sub(lambda found: found[1] or rb"\ufffd", lines)
    return lines


def copy_text(columns: Sequence[Column], is_escaped: bool) -> bytes:
    columns = columns if is_escaped else list(map(_escaped, columns))
    filled = [column if all(column) else [_NULL if cell is None else cell for cell in column] for column in columns]
    return "\n".join([*map("\t".join, zip(*filled, strict=True)), ""]).encode()


def _with_origins(columns: list[str], rows: bytes, origins: list[str] | None) -> tuple[list[str], bytes]:
    if not origins:
        return columns, rows
    template = rows.replace(b"%", b"%%").replace(b"\n", b"\t%b\n")
    return [*columns, ORIGIN], template % tuple(" ".join(origins).encode().split(b" "))


def _as_json(values: Sequence[object]) -> Column:
    return [None if text == "null" else text for text in encode_lines(values).decode().split("\n")[:-1]]


def in_utc(text: str | None) -> str | None:
    """Convert a time to UTC. PostgreSQL cannot read Unix times, and ignores an offset in a column without a zone."""
    if text and not text.endswith("Z") and len(text) < 100:
        with suppress(ValueError):
            return rfc3339(read_time(text))
    return text


def _escaped(cells: Column) -> Column:
    whole = "".join(filter(None, cells))
    for character, escape in (("\\", "\\\\"), ("\t", "\\t"), ("\n", "\\n"), ("\r", "\\r")):
        if character in whole:
            cells = [cell and cell.replace(character, escape) for cell in cells]
    return cells

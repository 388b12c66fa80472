"""Sorts events by what they do to a keyed table, and encodes them for COPY."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Literal, NamedTuple

from msgspec import Raw

from shardmill.core.events import decode_event, encode_lines
from shardmill.core.messages import excerpt
from shardmill.sources.protocol import CopiedRows
from sinks.encoding.columns import NULL, Column, decode_events, read_known, take, texts
from sinks.encoding.tables import no_column_for
from sinks.postgres.keyed.table import CHANGE_FIELDS, LSN, OP, TABLE, TIME, UNCHANGED, KeyedTable
from sinks.postgres.rows import ORIGIN, copy_text, in_utc, without_nul
from sinks.spool import Chunk

SNAPSHOT = "snapshot"
_OPERATIONS = (SNAPSHOT, "insert", "update", "delete", "truncate")
_LSN_DIGITS = 30
_WRITTEN_LSN = re.compile("([0-9A-Fa-f]{1,8})/([0-9A-Fa-f]{1,8})")


class Shape(NamedTuple):
    """What the events that one statement can apply have in common."""

    kind: Literal["delete", "whole", "partial", "partial insert"]
    """A partial event leaves the columns that it lacks as they are."""
    columns: tuple[str, ...]
    source: str | None = None
    """For changes, their `__table__`. None for ordinary events."""


class Rows(NamedTuple):
    shape: Shape
    text: bytes
    """In COPY's format: the shape's columns, the event's ordinal and its position."""


class Changes(NamedTuple):
    """Events with the same fields, operation and table."""

    chunk: Chunk
    operation: str | None
    source: str
    fields: dict[str, Column]


class NewFields(Exception):
    """Changes have fields for which the table has no columns."""

    def __init__(self, source: str, fields: Sequence[str]) -> None:
        self.source, self.fields = source, fields


@dataclass
class EventReader:
    table: KeyedTable
    positions: Callable[[list[int]], list[str]]
    """Gives the positions of ordinary events, by their ordinals."""
    refuse: Callable[[Chunk, str], None]
    takes_changes: bool
    """Whether every event has to be a change."""
    unknown: set[str] | None
    """The fields for which no column could be added. None if no column may be added."""
    truncated: dict[str, str]
    """It is filled with the position of each source table's latest truncate."""
    snapshots: set[str]
    """It is filled with the positions of snapshots."""

    def rows(self, chunk: Chunk) -> Iterator[Rows]:
        lines = without_nul(b"".join(chunk.lines))
        if not (self.takes_changes or b'"__op__"' in lines):
            yield from self._ordinary(chunk)
            return
        for changes in _grouped(chunk, lines):
            if changes.operation and LSN in changes.fields:
                yield from self._changes(changes)
            elif self.takes_changes:
                self._refuse_all(changes.chunk, f"the rules must keep the fields {OP} and {LSN} of a change")
            elif changes.operation == "delete":
                key = self._key(changes)
                yield self._rows(Shape("delete", tuple(key)), changes, key, self.positions(changes.chunk.ordinals))
            else:
                yield from self._ordinary(changes.chunk)

    def snapshot(self, chunk: Chunk) -> CopiedRows | None:
        """Return None unless these are whole rows of one snapshot."""
        if not (changes := _snapshot(chunk, without_nul(b"".join(chunk.lines)))):
            return None
        written, (cells, others) = changes.fields.get(LSN, [None]), self._cells(changes)
        if written.count(written[0]) < len(written) or not (position := _position(written[0])):
            return None
        if others or UNCHANGED in changes.fields or not cells.keys() >= set(self.table.key):
            return None
        return CopiedRows(changes.source, position, list(cells), copy_text(list(cells.values()), is_escaped=False))

    def _ordinary(self, chunk: Chunk) -> Iterator[Rows]:
        places = list(map("{}\t{}".format, chunk.ordinals, self.positions(chunk.ordinals)))
        for columns, text in self.table.encoder.rows(chunk, self.refuse, places):
            yield Rows(Shape("whole", tuple(name for name in columns if name != ORIGIN)), text)

    def _changes(self, changes: Changes) -> Iterator[Rows]:
        operation, source, mapping = changes.operation, changes.source, self.table.encoder.mapping
        if operation not in _OPERATIONS:
            self._refuse_all(changes.chunk, f"its {OP} is not one of {', '.join(_OPERATIONS)}")
            return
        positions = _positions(changes.fields[LSN])
        for index in (index for index, position in enumerate(positions) if not position) if "" in positions else ():
            written = excerpt(changes.fields[LSN][index] or "")
            self.refuse(changes.chunk.part(index, index + 1), f"its {LSN} is not a position: {written}")
        if operation == SNAPSHOT:
            self.snapshots.update(positions)
        if operation == "truncate":
            self.truncated[source] = max(self.truncated.get(source, ""), *positions)
            return
        if operation == "delete":
            key = self._key(changes)
            yield self._rows(Shape("delete", tuple(key), source), changes, key, positions)
            return
        cells, others = self._cells(changes)
        if mapping.rest:
            cells[mapping.rest] = self._rest(changes, others)
        for field in others if not mapping.rest else ():
            for index in (index for index, value in enumerate(changes.fields[field]) if value is not None):
                self.refuse(changes.chunk.part(index, index + 1), no_column_for(field))
        cells = self._key(changes) | cells
        shape = Shape("whole", tuple(cells), source)
        if operation == "update" and (UNCHANGED in changes.fields or len(cells) < len(mapping.columns)):
            shape = shape._replace(kind="partial")
        elif UNCHANGED in changes.fields:
            shape = shape._replace(kind="partial insert")
        yield self._rows(shape, changes, cells, positions)

    def _cells(self, changes: Changes) -> tuple[dict[str, Column], list[str]]:
        """Return the values by their columns, and the fields that have no column and may not be dropped."""
        mapping, cells, others = self.table.encoder.mapping, dict[str, Column](), []
        for field, values in changes.fields.items():
            if (column := self._column(field, changes)) is not None:
                is_time = field == TIME and self.table.columns[column].type.startswith("timestamp")
                cells[column] = list(map(in_utc, values)) if is_time else values
            elif not (mapping.drops or field in CHANGE_FIELDS or field in self.table.generated):
                others.append(field)
        if self.unknown is not None and not mapping.rest and not self.unknown.issuperset(others):
            raise NewFields(changes.source, others)
        return cells, others

    def _key(self, changes: Changes) -> dict[str, Column]:
        found = {self._column(field, changes): values for field, values in changes.fields.items()}
        return {column: found.get(column) or [None] * len(changes.chunk.lines) for column in self.table.key}

    def _column(self, field: str, changes: Changes) -> str | None:
        named = self.table.encoder.mapping.named
        if field in named:
            return field
        return next((name for name in named if name.lower() == field.lower() and name not in changes.fields), None)

    def _rest(self, changes: Changes, others: list[str]) -> Column:
        """The JSON column is written as a whole, so it cannot keep a value that the change leaves out."""
        for index, names in enumerate(changes.fields.get(UNCHANGED, ())):
            if lost := [name for name in (names or "").split(",") if name and not self._column(name, changes)]:
                reason = f"it leaves '{lost[0]}' unchanged, which needs a column of its own"
                self.refuse(changes.chunk.part(index, index + 1), reason)
        events = decode_events(without_nul(b"".join(changes.chunk.lines)))
        return [*encode_lines([{name: each[name] for name in others} for each in events]).decode().split("\n")[:-1]]

    def _rows(self, shape: Shape, changes: Changes, cells: dict[str, Column], positions: Sequence[str]) -> Rows:
        return Rows(shape, copy_text([*cells.values(), list(map(str, changes.chunk.ordinals)), [*positions]], False))

    def _refuse_all(self, chunk: Chunk, reason: str) -> None:
        for index in range(len(chunk.lines)):
            self.refuse(chunk.part(index, index + 1), reason)


def field_names(chunk: Chunk) -> list[str]:
    return list({field: None for event in decode_events(b"".join(chunk.lines)) for field in event})


def source_table(chunk: Chunk) -> str:
    """The table of the first change, unless the rules have removed that field."""
    return texts([decode_events(chunk.lines[0])[0].get(TABLE, NULL)])[0] or ""


def _snapshot(chunk: Chunk, lines: bytes) -> Changes | None:
    """A snapshot has no unchanged columns, so a field that is absent can be read as null. That is much faster."""
    first = decode_event(chunk.lines[0])
    if texts([first.get(OP)]) != [SNAPSHOT] or not (columns := read_known(lines, tuple(first))):
        return None
    fields = dict(zip(first, columns, strict=True))
    sources = fields.get(TABLE, [""])
    if fields[OP].count(SNAPSHOT) < len(chunk.lines) or sources.count(sources[0]) < len(sources):
        return None
    return Changes(chunk, SNAPSHOT, sources[0] or "", fields)


def _grouped(chunk: Chunk, lines: bytes) -> Iterator[Changes]:
    if changes := _snapshot(chunk, lines):
        yield changes
        return
    events: list[dict[str, Raw]] = decode_events(lines)
    operations, sources = (texts(list(map(dict.get, events, repeat(field)))) for field in (OP, TABLE))
    groups: defaultdict[tuple[str | None, str | None, tuple[str, ...]], list[int]] = defaultdict(list)
    for index, kind in enumerate(zip(operations, sources, map(tuple, events), strict=True)):
        groups[kind].append(index)
    for (operation, source, names), indexes in groups.items():
        part = Chunk([chunk.lines[index] for index in indexes], [chunk.ordinals[index] for index in indexes])
        some = [events[index] for index in indexes]
        yield Changes(part, operation, source or "", {name: texts(take(some, name)) for name in names})


def _positions(written: Column) -> list[str]:
    positions = [each or "" for each in written]
    is_plain = set(map(len, positions)) == {_LSN_DIGITS} and "".join(positions).encode().isdigit()
    return positions if is_plain else list(map(_position, positions))


def _position(written: str | None) -> str:
    """Return '' unless it is a number, or a position as PostgreSQL writes it."""
    if written and written.isascii() and written.isdigit() and len(written) <= _LSN_DIGITS:
        return written.zfill(_LSN_DIGITS)
    found = _WRITTEN_LSN.fullmatch(written or "")
    return f"{int(found[1], 16) << 32 | int(found[2], 16):020d}{0:010d}" if found else ""

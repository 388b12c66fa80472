"""A worker's side of the slot: turns a piece of pgoutput's messages into events."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from shardmill.sources.message_format import Messages
from shardmill.sources.postgres_changes import pgoutput
from shardmill.sources.postgres_changes.json_rows import STAMP, RowWriter, cells_of_values
from shardmill.sources.postgres_changes.pgoutput import KIND, UNCHANGED, Relation, Row
from shardmill.sources.protocol import MessageBlock

LookUp = Callable[[int, int, dict[str, bytes], Sequence[str]], Row | None]
"""Given a transaction's id, a table's id and a key, returns some columns of that row as it is now, if it exists."""


class Chosen(msgspec.Struct, frozen=True, array_like=True):
    """A table whose changes are delivered."""

    name: str
    id: int
    since: int
    """The position of its first snapshot, which has all earlier changes."""
    key: tuple[str, ...]


class Context(msgspec.Struct, frozen=True, array_like=True):
    """What the stream has said before some message, and a worker needs to understand it."""

    definitions: tuple[bytes, ...] = ()
    """The latest Type and Relation messages, in that order."""
    begin: bytes = b""
    """The Begin message of the transaction that is under way, if any."""
    changes: int = 0
    """How many changes that transaction has had so far."""


class ChangesPiece(msgspec.Struct, frozen=True, tag=1):
    """What the ledger stores for a piece of the slot. The tag is the version of its format."""

    tables: list[Chosen]
    context: Context
    chunks: list[msgspec.Raw]
    """Each is a list of messages."""


class UnsupportedPiece(msgspec.Struct, frozen=True, tag=2):
    """What the ledger stores for things that have happened to a table, and that no event can express."""

    reasons: tuple[str, ...]


@dataclass
class _Rows:
    """The rows of one chunk that have the same fields, with their places among its events."""

    writer: RowWriter
    table: str
    values: list[bytes] = field(default_factory=list)
    stamps: list[bytes] = field(default_factory=list)
    places: list[int] = field(default_factory=list)


class _Table:
    def __init__(self, relation: Relation, chosen: Chosen) -> None:
        self.name, self.since, self.columns, self.identity = chosen.name, chosen.since, *relation[1:]
        # Under REPLICA IDENTITY FULL every column counts as the identity, so only the catalog knows the key.
        key = [index for index in self.identity if self.columns[index].name in chosen.key]
        self.key = key if key and len(key) == len(chosen.key) else self.identity
        self._writers: dict[tuple[Sequence[int], bool], RowWriter] = {}
        self.whole = RowWriter(self.name, self.columns)

    def writer(self, present: tuple[int, ...], *, names_others: bool) -> RowWriter:
        if (writer := self._writers.get((present, names_others))) is None:
            others = [column.name for index, column in enumerate(self.columns) if index not in present]
            writer = RowWriter(self.name, [self.columns[index] for index in present], others if names_others else ())
            self._writers[present, names_others] = writer
        return writer


class Decoder:
    """A change's place in its transaction is twice its number. The odd place before it is for deleting an old key."""

    def __init__(self, piece: ChangesPiece, start: int, look_up: LookUp) -> None:
        self._piece, self._position, self._look_up = piece, start, look_up
        self._chosen: dict[int | str, Chosen] = {key: each for each in piece.tables for key in (each.id, each.name)}
        self._base_types: dict[int, int] = {}
        self._tables: dict[int, _Table] = {}
        self._lsn = self._time = self._xid = self._place = 0
        self._groups: dict[RowWriter, _Rows] = {}
        self._times: list[int] = []

    def blocks(self) -> Iterator[MessageBlock]:
        context = self._piece.context
        self._decode([*context.definitions, *filter(None, [context.begin])])
        self._place = 2 * context.changes
        for chunk in self._piece.chunks:
            self._decode(msgspec.msgpack.decode(chunk, type=list[bytes]))
            if self._times:
                yield self._block()

    def _decode(self, messages: list[bytes]) -> None:
        tables, subject, rows, add = self._tables, pgoutput.subject, pgoutput.rows, self._add
        for message in messages:
            kind = message[KIND]
            if kind in b"IUD":
                self._place += 2
                if (table := tables.get(subject(message))) and self._lsn >= table.since:
                    old, new = rows(message)
                    if old is None and new is not None and UNCHANGED not in new:
                        add(table, table.whole, new, b"insert" if kind == pgoutput.INSERT else b"update", self._place)
                    else:
                        self._add_update_or_delete(table, subject(message), old, new)
            elif kind == pgoutput.BEGIN:
                self._lsn, committed, self._xid = pgoutput.begin(message)
                self._time, self._place = committed // 1_000_000 + pgoutput.EPOCH, 0
            elif kind != pgoutput.COMMIT:
                self._decode_rare(kind, message)

    def _decode_rare(self, kind: int, message: bytes) -> None:
        if kind == pgoutput.TYPE:
            self._base_types[pgoutput.subject(message)] = pgoutput.base_type(message)
        elif kind == pgoutput.RELATION:
            id, relation = pgoutput.subject(message), pgoutput.relation(message, self._base_types)
            # By its id a table is found under an earlier name, and by its name before it was dropped and made anew.
            if chosen := self._chosen.get(id) or self._chosen.get(relation.name):
                self._tables[id] = _Table(relation, chosen)
            else:
                self._tables.pop(id, None)
        elif kind == pgoutput.TRUNCATE:
            self._place += 2
            for table in filter(None, map(self._tables.get, pgoutput.truncated(message))):
                if self._lsn >= table.since:
                    self._add(table, table.writer((), names_others=False), [], b"truncate", self._place)

    def _add_update_or_delete(self, table: _Table, id: int, old: Row | None, new: Row | None) -> None:
        op = b"update"
        if old is not None:
            for index in table.identity if new else ():
                if new and new[index] == UNCHANGED:
                    new[index] = old[index]
            if new is None or any(old[index] != new[index] for index in table.key):
                writer = table.writer(table.identity, names_others=False)
                place = self._place - (new is not None)
                self._add(table, writer, [old[index] for index in table.identity], b"delete", place)
                op = b"insert"
        if new is None:
            return
        if op == b"insert" and UNCHANGED in new:
            self._complete(table, id, new)
        if UNCHANGED not in new:
            self._add(table, table.whole, new, op, self._place)
            return
        present = tuple(index for index, value in enumerate(new) if value != UNCHANGED)
        self._add(table, table.writer(present, names_others=True), [new[index] for index in present], op, self._place)

    def _complete(self, table: _Table, id: int, row: Row) -> None:
        """A row under a new key must be whole, because a target may not have, or no longer have, the old key's row.

        If the table has a later value by now, a later change brings it too. If it has no such row, a delete follows.
        """
        missing = [index for index, value in enumerate(row) if value == UNCHANGED]
        key = {table.columns[index].name: row[index] for index in table.key}
        if found := self._look_up(self._xid, id, key, [table.columns[index].name for index in missing]):
            for index, value in zip(missing, found, strict=True):
                row[index] = value

    def _add(self, table: _Table, writer: RowWriter, row: Row, op: bytes, place: int) -> None:
        rows = self._groups.get(writer) or self._groups.setdefault(writer, _Rows(writer, table.name))
        rows.values += row
        rows.stamps.append(STAMP % (op, self._lsn, place, self._time))
        rows.places.append(len(self._times))
        self._times.append(self._time * 1000)

    def _block(self) -> MessageBlock:
        count = len(self._times)
        lines, names = [b""] * count, [""] * count
        for rows in self._groups.values():
            for place, line in zip(
                rows.places, rows.writer.lines(cells_of_values(rows.values), rows.stamps), strict=True
            ):
                lines[place], names[place] = line, rows.table
        messages = Messages(list(range(self._position, self._position + count)), self._times, lines)
        self._position, self._groups, self._times = self._position + count, {}, []
        return MessageBlock(messages.payload(), names=names)

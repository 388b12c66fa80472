"""A worker's side of the slot: turns a piece of pgoutput's messages into events."""

from collections.abc import Callable, Iterator, Sequence

import msgspec

from shardmill.sources.message_format import payload_of_lines
from shardmill.sources.postgres_changes import pgoutput
from shardmill.sources.postgres_changes.json_rows import STAMP_FIELDS, Column, RowWriter, lsn_format
from shardmill.sources.postgres_changes.pgoutput import FIRST_ROW, KIND, NEW, UNCHANGED, UPDATE, Relation, Row
from shardmill.sources.protocol import MessageBlock

_OPS = {pgoutput.INSERT: b"insert", UPDATE: b"update", pgoutput.DELETE: b"delete"}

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


class _Rows:
    """The rows of a chunk that are of one table and have the same fields."""

    def __init__(self, table: str, columns: Sequence[Column], unchanged: Sequence[str] = ()) -> None:
        constants = {"__table__": table} | ({"__unchanged__": ",".join(unchanged)} if unchanged else {})
        self.table, self._writer = table, RowWriter([*columns, *map(Column, STAMP_FIELDS)], constants)
        self.values: Row = []
        """Each row is followed by the values of `STAMP_FIELDS`."""

    def take_lines(self) -> Iterator[bytes]:
        values, self.values = self.values, []
        return iter(self._writer.of_values(values).splitlines(keepends=True))


class _Table:
    def __init__(self, id: int, relation: Relation, chosen: Chosen) -> None:
        self.id, self.name, self.since = id, chosen.name, chosen.since
        self.columns, self.identity = relation.columns, relation.identity
        # Under REPLICA IDENTITY FULL every column counts as the identity, so only the catalog knows the key.
        key = [index for index in self.identity if self.columns[index].name in chosen.key]
        self.key = key if key and len(key) == len(chosen.key) else self.identity
        self.whole, self.truncated = _Rows(self.name, self.columns), _Rows(self.name, [])
        self.deleted = _Rows(self.name, [self.columns[index] for index in self.identity])
        self._partial: dict[tuple[int, ...], _Rows] = {}

    def without(self, missing: tuple[int, ...]) -> _Rows:
        if missing not in self._partial:
            present = [column for index, column in enumerate(self.columns) if index not in missing]
            self._partial[missing] = _Rows(self.name, present, [self.columns[index].name for index in missing])
        return self._partial[missing]


class Decoder:
    """A change's place in its transaction is twice its number. The odd place before it is for deleting an old key."""

    def __init__(self, piece: ChangesPiece, start: int, look_up: LookUp) -> None:
        self._piece, self._position, self._look_up = piece, start, look_up
        self._chosen: dict[int | str, Chosen] = {key: each for each in piece.tables for key in (each.id, each.name)}
        self._base_types: dict[int, int] = {}
        self._tables: dict[bytes, _Table] = {}
        """By their ids, as messages have them."""
        self._lsn = self._xid = self._place = self._milliseconds = 0
        self._lsn_format = self._time = b""
        self._order: list[_Rows] = []
        """For each event of the chunk, where its row is."""
        self._times: list[int] = []

    def blocks(self) -> Iterator[MessageBlock]:
        context = self._piece.context
        self._decode([*context.definitions, *filter(None, [context.begin])])
        self._place = 2 * context.changes
        for chunk in self._piece.chunks:
            self._decode(msgspec.msgpack.decode(chunk, type=list[bytes]))
            if self._order:
                yield self._block()

    def _decode(self, messages: list[bytes]) -> None:
        tables, read_row, add = self._tables, pgoutput.read_row, self._add
        for message in messages:
            if op := _OPS.get(kind := message[KIND]):
                self._place += 2
                if (table := tables.get(message[KIND + 1 : FIRST_ROW])) and self._lsn >= table.since:
                    if message[FIRST_ROW] != NEW:
                        self._add_with_old_row(table, message)
                        continue
                    row: Row = []
                    read_row(message, FIRST_ROW, row)
                    if kind == UPDATE and UNCHANGED in row:
                        self._add_partial(table, row, op)
                    else:
                        add(table.whole, row, op, self._place)
            elif kind == pgoutput.BEGIN:
                self._lsn, committed, self._xid = pgoutput.begin(message)
                self._milliseconds, self._place = committed // 1000 + pgoutput.EPOCH * 1000, 0
                self._lsn_format, self._time = lsn_format(self._lsn), b"%d" % (self._milliseconds // 1000)
            elif kind != pgoutput.COMMIT:
                self._decode_rare(kind, message)

    def _decode_rare(self, kind: int, message: bytes) -> None:
        if kind == pgoutput.TYPE:
            self._base_types[pgoutput.subject(message)] = pgoutput.base_type(message)
        elif kind == pgoutput.RELATION:
            id, relation = pgoutput.subject(message), pgoutput.relation(message, self._base_types)
            # By its id a table is found under an earlier name, and by its name before it was dropped and made anew.
            if chosen := self._chosen.get(id) or self._chosen.get(relation.name):
                self._tables[id.to_bytes(4)] = _Table(id, relation, chosen)
            else:
                self._tables.pop(id.to_bytes(4), None)
        elif kind == pgoutput.TRUNCATE:
            self._place += 2
            for id in pgoutput.truncated(message):
                if (table := self._tables.get(id.to_bytes(4))) and self._lsn >= table.since:
                    self._add(table.truncated, [], b"truncate", self._place)

    def _add_with_old_row(self, table: _Table, message: bytes) -> None:
        old, new = pgoutput.rows(message)
        identity = [old[index] for index in table.identity]
        if new is None:
            self._add(table.deleted, identity, b"delete", self._place)
            return
        for index in table.identity:
            new[index] = old[index] if new[index] == UNCHANGED else new[index]
        if all(old[index] == new[index] for index in table.key):
            self._add_partial(table, new, b"update")
        else:
            self._add(table.deleted, identity, b"delete", self._place - 1)
            self._add_partial(table, self._completed(table, new), b"insert")

    def _completed(self, table: _Table, row: Row) -> Row:
        """A row under a new key must be whole, because a target may not have, or no longer have, the old key's row.

        If the table has a later value by now, a later change brings it too. If it has no such row, a delete follows.
        """
        if missing := _unchanged_in(row):
            key = {table.columns[index].name: row[index] for index in table.key}
            found = self._look_up(self._xid, table.id, key, [table.columns[index].name for index in missing])
            for index, value in zip(missing, found or (), strict=False):
                row[index] = value
        return row

    def _add_partial(self, table: _Table, row: Row, op: bytes) -> None:
        rows = table.without(_unchanged_in(row))
        self._add(rows, [value for value in row if value != UNCHANGED], op, self._place)

    def _add(self, rows: _Rows, row: Row, op: bytes, place: int) -> None:
        row += op, self._lsn_format % place, self._time
        rows.values += row
        self._order.append(rows)
        self._times.append(self._milliseconds)

    def _block(self) -> MessageBlock:
        order, times, self._order, self._times = self._order, self._times, [], []
        lines = {rows: rows.take_lines() for rows in set(order)}
        payload = payload_of_lines(self._position, times, b"".join(map(next, map(lines.__getitem__, order))))
        self._position += len(order)
        return MessageBlock(payload, names=[rows.table for rows in order])


def _unchanged_in(row: Row) -> tuple[int, ...]:
    return tuple(index for index, value in enumerate(row) if value == UNCHANGED)

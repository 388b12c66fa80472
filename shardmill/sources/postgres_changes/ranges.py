"""Cuts a table into ranges, and reads one under a snapshot.

Ranges are bounded by the key, so they stay right if the snapshot is lost and the copy goes on under a later one. A
table without a key is cut by pages. Under a later snapshot it gives only the rows that the first one saw: those have
not moved, and the stream has the others.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import msgspec
import psycopg
from msgspec.structs import replace
from psycopg import sql

from shardmill.batch import Piece
from shardmill.clients.postgres import Connection, Watchdog, connected
from shardmill.errors import Unavailable
from shardmill.sources.message_format import payload_of_lines
from shardmill.sources.postgres_changes.catalog import PARTITIONS, one
from shardmill.sources.postgres_changes.json_rows import LAST_PLACE, NULL, STAMP_FIELDS, Column, RowWriter, lsn_format
from shardmill.sources.postgres_changes.marks import Copy
from shardmill.sources.postgres_changes.names import TableName
from shardmill.sources.postgres_changes.session import ANSWER_SECONDS, configure, receive, start_copy, stores_any_bytes
from shardmill.sources.postgres_changes.snapshots import Snapshot, begin_reading
from shardmill.sources.protocol import CopiedRows, MessageBlock, Unreachable

_BLOCK_BYTES = 128 << 10
_READ_SECONDS = 120
_STAMP_BYTES = 100
_ROW_HEADER_BYTES = 28
_OPERATOR_SCHEMAS = """
SELECT string_agg(DISTINCT opcnamespace::regnamespace::text, ',')
FROM pg_index, unnest(indclass) AS class JOIN pg_opclass ON oid = class WHERE indrelid = %s AND indisunique"""
_STATE = f"""
SELECT relkind = 'p', array(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> ''), EXISTS (
    SELECT FROM pg_class WHERE oid IN ({PARTITIONS.format(root="c.oid")})
    AND relkind = 'r' AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)
) FROM pg_class c WHERE oid = %s AND oid = to_regclass(%s)"""
_SIZE = f"""
SELECT sum(greatest(reltuples, 0))::float8, bool_and(reltuples > 0 OR pg_relation_size(oid) = 0),
    sum(pg_relation_size(oid))::float8, sum(pg_table_size(oid))::float8, current_setting('block_size')::int
FROM pg_class WHERE oid IN ({PARTITIONS.format(root="%s::oid")}) AND relkind = 'r'"""


class StaleSnapshot(Exception):
    """The snapshot has ended, or the table has been rewritten since, which makes it look empty under the snapshot."""


class Range(msgspec.Struct, frozen=True, omit_defaults=True, tag=1):
    """The reference of a piece of a copy. The tag is the version of its format."""

    table: TableName
    id: int
    key: tuple[str, ...]
    snapshot: Snapshot
    after: tuple[str, ...] = ()
    last: tuple[str, ...] = ()
    """The range has the rows above `after`, up to and including `last`. It is empty if this is."""
    visible: str = ""
    file: int = 0
    truncated: tuple[int, int] | None = None
    """The position and time before which the table counts as truncated, if the range begins with that event."""


class OpenTable:
    """A table, locked against changes of its definition, in a transaction under a range's snapshot."""

    def __init__(self, connection: Connection, watchdog: Watchdog, part: Range) -> None:
        self._connection, self._watchdog, self._part = connection, watchdog, part
        name = sql.Identifier(*part.table)
        try:
            begin_reading(connection, part.snapshot.name)
            configure(connection)
            connection.execute(sql.SQL("LOCK {} IN ACCESS SHARE MODE").format(name))
        except (psycopg.errors.InvalidParameterValue, psycopg.errors.UndefinedObject, psycopg.errors.UndefinedTable):
            raise StaleSnapshot from None
        is_partitioned, generated, is_rewritten = one(connection, _STATE, part.id, name.as_string()) or (0, 0, True)
        if is_rewritten:
            raise StaleSnapshot
        self._from = name if is_partitioned else sql.SQL("ONLY {}").format(name)
        described = connection.execute(sql.SQL("SELECT * FROM {} LIMIT 0").format(self._from)).description or ()
        self._columns = [Column(each.name, each.type_code) for each in described if each.name not in generated]
        self._key = _listed(part.key)
        _find_key_operators(connection, part.id)

    def measure(self, copy: Copy) -> tuple[Copy, int]:
        """Begin a copy: note its last bound, and estimate the size and number of its rows.

        Rows that are added beyond that bound come through the stream, and are not copied even under a later snapshot.
        """
        connection, part = self._connection, self._part
        sizes = (sql.SQL("coalesce(pg_column_size({}), 0)").format(sql.Identifier(name)) for name, _ in self._columns)
        query = sql.SQL("SELECT coalesce(avg(size), 0)::float8 FROM (SELECT {} AS size FROM {} LIMIT 1000) AS first")
        (sampled,) = one(connection, query.format(sql.SQL(" + ").join([sql.SQL("0::bigint"), *sizes]), self._from))
        counted, is_counted, heap, total, page = (each or 0 for each in one(connection, _SIZE, part.id))
        rows = max(1, counted if is_counted else heap / (min(sampled, page / 4) + _ROW_HEADER_BYTES))
        names = sum(len(name) + 6 for name, _ in self._columns) + len(str(part.table)) + _STAMP_BYTES
        copy = replace(copy, row_bytes=int(max(sampled, total / max(rows, 1000))) + names)
        if part.key:
            descending = sql.SQL(", ").join(sql.SQL("{} DESC").format(sql.Identifier(name)) for name in part.key)
            return replace(copy, last=self._bound(sql.SQL("true"), descending, 0)), int(rows)
        (file,) = one(connection, "SELECT pg_relation_filenode(%s::oid)", part.id)
        last = (str(int(heap // page) - 1),) if heap else ()
        copy = replace(copy, last=last, rows_per_page=rows * page / max(page, heap))
        return replace(copy, visible=part.snapshot.visible, file=file), int(rows)

    def next_bound(self, copy: Copy, wanted: int) -> tuple[tuple[str, ...], int]:
        """Return the upper bound of the next range of about `wanted` bytes, and about how many rows that has."""
        assert copy.last
        rows = max(1, wanted // copy.row_bytes)
        if not self._part.key:
            after = int(copy.after[0]) if copy.after else -1
            last = min(int(copy.last[0]), after + max(1, int(rows / copy.rows_per_page)))
            return (str(last),), max(1, int((last - after) * copy.rows_per_page))
        condition = self._between(copy.after, copy.last)
        if bound := self._bound(condition, self._key, rows - 1):
            return bound, rows
        query = sql.SQL("SELECT count(*) FROM {} WHERE {}").format(self._from, condition)
        return copy.last, max(1, one(self._connection, query)[0])

    def blocks(self, position: int) -> Iterator[MessageBlock]:
        part = self._part
        if part.truncated:
            lsn, time = part.truncated
            yield self._block(
                position, RowWriter([], self._stamp("truncate", lsn - 1, LAST_PLACE, time)), [b"\n"], time
            )
        writer = RowWriter(self._columns, self._stamp("snapshot", part.snapshot.lsn, 0, part.snapshot.time))
        for rows in self._received():
            yield self._block(position, writer, rows, part.snapshot.time)
            position += len(rows)

    def rows(self) -> Iterator[CopiedRows]:
        """Gives nothing for a range that begins with a truncate, or whose text may be invalid."""
        part = self._part
        if part.truncated or stores_any_bytes(self._connection):
            return
        stamp = self._stamp("snapshot", part.snapshot.lsn, 0, part.snapshot.time)
        writer, names = RowWriter(self._columns, stamp), [column.name for column in self._columns]
        for rows in self._received():
            text, added = b"".join(rows), len(writer.of_copy(bytes(rows[0]), 1)) - len(rows[0])
            yield CopiedRows(str(part.table), stamp["__lsn__"], names, text, len(rows), len(text) + added * len(rows))

    def _stamp(self, op: str, lsn: int, place: int, time: int) -> dict[str, str]:
        values = op, (lsn_format(lsn) % place).decode(), str(time)
        return {**dict(zip(STAMP_FIELDS, values, strict=True)), "__table__": str(self._part.table)}

    @staticmethod
    def _block(position: int, writer: RowWriter, rows: Sequence[bytes | memoryview], time: int) -> MessageBlock:
        lines = writer.of_copy(b"".join(rows), len(rows))
        return MessageBlock(payload_of_lines(position, [time * 1000] * len(rows), lines))

    def _received(self) -> Iterator[list[memoryview]]:
        connection, part = self._connection, self._part
        if not part.last:
            return
        condition = self._between(part.after, part.last)
        if part.visible and part.visible != part.snapshot.visible:
            condition += sql.SQL(" AND pg_visible_in_snapshot(xmin::text::xid8, {})").format(part.visible)
        columns = _listed([column.name for column in self._columns])
        statement = sql.SQL("COPY (SELECT {} FROM {} WHERE {}) TO STDOUT (ENCODING {})")
        encoding = "SQL_ASCII" if stores_any_bytes(connection) else "UTF8"
        start_copy(connection, statement.format(columns, self._from, condition, encoding))
        rows, size = list[memoryview](), 0
        while (more := receive(self._connection, rows, None)) is not None:
            if (size := size + more) >= _BLOCK_BYTES:
                yield rows
                rows, size = [], 0
            self._watchdog.renew()
        if rows:
            yield rows

    def _between(self, after: Sequence[str], last: Sequence[str]) -> sql.Composed:
        if not self._part.key:
            first, end = int(after[0]) + 1 if after else 0, int(last[0]) + 1
            return sql.SQL("ctid >= {} AND ctid < {}").format(f"({first},0)", f"({end},0)")
        bounds = (
            (sql.SQL(sign), sql.SQL(", ").join(map(sql.Literal, bound)))
            for sign, bound in ((">", after), ("<=", last))
            if bound
        )
        return sql.SQL(" AND ").join(sql.SQL("({}) {} ({})").format(self._key, *each) for each in bounds)

    def _bound(self, condition: sql.Composable, order: sql.Composable, offset: int) -> tuple[str, ...]:
        texts = sql.SQL(", ").join(sql.SQL("format('%s', {})").format(sql.Identifier(name)) for name in self._part.key)
        query = sql.SQL("SELECT {} FROM (SELECT {} FROM {} WHERE {} ORDER BY {} OFFSET {} LIMIT 1) AS bound")
        return one(self._connection, query.format(texts, self._key, self._from, condition, order, offset))


@contextmanager
def opened(url: str, part: Range, timeout: float = ANSWER_SECONDS) -> Iterator[OpenTable]:
    with connected(url, timeout) as (connection, watchdog):
        yield OpenTable(connection, watchdog, part)
        connection.execute("ROLLBACK")


def read_range(url: str, part: Range, position: int) -> Iterator[MessageBlock]:
    with opened(url, part, _READ_SECONDS) as table:
        yield from table.blocks(position)


@contextmanager
def opened_piece(url: str, piece: Piece) -> Iterator[OpenTable]:
    try:
        with opened(url, msgspec.msgpack.decode(piece.reference, type=Range), _READ_SECONDS) as table:
            yield table
    except StaleSnapshot:
        raise Unreachable(f"the snapshot of {piece.name} has ended") from None


def look_up(url: str, xid: int, table: int, key: Mapping[str, bytes], columns: Sequence[str]) -> list[bytes] | None:
    """Read some columns of a row as it is now, after the transaction `xid`."""
    with connected(url, _READ_SECONDS) as (connection, _), connection.transaction():
        configure(connection)
        # A commit is in the stream a moment before other sessions see it, or for long if it waits for a standby.
        if one(connection, "SELECT 1 FROM pg_locks WHERE locktype = 'transactionid' AND transactionid = %s", str(xid)):
            raise Unavailable("Unavailable: a transaction has committed, but the source does not show it yet")
        query = (
            "SELECT CASE relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || oid::regclass,"
            " array(SELECT attname FROM pg_attribute WHERE attrelid = c.oid) FROM pg_class c WHERE oid = %s"
        )
        name, existing = one(connection, query, table) or ("", [])
        if not {*key, *columns}.issubset(existing):
            return None
        _find_key_operators(connection, table)
        values = sql.SQL(", ").join(sql.Literal(value.decode(errors="replace")) for value in key.values())
        lookup = sql.SQL("SELECT {} FROM {} WHERE ({}) = ({})")
        result = connection.execute(lookup.format(_listed(columns), sql.SQL(name), _listed(list(key)), values)).pgresult
        if not (result and result.ntuples):
            return None
        found = (result.get_value(0, index) for index in range(len(columns)))
        return [NULL if value is None else bytes(value) for value in found]


def _find_key_operators(connection: Connection, table: int) -> None:
    """The operators of a type such as `citext` are in its extension's schema. Without them, a key would be compared
    as plain text, in another order than the index has.
    """
    if schemas := one(connection, _OPERATOR_SCHEMAS, table)[0]:
        connection.execute("SELECT set_config('search_path', %s, true)", [schemas])


def _listed(names: Sequence[str]) -> sql.Composed:
    return sql.SQL(", ").join(map(sql.Identifier, names))

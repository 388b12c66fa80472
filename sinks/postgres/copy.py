"""Writes a batch with COPY. The same transaction inserts a marker row for the batch, so that a retry skips it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

import psycopg
from psycopg.sql import SQL, Composable, Identifier

from shardmill.clients.postgres import COMMIT_DURABLY, Connection, Watchdog, connected, describe
from shardmill.core.variables import expand
from shardmill.job.units import seconds
from sinks.encoding.columns import rows_at_a_time
from sinks.postgres.row_errors import RowErrorDiagnosis, may_be_caused_by_row
from sinks.postgres.rows import origin_cells
from sinks.postgres.table import Table, find_table
from sinks.spool import Chunk, Rejected, Spool, sift

if TYPE_CHECKING:
    from sinks.postgres.target import Postgres

# The server gets timeouts of its own, so that a frozen worker cannot keep a batch's marker row locked.
_SETTINGS = f"""
    SET LOCAL statement_timeout = {{0}}; SET LOCAL idle_in_transaction_session_timeout = {{0}};
    SET LOCAL timezone = 'UTC'; SET CONSTRAINTS ALL IMMEDIATE;
    {COMMIT_DURABLY}
"""
_PIECE_BYTES = 1 << 17


def check_table(target: "Postgres") -> None:
    """Create any missing table, and try to write a marker and rows, in a transaction that is rolled back."""
    with (
        connected(expand(target.url), seconds(target.timeout)) as (connection, _),
        connection.transaction(force_rollback=True),
    ):
        table = find_table(connection, target, is_traced=False)
        table.markers.insert("check", None)
        copy_rows(connection, table.name, table.encoder.mapping.columns, ())


def copy_batch(target: "Postgres", spool: Spool) -> None:
    timeout, delivery = seconds(target.timeout), spool.delivery
    with connected(expand(target.url), timeout) as (connection, watchdog):
        table = find_table(connection, target, is_traced=delivery.provenance is not None)
        if delivery.replacement:
            table = replace(table, name=table.staging(delivery.replacement))
        if delivery.provenance and delivery.ledger and not table.has_origin:
            delivery.ledger.note_untraced()
        with connection.transaction():
            begin_batch(connection, timeout)
            refused = table.markers.insert(delivery.batch_key, delivery.ledger.owner if delivery.ledger else None)
            if refused is None:
                refused = _write(connection, watchdog, table, spool)
        if delivery.ledger:
            watchdog.renew()
            table.markers.trim_if_due(delivery.ledger)
    if not refused:
        return
    for chunk in spool.chunks():
        for index, number in enumerate(delivery.event_numbers(chunk.ordinals)):
            if number in refused:
                spool.refuse(chunk.part(index, index + 1), refused[number])


def _write(connection: Connection, watchdog: Watchdog, table: Table, spool: Spool) -> dict[int, str]:
    """Write a batch whose marker this transaction has inserted. Return the events that were refused, by number."""
    delivery = spool.delivery
    # The marker may have been missing because it was trimmed, which happens only to closed batches. No other attempt
    # can write while this one holds the marker, so the answer stays true for however long this worker is frozen.
    if delivery.ledger and not delivery.ledger.open_among([delivery.batch]):
        raise psycopg.Rollback
    refused = dict.fromkeys(delivery.misfits, "it did not match 'types' when its batch was written")
    if refused := refused | _copy_all(connection, watchdog, table, spool):
        refused = dict(zip(delivery.event_numbers(list(refused)), refused.values(), strict=True))
        table.markers.record_refusals(delivery.batch_key, refused)
    return refused


def _copy_all(connection: Connection, watchdog: Watchdog, table: Table, spool: Spool) -> dict[int, str]:
    """Copy all events, and return those that the table refused, by ordinal. After an error, bisect to find them."""
    refused: dict[int, str] = {}
    log = spool.delivery.provenance if table.has_origin else None

    def refuse(event: Chunk, reason: str) -> None:
        refused[event.ordinals[0]] = reason

    def rows(chunks: Iterable[Chunk]) -> Iterator[tuple[list[str], bytes]]:
        for chunk in chunks:
            watchdog.renew()
            yield from table.encoder.rows(chunk, refuse, origin_cells(log, chunk.ordinals) if log else None)

    def copy(chunks: Iterable[Chunk], single_event: bytes | None = None) -> None:
        try:
            with connection.transaction():
                for columns, group in groupby(rows(chunks), itemgetter(0)):
                    copy_rows(connection, table.name, columns, map(itemgetter(1), group))
        except psycopg.Error as error:
            if not may_be_caused_by_row(error):
                raise
            if single_event:
                diagnosis = RowErrorDiagnosis(connection, table.oid, table.encoder)
                raise Rejected(diagnosis.reason_to_refuse(error, single_event)) from None
            raise Rejected(describe(error)) from None

    width = len(table.encoder.mapping.columns)
    try:
        # One COPY for all pieces, so that the server loads a piece while the next is encoded.
        copy(pieces(spool, width))
    except Rejected:
        for piece in pieces(spool, width):
            sift(piece, lambda some: copy([some], some.lines[0] if len(some.lines) == 1 else None), refuse)
    watchdog.renew()
    return refused


def copy_rows(connection: Connection, table: Composable, columns: Sequence[str], texts: Iterable[bytes]) -> None:
    statement = SQL("COPY {} ({}) FROM STDIN").format(table, SQL(", ").join(map(Identifier, columns)))
    with connection.cursor() as cursor, cursor.copy(statement) as copy:
        for rows in texts:
            copy.write(rows)


def begin_batch(connection: Connection, timeout: float) -> None:
    connection.execute(SQL(_SETTINGS).format(min(int(timeout * 1000) + 1000, 2**31 - 1)))


def pieces(spool: Spool, width: int) -> Iterator[Chunk]:
    """Cut the events into as many as are encoded at a time for a table with `width` columns."""
    step = rows_at_a_time(width)
    for chunk in spool.chunks(_PIECE_BYTES):
        yield from (chunk.part(start, start + step) for start in range(0, len(chunk.lines), step))

"""The table of batches that have been written, by which a retry is recognised."""

import logging
import time
from collections import defaultdict

import psycopg
from psycopg.sql import SQL, Composed

from shardmill.clients.postgres import Connection, describe
from sinks.protocol import Ledger

MARKERS = "shardmill_batches"
MARKER_COLUMNS = """
    batch text PRIMARY KEY, format smallint NOT NULL DEFAULT 1, written_at timestamptz NOT NULL DEFAULT now(),
    refused integer[], reasons text[], owner text
"""
KEPT_SECONDS = 600
"""A Redis that crashes may forget its last commits, and their batches then run again. So recent markers are kept."""
_TRIM_SECONDS = 60
_TRIMMED_AT_ONCE = 20_000
_HAS_OWNER = "SELECT FROM pg_attribute WHERE attrelid = %s::regclass AND attname = 'owner' AND NOT attisdropped"

_next_trim: defaultdict[tuple[str, str], float] = defaultdict(float)
"""By owner and table."""
_warned: set[tuple[str, str]] = set()


class Markers:
    def __init__(self, connection: Connection, name: str) -> None:
        """`name` is as the server quotes it."""
        self._connection, self._name = connection, name
        self._has_owner = bool(connection.execute(_HAS_OWNER, (name,)).rowcount)

    def insert(self, batch: str, owner: str | None) -> dict[int, str] | None:
        """Insert the batch's marker, and return None unless it exists.

        If another attempt has written the batch, return the events that it refused, by ordinal. If another attempt is
        still writing, the insert waits for it.
        """
        row = "(batch, owner) VALUES (%(batch)s, %(owner)s)" if self._has_owner else "(batch) VALUES (%(batch)s)"
        insert = self._sql(f"INSERT INTO {{}} {row} ON CONFLICT DO NOTHING")
        if self._connection.execute(insert, {"batch": batch, "owner": owner}).rowcount:
            return None
        read = self._sql("SELECT unnest(refused), unnest(reasons) FROM {} WHERE batch = %s")
        return dict(self._connection.execute(read, (batch,)).fetchall())

    def record_refusals(self, batch: str, refused: dict[int, str]) -> None:
        record = self._sql("UPDATE {} SET refused = %s, reasons = %s WHERE batch = %s")
        self._connection.execute(record, (list(refused), list(refused.values()), batch))

    def trim_if_due(self, ledger: Ledger) -> None:
        """Delete the old markers of closed batches. A worker that is late for one of those asks the ledger."""
        key = ledger.owner, self._name
        if time.monotonic() < _next_trim[key]:
            return
        _next_trim[key] = time.monotonic() + _TRIM_SECONDS
        try:
            with self._connection.transaction():
                # A lock that waits would hold up the inserts of all other workers.
                self._connection.execute("SET LOCAL lock_timeout = '1s'")
                self._trim(ledger) if self._has_owner else self._add_owner()
        except psycopg.Error as error:  # The batch is already stored, so this must not make it retry.
            if self._connection.broken:
                raise
            if key not in _warned:
                _warned.add(key)
                logging.getLogger(__name__).warning("could not trim %s: %s", self._name, describe(error))

    def _add_owner(self) -> None:
        """The first release made the table without that column. The index keeps its rows out of each search."""
        self._connection.execute(self._sql("ALTER TABLE {} ADD COLUMN IF NOT EXISTS owner text"))
        self._connection.execute(
            self._sql(f"CREATE INDEX IF NOT EXISTS {MARKERS}_owner ON {{}} (owner) WHERE owner IS NOT NULL")
        )

    def _trim(self, ledger: Ledger) -> None:
        execute, is_old = self._connection.execute, f"written_at < now() - interval '{KEPT_SECONDS} seconds'"
        own = self._sql(f"SELECT batch FROM {{}} WHERE owner = %s AND {is_old} LIMIT {_TRIMMED_AT_ONCE}")
        batches = {marker: marker.partition(":")[0] for (marker,) in execute(own, (ledger.owner,))}
        still_open = ledger.open_among(list(set(batches.values())))
        closed = [marker for marker, batch in batches.items() if batch not in still_open]
        owners = execute(self._sql("SELECT DISTINCT owner FROM {} WHERE owner <> %s"), (ledger.owner,)).fetchall()
        if closed:
            execute(self._sql("DELETE FROM {} WHERE batch = ANY (%s)"), (closed,))
        if retired := [owner for (owner,) in owners if ledger.is_retired(owner)]:
            execute(self._sql(f"DELETE FROM {{}} WHERE owner = ANY (%s) AND {is_old}"), (retired,))

    def _sql(self, statement: str) -> Composed:
        return SQL(statement).format(SQL(self._name))

"""Makes the slot, and the snapshots under which tables are copied.

The server does either only once all transactions that are writing have ended, so it is waited for in a thread.
"""

import math
import secrets
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import psycopg
from psycopg import sql

from shardmill.clients.postgres import Connection, connected_alone
from shardmill.errors import ShardmillError
from shardmill.sources.postgres_changes.catalog import one
from shardmill.sources.postgres_changes.session import configure, replication_connection
from shardmill.sources.postgres_changes.slot import parse_lsn

_IDLE_SECONDS = 300
"""A snapshot keeps vacuum from removing old rows, so one that is not used for this long is given up."""


class Snapshot(NamedTuple):
    name: str
    """Any session can import it by this name. With '', a session reads the present."""
    lsn: int
    """It sees exactly the transactions that committed before this position."""
    time: int
    visible: str = ""
    """The same, as a `pg_snapshot`."""


class _Request:
    """A command that creates a replication slot, in a thread."""

    def __init__(self, url: str, slot: str) -> None:
        self._url, self._slot, self._began = url, slot, time.monotonic()
        self._connection: Connection | None = None
        self._error: ShardmillError | None = None
        self._done, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    @property
    def waited_seconds(self) -> float:
        return 0 if self._done.is_set() else time.monotonic() - self._began

    def wait(self, seconds: float) -> bool:
        """Return whether the server has answered, or raise what has gone wrong."""
        if self._done.wait(seconds) and self._error:
            raise self._error
        return self._done.is_set()

    def close(self) -> None:
        self._closed.set()
        if not self._done.is_set() and self._connection:
            with suppress(psycopg.Error):
                self._connection.cancel_safe(timeout=1)

    def _run(self) -> None:
        try:
            self._work()
        except ShardmillError as error:
            self._error = None if self._done.is_set() else error
        finally:
            self._done.set()

    def _work(self) -> None:
        raise NotImplementedError


class SlotRequest(_Request):
    def _work(self) -> None:
        with replication_connection(self._url) as self._connection:
            command = sql.SQL("CREATE_REPLICATION_SLOT {} LOGICAL pgoutput NOEXPORT_SNAPSHOT")
            self._connection.execute(command.format(sql.Identifier(self._slot)))


class SnapshotRequest(_Request):
    """Only a new slot gives a snapshot whose position is known. An ordinary session takes it over, and holds it until
    `close`, so that the temporary slot can go at once.
    """

    snapshot: Snapshot
    _used_at = math.inf

    def touch(self) -> None:
        self._used_at = time.monotonic()

    @property
    def has_expired(self) -> bool:
        return self._done.is_set() and time.monotonic() > self._used_at + _IDLE_SECONDS

    def _work(self) -> None:
        command = sql.SQL("CREATE_REPLICATION_SLOT {} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT")
        with connected_alone(self._url) as holder:
            with replication_connection(self._url) as self._connection:
                temporary = sql.Identifier(f"{self._slot}_copy_{secrets.token_hex(2)}")
                _, lsn, exported, _ = one(self._connection, command.format(temporary))
                begin_reading(holder, exported)
            configure(holder)
            query = "SELECT pg_export_snapshot(), extract(epoch FROM now())::float8, pg_current_snapshot()::text"
            name, now, visible = one(holder, query)
            self.snapshot = Snapshot(name, parse_lsn(lsn), int(now), visible)
            self.touch()
            self._done.set()
            while not (self._closed.wait(10) or self.has_expired):
                holder.execute("SELECT")


def begin_reading(connection: Connection, snapshot: str) -> None:
    connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    if snapshot:
        connection.execute(sql.SQL("SET TRANSACTION SNAPSHOT {}").format(snapshot))

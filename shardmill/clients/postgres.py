"""Connections to PostgreSQL: reuse between batches, timeouts, and the classification of errors."""

import os
import re
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from shardmill.errors import MissingDependency, Unavailable

Connection = psycopg.Connection[tuple[Any, ...]]

COMMIT_DURABLY = (
    "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
)
_CONNECT_SECONDS = 10
_DEFAULTS = {"connect_timeout": _CONNECT_SECONDS, "fallback_application_name": "shardmill"}
_KINDS = {"28": "Unauthorized", "42501": "Unauthorized", "3D": "Missing store", "3F": "Missing store"}
_KINDS |= {"42P01": "Missing store", "42": "Misconfigured", "0A": "Misconfigured", "08": "Unreachable"}
_KINDS |= {"2200H": "Misconfigured"}  # A sequence has reached its end.
# libpq gives no SQLSTATE for a failure to connect, so those are classified by their message.
_KINDS_BY_WORDS = {
    "Unauthorized": "authentication|password|pg_hba|permission denied|role .* does not exist|not permitted",
    "Missing store": "database .* does not exist",
}

_idle: defaultdict[str, list[Connection]] = defaultdict(list)


class Watchdog:
    """Shuts a connection down if `renew` is not called within the timeout. The driver itself would wait for ever."""

    def __init__(self, connection: Connection, timeout: float) -> None:
        self._socket = socket.socket(fileno=os.dup(connection.fileno()))
        self._timeout, self._closed, self.has_timed_out = timeout, threading.Event(), False
        self.renew()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def renew(self) -> None:
        self._deadline = time.monotonic() + self._timeout

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._socket.close()

    def _watch(self) -> None:
        while not self._closed.wait(self._deadline - time.monotonic()):
            if time.monotonic() >= self._deadline:
                self.has_timed_out = True
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
                return


@contextmanager
def connected(url: str, timeout: float) -> Iterator[tuple[Connection, Watchdog]]:
    """Lend a connection in autocommit mode. Any error of the driver in the block is raised as `Unavailable`."""
    watchdog = None
    try:
        connection, watchdog = _working_connection(url, timeout)
        try:
            yield connection, watchdog
        except BaseException:
            connection.close()
            raise
        finally:
            watchdog.close()
        _idle[url].append(connection)
    except psycopg.Error as error:
        if watchdog and watchdog.has_timed_out:
            raise Unavailable(f"Unreachable: PostgreSQL has not answered for {timeout:g} s") from None
        raise Unavailable(f"{_kind(error)}: {describe(error)}") from None


@contextmanager
def connected_alone(url: str, **defaults: Any) -> Iterator[Connection]:
    """Like `connected`, but with no time limit, and the connection is not kept, since this process may fork later.

    `defaults` are libpq's parameters.
    """
    try:
        with _connect(url, **defaults) as connection:
            yield connection
    except psycopg.Error as error:
        raise Unavailable(f"{_kind(error)}: {describe(error)}") from None


def describe(error: psycopg.Error) -> str:
    return " ".join((error.diag.message_primary or str(error).partition("\n")[0]).split())[:400]


def _working_connection(url: str, timeout: float) -> tuple[Connection, Watchdog]:
    while _idle[url]:
        connection = _idle[url].pop()
        watchdog = Watchdog(connection, min(timeout, _CONNECT_SECONDS))
        try:
            connection.execute("")
        except psycopg.Error:  # The server has restarted, or has closed the idle connection.
            connection.close()
        finally:
            watchdog.close()
        if not connection.closed:
            return connection, Watchdog(connection, timeout)
    connection = _connect(url)
    return connection, Watchdog(connection, timeout)


def _connect(url: str, **defaults: Any) -> Connection:
    # Statements are not prepared, since a pooler such as PgBouncer may give each transaction another session.
    connection = psycopg.connect(**defaults | _parameters(url), autocommit=True, prepare_threshold=None)
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    return connection


def _parameters(url: str) -> dict[str, Any]:
    """Parse the URL, and keep its password out of errors.

    libpq's parse error would quote the password. An unescaped `@` would make part of the password look like the host,
    which a failure to connect would then quote.
    """
    with suppress(psycopg.Error, UnicodeError):
        given = conninfo_to_dict(url.strip())
        host, port, database = (str(given.get(key, "")) for key in ("host", "port", "dbname"))
        if "@" not in host[1:] + database and re.fullmatch("[0-9,]*", port):
            return {**_DEFAULTS, **given, "client_encoding": "UTF8"}
    raise MissingDependency(
        "'url' is not like postgresql://user:password@host/database; in a password, write @ / % as %40 %2F %25"
    )


def _kind(error: psycopg.Error) -> str:
    if code := error.sqlstate:
        return _KINDS.get(code) or _KINDS.get(code[:2], "Unavailable")
    return next((kind for kind, words in _KINDS_BY_WORDS.items() if re.search(words, str(error))), "Unreachable")

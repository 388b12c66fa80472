"""What all sessions on the source share: settings that fix how values are written, and reading the rows of a COPY."""

import select
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from psycopg import pq, sql

from shardmill.clients.postgres import Connection, connected, connected_alone
from shardmill.core.descriptors import is_ready

ANSWER_SECONDS = 10
"""How long the producer waits for the server."""
_SETTINGS = {
    "DateStyle": "ISO, MDY",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "bytea_output": "hex",
    "extra_float_digits": "3",
    "lc_monetary": "C",
    "search_path": "pg_catalog",
    "quote_all_identifiers": "off",
    "row_security": "off",  # A policy then causes an error, where it would otherwise hide rows from the copy.
    "statement_timeout": "0",
    "transaction_timeout": "0",
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "5min",
    "lock_timeout": "2s",
}
_KEEPALIVES = {"keepalives_idle": 15, "keepalives_interval": 5, "keepalives_count": 4, "tcp_user_timeout": 35_000}


def configure(connection: Connection, *, local: bool = True, **changed: str) -> None:
    """Override the server's and the role's settings. Those that the server is too old to have are left out."""
    rows = sql.SQL(", ").join(sql.SQL("({}, {})").format(*row) for row in (_SETTINGS | changed).items())
    # A replication connection takes no parameters, so the values are written into the statement.
    statement = sql.SQL(
        "SELECT pg_catalog.set_config(name, value, {}) FROM (VALUES {}) AS wanted (name, value)"
        " WHERE pg_catalog.current_setting(name, true) IS NOT NULL"
    )
    connection.execute(statement.format(local, rows))


@contextmanager
def transaction(url: str, timeout: float = ANSWER_SECONDS) -> Iterator[Connection]:
    with connected(url, timeout) as (connection, _), connection.transaction():
        configure(connection)
        yield connection


@contextmanager
def replication_connection(url: str) -> Iterator[Connection]:
    """It has no time limit, since the server may be silent for long. TCP finds out if the server has gone."""
    with connected_alone(url, replication="database", **_KEEPALIVES) as connection:
        configure(connection, local=False, lock_timeout="0", client_connection_check_interval="1s")
        yield connection


def stores_any_bytes(connection: Connection) -> bool:
    """Such a database's text must be read unconverted, or one value that is not UTF-8 would stop all reading."""
    return connection.info.parameter_status("server_encoding") == "SQL_ASCII"


def start_copy(connection: Connection, statement: sql.Composed) -> None:
    """psycopg's own `copy` has no replication, and takes several times as long for each row."""
    connection.pgconn.send_query(statement.as_bytes(connection))
    while connection.pgconn.flush():
        is_ready(connection.fileno(), select.POLLOUT, timeout=None)
    _raise_if_failed(connection)


def receive(connection: Connection, into: list[memoryview], timeout: float | None) -> int | None:
    """Add the rows or messages that have come. Return their size, or None once the COPY has ended."""
    pgconn, size = connection.pgconn, 0
    take, add = pgconn.get_copy_data, into.append
    while True:
        length, data = take(1)
        while length > 0:
            add(data)
            size += length
            length, data = take(1)
        if length < 0:
            while _raise_if_failed(connection):
                pass
            return None
        if size or not is_readable(connection, timeout):
            return size
        pgconn.consume_input()


def is_readable(connection: Connection, timeout: float | None) -> bool:
    return is_ready(connection.fileno(), select.POLLIN, timeout)


def _raise_if_failed(connection: Connection) -> bool:
    """Take the next result, and return whether there was one."""
    pgconn = connection.pgconn
    while pgconn.is_busy():
        is_readable(connection, None)
        pgconn.consume_input()
    if (result := pgconn.get_result()) and result.status == pq.ExecStatus.FATAL_ERROR:
        _raise_if_failed(connection)  # The connection takes no other command before all results have been read.
        raise psycopg.errors.error_from_result(result)
    return result is not None

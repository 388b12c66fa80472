"""Alters a table of changes as its source table is altered. No column is ever dropped.

The source's catalog is at least as new as any change that has been read, so a column is altered before it gets a value
that needs it. `shardmill_columns` has the types that the source had last. They tell a column that mirrors the source
from one to which the user has given another type.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping

import psycopg
from psycopg.sql import SQL
from psycopg.types.json import Jsonb

from shardmill.clients.postgres import Connection, describe
from shardmill.errors import MissingDependency, Unavailable
from shardmill.sources.protocol import Source
from sinks.postgres.keyed.table import KeyedTable, known_type, quoted
from sinks.postgres.table import find_or_create
from sinks.postgres.target import MAX_NAME_BYTES

_DEFINITION = "keys text, source text, format smallint NOT NULL DEFAULT 1, types jsonb, PRIMARY KEY (keys, source)"
_MOST_COLUMNS = 1000
"""For fields that the source lacks. Rules can make any number of those, and PostgreSQL allows 1,600 columns."""
_PAUSE_SECONDS = 30

_ask_at: defaultdict[str, float] = defaultdict(float)
"""By table: when its source is asked again, after it did not answer."""


def add_columns(connection: Connection, table: KeyedTable, fields: Iterable[str], types: Mapping[str, str]) -> None:
    """A field that is not among the source's `types` is text. Rules have added it, or its column has been dropped."""
    wanted = dict.fromkeys(fields)
    added = {name: kind for name, kind in types.items() if name in wanted}
    others = [name for name in wanted if name not in added and 0 < len(name.encode()) <= MAX_NAME_BYTES]
    added |= dict.fromkeys(others[: max(0, _MOST_COLUMNS - len(table.columns) - len(added))], "text")
    if additions := [f"ADD IF NOT EXISTS {quoted(n)} {known_type(connection, kind)}" for n, kind in added.items()]:
        connection.execute(f"ALTER TABLE {table.name} {', '.join(additions)}")


def follow_source(connection: Connection, table: KeyedTable, source: Source, name: str) -> bool:
    """Follow the columns that the source's table `name` has changed or dropped. Return whether there were any."""
    *_, remembered = find_or_create(connection, [SQL(f"{table.schema}.shardmill_columns")], SQL(_DEFINITION))
    row = table.keys.rpartition(".")[2], name

    def compare() -> tuple[dict[str, str], dict[str, str]] | None:
        found = connection.execute(f"SELECT types FROM {remembered} WHERE (keys, source) = (%s, %s)", row).fetchone()
        before, now = found[0] if found else {}, _types_if_reachable(table, source, name)
        return (before, now) if now and now != before else None

    if not compare():
        return False
    with connection.transaction():
        connection.execute(table.lock())
        if difference := compare():  # Another worker may have followed a later state of the source meanwhile.
            before, now = difference
            for column in before.keys() & table.columns.keys():
                _alter(connection, table, column, before[column], now.get(column))
            connection.execute(
                f"INSERT INTO {remembered} (keys, source, types) VALUES (%s, %s, %s)"
                " ON CONFLICT (keys, source) DO UPDATE SET types = excluded.types",
                (*row, Jsonb(now)),
            )
    return True


def _types_if_reachable(table: KeyedTable, source: Source, name: str) -> dict[str, str]:
    """Changes that have been read are delivered also while the source is down. A type that would round them has
    rewritten the source's table, so its rows are copied again once it is back.
    """
    if time.monotonic() < _ask_at[table.keys]:
        return {}
    try:
        return source.column_types(name)
    except (Unavailable, MissingDependency):
        _ask_at[table.keys] = time.monotonic() + _PAUSE_SECONDS
        return {}


def _alter(connection: Connection, table: KeyedTable, name: str, before: str, now: str | None) -> None:
    column, alter = table.columns[name], f"ALTER TABLE {table.name} ALTER {quoted(name)}"
    try:
        if now is None:
            if column.is_not_null and name not in table.key:
                connection.execute(f"{alter} DROP NOT NULL")
        elif now != before and column.type == known_type(connection, before):
            kind = known_type(connection, now)
            try:
                with connection.transaction():
                    connection.execute(f"{alter} TYPE {kind} USING {quoted(name)}::{kind}")
            except (psycopg.DataError, psycopg.errors.CannotCoerce):  # Text holds both the old and the new values.
                connection.execute(f"{alter} TYPE text")
    except (psycopg.ProgrammingError, psycopg.NotSupportedError) as error:
        change, mend = (f"is now {now}", f"TYPE {now}") if now else ("has been dropped", "DROP NOT NULL")
        raise Unavailable(
            f"Misconfigured: the source's column '{name}' {change}, but {describe(error)}; run {alter} {mend}"
        ) from None

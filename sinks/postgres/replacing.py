"""Replaces rows: batches fill a staging table, and one transaction deletes the old rows and moves the new ones in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from psycopg.sql import SQL, Identifier, Literal

from shardmill.clients.postgres import COMMIT_DURABLY, Connection, connected_alone
from shardmill.core.provenance import Origin, Selection, Window
from shardmill.core.variables import expand
from shardmill.errors import InvalidInput
from sinks.postgres.rows import ORIGIN, writer_field
from sinks.postgres.table import Table, find_table

if TYPE_CHECKING:
    from sinks.postgres.target import Postgres

_FIELDS = f"string_to_array({ORIGIN}, ':')"
_TIME = f"CASE WHEN starts_with({ORIGIN}, %(writer)s) THEN ({_FIELDS})[5]::bigint END"
_IN_WINDOW = f"{_TIME} >= %(start)s AND {_TIME} < %(end)s"
_ORIGINS = f"SELECT DISTINCT ({_FIELDS})[2:4] FROM {{}} WHERE {_IN_WINDOW}"
_DELETE = f"""
    DELETE FROM {{}}
    USING unnest(%(keys)s::text[], %(ends)s::numeric[]) AS shardmill_ends (shardmill_key, shardmill_end)
    WHERE {_IN_WINDOW} AND ({_FIELDS})[2] = shardmill_key AND ({_FIELDS})[4]::numeric < shardmill_end
"""
_STORED_COLUMNS = """
    SELECT attname, CASE WHEN attidentity <> '' THEN pg_get_serial_sequence(attrelid::regclass::text, attname) END
    FROM pg_attribute WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum
"""
_MAY_REPLACE = """
    SELECT has_table_privilege(oid, 'SELECT') AND has_table_privilege(oid, 'DELETE')
        AND has_schema_privilege(relnamespace, 'CREATE')
    FROM pg_class WHERE oid = %s
"""


class TableReplacer:
    """See `sinks.protocol.Replacer`. A replacement is pending for as long as its staging table exists."""

    def __init__(self, target: "Postgres", writer: str) -> None:
        self._target, self._writer = target, writer

    def origins(self, window: Window) -> Iterator[Origin]:
        # A missing table is created only to be looked at.
        with self._transaction(force_rollback=True) as (connection, table):
            if not table.has_origin:
                raise InvalidInput(
                    f"the table {self._target.table} has no column {ORIGIN}, so it is not known which records its rows "
                    f"came from. Rows that are written after `ALTER TABLE {self._target.table} ADD {ORIGIN} text` can "
                    "be replaced"
                )
            if not connection.execute(_MAY_REPLACE, (table.oid,)).fetchall()[0][0]:
                raise InvalidInput(
                    f"the user needs SELECT and DELETE on {self._target.table}, and CREATE on its schema"
                )
            with connection.cursor("origins") as cursor:
                cursor.itersize = 10_000
                for ((key, first, last),) in cursor.execute(SQL(_ORIGINS).format(table.name), self._values(window)):
                    yield Origin(key, int(first), int(last))

    def begin(self, id: str) -> None:
        """The staging table has the same constraints, so that a bad row becomes a dead letter and not a failed swap."""
        with self._transaction() as (connection, table):
            if _has_staging_table(connection, table, id):
                return
            create = SQL("CREATE TABLE {} (LIKE {} INCLUDING ALL EXCLUDING IDENTITY)")
            connection.execute(create.format(table.staging(id), table.name))
            for column, sequence in connection.execute(_STORED_COLUMNS, (table.oid,)).fetchall():
                if sequence:
                    default = SQL("ALTER TABLE {} ALTER {} SET DEFAULT nextval({})")
                    connection.execute(default.format(table.staging(id), Identifier(column), Literal(sequence)))

    def is_pending(self, id: str) -> bool:
        with self._transaction() as (connection, table):
            return _has_staging_table(connection, table, id)

    def swap(self, id: str, old: Selection) -> int:
        with self._transaction() as (connection, table):
            # The server may still be running the swap of a command that was killed.
            connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", (id,))
            if not _has_staging_table(connection, table, id):
                return 0
            values = self._values(old.window) | {"keys": list(old.ends), "ends": list(old.ends.values())}
            removed = connection.execute(SQL(_DELETE).format(table.name), values).rowcount
            names = (name for name, _ in connection.execute(_STORED_COLUMNS, (table.oid,)).fetchall())
            move = SQL("INSERT INTO {0} ({1}) OVERRIDING SYSTEM VALUE SELECT {1} FROM {2}; DROP TABLE {2}")
            connection.execute(move.format(table.name, SQL(", ").join(map(Identifier, names)), table.staging(id)))
            return removed

    def discard(self, id: str) -> None:
        with self._transaction() as (connection, table):
            connection.execute(SQL("DROP TABLE IF EXISTS {}").format(table.staging(id)))

    @contextmanager
    def _transaction(self, *, force_rollback: bool = False) -> Iterator[tuple[Connection, Table]]:
        with (
            connected_alone(expand(self._target.url)) as connection,
            connection.transaction(force_rollback=force_rollback),
        ):
            connection.execute(COMMIT_DURABLY)
            yield connection, find_table(connection, self._target, is_traced=True)

    def _values(self, window: Window) -> dict[str, object]:
        return {"writer": f"{writer_field(self._writer)}:", "start": window[0], "end": window[1]}


def _has_staging_table(connection: Connection, table: Table, id: str) -> bool:
    """The catalog is queried, because `to_regclass` may answer from a cache that predates another session's swap."""
    query = "SELECT FROM pg_class WHERE relnamespace = %s::regnamespace AND relname = %s"
    return bool(connection.execute(query, (table.schema, table.staging_name(id))).rowcount)

"""Finds or creates a target's table, and works out how its columns are filled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from psycopg.sql import SQL, Composable, Identifier

from shardmill.clients.postgres import Connection
from shardmill.core.variables import expand
from sinks.encoding.tables import WHOLE_EVENT, ColumnMapping, new_columns
from sinks.postgres.markers import MARKER_COLUMNS, MARKERS, Markers
from sinks.postgres.rows import ORIGIN, CopyEncoder

if TYPE_CHECKING:
    from sinks.postgres.target import Postgres

SQL_TYPES = {"int": "bigint", "float": "double precision", "bool": "boolean", "time": "timestamptz", "text": "text"}
_COLUMNS = """
    SELECT attname, atttypid::regtype::text, atthasdef OR attidentity <> ''
    FROM pg_attribute WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped
        AND attgenerated = '' AND attidentity <> 'a'
    ORDER BY attnum
"""
_LOCATION = (
    "SELECT oid, relnamespace::regnamespace::text, oid::regclass::text FROM pg_class WHERE oid = to_regclass(%s)"
)


@dataclass(frozen=True)
class Table:
    oid: int
    schema: str
    """As the server quotes it."""
    name: Composable
    markers: Markers
    encoder: CopyEncoder
    has_origin: bool

    def staging_name(self, replacement: str) -> str:
        return f"shardmill_{replacement.replace('-', '_')}_{self.oid}"

    def staging(self, replacement: str) -> Composable:
        """The table in which a replacement's rows wait for its swap."""
        return SQL("{}.{}").format(SQL(self.schema), Identifier(self.staging_name(replacement)))


def find_table(connection: Connection, target: "Postgres", *, is_traced: bool) -> Table:
    """Find or create the table. This is done for each batch, so that a newly added column is used.

    If `is_traced`, a new table has a column for provenance.
    """
    definition = SQL(", ").join(
        SQL("{} {}").format(Identifier(name), SQL(SQL_TYPES.get(kind, "jsonb")))
        for name, kind in (new_columns(target) | ({ORIGIN: "text"} if is_traced else {})).items()
    )
    oid, schema, name = find_or_create(connection, candidate_names(target), definition)
    *_, markers = find_or_create(
        connection, [SQL("{}.{}").format(SQL(schema), Identifier(MARKERS))], SQL(MARKER_COLUMNS)
    )
    all_columns = connection.execute(_COLUMNS, (oid,)).fetchall()
    columns = [each for each in all_columns if each[0] != ORIGIN]
    types = {column: kind for column, kind, _ in columns}
    defaulted = frozenset(column for column, _, has_default in columns if has_default)
    event_columns = json_columns_for_events(types, defaulted)
    return Table(
        oid,
        schema,
        SQL(name),
        Markers(connection, markers),
        CopyEncoder(ColumnMapping.of(target, list(types), event_columns), types, defaulted),
        has_origin=len(columns) < len(all_columns),
    )


def candidate_names(target: "Postgres") -> list[Composable]:
    written = expand(target.table)
    return [Identifier(*name.split(".")) for name in dict.fromkeys((written, written.lower()))]


def json_columns_for_events(types: Mapping[str, str], defaulted: frozenset[str]) -> list[str]:
    """The columns that could hold a whole event."""
    return [
        column
        for column, kind in types.items()
        if kind in ("json", "jsonb") and (column == WHOLE_EVENT or types.keys() - defaulted == {column})
    ]


def find(connection: Connection, candidates: Sequence[Composable]) -> tuple[int, str, str] | None:
    """Return the table's oid, and its schema and name as the server quotes them. It tries each of `candidates`."""
    found = (connection.execute(_LOCATION, (name.as_string(connection),)).fetchone() for name in candidates)
    return next(filter(None, found), None)


def find_or_create(
    connection: Connection, candidates: Sequence[Composable], definition: Composable
) -> tuple[int, str, str]:
    if found := find(connection, candidates):
        return found
    with connection.transaction():  # Without the lock, IF NOT EXISTS fails when two workers begin together.
        connection.execute("SELECT pg_advisory_xact_lock(hashtext('shardmill'))")
        connection.execute(SQL("CREATE TABLE IF NOT EXISTS {} ({})").format(candidates[0], definition))
    return connection.execute(_LOCATION, (candidates[0].as_string(connection),)).fetchall()[0]

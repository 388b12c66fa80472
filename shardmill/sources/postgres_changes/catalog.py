"""What the source's catalog says of the chosen tables."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
from psycopg import sql

from shardmill.clients.postgres import Connection
from shardmill.sources.postgres_changes.marks import Definition
from shardmill.sources.postgres_changes.names import TableName

PARTITIONS = """
    WITH RECURSIVE tree (id) AS (
        SELECT {root} UNION ALL
        SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = id JOIN pg_class ON oid = inhrelid AND relispartition
    ) SELECT id FROM tree"""
"""The ids of a table and of all its partitions."""
_KEY = """(
    SELECT array_agg(attname ORDER BY place)
    FROM (
        SELECT indkey, indnkeyatts FROM pg_index
        WHERE indrelid = {table}.oid AND indisvalid AND indimmediate AND {condition}
    ) AS chosen, unnest(indkey) WITH ORDINALITY AS key (number, place)
    JOIN pg_attribute ON attrelid = {table}.oid AND attnum = number WHERE place <= indnkeyatts)"""
_IDENTITY = "CASE {0}.relreplident WHEN 'i' THEN indisreplident WHEN 'd' THEN indisprimary END"
_TABLES = f"""
SELECT json_build_object(
    'schema', nspname, 'table', relname, 'id', c.oid::bigint, 'quoted', format('%%I.%%I', nspname, relname),
    'quoted_schema', quote_ident(nspname),
    'kind', relkind, 'is_logged', relpersistence = 'p', 'is_owned', pg_has_role(relowner, 'USAGE'),
    'has_usage', has_schema_privilege(n.oid, 'USAGE'), 'is_readable', has_table_privilege(c.oid, 'SELECT'),
    'hides_rows', row_security_active(c.oid),
    'primary_key', coalesce({_KEY.format(table="c", condition="indisprimary")}, '{{}}'),
    'identity_key', coalesce({_KEY.format(table="c", condition=_IDENTITY.format("c"))}, '{{}}'),
    'columns', (
        SELECT coalesce(json_agg(json_build_array(
            attnum, attname, format_type(atttypid, atttypmod), attgenerated <> '',
            atthasdef OR atthasmissing OR attidentity <> ''
        ) ORDER BY attnum), '[]') FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    ),
    'parts', (
        SELECT coalesce(json_agg(json_build_array(
            p.oid::bigint, p.oid::regclass::text, p.relfilenode::bigint, p.relkind = 'r' AND p.relpersistence = 'p',
            p.relreplident = 'f', coalesce({_KEY.format(table="p", condition=_IDENTITY.format("p"))}, '{{}}')
        )), '[]') FROM pg_class p WHERE p.oid IN ({PARTITIONS.format(root="c.oid")}) AND p.relkind <> 'p'
    ),
    'ancestors', (
        WITH RECURSIVE up (id) AS (SELECT c.oid UNION ALL SELECT inhparent FROM up JOIN pg_inherits ON inhrelid = id)
        SELECT coalesce(array_agg(id::bigint), '{{}}') FROM up WHERE id <> c.oid AND c.relispartition
    )
)::text
FROM unnest(%s::name[], %s::name[]) AS wanted (schema, name)
JOIN pg_namespace n ON nspname = schema JOIN pg_class c ON relnamespace = n.oid AND relname = name"""


class TableColumn(NamedTuple):
    number: int
    name: str
    type: str
    is_generated: bool
    has_default: bool


class Part(NamedTuple):
    """A table that holds rows: an ordinary table itself, or one partition."""

    id: int
    quoted: str
    file: int
    is_logged: bool
    has_full_identity: bool
    identity_key: tuple[str, ...]


class Table(msgspec.Struct, frozen=True):
    schema: str
    table: str
    id: int
    quoted: str
    quoted_schema: str
    kind: str
    is_logged: bool
    is_owned: bool
    has_usage: bool
    is_readable: bool
    hides_rows: bool
    primary_key: tuple[str, ...]
    identity_key: tuple[str, ...]
    columns: list[TableColumn]
    parts: list[Part]
    ancestors: list[int]

    @property
    def name(self) -> TableName:
        return TableName(self.schema, self.table)

    @property
    def key(self) -> tuple[str, ...]:
        return self.identity_key or self.primary_key

    @property
    def definition(self) -> Definition:
        types = {column.number: column.type for column in self.columns if not column.is_generated}
        names = {column.number: column.name for column in self.columns if not column.is_generated}
        return Definition(self.id, self.key, types, {part.id: part.file for part in self.parts}, names)


def describe(connection: Connection, names: Sequence[TableName]) -> dict[TableName, Table]:
    """Those that do not exist are left out."""
    rows = connection.execute(_TABLES, [[name.schema for name in names], [name.table for name in names]])
    tables = (msgspec.json.decode(text, type=Table) for (text,) in rows)
    return {table.name: table for table in tables}


def column_types(connection: Connection, name: TableName) -> dict[str, str]:
    """A domain gives its base type, and generated columns are left out. It is empty if there is no such table."""
    query = """
        SELECT attname,
            CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END
        FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
        WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum
    """
    return dict(connection.execute(query, [sql.Identifier(*name).as_string()]).fetchall())


def similar_names(connection: Connection, name: TableName) -> list[str]:
    """Return tables whose names differ only in the schema or in case, as `tables` would have to list them."""
    query = (
        "SELECT format('%%I.%%I', nspname, relname) FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
        " WHERE lower(relname) = lower(%s) AND relkind IN ('r', 'p') ORDER BY 1"
    )
    return [found for (found,) in connection.execute(query, [name.table])]


def has_rows_older_than(connection: Connection, part: Part, event: Literal["attachment", "file"]) -> bool:
    """Whether one of a partition's first rows was written before it was attached, or before it got its present file."""
    catalog, column = ("pg_inherits", "inhrelid") if event == "attachment" else ("pg_class", "oid")
    query = sql.SQL(
        "SELECT EXISTS (SELECT FROM (SELECT xmin AS made, cmin AS step FROM {} LIMIT 1000) AS first, {} AS entry"
        " WHERE entry.{} = {} AND (age(made), entry.cmin::text::bigint) > (age(entry.xmin), step::text::bigint))"
    ).format(sql.SQL(part.quoted), sql.Identifier(catalog), sql.Identifier(column), part.id)
    return bool(one(connection, query)[0])


def one(connection: Connection, query: str | sql.Composed, *values: object) -> tuple[Any, ...]:
    """Return the first row of a query's result, or () if it has none."""
    return connection.execute(query, values or None).fetchone() or ()

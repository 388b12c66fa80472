"""Finds or creates a keyed table and the tables beside it."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import TYPE_CHECKING, NamedTuple

from psycopg import sql
from psycopg.sql import SQL

from shardmill.clients.postgres import Connection
from shardmill.errors import Unavailable
from sinks.encoding.columns import EXTRA
from sinks.encoding.tables import ColumnMapping, new_columns
from sinks.postgres.rows import CopyEncoder
from sinks.postgres.table import SQL_TYPES, candidate_names, find, find_or_create, json_columns_for_events

if TYPE_CHECKING:
    from sinks.postgres.target import Postgres

OP, TABLE, LSN, UNCHANGED, TIME = CHANGE_FIELDS = ("__op__", "__table__", "__lsn__", "__unchanged__", "__time__")
"""Like `__revision__`, they are stored only in a table that has a column for them."""

# A domain counts as its base type, as its constraints would refuse the columns that an event leaves out.
_COLUMNS = """
    SELECT attname,
        CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END,
        coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation, ''), atttypid::regtype::text,
        attnotnull OR typnotnull, CASE WHEN attidentity <> '' THEN 'nextval()' ELSE pg_get_expr(adbin, adrelid) END,
        attidentity = 'a', attgenerated <> ''
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_CONSTRAINTS = """
    SELECT EXISTS (
            SELECT FROM pg_index WHERE indrelid = %(oid)s AND indisunique AND indisvalid AND indpred IS NULL
                AND indnkeyatts = cardinality(%(key)s::name[]) AND %(key)s::name[] <@ ARRAY(
                    SELECT attname FROM pg_attribute
                    WHERE attrelid = indrelid AND attnum = ANY (indkey[:indnkeyatts - 1]))),
        EXISTS (SELECT FROM pg_index WHERE indrelid = %(oid)s AND NOT indimmediate),
        EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND %(oid)s IN (conrelid, confrelid))
"""
_KEYS = """
    format smallint NOT NULL DEFAULT 1, scope text NOT NULL, source text NOT NULL, batch text COLLATE "C" NOT NULL,
    written_at timestamptz NOT NULL, position text COLLATE "C" NOT NULL, whole text COLLATE "C" NOT NULL, partial jsonb,
    parked jsonb, parked_by text
"""
_CALLS_FUNCTION = re.compile(r"\w\((?!\d)|^(CURRENT_|LOCALTIME)")


def quoted(name: str) -> str:
    return sql.Identifier(name).as_string()


def literal(value: object) -> str:
    return sql.Literal(value).as_string()


class Column(NamedTuple):
    name: str
    type: str
    collation: str
    plain_type: str
    is_not_null: bool
    default: str | None
    is_always_identity: bool
    is_generated: bool

    @property
    def has_constant_default(self) -> bool:
        return self.default is not None and not _CALLS_FUNCTION.search(self.default)


@dataclass(frozen=True)
class KeyedTable:
    oid: int
    schema: str
    name: str
    """This, `schema` and `keys` are as the server quotes them."""
    keys: str
    """The table of each key's position. `merging.py` describes its columns."""
    key: list[str]
    columns: dict[str, Column]
    """Those that can be written."""
    generated: frozenset[str]
    encoder: CopyEncoder
    has_deferrable_index: bool
    has_foreign_keys: bool

    @property
    def required(self) -> set[str]:
        """The columns without which no row can be inserted."""
        return {name for name, each in self.columns.items() if each.is_not_null and each.default is None}

    def lock(self, mode: str = "") -> str:
        """The statement that keeps other workers from writing to the table until the transaction ends."""
        return f"SELECT pg_advisory_xact_lock{mode}(hashtext('shardmill'), {self.oid}::oid::int)"

    def staged(self, column: str) -> str:
        """A column's name in the staging table, where it could otherwise clash with ours."""
        return f"c{list(self.columns).index(column)}"

    def key_in(self, alias: str) -> str:
        """The key as a row: `t` stands for this table, `e` for `keys`, and any other alias for staged events."""
        names = {"t": map(quoted, self.key), "e": (f"k{place}" for place in range(len(self.key)))}
        return ", ".join(f"{alias}.{name}" for name in names.get(alias, map(self.staged, self.key)))


def exists(connection: Connection, target: "Postgres") -> bool:
    return find(connection, candidate_names(target)) is not None


def find_keyed_table(
    connection: Connection, target: "Postgres", *, takes_changes: bool, fields: Mapping[str, str] | None = None
) -> KeyedTable:
    """`fields` are the columns for a new table of changes, with their types in the source."""
    oid, schema, name = find_or_create(
        connection, candidate_names(target), SQL(_definition(connection, target, fields))
    )
    found = _columns(connection, name)
    by_lower_case = {each.name.lower(): each.name for each in found}
    key = [field if field in by_lower_case.values() else by_lower_case.get(field.lower(), "") for field in target.key]
    columns = {
        each.name: each
        for each in found
        if not each.is_generated and (takes_changes or each.name in key or not each.is_always_identity)
    }
    if missing := [field for field, column in zip(target.key, key, strict=True) if column not in columns]:
        raise Unavailable(f"Misconfigured: the table {name} has no column '{missing[0]}' for its 'key' to write to")
    is_unique, *constraints = connection.execute(_CONSTRAINTS, {"oid": oid, "key": key}).fetchall()[0]
    if not is_unique:
        mend = f"CREATE UNIQUE INDEX ON {name} ({', '.join(map(quoted, key))})"
        raise Unavailable(f"Misconfigured: the table {name} has no unique index on exactly its 'key'; run {mend}")
    types = {column: each.plain_type for column, each in columns.items()}
    defaulted = frozenset(column for column, each in columns.items() if each.default is not None)
    whole_events = [] if takes_changes else json_columns_for_events(types, defaulted)
    mapping = ColumnMapping.of(target, list(types), [each for each in whole_events if each not in key])
    mapping = replace(mapping, named=list(dict.fromkeys((*mapping.named, *key))))
    encoder = CopyEncoder(mapping, types, defaulted, optional=(OP, "__revision__"))
    keys = _find_keys(connection, schema, oid, [columns[column] for column in key])
    generated = frozenset(each.name for each in found if each.is_generated)
    return KeyedTable(oid, schema, name, keys, key, columns, generated, encoder, *constraints)


def source_columns(fields: Collection[str], types: Mapping[str, str]) -> dict[str, str]:
    """The columns for these fields of changes, in the source's order. A field that the rules have added is text."""
    own = [field for field in fields if field not in CHANGE_FIELDS]
    return {name: kind for name, kind in types.items() if name in own} | {name: types.get(name, "text") for name in own}


def _definition(connection: Connection, target: "Postgres", fields: Mapping[str, str] | None) -> str:
    declared = {name: SQL_TYPES.get(kind, "jsonb") for name, kind in new_columns(target, target.key).items()}
    if fields is not None:
        if not target.columns:
            declared.pop(EXTRA, None)
        wanted = (name for name in fields if name in declared or not target.columns)
        of_source = {name: known_type(connection, fields[name]) for name in wanted}
        declared = of_source | {
            name: kind for name, kind in declared.items() if name in target.types or name not in of_source
        }
    columns = (f"{quoted(name)} {kind}" for name, kind in declared.items())
    return ", ".join((*columns, f"PRIMARY KEY ({', '.join(map(quoted, target.key))})"))


def known_type(connection: Connection, kind: str) -> str:
    """A type that only the source has, such as an enum, is stored as text."""
    return kind if connection.execute("SELECT to_regtype(%s)", (kind,)).fetchall()[0][0] else "text"


def _columns(connection: Connection, table: str) -> list[Column]:
    return [Column(*row) for row in connection.execute(_COLUMNS, (table,))]


def _find_keys(connection: Connection, schema: str, oid: int, key: list[Column]) -> str:
    """Its name comes from the table's name and not from its oid, so that it survives a dump and restore."""
    ((table,),) = connection.execute("SELECT relname FROM pg_class WHERE oid = %s", (oid,))
    digest = blake2b("\0".join((table, *(each.name for each in key))).encode(), digest_size=4).hexdigest()
    name = f"{schema}.shardmill_keys_{re.sub('[^a-z0-9]', '_', table.lower())[:30]}_{digest}"
    types = {f"k{place}": each.type + each.collation for place, each in enumerate(key)}
    if not find(connection, [SQL(name)]):
        with connection.transaction():
            definition = _joined((*map(" ".join, types.items()), _KEYS, f"PRIMARY KEY ({_joined(types)})"))
            find_or_create(connection, [SQL(name)], SQL(definition))
            index = f"shardmill_parked_{digest} ON {name} (scope) WHERE parked IS NOT NULL"
            connection.execute(f"CREATE INDEX IF NOT EXISTS {index}")
    for each in _columns(connection, name)[: len(key)]:
        if (kind := types[each.name]) != each.type + each.collation:  # The user has changed the key's type.
            connection.execute(f"ALTER TABLE {name} ALTER {each.name} TYPE {kind} USING {each.name}::text::{kind}")
    return name


def _joined(parts: Iterable[str]) -> str:
    return ", ".join(parts)

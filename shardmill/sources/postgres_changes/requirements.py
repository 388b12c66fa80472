"""What change capture needs of the server, the role and the tables. Each problem names the statement that mends it."""

from collections.abc import Iterator, Mapping, Sequence

from shardmill.clients.postgres import Connection
from shardmill.sources.postgres_changes.catalog import Table, one, similar_names
from shardmill.sources.postgres_changes.json_rows import OWN_FIELDS
from shardmill.sources.postgres_changes.names import TableName

_OLDEST_VERSION = 130000
_SERVER = """
SELECT current_setting('wal_level'), pg_is_in_recovery(), current_setting('max_wal_senders')::int,
    current_setting('max_replication_slots')::int, (SELECT count(*) FROM pg_replication_slots),
    has_database_privilege(current_database(), 'CREATE'), quote_ident(current_database()),
    rolsuper OR rolreplication OR EXISTS (
        SELECT FROM pg_roles AS granted WHERE rolname = 'rds_replication' AND pg_has_role(granted.oid, 'USAGE')
    )
FROM pg_roles WHERE rolname = current_user"""


def is_supported(connection: Connection) -> bool:
    return connection.info.server_version >= _OLDEST_VERSION


def server_problems(connection: Connection, *, needs_slots: bool, makes_publication: bool) -> Iterator[str]:
    if not is_supported(connection):
        yield "change capture needs PostgreSQL 13 or later"
        return
    level, is_standby, senders, slots, used, may_create, database, may_replicate = one(connection, _SERVER)
    if is_standby:
        yield "the server is a standby; give the primary's URL"
    if level != "logical":
        yield f"wal_level is {level}; run ALTER SYSTEM SET wal_level = logical, and restart the server"
    if senders < 2:
        yield f"max_wal_senders is {senders}; run ALTER SYSTEM SET max_wal_senders = 10, and restart the server"
    if needs_slots and slots - used < 2:
        yield (
            f"the job needs two free replication slots, and {used} of {slots} are taken; "
            f"run ALTER SYSTEM SET max_replication_slots = {used + 10}, and restart the server"
        )
    if not may_replicate:
        yield f"the role may not replicate; run ALTER ROLE {_role(connection)} REPLICATION"
    if makes_publication and not may_create:
        yield f"the role may not create a publication; run GRANT CREATE ON DATABASE {database} TO {_role(connection)}"


def table_problems(
    connection: Connection, names: Sequence[TableName], tables: Mapping[TableName, Table], *, makes_publication: bool
) -> dict[TableName, list[str]]:
    """Only tables that have problems are in the result."""
    found: dict[TableName, list[str]] = {}
    role, listed = _role(connection), {table.id: name for name, table in tables.items()}
    for name in names:
        if not (table := tables.get(name)):
            advice = "".join(f"; did you mean {each}?" for each in similar_names(connection, name)[:1])
            found[name] = [f"there is no table {name}{advice}"]
        elif table.kind not in "rp":
            found[name] = [f"{name} is not an ordinary or partitioned table, so the log has no changes of it"]
        elif root := next(filter(None, map(listed.get, table.ancestors)), None):
            found[name] = [f"{name} is a partition of {root}, which is listed too; list only one of them"]
        elif problems := [*reasons_not_to_publish(table), *_access_problems(table, role, makes_publication)]:
            found[name] = problems
    return found


def reasons_not_to_publish(table: Table) -> Iterator[str]:
    """PostgreSQL refuses to update or delete in a published table or partition that has no replica identity."""
    if table.kind == "p" and not table.primary_key:
        yield (
            f"{table.name} is partitioned and has no primary key, so a new partition would have no replica identity; "
            f"run ALTER TABLE {table.quoted} ADD PRIMARY KEY (...), or list its partitions"
        )
        return
    for part in table.parts:
        if not part.is_logged:
            yield f"{part.quoted} is not in the log; run ALTER TABLE {part.quoted} SET LOGGED"
        elif not (part.has_full_identity or (part.identity_key and set(part.identity_key) == set(table.key))):
            mend = f"run ALTER TABLE {part.quoted} REPLICA IDENTITY"
            mend += " DEFAULT" if table.primary_key == table.key != () else " FULL, or give it a primary key"
            yield f"{part.quoted} has no replica identity{' that fits its table' * bool(part.identity_key)}; {mend}"


def _access_problems(table: Table, role: str, makes_publication: bool) -> Iterator[str]:
    name, quoted = table.name, table.quoted
    if not table.has_usage:
        yield f"the role may not use the schema of {name}; run GRANT USAGE ON SCHEMA {table.quoted_schema} TO {role}"
    if not table.is_readable:
        yield f"the role may not read {name}; run GRANT SELECT ON {quoted} TO {role}"
    if table.hides_rows:
        yield f"row security would hide rows of {name} from the copy; run ALTER ROLE {role} BYPASSRLS"
    if makes_publication and not table.is_owned:
        yield (
            f"only its owner may publish {name}; run ALTER TABLE {quoted} OWNER TO {role}, or let the owner run "
            f"CREATE PUBLICATION changes FOR TABLE {quoted} WITH (publish_via_partition_root) "
            "and set 'publication: changes'"
        )
    for column in table.columns:
        if column.name in OWN_FIELDS:
            yield (
                f"{name} has a column {column.name}, which is a field of every change; "
                f"run ALTER TABLE {quoted} RENAME {column.name} TO {column.name.strip('_')}"
            )
        elif column.is_generated and column.name in table.key:
            yield f"the key of {name} has the generated column {column.name}, which the log leaves out"


def _role(connection: Connection) -> str:
    return str(one(connection, "SELECT quote_ident(current_user)")[0])

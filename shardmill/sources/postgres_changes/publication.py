"""The publication, which says whose changes the slot sends: the job's own, or one that the user keeps."""

from collections.abc import Collection, Iterator, Mapping

from psycopg import sql

from shardmill.clients.postgres import Connection
from shardmill.sources.postgres_changes.catalog import Table, one
from shardmill.sources.postgres_changes.names import TableName


def members(connection: Connection, publication: str) -> set[int] | None:
    """Return the ids of the tables in the job's own publication, or None if it does not exist."""
    query = (
        "SELECT array(SELECT prrelid FROM pg_publication_rel WHERE prpubid = p.oid)"
        " FROM pg_publication p WHERE pubname = %s"
    )
    return set(found[0]) if (found := one(connection, query, publication)) else None


def create(connection: Connection, publication: str) -> None:
    statement = sql.SQL("CREATE PUBLICATION {} WITH (publish_via_partition_root = true)")
    connection.execute(statement.format(sql.Identifier(publication)))


def change(connection: Connection, publication: str, add: Collection[int], drop: Collection[int]) -> None:
    for verb, ids in (("DROP", drop), ("ADD", add)):
        for id in ids:
            statement = (
                "SELECT format('ALTER PUBLICATION %%I %%s TABLE ONLY %%s', %s::text, %s::text, %s::oid::regclass)"
            )
            connection.execute(one(connection, statement, publication, verb, id)[0])


def drop(connection: Connection, publication: str) -> None:
    connection.execute(sql.SQL("DROP PUBLICATION IF EXISTS {}").format(sql.Identifier(publication)))


def omissions(
    connection: Connection, publication: str, tables: Mapping[TableName, Table]
) -> Iterator[tuple[TableName, str]]:
    """Yield the tables of which a user's publication would leave out changes, each with the problem."""
    quoted, sends_all, uses_root = one(
        connection,
        "SELECT quote_ident(name), pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot"
        " FROM (VALUES (%s)) AS wanted (name) LEFT JOIN pg_publication ON pubname = name",
        publication,
    )
    # Row filters and column lists are not in the view before PostgreSQL 15.
    query = "SELECT schemaname, tablename, to_jsonb(t) FROM pg_publication_tables t WHERE pubname = %s"
    published = {TableName(*row[:2]): row[2] for row in connection.execute(query, [publication])}
    alter, lead = f"run ALTER PUBLICATION {quoted}", f"the publication {publication}"
    for name, table in tables.items():
        entry, columns = published.get(name), {column.name for column in table.columns if not column.is_generated}
        if sends_all is None:
            listed = ", ".join(each.quoted for each in tables.values())
            create = f"CREATE PUBLICATION {quoted} FOR TABLE {listed} WITH (publish_via_partition_root)"
            yield name, f"{lead} does not exist; run {create}"
        elif not sends_all:
            yield name, f"{lead} leaves out some operations; {alter} SET (publish = 'insert, update, delete, truncate')"
        elif table.kind == "p" and not uses_root:
            yield name, f"{lead} sends partitions by their own names; {alter} SET (publish_via_partition_root)"
        elif entry is None:
            yield name, f"{lead} lacks {name}; {alter} ADD TABLE {table.quoted}"
        elif entry.get("rowfilter") or not columns.issubset(entry.get("attnames") or columns):
            again = f"{alter} DROP TABLE {table.quoted}, and add it again whole"
            yield name, f"{lead} leaves out rows or columns of {name}; {again}"

"""What the target calls: gets a keyed table ready for a batch, and has the batch written."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

from shardmill.clients.postgres import Connection, connected
from shardmill.core.variables import expand
from shardmill.job.units import seconds
from shardmill.sources.protocol import CopiedRows, Source
from sinks.postgres.keyed.columns import add_columns, follow_source
from sinks.postgres.keyed.events import NewFields, field_names, source_table
from sinks.postgres.keyed.progress import Progress
from sinks.postgres.keyed.table import CHANGE_FIELDS, KeyedTable, exists, find_keyed_table, quoted, source_columns
from sinks.postgres.keyed.writing import BatchWriter
from sinks.protocol import Delivery
from sinks.spool import Spool

if TYPE_CHECKING:
    from sinks.postgres.target import Postgres


def check_keyed_table(target: "Postgres") -> None:
    """Create any missing table, and try each kind of statement on no rows, in a transaction that is rolled back."""
    with (
        connected(expand(target.url), seconds(target.timeout)) as (connection, _),
        connection.transaction(force_rollback=True),
    ):
        table = find_keyed_table(connection, target, takes_changes=False)
        Progress(connection, table, "").note_sources([""])
        column = quoted(table.key[0])
        connection.execute(f"""
            CREATE TEMPORARY TABLE shardmill_check AS SELECT {column} FROM {table.name} WHERE false;
            INSERT INTO {table.name} ({column}) OVERRIDING SYSTEM VALUE TABLE shardmill_check;
            UPDATE {table.name} SET {column} = DEFAULT WHERE false;
            DELETE FROM {table.name} WHERE false; DELETE FROM {table.keys} WHERE false
        """)


def write_keyed_batch(target: "Postgres", spool: Spool) -> None:
    delivery = spool.delivery
    source = delivery.source if delivery.source and delivery.source.captures_changes else None
    unknown = set[str]() if source and not target.columns else None
    with connected(expand(target.url), seconds(target.timeout)) as (connection, watchdog):
        if source:
            of_table = source_table(next(spool.chunks(1)))
            table = _table_of_changes(connection, target, source, of_table, lambda: field_names(next(spool.chunks())))
        else:
            table = find_keyed_table(connection, target, takes_changes=False)
        while True:
            writer = BatchWriter(connection, watchdog, target, table, delivery, unknown)
            try:
                writer.write(spool)
                break
            except NewFields as new:
                assert source and unknown is not None
                add_columns(connection, table, new.fields, source.column_types(new.source))
                unknown.update(new.fields)
                table = find_keyed_table(connection, target, takes_changes=True)
    spool.refuse_all(writer.refused)


def load_keyed_rows(target: "Postgres", delivery: Delivery, rows: Iterator[CopiedRows]) -> bool:
    """The table must have a column of the same name for each of the rows', and none that only an event could fill."""
    if not (delivery.source and (first := next(rows, None))):
        return False
    with connected(expand(target.url), seconds(target.timeout)) as (connection, watchdog):
        table = _table_of_changes(connection, target, delivery.source, first.table, lambda: first.columns)
        mapping = table.encoder.mapping
        if mapping.rest or not set(table.key) <= set(first.columns) <= set(mapping.named):
            return False
        if any(name.lower() in CHANGE_FIELDS for name in mapping.named):
            return False
        return BatchWriter(connection, watchdog, target, table, delivery, None).copy_snapshot(chain([first], rows))


def _table_of_changes(
    connection: Connection, target: "Postgres", source: Source, of_table: str, names: Callable[[], list[str]]
) -> KeyedTable:
    """`names` gives the fields for a new table."""
    fields = None
    if not exists(connection, target):
        fields = source_columns([*target.key, *names()], source.column_types(of_table))
    table = find_keyed_table(connection, target, takes_changes=True, fields=fields)
    if not target.columns and follow_source(connection, table, source, of_table):
        return find_keyed_table(connection, target, takes_changes=True)
    return table

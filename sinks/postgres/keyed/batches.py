"""What the target calls: gets a keyed table ready for a batch, and has the batch written."""

from functools import partial
from typing import TYPE_CHECKING

from shardmill.clients.postgres import connected
from shardmill.core.variables import expand
from shardmill.job.units import seconds
from sinks.postgres.keyed.columns import add_columns, follow_source
from sinks.postgres.keyed.events import NewFields, field_names, source_table
from sinks.postgres.keyed.progress import Progress
from sinks.postgres.keyed.table import exists, find_keyed_table, quoted, source_columns
from sinks.postgres.keyed.writing import BatchWriter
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
    source = spool.delivery.source if spool.delivery.source and spool.delivery.source.captures_changes else None
    unknown = set[str]() if source and not target.columns else None
    with connected(expand(target.url), seconds(target.timeout)) as (connection, watchdog):
        of_table, fields = source_table(next(spool.chunks(1))) if source else "", None
        if source and not exists(connection, target):
            fields = source_columns([*target.key, *field_names(next(spool.chunks()))], source.column_types(of_table))
        find = partial(find_keyed_table, connection, target, takes_changes=source is not None, fields=fields)
        table = find()
        if source and not target.columns and follow_source(connection, table, source, of_table):
            table = find()
        while True:
            writer = BatchWriter(connection, watchdog, target, table, spool, unknown)
            try:
                writer.write()
                break
            except NewFields as new:
                assert source and unknown is not None
                add_columns(connection, table, new.fields, source.column_types(new.source))
                unknown.update(new.fields)
                table = find()
    spool.refuse_all(writer.refused)

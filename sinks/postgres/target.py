"""The `postgres` target: COPY, with a marker for the batch in the same transaction."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar, Literal

import msgspec

from shardmill.clients.failures import needs_extra
from shardmill.core.settings import BadSetting
from shardmill.core.variables import expand
from shardmill.errors import InvalidInput
from shardmill.job.units import seconds
from shardmill.sources.protocol import CopiedRows
from sinks.encoding.columns import EXTRA
from sinks.encoding.tables import check_table_settings
from sinks.protocol import Delivery, Draft, Placement, Replacer, Target
from sinks.spool import Spool

MAX_NAME_BYTES = 63


class Postgres(Target, frozen=True, kw_only=True):
    """Exactly once: one transaction copies a batch's rows and records its id. `--again` adds rows. With a `key`,
    each key's row is its latest event.
    """

    is_replaceable: ClassVar[bool] = True

    url: str
    """A connection string as libpq reads it, such as `postgresql://user:password@host/database`."""
    table: str
    """`table` or `schema.table`. A missing table is created."""
    key: list[str] = msgspec.field(default_factory=list)
    """The columns by which rows are inserted, updated and deleted. The table needs a unique index on them."""
    columns: list[str] = msgspec.field(default_factory=list)
    """The fields that have a column of their own. By default, those in `types` and those that the table has."""
    json_column: str | None = None
    """The `jsonb` column for all other fields. The default is `__extra__`, or `event` where it takes whole events."""
    other_fields: Literal["keep", "drop"] = "keep"
    """With `keep`, an event is a dead letter if one of its fields has no column and there is no JSON column."""
    timeout: float | str = "60s"
    """How long the server may take for one step of a batch before the batch fails and is retried."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_table_settings(self)
        if not all(self.key) or len(set(self.key)) < len(self.key) or (self.json_column or EXTRA) in self.key:
            raise BadSetting("name each column of the key once, and not the one for other fields", "key")
        named = {"table": self.table.split("."), "key": self.key, "columns": self.columns, "types": list(self.types)}
        for key, names in named.items():
            if any(len(name.encode()) > MAX_NAME_BYTES for name in names):
                raise BadSetting(f"PostgreSQL truncates names longer than {MAX_NAME_BYTES} bytes", key)
        if not seconds(self.timeout, "timeout"):
            raise BadSetting("must be more than zero", "timeout")

    @property
    def is_keyed(self) -> bool:
        return bool(self.key)

    @property
    def keeps_latest_revision(self) -> bool:
        return self.is_keyed

    def check(self, placement: Placement) -> None:
        with needs_extra("postgres"):
            from sinks.postgres.copy import check_table
            from sinks.postgres.keyed.batches import check_keyed_table
        check_keyed_table(self) if self.key else check_table(self)

    def replacer(self, placement: Placement, writer: str) -> Replacer:
        if self.key:
            raise InvalidInput(f"the table {self.table} has a 'key', so `backfill --again` replaces its rows")
        with needs_extra("postgres"):
            from sinks.postgres.replacing import TableReplacer
        return TableReplacer(self, writer)

    def load_rows(self, delivery: Delivery, rows: Iterator[CopiedRows]) -> bool:
        with needs_extra("postgres"):
            from sinks.postgres.keyed.batches import load_keyed_rows
        return self.is_keyed and not self.types and load_keyed_rows(self, delivery, rows)

    def stage(self, delivery: Delivery) -> Draft:
        with needs_extra("postgres"):
            from sinks.postgres.copy import copy_batch
            from sinks.postgres.keyed.batches import write_keyed_batch
        # Fail now if this worker lacks a variable, so that another takes the batch before the rules have run.
        expand(self.url + self.table)
        if self.key:
            return Spool(delivery, partial(write_keyed_batch, self))
        return Spool(delivery, partial(copy_batch, self))

"""Writes a batch to a keyed table: COPY into a temporary table, and then a few statements that merge it.

Workers stage side by side, and merge one at a time under a lock for the table. So they cannot deadlock, and each sees
all that the others have written. A table's first snapshot is copied straight into it, by all workers at once.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import chain, groupby
from operator import attrgetter
from typing import TYPE_CHECKING

import psycopg
from psycopg.sql import SQL

from shardmill.clients.postgres import Connection, Watchdog, describe
from shardmill.core.record_positions import RecordPositions, shard_prefix
from shardmill.core.revisions import windows_and_versions
from shardmill.errors import Unavailable
from shardmill.job.units import seconds
from shardmill.sources.protocol import CopiedRows
from sinks.postgres.copy import begin_batch, copy_rows, pieces
from sinks.postgres.keyed.events import EventReader, Shape
from sinks.postgres.keyed.merging import Merge
from sinks.postgres.keyed.progress import Progress, Windows, window_position
from sinks.postgres.keyed.table import KeyedTable, literal, quoted
from sinks.postgres.row_errors import RowErrorDiagnosis, may_be_caused_by_row
from sinks.protocol import Delivery
from sinks.spool import Chunk, Rejected, Spool, sift

if TYPE_CHECKING:
    from sinks.postgres.target import Postgres

# These are the forms in which the source writes values. A worker that freezes with the lock holds up all others.
_SETTINGS = "SET LOCAL IntervalStyle = postgres; SET LOCAL lc_monetary = 'C'; SET LOCAL extra_float_digits = 3"
_WHILE_LOCKED = "SET LOCAL idle_in_transaction_session_timeout = '10s'"
# The staging table has no statistics, and a scan of the table may be repeated for each row that is inserted into it.
_BY_INDEX = "; ".join(
    f"SET LOCAL {name} = off" for name in ("jit", "enable_seqscan", "enable_hashjoin", "enable_mergejoin")
)
# Only one worker merges into a table at a time, so its batch may be sorted in memory.
_IN_MEMORY = "SET LOCAL work_mem = '64MB'"
_CONFLICTS = (psycopg.errors.UniqueViolation, psycopg.errors.ExclusionViolation)
_WAIT_SECONDS = 2


class _NotOneSnapshot(Exception):
    pass


@dataclass
class BatchWriter:
    connection: Connection
    watchdog: Watchdog
    target: "Postgres"
    table: KeyedTable
    delivery: Delivery
    unknown: set[str] | None
    """See `EventReader`."""
    refused: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        delivery = self.delivery
        self._execute, self._shapes = self.connection.execute, dict[Shape, int]()
        self._takes_changes = bool(delivery.source and delivery.source.captures_changes)
        self._reader = EventReader(
            self.table, self._positions, self._refuse, self._takes_changes, self.unknown, {}, set()
        )
        # Versions of windows are comparable after a reset. Positions in a log may not be: the server may be another.
        self._scope = delivery.ledger.owner.partition(":")[0] if delivery.ledger else ""
        self._windows = None
        if delivery.revised is not None and delivery.provenance:
            self._scope = delivery.provenance.writer
            self._windows = Windows(self.connection, self.table, self._scope)
        self._progress = Progress(self.connection, self.table, self._scope)
        self._stage = ""

    def write(self, spool: Spool) -> None:
        """Write the batch, and leave the events that the table refuses in `refused`."""
        self._spool = spool
        if not self.copy_snapshot(map(self._reader.snapshot, self._pieces())):
            self._merge_until_settled()
        if self._takes_changes and self.delivery.ledger:
            self._progress.trim_if_due(self.delivery.ledger)

    def copy_snapshot(self, snapshots: Iterator[CopiedRows | None]) -> bool:
        """Return False, with nothing written, unless the batch is part of the table's first snapshot."""
        if not (first := next(snapshots, None)):
            return False
        source, position, columns = first[:3]

        def rows() -> Iterator[bytes]:
            for snapshot in chain([first], snapshots):
                if not snapshot or snapshot[:3] != first[:3]:
                    raise _NotOneSnapshot
                self.watchdog.renew()
                yield snapshot.text

        self._progress.read()
        if self._progress.first is None:
            with self.connection.transaction():
                self._lock()
                self._progress.note_sources([source], position)
        try:
            with self.connection.transaction():
                self._begin(has_changes=True)
                self._lock("_shared")
                if not self._progress.is_untouched(source, position):
                    return False
                copy_rows(self.connection, SQL(self.table.name), columns, rows())
        except _NotOneSnapshot:
            return False
        except psycopg.Error as error:  # The batch has been written before, or has a bad row.
            if not may_be_caused_by_row(error):
                raise
            return False
        return True

    def _merge_batch(self) -> bool:
        """Return False if some of the batch's rows are left parked, and another batch may yet make room for them."""
        with self.connection.transaction():
            self._begin(has_changes=False)
            self._stage_events()
            sources = [shape.source for shape in self._shapes if shape.source is not None]
            if has_changes := bool(sources or self._reader.truncated):
                self._suspend_foreign_keys()
            self._lock()
            if has_changes:
                self._progress.note_sources(dict.fromkeys((*sources, *self._reader.truncated)))
            for source, position in self._reader.truncated.items():
                self._progress.truncate(source, position)
            if self._windows:
                self._windows.drop_outdated(self._stage)
            self._execute(f"{_BY_INDEX}; {_IN_MEMORY}")
            batch, base, first = self.delivery.batch, self._progress.base, self._progress.first
            merge = Merge(self.table, self._stage, self._scope, batch, base, first, has_shards=not self._windows)
            self._merge_all(merge)
            if self._windows:
                self._windows.replace(self.delivery.revised or ())
            if not has_changes:
                return True
            snapshot = self._progress.note_batch(batch, max(self._reader.snapshots, default=""))
            for columns, places in self._execute(merge.list_parked()).fetchall():
                self._insert_parked(merge, columns, places)
            uncopied = [table for piece in self.delivery.pieces for table in piece.uncopied]
            self._execute("SET LOCAL enable_hashjoin = on")  # The staging table has no index on the key.
            parked = self._execute(merge.list_own_parked(uncopied, snapshot, self._reread_snapshots())).fetchall()
            if parked and self._lacks_batches():
                return False
            for row in parked:
                self._refuse_parked(merge, *row)
        return True

    def _begin(self, *, has_changes: bool) -> None:
        begin_batch(self.connection, seconds(self.target.timeout))
        self._execute(_SETTINGS)
        if has_changes:
            self._suspend_foreign_keys()

    def _suspend_foreign_keys(self) -> None:
        """A row may come before the one that it refers to. The source has checked them, and sends what cascades."""
        if not self.table.has_foreign_keys:
            return
        try:
            self._execute("SET LOCAL session_replication_role = replica")
        except psycopg.errors.InsufficientPrivilege:
            mend = f"GRANT SET ON PARAMETER session_replication_role TO {quoted(self.connection.info.user)}"
            raise Unavailable(
                f"Misconfigured: changes cannot keep to the foreign keys of {self.table.name}; drop them, or run {mend}"
            ) from None

    def _lock(self, mode: str = "") -> None:
        """A batch that has been closed must write nothing, as the positions that would stop it may be forgotten."""
        self.watchdog.renew()
        self._execute(f"{_WHILE_LOCKED}; {self.table.lock(mode)}")
        if (ledger := self.delivery.ledger) and not ledger.open_among([self.delivery.batch]):
            raise psycopg.Rollback

    def _stage_events(self) -> None:
        table, execute = self.table, self._execute
        columns = ", ".join(f"{table.staged(name)} {each.type}{each.collation}" for name, each in table.columns.items())
        # The table is kept for the session, since one for each batch would bloat the catalog.
        stage = self._stage = f"pg_temp.shardmill_{blake2b(columns.encode(), digest_size=8).hexdigest()}"
        columns += ', ordinal bigint, position text COLLATE "C", shape int'
        execute(f"CREATE TEMPORARY TABLE IF NOT EXISTS {stage} ({columns}) ON COMMIT DELETE ROWS")

        def copy(chunks: Iterable[Chunk]) -> None:
            try:
                with self.connection.transaction():
                    for names, group in groupby(chain.from_iterable(map(self._staged, chunks)), lambda each: each[0]):
                        copy_rows(self.connection, SQL(stage), names, (text for _, text in group))
            except psycopg.Error as error:
                if not may_be_caused_by_row(error):
                    raise
                raise Rejected(describe(error)) from None

        try:
            copy(self._pieces())
        except Rejected:
            for piece in self._pieces():
                sift(piece, lambda some: copy([some]), self._refuse)
        if self.refused:
            execute(f"DELETE FROM {stage} WHERE ordinal IN (SELECT unnest(%s::bigint[]))", (list(self.refused),))
        for name in table.key:
            for (ordinal,) in execute(f"DELETE FROM {stage} WHERE {table.staged(name)} IS NULL RETURNING ordinal"):
                self.refused[ordinal] = f"it has no value for the key '{name}'"

    def _staged(self, chunk: Chunk) -> Iterator[tuple[list[str], bytes]]:
        for shape, text in sorted(self._reader.rows(chunk), key=attrgetter("shape.columns")):
            number = self._shapes.setdefault(shape, len(self._shapes))
            names = [*map(self.table.staged, shape.columns), "ordinal", "position", "shape"]
            yield names, text.replace(b"\n", b"\t%d\n" % number)

    def _merge_all(self, merge: Merge) -> None:
        # Deletes go first, as they free unique values.
        shapes = sorted(self._shapes.items(), key=lambda each: each[0].kind != "delete")

        def apply(chunk: Chunk | None, *, parks: bool = False) -> None:
            self.watchdog.renew()
            ordinals, is_single = chunk.ordinals if chunk else None, chunk is not None and len(chunk.lines) == 1
            try:
                with self.connection.transaction():
                    for shape, number in shapes:
                        after = self._progress.truncated.get(shape.source, "") if shape.source is not None else ""
                        self._execute(merge.apply(number, shape, after, ordinals, parks=parks))
            except psycopg.Error as error:
                if not may_be_caused_by_row(error):
                    raise
                if not (chunk and is_single):
                    raise Rejected from None
                if isinstance(error, _CONFLICTS) and shape.source is not None and not parks:
                    return apply(chunk, parks=True)
                diagnosis = RowErrorDiagnosis(self.connection, self.table.oid, self.table.encoder)
                raise Rejected(diagnosis.reason_to_refuse(error, chunk.lines[0])) from None

        try:
            apply(None)
        except Rejected:
            self._execute(f"CREATE INDEX IF NOT EXISTS {self._stage.partition('.')[2]}_i ON {self._stage} (ordinal)")
            for piece in self._pieces():
                sift(piece, apply, self._refuse)

    def _insert_parked(self, merge: Merge, columns: list[str], places: list[str]) -> None:
        try:
            with self.connection.transaction():
                self._execute(merge.insert_parked(columns, places))
        except psycopg.Error as error:
            if not may_be_caused_by_row(error):
                raise
            for half in (places[: len(places) // 2], places[len(places) // 2 :]) if len(places) > 1 else ():
                self._insert_parked(merge, columns, half)

    def _refuse_parked(self, merge: Merge, ordinal: int, is_complete: bool, columns: list[str], place: str) -> None:
        if not is_complete:
            self.refused[ordinal] = "it updates some columns of a row that the table lacks"
            return
        try:
            with self.connection.transaction():
                self._execute(merge.insert_parked(columns, [place], raises=True))
        except psycopg.Error as error:
            if not may_be_caused_by_row(error):
                raise
            self.refused[ordinal] = describe(error)

    def _reread_snapshots(self) -> list[str]:
        source = self.delivery.source
        planned = set(map(source.planned_snapshot, self.delivery.pieces)) - {""} if source else set()
        return sorted(self._reader.snapshots - planned) if planned else []

    def _lacks_batches(self) -> bool:
        ledger = self.delivery.ledger
        return ledger is not None and self._progress.lacks_batches(ledger, self.delivery.target)

    def _merge_until_settled(self) -> None:
        """The batch stays open while it has parked rows, so that those which stay parked can become dead letters."""
        is_settled, deadline = self._merge_batch(), time.monotonic() + _WAIT_SECONDS
        own = f"scope = {literal(self._scope)} AND parked IS NOT NULL AND parked_by = {literal(self.delivery.batch)}"
        while not is_settled and self._execute(f"SELECT FROM {self.table.keys} WHERE {own} LIMIT 1").rowcount:
            if time.monotonic() >= deadline:
                raise Unavailable("Unavailable: some of its rows wait for the changes of another batch")
            self.watchdog.renew()
            time.sleep(0.05)
            if not self._lacks_batches():
                self.refused.clear()
                is_settled = self._merge_batch()

    def _pieces(self) -> Iterator[Chunk]:
        for piece in pieces(self._spool, len(self.table.columns)):
            self.watchdog.renew()
            yield piece

    def _positions(self, ordinals: list[int]) -> list[str]:
        delivery = self.delivery
        if self._windows and delivery.provenance:
            return [window_position(*each) for each in windows_and_versions(delivery.provenance, ordinals)]
        if delivery.positions:
            return delivery.positions.select(ordinals)
        of_batch = RecordPositions()  # Without a source, a batch is a shard of its own.
        of_batch.add(shard_prefix(delivery.batch, delivery.batch, delivery.clock), ordinals)
        return of_batch.select(range(len(ordinals)))

    def _refuse(self, event: Chunk, reason: str) -> None:
        self.refused.setdefault(event.ordinals[0], reason)

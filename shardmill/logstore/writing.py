"""One attempt at writing one batch to a store."""

import math
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

from shardmill.core.event_columns import COLLECTED_BYTES, estimate_size
from shardmill.logstore.arrow import pa, pc
from shardmill.logstore.layout import TIME, common_kinds, fits_column
from shardmill.logstore.manifest import Manifest, StagedPart, StoredProvenance, open_manifest, staging_folder
from shardmill.logstore.parquet import RowGroupBuffer, seconds_in, write_part
from shardmill.logstore.partitions import split_by_time
from shardmill.logstore.pending import PendingParts
from shardmill.logstore.tables import TableBuilder

COLUMNS_FOR_ANY_FIELD = 200
COLUMNS_FOR_COMMON_FIELDS = 400
"""Columns beyond `COLUMNS_FOR_ANY_FIELD` are reserved for fields that a tenth of the events have, so that many rare
names cannot use them all up.
"""
_HOURLY_UP_TO = 3 * 86400
"""With a retention up to this long, partitions are hours and not days, because a partition expires only as a whole."""
_FULL_BATCH_BYTES = 2 << 20
"""A part that is written this large is never merged. That would double the cost of a bulk load, for little gain."""

OnExpired = Callable[[int, object], None]
"""Called for each event that is too old to store, with its index among all added events, and the event."""

Trace = Callable[[Sequence[int]], StoredProvenance]
"""Gives the provenance of some events, by their indexes among all added events."""

Adding = Callable[[Manifest, Sequence[StagedPart]], AbstractContextManager[Callable[[], None]]]
"""Prepares to add a batch's parts, and gives the function that does so within the batch's transaction."""
_INDEX = "*"
"""A name that no field's column can have. While rows are split by partition, it holds each event's index."""


class BatchWriter:
    def __init__(
        self,
        folder: Path,
        writer: str,
        key: bytes,
        clock: float,
        retention: float | None,
        expired: OnExpired,
        trace: Trace | None = None,
        replacement: str | None = None,
    ) -> None:
        """With the id of a `replacement`, the batch's parts wait for its swap."""
        self._trace, self._replacement = trace, replacement
        self._folder, self._writer, self._key, self._clock, self._expired = folder, writer, key, clock, expired
        self._hourly = retention is not None and retention <= _HOURLY_UP_TO
        self._builder = TableBuilder(self._assign_columns, clock)
        self._waiting: list[object] = []
        self._waiting_bytes = 0
        self._buffer = RowGroupBuffer()
        self._kinds: dict[str, str] = {}
        self._staged: list[StagedPart] = []
        self._paths: list[Path] = []
        self._count = 0
        with open_manifest(folder) as manifest:
            self._read_columns(manifest)
            stored = manifest.cutoff_of(key)
        # Every attempt must leave out the same events. So age is counted from the batch's clock, and once the batch
        # is stored, a change of the retention no longer applies to it.
        self._cutoff = clock - (retention or math.inf) if stored is None else stored
        self._cutoff_to_store = -math.inf if stored is None else stored

    @property
    def size(self) -> int:
        """The approximate size of the stored events as JSON Lines."""
        return sum(each.contents.size for each in self._staged)

    def add(self, events: Sequence[object]) -> None:
        self._waiting += events
        self._waiting_bytes += estimate_size(events)
        if self._waiting_bytes >= COLLECTED_BYTES:
            self._convert()

    def publish(self, adding: Adding | None = None) -> None:
        self._convert()
        self._stage()
        if not self._count and not adding:
            return
        with open_manifest(self._folder) as manifest:
            with (adding or self._appending)(manifest, self._staged) as add_parts:
                manifest.add_batch(self._writer, self._key, self._clock, self._cutoff_to_store, add_parts)
            manifest.update_links()
        # Also delete the staged files of other attempts. They are not needed now, and their workers may be dead.
        self._paths += staging_folder(self._folder).glob(f"{self._key.hex()}-*")

    def close(self) -> None:
        self._buffer = RowGroupBuffer()
        for path in self._paths:
            with suppress(OSError):
                path.unlink()

    @contextmanager
    def _appending(self, manifest: Manifest, staged: Sequence[StagedPart]) -> Iterator[Callable[[], None]]:
        add = PendingParts(manifest, self._replacement).add if self._replacement else manifest.append_parts
        yield partial(add, staged)

    def _convert(self) -> None:
        events, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if not events:
            return
        first = self._count
        for whole, kinds in self._builder.build(events):
            if self._trace:
                whole = whole.append_column(_INDEX, pc.cumulative_sum(pa.repeat(1, len(whole)), start=self._count - 1))
            table = self._without_expired(whole, events, first)
            self._count += len(whole)
            if not len(table):
                continue
            self._buffer.add(table)
            if kinds != self._kinds:
                self._kinds = common_kinds([self._kinds, kinds])
            if self._buffer.full:
                self._stage()

    def _without_expired(self, table: pa.Table, events: Sequence[object], first: int) -> pa.Table:
        """Report and remove expired rows. The table holds some of `events`; `first` is the index of `events[0]`."""
        if self._cutoff == -math.inf or pc.min(table[TIME]).as_py() >= self._cutoff:
            return table
        self._cutoff_to_store = self._cutoff
        is_expired = pc.less(table[TIME], math.ceil(self._cutoff))
        for row in pc.indices_nonzero(is_expired).to_pylist():
            self._expired(self._count + row, events[self._count + row - first])
        return table.filter(pc.invert(is_expired))

    def _stage(self) -> None:
        if not self._buffer:
            return
        for partition, table in split_by_time(self._buffer.take(), hourly=self._hourly):
            path = staging_folder(self._folder) / f"{self._key.hex()}-{uuid.uuid4().hex}"
            self._paths.append(path)
            provenance = None
            if self._trace:
                provenance, table = self._trace(_ascending(table[_INDEX])), table.drop_columns(_INDEX)
            contents = write_part(path, [table], self._kinds)
            is_small = contents.size < _FULL_BATCH_BYTES
            self._staged.append(StagedPart(path, partition, contents, is_small, provenance, seconds_in(table[TIME])))
        self._buffer, self._kinds = RowGroupBuffer(), {}

    def _assign_columns(self, names: Collection[str], shares: Callable[[], Mapping[str, float]]) -> Collection[str]:
        new = [name for name in names if name not in self._columns and name.lower() not in self._lower_case_columns]
        if new := list(filter(fits_column, new)):
            share = shares()
            if not share and len(self._columns) + len(new) > COLUMNS_FOR_ANY_FIELD:
                return (
                    self._columns
                )  # Not all names fit. Add none now, so that the caller comes back with their shares.
            new.sort(key=lambda name: -share.get(name, 0))
            column_limits = {
                name: COLUMNS_FOR_COMMON_FIELDS if share.get(name, 0) >= 0.1 else COLUMNS_FOR_ANY_FIELD for name in new
            }
            if max(column_limits.values()) > len(self._columns):
                with open_manifest(self._folder) as manifest:
                    manifest.add_columns(column_limits)
                    self._read_columns(manifest)
        return self._columns

    def _read_columns(self, manifest: Manifest) -> None:
        self._columns = frozenset(manifest.columns())
        self._lower_case_columns = {name.lower() for name in self._columns}


def _ascending(indexes: pa.ChunkedArray) -> Sequence[int]:
    whole = range(indexes[0].as_py(), indexes[-1].as_py() + 1)
    return whole if len(whole) == len(indexes) else indexes.to_pylist()

"""The `logstore` target: time-partitioned Parquet that `shardmill query` and other jobs can read."""

import logging
from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import count, filterfalse, islice
from pathlib import Path
from typing import ClassVar

import msgspec

from shardmill.core.events import encode_lines
from shardmill.core.provenance import ProvenanceLog
from shardmill.core.settings import BadSetting
from shardmill.core.variables import resolve_path
from shardmill.job.units import seconds
from shardmill.logstore.manifest import StoredProvenance, batch_key, create_store, is_store, open_manifest
from shardmill.logstore.retention import expire, sweep
from sinks.folders import check_folder, prepare_folder, shared_folder
from sinks.protocol import Delivery, Draft, Placement, Replacer, Target

_EXPIRED = "its __time__ is older than the logstore's 'retention'; raise that, and replay the event"


class Logstore(Target, frozen=True, kw_only=True):
    """Exactly once: one transaction of the manifest records a batch's parts and its id. `--again` adds events."""

    writes_whole_parts: ClassVar[bool] = True
    is_replaceable: ClassVar[bool] = True

    path: str
    """The store's folder."""
    retention: float | str | None = None
    """How long an event is kept after its `__time__`, such as `30d`. By default, for ever. An event that is already
    older becomes a dead letter."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.retention_seconds == 0:
            raise BadSetting("must be more than zero; leave it out to keep events for ever", "retention")
        if self.retention is not None and not str(self.retention).strip()[-1].isalpha():
            raise BadSetting(f"give it a unit, such as {str(self.retention).removesuffix('.0')}d for days", "retention")

    @property
    def retention_seconds(self) -> float | None:
        return None if self.retention is None else seconds(self.retention, "retention")

    @property
    def keeps_latest_revision(self) -> bool:
        return True

    def check(self, placement: Placement) -> None:
        if is_store(folder := check_folder(self.path, placement)):
            with open_manifest(folder) as manifest:
                manifest.store_id()

    def prepare(self, placement: Placement) -> None:
        folder = prepare_folder(self.path, placement)
        if not is_store(folder):
            create_store(folder)
        with open_manifest(folder) as manifest:
            expire(manifest, self.retention_seconds)
            manifest.update_links()
            sweep(manifest)

    def replacer(self, placement: Placement, writer: str) -> Replacer:
        from shardmill.logstore.replacing import StoreReplacer

        return StoreReplacer(resolve_path(self.path, placement.job_folder), writer)

    def stage(self, delivery: Delivery) -> Draft:
        return _Draft(shared_folder(self.path, delivery.placement), delivery, self.retention_seconds)


class _Draft:
    def __init__(self, folder: Path, delivery: Delivery, retention: float | None) -> None:
        from shardmill.logstore.writing import BatchWriter

        self._folder, self._retention, self._delivery = folder, retention, delivery
        # The writer numbers only the events that it gets. Those that `types` refused have ordinals too, and must be
        # skipped when its numbers are turned into ordinals.
        self._ordinals, self._next_index = filterfalse(delivery.misfits.__contains__, count()), 0
        job = delivery.placement.marker
        key = batch_key(job, delivery.target, delivery.batch)
        trace = partial(self._trace, delivery.provenance) if delivery.provenance else None
        self._writer = BatchWriter(
            folder, job, key, delivery.clock, retention, self._refuse_expired, trace, delivery.replacement
        )

    def add(self, events: Sequence[object]) -> None:
        self._writer.add(events)

    def publish(self) -> int:
        from shardmill.logstore.compaction import compact
        from shardmill.logstore.revising import revising

        log, revised = self._delivery.provenance, self._delivery.revised
        self._writer.publish(partial(revising, log.writer, revised) if log and revised is not None else None)
        try:
            with open_manifest(self._folder) as manifest:
                expire(manifest, self._retention)
                compact(manifest)
        except Exception as error:  # The batch is already stored, so a failure of maintenance must not make it retry.
            logging.getLogger(__name__).warning("could not compact the logstore %s: %s", self._folder, error)
        return self._writer.size

    def close(self) -> None:
        self._writer.close()

    def _trace(self, log: ProvenanceLog, indexes: Sequence[int]) -> StoredProvenance:
        if misfits := self._delivery.misfits:
            fitting_before = [ordinal - place for place, ordinal in enumerate(sorted(misfits))]
            indexes = [index + bisect_right(fitting_before, index) for index in indexes]
        entries = list(log.select(indexes))
        earliest, latest = min(each.bounds[0] for each in entries), max(each.bounds[1] for each in entries)
        return StoredProvenance(log.writer, earliest, latest, msgspec.msgpack.encode(entries))

    def _refuse_expired(self, index: int, event: object) -> None:
        ordinal = next(islice(self._ordinals, index - self._next_index, None))
        self._next_index = index + 1
        self._delivery.refuse(encode_lines([event])[:-1], _EXPIRED, ordinal)

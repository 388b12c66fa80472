"""The `logstore` source. Each partition is a shard; the producer reads only the manifest, and workers the rows."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from shardmill.batch import LIVE, Piece, Shard
from shardmill.core.record_time import RecordTime
from shardmill.core.settings import BadSetting
from shardmill.core.variables import resolve_path
from shardmill.errors import MissingDependency, ShardmillError
from shardmill.logstore.layout import TIME
from shardmill.logstore.manifest import Partition, is_store, open_manifest
from shardmill.sources.protocol import Cut, Reader, Reading, Source, Survey, Unreachable

_STORED_TIME = RecordTime(field=TIME, format="epoch")


class Logstore(Source, frozen=True, kw_only=True):
    path: str
    """The folder of another job's `logstore` target."""
    format: Literal["jsonl"] = "jsonl"
    """Each stored event is one record, with the fields that it was written with."""
    encoding: Literal["utf-8"] = "utf-8"
    """A logstore holds no other."""
    time: RecordTime | None = _STORED_TIME
    """Where a record's own time is. By default it is the stored `__time__`."""

    def check(self, reading: Reading) -> None:
        folder = resolve_path(self.path, reading.job_folder)
        if not is_store(folder):
            raise BadSetting(f"there is no logstore at {folder}; run the job that writes it first", "path")

    def open(self, reading: Reading) -> Reader:
        return LogstoreReader(self, reading)

    def read(self, piece: Piece) -> bytes:
        from shardmill.logstore.parquet import read_events

        folder = Path(os.fsdecode(piece.reference))
        store, _, partition = piece.shard.partition("-")
        if not is_store(folder):
            raise MissingDependency(f"there is no logstore at {folder}")
        with open_manifest(folder) as manifest:
            parts = manifest.parts_holding(int(partition), piece.start, piece.end)
            # A replacement may have removed all rows of the piece, which is no loss.
            is_kept = parts or any(each.id == int(partition) and not each.removed for each in manifest.partitions())
            if manifest.store_id() != store or not is_kept:
                raise Unreachable(f"{piece.name} has been removed, or is not the one that was planned")
            order = manifest.columns()
        return read_events(parts, piece.start, piece.end, order)


class LogstoreReader:
    """Offsets are those of the store. A piece may end anywhere, because a row belongs to the piece in
    which it begins.
    """

    def __init__(self, source: Logstore, reading: Reading) -> None:
        self._name, self._reading = source.path.rstrip("/"), reading
        self._folder = resolve_path(source.path, reading.job_folder)
        self._window = reading.window if source.time == _STORED_TIME else None
        self._sizes: dict[str, int] = {}
        self._unreachable: dict[str, str] = {}
        self._next_look = 0.0

    def survey(self, shards: Mapping[str, Shard], *, thorough: bool) -> Survey:
        if not thorough and time.monotonic() < self._next_look:
            return Survey()
        began = time.process_time()
        try:
            survey = self._compare(shards) if is_store(self._folder) else Survey()
        except ShardmillError as error:
            names = (self._name, *self._unreachable.values())
            survey = Survey(problems=[f"{name}: {error}" for name in names])
        pause = max(0.1, 100 * (time.process_time() - began))
        self._next_look = time.monotonic() + pause if self._reading.follow else float("inf")
        return survey

    def unread(self, shard: Shard, cursor: int) -> int:
        return max(0, self._sizes.get(shard.id, 0) - cursor)

    def cut(self, shard: Shard, start: int, wanted: int, stop: int | None, by_reference: bool) -> Cut | None:
        size = self._sizes.get(shard.id, 0)
        end = min(size, start + wanted, size if stop is None else stop)
        if end <= start:
            return None
        piece = Piece(shard.id, shard.name, start, end, 0, reference=os.fsencode(self._folder))
        return Cut(replace(shard, size=size), piece, None)

    def skip_to_end(self, shard: Shard) -> tuple[Shard, int]:
        size = self._sizes.get(shard.id, 0)
        return replace(shard, size=size), size

    def fetch(self, shard: Shard, piece: Piece) -> bytes | None:
        self._unreachable[shard.id] = shard.name
        return None

    def set_aside(self, shard: Shard) -> None:
        self._sizes.pop(shard.id, None)

    def stop(self) -> bool:
        return False

    def ended(self) -> bool:
        return not self._reading.follow and self._next_look > 0

    def close(self) -> None:
        pass

    def _compare(self, shards: Mapping[str, Shard]) -> Survey:
        if self._reading.target_marker and (self._folder / self._reading.target_marker).exists():
            raise ShardmillError("a job cannot read the logstore that it writes")
        with open_manifest(self._folder) as manifest:
            store = manifest.store_id()
            partitions = {f"{store}-{each.id}": each for each in manifest.partitions()}
        live = {id: each for id, each in partitions.items() if each.removed is None}
        self._sizes = {id: each.size for id, each in live.items() if self._is_wanted(each)}
        survey = Survey(grown=[id for id in self._sizes if id not in shards or self._has_unread(shards[id])])
        survey.changed = [
            Shard(id, f"{self._name}/{each.name}", time.time(), each.size)
            for id, each in live.items()
            if id not in shards
        ]
        # Reporting these as problems makes the producer hold their batches instead of counting them as lost.
        survey.problems = [
            f"{name}: a worker sees another store here" for id, name in self._unreachable.items() if id in live
        ]
        self._unreachable.clear()
        if self._reading.lane == LIVE:
            self._note_removals(store, partitions, shards, survey)
        return survey

    def _has_unread(self, shard: Shard) -> bool:
        return self.unread(shard, shard.cursors.get(self._reading.lane, 0)) > 0

    def _is_wanted(self, partition: Partition) -> bool:
        return not self._window or (partition.latest >= self._window[0] and partition.earliest < self._window[1])

    def _note_removals(
        self, store: str, partitions: Mapping[str, Partition], shards: Mapping[str, Shard], survey: Survey
    ) -> None:
        """Report the partitions that retention has removed unread.

        An extra, empty shard records the newest partition seen. It reveals a partition that was both created and
        removed between two runs.
        """
        newest = max((each.id for each in partitions.values()), default=0)
        seen = msgspec.json.decode(shards[store].mark) if store in shards else None
        if seen is None or newest > seen:
            survey.changed.append(Shard(store, self._name, time.time(), mark=b"%d" % newest))
        for id, each in partitions.items():
            if each.removed and id not in shards and seen is not None and each.id > seen:
                survey.lost.append((f"{self._name}/{each.name}", each.size))
        for id, shard in shards.items():
            found = partitions.get(id)
            if id != store and not shard.gone and (not found or found.removed):
                survey.changed.append(replace(shard, gone=time.time()))
                if (unread := (found.size if found else shard.size) - shard.cursors.get(LIVE, 0)) > 0:
                    survey.lost.append((shard.name, unread))

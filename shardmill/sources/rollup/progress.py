"""What the ledger knows of a rollup's windows. It is the mark of the job's one shard, which all lanes share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec

from shardmill.core.range_map import RangeMap
from shardmill.errors import ShardmillError
from shardmill.logstore.changes import Changes
from shardmill.logstore.manifest import Partition
from shardmill.sources.rollup.grid import Grid

FORMAT = 1
_MOST_REVISION_RANGES = 50_000
"""Beyond this, the oldest windows share the highest of their revisions, so that their next one may skip numbers."""
_MOST_EXPIRED_RANGES = 1000
_MAPS = ("waiting", "skipped", "revisions", "expired")


class KnownPartition(NamedTuple):
    name: str
    size: int
    earliest: int
    latest: int


class Windows(NamedTuple):
    """Neighbouring windows, by their numbers, that get the same revision."""

    first: int
    end: int
    revision: int


@dataclass
class Progress:
    every: int
    zone: str
    store: str = ""
    change: int = 0
    """The number of the store's latest change that has been taken into account."""
    partitions: dict[int, KnownPartition] = field(default_factory=dict)
    newest_partition: int = 0
    lost: list[tuple[str, int]] = field(default_factory=list)
    """What has vanished before it was computed, until the live job reports it."""
    waiting: RangeMap = field(default_factory=RangeMap)
    """The windows whose events have changed since they were last planned."""
    skipped: RangeMap = field(default_factory=RangeMap)
    """The windows that `start: end` has left to backfills."""
    revisions: RangeMap = field(default_factory=RangeMap)
    """Each window's last planned revision."""
    expired: RangeMap = field(default_factory=RangeMap)
    """The windows from which retention has removed events."""

    @classmethod
    def decode(cls, mark: bytes) -> "Progress":
        fields = msgspec.msgpack.decode(mark)
        if (version := fields.pop("format")) > FORMAT:
            raise ShardmillError(f"the rollup's ledger has format {version}; upgrade shardmill to use it")
        fields["partitions"] = {id: KnownPartition(*each) for id, each in fields["partitions"].items()}
        fields["lost"] = list(map(tuple, fields["lost"]))
        return cls(**fields | {name: RangeMap.unpack(fields[name]) for name in _MAPS})

    def encode(self) -> bytes:
        return msgspec.msgpack.encode({"format": FORMAT} | vars(self) | {n: getattr(self, n).pack() for n in _MAPS})

    def copy(self) -> "Progress":
        return replace(self, lost=list(self.lost), **{name: getattr(self, name).copy() for name in _MAPS})

    def newly_removed(self, partitions: Sequence[Partition]) -> dict[int, KnownPartition]:
        found = {each.id: each for each in partitions}
        removed = {id: each for id, each in self.partitions.items() if id not in found}
        for id, each in found.items():
            if each.removed and (id in self.partitions or id > self.newest_partition):
                removed[id] = _known(each)
        return removed

    def change_store(self, store: str, grid: Grid) -> None:
        """A store that has been deleted and made again has its windows computed anew."""
        for id, partition in self.partitions.items():
            self._drop_windows(id, partition, grid)
        self.store, self.change, self.partitions, self.newest_partition = store, 0, {}, 0
        self.expired = RangeMap()

    def take_changes(self, changes: Changes, grid: Grid, *, is_first: bool) -> RangeMap:
        """Return the windows that have changed, but cannot be computed because some of their events have expired."""
        for id, partition in self.newly_removed(changes.partitions).items():
            self.expired.set(*self._drop_windows(id, partition, grid), 1)
        self.expired.coarsen(_MOST_EXPIRED_RANGES)
        if is_first:
            self.lost.clear()
        refused = RangeMap()
        for changed in _windows_of(changes.runs(), grid).filled():
            for first, end, is_expired in self.expired.ranges(*changed):
                (refused if is_expired else self.waiting).set(first, end, 1)
        self.change = changes.number
        self.partitions = {each.id: _known(each) for each in changes.partitions if not each.removed}
        self.newest_partition = max([self.newest_partition, *(each.id for each in changes.partitions)])
        return refused

    def reopen(self, first: int, end: int, *, again: bool) -> None:
        """Let the skipped windows of a backfill's range wait, and with `again` also those that have been planned."""
        for each in [*self.skipped.filled(first, end), *(self.revisions.filled(first, end) if again else ())]:
            for start, stop, is_expired in self.expired.ranges(*each):
                self.waiting.set(start, stop, int(not is_expired))
        self.skipped.set(first, end, 0)

    def plan(self, ranges: Iterable[tuple[int, int]]) -> list[Windows]:
        """Give these waiting windows their next revisions."""
        planned = [
            Windows(first, end, last + 1) for each in ranges for first, end, last in self.revisions.ranges(*each)
        ]
        for first, end, revision in planned:
            self.revisions.set(first, end, revision)
            self.waiting.set(first, end, 0)
            self.skipped.set(first, end, 0)
        self.revisions.coarsen(_MOST_REVISION_RANGES)
        return planned

    def _drop_windows(self, id: int, partition: KnownPartition, grid: Grid) -> tuple[int, int]:
        """Give up the windows of a partition that is gone, note the loss, and return their range."""
        first, end = grid.window_at(partition.earliest), grid.window_at(partition.latest) + 1
        seen = self.partitions[id].size if id in self.partitions else 0
        waiting = sum(stop - start for start, stop in self.waiting.filled(first, end))
        if lost := partition.size - seen + -(-seen * waiting // (end - first)):
            self.lost.append((partition.name, lost))
        self.waiting.set(first, end, 0)
        self.skipped.set(first, end, 0)
        return first, end


def _known(partition: Partition) -> KnownPartition:
    return KnownPartition(partition.name, partition.size, partition.earliest, partition.latest)


def _windows_of(runs: Iterable[tuple[int, int]], grid: Grid) -> RangeMap:
    windows, start, end = RangeMap(), 0, 0
    for earliest, latest in runs:
        if not start <= earliest <= latest < end:  # Most runs lie in the same window as the one before.
            first, last = grid.window_at(earliest), grid.window_at(latest)
            windows.set(first, last + 1, 1)
            start, end = grid.start_of(first), grid.start_of(last + 1)
    return windows

"""Which events and dead letters a replacement stands for, and whether it has read all their records again."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping

from producer.planning.coverage import extents
from shardmill.batch import OPEN_END, Shard
from shardmill.core.provenance import REDELIVERED, Selection, Window, origin_key
from shardmill.ledger import replacement
from shardmill.ledger.lane import Lane
from shardmill.sources import time_index


class Scope:
    """The records of a time range that the host's lanes had planned at one moment."""

    def __init__(self, lane: Lane, shards: Mapping[str, Shard], settings: int) -> None:
        """`lane` is the replacement's, and `settings` the checksum under which times are read."""
        assert lane.claim.window
        self.window: Window = lane.claim.window
        self._lane, self._shards, self._settings = lane, shards, settings
        self.shard_by_key: dict[str, Shard] = {}
        ends: dict[str, int] = {}
        for shard in shards.values():
            for other, _, end in extents(shard):
                for claimed in (lane.claim_of(other).window, REDELIVERED):
                    key = origin_key(lane.job.id, settings, shard.id, claimed)
                    self.shard_by_key[key], ends[key] = shard, max(end, ends.get(key, 0))
        self.selection = Selection(self.window, ends)

    def includes_record(self, shard: str, position: int, time: int) -> bool:
        if shard not in self._shards or not self.window[0] <= time < self.window[1]:
            return False
        lanes = (other for other, begins, end in extents(self._shards[shard]) if begins <= position < end)
        windows = (self._lane.claim_of(other).window for other in lanes)
        return any(window is None or window[0] <= time < window[1] for window in windows)

    def read(self, read: Iterable[replacement.Extent]) -> "Positions":
        """The positions that have been read again, with those that the time index shows to be outside the range."""
        ranges = defaultdict(list)
        for extent in read:
            ranges[extent.shard].append(range(extent.first, extent.last + 1))
        for id, index in zip(self._shards, self._lane.time_indexes(list(self._shards)), strict=True):
            ranges[id] += time_index.outside(index, self._settings, self.window)
        return Positions(ranges)


class Positions:
    def __init__(self, ranges: Mapping[str, list[range]]) -> None:
        self._starts: dict[str, list[int]] = defaultdict(list)
        self._stops: dict[str, list[int]] = defaultdict(list)
        for shard, own in ranges.items():
            for each in sorted(own, key=lambda each: each.start):
                self._starts[shard].append(each.start)
                self._stops[shard].append(max([each.stop, *self._stops[shard][-1:]]))

    def has(self, shard: str, position: int) -> bool:
        place = bisect_right(self._starts[shard], position) - 1
        return place >= 0 and position < self._stops[shard][place]


def is_being_read(shard: Shard) -> bool:
    """While a worker reads a delegated piece, it is not known where that ends."""
    return OPEN_END in shard.cursors.values()

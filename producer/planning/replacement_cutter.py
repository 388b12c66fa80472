"""Cuts the pieces of a replacement: those that other lanes had planned when it began, and no others."""

from collections.abc import Mapping

from msgspec.structs import replace

from producer.planning.coverage import extents
from producer.planning.cutter import Cutter, Room
from shardmill.batch import Shard
from shardmill.ledger.lane import Lane
from shardmill.ledger.replacement import untraced_ends
from shardmill.sources.protocol import Cut, Reader


def planned_end(shard: Shard | None) -> int:
    return max((end for _, begins, end in extents(shard) if begins < end), default=0) if shard else 0


class ReplacementCutter(Cutter):
    def __init__(self, shards_at_start: Mapping[str, Shard], lane: Lane, reader: Reader, time_settings: int) -> None:
        super().__init__(lane, reader, time_settings)
        self._at_start, self._untraced = shards_at_start, untraced_ends(lane.job)

    def unread(self, shard: Shard, cursor: int) -> int:
        return super().unread(shard, cursor) if cursor < planned_end(self._at_start.get(shard.id)) else 0

    def cut(self, shard: Shard, room: Room) -> Cut | None:
        """Nothing is delegated, because an open cursor would block the live job if the replacement were abandoned."""
        start = shard.cursors.get(self._lane.name, 0)
        if start >= planned_end(self._at_start.get(shard.id)):
            return None
        covering, stop = self._covering(shard, start)
        if not covering and stop:
            return self._skipped(shard, stop)
        return super().cut(shard, replace(room, largest_delegated=0))

    def _covering(self, shard: Shard, start: int) -> tuple[list[str], int | None]:
        """A piece also stops where provenance begins, so that it shows on which side the range's records lie."""
        covering, stop = super()._covering(self._at_start[shard.id], start)
        untraced = self._untraced.get(shard.id, 0)
        return covering, untraced if stop and start < untraced < stop else stop

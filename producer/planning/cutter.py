"""Makes a shard's next piece for a lane: skips it, delegates it to a worker, or has the reader cut it."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from producer.planning.coverage import overlap
from shardmill.batch import LIVE, MAX_RECORD_BYTES, OPEN_END, Piece, PieceResult, Shard
from shardmill.ledger.lane import Lane
from shardmill.ledger.metrics import Report
from shardmill.sources import time_index
from shardmill.sources.protocol import Cut, Delegating, Reader, TakesResults

LARGEST_PIECE = MAX_RECORD_BYTES
"""A longer piece would be taken for one oversize record, and the producer may have to hold a whole piece in memory."""


class Room(Struct, frozen=True):
    """What the next piece may be."""

    size: int
    by_reference: bool
    largest_delegated: int
    """0 if nothing may be delegated."""


class Cutter:
    def __init__(self, lane: Lane, reader: Reader, time_settings: int) -> None:
        """`time_settings` is the checksum under which a backfill finds entries in the shards' time indexes."""
        self._lane, self._reader, self._time_settings = lane, reader, time_settings
        self._delegate = reader.delegate if isinstance(reader, Delegating) else None
        self._apply = reader.apply if isinstance(reader, TakesResults) else None
        self._delegated: set[str] = set()
        """The shards whose cursor is open until a worker's result comes."""
        self._changed: set[str] = set()
        """Those of them that have changed since `returned` last looked. A large cluster has thousands that have not."""
        lane.on_shards_changed = lambda ids: self._changed.update(self._delegated.intersection(ids))
        self._delegable: dict[str, bool] = {}
        """For the shards that have been begun, whether a worker may go on with them."""
        self._skippable = lru_cache(16)(self._read_skippable)

    def unread(self, shard: Shard, cursor: int) -> int:
        return self._reader.unread(shard, cursor)

    def cut(self, shard: Shard, room: Room) -> Cut | None:
        """Return the piece, and the shard with this lane's cursor moved past it."""
        lane, start = self._lane, shard.cursors.get(self._lane.name, 0)
        # While a worker reads the shard for some lane, it is not known which of its records that lane will deliver.
        if OPEN_END in shard.cursors.values():
            return None
        covering, stop = self._covering(shard, start)
        if outside := lane.claim.window and self._skippable(shard.id):
            first_record = max(start, shard.layout.body if shard.layout else 0)
            if skippable := next((each for each in outside if each.stop > first_record), None):
                if first_record in skippable:
                    self._delegable[shard.id] = True
                    return self._skipped(shard, skippable.stop)
                stop = min(stop or skippable.start, skippable.start)
        cut = self._delegated_cut(shard, start, stop, room)
        cut = cut or self._reader.cut(shard, start, min(room.size, LARGEST_PIECE), stop, room.by_reference)
        if cut and covering:
            cut.piece = replace(cut.piece, covered=tuple(map(lane.claim_of, covering)))
        return cut and self._moved(shard, cut)

    def note_open_ends(self, shards: Iterable[Shard]) -> None:
        self._delegated.update(shard.id for shard in shards if shard.cursors.get(self._lane.name) == OPEN_END)

    def delegated_shards(self) -> list[Shard]:
        return [self._lane.shards[id] for id in self._delegated if id in self._lane.shards]

    def returned(self) -> list[str]:
        """Return the shards whose delegated pieces have ended since the last call, and which may have more."""
        shards, lane = self._lane.shards, self._lane.name
        ended = [id for id in self._changed if id not in shards or shards[id].cursors.get(lane) != OPEN_END]
        self._changed.clear()
        self._delegated.difference_update(ended)
        return ended

    def applied(self, lane: str, shard: Shard, result: PieceResult, report: Report) -> Shard:
        """Return the shard after a committed piece of the given lane."""
        shard = self._apply(shard, result) if self._apply else shard
        if not result.ending or shard.cursors.get(lane) != OPEN_END:
            return shard
        if result.ending == "complete":
            self._delegable.pop(shard.id, None)
        elif shard.gone and lane == LIVE:  # When it vanished, it seemed to have been planned to its end.
            report.add_loss(shard.name, max(1, shard.size - result.end))
        elif lane == self._lane.name:
            self._delegable[shard.id] = result.ending == "limit"
        layout = result.layout if result.end > result.start else shard.layout
        return replace(shard, cursors={**shard.cursors, lane: result.end}, layout=layout)

    def _covering(self, shard: Shard, start: int) -> tuple[list[str], int | None]:
        """Return the other lanes that have read the position `start`, and the next position at which that changes."""
        if not shard.cursors:
            return [], None
        covering, stop = overlap(shard, self._lane.name, start)
        if unseen := {other: begins for other, begins in shard.sought.items() if other in covering and start < begins}:
            covering = [other for other in covering if other not in unseen]
            stop = min(filter(None, (stop, *unseen.values())))
        return covering, stop

    def _delegated_cut(self, shard: Shard, start: int, stop: int | None, room: Room) -> Cut | None:
        """A shard that the producer has begun stays with it, as little may be left, or its archive already open."""
        is_delegable = self._delegable.get(shard.id, not start) and (shard.layout or not start)
        delegate = self._delegate if is_delegable and room.largest_delegated else None
        if delegate and (cut := delegate(shard, start, stop, room.largest_delegated)):
            return cut
        if start:
            self._delegable.pop(shard.id, None)
        return None

    def _skipped(self, shard: Shard, position: int) -> Cut:
        return self._moved(shard, Cut(shard, Piece(shard.id, shard.name, position, position, 0), None))

    def _moved(self, original: Shard, cut: Cut) -> Cut:
        cursors = {**original.cursors, self._lane.name: OPEN_END if cut.piece.estimate else cut.piece.end}
        return Cut(replace(cut.shard, cursors=cursors), cut.piece, cut.data)

    def _read_skippable(self, id: str) -> list[range]:
        window = self._lane.claim.window
        assert window
        return time_index.outside(self._lane.time_indexes([id])[0], self._time_settings, window)

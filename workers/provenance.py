"""Works out the origin of a slice's events, and which positions a batch has read."""

from shardmill.batch import REPLAY, is_replacement
from shardmill.core.provenance import REDELIVERED, UNKNOWN, Origin, Provenance, origin_key
from shardmill.ledger.replacement import Extent
from shardmill.sources import time_index
from workers.input.reader import BatchInput, Slice
from workers.transform import Transformed


class Origins:
    def __init__(self, work: BatchInput, ledger: str) -> None:
        self._work, self._ledger = work, ledger
        self._settings = time_index.settings_checksum(work.source, work.source.time)
        lane = work.batch.lane
        self._claimed = REDELIVERED if lane == REPLAY or is_replacement(lane) else work.batch.claim.window
        self._extents: dict[int, Extent] = {}

    def of(self, span: Slice, result: Transformed, target: str) -> Provenance:
        times = result.outcome.labels.get(target)
        if times is None:
            return Provenance.of(UNKNOWN, (0, 0), ["0"] * len(result.outcome.targets[target]))
        key = origin_key(self._ledger, self._settings, span.piece.shard, self._claimed)
        return Provenance.of(Origin(key, *self._first_and_last(span)), result.times, times)

    def note_read(self, span: Slice, result: Transformed) -> None:
        piece, (first, last) = span.piece, self._first_and_last(span)
        if not span.framed and not self._work.has_lost_bytes(span.index):
            first, last = piece.start, piece.end - 1
        known = self._extents.get(span.index) or Extent(piece.shard, first, last, 0)
        self._extents[span.index] = Extent(piece.shard, known.first, last, known.records + result.ingest)

    @property
    def extents(self) -> list[Extent]:
        """What `note_read` has been given, for each piece."""
        return list(self._extents.values())

    def _first_and_last(self, span: Slice) -> tuple[int, int]:
        piece, end = span.piece, span.offset + len(span.data)
        if self._work.batch.lane == REPLAY:
            return piece.start, piece.start
        if span.framed:
            return span.framed.message_at(span.offset)[0], span.framed.message_at(end - 1)[0]
        if not self._work.source.has_byte_offsets:
            return piece.start, piece.start if piece.estimate else piece.end - 1
        # The line break is left out, because a last line may have been given one that its file lacks.
        last = max(span.offset, end - 1 - span.data.endswith(b"\n"))
        return piece.start + span.offset, min(piece.end - 1, piece.start + last)

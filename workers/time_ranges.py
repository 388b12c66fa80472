"""Collects the times of a batch's records, for the time indexes of its shards."""

from collections import defaultdict
from collections.abc import Mapping

from shardmill.batch import REPLAY, PieceResult
from shardmill.sources import time_index
from shardmill.sources.time_index import ANY_TIME, IndexedRange
from workers.input.reader import BatchInput, Slice

_RANGES_PER_SHARD = 256


class TimeRanges:
    def __init__(self, work: BatchInput) -> None:
        self._work = work
        time = work.batch.claim.time or work.source.time
        self._is_wanted = time is not None and work.batch.lane != REPLAY
        self._settings = time_index.settings_checksum(work.source, time) if self._is_wanted else 0
        self._by_piece: dict[int, list[IndexedRange]] = defaultdict(list)

    def add(self, span: Slice, times: tuple[int, int]) -> None:
        if not self._is_wanted:
            return
        ranges, end = self._by_piece[span.index], self._end_of(span)
        found = IndexedRange(self._settings, ranges[-1].end if ranges else span.piece.start, end, *times)
        ranges.append(ranges.pop().joined(found) if ranges and ranges[-1].end >= end else found)

    def finish(self, results: Mapping[int, PieceResult]) -> dict[str, bytes]:
        """Return, by shard id, the entries to append to its index."""
        by_shard: dict[str, list[IndexedRange]] = defaultdict(list)
        for index, ranges in self._by_piece.items():
            piece = self._work.batch.pieces[index]
            ranges[-1] = ranges[-1]._replace(end=results[index].end if index in results else piece.end)
            by_shard[piece.shard] += (each for each in ranges if (each.earliest, each.latest) != ANY_TIME)
        compacted = {id: time_index.compacted(ranges, _RANGES_PER_SHARD) for id, ranges in by_shard.items() if ranges}
        return {id: time_index.encode(ranges) for id, ranges in compacted.items()}

    def _end_of(self, span: Slice) -> int:
        """Return the position in the shard that follows the slice, or the piece's end if the source does not say."""
        piece, length = span.piece, span.offset + len(span.data)
        if span.framed:
            return span.framed.position_after(length) or piece.end
        return min(piece.end, piece.start + length) if self._work.source.has_byte_offsets else piece.end

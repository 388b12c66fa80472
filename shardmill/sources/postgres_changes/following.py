"""The producer's side of the slot: runs the stream, cuts its chunks into pieces, and confirms what is committed."""

import time
from collections import deque
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from shardmill.batch import LIVE, Piece, Shard
from shardmill.sources.message_log import LAYOUT
from shardmill.sources.postgres_changes.changes import ChangesPiece, Chosen
from shardmill.sources.postgres_changes.marks import SlotMark
from shardmill.sources.postgres_changes.stream import BUFFER_BYTES, Chunk, Stream
from shardmill.sources.protocol import Cut

_CONFIRM_SECONDS = 3
"""A position is confirmed only this long after the ledger got it, as a Redis that syncs once a second may lose it."""
_IDLE_SECONDS = 2
"""How often the position is recorded while it moves without any change of the chosen tables."""
_SHORT_WAIT_SECONDS = 0.1


class _Recorded(NamedTuple):
    cursor: int
    lsn: int
    at: float


class Follower:
    def __init__(self, url: str, *, follow: bool) -> None:
        self._url, self._follow = url, follow
        self._stream: Stream | None = None
        self._recorded: deque[_Recorded] = deque()
        """The positions that the ledger has had, and that have not been confirmed."""
        self._checkpoint = self._confirmed = 0
        self._idle_at = 0.0

    def note(self, slot: Shard) -> None:
        """Take the slot's shard as the ledger has it."""
        place = slot.cursors.get(LIVE, 0), SlotMark.of(slot).position.lsn
        while self._recorded and self._recorded[-1][:2] > place:
            self._recorded.pop()
        if not self._recorded or self._recorded[-1][:2] != place:
            self._recorded.append(_Recorded(*place, time.monotonic()))

    def confirm(self, checkpoint: int, *, at_once: bool = False) -> None:
        delay = 0 if at_once else _CONFIRM_SECONDS
        self._checkpoint, recorded = checkpoint, self._recorded
        while recorded and recorded[0].cursor <= checkpoint and recorded[0].at + delay <= time.monotonic():
            self._confirmed = recorded.popleft().lsn
        if self._stream:
            self._stream.confirm(self._confirmed)

    def advance(self, slot: Shard, until: int | None) -> Shard | None:
        """Keep the stream running up to `until`. Return the shard, if its position should move without a piece."""
        mark, cursor, stream = SlotMark.of(slot), slot.cursors.get(LIVE, 0), self._stream
        if stream and (error := stream.error):
            self.stop()
            raise error
        if not (stream and stream.is_alive and stream.until == until and stream.chunks_from(cursor) is not None):
            self.stop()
            stream = self._stream = Stream(self._url, slot.name, mark.publication, cursor, mark.position, until)
            stream.confirm(self._confirmed)
            stream.wait_for_end(_SHORT_WAIT_SECONDS if until else 0)
        stream.forget_before(cursor)
        has_ended, (received, position) = stream.wait_for_end(), stream.head
        if received == cursor and position > mark.position and (has_ended or time.monotonic() >= self._idle_at):
            self._idle_at = time.monotonic() + _IDLE_SECONDS
            return replace(replace(mark, position=position).on(slot), size=0)
        return None

    def unread(self, cursor: int, end_of_log: int) -> int:
        """While the buffer is filling up, the log that has not been received counts too."""
        if not self._stream:
            return 0
        size = sum(len(chunk.messages) for chunk in self._stream.chunks_from(cursor) or ())
        return size + (max(0, end_of_log - self._stream.head[1].lsn) if size > BUFFER_BYTES // 2 else 0)

    def cut(
        self, slot: Shard, start: int, wanted: int, tables: list[Chosen], uncopied: tuple[str, ...], end_of_log: int
    ) -> Cut | None:
        if not (stream := self._stream):
            return None
        will_grow = not (self._follow or stream.wait_for_end() or stream.size >= BUFFER_BYTES)
        chunks, size = list[Chunk](), 0
        for chunk in stream.chunks_from(start) or ():
            chunks.append(chunk)
            if (size := size + len(chunk.messages)) >= wanted:
                break
        if not chunks or (will_grow and size < wanted):
            return None
        first, last = chunks[0], chunks[-1]
        content = ChangesPiece(tables, first.context, [msgspec.Raw(chunk.messages) for chunk in chunks])
        piece = Piece(slot.id, slot.name, start, last.end, first.committed, LAYOUT, message_bytes=size)
        piece = replace(piece, uncopied=uncopied)
        slot = replace(SlotMark.of(slot), position=last.position).on(slot)
        return Cut(replace(slot, size=self.unread(last.end, end_of_log)), piece, msgspec.msgpack.encode(content))

    def stop(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream = None

    def close(self) -> None:
        self.confirm(self._checkpoint, at_once=True)
        self.stop()

"""The producer's side of the spool. Each segment is a shard, and is deleted once all of it is committed."""

import fcntl
import mmap
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from shardmill.batch import LIVE, Piece, Shard
from shardmill.core.durable import sync_folder
from shardmill.sources.listening import segments
from shardmill.sources.listening.process import ListenerProcess, Losses
from shardmill.sources.listening.source import Listener
from shardmill.sources.message_log import LAYOUT
from shardmill.sources.protocol import Cut, LostMessages, Reading, Survey

_LOSSES = "dropped"
"""The id of a shard without records, whose mark says how much of what the listener dropped has been reported."""


@dataclass
class _Segment:
    size: int = 0
    is_closed: bool = False
    problem: str = ""


class SpoolReader:
    """A shard's mark is the number of its bytes that a cut found damaged, until a survey has reported them."""

    def __init__(self, source: Listener, reading: Reading) -> None:
        self._protocol, self._is_live = source.type_name, reading.lane == LIVE
        self._name = f"{source.type_name}:{source.port}"
        self._folder = segments.spool_folder(reading.state_folder)
        self._first_block = len(segments.header_of(self._protocol))
        self._listener = ListenerProcess(source, reading) if self._is_live and reading.follow else None
        self._segments: dict[str, _Segment] = {}
        self._earlier = set(segments.segment_ids(self._folder))
        self._checkpoints: Mapping[str, int] = {}
        self._has_seen_all = False

    def survey(self, shards: Mapping[str, Shard], *, thorough: bool) -> Survey:
        survey = Survey()
        if self._listener:
            survey.warnings = self._listener.tend()
            self._report_losses(self._listener.losses, shards.get(_LOSSES), survey)
        self._has_seen_all = not self._listener or self._listener.has_stopped
        self._look_at_segments()
        for place, (id, segment) in enumerate(list(self._segments.items())):
            if segment.problem:
                survey.problems.append(f"{self._folder / id} cannot be read: {segment.problem}")
                continue
            shard = shards.get(id) or Shard(id, self._name, time.time() + place / 1e6)
            if shard.mark and self._is_live:
                survey.lost.append((self._name, int(shard.mark)))
                survey.changed.append(replace(shard, mark=b""))
            elif id not in shards or (segment.is_closed and shard.size != segment.size):
                survey.changed.append(replace(shard, size=segment.size))
            elif segment.is_closed and self._checkpoints.get(id, -1) >= segment.size:
                with suppress(OSError):
                    (self._folder / id).unlink()
                    del self._segments[id]
            survey.grown.append(id)
        if self._is_live:
            self._forget_deleted(shards, survey)
        return survey

    def _look_at_segments(self) -> None:
        known, self._segments = self._segments, {}
        for id in segments.segment_ids(self._folder):
            segment = known.get(id) or _Segment()
            try:
                if not segment.is_closed:
                    with (self._folder / id).open("rb") as file:
                        # The size is final only if it is taken after the writer has let go.
                        segment.is_closed = segments.try_lock(file.fileno(), fcntl.LOCK_SH)
                        segment.size = os.fstat(file.fileno()).st_size
                        segment.problem = segments.why_unreadable(file.readline(100), self._protocol)
            except FileNotFoundError:
                continue
            except OSError as error:
                segment.problem = error.strerror or str(error)
            self._segments[id] = segment

    def _forget_deleted(self, shards: Mapping[str, Shard], survey: Survey) -> None:
        for id, shard in shards.items():
            if id.startswith(segments.ID_PREFIX) and id not in self._segments:
                if (cursor := shard.cursors.get(LIVE, 0)) < shard.size:
                    survey.lost.append((self._name, shard.size - cursor))
                    survey.changed.append(replace(shard, size=cursor))
                elif self._checkpoints.get(id, -1) >= cursor:
                    survey.forgotten.append(id)
        if survey.forgotten:
            # A segment that came back after a power cut would look new, and be delivered again.
            try:
                sync_folder(self._folder if self._folder.exists() else self._folder.parent)
            except OSError:
                survey.forgotten.clear()

    def _report_losses(self, losses: Losses, shard: Shard | None, survey: Survey) -> None:
        reported = msgspec.msgpack.decode(shard.mark, type=Losses) if shard else None
        reported = reported if reported and reported.run == losses.run else Losses(losses.run)
        if losses != reported:
            messages, size = losses.messages - reported.messages, losses.size - reported.size
            survey.lost_messages += [LostMessages(self._name, messages, size)] if messages else []
            survey.lost += [] if messages else [(self._name, size)]
            shard = shard or Shard(_LOSSES, self._name, time.time())
            survey.changed.append(replace(shard, mark=msgspec.msgpack.encode(losses)))

    def acknowledge(self, checkpoints: Mapping[str, int]) -> None:
        self._checkpoints = checkpoints

    def partial_outage(self) -> str:
        return f"Unavailable: {self._listener.outage}" if self._listener and self._listener.outage else ""

    def unread(self, shard: Shard, cursor: int) -> int:
        segment = self._segments.get(shard.id)
        return max(0, segment.size - cursor) if segment and not segment.problem else 0

    def cut(self, shard: Shard, start: int, wanted: int, stop: int | None, by_reference: bool) -> Cut | None:
        """The bytes always go through Redis, since workers on other hosts cannot see the spool."""
        if not self.unread(shard, start):
            return None
        segment = self._segments[shard.id]
        with (
            suppress(FileNotFoundError),
            (self._folder / shard.id).open("rb") as file,
            mmap.mmap(file.fileno(), segment.size, access=mmap.ACCESS_READ) as content,
        ):
            limit = min(segment.size, stop or segment.size)
            blocks, end, damaged = self._blocks(content, shard.id, start, wanted, limit)
            if not blocks:
                if not segment.is_closed:
                    return None
                # A block that a crash has cut short was never answered. One of full length has been damaged since.
                is_torn = limit == segment.size and segments.claimed_end(content, end) is None
                start, end, damaged = limit, limit, 0 if is_torn else limit - end
            if damaged > 0 and self._is_live:
                shard, self._has_seen_all = replace(shard, mark=b"%d" % (int(shard.mark or 0) + damaged)), False
            size = sum(len(block.entries) for block in blocks)
            piece = Piece(shard.id, shard.name, start, end, 0, LAYOUT, message_bytes=size)
            data = msgspec.msgpack.encode([(block.start, block.entries) for block in blocks])
            return Cut(replace(shard, size=segment.size), piece, data)
        return None

    def _blocks(
        self, content: segments.Content, id: str, start: int, wanted: int, limit: int
    ) -> tuple[list[segments.Block], int, int]:
        """Return the blocks of the next piece, where it ends, and how many damaged bytes lie among them."""
        blocks, end, damaged = list[segments.Block](), max(start, self._first_block), 0
        # A backfill may begin or end within a block, at the position of one of its messages.
        first = end if segments.block_at(content, id, end) else self._first_block
        for block in segments.intact_blocks(content, id, first):
            if block.start >= limit or (blocks and block.end - start > wanted):
                break
            if block.end > start:
                blocks.append(block)
                end, damaged = min(block.end, limit), damaged + max(0, block.start - end)
        return blocks, end, damaged

    def set_aside(self, shard: Shard) -> None:
        self._segments[shard.id] = _Segment(is_closed=True, problem="it is left for the next run")

    def skip_to_end(self, shard: Shard) -> tuple[Shard, int]:
        """What this run's listener has received is never skipped."""
        return shard, shard.size if shard.id in self._earlier else 0

    def fetch(self, shard: Shard, piece: Piece) -> bytes | None:
        return None

    def stop(self) -> bool:
        if self._listener:
            self._listener.stop()
        return True

    def ended(self) -> bool:
        return self._has_seen_all

    def close(self) -> None:
        if self._listener:
            self._listener.close()

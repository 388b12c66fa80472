"""The listener's side of the spool. All entries that arrive during one sync share the next one."""

import asyncio
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from shardmill.core.messages import size_of
from shardmill.sources.listening.segments import Body, Entry, SegmentWriter, segment_ids

_SEGMENT_BYTES = 16 << 20
_SEGMENT_SECONDS = 5
"""Only a closed segment can be deleted, so one that fills slowly is closed after this time if the job keeps up."""
_BLOCK_BYTES = 256 << 10
_QUEUE_BYTES = 4 << 20
_TICK_SECONDS = 0.2
_RETRY_SECONDS = 0.5


class _Queued(NamedTuple):
    entry: Entry
    size: int
    stored: asyncio.Future[bool]
    insists: bool


class Spool:
    def __init__(self, folder: Path, protocol: str, limit: int) -> None:
        self._folder, self._protocol, self._limit = folder, protocol, limit
        self._segment: SegmentWriter | None = None
        self._queue: list[_Queued] = []
        self.queued_bytes = 0
        """How much has been appended and is not yet on disk."""
        self._sizes: dict[str, int] = {}
        self._measure()
        self._failure, self._is_pausing = "", False
        self._has_work, self._has_moved = asyncio.Event(), asyncio.Event()
        self._is_closing = False

    @property
    def outage(self) -> str:
        """Why the spool does not work as it should, or ''."""
        if self._failure:
            return f"the spool cannot be written: {self._failure}"
        if self._used + self.queued_bytes >= self._limit:
            return f"the spool is full: {size_of(self._limit)} wait to be delivered"
        return ""

    @property
    def refusal(self) -> str:
        """Why nothing should be appended now, or ''. A disk that has failed is tried again after a pause."""
        return "" if self._failure and not self._is_pausing and not self.queued_bytes else self.outage

    @property
    def has_room(self) -> bool:
        return self.queued_bytes < _QUEUE_BYTES and not self.refusal

    async def wait_for_room(self, *, unless_refused: bool = False) -> None:
        while not (self.has_room or (unless_refused and self.refusal)):
            await self._has_moved.wait()

    async def wait_until_written(self) -> None:
        while self.queued_bytes:
            await self._has_moved.wait()

    def append(self, sender: str, body: Body, kind: str = "", *, insist: bool = True) -> asyncio.Future[bool]:
        """The result says whether the entry is on disk. With `insist`, a failed write is repeated until it is."""
        entry, stored = Entry(time.time_ns() // 1_000_000, sender, body, kind), asyncio.Future[bool]()
        self._queue.append(_Queued(entry, size := entry.size, stored, insist))
        self.queued_bytes += size
        self._has_work.set()
        return stored

    async def run(self) -> None:
        tidy_at = 0.0
        while not self._is_closing:
            if not self._queue:
                self._has_work.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_TICK_SECONDS):
                        await self._has_work.wait()
            if self._queue:
                await self._write_queue()
            if time.monotonic() >= tidy_at:
                self._tidy()
                tidy_at = time.monotonic() + _TICK_SECONDS
            self._announce()
        self._close_segment()

    def lift_limit(self) -> None:
        """For a listener that stops, and must save what senders have already handed over."""
        self._limit = sys.maxsize
        self._announce()

    def close(self) -> None:
        """Let `run` return after the write that is under way."""
        self._is_closing = True
        self._has_work.set()

    async def _write_queue(self) -> None:
        taken, self._queue = self._queue, []
        count, self._failure = await asyncio.to_thread(self._write, taken)
        repeated = []
        for place, queued in enumerate(taken):
            if place >= count and queued.insists:
                repeated.append(queued)
                continue
            self.queued_bytes -= queued.size
            self._used += queued.size if place < count else 0
            if not queued.stored.cancelled():
                queued.stored.set_result(place < count)
        self._queue[:0] = repeated
        if self._failure:
            self._is_pausing = True
            self._announce()
            await asyncio.sleep(_RETRY_SECONDS)
            self._is_pausing = False

    def _write(self, taken: Sequence[_Queued]) -> tuple[int, str]:
        """Return how many entries are on disk, and why the others are not. It runs in a thread."""
        count, failure = 0, ""
        try:
            segment = self._segment = self._segment or SegmentWriter(self._folder, self._protocol)
            try:
                for entries in _in_blocks(taken):
                    segment.append(entries)
                    count += len(entries)
            except OSError as error:  # The whole blocks will be delivered, so their senders must not hear otherwise.
                failure = error.strerror or str(error)
            segment.sync()
        except OSError as error:
            count, failure = 0, error.strerror or str(error)
        if failure or (self._segment and self._segment.size >= min(_SEGMENT_BYTES, self._limit // 4)):
            self._close_segment()
        return count, failure

    def _tidy(self) -> None:
        self._measure()
        if segment := self._segment:
            is_due = len(self._sizes) <= 1 and time.monotonic() - segment.created > _SEGMENT_SECONDS
            if is_due or segment.id not in self._sizes or self._used >= self._limit:
                self._close_segment()

    def _measure(self) -> None:
        """The newest segment of the last measurement may have grown since. The older ones can only have gone."""
        known, self._sizes = dict(list(self._sizes.items())[:-1]), {}
        for id in segment_ids(self._folder):
            with suppress(FileNotFoundError):
                self._sizes[id] = known.get(id) or (self._folder / id).stat().st_size
        self._used = sum(self._sizes.values())

    def _close_segment(self) -> None:
        if self._segment:
            self._segment.close()
        self._segment = None

    def _announce(self) -> None:
        self._has_moved.set()
        self._has_moved.clear()


def _in_blocks(taken: Sequence[_Queued]) -> Iterator[list[Entry]]:
    entries, size = list[Entry](), 0
    for queued in taken:
        if entries and size + queued.size > _BLOCK_BYTES:
            yield entries
            entries, size = [], 0
        entries.append(queued.entry)
        size += queued.size
    yield entries

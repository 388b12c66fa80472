"""The producer's side of the `sls` source: finds the shards and their ends, and cuts ranges of cursors."""

import math
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from hashlib import blake2b
from typing import ClassVar

from msgspec.structs import replace

from shardmill.batch import LIVE, PieceResult, Shard
from shardmill.clients.sls.log_groups import TAG, TIME
from shardmill.clients.sls.logstore import Logstore
from shardmill.sources.message_format import TIMESTAMP, Messages
from shardmill.sources.message_log import BLOCK_BYTES, LAYOUT, MessageMark, MessageReader
from shardmill.sources.protocol import Cut, Reading, Source, Survey
from shardmill.sources.sls.pulling import PieceReference, pull_range

_SAMPLE_BYTES = 256 << 10
"""The producer reads this much of a shard itself, to learn how many log groups make a batch."""
_PARALLEL_REQUESTS = 16
_NEW_LOGSTORE_GAP = 10**10
"""A shard's cursors begin at a number that grows with the clock in nanoseconds. No shard loses this many log groups
between two runs, so a larger gap means that the Logstore has been deleted and made again.
"""
_RECEIVE_TIME = f"{TAG}__receive_time__"
_AHEAD_SECONDS = {TIME: 15 * 60, TIMESTAMP: 15 * 60, _RECEIVE_TIME: 1}
"""The time fields by which a backfill can seek, each with how far it may be ahead of when the log was received."""


class LogstoreReader(MessageReader):
    """A split or merge leaves the old shards read-only and adds new ones, so it needs no handling of its own."""

    poll_seconds: ClassVar[float] = 0.5

    def __init__(self, source: Source, logstore: Logstore, reading: Reading) -> None:
        super().__init__(source, reading)
        self._logstore = logstore
        self._numbers: dict[str, int] = {}
        self._group_bytes: dict[str, int] = {}
        """By shard id, the size of a log group in the last piece that was read."""
        self._pool = ThreadPoolExecutor(_PARALLEL_REQUESTS, "sls")
        field = source.time.field if source.time and not source.time.pattern else None
        self._seeks_by = field if isinstance(field, str) and field in _AHEAD_SECONDS else None

    def unread(self, shard: Shard, cursor: int) -> int:
        if (end := self._ends.get(shard.id, 0)) <= cursor:
            return 0
        groups = end - (cursor or min(end - 1, shard.begins))
        return min(groups, _NEW_LOGSTORE_GAP) * self._group_bytes.get(shard.id, self._usual_bytes)

    def cut(self, shard: Shard, start: int, wanted: int, stop: int | None, by_reference: bool) -> Cut | None:
        known = self._ends.get(shard.id, 0)
        if start >= (limit := min(known, stop or known)):
            return None
        number = self._numbers[shard.id]
        if not (start or self._is_live) and (sought := self._seek(number)):
            return self._skip_to(shard, start, sought)
        shard = replace(mark := MessageMark.of(shard), added=max(known, mark.added)).on(shard)
        group_bytes = self._group_bytes.get(shard.id, 0)
        count = min(limit - start, max(1, wanted // max(1, group_bytes)))
        if group_bytes and self._refers(by_reference, count * group_bytes):
            return self._referring_cut(shard, start, start + count, count * group_bytes, PieceReference(number))
        return self._read(shard, start, limit, wanted if group_bytes else min(wanted, _SAMPLE_BYTES))

    def apply(self, shard: Shard, result: PieceResult) -> Shard:
        self._note_groups(shard, result.size, result.end - result.start - result.lost_messages)
        return shard

    def skip_to_end(self, shard: Shard) -> tuple[Shard, int]:
        return shard, self._ends[shard.id]

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _seek(self, number: int) -> int:
        """Return the cursor of the first log group that may hold a log of the backfill's time range."""
        start: str | int = "begin"
        if self._reading.window and self._seeks_by:
            start = max(1, math.floor(self._reading.window[0]) - _AHEAD_SECONDS[self._seeks_by])
        return self._logstore.cursor(number, start)

    def _read(self, shard: Shard, start: int, limit: int, wanted: int) -> Cut:
        messages, end, size, lost = Messages(), start, 0, 0
        expected = self._group_bytes.get(shard.id, wanted)
        for block in pull_range(
            self._logstore, self._numbers[shard.id], start, limit, min(wanted, BLOCK_BYTES), expected
        ):
            messages.extend(block.messages)
            end, size, lost = block.end, size + sum(map(len, block.messages.values)), lost + block.lost
            if size >= wanted:
                break
        cut = self._cut_of(self._with_loss(shard, lost), start, end, messages)
        self._note_groups(shard, cut.piece.size, len(set(messages.positions)))
        return Cut(replace(cut.shard, size=self.unread(shard, end)), cut.piece, cut.data)

    def _note_groups(self, shard: Shard, size: int, groups: int) -> None:
        """After a piece without logs the producer reads the next itself, which takes it past any unused cursors."""
        self._note_sizes(size, groups if size else 0)
        if size and groups > 0:
            self._group_bytes[shard.id] = max(1, size // groups)
        else:
            self._group_bytes.pop(shard.id, None)

    def _compare(self, shards: Mapping[str, Shard], survey: Survey) -> None:
        prefix, numbers = f"{self._logstore.name}/", self._logstore.shards()
        own = [shard for shard in shards.values() if shard.name.startswith(prefix)]
        current = {int(shard.name.removeprefix(prefix)): shard for shard in own if not shard.gone}
        ends = self._cursors(numbers, "end")
        for number, shard in list(current.items()):
            if number not in ends or self._is_another_shard(shard, number, ends[number]):
                last_end = max(self._ends.get(shard.id, 0), MessageMark.of(shard).added)
                survey.changed.append(replace(self._with_loss(shard, last_end - shard.cursors[LIVE]), gone=time.time()))
                del current[number]
        # What had expired before the job first saw a shard is no loss.
        for number, begin in self._cursors((each for each in numbers if each not in current), "begin").items():
            id = blake2b(f"{prefix}{number}:{begin}:{len(own)}".encode(), digest_size=8).hexdigest()
            ends[number] = max(ends[number], begin)
            shard = Shard(id, f"{prefix}{number}", time.time(), cursors={LIVE: begin}, begins=begin, layout=LAYOUT)
            current[number] = MessageMark(added=ends[number]).on(shard)
            survey.changed.append(current[number])
        if self._reading.window and self._seeks_by == _RECEIVE_TIME:
            ends = self._cursors(numbers, math.ceil(self._reading.window[1]) + 1)
        self._numbers = {current[number].id: number for number in numbers}
        self._ends = {current[number].id: ends[number] for number in numbers}

    def _is_another_shard(self, shard: Shard, number: int, end: int) -> bool:
        cursor = shard.cursors[LIVE]
        if end - cursor < _NEW_LOGSTORE_GAP:
            return end < shard.begins
        return self._logstore.cursor(number, "begin") - cursor >= _NEW_LOGSTORE_GAP

    def _cursors(self, numbers: Iterable[int], start: str | int) -> dict[int, int]:
        numbers = list(numbers)
        return dict(zip(numbers, self._pool.map(lambda each: self._logstore.cursor(each, start), numbers), strict=True))

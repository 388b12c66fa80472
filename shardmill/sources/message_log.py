"""What topics, streams and SLS Logstores share.

Workers read a long run of messages themselves, by its range of positions. The producer reads a short one, and it then
waits in Redis until the commit.
"""

import codecs
import math
import time
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate
from typing import ClassVar

import msgspec
from msgspec.structs import replace

from shardmill.batch import LIVE, MAX_RECORD_BYTES, Blocks, Layout, Piece, PieceResult, Shard
from shardmill.core.revisions import Revised
from shardmill.sources.byte_stream import keep_if_oversize
from shardmill.sources.message_format import TIMESTAMP, Messages
from shardmill.sources.protocol import Cut, LostMessages, Reading, Source, Survey

LAYOUT = Layout(messages=True)
LARGEST_BATCH = 32 << 20
BLOCK_BYTES = 2 << 20
"""A worker holds about this much of a piece's messages at a time."""
_SMALLEST_REFERRED_BYTES = 64 << 10
"""For less than this, a worker's round trips to the store would cost more than the producer's reading."""


class MessageMark(msgspec.Struct, frozen=True, omit_defaults=True):
    lost: int = 0
    """The number of messages that a cut found missing. The next survey reports them."""
    origin: str = ""
    """Distinguishes this topic or stream from one that is created later under the same name."""
    counted: int = 0
    """For a stream: how many of all the entries ever added the live job has read, lost or skipped."""
    added: int = 0
    """For a stream: how many entries had ever been added when this mark was made. For SLS: the shard's end then."""

    @classmethod
    def of(cls, shard: Shard) -> "MessageMark":
        return msgspec.msgpack.decode(shard.mark, type=cls)

    def on(self, shard: Shard) -> Shard:
        return replace(shard, mark=msgspec.msgpack.encode(self))


class MessageReader:
    poll_seconds: ClassVar[float] = 0.1
    """How often a followed job asks the store what is new."""

    def __init__(self, source: Source, reading: Reading) -> None:
        self._source, self._reading = source, reading
        self._is_live = reading.lane == LIVE
        seeks = reading.window and source.time and source.time.field == TIMESTAMP and not source.time.pattern
        self._window = [max(0, math.ceil(bound)) * 1000 for bound in reading.window or ()] if seeks else []
        """A backfill's range in milliseconds, if it goes by the store's own timestamps and so can seek. Otherwise
        empty.
        """
        self._ends: dict[str, int] = {}
        """By shard id, the position up to which there is something to read."""
        self._usual_bytes = 256
        self._next_look = 0.0
        self._has_loss_to_report = False

    def survey(self, shards: Mapping[str, Shard], *, thorough: bool) -> Survey:
        survey = Survey()
        if thorough or time.monotonic() >= self._next_look:
            self._compare(shards, survey)
            survey.grown = list(self._ends)
            self._next_look = time.monotonic() + self.poll_seconds if self._reading.follow else float("inf")
        if self._is_live and (thorough or self._has_loss_to_report):
            changed = {shard.id: shard for shard in survey.changed}
            for shard in ({**shards, **changed}).values():
                if shard.layout == LAYOUT and (mark := MessageMark.of(shard)).lost:
                    survey.lost_messages.append(LostMessages(shard.name, mark.lost, mark.lost * self._usual_bytes))
                    changed[shard.id] = replace(mark, lost=0).on(shard)
            survey.changed, self._has_loss_to_report = list(changed.values()), False
        return survey

    def unread(self, shard: Shard, cursor: int) -> int:
        return max(0, self._ends.get(shard.id, 0) - cursor) * self._usual_bytes

    def set_aside(self, shard: Shard) -> None:
        self._ends.pop(shard.id, None)

    def fetch(self, shard: Shard, piece: Piece) -> Blocks:
        return copy_messages(self._source, piece)

    def apply(self, shard: Shard, result: PieceResult) -> Shard:
        self._note_sizes(result.size, result.messages)
        return shard

    def stop(self) -> bool:
        return False

    def ended(self) -> bool:
        return self._next_look == float("inf") and not self._has_loss_to_report

    def _compare(self, shards: Mapping[str, Shard], survey: Survey) -> None:
        """Ask the store, note `_ends`, and add to the survey the shards that are new or gone."""
        raise NotImplementedError

    def _with_loss(self, shard: Shard, count: int) -> Shard:
        if count <= 0 or not self._is_live:
            return shard
        self._has_loss_to_report, mark = True, MessageMark.of(shard)
        return replace(mark, lost=mark.lost + count).on(shard)

    def _skip_to(self, shard: Shard, start: int, end: int) -> Cut:
        """Move a backfill's cursor to the first message of its time range, without reading what lies before."""
        return self._cut_of(replace(shard, sought={**shard.sought, self._reading.lane: end}), start, end, Messages())

    def _cut_of(self, shard: Shard, start: int, end: int, messages: Messages) -> Cut:
        """Make a piece of `messages`, which must be all the messages from `start` to `end`."""
        size = sum(map(len, messages.values)) + len(messages.values)
        self._note_sizes(size, len(messages.values))
        shard = replace(shard, size=self.unread(shard, end))
        piece = Piece(shard.id, shard.name, start if size else end, end, 0, LAYOUT, message_bytes=size)
        if len(messages.values) == 1 and size - 1 > MAX_RECORD_BYTES:
            value, at = messages.values[0] + b"\n", messages.positions[0]
            kept = keep_if_oversize(
                lambda offset, length: value[offset - at :][:length], shard, at, at + size, self._reading.state_folder
            )
            if kept:
                return Cut(shard, replace(piece, start=at, oversize=kept), None)
        return Cut(shard, piece, payload_of(self._source, messages))

    def _refers(self, by_reference: bool, expected_bytes: int) -> bool:
        """Whether a piece of this size is left for a worker to read."""
        return by_reference and expected_bytes >= _SMALLEST_REFERRED_BYTES

    def _referring_cut(self, shard: Shard, start: int, end: int, size: int, reference: object) -> Cut:
        piece = Piece(
            shard.id, shard.name, start, end, 0, LAYOUT, msgspec.msgpack.encode(reference), message_bytes=size
        )
        return Cut(replace(shard, size=self.unread(shard, end)), piece, None)

    def _note_sizes(self, size: int, count: int) -> None:
        if count:
            self._usual_bytes = size // count


def payload_of(source: Source, messages: Messages) -> bytes:
    if source.transcoded:
        texts = (codecs.decode(value, source.encoding, "shardmill.keep") for value in messages.values)
        messages = replace(messages, values=[text.encode("utf-8", "surrogatepass") for text in texts])
    return messages.payload()


def copy_messages(source: Source, piece: Piece, most_bytes: float = math.inf) -> Blocks:
    """Read a piece by its reference, to be stored in Redis. Raise `OverflowError` if the compressed copy would have
    more than `most_bytes`.
    """
    compressed: list[bytes] = []
    revised: list[Revised] = []
    lost = 0
    for block in source.read_messages(piece):
        compressed += Blocks.of([block.payload]).compressed
        lost += block.lost
        revised += block.revised
        if sum(map(len, compressed)) > most_bytes:
            raise OverflowError
    return Blocks(compressed, lost, revised=revised)


def fitting(messages: Messages, wanted: int) -> int:
    """Return how many of the first messages fit into `wanted` bytes. It is at least one, however large that is."""
    sizes = accumulate(map(len, messages.values))
    return max(bisect_right(list(sizes), wanted), min(1, len(messages.values)))

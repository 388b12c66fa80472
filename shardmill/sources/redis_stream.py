"""The `redis_stream` source. The stream is one shard, and the id 1772366400000-7 is position 1772366400000000007."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from shardmill.batch import LIVE, Piece, Shard
from shardmill.clients.redis_stream import Stream, check_settings
from shardmill.sources.message_format import Messages, encode_keeping_bad_bytes
from shardmill.sources.message_log import LARGEST_BATCH, LAYOUT, MessageMark, MessageReader, fitting
from shardmill.sources.protocol import Cut, MessageBlock, Reader, Reading, Source, Survey

_PER_MILLISECOND = 1_000_000
_LAST_POSITION = 2**63 - 2
_EARLIEST_CLOCK = 10**12 * _PER_MILLISECOND
"""A position in the year 2001. A lower id was chosen by its writer and not by Redis's clock, so it may occur again."""
_CALL_BYTES = 512 << 10
"""One call reads at most about this much, because Redis serves no other client meanwhile."""
_COUNTED_BYTES = 2 << 20
"""Counting entries takes Redis less time than sending them, so one call counts more."""
_PAGE_ENTRIES = 100
_TIMEOUT_SECONDS = 3

_Entries = list[tuple[str, list[str]]]
_decode_entries = msgspec.json.Decoder(_Entries).decode
_encode, _encode_lines = msgspec.json.encode, msgspec.json.Encoder().encode_lines


class RedisStream(Source, frozen=True, kw_only=True):
    """Exactly once. An entry's fields are the event's fields. No consumer group is made, and nothing is deleted."""

    largest_batch: ClassVar[int] = LARGEST_BATCH

    url: str
    """The server, as in `redis://:password@host:6379/0`; `rediss://` for TLS. It needs Redis 7.0 or later."""
    key: str = msgspec.field(name="stream")
    """The stream's key."""
    format: Literal["jsonl"] = "jsonl"
    """Each entry is one record, with the entry's fields."""
    encoding: Literal["utf-8"] = "utf-8"
    """An entry that holds other bytes fails alone."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self.url, self.key)

    def check(self, reading: Reading) -> None:
        stream = Stream(self.url, self.key, _TIMEOUT_SECONDS)
        if not reading.follow:
            _read(stream)

    def open(self, reading: Reading) -> Reader:
        return StreamReader(self, reading)

    def removals_end(self, job_folder: Path) -> int:
        stream = Stream(self.url, self.key, _TIMEOUT_SECONDS)
        with stream.reaching():
            deleted = stream.client.xinfo_stream(stream.key)["max-deleted-entry-id"].decode()
        return 0 if deleted == "0-0" else _position(stream, deleted) + 1

    def read_messages(self, piece: Piece) -> Iterator[MessageBlock]:
        planned = msgspec.msgpack.decode(piece.reference, type=_Reference)
        stream, start, missing = Stream(self.url, self.key, _TIMEOUT_SECONDS), piece.start, planned.count
        count = _PAGE_ENTRIES if piece.size < planned.count * _CALL_BYTES // _PAGE_ENTRIES else 1
        while start < piece.end and (entries := stream.entries(_id(start), _id(piece.end - 1), count)):
            # This comes after reading, so that the entries cannot be those of a stream that has just replaced this one.
            reply = _run(stream, start, piece.end, 0)
            if reply is None or _was_recreated(planned.mark, piece.start, reply.state, 0):
                break
            messages = _messages_of(stream, entries)
            start, missing, payload = messages.positions[-1] + 1, missing - len(entries), messages.payload()
            count = max(1, min(8 * count, len(entries) * _CALL_BYTES // len(payload)))
            yield MessageBlock(payload)
        if missing > 0:
            yield MessageBlock(Messages().payload(), missing)


class _Reference(msgspec.Struct, frozen=True, array_like=True):
    mark: MessageMark
    count: int
    """How many entries the piece had when it was planned."""


@dataclass(frozen=True)
class _State:
    """A stream at one moment."""

    added: int
    length: int
    end: int
    first: int
    """The position of its first entry; `end` if it has none."""
    origin: str
    """The position and a hash of its first entry, by which the stream is recognised."""


class _Reply(NamedTuple):
    state: _State
    is_complete: bool
    """Whether the entries reach the end of the range."""
    found: Any
    """The entries or their count, as read_stream.lua describes."""


class _Counted(NamedTuple):
    shard: Shard
    end: int
    entries: int
    size: int


class StreamReader(MessageReader):
    def __init__(self, source: RedisStream, reading: Reading) -> None:
        super().__init__(source, reading)
        self._stream = Stream(source.url, source.key, _TIMEOUT_SECONDS)
        self._added = 0

    def unread(self, shard: Shard, cursor: int) -> int:
        if cursor >= self._ends.get(shard.id, 0):
            return 0
        waiting = self._added - MessageMark.of(shard).counted if self._is_live else 1
        return max(1, waiting) * self._usual_bytes

    def cut(self, shard: Shard, start: int, wanted: int, stop: int | None, by_reference: bool) -> Cut | None:
        limit = min(self._ends.get(shard.id, 0), stop or _LAST_POSITION)
        if start >= limit:
            return None
        if self._window and not start and (sought := _position_at(self._window[0])):
            return self._skip_to(shard, start, sought)
        if self._refers(by_reference, wanted):
            counted = self._count(shard, start, limit, wanted)
            # The producer reads a lone entry itself, since it may be over the size limit.
            if counted is None or (counted.entries > 1 and self._refers(by_reference, counted.size)):
                return counted and self._counted_cut(start, counted)
        messages, end, size = Messages(), start, 0
        while end < limit and size < wanted:
            state, complete, more = _read(self._stream, end, limit, min(wanted - size, _CALL_BYTES))
            if self._is_another_stream(shard, state):
                self._next_look = 0
                return None
            count = fitting(more, wanted - size)
            if size and count and len(more.values[0]) > wanted - size:
                break
            is_whole = count == len(more.values)
            after = limit if complete and is_whole else more.positions[count - 1] + 1
            shard, end = self._update_count(shard, state, end, after, count), after
            messages.extend(more.part(0, count))
            size += sum(map(len, more.values)) if is_whole else wanted
        return self._cut_of(shard, start, end, messages)

    def skip_to_end(self, shard: Shard) -> tuple[Shard, int]:
        return replace(MessageMark.of(shard), counted=self._added).on(shard), self._ends[shard.id]

    def close(self) -> None:
        self._stream.client.close()

    def _compare(self, shards: Mapping[str, Shard], survey: Survey) -> None:
        key, state = self._stream.key, _read(self._stream)[0]
        shard = next((each for each in shards.values() if each.name == key and not each.gone), None)
        if shard is None or self._is_another_stream(shard, state):
            if shard:
                lost = max(MessageMark.of(shard).added, self._added) - MessageMark.of(shard).counted
                survey.changed.append(replace(self._with_loss(shard, lost), gone=time.time()))
            id = blake2b(_encode([key, state.origin, sorted(shards)]), digest_size=8).hexdigest()
            # What was trimmed before the job first looked is no loss.
            mark = MessageMark(0, state.origin, 0 if shard else state.added - state.length, state.added)
            shard = mark.on(Shard(id, key, time.time(), layout=LAYOUT))
            survey.changed.append(shard)
        self._added = state.added
        self._ends = {shard.id: min(state.end, _position_at(self._window[1])) if self._window else state.end}

    def _count(self, shard: Shard, start: int, limit: int, wanted: int) -> _Counted | None:
        """Let Redis count the entries of about `wanted` bytes. Ids do not tell how many entries lie between them."""
        end, count, size = start, 0, 0
        while end < limit and size < wanted:
            reply = _run(self._stream, end, limit, min(wanted - size, _COUNTED_BYTES), counts_only=True)
            if reply is None or self._is_another_stream(shard, reply.state):
                self._next_look = 0
                return None
            more, more_bytes, last = reply.found
            after = limit if reply.is_complete else _position(self._stream, last.decode()) + 1
            shard = self._update_count(shard, reply.state, end, after, more)
            end, count, size = after, count + more, size + more_bytes
        return _Counted(shard, end, count, size)

    def _counted_cut(self, start: int, counted: _Counted) -> Cut:
        self._note_sizes(counted.size, counted.entries)
        reference = _Reference(MessageMark.of(counted.shard), counted.entries)
        return self._referring_cut(counted.shard, start, counted.end, counted.size, reference)

    def _is_another_stream(self, shard: Shard, state: _State) -> bool:
        return _was_recreated(MessageMark.of(shard), shard.cursors.get(LIVE, 0), state, self._added)

    def _update_count(self, shard: Shard, state: _State, start: int, end: int, count: int) -> Shard:
        """Update the count of entries, and note those that were deleted unread.

        Redis counts the entries ever added but does not say which were deleted, so a loss can only be computed while
        reading at either end of the stream.
        """
        if not self._is_live:
            return shard
        before = MessageMark.of(shard).counted
        counted = before + count
        if end >= state.end:
            counted = state.added
        elif start <= state.first:
            counted = state.added - state.length + count
        shard = self._with_loss(shard, counted - count - before)
        return replace(MessageMark.of(shard), origin=state.origin, counted=counted, added=state.added).on(shard)


def _was_recreated(mark: MessageMark, cursor: int, state: _State, added: int) -> bool:
    """Whether the stream has been deleted and created again. A server that only lost its last writes has the same
    stream.
    """
    if state.origin == mark.origin and state.length:
        return False
    has_shrunk = state.added < max(mark.added, added)
    if state.first >= _EARLIEST_CLOCK:
        return has_shrunk and state.first >= cursor
    return has_shrunk or (bool(state.length) and state.first <= int(mark.origin.partition(":")[0] or -1))


def _read(stream: Stream, start: int = 0, end: int = 1, size: int = 0) -> tuple[_State, bool, Messages]:
    """Return the stream's state, whether the entries reach `end`, and the entries."""
    if (reply := _run(stream, start, end, size)) is None:
        raise stream.failure("Missing store", "there is no such key")
    try:
        entries = _decode_entries(reply.found)
    except ValueError:
        entries = json.loads(reply.found.decode(errors="surrogateescape"))
    return reply.state, reply.is_complete, _messages_of(stream, entries)


def _run(stream: Stream, start: int, end: int, size: int, *, counts_only: bool = False) -> _Reply | None:
    """Return None if the stream does not exist."""
    if (reply := stream.run("read_stream", _id(start), _id(end - 1), size, _PAGE_ENTRIES, int(counts_only))) is None:
        return None
    added, length, last, first, digest, complete, found = reply
    after = _position(stream, last.decode()) + 1
    begins = _position(stream, first.decode()) if first else after
    state = _State(added, length, after, begins, f"{begins}:{digest.decode()}" if first else "")
    return _Reply(state, bool(complete), found)


def _messages_of(stream: Stream, entries: _Entries) -> Messages:
    positions = [_position(stream, id) for id, _ in entries]
    events = [dict(zip(fields[::2], fields[1::2], strict=True)) for _, fields in entries]
    try:
        values = _encode_lines(events).split(b"\n")[:-1]
    except UnicodeError:
        values = list(map(encode_keeping_bad_bytes, events))
    return Messages(positions, [each // _PER_MILLISECOND for each in positions], values)


def _position(stream: Stream, id: str) -> int:
    milliseconds, sequence = map(int, id.split("-"))
    position = milliseconds * _PER_MILLISECOND + sequence
    if sequence >= _PER_MILLISECOND or position >= _LAST_POSITION:
        advice = "ids must be Unix milliseconds or less, with a sequence number below one million"
        raise stream.failure("Unavailable", f"the entry {id} cannot be read: {advice}")
    return position


def _position_at(milliseconds: int) -> int:
    return min(milliseconds * _PER_MILLISECOND, _LAST_POSITION)


def _id(position: int) -> str:
    return "{}-{}".format(*divmod(position, _PER_MILLISECOND))

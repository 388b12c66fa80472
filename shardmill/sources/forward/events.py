"""Turns forward requests into events, each as a JSON object. It runs in workers."""

import json
import struct
from collections.abc import Iterator
from typing import Any

import msgpack
from msgspec import Raw

from shardmill.sources.forward.framing import bytes_in, is_array, parts_of
from shardmill.sources.listening.records import malformed
from shardmill.sources.listening.reports import Refused

_LONGEST_TAG = 1024
_EVENT_TIME = struct.Struct(">II")
_GROUP_MARKERS = (2**32 - 1, 2**32 - 2)
"""The seconds of the entries that Fluent Bit puts around a group of records. They are not events."""
_INVALID = (ValueError, TypeError, OverflowError, RecursionError, struct.error, msgpack.OutOfData, Refused)


def _extension(code: int, data: bytes) -> object:
    """Type 0 is a time, as seconds and nanoseconds."""
    if code:
        raise ValueError
    return _EVENT_TIME.unpack(data)


def _as_text(value: object) -> str:
    """Older senders write text as binary. Invalid bytes stay, and fail the record when it is decoded."""
    if not isinstance(value, bytes):
        raise TypeError
    return value.decode(errors="surrogateescape")


def _with_text_keys(pairs: list[tuple[object, object]]) -> dict[object, object]:
    return {_as_text(key) if isinstance(key, bytes) else key: value for key, value in pairs}


_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"), default=_as_text).encode


def events_in(requests: bytes) -> Iterator[bytes]:
    """Whatever cannot be an event becomes a message that fails alone."""
    for request in _values_in(requests):
        try:
            tag, second, *rest = parts_of(request)
            if (name := bytes_in(tag)) is None or len(name) > _LONGEST_TAG:
                raise ValueError
            entries = _entries(second, rest)
        except _INVALID:
            yield malformed(f"the request is not a tag of at most {_LONGEST_TAG:,} bytes followed by entries", request)
            continue
        text = _as_text(name)
        for entry in entries:
            try:
                yield _event(text, entry)
            except _INVALID:
                yield malformed("the entry is not a time and a record that JSON can hold", entry)


def _entries(second: Raw, rest: list[Raw]) -> Iterator[bytes]:
    if (packed := bytes_in(second)) is not None:
        return _values_in(packed)
    if is_array(second):
        return _values_in(bytes(second), in_array=True)
    record, *_ = rest
    return iter([b"\x92" + second + record])


def _values_in(data: bytes, *, in_array: bool = False) -> Iterator[bytes]:
    """Yield each MessagePack value. From the first fault, all the rest is one last value."""
    unpacker = msgpack.Unpacker(read_size=len(data) + 1, max_buffer_size=0)
    unpacker.feed(data)
    if in_array:
        unpacker.read_array_header()
    while (start := unpacker.tell()) < len(data):
        try:
            unpacker.skip()
        except _INVALID:
            yield data[start:]
            return
        yield data[start : unpacker.tell()]


def _event(tag: str, entry: bytes) -> bytes:
    time, record = msgpack.unpackb(
        entry,
        strict_map_key=False,
        unicode_errors="surrogateescape",
        ext_hook=_extension,
        object_pairs_hook=_with_text_keys,
    )
    seconds, nanoseconds = _time_of(time[0] if isinstance(time, list) and time else time)
    if seconds in _GROUP_MARKERS:
        return b""
    event = {"__time__": str(seconds), "__time_ns_part__": str(nanoseconds), "__tag__": tag, **record}
    return _encode(event).encode(errors="surrogateescape")


def _time_of(time: Any) -> tuple[int, int]:
    """Fluent Bit may put the time into an array, followed by metadata."""
    if isinstance(time, tuple):
        return time
    return int(time // 1), int(time % 1 * 1_000_000) * 1000

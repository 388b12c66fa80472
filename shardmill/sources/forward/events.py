"""Turns forward requests into events, each as a JSON object. It runs in workers."""

import json
import struct
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgpack
import msgspec
from msgspec import Raw
from msgspec.msgpack import Ext

from shardmill.sources.forward.framing import bytes_in, is_array, parts_of
from shardmill.sources.listening.records import malformed
from shardmill.sources.listening.reports import Refused

_LONGEST_TAG = 1024
_EVENT_TIME = struct.Struct(">II")
_GROUP_MARKERS = (2**32 - 1, 2**32 - 2)
"""The seconds of the entries that Fluent Bit puts around a group of records. They are not events."""
_INVALID = (ValueError, TypeError, OverflowError, RecursionError, struct.error, msgpack.OutOfData, Refused)


def _as_text(value: object) -> str:
    """Older senders write text as binary. Invalid bytes stay, and fail the record when it is decoded."""
    if not isinstance(value, bytes):
        raise TypeError
    return value.decode(errors="surrogateescape")


def _as_object(pairs: list[tuple[object, object]]) -> dict[object, object]:
    return {_as_text(key) if isinstance(key, bytes) else key: value for key, value in pairs}


def _values(depth: int) -> Any:
    scalar = str | int | float | bool | None
    return scalar | list[_values(depth - 1)] | dict[str, _values(depth - 1)] if depth else scalar  # type: ignore[misc]


# msgspec is several times faster, but would write binary as base64. So it takes only the records that hold none.
_decode_usual = msgspec.msgpack.Decoder(tuple[Any, dict[str, _values(4)]]).decode  # type: ignore[misc]
_encode_usual: Callable[[object], bytes] = msgspec.json.Encoder().encode
_decode_any = partial(
    msgpack.unpackb, strict_map_key=False, unicode_errors="surrogateescape", object_pairs_hook=_as_object
)
_as_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"), default=_as_text).encode


def _encode_any(event: object) -> bytes:
    return _as_json(event).encode(errors="surrogateescape")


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
        text = name.decode(errors="backslashreplace")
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
    try:
        (time, record), encode = _decode_usual(entry), _encode_usual
    except (ValueError, RecursionError):
        (time, record), encode = _decode_any(entry), _encode_any
    seconds, nanoseconds = _time_of(time)
    if seconds in _GROUP_MARKERS:
        return b""
    return encode({"__time__": str(seconds), "__time_ns_part__": str(nanoseconds), "__tag__": tag, **record})


def _time_of(time: Any) -> tuple[int, int]:
    """Fluent Bit may put the time into an array, followed by metadata."""
    if isinstance(time, list):
        time, *_ = time
    if isinstance(time, Ext | msgpack.ExtType) and time.code == 0:
        return _EVENT_TIME.unpack(time.data)
    return int(time // 1), int(time % 1 * 1_000_000) * 1000

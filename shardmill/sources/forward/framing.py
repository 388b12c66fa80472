"""Finds the requests in a forward stream, and the options that the listener has to act on.

A request is a MessagePack array: a tag, then a time and a record or else many such entries, then perhaps options.
"""

from typing import NamedTuple

import msgpack
import msgspec
from msgspec import Raw

from shardmill.sources.listening.compression import decompressed, too_large
from shardmill.sources.listening.reports import Refused

_NOT_FORWARD = "the data is not of the forward protocol"
_SHORT_ARRAYS = frozenset(range(0x92, 0x97))
_FIRST_BYTES = _SHORT_ARRAYS | {0xC0, 0xDC, 0xDD}
"""A request begins as an array. A nil is a heartbeat."""
_MAP_STARTS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_ARRAY_STARTS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
_BYTES_HEADERS = {**dict.fromkeys(range(0xA0, 0xC0), 1), 0xC4: 2, 0xC5: 3, 0xC6: 5, 0xD9: 2, 0xDA: 3, 0xDB: 5}
"""By the first byte of a string or a binary, the length of its header. Senders put binary data into either."""


class _Options(msgspec.Struct):
    chunk: Raw = Raw()
    compressed: str = "text"


_decode_parts = msgspec.msgpack.Decoder(list[Raw]).decode
_decode_options = msgspec.msgpack.Decoder(_Options).decode


class Request(NamedTuple):
    parts: list[Raw]
    chunk: Raw
    """The id to acknowledge, which is empty if the sender wants no answer."""
    compression: str


def bytes_in(value: Raw) -> bytes | None:
    view = memoryview(value)
    return bytes(view[header:]) if (header := _BYTES_HEADERS.get(view[0])) else None


def is_array(value: Raw) -> bool:
    return memoryview(value)[0] in _ARRAY_STARTS


def parts_of(request: bytes) -> list[Raw]:
    try:
        return _decode_parts(request)
    except (ValueError, RecursionError):
        raise Refused(_NOT_FORWARD) from None


def parse_request(request: bytes) -> Request:
    parts = parts_of(request)
    first = memoryview(parts[1])[0] if len(parts) > 1 else None
    options = parts[2:] if first in _ARRAY_STARTS or first in _BYTES_HEADERS else parts[3:]
    if not (options and memoryview(options[0])[0] in _MAP_STARTS):
        return Request(parts, Raw(), "")
    try:
        found = _decode_options(options[0])
    except (ValueError, RecursionError):
        raise Refused("the request's options are not valid") from None
    is_compressed = first in _BYTES_HEADERS and found.compressed != "text"
    return Request(parts, found.chunk.copy(), found.compressed if is_compressed else "")


def uncompressed(request: Request, max_size: int) -> bytes:
    entries = decompressed(bytes_in(request.parts[1]) or b"", request.compression, max_size)
    return msgspec.msgpack.encode([request.parts[0], entries])


class Framer:
    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._buffer = bytearray()
        self._restart()

    @property
    def held(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> tuple[list[bytes], Refused | None]:
        """Return the requests that are now whole, and why the stream cannot go on after them if it cannot."""
        buffer, requests, start, refused = self._buffer, [], 0, None
        buffer += data
        self._unpacker.feed(data)
        skip, tell = self._unpacker.skip, self._unpacker.tell
        try:
            while start < len(buffer):
                if buffer[start] not in _FIRST_BYTES:
                    raise ValueError
                skip()
                if (end := tell()) - start > self._max_size:
                    refused = too_large(self._max_size)
                    break
                if end - start > 1:
                    requests.append(bytes(memoryview(buffer)[start:end]))
                start = end
        except msgpack.OutOfData:
            refused = too_large(self._max_size) if len(buffer) - start > self._max_size else None
        except ValueError:
            refused = Refused(_NOT_FORWARD)
        if start:
            self._buffer = buffer[start:]
            self._restart()
        return requests, refused

    def _restart(self) -> None:
        """An unpacker never gives back the memory that a large request took."""
        self._unpacker = msgpack.Unpacker(read_size=1 << 10, max_buffer_size=0)
        self._unpacker.feed(self._buffer)

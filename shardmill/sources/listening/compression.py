"""Decompresses a request without ever holding more than the limit."""

import io
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

from shardmill.core.compression import zstd
from shardmill.core.messages import excerpt, size_of
from shardmill.sources.listening.reports import Refused

_GZIP = partial(zlib.decompressobj, wbits=16 + zlib.MAX_WBITS)
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": _GZIP,
    "x-gzip": _GZIP,
    "deflate": zlib.decompressobj,
    "zstd": zstd.ZstdDecompressor,
}
_MOST_STREAMS = 100_000
"""Fluentd joins one compressed stream for each write. Each takes time even if it is empty, and other senders wait."""
_STEP_BYTES = 16 << 10


def too_large(limit: int, when: str = "") -> Refused:
    return Refused(f"the request has more than {size_of(limit)}{when}, which is 'max_size'; send smaller ones", 413)


def decompressed(data: bytes, method: str, limit: int) -> bytes:
    method = method.strip().lower()
    if method in ("", "identity"):
        return data
    if method not in _DECOMPRESSORS:
        raise Refused(f"the compression '{excerpt(method, 20)}' is not known; use gzip, zstd or deflate", 415)
    try:
        return _of_joined_streams(data, _DECOMPRESSORS[method], limit)
    except (EOFError, zlib.error, zstd.ZstdError):
        raise Refused(f"the request is not valid {method}") from None


def _of_joined_streams(data: bytes, make_decompressor: Callable[[], Any], limit: int) -> bytes:
    content, offset = io.BytesIO(), 0
    for _ in range(_MOST_STREAMS):
        if offset == len(data):
            return content.getvalue()
        stream = make_decompressor()
        while not stream.eof:
            if not (step := data[offset : offset + _STEP_BYTES]):
                raise EOFError
            content.write(stream.decompress(step, limit + 1 - content.tell()))
            if content.tell() > limit:
                raise too_large(limit, " when decompressed")
            offset += len(step) - len(stream.unused_data)
    raise Refused(f"the request has {_MOST_STREAMS:,} compressed streams or more; send smaller ones", 413)

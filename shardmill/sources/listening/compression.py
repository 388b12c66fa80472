"""Decompresses a request without ever holding more than the limit."""

import gzip
import io
import zlib

from shardmill.core.compression import zstd
from shardmill.core.messages import excerpt, size_of
from shardmill.sources.listening.reports import Refused


def too_large(limit: int, when: str = "") -> Refused:
    return Refused(f"the request has more than {size_of(limit)}{when}, which is 'max_size'; send smaller ones", 413)


def decompressed(data: bytes, method: str, limit: int) -> bytes:
    try:
        match method.strip().lower():
            case "" | "identity":
                return data
            case "gzip" | "x-gzip":
                content = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
            case "zstd":
                content = zstd.ZstdFile(io.BytesIO(data)).read(limit + 1)
            case "deflate":
                content = (stream := zlib.decompressobj()).decompress(data, limit + 1)
                if len(content) <= limit and (not stream.eof or stream.unused_data):
                    raise EOFError
            case _:
                raise Refused(f"the compression '{excerpt(method, 20)}' is not known; use gzip, zstd or deflate", 415)
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        raise Refused(f"the request is not valid {method.strip().lower()}") from None
    if len(content) > limit:
        raise too_large(limit, " when decompressed")
    return content

"""Compressors: the standard library's zstd module, or its backport before Python 3.14, and gzip."""

import sys
from typing import IO, cast

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["gzip_writer", "zstd"]

_GZIP_LEVEL = 2
"""At this level zlib-ng packs logs about as well as the standard library does at level 3, in half the time."""


def gzip_writer(file: IO[bytes]) -> IO[bytes]:
    """Closing the writer ends the gzip stream and leaves `file` open."""
    from zlib_ng import gzip_ng

    return cast(IO[bytes], gzip_ng.GzipNGFile("", "wb", _GZIP_LEVEL, file, mtime=0))  # type: ignore[no-untyped-call]

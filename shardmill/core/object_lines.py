"""Decoding many JSON Lines with one call, while still refusing any line that is not exactly one value."""

import io
from typing import Any

import pcre2
from msgspec.json import Decoder

_UNUSUAL_BREAK = pcre2.compile(rb"\n(?:(?<!\}\n|\}\r\n)|[^{])")
"""Finds a line break that is not between `}` and `{`. Those two cannot follow each other within one JSON value."""


class ObjectLines:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.first = io.BytesIO(data).readline()
        # Removing the line breaks is twice as fast as `count`.
        self.count = len(data) - len(data.replace(b"\n", b"")) + (not data.endswith(b"\n"))

    def split(self) -> list[bytes]:
        return io.BytesIO(self._data).readlines()

    def decode(self, decoder: Decoder[Any]) -> list[Any]:
        """Return a value for each line, or raise what msgspec raises.

        `decode_lines` alone would also take a blank line, a value on several lines, or two values on one.
        """
        if not _UNUSUAL_BREAK.search(self._data) and len(values := decoder.decode_lines(self._data)) == self.count:
            return values
        return list(map(decoder.decode, self.split()))

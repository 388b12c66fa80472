"""Text whose records run over several lines, such as stack traces."""

import re
from contextlib import suppress
from itertools import accumulate, compress, count, pairwise, repeat

from shardmill.core.regex.syntax import UNKNOWN_SYNTAX, parse
from shardmill.formats.lines import Decoded, Text

SEARCHED_CHARACTERS = 1024
"""The start pattern sees this much of a line, so that a boundary is known without reading a huge line to its end."""
_SEARCHED_BYTES = 4 * SEARCHED_CHARACTERS + 4
_NEEDS_ITS_OWN_LINE = re.compile(r"\$|\\[AZzbB1-9]|\(\?(?!:|P<)|[*+?}]\+")
"""Finds the syntax whose meaning may depend on what lies beyond the line, or on the numbers of groups."""


class Multiline(Text):
    def __init__(self, encoding: str, start: re.Pattern[str]) -> None:
        super().__init__(encoding)
        self._search = start.search
        # A simple anchored pattern can split a whole slice in one call, because it matches at every line start at which
        # it would match line by line.
        is_plain = _is_anchored(start) and not _NEEDS_ITS_OWN_LINE.search(start.pattern)
        self._before_starts = re.compile(rf"\n(?=({start.pattern}))", re.MULTILINE) if is_plain else None

    def first_boundary(self, data: bytes) -> int:
        offset = 0
        while offset := data.find(b"\n", offset) + 1:
            if self._begins_record(data, offset):
                break
        return offset

    def last_boundary(self, data: bytes) -> int:
        offset = len(data) + 1
        while offset := data.rfind(b"\n", 0, offset - 1) + 1:
            if self._begins_record(data, offset):
                break
        return offset

    def decode(self, data: bytes) -> Decoded:
        records = self._records(self._text(data))
        return {"message": list(filter(str.strip, map(str.strip, records, repeat("\n"))))}

    def _records(self, text: str) -> list[str]:
        """Cut the text at the line feed before each start."""
        return self._records_at_once(text) or self._records_by_line(text)

    def _records_by_line(self, text: str) -> list[str]:
        lines = text.split("\n")
        starts = compress(count(1), map(self._search, lines[1:], repeat(0), repeat(SEARCHED_CHARACTERS)))
        return ["\n".join(lines[first:end]) for first, end in pairwise([0, *starts, len(lines)])]

    def _records_at_once(self, text: str) -> list[str] | None:
        """None if the pattern is not plain, or has matched across a line break."""
        if not self._before_starts:
            return None
        parts, step = self._before_starts.split(text), self._before_starts.groups + 1
        starts = parts[1::step]
        is_valid = "\n" not in "".join(starts) and max(map(len, starts), default=0) <= SEARCHED_CHARACTERS
        return parts[::step] if is_valid else None

    def _split(self, data: bytes) -> list[bytes]:
        records = self._records(text := self._text(data, "replace"))
        if len(text) == len(data):  # Each character is then one byte.
            ends = accumulate((len(record) + 1 for record in records), initial=0)
            return [data[start:end] for start, end in pairwise(ends)]
        lines, sizes = super()._split(data), (record.count("\n") + 1 for record in records)
        return [b"".join(lines[first:end]) for first, end in pairwise(accumulate(sizes, initial=0))]

    def _begins_record(self, data: bytes, offset: int) -> bool:
        line, newline, _ = data[offset : offset + _SEARCHED_BYTES].partition(b"\n")
        return (bool(newline) or len(line) == _SEARCHED_BYTES) and self._matches(line)

    def _matches(self, line: bytes) -> bool:
        text = line[:_SEARCHED_BYTES].decode(self.encoding, "replace").removesuffix("\n").removesuffix("\r")
        return self._search(text, 0, SEARCHED_CHARACTERS) is not None


def _is_anchored(pattern: re.Pattern[str]) -> bool:
    """Whether all alternatives begin with `^`. The parser takes a beginning that they share out in front of them."""
    with suppress(*UNKNOWN_SYNTAX):
        operation, argument = parse(pattern)[0]
        return bool(operation.name == "AT" and argument.name == "AT_BEGINNING")
    return False

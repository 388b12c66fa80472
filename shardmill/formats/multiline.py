"""Text whose records run over several lines, such as stack traces."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, compress, count, pairwise, repeat

from shardmill.core.columns import Lines
from shardmill.core.regex.columns import NotByColumn, RecordStarts, long_texts
from shardmill.formats.lines import Decoded, Text, has_blank_line

SEARCHED_CHARACTERS = 1024
"""The start pattern sees this much of a line, so that a boundary is known without reading a huge line to its end."""
_SEARCHED_BYTES = 4 * SEARCHED_CHARACTERS + 4
_record_starts = lru_cache(16)(RecordStarts)


class Multiline(Text):
    def __init__(self, encoding: str, start: re.Pattern[str]) -> None:
        super().__init__(encoding)
        self._start, self._search = start, start.search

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
        text = self._text(data)
        records = self._records(text := text if text.endswith("\n") else f"{text}\n")
        if not isinstance(records, Lines) or has_blank_line(text):
            records = list(filter(str.strip, map(str.strip, records, repeat("\n"))))
        return {"message": records}

    def _records(self, text: str) -> Sequence[str]:
        """Cut the text at the line feed before each start, and at the one that it ends with."""
        with suppress(NotByColumn):
            records = _record_starts(self._start)(text)
            # That has searched the whole of each line, which may give another answer for a long one.
            for line in long_texts(text, "\n", SEARCHED_CHARACTERS):
                is_start = self._search(text[line], 0, SEARCHED_CHARACTERS) is not None
                if line.start and is_start != (records.text[line.start - 1] == records.separator):
                    raise NotByColumn
            return records
        return self._records_by_line(text[:-1])

    def _records_by_line(self, text: str) -> list[str]:
        lines = text.split("\n")
        starts = compress(count(1), map(self._search, lines[1:], repeat(0), repeat(SEARCHED_CHARACTERS)))
        return ["\n".join(lines[first:end]) for first, end in pairwise([0, *starts, len(lines)])]

    def _split(self, data: bytes) -> list[bytes]:
        text = self._text(data, "replace")
        records = self._records(f"{text}\n")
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

"""Finds where a container log may be cut: between two lines, where neither stream is in the middle of a record.

That is decided from the lines near the cut, so the producer reads little of a large piece.
"""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec

from shardmill.batch import MAX_RECORD_BYTES
from shardmill.formats.container_lines import STREAMS, Line, parse_line
from shardmill.formats.cutting import Read, find_cut
from shardmill.formats.lines import Text
from shardmill.formats.multiline import SEARCHED_CHARACTERS

LONGEST_GAP = 1 << 20
"""A record counts as complete once this much of the other stream has followed its last line."""
_LONGEST_HOLD_SECONDS = 60
"""How long an unfinished record, such as a progress bar, may hold back the other stream of a growing log."""
_SEARCHED_BYTES = 4 * SEARCHED_CHARACTERS
_FIRST_BLOCK_BYTES, _LARGEST_BLOCK_BYTES = 4 << 10, 256 << 10
_LINES = Text("utf-8")


class Joining(msgspec.Struct, frozen=True):
    """Which lines of a stream make one record, besides the parts of a line."""

    encoding: str
    start: re.Pattern[str] | None
    flush_after: float

    def begins_record(self, text: bytes) -> bool:
        head = text[:_SEARCHED_BYTES].decode(self.encoding, "replace")
        return not self.start or self.start.search(head, 0, SEARCHED_CHARACTERS) is not None


class _Found(NamedTuple):
    start: int
    end: int
    line: Line


class Cuts(msgspec.Struct, frozen=True):
    joining: Joining
    read: Read
    start: int
    """A known cut. Nothing before it is read."""
    finished: bool
    idle: float

    def last_within(self, wanted: int) -> int:
        """Return the last cut within `wanted` bytes of the start, or else the first after them, or else the start."""
        at = furthest = find_cut(self.read, _LINES, self.start, wanted, finished=self.finished)
        if at == self.start or at - self.start > MAX_RECORD_BYTES or (self.finished and not self.read(at, 1)):
            return at
        while at > self.start:
            stream = next((stream for stream in STREAMS if next(self._rest_of_record(at, stream), at) != at), None)
            if stream is None:
                return at
            at = self._first_line_of_record(at, stream).start
        return self.first_from(furthest) or self.start

    def first_from(self, at: int) -> int | None:
        while True:
            furthest = at
            for end in (end for stream in STREAMS for end in self._rest_of_record(at, stream)):
                if end is None:
                    return None
                if furthest - self.start <= MAX_RECORD_BYTES < end - self.start and self._has_both_streams(furthest):
                    return furthest  # Otherwise the other stream's records would fail as part of an oversize one.
                furthest = max(furthest, end)
            if furthest == at:
                return at
            at = furthest

    def _has_both_streams(self, at: int) -> bool:
        return all(next(self._lines_before(at, stream), None) for stream in STREAMS)

    def _rest_of_record(self, at: int, stream: str) -> Iterator[int | None]:
        """Yield the ends of the lines after `at` that go on with the stream's record, and None if more may come."""
        last, joining = next(self._lines_before(at, stream), None), self.joining
        if last is None or not (last.line.is_partial or joining.start):
            return
        unjudged: bytes | None = None  # The first parts of a line that may begin the next record.
        for found in self._lines_after(at, last.end + LONGEST_GAP, stream):
            if unjudged is not None or not last.line.is_partial:
                unjudged = (unjudged or b"") + found.line.text
            last = found
            if unjudged is not None:
                if found.line.is_partial and len(unjudged) < _SEARCHED_BYTES:
                    continue
                if joining.begins_record(unjudged):
                    return
                unjudged = None
            yield found.end
            if not (found.line.is_partial or joining.start):
                return
        if self._may_go_on(last):
            yield None
        elif unjudged is not None and not joining.begins_record(unjudged):
            yield last.end

    def _may_go_on(self, last: _Found) -> bool:
        """Whether to wait for more of a stream's last record. In a busy log, the other stream's times are the clock."""
        if self.finished or self.read(last.end + LONGEST_GAP, 1):
            return False
        end = find_cut(self.read, _LINES, last.end, LONGEST_GAP, finished=False)
        idle = 0 if self.read(end, 1) else self.idle
        other = next(self._lines_before(end, STREAMS[last.line.stream == STREAMS[0]]), last)
        newest = max(last, other).line
        if not last.line.is_partial and _seconds_between(last.line, newest) + idle >= self.joining.flush_after:
            return False
        first = self._first_line_of_record(last.end, last.line.stream)
        holds_other = other is not last and other.start > first.start
        return not (holds_other and _seconds_between(first.line, newest) + idle >= _LONGEST_HOLD_SECONDS)

    def _first_line_of_record(self, at: int, stream: str) -> _Found:
        """Go back from `at` to the start of the stream's record, or only of its line if that is not whole by `at`."""
        lines = self._lines_before(at, stream)
        first = next(lines)
        text, is_whole = first.line.text, not first.line.is_partial
        for found in lines:
            if not found.line.is_partial:
                if not is_whole or self.joining.begins_record(text):
                    break
                text = b""
            first, text = found, found.line.text + text[:_SEARCHED_BYTES]
        return first

    def _lines_before(self, at: int, stream: str) -> Iterator[_Found]:
        """Yield the stream's lines from `at` backwards, up to the first gap that is too long."""
        size, reach, name = _FIRST_BLOCK_BYTES, at - LONGEST_GAP, stream.encode()
        while at > max(self.start, reach):
            offset = max(self.start, at - size)
            block = self.read(offset, at - offset)
            first, end = 0 if offset == self.start else block.find(b"\n", 0, -1) + 1, len(block)
            if not first and offset > self.start:  # The block is within one line.
                if size > MAX_RECORD_BYTES:
                    return
                size *= 4
                continue
            while (hit := block.rfind(name, first, end)) >= 0:
                found, end = self._line_around(block, hit, offset, stream)
                if found and found.end <= reach:
                    return
                if found:
                    yield found
                    reach = found.start - LONGEST_GAP
            at, size = offset + first, min(_LARGEST_BLOCK_BYTES, 4 * size)

    def _lines_after(self, at: int, reach: int, stream: str) -> Iterator[_Found]:
        """Yield the stream's whole lines from `at` on, if the first begins before `reach`."""
        size, name = _FIRST_BLOCK_BYTES, stream.encode()
        while at < reach and (end := find_cut(self.read, _LINES, at, size, finished=self.finished)) > at:
            block, place = self.read(at, end - at) if end - at <= MAX_RECORD_BYTES else b"", 0
            while (hit := block.find(name, place)) >= 0:
                found, place = self._line_around(block, hit, at, stream)[0], block.find(b"\n", hit) + 1 or len(block)
                if found and found.start >= reach:
                    return
                if found:
                    yield found
                    reach = found.end + LONGEST_GAP
            at, size = end, min(_LARGEST_BLOCK_BYTES, 4 * size)

    def _line_around(self, block: bytes, place: int, offset: int, stream: str) -> tuple[_Found | None, int]:
        """Return the line around a place in a block if it is of the stream, and where it begins in the block."""
        start, end = block.rfind(b"\n", 0, place) + 1, block.find(b"\n", place) + 1 or len(block)
        line = parse_line(block[start:end], self.joining.encoding)
        return _Found(offset + start, offset + end, line) if line and line.stream == stream else None, start


def _seconds_between(earlier: Line, later: Line) -> float:
    """The least time that can lie between two lines, whose times are cut to the second."""
    try:
        return max(0, (datetime.fromisoformat(later.time) - datetime.fromisoformat(earlier.time)).total_seconds() - 1)
    except (ValueError, TypeError):
        return 0

"""Cuts a shard between records, reading as little of it as the format allows."""

import re
from collections.abc import Callable, Iterator, Sequence

from shardmill.batch import MAX_RECORD_BYTES
from shardmill.formats.lines import BadRecord, Text

_LONGEST_EXTENT = MAX_RECORD_BYTES + len(b"\r\n")
_PEEK_BYTES = 16 << 10
_STRIDE = 1 << 20
_NULS_BEFORE_A_LINE = re.compile(rb"\0(?:(?<![^\n]\0)|\0{31})\0*")
"""Matches any NULs at the start of a line, and 32 or more within one. A crash leaves such a run after a cut-off line.
"""

Read = Callable[[int, int], bytes]
"""A function of an offset and a length that returns those bytes. It returns fewer only at the end of the content."""


class SelfCutting(Text):
    """A format whose boundaries cannot be told from a line alone, and which reads what it needs to find them."""

    def find_cut(self, read: Read, start: int, wanted: int, *, finished: bool, idle: float = 0) -> int:
        """As the function of that name. `idle` is for how many seconds the shard has not grown."""
        raise NotImplementedError

    def next_piece(
        self, read: Read, start: int, wanted: int, *, finished: bool, idle: float, stop: int | None
    ) -> tuple[int, int]:
        """Return the bounds of the next piece of a shard, or raise ValueError if the shard is damaged there.

        `stop` is a known cut at which `read` ends.
        """
        return start, self.find_cut(read, start, wanted, finished=finished, idle=idle)

    def as_json_lines(self, data: bytes) -> bytes | None:
        """See `Source.json_lines`."""
        return None

    def locate(self, data: bytes, known_count: int) -> tuple[list[int], list[bytes]]:
        found = dict(self.records(data))
        return list(found), list(found.values())

    def sift(self, data: bytes) -> tuple[bytes, list[BadRecord]]:
        return self.sift_thoroughly(data)


def find_cut(read: Read, form: Text, start: int, wanted: int, *, finished: bool) -> int:
    """Return where a piece that begins at `start` should end: within `wanted` bytes, or else after one long record.

    Unless the shard is `finished`, a last record that may still grow is left out. The result depends only on the
    content.
    """
    if isinstance(form, SelfCutting):
        return form.find_cut(read, start, wanted, finished=finished)
    if finished and not read(start + wanted, 1):
        return start + _available(read, start, wanted)
    if not form.needs_record_start and wanted > _PEEK_BYTES:
        near_end = start + wanted - _PEEK_BYTES
        if boundary := form.last_boundary(read(near_end, _PEEK_BYTES)):
            return near_end + boundary
    if boundary := form.last_boundary(read(start, wanted)):
        return start + boundary
    return _end_of_record(read, form, start, finished)


def is_oversize(read: Read, start: int, end: int) -> bool:
    """Whether a piece from `find_cut` is a single record over the limit."""
    if MAX_RECORD_BYTES < end - start <= _LONGEST_EXTENT:
        return bool(read(start + MAX_RECORD_BYTES, end - start - MAX_RECORD_BYTES).strip(b"\r\n"))
    return end - start > _LONGEST_EXTENT


def chunks(read: Read, start: int, end: int) -> Iterator[bytes]:
    for offset in range(start, end, _STRIDE):
        yield read(offset, min(_STRIDE, end - offset))


def chunks_to_end(read: Read, offset: int) -> Iterator[bytes]:
    while chunk := read(offset, _STRIDE):
        yield chunk
        offset += len(chunk)


def concatenated(parts: Sequence[tuple[Read, int]]) -> Read:
    """Read the given number of bytes of each content, one after another."""

    def read(offset: int, length: int) -> bytes:
        found = []
        for read_part, size in parts:
            if offset < size and offset + length > 0:
                found.append(read_part(max(0, offset), min(size, offset + length) - max(0, offset)))
            offset -= size
        return b"".join(found)

    return read


def in_memory(data: bytes) -> Read:
    return lambda offset, length: data[offset : offset + length]


def slices(read: Read, form: Text, size: int) -> Iterator[tuple[int, bytes]]:
    """Whole records in runs of about `size` bytes, each run with its offset."""
    start = 0
    while data := read(start, size):
        if len(data) == size and isinstance(form, SelfCutting):
            data = read(start, form.find_cut(read, start, size, finished=True) - start)
        elif len(data) == size:
            length = form.last_boundary(data)
            data = data[:length] or read(start, _end_of_record(read, form, start, finished=True) - start)
        for offset, part in between_nuls(form, data):
            yield start + offset, part
        start += len(data)


def between_nuls(form: Text, data: bytes) -> Iterator[tuple[int, bytes]]:
    """Split whole records around the NULs that copytruncate and crashes leave in a file, each part with its offset."""
    start = 0
    if b"\0" in data and not form.keeps_nuls:
        for found in _NULS_BEFORE_A_LINE.finditer(data):
            if found.start() > start:
                yield start, data[start : found.start()]
            start = found.end()
    if start < len(data):
        yield start, data[start:]


def after_nuls(read: Read, offset: int) -> int:
    """The first offset from this one that holds no NUL. After copytruncate that may be gigabytes further."""
    size = 1
    while (chunk := read(offset, size)).startswith(b"\0"):
        offset += len(chunk) if chunk == bytes(len(chunk)) else len(chunk) - len(chunk.lstrip(b"\0"))
        size = min(_STRIDE, size * 1024)
    return offset


def _available(read: Read, start: int, most: int) -> int:
    total = 0
    for chunk in chunks(read, start, start + most):
        total += len(chunk)
        if len(chunk) < _STRIDE:
            break
    return total


def _end_of_record(read: Read, form: Text, start: int, finished: bool) -> int:
    if form.needs_record_start:
        for reach in (_PEEK_BYTES, _STRIDE, _LONGEST_EXTENT):
            data = read(start, reach)
            if boundary := form.first_boundary(data):
                return start + boundary
            if len(data) < reach:
                break
        if len(data) < _LONGEST_EXTENT:
            return start + len(next(form.records(data), (0, data))[1]) if finished else start
        # A quote that is never closed makes only its own line fail, so look for the end of that line.
        form = Text(form.encoding)
    offset, reach = start, _PEEK_BYTES
    while True:
        data = read(offset, reach)
        if boundary := form.first_boundary(data):
            return offset + boundary
        if len(data) < reach:
            return offset + len(data) if finished else start
        # Step back to the last line break if there is room, as the line after it has not been judged yet.
        last_break = data.rfind(b"\n")
        offset += last_break if last_break > 0 else len(data)
        reach = _STRIDE

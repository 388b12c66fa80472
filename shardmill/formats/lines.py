"""Formats whose records are lines: plain text and JSON Lines."""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, compress, count, pairwise, repeat
from operator import length_hint, not_
from typing import NamedTuple

import msgspec
import pcre2

from shardmill.core.columns import Lines
from shardmill.core.events import Event, encode_lines, parse_event
from shardmill.core.lenient_json import adjoining_objects

Columns = dict[str, Sequence[str]]
Decoded = Columns | list[Event]
# PCRE2 scans a slice three to six times as fast as `re` or `bytes.replace`.
_BETWEEN_OBJECTS = pcre2.compile(rb"\}[ \t\r]*+\{")
_CRLF = pcre2.compile(rb"\r\n")
_BLANK_LINE = pcre2.compile("\n[\\h\v\f\r\x1c-\x1f\x85\u2028\u2029]*+\n")
"""The class has all that `str.strip` removes, apart from the line feed."""
_skim_object = msgspec.json.Decoder(msgspec.defstruct("AnyObject", [], gc=False)).decode


class BadRecord(NamedTuple):
    offset: int
    record: bytes
    reason: str


class Text:
    """One record a line, which goes into `message`. The other formats refine this one."""

    needs_record_start = False
    """Whether boundaries can only be found in data that begins with a record."""
    keeps_nuls = False
    """Whether NULs at the start of a record are part of it, as they are in a message."""

    def __init__(self, encoding: str) -> None:
        self.encoding = encoding

    def first_boundary(self, data: bytes) -> int:
        """Return the first offset after 0 at which a record certainly begins, or 0 if there is none."""
        return data.find(b"\n") + 1

    def last_boundary(self, data: bytes) -> int:
        """Return the last offset at which a record certainly begins, or 0 if there is none."""
        return data.rfind(b"\n") + 1

    def decode(self, data: bytes) -> Decoded:
        """The fields of what `records` finds, in the same order. Raises ValueError if any record is bad."""
        return {"message": self._filled_lines(data)}

    def records(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Each record with its offset and its line ending."""
        offset = 0
        for record in self._split(data):
            if not self._is_blank(record.decode(self.encoding, "replace")):
                yield offset, record
            offset += len(record)

    def locate(self, data: bytes, known_count: int) -> tuple[list[int], list[bytes]]:
        """The offsets and the records of `records`. Their number usually shows that none is blank."""
        parts = list(filter(None, self._split(data)))
        if len(parts) == known_count:
            return list(accumulate(map(len, parts), initial=0))[:-1], parts
        found = dict(self.records(data))
        return list(found), list(found.values())

    def sift(self, data: bytes) -> tuple[bytes, list[BadRecord]]:
        """Take out the bad records that a quick test finds, and return the rest of the data and those."""
        parts, kept, end = self._split(data), [], 0
        bad: list[BadRecord] = []
        offsets = list(accumulate(map(len, parts), initial=0))
        for index in sorted(set(self._doubtful(parts))):
            kept.append(data[end : offsets[index]])
            end = offsets[index + 1]
            if not self._is_blank(parts[index].decode(self.encoding, "replace")):
                kept.append(self._unless_bad(offsets[index], parts[index], bad))
        return b"".join([*kept, data[end:]]), bad

    def sift_thoroughly(self, data: bytes) -> tuple[bytes, list[BadRecord]]:
        """Like `sift`, but decode each record on its own, which finds all that are bad."""
        bad: list[BadRecord] = []
        return b"".join(self._unless_bad(offset, record, bad) for offset, record in self.records(data)), bad

    def _unless_bad(self, offset: int, record: bytes, bad: list[BadRecord]) -> bytes:
        try:
            return self._checked(record)
        except UnicodeError:
            reason = f"the record is not valid {self.encoding.upper()}; if the whole file is not, set 'encoding'"
        except ValueError as error:
            reason = str(error)
        bad.append(BadRecord(offset, record, reason))
        return b""

    def _doubtful(self, parts: list[bytes]) -> Iterable[int]:
        """The indexes of the parts that a quick test finds fault with."""
        if self.encoding == "utf-8" and b"".join(parts).isascii():
            return ()
        return _failing(bytes.decode if self.encoding == "utf-8" else partial(str, encoding=self.encoding), parts)

    def _checked(self, record: bytes) -> bytes:
        """Return a record that decodes to the same fields, or raise ValueError."""
        self.decode(record)
        return record

    def _split(self, data: bytes) -> list[bytes]:
        """Cut all of the data into records and blank parts."""
        return io.BytesIO(data).readlines()

    def _is_blank(self, record: str) -> bool:
        return not record.strip()

    def _filled_lines(self, data: bytes) -> Sequence[str]:
        data = _with_line_feeds(data if data.endswith(b"\n") else data + b"\n")
        text = data.decode(self.encoding)
        if self.encoding == "utf-8" and not has_blank_line(text):
            return Lines(text, len(data) - len(data.replace(b"\n", b"")))  # This is twice as fast as `count`.
        return list(filter(str.strip, text.split("\n")))

    def _text(self, data: bytes, errors: str = "strict") -> str:
        return _with_line_feeds(data).decode(self.encoding, errors).removesuffix("\r")


class JsonLines(Text):
    """Each object is a record, also where a writer has left out the line break between two of them."""

    def decode(self, data: bytes) -> Decoded:
        events = []
        for line in self._filled_lines(data):
            try:
                events.append(parse_event(line))
            except ValueError:
                if len(objects := adjoining_objects(line)) == 1:
                    raise
                events += map(parse_event, objects)
        return events

    def _doubtful(self, parts: list[bytes]) -> Iterable[int]:
        """All parts other than a line with exactly one valid object."""
        yield from other_than_objects(parts)
        yield from compress(count(), map(not_, map(bytes.endswith, parts, repeat(b"\n"))))
        yield from super()._doubtful(parts)

    def _checked(self, record: bytes) -> bytes:
        """A repaired record is written as strict JSON, so that it does not take its slice off the fast path."""
        events = self.decode(record)
        return encode_lines(list(events)) if self.encoding == "utf-8" else record

    def _split(self, data: bytes) -> list[bytes]:
        lines = super()._split(data)
        return [record for line in lines for record in self._objects(line)] if _BETWEEN_OBJECTS.search(data) else lines

    def _objects(self, line: bytes) -> list[bytes]:
        """A line that holds anything besides whole objects stays one record, so that it fails whole."""
        if not _BETWEEN_OBJECTS.search(line):
            return [line]
        try:
            objects = adjoining_objects(line.decode(self.encoding))
            for text in objects:
                parse_event(text)
        except ValueError:
            return [line]
        starts = accumulate((len(text.encode(self.encoding)) for text in objects[:-1]), initial=0)
        return [line[start:end] for start, end in pairwise([*starts, len(line)])]


def other_than_objects(parts: list[bytes]) -> Iterator[int]:
    """The index of each part that is not strictly one JSON object."""
    return _failing(_skim_object, parts)


def has_blank_line(text: str) -> bool:
    """The text must end with a line feed."""
    return not text[: text.index("\n")].strip() or bool(_BLANK_LINE.search(text))


def _with_line_feeds(data: bytes) -> bytes:
    return bytes(_CRLF.sub(b"\n", data)) if b"\r" in data else data


def _failing(function: Callable[[bytes], object], parts: list[bytes]) -> Iterator[int]:
    """The index of each part that the function raises an error for. The other parts cost no step of the interpreter."""
    rest = iter(parts)
    while length_hint(rest):
        try:
            deque(map(function, rest), maxlen=0)
        except (ValueError, msgspec.DecodeError, RecursionError):
            yield len(parts) - length_hint(rest) - 1

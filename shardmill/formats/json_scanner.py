"""Moves through JSON of any length in bounded memory. It follows brackets and strings, and checks nothing else."""

import re
from contextlib import suppress

import pcre2

from shardmill.formats.cutting import Read

_CHUNK_BYTES = 256 << 10
_DEEPEST = 100_000
_LONGEST_KEY = 4 << 10
_SPACE = re.compile(rb"[ \t\r\n\0]*")
"""NULs count as space, since copytruncate and crashes leave them between documents."""
_WORD = re.compile(rb'[^ \t\r\n,:"\[\]{}]*')
_STRING_BODY = rb'[^"\\]*+(?:\\.[^"\\]*+)*+'


def _compiled(pattern: bytes) -> pcre2.Pattern:
    """The pattern is anchored by `\\G` and used with `search`, because `match` does not run the compiled code."""
    return pcre2.compile(rb"\G" + pattern, pcre2.DOTALL)


def _flat(brackets: bytes) -> bytes:
    return rb'[^"\%c\%c]++|"%b"' % (*brackets, _STRING_BODY)


def _nested(brackets: bytes) -> bytes:
    return rb"(\%c(?:%b|(?1))*+\%c)" % (brackets[0], _flat(brackets), brackets[1])


_IN_STRING = _compiled(_STRING_BODY)
_UP_TO_BRACKET = {pair[:1]: _compiled(rb"(?:%b)*+" % _flat(pair)) for pair in (b"{}", b"[]")}
_UP_TO_UNMATCHED = {pair[:1]: _compiled(rb"(?:%b|%b)*+" % (_flat(pair), _nested(pair))) for pair in (b"{}", b"[]")}
_ELEMENTS = _compiled(rb"(?:\s*+,\s*+%b(?=\s*+[,\]]))*+" % _nested(b"{}"))
_DOCUMENTS = _compiled(rb"(?:\s*+%b)*+" % _nested(b"{}"))


class CutOff(ValueError):
    def __init__(self) -> None:
        super().__init__("the JSON is cut off")


class JsonScanner:
    def __init__(self, read: Read, offset: int) -> None:
        self._read, self.offset = read, offset
        self._chunk, self._chunk_from = b"", offset

    def peek(self) -> bytes:
        """Move past white space and return the next byte, or none at the end."""
        self._skip_all(_SPACE)
        at = self._place()
        return self._chunk[at : at + 1]

    def take(self, expected: bytes) -> bytes:
        """Move past the next byte, which must be one of `expected`, and return it."""
        found = self.expect(expected)
        self.offset += 1
        return found

    def expect(self, expected: bytes) -> bytes:
        if not (found := self.peek()):
            raise CutOff
        if found not in expected:
            raise self.unexpected(" or ".join(f"'{each:c}'" for each in expected))
        return found

    def unexpected(self, expected: str) -> ValueError:
        found = self._read(self.offset, 20).decode(errors="replace")
        return ValueError(f"it is not valid JSON at offset {self.offset:,}: expected {expected}, found {found!r}")

    def take_key(self) -> bytes:
        """Move past a member's name and colon. Return the name as it is written, in its quotes."""
        self.expect(b'"')
        start = self.offset
        self.skip_value()
        at, length = start - self._chunk_from, min(_LONGEST_KEY, self.offset - start)
        key = self._chunk[at : at + length] if at >= 0 else self._read(start, length)
        self.take(b":")
        return key

    def skip_value(self) -> None:
        first, start = self.peek(), self.offset
        if not first:
            raise CutOff
        if first == b'"':
            self._skip_string()
        elif first in b"{[":
            self._skip_container(first)
        else:
            self._skip_all(_WORD)
            if self.offset == start:
                raise self.unexpected("a value")

    def skip_objects(self, limit: int, *, in_array: bool) -> None:
        """From the end of a value, quickly move past objects that follow it and end by `limit`. It may stop early."""
        at = self._place()
        with suppress(pcre2.LibraryError):  # An object is nested too deeply for the pattern.
            self._skip(_ELEMENTS if in_array else _DOCUMENTS, at, max(at, limit - self._chunk_from))

    def _skip_string(self) -> None:
        self.offset += 1
        while True:
            at = self._skip(_IN_STRING, self._place())
            if self._chunk[at : at + 1] == b'"':
                self.offset += 1
                return
            # The chunk has ended, perhaps within an escape.
            self._load()
            if self._chunk in (b"", b"\\"):
                raise CutOff

    def _skip_container(self, opening: bytes) -> None:
        self.offset, depth, pattern = self.offset + 1, 1, _UP_TO_UNMATCHED[opening]
        while depth:
            at = self._place()
            if not self._chunk:
                raise CutOff
            try:
                at = self._skip(pattern, at)
            except pcre2.LibraryError:
                pattern = _UP_TO_BRACKET[opening]
                continue
            if (found := self._chunk[at : at + 1]) == b'"':
                self._skip_string()
            elif found:
                self.offset, depth = self.offset + 1, depth + (1 if found == opening else -1)
            if depth > _DEEPEST:
                raise ValueError(f"its JSON is nested more than {_DEEPEST:,} levels deep at offset {self.offset:,}")

    def _skip_all(self, run: re.Pattern[bytes]) -> None:
        while self._skip(run, self._place()) == len(self._chunk) > 0:
            pass

    def _skip(self, pattern: re.Pattern[bytes] | pcre2.Pattern, at: int, end: int = _CHUNK_BYTES) -> int:
        """Move past what a pattern that cannot fail matches in the chunk, and return the new place in the chunk."""
        found = pattern.search(self._chunk, at, end)
        assert found
        self.offset = self._chunk_from + found.end()
        return self.offset - self._chunk_from

    def _place(self) -> int:
        if not 0 <= self.offset - self._chunk_from < len(self._chunk):
            self._load()
        return self.offset - self._chunk_from

    def _load(self) -> None:
        self._chunk, self._chunk_from = self._read(self.offset, _CHUNK_BYTES), self.offset

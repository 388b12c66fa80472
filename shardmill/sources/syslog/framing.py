"""Finds the messages in a TCP stream by the two framings of RFC 6587, which a sender may mix.

A frame either begins with its length and a space, or ends with a line feed or a NUL. Frames of the second kind are
passed on in runs, with no work for each.
"""

import hmac
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import pcre2

from shardmill.core.messages import size_of
from shardmill.sources.listening.records import malformed
from shardmill.sources.listening.reports import Refused
from shardmill.sources.listening.segments import Body

_LENGTH = rb"([1-9]\d{0,9}+) "
_ENDING = re.compile(rb"[\n\0]")


@cache
def _searcher(pattern: bytes) -> Callable[[bytes, int], Any]:
    """This search passes over every byte that is received, which PCRE2 does several times as fast as `re`."""
    search: Callable[[bytes, int], Any] = pcre2.compile(pattern).search
    return search


def whole_message(frame: bytes, max_size: int, token: bytes, fault: str = "") -> bytes:
    """Return what to store for a frame or datagram. Syslog has no login, so a token and a space come before each."""
    if len(frame) > max_size:
        frame = frame[:max_size]
        fault = f"the message is longer than {size_of(max_size)}, which is 'max_size'; its end was left out"
    if token:
        if not hmac.compare_digest(frame[: len(token) + 1], token + b" "):
            raise Refused("the message does not begin with the token and a space")
        frame = frame[len(token) + 1 :]
    return malformed(fault, frame) if fault else frame


class Framer:
    def __init__(self, max_size: int, token: bytes = b"") -> None:
        self._max_size, self._token = max_size, token
        self._buffer = bytearray()
        self._bodies: list[Body] = []
        self._skipping = 0
        """How much is left of a frame that is too long, or -1 if its ending has to be found."""
        self._needed = 0
        """The length that the buffer must reach for a frame whose length is known."""
        self._has_counted = False
        # A line may begin with a number too, so a connection's first length counts only if a message visibly follows.
        self._expect_length(_LENGTH + b"(?=%b)" % (re.escape(token) if token else b"<"))

    @property
    def held(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> None:
        """Raise `Refused` at a message without the token. `take` still gives those before it."""
        data = self._after_skipping(data) if self._skipping else data
        size = self.held + len(data)
        is_long_line = self.held > 1 << 10 and not self._needed
        if size < self._needed or (is_long_line and size <= self._max_size and not _ENDING.search(data)):
            self._buffer += data
            return
        stream = b"".join((self._buffer, data))
        self._needed, self._buffer = 0, bytearray()
        self._buffer += stream[self._cut(stream) :]

    def finish(self, *, is_complete: bool) -> None:
        """The stream is over. If the sender itself has ended it, its last line needs no ending."""
        rest, self._buffer = bytes(self._buffer), bytearray()
        if counted := self._match_length(rest):
            self._add_message(
                rest[counted.end() :], f"the connection ended within a message of {int(counted[1])} bytes"
            )
        elif is_complete:
            self._add_lines(rest)
        elif rest:
            self._add_message(rest, "the listener stopped within this message")

    def take(self) -> list[Body]:
        """Return what has been found: runs of lines, and lists of messages."""
        bodies, self._bodies = self._bodies, []
        return bodies

    def _expect_length(self, pattern: bytes) -> None:
        self._match_length = re.compile(pattern).match
        self._find_length = {False: _searcher(rb"\n" + pattern), True: _searcher(rb"[\n\x00]" + pattern)}

    def _after_skipping(self, data: bytes) -> bytes:
        if self._skipping > 0:
            data, self._skipping = data[self._skipping :], max(0, self._skipping - len(data))
            return data
        self._skipping = 0 if (ending := _ENDING.search(data)) else -1
        return data[ending.end() :] if ending else b""

    def _cut(self, stream: bytes) -> int:
        """Pass on the whole frames, and return where the rest begins."""
        at, has_nuls = 0, b"\0" in stream
        lines_end = max(stream.rfind(b"\n"), stream.rfind(b"\0") if has_nuls else -1) + 1
        while True:
            if self._match_length(stream, at):
                if not self._has_counted:
                    self._has_counted = True
                    self._expect_length(_LENGTH)
                at = self._cut_counted(stream, at)
                if self._needed or self._skipping:
                    return at
            elif at < lines_end:
                end = found.start() + 1 if (found := self._find_length[has_nuls](stream, at)) else lines_end
                self._add_lines(stream[at:end].replace(b"\0", b"\n") if has_nuls else stream[at:end])
                at = end
            elif len(stream) - at > self._max_size:
                self._add_message(stream[at:])
                self._skipping = -1
                return len(stream)
            else:
                return at

    def _cut_counted(self, stream: bytes, at: int) -> int:
        match, messages, size, longest = self._match_length, [], len(stream), self._max_size
        while found := match(stream, at):
            start = found.end()
            end = start + (length := int(found[1]))
            if end > size:
                if size - start <= longest:
                    self._needed = start - at + min(length, longest + 1)
                    break
                self._skipping, end = end - size, size
            messages.append(stream[start:end])
            at = end
        self._add_messages(messages)
        return at

    def _add_lines(self, lines: bytes) -> None:
        if lines.isspace() and len(lines) <= self._max_size:
            return
        if self._token or len(lines) > self._max_size:
            self._add_messages(list(filter(bytes.strip, lines.split(b"\n"))))
        elif lines:
            self._bodies.append(lines)

    def _add_messages(self, messages: list[bytes]) -> None:
        if self._token or max(map(len, messages), default=0) > self._max_size:
            for message in messages:
                self._add_message(message)
        elif messages:
            self._last_list().extend(messages)

    def _add_message(self, frame: bytes, fault: str = "") -> None:
        message = whole_message(frame, self._max_size, self._token, fault)
        self._last_list().append(message)

    def _last_list(self) -> list[bytes]:
        if not (self._bodies and isinstance(last := self._bodies[-1], list)):
            self._bodies.append(last := [])
        return last

"""Messages of a topic or stream as records: each is one line, whatever bytes it holds."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate

import msgspec

from shardmill.batch import Layout, Piece
from shardmill.core.events import Event, parse_event
from shardmill.formats.lines import Decoded, Text, other_than_objects

TIMESTAMP = "__timestamp__"
"""The field in which a source's `time` finds the time that the store has for a message, in Unix milliseconds."""

# Line breaks in a message are escaped with the byte FF. No UTF-8 text has that byte, so an escaped line is never
# mistaken for plain JSON Lines by a fast path.
_ESCAPE = b"\xff"
_ESCAPES = {_ESCAPE: b"\xffe", b"\n": b"\xffn", b"\r": b"\xffr"}
_ORIGINALS = {escaped: original for original, escaped in _ESCAPES.items()}
_ESCAPED = re.compile(rb"\xff[enr]")
_STAMP = b"\xff@"


class Messages(msgspec.Struct, array_like=True):
    """Consecutive messages of one shard, as three parallel lists."""

    positions: list[int] = []
    times: list[int] = []
    values: list[bytes] = []

    def extend(self, more: "Messages") -> None:
        self.positions += more.positions
        self.times += more.times
        self.values += more.values

    def part(self, start: int, end: int | None = None) -> "Messages":
        return Messages(self.positions[start:end], self.times[start:end], self.values[start:end])

    def payload(self) -> bytes:
        """Encode the messages for Redis. If no value needs escaping they are joined as lines, which a worker uses
        directly.
        """
        if any(map(b"".join(self.values).__contains__, _ESCAPES)):
            return msgspec.msgpack.encode(self)
        return msgspec.msgpack.encode((self.positions, self.times, [], b"\n".join([*self.values, b""])))


def payload_of_lines(first: int, times: list[int], lines: bytes) -> bytes:
    """`Messages.payload` for messages at consecutive positions that are lines already, with no carriage return."""
    positions = list(range(first, first + len(times)))
    if _ESCAPE in lines:
        return Messages(positions, times, lines.split(b"\n")[:-1]).payload()
    return msgspec.msgpack.encode((positions, times, [], lines))


class _Payload(msgspec.Struct, array_like=True):
    """An encoded `Messages`. Positions and times are decoded only on demand, since most pieces need neither."""

    positions: msgspec.Raw
    times: msgspec.Raw
    values: list[bytes]
    lines: bytes = b""


class Framed:
    """A block of a piece's messages as lines of text, with a way to find the message that a line came from."""

    def __init__(
        self, piece: Piece, payload: bytes, *, stamped: bool, offset: int = 0, names: Sequence[str] = ()
    ) -> None:
        """`offset` is the length of the lines of the piece's earlier blocks. `names` is `MessageBlock.names`."""
        self.offset, self.names = offset, names
        if piece.layout.sent is not None:
            payload = Messages([piece.start], [piece.layout.sent], [payload.removesuffix(b"\n")]).payload()
        self._payload = msgspec.msgpack.decode(payload, type=_Payload)
        self.data = self._payload.lines
        if stamped or not self.data:
            lines = list(map(_escape, self._messages.values))
            if stamped:
                lines = [b"%b%b%d" % (line, _STAMP, at) for line, at in zip(lines, self._messages.times, strict=True)]
            self.data = b"\n".join([*lines, b""])

    @property
    def count(self) -> int:
        return self.data.count(b"\n")

    @property
    def size(self) -> int:
        """The length of the messages, with one byte more for each."""
        return len(self._payload.lines) or sum(map(len, self._payload.values)) + len(self._payload.values)

    def message_at(self, offset: int) -> tuple[int, bytes, Layout]:
        """The position, record and layout that the dead letter of the line at `offset` needs."""
        place, messages = bisect_right(self._ends, offset - self.offset), self._messages
        layout = Layout(messages=True, sent=messages.times[place])
        return messages.positions[place], messages.values[place] + b"\n", layout

    def name_at(self, offset: int) -> str:
        return self.names[bisect_right(self._ends, offset - self.offset)] if self.names else ""

    def position_after(self, offset: int) -> int | None:
        """The position that follows the lines before `offset`. None if a later line has the same position as the last
        of them, as the logs of one SLS log group do.
        """
        last, positions = bisect_right(self._ends, offset - 1 - self.offset), self._messages.positions
        return None if positions[last + 1 : last + 2] == [positions[last]] else positions[last] + 1

    @cached_property
    def _messages(self) -> Messages:
        payload, decode = self._payload, msgspec.msgpack.decode
        values = payload.values or payload.lines.split(b"\n")[:-1]
        return Messages(decode(payload.positions), decode(payload.times), values)

    @cached_property
    def _ends(self) -> Sequence[int]:
        return list(accumulate(len(line) + 1 for line in self.data.split(b"\n")[:-1]))


class MessageLines(Text):
    """Decodes the lines that `Framed` makes."""

    keeps_nuls = True

    def __init__(self, encoding: str, *, is_json: bool) -> None:
        super().__init__(encoding)
        self._is_json = is_json

    def decode(self, data: bytes) -> Decoded:
        if _ESCAPE not in data:
            texts = self._filled_lines(data)
            return list(map(parse_event, texts)) if self._is_json else {"message": texts}
        events: list[Event] = []
        for line in data.split(b"\n"):
            value, stamp = _unescape(line)
            if (text := value.decode(self.encoding)).strip():
                events.append(parse_event(text) if self._is_json else {"message": text.rstrip("\r\n")})
                if stamp:
                    events[-1][TIMESTAMP] = stamp.decode()
        return events

    def _doubtful(self, parts: list[bytes]) -> Iterable[int]:
        yield from other_than_objects(parts) if self._is_json else ()
        yield from super()._doubtful(parts)

    def _split(self, data: bytes) -> list[bytes]:
        lines = super()._split(data)
        if _ESCAPE not in data:
            return lines
        # A blank message has to look blank, and keep its length.
        is_blank = (self._is_blank(_unescape(line)[0].decode(self.encoding, "replace")) for line in lines)
        return [b" " * len(line) if blank else line for line, blank in zip(lines, is_blank, strict=True)]


def encode_keeping_bad_bytes(fields: object) -> bytes:
    """Return JSON for text that was decoded with `surrogateescape`. Such a record then fails alone, and its dead letter
    has every byte.
    """
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode(errors="surrogateescape")


def _escape(value: bytes) -> bytes:
    for original, escaped in _ESCAPES.items():
        value = value.replace(original, escaped)
    return value


def _unescape(line: bytes) -> tuple[bytes, bytes]:
    value, _, stamp = line.partition(_STAMP)
    return _ESCAPED.sub(lambda found: _ORIGINALS[found[0]], value) if _ESCAPE in value else value, stamp

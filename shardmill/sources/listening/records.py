"""How a listener's messages are cut from what it received, and how one that is malformed becomes a dead letter."""

import time
from collections.abc import Iterable, Iterator

from shardmill.batch import Layout, Piece
from shardmill.formats.lines import Decoded
from shardmill.sources.message_format import TIMESTAMP, Framed, MessageLines, Messages
from shardmill.sources.protocol import Source

_MALFORMED = b"\0malformed: "
_STRETCH_BYTES = 256 << 10


def malformed(reason: str, data: bytes) -> bytes:
    """Return a message that fails with this reason when it is decoded, and whose dead letter keeps the data."""
    return b"%b%b\0%b" % (_MALFORMED, reason.encode(), data)


def kept_in(message: bytes) -> bytes | None:
    """Return the data that was given to `malformed`, or None for any other message."""
    return message[1:].partition(b"\0")[2] if message.startswith(_MALFORMED) else None


class ReceivedLines(MessageLines):
    def __init__(self, source: Source, layout: Layout, *, is_json: bool) -> None:
        super().__init__(source.record_encoding, is_json=is_json)
        self.is_sample = not layout.messages
        """Whether the lines are those of a file that a preview or a test reads in place of the listener."""
        self._needs_stamp = self.is_sample and source.time and source.time.field == TIMESTAMP

    def decode(self, data: bytes) -> Decoded:
        if self.is_sample:
            return self._decode_sample(data)
        if b"\0" in data and (at := (b"\n" + data).find(b"\n" + _MALFORMED)) >= 0:
            raise ValueError(data[at + len(_MALFORMED) :][:300].partition(b"\0")[0].decode(errors="replace"))
        return super().decode(data)

    def _decode_sample(self, data: bytes) -> Decoded:
        """Its lines count as received now."""
        lines = [line for lines in lines_of(data) for line in lines]
        messages = Messages([0] * len(lines), [time.time_ns() // 1_000_000] * len(lines), lines)
        return super().decode(Framed(Piece("", "", 0, 0, 0), messages.payload(), stamped=bool(self._needs_stamp)).data)


def lines_of(text: bytes) -> Iterator[list[bytes]]:
    start = 0
    while start < len(text):
        end = text.find(b"\n", start + _STRETCH_BYTES) + 1 or len(text)
        stretch = text[start:end]
        yield list(filter(None, (stretch.replace(b"\r\n", b"\n") if b"\r" in stretch else stretch).split(b"\n")))
        start = end


def in_lists(messages: Iterable[bytes]) -> Iterator[list[bytes]]:
    found, size = [], 0
    for message in messages:
        found.append(message)
        if (size := size + len(message)) >= _STRETCH_BYTES:
            yield found
            found, size = [], 0
    yield found

"""How a listener's messages are cut from what it received, and how one that is malformed becomes a dead letter."""

from collections.abc import Iterable, Iterator

from shardmill.formats.lines import Decoded
from shardmill.sources.message_format import MessageLines

_MALFORMED = b"\0malformed: "
_STRETCH_BYTES = 256 << 10


def malformed(reason: str, data: bytes) -> bytes:
    """Return a message that fails with this reason when it is decoded, and whose dead letter keeps the data."""
    return b"%b%b\0%b" % (_MALFORMED, reason.encode(), data)


class ReceivedLines(MessageLines):
    def decode(self, data: bytes) -> Decoded:
        if b"\0" in data and (at := (b"\n" + data).find(b"\n" + _MALFORMED)) >= 0:
            raise ValueError(data[at + len(_MALFORMED) :][:300].partition(b"\0")[0].decode(errors="replace"))
        return super().decode(data)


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

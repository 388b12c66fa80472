"""A draft for stores that have nowhere to stage: events wait in a temporary file, and are sent at `publish`."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, filterfalse, islice

from shardmill.core.events import encode_lines
from sinks.protocol import Delivery

CHUNK_BYTES = 1 << 20


class Rejected(Exception):
    """The store took none of what was sent, because of its content or its size. The message is the store's reason."""


@dataclass(frozen=True, slots=True)
class Chunk:
    """Neighbouring events of a batch."""

    lines: list[bytes]
    """Each event's JSON, with a line break."""
    ordinals: list[int]
    """Each event's place in the batch, for `Delivery.event_id`."""

    def part(self, start: int, end: int | None = None) -> "Chunk":
        return Chunk(self.lines[start:end], self.ordinals[start:end])

    def key(self, delivery: Delivery) -> str:
        """Names exactly these events, in every attempt."""
        return _key(delivery, self.ordinals)


def _key(delivery: Delivery, ordinals: Sequence[int]) -> str:
    first, last = delivery.event_numbers([ordinals[0], ordinals[-1]])
    return f"{delivery.event_id_prefix}{first}-{last}:{len(ordinals)}"


class Spool:
    def __init__(self, delivery: Delivery, send: Callable[["Spool"], None], in_memory: int = CHUNK_BYTES) -> None:
        """`publish` calls `send`, unless there are neither events nor revised windows."""
        self.delivery, self._send, self._size, self._count = delivery, send, 0, 0
        self._file = tempfile.SpooledTemporaryFile(in_memory, buffering=1 << 16)  # noqa: SIM115

    @property
    def event_count(self) -> int:
        return self._count

    def add(self, events: Sequence[object]) -> None:
        self._size += self._file.write(encode_lines(events))
        self._count += len(events)

    def publish(self) -> int:
        if self._size or self.delivery.revised:
            self._send(self)
        return self._size

    def close(self) -> None:
        self._file.close()

    def chunks(self, max_bytes: int = CHUNK_BYTES) -> Iterator[Chunk]:
        """All events from the first, cut at the same places in every attempt. Only a lone event exceeds the size."""
        misfits = self.delivery.misfits
        ordinals = filterfalse(misfits.__contains__, count()) if misfits else count()
        self._file.seek(0)
        while lines := self._file.readlines(max_bytes):
            if len(lines) > 1 and sum(map(len, lines)) > max_bytes:
                self._file.seek(-len(lines.pop()), 1)
            yield Chunk(lines, list(islice(ordinals, len(lines))))

    def whole(self, max_bytes: int) -> tuple[str, bytes] | None:
        """The key and lines of the only chunk, without cutting it into events. None if there is more to it."""
        if self._size > max_bytes or self.delivery.misfits:
            return None
        self._file.seek(0)
        return _key(self.delivery, range(self._count)), self._file.read()

    def refuse(self, event: Chunk, reason: str) -> None:
        self.delivery.refuse(event.lines[0][:-1], reason, event.ordinals[0])

    def refuse_all(self, reasons: Mapping[int, str]) -> None:
        """Refuse the events with these ordinals."""
        for chunk in self.chunks() if reasons else ():
            for line, ordinal in zip(chunk.lines, chunk.ordinals, strict=True):
                if ordinal in reasons:
                    self.delivery.refuse(line[:-1], reasons[ordinal], ordinal)


def sift(chunk: Chunk, send: Callable[[Chunk], None], refuse: Callable[[Chunk, str], None]) -> None:
    """Send a chunk. Whenever that raises `Rejected`, send its halves instead, and refuse an event rejected alone."""
    try:
        return send(chunk)
    except Rejected as rejection:
        reason = str(rejection)
    if len(chunk.lines) == 1:
        return refuse(chunk, reason)
    middle = len(chunk.lines) // 2
    sift(chunk.part(0, middle), send, refuse)
    return sift(chunk.part(middle), send, refuse)

"""Recognises a file by its content, whatever it is called by now and however it is compressed."""

from zlib import crc32

import msgspec

from shardmill.formats.cutting import Read
from shardmill.sources.files.content import Stamp

SAMPLE_BYTES = 1024


class Mark(msgspec.Struct, frozen=True, array_like=True):
    """Checksums of a file's first bytes and of those before the furthest offset planned. No setting enters them."""

    path: bytes
    stamp: Stamp
    streamed: bool = False
    length: int | None = None
    """Of a stream's content at `stamp`, once it has been read to its end."""
    head_length: int = 0
    head: tuple[int, ...] = ()
    """One checksum for each of `_head_steps`, so that a copy shorter than the head can be compared too."""
    known: int = 0
    tail: int = 0
    to_skip: int = 0
    """For a file that `start: end` could not open: its size then. The live job passes over that once it can."""

    @classmethod
    def decode(cls, encoded: bytes) -> "Mark":
        return _DECODER.decode(encoded)

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def with_head(self, head: bytes) -> "Mark":
        checksums = tuple(crc32(head[:step]) for step in _head_steps(len(head)))
        return msgspec.structs.replace(self, head_length=len(head), head=checksums)

    def reaching(self, offset: int, read: Read) -> "Mark":
        return msgspec.structs.replace(self, known=offset, tail=crc32(_sample_before(offset, read)))

    def continues_in(self, read: Read) -> bool:
        """Whether the content holds all that was seen of the marked file."""
        head = read(0, self.head_length)
        if len(head) < self.head_length or not self.begins_like(head):
            return False
        tail = _sample_before(self.known, read)
        return len(tail) == min(self.known, SAMPLE_BYTES) and crc32(tail) == self.tail

    def begins_like(self, head: bytes) -> bool:
        """Whether `head` agrees with the marked file as far as the checksums can tell."""
        steps = zip(_head_steps(self.head_length), self.head, strict=True)
        return all(crc32(head[:step]) == checksum for step, checksum in steps if step <= len(head))


_DECODER = msgspec.msgpack.Decoder(Mark)


def edges_checksum(read: Read, start: int, end: int) -> int:
    """Of a piece's first and last bytes, by which a worker knows that it has read what was planned."""
    length = min(SAMPLE_BYTES, end - start)
    return crc32(read(start, length) + read(end - length, length))


def _head_steps(length: int) -> list[int]:
    return [step for step in (8, 16, 32, 64, 128, 256, 512) if step < length] + [length] if length else []


def _sample_before(offset: int, read: Read) -> bytes:
    return read(max(0, offset - SAMPLE_BYTES), min(offset, SAMPLE_BYTES))

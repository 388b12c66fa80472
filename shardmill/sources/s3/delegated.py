"""How a worker reads a delegated piece of an object."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from shardmill.batch import Piece
from shardmill.clients.s3 import Bucket
from shardmill.sources.protocol import Damaged, Unreachable
from shardmill.sources.s3.content import ObjectContent, Vanished, Version


class ObjectReference(msgspec.Struct, frozen=True, array_like=True):
    """The reference of a delegated piece. With what opening the object has shown, it is also the mark of its result."""

    version: Version
    own_writer: str
    """An object whose metadata names this writer is the job's own output, and has no records."""


decode_reference = msgspec.msgpack.Decoder(ObjectReference).decode


class DelegatedObject:
    def __init__(self, bucket: Bucket, piece: Piece, transcode_from: str | None) -> None:
        self._name, reference = piece.name, decode_reference(piece.reference)
        with _as_unreachable(self._name):
            self._content = ObjectContent(bucket, reference.version, transcode_from)
        self._reference = ObjectReference(self._content.version, reference.own_writer)
        self._is_own_output = self._content.was_written_by(reference.own_writer)

    @property
    def damage(self) -> str:
        return self._content.damage

    def read(self, offset: int, length: int) -> bytes:
        with _as_unreachable(self._name):
            return b"" if self._is_own_output else self._content.read(offset, length)

    def estimate_length(self) -> int:
        return self._content.estimate_length() if self._content.streamed else self._content.version.size

    def advance(self, start: int, end: int) -> None:
        self._content.release(end)

    def mark(self) -> bytes:
        return msgspec.msgpack.encode(self._reference)

    def close(self) -> None:
        self._content.close()


@contextmanager
def _as_unreachable(name: str) -> Iterator[None]:
    try:
        yield
    except (Vanished, Damaged):
        raise Unreachable(f"{name} is no longer the object that was planned") from None

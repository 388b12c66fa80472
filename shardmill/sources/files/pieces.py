"""How a worker reads a piece of a file. In small reads, each is still in the processor's cache when the rules run."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from io import FileIO

import msgspec

from shardmill.batch import Piece
from shardmill.formats.cutting import Read
from shardmill.sources.files.marks import edges_checksum
from shardmill.sources.files.reader import Reference
from shardmill.sources.protocol import Unreachable


@contextmanager
def open_piece(piece: Piece) -> Iterator[Read]:
    reference = msgspec.msgpack.decode(piece.reference, type=Reference)
    changed = f"{piece.name} is not the file that was planned"

    def read(offset: int, length: int) -> bytes:
        length = max(0, min(length, piece.size - offset))
        with _as_unreachable(piece):
            data = os.pread(file.fileno(), length, piece.start + offset)
        if len(data) < length:
            raise Unreachable(changed)
        return data

    def check_edges() -> None:
        if edges_checksum(read, 0, piece.size) != reference.edges:
            raise Unreachable(changed)

    with _as_unreachable(piece):
        file = FileIO(reference.path)
    with closing(file):
        check_edges()
        yield read
        check_edges()  # It may have been emptied and filled again meanwhile.


@contextmanager
def _as_unreachable(piece: Piece) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unreachable(f"{piece.name}: {error.strerror}") from None

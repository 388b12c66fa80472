"""How a worker reads a piece of a file. It reads slice by slice, so each slice is still in the CPU's cache for the
rules.
"""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from zlib import crc32

import msgspec

from shardmill.batch import Piece
from shardmill.formats.cutting import Read
from shardmill.sources.files.content import Content
from shardmill.sources.parquet.row_groups import read_rows
from shardmill.sources.protocol import Unreachable

_EDGE_BYTES = 1024


class FileReference(msgspec.Struct, frozen=True, array_like=True):
    path: bytes
    edges: int


def edges_checksum(read: Read, start: int, end: int) -> int:
    """Checksum a piece's first and last bytes. A worker compares it to be sure that it reads what was planned."""
    length = min(_EDGE_BYTES, end - start)
    return crc32(read(start, length) + read(end - length, length))


def row_groups_checksum(read: Read, size: int, piece: Piece) -> int:
    """Row groups are read by the file's footer, so this covers the end of that too."""
    return crc32(read(max(0, size - _EDGE_BYTES), _EDGE_BYTES), edges_checksum(read, piece.start, piece.end))


@contextmanager
def open_row_groups(piece: Piece) -> Iterator[Read]:
    """Give the rows of a piece of a Parquet file, as JSON Lines."""
    reference = msgspec.msgpack.decode(piece.reference, type=FileReference)
    try:
        content = Content(os.fsdecode(reference.path), None)
    except OSError as error:
        raise Unreachable(f"{piece.name}: {error.strerror}") from None

    def check() -> None:
        if content.stamp().size != size or row_groups_checksum(content.read_stored, size, piece) != reference.edges:
            raise Unreachable(f"{piece.name} is not the file that was planned")

    with content:
        size = content.stamp().size
        check()
        yield read_rows(content.read_stored, size, piece)
        check()


@contextmanager
def open_piece(piece: Piece) -> Iterator[Read]:
    """Map the piece into memory, which can take an eighth of the CPU time of reading it."""
    reference = msgspec.msgpack.decode(piece.reference, type=FileReference)
    changed = Unreachable(f"{piece.name} is not the file that was planned")
    lead = piece.start % mmap.ALLOCATIONGRANULARITY
    try:
        with open(reference.path, "rb", buffering=0) as file:
            mapped = mmap.mmap(file.fileno(), lead + piece.size, access=mmap.ACCESS_READ, offset=piece.start - lead)
    except ValueError:
        raise changed from None
    except OSError as error:
        raise Unreachable(f"{piece.name}: {error.strerror}") from None

    def read(offset: int, length: int) -> bytes:
        # If the file has been truncated, touching the missing pages would kill this process with SIGBUS.
        if mapped.size() < piece.end:
            raise changed
        return mapped[lead + offset : lead + min(offset + length, piece.size)]

    def check_edges() -> None:
        if edges_checksum(read, 0, piece.size) != reference.edges:
            raise changed

    with mapped:
        mapped.madvise(mmap.MADV_SEQUENTIAL)
        check_edges()
        yield read
        # The file may have been truncated and written again while it was being read.
        check_edges()

"""How a worker reads a piece of a file. In small reads, each is still in the processor's cache when the rules run."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from shardmill.batch import Piece
from shardmill.formats.cutting import Read
from shardmill.sources.files.marks import edges_checksum
from shardmill.sources.files.reader import Reference
from shardmill.sources.protocol import Unreachable


@contextmanager
def open_piece(piece: Piece) -> Iterator[Read]:
    """Through a map, which can take an eighth of the CPU time of the system's own copying."""
    reference = msgspec.msgpack.decode(piece.reference, type=Reference)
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
        # Touching what has been cut off would end this process, and the batch would have to be sent again.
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
        check_edges()  # It may have been emptied and filled again meanwhile.

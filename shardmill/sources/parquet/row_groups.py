"""How the sources of files and objects plan and read pieces of Parquet. It imports Arrow only once that is needed."""

from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING

from shardmill.batch import Blocks, Layout, Piece
from shardmill.formats.cutting import Read, chunks_to_end
from shardmill.sources.byte_stream import Extent
from shardmill.sources.protocol import Damaged, Unreachable

if TYPE_CHECKING:
    from shardmill.sources.parquet.file import ParquetFile


class RowGroupCutter:
    """Cuts pieces by the footer alone, and keeps the last footer for the file's next piece."""

    def __init__(self) -> None:
        self._last: tuple[Hashable, ParquetFile] | None = None

    def next_extent(
        self, version: Hashable, read: Read, size: int, start: int, limit: int, *, finished: bool
    ) -> Extent | None:
        """`version` identifies the stored bytes. A file that is not `finished` may have yet to get its footer."""
        from shardmill.sources.parquet.file import NoFooter, ParquetFile

        if start >= size:
            return None
        if not self._last or self._last[0] != version:
            try:
                self._last = version, ParquetFile(read, size)
            except ValueError as error:
                if isinstance(error, NoFooter) and not finished:
                    return None
                raise Damaged(str(error)) from None
        return Extent(start, self._last[1].end_of_piece(start, limit), Layout(), Layout())


def read_rows(read: Read, size: int, piece: Piece) -> Read:
    """Return the piece's rows as JSON Lines, which are made as they are read. `read` and `size` are the file's."""
    from shardmill.sources.parquet.file import ParquetFile

    try:
        file = ParquetFile(read, size)
    except ValueError as error:
        raise Unreachable(f"{piece.name}: {error}") from None
    return _read_forwards(file.json_lines(piece.start, piece.end))


def stored_rows(read: Read, size: int, piece: Piece) -> Blocks | None:
    """The same rows for the ledger, if workers cannot read the file."""
    try:
        return Blocks.of(chunks_to_end(read_rows(read, size, piece), 0))
    except Unreachable:
        return None


def _read_forwards(chunks: Iterator[bytes]) -> Read:
    """Each read frees the lines that end before its offset, so no later one may go back to them."""
    kept, kept_from = bytearray(), 0

    def read(offset: int, length: int) -> bytes:
        nonlocal kept_from
        passed = kept.rfind(b"\n", 0, offset - kept_from) + 1
        del kept[:passed]
        kept_from += passed
        while kept_from + len(kept) < offset + length and (chunk := next(chunks, None)) is not None:
            kept.extend(chunk)
        return bytes(kept[offset - kept_from : offset - kept_from + length])

    return read

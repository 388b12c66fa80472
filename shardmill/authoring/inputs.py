"""Reads single records from a job's source, a file, a pipe or a text, with the boundaries that a run would find.

Nothing is recorded in the ledger, so a later run still reads these records.
"""

import io
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec

from producer.checked_job import CheckedJob
from shardmill.batch import LIVE, MAX_RECORD_BYTES, Piece, Shard
from shardmill.errors import InvalidInput, Unavailable
from shardmill.formats.cutting import Read, is_oversize, slices
from shardmill.formats.signatures import PARQUET
from shardmill.sources.byte_source import ByteSource
from shardmill.sources.byte_stream import as_utf8, next_extent
from shardmill.sources.files.content import Content
from shardmill.sources.parquet.row_groups import read_rows
from shardmill.sources.protocol import Damaged, MessageBlock, Reader, Source, Unreachable

_PIECE_BYTES = 64 << 10


class Record(NamedTuple):
    piece: Piece
    offset: int
    """Where the record begins within its piece."""
    data: bytes
    """Empty if the piece is one record over the size limit."""


class Input:
    """A file, which may be compressed, or a pipe. It can be read from the start more than once."""

    def __init__(self, name: str, origin: Path | io.BufferedIOBase, modified: float = 0) -> None:
        """`modified` is when it was last written, if that is known."""
        self.name, self._origin, self.modified = name, origin, modified
        self._piped = bytearray()

    @classmethod
    def at(cls, path: Path) -> "Input":
        if str(path) == "-":
            return cls("stdin", open(sys.stdin.fileno(), "rb", closefd=False))
        try:
            opened = path.open("rb")
        except OSError as error:
            raise InvalidInput(error.strerror or str(error), str(path)) from None
        if not path.is_file():
            return cls(str(path), opened)
        opened.close()
        return cls(str(path), path, path.stat().st_mtime)

    @classmethod
    def of_text(cls, text: str, modified: float = 0) -> "Input":
        return cls("input", io.BytesIO(text.encode(errors="surrogatepass")), modified)

    def head(self, length: int, source: Source) -> bytes:
        with self._reading(ByteSource.reading_like(source)) as read:
            return read(0, length)

    def records(self, source: Source) -> Iterator[Record]:
        source = ByteSource.reading_like(source)
        if source.format == "parquet" and self.head(len(PARQUET), source) == PARQUET:
            yield from self._rows(source)
            return
        with self._reading(source) as read:
            start, known = 0, None
            while True:
                try:
                    extent = next_extent(source, known, read, start, _PIECE_BYTES, finished=True)
                except Damaged as error:
                    raise InvalidInput(str(error), self.name) from None
                if extent is None:
                    return
                first, start, layout, known = extent
                oversize = self.name if is_oversize(read, first, start) else ""
                piece = Piece("input", self.name, first, start, 0, layout, oversize=oversize, modified=self.modified)
                yield from _records_of(source, piece, b"" if oversize else read(first, start - first))

    def _rows(self, source: Source) -> Iterator[Record]:
        """The rows of a Parquet file. Any other input under that format, such as a test's text, is JSON Lines."""
        if not isinstance(self._origin, Path):
            raise InvalidInput("Parquet is read from its end, so it cannot be piped; name the file", self.name)
        with Content(str(self._origin), None) as content:
            size = content.stamp().size
            piece = Piece("input", self.name, 0, size, 0, modified=self.modified)
            try:
                yield from _sliced_records(source, piece, read_rows(content.read_stored, size, piece))
            except Unreachable as error:
                raise InvalidInput(str(error)) from None

    @contextmanager
    def _reading(self, source: ByteSource) -> Iterator[Read]:
        encoding = source.transcode_from
        if not isinstance(self._origin, Path):
            yield self._pipe_reader(self._origin, encoding, has_lines=source.format != "json")
            return
        with Content(str(self._origin), encoding) as content:

            def read(offset: int, length: int) -> bytes:
                data = content.read(offset, length)
                if content.damage and not data:
                    raise InvalidInput(content.damage, self.name)
                return data

            yield read

    def _pipe_reader(self, pipe: io.BufferedIOBase, encoding: str | None, has_lines: bool) -> Read:
        taken, kept = 0, bytearray()

        def pull_raw() -> bytes:
            nonlocal taken
            if taken == len(self._piped):
                self._piped += pipe.read1(_PIECE_BYTES)
            data, taken = bytes(self._piped[taken:]), len(self._piped)
            return data

        pull, ended = as_utf8(pull_raw, encoding) if encoding else pull_raw, False

        def read(offset: int, length: int) -> bytes:
            nonlocal ended
            while not ended and len(kept) < offset + length:
                kept.extend(more := pull())
                ended = not more
                if has_lines and len(kept) - kept.rfind(b"\n") > 2 * MAX_RECORD_BYTES:
                    raise InvalidInput(f"a line is longer than the limit of {MAX_RECORD_BYTES >> 20} MB", self.name)
            return bytes(kept[offset : offset + length])

        return read


def source_records(checked: CheckedJob) -> Iterator[Record]:
    """Every record that the job's source holds now, including those that earlier runs have delivered."""
    source = checked.job.source
    with TemporaryDirectory() as scratch:  # A reader may copy an oversize record to the state folder.
        reading = replace(checked.reading(LIVE, follow=False), state_folder=Path(scratch), is_preview=True)
        checked.check_source(reading)
        with closing(source.open(reading)) as reader:
            survey = reader.survey({}, thorough=True)
            shards = {shard.id: shard for shard in survey.changed}
            for id in survey.grown:
                try:
                    yield from _shard_records(source, reader, shards[id])
                except (Damaged, Unreachable) as error:
                    survey.problems.append(f"{shards[id].name}: {error}")
    if survey.problems:
        raise Unavailable(f"not everything could be read: {'; '.join(survey.problems[:3])}")


def replayed_records(source: Source, piece: Piece, record: bytes) -> Iterator[Record]:
    """What a replay finds in a dead letter. A listener's request that failed as a whole may hold several records."""
    blocks = source.unpack_messages(piece, record) if piece.layout.messages else [MessageBlock(record)]
    for block in blocks:
        yield from _records_of(source, block.piece_for(piece), block.payload)


def _shard_records(source: Source, reader: Reader, shard: Shard) -> Iterator[Record]:
    start = shard.cursors.get(LIVE, 0)
    # With a stop offset, the reader returns an unfinished last record instead of waiting for the rest of it.
    while reader.unread(shard, start) and (cut := reader.cut(shard, start, _PIECE_BYTES, sys.maxsize, False)):
        shard, piece, start = cut.shard, cut.piece, cut.piece.end
        if cut.data is None and piece.layout.messages and not piece.oversize:
            for block in source.read_messages(piece):
                yield from _records_of(source, piece, block.payload)
        elif cut.data is None and not piece.oversize:
            with source.stream(piece) as read:
                yield from _sliced_records(source, piece, read)
        else:
            yield from _records_of(source, piece, cut.data or b"")


def _sliced_records(source: Source, piece: Piece, read: Read) -> Iterator[Record]:
    """Each slice passes for a piece, because a row group is too large to be run as one."""
    for offset, data in slices(read, source.record_format(piece.layout), _PIECE_BYTES):
        yield from _records_of(source, msgspec.structs.replace(piece, start=piece.start + offset), data)


def _records_of(source: Source, piece: Piece, data: bytes) -> Iterator[Record]:
    found = [(0, b"")] if piece.oversize else source.records_in(piece, data)
    return (Record(piece, offset, record) for offset, record in found)

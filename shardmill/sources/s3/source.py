"""The settings of the `s3` source, and how a worker reads a piece of an object."""

from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar

import msgspec

from shardmill.batch import MAX_RECORD_BYTES, Piece
from shardmill.clients.s3 import Bucket, S3Settings
from shardmill.core.settings import BadSetting
from shardmill.core.variables import expand
from shardmill.formats.cutting import Read
from shardmill.job.units import seconds
from shardmill.sources.byte_source import ByteSource
from shardmill.sources.parquet.row_groups import read_rows
from shardmill.sources.protocol import Damaged, DelegatedContent, Reader, Reading, Unreachable
from shardmill.sources.s3.content import Vanished, read_range
from shardmill.sources.s3.delegated import DelegatedObject
from shardmill.sources.s3.discovery import Discovery
from shardmill.sources.s3.listing import ObjectListing
from shardmill.sources.s3.reader import ObjectReader
from shardmill.sources.s3.records import version_of

_PRODUCER_TIMEOUT_SECONDS = 5
_WORKER_TIMEOUT_SECONDS = 30


class S3(ByteSource, frozen=True, kw_only=True):
    """Exactly once. An object that is replaced by other bytes is a new shard, and is read from its beginning."""

    largest_batch: ClassVar[int] = 256 << 20

    connection: S3Settings
    prefix: str = ""
    """Read the objects whose keys begin with this. Archives are known by their first bytes."""
    exclude: list[str] = msgspec.field(default_factory=list)
    """Globs for keys, or for the ends of keys, to leave out."""
    poll_interval: float | str = "5s"
    """While following, the pause between two polls. A poll lists a few pages of a thousand objects."""

    def __post_init__(self) -> None:
        super().__post_init__()
        seconds(self.poll_interval, "poll_interval")

    def check(self, reading: Reading) -> None:
        bucket = Bucket(self.connection, _PRODUCER_TIMEOUT_SECONDS)
        listing, token = self._listing(bucket), ""
        while not reading.follow and not (page := listing.page(token)).objects:
            if not (token := page.token):
                place, excluded = f"s3://{bucket.name}/{self.prefix}", " that is not excluded" if self.exclude else ""
                raise BadSetting(f"there is no object{excluded} under {place}", "prefix" if self.prefix else "bucket")

    def open(self, reading: Reading) -> Reader:
        bucket = Bucket(self.connection, _PRODUCER_TIMEOUT_SECONDS)
        pause, at_end = seconds(self.poll_interval), self.start == "end"
        return ObjectReader(
            self, bucket, Discovery(self._listing(bucket), bucket.name, reading, pause, at_end=at_end), reading
        )

    def open_delegated(self, piece: Piece) -> DelegatedContent:
        return DelegatedObject(Bucket(self.connection, _WORKER_TIMEOUT_SECONDS), piece, self.transcode_from)

    def read(self, piece: Piece) -> bytes:
        return self._ranges_of(piece)(piece.start, piece.size)

    def stream(self, piece: Piece) -> AbstractContextManager[Read]:
        if self.format != "parquet":
            return super().stream(piece)
        read, size = self._ranges_of(piece), version_of(piece.reference).size
        if piece.size <= MAX_RECORD_BYTES:  # One request then serves all its columns.
            read = _with_range_in_memory(read, piece.start, piece.size)
        return nullcontext(read_rows(read, size, piece))

    def _ranges_of(self, piece: Piece) -> Read:
        bucket, version = Bucket(self.connection, _WORKER_TIMEOUT_SECONDS), version_of(piece.reference)

        def read(offset: int, length: int) -> bytes:
            try:
                return read_range(bucket, version, offset, offset + length)[0] if length else b""
            except (Vanished, Damaged):
                raise Unreachable(f"{piece.name} is no longer the object that was planned") from None

        return read

    def _listing(self, bucket: Bucket) -> ObjectListing:
        return ObjectListing(bucket, expand(self.prefix), self.exclude)


def _with_range_in_memory(read: Read, start: int, size: int) -> Read:
    data = read(start, size)

    def read_kept(offset: int, length: int) -> bytes:
        is_kept = start <= offset and offset + length <= start + size
        return data[offset - start : offset - start + length] if is_kept else read(offset, length)

    return read_kept

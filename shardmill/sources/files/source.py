"""The settings of the `files` source."""

from contextlib import AbstractContextManager
from typing import ClassVar

import msgspec

from shardmill.batch import Piece, Shard
from shardmill.core.settings import BadSetting
from shardmill.formats.cutting import Read
from shardmill.sources.byte_source import ByteSource
from shardmill.sources.files.archives import DelegatedArchive
from shardmill.sources.files.identity.marks import FileMark
from shardmill.sources.files.listing import Listing
from shardmill.sources.files.pieces import open_piece, open_row_groups
from shardmill.sources.files.reader import FileReader
from shardmill.sources.files.selection import PathSelection
from shardmill.sources.protocol import DelegatedContent, Reader, Reading


class Files(ByteSource, frozen=True, kw_only=True):
    largest_batch: ClassVar[int] = 256 << 20
    is_volatile: ClassVar[bool] = True

    path: list[str]
    """A file, folder or glob, or a list of them. `**` and folders reach into subfolders; hidden files are left out."""
    exclude: list[str] = msgspec.field(default_factory=list)
    """Globs for names, or for the ends of paths, to leave out."""

    def check(self, reading: Reading) -> None:
        listing = self._listing(reading)
        for path in listing.selection.pipes():
            raise BadSetting(f"{path} is a pipe or device; use 'type: stdin', and run the job with < {path}", "path")
        if not listing.finds_a_file():
            if closed := listing.closed_folders():
                raise BadSetting(f"this user may not read the folder {closed[0]}", "path")
            excluded = " that is not excluded" if self.exclude else ""
            raise BadSetting(f"no file{excluded} matches '{', '.join(self.path)}' in {reading.job_folder}", "path")

    def open(self, reading: Reading) -> Reader:
        return FileReader(self, self._listing(reading), reading)

    def read(self, piece: Piece) -> bytes:
        with self.stream(piece) as read:
            return read(0, piece.size)

    def stream(self, piece: Piece) -> AbstractContextManager[Read]:
        return open_row_groups(piece) if self.format == "parquet" else open_piece(piece)

    def open_delegated(self, piece: Piece) -> DelegatedContent:
        return DelegatedArchive(piece, self.transcode_from)

    def log_of(self, shard: Shard) -> str:
        return FileMark.decode(shard.mark).log or shard.name

    def _listing(self, reading: Reading) -> Listing:
        return Listing(PathSelection(self.path, self.exclude, reading))

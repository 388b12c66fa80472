"""The settings of the `files` source, and how a worker reads a piece of a file."""

import os
from typing import ClassVar

import msgspec

from shardmill.batch import Piece
from shardmill.job.settings import BadSetting
from shardmill.sources.files.listing import Listing
from shardmill.sources.files.marks import edges_checksum
from shardmill.sources.files.reader import FileReader, Reference
from shardmill.sources.protocol import Reader, Reading, Source, Unreachable


class Files(Source, frozen=True, kw_only=True):
    suits_large_batches: ClassVar[bool] = True

    path: list[str]
    """A file, folder or glob, or a list of them. `**` and folders reach into subfolders; hidden files are left out."""
    exclude: list[str] = msgspec.field(default_factory=list)
    """Globs for names, or for the ends of paths, to leave out."""

    def check(self, reading: Reading) -> None:
        listing = self._listing(reading)
        if not any(listing.selected()):
            if closed := listing.closed_folders():
                raise BadSetting(f"this user may not read the folder {closed[0]}", "path")
            excluded = " that is not excluded" if self.exclude else ""
            raise BadSetting(f"no file{excluded} matches '{', '.join(self.path)}' in {reading.job_folder}", "path")

    def open(self, reading: Reading) -> Reader:
        return FileReader(self, self._listing(reading), reading)

    def read(self, piece: Piece) -> bytes:
        reference = msgspec.msgpack.decode(piece.reference, type=Reference)
        length = piece.end - piece.start
        try:
            with open(reference.path, "rb", buffering=0) as file:
                data = os.pread(file.fileno(), length, piece.start)
        except OSError as error:
            raise Unreachable(f"{piece.name}: {error.strerror}") from None
        edges = edges_checksum(lambda offset, count: data[offset : offset + count], 0, length)
        if len(data) != length or edges != reference.edges:
            raise Unreachable(f"{piece.name} is not the file that was planned")
        return data

    def _listing(self, reading: Reading) -> Listing:
        return Listing(self.path, self.exclude, reading)

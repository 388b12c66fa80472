"""The parts of a replacement between their batches and its swap. No reader sees them."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from shardmill.core.durable import make_folder, sync_folder
from shardmill.logstore.manifest import Contents, Manifest, StagedPart, StoredProvenance, staging_folder

_TABLES = (
    "CREATE TABLE IF NOT EXISTS replacements (id TEXT PRIMARY KEY)",
    "CREATE TABLE IF NOT EXISTS pending_parts (replacement TEXT, file TEXT, description BLOB)",
)


class _Description(NamedTuple):
    """A `StagedPart` without its path."""

    partition: str
    contents: Contents
    mergeable: bool
    provenance: StoredProvenance | None
    seconds: bytes = b""


_decode = msgspec.msgpack.Decoder(_Description).decode


class PendingParts:
    """`begin`, `add`, `staged` and `forget` are called within a transaction."""

    def __init__(self, manifest: Manifest, id: str) -> None:
        self._manifest, self._id = manifest, id
        self._folder = staging_folder(manifest.folder).with_name("pending") / id

    def begin(self) -> None:
        make_folder(self._folder)
        for table in _TABLES:
            self._manifest.execute(table)
        self._manifest.execute("INSERT OR IGNORE INTO replacements VALUES (?)", (self._id,))

    def has_begun(self) -> bool:
        manifest, query = self._manifest, "SELECT 1 FROM replacements WHERE id = ?"
        return manifest.has_table("replacements") and bool(manifest.execute(query, (self._id,)).fetchall())

    def add(self, staged: Sequence[StagedPart]) -> None:
        if not self.has_begun():  # The replacement was abandoned while this worker wrote.
            return
        for each in staged:
            row = (self._id, each.path.name, msgspec.msgpack.encode(each[1:]))
            self._manifest.execute("INSERT INTO pending_parts VALUES (?, ?, ?)", row)
            each.path.replace(self._folder / each.path.name)
        sync_folder(self._folder)

    def staged(self) -> Iterator[StagedPart]:
        """Yield the parts under further links, so that they still exist if the transaction is rolled back."""
        query = "SELECT file, description FROM pending_parts WHERE replacement = ? ORDER BY rowid"
        for file, description in self._manifest.execute(query, (self._id,)):
            os.link(self._folder / file, link := self._folder / uuid.uuid4().hex)
            yield StagedPart(link, *_decode(description))

    def forget(self) -> None:
        if self.has_begun():
            self._manifest.execute("DELETE FROM pending_parts WHERE replacement = ?", (self._id,))
            self._manifest.execute("DELETE FROM replacements WHERE id = ?", (self._id,))

    def delete_files(self) -> None:
        """Call it once `forget` has been committed."""
        shutil.rmtree(self._folder, ignore_errors=True)

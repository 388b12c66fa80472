"""Dead letters, which are records that failed and are kept whole, and their store in the state folder."""

import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from shardmill.batch import Layout, pack, unpack
from shardmill.errors import ShardmillError, Unavailable

FORMAT = 1
_CHUNK_BYTES = 1 << 20
_CHUNK_LETTERS = 5000

Stage = Literal["size", "decode", "time", "rules", "deliver"]


class DeadLetter(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    shard: str
    name: str
    offset: int
    stage: Stage
    reason: str
    record: bytes
    """The record as it was read, with its line ending."""
    layout: Layout = Layout()
    line: int | None = None
    """The line of the script at which the event failed."""
    oversize: str = ""
    """For a record over the size limit: the file in the state folder that holds it, in place of `record`."""
    target: str = ""
    """The target that refused it. `record` is then the event as the rules made it."""
    modified: float = 0
    """The file's modification time when the record was read. A replay takes a missing year from it again."""
    time: int | None = None
    """For an event that a target refused: the time of its record, if the target records provenance."""

    def sample(self, size: int) -> str:
        return self.record[:size].decode(errors="backslashreplace").rstrip()


class DeadLetterChunk(msgspec.Struct, frozen=True):
    """Dead letters of one batch that are stored, replayed and purged together."""

    key: str
    failed_at: float
    count: int
    packed: bytes

    def letters(self) -> list[DeadLetter]:
        return unpack(self.packed, list[DeadLetter])


class DeadLetterChunker:
    """Compresses dead letters as they come, so that a batch in which every record fails still takes little memory."""

    def __init__(self, key_prefix: str) -> None:
        self._key_prefix = key_prefix
        self._chunks: list[DeadLetterChunk] = []
        self._unpacked: list[DeadLetter] = []
        self._unpacked_bytes = 0
        self.packed_bytes = 0

    def add(self, letter: DeadLetter) -> None:
        self._unpacked.append(letter)
        self._unpacked_bytes += len(letter.record)
        if self._unpacked_bytes >= _CHUNK_BYTES or len(self._unpacked) >= _CHUNK_LETTERS:
            self.chunks()

    def chunks(self) -> list[DeadLetterChunk]:
        if self._unpacked:
            key = f"{self._key_prefix}:{len(self._chunks):05d}"
            self._chunks.append(DeadLetterChunk(key, time.time(), len(self._unpacked), pack(self._unpacked)))
            self.packed_bytes += len(self._chunks[-1].packed)
            self._unpacked, self._unpacked_bytes = [], 0
        return self._chunks


class DeadLetterBatch(msgspec.Struct, frozen=True):
    """The dead letters of one commit. They wait in the ledger's outbox until the producer moves them to the store."""

    chunks: list[DeadLetterChunk] = msgspec.field(name="bundles")
    replaces: tuple[str, ...] = ()
    """For a replay: the keys of the chunks that it has retried."""


class DeadLetterStore:
    """Keeps dead letters in SQLite. A replayed chunk stays as an empty row, so that storing it again has no effect."""

    def __init__(self, state_folder: Path) -> None:
        self.folder = state_folder
        self._path = state_folder / "failed.sqlite"

    def store(self, dead_letter_batch: DeadLetterBatch) -> None:
        with self._transaction() as database:
            rows = [(chunk.key, chunk.failed_at, chunk.count, chunk.packed) for chunk in dead_letter_batch.chunks]
            database.executemany("INSERT OR IGNORE INTO bundles VALUES (?, ?, ?, ?)", rows)
            self._empty(database, dead_letter_batch.replaces)

    def keys(self, failed_before: float = float("inf")) -> list[str]:
        if not self._path.exists():
            return []
        with self._transaction() as database:
            query = "SELECT key FROM bundles WHERE count AND failed_at < ? ORDER BY key"
            return [key for (key,) in database.execute(query, (failed_before,))]

    def chunk(self, key: str) -> DeadLetterChunk | None:
        with self._transaction() as database:
            row = database.execute("SELECT * FROM bundles WHERE key = ? AND count", (key,)).fetchone()
        return DeadLetterChunk(*row) if row else None

    def chunks(self, failed_before: float = float("inf")) -> Iterator[DeadLetterChunk]:
        return filter(None, map(self.chunk, self.keys(failed_before)))

    def count(self) -> int:
        if not self._path.exists():
            return 0
        with self._transaction() as database:
            return int(database.execute("SELECT total(count) FROM bundles").fetchone()[0])

    def purge(self, failed_before: float) -> int:
        purged = 0
        for chunk in self.chunks(failed_before):
            with self._transaction() as database:
                self._empty(database, [chunk.key])
            for letter in chunk.letters():
                if letter.oversize:
                    (self.folder / letter.oversize).unlink(missing_ok=True)
            purged += chunk.count
        return purged

    def remove(self, chunk: DeadLetterChunk, is_unwanted: Callable[[DeadLetter], bool]) -> int:
        """Remove some of a chunk's letters, and return how many."""
        kept = [letter for letter in chunk.letters() if not is_unwanted(letter)]
        if len(kept) < chunk.count:
            with self._transaction() as database:
                update = "UPDATE bundles SET count = ?, packed = ? WHERE key = ? AND count"
                database.execute(update, (len(kept), pack(kept), chunk.key))
        return chunk.count - len(kept)

    @staticmethod
    def _empty(database: sqlite3.Connection, keys: Collection[str]) -> None:
        database.executemany("UPDATE bundles SET count = 0, packed = x'' WHERE key = ?", [(key,) for key in keys])

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=30)) as database:
                version = database.execute("PRAGMA user_version").fetchone()[0]
                if version > FORMAT:
                    raise ShardmillError(f"{self._path} has format {version}; upgrade shardmill to read it")
                if version == 0:
                    database.executescript(_SCHEMA)
                # The ledger's copy is deleted right after a commit here, so that must be durable. By default SQLite
                # does not sync the removal of its journal.
                database.execute("PRAGMA synchronous = EXTRA")
                with database:
                    yield database
        except sqlite3.OperationalError as error:
            raise Unavailable(f"cannot use {self._path}: {error}") from None


_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS bundles (key TEXT PRIMARY KEY, failed_at REAL, count INTEGER, packed BLOB);
PRAGMA user_version = {FORMAT};
"""

"""The manifest: an SQLite file that lists a store's parts and batches. Its lock serialises changes from all hosts."""

import hashlib
import math
import os
import sqlite3
import time
import uuid
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import msgspec

from shardmill.core.durable import make_folder, sync_folder
from shardmill.errors import MissingDependency, Unavailable

WITH_GAPS, WITH_REVISIONS = 2, 3
FORMAT_VERSION = WITH_REVISIONS
"""A store stays at version 1 until events are first removed from it, which leaves gaps in its offsets. Once a rollup
has written to it, parts with gaps are merged too.
"""
KEPT_CHANGES = 200_000
"""How many additions the list of changes has. Removals stay in it as long as their partition."""
KEPT_BATCHES = 200_000
"""How many batch ids are kept for each job, to recognise retries. At four batches a second, that is 14 hours."""
_HOME = ".logstore"
_LOCK_SECONDS = 30
_LINKS_RECORDED_TOGETHER = 8
_CUTOFFS = "CREATE TABLE IF NOT EXISTS cutoffs (key BLOB PRIMARY KEY, cutoff REAL NOT NULL) WITHOUT ROWID"
"""Holds the cutoff time of each batch that left out expired events. The first such batch creates the table."""
_PROVENANCE = """
    CREATE TABLE IF NOT EXISTS provenance (
        partition INTEGER, first INTEGER, size INTEGER, writer TEXT, earliest INTEGER, latest INTEGER, packed BLOB,
        PRIMARY KEY (partition, first)
    )
"""
"""Has a row for each part as it was first written. It goes by offsets, so compaction does not change it."""
_CHANGES = """
    CREATE TABLE IF NOT EXISTS changes (
        number INTEGER PRIMARY KEY AUTOINCREMENT, partition INTEGER, size INTEGER, seconds BLOB
    )
"""
"""See `shardmill.logstore.changes`. `size` is by how much the partition grew, which is 0 for a removal."""


class Contents(msgspec.Struct, frozen=True, array_like=True):
    earliest: int
    latest: int
    columns: dict[str, str]
    """Each column's kind."""
    groups: list[tuple[int, int]]
    """For each row group, its number of rows and about their size as JSON."""
    gaps: list[tuple[int, int]] = []
    """Where a replacement has removed rows: the index of the row that followed them, and their size.

    The other rows keep their offsets, so a gap counts towards the size of that row's group.
    """

    @property
    def rows(self) -> int:
        return sum(rows for rows, _ in self.groups)

    @property
    def size(self) -> int:
        return sum(size for _, size in self.groups)

    def with_gaps(self, gaps: list[tuple[int, int]]) -> "Contents":
        """Add gaps to the contents of a part that has just been written."""
        ends, groups = list(accumulate(rows for rows, _ in self.groups)), list(self.groups)
        for row, size in gaps:
            place = bisect_right(ends, row)
            groups[place] = groups[place][0], groups[place][1] + size
        return msgspec.structs.replace(self, groups=groups, gaps=gaps)


class StagedPart(NamedTuple):
    """A part that is written and synced, but not yet in the manifest, so that no reader sees it."""

    path: Path
    partition: str
    contents: Contents
    mergeable: bool
    provenance: "StoredProvenance | None" = None
    seconds: bytes = b""
    """For the list of changes, the seconds in which it has events."""


class StoredProvenance(NamedTuple):
    writer: str
    earliest: int
    latest: int
    """Bounds of the times of the rows' records, which need not be the rows' own times."""
    packed: bytes
    """A `list[Provenance]` for the rows of one part, in their order."""


class Part(NamedTuple):
    id: int
    path: str
    first: int
    """The offset of its first row within its partition."""
    contents: Contents


class Partition(NamedTuple):
    id: int
    name: str
    size: int
    earliest: int
    latest: int
    removed: float | None


_decode_contents = msgspec.msgpack.Decoder(Contents).decode


def is_store(folder: Path) -> bool:
    return (folder / _HOME / "manifest.sqlite").exists()


def create_store(folder: Path) -> None:
    home = folder / _HOME
    make_folder(home / "parts")
    make_folder(home / "staged")
    temporary = home / "staged" / uuid.uuid4().hex
    with closing(sqlite3.connect(temporary)) as database:
        schema = Path(__file__).with_suffix(".sql").read_text()
        database.executescript(f"BEGIN; {schema} PRAGMA user_version = 1; COMMIT;")
    with suppress(FileExistsError):  # Another job has just created the store.
        os.link(temporary, home / "manifest.sqlite")
    temporary.unlink()
    sync_folder(home)


@contextmanager
def open_manifest(folder: Path) -> Iterator["Manifest"]:
    """Open the manifest for one operation. Connections are not kept, because one must not be carried across a fork."""
    address = f"{(folder.absolute() / _HOME / 'manifest.sqlite').as_uri()}?mode=rw"
    try:
        with closing(sqlite3.connect(address, _LOCK_SECONDS, isolation_level=None, uri=True)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if not 1 <= version <= FORMAT_VERSION:
                raise MissingDependency(
                    f"{folder} is a logstore of format {version}; this shardmill knows {FORMAT_VERSION}"
                )
            # Unlike the default mode, TRUNCATE makes a commit durable without syncing the folder. WAL would work on one
            # host only.
            database.execute("PRAGMA journal_mode = TRUNCATE")
            yield Manifest(folder, database)
    except sqlite3.Error as error:
        raise Unavailable(f"the manifest of the logstore {folder} cannot be used: {error}") from None


def batch_key(*names: str) -> bytes:
    return hashlib.blake2b(msgspec.json.encode(names), digest_size=16).digest()


def staging_folder(folder: Path) -> Path:
    return folder / _HOME / "staged"


class Manifest:
    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self.execute = folder, database.execute
        self._database = database
        self._parts_folder = folder / _HOME / "parts"

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE")
        with self._database:
            yield

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read one state of the manifest. Writers wait meanwhile."""
        self.execute("BEGIN")
        with self._database:
            yield

    def require_format(self, version: int) -> None:
        if self.execute("PRAGMA user_version").fetchone()[0] < version:
            self.execute(f"PRAGMA user_version = {version}")

    def store_id(self) -> str:
        return str(self.execute("SELECT id FROM store").fetchone()[0])

    def columns(self) -> list[str]:
        return [name for (name,) in self.execute("SELECT name FROM columns ORDER BY place")]

    def add_columns(self, column_limits: Mapping[str, int]) -> None:
        """Give each name a column, unless the store has reached that name's limit or has it in another letter case."""
        with self.transaction():
            self._database.executemany(
                "INSERT OR IGNORE INTO columns (name, folded) SELECT ?, ? WHERE (SELECT count(*) FROM columns) < ?",
                [(name, name.lower(), limit) for name, limit in column_limits.items()],
            )

    def partitions(self) -> list[Partition]:
        found = self.execute(f"SELECT {', '.join(Partition._fields)} FROM partitions ORDER BY earliest, id")
        return list(map(Partition._make, found))

    def parts_during(self, start: float = -math.inf, end: float = math.inf) -> list[Part]:
        return self._parts("latest >= ? AND earliest < ? ORDER BY latest DESC, id DESC", start, end)

    def parts_holding(self, partition: int, start: int, end: int) -> list[Part]:
        """Return the parts that overlap a partition's offsets from `start` up to `end`, in order."""
        first = "SELECT coalesce(max(first), 0) FROM parts WHERE retired IS NULL AND partition = ?1 AND first <= ?2"
        return self._parts(
            f"partition = ?1 AND first >= ({first}) AND first < ?3 ORDER BY first", partition, start, end
        )

    def mergeable_parts(self, partition: int) -> list[Part]:
        return self._parts("partition = ? AND mergeable ORDER BY first", partition)

    def unmergeable_offsets(self, partition: int) -> list[int]:
        query = "SELECT first FROM parts WHERE retired IS NULL AND partition = ? AND NOT mergeable ORDER BY first"
        return [first for (first,) in self.execute(query, (partition,))]

    def parts_by_id(self, ids: Sequence[int], retired_since: float) -> list[Part]:
        """Return those of the parts that are in use, or were until that time, in the order of their rows."""
        found = self.execute(
            "SELECT id, first, contents FROM parts WHERE id IN (SELECT value FROM json_each(?))"
            " AND (retired IS NULL OR retired > ?) ORDER BY partition, first",
            (msgspec.json.encode(ids).decode(), retired_since),
        )
        return [Part(id, self.part_path(id), first, _decode_contents(contents)) for id, first, contents in found]

    def part_path(self, id: int) -> str:
        """Return the part's permanent path. Its suffix keeps it out of other tools' globs for `*.parquet`."""
        return f"{self._parts_folder}/{id}.part"

    def cutoff_of(self, key: bytes) -> float | None:
        """Return the time before which a batch's events were left out as expired.

        It is -inf if none was left out, and None if the batch is not stored.
        """
        if not self.execute("SELECT 1 FROM batches WHERE key = ?", (key,)).fetchall():
            return None
        found = (
            self.has_table("cutoffs") and self.execute("SELECT cutoff FROM cutoffs WHERE key = ?", (key,)).fetchall()
        )
        return found[0][0] if found else -math.inf

    def add_batch(self, writer: str, key: bytes, clock: float, cutoff: float, add_parts: Callable[[], None]) -> None:
        """Record a batch and call `add_parts` in one transaction, unless another attempt has added the batch.

        `cutoff` is for `cutoff_of`.
        """
        with self.transaction():
            if (stored := self.cutoff_of(key)) is None:
                if cutoff > -math.inf:
                    self.execute(_CUTOFFS)
                    self.execute("INSERT INTO cutoffs VALUES (?, ?)", (key, cutoff))
                self._record_batch(writer, key, clock)
                add_parts()
            elif stored != cutoff:
                raise Unavailable("another attempt has just written the batch under another 'retention'")

    def append_parts(self, staged: Iterable[StagedPart]) -> None:
        """Within a transaction, add each part to the end of its partition."""
        for each in staged:
            partition, first = self._extend_partition(each)
            self.insert_part(each, partition, first)
            if each.seconds:
                self.note_change(partition, each.contents.size, each.seconds)
            if each.provenance:
                self.execute(_PROVENANCE)
                row = (partition, first, each.contents.size, *each.provenance)
                self.execute("INSERT INTO provenance VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        sync_folder(self._parts_folder)

    def note_change(self, partition: int, size: int, seconds: bytes) -> None:
        self.execute(_CHANGES)
        number = self.execute("INSERT INTO changes VALUES (NULL, ?, ?, ?)", (partition, size, seconds)).lastrowid
        self.execute("DELETE FROM changes WHERE number = ? - ? AND size", (number, KEPT_CHANGES))

    def retire_parts(self, parts: Sequence[Part]) -> bool:
        """Within a transaction, retire all of these parts, or none if one has been retired meanwhile."""
        ids = ", ".join(str(part.id) for part in parts)
        if len(self._parts(f"id IN ({ids})")) < len(parts):
            return False
        self.execute(f"UPDATE parts SET retired = ?, link_due = 1 WHERE id IN ({ids})", (time.time(),))
        return True

    def replace_parts(self, partition: int, old: Sequence[Part], merged: StagedPart) -> None:
        """Replace adjacent parts with their merged part, unless any of them has been retired meanwhile."""
        with self.transaction():
            if self.retire_parts(old):
                self.insert_part(merged, partition, old[0].first)
                sync_folder(self._parts_folder)

    def update_links(self) -> None:
        """Make the `*.parquet` links match the manifest. Old links go first, so that no event appears twice."""
        if not self.execute("SELECT 1 FROM parts WHERE link_due LIMIT 1").fetchall():
            return
        with self.transaction():
            found = self.execute(
                "SELECT id, link, retired FROM parts WHERE link_due ORDER BY retired IS NULL"
            ).fetchall()
            for id, link, retired in found:
                if retired:
                    (self.folder / link).unlink(missing_ok=True)
                else:
                    make_folder((self.folder / link).parent)
                    with suppress(FileExistsError):
                        os.link(self.part_path(id), self.folder / link)
            # Recording that the links exist costs syncs. Making a link twice is harmless, so that is done only once in
            # a few batches.
            if len(found) < _LINKS_RECORDED_TOGETHER and not any(retired for _, _, retired in found):
                return
            for folder in {(self.folder / link).parent for _, link, _ in found}:
                with suppress(OSError):  # The folder is not empty.
                    folder.rmdir()
                sync_folder(folder if folder.exists() else self.folder)
            self.execute("UPDATE parts SET link_due = 0 WHERE link_due")

    def retire_partitions(self, before: float) -> None:
        """Remove the partitions whose every event is older than `before`."""
        expired = "SELECT id FROM partitions WHERE removed IS NULL AND latest < ?1"
        if self.execute(f"{expired} LIMIT 1", (before,)).fetchall():
            with self.transaction():
                times = (before, time.time())
                parts = f"retired IS NULL AND partition IN ({expired})"
                self.execute(f"UPDATE parts SET retired = ?2, link_due = 1 WHERE {parts}", times)
                for table in filter(self.has_table, ("provenance", "changes")):
                    self.execute(f"DELETE FROM {table} WHERE partition IN ({expired})", (before,))
                self.execute(f"UPDATE partitions SET removed = ?2, fresh = NULL WHERE id IN ({expired})", times)
            self.update_links()

    def _parts(self, condition: str, *values: float) -> list[Part]:
        found = self.execute(f"SELECT id, first, contents FROM parts WHERE retired IS NULL AND {condition}", values)
        return [Part(id, self.part_path(id), first, _decode_contents(contents)) for id, first, contents in found]

    def has_table(self, name: str) -> bool:
        return bool(self.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall())

    def _record_batch(self, writer_name: str, key: bytes, clock: float) -> None:
        """Record a batch's id, and forget the oldest ids beyond `KEPT_BATCHES`."""
        ((writer, number, forgotten),) = self.execute(
            "INSERT INTO writers (name, batches) VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET batches = batches + 1"
            " RETURNING id, batches, forgotten",
            (writer_name,),
        ).fetchall()
        if forgotten is not None and clock <= forgotten:
            raise Unavailable(
                f"{self.folder} has taken {KEPT_BATCHES} batches since this one was planned, and may already hold it"
            )
        self.execute("INSERT INTO batches VALUES (?, ?, ?, ?)", (writer, number, key, clock))
        old = "DELETE FROM batches WHERE writer = ? AND number <= ? RETURNING key, clock"
        for old_key, planned in self.execute(old, (writer, number - KEPT_BATCHES)).fetchall():
            self.execute(
                "UPDATE writers SET forgotten = max(coalesce(forgotten, ?1), ?1) WHERE id = ?2", (planned, writer)
            )
            if self.has_table("cutoffs"):
                self.execute("DELETE FROM cutoffs WHERE key = ?", (old_key,))

    def _extend_partition(self, staged: StagedPart) -> tuple[int, int]:
        contents = staged.contents
        ((partition, size),) = self.execute(
            "INSERT INTO partitions (name, size, earliest, latest, written, fresh)"
            " VALUES (?1, ?2, ?3, ?4, ?5, 1) ON CONFLICT (name) WHERE removed IS NULL DO UPDATE SET"
            " size = size + ?2, earliest = min(earliest, ?3), latest = max(latest, ?4),"
            " written = ?5, fresh = coalesce(fresh, 0) + 1 RETURNING id, size",
            (staged.partition, contents.size, contents.earliest, contents.latest, time.time()),
        ).fetchall()
        return partition, size - contents.size

    def insert_part(self, staged: StagedPart, partition: int, first: int) -> None:
        contents = staged.contents
        link = f"{staged.partition}/{partition}-{first:014}-{contents.rows}.parquet"
        ((id,),) = self.execute(
            "INSERT INTO parts (partition, first, earliest, latest, mergeable, contents, link)"
            " VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
            (
                partition,
                first,
                contents.earliest,
                contents.latest,
                staged.mergeable,
                msgspec.msgpack.encode(contents),
                link,
            ),
        ).fetchall()
        staged.path.replace(self.part_path(id))

"""Swaps some of a store's events for others in one transaction of the manifest.

A part that loses rows is written again without them. Its other rows keep their offsets, so that a job which reads the
store keeps its position.
"""

import fcntl
import uuid
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate, chain, compress, repeat
from pathlib import Path
from typing import NamedTuple

import msgspec

from shardmill.core.provenance import Origin, Provenance, Selection, Window
from shardmill.logstore.arrow import pa
from shardmill.logstore.compaction import open_lock
from shardmill.logstore.manifest import (
    FORMAT_VERSION,
    Manifest,
    Part,
    StagedPart,
    create_store,
    is_store,
    open_manifest,
    staging_folder,
)
from shardmill.logstore.parquet import RowGroupBuffer, read_rows, row_offsets, row_sizes, write_part
from shardmill.logstore.pending import PendingParts

_decode_provenance = msgspec.msgpack.Decoder(list[Provenance]).decode


class _Written(NamedTuple):
    """The offsets of a part as it was first written, and the provenance of the rows that are left of it."""

    partition: int
    first: int
    end: int
    provenance: list[Provenance]


class _Removal(NamedTuple):
    """Which of those rows stay. `kept` has a byte for each, or is None if none stays."""

    partition: int
    first: int
    end: int
    kept: bytes | None
    provenance: list[Provenance]
    rows: int
    """How many are removed."""


class StoreReplacer:
    """See `sinks.protocol.Replacer`."""

    def __init__(self, folder: Path, writer: str) -> None:
        self._folder, self._writer = folder, writer

    def origins(self, window: Window) -> Iterator[Origin]:
        if is_store(self._folder):
            with open_manifest(self._folder) as manifest:
                for written in self._written(manifest, window):
                    yield from (each.origin for each in written.provenance if any(each.within(window)))

    def begin(self, id: str) -> None:
        if not is_store(self._folder):
            create_store(self._folder)
        with open_manifest(self._folder) as manifest, manifest.transaction():
            PendingParts(manifest, id).begin()

    def is_pending(self, id: str) -> bool:
        with open_manifest(self._folder) as manifest:
            return PendingParts(manifest, id).has_begun()

    def swap(self, id: str, old: Selection) -> int:
        with open_manifest(self._folder) as manifest, open_lock(manifest) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            pending, removed = PendingParts(manifest, id), 0
            while pending.has_begun():  # A second round is needed only if retention has taken a part meanwhile.
                removals = list(filter(None, (_removal(each, old) for each in self._written(manifest, old.window))))
                _swap(manifest, pending, removals)
                removed = sum(each.rows for each in removals)
            manifest.update_links()
            pending.delete_files()
        return removed

    def discard(self, id: str) -> None:
        if is_store(self._folder):
            with open_manifest(self._folder) as manifest:
                pending = PendingParts(manifest, id)
                with manifest.transaction():
                    pending.forget()
                pending.delete_files()

    def _written(self, manifest: Manifest, window: Window) -> Iterator[_Written]:
        """Read a few rows at a time, because writers wait while a query is open."""
        query = (
            "SELECT partition, first, size, packed FROM provenance WHERE (partition, first) > (?, ?) AND writer = ?"
            " AND latest >= ? AND earliest < ? ORDER BY partition, first LIMIT 32"
        )
        after = (-1, -1)
        while manifest.has_table("provenance") and (
            rows := manifest.execute(query, (*after, self._writer, *window)).fetchall()
        ):
            for partition, first, size, packed in rows:
                yield _Written(partition, first, first + size, _decode_provenance(packed))
            after = rows[-1][:2]


def _removal(written: _Written, old: Selection) -> _Removal | None:
    kept, remaining = bytearray(), []
    for each in written.provenance:
        if old.includes(each.origin) and any(removed := each.within(old.window)):
            kept += (stays := bytes(not is_removed for is_removed in removed))
            remaining += [each.with_times(list(compress(each.times, stays)))] * any(stays)
        else:
            kept += b"\1" * each.count
            remaining.append(each)
    if all(kept):
        return None
    return _Removal(*written[:3], bytes(kept) if remaining else None, remaining, kept.count(0))


def _swap(manifest: Manifest, pending: PendingParts, removals: Sequence[_Removal]) -> None:
    names = {each.id: each.name for each in manifest.partitions()}
    parts: dict[int, Part] = {}
    by_part: dict[int, list[_Removal]] = defaultdict(list)
    for removal in removals:
        for part in manifest.parts_holding(removal.partition, removal.first, removal.end):
            if part.first + part.contents.size > removal.first:
                parts[part.id] = part
                by_part[part.id].append(removal)
    with ExitStack() as cleanup:
        rewritten = []
        for id, own in by_part.items():
            path = staging_folder(manifest.folder) / uuid.uuid4().hex
            cleanup.callback(path.unlink, missing_ok=True)
            if staged := _Rewrite(parts[id], own).write(path, names[own[0].partition]):
                rewritten.append((staged, own[0].partition, parts[id].first))
        with manifest.transaction():
            if not manifest.retire_parts(list(parts.values())):
                return
            for each in rewritten:
                manifest.insert_part(*each)
            for removal in removals:
                _update_provenance(manifest, removal)
            if removals:
                manifest.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            manifest.append_parts(pending.staged())
            pending.forget()


def _update_provenance(manifest: Manifest, removal: _Removal) -> None:
    row = "WHERE partition = ? AND first = ?"
    if removal.provenance:
        packed = msgspec.msgpack.encode(removal.provenance)
        manifest.execute(f"UPDATE provenance SET packed = ? {row}", (packed, removal.partition, removal.first))
    else:
        manifest.execute(f"DELETE FROM provenance {row}", (removal.partition, removal.first))


class _Rewrite:
    """Writes a part again without the rows of some removals, which are in the order of their offsets."""

    def __init__(self, part: Part, removals: Sequence[_Removal]) -> None:
        self._part, self._removals = part, removals
        self._firsts = [each.first for each in removals]
        self._kept = [repeat(0) if each.kept is None else iter(each.kept) for each in removals]
        self._gaps: list[tuple[int, int]] = []

    def write(self, path: Path, partition: str) -> StagedPart | None:
        """Return None if no row is left."""
        part, only = self._part, self._removals[0]
        if only.kept is None and only.first <= part.first and part.first + part.contents.size <= only.end:
            return None
        groups = self._groups()
        if (first := next(groups, None)) is None:
            return None
        contents = write_part(path, chain([first], groups), part.contents.columns)
        ends, sizes = list(accumulate(rows for rows, _ in contents.groups)), [size for _, size in contents.groups]
        for row, size in self._gaps:
            sizes[bisect_right(ends, row)] += size
        with_gaps = [(rows, size) for (rows, _), size in zip(contents.groups, sizes, strict=True)]
        # A merge would close the gaps, and so move offsets.
        return StagedPart(path, partition, msgspec.structs.replace(contents, groups=with_gaps, gaps=self._gaps), False)

    def _groups(self) -> Iterator[pa.Table]:
        part, buffer, old_gaps = self._part, RowGroupBuffer(), dict(self._part.contents.gaps)
        at = kept_until = part.first
        rows_read = rows_kept = 0
        for table in read_rows(part):
            found, at = row_offsets(table, at, rows_read, old_gaps)
            rows_read += len(table)
            offsets = found.to_pylist()
            stays = list(map(self._stays, offsets))
            for offset, size in compress(zip(offsets, row_sizes(table).to_pylist(), strict=True), stays):
                if offset > kept_until:
                    self._gaps.append((rows_kept, offset - kept_until))
                kept_until, rows_kept = offset + size, rows_kept + 1
            buffer.add(table.filter(pa.array(stays)))
            if buffer and buffer.full:
                yield buffer.take()
        if buffer:
            yield buffer.take()

    def _stays(self, offset: int) -> bool:
        """It must be called once for each row, in order."""
        place = bisect_right(self._firsts, offset) - 1
        return place < 0 or offset >= self._removals[place].end or bool(next(self._kept[place]))

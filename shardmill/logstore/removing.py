"""Removes some of a writer's events, which are chosen by their provenance.

A part that loses rows is written again without them. Its other rows keep their offsets, so that a job which reads the
store keeps its position.
"""

import uuid
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress, repeat
from pathlib import Path
from typing import NamedTuple

import msgspec

from shardmill.core.provenance import Provenance, Window
from shardmill.logstore.arrow import pa, pc
from shardmill.logstore.layout import TIME
from shardmill.logstore.manifest import WITH_GAPS, Manifest, Part, StagedPart, staging_folder
from shardmill.logstore.parquet import RowGroupBuffer, read_rows, row_offsets, row_sizes, seconds_in, write_part

decode_provenance = msgspec.msgpack.Decoder(list[Provenance]).decode

Choose = Callable[[Provenance], Sequence[bool]]
"""Says for each of the events whether it is removed. An empty answer keeps them all."""


class Written(NamedTuple):
    """The offsets of a part as it was first written, and the provenance of the rows that are left of it."""

    partition: int
    first: int
    end: int
    provenance: list[Provenance]


class Removal(NamedTuple):
    """Which of those rows stay. `kept` has a byte for each, or is None if none stays."""

    partition: int
    first: int
    end: int
    kept: bytes | None
    provenance: list[Provenance]
    rows: int
    """How many are removed."""


def written_by(manifest: Manifest, writer: str, window: Window) -> Iterator[Written]:
    """Read a few rows at a time, because writers wait while a query is open."""
    if not manifest.has_table("provenance"):
        return
    query = "SELECT rowid FROM provenance WHERE writer = ? AND latest >= ? AND earliest < ?"
    for id in manifest.execute(query, (writer, *window)).fetchall():
        found = manifest.execute("SELECT partition, first, size, packed FROM provenance WHERE rowid = ?", id)
        for partition, first, size, packed in found.fetchall():
            yield Written(partition, first, first + size, decode_provenance(packed))


def removal_from(written: Written, choose: Choose) -> Removal | None:
    kept, remaining = bytearray(), []
    for each in written.provenance:
        if any(removed := choose(each)):
            kept += (stays := bytes(not is_removed for is_removed in removed))
            remaining += [each.with_times(list(compress(each.times, stays)))] * any(stays)
        else:
            kept += b"\1" * each.count
            remaining.append(each)
    if all(kept):
        return None
    return Removal(*written[:3], bytes(kept) if remaining else None, remaining, kept.count(0))


class Removing:
    """Stages the parts that remain after some removals. The caller holds the lock of `compaction.open_lock`."""

    def __init__(self, manifest: Manifest, removals: Sequence[Removal], *, mergeable: bool) -> None:
        """An earlier release would close the gaps of `mergeable` parts, so the store's format must keep it out."""
        self._manifest, self._removals, self._mergeable = manifest, sorted(removals), mergeable
        self._rewrites: list[_Rewrite] = []

    def stage(self) -> None:
        manifest = self._manifest
        names = {each.id: each.name for each in manifest.partitions()} if self._removals else {}
        parts: dict[int, Part] = {}
        by_part: dict[int, list[Removal]] = defaultdict(list)
        for removal in self._removals:
            for part in manifest.parts_holding(removal.partition, removal.first, removal.end):
                if part.first + part.contents.size > removal.first:
                    parts[part.id] = part
                    by_part[part.id].append(removal)
        for id, own in by_part.items():
            self._rewrites.append(_Rewrite(parts[id], own, staging_folder(manifest.folder) / uuid.uuid4().hex))
            self._rewrites[-1].write(names[own[0].partition], mergeable=self._mergeable)

    def apply(self) -> bool:
        """Call it within a transaction. Return False, and change nothing, if retention has taken a part meanwhile."""
        manifest = self._manifest
        if not manifest.retire_parts([each.part for each in self._rewrites]):
            return False
        for each in self._rewrites:
            if each.staged:
                manifest.insert_part(each.staged, each.partition, each.part.first)
            manifest.note_change(each.partition, 0, seconds_in(pa.chunked_array(each.removed_times, pa.int64())))
        for removal in self._removals:
            _update_provenance(manifest, removal)
        if self._removals:
            manifest.require_format(WITH_GAPS)
        return True

    def close(self) -> None:
        for each in self._rewrites:
            each.path.unlink(missing_ok=True)


def _update_provenance(manifest: Manifest, removal: Removal) -> None:
    row = "WHERE partition = ? AND first = ?"
    if removal.provenance:
        packed = msgspec.msgpack.encode(removal.provenance)
        manifest.execute(f"UPDATE provenance SET packed = ? {row}", (packed, removal.partition, removal.first))
    else:
        manifest.execute(f"DELETE FROM provenance {row}", (removal.partition, removal.first))


class _Rewrite:
    """Writes a part again without the rows of some removals, which are in the order of their offsets."""

    def __init__(self, part: Part, removals: Sequence[Removal], path: Path) -> None:
        self.part, self.partition, self.path = part, removals[0].partition, path
        self.staged: StagedPart | None = None
        """None if no row is left."""
        self.removed_times: list[pa.Array] = []
        self._removals = removals
        self._firsts = [each.first for each in removals]
        self._kept = [repeat(0) if each.kept is None else iter(each.kept) for each in removals]
        self._gaps: list[tuple[int, int]] = []

    def write(self, partition: str, *, mergeable: bool) -> None:
        part, only = self.part, self._removals[0]
        if only.kept is None and only.first <= part.first and part.first + part.contents.size <= only.end:
            self.removed_times = [pc.unique(table[TIME]) for table in read_rows(part, columns=[TIME])]
            return
        groups = self._groups()
        if (first := next(groups, None)) is not None:
            contents = write_part(self.path, chain([first], groups), part.contents.columns)
            self.staged = StagedPart(self.path, partition, contents.with_gaps(self._gaps), mergeable)

    def _groups(self) -> Iterator[pa.Table]:
        part, buffer, old_gaps = self.part, RowGroupBuffer(), dict(self.part.contents.gaps)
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
            buffer.add(table.filter(mask := pa.array(stays)))
            self.removed_times.append(pc.unique(table[TIME].filter(pc.invert(mask))))
            if buffer and buffer.full:
                yield buffer.take()
        if buffer:
            yield buffer.take()

    def _stays(self, offset: int) -> bool:
        """It must be called once for each row, in order."""
        place = bisect_right(self._firsts, offset) - 1
        return place < 0 or offset >= self._removals[place].end or bool(next(self._kept[place]))

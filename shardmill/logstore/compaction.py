"""Merges adjacent small parts of a partition. Rows keep their order and their offsets."""

import fcntl
import time
import uuid
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TextIO

from shardmill.logstore.arrow import pa
from shardmill.logstore.layout import common_kinds
from shardmill.logstore.manifest import Manifest, Part, StagedPart, staging_folder
from shardmill.logstore.parquet import RowGroupBuffer, read_rows, write_part

FAN_IN = 8
IDLE_SECONDS = 600
_MERGED_BYTES = 128 << 20
_MAX_PARTS_PER_MERGE = 256
_BUDGET_SECONDS = 1


def compact(manifest: Manifest) -> None:
    """Do the merges that are due, unless another worker is compacting. The lock only avoids duplicate work."""
    due = manifest.execute(
        "SELECT id, name, fresh, written < ?2 FROM partitions WHERE fresh IS NOT NULL AND (fresh >= ?1 OR written < ?2)"
        " ORDER BY fresh DESC",
        (FAN_IN, time.time() - IDLE_SECONDS),
    ).fetchall()
    if not due:
        return
    deadline = time.monotonic() + _BUDGET_SECONDS
    with open_lock(manifest) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        for partition, name, fresh, idle in due:
            while run := choose_run(
                manifest.mergeable_parts(partition), idle=idle, stops=manifest.unmergeable_offsets(partition)
            ):
                _merge(manifest, partition, name, run)
                if time.monotonic() > deadline:
                    return
            with manifest.transaction():
                manifest.execute(
                    "UPDATE partitions SET fresh = CASE WHEN ?1 AND fresh = ?2 THEN NULL ELSE max(0, fresh - ?2) END"
                    " WHERE id = ?3",
                    (idle, fresh, partition),
                )


def open_lock(manifest: Manifest) -> TextIO:
    """Open the file that is locked by whoever rewrites the store's parts."""
    return staging_folder(manifest.folder).with_name("compacting").open("a")


def choose_run(parts: Sequence[Part], *, idle: bool, stops: Sequence[int] = ()) -> Sequence[Part]:
    """Choose adjacent parts to merge, if any. `stops` are the offsets of the other parts, which no run may span.

    Until the partition is idle, no part may be over a third of the total, so that a row is rewritten only a few times.
    """
    sizes = [part.contents.size - sum(size for _, size in part.contents.gaps) for part in parts]
    stretches = [bisect_right(stops, part.first) for part in parts]
    for start in range(len(parts)):
        best, total, largest = start, 0, 0
        for index in range(start, min(len(parts), start + _MAX_PARTS_PER_MERGE)):
            total, largest = total + sizes[index], max(largest, sizes[index])
            if stretches[index] != stretches[start] or total > _MERGED_BYTES:
                break
            if idle or (index - start + 1 >= FAN_IN and 3 * largest <= total):
                best = index
        if best > start:
            return parts[start : best + 1]
    return []


def _merge(manifest: Manifest, partition: int, name: str, run: Sequence[Part]) -> None:
    kinds = common_kinds([part.contents.columns for part in run])

    def groups() -> Iterator[pa.Table]:
        buffer = RowGroupBuffer(kinds)
        for part in run:
            for table in read_rows(part, width=len(kinds)):
                buffer.add(table)
                if buffer.full:
                    yield buffer.take()
        if buffer:
            yield buffer.take()

    path = staging_folder(manifest.folder) / uuid.uuid4().hex
    try:
        contents = write_part(path, groups(), kinds)
        is_small = contents.size < _MERGED_BYTES // FAN_IN
        manifest.replace_parts(partition, run, StagedPart(path, name, contents.with_gaps(_gaps_in(run)), is_small))
    finally:
        path.unlink(missing_ok=True)
    manifest.update_links()


def _gaps_in(run: Sequence[Part]) -> list[tuple[int, int]]:
    """Return where rows have been removed, within the parts and between them."""
    gaps: Counter[int] = Counter()
    rows, offset = 0, run[0].first
    for part in run:
        gaps[rows] += part.first - offset
        gaps.update({rows + row: size for row, size in part.contents.gaps})
        rows, offset = rows + part.contents.rows, part.first + part.contents.size
    return sorted((+gaps).items())

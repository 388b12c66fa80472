"""Merges adjacent small parts of a partition. Rows keep their order and their offsets."""

import fcntl
import time
import uuid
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
            while run := choose_run(manifest.mergeable_parts(partition), idle=idle):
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


def choose_run(parts: Sequence[Part], *, idle: bool) -> Sequence[Part]:
    """Choose adjacent parts to merge, if any.

    Until the partition is idle, no part may be over a third of the total, so that a row is rewritten only a few times.
    """
    sizes = [part.contents.size for part in parts]
    for start in range(len(parts)):
        best, total, largest, offset = start, 0, 0, parts[start].first
        for index in range(start, min(len(parts), start + _MAX_PARTS_PER_MERGE)):
            total, largest = total + sizes[index], max(largest, sizes[index])
            if parts[index].first != offset or total > _MERGED_BYTES:
                break
            offset += sizes[index]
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
        manifest.replace_parts(
            partition, run, StagedPart(path, name, contents, contents.size < _MERGED_BYTES // FAN_IN)
        )
    finally:
        path.unlink(missing_ok=True)
    manifest.update_links()

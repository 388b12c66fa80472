"""The producer's side of a copy: holds the snapshot, and plans each table's ranges under it."""

import time

import msgspec
from msgspec.structs import replace

from shardmill.batch import Blocks, Piece, Shard
from shardmill.errors import Unavailable
from shardmill.sources.message_log import LAYOUT
from shardmill.sources.postgres_changes import ranges
from shardmill.sources.postgres_changes.catalog import Table
from shardmill.sources.postgres_changes.marks import Copy, TableMark
from shardmill.sources.postgres_changes.ranges import Range, StaleSnapshot
from shardmill.sources.postgres_changes.snapshots import Snapshot, SnapshotRequest
from shardmill.sources.protocol import Cut

_FETCH_WAIT_SECONDS = 2


def unread_bytes(shard: Shard, cursor: int) -> int:
    copy = TableMark.of(shard).copy
    return max(1, (shard.copy[1] - cursor) * copy.row_bytes) if copy and shard.copy else 0


def can_resume(copy: Copy | Range, snapshot: Snapshot, file: int | None) -> bool:
    """Whether a copy of a table without a key can go on under this snapshot.

    Its rows must not have moved. And their 32-bit transaction ids must be unambiguous, which they are until they wrap.
    """
    if copy.visible in ("", snapshot.visible):
        return True
    return copy.file == file and int(snapshot.visible.split(":")[1]) < 1 << 32


def cut_range(url: str, shard: Shard, start: int, table: Table, snapshot: Snapshot, wanted: int) -> Cut:
    """Raise `StaleSnapshot` if the copy needs a new snapshot."""
    mark = TableMark.of(shard)
    copy, (first, expected_end) = mark.copy, shard.copy or (start, start)
    assert copy
    part, rows = Range(table.name, mark.definition.id, mark.definition.key, snapshot), 0
    if copy.last is None:
        mark = replace(mark, since=snapshot.lsn if mark.since is None else mark.since, is_published=True)
        part = replace(part, truncated=(snapshot.lsn, snapshot.time) if copy.truncates else None)
    if not copy.is_skipped:
        with ranges.opened(url, part) as opened:
            if copy.last is None:
                copy, expected = opened.measure(copy)
                expected_end = start + expected
            if copy.last:
                last, rows = opened.next_bound(copy, wanted)
                part = replace(part, after=copy.after, last=last, visible=copy.visible, file=copy.file)
    rows += bool(part.truncated)
    is_last, end = part.last == (copy.last or ()), start + rows
    shard = replace(mark, copy=None if is_last else replace(copy, after=part.last, truncates=False)).on(shard)
    shard = replace(shard, copy=(first, end if is_last else max(expected_end, end + 1)))
    reference, size = msgspec.msgpack.encode(part), rows * max(1, copy.row_bytes)
    piece = Piece(shard.id, shard.name, start, end, 0, LAYOUT, reference, message_bytes=size)
    return Cut(replace(shard, size=unread_bytes(shard, end)), piece, None)


class Copier:
    def __init__(self, url: str) -> None:
        self._url = url
        self._request: SnapshotRequest | None = None

    def snapshot(self, slot: str, wait: float) -> Snapshot | None:
        """Ask for a snapshot if there is none. Return None if it is not ready in `wait` seconds."""
        request = self._request = self._request or SnapshotRequest(self._url, slot)
        try:
            return request.snapshot if request.wait(wait) else None
        except Unavailable:
            self.release()
            raise

    @property
    def has_expired(self) -> bool:
        return bool(self._request and self._request.has_expired)

    @property
    def waited_seconds(self) -> float:
        return self._request.waited_seconds if self._request else 0

    def release(self) -> None:
        if self._request:
            self._request.close()
        self._request = None

    def cut(self, shard: Shard, start: int, table: Table, snapshot: Snapshot, wanted: int) -> Cut | None:
        assert self._request
        self._request.touch()
        try:
            return cut_range(self._url, shard, start, table, snapshot, wanted)
        except StaleSnapshot:
            self.release()
            return None

    def fetch(self, slot: str, piece: Piece, table: Table | None) -> Blocks:
        """Read a range that a worker could not, under the present snapshot."""
        part = msgspec.msgpack.decode(piece.reference, type=Range)
        deadline = time.monotonic() + _FETCH_WAIT_SECONDS
        while (left := deadline - time.monotonic()) > 0 and (snapshot := self.snapshot(slot, left)):
            is_same = table and (table.id, table.key) == (part.id, part.key)
            if not (table and is_same and can_resume(part, snapshot, table.definition.files.get(part.id))):
                return Blocks([])  # The table is gone, or a new copy of it takes the place of this one.
            try:
                blocks = ranges.read_range(self._url, replace(part, snapshot=snapshot), piece.start)
                return Blocks.of(block.payload for block in blocks)
            except StaleSnapshot:
                self.release()
        raise Unavailable(WAITING)


WAITING = (
    "Unavailable: the copy waits for transactions in the source to end, since a snapshot can only begin after them"
)

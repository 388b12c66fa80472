"""The manifest's list of changes: the seconds in which each write added or removed events.

A rollup finds in it the windows that it has to compute, without reading any event.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, chain
from operator import sub
from typing import NamedTuple

import msgspec

from shardmill.core.compression import zstd
from shardmill.logstore.manifest import Manifest, Partition


def pack_seconds(bounds: list[int]) -> bytes:
    """`bounds` has the first and the last second of each run of seconds, in ascending order."""
    return zstd.compress(msgspec.msgpack.encode(list(map(sub, bounds, [0, *bounds]))), level=1)


class Changes(NamedTuple):
    partitions: list[Partition]
    number: int
    """The number of the latest change."""
    listed: list[bytes]
    unlisted: list[tuple[int, int]]
    """The time ranges of parts whose changes the list no longer has, or an earlier release wrote."""

    def runs(self) -> Iterable[tuple[int, int]]:
        """The first and the last second of runs that include all seconds in which events have changed."""
        return chain(chain.from_iterable(map(_unpack_seconds, self.listed)), self.unlisted)


def read_changes(manifest: Manifest, after: int, sizes: Mapping[int, int]) -> Changes:
    """Return what has happened since the change numbered `after`, when the partitions had these sizes."""
    with manifest.snapshot():
        partitions, rows = manifest.partitions(), []
        if manifest.has_table("changes"):
            query = "SELECT number, partition, size, seconds FROM changes WHERE number > ? ORDER BY number"
            rows = manifest.execute(query, (after,)).fetchall()
        listed: Counter[int] = Counter()
        for _, partition, size, _ in rows:
            listed[partition] += size
        unlisted = [
            (part.contents.earliest, part.contents.latest)
            for each in partitions
            if not each.removed and sizes.get(each.id, 0) + listed[each.id] < each.size
            for part in manifest.parts_holding(each.id, sizes.get(each.id, 0), each.size)
            if part.first + part.contents.size > sizes.get(each.id, 0)
        ]
    return Changes(partitions, rows[-1][0] if rows else after, [row[3] for row in rows], unlisted)


def _unpack_seconds(packed: bytes) -> Iterator[tuple[int, int]]:
    bounds = accumulate(msgspec.msgpack.decode(zstd.decompress(packed)))
    return zip(bounds, bounds, strict=True)

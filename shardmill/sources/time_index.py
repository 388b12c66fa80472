"""The earliest and latest event time in each range of a shard, by which a backfill skips what cannot match.

A shard's index is a run of fixed-size entries. Commits append to it in any order, and a worker compacts it when it has
grown long. A range without an entry is simply read.
"""

import struct
from collections.abc import Iterable
from itertools import starmap
from typing import NamedTuple
from zlib import crc32

import msgspec

from shardmill.core.record_time import RecordTime
from shardmill.sources.protocol import Source

ANY_TIME = (-(2**63), 2**63 - 1)
"""The times of a range with records whose time has not been read."""
NO_TIME = ANY_TIME[::-1]
"""The times of a range in which no record has one."""

_ENTRY = struct.Struct("<Iqqqq")
_MOST_ENTRIES = 384
_SHORTEST_SECONDS = 900
"""Neighbouring ranges that together span no more than this are merged, as backfills are rarely shorter."""


class IndexedRange(NamedTuple):
    settings: int
    """A checksum of the settings under which the times were read. Under others the entry says nothing."""
    start: int
    end: int
    earliest: int
    latest: int

    def joined(self, other: "IndexedRange") -> "IndexedRange":
        earliest, latest = min(self.earliest, other.earliest), max(self.latest, other.latest)
        return IndexedRange(self.settings, self.start, max(self.end, other.end), earliest, latest)


def settings_checksum(source: Source, time: RecordTime | None) -> int:
    return crc32(msgspec.json.encode([time, source.record_settings]))


def encode(ranges: Iterable[IndexedRange]) -> bytes:
    return b"".join(starmap(_ENTRY.pack, ranges))


def decode(index: bytes) -> list[IndexedRange]:
    return list(map(IndexedRange._make, _ENTRY.iter_unpack(index)))


def compacted(ranges: list[IndexedRange], most: int = _MOST_ENTRIES) -> list[IndexedRange]:
    """Return at most `most` ranges of about equal length that say the same, less exactly.

    Only those with the settings of the last entry are kept.
    """
    if len(ranges) <= 1:
        return ranges
    ranges = sorted(each for each in ranges if each.settings == ranges[-1].settings)
    whole, longest = ranges[-1].end - ranges[0].start, 0
    while len(ranges := _merged(ranges, longest)) > most and longest < whole:
        longest = max(longest + longest // 4 + 1, whole // most)
    # Ranges with gaps between them cannot be merged, so the shortest are dropped.
    return sorted(sorted(ranges, key=lambda each: each.start - each.end)[:most])


def compact(index: bytes) -> bytes:
    return encode(compacted(decode(index)))


def outside(index: bytes, settings: int, window: tuple[float, float]) -> list[range]:
    """Return the ranges of the shard in which no record's time is within the window, in order and joined."""
    found: list[range] = []
    for each in sorted(decode(index)):
        if each.settings == settings and (each.latest < window[0] or each.earliest >= window[1]):
            if found and each.start <= found[-1].stop:
                found[-1] = range(found[-1].start, max(found[-1].stop, each.end))
            else:
                found.append(range(each.start, each.end))
    return found


def _merged(ranges: list[IndexedRange], longest: int) -> list[IndexedRange]:
    merged = ranges[:1]
    for each in ranges[1:]:
        both = merged[-1].joined(each)
        is_small = both.end - both.start <= longest or both.latest - both.earliest <= _SHORTEST_SECONDS
        if is_small and each.start <= merged[-1].end:
            merged[-1] = both
        else:
            merged.append(each)
    return merged

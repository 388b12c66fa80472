"""Where delivered events came from. Targets store this, so that `backfill --replace` can find the events again."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import NamedTuple

import msgspec

from shardmill.core.compression import zstd

Window = tuple[float, float]
"""A range of Unix times, with the end excluded."""


class Origin(NamedTuple):
    """Neighbouring records of one shard, by the positions of the first and the last."""

    key: str
    """See `origin_key`."""
    first: int
    last: int


def origin_key(ledger: str, settings: int, shard: str, claimed: Window | str | None) -> str:
    """Name a shard as one kind of lane has read it.

    `settings` is the checksum of the settings under which times were read. `claimed` is a backfill's range, None for
    the live job, and `REDELIVERED` for a lane that delivers records on behalf of the others.
    """
    if isinstance(claimed, tuple):
        claimed = float(claimed[0]), float(claimed[1])
    return blake2b(msgspec.json.encode([ledger, settings, shard, claimed]), digest_size=6).hexdigest()


REDELIVERED = "redelivered"


class Selection(msgspec.Struct, frozen=True):
    """Says which of a writer's stored events a replacement removes."""

    window: Window
    """The range of their records' times."""
    ends: Mapping[str, int]
    """By the key of their origin, the position before which their records lie."""

    def includes(self, origin: Origin) -> bool:
        return origin.last < self.ends.get(origin.key, 0)


class Provenance(msgspec.Struct, frozen=True, array_like=True):
    """Consecutive events of one origin, with the time of the record that each came from."""

    origin: Origin
    count: int
    bounds: tuple[int, int]
    """No time is earlier than the first of these, or later than the second."""
    packed_times: bytes

    @classmethod
    def of(cls, origin: Origin, bounds: tuple[int, int], times: Sequence[str]) -> "Provenance":
        return cls(origin, len(times), bounds, zstd.compress(" ".join(times).encode(), level=1))

    def with_times(self, times: Sequence[str]) -> "Provenance":
        """Return the provenance of some of these events."""
        return self.of(self.origin, self.bounds, times)

    @property
    def times(self) -> list[str]:
        """Unix seconds."""
        return zstd.decompress(self.packed_times).decode().split()

    def within(self, window: Window) -> list[bool]:
        """For each event, whether its record's time is in the window."""
        times = self.times
        answers = {time: window[0] <= int(time) < window[1] for time in set(times)}
        return list(map(answers.__getitem__, times))


UNKNOWN = Origin("", 0, 0)
"""For an event that a target refused before provenance was recorded, and that is replayed now."""


class ProvenanceLog:
    """The provenance of one batch's events at one target, by their ordinals."""

    def __init__(self, writer: str) -> None:
        self.writer = writer
        """Names the host of the job. No other job or host has the same."""
        self._entries: list[Provenance] = []
        self._starts = [0]

    def add(self, entry: Provenance) -> None:
        self._entries.append(entry)
        self._starts.append(self._starts[-1] + entry.count)

    def select(self, ordinals: Sequence[int]) -> Iterator[Provenance]:
        """Yield the provenance of the events with these ordinals, which ascend."""
        done = 0
        while done < len(ordinals):
            place = bisect_right(self._starts, ordinals[done]) - 1
            entry, start = self._entries[place], self._starts[place]
            end = bisect_left(ordinals, start + entry.count, done)
            if end - done < entry.count:
                times = entry.times
                entry = entry.with_times([times[ordinal - start] for ordinal in ordinals[done:end]])
            yield entry
            done = end

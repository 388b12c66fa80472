"""A whole number for each whole number, stored as the ranges in which it stays the same."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate
from operator import sub

import msgspec

from shardmill.core.compression import zstd

EVERYWHERE = -(1 << 62), 1 << 62


class RangeMap:
    """Every key has the value 0 until it is given another. Ranges exclude their ends."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._values: list[int] = []
        """Each holds from its start to the next. Neighbours differ, the first is not 0, and the last is."""

    @classmethod
    def unpack(cls, packed: bytes) -> "RangeMap":
        ranges = cls()
        if packed:
            distances, ranges._values = msgspec.msgpack.decode(zstd.decompress(packed))
            ranges._starts = list(accumulate(distances))
        return ranges

    def pack(self) -> bytes:
        distances = list(map(sub, self._starts, [0, *self._starts]))
        return zstd.compress(msgspec.msgpack.encode([distances, self._values]), level=1) if distances else b""

    def copy(self) -> "RangeMap":
        ranges = RangeMap()
        ranges._starts, ranges._values = self._starts.copy(), self._values.copy()
        return ranges

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RangeMap) and vars(self) == vars(other)

    __hash__ = None  # type: ignore[assignment]

    def __getitem__(self, key: int) -> int:
        return self._before(bisect_right(self._starts, key))

    def set(self, start: int, end: int, value: int) -> None:
        if start < end:
            first, last = bisect_left(self._starts, start), bisect_right(self._starts, end)
            steps = [(start, value)] * (value != self._before(first))
            steps += [(end, self._before(last))] * (value != self._before(last))
            self._starts[first:last] = [key for key, _ in steps]
            self._values[first:last] = [each for _, each in steps]

    def raise_to(self, start: int, end: int, value: int) -> None:
        """Set the value wherever the present one is lower."""
        for first, last, present in list(self.ranges(start, end)):
            if present < value:
                self.set(first, last, value)

    def ranges(self, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Yield the start, end and value of ranges that together cover the given one."""
        place = bisect_right(self._starts, start)
        while start < end:
            stop = min(end, self._starts[place]) if place < len(self._starts) else end
            yield start, stop, self._before(place)
            start, place = stop, place + 1

    def filled(self, start: int = EVERYWHERE[0], end: int = EVERYWHERE[1]) -> Iterator[tuple[int, int]]:
        """Yield the ranges whose value is not 0."""
        return ((first, last) for first, last, value in self.ranges(start, end) if value)

    def extent(self, start: int, end: int) -> range:
        """Return the smallest range that has all the keys from `start` to `end` whose value is not 0."""
        if not (first := next(self.filled(start, end), None)):
            return range(0)
        return range(first[0], end if self[end - 1] else self._starts[bisect_right(self._starts, end - 1) - 1])

    def coarsen(self, most: int) -> None:
        """Keep to about `most` ranges by joining the lowest into one, which gets the highest of their values."""
        if (excess := len(self._starts) - most) > 0:
            self.set(self._starts[0], self._starts[excess], max(self._values[:excess]))

    def _before(self, place: int) -> int:
        return self._values[place - 1] if place else 0

"""Estimates how many bytes of events a stretch of time holds, from the parts' sizes and time ranges."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from shardmill.logstore.manifest import Part


class Volume:
    """Each part's events are taken to be spread evenly over its time range."""

    def __init__(self, parts: Iterable[Part] = ()) -> None:
        changes: dict[int, float] = defaultdict(float)
        for contents in (part.contents for part in parts):
            rate = contents.size / (contents.latest + 1 - contents.earliest)
            changes[contents.earliest] += rate
            changes[contents.latest + 1] -= rate
        self._times, self._totals, rate = sorted(changes), [0.0], 0.0
        for start, end in pairwise(self._times):
            rate += changes[start]
            self._totals.append(self._totals[-1] + max(0, rate) * (end - start))

    def between(self, start: int, end: int) -> int:
        return round(self._before(end) - self._before(start))

    def _before(self, time: int) -> float:
        times, totals = self._times, self._totals
        place = bisect_right(times, time)
        if place in (0, len(times)):
            return totals[place - 1] if place else 0
        share = (time - times[place - 1]) / (times[place] - times[place - 1])
        return totals[place - 1] + share * (totals[place] - totals[place - 1])

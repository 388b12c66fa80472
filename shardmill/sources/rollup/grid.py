"""Where windows begin and end. They are numbered in the order of time."""

import math
from datetime import UTC, datetime, timedelta

from shardmill.core.times.unix import EPOCH, UTC_EPOCH
from shardmill.core.times.zones import to_zone

_HOUR, _WEEK = 3600, 7 * 86400
_FIRST_MONDAY = 4 * 86400
_SAMPLE_DAY = datetime(2026, 1, 1)
_ZONES_KNOWN = 86400 * 365 * 10, 86400 * 365 * 8000
"""From 1980 on, every zone is a whole number of quarter hours from UTC. Earlier times get the offset of then."""


class Grid:
    """A window begins whenever the zone's clock shows a multiple of `every` since 1970, or since a Monday for weeks.

    So a day has 23 or 25 hours when the clocks change. A window that divides an hour always has its full length.
    """

    def __init__(self, every: int, zone: str) -> None:
        self._every, self._zone = every, to_zone(zone) or UTC
        self._origin = _FIRST_MONDAY if every % _WEEK == 0 else 0
        self._offset: int | None = None
        if _HOUR % every == 0 or self._zone.utcoffset(None) is not None:
            self._offset = _seconds(self._zone.utcoffset(_SAMPLE_DAY))
        self.step = math.gcd(every, self._origin, 900 if self._offset is None else self._offset)
        """Every window begins at a multiple of this many seconds."""

    def window_at(self, time: int) -> int:
        if self._offset is not None:
            return (time + self._offset - self._origin) // self._every
        window = (time + self._offset_at(time) - self._origin) // self._every
        while self.start_of(window + 1) <= time:  # The clocks have been set back across a boundary.
            window += 1
        return window

    def start_of(self, window: int) -> int:
        """A boundary that the clocks repeat counts the first time, and one that they skip when they do so."""
        local = window * self._every + self._origin
        if self._offset is not None:
            return local - self._offset
        clock = EPOCH + timedelta(seconds=_known(local))
        before, after = (_seconds(self._zone.utcoffset(clock.replace(fold=fold))) for fold in (0, 1))
        if before >= after:
            return local - before
        skipped = range(local - after, local - before + 1, self.step)
        return next(time for time in skipped if self._offset_at(time) == after)

    def first_from(self, time: float) -> int:
        """Return the first window that does not begin before this time."""
        return self.window_at(math.ceil(time) - 1) + 1

    def _offset_at(self, time: int) -> int:
        return _seconds((UTC_EPOCH + timedelta(seconds=_known(time))).astimezone(self._zone).utcoffset())


def time_text(seconds: float) -> str:
    return f"{UTC_EPOCH + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S} UTC"


def _known(time: int) -> int:
    return min(max(time, _ZONES_KNOWN[0]), _ZONES_KNOWN[1])


def _seconds(offset: timedelta | None) -> int:
    return int(offset.total_seconds()) if offset else 0

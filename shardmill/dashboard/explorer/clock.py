"""Writes times in the one zone that the Query page names."""

from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from shardmill.query.explore.buckets import FIRST_TIME, LAST_TIME


@dataclass(frozen=True)
class Clock:
    zone: ZoneInfo
    name: str

    def text(self, seconds: float) -> str:
        """A time of the hour that the zone repeats gets its offset, and one too far off to be a date stays a number."""
        if not FIRST_TIME <= seconds <= LAST_TIME:
            return str(seconds)
        local = datetime.fromtimestamp(seconds, self.zone)
        is_repeated = local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()
        shown = local if is_repeated else local.replace(tzinfo=None)
        return shown.isoformat(" ", "milliseconds" if local.microsecond else "seconds")


def url_time(seconds: float) -> str:
    """Write a time for a URL, so that it means the same in every zone."""
    within = min(max(seconds, FIRST_TIME), LAST_TIME)
    return datetime.fromtimestamp(within, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")

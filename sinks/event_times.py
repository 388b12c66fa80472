"""An event's time, for the stores that keep it apart from its fields."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from shardmill.core.messages import excerpt
from sinks.encoding.times import read_time

TIME, NANOSECONDS = "__time__", "__time_ns_part__"
SECOND = 1_000_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_SECOND = 2**32 - 1


class EventTime(NamedTuple):
    seconds: int
    nanoseconds: int | None
    """None if the event gives its time in whole seconds."""


@lru_cache(4096)
def event_time(time: str | None, nanoseconds: str | None) -> EventTime | None:
    """Read the texts of `TIME` and `NANOSECONDS`. Return None if there is no time. Raise ValueError with the reason if
    it cannot be read.
    """
    if not time:
        return None
    try:
        whole, rest = divmod(read_time(time) - _EPOCH, timedelta(seconds=1))
    except ValueError:
        raise ValueError(f"the field '{TIME}' is not a time: {excerpt(time)}") from None
    if not 0 <= whole <= _LAST_SECOND:
        raise ValueError(f"the field '{TIME}' is not between the years 1970 and 2106: {excerpt(time)}")
    if not nanoseconds:
        return EventTime(whole, rest.microseconds * 1000 or None)
    if not (nanoseconds.isascii() and nanoseconds.isdigit() and len(nanoseconds) <= 9):
        raise ValueError(f"the field '{NANOSECONDS}' is not a number below one billion: {excerpt(nanoseconds)}")
    return EventTime(whole, int(nanoseconds))

"""Divides a time range into the buckets of a histogram, which begin at round times of a zone."""

from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from itertools import count

HOUR, DAY = 3600, 86400
MONTH, YEAR = 31 * DAY, 372 * DAY
"""These stand for calendar months and years, whatever their length."""
FIRST_TIME, LAST_TIME = -30_610_224_000, 221_845_392_000
"""The years 1000 and 9000. Any bucket between them has ends that `datetime` can hold."""
_MINUTES = [1, 2, 5, 10, 15, 30]
STEPS = [
    *_MINUTES,
    *(60 * each for each in _MINUTES),
    *(HOUR * each for each in (1, 2, 3, 6, 12)),
    *(DAY * each for each in (1, 2, 7)),
    *(MONTH * each for each in (1, 3)),
    *(YEAR * each for each in (1, 2, 5, 10, 20, 50, 100, 500, 1000)),
]
_MONDAY = datetime(2001, 1, 1)


def step_for(seconds: float, most_buckets: int) -> int:
    return next((step for step in STEPS if seconds <= step * most_buckets), STEPS[-1])


def bucket_edges(start: int, end: int, step: int, zone: tzinfo) -> list[int]:
    """Return the buckets' starts, and the end of the last. Together they cover the range from `start` up to `end`."""
    edges: list[int] = []
    for edge in _round_times(datetime.fromtimestamp(start, zone), step):
        if not edges or edge > edges[-1]:  # A day that a zone skipped has no length.
            edges.append(edge)
        if edge >= end:
            break
    return edges


def _round_times(first: datetime, step: int) -> Iterator[int]:
    if step <= HOUR:  # These go by elapsed time, so that the hour that a zone repeats has buckets of its own.
        yield from count(int(first.timestamp()) - (first.minute * 60 + first.second) % step, step)
    elif step < MONTH:
        origin, length = _MONDAY.replace(tzinfo=first.tzinfo), timedelta(seconds=step)
        for number in count((first - origin) // length):
            yield int((origin + number * length).timestamp())
    else:
        months = step // MONTH
        for month in count((first.year * 12 + first.month - 1) // months * months, months):
            yield int(datetime(max(1, month // 12), month % 12 + 1, 1, tzinfo=first.tzinfo).timestamp())

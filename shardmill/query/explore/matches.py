"""The histogram of a search's matches, and one page of them.

Events are ordered by time, and within one second in the order of writing. An event's `Position` counts from the first
match of its second, so neither later events nor compaction change it.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from shardmill.query.explore.buckets import FIRST_TIME, LAST_TIME, bucket_edges, step_for
from shardmill.query.explore.selection import Selection, select_matches
from shardmill.query.rows import Range, Rows
from shardmill.query.search import Search

_MOST_BUCKETS = 120
_PAGE_CHARACTERS = 4 << 20
"""A page of very large events ends early, once it has this much text."""


class Position(NamedTuple):
    time: int
    number: int
    """How many matches of the same second were written before the event."""


@dataclass(frozen=True)
class Histogram:
    step: int
    edges: list[int]
    counts: list[int]


@dataclass(frozen=True)
class PageRequest:
    size: int
    start: Position | None = None
    """The page's first event. None is the first of all matches."""
    oldest_first: bool = False


@dataclass(frozen=True)
class EventPage:
    events: dict[Position, bytes] = field(default_factory=dict)
    """Each event as the JSON that was stored."""
    skipped: int = 0
    """How many matches come before the page."""
    previous: Position | None = None
    """Where the page before begins. None if that is the first page, or if there is none."""
    next: Position | None = None


@dataclass(frozen=True)
class Matches:
    total: int
    histogram: Histogram | None
    page: EventPage
    fields: list[str]
    """The fields that are known without reading every event. A `files` target has only those that the search names."""
    remarks: list[str]


def find_matches(search: Search, rows: Rows, span: Range, zone: str, request: PageRequest) -> Matches:
    with select_matches(search, rows, span, zone) as selection:
        database, catalog = selection.database, selection.catalog
        # This is the only statement that tests every event. All counts are then taken from its result.
        database.execute(
            f"CREATE TABLE seconds AS SELECT {catalog.scan.time} AS time, count(*) AS n {selection.clauses} GROUP BY 1"
        )
        [(total, first, last)] = database.execute("SELECT sum(n), min(time), max(time) FROM seconds").fetchall()
        histogram, page = None, EventPage()
        if total:
            start = first if math.isinf(span.start) else math.ceil(span.start)
            end = last + 1 if math.isinf(span.end) else math.ceil(span.end)
            histogram = _histogram(selection, start, end, zone)
            page = _Pager(selection, request).page()
    return Matches(total or 0, histogram, page, list(catalog.fields), list(catalog.unknown.values()))


def _histogram(selection: Selection, start: int, end: int, zone: str) -> Histogram:
    start = min(max(start, FIRST_TIME), LAST_TIME - 1)
    end = min(max(end, start + 1), LAST_TIME)
    step = step_for(end - start, _MOST_BUCKETS)
    edges = bucket_edges(start, end, step, ZoneInfo(zone))
    unit = math.gcd(*(edge - edges[0] for edge in edges))
    offset = f"least(greatest(time, {start}), {end - 1}) - ({edges[0]})"
    counts = [0] * (len(edges) - 1)
    for units, n in selection.database.execute(
        f"SELECT ({offset}) // {unit}, sum(n) FROM seconds GROUP BY 1"
    ).fetchall():
        counts[bisect_right(edges, edges[0] + units * unit) - 1] += n
    return Histogram(step, edges, counts)


class _Pager:
    def __init__(self, selection: Selection, request: PageRequest) -> None:
        self._selection, self._request = selection, request

    def page(self) -> EventPage:
        size, start, ascending = self._request.size, self._request.start, self._request.oldest_first
        following = self._positions(start, size + 1, ascending)
        events = self._events(following[:size])
        next_start = following[len(events)] if len(following) > len(events) else None
        if start is None:
            return EventPage(events, next=next_start)
        before = Position(start.time, start.number + (-1 if ascending else 1))
        preceding = self._positions(before, size + 1, not ascending)
        previous = preceding[size - 1] if len(preceding) > size else None
        skipped = self._count_from(before, not ascending)
        return EventPage(events, skipped, previous, next_start)

    def _positions(self, start: Position | None, most: int, ascending: bool) -> list[Position]:
        """Return the positions of up to `most` matches, from `start` on."""
        bound = f"time {'>=' if ascending else '<='} {start.time}" if start else "true"
        seconds = f"SELECT time, n FROM seconds WHERE {bound} ORDER BY time {_direction(ascending)} LIMIT {most + 1}"
        found: list[Position] = []
        for time, n in self._selection.database.execute(seconds).fetchall():
            found += (Position(time, each) for each in _numbers(time, n, start, ascending)[: most - len(found)])
        return found

    def _count_from(self, start: Position, ascending: bool) -> int:
        beyond = f"time {'>' if ascending else '<'} {start.time}"
        [(others,)] = self._selection.database.execute(f"SELECT sum(n) FROM seconds WHERE {beyond}").fetchall()
        return int(others or 0) + len(_numbers(start.time, self._count_in(start.time), start, ascending))

    def _count_in(self, time: int) -> int:
        [(n,)] = self._selection.database.execute(f"SELECT sum(n) FROM seconds WHERE time = {time}").fetchall()
        return int(n or 0)

    def _events(self, positions: list[Position]) -> dict[Position, bytes]:
        if not positions:
            return {}
        scan, ascending, first = self._selection.catalog.scan, self._request.oldest_first, positions[0]
        times = [time for time, _ in groupby(positions, itemgetter(0))]
        skipped = first.number if ascending else self._count_in(first.time) - 1 - first.number
        order = ", ".join(f"{place} {_direction(ascending)}" for place in (1, 2, 3))
        # Without an ORDER BY of its own, `row_number` numbers the rows as they are read, which keeps each file's order.
        cursor = self._selection.database.execute(f"""
            SELECT {scan.time}, {scan.file_order}, row_number() OVER (), {", ".join(scan.event_columns)}
            {self._selection.clauses} AND {scan.time} BETWEEN {min(times)} AND {max(times)}
                AND {scan.time} IN ({", ".join(map(str, times))})
            ORDER BY {order} LIMIT {len(positions)} OFFSET {skipped}
        """)
        found: list[tuple[Any, ...]] = []
        room = _PAGE_CHARACTERS
        while room > 0 and (row := cursor.fetchone()):
            found.append(row[3:])
            room -= sum(len(value) for value in row if isinstance(value, str))
        return dict(zip(positions, scan.to_json(found).rstrip(b"\n").split(b"\n"), strict=False))


def _numbers(time: int, count: int, start: Position | None, ascending: bool) -> range:
    """Return the numbers of one second's matches, from `start` on."""
    if start is None or start.time != time:
        return range(count)[:: 1 if ascending else -1]
    return range(max(0, start.number), count) if ascending else range(min(count - 1, start.number), -1, -1)


def _direction(ascending: bool) -> str:
    return "ASC" if ascending else "DESC"

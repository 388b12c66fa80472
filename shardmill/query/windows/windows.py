"""Windows of time, the query that runs for each, and which of a store's parts they lie in."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from shardmill.logstore.manifest import Part
from shardmill.query.rows import JobRows, Rows


class WindowQuery(NamedTuple):
    text: str
    zone: str = "UTC"
    """As DuckDB names it."""
    table: str = ""
    """A name that the SQL may use in place of `log`."""
    ip_databases: Sequence[Path] = ()

    def on(self, store: Rows) -> JobRows:
        return JobRows(store, self.table, ip_databases=self.ip_databases)


class Window(NamedTuple):
    start: int
    end: int
    events: int


def touched_by(parts: Iterable[Part], windows: Sequence[Window]) -> Iterable[Window]:
    """Yield those of the ascending windows that overlap the time range of some part."""
    done = 0
    for places in sorted((_places(part, windows) for part in parts), key=lambda places: places.start):
        yield from windows[max(done, places.start) : places.stop]
        done = max(done, places.stop)


def overlapping(parts: Iterable[Part], windows: Sequence[Window]) -> list[Part]:
    return [part for part in parts if _places(part, windows)]


def _places(part: Part, windows: Sequence[Window]) -> range:
    first = bisect_right(windows, part.contents.earliest, key=itemgetter(1))
    return range(first, bisect_right(windows, part.contents.latest, key=itemgetter(0)))

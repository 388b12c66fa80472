"""Divides windows among DuckDB queries, and finds those in which the query fails."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

import duckdb
from sqlglot import exp

from shardmill.errors import InvalidInput, Unavailable
from shardmill.query.database import Limits, locked_database
from shardmill.query.engine import ALL_TIME, Result, Run, locating_errors
from shardmill.query.errors import BadQuery, OverLimit
from shardmill.query.rows import Range
from shardmill.query.search import parse_search
from shardmill.query.spl import is_pipeline
from shardmill.query.sql.catalog import Catalog
from shardmill.query.stores import PartRows
from shardmill.query.windows.rewriting import parse
from shardmill.query.windows.shared_run import CannotShare, SharedRun, WindowRows
from shardmill.query.windows.windows import Window, WindowQuery

if TYPE_CHECKING:
    from shardmill.query.spl.translation import Translation

_LIMITS = Limits(seconds=300, memory=40 << 20, rows=None, threads=1)
"""Workers run side by side. One thread also adds up fractions in a fixed order."""
_MOST_WINDOWS, _MOST_EVENTS = 10_000, 500_000
"""What one query may cover. Exact percentiles hold their values in memory that DuckDB does not limit."""


class FailedWindow(NamedTuple):
    start: int
    reason: str


class _Describing(Run):
    def select(self, sql: str) -> Result:
        parse(sql, self._job.name)
        return super().select(sql)

    def _translated(self, query: exp.Query) -> str:
        return f"DESCRIBE {super()._translated(query)}"

    def _translated_pipeline(
        self, spl: str, database: duckdb.DuckDBPyConnection, catalog: Catalog
    ) -> tuple["Translation", str]:
        translation, sql = super()._translated_pipeline(spl, database, catalog)
        return translation, f"FROM ({sql}) LIMIT 0"


def check_query(query: WindowQuery, sample: PartRows) -> list[str]:
    """Raise `BadQuery` if the query is invalid for the fields of a sample, and return its remarks. It is not run."""
    search, sql_at = parse_search(query.text)
    if sql_at is None:
        raise BadQuery(
            "a rollup needs SQL or SPL after the search, as in: * | select count(*) as n", query.text, len(query.text)
        )
    run = _Describing(search, query.on(sample), ALL_TIME, query.zone, replace(Limits(), rows=None))
    with locating_errors(query.text, sql_at, run):
        return (run.pipeline if is_pipeline(query.text[sql_at:]) else run.select)(query.text[sql_at:]).remarks


def count_events(store: PartRows, span: Range, step: int) -> list[tuple[int, int]]:
    """For each multiple of `step` seconds that events of the span follow, in order, return it and their number."""
    scan = store.scan([span])
    start, end = map(int, span)
    origin = start - start % step
    try:
        with locked_database(scan.files, "UTC", replace(_LIMITS, memory=Limits.memory)) as database:
            return database.execute(f"""
                SELECT ({scan.time} - ({origin})) // {step} * {step} + ({origin}), count(*)
                FROM {scan.relation} WHERE {scan.time} >= {start} AND {scan.time} < {end} GROUP BY 1 ORDER BY 1
            """).fetchall()
    except duckdb.Error as error:
        raise Unavailable(f"the logstore cannot be read: {str(error).splitlines()[0]}") from None


def run_windows(query: WindowQuery, store: PartRows, windows: Sequence[Window]) -> Iterator[WindowRows | FailedWindow]:
    """Yield each window's rows in their order. The windows ascend, but may be answered in any order."""
    with TemporaryDirectory(prefix="shardmill-") as scratch:
        limits = replace(_LIMITS, spill_folder=scratch)
        waiting = list(_chunks(windows))[::-1]
        while waiting:
            some, has_begun = waiting.pop(), False
            try:
                for rows in (_rows if some[1:] else _rows_alone)(query, store, some, limits):
                    has_begun = True
                    yield rows
            except CannotShare as difference:
                waiting += difference.groups[::-1]
            except (InvalidInput, OverLimit) as error:
                if some[1:] and has_begun:
                    raise Unavailable(str(error)) from None
                if some[1:]:
                    waiting += [some[len(some) // 2 :], some[: len(some) // 2]]
                else:
                    yield FailedWindow(some[0].start, str(error))


def _chunks(windows: Sequence[Window]) -> Iterator[Sequence[Window]]:
    first = events = 0
    for place, window in enumerate(windows):
        if place > first and (events + window.events > _MOST_EVENTS or place - first == _MOST_WINDOWS):
            yield windows[first:place]
            first, events = place, 0
        events += window.events
    if windows:
        yield windows[first:]


def _rows_alone(query: WindowQuery, store: PartRows, windows: Sequence[Window], limits: Limits) -> Iterator[WindowRows]:
    """A window cannot be divided. If what DuckDB cannot spill is too large, it gets the memory that any query has."""
    rows = _rows(query, store, windows, limits)
    try:
        first = next(rows, None)
    except OverLimit:
        rows = _rows(query, store, windows, replace(limits, memory=Limits.memory))
        first = next(rows, None)
    if first:
        yield first
        yield from rows


def _rows(query: WindowQuery, store: PartRows, windows: Sequence[Window], limits: Limits) -> Iterator[WindowRows]:
    search, sql_at = parse_search(query.text)
    kind = SharedRun
    if is_pipeline(query.text[sql_at:]):
        from shardmill.query.spl.windows import SharedPipelineRun

        kind = SharedPipelineRun
    run = kind(search, query, store, windows, limits)
    with locating_errors(query.text, sql_at, run):
        yield from run.window_rows(query.text[sql_at:])

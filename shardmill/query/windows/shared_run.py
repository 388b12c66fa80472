"""One DuckDB query for several windows of one length, each of which gets the rows that it would get alone."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import duckdb
from sqlglot import exp

from shardmill.logstore.layout import TIME, common_kind
from shardmill.query.database import Limits
from shardmill.query.engine import Run
from shardmill.query.rows import Range, Scan
from shardmill.query.search import Search
from shardmill.query.sql.catalog import IS_FRACTION, IS_GIVEN, SAMPLE_ROWS, Catalog
from shardmill.query.sql.statement import limit_rows
from shardmill.query.stores import PartRows
from shardmill.query.values import plain_rows
from shardmill.query.windows import rewriting
from shardmill.query.windows.rewriting import SORT_KEY, WINDOW
from shardmill.query.windows.windows import Window, WindowQuery, overlapping, touched_by

MOST_EXACT_EVENTS = 1_000_000
"""A larger window's percentiles are estimated."""
_FETCHED_ROWS = 1024


class WindowRows(NamedTuple):
    """Consecutive rows of one window's result."""

    start: int
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    has_star: bool = False
    """Whether the query selects `*`, in which a NULL stands for a field that the event lacks."""


class CannotShare(Exception):
    """The query has to be translated differently for each of these groups of windows."""

    def __init__(self, groups: Iterable[Sequence[Window]]) -> None:
        self.groups = list(groups)


def require_alike(windows: Sequence[Window], traits: Iterable[Hashable]) -> None:
    groups: dict[Hashable, list[Window]] = defaultdict(list)
    for window, trait in zip(windows, traits, strict=True):
        groups[trait].append(window)
    if len(groups) > 1:
        raise CannotShare(groups.values())


class SharedRun(Run):
    def __init__(
        self, search: Search, query: WindowQuery, store: PartRows, windows: Sequence[Window], limits: Limits
    ) -> None:
        """The windows ascend. A single one runs as any query does."""
        self._store, self._windows = PartRows(overlapping(store.parts, windows), store.order), windows
        super().__init__(search, query.on(self._store), Range(windows[0].start, windows[-1].end), query.zone, limits)
        self._origin, self._length = windows[0].start, windows[0].end - windows[0].start
        self._is_shared = len(windows) > 1
        numbers = [(window.start - self._origin) // self._length for window in windows]
        self._table = f"(SELECT unnest('{numbers}'::BIGINT[]) AS number) AS {WINDOW}"
        self._number = f"({TIME} - ({self._origin})) // {self._length}"

    def window_rows(self, sql: str) -> Iterator[WindowRows]:
        """The result is sorted, so any error in the query is raised before the first rows."""
        query = rewriting.parse(sql, self._job.name)
        limit_rows(query, None)
        if self._is_shared:
            spacing = ((each.end - each.start, (each.start - self._origin) % self._length) for each in self._windows)
            require_alike(self._windows, spacing if rewriting.can_be_shared(query) else self._windows)
        has_star = any(item.is_star for item in query.selects)
        with self._executed(query) as (cursor, columns, _):
            own = slice(int(self._is_shared), sum(not name.startswith(SORT_KEY) for name in columns))
            types = [str(each[1]) for each in cursor.description][own]
            while rows := cursor.fetchmany(_FETCHED_ROWS):
                for number, of_window in groupby(rows, itemgetter(0)) if self._is_shared else [(0, iter(rows))]:
                    plain = plain_rows([row[own] for row in of_window], types)
                    yield WindowRows(self._origin + number * self._length, columns[own], plain, has_star)

    def _catalog(
        self, database: duckdb.DuckDBPyConnection, scan: Scan, time_filter: str, names: Collection[str] | None
    ) -> Catalog:
        if not self._is_shared:
            return Catalog(database, scan, time_filter, names)
        self._require_same_kinds(scan, names)
        catalog = _SharedCatalog(database, scan, time_filter, names)
        catalog.windows, catalog.table, catalog.number = self._windows, self._table, self._number
        return catalog

    def _require_same_kinds(self, scan: Scan, names: Collection[str] | None) -> None:
        """A field's type follows from the parts that a query reads, which are not the same for each window."""
        wanted = {name.lower() for name in (scan.fields if names is None else names)}
        for name in (name for name in scan.fields if name.lower() in wanted):
            parts = defaultdict(list)
            for part in self._store.parts:
                parts[part.contents.columns.get(name)].append(part)
            if names is None:
                parts.pop(None, None)
            if len(parts) > 1:
                kinds: dict[Window, str] = {}
                for kind in filter(None, parts):
                    for window in touched_by(parts[kind], self._windows):
                        kinds[window] = common_kind(kind, kinds.get(window, kind))
                require_alike(self._windows, map(kinds.get, self._windows))

    def _select_events(self, catalog: Catalog, columns: Sequence[str], shift: int) -> str:
        numbered = [*columns, f"{self._number} AS {WINDOW}"] if self._is_shared else columns
        return super()._select_events(catalog, numbered, shift)

    def _translated(self, query: exp.Query) -> str:
        if self._is_shared or self._windows[0].events <= MOST_EXACT_EVENTS:
            rewriting.make_percentiles_exact(query)
        rewriting.break_ties(query)
        return rewriting.for_each_window(query, self._table) if self._is_shared else super()._translated(query)


class _SharedCatalog(Catalog):
    """Looks at the values of each window apart, so that no window decides how the text of another is read."""

    windows: Sequence[Window]
    table: str
    number: str

    def is_mostly_numbers(self, name: str) -> bool:
        """Counting all values is several times faster than taking each window's sample, and mostly tells the same."""
        sql = self._for_each_window("count(text_number(x)), count(x)", name)
        if sql not in self._test_results:
            counts = self._database.execute(sql).fetchall()
            if any(total > SAMPLE_ROWS and 0 < numbers < total for numbers, total in counts):
                self._test_results[sql] = super().is_mostly_numbers(name)
            else:
                answers = [2 * numbers >= max(1, total) for numbers, total in counts]
                require_alike(self.windows, answers)
                self._test_results[sql] = answers[0]
        return self._test_results[sql]

    def numbers_are_whole(self, name: str) -> bool:
        """In a field of fractions, one value of each window is usually enough to tell."""
        sql = f"SELECT bool_and(({IS_FRACTION}) IS TRUE) FROM ({self._for_each_window('max(x) AS x', name)})"
        return not super()._test(sql) and super().numbers_are_whole(name)

    def _for_each_window(self, aggregates: str, name: str) -> str:
        """Return SQL that aggregates the field's values, as `x`, into one row for each window."""
        values = f"SELECT {self.number} AS number, {self.value(name)} AS x FROM {self.scan.relation}"
        return f"""
            SELECT {aggregates} FROM {self.table}
            LEFT JOIN (FROM ({values} WHERE {self._time_filter}) WHERE {IS_GIVEN}) USING (number)
            GROUP BY number ORDER BY number
        """

    def _values(self, name: str) -> str:
        in_window = f"{self._time_filter} AND {self.number} = {WINDOW}.number"
        return f"(SELECT {self.value(name)} AS x FROM {self.scan.relation} WHERE {in_window})"

    def _test(self, sql: str) -> bool:
        if sql not in self._test_results:
            each = f"SELECT answer.* FROM {self.table}, LATERAL ({sql}) AS answer ORDER BY {WINDOW}.number"
            answers = self._database.execute(each).fetchall()
            require_alike(self.windows, answers)
            self._test_results[sql] = answers[0][0]
        return self._test_results[sql]

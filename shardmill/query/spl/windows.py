"""Running a pipeline for several windows of a rollup at once, by the lateral join that SQL uses."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter

import duckdb
from sqlglot import exp

from shardmill.query.spl.pipeline import translate
from shardmill.query.spl.translation import Translation
from shardmill.query.sql.catalog import Catalog
from shardmill.query.values import as_table
from shardmill.query.windows.rewriting import WINDOW, make_percentiles_exact
from shardmill.query.windows.shared_run import MOST_EXACT_EVENTS, SharedRun, WindowRows, require_alike

_FETCHED_ROWS = 1024


class SharedPipelineRun(SharedRun):
    def window_rows(self, sql: str) -> Iterator[WindowRows]:
        spacing = ((each.end - each.start, (each.start - self._origin) % self._length) for each in self._windows)
        require_alike(self._windows, spacing)
        with self._executed_pipeline(sql) as (cursor, translation, _):
            types = [str(each[1]) for each in cursor.description][1:]
            while rows := cursor.fetchmany(_FETCHED_ROWS):
                for number, of_window in groupby(rows, itemgetter(0)):
                    records = translation.records([row[1:] for row in of_window], types)
                    columns, table = as_table(records, translation.names)
                    start = self._origin + number * self._length
                    yield WindowRows(start, columns, table, has_star=bool(translation.event_columns))

    def _translated_pipeline(
        self, spl: str, database: duckdb.DuckDBPyConnection, catalog: Catalog
    ) -> tuple[Translation, str]:
        """The SQL gives a row's window first."""
        select = partial(self._select_window, catalog)
        translation = translate(spl, database, catalog, select, None, make_repeatable=self._make_exact)
        columns, order = ", ".join(translation.columns), ", ".join(["1", *translation.order])
        if not self._is_shared:
            return translation, f"SELECT 0, {columns} FROM ({translation.body}) ORDER BY {order}"
        rows = f"{self._table}, LATERAL ({translation.body})"
        return translation, f"SELECT {WINDOW}.number, {columns} FROM {rows} ORDER BY {order}"

    def _select_window(self, catalog: Catalog, items: Sequence[str]) -> str:
        selected = self._select_events(catalog, items, 0)
        if not self._is_shared:
            return selected
        return f"SELECT * EXCLUDE ({WINDOW}) FROM ({selected}) AS events WHERE events.{WINDOW} = {WINDOW}.number"

    def _make_exact(self, aggregate: exp.Expr) -> None:
        if self._is_shared or self._windows[0].events <= MOST_EXACT_EVENTS:
            make_percentiles_exact(aggregate)

"""Runs one query and turns DuckDB's errors into errors that point into the query."""

import math
import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import duckdb
import msgspec
from sqlglot import exp

from shardmill.errors import Unavailable
from shardmill.logstore.layout import TIME
from shardmill.query.database import Limits, locked_database
from shardmill.query.errors import BadQuery, OverLimit, SqlProblem
from shardmill.query.matching import condition, names_in
from shardmill.query.presto.functions import refuse_unknown_functions
from shardmill.query.presto.macros import define_functions
from shardmill.query.rows import JobRows, Range, Rows, Scan, identifier
from shardmill.query.search import Search, parse_search
from shardmill.query.spl import is_pipeline
from shardmill.query.sql.binding import Binder
from shardmill.query.sql.catalog import Catalog
from shardmill.query.sql.periods import expand_comparisons, shift_of
from shardmill.query.sql.search_calls import move_searches_to_tables, search_of
from shardmill.query.sql.series import expand_series
from shardmill.query.sql.statement import DEFAULT_ROWS, limit_rows, parse_select
from shardmill.query.sql.tables import LOG, TableNames, target_of
from shardmill.query.sql.trees import check_macro_expansion, to_sql
from shardmill.query.values import as_table, plain_rows

if TYPE_CHECKING:
    from shardmill.query.spl.translation import Translation

ALL_TIME = Range()
_DEFAULT_LIMITS = Limits()


@dataclass(frozen=True)
class Result:
    columns: list[str]
    """The names of the columns, which are unique."""
    rows: list[Sequence[Any]]
    """Values that JSON can hold. Times are text."""
    cut: bool
    """Whether the default limit, as opposed to the query's own LIMIT, left out some rows."""
    events: list[bytes] | None = None
    """For a search alone, and for SPL without `stats`: each row as a JSON object."""
    remarks: list[str] = field(default_factory=list)
    """Likely mistakes, such as a field that no event has."""


def run_query(
    query: str, rows: Rows, span: Range = ALL_TIME, *, zone: str = "UTC", limits: Limits = _DEFAULT_LIMITS
) -> Result:
    """Raises `BadQuery`, `OverLimit`, or `Unavailable` if the rows cannot be read. Any thread may call it."""
    search, sql_at = parse_search(query)
    run = Run(search, rows, span, zone, limits)
    with locating_errors(query, sql_at, run):
        if not sql_at:
            return run.events()
        return (run.pipeline if is_pipeline(query[sql_at:]) else run.select)(query[sql_at:])


@contextmanager
def locating_errors(query: str, sql_at: int | None, run: "Run") -> Iterator[None]:
    sql = query[sql_at:] if sql_at else ""
    first = len(sql) - len(sql.lstrip())
    try:
        yield
        return
    except SqlProblem as problem:
        cause, offset = str(problem), problem.offset or _offset_of_names(str(problem), sql)
    except RecursionError:
        cause, offset = "the SQL is nested too deeply", first
    except UnicodeDecodeError as error:  # DuckDB's error message quotes part of a multi-byte character.
        cause, offset = _cause(error.object.decode(errors="replace")), first
    except duckdb.Error as error:
        if isinstance(error, duckdb.IOException) or any(file in str(error) for file in run.files):
            raise Unavailable(f"the target cannot be read: {_cause(error)}") from None
        cause, offset = _cause(error), run.offset_of_error(error, sql)
    raise BadQuery(cause, query, (sql_at or 0) + max(first, offset))


class Run:
    def __init__(self, search: Search, rows: Rows, span: Range, zone: str, limits: Limits) -> None:
        self._search, self._rows, self._span, self._zone, self._limits = search, rows, span, zone, limits
        self._job = rows if isinstance(rows, JobRows) else JobRows(rows)
        self._now = time.time()
        self.files: list[str] = []

    def events(self) -> Result:
        scan = self._scan([0])
        with locked_database(scan.files, self._zone, self._limits) as database:
            catalog = Catalog(database, scan, self._time_filter(scan, [0]), set(names_in(self._search)))
            selected = self._select_events(catalog, scan.event_columns, 0)
            found = self._fetch(database.execute(f"{selected} ORDER BY {scan.time} DESC LIMIT {DEFAULT_ROWS + 1}"))
        lines = scan.to_json(found[:DEFAULT_ROWS]).rstrip(b"\n").split(b"\n") if found else []
        columns, table = as_table(list(map(_decode_event, lines)))
        return Result(columns, table, len(found) > DEFAULT_ROWS, lines, list(catalog.unknown.values()))

    def pipeline(self, spl: str) -> Result:
        with self._executed_pipeline(spl) as (cursor, translation, catalog):
            types = [str(each[1]) for each in cursor.description]
            found = self._fetch(cursor)
        lines = list(map(msgspec.json.encode, translation.records(found[: translation.most], types)))
        columns, table = as_table(list(map(_decode_event, lines)), translation.names)
        events = lines if translation.event_columns else None
        return Result(columns, table, len(found) > len(table), events, list(catalog.unknown.values()))

    @contextmanager
    def _executed_pipeline(self, spl: str) -> Iterator[tuple[duckdb.DuckDBPyConnection, "Translation", Catalog]]:
        from shardmill.query.spl.pipeline import possible_fields

        names, scan = {*names_in(self._search), *possible_fields(spl)}, self._scan([0])
        with locked_database(scan.files, self._zone, self._limits) as database:
            catalog = self._catalog(database, scan, self._time_filter(scan, [0]), names)
            translation, sql = self._translated_pipeline(spl, database, catalog)
            define_functions(database, sql, self._job.ip_databases)
            yield database.execute(sql), translation, catalog

    def _translated_pipeline(
        self, spl: str, database: duckdb.DuckDBPyConnection, catalog: Catalog
    ) -> tuple["Translation", str]:
        from shardmill.query.spl.pipeline import translate

        translation = translate(
            spl, database, catalog, partial(self._select_events, catalog, shift=0), self._limits.rows
        )
        return translation, translation.sql

    def select(self, sql: str) -> Result:
        query = parse_select(sql, TableNames(self._job.name, list(self._job.others)))
        refuse_unknown_functions(query)
        most = limit_rows(query, self._limits.rows)
        with self._executed(query) as (cursor, columns, catalog):
            types = [str(each[1]) for each in cursor.description]
            found = self._fetch(cursor)
        rows = plain_rows(found[:most], types)
        return Result(columns, rows, len(found) > len(rows), remarks=list(catalog.unknown.values()))

    @contextmanager
    def _executed(self, query: exp.Query) -> Iterator[tuple[duckdb.DuckDBPyConnection, list[str], Catalog]]:
        """Start the query. Give the cursor, the names of its columns, and the fields that it has found."""
        wants_all = any(item.is_star for select in query.find_all(exp.Select) for item in select.expressions)
        move_searches_to_tables(query)
        searches = [self._search, *filter(None, map(search_of, query.find_all(exp.Table)))]
        names = {
            *(name for search in searches for name in names_in(search)),
            *(name for each in query.find_all(exp.Column) for name in _possible_field_names(each)),
        }
        names |= {each.name for join in query.find_all(exp.Join) for each in join.args.get("using") or ()}
        expand_comparisons(query)
        shifts = sorted({0, *map(shift_of, query.find_all(exp.Table))})
        if shifts[1:] and math.isinf(self._span.start):
            # Without a start, the compared periods would overlap and their ratio would mean nothing. So each period
            # is made as long as the shortest offset.
            end = math.ceil(self._now) if math.isinf(self._span.end) else self._span.end
            self._span = Range(end - shifts[1], end)
        targets = dict.fromkeys([LOG, *map(target_of, query.find_all(exp.Table))])
        scans = {target: self._scan(shifts, target) for target in targets}
        with locked_database(self.files, self._zone, self._limits) as database:
            catalogs = {
                target: self._catalog(database, scan, self._time_filter(scan, shifts), None if wants_all else names)
                for target, scan in scans.items()
            }
            binder = Binder(catalogs[LOG], catalogs)
            binder.bind(query)
            check_macro_expansion(query)
            self._create_views(database, query, binder, catalogs)
            translated = self._translated(query)
            define_functions(database, translated, self._job.ip_databases)
            cursor = database.execute(translated)
            for target in list(targets)[1:]:
                remarks = catalogs[target].unknown.items()
                catalogs[LOG].unknown |= {f"{target}.{name}": f"{target}: {remark}" for name, remark in remarks}
            yield cursor, _unique_names([binder.written_name(each[0]) for each in cursor.description]), catalogs[LOG]

    def _catalog(
        self, database: duckdb.DuckDBPyConnection, scan: Scan, time_filter: str, names: Collection[str] | None
    ) -> Catalog:
        return Catalog(database, scan, time_filter, names)

    def _translated(self, query: exp.Query) -> str:
        """Return DuckDB's SQL for a query whose names have been bound."""
        return to_sql(expand_series(query, self._range))

    def _create_views(
        self, database: duckdb.DuckDBPyConnection, query: exp.Expr, binder: Binder, catalogs: Mapping[str, Catalog]
    ) -> None:
        """Make each table a view of its target's events in one period. The search filters only those of `log`."""
        views: dict[tuple[str, int, Search | None], str] = {}
        for table in query.find_all(exp.Table):
            view = views.setdefault((target_of(table), shift_of(table), search_of(table)), f"log_{len(views)}")
            table.set("this", exp.to_identifier(view))
        for (target, shift, search), view in views.items():
            catalog, names = catalogs[target], binder.fields_of[target] or [TIME]
            fields = [f"{catalog.value(name)} AS {identifier(binder.column_name(name))}" for name in names]
            if target == LOG:
                selected = self._select_events(catalog, fields, shift)
            else:
                scan = catalog.scan
                selected = f"SELECT {', '.join(fields)} FROM {scan.relation} WHERE {self._time_filter(scan, [shift])}"
            further = f" AND {condition(search, catalog)}" if search else ""
            database.execute(f"CREATE VIEW {view} AS {selected}{further}")

    def offset_of_error(self, error: duckdb.Error, sql: str) -> int:
        is_cast = isinstance(error, duckdb.ConversionException) and "shardmill: " not in str(error)
        return _offset_of_names("'cast' " * is_cast + _cause(error), sql)

    def _range(self, shift: int) -> Range:
        start, end = self._span
        return Range(start - shift, (self._now if shift and math.isinf(end) else end) - shift)

    def _scan(self, shifts: Sequence[int], target: str = LOG) -> Scan:
        rows = self._rows if target == LOG else self._job.others[target]()
        scan = rows.scan(list(map(self._range, shifts)))
        self.files += scan.files
        return scan

    def _time_filter(self, scan: Scan, shifts: Sequence[int]) -> str:
        """Return the SQL condition for being in the query's range, moved back by any of `shifts` seconds."""

        def bounds(span: Range) -> str:
            finite = [(sign, end) for sign, end in zip((">=", "<"), span, strict=True) if math.isfinite(end)]
            return " AND ".join(f"{scan.time} {sign} {math.ceil(end)}" for sign, end in finite) or "true"

        return f"({' OR '.join(bounds(self._range(shift)) for shift in shifts)})"

    def _select_events(self, catalog: Catalog, columns: Sequence[str], shift: int) -> str:
        where = f"{self._time_filter(catalog.scan, [shift])} AND {condition(self._search, catalog)}"
        return f"SELECT {', '.join(columns)} FROM {catalog.scan.relation} WHERE {where}"

    def _fetch(self, cursor: duckdb.DuckDBPyConnection) -> list[Sequence[Any]]:
        rows: list[Sequence[Any]] = []
        room = self._limits.memory // 2
        while some := cursor.fetchmany(256):
            rows += some
            room -= len(repr(some)) + 48 * len(some) * (len(some[0]) + 1)
            if room < 0:
                raise OverLimit(
                    f"the result is larger than {self._limits.memory >> 21} MB; select fewer rows or columns"
                )
        return rows


def _offset_of_names(cause: str, sql: str) -> int:
    """Guess where an error is by searching `sql` for the names in its message. DuckDB saw only translated SQL."""
    words = re.findall(r"""["']([\w.:]+)["'(]""", cause)
    places = (re.search(rf"(?<!\w){re.escape(word)}(?!\w)", sql, re.IGNORECASE) for word in words)
    return next((place.start() for place in places if place), 0)


def _possible_field_names(column: exp.Column) -> Iterator[str]:
    parts = [part.name for part in column.parts]
    yield from filter(None, (".".join(parts), ".".join(parts[1:])))


def _decode_event(line: bytes) -> dict[str, Any]:
    event = {}
    for name, value in msgspec.json.decode(line, type=dict[str, msgspec.Raw]).items():
        try:
            event[name] = msgspec.json.decode(value)
        except msgspec.DecodeError:  # A number past the range of doubles.
            event[name] = str(value, "utf-8")
    return event


def _unique_names(names: Sequence[str]) -> list[str]:
    found: dict[str, None] = {}
    for index, name in enumerate(names):
        while name in found:
            name += f"_{index}"
        found[name] = None
    return list(found)


def _cause(error: duckdb.Error | str) -> str:
    if required := re.search(r"'shardmill: (.*?)' to BOOL", str(error)):  # The macro `presto_require` failed.
        return required[1]
    if raised := re.search(r"while executing the UDF: \w+: (.*)", str(error)):
        return raised[1]
    return re.sub(
        r"^[\w ]+ Error: |\. (You might need|Use TRY|Either add).*| in expression .*", "", str(error).splitlines()[0]
    )

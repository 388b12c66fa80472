"""The Query page, and the top values of a field, which that page loads when the field is opened."""

import math
import re
from contextlib import suppress
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from starlette.responses import RedirectResponse, Response

from shardmill.dashboard.explorer.clock import Clock, url_time
from shardmill.dashboard.explorer.events import MAX_PAGE_SIZE, EventRow, event_rows, event_table, events_of_result
from shardmill.dashboard.explorer.histogram import draw
from shardmill.dashboard.explorer.result_charts import MAX_POINTS, chart_of_result
from shardmill.dashboard.explorer.tables import Table, with_times
from shardmill.dashboard.jobs import JobHandle
from shardmill.dashboard.parameters import RANGES, choice, whole_number
from shardmill.dashboard.rendering import render
from shardmill.dashboard.request_context import RequestContext, error_message
from shardmill.dashboard.views.queries import METRICS, Query, Scope, query_in_url, result_of
from shardmill.errors import InvalidInput, ShardmillError
from shardmill.logstore.layout import TIME
from shardmill.monitoring.query_targets import target_rows
from shardmill.query.engine import Result
from shardmill.query.explore.fields import top_values
from shardmill.query.explore.marks import Marker
from shardmill.query.explore.matches import Matches, PageRequest, Position, find_matches
from shardmill.query.explore.suggestions import wider_search
from shardmill.query.explore.terms import exists, split_query, with_term

_PAGE_SIZES = (20, 100, MAX_PAGE_SIZE)
_MOST_COLUMNS = 6
"""Events that SPL has made with more fields than this are summarised in one column."""
_MAX_FIELDS = 1000


def query_page(context: RequestContext) -> Response:
    job, targets = context.job, _queryable_targets(context.job)
    query, problem, found = query_in_url(context.params, targets[0]), "", {}
    try:
        if term := context.params.get("add"):
            return RedirectResponse(context.link(query=with_term(query.query, term), add=None, start=None), 303)
        scope = query.scope(job)
        clock = Clock(ZoneInfo(scope.zone), query.zone if scope.zone.startswith("Etc/") else scope.zone)
        found = _range_values(query, scope, clock)
        found |= _explore(context, query, scope, clock)
    except ShardmillError as error:
        problem = error_message(error)
    return render(
        context,
        "query",
        "Query",
        400 if problem else 200,
        targets=list(dict.fromkeys([*targets, query.target])),
        folder_error=job.folder_error,
        query=query,
        spans=list(dict.fromkeys(["all", "5m", "15m", *RANGES, query.range or "all"])),
        is_live=context.params.get("live") == "1",
        problem=problem,
        **{"ends": {}, "kept_range": "", **found},
    )


def top_values_part(context: RequestContext) -> Response:
    query, name = context.body(Query), context.params.get("field", "")
    top = top_values(split_query(query.query)[0], *query.scope(context.job), name)
    return render(context, "explorer/top_values", top=top, name=name, exists=exists(name))


def _queryable_targets(job: JobHandle) -> list[str]:
    names = []
    for name in () if job.folder_error else job.file.settings.targets:
        with suppress(InvalidInput):
            target_rows(job.file, name)
            names.append(name)
    return [*names, METRICS]


def _range_values(query: Query, scope: Scope, clock: Clock) -> dict[str, object]:
    """Return a custom range's ends for the form, and the range for the links to the job's other pages."""
    if query.range not in ("", "all"):
        return {"kept_range": f"?{urlencode({'range': query.range})}"}
    ends = {name: math.ceil(end) for name, end in zip(("from", "to"), scope.span, strict=True) if math.isfinite(end)}
    exact = {name: url_time(end) for name, end in ends.items()}
    return {
        "ends": {name: (clock.text(end)[:19], exact[name]) for name, end in ends.items()},
        "kept_range": f"?{urlencode(exact)}" if "from" in exact else "",
    }


def _explore(context: RequestContext, query: Query, scope: Scope, clock: Clock) -> dict[str, object]:
    (search, analysis), request = split_query(query.query), _page_request(context)
    result = result_of(query, scope) if analysis else None
    matches = find_matches(search, *scope, PageRequest(min(_PAGE_SIZES)) if result else request)
    rows = event_rows(matches.page.events, Marker(search))
    columns = [name for name in dict.fromkeys(context.request.query_params.getlist("column")) if name != TIME]
    values = {
        "clock": clock,
        "url_time": url_time,
        "matches": matches,
        "histogram": matches.histogram and draw(matches.histogram, scope.span, clock),
        "fields": _field_names(matches, rows, columns),
        "columns": columns,
        "suggestion": None if matches.total else wider_search(query.query, *scope),
        "remarks": (result or matches).remarks,
        "result": result,
    }
    if result and (made := events_of_result(result)):
        rows, names = (
            event_rows(made, Marker(search), are_stored=False),
            [each for each in result.columns if each != TIME],
        )
        shown = names if len(names) <= _MOST_COLUMNS else []
        return values | {"rows": rows, "shown_columns": shown, "table": event_table(rows, shown, clock), "chart": None}
    if result:
        return values | _analysis_values(result, matches, clock)
    table = event_table(rows, columns, clock)
    return values | {"rows": rows, "shown_columns": columns, "table": table, "paging": request, "sizes": _PAGE_SIZES}


def _field_names(matches: Matches, rows: list[EventRow], columns: list[str]) -> list[str]:
    """An object is left out if its members are listed. The chosen columns come first."""
    seen = {name for row in rows for name in row.cells}
    objects = {name.partition(".")[0] for name in seen}
    names = {*seen, *columns, *(name for name in matches.fields if name not in objects)} - {TIME}
    return sorted(names, key=lambda name: (name not in columns, name.lower(), name))[:_MAX_FIELDS]


def _analysis_values(result: Result, matches: Matches, clock: Clock) -> dict[str, object]:
    whole = Table(result.columns, result.rows)
    shown = len(whole.fitting_page().rows)
    table = with_times(whole.first(max(shown, MAX_POINTS + 1)), matches.histogram, clock)
    chart = None if result.events else chart_of_result(table.columns, table.rows)
    return {"rows": [], "table": table.first(shown), "chart": chart}


def _page_request(context: RequestContext) -> PageRequest:
    params, start = context.params, None
    if text := params.get("start"):
        if not (numbers := re.fullmatch(r"(-?[0-9]{1,18})\.([0-9]{1,12})", text)):
            raise InvalidInput(f"start must be an event's position, such as 1772366400.0, not '{text[:50]}'")
        start = Position(int(numbers[1]), int(numbers[2]))
    is_oldest_first = choice(params, "order", ("newest", "oldest")) == "oldest"
    return PageRequest(whole_number(params, "size", 100, MAX_PAGE_SIZE), start, is_oldest_first)

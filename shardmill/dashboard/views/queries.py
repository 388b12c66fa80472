"""A query as a request names it, the query call of the API, and a whole result as CSV."""

import io
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from starlette.responses import Response

from shardmill.core.settings import Settings, convert
from shardmill.dashboard.jobs import JobHandle
from shardmill.dashboard.parameters import parse_time_range
from shardmill.dashboard.request_context import RequestContext
from shardmill.monitoring.etl_metrics import metric_rows
from shardmill.monitoring.query_targets import target_rows
from shardmill.query.engine import Result, run_query
from shardmill.query.explore.suggestions import add_suggestion
from shardmill.query.output import write_csv
from shardmill.query.ranges import parse_range
from shardmill.query.rows import Range, Rows

METRICS = "metrics"


class Scope(NamedTuple):
    """What a query runs on."""

    rows: Rows
    span: Range
    zone: str


class Query(Settings, frozen=True):
    target: str
    query: str = "*"
    range: str = ""
    start: str | float = msgspec.field(name="from", default="")
    to: str | float = ""
    zone: str = "UTC"

    def scope(self, job: JobHandle) -> Scope:
        span, zone = parse_range(str(self.start), str(self.to), self.zone)
        if self.range not in ("", "all"):
            recent = parse_time_range({"range": self.range, "from": str(self.start), "to": str(self.to)})
            span = Range(recent.start, recent.end)
        is_target = self.target != METRICS or (not job.folder_error and METRICS in job.file.settings.targets)
        return Scope(target_rows(job.file, self.target) if is_target else metric_rows(job.monitor), span, zone)


def query_in_url(params: Mapping[str, str], target: str) -> Query:
    given = {name: params[name] for name in Query.__struct_encode_fields__ if params.get(name)}
    return convert({"target": target, "query": ""} | given, Query)


def query_csv(context: RequestContext) -> Response:
    out, query = io.StringIO(), query_in_url(context.params, METRICS)
    write_csv(result_of(query, query.scope(context.job)), out)
    headers = {"Content-Disposition": 'attachment; filename="query.csv"'}
    return Response(out.getvalue(), headers=headers, media_type="text/csv")


def run(context: RequestContext) -> object:
    query = context.body(Query)
    scope = query.scope(context.job)
    result = add_suggestion(result_of(query, scope), query.query, *scope)
    return {"columns": result.columns, "rows": result.rows, "cut": result.cut, "remarks": result.remarks}


def result_of(query: Query, scope: Scope) -> Result:
    return run_query(query.query, scope.rows, scope.span, zone=scope.zone)

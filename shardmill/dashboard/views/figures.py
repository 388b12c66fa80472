"""The list of jobs, and each job's overview and shards."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple

from starlette.responses import Response

from shardmill.dashboard.charts import Chart, ChartSeries
from shardmill.dashboard.jobs import JobHandle, NeverRan
from shardmill.dashboard.notices import job_notices
from shardmill.dashboard.parameters import Page, TimeRange, choice, page_of, parse_time_range, whole_number
from shardmill.dashboard.rendering import render
from shardmill.dashboard.request_context import RequestContext
from shardmill.dashboard.views.alerts import firing
from shardmill.monitoring import (
    FIGURES,
    PROMETHEUS_CONTENT_TYPE,
    Overview,
    ShardFigures,
    Shards,
    cluster,
    list_jobs,
    prometheus_text,
)

_SHARD_ORDERS = ("behind", "name", "ingest", "failed", "bytes_read", "peak_lag_seconds", "backlog_bytes")
_SAMPLED_GRAPHS = ("lag", "freshness", "backlog")
_UNITS: dict[str, Any] = {"events/s": "/s", "events": "count", "ratio": ""}


class Graph(NamedTuple):
    title: str
    meaning: str
    lines: dict[str, tuple[str, str]]
    """For each figure, its name in the legend and its colour."""
    alert_figure: str
    """The figure that "Create alert" starts from."""


def _latency(kind: str, meaning: str) -> Graph:
    lines = {
        f"{kind}_{rank}": (rank, colour) for rank, colour in (("p50", "accent"), ("p95", "violet"), ("p99", "warn"))
    }
    return Graph(f"{kind.title()} latency", meaning, lines, f"{kind}_p95")


_THROUGHPUT = {
    "bytes": {"bytes_read": ("read", "accent"), "bytes_written": ("written", "good")},
    "events": {"ingest": ("read", "accent"), "deliver": ("written", "good"), "catch_up": ("backfills", "violet")},
}


_RETAINED_WAL = Graph(
    "Retained WAL", "Log that PostgreSQL keeps for this job", {"retained_wal": ("retained", "warn")}, "retained_wal"
)


def _graphs(throughput: str, *, has_catch_up: bool, has_slot: bool) -> dict[str, Graph]:
    rates = {"ingest": ("ingest", "accent"), "deliver": ("deliver", "good"), "failed": ("failed", "bad")}
    rates |= {"catch_up": ("backfills", "violet")} if has_catch_up else {}
    throughput_lines = _THROUGHPUT[throughput]
    return {
        "rate": Graph("Processing rate", "Events a second", rates, "failed"),
        "throughput": Graph(
            "Throughput", f"{throughput.title()} a second", throughput_lines, next(iter(throughput_lines))
        ),
        "lag": Graph("Shard consumption latency", "How long events wait", {"lag": ("slowest shard", "violet")}, "lag"),
        "system": _latency("system", "From read to written"),
        "total": _latency("total", "From arrival at the source to written"),
        "freshness": Graph(
            "Data freshness", "Age of the oldest event in progress", {"freshness": ("age", "teal")}, "freshness"
        ),
        "backlog": Graph("Backlog", "Bytes yet to be delivered", {"backlog": ("backlog", "warn")}, "backlog"),
        "ratio": Graph(
            "Delivery ratio", "Events delivered per event read", {"delivery_ratio": ("ratio", "good")}, "delivery_ratio"
        ),
        "unsupported": Graph(
            "Unsupported events", "Undecodable, too large or refused", {"unsupported": ("events", "bad")}, "unsupported"
        ),
    } | ({"retained_wal": _RETAINED_WAL} if has_slot else {})


def home_page(context: RequestContext) -> Response:
    return overview_page(context) if context.jobs.only_job else jobs_page(context)


def jobs_page(context: RequestContext) -> Response:
    names = page_of(context.params, context.jobs.names())
    shown = [JobHandle(context.jobs, name) for name in names.rows]
    rows = [(job.name, now, firing(job) if now else []) for job, now in zip(shown, map(_overview, shown), strict=True)]
    return render(context, "jobs", paging=names, rows=rows, cluster=cluster(context.jobs.client))


def overview_page(context: RequestContext) -> Response:
    span, monitor = parse_time_range(context.params).shortened(), context.job.monitor
    throughput = choice(context.params, "throughput", _THROUGHPUT)
    with ThreadPoolExecutor(1) as pool:  # One thread computes while the other waits for Redis.
        shards = pool.submit(monitor.shards, span.start, span.end, limit=5)
        series = monitor.series(span.start, span.end)
    graphs, has_catch_up = [], any(series.values["catch_up"])
    empty_text = "Backfills and replays are not in this graph" if has_catch_up else Chart.empty_text
    for id, graph in _graphs(throughput, has_catch_up=has_catch_up, has_slot=monitor.has_slot()).items():
        lines = [ChartSeries(name, series.values[figure], colour) for figure, (name, colour) in graph.lines.items()]
        unit = FIGURES[graph.alert_figure].unit
        chart = Chart(
            series.times,
            lines,
            _UNITS.get(unit, unit),
            bars=unit == "events",
            span=_axis(span, series.times),
            empty_text="Not known, as the source was not checked" if id in _SAMPLED_GRAPHS else empty_text,
        )
        graphs.append((id, graph, chart))
    status = monitor.status()
    now = monitor.overview(status)
    return render(
        context,
        "overview",
        "Overview",
        span=span,
        now=now,
        totals=series.totals,
        detail=(series.detail_start, series.detail_end),
        graphs=graphs,
        throughput=throughput,
        shards=shards.result(),
        exceptions=monitor.exceptions(span.start, span.end),
        cluster=cluster(context.jobs.client),
        notices=job_notices(monitor, now, status, firing(context.job)),
    )


def shards_page(context: RequestContext) -> Response:
    span = parse_time_range(context.params).shortened()
    shards, page = _shards(context, span, 25)
    lags = context.job.monitor.shard_lags(span.start, span.end, limit=7)
    folder = "".join(os.path.commonprefix(list(lags.values)).rpartition("/")[:2])  # noqa: RUF071
    lines = [ChartSeries(name.removeprefix(folder), values) for name, values in lags.values.items()]
    chart = Chart(lags.times, lines, "seconds", span=_axis(span, lags.times), always_show_legend=True)
    order = choice(context.params, "sort", _SHARD_ORDERS)
    return render(context, "shards", "Shards", span=span, shards=shards, paging=page, chart=chart, order=order)


def get_jobs(context: RequestContext) -> object:
    names = context.jobs.names()
    return {"jobs": [_overview(JobHandle(context.jobs, name)) or {"job": name, "state": "new"} for name in names]}


def get_job(context: RequestContext) -> object:
    return _overview(context.job) or {"job": context.job.name, "state": "new"}


def get_series(context: RequestContext) -> object:
    span = parse_time_range(context.params)
    return context.job.monitor.series(span.start, span.end)


def get_shards(context: RequestContext) -> object:
    shards, page = _shards(context, parse_time_range(context.params), 100)
    return {"start": shards.start, "end": shards.end, "active": shards.active, **vars(page)}


def get_shard_lags(context: RequestContext) -> object:
    span = parse_time_range(context.params)
    return context.job.monitor.shard_lags(span.start, span.end, whole_number(context.params, "limit", 8, 100))


def get_cluster(context: RequestContext) -> object:
    return cluster(context.jobs.client)


def pause(context: RequestContext) -> object:
    context.job.monitor.ledger.set_paused(True)
    return {"paused": True}


def resume(context: RequestContext) -> object:
    context.job.monitor.ledger.set_paused(False)
    return {"paused": False}


def get_metrics(context: RequestContext) -> Response:
    names = [name for name in list_jobs(context.jobs.client) if context.jobs.only_job in (None, name)]
    return Response(prometheus_text(context.jobs.client, names), media_type=PROMETHEUS_CONTENT_TYPE)


def get_health(context: RequestContext) -> object:
    context.jobs.client.ping()
    return {"status": "ok"}


def _overview(job: JobHandle) -> Overview | None:
    with suppress(NeverRan):
        return job.monitor.overview()
    return None


def _shards(context: RequestContext, span: TimeRange, size: int) -> tuple[Shards, Page[ShardFigures]]:
    params = context.params
    order, part = choice(params, "sort", _SHARD_ORDERS), params.get("name", "").casefold()
    shards = context.job.monitor.shards(span.start, span.end, limit=sys.maxsize)
    rows = [shard for shard in shards.shards if part in shard.name.casefold()]
    if order != "behind":
        rows.sort(key=attrgetter(order), reverse=order != "name")
    return shards, page_of(params, rows, size)


def _axis(span: TimeRange, times: list[int]) -> tuple[float, float]:
    return times[0] if times else span.start, span.end

"""`shardmill.run_query`, and the code that it shares with the `query` command."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

from producer.job import Job, load_job
from shardmill.local.redis_choice import existing_ledger
from shardmill.monitoring import Monitor
from shardmill.monitoring.etl_metrics import metric_rows
from shardmill.monitoring.query_targets import target_rows
from shardmill.query import engine
from shardmill.query.explore.suggestions import add_suggestion
from shardmill.query.ranges import parse_range
from shardmill.query.rows import Rows


class QueryResult(list[dict[str, Any]]):
    """A list with one dict for each row, as `shardmill query --json` prints them."""

    columns: list[str]
    truncated: bool
    """True if there were more rows than the default limit. A LIMIT clause in the query sets another."""
    warnings: list[str]
    """Likely mistakes in the query, such as a field that no event has."""


def run_query(
    path: str | PathLike[str],
    target: str,
    query: str,
    *,
    start: datetime | float | str | None = None,
    end: datetime | float | str | None = None,
    zone: str = "UTC",
) -> QueryResult:
    """Run `search | SQL` on one of a job's targets, or on "metrics", as `shardmill query` does.

    `start` and `end` are datetimes, Unix seconds, or text such as "15m" (ago) and "2026-03-01". The end is excluded.
    Times without a zone are read in `zone`, and times in the result are shown in it.
    """
    found = query_job(Path(path), target, query, _time_text(start), _time_text(end), zone)
    if found.events is None:
        result = QueryResult(dict(zip(found.columns, row, strict=True)) for row in found.rows)
    else:  # Stored events need not all have the same fields.
        result = QueryResult(map(json.loads, found.events))
    result.columns, result.truncated, result.warnings = found.columns, found.cut, found.remarks
    return result


def query_job(path: Path, target: str, query: str, start: str | None, end: str | None, zone: str) -> engine.Result:
    span, zone_name = parse_range(start, end, zone)
    with _open_rows(load_job(path), target) as rows:
        return add_suggestion(engine.run_query(query, rows, span, zone=zone_name), query, rows, span, zone_name)


@contextmanager
def _open_rows(job: Job, name: str) -> Iterator[Rows]:
    """The rows of a target, or the job's metrics. Metrics are in Redis, which must run until the query has ended."""
    if name not in ("metrics", "etl_metrics") or name in job.settings.targets:
        yield target_rows(job, name)
        return
    with existing_ledger(job) as ledger:
        yield metric_rows(Monitor(ledger.client, ledger.name) if ledger else None)


def _time_text(time: datetime | float | str | None) -> str | None:
    if isinstance(time, datetime):
        return time.isoformat()
    return None if time is None else str(time)

"""The figures in Prometheus's text format. No label holds a shard or a message, which keeps the series few."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, get_args

from shardmill.ledger.metrics import Latency, histogram, upper_bound, with_prefix
from shardmill.ledger.server.connection import Client
from shardmill.monitoring.demand import needs_a_worker, processes_wanted
from shardmill.monitoring.figures import State
from shardmill.monitoring.job_status import JobStatus
from shardmill.monitoring.monitor import Monitor, cluster, list_jobs

PROMETHEUS_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_JOB = "job_name"
"""The label is not called `job`, because Prometheus sets that one itself, to the name of the scrape job."""
_BUCKETS = range(20, 90, 4)
"""The ledger's latency buckets that are exported. Their bounds about double, from 38 ms to two and a half hours."""
_COUNTERS = {
    "ingest": ("events_read", "Source records read."),
    "deliver": ("events_delivered", "Events written, to all targets."),
    "dropped": ("events_dropped", "Events that rules discarded."),
    "failed": ("events_failed", "Events that became dead letters."),
    "unsupported": ("events_unsupported", "Failed events that were undecodable, too large or refused by a target."),
    "bytes_read": ("read_bytes", "Bytes read from the source."),
    "bytes_written": ("written_bytes", "Bytes written, to all targets."),
    "bytes_lost": ("lost_bytes", "Bytes that vanished from the source before they were read."),
    "batches": ("batches", "Batches committed."),
}
_LATENCIES: dict[Latency, str] = {"system": "it was read", "total": "it arrived"}
_GAUGES = {
    "lag_seconds": "How long the oldest event that is not yet delivered has waited.",
    "freshness_seconds": "How long ago the oldest event in progress arrived.",
    "backlog_bytes": "Bytes that the live job has yet to deliver.",
    "backlog_is_known": "0 while nothing sees the source, so that the backlog and lag may be higher than reported.",
    "open_batches": "Batches that are planned and not yet committed.",
}


def prometheus_text(client: Client, jobs: Sequence[str] | None = None) -> str:
    """Return the metrics of these jobs, or of every job in this Redis."""
    from prometheus_client import generate_latest

    families, wanted, at_least = _Families(), 0.0, 0
    for job in list_jobs(client) if jobs is None else jobs:
        monitor = Monitor(client, job)
        _add_job(families, monitor, status := monitor.status())
        wanted += processes_wanted(monitor.history, status)
        at_least = max(at_least, needs_a_worker(status))
    found = cluster(client)
    families.add("gauge", "worker_processes", "Worker processes, for all jobs.", {}, sum(found.workers.values()))
    meaning = "Worker processes that would keep up with all jobs and clear their backlog."
    families.add("gauge", "worker_processes_wanted", meaning, {}, max(at_least, math.ceil(wanted)))
    for queue, depth in found.queues.items():
        families.add("gauge", "queue_messages", "Batches that wait for a worker.", {"queue": queue}, depth)
    return generate_latest(families).decode()


class _Families:
    def __init__(self) -> None:
        self._families: dict[str, Any] = {}

    def add(self, kind: str, name: str, meaning: str, labels: dict[str, str], *value: object) -> None:
        from prometheus_client import core

        if name not in self._families:
            family = getattr(core, f"{kind.title()}MetricFamily")
            self._families[name] = family(f"shardmill_{name}", meaning, labels=list(labels))
        self._families[name].add_metric(list(labels.values()), *value)

    def collect(self) -> Iterable[Any]:
        return self._families.values()


def _add_job(families: _Families, monitor: Monitor, status: JobStatus) -> None:
    job, counts, overview = {_JOB: monitor.job}, monitor.counters(), monitor.overview(status)
    for counter, (name, meaning) in _COUNTERS.items():
        families.add("counter", name, meaning, job, counts[counter])
    for target, events in overview.totals.targets.items():
        families.add("counter", "target_events", "Events written to a target.", job | {"target": target}, events)
    misses = sum(with_prefix(counts, "miss:").values())
    families.add("counter", "extraction_misses", "Extractions that matched nothing.", job, misses)
    for warning, events in with_prefix(counts, "warning:").items():
        families.add("counter", "warnings", "Events delivered with a warning.", job | {"warning": warning}, events)
    for name, meaning in _GAUGES.items():
        families.add("gauge", name, meaning, job, getattr(overview, name))
    if (retained := overview.retained_wal_bytes) is not None:
        families.add("gauge", "retained_wal_bytes", "Log that PostgreSQL keeps for the job's slot.", job, retained)
    for state in get_args(State):
        families.add("gauge", "job_state", "1 for the job's state.", job | {"state": state}, state == overview.state)
    latencies = monitor.history.latencies()
    for kind, origin in _LATENCIES.items():
        meaning = f"Time to a live record's delivery from when {origin}."
        families.add("histogram", f"{kind}_latency_seconds", meaning, job, *_histogram(latencies, kind))


def _histogram(counts: Counter[str], kind: Latency) -> tuple[list[tuple[str, int]], float]:
    found = histogram(counts, kind)
    buckets = [(str(upper_bound(top)), sum(records for bucket, records in found if bucket <= top)) for top in _BUCKETS]
    return [*buckets, ("+Inf", sum(records for _, records in found))], counts[f"sum:{kind}"] / 1000

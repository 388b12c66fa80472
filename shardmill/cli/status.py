"""Reads a job's state from its ledger."""

from collections import Counter
from typing import Any

from producer.job import Job
from shardmill.alerts import Alerts, advise
from shardmill.api.summary import misses, summarise
from shardmill.core.dead_letters import DeadLetterStore
from shardmill.ledger import metrics
from shardmill.ledger.history import HALF_HOUR, MINUTE
from shardmill.ledger.job import JobLedger
from shardmill.ledger.server.connection import Client
from shardmill.monitoring import Backfill, Monitor, list_jobs
from shardmill.monitoring.retained_wal import measure_unattended_slots

_RATES = ("ingest", "deliver", "failed")
_FIGURES = ("workers", "open_batches", "backlog_bytes", "lag_seconds", "freshness_seconds", "catch_up_seconds")


def read_status(job: Job | str, ledger: JobLedger | None) -> dict[str, Any]:
    """For a job that is given by its name, `dead_letters` is None, since they are in its state folders."""
    name, targets = (job, []) if isinstance(job, str) else (job.name, list(job.settings.targets))
    if ledger is None or not ledger.hosts():
        return summarise(name, targets, Counter()) | {
            "state": "new",
            "advice": "",
            "backlog_is_known": False,
            "retained_wal_bytes": None,
            "rates": dict.fromkeys(_RATES, 0),
            "latencies": {kind: metrics.percentiles({}, kind) for kind in ("system", "total")},
            **dict.fromkeys((*_FIGURES, "dead_letters"), 0),
            **{
                name: []
                for name in ("problems", "slow_targets", "misses", "backfills", "shards", "alerts", "read_by_minute")
            },
        }
    monitor = Monitor(ledger.client, ledger.name)
    measure_unattended_slots(monitor)
    present, totals = monitor.status(), monitor.counters()
    overview = monitor.overview(present)
    if isinstance(job, str):
        targets, dead_letters = monitor.target_names(), None
    else:
        ledger.collect_letters(store := DeadLetterStore(job.state_folder))
        dead_letters = store.count()
    return summarise(name, targets, totals) | {
        "state": overview.state,
        "rates": {name: overview.rates[name] for name in _RATES},
        "read_by_minute": _read_by_minute(monitor, present.now),
        "latencies": overview.latencies,
        **{name: getattr(overview, name) for name in _FIGURES},
        "backlog_is_known": overview.backlog_is_known,
        "retained_wal_bytes": overview.retained_wal_bytes,
        "dead_letters": dead_letters,
        "problems": overview.problems,
        "slow_targets": overview.slow_targets,
        "misses": misses(totals, metrics.incidents(ledger.client, ledger.keys)),
        "backfills": list(map(_backfill, overview.backfills)),
        "shards": [shard for host in present.hosts for shard in host.shards],
        "alerts": [
            {"rule": state.name, "severity": alert.severity, "title": alert.title, "checked": state.checked}
            for state in Alerts(monitor).states()
            for alert in state.alerts
            if alert.status == "firing"
        ],
        "advice": advise(overview),
    }


def read_jobs(client: Client) -> list[dict[str, Any]]:
    rows = []
    for name in list_jobs(client):
        monitor = Monitor(client, name)
        overview = monitor.overview(present := monitor.status())
        hosts = {lane.hostname for host in present.hosts for lane in host.lanes.values() if lane.hostname}
        totals = {figure: getattr(overview.totals, figure) for figure in _RATES}
        figures = {figure: getattr(overview, figure) for figure in ("backlog_bytes", "backlog_is_known", "lag_seconds")}
        state = overview.state if present.hosts else "new"
        rows.append({"job": name, "state": state, "hosts": sorted(hosts), **totals, **figures})
    return rows


def _read_by_minute(monitor: Monitor, now: float) -> list[int]:
    """The number of records read in each of the last 30 minutes, ending with the current minute."""
    end = int(now // MINUTE + 1) * MINUTE
    minutes = monitor.history.minutes(end - HALF_HOUR, end)
    return [minutes.get(time, Counter())["ingest"] for time in range(end - HALF_HOUR, end, MINUTE)]


def _backfill(backfill: Backfill) -> dict[str, Any]:
    figures = {name: getattr(backfill, name) for name in ("state", "backlog_bytes", "progress")}
    return {"from": backfill.start, "to": backfill.end, **figures}

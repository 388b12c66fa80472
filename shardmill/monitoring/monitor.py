"""One job's figures. Nothing here needs the job file or writes to Redis."""

import math
from collections import Counter
from collections.abc import Callable

from shardmill.batch import LIVE, unpack
from shardmill.errors import InvalidInput
from shardmill.job.spec import Spec
from shardmill.ledger import metrics
from shardmill.ledger.history import KEPT_SECONDS, MINUTE, History, added_up
from shardmill.ledger.job import JobLedger, find_ledger
from shardmill.ledger.keys import BROKER_PREFIX, FORMAT, JOBS, SERVED_FORMATS
from shardmill.ledger.presence import present_workers
from shardmill.ledger.server.broker import SERVED_QUEUES
from shardmill.ledger.server.connection import Client, server_time
from shardmill.monitoring.exceptions import read_exceptions
from shardmill.monitoring.figures import Cluster, ExceptionGroup, Overview, Series, ShardLags, Shards
from shardmill.monitoring.job_status import JobStatus
from shardmill.monitoring.series import read_series, totals_of
from shardmill.monitoring.shards import read_shard_lags, read_shards

Clock = Callable[[], float]
_RECENT_MINUTES = 5
_KEEPING_UP_SECONDS = 5
_RATES = ("ingest", "deliver", "failed", "bytes_read", "bytes_written")


class UnknownJob(InvalidInput):
    """This Redis has no ledger of that name."""


def list_jobs(client: Client) -> list[str]:
    return [name for name in sorted(name.decode() for name in client.smembers(JOBS)) if find_ledger(client, name)]


def cluster(client: Client) -> Cluster:
    """During an upgrade, this includes the workers and messages of earlier releases."""
    queues = {kind: sum(client.llen(BROKER_PREFIX + name) for name in names) for kind, names in SERVED_QUEUES.items()}
    return Cluster(present_workers(client, SERVED_FORMATS[0]), queues)


class Monitor:
    """Reads one job's figures. It is cheap to create, caches nothing, and may be shared by threads.

    A range is in Unix seconds and excludes its end. An empty one, or one over 31 days, raises `InvalidInput`.
    """

    def __init__(self, client: Client, job: str, clock: Clock | None = None) -> None:
        """Raises `UnknownJob`. The default clock is Redis's, because figures are recorded by that clock."""
        if (id := find_ledger(client, job)) is None:
            raise UnknownJob(f"this Redis has no job '{job}'")
        self.client, self.job, self._clock = client, job, clock
        self.ledger = JobLedger(client, job, id, "")
        """The ledger for job-wide calls such as `set_paused` and `hosts`. It is not tied to any host."""
        self.history = History(client, self.ledger.keys)

    def now(self) -> float:
        return self._clock() if self._clock else server_time(self.client)

    def status(self) -> JobStatus:
        return JobStatus(self.ledger, self.now())

    def overview(self, status: JobStatus | None = None) -> Overview:
        status = status or self.status()
        now = status.now
        minute = int(now // MINUTE) * MINUTE
        recent = self.history.minutes(minute - (_RECENT_MINUTES - 1) * MINUTE, minute + MINUTE, detail=True)
        last_two = added_up({time: counts for time, counts in recent.items() if time >= minute - MINUTE})
        backlog, trend, latencies = status.backlog_bytes, status.backlog_trend, added_up(recent)
        return Overview(
            job=self.job,
            time=now,
            state=status.state,
            followed=any(host.live.follow for host in status.hosts),
            paused=status.paused,
            is_moving=status.is_moving,
            totals=totals_of(self.counters(), self.target_names()),
            rates=_rates(status, last_two, now - minute + MINUTE),
            latencies={kind: metrics.percentiles(latencies, kind) for kind in ("system", "total")},
            lag_seconds=status.lag_seconds,
            freshness_seconds=status.freshness_seconds,
            backlog_bytes=backlog,
            backlog_is_known=status.backlog_is_known,
            backlog_trend=trend,
            catch_up_seconds=_catch_up_seconds(status),
            open_batches=len(status.batches) + sum(host.view.parked.count for host in status.hosts),
            workers=sum(present_workers(self.client, self._format()).values()),
            problems=[each.message for live in (True, False) for each in status.outages(live=live)],
            slow_targets=status.slow_targets(),
            backfills=[backfill for host in status.hosts for backfill in host.backfills()],
            retained_wal_bytes=status.retained_wal_bytes,
        )

    def has_slot(self) -> bool:
        return any(self.client.hexists(host.keys.lane + LIVE, "retained_bytes") for host in self.ledger.hosts())

    def _format(self) -> int:
        """The format of the newest release that has run the job."""
        return int(self.client.hget(self.ledger.keys.meta, "format") or FORMAT)

    def counters(self) -> Counter[str]:
        """Return the counters since the job's first run. `shardmill.ledger.metrics` describes their names."""
        return metrics.totals(self.client, self.ledger.keys)

    def series(self, start: float, end: float) -> Series:
        """Return every figure as a series of at most about 370 steps, and the totals of the range."""
        return read_series(self.history, self.status(), *_checked_range(start, end), self.target_names())

    def shards(self, start: float, end: float, limit: int = 100) -> Shards:
        return read_shards(self.history, self.status(), *_checked_range(start, end), limit)

    def shard_lags(self, start: float, end: float, limit: int = 8) -> ShardLags:
        """Return the lag over time of the shards whose peak lag is highest."""
        return read_shard_lags(self.history, self.status(), *_checked_range(start, end), limit)

    def exceptions(self, start: float, end: float) -> list[ExceptionGroup]:
        """Return the groups in order: ongoing ones first, then errors before warnings, then the newest first."""
        return read_exceptions(self.history, self.status(), *_checked_range(start, end), self.spec)

    def target_names(self) -> list[str]:
        return list(spec.targets) if (spec := self.spec()) else []

    def spec(self, version: str = "") -> Spec | None:
        """Return the script, source and targets of a version of the job.

        Without a version, return what the live job last ran with or, if it never ran, what a backfill ran with.
        """
        for lanes in ("live", "any"):
            for host in self.ledger.hosts():
                names = [LIVE] if lanes == "live" else list(host.lane_reports())
                for name in names:
                    wanted = version or self.client.hget(host.keys.lane + name, "spec")
                    if packed := wanted and self.client.hget(host.keys.specs, wanted):
                        return unpack(packed, Spec)
        return None


def _rates(status: JobStatus, counts: Counter[str], seconds: float) -> dict[str, float]:
    """The last minutes' counts say nothing about the present once the job has stopped moving."""
    return {name: round(counts[name] / seconds, 1) if status.is_moving else 0 for name in _RATES}


def _catch_up_seconds(status: JobStatus) -> float | None:
    if not status.is_moving:
        return 0 if status.state != "paused" and status.backlog_is_known and not status.backlog_bytes else None
    if status.lag_seconds < _KEEPING_UP_SECONDS:
        return 0
    return round(status.backlog_bytes / -status.backlog_trend, 1) if status.backlog_trend < 0 else None


def _checked_range(start: float, end: float) -> tuple[float, float]:
    if not (math.isfinite(start) and math.isfinite(end) and 0 <= start < end < 1e11):
        raise InvalidInput("a time range must begin before it ends, and lie after 1970")
    if end - start > KEPT_SECONDS:
        raise InvalidInput("a time range is at most 31 days long, as older figures are not kept")
    return start, end

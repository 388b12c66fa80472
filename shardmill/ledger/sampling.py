"""Records lag, backlog and ongoing outages at intervals, so that the graphs show a stall although nothing commits."""

import math
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

from shardmill.batch import LIVE
from shardmill.ledger import metrics
from shardmill.ledger.lane import Lane
from shardmill.ledger.metrics import Incident, Report, hold_incident
from shardmill.ledger.views import OpenBatch

_SAMPLE_SECONDS = 10
_TREND_SECONDS = 60
_NOTEWORTHY_SECONDS = 2
"""A shorter wait is just a batch filling up. The batch's commit reports it, so it is not sampled."""
_REPORTED_SHARDS = 100
_SAMPLED_SHARDS = 2000
"""A sample has the lag of this many of the oldest open pieces and waiting shards, since a period lists no more."""


class Sampler:
    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._backlogs: deque[int] = deque(maxlen=_TREND_SECONDS)
        self._times: deque[float] = deque(maxlen=_TREND_SECONDS)
        self._sample_at, self._trouble_noted_at = time.monotonic() + _NOTEWORTHY_SECONDS, 0.0
        self._waiting: dict[str, float] = {}
        self._alone_since: float | None = None
        self._trouble: tuple[float, str] | None = None
        self._retained: int | None = None
        self._retained_noted_at = -math.inf

    def report(self) -> dict[str, object]:
        """Return the values that go with the lane's lease. Monitoring works out the job's current state from them."""
        span = self._times[-1] - self._times[0] if self._times else 0
        return {
            "trend": round((self._backlogs[-1] - self._backlogs[0]) / span) if span else 0,
            "waiting": self._waiting,
            "trouble": self._trouble,
            "alone_since": self._alone_since,
            **({} if self._retained is None else {"retained_bytes": self._retained}),
        }

    def observe(
        self, batches: Sequence[OpenBatch], waiting: Mapping[str, float], backlog: int, slots: int, outage: str
    ) -> None:
        """After each step. `waiting` has, by shard id, when its oldest unplanned bytes arrived."""
        now, tick = time.time(), time.monotonic()
        if outage:
            self.note_trouble(outage)
        else:
            self._trouble = None
        if not waiting:
            self._waiting = {}
        if self._times and tick - self._times[-1] < 1:
            return
        self._times.append(tick)
        self._backlogs.append(backlog)
        self._alone_since = None if slots else min(self._alone_since or now, now)
        overdue_before = now - _NOTEWORTHY_SECONDS
        by_age = sorted(waiting, key=waiting.__getitem__)

        def overdue(most: int) -> dict[str, float]:
            return {id: waiting[id] for id in by_age[:most] if waiting[id] < overdue_before}

        self._waiting = overdue(_REPORTED_SHARDS)
        if tick >= self._sample_at and (batches or self._waiting):
            self._sample_at = tick + _SAMPLE_SECONDS
            own = [state for state in batches if state.lane == self._lane.name]
            self._sample(own, overdue(_SAMPLED_SHARDS), backlog, now)

    def note_retained(self, size: int) -> None:
        """For a source that keeps its log until the job has delivered it."""
        self._retained = size
        if time.monotonic() - self._retained_noted_at >= _SAMPLE_SECONDS:
            self._retained_noted_at = time.monotonic()
            self._record(Report(peaks={"retained_wal": size}))

    def note_trouble(self, message: str) -> None:
        """While the producer cannot read its source, or cannot go on at all."""
        now, before = time.time(), self._trouble
        self._trouble = min(before[0], now) if before else now, message
        if not before or time.monotonic() - self._trouble_noted_at >= _SAMPLE_SECONDS:
            self._trouble_noted_at = time.monotonic()
            report = Report(incidents=[Incident(now, "ERROR", "ingest", message, count=0)])
            report.add_peak("lag", (now - self._trouble[0]) * 1000)
            report.add_peak("freshness", (now - self._trouble[0]) * 1000)
            self._record(report)

    def _sample(self, batches: list[OpenBatch], oldest: Mapping[str, float], backlog: int, now: float) -> None:
        lane, report = self._lane, Report(incidents=held_incidents(batches, now))
        report.add_peak("backlog", backlog)
        pieces = sorted((piece for batch in lane.batches(batches) for piece in batch.pieces), key=attrgetter("arrived"))
        overdue = [piece for piece in pieces[:_SAMPLED_SHARDS] if now - piece.arrived > _NOTEWORTHY_SECONDS]
        for piece in overdue:
            report.add_shard(piece.name, lag=now - piece.arrived)
        if overdue:
            report.add_peak("freshness", (now - overdue[0].arrived) * 1000)
        for id, since in oldest.items():
            if shard := lane.shards.get(id):
                report.add_shard(shard.name, lag=now - since)
        if lane.name == LIVE or report.incidents:
            self._record(report)

    def _record(self, report: Report) -> None:
        metrics.record(self._lane.job.client, self._lane.job.keys, self._lane.name, report)


def held_incidents(batches: Iterable[OpenBatch], now: float) -> list[Incident]:
    """Report each held batch's problem as still going on, in the same group in which `Attempt.release` counted it."""
    problems = {state.problem: state.kind for state in batches if state.problem and state.kind != "unreachable"}
    return [hold_incident(now, kind, problem, count=0) for problem, kind in problems.items()]

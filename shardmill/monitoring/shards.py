"""Figures per shard."""

import heapq
import math
from collections.abc import Iterator
from itertools import chain

from shardmill.ledger.history import HOUR, MINUTE, History
from shardmill.ledger.metrics import ShardCounts
from shardmill.monitoring.figures import ShardFigures, ShardLags, Shards
from shardmill.monitoring.job_status import JobStatus
from shardmill.monitoring.spans import Span, covered, split, whole_minutes

OTHERS = "(other shards)"
_LONGEST_BY_MINUTE = 6 * HOUR + MINUTE


def read_shards(history: History, status: JobStatus, start: float, end: float, limit: int) -> Shards:
    spans = _spans(history, start, end, status.now)
    lags, backlogs = status.by_shard
    totals = {name: ShardCounts() for name in lags}
    for _, shards in _read(history, spans):
        for name, counts in shards.items():
            if (total := totals.setdefault(name, counts)) is not counts:
                total.ingest += counts.ingest
                total.failed += counts.failed
                total.size += counts.size
                if counts.lag > total.lag:
                    total.lag = counts.lag
    rows = [
        ShardFigures(
            name or OTHERS,
            each.ingest,
            each.failed,
            each.size,
            each.lag / 1000,
            lags.get(name, 0),
            backlogs[name],
            status.copies.get(name),
        )
        for name, each in totals.items()
    ]
    shown = heapq.nsmallest(limit, rows, key=lambda row: (-int(row.lag_seconds), -row.ingest, row.name))
    first, last = covered(spans, whole_minutes(start, end)[0])
    return Shards(first, last, len(rows), sum(row.ingest > 0 for row in rows), shown, status.backlog_is_known)


def read_shard_lags(history: History, status: JobStatus, start: float, end: float, limit: int) -> ShardLags:
    spans = _spans(history, start, end, status.now)
    period = max((span.period for span in spans), default=HOUR)
    times = list(range(int(start // period) * period, math.ceil(min(end, status.now + 0.001)), period))
    lags: dict[str, dict[int, float]] = {}
    for time, shards in _read(history, spans):
        for name, counts in shards.items():
            recorded, step = lags.setdefault(name or OTHERS, {}), time - time % period
            recorded[step] = max(recorded.get(step, 0), counts.lag / 1000)
    waiting = heapq.nlargest(limit, status.by_shard[0].items(), key=lambda each: each[1])
    for name, lag in waiting:
        for time in times if lag else ():
            if (waited := min(time + period, status.now) - (status.now - lag)) > 0:
                recorded = lags.setdefault(name, {})
                recorded[time] = max(recorded.get(time, 0), round(waited, 1))
    worst = heapq.nlargest(limit, lags, key=lambda name: max(lags[name].values()))
    return ShardLags(period, times, {name: [lags[name].get(time) for time in times] for name in worst})


def _spans(history: History, start: float, end: float, now: float) -> list[Span]:
    """Use minutes if the range is short and the figures per shard are kept for every busy minute, else whole hours."""

    def has_minutes(span: Span) -> bool:
        busy = {time for time, counts in history.minutes(span.start, span.end).items() if counts["ingest"]}
        return busy <= set(history.shard_periods(*span))

    whole = Span(*whole_minutes(start, end), MINUTE)
    if end - start <= _LONGEST_BY_MINUTE and has_minutes(whole):
        return [whole]
    return split(start, end, now, HOUR, has_minutes)


def _read(history: History, spans: list[Span]) -> Iterator[tuple[int, dict[str, ShardCounts]]]:
    return chain.from_iterable(history.shards(*span) for span in spans)

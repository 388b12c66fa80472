"""Turns recorded counters into the figures of a time range."""

from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec

from shardmill.ledger.history import CATCH_UP, DAY, DETAIL_SECONDS, HALF_HOUR, HOUR, MINUTE, History, Steps, added_up
from shardmill.ledger.metrics import percentiles, with_prefix
from shardmill.monitoring.figures import FIGURES, Series, Totals
from shardmill.monitoring.job_status import JobStatus
from shardmill.monitoring.spans import covered, detail_spans, split, whole_minutes

_STEPS = {6 * HOUR: MINUTE, 12 * HOUR: 2 * MINUTE, DAY: 5 * MINUTE, 7 * DAY: HALF_HOUR, 14 * DAY: HOUR}
"""The step of a series, by the longest range for which that step is used."""
_RATES = ("ingest", "deliver", "failed", "dropped", "bytes_read", "bytes_written")

Values = dict[str, float | None]


def read_series(history: History, status: JobStatus, start: float, end: float, targets: Iterable[str]) -> Series:
    step = next((step for longest, step in _STEPS.items() if end - start <= longest + MINUTE), 2 * HOUR)
    lacks_detail = step < HALF_HOUR and start < status.now - DETAIL_SECONDS + step
    first, last = whole_minutes(start, end)
    if step >= HALF_HOUR:
        steps = details = history.half_hours(first, last, step)
    else:
        steps = history.minutes(first, last, step, detail=not lacks_detail)
        details = history.half_hours(first, last) if lacks_detail else steps
    times = [time for time in range(first - first % step, last, step) if time <= status.now]
    absences = [absence for absence in producer_absences(history, status) if absence[1] > first and absence[0] < last]
    stops = stopped_periods(history, status)
    points = []
    for time in times:
        since, until = max(time, first), min(time + step, last)
        counts = steps.get(time, Counter()) if until - since == step else added_up(history.minutes(since, until))
        # A step that has just begun has one batch or none, so divide by at least 10 s to avoid a false peak.
        point = values_of(counts, max(10, min(until, status.now) - since))
        if counts["ingest"]:
            point |= latencies_of(details.get(time - time % HALF_HOUR if lacks_detail else time, {}))
        add_unrecorded_lag(point, status, absences, since, until)
        if not counts["ingest"]:
            mark_unknown(point, stops, since, min(until, status.now))
        points.append(point)
    values = {name: [point.get(name) for point in points] for name in FIGURES}
    totals = totals_of(_counts_between(history, first, last, status.now), targets)
    return Series(first, last, step, times, values, totals, *covered(detail_spans(first, last, status.now), first))


def _counts_between(history: History, start: int, end: int, now: float) -> Counter[str]:
    steps: Steps = {}
    detailed = detail_spans(start, end, now)
    for span in split(start, end, now, HALF_HOUR, lambda _: True):
        if span.period == MINUTE:
            steps |= history.minutes(span.start, span.end, detail=span in detailed)
        else:
            steps |= history.half_hours(span.start, span.end)
    return added_up(steps)


def value_during(history: History, status: JobStatus, figure: str, seconds: float) -> float | None:
    """Return one figure over the last `seconds`. The period is extended back to a whole minute."""
    start, end = int((status.now - seconds) // MINUTE) * MINUTE, int(status.now) + 1
    counts = added_up(history.minutes(start, end, detail=figure.startswith(("system", "total"))))
    point = values_of(counts, status.now - start) | latencies_of(counts)
    add_unrecorded_lag(point, status, producer_absences(history, status), start, end)
    if not counts["ingest"]:
        mark_unknown(point, stopped_periods(history, status), start, status.now)
    return point[figure]


def values_of(counts: Counter[str], seconds: float) -> Values:
    return {name: _rounded(counts[name] / seconds) for name in _RATES} | {
        "catch_up": _rounded(counts[f"{CATCH_UP}ingest"] / seconds),
        "unsupported": counts["unsupported"],
        "delivery_ratio": _ratio(counts),
        "lag": counts["max:lag"] / 1000,
        "freshness": counts["max:freshness"] / 1000,
        "backlog": counts["max:backlog"],
        "retained_wal": counts.get("max:retained_wal"),
    }


def latencies_of(counts: Mapping[str, int]) -> Values:
    return {
        f"{kind}_{rank}": seconds for kind in ("system", "total") for rank, seconds in percentiles(counts, kind).items()
    }


def totals_of(counts: Counter[str], targets: Iterable[str]) -> Totals:
    """Each of `targets` is listed even if it has had no events."""
    counts = counts + Counter(with_prefix(counts, CATCH_UP))
    by_target = dict(sorted((dict.fromkeys(targets, 0) | with_prefix(counts, "target:")).items()))
    return msgspec.convert(
        {name: counts[name] for name in Totals.__struct_fields__}
        | {"delivery_ratio": _ratio(counts), "targets": by_target},
        Totals,
    )


def producer_absences(history: History, status: JobStatus) -> list[tuple[float, float]]:
    """Return the periods in which lag grew while no producer recorded it. Each begins when its oldest event arrived."""
    unattended = any(not host.is_owned(host.live) for host in status.hosts)
    ongoing = [(status.now - status.lag_seconds, status.now)] if unattended and status.lag_seconds else []
    return history.absences() + ongoing


def add_unrecorded_lag(
    point: Values, status: JobStatus, absences: list[tuple[float, float]], start: int, end: int
) -> None:
    """Raise a step's lag, freshness and backlog to what the producer's absences and the current status imply."""
    waited = max((min(end, until) - since for since, until in absences if since < end and until > start), default=0)
    found: dict[str, float] = {
        "lag": waited,
        "freshness": waited if status.freshness_seconds or end < status.now else 0,
    }
    if start <= status.now < end:
        found = {"lag": max(waited, status.lag_seconds), "freshness": status.freshness_seconds}
        found["backlog"] = status.backlog_bytes
        found |= {} if status.retained_wal_bytes is None else {"retained_wal": status.retained_wal_bytes}
    for name, value in found.items():
        point[name] = max(point[name] or 0, round(value, 1))


def stopped_periods(history: History, status: JobStatus) -> list[tuple[float, float]]:
    stopped = [host.live for host in status.hosts if not (host.is_owned(host.live) or host.live.finished)]
    return history.stops() + [(lane.expires / 1000, status.now) for lane in stopped]


def mark_unknown(point: Values, stops: list[tuple[float, float]], start: float, end: float) -> None:
    """In a step in which nothing was read, replace each 0 that only means that nothing looked at the source."""
    is_stopped = any(since <= start and end <= until for since, until in stops)
    # Lag without a backlog is the time since the source was last seen.
    for name in ("lag", "freshness", "backlog") if is_stopped else ("backlog",) if point["lag"] else ():
        point[name] = point[name] or None


def _ratio(counts: Counter[str]) -> float | None:
    return round(counts["deliver"] / counts["ingest"], 6) if counts["ingest"] else None


def _rounded(rate: float) -> float:
    return round(rate, 2 if rate >= 10 else 5)

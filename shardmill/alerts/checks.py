"""Checking a rule once: finding the groups for which its condition is true now."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec

from shardmill.alerts.advice import advise, advise_on, advise_on_query, has_dead_letters
from shardmill.alerts.expressions import Row, parse_condition
from shardmill.alerts.records import Labels
from shardmill.alerts.rules import Rule, Severity
from shardmill.core.messages import count_of, excerpt, size_of
from shardmill.core.settings import BadSetting
from shardmill.ledger.alerts import Replays, read_replays
from shardmill.ledger.history import DAY, MINUTE, added_up
from shardmill.monitoring import FIGURES, ExceptionGroup, Monitor, Overview
from shardmill.monitoring.exceptions import read_exceptions
from shardmill.monitoring.formatting import amount_of, duration_of
from shardmill.monitoring.retained_wal import measure_unattended_slots
from shardmill.monitoring.series import value_during
from shardmill.query.values import cell_text

MAX_GROUPS = 100
GONE_SECONDS = 10
"""The liveness rule ignores a shorter absence of the producer or the workers, which is normal during start-up."""
_COMPARED = {"source_count": "Events read", "delivered_count": "Events delivered", "delivery_ratio": "Delivery ratio"}
_AFFECTED_BY_ERRORS = ("failed", "unsupported", "deliver", "bytes_written", "delivery_ratio", "delivered_count")


class QueryRequest(msgspec.Struct, frozen=True):
    job: str
    target: str
    query: str
    start: float
    end: float


class QueryResult(msgspec.Struct, frozen=True):
    rows: list[dict[str, object]]
    columns: list[str] | None
    """None for a search without SQL, because its events may have any fields."""
    remarks: list[str] = []
    """Likely mistakes, such as a field that no event has."""


class Finding(NamedTuple):
    """A group for which a rule's condition is true at this check."""

    labels: Labels
    severity: Severity
    title: str
    description: str
    advice: str


@dataclass
class CheckResult:
    findings: list[Finding] = field(default_factory=list)
    note: str = ""


class RuleChecker:
    """Checks rules against one reading of the job's status, so that rules checked together see the same moment."""

    def __init__(self, monitor: Monitor, run_query: Callable[[QueryRequest], QueryResult]) -> None:
        self._monitor, self._run_query = monitor, run_query
        self._status = monitor.status()
        self.now = self._status.now

    def check(self, rule: Rule) -> CheckResult:
        """Raises `ShardmillError` if a query fails."""
        if rule.query:
            return self._query(rule, rule.query)
        if rule.figure:
            return self._figure(rule, rule.figure)
        if rule.builtin in _COMPARED:
            return self._comparison(rule, str(rule.builtin))
        if rule.builtin == "retained_wal":
            return CheckResult(self._retained_wal(rule))
        built_in = {"latency": self._latency, "exceptions": self._exceptions, "liveness": self._liveness}
        return CheckResult(built_in[str(rule.builtin)](rule))

    @cached_property
    def _overview(self) -> Overview:
        return self._monitor.overview(self._status)

    def _errors(self, seconds: float) -> list[ExceptionGroup]:
        groups = read_exceptions(self._monitor.history, self._status, self.now - seconds, self.now + 1, lambda _: None)
        errors = [group for group in groups if group.level == "ERROR"]
        return [group for group in errors if not group.catch_up and not self._is_replayed(group, errors)]

    def _is_replayed(self, group: ExceptionGroup, errors: Sequence[ExceptionGroup]) -> bool:
        """Tell whether a replay has taken the group's failed events, and they have not stayed failed."""
        if group.ongoing or not has_dead_letters(group) or self._replays.last <= group.time:
            return False
        failed_again = any(each.catch_up and each.action == group.action and each.time >= group.time for each in errors)
        return not failed_again or self._replays.events >= self._overview.totals.failed

    @cached_property
    def _replays(self) -> Replays:
        return read_replays(self._monitor.ledger)

    def _advice(self, rule: Rule, otherwise: str = "") -> str:
        """Errors are named only for a rule whose figure they can explain."""
        is_affected = (rule.figure or rule.builtin) in _AFFECTED_BY_ERRORS
        errors = self._errors(rule.window_seconds) if is_affected else []
        advice = advise(self._overview) or next(map(advise_on, errors), "")
        return advice or otherwise or "The job keeps up, so look at what its source receives."

    def _latency(self, rule: Rule) -> list[Finding]:
        if (lag := self._status.lag_seconds) <= rule.threshold:
            return []
        late = sorted(((lag, name) for name, lag in self._status.by_shard[0].items() if lag > rule.threshold))
        title = f"Latency is {duration_of(lag)}, over {duration_of(rule.threshold)}"
        description = f"{count_of(len(late), 'shard')} behind; furthest: {late[-1][1]}" if late else ""
        advice = self._advice(rule, "The job is only a little behind. If that lasts, add workers.")
        return [_finding(rule, {}, [{"lags": lag}], title, description, advice)]

    def _exceptions(self, rule: Rule) -> list[Finding]:
        """Make one alert for each action and kind of error, so that constantly failing events cannot hide an outage."""
        kinds: dict[tuple[str, str], list[ExceptionGroup]] = {}
        for group in self._errors(rule.window_seconds):
            kinds.setdefault((group.action, group.kind), []).append(group)
        findings = []
        for (action, kind), groups in kinds.items():
            count, labels = sum(group.count for group in groups), {"action": action} | ({"kind": kind} if kind else {})
            lines = [(f"line {each.line}: " if each.line else "") + excerpt(each.message, 300) for each in groups[:3]]
            title = f"{count_of(count, 'error')} in {action}" + (f" ({kind})" if kind else "")
            row = {"errors": groups[0].message, "count": count}
            findings.append(_finding(rule, labels, [row], title, "\n".join(lines), advise_on(groups[0])))
        return findings

    def _liveness(self, rule: Rule) -> list[Finding]:
        gone = {}
        for host in self._status.hosts:
            if host.dead_since:
                labels = {"part": "producer", "host": host.live.hostname or ""}
                gone[f"The producer on {host.live.hostname} has"] = labels, self.now - host.dead_since
            elif host.live.follow and host.is_owned(host.live) and host.live.alone_since and not self._overview.workers:
                gone["All workers have"] = {"part": "workers"}, self.now - host.live.alone_since
        return [
            _finding(
                rule, labels, [{"seconds": away}], f"{who} been gone for {duration_of(away)}", "", self._advice(rule)
            )
            for who, (labels, away) in gone.items()
            if away >= GONE_SECONDS
        ]

    def _retained_wal(self, rule: Rule) -> list[Finding]:
        measure_unattended_slots(self._monitor)
        if (size := self._monitor.status().retained_wal_bytes or 0) <= rule.threshold:
            return []
        title = f"PostgreSQL retains {size_of(size)} of WAL for this job, over {size_of(rule.threshold)}"
        description = "The source's disk fills until the job has delivered it, or `shardmill delete` drops the slot."
        if self._overview.state == "idle":
            advice = "The job is not running. Run it, with `--follow` or more often."
        else:
            advice = self._advice(rule, "The job keeps up, so look for a long transaction in the source.")
        return [_finding(rule, {}, [{"bytes": size}], title, description, advice)]

    def _comparison(self, rule: Rule, builtin: str) -> CheckResult:
        """Compare the window with a day and a week ago. It ends at a whole minute, so all three are equally long."""
        end = self.now // MINUTE * MINUTE
        windows = [
            self._monitor.history.minutes(end - ago - rule.window_seconds, end - ago) for ago in (0, DAY, 7 * DAY)
        ]
        value, day, week = (_compared(builtin, added_up(window)) for window in windows)
        if not day or not week:
            return CheckResult(note="there is nothing to compare with from a day and a week ago")
        if value is None:
            return CheckResult(note="nothing was read, so there is no ratio")
        if any(round(abs(value / past - 1), 9) <= rule.threshold for past in (day, week)):
            return CheckResult()
        unit = "ratio" if builtin == "delivery_ratio" else "events"
        title = f"{_COMPARED[builtin]}: {value / day - 1:+.0%} on a day ago, {value / week - 1:+.0%} on a week ago"
        description = f"{amount_of(value, unit)} in {duration_of(rule.window_seconds)}, against "
        description += f"{amount_of(day, unit)} and {amount_of(week, unit)}"
        look_at = (
            "the source" if builtin == "source_count" else "the source, and in what the rules drop, split and route"
        )
        advice = self._advice(rule, f"The job keeps up, so look for a change in {look_at}.")
        row = {"value": value, "ratio_1d": value / day, "ratio_1w": value / week}
        return CheckResult([_finding(rule, {}, [row], title, description, advice)])

    def _figure(self, rule: Rule, figure: str) -> CheckResult:
        value = value_during(self._monitor.history, self._status, figure, rule.window_seconds)
        if value is None:
            return self._no_data(rule)
        name, unit = FIGURES[figure]
        for side, limit, sign in (("above", rule.above, 1), ("below", rule.below, -1)):
            if limit is not None and sign * (value - limit) > 0:
                title = f"{name}: {amount_of(value, unit)}, {side} {amount_of(limit, unit)}"
                return CheckResult([_finding(rule, {}, [{"value": value}], title, "", self._advice(rule))])
        return CheckResult()

    def _query(self, rule: Rule, query: str) -> CheckResult:
        window = rule.window_seconds
        end = self.now // window * window if rule.time_frame else self.now
        result = self._run_query(QueryRequest(self._monitor.job, rule.target, query, end - window, end))
        condition, enough = parse_condition(rule.condition.strip() or "true"), rule.count_condition
        check_columns(rule, result)
        if not result.rows and rule.no_data:
            return self._no_data(rule)
        groups: dict[tuple[str, ...], list[Row]] = {} if rule.group_by else {(): []}
        for row in result.rows:
            groups.setdefault(tuple(cell_text(row.get(column))[:200] for column in rule.group_by), []).append(row)
        outcome, advice = CheckResult(note="; ".join(result.remarks)), advise_on_query(rule)
        for values, rows in groups.items():
            matching = list(filter(condition.matches, rows))
            if enough.matches({"__count__": len(matching)}):
                if len(outcome.findings) == MAX_GROUPS:
                    outcome.note = f"only the first {MAX_GROUPS} groups raise alerts"
                    break
                labels = dict(zip(rule.group_by, values, strict=True))
                title = count_of(len(matching), "row") + (f" with {rule.condition}" if rule.condition else " found")
                shown = "\n".join(excerpt(msgspec.json.encode(row).decode(), 300) for row in matching[:3])
                outcome.findings.append(_finding(rule, labels, matching, title, shown, advice, len(rows)))
        return outcome

    def _no_data(self, rule: Rule) -> CheckResult:
        title = f"No data for {duration_of(rule.window_seconds)}"
        return CheckResult(
            [Finding({"data": "none"}, rule.no_data, title, "", self._advice(rule))] if rule.no_data else []
        )


def check_columns(rule: Rule, result: QueryResult) -> None:
    """Raise `BadSetting` if the rule names a column that its query does not have."""
    for key, name in rule.named_columns:
        if result.columns is not None and name not in result.columns:
            raise BadSetting(f"the query has no column '{name}'; it has {', '.join(result.columns)}", key)


def _compared(builtin: str, counts: Counter[str]) -> float | None:
    if builtin == "delivery_ratio":
        return counts["deliver"] / counts["ingest"] if counts["ingest"] else None
    return counts["ingest" if builtin == "source_count" else "deliver"]


def _finding(
    rule: Rule, labels: Labels, matching: Sequence[Row], title: str, description: str, advice: str, rows: int = 1
) -> Finding:
    """Build a finding. The rule's own severities, title and description take precedence over the arguments."""
    met = (each.severity for each in rule.severities if any(map(parse_condition(each.condition).matches, matching)))
    known = {**(matching[0] if matching else {}), **labels}
    known |= {"__count__": rows, "__pass_count__": len(matching), "alert_name": rule.name}

    def filled(template: str) -> str:
        return re.sub(r"\$\{([^{}]*)\}", lambda name: cell_text(known.get(name[1], name[0])), template)[:2000]

    return Finding(
        labels, next(met, rule.severity), filled(rule.title) or title, filled(rule.description) or description, advice
    )

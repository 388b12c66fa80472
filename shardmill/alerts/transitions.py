"""How a check or an edit changes a rule's state, and the history entries and notices that result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from shardmill.alerts.checks import CheckResult
from shardmill.alerts.records import Alert, HistoryEntry, Labels, Notice, RuleState, Silence, Status
from shardmill.alerts.rules import Rule
from shardmill.alerts.store import is_silenced
from shardmill.core.messages import count_of, excerpt
from shardmill.job.units import seconds

_ALERTS_PER_NOTICE = 10
_Event = Literal["firing", "resolved"]


@dataclass
class Change:
    state: RuleState
    history: list[HistoryEntry] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)


def after_failure(state: RuleState, error: str, now: float) -> Change:
    """Record a failed check. It does not count toward `consecutive`, and it does not end any alert."""
    entries = [] if state.status == "error" else [HistoryEntry(now, state.name, "error", "The check failed", error)]
    return Change(replace(state, status="error", note=error), entries)


def after_check(
    job: str, rule: Rule, state: RuleState, outcome: CheckResult, silences: Sequence[Silence], now: float
) -> Change:
    before = {frozenset(alert.labels.items()): alert for alert in state.alerts}
    alerts, history, to_send = [], [], []
    for finding in outcome.findings:
        old = before.pop(frozenset(finding.labels.items()), None)
        checks, was_firing = old.checks + 1 if old else 1, bool(old and old.status == "firing")
        status: Literal["firing", "pending"] = "firing" if was_firing or checks >= rule.consecutive else "pending"
        alert = Alert(finding.labels, status, *finding[1:], old.since if old else now, checks)
        earlier_urls = old.urls if old else []
        alert = replace(alert, urls=earlier_urls)
        if old and was_firing and old.severity == alert.severity:
            alert = replace(alert, notified=old.notified)
        elif status == "firing":
            history.append(_entry(rule.name, "firing", alert, alert.advice, now))
        if status == "firing" and rule.notify and not is_silenced(silences, rule.name, alert.all_labels, now):
            is_due = alert.notified is None or now - alert.notified >= seconds(rule.repeat)
            urls = list(dict.fromkeys(rule.notify))
            to_send += [(url, alert) for url in urls if is_due or url not in earlier_urls]
            alert = replace(alert, notified=now if is_due else alert.notified, urls=urls)
        alerts.append(alert)
    ended = [alert for alert in before.values() if alert.status == "firing"]
    history += [_entry(rule.name, "resolved", alert, "", now) for alert in ended]
    recovered = [(url, alert) for alert in ended for url in alert.urls if rule.recovery]
    notices = _notices(job, rule.name, "firing", to_send, now) + _notices(job, rule.name, "resolved", recovered, now)
    statuses = {alert.status for alert in alerts}
    overall: Status = "firing" if "firing" in statuses else "pending" if alerts else "inactive"
    return Change(replace(state, status=overall, alerts=alerts, note=outcome.note), history, notices)


def after_edit(job: str, rule: Rule | None, state: RuleState, now: float) -> Change:
    """Close alerts at the URLs that the rule no longer notifies, which is all of them if it is deleted or disabled."""
    wanted = rule.notify if rule and rule.enabled else []
    alerts = state.alerts
    if rule:
        # Earlier releases stored no URLs with an alert that they had notified.
        alerts = [replace(each, urls=each.urls or rule.notify) if each.notified else each for each in alerts]
        state = replace(state, recovery=rule.recovery)
    closed = [(url, alert) for alert in alerts for url in alert.urls if url not in wanted and state.recovery]
    if rule and rule.enabled:
        reason, history = "The rule no longer notifies this address.", []
    else:
        reason = f"The rule was {'disabled' if rule else 'deleted'}."
        history = [_entry(state.name, "resolved", each, reason, now) for each in alerts if each.status == "firing"]
    kept = []
    for alert in alerts:
        urls = [url for url in alert.urls if url in wanted]
        kept.append(replace(alert, urls=urls, notified=alert.notified if urls else None))
    return Change(replace(state, alerts=kept), history, _notices(job, state.name, "resolved", closed, now, reason))


def _entry(rule: str, event: _Event, alert: Alert, detail: str, now: float) -> HistoryEntry:
    return HistoryEntry(now, rule, event, alert.title, detail, alert.severity, alert.labels)


def _notices(
    job: str, rule: str, status: _Event, addressed: list[tuple[str, Alert]], now: float, reason: str = ""
) -> list[Notice]:
    """Return one notice for each URL, which covers all the alerts that are addressed to it."""
    notices = []
    for url in dict.fromkeys(url for url, _ in addressed):
        alerts = [alert for to, alert in addressed if to == url]
        subject = excerpt(alerts[0].title, 150) if len(alerts) == 1 else count_of(len(alerts), "alert")
        parts = [_describe(alert, status) for alert in alerts[:_ALERTS_PER_NOTICE]]
        if more := [excerpt(_labels_text(alert.labels), 60) for alert in alerts[_ALERTS_PER_NOTICE:]]:
            parts.append(f"And {len(more)} more: {'; '.join(more)}")
        title, body = f"[{status}] {job}/{rule}: {subject}", "\n\n".join(filter(None, [*parts, reason]))
        labels, is_repeat = [alert.all_labels for alert in alerts], any(url in alert.urls for alert in alerts)
        notices.append(Notice(now, rule, status, title, body, url, labels, is_repeat=is_repeat))
    return notices


def _describe(alert: Alert, status: str) -> str:
    headline = f"{alert.title} ({_labels_text(alert.all_labels)})"
    if status == "resolved":
        return f"Resolved: {headline}"
    return "\n".join(filter(None, [headline, alert.description, f"What to do: {alert.advice}"]))


def _labels_text(labels: Labels) -> str:
    return ", ".join(f"{name}={value}" for name, value in labels.items())

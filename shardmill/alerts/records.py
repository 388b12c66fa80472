"""What is stored about alerts. `msgspec.to_builtins` turns each into JSON values. Times are Unix seconds."""

from typing import Literal

from msgspec import Struct

from shardmill.alerts.rules import Rule, Severity

Status = Literal["inactive", "pending", "firing", "paused", "error"]
Labels = dict[str, str]


class ListedRule(Struct, frozen=True):
    rule: Rule
    """The URLs in its `notify` are redacted. Saving a redacted URL again keeps the real one."""
    origin: Literal["builtin", "file", "dashboard"]
    """A rule from the job file can be changed only there. A saved rule with a `builtin` replaces that built-in rule."""


class Alert(Struct, frozen=True):
    """One group for which a rule's condition holds."""

    labels: Labels
    status: Literal["pending", "firing"]
    severity: Severity
    title: str
    description: str
    advice: str
    """What to do, from the job's own figures."""
    since: float
    checks: int
    """How many checks in a row have found the condition true."""
    notified: float | None = None
    silenced: bool = False
    urls: list[str] = []
    """Where it has been notified. They are the real URLs in Redis, and redacted in what `Alerts.states` returns."""

    @property
    def all_labels(self) -> Labels:
        """The labels with the severity added, which is what silences and notifications see."""
        return self.labels | {"severity": self.severity}


class RuleState(Struct, frozen=True):
    name: str
    status: Status = "inactive"
    checked: float | None = None
    """None until an evaluator has seen the rule."""
    due: float = 0
    alerts: list[Alert] = []
    note: str = ""
    """Why the check failed, or why it could not fire, for example because there is no history to compare with."""
    version: str = ""
    """A hash of the rule that was checked, which shows when the rule has changed."""
    recovery: bool = True
    """The rule's setting, which is still needed once the rule has been deleted."""


class Silence(Struct, frozen=True):
    id: str
    start: float
    end: float
    rule: str = ""
    """Empty for all rules."""
    labels: Labels = {}
    """An alert is silenced if it has all of these. `severity` counts as a label."""
    comment: str = ""

    def covers(self, rule: str, labels: Labels, now: float) -> bool:
        return self.start <= now < self.end and self.rule in ("", rule) and self.labels.items() <= labels.items()


class HistoryEntry(Struct, frozen=True):
    time: float
    rule: str
    event: Literal["firing", "resolved", "error", "sent", "not sent", "given up"]
    """The last three concern a notification."""
    title: str
    detail: str = ""
    """The advice, the error, or where a notification went."""
    severity: Severity | None = None
    labels: Labels = {}


class Notice(Struct, frozen=True):
    """A notification that has yet to reach one URL."""

    time: float
    rule: str
    status: Literal["firing", "resolved"]
    title: str
    body: str
    url: str
    """The real URL in Redis, and a redacted one in what `Alerts.unsent` returns."""
    labels: list[Labels] = []
    """The labels of each of its alerts, so that a silence which begins later can still hold the notice back."""
    attempts: int = 0
    due: float = 0
    error: str = ""
    is_repeat: bool = False
    """Whether the URL has been notified of one of these alerts before."""

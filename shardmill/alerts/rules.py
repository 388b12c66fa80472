"""Alert rules as users write them, and the built-in ones."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from shardmill.alerts.expressions import Condition, parse_condition
from shardmill.core.settings import BadSetting, Settings, convert
from shardmill.job.units import seconds

METRICS = "metrics"
"""The target name that stands for the job's own `etl_metrics` records."""
_CRON_ALIASES = {"hourly": "0 * * * *", "daily": "0 0 * * *", "weekly": "0 0 * * 1"}

Severity = Literal["critical", "high", "medium", "low", "info"]
Builtin = Literal[
    "latency", "exceptions", "delivery_ratio", "source_count", "delivered_count", "liveness", "retained_wal", "all"
]


class Escalation(Settings, frozen=True):
    condition: str
    """An expression, as in the rule's own `condition`."""
    severity: Severity
    """The alert's severity when a matching row meets this condition."""


class Rule(Settings, frozen=True, kw_only=True, omit_defaults=True):
    """A rule has exactly one of `builtin`, `figure` and `query`."""

    name: str = ""
    """Defaults to the value of `builtin`."""
    builtin: Builtin | None = None
    """Replaces the built-in rule of this name. `all` gives its settings to each built-in rule that is not replaced."""
    figure: str | None = None
    """A figure of the job, such as `total_p95`, which is computed over the window."""
    above: float | None = None
    """The threshold of a figure, `latency` (seconds), `retained_wal` (bytes) or a comparison (0.2 is 20%)."""
    below: float | None = None
    """Fire when the figure is under this."""
    query: str | None = None
    """A `search | SQL` query, which runs over the window."""
    target: str = METRICS
    """What the query reads: a `logstore` or `files` target, or the job's `metrics`."""
    condition: str = ""
    """An expression that a row must match. Without one, any row does."""
    count: str = ""
    """How many rows must match, as in `> 3`. The default is at least one."""
    group_by: list[str] = msgspec.field(default_factory=list)
    """Columns to group the rows by. Each group is checked separately and is an alert of its own."""
    window: float | str | None = None
    """At most 24h. The default is 5m."""
    time_frame: bool = False
    """End the window at the last multiple of its length, such as the whole hour, rather than now."""
    every: float | str | None = None
    """A duration, hourly, daily, weekly, or five cron fields in UTC. The default is 1m, and 5m for a query."""
    consecutive: int = 1
    """Fire once the condition has held at this many checks in a row."""
    severity: Severity = "medium"
    """The alert's severity, unless one of `severities` applies."""
    severities: list[Escalation] = msgspec.field(default_factory=list)
    """Conditions with severities. The first condition that a matching row meets sets the alert's severity."""
    no_data: Severity | None = None
    """Fire with this severity when there are no rows at all."""
    recovery: bool = True
    """Notify when an alert ends."""
    repeat: float | str = "4h"
    """How long to wait before notifying again of an alert that is still firing."""
    title: str = ""
    """Replaces the alert's title. `${column}`, `${__count__}`, `${__pass_count__}` and `${alert_name}` are filled."""
    description: str = ""
    """Replaces the alert's text, and is filled in like `title`."""
    notify: list[str] = msgspec.field(default_factory=list)
    """Apprise URLs, or http(s) URLs of webhooks."""
    enabled: bool = True
    """With `false` the rule is kept, but never checked."""

    @property
    def window_seconds(self) -> float:
        return seconds(self._setting("window", "5m"), "window")

    @property
    def threshold(self) -> float:
        return float(self._setting("above", math.inf))

    @property
    def count_condition(self) -> Condition:
        count = self.count.strip() or "> 0"
        return parse_condition(count if count[0] not in "<>=!" else f"__count__ {count}")

    @property
    def named_columns(self) -> list[tuple[str, str]]:
        """The columns that the rule expects of its query, each after the key that names it."""
        in_condition = sorted(parse_condition(self.condition.strip() or "true").columns)
        return [("condition", name) for name in in_condition] + [("group_by", name) for name in self.group_by]

    def next_check(self, last: float) -> float:
        every = str(self._setting("every", "5m" if self.query else "1m")).strip()
        if len((schedule := _CRON_ALIASES.get(every.lower(), every)).split()) != 5:
            return last + seconds(every, "every")
        from croniter import croniter

        try:
            return float(croniter(schedule, datetime.fromtimestamp(last, UTC)).get_next(float))
        except ValueError:
            raise BadSetting(
                f"'{every}' is not a cron schedule that ever runs, such as '0 9 * * 1-5'", "every"
            ) from None

    def _setting(self, name: str, default: object) -> Any:
        value = getattr(self, name)
        return PRESETS.get(self.builtin or "", {}).get(name, default) if value is None else value


_COMPARISON: dict[str, object] = {"above": 0.2, "window": "1h", "every": "1h"}
PRESETS: dict[str, dict[str, object]] = {
    "latency": {"above": 120, "every": "10s"},
    "exceptions": {"window": "10m", "every": "10s"},
    "delivery_ratio": _COMPARISON,
    "source_count": _COMPARISON,
    "delivered_count": _COMPARISON,
    "liveness": {"every": "10s"},
    "retained_wal": {"above": 1 << 30, "every": "10s"},
}
BUILTINS = tuple(PRESETS)


def with_builtins(rules: Sequence[Rule], *, has_slot: bool) -> list[Rule]:
    """Return the built-in rules that `rules` do not replace, followed by `rules`.

    Only a job that has a replication slot gets `retained_wal`.
    """
    shared = next((rule for rule in rules if rule.builtin == "all"), Rule())
    taken = {rule.builtin for rule in rules} | {rule.name for rule in rules}
    taken |= set() if has_slot else {"retained_wal"}
    defaults = [replace(shared, name=name, builtin=name) for name in BUILTINS if name not in taken]
    return defaults + [rule for rule in rules if rule.builtin != "all"]


def read_rule(section: object) -> Rule:
    """Convert a rule's settings, checking only their types. `validation.parse_rule` does the full check."""
    rule = convert(section, Rule)
    return replace(rule, name=rule.name or rule.builtin or "")

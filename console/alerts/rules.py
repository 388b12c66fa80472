"""Alert rules as users write them, and the built-in ones."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from console.alerts.expressions import Condition, parse_condition
from console.monitoring import FIGURES
from shardmill.errors import InvalidInput, suggestion
from shardmill.job.settings import BadSetting, Settings, convert
from shardmill.job.units import seconds

MAX_RULES = 100
METRICS = "metrics"
"""In place of a target's name: the job's `etl_metrics`."""
_MAX_URLS = 10
_CALENDAR = {"hourly": "0 * * * *", "daily": "0 0 * * *", "weekly": "0 0 * * 1"}

Severity = Literal["critical", "high", "medium", "low", "info"]
Builtin = Literal["latency", "exceptions", "delivery_ratio", "source_count", "delivered_count", "liveness", "all"]


class Escalation(Settings, frozen=True):
    condition: str
    """An expression, as in the rule's own `condition`."""
    severity: Severity
    """The alert's severity when a matching row meets this condition."""


class Rule(Settings, frozen=True, kw_only=True, omit_defaults=True):
    """It has one of `builtin`, `figure` and `query`."""

    name: str = ""
    """Defaults to that of `builtin`."""
    builtin: Builtin | None = None
    """Takes the place of that built-in rule. `all` gives its settings to each built-in rule that is not replaced."""
    figure: str | None = None
    """A figure of the job, such as `total_p95`, which is judged over the window."""
    above: float | None = None
    """The threshold of a figure, of `latency` (seconds), or of a day-and-week comparison (0.2 is 20%)."""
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
    """Columns whose values are judged, and notified, as alerts of their own."""
    window: float | str | None = None
    """At most 24h. The default is 5m."""
    time_frame: bool = False
    """End the window at the last multiple of its length, such as the whole hour, rather than now."""
    every: float | str | None = None
    """A duration, hourly, daily, weekly, or five cron fields in UTC. The default is 1m, and 5m for a query."""
    consecutive: int = 1
    """Fire once the condition has held at so many checks in a row."""
    severity: Severity = "medium"
    """The alert's severity, unless one of `severities` applies."""
    severities: list[Escalation] = msgspec.field(default_factory=list)
    """The first whose condition a matching row meets sets the severity."""
    no_data: Severity | None = None
    """Fire with this severity when there are no rows at all."""
    recovery: bool = True
    """Notify when an alert ends."""
    repeat: float | str = "4h"
    """When an alert that goes on is notified again."""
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

    def next_check(self, last: float) -> float:
        every = str(self._setting("every", "5m" if self.query else "1m")).strip()
        if len((schedule := _CALENDAR.get(every.lower(), every)).split()) != 5:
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
        return _PRESETS.get(self.builtin or "", {}).get(name, default) if value is None else value


_COMPARISON: dict[str, object] = {"above": 0.2, "window": "1h", "every": "1h"}
_PRESETS: dict[str, dict[str, object]] = {
    "latency": {"above": 120, "every": "10s"},
    "exceptions": {"window": "10m", "every": "10s"},
    "delivery_ratio": _COMPARISON,
    "source_count": _COMPARISON,
    "delivered_count": _COMPARISON,
    "liveness": {"every": "10s"},
}
BUILTINS = tuple(_PRESETS)
_QUERY_ONLY = ("target", "condition", "count", "group_by", "time_frame")


def with_builtins(rules: Sequence[Rule]) -> list[Rule]:
    """The built-in rules that these leave in place, and then these."""
    shared = next((rule for rule in rules if rule.builtin == "all"), Rule())
    taken = {rule.builtin for rule in rules} | {rule.name for rule in rules}
    defaults = [replace(shared, name=name, builtin=name) for name in BUILTINS if name not in taken]
    return defaults + [rule for rule in rules if rule.builtin != "all"]


def read_rule(section: object) -> Rule:
    """Types only, for what was checked before it was stored."""
    rule = convert(section, Rule)
    return replace(rule, name=rule.name or rule.builtin or "")


def parse_rule(section: object, targets: Mapping[str, Any] | None = None) -> Rule:
    """Raises `BadSetting`, whose `keys` name the field. `targets` are the job's, as its file has them."""
    rule = read_rule(section)
    if sum(bool(kind) for kind in (rule.builtin, rule.figure, rule.query)) != 1:
        raise BadSetting("a rule needs exactly one of 'builtin', 'figure' and 'query'")
    if not re.fullmatch(r"\w[\w .%-]{0,99}", rule.name):
        raise BadSetting("a rule needs a name of up to 100 letters, digits, blanks, '.', '%', '_' and '-'", "name")
    if rule.name in BUILTINS and rule.builtin != rule.name:
        raise BadSetting(f"'{rule.name}' is the name of a built-in rule; choose another", "name")
    _check_thresholds(rule)
    _check_times(rule)
    _check_texts(rule)
    if rule.query:
        _check_query(rule, rule.query, targets)
    elif stray := next((key for key in _QUERY_ONLY if getattr(rule, key) != getattr(Rule(), key)), None):
        raise BadSetting("only a rule with a 'query' has this", stray)
    return rule


def parse_rules(sections: Sequence[object], targets: Mapping[str, Any] | None = None) -> list[Rule]:
    """The job file's `alerts`."""
    if len(sections) > MAX_RULES:
        raise BadSetting(f"a job has at most {MAX_RULES} rules", "alerts")
    rules: list[Rule] = []
    for index, section in enumerate(sections):
        with _under("alerts", index):
            rule = parse_rule(section, targets)
            if any(other.name == rule.name or other.builtin == rule.builtin == "all" for other in rules):
                raise BadSetting(f"there is another rule called '{rule.name}'", "name")
        rules.append(rule)
    return rules


@contextmanager
def _under(*keys: str | int) -> Iterator[None]:
    try:
        yield
    except BadSetting as error:
        raise error.under(*keys) from None
    except InvalidInput as error:
        raise BadSetting(str(error), *keys) from None


def _check_thresholds(rule: Rule) -> None:
    if rule.figure and rule.figure not in FIGURES:
        advice = suggestion(rule.figure, FIGURES) or f"; the figures are {', '.join(FIGURES)}"
        raise BadSetting(f"there is no figure '{rule.figure}'{advice}", "figure")
    if rule.figure and rule.above is None and rule.below is None:
        raise BadSetting("a rule on a figure needs 'above' or 'below'", "above")
    for key in ("above", "below"):
        if (value := getattr(rule, key)) is None:
            continue
        if not rule.figure and key not in _PRESETS.get(rule.builtin or "", {}):
            raise BadSetting("this kind of rule has no such threshold", key)
        if not 0 <= value < math.inf:
            raise BadSetting("must be zero or more", key)
    if rule.above is not None and rule.below is not None and rule.below > rule.above:
        raise BadSetting("every value is above the one or below the other; swap them", "below")


def _check_times(rule: Rule) -> None:
    if not 1 <= rule.window_seconds <= 86400:
        raise BadSetting("must be between 1s and 24h", "window")
    if rule.next_check(0) < 1:
        raise BadSetting("must be at least 1s", "every")
    if seconds(rule.repeat, "repeat") < 1:
        raise BadSetting("must be at least 1s", "repeat")
    if rule.consecutive < 1:
        raise BadSetting("must be at least 1", "consecutive")


def _check_texts(rule: Rule) -> None:
    for index, escalation in enumerate(rule.severities):
        with _under("severities", index, "condition"):
            parse_condition(escalation.condition)
    for key in ("title", "description"):
        if len(getattr(rule, key)) > 1000:
            raise BadSetting("has more than 1,000 characters", key)
    if len(rule.notify) > _MAX_URLS:
        raise BadSetting(f"a rule has at most {_MAX_URLS} URLs", "notify")
    for index, url in enumerate(rule.notify):
        if len(url) > 4000 or not re.match(r"\$\{[A-Za-z_]\w*\}|[A-Za-z][\w+.-]*://\S", url.strip()):
            raise BadSetting("expected a URL such as https://host/hook or slack://..., or '${NAME}'", "notify", index)


def _check_query(rule: Rule, query: str, targets: Mapping[str, Any] | None) -> None:
    from console.query.problems import BadQuery, SqlProblem
    from console.query.search import parse_search
    from console.query.statement import parse_select

    with _under("query"):
        _, sql_at = parse_search(query)
        try:
            if sql_at:
                parse_select(query[sql_at:])
        except SqlProblem as problem:
            raise BadQuery(str(problem), query, (sql_at or 0) + problem.offset) from None
        except RecursionError:
            raise InvalidInput("the SQL is nested too deeply") from None
    with _under("condition"):
        parse_condition(rule.condition.strip() or "true")
    with _under("count"):
        if rule.count_condition.columns != {"__count__"}:
            raise InvalidInput("compare the number of rows, as in '> 3'")
    if targets is not None and rule.target != METRICS:
        kinds = {name: each.get("type") for name, each in targets.items() if isinstance(each, dict)}
        readable = [METRICS, *(name for name, kind in kinds.items() if kind in ("logstore", "files"))]
        if rule.target not in readable:
            raise BadSetting(f"'{rule.target}' is not one of {', '.join(readable)}", "target")

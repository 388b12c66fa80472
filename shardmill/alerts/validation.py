"""Validating alert rules. Each error names the key that is at fault."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

from shardmill.alerts.checks import QueryRequest, check_columns
from shardmill.alerts.expressions import parse_condition
from shardmill.alerts.rules import BUILTINS, METRICS, PRESETS, Rule, read_rule
from shardmill.alerts.subprocess_runner import apprise_schemes, run_query
from shardmill.core.settings import BadSetting
from shardmill.core.variables import VARIABLE
from shardmill.errors import InvalidInput, ShardmillError, suggestion
from shardmill.job.units import seconds
from shardmill.ledger.history import DAY
from shardmill.monitoring import FIGURES, Monitor

MAX_RULES = 100
HIDDEN = "://hidden-"
"""What follows the scheme in a redacted URL."""
_MAX_URLS = 10
_WEBHOOK_SCHEMES = ("http", "https")
_QUERY_ONLY = ("target", "condition", "count", "group_by", "time_frame")


def parse_rule(section: object, targets: Mapping[str, Any] | None = None) -> Rule:
    """Raises `BadSetting`, whose `keys` name the field. `targets` is that section of the job file."""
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
    """Parse the `alerts` section of a job file."""
    if len(sections) > MAX_RULES:
        raise BadSetting(f"a job has at most {MAX_RULES} rules", "alerts")
    rules: list[Rule] = []
    for index, section in enumerate(sections):
        with _errors_under("alerts", index):
            rule = parse_rule(section, targets)
            if any(other.name == rule.name or other.builtin == rule.builtin == "all" for other in rules):
                raise BadSetting(f"there is another rule called '{rule.name}'", "name")
        rules.append(rule)
    return rules


def try_query(monitor: Monitor, rule: Rule) -> None:
    """Run a valid rule's query over the last day, and raise `BadSetting` for a misspelt column or field.

    A field that resembles no other is accepted, because a rule may wait for a kind of event that has not occurred yet.
    """
    now = monitor.now()
    try:
        result, newest = (
            run_query(monitor, QueryRequest(monitor.job, rule.target, query, now - DAY, now + 1))
            for query in (rule.query or "", "*")
        )
    except ShardmillError:  # The cause may pass. If not, the rule's first check reports it.
        return
    check_columns(rule, result)
    fields = {name for row in (*newest.rows, *(result.rows if result.columns is None else ())) for name in row}
    suspects = [("query", name) for remark in result.remarks for name in re.findall("field '(.*?)'", remark)]
    for key, name in suspects + (rule.named_columns if result.columns is None else []):
        if name not in fields and (advice := suggestion(name, fields)):
            raise BadSetting(f"no recent event has the field '{name}'{advice}", key)


@contextmanager
def _errors_under(*keys: str | int) -> Iterator[None]:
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
        if not rule.figure and key not in PRESETS.get(rule.builtin or "", {}):
            raise BadSetting("this kind of rule has no such threshold", key)
        if not 0 <= value < math.inf:
            raise BadSetting("must be zero or more", key)
    if rule.above is not None and rule.below is not None and rule.below > rule.above:
        raise BadSetting("'below' is greater than 'above', so the rule would always fire; swap them", "below")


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
    try:
        msgspec.json.encode(rule)
    except UnicodeEncodeError:
        raise BadSetting("a text of this rule is not valid Unicode") from None
    for index, escalation in enumerate(rule.severities):
        with _errors_under("severities", index, "condition"):
            parse_condition(escalation.condition)
    for key in ("title", "description"):
        if len(getattr(rule, key)) > 1000:
            raise BadSetting("has more than 1,000 characters", key)
    if len(rule.notify) > _MAX_URLS:
        raise BadSetting(f"a rule has at most {_MAX_URLS} URLs", "notify")
    for index, url in enumerate(rule.notify):
        if len(url) > 4000 or not re.match(rf"{VARIABLE.pattern}|[A-Za-z][\w+.-]*://\S", url.strip()):
            raise BadSetting("expected a URL such as https://host/hook or slack://..., or '${NAME}'", "notify", index)
        scheme = url.strip().partition("://")[0].lower()
        if HIDDEN in url or VARIABLE.search(scheme):
            continue
        if scheme not in _WEBHOOK_SCHEMES and scheme not in apprise_schemes():
            advice = suggestion(scheme, [*_WEBHOOK_SCHEMES, *apprise_schemes()])
            raise BadSetting(f"no service has URLs that begin with '{scheme}://'{advice}", "notify", index)


def _check_pipeline(query: str) -> None:
    """SPL is checked as it is translated, so it is run on no rows. The `ip_to` functions would need the job's files."""
    from shardmill.query import engine
    from shardmill.query.rows import NO_ROWS

    if "ip_to_" not in query.lower():
        engine.run_query(query, NO_ROWS)


def _check_query(rule: Rule, query: str, targets: Mapping[str, Any] | None) -> None:
    from shardmill.query.errors import BadQuery, SqlProblem
    from shardmill.query.search import parse_search
    from shardmill.query.spl import is_pipeline
    from shardmill.query.sql.statement import parse_select
    from shardmill.query.sql.tables import TableNames

    with _errors_under("query"):
        _, sql_at = parse_search(query)
        try:
            if sql_at and is_pipeline(query[sql_at:]):
                _check_pipeline(query)
            elif sql_at:
                parse_select(query[sql_at:], TableNames(rule.target, list(targets or ())))
        except SqlProblem as problem:
            raise BadQuery(str(problem), query, (sql_at or 0) + problem.offset) from None
        except RecursionError:
            raise InvalidInput("the SQL is nested too deeply") from None
    with _errors_under("condition"):
        parse_condition(rule.condition.strip() or "true")
    with _errors_under("count"):
        if rule.count_condition.columns != {"__count__"}:
            raise InvalidInput("compare the number of rows, as in '> 3'")
    if targets is not None and rule.target != METRICS:
        kinds = {name: each.get("type") for name, each in targets.items() if isinstance(each, dict)}
        readable = [METRICS, *(name for name, kind in kinds.items() if kind in ("logstore", "files"))]
        if rule.target not in readable:
            raise BadSetting(f"'{rule.target}' is not one of {', '.join(readable)}", "target")

"""Alert rules and their states, silences and history."""

from typing import NamedTuple

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from shardmill.alerts import Alert, Alerts, ListedRule, Rule
from shardmill.alerts.rules import METRICS, read_rule
from shardmill.alerts.validation import parse_rule, try_query
from shardmill.core.settings import BadSetting, Settings
from shardmill.dashboard.jobs import JobHandle
from shardmill.dashboard.parameters import choice, page_of, parse_time, parse_time_range, whole_number
from shardmill.dashboard.rendering import render
from shardmill.dashboard.request_context import RequestContext
from shardmill.job.units import seconds
from shardmill.monitoring import FIGURES

_MAX_HISTORY = 1000
_HEADROOM = 1.5
_BAD_WHEN_LOW = ("ingest", "deliver", "bytes_read", "bytes_written", "delivery_ratio")
"""For these figures a suggested rule fires on a low value, and for the others on a high one."""


class Firing(NamedTuple):
    rule: str
    alert: Alert


class NewSilence(Settings, frozen=True):
    duration: float | str
    rule: str = ""
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    comment: str = ""
    start: float | str | None = None


def firing(job: JobHandle) -> list[Firing]:
    states = Alerts(job.monitor).states()
    return [Firing(state.name, alert) for state in states for alert in state.alerts if alert.status == "firing"]


def alerts_page(context: RequestContext) -> Response:
    alerts = Alerts(context.job.monitor)
    states = {state.name: state for state in alerts.states()}
    active = [Firing(name, alert) for name, state in states.items() for alert in state.alerts]
    return render(
        context,
        "alerts",
        "Alerts",
        active=page_of({"page": context.params.get("active", "")}, active, 10),
        rules=[(each, states[each.rule.name]) for each in alerts.rules() if each.rule.name in states],
        unsent=[notice for notice in alerts.unsent() if notice.error],
        silences=alerts.silences(),
        history=page_of(context.params, alerts.history(_MAX_HISTORY), 15),
        figures=FIGURES,
    )


def new_rule_page(context: RequestContext) -> Response:
    params = context.params
    if "query" in params:
        rule = Rule(query=params["query"] or "*", target=params.get("target") or METRICS)
    else:
        rule = _suggested_rule(context, choice(params, "figure", ["lag", *FIGURES.keys() - {"lag"}]))
    return _form(context, rule, is_new=True)


def edit_rule_page(context: RequestContext) -> Response:
    return _form(context, _rule_in_path(context).rule, is_new=False)


def get_alerts(context: RequestContext) -> object:
    alerts = Alerts(context.job.monitor)
    return {"states": alerts.states(), "unsent": alerts.unsent()}


def get_history(context: RequestContext) -> object:
    return {"history": Alerts(context.job.monitor).history(whole_number(context.params, "limit", 100, _MAX_HISTORY))}


def get_rules(context: RequestContext) -> object:
    return {"rules": Alerts(context.job.monitor).rules()}


def add_rule(context: RequestContext) -> object:
    alerts, rule = Alerts(context.job.monitor), read_rule(context.fields())
    if any(each.rule.name == rule.name and each.origin == "dashboard" for each in alerts.rules()):
        raise BadSetting(f"there is another rule called '{rule.name}'", "name")
    _save(context, rule)
    return {"saved": rule.name}


def replace_rule(context: RequestContext) -> object:
    name = _rule_in_path(context).rule.name
    _save(context, read_rule(context.fields() | {"name": name}))
    return {"saved": name}


def delete_rule(context: RequestContext) -> object:
    name = _rule_in_path(context).rule.name
    Alerts(context.job.monitor).delete_rule(name)
    return {"deleted": name}


def get_silences(context: RequestContext) -> object:
    return {"silences": Alerts(context.job.monitor).silences()}


def add_silence(context: RequestContext) -> object:
    new = context.body(NewSilence)
    start = None if new.start is None else parse_time(str(new.start))
    return Alerts(context.job.monitor).silence(
        seconds(new.duration, "duration"), rule=new.rule, labels=new.labels, comment=new.comment, start=start
    )


def end_silence(context: RequestContext) -> object:
    Alerts(context.job.monitor).end_silence(id := context.request.path_params["id"])
    return {"ended": id}


def _save(context: RequestContext, rule: Rule) -> None:
    if rule.query and rule.enabled:
        spec = context.job.spec
        try_query(context.job.monitor, parse_rule(msgspec.to_builtins(rule), spec.targets if spec else None))
    Alerts(context.job.monitor).save_rule(rule)


def _rule_in_path(context: RequestContext) -> ListedRule:
    name = context.request.path_params["rule"]
    if listed := next((each for each in Alerts(context.job.monitor).rules() if each.rule.name == name), None):
        return listed
    raise HTTPException(404, f"the job has no alert rule '{name}'")


def _suggested_rule(context: RequestContext, figure: str) -> Rule:
    """A rule whose threshold lies a little outside the values that the graph showed."""
    span = parse_time_range(context.params).shortened()
    seen = [value for value in context.job.monitor.series(span.start, span.end).values[figure] if value]
    name = FIGURES[figure].title.replace(",", "")
    if figure in _BAD_WHEN_LOW:
        return Rule(name=f"{name} too low", figure=figure, below=_round(min(seen, default=1) / _HEADROOM))
    return Rule(name=f"{name} too high", figure=figure, above=_round(max(seen, default=0) * _HEADROOM))


def _round(value: float) -> float:
    return float(f"{value:.2g}")


def _form(context: RequestContext, rule: Rule, *, is_new: bool) -> Response:
    targets = context.job.spec.targets if context.job.spec else {}
    readable = [name for name, each in targets.items() if each.get("type") in ("logstore", "files")]
    choices = list(dict.fromkeys([METRICS, *readable, rule.target]))
    return render(context, "alert_form", "Alerts", rule=rule, is_new=is_new, figures=FIGURES, targets=choices)

"""Parsing JSON, and selecting from it."""

from typing import Annotated, Any

from shardmill.rules.functions.jmes_paths import Select, compile_path, plain_path
from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import Call
from shardmill.rules.parameters import Prepare
from shardmill.rules.registry import Example, expression, shortcut
from shardmill.rules.runtime.values import parse_json

_PODS = {"j": '{"pods": [{"name": "api", "restarts": 0}, {"name": "cron", "restarts": 4}]}'}


@expression(
    Example('op_len(json_parse(v("j")))', {"j": "[10, 20]"}, 2),
    Example('json_parse(v("j"), default="unreadable")', {"j": "{oops"}, "unreadable"),
)
def json_parse(value: Any, default: Any = None, restrict: object = False) -> Any:
    """Parse JSON text. Bad JSON or a missing field gives `default`, or is an error with `restrict=True`."""
    if value is None and restrict:
        raise ValueError("expected JSON but got None; is a field missing?")
    if not isinstance(value, (str, bytes)):
        return default if value is None else value
    try:
        return parse_json(value)
    except ValueError:
        if restrict:
            raise
        return default


@expression(
    Example('json_select(v("j"), "pods[0].name")', _PODS, "api"),
    Example('json_select(v("j"), "pods[?restarts > `0`].name")', _PODS, ["cron"]),
)
def json_select(
    value: Any, jmes: Annotated[Select, Prepare(compile_path)], default: Any = None, restrict: object = False
) -> Any:
    """Apply a [JMESPath](https://jmespath.org) expression to JSON text or a parsed value.

    Finding nothing, or null, gives `default`. So does bad JSON or a missing field, unless `restrict=True` makes that
    an error.
    """
    document = json_parse(value, None, restrict)
    selected = None if document is None else jmes(document)
    return default if selected is None else selected


@shortcut(json_select)
def _select_without_parsing(call: Call) -> plan.Expr | None:
    match call.arguments["value"]:
        case plan.Read(name):
            if_missing = None
        case plan.Coalesce([plan.Read(name), plan.Constant(if_missing)]):
            pass
        case _:
            return None
    match call.constants("jmes", "default", "restrict"):
        case [jmes, default, restrict] if path := plain_path(jmes):

            def general(text: str | None) -> Any:
                return json_select(if_missing if text is None else text, jmes, default, restrict)

            return plan.JsonSelect(call.site, name, path, default, general)
    return None

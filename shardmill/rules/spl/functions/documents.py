"""Functions on JSON. Where text may stand for JSON, invalid text gives null."""

from shardmill.core.json_paths import JsonPath, parse_path
from shardmill.rules.ir import plan
from shardmill.rules.ir.plan import CallSite, Expr
from shardmill.rules.runtime.values import brief, stored
from shardmill.rules.spl import json_text
from shardmill.rules.spl.library import PREPARED, Family

scalar = Family("JSON")
PREPARED["path"] = parse_path


def _on_json_or_text(*rests: str) -> str:
    return "; ".join(f"{first}{rest}" for first in ("json", "varchar") for rest in rests)


@scalar(_on_json_or_text(", path -> json"), """json_extract('{"a": [1, 2]}', '$.a')""", "[1,2]")
def json_extract(document: str, path: JsonPath) -> str | None:
    """Return the JSON at a path, or null. A JSON string keeps its quotes."""
    value = json_text.find(document, path)
    return None if value is None else json_text.as_value(value)


@scalar(_on_json_or_text(", path -> varchar"), """json_extract_scalar('{"a": ["x"]}', '$.a[0]')""", "x")
def json_extract_scalar(document: str, path: JsonPath) -> str | None:
    """Return the text of the string, number or boolean at a path, and null for anything else."""
    value = json_text.find(document, path)
    return None if value is None or (text := str(value, "utf-8"))[0] in "[{" else json_text.unwrap(text)


def scalar_in_field(site: CallSite, field: str, path: JsonPath) -> Expr:
    """Plan `json_extract_scalar` on a field."""

    def general(document: str | None) -> str | None:
        return None if document is None else json_extract_scalar(document, path)

    value = plan.Variable()
    selected = plan.Bind(value, plan.JsonSelect(site, field, path, None, general))
    is_text = plan.Compare(site, ["is"], [plan.Apply(site, type, [selected]), plan.Constant(str)])
    is_zero = plan.Compare(
        site, ["=="], [plan.Apply(site, repr, [value]), plan.Constant("0")]
    )  # It may have been written as -0.
    other = plan.Choose(is_zero, plan.Apply(site, general, [plan.Read(field)]), plan.Apply(site, _scalar_text, [value]))
    is_integer = plan.Compare(site, ["is"], [plan.Apply(site, type, [value]), plan.Constant(int)])
    digits = plan.Choose(plan.Logic("and", [is_integer, value]), plan.Concatenate([value]), other)
    return plan.Choose(is_text, value, digits)


def _scalar_text(value: object) -> str | None:
    return None if isinstance(value, (dict, list)) else stored(value)


@scalar("varchar -> json", "json_parse('[1, 2.50]')", "[1,2.50]")
def json_parse(text: str) -> str:
    """Read JSON text. Invalid text is an error."""
    if (value := json_extract(text, ())) is None:
        raise ValueError(f"{brief(text)} is not JSON")
    return value


scalar.add("json_format", "json -> varchar", str, "Write compact JSON.", ("json_format(json_parse('[1, 2]'))", "[1,2]"))


@scalar(_on_json_or_text(", path -> bigint"), """json_size('{"a": [1, 2]}', '$.a')""", "2")
def json_size(document: str, path: JsonPath) -> int | None:
    """Count the members of the object or array at a path. A scalar has 0."""
    value = json_text.find(document, path)
    return None if value is None else len(json_text.level_of(value) or ())


@scalar(_on_json_or_text(" -> bigint"), "json_array_length('[1, 2]')", "2")
def json_array_length(document: str) -> int | None:
    """Count the elements of an array. Anything else gives null."""
    level = json_text.level_of(document)
    return len(level) if isinstance(level, list) else None


@scalar(
    _on_json_or_text(*(f", {kind} -> boolean" for kind in ("varchar", "boolean", "N"))),
    "json_array_contains('[1, 2]', 2)",
    "true",
)
def json_array_contains(document: str, value: object) -> bool | None:
    """Tell whether an array holds a value of the same kind. Anything but an array gives null."""
    level = json_text.level_of(document)
    if not isinstance(level, list):
        return None
    elements = map(json_text.compact, level)
    if isinstance(value, bool):
        return str(value).lower() in elements
    if isinstance(value, str):
        return any(each[0] == '"' and json_text.unwrap(each) == value for each in elements)
    return any(
        (int(each) if each.lstrip("-").isdigit() else float(each)) == value for each in elements if each[-1].isdigit()
    )


@scalar(_on_json_or_text(", bigint -> json"), "json_array_get('[5, 6]', 0)", "5")
def json_array_get(document: str, index: int) -> str | None:
    """Return an element, counted from 0, or from the end if negative. Out of range it is null."""
    level = json_text.level_of(document)
    return json_text.as_value(level[index]) if isinstance(level, list) and -len(level) <= index < len(level) else None


@scalar(_on_json_or_text(" -> boolean"), "is_json_scalar('[1]')", "false")
def is_json_scalar(document: str) -> bool:
    """Tell whether JSON is neither an array nor an object. Invalid text is an error."""
    return json_parse(document)[0] not in "[{"

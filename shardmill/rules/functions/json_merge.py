"""Merging a JSON object into the event, with the types of its values."""

from collections.abc import Collection
from functools import partial

from msgspec import Raw

from shardmill.core.events import Event, parse_event, text_of
from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import Call
from shardmill.rules.parameters import Missed, Mode, Name, Pairs
from shardmill.rules.registry import Example, extractor, shortcut
from shardmill.rules.runtime.displacement import TextPairs
from shardmill.rules.runtime.values import read_field

_EMPTY = (Raw(b'""'), Raw(b"null"))


def merge_json(
    field: str, prefix: str, mode: str, drop_parsed: object, protected: Collection[str], event: Event, text: str
) -> Pairs | TextPairs | Missed:
    """Store the members of the object in `text`, and return those that lost their names to fields of the event.

    The members are stored here, because whatever an extractor returns is stored as text.
    """
    try:
        members = parse_event(text)
    except ValueError:
        return Missed(text)
    if prefix or protected:
        members = {prefix + name: value for name, value in members.items() if prefix + name not in protected}
    if mode.endswith("auto"):
        members = {name: value for name, value in members.items() if value not in _EMPTY}
    if drop_parsed or (field in members and mode.startswith("fill")):
        del event[field]
    if mode.startswith("overwrite") or event.keys().isdisjoint(members):
        event.update(members)
        return ()
    displaced = []
    for name, value in members.items():
        if name not in event or (mode.startswith("fill") and not text_of(event[name])):
            event[name] = value
        else:
            displaced.append((name, text_of(value)))
    return TextPairs(field, displaced)


@extractor(
    Example(
        'e_merge_json("message", drop_parsed=True)',
        {"message": '{"level": "warn", "path": "/cart"}'},
        {"level": "warn", "path": "/cart"},
    )
)
def e_merge_json(
    event: Event, field: Name, prefix: Name = "", mode: Mode = "fill", drop_parsed: object = False
) -> Pairs | TextPairs | Missed:
    """Make a field of each member of a JSON object, as `format: jsonl` does. Any other text is a miss.

    Unlike with `e_json`, numbers, booleans, nulls, arrays and nested objects reach the target with their JSON types,
    unless a rule sets them. With `drop_parsed`, the field is removed if it held an object.

    In the `fill` modes a member with the name of the field itself replaces it, and any other field of the event keeps
    its value. The member is then kept, as text, under `field.key`. See
    [when names collide](writing-rules.md#when-names-collide).
    """
    text = read_field(event, field)
    return () if text is None else merge_json(field, prefix, mode, drop_parsed, (), event, text)


@shortcut(e_merge_json)
def _constant_field(call: Call) -> plan.Step | None:
    if not (constants := call.constants("field", "prefix", "mode", "drop_parsed")):
        return None
    field, prefix, mode, drop_parsed = constants
    merge = partial(merge_json, field, prefix, mode, drop_parsed, ())
    merged = plan.Apply(call.site, merge, [plan.Given("event"), plan.Given("subject")])
    return plan.Extract(merged, call.arguments["mode"], plan.Read(field))

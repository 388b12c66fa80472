"""Merging a JSON object into the event, with the types of its values."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import Raw

from shardmill.core.events import Event, parse_event, text_of
from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import Call
from shardmill.rules.ir.plan import CallSite
from shardmill.rules.ir.syntaxes import JsonSyntax
from shardmill.rules.parameters import Missed, Mode, Name, Pairs
from shardmill.rules.registry import Example, extractor, shortcut
from shardmill.rules.runtime.displacement import Extracted, Places
from shardmill.rules.runtime.key_order import KeyOrder
from shardmill.rules.runtime.values import read_field

_EMPTY = (Raw(b'""'), Raw(b"null"))
_Merging = tuple[Callable[[str], "RawMembers | Missed"], JsonSyntax | None]


@dataclass(slots=True)
class RawMembers(Extracted):
    """The undecoded members of an object. After `store`, `pairs` has the texts of those that lost their names."""

    drop_parsed: object

    def store(self, event: Event, mode: str, key_orders: dict[CallSite, KeyOrder] | None, site: CallSite) -> Places:
        unwanted = _EMPTY if mode.endswith("auto") else ()
        ordered: dict[str, Any] = self.in_order(key_orders, site)
        members = {name: value for name, value in ordered.items() if value is not None and value not in unwanted}
        if self.drop_parsed or (self.field in members and mode.startswith("fill")):
            del event[self.field]
        if mode.startswith("overwrite") or event.keys().isdisjoint(members):
            event.update(members)
            return ()
        displaced = []
        for name, value in members.items():
            if name not in event or (mode.startswith("fill") and not text_of(event[name])):
                event[name] = value
            elif mode.startswith("fill"):
                displaced.append((name, text_of(value)))
        self.pairs = sorted(displaced)
        return range(len(displaced))


def merging(field: str, prefix: str, mode: str, drop_parsed: object, protected: Collection[str]) -> _Merging:
    """Return the function that takes a field's text apart, and its syntax if that can be learned."""

    def members(document: Mapping[str, object]) -> RawMembers:
        pairs = list(document.items())
        if prefix or protected:
            pairs = [(prefix + name, value) for name, value in pairs if prefix + name not in protected]
        return RawMembers(field, pairs, drop_parsed)

    def extract(text: str) -> RawMembers | Missed:
        try:
            return members(parse_event(text))
        except ValueError:
            return Missed(text)

    def learnable_members(document: Mapping[str, object]) -> RawMembers:
        found = members(document)
        if not drop_parsed and mode == "fill" and field in dict(found.pairs):
            raise ValueError("only the general path removes the field for some records and not for others")
        return found

    syntax = JsonSyntax(learnable_members, [dict], 1, True, keeps_raw=True, removes_field=bool(drop_parsed))
    return extract, None if mode.endswith("auto") else syntax


@extractor(
    Example(
        'e_merge_json("message", drop_parsed=True)',
        {"message": '{"level": "warn", "path": "/cart"}'},
        {"level": "warn", "path": "/cart"},
    )
)
def e_merge_json(
    event: Event, field: Name, prefix: Name = "", mode: Mode = "fill", drop_parsed: object = False
) -> Pairs | RawMembers | Missed:
    """Make a field of each member of a JSON object, as `format: jsonl` does. Any other text is a miss.

    Unlike with `e_json`, numbers, booleans, nulls, arrays and nested objects reach the target with their JSON types,
    unless a rule sets them. With `drop_parsed`, the field is removed if it held an object. The fields come in the
    order that `e_json` gives.

    In the `fill` modes a member with the name of the field itself replaces it, and any other field of the event keeps
    its value. The member is then kept, as text, under `field.key`. See
    [when names collide](writing-rules.md#when-names-collide).
    """
    text = read_field(event, field)
    extract, _ = merging(field, prefix, mode, drop_parsed, ())
    return () if text is None else extract(text)


@shortcut(e_merge_json)
def _constant_field(call: Call) -> plan.Step | None:
    if not (constants := call.constants("field", "prefix", "mode", "drop_parsed")):
        return None
    field, prefix, mode, drop_parsed = constants
    extract, syntax = merging(field, prefix, mode, drop_parsed, ())
    members = plan.Apply(call.site, extract, [plan.Given("subject")])
    return plan.Extract(members, plan.Constant(mode), plan.Read(field), syntax)

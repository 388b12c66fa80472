"""The fields that one step of a plan expects, so that a preview can point out a misspelt name."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shardmill.rules.ir import plan
from shardmill.rules.ir.traversal import walk


class NamedFields(NamedTuple):
    site: plan.CallSite | None
    names: list[str]
    are_needed: bool
    """Whether the step takes values from them, as opposed to testing or removing them."""


def named_fields(step: plan.Step) -> NamedFields:
    """The steps inside this one are left out, and so are reserved fields such as `__time__`."""
    names: Iterable[str]
    own: object = step
    are_needed = True
    match step:
        case plan.Block():
            return NamedFields(None, [], are_needed)
        case plan.Switch(branches=branches) | plan.Fork(branches=branches):
            own, are_needed = [condition for condition, _ in branches], False
        case plan.Each(values=values):
            own = values
    names = _fields_read(own)
    if isinstance(step, plan.Move):
        names, are_needed = step.only or sorted(step.spared or ()), step.new_name is not None
    elif isinstance(step, plan.Capture):
        names = [step.source, *names]
    names = [name for name in dict.fromkeys(names) if not name.startswith("__")]
    # SPL gives each mention of a field a site that is named after the field.
    sites = [site for node in walk(own) if (site := getattr(node, "site", None))]
    site = next((each for each in sites if each.function not in names), sites[0] if sites else None)
    return NamedFields(site, names, are_needed)


def _fields_read(expressions: object) -> Iterator[str]:
    """A field is left out if the expressions provide for its absence, with a default or by testing for it."""
    nodes, optional = list(walk(expressions)), set[str]()
    for node in nodes:
        match node:
            case plan.Has(names=names):
                optional.update(names)
            case plan.Coalesce() | plan.Compare(operators=["is" | "is not"]):
                optional.update(each.name for each in node.operands if isinstance(each, plan.Read))
    for node in nodes:
        match node:
            case plan.Read(name=name) | plan.JsonSelect(field=name) if name not in optional:
                yield name

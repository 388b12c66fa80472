"""Code that builds the object to deliver for an event: a struct, a dict, or finished JSON. All encode alike."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from json.encoder import encode_basestring
from operator import itemgetter
from typing import Any

import msgspec

from shardmill.core.json_paths import needs_no_escape
from shardmill.rules.codegen.builder import f_string
from shardmill.rules.codegen.fields import Fields, Slot, UnknownNames
from shardmill.rules.codegen.order import NameList, Position, names_in, tests_for, unknowns_of, values_of
from shardmill.rules.runtime.run import check_emptied
from shardmill.rules.runtime.values import is_system_field

_MAX_ORDERS = 32
"""How many struct types one output may create for one slice. Events in any further order are built as dicts."""
_MAX_OUTCOMES = 1024


def write_emptiness_check(fields: Fields) -> str:
    """Write code that fails an event which a miss has left with only system fields.

    Return an expression for whether the event is to be dropped, because splitting an empty list left it so.
    """
    builder, slots = fields.builder, fields.slots or {}
    certain = (name for name, slot in slots.items() if not slot.optional and not isinstance(name, UnknownNames))
    if not fields.may_have_missed or not all(map(is_system_field, certain)):
        return "False"
    own = (name for name in slots if not (isinstance(name, UnknownNames) or is_system_field(name)))
    may_be_empty = " and not ".join(["missed", *dict.fromkeys(map(fields.has, own))])
    with builder.block(f"if {may_be_empty}:"):
        is_empty = builder.assign(f"{builder.constant(check_emptied)}({fields.fork().as_dict()}, missed)")
    return f"({may_be_empty} and {is_empty})"


def write_result(fields: Fields, copy: bool) -> str:
    """Return an expression for the event as it is delivered. With `copy`, later steps will still change the event."""
    builder, slots, copy = fields.builder, fields.slots, copy or fields.borrowed
    if slots is None:
        return "e.copy()" if copy else "e"
    names, unknowns = names_in(fields.order), unknowns_of(fields.order)
    if not all(map(needs_no_escape, names)):
        return fields.fork().as_dict()
    if not fields.has_known_names:
        is_text = not unknowns and not any(slot.raw for slot in slots.values())
        return _json_text(fields, slots, names) if is_text else fields.fork().as_dict()
    has_one_test = len(unknowns) == 1 and not isinstance(unknowns[0], NameList)
    other_names = names_in(fields.order, {unknowns[0]: True}) if has_one_test else None
    if not unknowns or other_names == names:
        return _in_order(fields, slots, names, copy)
    result, tests = builder.fresh(), tests_for(unknowns, builder)
    with builder.block(f"if {' or '.join(tests)}:"):
        if other_names:
            reordered = _in_order(fields, slots, other_names, copy)
        else:
            constructors = builder.constant(_Constructors(fields.order))
            builder.preamble.append(f"{constructors}.begin_slice()")
            builder.add(f"construct, reorder = {constructors}[{', '.join(tests)},]")
            reordered = f"construct(*reorder(({''.join(f'{slots[name].code}, ' for name in names)})))"
        builder.add(f"{result} = {reordered}")
    with builder.block("else:"):
        builder.add(f"{result} = {_in_order(fields, slots, names, copy)}")
    return result


def _in_order(fields: Fields, slots: Mapping[str, Slot], names: Sequence[str], copy: bool) -> str:
    """Reuse the struct that the record came in, if it has these names in this order and few values have changed."""
    if fields.record and not copy and [name for name in fields.record if name in slots] == names:
        values = {attribute: slots[name].code if name in slots else "None" for name, attribute in fields.record.items()}
        changes = {attribute: code for attribute, code in values.items() if code != attribute}
        if len(changes) <= 2 + len(slots) // 3:  # Setting an attribute costs about as much as copying three.
            if changes:
                fields.builder.add(f"{', '.join(changes)} = {', '.join(changes.values())}")
            return "record"
    return f"{fields.builder.constant(_struct(tuple(names)))}({', '.join(slots[name].code for name in names)})"


@lru_cache(maxsize=256)
def _struct(names: tuple[str, ...]) -> type:
    keys = {f"f{index}": name for index, name in enumerate(names)}
    return msgspec.defstruct("Event", [(key, Any, None) for key in keys], rename=keys, omit_defaults=True, gc=False)


_Constructor = tuple[Callable[..., object], Callable[[tuple[object, ...]], tuple[object, ...]]]
"""What builds an event, and what turns the values in their usual order into its arguments."""


class _Constructors(dict[tuple[object, ...], _Constructor]):
    """A constructor for each outcome of an order's tests."""

    def __init__(self, order: Sequence[Position]) -> None:
        self._order, self._unknowns = tuple(order), unknowns_of(order)
        self._places = {name: index for index, name in enumerate(names_in(order))}
        self._new_orders: set[tuple[str, ...]] = set()

    def begin_slice(self) -> None:
        self._new_orders.clear()

    def __missing__(self, outcome: tuple[object, ...]) -> _Constructor:
        if len(self) >= _MAX_OUTCOMES:
            self.clear()
        names = tuple(names_in(self._order, values_of(self._unknowns, outcome)))
        reorder = itemgetter(*map(self._places.__getitem__, names)) if len(names) > 1 else tuple
        if names in self._new_orders or len(self._new_orders) < _MAX_ORDERS:
            self._new_orders.add(names)
            return self.setdefault(outcome, (_struct(names), reorder))

        def as_dict(*values: object) -> object:
            return {name: value for name, value in zip(names, values, strict=True) if value is not None}

        return self.setdefault(outcome, (as_dict, reorder))


def _json_text(fields: Fields, slots: Mapping[str, Slot], names: Sequence[str]) -> str:
    """A struct cannot have unknown names. Writing the JSON costs less than decoding their members into a dict."""
    builder, pieces = fields.builder, []
    is_first_certain = not (isinstance(names[0], UnknownNames) or slots[names[0]].optional)
    text, comma = ("{", "") if is_first_certain else ("", ",")
    for name in names:
        slot, key, comma = slots[name], f'{comma}"{name}":', ","
        quoted = f"{builder.constant(encode_basestring)}({slot.code})"
        if isinstance(name, UnknownNames):
            before, value, after = "", slot.code, ""
        elif slot.optional:
            member = f"'' if {slot.code} is None else {builder.constant(key)} + {quoted}"
            before, value, after = "", builder.assign(member), ""
        else:
            before, value, after = (f'{key}"', slot.code, '"') if slot.is_plain else (key, quoted, "")
        pieces += [builder.constant(text + before), value] if text + before else [value]
        text = after
    written = f_string([*pieces, builder.constant(f"{text}}}")])
    if not is_first_certain:
        written = f"'{{' + {written}.removeprefix(',')"
    return f"{builder.constant(msgspec.Raw)}({written})"

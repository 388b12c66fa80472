"""Code for the steps that store values in fields."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec

from shardmill.core.events import text_of
from shardmill.core.json_paths import needs_no_escape
from shardmill.rules.codegen.columns import column_of
from shardmill.rules.codegen.expressions import code_of
from shardmill.rules.codegen.fields import Fields, Slot, UnknownNames
from shardmill.rules.ir import lowered, plan
from shardmill.rules.ir.lowered import LayoutFields
from shardmill.rules.ir.plan import CallSite, Constant
from shardmill.rules.parameters import Missed
from shardmill.rules.runtime import limits
from shardmill.rules.runtime.displacement import Displacement, Extracted, left_out
from shardmill.rules.runtime.json_numbers import float_text
from shardmill.rules.runtime.key_order import KeyOrder, move_to_end, without
from shardmill.rules.runtime.run import Run
from shardmill.rules.runtime.values import store, stored

_BOOLEANS = (stored(False), stored(True))


class Collision(NamedTuple):
    """A name that an extraction gives, and that the event may have already."""

    site: CallSite
    name: str
    full_name: str | None
    """Where to keep the displaced value, or None if it is only reported."""
    sample: str
    """The text of the warning."""


@plan.node
class StoreLayout(plan.Step):
    """Stores the parts of a `Candidate` whose test has passed. The generator makes this step for itself."""

    parts: plan.Expr
    fields: LayoutFields
    mode: str
    collisions: Sequence[Collision] = ()
    site: CallSite | None = None
    source: str = ""
    """The field that the parts come from."""


def write_set(step: plan.Set, fields: Fields) -> None:
    names = [name.value for name, _ in step.pairs if isinstance(name, Constant)]
    if len(names) == len(step.pairs) and isinstance(step.mode, Constant):
        values = [_storable(step.site, value, fields) for _, value in step.pairs]
        for name, value in zip(names, values, strict=True):
            fields.put(name, value, step.mode.value)
        return
    event = fields.as_dict()
    pairs = ", ".join(
        f"({code_of(name, fields)}, {code_of(plan.Apply(step.site, stored, [value]), fields)})"
        for name, value in step.pairs
    )
    fields.builder.call(step.site, store, event, f"[{pairs}]", code_of(step.mode, fields))


def _storable(site: CallSite, value: plan.Expr, fields: Fields) -> Slot:
    """Write code that evaluates a value and converts it as `stored` would."""
    builder = fields.builder
    if isinstance(value, Constant):
        text = stored(value.value)
        is_plain = text is not None and needs_no_escape(text)
        return Slot(builder.constant(text), text is None, never_empty=bool(text), is_plain=is_plain)
    if isinstance(value, plan.Variable):
        return Slot(builder.local(value), optional=True, column=column_of(value, fields))
    if isinstance(value, plan.Read):
        return fields.read_now(value.name)
    text = builder.assign(code_of(value, fields))
    if not isinstance(value, lowered.Storable):
        longest = builder.constant(limits.MAX_TEXT_LENGTH)
        with builder.block(f"if type({text}) is not str or not {text}.isascii() or len({text}) > {longest}:"):
            numbers = f"f'{{{text}}}' if type({text}) is int else {builder.constant(float_text)}({text})"
            others = f"{builder.constant(_BOOLEANS)}[{text}] if {text} is True or {text} is False"
            is_float = f"type({text}) is {builder.constant(float)}"
            converted = f"{numbers} if {is_float} else {others} else {builder.constant(stored)}({text})"
            builder.add(f"{text} = ({builder.at(site)}{converted})")
    return Slot(text, optional=True, column=column_of(value, fields))


def _write_miss(site: CallSite, text: str, fields: Fields) -> None:
    fields.builder.add(f"missed = ({fields.builder.at(site)}run.miss({fields.builder.constant(site)}, {text}))")
    fields.may_have_missed = True


def write_extract(step: plan.Extract, fields: Fields, displacement: Displacement) -> None:
    builder, site = fields.builder, step.call.site
    if step.subject:
        builder.add(f"subject = ({code_of(step.subject, fields)})")
    event = fields.as_dict()
    with builder.block("if subject is not None:" if step.subject else "if True:"):
        pairs = builder.assign(code_of(step.call, fields))
        with builder.block(f"if type({pairs}) is {builder.constant(Missed)}:"):
            _write_miss(site, f"{pairs}.text", fields)
        mode = code_of(step.mode, fields)
        with builder.block(f"elif {builder.constant(isinstance)}({pairs}, {builder.constant(Extracted)}):"):
            builder.call(site, displacement.store, "run", builder.constant(site), event, pairs, mode)
        with builder.block("else:"):
            builder.call(site, store, event, pairs, mode)


def write_capture(step: plan.Capture, fields: Fields) -> None:
    builder = fields.builder
    if not fields.may_have(step.source):
        return
    lengths: Sequence[int | None] = [None] * len(step.names)
    if isinstance(step, lowered.CaptureGroups):
        result, lengths = step.parts, step.least_lengths or lengths
    else:
        text = plan.Variable()
        result = plan.Strict([plan.Bind(text, plan.Read(step.source))], plan.Apply(step.site, step.find, [text]))
    found = builder.assign(code_of(result, fields))
    parts, in_dict = [builder.fresh() for _ in step.names], fields.slots is None
    columns = [column_of(lowered.Item(result, place), fields) for place in range(len(parts))]

    def put_all() -> None:
        for name, part, length, column in zip(step.names, parts, lengths, columns, strict=True):
            if name is not None:
                exists = None if length is None else f"({found} is not None)"
                slot = Slot(part, not (in_dict and exists), never_empty=bool(length), exists=exists, column=column)
                fields.put(name, slot, step.mode)

    with builder.block(f"if {found} is not None:"):
        if len(step.groups) == 1:
            builder.add(f"{parts[0]} = {found}[{step.groups[0]}]")
        elif parts:
            builder.add(f"{', '.join(parts)}, = {found}{'.groups()' if step.groups else ''}")
        if in_dict:
            put_all()
    with builder.block("else:"):
        builder.add(" = ".join([*parts, "None"]))
        with builder.block(f"if {fields.has(step.source)}:"):
            _write_miss(step.site, fields.read(step.source).code, fields)
    if not in_dict:
        put_all()


def write_layout(step: StoreLayout, fields: Fields) -> None:
    builder, layout = fields.builder, step.fields
    parts = [builder.fresh() for _ in layout.names]
    builder.add(f"[{', '.join(parts)}] = ({code_of(step.parts, fields)})")
    columns = [column_of(lowered.Item(step.parts, place), fields) for place in range(len(parts))]
    before, displaced = fields.fork(), []
    if layout.removes_source:
        fields.move(plan.Move(step.source.__eq__, [step.source]))
    for collision in step.collisions:  # These tests need the old values, so they come before any part is stored.
        new, old = parts[layout.names.index(collision.name)], builder.assign(fields.read(collision.name).code)
        new = builder.assign(f"{new} and {builder.constant(text_of)}({new})") if layout.are_raw else new
        displaced.append((collision, builder.assign(f"{new} if {old} and {new} and {new} != {old} else None")))
    for number, (collision, value) in enumerate(displaced):
        arguments = ", ".join(map(builder.constant, ("displaced_value", collision.site, collision.sample)))
        builder.add(f"{'elif' if number else 'if'} {value}: run.warn({arguments})")
    moves = _write_moves(step.site, step.source, layout, before, fields) if step.site and layout.names_of else None
    never_empty = layout.never_empty or [False] * len(parts)
    are_plain = layout.is_plain or [False] * len(parts)
    if layout.avoid:
        fields.used_names.update(fields.slots or (), (name for name in layout.names if name is not None))
        layout.avoid(fields.used_names)
    for name, part, has_text, is_plain, column in zip(
        layout.names, parts, never_empty, are_plain, columns, strict=True
    ):
        if name is not None:
            slot = Slot(part, layout.optional, layout.are_raw, never_empty=has_text, is_plain=is_plain, column=column)
            fields.put(name, slot, step.mode)
        elif layout.avoid:
            fields.put(UnknownNames(part), Slot(part), "overwrite")
    if moves and fields.slots is None:
        builder.add(f"if {moves}: {builder.constant(move_to_end)}(e, {moves})")
    elif moves:
        fields.add_name_list(moves)
    for collision, value in displaced:
        if collision.full_name:
            fields.put(collision.full_name, Slot(value, optional=True), "overwrite")


def _write_moves(site: CallSite, source: str, layout: LayoutFields, before: Fields, fields: Fields) -> str:
    """Write code that finds which of a layout's fields must move to be in the slice's order, and return its variable.

    This comes before the fields are stored, because one that the event has already keeps its place. `before` is the
    event while it still has the source field.
    """
    builder, names, names_of = fields.builder, [str(name) for name in layout.names], layout.names_of
    assert names_of

    def find_moves(run: Run, value: str | msgspec.Raw) -> tuple[str, ...]:
        if site not in run.key_orders:
            run.key_orders[site] = KeyOrder(names_of(text_of(value)))
        return run.key_orders[site].moves_for(names)

    for_slice, value = builder.fresh(), before.raw(source)
    builder.preamble.append(f"{for_slice} = None")
    with builder.block(f"if {for_slice} is None and {before.has(source)}:"):
        builder.add(f"{for_slice} = ({builder.at(site)}{builder.constant(find_moves)}(run, {value}))")
    moves = builder.assign(f"{for_slice} or ()")
    for name in filter(fields.may_have, names):
        removal = f"{builder.constant(without)}({moves}, {builder.constant(name)})"
        builder.add(f"if {moves} and {fields.has(name)}: {moves} = {removal}")
    return moves


def collisions_of(
    step: lowered.Speculate, layout: LayoutFields, present: Collection[str], displacement: Displacement
) -> list[Collision] | None:
    """Work out what `Displacement.store` would do for a layout, given the names that the event may have.

    Return None if that depends on more than the generator knows, so that the layout cannot be used.
    """
    removed = step.source if layout.removes_source else None
    collisions, taken = [], {*present, *layout.names}
    for name, full_name in layout.full_names if step.mode.startswith("fill") else ():
        if name not in present or name == removed:
            continue
        if displacement.keeps(step.site, name):
            if full_name in taken or displacement.rechecks:
                return None
            taken.add(full_name)
            collisions.append(Collision(step.site, name, full_name, full_name))
        elif name == step.source:
            collisions.append(Collision(step.site, name, None, left_out(full_name, name)))
    return collisions

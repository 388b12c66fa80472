"""The instructions that filter events, and that set, keep, rename and pack fields."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from shardmill.core.events import Event, text_of
from shardmill.rules.functions.sampling import plan_sample, threshold
from shardmill.rules.ir import plan
from shardmill.rules.ir.plan import NONE, CallSite, Constant
from shardmill.rules.ir.traversal import walk
from shardmill.rules.runtime.values import store
from shardmill.rules.spl import casts, effects
from shardmill.rules.spl.functions.patterns import wildcard_matcher
from shardmill.rules.spl.instructions import InstructionCall, errors_at, instruction, refuse_repeats
from shardmill.rules.spl.nulls import call
from shardmill.rules.spl.re2 import compile_re2
from shardmill.rules.spl.sql_types import BITS, NULL, VARCHAR, Value, common
from shardmill.rules.spl.stages import ROUTE, TIME_FIELDS, Filter, Pipeline
from shardmill.rules.spl.syntax import Term, read_expression
from shardmill.rules.spl.tokens import ScriptError, Token, Tokens

_CACHED_NAMES = 1024
_TEMPORARY_NAME = "\0renamed {}"


@instruction("where expr", "* | where cast(n as bigint) > 9", {"n": "10"}, {"n": "10"})
def where(use: InstructionCall, pipeline: Pipeline) -> None:
    """Keep the events for which a condition is true. False and null both drop the event."""
    term = read_expression(use.tokens)
    use.tokens.check_end_of_stage()
    condition = pipeline.condition(term)
    pipeline.effects.append(effects.Condition(term))
    may_fail = any(isinstance(node, plan.Apply) for node in walk(condition))
    pipeline.stages.append(Filter(pipeline.evaluate(condition) if may_fail else condition))


@instruction("sample rate [by expr]", "* | sample 0.5 by user", {"user": "alex"}, {"user": "alex"})
def sample(use: InstructionCall, pipeline: Pipeline) -> None:
    """Keep the share `rate` of the events, from 0 to 1. It keeps the same keys as the DSL's `e_sample`.

    Events for which `expr` has the same text are all kept or all dropped. Without it, or where it is null or empty,
    each event is decided alone, and in the same way whenever its batch runs again. The vendor has no such instruction.
    """
    with errors_at(use.tokens.expect_kind("a rate from 0 to 1", "number")) as rate:
        below = threshold(rate)
    term = read_expression(use.tokens) if use.tokens.accept("by") else None
    expr, kind = pipeline.value(term) if term else Value(NONE, NULL)
    key = pipeline.evaluate(call(use.site, casts.writer(kind), expr))
    pipeline.effects.append(effects.Sampling(below, (term, kind) if term else None))
    pipeline.stages.append(Filter(pipeline.evaluate(plan_sample(use.site, Constant(below), key))))


def read_assignment(tokens: Tokens) -> tuple[Token, Term]:
    start = tokens.position
    if tokens.peek(1).key == "=" and tokens.peek().kind in ("word", "quoted"):
        name = tokens.take()
        tokens.take()
        term = read_expression(tokens)
        if tokens.peek().key != "as":
            return name, term
        tokens.position = start
    term = read_expression(tokens)
    if not tokens.accept("as"):
        tokens.position = start
        tokens.name()
        raise tokens.unexpected("'='")
    return tokens.name(), term


@instruction("extend f = expr, ...", "* | extend b = upper(a), a = null", {"a": "x"}, {"b": "X"})
def extend(use: InstructionCall, pipeline: Pipeline) -> None:
    """Set fields, with their types. Null removes a field. Every expression sees the event as it entered the stage.

    `extend expr as f` means the same. A time field takes only an integer, and keeps its value for null.
    """
    assignments = use.tokens.listed(lambda: read_assignment(use.tokens))
    use.tokens.check_end_of_stage()
    assign(use.site, pipeline, assignments)


def assign(site: CallSite, pipeline: Pipeline, assignments: Sequence[tuple[Token, Term]]) -> None:
    refuse_repeats(name for name, _ in assignments)
    results, effect = [], effects.Assignment({})
    for name, term in assignments:
        expr, kind = pipeline.value(term)
        if name.text in TIME_FIELDS and kind not in (*BITS, NULL):
            raise ScriptError(name, f"{name.text} must be an integer or a bigint, not {kind}; cast it")
        if name.text == ROUTE and kind not in (VARCHAR, NULL):
            raise ScriptError(name, f"the name of a target must be a varchar, not {kind}")
        expr, effect.values[name.text] = pipeline.evaluate(expr), (term, kind)
        results.append((name, Value(expr, kind), pipeline.evaluate(call(site, casts.writer(kind), expr))))
    pipeline.effects.append(effect)
    for name, value, text in results:
        pipeline.store(site, name.text, text, "overwrite" if name.text in TIME_FIELDS else "replace")
        if value.type not in (VARCHAR, NULL) and name.text not in TIME_FIELDS:
            pipeline.typed[name.text] = value
        if name.text == ROUTE and isinstance(text, Constant) and text.value:
            pipeline.route = name.site(site.function), text.value


def _item(tokens: Tokens, must_rename: bool) -> tuple[Token | None, Token]:
    first = tokens.name()
    if must_rename or tokens.peek().key == "=":
        tokens.expect("=")
        return first, tokens.name()
    return None, first


def _matcher(use: InstructionCall, names: Sequence[str]) -> Callable[[str], bool] | None:
    """Return a test that matches the wildcard patterns among `names`, or None if there are none."""
    tests = [wildcard_matcher(name) for name in names if "wildcard" in use.options and "*" in name]
    return (lambda name: any(test(name) for test in tests)) if tests else None


def _rename(use: InstructionCall, pipeline: Pipeline, items: Sequence[tuple[Token | None, Token]]) -> None:
    pairs = [(new, old) for new, old in items if new]
    refuse_repeats(new for new, _ in pairs)
    refuse_repeats(old for _, old in pairs)
    renames = {old.text: new.text for new, old in pairs if new.text != old.text}
    renames = {old: new for old, new in renames.items() if TIME_FIELDS.isdisjoint((old, new))}
    # All renames happen at once, so that fields can swap names. A field whose name is reused moves aside first.
    for old in [old for old in renames if old in renames.values()]:
        _move(use, pipeline, old, _TEMPORARY_NAME.format(old))
        renames[_TEMPORARY_NAME.format(old)] = renames.pop(old)
    for old, new in renames.items():
        _move(use, pipeline, old, new)


def _move(use: InstructionCall, pipeline: Pipeline, old: str, new: str) -> None:
    moved, held = pipeline.typed.get(old), pipeline.typed.get(new)
    is_same_type = (moved and moved.type) == (held and held.type)
    overwrites = use.mode == "overwrite" and is_same_type
    pipeline.effects.append(effects.Renaming(old, new, overwrites))
    result = held
    if moved and held and (kind := common(moved.type, held.type)) == held.type:
        choices = [moved.expr, held.expr] if overwrites else [held.expr, moved.expr]
        result = Value(pipeline.evaluate(plan.Coalesce(choices)), kind)
    elif moved and not held:
        result = Value(pipeline.evaluate(plan.Choose(plan.Has([new]), NONE, moved.expr)), moved.type)
    if overwrites:
        pipeline.move_exactly(old, to=new)
    else:
        pipeline.store(use.site, new, plan.Read(old), "add")
        pipeline.move_exactly(old)
    if result:
        pipeline.typed[new] = result


@instruction(
    "project [-wildcard] item, ...", "* | project a, c=b", {"a": "1", "b": "2", "z": "3"}, {"a": "1", "c": "2"}
)
def project(use: InstructionCall, pipeline: Pipeline) -> None:
    """Keep only the listed fields and the time fields. An item is a name, or `new=old` to rename as well.

    With `-wildcard`, `*` in a double-quoted name matches any run of characters.
    """
    items = use.tokens.listed(lambda: _item(use.tokens, must_rename=False))
    kept = TIME_FIELDS.union(old.text for _, old in items)
    matches = _matcher(use, [old.text for new, old in items if not new])
    picks = lru_cache(_CACHED_NAMES)(lambda name: name not in kept and not (matches and matches(name)))
    pipeline.move(plan.Move(picks, None, spared=None if matches else kept))
    pipeline.effects.append(effects.Removal(picks, None if matches else [old.text for _, old in items]))
    _rename(use, pipeline, items)


@instruction(
    "project-away [-wildcard] name, ...", '* | project-away -wildcard "tmp_*"', {"a": "1", "tmp_b": "2"}, {"a": "1"}
)
def project_away(use: InstructionCall, pipeline: Pipeline) -> None:
    """Remove fields, but never the time fields. `-wildcard` works as in `project`."""
    names = [token.text for token in use.tokens.listed(use.tokens.name) if token.text not in TIME_FIELDS]
    if matches := _matcher(use, names):
        picks = lru_cache(_CACHED_NAMES)(lambda name: name not in TIME_FIELDS and (name in names or matches(name)))
        pipeline.move(plan.Move(picks, None))
        pipeline.effects.append(effects.Removal(picks))
    else:
        pipeline.move_exactly(*names)
        pipeline.effects.append(effects.Removal(names.__contains__))


@instruction("project-rename [-mode='m'] new=old, ...", "* | project-rename b=a", {"a": "1"}, {"b": "1"})
def project_rename(use: InstructionCall, pipeline: Pipeline) -> None:
    """Rename fields, all at once, and keep the rest. Nothing happens for an absent field or a time field."""
    _rename(use, pipeline, use.tokens.listed(lambda: _item(use.tokens, must_rename=True)))


def _name_test(use: InstructionCall, option: str, default: bool) -> Callable[[str], object]:
    if not use.text(option):
        return lambda name: default
    with errors_at(use.options[option]) as pattern:
        return compile_re2(pattern).pattern.fullmatch


@instruction(
    "pack-fields [-keep] [-include='re'] [-exclude='re'] [-ltrim='s'] as out",
    "* | pack-fields -include='h_.*' -ltrim='h_' as headers",
    {"id": "1", "h_lang": "fi"},
    {"id": "1", "headers": '{"lang": "fi"}'},
)
def pack_fields(use: InstructionCall, pipeline: Pipeline) -> None:
    """Move the varchar fields whose whole name matches `-include` and not `-exclude` into one JSON object.

    `-keep` copies them instead, and `-ltrim` takes a prefix off the keys.
    """
    use.tokens.expect("as")
    out = use.tokens.name()
    if out.text in TIME_FIELDS:
        raise ScriptError(out, f"only extend can set {out.text}")
    included, excluded = _name_test(use, "include", True), _name_test(use, "exclude", False)
    protected, prefix, keeps = pipeline.protected, use.text("ltrim"), "keep" in use.options
    picks = lru_cache(_CACHED_NAMES)(lambda name: name not in protected and included(name) and not excluded(name))

    def pack(event: Event) -> None:
        take = event.__getitem__ if keeps else event.pop
        packed = {name.removeprefix(prefix): text_of(take(name)) for name in list(filter(picks, event))}
        store(event, [(out.text, packed)])

    pipeline.binder.displacement.shows_order = True
    pipeline.stages.append(plan.Change(plan.Apply(use.site, pack, [plan.Given("event")])))
    pipeline.effects.append(effects.Packing(out.text, lambda name: not keeps and picks(name), pack))
    pipeline.forget(out.text)
    pipeline.forget(ROUTE)

"""Reading, setting, removing and renaming fields."""

from collections.abc import Callable, Sequence
from typing import Annotated

from shardmill.core.events import Event, text_of
from shardmill.rules.functions.caching import Remembered
from shardmill.rules.functions.flow import as_value, in_pairs
from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import Call, apply, read
from shardmill.rules.ir.plan import NONE, CallSite, Constant, Expr, Node, Step
from shardmill.rules.parameters import Derive, Name, Text
from shardmill.rules.registry import Example, form, shortcut, statement
from shardmill.rules.runtime.patterns import compile_pattern, literal_of
from shardmill.rules.runtime.values import check_mode, move_fields, store, stored, to_name, to_text

_OVERWRITE = Constant("overwrite")
_CACHED_NAMES = 1024


@form(Example('v("nick", "name", default="nobody")', {"name": "ida"}, "ida"), branches=True)
def v(site: CallSite, name: Node, *others: Node, default: Node = NONE) -> Expr:
    """Return the text of the first of these fields that exists, even if it is empty, or else `default`."""
    choices = [read(site, as_value(each)) for each in (name, *others)]
    if default is not NONE:
        choices.append(as_value(default))
    return plan.Coalesce(choices) if len(choices) > 1 else choices[0]


@form(Example('e_has("note")', {"note": ""}, True))
def e_has(site: CallSite, name: Expr) -> Expr:
    """Tell whether a field exists, even if it is empty."""
    return plan.Compare(site, ["is not"], [read(site, name), NONE])


@form(Example('e_not_has("note")', {"id": "1"}, True))
def e_not_has(site: CallSite, name: Expr) -> Expr:
    """Tell whether a field is missing."""
    return plan.Compare(site, ["is"], [read(site, name), NONE])


@form(Example('e_set("a", 1, "b", v("c"), mode="fill")', {"a": "old", "c": "x"}, {"a": "old", "b": "x", "c": "x"}))
def e_set(site: CallSite, *pairs: Expr, mode: Expr = _OVERWRITE) -> Step:
    """Store each value as text under the name before it. All are evaluated first, and None writes nothing."""
    prepared = [
        (apply(site, to_name, name), apply(site, stored, value) if isinstance(value, Constant) else value)
        for name, value in in_pairs(pairs, "name and value")
    ]
    return plan.Set(site, prepared, apply(site, check_mode, mode))


def _pick(patterns: Sequence[object], regex: object, new_name: str | None = None) -> plan.Move:
    """Return the operation that drops, or renames to `new_name`, the fields whose whole name matches any pattern."""
    texts = [to_text(each) for given in patterns for each in (given if isinstance(given, list | tuple) else [given])]
    literals = [literal_of(text) if regex else text for text in texts]
    names = dict.fromkeys(literal for literal in literals if literal is not None)
    tests = [compile_pattern(text).fullmatch for text, literal in zip(texts, literals, strict=True) if literal is None]
    if not tests:
        return plan.Move(names.__contains__, list(names), new_name)
    if len(texts) == 1:
        return plan.Move(_cached(tests[0]), None, new_name)
    return plan.Move(_cached(lambda name: name in names or any(test(name) for test in tests)), None, new_name)


def _cached(test: Callable[[str], object]) -> Callable[[str], bool]:
    """Cache a test's results for the first names. An LRU cache would never hit on events with more fields than it
    holds.
    """
    return Remembered(lambda name: bool(test(name)), _CACHED_NAMES).__getitem__


def _dropping(patterns: Sequence[object], regex: object) -> list[plan.Move]:
    if not patterns:
        raise ValueError("name at least one field")
    return [_pick(patterns, regex)]


def _keeping(patterns: Sequence[object], regex: object) -> list[plan.Move]:
    [kept] = _dropping(patterns, regex)
    return [plan.Move(_cached(lambda name: not kept.picks(name)), None, spared=kept.only)]


def _renaming(pairs: Sequence[object], regex: object) -> list[plan.Move]:
    return [_pick([pattern], regex, to_name(new)) for pattern, new in in_pairs(pairs, "pattern and new name")]


def _move_all(event: Event, moves: Sequence[plan.Move]) -> None:
    for move in moves:
        move_fields(event, move.picks, move.new_name)


@statement(Example('e_drop_fields("tmp_.*")', {"id": "1", "tmp_a": "x"}, {"id": "1"}))
def e_drop_fields(
    event: Event, *patterns: object, regex: object = True, moves: Annotated[list[plan.Move], Derive(_dropping)]
) -> None:
    """Remove the fields whose whole name matches any pattern. With `regex=False` the patterns are plain names."""
    _move_all(event, moves)


@statement(Example('e_keep_fields("id", F_TIME)', {"id": "1", "a": "x", "__time__": "9"}, {"id": "1", "__time__": "9"}))
def e_keep_fields(
    event: Event, *patterns: object, regex: object = True, moves: Annotated[list[plan.Move], Derive(_keeping)]
) -> None:
    """Remove every field, system fields included, whose whole name matches none of the patterns."""
    _move_all(event, moves)


@statement(Example('e_rename("msg", "message")', {"msg": "hi"}, {"message": "hi"}))
def e_rename(
    event: Event, *pairs: object, regex: object = True, moves: Annotated[list[plan.Move], Derive(_renaming)]
) -> None:
    """Rename fields. The arguments are pairs of a pattern, which must match a whole name, and the new name.

    A field that already has the new name is replaced. If several fields match, the one whose name sorts last wins.
    """
    _move_all(event, moves)


@shortcut(e_drop_fields, e_keep_fields, e_rename)
def _constant_moves(call: Call) -> Step | None:
    if "pairs" in call.arguments:
        in_pairs(call.arguments["pairs"], "pattern and new name")
    moves = call.arguments["moves"].value
    return None if moves is None else plan.Block(moves)


def _packing(include: str, exclude: str | None) -> Callable[[str], bool]:
    included, excluded = compile_pattern(include), compile_pattern(exclude) if exclude else None
    return _cached(lambda name: bool(included.fullmatch(name)) and not (excluded and excluded.fullmatch(name)))


@statement(Example('e_pack_fields("rest", exclude="id")', {"id": "1", "a": "x"}, {"id": "1", "rest": '{"a": "x"}'}))
def e_pack_fields(
    event: Event,
    output_field: Name,
    include: Text = ".*",
    exclude: Text | None = None,
    drop_packed: object = True,
    *,
    picks: Annotated[Callable[[str], bool], Derive(_packing)],
) -> None:
    """Put the fields whose whole name matches `include` and not `exclude` into one JSON object of strings."""
    packed = {name: text_of(value) for name, value in event.items() if picks(name)}
    if drop_packed:
        move_fields(event, picks, None)
    store(event, [(output_field, packed)])

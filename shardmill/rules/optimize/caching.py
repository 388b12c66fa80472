"""Caching the results of expressions that depend only on one field's text.

Logs repeat their times, levels, codes and hosts, and a look-up in a dict costs a tenth as much as a few calls.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from types import FunctionType
from typing import Any, Literal

from shardmill.core.regex.columns import ColumnReplace
from shardmill.rules.ir import lowered, plan
from shardmill.rules.ir.plan import CallSite, Expr, Node, Step
from shardmill.rules.ir.traversal import rewrite, walk
from shardmill.rules.optimize.column_functions import by_column
from shardmill.rules.optimize.learning import Backoff, Learner
from shardmill.rules.runtime.values import stored

_MAX_CACHES = 16
_MAX_ENTRIES = 4096
_LONGEST_TEXT = 240
"""This leaves room for a fraction's digits within the limit on the length of a date."""
_FRACTION = (
    r"([.,](?<=[ T:]\d\d:\d\d:\d\d.)|\A[1-9]\d{9}(?:\.|(?=(?:\d{3}){1,3}\Z)))"
    r"\d{1,9}+(?=(?:Z| ?[+-]\d\d:?\d\d|)\Z)"
)
"""Matches the fraction of a second in a time of day or a Unix time, after a group for what leads up to it."""
_Key = Literal["text", "second"]
_SEARCHED = (
    *(plan.Block, plan.Switch, plan.Fork, plan.Set, plan.Evaluate, plan.Output, plan.Unpack),
    *(plan.Apply, plan.Convert, plan.Tuple, plan.Concatenate),
    *(plan.Choose, plan.Logic, plan.Not, plan.Compare, plan.Coalesce),
)
"""The nodes inside which the pass looks for expressions to cache."""


@plan.node
class Cacheable(Expr):
    """Marks a value that depends on one field's text alone. `ResultCache` replaces it before code is generated."""

    field: str
    value: Expr
    stored_by: CallSite | None = None
    """The `Set` that stores the value, if any. The cache then holds the converted text, which saves that step too."""
    ignores_fraction: bool = False
    """The text is a time, whose fraction of a second makes no difference to the value."""


def mark_cacheable(script: Step) -> Step:
    """The pass that marks each largest expression that is worth a cache."""
    chosen = dict(islice(_cacheable(script, Counter(walk(script))), _MAX_CACHES))

    def change(original: Node, node: Any) -> Node:
        if isinstance(node, plan.Set):
            site = node.site
            pairs = [
                (name, replace(it, stored_by=site) if isinstance(it, Cacheable) else it) for name, it in node.pairs
            ]
            return replace(node, pairs=pairs)
        return _cacheable_node(chosen[original], node) if original in chosen else node

    return rewrite(script, change) if chosen else script


def _cacheable_node(field: str, value: Expr) -> Cacheable:
    reads = {type(node) for node in walk(value) if isinstance(node, plan.Read)}
    return Cacheable(field, value, ignores_fraction=reads == {plan.ReadSeconds})


def _cacheable(item: object, uses: Counter[Node]) -> Iterator[tuple[Node, str]]:
    if isinstance(item, Expr) and (field := _only_input(item, uses)):
        yield _cached_part(item), field
    elif isinstance(item, _SEARCHED):
        yield from _cacheable(list(vars(item).values()), uses)
    elif isinstance(item, list | tuple):
        for part in item:
            yield from _cacheable(part, uses)


def _cached_part(expr: Expr) -> Expr:
    """A column function computes each distinct text only once, so only the code that stands in for it is cached."""
    match expr:
        case lowered.Storable(inner) if (part := _cached_part(inner)) is not inner:
            return part
        case lowered.ByColumn(plan.Bind(_, plan.Read()), plain):
            return plain
    return expr


def _only_input(expr: Expr, uses: Counter[Node]) -> str | None:
    """Return the one field that an expression reads, if it calls Python code and needs nothing else but the clock."""
    nodes = Counter(walk(expr))
    bound = {node.variable for node in nodes if isinstance(node, plan.Bind)}
    for node, count in nodes.items():
        match node:
            case plan.RawField() | plan.Has() | plan.Lambda():
                return None
            case plan.Given(what) if what != "context":
                return None
            case plan.Variable() if node not in bound or count < uses[node]:  # It is set or read outside.
                return None
    names = {node.name for node in nodes if isinstance(node, plan.Read)}
    called = (node.function for node in nodes if isinstance(node, plan.Apply))
    return names.pop() if len(names) == 1 and any(isinstance(each, FunctionType | partial) for each in called) else None


class ResultCache(Learner):
    """The results of one expression. Its decision is what they are looked up by, or None if the cache is not used.

    That is the field's text. Times with a fraction of a second never repeat, so for those it may be the whole second.
    """

    def __init__(self, ignores_fraction: bool) -> None:
        self._results: dict[str | None, object] = {}
        keys: list[_Key] = ["text", "second"] if ignores_fraction else ["text"]
        self._backoffs = {key: Backoff(20_000, tolerated=0.5) for key in keys}
        self._backoff = self._backoffs["text"]
        self._times: object = None

    def decide(self, records: int, times: object) -> _Key | None:
        key = next((key for key, backoff in self._backoffs.items() if backoff.allows(records)), None)
        if not key or len(self._results) > _MAX_ENTRIES or times != self._times:
            self._results.clear()
        self._times, self._backoff = times, self._backoffs[key or "text"]
        return key

    def apply(self, node: Cacheable, decision: _Key | None) -> Expr:
        if not decision:
            return node.value
        site, text = next(each.site for each in walk(node) if isinstance(each, plan.Apply)), plan.Variable()
        value = plan.Apply(node.stored_by, stored, [node.value]) if node.stored_by else node.value
        key = _whole_second(node.field) if decision == "second" else plan.Read(node.field)
        known = plan.Apply(site, self._results.get, [plan.Bind(text, key)])
        result = plan.Coalesce([known, plan.Apply(site, self._keep, [text, value, plan.Given("warned")])])
        return lowered.Storable(result) if node.stored_by else result

    def _keep(self, text: str | None, result: object, has_warned: object) -> object:
        """Return the result, and cache it if it is small. After a warning it is not cached, as a hit would not warn."""
        self._backoff.misses += 1
        is_small = len(result) <= _LONGEST_TEXT if type(result) is str else type(result) in (bool, int, float)
        if is_small and not has_warned and len(text or "") <= _LONGEST_TEXT:
            self._results[text] = result
        return result


def _whole_second(field: str) -> Expr:
    """Plan a field's time with zeros for its fraction, or as it is where that would cost a call for each record."""
    text = plan.Variable()
    return by_column(plan.Bind(text, plan.Read(field)), text, _zero_fractions())


@cache
def _zero_fractions() -> ColumnReplace:
    return ColumnReplace(re.compile(_FRACTION, re.ASCII), [1, "000"])

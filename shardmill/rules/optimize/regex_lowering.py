"""The pass that lets each constant regular expression run over a slice's whole column, ahead of the loop."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import methodcaller
from typing import Any

from shardmill.core.columns import Lines
from shardmill.core.events import text_of
from shardmill.core.regex.columns import MAX_LENGTH, ColumnReplace, ColumnSearch, Method, NotByColumn
from shardmill.core.regex.syntax import required_groups
from shardmill.rules.ir import lowered, plan
from shardmill.rules.ir.plan import CallSite, Constant, Expr, Node, Step
from shardmill.rules.ir.traversal import rewrite
from shardmill.rules.optimize.learning import Backoff

_SAMPLE = 32
_search = lru_cache(256)(ColumnSearch)


class ColumnFunction:
    """Computes a result for every record, for as long as enough of the records go on to use theirs."""

    def __init__(self, compute: Callable[[Sequence[str]], Sequence[object]]) -> None:
        self._compute, self._backoff, self._computed = compute, Backoff(2000, tolerated=0.75), 0
        self.uses: list[None] = []
        """Generated code appends to this, which is the fastest way for it to count."""

    def __call__(self, column: Sequence[Any]) -> Sequence[object] | None:
        self._backoff.misses += self._computed - len(self.uses)
        self._computed = 0
        self.uses.clear()
        if not self._backoff.allows(len(column)):
            return None
        try:
            try:
                return self._once_for_each_text(column)
            except TypeError:  # Some records lack the field, or have it as undecoded JSON.
                return self._once_for_each_text(["" if each is None else text_of(each) for each in column])
        except (NotByColumn, ValueError):
            return None

    def _once_for_each_text(self, texts: Sequence[str]) -> Sequence[object]:
        self._computed = len(texts)
        if isinstance(texts, Lines) or len(set(texts[:_SAMPLE])) > _SAMPLE // 2:
            return self._compute(texts)
        distinct = list(set(texts))
        results = dict(zip(distinct, self._compute(distinct), strict=True))
        self._computed = len(distinct)
        return list(map(results.__getitem__, texts))


def lower_regexes(script: Step) -> Step:
    def change(_: Node, node: Node) -> Node:
        match node:
            case plan.RegexMatch(site, text, pattern, full, group):
                groups, found = () if group is None else (group,), plan.Variable()
                row = groups_of_match(site, text, pattern, groups, "fullmatch" if full else "search")
                return plan.Strict([plan.Bind(found, row)], lowered.Item(found, 0)) if groups else row
            case plan.RegexReplace():
                return _replacement(node)
            case plan.Capture(pattern=re.Pattern() as pattern):
                return _capture(node, pattern)
        return node

    return rewrite(script, change)


def groups_of_match(
    site: CallSite,
    text: Expr,
    pattern: re.Pattern[str],
    groups: Sequence[int],
    method: Method,
    unset_as_empty: bool = False,
) -> Expr:
    """Plan a value that is None for a miss, and otherwise has these groups as its items."""
    subject, found = plan.Variable(), plan.Variable()
    plain: Expr = plan.Apply(site, getattr(pattern, method), [subject])
    if len(groups) == 1:
        plain = plan.Strict([plan.Bind(found, plain)], plan.Tuple([lowered.Item(found, groups[0])]))
    elif groups:
        is_all = list(groups) == list(range(1, pattern.groups + 1))
        take = re.Match.groups if is_all else methodcaller("group", *groups)
        plain = plan.Strict([plan.Bind(found, plain)], plan.Apply(site, take, [found]))
    function = ColumnFunction(_search(pattern, tuple(groups), method, unset_as_empty))
    return lowered.ByColumn(plan.Bind(subject, text), plain, function, function.uses.append)


def _capture(node: plan.Capture, pattern: re.Pattern[str]) -> Step:
    names = {group: name for group, name in zip(node.groups, node.names, strict=True) if name is not None}
    skips_empty = node.mode.endswith("auto")
    parts = groups_of_match(node.site, plan.Read(node.source), pattern, list(names), "search", skips_empty)
    lengths = [required_groups(pattern).get(group) for group in names]
    return lowered.CaptureGroups(
        node.site, node.source, node.find, list(names.values()), node.mode, parts=parts, least_lengths=lengths
    )


def _replacement(node: plan.RegexReplace) -> Expr:
    site, text, least = node.site, plan.Variable(), required_groups(node.pattern).get(0, 0)

    def is_shorter(length: int) -> Expr:
        return plan.Compare(site, ["<"], [plan.Apply(site, len, [text]), Constant(length)])

    replaced = plan.Apply(site, node.pattern.sub, [Constant(node.replacement), text, Constant(node.count)])
    checked = plan.Apply(site, node.general, [text])
    plain = plan.Choose(is_shorter(least), text, plan.Choose(is_shorter(node.safe_length), replaced, checked))
    result: Expr = plan.Strict([plan.Bind(text, node.text)], plain)
    if node.parts is not None and not node.count and node.safe_length > MAX_LENGTH:
        function = ColumnFunction(ColumnReplace(node.pattern, node.parts))
        result = lowered.ByColumn(plan.Bind(text, node.text), plain, function, function.uses.append, is_total=True)
    is_valid = isinstance(node.text, plan.Read | lowered.Storable) and node.template.isascii()
    return lowered.Storable(result) if is_valid else result

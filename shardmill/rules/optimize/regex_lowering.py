"""The pass that lets each constant regular expression run over a slice's whole column, ahead of the loop."""

import re
from collections.abc import Sequence
from functools import lru_cache
from operator import methodcaller

from shardmill.core.regex.columns import MAX_LENGTH, ColumnGroup, ColumnReplace, ColumnSearch, Method
from shardmill.core.regex.syntax import required_groups
from shardmill.rules.ir import lowered, plan
from shardmill.rules.ir.plan import CallSite, Constant, Expr, Node, Step
from shardmill.rules.ir.traversal import rewrite
from shardmill.rules.optimize.column_functions import by_column

_search, _group = lru_cache(256)(ColumnSearch), lru_cache(256)(ColumnGroup)


def lower_regexes(script: Step) -> Step:
    def change(_: Node, node: Node) -> Node:
        match node:
            case plan.RegexMatch():
                return _match(node)
            case plan.RegexReplace():
                return _replacement(node)
            case plan.Capture(pattern=re.Pattern() as pattern):
                return _capture(node, pattern)
            case plan.Capture(groups=(), path=()):
                return _capture_by_function(node)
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
    return by_column(plan.Bind(subject, text), plain, _search(pattern, tuple(groups), method, unset_as_empty))


def _match(node: plan.RegexMatch) -> Expr:
    method: Method = "fullmatch" if node.full else "search"
    if node.group is None:
        return groups_of_match(node.site, node.text, node.pattern, (), method)
    text, found = plan.Variable(), plan.Variable()
    match = plan.Bind(found, plan.Apply(node.site, getattr(node.pattern, method), [text]))
    plain, compute = plan.Strict([match], lowered.Item(found, node.group)), _group(node.pattern, node.group, method)
    return _part_of(node.text, by_column(plan.Bind(text, node.text), plain, compute))


def _capture(node: plan.Capture, pattern: re.Pattern[str]) -> Step:
    names = {group: name for group, name in zip(node.groups, node.names, strict=True) if name is not None}
    skips_empty = node.mode.endswith("auto")
    parts = groups_of_match(node.site, plan.Read(node.source), pattern, list(names), "search", skips_empty)
    lengths = [required_groups(pattern).get(group) for group in names]
    return lowered.CaptureGroups(
        node.site, node.source, node.find, list(names.values()), node.mode, parts=parts, least_lengths=lengths
    )


def _capture_by_function(node: plan.Capture) -> Step:
    """Even where that saves no time itself, running ahead gives the patterns of later steps their columns."""
    text = plan.Variable()
    argument, plain = plan.Bind(text, plan.Read(node.source)), plan.Apply(node.site, node.find, [text])
    compute = node.find_in_column or (lambda texts: list(map(node.find, texts)))
    parts = by_column(argument, plain, compute, on_demand=not node.find_in_column)
    return lowered.CaptureGroups(node.site, node.source, node.find, node.names, node.mode, parts=parts)


def _replacement(node: plan.RegexReplace) -> Expr:
    site, text, least = node.site, plan.Variable(), required_groups(node.pattern).get(0, 0)

    def is_shorter(length: int) -> Expr:
        return plan.Compare(site, ["<"], [plan.Apply(site, len, [text]), Constant(length)])

    replaced = plan.Apply(site, node.pattern.sub, [Constant(node.replacement), text, Constant(node.count)])
    checked = plan.Apply(site, node.general, [text])
    plain = plan.Choose(is_shorter(least), text, plan.Choose(is_shorter(node.safe_length), replaced, checked))
    result: Expr = plan.Strict([plan.Bind(text, node.text)], plain)
    if node.parts is not None and not node.count and node.safe_length > MAX_LENGTH:
        result = by_column(plan.Bind(text, node.text), plain, ColumnReplace(node.pattern, node.parts))
    return _part_of(node.text, result) if node.template.isascii() else result


def _part_of(text: Expr, value: Expr) -> Expr:
    """A value that is made of a field's text is as fit to be stored as that text."""
    return lowered.Storable(value) if isinstance(text, plan.Read | lowered.Storable) else value

"""Visiting and rewriting plans."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import is_
from typing import Any, TypeVar

from shardmill.rules.ir.plan import Block, Constant, Expr, Given, Node, Step

N = TypeVar("N", Step, Expr)


def walk(item: object) -> Iterator[Node]:
    """Yield all the nodes in a node or in a collection of nodes, each before those inside it."""
    waiting = [item]
    while waiting:
        item = waiting.pop()
        if isinstance(item, (Expr, Step)):  # `isinstance` is faster with a tuple than with a union.
            yield item
            if type(item) is not Constant:
                waiting += reversed(vars(item).values())
        elif isinstance(item, (list, tuple)):
            waiting += reversed(item)
        elif isinstance(item, dict):
            waiting += reversed(item.values())


def rewrite(script: N, change: Callable[[Node, Any], Node]) -> N:
    """Return a plan in which each node is replaced by `change(original, rebuilt)`, from the innermost outwards.

    `rebuilt` is the original with the nodes inside it already replaced. It is the original itself if none changed.
    """

    def visit(item: Any) -> Any:
        if isinstance(item, (Expr, Step)):
            parts = vars(item) if isinstance(item, Constant) else visit(vars(item))
            return change(item, item if parts is vars(item) else replace(item, **parts))  # type: ignore[type-var]
        if type(item) not in (list, tuple, dict):
            return item
        old = item.values() if type(item) is dict else item
        new = list(map(visit, old))
        if all(map(is_, old, new)):
            return item
        return dict(zip(item, new, strict=True)) if type(item) is dict else type(item)(new)

    rewritten: N = visit(script)
    return rewritten


def flatten(step: Step) -> list[Step]:
    """Return the steps of a block and of the blocks directly inside it, in order."""
    return [inner for each in step.steps for inner in flatten(each)] if isinstance(step, Block) else [step]


def sees_event(item: object) -> bool:
    """Tell whether any function in part of a plan takes the whole event, which must then be a dict."""
    return any(isinstance(node, Given) and node.what == "event" for node in walk(item))

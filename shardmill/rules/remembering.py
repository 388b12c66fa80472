"""Remembering what an expression gave for a field's text, where the expression depends on nothing else.

Logs repeat their times, levels, codes and hosts, and a look-up costs a tenth of a few calls.
"""

from collections import Counter
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

from shardmill.rules import plan

_MAX_MEMOS = 16
_MAX_ENTRIES = 4096
_LONGEST_TEXT = 256
_TRIAL_RECORDS = 20_000
_TOLERATED_MISSES = 0.5
_RECORDS_BETWEEN_TRIALS = 2_000_000
_SEARCHED = (
    *(plan.Block, plan.Switch, plan.Fork, plan.Set, plan.Evaluate, plan.Output),
    *(plan.Apply, plan.Convert, plan.Concatenate, plan.Choose, plan.Logic, plan.Not, plan.Compare, plan.Coalesce),
)


class _Memo(plan.Memo):
    """The results of one expression. It is set aside for a while if most records miss."""

    def __init__(self) -> None:
        self.results = {}
        self.is_used = True
        self._records = self._misses = 0
        self._clock = 0.0

    def keep(self, text: str | None, result: object) -> object:
        self._misses += 1
        kind = type(result)
        is_small = len(result) <= _LONGEST_TEXT if type(result) is str else kind in (bool, int, float)
        if is_small and len(text or "") <= _LONGEST_TEXT:
            self.results[text] = result
        return result

    def review(self, records: int, clock: float) -> object:
        if self._records >= (_TRIAL_RECORDS if self.is_used else _RECORDS_BETWEEN_TRIALS):
            self.is_used = self._misses <= self._records * _TOLERATED_MISSES
            self._records = self._misses = 0
        if len(self.results) > _MAX_ENTRIES or clock != self._clock or not self.is_used:
            self.results.clear()
        self._records += records
        self._clock = clock
        return self.is_used


def with_memos(script: plan.Step) -> plan.Step:
    """Return the script with a memo around each largest expression that is worth one."""
    uses, room = Counter(plan.walk(script)), iter(range(_MAX_MEMOS))

    def rewrite(item: Any) -> Any:
        if isinstance(item, plan.Expr) and (field := _only_input(item, uses)) and next(room, None) is not None:
            return plan.Remember(field, item, _Memo())
        if isinstance(item, _SEARCHED):
            return replace(item, **{name: rewrite(part) for name, part in vars(item).items()})
        return [*map(rewrite, item)] if type(item) in (list, tuple) else item

    rewritten: plan.Step = rewrite(script)
    return rewritten


def _only_input(expr: plan.Expr, uses: Counter[plan.Node]) -> str | None:
    """The one field that an expression reads, if it runs Python code and needs nothing else but the clock."""
    nodes = Counter(plan.walk(expr))
    bound = {node.variable for node in nodes if isinstance(node, plan.Bind)}
    for node, count in nodes.items():
        match node:
            case plan.Held() | plan.Has() | plan.Lambda() | plan.Given("event" | "record_id" | "subject"):
                return None
            case plan.Variable() if node not in bound or count < uses[node]:
                return None
    names = {node.name for node in nodes if isinstance(node, plan.Read)}
    called = {node.function for node in nodes if isinstance(node, plan.Apply)}
    return names.pop() if len(names) == 1 and any(isinstance(each, FunctionType | partial) for each in called) else None

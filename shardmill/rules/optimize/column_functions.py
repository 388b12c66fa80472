"""Computing a pure function of one value for all the records of a slice, ahead of the loop."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from shardmill.core.columns import Lines
from shardmill.rules.ir import lowered, plan
from shardmill.rules.ir.plan import CallSite, Expr
from shardmill.rules.optimize.learning import Backoff

_SAMPLE = 32
_Compute = Callable[[Sequence[Any]], Sequence[object]]


class _ColumnFunction:
    """Computes a result for every record, for as long as enough of the records go on to use theirs."""

    def __init__(self, compute: _Compute, tolerated: float) -> None:
        self._compute, self._backoff, self._computed = compute, Backoff(2000, tolerated), 0
        self.uses: list[None] = []
        """Generated code appends to this, which is the fastest way for it to count."""

    def __call__(self, values: Sequence[Any]) -> Sequence[object] | None:
        self._backoff.misses += self._computed - len(self.uses)
        self._computed = 0
        self.uses.clear()
        if self._backoff.allows(len(values)):
            with suppress(Exception):  # The loop then computes each result, and reports any error.
                return self._once_for_each_text(values)
        return None

    def _once_for_each_text(self, values: Sequence[Any]) -> Sequence[object]:
        self._computed = len(values)
        if isinstance(values, Lines) or not _are_repeated_texts(values):
            return self._compute(values)
        distinct = list(set(values))
        results = dict(zip(distinct, self._compute(distinct), strict=True))
        self._computed = len(distinct)
        return list(map(results.__getitem__, values))


def _are_repeated_texts(values: Sequence[object]) -> bool:
    sample = [value for value in values[:_SAMPLE] if type(value) is str]
    return len(sample) == _SAMPLE and len(set(sample)) <= _SAMPLE // 2 and set(map(type, values)) == {str}


def by_column(text: plan.Bind, plain: Expr, compute: _Compute) -> Expr:
    """Plan `plain`, a function of a text, which `compute` gives several times faster for many texts at once."""
    function = _ColumnFunction(compute, tolerated=0.75)
    return lowered.ByColumn(text, plan.Strict([text.variable], plain), function, function.uses.append)


def apply_ahead(site: CallSite, function: Callable[[Any], object], argument: Expr) -> Expr:
    """Plan a call that is made for the whole slice only if a later step needs its results as a column."""
    value, whole = plan.Variable(), _ColumnFunction(lambda values: list(map(function, values)), tolerated=0.4)
    plain = plan.Apply(site, function, [value])
    return lowered.ByColumn(plan.Bind(value, argument), plain, whole, whole.uses.append, on_demand=True)

"""Computing a pure function of one value for all the records of a slice, ahead of the loop."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

from shardmill.core.columns import Lines
from shardmill.rules.codegen.builder import CodeBuilder
from shardmill.rules.codegen.expressions import code_of
from shardmill.rules.codegen.fields import Fields
from shardmill.rules.ir import lowered, plan
from shardmill.rules.ir.plan import CallSite, Expr, Node, Step
from shardmill.rules.ir.traversal import rewrite, walk
from shardmill.rules.optimize.learning import Backoff

_MAX_FUNCTIONS = 32
"""Each keeps its results for a whole slice, so the further patterns of a long script run record by record."""
_WORTH_SKIPPING = 0.3
"""Computing a smaller share of unwanted results costs less than leaving their records out."""
_SAMPLE = 32
_CHEAP = (
    *(plan.Read, plan.Constant, plan.Variable, plan.Bind, plan.Strict),
    *(plan.Compare, plan.Logic, plan.Not, plan.Choose, plan.Coalesce),
)
"""The nodes of a test that may run ahead. They call no function, so records that never reach the test lose little."""
_Compute = Callable[[Sequence[Any]], Sequence[object]]


class _ColumnFunction:
    """Computes a result for every record, for as long as enough of the records go on to use theirs."""

    def __init__(self, compute: _Compute, tolerated: float) -> None:
        self._compute, self._backoff, self._computed = compute, Backoff(2000, tolerated), 0
        self._repeats = Backoff(2000, tolerated=0)
        self.uses: list[None] = []
        """Generated code appends to this, which is the fastest way for it to count."""

    def __call__(self, values: Sequence[Any], wanted: Sequence[object] | None) -> Sequence[object] | None:
        self._backoff.misses += self._computed - len(self.uses)
        self._computed = 0
        self.uses.clear()
        if self._backoff.allows(len(values)):
            with suppress(Exception):  # The loop then computes each result, and reports any error.
                if wanted and len(chosen := list(compress(values, wanted))) < len(values) * (1 - _WORTH_SKIPPING):
                    results = iter(self._once_for_each_text(chosen))
                    return [next(results) if is_wanted else False for is_wanted in wanted]
                return self._once_for_each_text(values)
        return None

    def _once_for_each_text(self, values: Sequence[Any]) -> Sequence[object]:
        self._computed = len(values)
        if len(values) >= _SAMPLE and not isinstance(values, Lines) and self._repeats.allows(len(values)):
            if _are_repeated_texts(values):
                distinct = list(set(values))
                results = dict(zip(distinct, self._compute(distinct), strict=True))
                self._computed = len(distinct)
                return list(map(results.__getitem__, values))
            self._repeats.give_up()  # Looking for repeats hashes texts, which may be long.
        return self._compute(values)


def _counting_uses(compute: _Compute, tolerated: float) -> lowered.ColumnFunction:
    function = _ColumnFunction(compute, tolerated)
    return lowered.ColumnFunction(function, function.uses.append)


def _are_repeated_texts(values: Sequence[object]) -> bool:
    sample = [value for value in values[:_SAMPLE] if type(value) is str]
    return len(sample) == _SAMPLE and len(set(sample)) <= _SAMPLE // 2 and set(map(type, values)) == {str}


def by_column(text: plan.Bind, plain: Expr, compute: _Compute, *, on_demand: bool = False) -> Expr:
    """Plan `plain`, a function of a text, which `compute` gives for many texts at once.

    That must be several times faster, unless it runs only `on_demand` of a later step that needs its results.
    """
    new_function = partial(_counting_uses, compute, tolerated=0.4 if on_demand else 0.75)
    return lowered.ByColumn(text, plan.Strict([text.variable], plain), new_function, on_demand)


def apply_ahead(site: CallSite, function: Callable[[Any], object], argument: Expr) -> Expr:
    """Plan a call that is made for the whole slice only if a later step needs its results as a column."""
    value, whole = plan.Variable(), partial(_counting_uses, lambda values: list(map(function, values)), tolerated=0.4)
    return lowered.ByColumn(plan.Bind(value, argument), plan.Apply(site, function, [value]), whole, on_demand=True)


def choose_columns(script: Step) -> Step:
    """The pass that limits the column functions, and runs tests ahead to tell which records need them."""
    tests: list[Expr] = []
    functions: list[Node] = []
    guards = 0
    for node in walk(script):
        if isinstance(node, plan.Switch | plan.Fork):
            tests += (test for test, _ in node.branches)
        elif isinstance(node, lowered.ByColumn):
            functions.append(node)
            guards = len(tests)
    ahead, extra = set(tests[: min(guards, _MAX_FUNCTIONS)]), set(functions[_MAX_FUNCTIONS:])

    def change(original: Node, node: Any) -> Node:
        if original in extra:
            return plan.Strict([node.argument], node.plain)
        return _test_ahead(node) if original in ahead else node

    return rewrite(script, change) if functions else script


def _test_ahead(test: Expr) -> Expr:
    nodes, text = list(walk(test)), plan.Variable()
    names = {node.name for node in nodes if isinstance(node, plan.Read)}
    bound = {node.variable for node in nodes if isinstance(node, plan.Bind)}
    is_closed = all(node in bound for node in nodes if isinstance(node, plan.Variable))
    operators = {each for node in nodes if isinstance(node, plan.Compare) for each in node.operators}
    if operators and operators <= {"is", "is not"}:  # The field's own column tells whether it exists.
        return test
    if len(names) != 1 or not is_closed or not all(isinstance(node, _CHEAP) for node in nodes):
        match test:  # SPL puts the usual form of a test last, after one for JSON nulls.
            case plan.Not(operand):
                return plan.Not(_test_ahead(operand))
            case plan.Logic("and", [first, *others]):
                return plan.Logic("and", [_test_ahead(first), *others])
            case plan.Choose(otherwise=otherwise):
                return replace(test, otherwise=_test_ahead(otherwise))
        return test
    plain = rewrite(test, lambda _, node: text if isinstance(node, plan.Read) else node)
    builder = CodeBuilder()
    builder.add(f"def test(texts): return [({code_of(plain, Fields(builder))}) for {builder.local(text)} in texts]")
    argument, compute = plan.Bind(text, plan.Read(*names)), builder.load("test")
    if operators.isdisjoint(["in", "not in"]):
        uncounted = partial(lowered.ColumnFunction, partial(_or_none, compute), None)
        return lowered.ByColumn(argument, plain, uncounted, on_demand=True)
    return lowered.ByColumn(argument, plain, partial(_counting_uses, compute, tolerated=0.75), on_demand=True)


def _or_none(compute: _Compute, values: Sequence[Any], wanted: object) -> Sequence[object] | None:
    with suppress(Exception):
        return compute(values)
    return None

"""A pipeline under construction: its stages so far, and what is known of the fields after them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Raw

from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import Binder
from shardmill.rules.ir.plan import CallSite, Constant, Expr, Step, Variable
from shardmill.rules.spl import casts
from shardmill.rules.spl.effects import Effect
from shardmill.rules.spl.expressions import Lowering
from shardmill.rules.spl.nulls import call
from shardmill.rules.spl.sql_types import BIGINT, BOOLEAN, VARCHAR, Type, Value
from shardmill.rules.spl.syntax import Term
from shardmill.rules.spl.tokens import Token

TIME_FIELDS = frozenset(("__time__", "__time_ns_part__"))
ROUTE = "__tag__:__sls_etl_output_logstore__"
ROUTING_FIELDS = (ROUTE, "__tag__:__sls_etl_output_project__", "__tag__:__sls_etl_output_hash_key__")
_JSON_NULL = Constant(Raw(b"null"))


class Filter(NamedTuple):
    condition: Expr


class Expansion(NamedTuple):
    """The stage that `expand-values` adds. The stages after it run once for each element of `pieces`."""

    site: CallSite
    piece: Variable
    pieces: Expr


Stage = Step | Filter | Expansion


@dataclass
class Pipeline:
    binder: Binder
    typed: dict[str, Value] = field(default_factory=dict)
    """The fields whose type is not varchar. The event holds their output text, and a variable their typed value."""
    route: tuple[CallSite, str] | None = None
    """Where the routing field was set and its text, as long as it is known to hold that constant."""
    stages: list[Stage] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    """What the stages do, for a query."""
    query_functions: Mapping[str, Type] = field(default_factory=dict)
    """In a query, the type of each further function's result. The stages are then only checked, and never run."""
    readers: list["Pipeline"] = field(default_factory=list)
    """The pipelines that start from this one, and lead to an output."""
    source: "Pipeline | None" = None

    def branch(self) -> "Pipeline":
        return Pipeline(self.binder, dict(self.typed), self.route, source=self)

    @property
    def shortcuts(self) -> bool:
        return self.binder.shortcuts

    @property
    def protected(self) -> frozenset[str]:
        """The fields that extractors neither read nor write."""
        return TIME_FIELDS.union(self.typed)

    def read(self, token: Token) -> Value:
        if token.text in TIME_FIELDS:
            return Value(call(token.site(token.text), casts.caster(VARCHAR, BIGINT), plan.Read(token.text)), BIGINT)
        return self.typed.get(token.text) or Value(plan.Read(token.text), VARCHAR)

    def value(self, term: Term) -> Value:
        return self._lowered(lambda lowering: lowering.value(term))

    def condition(self, term: Term) -> Expr:
        return self._lowered(lambda lowering: Value(lowering.condition(term), BOOLEAN)).expr

    def _lowered(self, lower: Callable[[Lowering], Value]) -> Value:
        """Lower an expression so that a JSON null in a field counts as SQL's null, not as the runtime's empty text.

        The expression is lowered twice, and only events with a JSON null take the second version. The usual version
        then depends only on the fields' text, which lets the optimiser cache its results.
        """
        tests: dict[str, Expr] = {}

        def read_or_null(token: Token) -> Value:
            value = self.read(token)
            if not isinstance(value.expr, plan.Read):
                return value
            tests[token.text] = plan.Compare(token.site(), ["=="], [plan.RawField(token.text), _JSON_NULL])
            return Value(plan.Choose(tests[token.text], plan.NONE, value.expr), VARCHAR)

        usual, with_nulls = (
            lower(Lowering(read, self.read, self.binder, self.query_functions)) for read in (self.read, read_or_null)
        )
        if not tests:
            return usual
        return Value(plan.Choose(plan.Logic("or", [*tests.values()]), with_nulls.expr, usual.expr), usual.type)

    def evaluate(self, expr: Expr) -> Expr:
        """Add a stage that computes a value, and return its variable. A data error makes the value null."""
        if isinstance(expr, Constant | Variable):
            return expr
        variable = Variable()
        self.stages.append(plan.Evaluate(variable, expr))
        return variable

    def forget(self, name: str) -> None:
        """Discard what is known about a field, because it may now hold any text or be missing."""
        self.typed.pop(name, None)
        if name == ROUTE:
            self.route = None

    def store(self, site: CallSite, name: str, text: Expr, mode: str = "replace") -> None:
        self.stages.append(plan.Set(site, [(Constant(name), text)], Constant(mode)))
        self.forget(name)

    def move(self, step: plan.Move) -> None:
        self.stages.append(step)
        for name in filter(step.picks, [*self.typed, ROUTE] if step.only is None else step.only):
            self.forget(name)
        if step.new_name is not None:
            self.forget(step.new_name)

    def move_exactly(self, *names: str, to: str | None = None) -> None:
        self.move(plan.Move(frozenset(names).__contains__, list(dict.fromkeys(names)), to))

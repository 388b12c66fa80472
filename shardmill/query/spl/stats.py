"""The instruction `stats`, which replaces the rows with one for each group."""

from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from shardmill.query.errors import SqlProblem
from shardmill.query.presto.functions import refuse_unknown_functions
from shardmill.query.spl import expressions
from shardmill.query.spl.fields import Fields
from shardmill.query.spl.relation import Column
from shardmill.query.spl.types import type_of_kind
from shardmill.query.sql import kinds
from shardmill.query.sql.binding import EventField
from shardmill.query.sql.catalog import Catalog
from shardmill.query.sql.statement import is_aggregate
from shardmill.query.sql.tables import LOG
from shardmill.query.sql.trees import to_sql
from shardmill.rules import registry
from shardmill.rules.registry import Language
from shardmill.rules.spl import syntax
from shardmill.rules.spl.instructions import refuse_repeats
from shardmill.rules.spl.instructions.fields import read_assignment
from shardmill.rules.spl.stages import Pipeline
from shardmill.rules.spl.syntax import Call, Term
from shardmill.rules.spl.tokens import ScriptError, Tokens

Rewrite = Callable[[exp.Expr], None]
"""Changes the SQL of an aggregate in place."""
_EXACT_NUMBERS = (("sum", 0), ("approx_percentile", 0), ("min_by", 1), ("max_by", 1))
"""The operands for which a stored field of whole numbers is read as a bigint, as in SQL. Elsewhere it stays text."""


class Stats:
    def __init__(
        self, tokens: Tokens, pipeline: Pipeline, fields: Fields, catalog: Catalog, rewrite: Rewrite | None
    ) -> None:
        """Read the instruction's arguments. `pipeline` and `fields` are those of the rows before it."""
        self._pipeline, self._fields, self._catalog, self._rewrite = pipeline, fields, catalog, rewrite
        assignments = tokens.listed(lambda: read_assignment(tokens))
        self.keys = tokens.listed(tokens.name) if tokens.accept("by") else []
        tokens.check_end_of_stage()
        refuse_repeats([*(name for name, _ in assignments), *self.keys])
        keys = [self._column(syntax.Field(key)) for key in self.keys]
        self.relation = fields.relation.grouped([key.name for key in keys])
        self.columns = {
            token.text: key._replace(name=self.relation.read(key.name), field="")
            for token, key in zip(self.keys, keys, strict=True)
        }
        """The columns of the groups: their keys, and each aggregate under a name that a query cannot write."""
        self.assignments = [(name, self._without_aggregates(term)) for name, term in assignments]
        """How the results are computed from `columns`."""
        if len(self.columns) == len(keys):
            raise ScriptError(assignments[0][1].token, "stats needs an aggregate, such as count(*)")

    def _column(self, term: Term) -> Column:
        return self._fields.value(term, self._pipeline.value(term).type, len(self._fields.effects))

    def _without_aggregates(self, term: Term, parameters: frozenset[str] = frozenset()) -> Term:
        def inner(each: Term) -> Term:
            return self._without_aggregates(each, parameters)

        match term:
            case Call() if column := self._aggregate(term):
                name = f"\0aggregate {len(self.columns)}"
                self.columns[name] = column
                return syntax.Field(term.token._replace(text=name))
            case Call(_, _, arguments):
                return replace(term, arguments=list(map(inner, arguments)))
            case syntax.Cast(_, operand):
                return replace(term, operand=inner(operand))
            case syntax.Case(token, subject, branches, otherwise):
                pairs = [(inner(test), inner(result)) for test, result in branches]
                return syntax.Case(token, subject and inner(subject), pairs, otherwise and inner(otherwise))
            case syntax.Lambda(_, names, body):
                return replace(term, body=self._without_aggregates(body, parameters.union(names)))
            case syntax.Field(token) if token.text not in parameters and token.text not in self.columns:
                raise ScriptError(token, f"'{token.text}' must be inside an aggregate, or be listed after 'by'")
        return term

    def _aggregate(self, call: Call) -> Column | None:
        """Return the column for a call of an aggregate, and None for any other call."""
        name, _, distinct = call.name.partition(" ") if call.name == syntax.COUNT_DISTINCT else (call.name, "", "")
        is_scalar = name in self._pipeline.query_functions or registry.overloads(name, Language.SPL)
        if not name.isidentifier() or name in syntax.OWN_SYNTAX or is_scalar:
            return None
        operands: dict[str, exp.Expr] = {}
        texts = [self._operand(name, place, each, operands) for place, each in enumerate(call.arguments)]
        try:
            node = expressions.parse(f"{name}({distinct} {', '.join(texts) or '*' * (name == 'count')})")
            refuse_unknown_functions(node)
            if not is_aggregate(node):
                raise SqlProblem("it is neither an aggregate nor a function of SPL")
            bound = expressions.bind(node, operands, self._catalog)
            if self._rewrite:
                self._rewrite(bound)
            kind = kinds.kind_of(bound) or (kinds.BOOLEAN if name in ("bool_and", "bool_or", "every") else "")
            if not (type := type_of_kind(kind)):
                raise SqlProblem("SPL has no type for its result, so use it in SQL")
            return Column(self.relation.read(to_sql(bound)), type, kind)
        except SqlProblem as problem:
            raise ScriptError(call.token, f"{name}: {problem}") from None

    def _operand(self, name: str, place: int, term: Term, operands: dict[str, exp.Expr]) -> str:
        """Return an operand of an aggregate in Presto's SQL, and add the node for its column to `operands`."""
        members = term.arguments if isinstance(term, Call) and term.name == "array" else [term]
        if all(isinstance(each, syntax.Literal) for each in members):
            return expressions.Writer(lambda token: self._column(syntax.Field(token))).value(term, lenient=True)
        column = self._column(term)
        node = column.node()
        if column.field and (name, place) in _EXACT_NUMBERS:
            stored = self._fields.relation.read(self._catalog.value(column.field))
            column = Column(stored, kind=self._catalog.fields[column.field].kind, field=column.field)
            node = column.node()
            node.meta["field"] = EventField(LOG, column.field)
        operands[column.name] = node
        return column.name

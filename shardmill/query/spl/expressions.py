"""Translating SPL's expressions, by writing them as the Presto SQL that the engine translates.

The two differ in errors. In SPL a data error makes the whole expression null, so the SQL is wrapped in `try`. DuckDB
repeats a block row by row once it has caught an error, which is slow. So wherever a null has the same outcome as an
error, the SQL gives null instead. Such a place is called `lenient` here.
"""

import math
from collections.abc import Callable, Mapping, Sequence

from sqlglot import exp
from sqlglot.dialects.presto import Presto
from sqlglot.errors import ParseError

from shardmill.query.errors import SqlProblem
from shardmill.query.presto.functions import refuse_unknown_functions
from shardmill.query.spl.relation import Column
from shardmill.query.sql.binding import Binder
from shardmill.query.sql.catalog import Catalog
from shardmill.query.sql.statement import Parser
from shardmill.query.sql.trees import check_macro_expansion
from shardmill.rules.spl import syntax
from shardmill.rules.spl.syntax import Call, Term
from shardmill.rules.spl.tokens import ScriptError, Token

_COMPARISONS = ("=", "!=", "<>", "<", "<=", ">", ">=")
_OPERATORS = (*_COMPARISONS, "+", "-", "*", "/", "%", "||")
_NEVER_FAILING = (*_COMPARISONS, "and", "or", "not", "in", "between", "is null", "is not null", "coalesce", "if")
_TAKING_NULL = ("and", "or", "in", "between", "is null", "is not null", "nullif", "array", "row", "reduce", "repeat")
_RANDOM = ("random", "rand", "shuffle")


def parse(text: str) -> exp.Expr:
    try:
        [node] = Parser(dialect=Presto()).parse_into(exp.Condition, Presto().tokenize(text), text)
    except (ParseError, IndexError, AttributeError, TypeError, ValueError) as error:
        cause = "this is nested too deeply" if "recursion" in str(error) else "a function has the wrong arguments"
        raise SqlProblem(cause) from None
    assert node
    return node


def bind(node: exp.Expr, columns: Mapping[str, exp.Expr], catalog: Catalog) -> exp.Expr:
    """Turn Presto's SQL into DuckDB's. `columns` has the node for each name in it."""
    select = exp.Select(expressions=[node])
    refuse_unknown_functions(select)
    for column in list(select.find_all(exp.Column)):
        column.replace(columns[column.name].copy())
    Binder(catalog).bind(select)
    check_macro_expansion(select)
    bound: exp.Expr = select.expressions[0].this
    return bound


def translate(term: Term, read: Callable[[Token], Column], catalog: Catalog, *, is_condition: bool) -> exp.Expr:
    writer = Writer(read)
    text = writer.condition(term, lenient=True) if is_condition else writer.value(term, lenient=True)
    try:
        # DuckDB allows no random numbers inside `try`.
        return bind(parse(f"try({text})" if writer.risks and not writer.is_random else text), writer.columns, catalog)
    except SqlProblem as problem:
        raise ScriptError(term.token, f"in a query, {problem}") from None


def _literal(value: object) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, float) and math.isinf(value):
        return "infinity()" if value > 0 else "(-infinity())"
    text = "null" if value is None else repr(value)
    return f"({text})" if text.startswith("-") else text


class Writer:
    def __init__(self, read: Callable[[Token], Column]) -> None:
        self._read = read
        self._parameters: Mapping[str, str] = {}
        self._lambdas = 0
        self.columns: dict[str, exp.Expr] = {}
        self.risks = 0
        """How many of the operations so far may fail."""
        self.is_random = False

    def condition(self, term: Term, lenient: bool) -> str:
        """Write SQL that is true where the term is. As in rules, it need not tell false from null."""
        if not (isinstance(term, Call) and term.name in ("and", "or")):
            return self.value(term, lenient)
        risks, last = self.risks, len(term.arguments) - 1
        operands = [
            self.condition(each, lenient and (term.name == "and" or place == last))
            for place, each in enumerate(term.arguments)
        ]
        if risks == self.risks or (lenient and term.name == "and"):
            return f"({f' {term.name} '.join(operands)})"
        # An operand counts only if those before it leave the answer open, and DuckDB may reorder AND and OR.
        test = "{} then true" if term.name == "or" else "not coalesce({}, false) then false"
        return f"case {' '.join('when ' + test.format(each) for each in operands[:-1])} else {operands[-1]} end"

    def value(self, term: Term, lenient: bool) -> str:
        match term:
            case syntax.Literal(_, value):
                return _literal(value)
            case syntax.Field(token) if token.text in self._parameters:
                return self._parameters[token.text]
            case syntax.Field(token):
                column = self._read(token)
                self.columns[column.name] = column.node()
                return column.name
            case syntax.Cast(token, operand, kind):
                name = "try_cast" if lenient or token.key == "try_cast" else "cast"
                self.risks += name == "cast"
                return f"{name}({self.value(operand, lenient)} as {kind})"
            case syntax.Case(_, subject, branches, otherwise):
                test = self.value if subject else self.condition
                parts = [self.value(subject, False)] if subject else []
                parts += [f"when {test(when, False)} then {self.value(then, lenient)}" for when, then in branches]
                return f"case {' '.join(parts)} else {self.value(otherwise, lenient) if otherwise else 'null'} end"
            case syntax.Lambda(_, names, body):
                self._lambdas += 1
                own, outer = [f"p{self._lambdas}_{place}" for place in range(len(names))], self._parameters
                self._parameters = {**outer, **dict(zip(names, own, strict=True))}
                text = f"({', '.join(own)}) -> {self.value(body, False)}"
                self._parameters = outer
                return text
            case Call(token, "if", [test_term, then, *rest]):
                return self.value(syntax.Case(token, None, [(test_term, then)], rest[0] if rest else None), lenient)
        assert isinstance(term, Call)
        return self._call(term.name, term.arguments, lenient)

    def _call(self, name: str, terms: Sequence[Term], lenient: bool) -> str:
        operands, last_risky, passes_null = [], 0, name not in (*_TAKING_NULL, "coalesce", "try")
        for place, term in enumerate(terms):
            risks, is_last = self.risks, place == len(terms) - 1
            text = self.value(term, name == "try" or (lenient and (passes_null or (name == "coalesce" and is_last))))
            operands.append(self._divisor(term, text, lenient) if place and name in ("/", "%", "mod") else text)
            last_risky = place if self.risks > risks else last_risky
        self.is_random |= name in _RANDOM
        self.risks += name not in _NEVER_FAILING
        # Rules stop at an operand that settles the result, so an error in a later one does not count.
        if name in ("and", "or"):
            is_open = "{} is distinct from " + ("false" if name == "and" else "true")
            return self._in_order(name, terms, operands, range(last_risky), is_open, settled=is_open.split()[-1])
        checked = range(0 if lenient else last_risky if passes_null else min(last_risky, name == "in"))
        return self._in_order(name, terms, operands, checked, "{} is not null", settled="null")

    def _in_order(
        self, name: str, terms: Sequence[Term], operands: list[str], checked: range, goes_on: str, settled: str
    ) -> str:
        """Write a call that gives `settled` at the first of the `checked` operands that fails the test `goes_on`."""
        if not checked:
            return _written(name, operands)
        place = checked[0]
        if isinstance(terms[place], syntax.Lambda):
            return self._in_order(name, terms, operands, checked[1:], goes_on, settled)

        def with_operand(operand: str) -> str:
            known = [*operands[:place], operand, *operands[place + 1 :]]
            rest = self._in_order(name, terms, known, checked[1:], goes_on, settled)
            return f"if({goes_on.format(operand)}, {rest}, {settled})"

        return self._once(terms[place], operands[place], with_operand)

    def _once(self, term: Term, text: str, build: Callable[[str], str]) -> str:
        """Let `build` use a value several times without repeating its SQL, which would double at each level."""
        if isinstance(term, syntax.Literal | syntax.Field):
            return build(text)
        self._lambdas += 1
        name = f"p{self._lambdas}"
        return f"transform(array[{text}], {name} -> {build(name)})[1]"

    def _divisor(self, term: Term, text: str, lenient: bool) -> str:
        """Make division by zero an error, which it is not for doubles in Presto's SQL."""
        if isinstance(term, syntax.Literal) and term.value:
            return text
        if lenient:
            return f"nullif({text}, 0)"
        self.risks += 1
        return self._once(term, text, lambda it: f"({it} * cast(if({it} = 0, 'zero', '1') as tinyint))")


def _written(name: str, operands: Sequence[str]) -> str:
    match name, operands:
        case "not" | "+" | "-", [operand]:
            return f"({name} {operand})"
        case "is null" | "is not null", [operand]:
            return f"({operand} {name})"
        case "[]", [container, key]:
            return f"({container})[{key}]"
        case "in", [value, *choices]:
            return f"({value} in ({', '.join(choices)}))"
        case "between", [value, low, high]:
            return f"({value} between {low} and {high})"
        case "like", [text, *pattern]:
            return f"({text} like {' escape '.join(pattern)})"
        case "position", [part, text]:
            return f"strpos({text}, {part})"
        case "array", _:
            return f"array[{', '.join(operands)}]"
        case "current_date" | "current_timestamp", _:
            return name
    return f"({f' {name} '.join(operands)})" if name in (*_OPERATORS, "and", "or") else f"{name}({', '.join(operands)})"

"""Checking the types of SQL expressions, and turning them into plan nodes."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from operator import itemgetter

from shardmill.core.json_paths import parse_path
from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import Binder
from shardmill.rules.ir.plan import NONE, Bind, Constant, Expr, Variable
from shardmill.rules.runtime import limits
from shardmill.rules.spl import casts, functions, library, plugin_calls, signatures, sql_types, syntax
from shardmill.rules.spl.functions.documents import scalar_in_field
from shardmill.rules.spl.functions.patterns import like_matcher, plan_regex_call
from shardmill.rules.spl.functions.urls import plan_url_part
from shardmill.rules.spl.nulls import call, call_with_state, strictly, three_valued, tried
from shardmill.rules.spl.sql_types import BITS, BOOLEAN, NULL, TIMESTAMP, VARCHAR, Type, Value
from shardmill.rules.spl.syntax import Call, Term
from shardmill.rules.spl.tokens import ScriptError, Token

_OPERATORS: dict[str, plan.Comparison] = {"=": "==", "!=": "!=", "<>": "!=", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
_FORMS = {"if": (2, 3), "try": (1, 1), "nullif": (2, 2), **dict.fromkeys(("coalesce", "row"), (1, limits.MAX_ITEMS))}
_STATE = Type("S")
_MAX_TERMS = 100_000
"""The most terms to check in one expression.

The lambda of `reduce` is checked again whenever the type of its state widens, so nested calls multiply the count.
"""


def _array(*items: object) -> tuple[object, ...]:
    limits.check_length(casts.estimated_length(items))
    return items


def _is_in(value: object, *items: object) -> bool | None:
    return True if value in items else None if None in items else False


def _in_utc(moment: datetime) -> datetime:
    """Python compares two times in the same zone by local time, which repeats an hour when daylight saving ends."""
    return moment.astimezone(UTC)


def _widened(token: Token, value: Value, kind: Type) -> Expr:
    if value.type == kind or not sql_types.contains_type(kind, "double", "real", "timestamp"):
        return value.expr
    convert = casts.caster(value.type, kind)
    if isinstance(value.expr, Constant) and value.expr.value is not None:
        return Constant(convert(value.expr.value))
    return call(token.site("cast"), convert, value.expr)


def _cast_hint(kinds: Sequence[Type]) -> str:
    return "; fields are text, so cast first, as in cast(f as bigint)" if VARCHAR in kinds else ""


def _to_common_type(token: Token, values: Sequence[Value]) -> tuple[list[Expr], Type]:
    """Bring values to their common type."""
    kind = NULL
    for value in values:
        if (both := sql_types.common(kind, value.type)) is None:
            raise ScriptError(
                token, f"'{token.key}' cannot mix {kind} with {value.type}{_cast_hint([kind, value.type])}"
            )
        kind = both
    return [_widened(token, value, kind) for value in values], kind


class Lowering:
    """Checks the types in the expressions of one stage, and lowers them to plan nodes."""

    def __init__(
        self,
        read: Callable[[Token], Value],
        read_text: Callable[[Token], Value],
        binder: Binder,
        query_functions: Mapping[str, Type],
    ) -> None:
        """`read_text` gives a field that holds a JSON null as the empty text, where `read` may give null."""
        self._read, self._read_text, self._binder = read, read_text, binder
        self._query_functions = query_functions
        self._parameters: Mapping[str, Value] = {}
        self._depth = self._terms = 0

    def condition(self, term: Term) -> Expr:
        """Return an expression that is true where the term is. It need not tell false from null."""
        if isinstance(term, Call) and term.name in ("and", "or"):
            return plan.Logic("and" if term.name == "and" else "or", [self.condition(each) for each in term.arguments])
        return self._boolean(term)

    def _boolean(self, term: Term) -> Expr:
        value = self.value(term)
        if value.type not in (BOOLEAN, NULL):
            raise ScriptError(term.token, f"a condition must be boolean, not {value.type}")
        return value.expr

    def value(self, term: Term) -> Value:
        self._depth += 1
        self._terms += 1
        if self._depth > limits.MAX_SCRIPT_DEPTH:
            raise ScriptError(term.token, syntax.TOO_DEEP)
        if self._terms > _MAX_TERMS:
            raise ScriptError(term.token, f"the expression has more than the limit of {_MAX_TERMS:,} parts")
        try:
            value = self._value(term)
            sql_types.check_size(value.type)
        except ValueError as error:
            raise ScriptError(term.token, str(error)) from None
        self._depth -= 1
        return value

    def _value(self, term: Term) -> Value:
        match term:
            case syntax.Literal(_, value, kind):
                return Value(Constant(value), kind)
            case syntax.Field(token):
                return self._parameters.get(token.text) or self._read(token)
            case syntax.Cast(token, operand, kind):
                source = self.value(operand)
                convert = casts.caster(source.type, kind)
                if token.key != "try_cast":
                    return Value(call(token.site(), convert, source.expr), kind)
                # `try_cast` hides an error of the cast itself, but not one in computing its operand.
                attempt = strictly([source.expr], lambda it: tried(token.site(), call(token.site(), convert, it)))
                return Value(attempt, kind)
            case syntax.Case():
                return self._case(term)
            case Call():
                return self._form(term) or self._test(term) or self._selection(term) or self._function(term)
        raise ValueError("a lambda can only be given to a function such as filter or transform")

    def _case(self, term: syntax.Case) -> Value:
        token = term.token
        if term.subject is None:
            tests = [self.condition(test) for test, _ in term.branches]
        else:
            (subject, *choices), _ = _to_common_type(
                token, self._values([term.subject, *(test for test, _ in term.branches)])
            )
            held = Variable()
            tests = [
                self._compare(token, "==", held if index else Bind(held, subject), choice)
                for index, choice in enumerate(choices)
            ]
        otherwise = self.value(term.otherwise) if term.otherwise else Value(NONE, NULL)
        (*results, expr), kind = _to_common_type(
            token, [*self._values([result for _, result in term.branches]), otherwise]
        )
        for test, result in zip(tests[::-1], results[::-1], strict=True):
            expr = plan.Choose(test, result, expr)
        return Value(expr, kind)

    def _values(self, terms: Sequence[Term]) -> list[Value]:
        return [self.value(term) for term in terms]

    def _compare(self, token: Token, operator: plan.Comparison, left: Expr, right: Expr) -> Expr:
        return strictly([left, right], lambda *values: plan.Compare(token.site(), [operator], values))

    def _form(self, term: Call) -> Value | None:
        """Lower `if`, `try`, `coalesce`, `nullif`, `array` and `row`, which accept null. Return None for others."""
        token, terms, site = term.token, term.arguments, term.token.site()
        least, most = _FORMS.get(term.name, (0, len(terms)))
        if not least <= len(terms) <= most:
            raise ValueError(f"{term.name} cannot take {len(terms)} arguments")
        match term.name:
            case "if":
                return self._case(syntax.Case(token, None, [(terms[0], terms[1])], terms[2] if terms[2:] else None))
            case "try":
                value = self.value(terms[0])
                return Value(tried(site, value.expr), value.type)
            case "coalesce":
                operands, kind = _to_common_type(token, self._values(terms))
                return Value(plan.Coalesce(operands), kind)
            case "nullif":
                first, second = self._values(terms)
                _to_common_type(token, [first, second])
                held = Variable()
                equal = plan.Compare(site, ["=="], [Bind(held, first.expr), second.expr])
                return Value(plan.Choose(equal, NONE, held), first.type)
            case "array":
                operands, kind = _to_common_type(token, self._values(terms))
                return Value(plan.Apply(site, _array, operands), Type("array", (kind,)))
            case "row":
                members = self._values(terms)
                kind = Type("row", tuple(each.type for each in members))
                return Value(plan.Apply(site, _array, [each.expr for each in members]), kind)
        return None

    def _test(self, term: Call) -> Value | None:
        """Lower a logical operator or a comparison. Return None for other calls."""
        token, terms, name, site = term.token, term.arguments, term.name, term.token.site()
        expr: Expr
        if name in ("and", "or"):
            expr = three_valued(site, name, [self._boolean(each) for each in terms])
        elif name == "not":
            expr = strictly([self._boolean(terms[0])], plan.Not)
        elif name in ("is null", "is not null"):
            operand = self.value(terms[0]).expr
            operand = plan.Coalesce([operand]) if isinstance(operand, Constant) else operand
            expr = plan.Compare(site, ["is" if name == "is null" else "is not"], [operand, NONE])
        elif name == "like":
            expr = self._like(term)
        elif name in (*_OPERATORS, "in", "between"):
            (first, *others), kind = _to_common_type(token, self._values(terms))
            if name not in ("=", "!=", "<>", "in") and not signatures.unify(Type("O"), kind, {}):
                raise ValueError(f"values of type {kind} have no order")
            if kind == TIMESTAMP:
                first, *others = (call(site, _in_utc, each) for each in (first, *others))
            expr = self._comparison(token, name, first, others, kind)
        else:
            return None
        return Value(expr, BOOLEAN)

    def _comparison(self, token: Token, name: str, first: Expr, others: Sequence[Expr], kind: Type) -> Expr:
        if name in _OPERATORS:
            return self._compare(token, _OPERATORS[name], first, others[0])
        if name == "between":
            held = Variable()
            ends = [self._compare(token, ">=", Bind(held, first), others[0])]
            return three_valued(token.site(), "and", [*ends, self._compare(token, "<=", held, others[1])])
        if not others:
            raise ValueError("'in' needs at least one value")
        constants = [each.value for each in others if isinstance(each, Constant) and each.value is not None]
        if len(constants) == len(others) and not kind.parts:
            return self._compare(token, "in", first, Constant(frozenset(constants)))
        return strictly([first], lambda value: plan.Apply(token.site(), _is_in, [value, *others]))

    def _like(self, term: Call) -> Expr:
        values = self._values(term.arguments)
        if wrong := [value.type for value in values if value.type not in (VARCHAR, NULL)]:
            raise ValueError(f"'like' works on varchar, not {wrong[0]}")
        text, *rest = (value.expr for value in values)
        constants = [each.value for each in rest if isinstance(each, Constant) and each.value is not None]
        if len(constants) < len(rest):
            return call(term.token.site(), lambda value, *pattern: like_matcher(*pattern)(value), text, *rest)
        pattern = constants[0]
        if len(rest) == 1 and pattern[:1] == pattern[-1:] == "%" and not set(pattern[1:-1]) & set("%_"):
            return self._compare(term.token, "in", Constant(pattern[1:-1]), text)
        return call(term.token.site(), like_matcher(*constants), text)

    def _selection(self, term: Call) -> Value | None:
        """Lower a constant path into a field, which the optimiser can decode alone. Return None for other calls."""
        match term.name, term.arguments:
            case "json_extract_scalar", [syntax.Field(token), syntax.Literal(_, str(path))] if self._binder.shortcuts:
                if token.text not in self._parameters and isinstance(self._read_text(token).expr, plan.Read):
                    return Value(scalar_in_field(term.token.site(), token.text, parse_path(path)), VARCHAR)
        return None

    def _function(self, term: Call) -> Value:
        if kind := self._query_functions.get(term.name):
            self._values(term.arguments)
            return Value(Variable(), kind)
        overloads = functions.find(term.name, also_known=[*_FORMS, "cast", "try_cast", *self._query_functions])
        if not overloads[0].is_built_in:
            return plugin_calls.plan_call(self._binder, term.token, overloads[0], self._values(term.arguments))
        arguments = [each if isinstance(each, syntax.Lambda) else self.value(each) for each in term.arguments]
        match term.name, arguments:
            case "[]", [Value(row, Type("row", members)), Value(Constant(int(place)))] if 0 < place <= len(members):
                return Value(call(term.token.site(), itemgetter(place - 1), row), members[place - 1])
        declared = [(function.implementation, function.sql) for function in overloads if function.sql]
        for implementation, sql in declared:
            for signature in map(signatures.parse, sql.signatures):
                parameters, bindings = signature.for_count(len(arguments)), signatures.Bindings()
                operands = None if parameters is None else self._match(term.token, parameters, arguments, bindings)
                if operands is not None:
                    given = [plan.Given(sql.supplied)] if sql.supplied else []
                    if _STATE in signature.parameters:
                        place = signature.parameters.index(_STATE)
                        expr = call_with_state(term.token.site(), implementation, operands, place)
                    elif self._binder.shortcuts and (
                        known := plan_regex_call(term.token.site(), implementation, operands)
                        or plan_url_part(term.token.site(), implementation, operands)
                    ):
                        expr = known
                    else:
                        expr = call(term.token.site(), implementation, *given, *operands)
                    kind = signatures.resolve(signature.result, bindings)
                    if signature.result.name == "N" and kind in BITS:
                        expr = call(term.token.site(), casts.range_checker(kind), expr)
                    return Value(expr, kind)
        kinds = [each.type if isinstance(each, Value) else Type("lambda") for each in arguments]
        written = [text.split("->")[0].strip() for _, sql in declared for text in sql.signatures]
        wanted = " or ".join(f"({text})" for text in written).replace("N", "number")
        hint = _cast_hint(kinds) if any(word in wanted for word in ("number", "double", "timestamp")) else ""
        if kinds[:1] == [VARCHAR] and wanted.startswith(("(array", "(map")):
            hint = "; read JSON text first, as in cast(json_parse(f) as array(varchar))"
        elif kinds[:1] == [VARCHAR] and wanted.startswith("(varbinary"):
            hint = "; to_utf8(f) gives the bytes of a text"
        raise ValueError(f"'{term.name}' takes {wanted}, not ({', '.join(map(str, kinds))}){hint}")

    def _match(
        self,
        token: Token,
        parameters: Sequence[Type],
        arguments: Sequence[Value | syntax.Lambda],
        bindings: signatures.Bindings,
    ) -> list[Expr] | None:
        """Return the operands for a signature, or None if the arguments do not fit it."""
        pairs = list(zip(parameters, arguments, strict=True))
        if not all(signatures.unify(wanted, each.type, bindings) for wanted, each in pairs if isinstance(each, Value)):
            return None
        operands = []
        for wanted, argument in pairs:
            operand = argument if isinstance(argument, Value) else self._lambda(wanted, argument, bindings)
            if operand is None:
                return None
            operands.append(operand)
        return [self._passed(token, *pair, bindings) for pair in zip(parameters, operands, strict=True)]

    def _passed(self, token: Token, wanted: Type, value: Value, bindings: signatures.Bindings) -> Expr:
        if wanted.name == "lambda":
            return value.expr
        if not (prepare := library.PREPARED.get(wanted.name)):
            return _widened(token, value, signatures.resolve(wanted, bindings))
        if isinstance(value.expr, Constant) and value.expr.value is not None:
            return Constant(prepare(value.expr.value))
        return call(token.site(), prepare, value.expr)

    def _lambda(self, wanted: Type, term: syntax.Lambda, bindings: signatures.Bindings) -> Value | None:
        if wanted.name != "lambda" or len(term.parameters) != len(wanted.parts) - 1:
            return None
        *inputs, output = wanted.parts
        variables, outer = [Variable() for _ in inputs], self._parameters
        for _ in sql_types.NUMBERS:
            kinds = [signatures.resolve(each, bindings) for each in inputs]
            self._parameters = {**outer, **dict(zip(term.parameters, map(Value, variables, kinds), strict=True))}
            body = self.value(term.body)
            self._parameters = outer
            if not signatures.unify(output, body.type, bindings):
                break
            if kinds == [signatures.resolve(each, bindings) for each in inputs]:
                result = _widened(term.token, body, signatures.resolve(output, bindings))
                return Value(plan.Lambda(variables, result), wanted)
        return None

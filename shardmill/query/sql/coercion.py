"""Converts text where the SQL uses it as a number or a time. Text that is neither becomes NULL."""

from collections.abc import Callable, Iterable, Mapping

from sqlglot import exp

from shardmill.logstore.layout import DOUBLE, LONG, TEXT
from shardmill.query.presto.casts import to_text
from shardmill.query.presto.macros import call
from shardmill.query.presto.signatures import SIGNATURES
from shardmill.query.presto.times import instant
from shardmill.query.sql import kinds
from shardmill.query.sql.catalog import Catalog
from shardmill.query.sql.kinds import NUMBERS, TIMESTAMP, alternatives, kind_of, typed
from shardmill.query.sql.statement import call_name
from shardmill.query.sql.trees import replace_each

_COMPARISONS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Nullif)
_RANKINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_TAKING_TIMES = (exp.TimeToStr, exp.Date, exp.LastDay, *kinds.DATE_PARTS)
_TAKING_TEXT = (
    *kinds.TEXT_FUNCTIONS,
    *(exp.Like, exp.ILike, exp.RegexpLike, exp.Length, exp.StrPosition, exp.StartsWith, exp.EndsWith, exp.Encode),
)


class Coercion:
    def __init__(self, catalogs: Mapping[str, Catalog]) -> None:
        self._catalogs = catalogs

    def adapt(self, node: exp.Expr) -> exp.Expr:
        """Convert the node's operands in place, and return the node or its replacement."""
        operands = list(node.iter_expressions())
        if signature := SIGNATURES.get(call_name(node)):
            replace_each(
                operands, lambda each: self._as_parameter(each, signature.parameter(each.index or 0), operands[0])
            )
        elif isinstance(node, exp.Add | exp.Sub) and isinstance(node.expression, exp.Interval):
            _convert([node.this], _time)
        elif isinstance(node, exp.Sub) and all(kinds.is_time(kind_of(each)) for each in operands):
            _convert(operands, instant)
        elif isinstance(node, (*kinds.ARITHMETIC, *kinds.KEEPING_WHOLE_NUMBERS)):
            _convert(operands, self._exact_number)
        elif isinstance(node, (*kinds.GIVING_DOUBLES, exp.IsNan)) or call_name(node) == "geometric_mean":
            _convert(operands, _number)
        elif isinstance(node, (*_COMPARISONS, *_RANKINGS)):
            self._make_comparable(operands, ranked=isinstance(node, _RANKINGS))
        elif choices := alternatives(node):
            self._unify_branches(node, choices)
        elif isinstance(node, _TAKING_TIMES):
            _convert([node.this], _time)
        elif isinstance(node, exp.DateDiff | exp.Extract):
            _convert([node.expression, *([node.this] if isinstance(node, exp.DateDiff) else [])], _time)
        elif isinstance(node, _TAKING_TEXT):
            _convert([node.this], _text)
        elif call_name(node) in ("time_series", "to_seconds"):
            _convert(operands[:1], _seconds)
        elif isinstance(node, exp.Order):
            self._order_numbers_by_value(node)
        elif isinstance(node, exp.ArgMax | exp.ArgMin) and self._holds_numbers(node.expression):
            _convert([node.expression], self._exact_number)
        elif isinstance(node, exp.Min | exp.Max) and kind_of(node.this) == TEXT:
            return self._min_or_max(node)
        return node

    def _as_parameter(self, operand: exp.Expr, parameter: str, first: exp.Expr) -> exp.Expr:
        """Convert an operand for a parameter of `signatures.py`."""
        match parameter:
            case "text":
                return _text(operand)
            case "number":
                return self._exact_number(operand)
            case "long":
                return _whole_number(operand)
            case "double":
                return _number(operand)
            case "time":
                return _time(operand)
            case "instant":
                return _instant(operand)
            case "item" if kinds.item_of(kind_of(first)) in NUMBERS:
                return _number(operand)
            case "item" if kinds.item_of(kind_of(first)) == TEXT:
                return _text(operand)
        return operand

    def _holds_numbers(self, node: exp.Expr) -> bool:
        field = node.meta.get("field")
        return (
            kind_of(node) == TEXT and field is not None and self._catalogs[field.target].is_mostly_numbers(field.name)
        )

    def _exact_number(self, node: exp.Expr) -> exp.Expr:
        """Convert text to a number. A field of integers becomes a bigint, to sum exactly and divide as in Presto."""
        field = node.meta.get("field")
        if kind_of(node) != TEXT:
            return node
        if self._catalogs[field.target].numbers_are_whole(field.name) if field else _is_digits(node):
            return typed(exp.TryCast(this=node, to=exp.DataType.build("BIGINT")), LONG)
        return _number(node)

    def _make_comparable(self, operands: list[exp.Expr], *, ranked: bool) -> None:
        found = set(map(kind_of, operands))
        if any(map(kinds.is_time, found)):
            # Times in different zones are compared as instants. Text that is compared with a time in one zone is read
            # as local time in that zone.
            _convert(operands, _instant if len(set(filter(kinds.is_time, found))) > 1 else _time)
        elif found & set(NUMBERS):
            beyond_doubles = any(each.is_int and abs(int(each.to_py())) >= 2**53 for each in operands)
            _convert(operands, _big_integer if beyond_doubles else _number)
        elif ranked and all(map(self._holds_numbers, operands)):
            _convert(operands, _number)

    def _unify_branches(self, node: exp.Expr, choices: list[exp.Expr]) -> None:
        if isinstance(node, exp.Case) and node.this:
            self._make_comparable([node.this, *(each.this for each in node.args["ifs"])], ranked=False)
        if any(kind_of(each) in NUMBERS for each in choices):
            has_words = any(each.is_string and not _is_digits(each) for each in choices)
            _convert(choices, _text if has_words else self._exact_number)
        elif isinstance(node, exp.Greatest | exp.Least) and all(map(self._holds_numbers, choices)):
            _convert(choices, self._exact_number)

    def _order_numbers_by_value(self, order: exp.Order) -> None:
        terms = []
        for term in order.expressions:
            key = term.this
            formatted = isinstance(key, exp.TimeToStr) or "formatted" in key.meta or call_name(key) == "time_series"
            if self._holds_numbers(key) or (kind_of(key) == TEXT and not key.meta.get("field") and not formatted):
                by_value = term.copy()
                by_value.set("this", _number(by_value.this))
                by_value.meta["generated"] = True
                terms.append(by_value)
            terms.append(term)
        order.set("expressions", terms)

    def _min_or_max(self, node: exp.Expr) -> exp.Expr:
        if self._holds_numbers(node.this):
            _convert([node.this], self._exact_number)
        elif not node.this.meta.get("field") and not node.expressions and not isinstance(node.this, exp.Distinct):
            last = exp.Var(this="'-inf'::DOUBLE" if isinstance(node, exp.Max) else "'inf'::DOUBLE")
            rank = call("row", call("coalesce", _number(node.this.copy()), last), node.this.copy())
            return typed(call(f"arg_{node.key}", node.this, rank), TEXT)
        return node


def _convert(operands: Iterable[exp.Expr], conversion: Callable[[exp.Expr], exp.Expr]) -> None:
    def convert(operand: exp.Expr) -> exp.Expr:
        if isinstance(operand, exp.Distinct):
            _convert(operand.expressions, conversion)
            return typed(operand, kind_of(operand.expressions[0]))
        return operand if operand.arg_key == "query" else conversion(operand)

    replace_each(operands, convert)


def _is_digits(node: exp.Expr) -> bool:
    return node.is_string and node.name.isdigit()


def _number(node: exp.Expr) -> exp.Expr:
    return typed(call("text_number", node), DOUBLE) if kind_of(node) == TEXT else node


def _big_integer(node: exp.Expr) -> exp.Expr:
    return typed(call("text_integer", node), LONG) if kind_of(node) == TEXT else node


def _text(node: exp.Expr) -> exp.Expr:
    return to_text(node) if kind_of(node) in NUMBERS or kinds.is_time(kind_of(node)) else node


def _whole_number(node: exp.Expr) -> exp.Expr:
    if kind_of(node) not in (TEXT, LONG) or node.is_int:
        return node
    # Cast integers too, because DuckDB's sum() gives a HUGEINT and its functions take only a BIGINT.
    return typed(exp.TryCast(this=_big_integer(node), to=exp.DataType.build("BIGINT")), LONG)


def _instant(node: exp.Expr) -> exp.Expr:
    return instant(_time(node))


def _time(node: exp.Expr) -> exp.Expr:
    name = {TEXT: "text_time", LONG: "number_time", DOUBLE: "number_time"}.get(kind_of(node))
    return typed(call(name, node), TIMESTAMP) if name else node


def _seconds(node: exp.Expr) -> exp.Expr:
    if kinds.is_time(kind_of(node)):
        return typed(call("time_seconds", instant(node)), DOUBLE)
    return typed(call("text_seconds", node), DOUBLE) if kind_of(node) == TEXT else node

"""Converts text where the SQL uses it as a number or a time. Text that is neither becomes NULL."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from sqlglot import exp

from shardmill.logstore.layout import DOUBLE, LONG, TEXT
from shardmill.query.presto.casts import each_item, to_text
from shardmill.query.presto.macros import call, macro
from shardmill.query.presto.patterns import for_duckdb
from shardmill.query.presto.signatures import SIGNATURES
from shardmill.query.presto.times import instant
from shardmill.query.sql import kinds
from shardmill.query.sql.catalog import Catalog
from shardmill.query.sql.kinds import BINARY, BOOLEAN, JSON, NUMBERS, TIMESTAMP, alternatives, kind_of, typed
from shardmill.query.sql.statement import UNIX_SECONDS, call_name
from shardmill.query.sql.trees import replace_each

_COMPARISONS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Nullif)
_READ_AS_NUMBERS = (TEXT, JSON)
_RANKINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_TAKING_TIMES = (exp.TimeToStr, exp.Date, exp.LastDay, *kinds.DATE_PARTS)
_TAKING_TEXT = (
    *kinds.TEXT_FUNCTIONS,
    *(exp.Like, exp.ILike, exp.Length, exp.StrPosition, exp.StartsWith, exp.EndsWith, exp.Encode),
)
# fmt: off
_AGGREGATES_OF_ANY_VALUE = (
    exp.Count, exp.ApproxDistinct, exp.ApproxTopK, exp.Min, exp.Max, exp.ArgMin, exp.ArgMax, exp.AnyValue, exp.Mode,
    exp.ArrayAgg, exp.ArrayUniqueAgg, exp.GroupConcat, exp.JSONArrayAgg, exp.JSONObjectAgg, exp.ObjectAgg,
    exp.Grouping, exp.First, exp.Last, exp.FirstValue, exp.LastValue, exp.NthValue, exp.Lag, exp.Lead,
)
"""Every other aggregate takes numbers, so that a new one in sqlglot reads numeric text without being listed."""
# fmt: on


class Coercion:
    def __init__(self, catalogs: Mapping[str, Catalog]) -> None:
        self._catalogs = catalogs

    def adapt(self, node: exp.Expr) -> exp.Expr:
        """Convert the node's operands in place, and return the node or its replacement."""
        operands = list(node.iter_expressions())
        if signature := SIGNATURES.get(call_name(node)):
            for place, operand in enumerate(operands):
                _convert([operand], partial(self._as_parameter, signature.parameter(place), operands[0]))
        elif isinstance(node, exp.Add | exp.Sub) and isinstance(node.expression, exp.Interval):
            _convert([node.this], _time)
        elif isinstance(node, exp.Sub) and all(kinds.is_time(kind_of(each)) for each in operands):
            _convert(operands, instant)
        elif isinstance(node, (*kinds.ARITHMETIC, *kinds.KEEPING_WHOLE_NUMBERS)):
            _convert(operands, self._exact_number)
        elif isinstance(node, kinds.BITWISE_AGGREGATES):
            _convert(operands, _whole_number)
        elif isinstance(node, exp.LogicalAnd | exp.LogicalOr | exp.CountIf):
            _convert(operands, _boolean)
        elif isinstance(node, (*kinds.GIVING_DOUBLES, exp.IsNan)) or _is_numeric_aggregate(node):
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
        elif call_name(node) in ("time_series", UNIX_SECONDS):
            _convert(operands[:1], _seconds)
        elif isinstance(node, exp.Order):
            self._order_numbers_by_value(node)
        elif isinstance(node, exp.ArgMax | exp.ArgMin) and self._holds_numbers(node.expression):
            _convert([node.expression], self._exact_number)
        elif isinstance(node, exp.Min | exp.Max) and kind_of(node.this) == TEXT:
            return self._min_or_max(node)
        return node

    def _as_parameter(self, parameter: str, first: exp.Expr, operand: exp.Expr) -> exp.Expr:
        """Convert an operand for a parameter of `signatures.py`."""
        match parameter:
            case "text":
                return _text(operand)
            case "regex":
                return for_duckdb(_text(operand))
            case "binary" if kind_of(operand) == TEXT:
                return typed(call("encode", operand), BINARY)
            case "boolean":
                return _boolean(operand)
            case "numbers" if kinds.item_of(kind_of(operand)) in _READ_AS_NUMBERS:
                return each_item(operand, _number)
            case "seconds":
                return _seconds(operand)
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
            return _number(node)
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
        elif found == {JSON, TEXT} and not any(each.is_string and each.name.startswith('"') for each in operands):
            _convert(operands, _json_as_text)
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
        frame = order.parent.args.get("spec") if order.parent else None
        if frame and frame.text("kind").upper() == "RANGE" and frame.find(exp.Literal):
            # A frame of values within some distance allows only one key, which must be a number or a time.
            _convert([term.this for term in order.expressions], _time if frame.find(exp.Interval) else _number)
            return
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
        if operand.arg_key != "query" and not isinstance(operand, exp.Any | exp.All):
            return conversion(operand)
        query = operand.find(exp.Select)  # The subquery of IN, ANY or ALL gives many values, so each is converted.
        if query and isinstance(query.expressions[0], exp.Alias) and not operand.find(exp.SetOperation):
            _convert([query.expressions[0].this], conversion)
        return operand

    replace_each(operands, convert)


def _is_numeric_aggregate(node: exp.Expr) -> bool:
    return isinstance(node, exp.AggFunc) and not isinstance(node, _AGGREGATES_OF_ANY_VALUE)


def _is_digits(node: exp.Expr) -> bool:
    return node.is_string and node.name.isdigit()


def _number(node: exp.Expr) -> exp.Expr:
    return typed(call("text_number", _json_as_text(node)), DOUBLE) if kind_of(node) in _READ_AS_NUMBERS else node


def _json_as_text(node: exp.Expr) -> exp.Expr:
    return typed(macro("json_as_text", node), TEXT) if kind_of(node) == JSON else node


def _boolean(node: exp.Expr) -> exp.Expr:
    return typed(exp.TryCast(this=node, to=exp.DataType.build("BOOLEAN")), BOOLEAN) if kind_of(node) == TEXT else node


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

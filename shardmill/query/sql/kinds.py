"""Type inference for SQL expressions.

A kind is a coarse type, such as `text`, `long` or `array of text`, that decides how a value is converted. It is kept in
the `meta` of a node, and is an empty string where it is unknown.
"""

import re
from collections.abc import Sequence

from sqlglot import exp

from shardmill.logstore.layout import DOUBLE, LONG, TEXT
from shardmill.query.presto.signatures import SIGNATURES
from shardmill.query.sql.statement import call_name

TIMESTAMP, DATE, BOOLEAN, JSON, BINARY = "timestamp", "date", "boolean", "json", "binary"
NUMBERS = (LONG, DOUBLE)
_ARRAY, _MAP, _ROW, _ZONED = "array of ", "map of ", "row of ", "timestamp in "

# fmt: off
TEXT_FUNCTIONS = (exp.Lower, exp.Upper, exp.Left, exp.Right, exp.Translate, exp.Initcap)
ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg)
BITWISE_AGGREGATES = (exp.BitwiseAndAgg, exp.BitwiseOrAgg, exp.BitwiseXorAgg)
KEEPING_WHOLE_NUMBERS = (exp.Sum, exp.Abs, exp.Trunc, exp.ApproxQuantile)
GIVING_DOUBLES = (
    exp.Avg, exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.VariancePop, exp.Median, exp.Corr,
    exp.CovarPop, exp.CovarSamp, exp.RegrSlope, exp.RegrIntercept, exp.Skewness, exp.Kurtosis,
    exp.Sqrt, exp.Cbrt, exp.Pow, exp.Ln, exp.Log, exp.Exp, exp.Degrees, exp.Radians,
    exp.Sin, exp.Cos, exp.Tan, exp.Asin, exp.Acos, exp.Atan, exp.Atan2, exp.Sinh, exp.Cosh, exp.Tanh,
)
DATE_PARTS = (
    exp.Year, exp.Quarter, exp.Month, exp.Week, exp.WeekOfYear, exp.YearOfWeek, exp.Day, exp.DayOfMonth, exp.DayOfYear,
    exp.DayOfWeekIso, exp.Hour, exp.Minute, exp.Second,
)
_LIKE_FIRST_OPERAND = (
    exp.Paren, exp.Try, exp.Min, exp.Max, exp.AnyValue, exp.ArgMax, exp.ArgMin, exp.Nullif, exp.Window, exp.Filter,
    exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue, exp.IgnoreNulls, exp.Order, exp.Lambda,
    exp.ArraySort, exp.ArrayRemove, *KEEPING_WHOLE_NUMBERS, *BITWISE_AGGREGATES,
)
_BY_CLASS = {
    TEXT: (*TEXT_FUNCTIONS, exp.TimeToStr, exp.ArrayToString, exp.Format, exp.Hex, exp.ToBase64),
    LONG: (
        *DATE_PARTS, exp.Count, exp.CountIf, exp.ApproxDistinct, exp.Length, exp.StrPosition, exp.ArraySize,
        exp.DateDiff, exp.RowNumber, exp.Rank, exp.DenseRank, exp.Ntile, exp.Extract, exp.Levenshtein,
    ),
    DOUBLE: (*GIVING_DOUBLES, exp.Pi, exp.PercentRank, exp.CumeDist),
    BOOLEAN: (exp.Boolean, exp.Predicate, exp.Connector, exp.Not, exp.RegexpLike),
    TIMESTAMP: (exp.StrToTime, exp.CurrentTimestamp, exp.Localtimestamp, exp.FromISO8601Timestamp),
    DATE: (exp.CurrentDate, exp.Date, exp.LastDay),
    BINARY: (exp.Encode, exp.MD5Digest, exp.SHA1Digest, exp.SHA2Digest, exp.HexString),
}
# fmt: on
_BY_TYPE = {
    TEXT: exp.DataType.TEXT_TYPES,
    LONG: exp.DataType.INTEGER_TYPES,
    DOUBLE: exp.DataType.REAL_TYPES,
    DATE: {exp.DType.DATE},
    TIMESTAMP: {exp.DType.TIMESTAMP, exp.DType.TIMESTAMPTZ, exp.DType.DATETIME},
    BOOLEAN: {exp.DType.BOOLEAN},
    JSON: {exp.DType.JSON},
    BINARY: {exp.DType.VARBINARY},
}


def kind_of(node: exp.Expr | None) -> str:
    return str(node.meta.get("kind", "")) if node else ""


def typed(node: exp.Expr, kind: str) -> exp.Expr:
    node.meta["kind"] = kind
    return node


def array_of(item: str) -> str:
    return _ARRAY + item


def map_of(key: str, value: str) -> str:
    return f"{_MAP}{key} to {value}"


def row_of(*members: str) -> str:
    """The semicolons of a member that is itself a row are escaped as `;>`, so that `members_of` can split the kind."""
    return _ROW + "; ".join(each.replace(";", ";>") for each in members)


def members_of(kind: str) -> list[str]:
    members = kind.removeprefix(_ROW).split("; ") if kind.startswith(_ROW) else []
    return [each.replace(";>", ";") for each in members]


def is_array(kind: str) -> bool:
    return kind.startswith(_ARRAY)


def is_map(kind: str) -> bool:
    return kind.startswith(_MAP)


def item_of(kind: str) -> str:
    """The kind of an array's elements, or of a map's values."""
    return kind.removeprefix(_ARRAY) if is_array(kind) else kind.partition(" to ")[2] if is_map(kind) else ""


def key_of(kind: str) -> str:
    return kind.removeprefix(_MAP).partition(" to ")[0] if is_map(kind) else ""


def in_zone(zone_sql: str) -> str:
    """Return the kind of a time with its own zone. DuckDB has no such type, so the value is held as local time."""
    return _ZONED + zone_sql


def zone_of(kind: str) -> str:
    return kind.removeprefix(_ZONED) if kind.startswith(_ZONED) else ""


def is_time(kind: str) -> bool:
    return kind in (TIMESTAMP, DATE) or bool(zone_of(kind))


def alternatives(node: exp.Expr) -> list[exp.Expr]:
    """Return the possible results of a node that picks one of its operands, such as CASE or coalesce."""
    match node:
        case exp.If() if not isinstance(node.parent, exp.Case) or node.arg_key != "ifs":
            found = [node.args.get("true"), node.args.get("false")]
        case exp.Case():
            found = [*(each.args.get("true") for each in node.args["ifs"]), node.args.get("default")]
        case exp.Coalesce() | exp.Greatest() | exp.Least():
            found = [node.this, *node.expressions]
        case _:
            found = []
    return [each for each in found if each and not isinstance(each, exp.Null)]


def infer_kind(node: exp.Expr) -> str:
    """Infer a node's kind from the kinds of its operands, which must already be set."""
    if isinstance(node, exp.Any | exp.All):  # sqlglot counts these among its predicates.
        return kind_of(node.this)
    if kind := kind_of(node) or next((kind for kind, classes in _BY_CLASS.items() if isinstance(node, classes)), ""):
        return kind
    first = kind_of(node.this) if isinstance(node.this, exp.Expr) else ""
    match node:
        case exp.Anonymous():
            return _of_call(call_name(node), node.expressions)
        case exp.Literal():
            return TEXT if node.is_string else LONG if node.is_int else DOUBLE
        case exp.Cast():
            return kind_of_type(node.to)
        case exp.Array():
            return array_of(common_kind(node.expressions))
        case exp.ArrayAgg() | exp.ArrayUniqueAgg():
            return array_of(first)
        case exp.Flatten() | exp.Explode():
            return item_of(first)
        case exp.Map():
            return map_of(item_of(kind_of(node.args.get("keys"))), item_of(kind_of(node.args.get("values"))))
        case exp.ApproxQuantile() if is_array(kind_of(node.args.get("quantile"))):
            return array_of(first)
        case exp.Min() | exp.Max() | exp.ArgMin() | exp.ArgMax() if node.expressions or node.args.get("count"):
            return array_of(first)
        case exp.Add() | exp.Sub() if isinstance(node.expression, exp.Interval):
            return first
    if isinstance(node, _LIKE_FIRST_OPERAND):
        return first
    if isinstance(node, (*ARITHMETIC, exp.Distinct)):
        kind = common_kind(list(node.iter_expressions()))
        return "" if is_time(kind) and isinstance(node, ARITHMETIC) else kind
    return common_kind(alternatives(node))


def _of_call(name: str, operands: Sequence[exp.Expr]) -> str:
    first, last = (kind_of(operands[0]), kind_of(operands[-1])) if operands else ("", "")
    if name not in SIGNATURES:
        return TEXT if name == "time_series" else ""
    derived = {
        "first": first,
        "last": last,
        "second": kind_of(operands[1]) if operands[1:] else "",
        "first_or_double": first or DOUBLE,
        "common": common_kind(operands),
        "item": item_of(first),
        "key": key_of(first),
        "joined": next(filter(is_array, map(kind_of, operands)), first if first in (BINARY, "") else TEXT),
        "entry": row_of(key_of(first), item_of(first)),
        "row_of_items": row_of(*(item_of(kind_of(each)) for each in operands)),
        "geometry": TEXT,
        "unknown": "",
    }
    return re.sub(r"\w+", lambda word: derived.get(word[0], word[0]), SIGNATURES[name].result)


def common_kind(operands: Sequence[exp.Expr]) -> str:
    kinds = {kind_of(each) for each in operands if not isinstance(each, exp.Null)}
    return DOUBLE if DOUBLE in kinds else kinds.pop() if len(kinds) == 1 else ""


def kind_of_type(type: exp.DataType) -> str:
    parts = [kind_of_type(each) for each in type.expressions if isinstance(each, exp.DataType)]
    if type.is_type("array") and len(parts) == 1:
        return array_of(*parts)
    if type.is_type("map") and len(parts) == 2:
        return map_of(*parts)
    return next((kind for kind, types in _BY_TYPE.items() if type.this in types), "")


def infer_lambda_parameters(function: exp.Lambda) -> None:
    """Set the kind of each use of a lambda's parameters, from the earlier operands of the call that takes it."""
    owner = function.parent
    operands = list(owner.iter_expressions()) if owner else []
    container = kind_of(operands[0]) if operands else ""
    if owner and call_name(owner) == "reduce":
        # A state that starts as an integer may become a double, so its kind is left unknown.
        state = "" if kind_of(operands[1]) == LONG else kind_of(operands[1])
        kinds = [state, item_of(container)] if function.index == 2 else [kind_of(operands[2])]
    else:
        items = [item_of(kind_of(each)) for each in operands if each is not function]
        kinds = [key_of(container), *items] if is_map(container) else items
    by_name = {each.name.lower(): kind for each, kind in zip(function.expressions, kinds, strict=False)}
    for name in function.this.find_all(exp.Identifier):
        if name.name.lower() in by_name and not isinstance(name.parent, exp.Column):
            typed(name, by_name[name.name.lower()])

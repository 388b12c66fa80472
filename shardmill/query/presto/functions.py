"""Presto's functions and operators, where sqlglot's translation would give another result in DuckDB or none."""

import re
from collections.abc import Callable
from functools import partial, reduce

from sqlglot import exp

from shardmill.core.json_paths import parse_path
from shardmill.errors import suggestion
from shardmill.logstore.layout import DOUBLE, LONG, TEXT
from shardmill.query.errors import SqlProblem
from shardmill.query.presto import casts, patterns, times
from shardmill.query.presto.aggregates import rewrite_aggregate
from shardmill.query.presto.macros import call, macro, with_operands
from shardmill.query.presto.signatures import ALIASES, DURATION_UNITS, SIGNATURES, SIZE_UNITS
from shardmill.query.rows import pointer_text
from shardmill.query.sql import kinds
from shardmill.query.sql.kinds import BINARY, JSON, kind_of, typed
from shardmill.query.sql.statement import UNIX_SECONDS, Parser, call_name, is_aggregate

# sqlglot passes unknown function names on to DuckDB. Only these are allowed, so a query cannot call DuckDB's internals.
_OWN_NAMES = frozenset((*SIGNATURES, *ALIASES, "compare", "ts_compare", "time_series", "search"))
FUNCTION_NAMES = _OWN_NAMES | {name.lower() for name in (*Parser.FUNCTIONS, *Parser.FUNCTION_PARSERS)}
_DATE_FIELDS = {
    **dict.fromkeys(("dow", "dayofweek", "day_of_week"), "isodow"),
    **dict.fromkeys(("yow", "year_of_week"), "isoyear"),
    "day_of_month": "day",
    "day_of_year": "doy",
}
_EXTRACTED = {"bool": "BOOLEAN", "long": "BIGINT", "double": "DOUBLE"}
_NOT_OFFERED = {
    "security_check_|mobile_": "needs data that only the vendor has",
    "ts_(?!comp)|rca_|pattern_(stat|diff)|(compare_)?log_reduce|url_classify|series_padding|anomaly_compare|kernel_": (
        "is one of the vendor's machine-learning functions, which are not available"
    ),
}
"""For the vendor's functions that are left out on purpose: how their names begin, and the reason."""


def refuse_unknown_functions(query: exp.Expr) -> None:
    for node in query.find_all(exp.Anonymous, exp.AnonymousAggFunc):
        if (name := node.name.lower()) not in _OWN_NAMES:
            for start, reason in _NOT_OFFERED.items():
                if re.match(start, name):
                    raise SqlProblem(f"'{node.name}' {reason}", node)
            known = sorted(FUNCTION_NAMES - {name})
            raise SqlProblem(f"there is no function '{node.name}'{suggestion(name, known)}", node)


def as_call(node: exp.Expr) -> exp.Expr:
    """Turn the syntax that stands for a function of `signatures.py` into a call, and count a call's arguments."""
    match node:
        case exp.Substring():
            node = call("substr", *filter(None, map(node.args.get, ("this", "start", "length"))))
        case exp.DPipe():
            node = call("concat", node.this, node.expression)
        case exp.Bracket() if len(node.expressions) == 1 and not isinstance(node.expressions[0], exp.Slice):
            node = call("subscript", node.this, node.expressions[0])
        case exp.StrPosition() if not node.args.get("position"):
            node = call("strpos", *filter(None, map(node.args.get, ("this", "substr", "occurrence"))))
        case exp.RegexpLike():
            node = call("regexp_like", node.this, node.expression)
        case exp.ParseJSON():
            node = call("json_parse", node.this)
        case exp.AtTimeZone():
            node = call("at_timezone", node.this, node.args["zone"])
        case exp.Anonymous():
            node.set("this", ALIASES.get(call_name(node), node.name))
    if signature := SIGNATURES.get(call_name(node)):
        if len(node.expressions) < signature.required:
            raise SqlProblem(f"{node.name} has too few arguments", node)
        if len(node.expressions) > len(signature.parameters) and not signature.repeats:
            raise SqlProblem(f"{node.name} has too many arguments", node)
    return node


def with_presto_semantics(node: exp.Expr) -> exp.Expr:
    """Rewrite one node to give Presto's result. Its operands must already be rewritten, and their kinds known."""
    match node:
        case exp.Anonymous() if (name := call_name(node)) in SIGNATURES and not is_aggregate(node):
            return _RULES.get(name, partial(macro, name))(*node.expressions)
        case exp.Anonymous() if call_name(node) == UNIX_SECONDS:  # Coercion has already converted the operand.
            return exp.paren(node.expressions[0])
        case exp.Div():
            # DuckDB's `//` truncates integers, as Presto's `/` does. It refuses a divisor of 0.0, so doubles use `/`.
            if DOUBLE in (kind_of(node.left), kind_of(node.right)):
                return exp.Div(this=node.left, expression=node.right)
            return exp.IntDiv(this=node.left, expression=node.right)
        case exp.Add() | exp.Sub() if isinstance(node.expression, exp.Interval) and kinds.is_time(kind_of(node.this)):
            span, operator = node.expression, type(node)
            return times.add_interval(node.this, span.text("unit"), lambda start: operator(this=start, expression=span))
        case exp.GT() | exp.GTE() | exp.LT() | exp.LTE() | exp.EQ() | exp.NEQ():
            return _comparison(node)
        case exp.Literal() if node.is_number and not node.is_int and not isinstance(node.parent, exp.Interval):
            return exp.Cast(this=node.copy(), to=exp.DataType.build("DOUBLE"))
        case exp.Cast():
            return casts.cast(node.this, node.to, is_try_cast=isinstance(node, exp.TryCast))
        case exp.Try():
            return _try(node.this)
        case exp.Extract() if field := _DATE_FIELDS.get(node.name.lower()):
            return call("date_part", exp.Literal.string(field), node.expression)
        case exp.Pad():  # `lpad` or `rpad`, called by a name from another dialect.
            fill = filter(None, [node.args.get("fill_pattern")])
            return macro("lpad" if node.args.get("is_left") else "rpad", node.this, node.expression, *fill)
        case exp.GenerateSeries():
            return _sequence(*filter(None, map(node.args.get, ("start", "end", "step"))))
    return rewrite_aggregate(node)


def _may_be_nan(node: exp.Expr) -> bool:
    is_read = node.meta.get("field") or call_name(node) == "text_number"
    is_constant = isinstance(node, exp.Cast) and node.this.is_number
    return kind_of(node) == DOUBLE and not is_read and not is_constant


def _comparison(node: exp.Binary) -> exp.Expr:
    """Make comparisons with NaN false. DuckDB ranks NaN above all numbers, so `0.0 / 0 > 0.5` would be true."""
    high, low = (node.right, node.left) if isinstance(node, exp.LT | exp.LTE) else (node.left, node.right)
    is_equality = isinstance(node, exp.EQ | exp.NEQ)
    if not _may_be_nan(high) or (is_equality and not _may_be_nan(low)) or isinstance(low, exp.SubqueryPredicate):
        return node
    if isinstance(node.find_ancestor(exp.Join, exp.Select), exp.Join):  # A macro would hide the keys from the join.
        return node
    return macro(node.key.replace("lt", "gt"), high, low)


def _try(value: exp.Expr) -> exp.Expr:
    """Rewrite `try(value)`. DuckDB allows no aggregate inside `try`, so aggregates are computed outside it."""
    attempt, outside = call("try", value), []

    def is_hoisted(node: exp.Expr) -> bool:
        is_rewritten_aggregate = "aggregate" in node.meta
        return isinstance(node, exp.Filter | exp.Window | exp.Subquery) or is_aggregate(node) or is_rewritten_aggregate

    for node in list(attempt.walk(prune=is_hoisted)):
        if is_hoisted(node):
            outside.append(node)
            node.replace(exp.to_identifier(f"__tried{len(outside)}"))
    names = [exp.to_identifier(f"__tried{place}") for place, _ in enumerate(outside, 1)]
    return call("invoke", exp.Lambda(this=attempt, expressions=names), *outside) if outside else attempt


def _concat(*operands: exp.Expr) -> exp.Expr:
    if any(kinds.is_array(kind_of(each)) for each in operands):
        parts = [exp.Array(expressions=[it]) if _is_scalar(it) else it for it in operands]
    else:
        parts = [casts.to_text(it) if kind_of(it) not in ("", BINARY, JSON) else it for it in operands]
    return exp.paren(reduce(lambda left, right: exp.DPipe(this=left, expression=right), map(_enclosed, parts)), False)


def _is_scalar(node: exp.Expr) -> bool:
    return bool(kind_of(node)) and not kinds.is_array(kind_of(node))


def _enclosed(node: exp.Expr) -> exp.Expr:
    return exp.paren(node, copy=False) if isinstance(node, exp.Binary | exp.Predicate | exp.Unary) else node


def _length(value: exp.Expr) -> exp.Expr:
    if kind_of(value) == BINARY:
        return call("octet_length", value)
    if kinds.is_map(kind_of(value)):
        return exp.cast(call("cardinality", value), "BIGINT", copy=False)
    return call("length", casts.to_text(value) if kind_of(value) in kinds.NUMBERS else value)


def _substr(text: exp.Expr, *numbers: exp.Expr) -> exp.Expr:
    """For positive constants, use DuckDB's own `substr`, which is then correct and twice as fast as the macro."""
    is_usual = all(each.is_int and 0 < each.to_py() < 2**31 for each in numbers)
    return call("substr", text, *numbers) if is_usual else macro("substr", text, *numbers)


def _reverse(value: exp.Expr) -> exp.Expr:
    if kinds.is_array(kind_of(value)):
        return macro("reverse_array", value)
    return typed(macro("reverse", casts.to_text(value) if kind_of(value) else value), TEXT)


def _item(name: str, container: exp.Expr, key: exp.Expr) -> exp.Expr:
    if kinds.is_array(kind_of(container)):
        return macro(name, container, key)
    return exp.Bracket(this=_enclosed(container), expressions=[key], source_offset=1)


def _rounding(name: str, number: exp.Expr) -> exp.Expr:
    """Leave an integer as it is. DuckDB would turn it into a double, and a later division would not truncate."""
    return exp.paren(number, copy=False) if kind_of(number) == LONG else call(name, number)


def _truncate(number: exp.Expr, *places: exp.Expr) -> exp.Expr:
    return macro("truncate_double" if places and kind_of(number) == DOUBLE else "truncate", number, *places)


def _sequence(first: exp.Expr, *rest: exp.Expr) -> exp.Expr:
    if not kinds.is_time(kind_of(first)):
        return macro("sequence", first, *rest)
    series = macro("time_sequence", first, *rest)
    return exp.cast(series, "ARRAY<DATE>", copy=False) if kind_of(first) == kinds.DATE else series


def _array_join(items: exp.Expr, separator: exp.Expr, *for_null: exp.Expr) -> exp.Expr:
    if kinds.item_of(kind_of(items)) not in (TEXT, JSON, ""):
        items = casts.each_item(items, casts.to_text)
    texts = macro("filled", items, *for_null) if for_null else items
    return macro("join" if separator.is_string else "join_by_any", texts, separator)


def _at_json_path(name: str, document: exp.Expr, path: exp.Expr) -> exp.Expr:
    if path.is_string and name == "json_extract" and re.search(r"\[\*\]|\.\*", path.name):
        return typed(macro("json_matches", document, path), kinds.array_of(JSON))
    if not path.is_string or re.search(r"\[-[0-9]+\]", path.name):
        return macro(name, document, macro("json_path", path))
    try:
        return macro(name, document, exp.Literal.string(pointer_text(*map(str, parse_path(path.name)))))
    except ValueError as error:
        raise SqlProblem(f"not supported: {error}", path) from None


def _json_scalar(document: exp.Expr, path: exp.Expr) -> exp.Expr:
    return typed(_at_json_path("json_extract_scalar", document, path), TEXT)


def _converted(type: str, extract: Callable[..., exp.Expr], *operands: exp.Expr) -> exp.Expr:
    return casts.cast(extract(*operands), exp.DataType.build(type), is_try_cast=True)


def _in_unit(name: str, unit: str, quantity: exp.Expr) -> exp.Expr:
    return macro(name, exp.Literal.string(unit), quantity)


def _zip(*arrays: exp.Expr) -> exp.Expr:
    """DuckDB's list_zip takes NULL as an empty array."""
    return exp.If(this=exp.and_(*(each.is_(exp.null()).not_() for each in arrays)), true=call("list_zip", *arrays))


def _array_sum(items: exp.Expr) -> exp.Expr:
    total = macro("array_sum", items)
    return exp.cast(total, "BIGINT", copy=False) if kinds.item_of(kind_of(items)) == LONG else total


def _decode_text(name: str, letters: exp.Expr) -> exp.Expr:
    return macro(name, call("decode", letters) if kind_of(letters) == BINARY else casts.to_text(letters))


_RULES: dict[str, Callable[..., exp.Expr]] = {
    **{name: partial(call, name) for name in ("concat_ws", "log2", "log10", "to_base64")},
    **{name: partial(call, name) for name in ("map_keys", "map_values")},
    **{name: partial(_at_json_path, name) for name in ("json_extract", "json_extract_scalar", "json_size")},
    **{name: partial(_item, name) for name in ("element_at", "subscript")},
    **{name: partial(_rounding, name) for name in ("ceil", "floor")},
    **{name: partial(_decode_text, name) for name in ("from_hex", "from_base64")},
    **{f"regexp_extract_{name}": partial(_converted, type, patterns.extract) for name, type in _EXTRACTED.items()},
    **{f"json_extract_{name}": partial(_converted, type, _json_scalar) for name, type in _EXTRACTED.items()},
    **{name: partial(_in_unit, "data_size_in", unit) for name, unit in SIZE_UNITS.items()},
    **{name: partial(_in_unit, "duration_in", unit) for name, unit in DURATION_UNITS.items()},
    "is_infinite": partial(call, "isinf"),
    "filter": partial(call, "list_filter"),
    "transform": partial(call, "list_transform"),
    "is_finite": partial(call, "isfinite"),
    "to_unixtime": partial(call, "time_seconds"),
    "e": lambda: exp.Var(this="exp(1)"),
    "infinity": lambda: exp.Var(this="'inf'::DOUBLE"),
    "nan": lambda: exp.Var(this="'nan'::DOUBLE"),
    "mod": partial(call, "mod"),
    "typeof": lambda value: call("lower", call("typeof", value)),
    "json_format": lambda value: exp.cast(casts.cast(value, exp.DataType.build("JSON")), "TEXT", copy=False),
    "map_concat": lambda *maps: reduce(partial(macro, "map_concat"), maps),
    "regexp_like": partial(call, "regexp_matches"),
    "regexp_count": lambda *operands: call("len", patterns.extract_all(*operands)),
    "regexp_extract": patterns.extract,
    "regexp_extract_all": patterns.extract_all,
    "regexp_extract_map": patterns.extract_map,
    "regexp_replace": patterns.replace,
    "strpos": lambda *operands: macro("strpos", *operands) if operands[2:] else call("strpos", *operands),
    "ilike": lambda text, pattern: exp.paren(exp.ILike(this=_enclosed(text), expression=_enclosed(pattern)), False),
    "str_uuid": lambda: exp.cast(call("uuid"), "TEXT"),
    "zip": lambda *arrays: with_operands(_zip, *arrays),
    "array_sum": _array_sum,
    "empty_approx_set": lambda: exp.Var(this="[]::UBIGINT[]"),
    "concat": _concat,
    "length": _length,
    "cardinality": _length,
    "substr": _substr,
    "reverse": _reverse,
    "truncate": _truncate,
    "sequence": _sequence,
    "array_join": _array_join,
    "from_unixtime": times.from_unixtime,
    "at_timezone": times.at_timezone,
    "with_timezone": times.with_timezone,
    "date_format": times.date_format,
    "date_parse": times.date_parse,
    "format_datetime": times.format_datetime,
    "parse_datetime": times.parse_datetime,
    "to_iso8601": times.to_iso8601,
    "timezone_hour": lambda time: macro("offset_hour", times.utc_offset(time)),
    "timezone_minute": lambda time: macro("offset_minute", times.utc_offset(time)),
    "date_trunc": times.date_trunc,
    "date_add": times.date_add,
    "date_diff": times.date_diff,
}

"""Presto's casts. DuckDB's own round halves to even, accept more kinds of text, and format values differently."""

from collections.abc import Callable
from functools import partial

from sqlglot import exp

from shardmill.logstore.layout import DOUBLE, LONG, TEXT
from shardmill.query.presto.macros import call, macro, parameter, with_operands
from shardmill.query.sql import kinds
from shardmill.query.sql.kinds import BINARY, BOOLEAN, DATE, JSON, TIMESTAMP, kind_of, typed

_VARCHAR = exp.DataType.build("TEXT")
_STRICT_TEXT = {LONG: "integer_text", DOUBLE: "double_text", BOOLEAN: "boolean_text"}
_JSON_AS_TEXT = {LONG: "json_integer", DOUBLE: "json_number", BOOLEAN: "json_boolean"}


def cast(value: exp.Expr, type: exp.DataType, *, is_try_cast: bool = False) -> exp.Expr:
    """Return the SQL for `cast(value AS type)`, or for `try_cast`."""
    source, target = kind_of(value), kinds.kind_of_type(type)
    if target == JSON:
        return typed(_to_json(value), JSON)
    if kinds.is_array(target) or kinds.is_map(target):
        if is_try_cast:
            return typed(with_operands(lambda it: call("try", _to_container(it, type)), value), target)
        return typed(_to_container(value, type), target)
    if source == JSON and target:
        unwrapping = _JSON_AS_TEXT.get(target, "json_text" if is_try_cast else "json_varchar")
        return cast(typed(macro(unwrapping, value), TEXT), type, is_try_cast=is_try_cast)
    if type.is_type("decimal") and len(type.expressions) < 2 and not value.is_string:
        # Presto's default scale is 0 and DuckDB's is 3. A literal such as DECIMAL '1.5' keeps its fraction.
        type = exp.DataType.build(f"DECIMAL({type.expressions[0].name if type.expressions else 38}, 0)")

    def duckdb_cast(operand: exp.Expr) -> exp.Expr:
        return typed((exp.TryCast if is_try_cast else exp.Cast)(this=operand, to=type.copy()), target)

    if target == TEXT:
        text = duckdb_cast(_to_text(value))
        return typed(call("left", text, type.expressions[0].this.copy()), TEXT) if type.expressions else text
    if source == TEXT and target in _STRICT_TEXT:
        return duckdb_cast(macro(_STRICT_TEXT[target], value))
    if source == TEXT and target == BINARY:
        return duckdb_cast(call("encode", value))
    if source == TEXT and type.is_type("timestamp"):

        def read(it: exp.Expr) -> exp.Expr:
            return call(
                "coalesce", call("presto_time_with_offset", it.copy()), duckdb_cast(call("presto_time_text", it))
            )

        return typed(with_operands(read, value), target)
    if target != LONG or source not in (DOUBLE, "") or isinstance(value, exp.Null):
        return duckdb_cast(value)

    def rounded_if_double(it: exp.Expr) -> exp.Expr:
        rounded = call("round", exp.TryCast(this=it.copy(), to=exp.DataType.build("DOUBLE")))
        return exp.If(this=call("presto_is_double", it.copy()), true=duckdb_cast(rounded), false=duckdb_cast(it))

    # DuckDB's round() takes halves away from zero.
    return duckdb_cast(call("round", value)) if source else typed(with_operands(rounded_if_double, value), LONG)


def to_text(value: exp.Expr) -> exp.Expr:
    return value if kind_of(value) == TEXT else cast(value, _VARCHAR)


def each_item(array: exp.Expr, convert: Callable[[exp.Expr], exp.Expr]) -> exp.Expr:
    item = parameter("__item", kinds.item_of(kind_of(array)))
    body = convert(item.copy())
    return typed(
        call("list_transform", array, exp.Lambda(this=body, expressions=[item])), kinds.array_of(kind_of(body))
    )


def members_as_arrays(rows: exp.Expr, count: int) -> list[exp.Expr]:
    """Split an array of rows into an array for each of their first members."""
    return [each_item(rows.copy(), partial(_member, place)) for place in range(count)]


def _member(place: int, row: exp.Expr) -> exp.Expr:
    kind = "".join(kinds.members_of(kind_of(row))[place : place + 1])
    return typed(call("struct_extract_at", row, exp.Literal.number(place + 1)), kind)


def _to_text(value: exp.Expr) -> exp.Expr:
    kind = kind_of(value)
    if kinds.is_array(kind) or kinds.is_map(kind) or kinds.members_of(kind):
        return _to_json(value)
    if kinds.is_time(kind) and kind != DATE:
        return macro("time_to_text", value)
    if kind == DOUBLE:
        return macro("double_to_text", value)
    return call("to_base64", value) if kind == BINARY else value


def _to_json(value: exp.Expr) -> exp.Expr:
    kind = kind_of(value)
    if kinds.is_array(kind):
        return macro("array_to_json", each_item(value, _to_json))
    if kinds.is_map(kind):
        return macro("map_to_json", _each_pair(value, to_text, _to_json))
    if members := kinds.members_of(kind):

        def listed(row: exp.Expr) -> exp.Expr:
            items = [_to_json(_member(place, row.copy())) for place in range(len(members))]
            return exp.If(this=row.is_(exp.null()).not_(), true=macro("array_to_json", exp.Array(expressions=items)))

        return with_operands(listed, value)
    if kind == DOUBLE:
        return macro("double_to_json", value)
    return value if kind == JSON else call("to_json", _to_text(value) if kind in (TIMESTAMP, BINARY) else value)


def _to_container(value: exp.Expr, type: exp.DataType) -> exp.Expr:
    is_array, parts = type.is_type("array"), type.expressions
    if kind_of(value) == JSON:
        kind = kinds.array_of(JSON) if is_array else kinds.map_of(TEXT, JSON)
        value = typed(macro("json_array" if is_array else "json_map", value), kind)
    if is_array and kinds.is_array(kind_of(value)):
        value = each_item(value, lambda item: cast(item, parts[0]))
    elif not is_array and kinds.is_map(kind_of(value)):
        value = _each_pair(value, lambda key: cast(key, parts[0]), lambda item: cast(item, parts[1]))
    return exp.Cast(this=value, to=type.copy())


def _each_pair(
    pairs: exp.Expr, convert_key: Callable[[exp.Expr], exp.Expr], convert_value: Callable[[exp.Expr], exp.Expr]
) -> exp.Expr:
    kind = kind_of(pairs)

    def converted(named: exp.Expr) -> exp.Expr:
        keys = typed(call("map_keys", named.copy()), kinds.array_of(kinds.key_of(kind)))
        values = typed(call("map_values", named.copy()), kinds.array_of(kinds.item_of(kind)))
        return call("map", each_item(keys, convert_key), each_item(values, convert_value))

    return with_operands(converted, pairs)

"""Calling a plugin's function from SPL.

The call is bound as it is in the DSL, so every annotation of `rules.parameters` means the same in both languages. This
module adds what SQL needs: a type for the result, null for a null argument, and ordinary Python values as arguments.
"""

from collections.abc import Sequence
from inspect import Parameter
from typing import Any

from shardmill.errors import InvalidInput
from shardmill.rules.ir.calls import Binder
from shardmill.rules.ir.plan import Expr
from shardmill.rules.registry import Function, Kind
from shardmill.rules.runtime.values import stored, to_integer, to_number, to_text
from shardmill.rules.spl import casts
from shardmill.rules.spl.nulls import call, strictly
from shardmill.rules.spl.sql_types import BIGINT, BOOLEAN, DOUBLE, VARBINARY, VARCHAR, Type, Value
from shardmill.rules.spl.tokens import Token


def plan_call(binder: Binder, token: Token, function: Function, arguments: Sequence[Value]) -> Value:
    """Plan a call, or raise ValueError if the function cannot be called with these arguments."""
    if function.kind is not Kind.EXPRESSION:
        raise ValueError(f"'{function.name}' gives no value, so only the DSL can call it")
    site = token.site(function.name)
    operands = [call(site, _to_python(each.type), each.expr) for each in arguments]
    required = [place for place in range(len(operands)) if not _accepts_null(function, place)]

    def bind(*present: Expr) -> Expr:
        checked = dict(zip(required, present, strict=True))
        passed = [checked.get(place, operand) for place, operand in enumerate(operands)]
        # In SPL a call that fails on constants is a data error like any other, and does not refuse the script.
        node = binder.call(site, passed, {}, in_branch=True)
        assert isinstance(node, Expr)
        return node

    try:
        expr = strictly([operands[place] for place in required], bind)
    except InvalidInput as error:
        raise ValueError(error.cause) from None
    kind, convert = _result(function)
    return Value(call(site, convert, expr), kind)


def _accepts_null(function: Function, place: int) -> bool:
    """Tell whether the parameter that takes the argument at this position is annotated with `| None`."""
    for index, declared in enumerate(function.signature.parameters.values()):
        if index == place or declared.kind is Parameter.VAR_POSITIONAL:
            return function.parameters[declared.name].optional
    return False


def _to_python(kind: Type) -> casts.Convert:
    """Return the conversion of an argument. Arrays and maps are copied, so a plugin cannot change a typed field."""
    if kind.name in ("date", "timestamp", "row"):
        return casts.writer(kind)
    if not kind.parts:
        return casts.unchanged
    key, member = _to_python(kind.parts[0]), casts.or_none(_to_python(kind.parts[-1]))
    if kind.name == "array":
        return lambda items: list(map(member, items))
    return lambda pairs: {key(name): member(each) for name, each in pairs.items()}


def _result(function: Function) -> tuple[Type, casts.Convert]:
    """Return the SQL type of the result and the conversion to it, since Python does not enforce an annotation."""
    annotated = function.result_types
    if annotated == {bool}:
        return BOOLEAN, bool
    if annotated == {int}:
        return BIGINT, lambda value: casts.range_checker(BIGINT)(to_integer(value))
    if annotated - {int} == {float}:
        return DOUBLE, lambda value: float(to_number(value))
    if annotated == {bytes}:
        return VARBINARY, _to_bytes
    return VARCHAR, stored


def _to_bytes(value: Any) -> bytes:
    return value if isinstance(value, bytes) else to_text(value).encode()

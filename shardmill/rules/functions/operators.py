"""Logic, comparison and arithmetic."""

import math
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from shardmill.rules.functions.flow import as_value
from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import Call
from shardmill.rules.ir.plan import CallSite, Expr, Node
from shardmill.rules.parameters import Integer, Number
from shardmill.rules.registry import Example, expression, form, shortcut
from shardmill.rules.runtime import limits
from shardmill.rules.runtime.values import brief, to_text


@form(Example('op_if(v("n"), "some", "none")', {"n": "0"}, "some"), branches=True)
def op_if(site: CallSite, condition: Node, then: Node, otherwise: Node) -> Expr:
    """Return one of two values. Only that one is evaluated."""
    return plan.Choose(as_value(condition), as_value(then), as_value(otherwise))


@form(Example('op_coalesce(v("a"), v("b"), "none")', {"b": ""}, ""), aliases=["op_ifnull"], branches=True)
def op_coalesce(site: CallSite, value: Node, *others: Node) -> Expr:
    """Return the first value that is not None."""
    return plan.Coalesce([as_value(each) for each in (value, *others)])


@form(Example('op_and(v("a"), v("b"))', {"a": "x", "b": ""}, False), branches=True)
def op_and(site: CallSite, value: Node, *others: Node) -> Expr:
    """Tell whether all values are true, stopping at the first that is not."""
    return plan.Not(plan.Not(plan.Logic("and", [as_value(each) for each in (value, *others)])))


@form(Example('op_or(v("a"), v("b"))', {"a": "x"}, True), branches=True)
def op_or(site: CallSite, value: Node, *others: Node) -> Expr:
    """Tell whether any value is true, stopping at the first that is."""
    return plan.Not(plan.Not(plan.Logic("or", [as_value(each) for each in (value, *others)])))


@form(Example('op_not(v("a"))', {}, True))
def op_not(site: CallSite, value: Expr) -> Expr:
    """Tell whether a value is false."""
    return plan.Not(value)


@form(Example('op_eq(v("n"), 1)', {"n": "1"}, False))
def op_eq(site: CallSite, a: Expr, b: Expr) -> Expr:
    """Tell whether two values are equal. Nothing is converted, so text never equals a number."""
    return plan.Compare(site, ["=="], [a, b])


@form(Example('op_ne(v("a"), "x")', {"a": "y"}, True))
def op_ne(site: CallSite, a: Expr, b: Expr) -> Expr:
    """Tell whether two values differ."""
    return plan.Compare(site, ["!="], [a, b])


@form(Example('op_gt("9", "10")', {}, True))
def op_gt(site: CallSite, a: Expr, b: Expr) -> Expr:
    """Tell whether `a` is greater than `b`. Text compares as text."""
    return plan.Compare(site, [">"], [a, b])


@form(Example("op_ge(2, 2)", {}, True))
def op_ge(site: CallSite, a: Expr, b: Expr) -> Expr:
    """Tell whether `a` is greater than `b` or equal to it."""
    return plan.Compare(site, [">="], [a, b])


@form(Example("op_lt(9, 10)", {}, True))
def op_lt(site: CallSite, a: Expr, b: Expr) -> Expr:
    """Tell whether `a` is less than `b`."""
    return plan.Compare(site, ["<"], [a, b])


@form(Example("op_le(3, 2)", {}, False))
def op_le(site: CallSite, a: Expr, b: Expr) -> Expr:
    """Tell whether `a` is less than `b` or equal to it."""
    return plan.Compare(site, ["<="], [a, b])


@form(Example('op_in("disk full", "full")', {}, True))
def op_in(site: CallSite, container: Expr, item: Expr) -> Expr:
    """Tell whether text contains a substring, a list an item, or a dict a key. The container comes first."""
    return plan.Compare(site, ["in"], [item, container])


@form(Example('op_not_in(["a", "b"], "c")', {}, True))
def op_not_in(site: CallSite, container: Expr, item: Expr) -> Expr:
    """Tell whether `op_in` is false."""
    return plan.Compare(site, ["not in"], [item, container])


@expression(Example('op_nullif(v("user"), "-")', {"user": "-"}, None))
def op_nullif(a: object, b: object) -> object:
    """Return None if the values are equal, and otherwise the first."""
    return None if a == b else a


@expression(Example('op_len("abc")', {}, 3))
def op_len(value: Any) -> int:
    """Count characters or items."""
    return len(value)


@expression(Example('op_slice("abcdef", 2, 4)', {}, "cd"), Example('op_slice("abcdef", 2)', {}, "ab"))
def op_slice(
    value: Any,
    *bounds: Integer | None,
    start: Integer | None = None,
    end: Integer | None = None,
    step: Integer | None = None,
) -> Any:
    """Return the part from `start` up to `end`, by `step`. One number on its own, with no keyword, is the end."""
    return value[_slice(bounds, start, end, step)]


def _slice(bounds: Sequence[int | None], start: int | None, end: int | None, step: int | None) -> slice:
    named = (start, end, step)
    if len(bounds) > 3 or any(each is not None for each in named[: len(bounds)]):
        raise ValueError("give start, end and step at most once each")
    if len(bounds) == 1 and end is None and step is None:
        return slice(bounds[0])
    return slice(*bounds, *named[len(bounds) :])


@shortcut(op_slice)
def _constant_slice(call: Call) -> Expr | None:
    constants = call.constants("bounds", "start", "end", "step")
    return plan.Apply(call.site, itemgetter(_slice(*constants)), [call.arguments["value"]]) if constants else None


@expression(Example('op_index(["a", "b"], 1)', {}, "b"))
def op_index(value: Any, index: Any) -> Any:
    """Return the character or item at a position, counted from 0, or a dict's value for a key."""
    return value[int(index) if isinstance(index, str) and not isinstance(value, dict) else index]


def _check_size(value: object, count: int) -> None:
    (limits.check_length if isinstance(value, (str, bytes)) else limits.check_items)(count)


@expression(Example('op_add(v("a"), v("b"))', {"a": "1", "b": "2"}, "12"))
def op_add(value: Any, *others: Any) -> Any:
    """Add numbers, or join texts or lists. Nothing is converted, so two fields are joined: see `op_sum`."""
    for other in others:
        try:
            value = value + other
        except TypeError:
            raise ValueError(f"cannot add {brief(other)} to {brief(value)}") from None
        if hasattr(value, "__len__") and len(value) > limits.MAX_ITEMS:
            _check_size(value, len(value))
    return value


@shortcut(op_add)
def _add_constant_text(call: Call) -> Expr | None:
    """A constant prefix or suffix is joined to a short text without a call."""
    site, operands, text = call.site, [call.arguments["value"], *call.arguments["others"]], plan.Variable()
    computed = [each for each in operands if not (isinstance(each, plan.Constant) and type(each.value) is str)]
    if len(computed) != 1 or len(operands) == 1:
        return None
    room = limits.MAX_TEXT_LENGTH - sum(len(each.value) for each in operands if each is not computed[0])
    is_text = plan.Compare(site, ["is"], [plan.Apply(site, type, [plan.Bind(text, computed[0])]), plan.Constant(str)])
    fits = plan.Compare(site, ["<="], [plan.Apply(site, len, [text]), plan.Constant(room)])
    operands = [text if each is computed[0] else each for each in operands]
    return plan.Choose(
        plan.Logic("and", [is_text, fits]), plan.Concatenate(operands), plan.Apply(site, op_add, operands)
    )


@expression(Example('op_mul("ab", 2)', {}, "abab"))
def op_mul(a: Any, b: Any) -> Any:
    """Multiply numbers, or repeat text or a list. Nothing is converted."""
    if type(a) is int and type(b) is int:
        if (bits := a.bit_length() + b.bit_length()) > limits.MAX_INTEGER_BITS:
            limits.check_bits(bits)
        return a * b
    if type(a) is float and type(b) in (int, float):
        return a * b
    repeated, times = (b, a) if isinstance(a, int) else (a, b)
    if isinstance(times, int):
        if isinstance(repeated, int):
            limits.check_bits(repeated.bit_length() + times.bit_length())
        elif isinstance(repeated, (str, bytes, list, tuple)):
            _check_size(repeated, len(repeated) * times)
            if isinstance(repeated, (list, tuple)):
                limits.check_length(len(to_text(repeated)) * times)  # The items may be long themselves.
    try:
        return a * b
    except TypeError:
        raise ValueError(f"cannot multiply {brief(a)} by {brief(b)}") from None


@expression(Example("op_max(3, 10)", {}, 10))
def op_max(value: Any, *others: Any) -> Any:
    """Return the greatest value. Text compares as text."""
    return max((value, *others))


@expression(Example("op_min(3, 10)", {}, 3))
def op_min(value: Any, *others: Any) -> Any:
    """Return the least value. Text compares as text."""
    return min((value, *others))


@expression(Example('op_sum(v("a"), v("b"))', {"a": "1", "b": "2.5"}, 3.5))
def op_sum(value: Number, *others: Number) -> int | float:
    """Add values as numbers."""
    for other in others:
        value += other
    return value


@expression(Example('op_sub("5", 2)', {}, 3))
def op_sub(a: Number, b: Number) -> int | float:
    """Subtract `b` from `a`."""
    return a - b


@expression(Example("op_pow(2, 10)", {}, 1024))
def op_pow(a: Number, b: Number) -> int | float:
    """Raise `a` to the power `b`."""
    if isinstance(a, int) and isinstance(b, int) and b >= 0:
        if abs(a) > 1:
            limits.check_bits(math.log2(abs(a)) * min(b, limits.MAX_INTEGER_BITS + 1))
        return int(a**b)
    return math.pow(a, b)


@expression(Example("op_mod(7, 4)", {}, 3))
def op_mod(a: Number, b: Number) -> int | float:
    """Return the remainder of a division, with the sign of `b`."""
    return a % b


@expression(Example("op_div_true(6, 3)", {}, 2.0))
def op_div_true(a: Number, b: Number) -> float:
    """Divide. The result is always a float."""
    return a / b


@expression(Example("op_div_floor(7, 2)", {}, 3))
def op_div_floor(a: Number, b: Number) -> int | float:
    """Divide and round down."""
    return a // b


@expression(Example('op_abs("-4")', {}, 4))
def op_abs(value: Number) -> int | float:
    """Return a number without its sign."""
    return abs(value)


@expression(Example("op_neg(4)", {}, -4))
def op_neg(value: Number) -> int | float:
    """Return a number with the opposite sign."""
    return -value


@expression(Example("op_round(2.567, 1)", {}, 2.6))
def op_round(value: Number, digits: Integer = 0) -> int | float:
    """Round to `digits` decimal places, with ties to the even digit. For 0 places the result is an integer."""
    if digits < 0:
        limits.check_bits(-digits * math.log2(10))
    return round(value, digits) if digits else round(value)

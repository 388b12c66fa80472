"""Arithmetic and mathematics."""

import hashlib
import math
import operator
import re
import string
from bisect import bisect_right
from collections.abc import Callable
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from typing import Any

from shardmill.rules.runtime.values import brief
from shardmill.rules.spl.casts import nearest_integer, range_checker
from shardmill.rules.spl.library import Family
from shardmill.rules.spl.sql_types import BIGINT

scalar = Family("Numbers")
_ONE, _TWO = "N -> N", "N, N -> N"
_DIGITS = string.digits + string.ascii_lowercase
_MAX_PLACES = 400
_MAX_DOUBLE_PLACES = 308
_EXACT = Context(prec=2 * _MAX_PLACES)

scalar.add("+", _TWO, operator.add, "Add. An integer that overflows its type is an error.", ("2 + 3", "5"))
scalar.add("+", _ONE, operator.pos, "Leave the sign as it is.", ("+2", "2"))
scalar.add("-", _TWO, operator.sub, "Subtract.", ("2 - 3", "-1"))
scalar.add("-", _ONE, operator.neg, "Change the sign.", ("-(2)", "-2"))
scalar.add("*", _TWO, operator.mul, "Multiply.", ("2 * 1.5", "3.0"))
scalar.add("abs", _ONE, abs, "Drop the sign.", ("abs(-4)", "4"))


@scalar(_TWO, "-7 / 2", "-3", names="/")
def divide(a: float, b: float) -> float:
    """Divide. Between integers the result is truncated toward zero. Division by zero is an error."""
    if not b:
        raise ValueError("division by zero")
    if isinstance(a, float):
        return a / b
    return a // b if (a < 0) == (b < 0) else -(-a // b)


@scalar(_TWO, "mod(-7, 2)", "-1", names="mod %")
def mod(a: float, b: float) -> float:
    """Return the remainder, with the sign of the dividend."""
    if not b:
        raise ValueError("division by zero")
    if isinstance(a, float):
        return math.fmod(a, b) if math.isfinite(a) else math.nan
    return a - b * divide(a, b)


def _keeping_type(to_whole: Callable[[float], int]) -> Callable[[float], float]:
    return lambda number: type(number)(to_whole(number)) if math.isfinite(number) else number


def _to_places(rounding: str) -> Callable[..., float]:
    def convert(number: float, places: int = 0) -> float:
        if not math.isfinite(number):
            return number
        unit = Decimal(1).scaleb(-max(-_MAX_PLACES, min(places, _MAX_PLACES)))
        return type(number)(Decimal(repr(number)).quantize(unit, rounding, _EXACT)) + 0  # Adding turns -0.0 into 0.0.

    return convert


_round_exactly = _to_places(ROUND_HALF_UP)


def _round(number: float, places: int = 0) -> float:
    """A double is scaled and then rounded, as in Presto. So 1.005, which is stored as a little less, becomes 1.0."""
    if not isinstance(number, float) or abs(places) > _MAX_DOUBLE_PLACES:
        return _round_exactly(number, places)
    factor = 10.0 ** abs(places)
    scaled = number * factor if places >= 0 else number / factor
    if not math.isfinite(scaled):
        return number
    return nearest_integer(scaled) / factor if places >= 0 else nearest_integer(scaled) * factor


_PLACES = "N, [bigint] -> N"
scalar.add("ceil ceiling", _ONE, _keeping_type(math.ceil), "Round up.", ("ceil(1.2)", "2.0"))
scalar.add("floor", _ONE, _keeping_type(math.floor), "Round down.", ("floor(1.8)", "1.0"))
scalar.add("round", _PLACES, _round, "Round, halves away from zero.", ("round(2.345, 2)", "2.35"))
scalar.add("truncate", _PLACES, _to_places(ROUND_DOWN), "Round toward zero.", ("truncate(-1.8)", "-1.0"))


@scalar(_ONE, "sign(-4)", "-1")
def sign(number: float) -> float:
    """Return -1, 0 or 1."""
    return number if math.isnan(number) else type(number)((number > 0) - (number < 0))


def _without_exceptions(function: Callable[..., float], at_zero: float = math.nan) -> Callable[..., float]:
    """Give NaN or an infinity, as IEEE 754 does, where Python raises."""

    def compute(*numbers: float) -> float:
        try:
            return function(*numbers)
        except OverflowError:
            return -math.inf if numbers[1:] and numbers[0] < 0 and numbers[1] % 2 else math.inf
        except ValueError:
            return at_zero if numbers[0] == 0 else math.nan

    return compute


for _name, _function, _what, _argument, _result in (
    ("sqrt", math.sqrt, "square root", "9", "3.0"),
    ("cbrt", math.cbrt, "cube root", "8", "2.0"),
    ("exp", math.exp, "power of e", "0", "1.0"),
    ("ln", math.log, "natural logarithm", "1", "0.0"),
    ("log2", math.log2, "logarithm to base 2", "8", "3.0"),
    ("log10", math.log10, "logarithm to base 10", "100", "2.0"),
    ("sin", math.sin, "sine", "0", "0.0"),
    ("cos", math.cos, "cosine", "0", "1.0"),
    ("tan", math.tan, "tangent", "0", "0.0"),
    ("asin", math.asin, "arc sine", "0", "0.0"),
    ("acos", math.acos, "arc cosine", "1", "0.0"),
    ("atan", math.atan, "arc tangent", "0", "0.0"),
    ("cosh", math.cosh, "hyperbolic cosine", "0", "1.0"),
    ("tanh", math.tanh, "hyperbolic tangent", "0", "0.0"),
    ("degrees", math.degrees, "angle in degrees", "pi()", "180.0"),
    ("radians", math.radians, "angle in radians", "180", "3.141592653589793"),
):
    _example = (f"{_name}({_argument})", _result)
    scalar.add(_name, "double -> double", _without_exceptions(_function, -math.inf), f"Return the {_what}.", _example)

_PAIR = "double, double -> double"
scalar.add("pow power", _PAIR, _without_exceptions(math.pow, math.inf), "Raise to a power.", ("pow(2, 10)", "1024.0"))
scalar.add("atan2", _PAIR, math.atan2, "Return the angle of a point, given y and x.", ("atan2(0, 1)", "0.0"))
scalar.add("e", "-> double", lambda: math.e, "Return Euler's number.", ("e()", "2.718281828459045"))
scalar.add("pi", "-> double", lambda: math.pi, "Return pi.", ("pi()", "3.141592653589793"))
scalar.add("infinity", "-> double", lambda: math.inf, "Return infinity.", ("infinity()", "Infinity"))
scalar.add("nan", "-> double", lambda: math.nan, "Return the value that is not a number.", ("nan()", "NaN"))
scalar.add("is_nan", "double -> boolean", math.isnan, "Tell whether it is not a number.", ("is_nan(sqrt(-1))", "true"))
_TEST = "double -> boolean"
scalar.add("is_finite", _TEST, math.isfinite, "Tell whether it is neither infinite nor NaN.", ("is_finite(1)", "true"))
scalar.add("is_infinite", _TEST, math.isinf, "Tell whether it is infinite.", ("is_infinite(-infinity())", "true"))


@scalar("double, double, double, bigint -> bigint", "width_bucket(35, 0, 100, 10)", "4")
def width_bucket(number: float, first: float, last: float, count: int) -> int:
    """Return a number's bucket among equal ones, from 1. Before the first it is 0, and after the last one more."""
    if count < 1 or first == last or math.isnan(number) or not math.isfinite(last - first):
        raise ValueError("the count must be positive, the bounds finite and different, and the number not NaN")
    if first > last:
        return count + 1 - width_bucket(number, last, first, count)
    if not first <= number < last:
        return 0 if number < first else int(range_checker(BIGINT)(count + 1))
    return min(int(count * (number - first) / (last - first)) + 1, count)


@scalar("double, array(double) -> bigint", "width_bucket(35, array[10, 30, 50])", "2", names="width_bucket")
def bucket_by_bounds(number: float, bounds: tuple[Any, ...]) -> int:
    """Count the ascending bounds that a number has reached."""
    if not bounds or None in bounds or list(bounds) != sorted(bounds) or math.isnan(number):
        raise ValueError("the bounds must be ascending numbers, and the number not NaN")
    return bisect_right(bounds, number)


@scalar("O... -> O", "greatest(3, 10)", "10")
def greatest(*values: Any) -> Any:
    """Return the greatest value."""
    return max(values)


@scalar("O... -> O", "least(3, 10)", "3")
def least(*values: Any) -> Any:
    """Return the least value."""
    return min(values)


def _check_radix(radix: int) -> None:
    if not 2 <= radix <= len(_DIGITS):
        raise ValueError(f"the radix must be from 2 to {len(_DIGITS)}, not {radix}")


@scalar("varchar, bigint -> bigint", "from_base('ff', 16)", "255")
def from_base(text: str, radix: int) -> Any:
    """Read an integer in a radix from 2 to 36."""
    _check_radix(radix)
    if not re.fullmatch(f"[-+]?[{_DIGITS[:radix]}]{{1,100}}", text, re.IGNORECASE | re.ASCII):
        raise ValueError(f"{brief(text)} is not an integer in base {radix}")
    return range_checker(BIGINT)(int(text, radix))


@scalar("bigint, bigint -> varchar", "to_base(255, 16)", "ff")
def to_base(number: int, radix: int) -> str:
    """Write an integer in a radix from 2 to 36."""
    _check_radix(radix)
    rest, digit = divmod(abs(number), radix)
    return "-" * (number < 0) + (to_base(rest, radix) if rest else "") + _DIGITS[digit]


def _random(record_id: str, bound: int | None = None) -> float:
    bits = int.from_bytes(hashlib.blake2b(record_id.encode(), digest_size=16).digest())
    if bound is not None and bound < 1:
        raise ValueError("the bound must be positive")
    return bits % bound if bound else (bits >> 75) / 2**53


scalar.add(
    "random rand",
    "-> double; bigint -> bigint",
    _random,
    "Return a number from 0 to below 1, or to below a bound. A record gets the same numbers if its batch runs again.",
    ("random(10) between 0 and 9", "true"),
    supplied="record_id",
)

"""Functions on the bits of integers, which are in two's complement."""

import operator

from shardmill.rules.spl.library import Family

scalar = Family("Bits")
_TWO, _THREE = "bigint, bigint -> bigint", "bigint, bigint, bigint -> bigint"
_WIDTH = 64

scalar.add("bitwise_and", _TWO, operator.and_, "Keep the bits set in both.", ("bitwise_and(6, 3)", "2"))
scalar.add("bitwise_or", _TWO, operator.or_, "Keep the bits set in either.", ("bitwise_or(6, 3)", "7"))
scalar.add("bitwise_xor", _TWO, operator.xor, "Keep the bits set in just one.", ("bitwise_xor(6, 3)", "5"))
scalar.add("bitwise_not", "bigint -> bigint", operator.invert, "Flip every bit.", ("bitwise_not(0)", "-1"))


def _lowest(number: int, bits: int) -> int:
    """Return a number's lowest bits as a bigint. It is negative only if all 64 are kept."""
    if not 2 <= bits <= _WIDTH:
        raise ValueError(f"the number of bits must be from 2 to {_WIDTH}, not {bits}")
    kept = number % (1 << bits)
    return kept - (1 << _WIDTH) if kept >> (_WIDTH - 1) else kept


def _places(shift: int) -> int:
    if shift < 0:
        raise ValueError(f"the shift must not be negative, as {shift} is")
    return min(shift, _WIDTH)


@scalar(_TWO, "bit_count(-1, 8)", "8")
def bit_count(number: int, bits: int) -> int:
    """Count the set bits of a number that must fit a signed integer of 2 to 64 bits."""
    kept = _lowest(number, bits) % (1 << bits)
    if number >> (bits - 1) not in (0, -1):
        raise ValueError(f"{number} does not fit into {bits} bits")
    return kept.bit_count()


@scalar(_TWO, "bitwise_left_shift(3, 4)", "48")
def bitwise_left_shift(number: int, shift: int) -> int:
    """Shift left within 64 bits."""
    return bitwise_shift_left(number, shift, _WIDTH)


@scalar(_TWO, "bitwise_right_shift(-1, 60)", "15")
def bitwise_right_shift(number: int, shift: int) -> int:
    """Shift right within 64 bits, and fill with zeros."""
    return bitwise_logical_shift_right(number, shift, _WIDTH)


@scalar(
    _TWO,
    "bitwise_right_shift_arithmetic(-8, 2)",
    "-2",
    names="bitwise_right_shift_arithmetic bitwise_arithmetic_shift_right",
)
def shift_right_with_sign(number: int, shift: int) -> int:
    """Shift right, and keep the sign."""
    return number >> _places(shift)


@scalar(_THREE, "bitwise_shift_left(7, 2, 4)", "12")
def bitwise_shift_left(number: int, shift: int, bits: int) -> int:
    """Shift left within a given number of bits."""
    return _lowest(number << _places(shift), bits)


@scalar(_THREE, "bitwise_logical_shift_right(-1, 2, 4)", "3")
def bitwise_logical_shift_right(number: int, shift: int, bits: int) -> int:
    """Shift right within a given number of bits, and fill with zeros."""
    return _lowest(_lowest(number, bits) % (1 << bits) >> _places(shift), bits)

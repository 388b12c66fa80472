"""Numbers that keep their digits from the JSON that they were read from to the text that they are stored as."""

import json
from collections.abc import Callable

import msgspec


class _WrittenFloat(float):
    """A float whose text is the digits that it was read from, such as 1.10."""

    __slots__ = ("digits",)
    digits: str

    def __repr__(self) -> str:
        return self.digits


_WrittenFloat.__name__ = "float"  # JMESPath's functions recognise a number by the name of its class.


def written_float(digits: str) -> float:
    """Return a float that is shown with the same digits.

    It is a plain float, which is faster to write, if both Python and msgspec would show it so. They differ in how they
    write exponents.
    """
    number = float(digits)
    if repr(number) != digits or "e" in digits:
        number = _WrittenFloat(number)
        number.digits = digits
    return number


def _float_as_python_writes_it(digits: str) -> float:
    if repr(number := float(digits)) != digits:
        raise ValueError
    return number


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(float_hook=_float_as_python_writes_it).decode


def float_text(number: float) -> str:
    """Return what `repr` does. msgspec finds the same digits in a third of the time, but spells exponents otherwise."""
    return _encode(number).decode() if 1e-4 <= abs(number) < 1e16 else repr(number)


def _encode_if_plain(value: object) -> bytes | None:
    """Return msgspec's JSON for a value, if that has the same tokens as the `json` module's would.

    The two differ on bytes, dates, NaN, some floats and more. None of those is equal to itself after a round trip, and
    a round trip finds them much faster than a walk in Python.
    """
    try:
        encoded = _encode(value)
        return encoded if _decode(encoded) == value else None
    except (TypeError, ValueError, OverflowError, msgspec.MsgspecError):
        return None


def json_writer(default: Callable[[object], str], *, compact_ascii: bool = False) -> Callable[[object], str]:
    """Return a function that writes what `json.dumps` would, except that a `written_float` keeps its digits.

    With `compact_ascii`, there is no space after a comma or colon, and characters outside ASCII are escaped.
    """
    comma, colon = (",", ":") if compact_ascii else (", ", ": ")
    write_scalar = json.JSONEncoder(ensure_ascii=compact_ascii, check_circular=False, default=default).encode

    def write_key(key: object) -> str:
        return write_scalar(key if isinstance(key, str) else write(key))

    def write(value: object) -> str:
        if not isinstance(value, (dict, list, tuple)):
            return repr(value) if type(value) in (int, _WrittenFloat) else write_scalar(value)
        if type(value) is not tuple and (encoded := _encode_if_plain(value)):
            if not compact_ascii:
                return msgspec.json.format(encoded, indent=0).decode()
            if encoded.isascii() and b"\x7f" not in encoded:
                return encoded.decode()
        if isinstance(value, dict):
            return f"{{{comma.join([f'{write_key(key)}{colon}{write(item)}' for key, item in value.items()])}}}"
        return f"[{comma.join(map(write, value))}]"

    return write

"""Converting between types."""

from typing import Annotated, Any

from shardmill.rules.parameters import Integer, Prepare, Text
from shardmill.rules.registry import Example, expression
from shardmill.rules.runtime import limits
from shardmill.rules.runtime.values import brief, to_text

# CPython's own MD5 is a private module. The public one calls OpenSSL, which takes twice as long on a short value.
try:
    from _md5 import md5  # type: ignore[import-not-found]
except ImportError:
    from hashlib import md5


def _to_bytes(value: object) -> bytes:
    return value.encode() if type(value) is str else value if isinstance(value, bytes) else to_text(value).encode()


def _digest_format(name: object) -> object:
    if name not in ("hex", "binary"):
        raise ValueError(f"format must be 'hex' or 'binary', not {brief(name)}")
    return name


Bytes = Annotated[bytes, Prepare(_to_bytes)]


@expression(Example('ct_int(v("n"), base=16)', {"n": "ff"}, 255))
def ct_int(value: Any, base: Integer = 10) -> int:
    """Convert text in the given base, or a number, to an integer. Text with a fraction is an error."""
    try:
        number = int(value, base) if isinstance(value, (str, bytes)) else int(value)
    except (TypeError, ValueError):
        raise ValueError(f"{brief(value)} is not an integer") from None
    if number.bit_length() > limits.MAX_INTEGER_BITS:
        limits.check_bits(number.bit_length())
    return number


@expression(Example('ct_float(v("n"))', {"n": "2"}, 2.0))
def ct_float(value: Any) -> float:
    """Convert text or a number to a float."""
    try:
        return float(value)
    except (TypeError, ValueError):
        raise ValueError(f"{brief(value)} is not a number") from None


@expression(Example("ct_str([1, True])", {}, "[1, true]"))
def ct_str(value: Text | None) -> str | None:
    """Convert a value to the text that it would be stored as. None stays None."""
    return value


@expression(Example('ct_bool(v("n"))', {"n": "0"}, True))
def ct_bool(value: object) -> bool:
    """Tell whether a value is true. All text is true, except the empty text."""
    return bool(value)


@expression(Example("ct_chr(78)", {}, "N"))
def ct_chr(code: Integer) -> str:
    """Return the character with a code point."""
    return chr(code)


@expression(Example('ct_ord("a")', {}, 97))
def ct_ord(character: Text) -> int:
    """Return a character's code point."""
    return ord(character)


@expression(Example("ct_hex(255)", {}, "0xff"))
def ct_hex(number: Integer) -> str:
    """Write an integer in hexadecimal, with a prefix."""
    return hex(number)


@expression(Example("ct_oct(15)", {}, "0o17"))
def ct_oct(number: Integer) -> str:
    """Write an integer in octal, with a prefix."""
    return oct(number)


@expression(Example("ct_bin(5)", {}, "0b101"))
def ct_bin(number: Integer) -> str:
    """Write an integer in binary, with a prefix."""
    return bin(number)


@expression(Example('bin2hex(b"hi")', {}, "6869"), aliases=["bin2oct"])
def bin2hex(data: Bytes) -> str:
    """Write bytes in lower-case hexadecimal. `bin2oct` does the same, as it does in SLS's own example."""
    return data.hex()


@expression(Example('md5_encoding(v("s"))', {"s": "abc"}, "900150983cd24fb0d6963f7d28e17f72"))
def md5_encoding(value: object, format: Annotated[str, Prepare(_digest_format)] = "hex") -> str | bytes:
    """Return the MD5 digest in hexadecimal, or as bytes with `format="binary"`."""
    digest = md5(value.encode() if type(value) is str else _to_bytes(value))
    result: str | bytes = digest.hexdigest() if format == "hex" else digest.digest()
    return result

"""Functions on bytes."""

import hashlib
import hmac
import zlib
from collections.abc import Callable
from functools import partial

from shardmill.rules.functions import binary
from shardmill.rules.spl.library import Family

scalar = Family("Binary")
_FROM_TEXT = "varchar -> varbinary; varbinary -> varbinary"
_REPLACEMENT_CHARACTER = "\ufffd"

scalar.add("to_utf8", "varchar -> varbinary", str.encode, "Encode text.", ("to_hex(to_utf8('é'))", "C3A9"))
scalar.add("to_base64", "varbinary -> varchar", binary.to_base64, "Write Base64.", ("to_base64(to_utf8('ok'))", "b2s="))


@scalar("varbinary, [varchar] -> varchar", "from_utf8(from_hex('6FFF'), '?')", "o?")
def from_utf8(data: bytes, replacement: str | None = None) -> str:
    """Decode text. Invalid bytes become U+FFFD, or the replacement, which is one character or none."""
    if replacement is None:
        return data.decode(errors="replace")
    if len(replacement) > 1:
        raise ValueError("the replacement must be one character, or empty")
    pieces = data.split(_REPLACEMENT_CHARACTER.encode())  # A U+FFFD that is really in the data stays.
    return _REPLACEMENT_CHARACTER.join(
        piece.decode(errors="replace").replace(_REPLACEMENT_CHARACTER, replacement) for piece in pieces
    )


@scalar("varbinary -> varchar", "to_hex(to_utf8('ok'))", "6F6B")
def to_hex(data: bytes) -> str | bytes:
    """Write upper-case hexadecimal."""
    return binary.write_bytes(data, "hex").upper()


@scalar(_FROM_TEXT, "from_utf8(from_hex('6f6b'))", "ok")
def from_hex(text: str | bytes) -> bytes:
    """Read hexadecimal."""
    return binary.read_bytes(text, "hex")


@scalar(_FROM_TEXT, "from_utf8(from_base64('b2s='))", "ok", names="from_base64 from_base64url")
def from_base64(text: str | bytes) -> bytes:
    """Read Base64, in either alphabet."""
    return binary.read_bytes(text, "base64")


@scalar("varbinary -> varchar", "to_base64url(from_hex('FBFF'))", "-_8=")
def to_base64url(data: bytes) -> str:
    """Write Base64 in the alphabet for URLs."""
    return binary.to_base64(data).replace("+", "-").replace("/", "_")


def _to_big_endian(size: int, number: int) -> bytes:
    return number.to_bytes(size, signed=True)


def _from_big_endian(size: int, data: bytes) -> int:
    if len(data) != size:
        raise ValueError(f"it takes {size} bytes, not {len(data)}")
    return int.from_bytes(data, signed=True)


for _size, _type in ((4, "integer"), (8, "bigint")):
    _to, _from = f"to_big_endian_{8 * _size}", f"from_big_endian_{8 * _size}"
    _what = f"a signed integer of {_size} bytes, the highest first."
    _example = (f"to_hex({_to}(258))", "102".zfill(2 * _size))
    scalar.add(_to, "bigint -> varbinary", partial(_to_big_endian, _size), f"Write {_what}", _example)
    _example = (f"{_from}({_to}(-2))", "-2")
    scalar.add(_from, f"varbinary -> {_type}", partial(_from_big_endian, _size), f"Read {_what}", _example)


def _digest(name: str) -> Callable[[bytes], bytes]:
    new = getattr(hashlib, name)
    return lambda data: new(data, usedforsecurity=False).digest()


for _name, _start in (("md5", "90015098"), ("sha1", "A9993E36"), ("sha256", "BA7816BF"), ("sha512", "DDAF35A1")):
    _example = (f"substr(to_hex({_name}(to_utf8('abc'))), 1, 8)", _start)
    scalar.add(_name, "varbinary -> varbinary", _digest(_name), f"Return the {_name.upper()} digest.", _example)


def _signature(name: str) -> Callable[[bytes, bytes], bytes]:
    return lambda data, key: hmac.digest(key, data, name)


for _name, _start in (("md5", "D2FE9806"), ("sha1", "4FD0B215"), ("sha256", "9C196E32"), ("sha512", "3926A207")):
    _example = (f"substr(to_hex(hmac_{_name}(to_utf8('abc'), to_utf8('key'))), 1, 8)", _start)
    _what = f"Return the HMAC-{_name.upper()} of the first argument. The second is the key."
    scalar.add(f"hmac_{_name}", "varbinary, varbinary -> varbinary", _signature(_name), _what, _example)

scalar.add("crc32", "varbinary -> bigint", zlib.crc32, "Return the CRC-32.", ("crc32(to_utf8('abc'))", "891568578"))


@scalar("varbinary -> varbinary", "to_hex(xxhash64(to_utf8('')))", "EF46DB3751D8E999")
def xxhash64(data: bytes) -> bytes:
    """Return the 64-bit xxHash, with its high byte first."""
    import xxhash

    return xxhash.xxh64_digest(data)

"""An event is a flat map from names to text. A value from JSON input stays raw JSON until a rule reads it.

Rules read a JSON string as its text, `null` as the empty text, and any other value as it was written. So a null field
exists, but counts as false and as empty.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from msgspec import DecodeError, Raw, ValidationError, defstruct, json

from shardmill.core.lenient_json import repaired

Event: TypeAlias = dict[str, str | Raw]

decode_event = json.Decoder(dict[str, Raw]).decode
_AnyObject: Any = defstruct("AnyObject", [], gc=False)
_decode_outermost = json.Decoder(str | int | float | bool | list[Raw] | _AnyObject | None).decode
"""Decoding a string or an integer is faster than `str` on its bytes. This passes over what is in a container."""
_QUOTE = ord('"')
_encoder = json.Encoder()


def parse_event(line: bytes | str) -> Event:
    """Parse one JSON object, accepting the mistakes that `repaired` fixes, or raise ValueError with the reason."""
    try:
        data = line.encode() if isinstance(line, str) else line
        if not data.isascii():
            data.decode()  # Check the UTF-8 here, because the decoder does not check the values that it leaves raw.
        try:
            event: Event = dict(decode_event(data))
        except DecodeError as error:
            if not data.rstrip().endswith(b"}"):  # A line that was cut short is the usual fault, and has no repair.
                raise
            data = repaired(data.decode()).encode()
            event = _decode_repaired(data, error)
        if b"\n" in data.rstrip():
            # A line break inside a raw value would end up in the output.
            event = dict(decode_event(data.replace(b"\n", b" ")))
    except UnicodeError:
        raise ValueError("the record is not valid UTF-8") from None
    except ValidationError:
        raise ValueError("the record is not a JSON object") from None
    except DecodeError as error:
        raise ValueError(f"the record is not valid JSON: {str(error).removeprefix('JSON is malformed: ')}") from None
    except RecursionError:
        raise ValueError("the record's JSON is nested too deeply") from None
    return event


def _decode_repaired(data: bytes, original_error: DecodeError) -> Event:
    try:
        return dict(decode_event(data))
    except DecodeError:
        raise original_error from None  # The position in this error refers to the record as it was written.


def is_string(value: Raw) -> bool:
    return memoryview(value)[0] == _QUOTE


def text_of(value: str | Raw) -> str:
    """Return a field's value as rules read it."""
    if isinstance(value, str):
        return value
    try:
        decoded = _decode_outermost(value)
    except (ValidationError, RecursionError):  # It is a number out of range, or is nested very deeply.
        return str(value, "utf-8")
    if type(decoded) is str:
        return decoded
    if type(decoded) is int and decoded:  # Zero may have been written as -0.
        return f"{decoded}"
    return "" if decoded is None else str(value, "utf-8")


def encode_lines(events: Sequence[object]) -> bytes:
    """Return JSON Lines, for events or for what an `Outcome` holds."""
    return _encoder.encode_lines(events)

"""How values turn into text, numbers and JSON, and how they are stored in events."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import msgspec

from shardmill.core.events import Event, text_of
from shardmill.core.lenient_json import decode_leniently
from shardmill.errors import suggestion
from shardmill.rules.runtime import limits
from shardmill.rules.runtime.json_numbers import float_text, json_writer, written_float

MODES = ("fill", "fill-auto", "add", "add-auto", "overwrite", "overwrite-auto")
NAME_PATTERN = r"_*[\u0800-\u9fa5a-zA-Z][\u0800-\u9fa5\w.\-]*"
SHALLOW_JSON_LENGTH = 2 * limits.MAX_JSON_DEPTH
"""JSON text up to this length is too short to exceed the limit on depth."""


def brief(value: object) -> str:
    """Quote a value for a message."""
    shown = repr(value[:61] if isinstance(value, (str, bytes)) else value)
    return shown if len(shown) <= 60 else f"{shown[:57]}..."


def to_text(value: object) -> str:
    """Return the text that a value is stored as. None has no text."""
    if isinstance(value, str):
        return value
    if value is None:
        raise ValueError("expected text but got None; is a field missing?")
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, bytes):
        return value.decode(errors="ignore")
    if isinstance(value, (list, tuple, dict)):
        return to_json(value)
    return str(value)


to_json = json_writer(to_text)
to_compact_json = json_writer(to_text, compact_ascii=True)
"""JSON as JMESPath's `to_string` and signed tokens write it."""


def to_number(value: object) -> int | float:
    """Return a number as it is, and text as an int if it is one, else as a float."""
    if isinstance(value, (int, float)):
        return value
    if isinstance(value, (str, bytes)):
        try:
            return float(value) if isinstance(value, str) and "." in value else int(value)
        except ValueError:
            if value.strip()[1:].isdigit():
                limits.check_bits(len(value) * 3.32)
        try:
            return float(value)
        except ValueError:
            pass
    raise ValueError(f"{brief(value)} is not a number")


def to_integer(value: object) -> int:
    number = to_number(value)
    if isinstance(number, float) and not number.is_integer():
        raise ValueError(f"{brief(value)} is not a whole number")
    return int(number)


def to_names(value: object) -> tuple[str, ...]:
    """Read a list of names, or one text of names with commas between them."""
    if isinstance(value, (list, tuple)):
        return tuple(map(to_name, value))
    return tuple(name.strip() for name in to_name(value).split(","))


def to_name(value: object) -> str:
    """Return text that can name a field."""
    return _encodable(to_text(value))


class JsonTooDeep(Exception):
    """This is not a ValueError, so it fails the event even in functions that treat invalid JSON as a miss."""


_decode_json = msgspec.json.Decoder(float_hook=written_float).decode
_decode_with_raw_floats = msgspec.json.Decoder(float_hook=msgspec.Raw).decode
_decode_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode
_MOST_DIGITS = 4000
"""An integer of this length can still be decoded."""
_encode, _format = msgspec.json.Encoder().encode, msgspec.json.format


def parse_json(text: str | bytes) -> Any:
    """Parse JSON text, or raise ValueError. The result is within the limit on depth, so it is safe to recurse on.

    Numbers keep their spelling, such as 1.10, and the errors that `lenient_json` repairs are accepted.
    """
    try:
        value = decode_leniently(_decode_json, text)
        if len(text) <= SHALLOW_JSON_LENGTH or _has_few_brackets(text) or not _is_too_deep(value):
            return value
    except msgspec.DecodeError as error:
        raise ValueError(f"{brief(text)} is not JSON ({error})") from None
    except RecursionError:
        pass
    raise JsonTooDeep(f"the JSON is nested deeper than the limit of {limits.MAX_JSON_DEPTH}")


def split_array(text: str) -> list[str] | list[msgspec.Raw] | None:
    """Return what is stored for each element of a strict and shallow JSON array, and None for any other text.

    Objects are mostly taken apart and then dropped. So they stay undecoded, if `element_text` cannot fail on them.
    """
    if not text.startswith("[") or len(text) > limits.MAX_TEXT_LENGTH // 2:
        return None
    is_shallow = len(text) <= SHALLOW_JSON_LENGTH or _has_few_brackets(text)
    try:
        if is_shallow and text[1:2] == "{" and "\\" not in text:
            undecoded = _decode_elements(text)
            if len(text) <= _MOST_DIGITS or max(map(len, undecoded)) <= _MOST_DIGITS:
                return undecoded
        elements = _decode_with_raw_floats(text)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    if is_shallow or not _is_too_deep(elements):
        return [each if type(each) is str else _written(each) for each in elements]
    return None


def element_text(element: str | msgspec.Raw) -> str:
    """Return what is stored for an element that `split_array` has given."""
    return element if isinstance(element, str) else _written(_decode_with_raw_floats(element))


def _written(value: object) -> str:
    """Floats stay undecoded, so a value can be written without `to_json`'s check that msgspec spells it right."""
    return value if type(value) is str else "" if value is None else _format(_encode(value), indent=0).decode()


def _has_few_brackets(text: str | bytes) -> bool:
    return isinstance(text, str) and text.count("{") + text.count("[") <= limits.MAX_JSON_DEPTH


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(limits.MAX_JSON_DEPTH + 1):
        containers = [item.values() if type(item) is dict else item for item in level if isinstance(item, (dict, list))]
        if not containers:
            return False
        level = [item for container in containers for item in container]
    return True


@lru_cache(maxsize=1)
def _name_rule() -> re.Pattern[str]:
    """The pattern's large classes take milliseconds to compile, so that is put off until a name needs it."""
    return re.compile(NAME_PATTERN)


def is_data_name(name: str) -> bool:
    """Tell whether a name that was found in the data may become a field."""
    return (name.isascii() and name.isidentifier() and name[0] != "_") or _name_rule().fullmatch(name) is not None


def is_system_field(name: str) -> bool:
    return name in ("__time__", "__time_ns_part__", "__topic__", "__source__") or name.startswith("__tag__:")


def check_mode(mode: object) -> str:
    if mode not in MODES:
        hint = suggestion(str(mode), MODES) or f"; use one of {', '.join(MODES)}"
        raise ValueError(f"unknown mode {brief(mode)}{hint}")
    return str(mode)


def _encodable(text: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError(f"{brief(text)} holds a lone surrogate, which is not valid Unicode") from None
    return text


def stored(value: object) -> str | None:
    """Return the text to store for a value, or None if nothing is to be written."""
    if value is None:
        return None
    if type(value) is int:
        return f"{value}"
    if type(value) is float:
        return float_text(value)
    text = value if type(value) is str else str(to_text(value))
    if len(text) > limits.MAX_TEXT_LENGTH:
        limits.check_length(len(text))
    return text if text.isascii() else _encodable(text)


def store(event: Event, pairs: Iterable[tuple[str, object]], mode: str = "overwrite") -> None:
    """Store name and value pairs in turn. `mode` says whether they replace existing fields, and if empty ones count."""
    skips_empty, overwrites, fills = mode.endswith("auto"), mode[0] == "o", mode[0] == "f"
    longest = limits.MAX_TEXT_LENGTH
    for name, value in pairs:
        text = value if type(value) is str and value.isascii() and len(value) <= longest else stored(value)
        if text is None or (skips_empty and not text):
            continue
        if name not in event:
            event[name if type(name) is str and name.isascii() else to_name(name)] = text
        elif overwrites or (fills and not text_of(event[name])):
            event[name] = text


def move_fields(event: Event, picks: Callable[[str], object], new_name: str | None) -> None:
    """Rename the fields whose names `picks` accepts, in sorted order. Without a `new_name`, remove them."""
    for name in sorted(filter(picks, event)):
        if new_name is None:
            del event[name]
        elif name != new_name:
            event[new_name] = event.pop(name)


def read_field(event: Event, name: str) -> str | None:
    """Return a field's text, or None if it is missing."""
    value = event.get(name)
    if value is None or isinstance(value, str):
        return value
    text = text_of(value)
    # Keep the decoded text of a plain string for the next read. Any other value stays as it was written, because
    # it must keep its JSON type and the spelling of its escapes in the output.
    if text and len(value) - len(text) == len('""') and text.isascii():
        event[name] = text
    return text

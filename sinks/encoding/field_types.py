"""A target's `types:`, which turns the text of named fields into numbers, booleans, times and JSON values."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache, partial
from itertools import compress, repeat
from operator import is_
from typing import Literal

from msgspec import DecodeError, Raw, json

from shardmill.core.events import encode_lines
from shardmill.core.lenient_json import decode_leniently
from shardmill.core.regex.columns import search_column
from shardmill.core.settings import BadSetting
from shardmill.errors import suggestion
from sinks.encoding.columns import Column
from sinks.encoding.event_copies import EventCopies
from sinks.encoding.times import read_time, rfc3339

Kind = Literal["int", "float", "bool", "time", "text", "json"]

_ALIASES: dict[Kind, tuple[str, ...]] = {
    "int": ("integer", "long", "bigint", "int64"),
    "float": ("number", "double", "float64"),
    "bool": ("boolean",),
    "time": ("timestamp", "datetime"),
    "text": ("string", "str"),
    "json": ("jsonb", "object"),
}
KINDS: dict[str, Kind] = {word: kind for kind, others in _ALIASES.items() for word in (kind, *others)}

_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,4})?")
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_FINISHED = {
    "int": re.compile(r"\A(?:0|-?[1-9][0-9]{0,17})\Z"),
    "float": re.compile(r"\A-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]{1,99})?\Z"),
}
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "off", "0"), False
)
_NULL_WORDS = ("", "-", "null", "none")
_MAX_LENGTH = 400
_INVALID = object()
_compact = partial(json.format, indent=-1)
"""Checks JSON and takes out its white space, whose line breaks would end the event. Numbers keep their spelling."""


def read_kinds(types: Mapping[str, str]) -> dict[str, Kind]:
    for field, word in types.items():
        if word.lower() not in KINDS:
            advice = suggestion(word, KINDS)
            raise BadSetting(f"'{word}' is not one of {', '.join(_ALIASES)}{advice}", "types", field)
    return {field: KINDS[word.lower()] for field, word in types.items()}


def apply_types(
    kinds: Mapping[str, Kind], events: Sequence[object], refuse: Callable[[int, bytes, str], None]
) -> Sequence[object]:
    """Return the events with their fields converted. A second conversion changes nothing but a `json` string.

    An event with a value that cannot be converted is left out, and passed unchanged to `refuse` with its index.
    """
    typed = EventCopies(events)
    reasons: dict[int, str] = {}
    for field, kind in kinds.items():
        rows, field_texts = typed.read(field)
        values = _converted(kind, field_texts)
        typed.write(field, rows, values)
        for index in compress(rows, map(is_, values, repeat(_INVALID))):
            reasons.setdefault(index, f"the field '{field}' is not {_EXPECTED[kind]}")
    for index in sorted(reasons):
        refuse(index, encode_lines([events[index]])[:-1], reasons[index])
    return [event for index, event in enumerate(typed.events) if index not in reasons] if reasons else typed.events


def _converted(kind: Kind, column: Column) -> Sequence[object]:
    """Numbers that are already written as JSON, as most are, need no parsing."""
    if kind == "text":
        return column
    if kind not in _FINISHED:
        return list(map(_READERS[kind], column))
    read, finished = _READERS[kind], search_column(_FINISHED[kind], [text or "" for text in column], 0)
    if kind == "float":
        finished = [f"{number}.0" if number and "." not in number else number for number in finished]
    return [Raw(number) if number else read(text) for number, text in zip(finished, column, strict=True)]


def _whole_number(text: str) -> int:
    if not _NUMBER.fullmatch(text) or not -(1 << 63) <= (number := Decimal(text)) < 1 << 63 or number != int(number):
        raise ValueError
    return int(number)


def _number(text: str) -> object:
    if not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        raise ValueError
    if not _JSON_NUMBER.fullmatch(text):
        return float(text)
    # A whole number gets `.0`, so that a store which infers types from the first value does not choose an integer.
    return Raw(f"{text}.0" if text.lstrip("-").isdigit() else text)


def _json_value(text: str | None) -> object:
    if text is None or (len(text) <= _MAX_LENGTH and text.strip().lower() in _NULL_WORDS):
        return None
    try:
        return Raw(decode_leniently(_compact, text))
    except (ValueError, DecodeError, RecursionError):
        return _INVALID


def _reader(read: Callable[[str], object]) -> Callable[[str | None], object]:
    @lru_cache(4096)
    def cached(text: str) -> object:
        try:
            return None if text.lower() in _NULL_WORDS else read(text)
        except (ValueError, KeyError):
            return _INVALID

    return lambda text: None if text is None else cached(text.strip()) if len(text) <= _MAX_LENGTH else _INVALID


_READERS = {
    "int": _reader(_whole_number),
    "float": _reader(_number),
    "bool": _reader(lambda text: _BOOLEANS[text.lower()]),
    "time": _reader(lambda text: rfc3339(read_time(text))),
    "json": _json_value,
}
_EXPECTED = {
    "int": "a whole number within 64 bits",
    "float": "a number",
    "bool": "true or false",
    "time": "an unambiguous time with a year, such as ISO 8601 or Unix time",
    "json": "valid JSON",
}

"""Converting values between SQL types, and into the text that events carry."""

import math
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache
from typing import Any

from shardmill.core.scanning import UNSIGNED_NUMBER
from shardmill.rules.functions.binary import to_base64
from shardmill.rules.runtime import limits
from shardmill.rules.runtime.json_numbers import float_text
from shardmill.rules.runtime.values import brief
from shardmill.rules.spl import json_text
from shardmill.rules.spl.sql_types import (
    BIGINT,
    BITS,
    BOOLEAN,
    DATE,
    DOUBLE,
    FLOATS,
    JSON,
    NULL,
    NUMBERS,
    TIMESTAMP,
    VARCHAR,
    Type,
)

Convert = Callable[[Any], Any]
"""Converts one value. Callers handle null, so it never gets None."""

_INTEGER = re.compile(r"[-+]?[0-9]{1,1000}")
_DOUBLE = re.compile(rf"\s*[-+]?(?:{UNSIGNED_NUMBER}|Infinity|NaN)\s*", re.ASCII)
_TIMESTAMP = re.compile(r"\d{4}-\d\d?-\d\d?(?: \d\d?:\d\d?(?::\d\d?(?:\.\d{1,9})?)?)?", re.ASCII)
_SINGLE_DIGIT = re.compile(r"(?<=[- :])(?=\d\b)")
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def unchanged(value: Any) -> Any:
    return value


def estimated_length(value: object) -> int:
    """Estimate the length of a value's text."""
    if isinstance(value, dict):
        value = (*value, *value.values())
    if isinstance(value, tuple):
        return 2 + sum(map(estimated_length, value))
    return len(value) + 3 if isinstance(value, str | bytes) else 16


@cache
def range_checker(kind: Type) -> Convert:
    """Return a function that raises ValueError for an integer outside the range of a type."""
    bound = 2 ** (BITS[kind] - 1)

    def fit(number: int) -> int:
        if -bound <= number < bound:
            return number
        raise ValueError(f"{brief(number)} is out of range for {kind}")

    return fit


def nearest_integer(number: float) -> int:
    whole = int(number)
    return whole + (number - whole >= 0.5) - (number - whole <= -0.5)


def shortest_real(number: float) -> float:
    """Return the shortest double that reads back as the same 32-bit number."""
    packed = struct.pack("f", number)
    shortened = (float(f"{struct.unpack('f', packed)[0]:.{digits}g}") for digits in range(1, 10))
    return next((each for each in shortened if struct.pack("f", each) == packed), number)


def _double_text(number: float) -> str:
    if abs(number) < 1e16:
        return float_text(number)
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
    return f"{Decimal(repr(number)):f}.0" if abs(number) < 1e21 else repr(number)


def _read_integer(text: str) -> int:
    if (len(text) < 20 and text.isdigit() and text.isascii()) or _INTEGER.fullmatch(text):
        return int(text)
    raise ValueError(f"{brief(text)} is not an integer")


def _read_bigint(text: str) -> int:
    """Cast text to a bigint. This is the most common cast, so short runs of digits skip the range check."""
    if len(text) < 19 and text.isdigit() and text.isascii():
        return int(text)
    return int(range_checker(BIGINT)(_read_integer(text)))


def _read_double(text: str) -> float:
    if (text.replace(".", "", 1).isdigit() and text.isascii()) or _DOUBLE.fullmatch(text):
        return float(text)
    raise ValueError(f"{brief(text)} is not a number")


def _read_boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"{brief(text)} is neither true nor false")
    return _BOOLEANS[text.lower()]


def _read_timestamp(text: str) -> datetime:
    if not _TIMESTAMP.fullmatch(text):
        raise ValueError(f"{brief(text)} is not a timestamp such as 2031-03-09 08:05:00")
    try:
        return datetime.fromisoformat(text).replace(tzinfo=UTC)
    except ValueError:
        return datetime.fromisoformat(_SINGLE_DIGIT.sub("0", text)).replace(tzinfo=UTC)


def midnight(day: date) -> datetime:
    return datetime(day.year, day.month, day.day, tzinfo=UTC)


_READERS: dict[str, Convert] = {
    "bigint": _read_bigint,
    "boolean": _read_boolean,
    "date": lambda text: _read_timestamp(text).date(),
    "timestamp": _read_timestamp,
    "varbinary": str.encode,
}
_WRITERS: dict[str, Convert] = {
    **{kind.name: str for kind in BITS},
    **{kind.name: _double_text for kind in FLOATS},
    **dict.fromkeys(("varchar", "json", "null"), unchanged),
    "boolean": lambda truth: "true" if truth else "false",
    "timestamp": lambda moment: moment.isoformat(" ", "milliseconds")[:23],
    "date": date.isoformat,
    "varbinary": to_base64,
}
_KINDS = {str: "varchar", int: "bigint", float: "double", bool: "boolean", datetime: "timestamp", bytes: "varbinary"}
_KINDS[date] = "date"


def writer(kind: Type) -> Convert:
    """Return the function that gives a value's output text."""
    return _WRITERS.get(kind.name) or _to_json(kind)


def scalar_text(scalar: object) -> str:
    """Return the output text of a scalar whose SQL type the caller does not know."""
    return str(_WRITERS[_KINDS[type(scalar)]](scalar))


def or_none(convert: Convert) -> Convert:
    return lambda value: None if value is None else convert(value)


def _then(first: Convert, second: Convert) -> Convert:
    return lambda value: second(first(value))


def _by_place(converters: Sequence[Convert]) -> Convert:
    """Return the function that converts each member of a row by the converter at its place."""
    members = list(map(or_none, converters))
    return lambda row: tuple(convert(each) for convert, each in zip(members, row, strict=True))


def _json_array(members: Iterable[str | None]) -> str:
    return "[" + ",".join([each or "null" for each in members]) + "]"


@cache
def _to_json(kind: Type) -> Convert:
    if not kind.parts:
        write = writer(kind)
        if kind in FLOATS:
            return lambda number: write(number) if math.isfinite(number) else f'"{write(number)}"'
        return write if kind in (JSON, BOOLEAN, *BITS) else _then(write, json_text.quote)
    if kind.name == "row":
        return _then(_by_place(list(map(_to_json, kind.parts))), _json_array)
    key, member = _then(writer(kind.parts[0]), json_text.quote), or_none(_to_json(kind.parts[-1]))

    def write_container(value: Any) -> str:
        limits.check_length(estimated_length(value))
        if kind.name == "array":
            return _json_array(map(member, value))
        return "{" + ",".join([f"{key(name)}:{member(each) or 'null'}" for name, each in value.items()]) + "}"

    return write_container


def _from_json(kind: Type) -> Convert:
    if kind.parts:
        return _container_from_json(kind)
    from_text = caster(VARCHAR, kind)

    def convert(text: str) -> object:
        if text[0] in "[{":
            raise ValueError(f"{brief(text)} is not a JSON scalar; json_format gives its text")
        if text[0] != '"' and text != "null" and kind in (*NUMBERS, BOOLEAN):
            if text in _BOOLEANS:
                return caster(BOOLEAN, kind)(_BOOLEANS[text])
            if kind == BOOLEAN or not _INTEGER.fullmatch(text):
                return caster(DOUBLE, kind)(float(text))
        content = json_text.unwrap(text)
        return None if content is None else from_text(content)

    return convert


def _container_from_json(kind: Type) -> Convert:
    member = _then(json_text.compact, caster(JSON, kind.parts[-1]))
    key = caster(VARCHAR, kind.parts[0]) if kind.name == "map" else None

    def convert(text: str) -> object:
        level = json_text.level_of(text)
        if isinstance(level, list) and not key:
            return tuple(map(member, level))
        if isinstance(level, dict) and key:
            return {key(name): member(each) for name, each in level.items()}
        if text == "null":
            return None
        raise ValueError(f"{brief(text)} is not a JSON {'object' if key else 'array'}")

    return convert


@cache
def caster(source: Type, target: Type) -> Convert:
    """Return the function for a cast, or raise ValueError if SQL has none between these types."""
    if source in (target, NULL):
        return unchanged
    if JSON in (source, target):
        return _from_json(target) if source == JSON else _to_json(source)
    if target == VARCHAR:
        return writer(source)
    if source == VARCHAR and target.name in _READERS:
        return _READERS[target.name]
    if source in (VARCHAR, BOOLEAN, *NUMBERS) and target in BITS:
        if source in BITS and BITS[source] < BITS[target]:
            return unchanged
        return _then(
            _read_integer if source == VARCHAR else nearest_integer if source in FLOATS else int, range_checker(target)
        )
    if source in (VARCHAR, BOOLEAN, *NUMBERS) and target in FLOATS:
        read: Convert = _read_double if source == VARCHAR else float
        return read if target == DOUBLE else _then(read, shortest_real)
    if source in NUMBERS and target == BOOLEAN:
        return bool
    if {source, target} == {DATE, TIMESTAMP}:
        return midnight if source == DATE else datetime.date
    if source.name == target.name == "row":
        return _by_place(list(map(caster, source.parts, target.parts)))
    if source.name == target.name:
        key, member = caster(source.parts[0], target.parts[0]), or_none(caster(source.parts[-1], target.parts[-1]))
        if source.name == "array":
            return lambda items: tuple(map(member, items))
        return lambda pairs: {key(name): member(each) for name, each in pairs.items()}
    hint = "; read JSON text with json_parse first" if source == VARCHAR else ""
    raise ValueError(f"{source} cannot be cast to {target}{hint}")

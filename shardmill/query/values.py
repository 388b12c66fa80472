"""Turns the values that DuckDB returns into ones that JSON can hold, spelled as Presto prints them."""

import math
from base64 import b64encode
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

import msgspec

_PLAIN_TYPES = ("VARCHAR", "BIGINT", "INTEGER", "HUGEINT", "BOOLEAN")


def plain_rows(rows: list[Sequence[Any]], types: Sequence[str]) -> list[Sequence[Any]]:
    if not all(each in _PLAIN_TYPES for each in types):
        for index, row in enumerate(rows):
            rows[index] = tuple(map(_plain, map(_shortest, row, types) if "FLOAT" in types else row))
    return rows


def as_table(records: Sequence[Mapping[str, Any]], first: Sequence[str] = ()) -> tuple[list[str], list[Sequence[Any]]]:
    """Return a column for each field, beginning with `first`, and a row for each record."""
    columns = list(dict.fromkeys(chain(first, *records)))
    return columns, [[record.get(name) for name in columns] for record in records]


def _shortest(value: object, type: str) -> object:
    """Shorten a 32-bit real. DuckDB returns it as a double, in which 0.1 would print as 0.10000000149011612."""
    from shardmill.rules.spl.casts import shortest_real

    return shortest_real(value) if type == "FLOAT" and isinstance(value, float) else value


def cell_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _plain(value: object) -> object:
    match value:
        case str() | int() | None:
            return value
        case float():
            return value if math.isfinite(value) else repr(value).replace("inf", "Infinity").replace("nan", "NaN")
        case Decimal():
            return float(value) if Decimal(repr(float(value))) == value else f"{value:f}"
        case timedelta():
            span = abs(value)
            clock = (datetime.min + timedelta(0, span.seconds, span.microseconds)).time().isoformat("milliseconds")
            return f"{'-' * (value.days < 0)}{span.days} {clock}"
        case datetime():
            return value.replace(tzinfo=None).isoformat(" ", "milliseconds")
        case list() | tuple():
            return list(map(_plain, value))
        case dict():
            return {cell_text(_plain(key)): _plain(each) for key, each in value.items()}
        case bytes():
            return b64encode(value).decode()
    return str(value)

"""Turns the values that DuckDB returns into ones that JSON can hold, spelled as Presto prints them."""

import math
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec

_PLAIN_TYPES = ("VARCHAR", "BIGINT", "INTEGER", "HUGEINT", "BOOLEAN")


def plain_rows(rows: list[Sequence[Any]], types: Sequence[str]) -> list[Sequence[Any]]:
    if not all(each in _PLAIN_TYPES for each in types):
        for index, row in enumerate(rows):
            rows[index] = tuple(map(_plain, row))
    return rows


def cell_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _plain(value: object) -> object:
    match value:
        case str() | int() | None:
            return value
        case float():
            return value if math.isfinite(value) else repr(value).replace("inf", "Infinity").replace("nan", "NaN")
        case Decimal():
            return float(value)
        case datetime():
            return value.replace(tzinfo=None).isoformat(" ", "milliseconds")
        case list() | tuple():
            return list(map(_plain, value))
        case dict():
            return {str(_plain(key)): _plain(each) for key, each in value.items()}
        case bytes():
            return value.hex()
    return str(value)

"""Turns Arrow's rows into JSON Lines, column by column."""

import json
import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from shardmill.core.json_paths import needs_no_escape
from shardmill.logstore.arrow import pa, pc

_encoder = msgspec.json.Encoder()
_NON_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_UNITS_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def json_lines(rows: Any) -> bytes:
    return _encoder.encode_lines(_objects(rows.schema.names, rows.columns, rows.num_rows))


def _objects(names: Sequence[str], columns: Sequence[Any], count: int) -> list[Any]:
    if not columns:
        return [{}] * count
    values, struct = map(_values, columns), _struct_for(tuple(names))
    if struct:
        return list(map(struct, *values))
    return [dict(zip(names, row, strict=True)) for row in zip(*values, strict=True)]


@lru_cache(256)
def _struct_for(names: tuple[str, ...]) -> type | None:
    """A struct is made and encoded much faster than a dict, but cannot have every name."""
    if len(set(names)) < len(names) or not all(map(needs_no_escape, names)):
        return None
    keys = {f"f{index}": name for index, name in enumerate(names)}
    return msgspec.defstruct("Row", list(keys), rename=keys, gc=False)


def _values(array: Any) -> list[Any]:
    """Return values that the encoder writes as the docs say. It writes bytes in Base64, and a UUID as its text."""
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return _values(array.dictionary_decode())
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name != "arrow.uuid":
        return _values(array.storage)
    if types.is_nested(kind):
        return _with_nulls(array, _nested(array))
    if types.is_floating(kind):
        return _floats(array)
    if types.is_decimal(kind):  # A Decimal's own text would be 0E-10 for a zero with ten decimals.
        return [None if each is None else msgspec.Raw(f"{each:f}") for each in array.to_pylist()]
    if types.is_duration(kind):
        units = _UNITS_IN_A_SECOND[kind.unit]
        return [count and count / units for count in array.cast(pa.int64()).to_pylist()]
    try:
        return list((_time_texts(array) if types.is_temporal(kind) else array).to_pylist())
    except UnicodeDecodeError:
        return [None if text is None else _as_written(text) for text in array.cast(pa.large_binary()).to_pylist()]


def _nested(array: Any) -> list[Any]:
    kind = array.type
    if pa.types.is_struct(kind):
        return _objects([field.name for field in kind], array.flatten(), len(array))
    if is_map := pa.types.is_map(kind):
        array = array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
    spans = pairwise(accumulate((length or 0 for length in array.value_lengths().to_pylist()), initial=0))
    if not is_map:
        items = _values(array.flatten())
        return [items[start:end] for start, end in spans]
    keys, items = map(_values, array.flatten().flatten())
    names = [key if isinstance(key, str) else _encoder.encode(key).decode(errors="replace").strip('"') for key in keys]
    return [dict(zip(names[start:end], items[start:end], strict=True)) for start, end in spans]


def _with_nulls(array: Any, values: list[Any]) -> list[Any]:
    if not array.null_count:
        return values
    return [value if is_valid else None for value, is_valid in zip(values, array.is_valid().to_pylist(), strict=True)]


def _floats(array: Any) -> list[Any]:
    if array.type != pa.float64():  # Its shortest text is the number that was meant: 0.1, not 0.10000000149011612.
        array = array.cast(pa.float32()).cast(pa.string()).cast(pa.float64())
    values: list[Any] = array.to_pylist()
    if pc.all(pc.is_finite(array), min_count=0).as_py():
        return values
    return [value if value is None or math.isfinite(value) else _NON_FINITE[str(value)] for value in values]


def _time_texts(array: Any) -> Any:
    """Dates and times in ISO 8601. Python's own types would lose nanoseconds."""
    kind = array.type
    is_timestamp = pa.types.is_timestamp(kind)
    texts = (array.cast(pa.timestamp(kind.unit)) if is_timestamp else array).cast(pa.string())
    is_out_of_range = pc.starts_with(texts, "<")  # Such as the infinite times of DuckDB and PostgreSQL.
    if not pa.types.is_date(kind) and kind.unit != "s":
        texts = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
    if is_timestamp:
        texts = pc.replace_substring(texts, " ", "T")
    if is_timestamp and kind.tz:
        texts = pc.binary_join_element_wise(texts, "Z", "")
    if not pc.any(is_out_of_range).as_py():
        return texts
    stored = array.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    return pc.if_else(is_out_of_range, stored.cast(pa.string()), texts)


def _as_written(text: bytes) -> msgspec.Raw:
    """A JSON string of exactly these bytes. If they are not UTF-8, only their row fails, and keeps them."""
    return msgspec.Raw(json.dumps(text.decode("latin-1"), ensure_ascii=False).encode("latin-1"))

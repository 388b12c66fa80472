"""The body of a remote write 1.0 request: a protobuf `WriteRequest`, compressed as one Snappy block.

The protobuf library would take a call for each sample. Here all samples have the same length, so that they can be
encoded a column at a time.
"""

from array import array
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sinks.prometheus.series import Series

_SAMPLE = b"\x12\x10" + b"\x09" + bytes(8) + b"\x10" + bytes(6)
"""A `Sample` in field 2 of its `TimeSeries`: a double, and a varint whose six bytes hold times up to the year 2109."""
SAMPLE_BYTES = len(_SAMPLE)
_VALUE_AT, _TIME_AT = 3, 12
_MORE_BYTES_FOLLOW = 0x80_80_80_80_80


def to_arrow(column: "array[Any]") -> pa.Array:
    kind = pa.float64() if column.typecode == "d" else pa.int64()
    return pa.Array.from_buffers(kind, len(column), [None, pa.py_buffer(column)])


def encode_samples(milliseconds: pa.Array, values: pa.Array) -> bytearray:
    varints: pa.Array = pa.scalar(_MORE_BYTES_FOLLOW)
    for place in range(6):
        varints = pc.bit_wise_or(varints, pc.shift_left(pc.bit_wise_and(milliseconds, 127 << 7 * place), place))
    encoded = bytearray(_SAMPLE * len(values))
    for column, start, length in ((values, _VALUE_AT, 8), (varints, _TIME_AT, 6)):
        stored = column.buffers()[1].slice(8 * column.offset, 8 * len(column)).to_pybytes()
        for place in range(length):
            encoded[start + place :: SAMPLE_BYTES] = stored[place::8]
    return encoded


def request_body(samples: Iterable[tuple[Series, bytearray]]) -> bytes:
    message = b"".join(_field(1, b"".join([*map(_label, series), encoded])) for series, encoded in samples)
    body: bytes = pa.compress(message, "snappy", asbytes=True)
    return body


@lru_cache(1 << 12)
def _label(label: tuple[str, str]) -> bytes:
    return _field(1, _field(1, label[0].encode()) + _field(2, label[1].encode()))


def _field(number: int, content: bytes) -> bytes:
    head, length = [number << 3 | 2], len(content)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + content

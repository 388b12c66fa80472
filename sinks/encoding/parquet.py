"""Parquet parts, written a row group at a time."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import IO, Any, NamedTuple

from msgspec import DecodeError, Struct

from shardmill.core.events import encode_lines
from shardmill.logstore.arrow import pa, pq
from shardmill.logstore.parquet import GROUP_BYTES, RowGroupBuffer
from shardmill.logstore.tables import struct_values, text_column
from sinks.encoding.columns import Column, rows_at_a_time
from sinks.encoding.field_types import Kind

_DICTIONARY_BYTES = 32 << 10
"""A column with more distinct values gains little from a dictionary, which takes much memory to build."""
_ARROW_TYPES = {
    "int": pa.int64(),
    "float": pa.float64(),
    "bool": pa.bool_(),
    "time": pa.timestamp("us", "UTC"),
    "text": pa.string(),
    "json": pa.string(),
}


class _SliceLocation(NamedTuple):
    schema: pa.Schema
    offset: int
    length: int


class ArrowSlices:
    """The first slices of a part, converted to Arrow as they are added, which is faster than going through JSON.

    A slice is the events of one `Draft.add`. Conversion stops for good at the first slice whose events differ in their
    fields.
    """

    def __init__(self) -> None:
        self.slices: list[_SliceLocation] = []
        self.names: dict[str, None] = {}
        """The fields, in the order in which they first appear."""
        self._file = tempfile.SpooledTemporaryFile(GROUP_BYTES)  # noqa: SIM115
        self._has_stopped = False

    def add(self, events: Sequence[object]) -> int | None:
        """Convert a slice if possible, and return about its size as JSON if `lines` can restore that JSON.

        That needs every value to be a string with no optional escapes, and all events to have their fields in one
        order. Whether a slice is converted depends on what a worker has learned, so the JSON must be exactly the same.
        None means that the caller must keep the slice's JSON itself.
        """
        had_stopped, self._has_stopped = self._has_stopped, True
        # These come from a missing field, an UNSET one, and half a surrogate pair.
        with suppress(KeyError, TypeError, DecodeError):
            if not had_stopped and (values := _values(events)):
                columns = {name: text_column(each) for name, each in values.items()}
                batch = pa.record_batch({name: column.text for name, column in columns.items()})
                self.slices.append(_SliceLocation(batch.schema, self._file.tell(), self._file.write(batch.serialize())))
                self.names |= dict.fromkeys(sorted(values, key=lambda name: _first_row(events, values[name])))
                self._has_stopped = False
                omits_none = _omits_none(events[0])
                if all(
                    each.is_json is None and not each.loses_escapes and (omits_none or not each.text.null_count)
                    for each in columns.values()
                ) and _have_one_order(events):
                    return _size_as_json(batch)
        return None

    def lines(self, index: int) -> bytes:
        rows = self._read(self.slices[index]).to_pylist()
        return encode_lines([{name: text for name, text in row.items() if text is not None} for row in rows])

    def groups(self, names: Sequence[str]) -> Iterator[list[pa.Array]]:
        step = rows_at_a_time(len(names))
        for whole in map(self._read, self.slices):
            for batch in (whole.slice(start, step) for start in range(0, len(whole), step)):
                present = dict(zip(batch.schema.names, batch.columns, strict=True))
                yield [present[name] if name in present else pa.nulls(len(batch), pa.string()) for name in names]

    def close(self) -> None:
        self._file.close()

    def _read(self, location: _SliceLocation) -> pa.RecordBatch:
        self._file.seek(location.offset)
        return pa.ipc.read_record_batch(pa.py_buffer(self._file.read(location.length)), location.schema)


def _size_as_json(batch: pa.RecordBatch) -> int:
    """Estimate the size of the rows as JSON Lines, without counting escapes."""
    size = len(batch) * len("{\n")
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        size += column.buffers()[2].size + (len(column) - column.null_count) * len(f'"{name}":"",'.encode())
    return size


def _values(events: Sequence[Any]) -> Mapping[str, Sequence[Any]] | None:
    """Return each field's values, in the order of the first event's fields, or None if the events differ in shape."""
    first = events[0]
    if len(set(map(type, events))) > 1:
        return None
    if not isinstance(first, Struct):
        same_fields = set(map(len, events)) == {len(first)}
        return {name: list(map(itemgetter(name), events)) for name in first} if same_fields else None
    if not (values := struct_values(events)) or not _omits_none(first):
        return values
    return {name: each for name, each in values.items() if any(value is not None for value in each)}


def _first_row(events: Sequence[Any], values: Sequence[Any]) -> int:
    """Return the place of the first event whose JSON has a field, given that field's values."""
    return next(at for at, value in enumerate(values) if value is not None) if _omits_none(events[0]) else 0


def _omits_none(event: object) -> bool:
    return isinstance(event, Struct) and event.__struct_config__.omit_defaults


def _have_one_order(events: Sequence[Any]) -> bool:
    return isinstance(events[0], Struct) or [*chain.from_iterable(events)] == [*events[0]] * len(events)


def write_parquet(
    file: IO[bytes],
    names: Sequence[str],
    kinds: Mapping[str, Kind],
    groups: Iterable[Sequence[Column | pa.Array]],
    compression: str,
) -> None:
    schema = pa.schema([(name, _ARROW_TYPES[kinds.get(name, "text")]) for name in names])
    buffer = RowGroupBuffer()
    # Text columns get no min and max statistics, which would take several copies of the longest value.
    with_statistics = [name for name in names if schema.field(name).type != pa.string()]
    with pq.ParquetWriter(
        file,
        schema,
        compression=compression,
        write_statistics=with_statistics,
        dictionary_pagesize_limit=_DICTIONARY_BYTES,
    ) as writer:
        for columns in groups:
            buffer.add(pa.table([pa.array(column, pa.string()) for column in columns], names=names).cast(schema))
            if buffer.full:
                writer.write_table(buffer.take())
        if buffer:
            writer.write_table(buffer.take())

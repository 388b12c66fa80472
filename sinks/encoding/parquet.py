"""Parquet parts, written a row group at a time."""

from collections.abc import Iterable, Mapping, Sequence
from typing import IO

from shardmill.core.event_columns import Values
from shardmill.logstore.arrow import pa, pq
from shardmill.logstore.parquet import RowGroupBuffer
from shardmill.logstore.tables import text_column
from sinks.encoding.columns import Column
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


def pack(values: Values) -> memoryview:
    batch = pa.record_batch({name: text_column(column).text for name, column in values.items()})
    return memoryview(batch.serialize())


def unpack(data: bytes | memoryview, rows: int, names: Sequence[str], wanted: Sequence[str]) -> list[pa.Array]:
    """Return the columns `wanted` from what `pack` has made of the fields `names`."""
    batch = pa.ipc.read_record_batch(pa.py_buffer(data), pa.schema([(name, pa.string()) for name in names]))
    columns, absent = dict(zip(names, batch.columns, strict=True)), pa.nulls(rows, pa.string())
    return [columns.get(name, absent) for name in wanted]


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
            buffer.add(pa.table([pa.array(column, pa.string()) for column in columns], schema=schema))
            if buffer.full:
                writer.write_table(buffer.take())
        if buffer:
            writer.write_table(buffer.take())

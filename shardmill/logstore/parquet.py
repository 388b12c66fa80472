"""Writes and reads the Parquet of parts, on one thread and a row group at a time."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from shardmill.logstore.arrow import pa, pc, pq
from shardmill.logstore.changes import pack_seconds
from shardmill.logstore.layout import JSON, TIME, json_lines
from shardmill.logstore.manifest import Contents, Part

GROUP_BYTES = 10 << 20
"""How much memory the rows of one row group may take."""
_SLICE_BYTES = 1 << 20
# The dictionary is small, so that a column of mostly distinct values soon falls back to plain encoding, which needs no
# hashing.
_ENCODING = {
    "compression": "zstd",
    "dictionary_pagesize_limit": 32 << 10,
    "write_statistics": [TIME],
    "store_schema": False,
}
_EMPTY_ROW, _PUNCTUATION = len('{"__time__":1700000000}\n'), len(',"":""')


class RowGroupBuffer:
    """Collects tables until they are large enough to be written as one row group."""

    def __init__(self, columns: Iterable[str] = ()) -> None:
        self._tables: list[pa.Table] = []
        self._columns = set(columns)
        self._rows = self._bytes = 0

    def add(self, table: pa.Table) -> None:
        self._tables.append(table)
        self._columns.update(table.column_names)
        self._rows += len(table)
        self._bytes += table.get_total_buffer_size() - 4 * len(table) * table.num_columns

    def __bool__(self) -> bool:
        return self._rows > 0

    @property
    def full(self) -> bool:
        return self._bytes + 4 * self._rows * len(self._columns) >= GROUP_BYTES  # A null takes four bytes too.

    def take(self) -> pa.Table:
        tables, self._tables, self._rows, self._bytes = self._tables, [], 0, 0
        return pa.concat_tables(tables, promote_options="default")


def write_part(path: Path, groups: Iterable[pa.Table], kinds: Mapping[str, str]) -> Contents:
    schema = pa.schema([(TIME, pa.int64()), *((name, pa.string()) for name in kinds)])
    sizes, times = [], []
    with path.open("xb") as file:
        with pq.ParquetWriter(file, schema, **_ENCODING) as writer:
            for group in groups:
                whole = pa.concat_tables([schema.empty_table(), group], promote_options="default")
                writer.write_table(whole, row_group_size=len(group))
                sizes.append((len(group), _size(group)))
                times += pc.min_max(group[TIME]).as_py().values()
        file.flush()
        os.fsync(file.fileno())
    return Contents(min(times), max(times), dict(kinds), sizes)


def seconds_in(times: pa.ChunkedArray) -> bytes:
    """Pack the seconds that occur among some times, for the manifest's list of changes."""
    seconds = pc.unique(times).sort()
    is_apart = pc.not_equal(pc.subtract(seconds[1:], seconds[:-1]), 1)
    firsts = [*seconds[:1].to_pylist(), *seconds[1:].filter(is_apart).to_pylist()]
    lasts = [*seconds[:-1].filter(is_apart).to_pylist(), *seconds[-1:].to_pylist()]
    return pack_seconds(list(chain.from_iterable(zip(firsts, lasts, strict=True))))


def row_sizes(table: pa.Table) -> pa.ChunkedArray:
    """Estimate each row's length as JSON. Stored offsets depend on this formula, so it must never change."""
    sizes = pa.chunked_array([pa.repeat(pa.scalar(_EMPTY_ROW, pa.int64()), len(table))])
    for name, column in _counted_columns(table):
        sizes = pc.add(sizes, pc.add(pc.binary_length(column), len(name) + _PUNCTUATION).fill_null(0))
    return sizes


def _size(table: pa.Table) -> int:
    """Return the sum of `row_sizes`, computed more cheaply."""
    size = len(table) * _EMPTY_ROW
    for name, column in _counted_columns(table):
        present = len(column) - column.null_count
        size += (pc.sum(pc.binary_length(column)).as_py() or 0) + present * (len(name) + _PUNCTUATION)
    return int(size)


def _counted_columns(table: pa.Table) -> Iterator[tuple[str, pa.ChunkedArray]]:
    return ((name, table[name]) for name in table.column_names if name not in (TIME, JSON))


def row_offsets(table: pa.Table, start: int, first_row: int, gaps: Mapping[int, int]) -> tuple[pa.ChunkedArray, int]:
    """Return the offsets of some of a part's rows, and where the last ends. `start` is where the row before ends."""
    steps = sizes = row_sizes(table)
    if gaps:
        steps = pc.add(sizes, pa.array([gaps.get(row, 0) for row in range(first_row, first_row + len(table))]))
    ends = pc.cumulative_sum(steps, start=start)
    return pc.subtract(ends, sizes), ends[-1].as_py()


def read_rows(
    part: Part, start: int = 0, end: int = 1 << 62, width: int = 0, columns: list[str] | None = None
) -> Iterator[pa.Table]:
    """Yield the part's rows whose offsets in the partition are from `start` up to `end`, in small tables.

    Offsets follow from all of a row's columns, so `columns` may be chosen only for a whole part.
    """
    width = max(width, len(part.contents.columns))
    with pa.OSFile(part.path) as opened, pq.ParquetFile(opened, pre_buffer=False) as file:
        group_end, rows_so_far, gaps = part.first, 0, dict(part.contents.gaps)
        for index, (rows, size) in enumerate(part.contents.groups):
            at, group_end, row, rows_so_far = group_end, group_end + size, rows_so_far, rows_so_far + rows
            if at >= end or group_end <= start:
                continue
            whole = start <= at and group_end <= end
            step = max(1, _SLICE_BYTES // (size // rows + 8 * width))
            for batch in file.iter_batches(step, row_groups=[index], columns=columns, use_threads=False):
                table = pa.Table.from_batches([batch])
                if not whole:
                    offsets, at = row_offsets(table, at, row, gaps)
                    row += len(table)
                    table = table.filter(pc.and_(pc.greater_equal(offsets, start), pc.less(offsets, end)))
                if len(table):
                    yield table
                if at >= end:
                    return


def read_events(parts: Sequence[Part], start: int, end: int, order: Sequence[str]) -> bytes:
    """Return JSON Lines with fields in the given order, so that they are the same before and after a compaction."""
    places = {name: place for place, name in enumerate(order)}
    return b"".join(
        json_lines(
            {name: table[name].to_pylist() for name in sorted(table.column_names, key=lambda n: places.get(n, -1))}
        )
        for part in parts
        for table in read_rows(part, start, end)
    )

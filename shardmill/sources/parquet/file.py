"""Parquet files. A piece is whole row groups, which a worker turns into JSON Lines a few rows at a time.

A position in the shard is a byte offset, as for other files. The first row group counts from 0 and the last one to the
end of the file, so that they cover all of it.
"""

import io
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from shardmill.formats.cutting import Read
from shardmill.formats.parquet_rows import UNREADABLE
from shardmill.formats.signatures import PARQUET
from shardmill.logstore.arrow import pa, pq
from shardmill.sources.parquet.values import json_lines

_LARGEST_FOOTER = 32 << 20
_BUFFERS_BYTES = 8 << 20
"""The read buffers of all columns together."""
_STEP_BYTES, _STEP_ROWS = 1 << 20, 2048
_ENCRYPTED = b"PARE"


class NoFooter(ValueError):
    def __init__(self) -> None:
        super().__init__("the Parquet file has no footer, so it is cut off or still being written")


class ParquetFile:
    def __init__(self, read: Read, size: int) -> None:
        """Read the footer, or raise ValueError."""
        self._file, magic = _File(read, size), read(0, 4)
        if magic == _ENCRYPTED:
            raise ValueError("it is an encrypted Parquet file")
        if not PARQUET.startswith(magic):
            raise ValueError("it is not a Parquet file; if it is a compressed one, unpack it")
        tail = read(max(0, size - 8), 8)
        length = int.from_bytes(tail[:4], "little")
        if tail[4:] != magic or length + 12 > size:
            raise NoFooter
        if length > _LARGEST_FOOTER:
            raise ValueError(f"its Parquet footer is over the limit of {_LARGEST_FOOTER >> 20} MB")
        footer = pa.BufferReader(magic + read(size - 8 - length, length + 8))
        try:
            self._metadata = pq.read_metadata(footer)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise ValueError(f"its Parquet footer cannot be read: {_first_line(error)}") from None
        groups = map(self._metadata.row_group, range(1, self._metadata.num_row_groups))
        starts = accumulate(map(_start_of, groups), lambda before, start: max(before + 1, start), initial=0)
        self.cuts = [*starts, size]
        """Where each row group begins, and the size of the file."""
        if self.cuts[-2] >= size:
            raise ValueError("its Parquet footer names row groups that are not in the file")

    def end_of_piece(self, start: int, limit: int) -> int:
        """Return the last cut up to `limit`, or else the first after `start`."""
        return self.cuts[max(bisect_right(self.cuts, limit) - 1, bisect_right(self.cuts, start))]

    def json_lines(self, start: int, end: int) -> Iterator[bytes]:
        """Yield the rows of the row groups that begin from `start` to `end`."""
        metadata = self._metadata
        buffer = max(16 << 10, _BUFFERS_BYTES // max(4, metadata.num_columns))
        # Spark's INT96 times overflow as nanoseconds, in years such as 0001 and 9999.
        options = {"buffer_size": buffer, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
        for index in range(bisect_left(self.cuts, start), min(metadata.num_row_groups, bisect_left(self.cuts, end))):
            group, done = metadata.row_group(index), 0
            step = max(1, min(_STEP_ROWS, _STEP_BYTES * group.num_rows // max(1, group.total_byte_size)))
            try:
                file = pq.ParquetFile(self._file, metadata=metadata, page_checksum_verification=True, **options)
                for rows in file.iter_batches(step, [index], use_threads=False):
                    yield json_lines(rows)
                    done += rows.num_rows
            except MemoryError:
                raise
            except (pa.ArrowException, OSError) as error:
                if isinstance(error, OSError) and error.errno:  # It comes from the disk, and not from the content.
                    raise
                rows = f"the last {group.num_rows - done:,} rows of row group {index + 1}"
                yield UNREADABLE + f"{rows} cannot be read: {_first_line(error)}\n".encode()


def _start_of(group: Any) -> int:
    if not group.num_columns:
        return 0
    column = group.column(0)
    return int(column.dictionary_page_offset or column.data_page_offset)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


class _File(io.RawIOBase):
    def __init__(self, read: Read, size: int) -> None:
        self._read, self._size, self._offset = read, size, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._size)[whence]
        return self._offset

    def read(self, size: int = -1) -> bytes:
        data = self._read(self._offset, max(0, min(size, self._size - self._offset)))
        self._offset += len(data)
        return data

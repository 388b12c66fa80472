"""Sorts a batch's samples by time, which Prometheus requires, and cuts them into requests."""

from array import array
from collections.abc import Iterator
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from sinks.prometheus.series import SeriesTable
from sinks.prometheus.wire import SAMPLE_BYTES, to_arrow
from sinks.spool import Chunk, Rejected, Spool, sift

_COLUMNS = ["second", "series", "time", "value", "ordinal"]
_CHUNK_BYTES = 1 << 17


class Samples:
    """The samples are kept in arrays, because a batch may give millions."""

    def __init__(self, spool: Spool, table: SeriesTable) -> None:
        self.refused: dict[int, str] = {}
        """Why events are refused, by their ordinals."""
        self._table = table
        self._columns: tuple[array[Any], ...] = array("q"), array("q"), array("d"), array("q")
        for chunk in spool.chunks(_CHUNK_BYTES):
            sift(chunk, self._add, lambda event, reason: self.refused.update({event.ordinals[0]: reason}))
        self.series, self.revisions = table.series, table.revisions

    def requests(self, max_bytes: int) -> Iterator[pa.RecordBatch]:
        """Yield the samples, oldest first, with the columns `_COLUMNS`."""
        series, times, values, ordinals = map(to_arrow, self._columns)
        rest = pa.record_batch([pc.divide(times, 1000), series, times, values, ordinals], _COLUMNS)
        rest = rest.sort_by([(name, "ascending") for name in _COLUMNS[:3]])
        sizes = [sum(len(name) + len(value) + 6 for name, value in each) for each in self.series]
        while len(rest):
            count = min(len(rest), max(1, max_bytes // SAMPLE_BYTES))
            while count > 1:
                labels = sum(map(sizes.__getitem__, rest["series"][:count].unique().to_pylist()))
                if (size := labels + count * SAMPLE_BYTES) <= max_bytes:
                    break
                count = max(1, int(0.95 * count * max_bytes / size))
            count = end_of_run(rest, count - 1)
            yield rest[:count]
            rest = rest[count:]

    def _add(self, chunk: Chunk) -> None:
        try:
            found = self._table.samples(chunk)
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise Rejected(str(error)) from None
        for columns in found:
            for kept, column in zip(self._columns, columns, strict=True):
                kept.fromlist(cast(list[Any], column))


def end_of_run(samples: pa.RecordBatch, index: int) -> int:
    """Where the samples end that have the second and series of the one at `index`. They belong in one request."""
    rest = samples[index:]
    differs = pc.or_(*(pc.not_equal(rest[name], rest[name][0]) for name in _COLUMNS[:2]))
    return len(samples) if (found := pc.index(differs, True).as_py()) < 0 else index + int(found)

"""Writes a batch's samples so that each is stored once, or its event is refused.

Prometheus refuses a whole request for one sample that is older than the newest of its series, even if it already has
that very sample. And it answers 204 for some samples that it drops because their time is taken. So the writer first
asks what is stored, and sends only what is new.
"""

import re
import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sinks.endpoint import Response
from sinks.prometheus.client import Client, Values
from sinks.prometheus.samples import Samples, end_of_run
from sinks.prometheus.series import FIRST_REVISION, NAME, Series
from sinks.prometheus.wire import SAMPLE_BYTES, encode_samples, to_arrow


class Sample(NamedTuple):
    """A row of a request."""

    second: int
    series: int
    milliseconds: int
    value: float
    ordinal: int


_BAD_SAMPLE_STATUSES = (400, 409, 413, 422)
_TOO_OLD = re.compile(rb"out of bounds|too old sample")
"""Prometheus 2 gives the second with the status 500."""
_OUT_OF_ORDER = b"out of order sample"
_PROBE = ((NAME, "shardmill_age_probe"),)
(_STALE,) = struct.unpack("<d", struct.pack("<Q", 0x7FF0000000000002))
"""The value that marks the end of a series. No query returns it."""
_PROBE_STEP_SECONDS = 1800
"""Prometheus takes samples up to an hour behind its newest. A probe that is less far ahead of a refused one cannot
become the newest, which would move that limit.
"""
_ALLOW_OLD = "set storage.tsdb.out_of_order_time_window in Prometheus, and replay it"
_CROWDED = "its series has no free millisecond left in that second; use a rollup"


class Writer:
    def __init__(self, client: Client, samples: Samples, *, may_be_repeat: bool) -> None:
        self._client, self._samples, self._may_be_repeat = client, samples, may_be_repeat
        self._needs_order = False
        """Whether the server has refused a sample for being out of order."""
        self._too_old = -1
        """The latest second that the server has refused for its age."""

    def write(self, samples: pa.RecordBatch) -> None:
        if (new := self._unstored(samples)) and not is_stored(response := self._client.write(new)):
            self._recover(samples, response)

    def _recover(self, samples: pa.RecordBatch, response: Response) -> None:
        endpoint, is_too_old = self._client.endpoint, _TOO_OLD.search(response.body)
        if not is_too_old and response.status not in _BAD_SAMPLE_STATUSES:
            raise endpoint.failure(response)
        self._may_be_repeat = True  # Some receivers keep the good samples of a request that they refuse.
        if is_too_old and self._finds_age_limit(samples["second"].unique().to_pylist()):
            return self.write(samples)
        if _OUT_OF_ORDER in response.body and not self._needs_order:
            self._needs_order = True
            return self.write(samples)
        for index in ((len(samples) - 1) // 2, 0):
            if (middle := end_of_run(samples, index)) < len(samples):
                self.write(samples[:middle])
                return self.write(samples[middle:])
        if self._client.write([])[:2] == response[:2]:
            raise endpoint.failure(response, "Misconfigured")
        return self._refuse(_rows(samples), endpoint.describe(response))

    def _finds_age_limit(self, seconds: list[int]) -> bool:
        """The server does not say how old a sample may be. Trying the samples in turn would take a request for each,
        and trying a later one first would put the earlier ones out of order. So a series of our own is tried.
        """

        def is_taken(second: int) -> bool:
            return not _TOO_OLD.search(self._client.write([(_PROBE, _encode([(second * 1000, _STALE)]))]).body)

        first = start = bisect_right(seconds, self._too_old)
        while start < len(seconds) and not is_taken(seconds[start]):
            end = bisect_right(seconds, seconds[start] + _PROBE_STEP_SECONDS)
            start = end if not is_taken(seconds[end - 1]) else bisect_left(seconds, True, start, end, key=is_taken)
        if start > first:
            self._too_old = seconds[start - 1]
        return start > first

    def _unstored(self, samples: pa.RecordBatch) -> list[tuple[Series, bytearray]]:
        """Return what is to be sent, and refuse what cannot be.

        The series come in the order of their first samples, as an empty server takes none long before the first.
        """
        first, last = (samples["second"][index].as_py() for index in (0, -1))
        samples = samples.take(pc.sort_indices(samples["series"].dictionary_encode().indices))
        numbers, times = samples["series"], samples["time"]
        present, counts = (column.to_pylist() for column in numbers.value_counts().flatten())
        is_repeated = pc.and_(pc.equal(numbers[1:], numbers[:-1]), pc.equal(times[1:], times[:-1]))
        crowded = set(numbers[1:].filter(is_repeated).unique().to_pylist())
        series = [self._samples.series[number] for number in present]
        stored = self._client.stored(series, first * 1000, last * 1000 + 999)
        encoded, placed = encode_samples(times, samples["value"]), dict[Series, Values]()
        new: dict[Series, bytearray] = {}
        for number, labels, count, end in zip(present, series, counts, accumulate(counts), strict=True):
            new[labels] = encoded[(end - count) * SAMPLE_BYTES : end * SAMPLE_BYTES]
            known, is_continued = stored.values.get(labels, []), labels in stored.continued
            if known or is_continued or number in crowded or first <= self._too_old:
                placed[labels] = list(self._placed(_rows(samples[end - count : end]), known, is_continued))
        if placed:
            encoded = _encode([each for values in placed.values() for each in values])
            for (labels, values), end in zip(placed.items(), accumulate(map(len, placed.values())), strict=True):
                new[labels] = encoded[(end - len(values)) * SAMPLE_BYTES : end * SAMPLE_BYTES]
        return [each for each in new.items() if each[1]]

    def _placed(self, samples: list[Sample], stored: Values, is_continued: bool) -> Iterator[tuple[int, float]]:
        """Yield the samples of one series that the server lacks and can take, each at a time that is free."""
        by_second = {second: list(some) for second, some in groupby(stored, lambda each: each[0] // 1000)}
        newest = float("inf") if is_continued else max(by_second, default=-1)
        for second, group in groupby(samples, attrgetter("second")):
            run, taken = list(group), by_second.get(second, [])
            is_row = run[0].ordinal in self._samples.revisions
            # Equal values in the series' newest second are further events, unless this batch has been sent before.
            if taken and is_row:
                self._refuse_rows(run, taken[0][1])
            elif taken and (self._may_be_repeat or second < newest) and (count := _count_stored(run, taken)):
                self._may_be_repeat = True
                self._refuse(run[count:], _CROWDED)
            elif second <= self._too_old:
                self._refuse(run, f"the sample is too old for Prometheus; {_ALLOW_OLD}")
            elif second < newest and self._needs_order:
                self._refuse(run, f"Prometheus has a later sample of its series; {_ALLOW_OLD}")
            elif is_row:
                yield run[0].milliseconds, run[0].value
                self._refuse_rows(run[1:], run[0].value)
            else:
                yield from self._spread(run, taken[-1][0] if taken else -1)

    def _spread(self, run: list[Sample], time: int) -> Iterator[tuple[int, float]]:
        """A series has one value for each millisecond, so events of the same instant move to the ones that follow."""
        for sample in run:
            time = max(time + 1, sample.milliseconds)
            if time // 1000 == sample.second:
                yield time, sample.value
            else:
                self._refuse([sample], _CROWDED)

    def _refuse_rows(self, rows: list[Sample], stored: float) -> None:
        for row in rows:
            if repr(row.value) == repr(stored):
                continue
            name = dict(self._samples.series[row.series])[NAME]
            if self._samples.revisions.get(row.ordinal, 0) > FIRST_REVISION:
                reason = f"its window was revised, and Prometheus cannot change a value of {name}; see 'revisions'"
            else:
                reason = f"another row of its window has the same labels; if {name} is no metric, set 'labels'"
            self._refuse([row], reason)

    def _refuse(self, samples: list[Sample], reason: str) -> None:
        for sample in samples:
            self._samples.refused.setdefault(sample.ordinal, reason)


def is_stored(response: Response) -> bool:
    """A web server that is no receiver may answer 200 with a page of its own."""
    return 200 <= response.status < 300 and "html" not in response.headers.get("content-type", "")


def _count_stored(run: list[Sample], stored: Values) -> int:
    """How many of the run's values an earlier attempt has stored: all, or as many as fitted into the second."""
    wanted, found = [f" {each.value!r} " for each in run], [f" {value!r} " for _, value in stored]  # NaN is equal too.
    if "".join(wanted) in "".join(found):
        return len(run)
    counts = range(min(len(run), len(stored)), 0, -1) if stored[-1][0] % 1000 == 999 else ()
    return next((count for count in counts if wanted[:count] == found[-count:]), 0)


def _rows(samples: pa.RecordBatch) -> list[Sample]:
    return list(map(Sample, *(column.to_pylist() for column in samples.columns)))


def _encode(values: Values) -> bytearray:
    times, numbers = array("q", map(itemgetter(0), values)), array("d", map(itemgetter(1), values))
    return encode_samples(to_arrow(times), to_arrow(numbers))

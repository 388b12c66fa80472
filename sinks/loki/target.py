"""The settings of the `loki` target, and its requests.

Loki stores the good entries of a request even if it answers 400 for others, and does not name them all. They are found
by sending halves of the request, which is harmless because Loki drops the repeats.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

import msgspec

from shardmill.core.settings import BadSetting
from shardmill.core.variables import expand
from shardmill.job.units import byte_count
from sinks.endpoint import Endpoint, Response, WebTarget
from sinks.event_times import SECOND
from sinks.loki.entries import Entries, Stream, entries_of
from sinks.loki.labels import label_fields
from sinks.protocol import Delivery, Draft, Placement
from sinks.spool import Spool

_PATH = "/loki/api/v1/push"
_STORED = (200, 204)
"""Not any 2xx: Loki answers 260 while a tenant's ingestion is blocked, and stores nothing."""
_NO_STREAMS = 422
_BAD_ENTRY = re.compile(
    rb"timestamp too (old|new)|entry too far behind|entry out of order|max entry size|label value too long", re.I
)
_OLDEST = re.compile(rb"oldest acceptable timestamp is: (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:Z|[-+]\d\d:\d\d))")
_REQUEST_SPAN = 1800 * SECOND
"""Loki refuses an entry that is an hour behind the newest of its stream. If a request spanned more than that, entries
that it has stored would be refused when they are sent again.
"""


class Loki(WebTarget, frozen=True, kw_only=True):
    """At least once. A repeated entry has the same time, labels and line, so Loki shows it once."""

    labels: list[str | dict[str, str]] = msgspec.field(default_factory=list)
    """The fields that become labels, each as its name or as `{label: field}`. The line is the whole event, as JSON."""
    static_labels: dict[str, str] = msgspec.field(default_factory=lambda: {"job": "shardmill"})
    """Labels for every stream, by default `{job: shardmill}`. A field's label of the same name wins."""
    max_label_values: int = 200
    """How many values a worker process gives one label within an hour. For further ones the label is `_other`."""
    tenant: str | None = None
    """Sent as `X-Scope-OrgID`."""
    keep_order: bool = True
    """Make the job `ordered`, so that a later batch of a backlog cannot put an earlier one too far behind for Loki."""
    compression: Literal["none", "gzip"] = "gzip"
    """The `Content-Encoding` of requests."""

    def __post_init__(self) -> None:
        super().__post_init__()
        label_fields(self.labels, self.static_labels)
        if self.max_label_values < 1:
            raise BadSetting("must be more than zero", "max_label_values")

    @property
    def needs_order(self) -> bool:
        return self.keep_order

    def check(self, placement: Placement) -> None:
        _Pusher(self, placement).send_nothing()

    def stage(self, delivery: Delivery) -> Draft:
        return Spool(delivery, _Pusher(self, delivery.placement).send)


class _Pusher:
    def __init__(self, target: Loki, placement: Placement) -> None:
        tenant = {"x-scope-orgid": target.tenant} if target.tenant else {}
        self._target = target
        self._endpoint = Endpoint(target, placement, "loki", {"content-type": "application/json", **tenant})
        self._fields = label_fields(target.labels, target.static_labels)
        self._static = {name: expand(value) for name, value in target.static_labels.items()}
        self._refused_times: defaultdict[Stream, dict[str, range]] = defaultdict(dict)
        """By stream and reason, the times that Loki has said it refuses."""

    def send(self, spool: Spool) -> None:
        for chunk in spool.chunks(byte_count(self._target.max_bytes)):
            entries = entries_of(spool, chunk, self._fields, self._target.max_label_values)
            for indexes in _by_span(entries):
                self._push(spool, entries, indexes)

    def send_nothing(self) -> None:
        if (response := self._post([])).status not in (*_STORED, _NO_STREAMS):
            raise self._endpoint.failure(response)

    def _push(self, spool: Spool, entries: Entries, indexes: list[int]) -> None:
        if self._refused_times and not (indexes := list(self._without_refused_times(spool, entries, indexes))):
            return
        if (response := self._post(self._streams_of(entries, indexes))).status in _STORED:
            return
        if not (response.status == 413 or (response.status == 400 and _BAD_ENTRY.search(response.body))):
            raise self._endpoint.failure(response)
        if middle := len(indexes) // 2:
            self._push(spool, entries, indexes[:middle])
            self._push(spool, entries, indexes[middle:])
        else:
            (index,) = indexes
            spool.refuse(entries.chunk.part(index, index + 1), self._endpoint.describe(response))
            self._note_refused_times(entries.streams[index], entries.times[index], response)

    def _note_refused_times(self, stream: Stream, time: int, response: Response) -> None:
        """Without this, a file of old logs would take two requests for each event."""
        if oldest := _OLDEST.search(response.body):
            written = oldest[1].decode()
            cutoff = int(datetime.fromisoformat(written).timestamp()) * SECOND
            reason = f"the entry is too old: Loki takes none in its stream before {written}"
            self._refused_times[stream][reason] = range(cutoff)
        elif b"timestamp too new" in response.body:
            self._refused_times[stream]["the entry is too new: its time is in the future"] = range(time, 2**64)

    def _without_refused_times(self, spool: Spool, entries: Entries, indexes: list[int]) -> Iterator[int]:
        for index in indexes:
            refused = self._refused_times[entries.streams[index]]
            if reason := next((reason for reason, times in refused.items() if entries.times[index] in times), None):
                spool.refuse(entries.chunk.part(index, index + 1), reason)
            else:
                yield index

    def _streams_of(self, entries: Entries, indexes: list[int]) -> list[object]:
        by_stream: defaultdict[Stream, list[object]] = defaultdict(list)
        streams, values = entries.streams, entries.values
        for index in indexes:
            by_stream[streams[index]].append(values[index])
        return [{"stream": self._labels_of(stream), "values": some} for stream, some in by_stream.items()]

    def _labels_of(self, stream: Stream) -> dict[str, str]:
        return self._static | {name: value for name, value in zip(self._fields, stream, strict=True) if value}

    def _post(self, streams: list[object]) -> Response:
        path = "" if self._endpoint.path.endswith("/push") else _PATH
        return self._endpoint.post(msgspec.json.encode({"streams": streams}), self._target.compression, path)


def _by_span(entries: Entries) -> Iterator[list[int]]:
    indexes, time_of, start = entries.by_time(), entries.times.__getitem__, 0
    while start < len(indexes):
        end = bisect_left(indexes, time_of(indexes[start]) + _REQUEST_SPAN, start, key=time_of)
        yield indexes[start:end]
        start = end

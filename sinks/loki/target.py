"""The settings of the `loki` target, and its requests.

Loki stores the good entries of a request even if it answers 400 for others, and does not name them all. They are found
by sending halves of the request, which is harmless because Loki drops the repeats.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from math import inf
from typing import Literal

import msgspec

from shardmill.core.settings import BadSetting
from shardmill.core.variables import expand
from shardmill.job.units import byte_count
from sinks.endpoint import Endpoint, Response, WebTarget
from sinks.event_times import SECOND
from sinks.loki.entries import Entry, Stream, entries_of
from sinks.loki.labels import label_fields
from sinks.protocol import Delivery, Draft, Placement
from sinks.spool import Chunk, Spool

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
    """The fields that become labels, each as its name or as `{label: field}`. The others are the line, as JSON."""
    static_labels: dict[str, str] = msgspec.field(default_factory=lambda: {"job": "shardmill"})
    """Labels for every stream, by default `{job: shardmill}`. A field's label of the same name wins."""
    max_label_values: int = 200
    """How many values a worker process gives one label within an hour. Further ones stay in the line, and the label is
    `_other`."""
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
        self._refused_times: defaultdict[Stream, list[tuple[float, float, str]]] = defaultdict(list)
        """By stream, the ranges of time that Loki has said it refuses, each with the reason."""

    def send(self, spool: Spool) -> None:
        for chunk in spool.chunks(byte_count(self._target.max_bytes)):
            for entries in _by_span(entries_of(spool, chunk, self._fields, self._target.max_label_values)):
                self._push(spool, chunk, entries)

    def send_nothing(self) -> None:
        if (response := self._post([])).status not in (*_STORED, _NO_STREAMS):
            raise self._endpoint.failure(response)

    def _push(self, spool: Spool, chunk: Chunk, entries: list[Entry]) -> None:
        if self._refused_times and not (entries := list(self._without_refused_times(spool, chunk, entries))):
            return
        if (response := self._post(entries)).status in _STORED:
            return
        if not (response.status == 413 or (response.status == 400 and _BAD_ENTRY.search(response.body))):
            raise self._endpoint.failure(response)
        if middle := len(entries) // 2:
            self._push(spool, chunk, entries[:middle])
            self._push(spool, chunk, entries[middle:])
            return
        ((time, index, stream, _),), reason = entries, self._endpoint.describe(response)
        spool.refuse(chunk.part(index, index + 1), reason)
        # Without these ranges, a file of old logs would take two requests for each event.
        if oldest := _OLDEST.search(response.body):
            written = oldest[1].decode()
            cutoff = int(datetime.fromisoformat(written).timestamp()) * SECOND
            self._note_refused_times(stream, -inf, cutoff, f"Loki takes no entry of this stream before {written}")
        elif b"timestamp too new" in response.body:
            self._note_refused_times(stream, time, inf, "Loki takes no entry that is so far in the future")

    def _note_refused_times(self, stream: Stream, start: float, end: float, reason: str) -> None:
        """A new range takes the place of the one that is open on the same side."""
        others = [each for each in self._refused_times[stream] if each[0] != start and each[1] != end]
        self._refused_times[stream] = [*others, (start, end, reason)]

    def _without_refused_times(self, spool: Spool, chunk: Chunk, entries: list[Entry]) -> Iterator[Entry]:
        for entry in entries:
            time, index, stream, _ = entry
            if reasons := [reason for start, end, reason in self._refused_times[stream] if start <= time < end]:
                spool.refuse(chunk.part(index, index + 1), reasons[0])
            else:
                yield entry

    def _post(self, entries: list[Entry]) -> Response:
        by_stream: defaultdict[Stream, list[tuple[str, str]]] = defaultdict(list)
        for time, _, stream, line in entries:
            by_stream[stream].append((str(time), line))
        streams = [{"stream": self._labels_of(stream), "values": values} for stream, values in by_stream.items()]
        path = "" if self._endpoint.path.endswith("/push") else _PATH
        return self._endpoint.post(msgspec.json.encode({"streams": streams}), self._target.compression, path)

    def _labels_of(self, stream: Stream) -> dict[str, str]:
        return self._static | {name: value for name, value in zip(self._fields, stream, strict=True) if value}


def _by_span(entries: list[Entry]) -> Iterator[list[Entry]]:
    start = 0
    while start < len(entries):
        end = bisect_left(entries, (entries[start][0] + _REQUEST_SPAN,), start)
        yield entries[start:end]
        start = end

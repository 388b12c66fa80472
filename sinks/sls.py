"""The `sls` target: a Logstore of Alibaba Cloud Simple Log Service."""

import time
from collections import defaultdict
from functools import lru_cache
from typing import Any

import msgspec

from shardmill.clients.sls.log_groups import NANOSECONDS, SOURCE, TAG, TIME, TOPIC, message_classes
from shardmill.clients.sls.logstore import Logstore, Refused, SlsSettings
from sinks.encoding.columns import decode_events, texts
from sinks.event_times import EventTime, event_time
from sinks.protocol import Delivery, Draft, Placement, Target
from sinks.spool import Chunk, Rejected, Spool, sift

_TIMEOUT_SECONDS = 60
_REQUEST_BYTES, _REQUEST_LOGS = 2 << 20, 4096
"""Within the lowest limits that the service has documented, which are 3 MB and 4,096 logs."""
_BAD_LOG_CODES = ("PostBodyInvalid", "InvalidTimestamp", "InvalidEncoding", "InvalidKey", "PostBodyTooLarge")
_TIME_OUT_OF_RANGE = 499
_OLDEST_SECONDS, _NEWEST_SECONDS = 7 * 86400, 15 * 60
"""How far from its own clock the service documents that a log's time may be."""

_Fields = dict[str, str | None]
_Header = tuple[tuple[str, str | None], ...]
"""The fields that belong to a log group as a whole: its topic, source and tags."""
_decode_plain = msgspec.json.Decoder(_Fields).decode_lines


class Sls(Target, frozen=True, kw_only=True):
    """At least once: the service has no way to recognise a request that is sent again."""

    connection: SlsSettings

    def check(self, placement: Placement) -> None:
        try:
            Logstore(self.connection, _TIMEOUT_SECONDS).shards()
        except Refused as refusal:
            # A login that may only write cannot list shards. This refusal shows that its keys are right.
            if "denied by sts or ram" not in str(refusal):
                raise

    def stage(self, delivery: Delivery) -> Draft:
        return Spool(delivery, _Writer(Logstore(self.connection, _TIMEOUT_SECONDS)).send)


class _Writer:
    def __init__(self, logstore: Logstore) -> None:
        self._logstore, self._new_group = logstore, message_classes().group
        self._logs: dict[int, tuple[EventTime, _Fields]] = {}
        """The time and contents of the current chunk's events, by their ordinals."""

    def send(self, spool: Spool) -> None:
        for chunk in spool.chunks(_REQUEST_BYTES):
            for header, events in self._grouped(spool, chunk).items():
                for start in range(0, len(events.lines), _REQUEST_LOGS):
                    self._write(spool, header, events.part(start, start + _REQUEST_LOGS))

    def _grouped(self, spool: Spool, chunk: Chunk) -> dict[_Header, Chunk]:
        """A request holds one log group, so events go together only if their topic, source and tags are equal."""
        groups: defaultdict[_Header, Chunk] = defaultdict(lambda: Chunk([], []))
        self._logs, now = {}, EventTime(int(spool.delivery.clock), None)
        for event, line, ordinal in zip(_as_text(b"".join(chunk.lines)), chunk.lines, chunk.ordinals, strict=True):
            try:
                at = event_time(event.pop(TIME, None), event.pop(NANOSECONDS, None)) or now
            except ValueError as error:
                spool.refuse(Chunk([line], [ordinal]), str(error))
                continue
            names = _header_names(tuple(event))
            header = tuple(zip(names, map(event.pop, names), strict=True)) if names else ()
            if None in event.values():
                event = {name: value for name, value in event.items() if value is not None}
            if not event:
                spool.refuse(
                    Chunk([line], [ordinal]), "an SLS log needs a field besides its time, topic, source and tags"
                )
                continue
            self._logs[ordinal], group = (at, event), groups[header]
            group.lines.append(line)
            group.ordinals.append(ordinal)
        return groups

    def _write(self, spool: Spool, header: _Header, events: Chunk) -> None:
        def put(some: Chunk) -> None:
            try:
                self._logstore.put(self._encode(header, some))
            except Refused as refusal:
                if refusal.code not in _BAD_LOG_CODES and refusal.status != 413:
                    raise
                reason = str(refusal).partition(": ")[2]
                # Halving alone would take two requests for each event of a file of old logs.
                timely = self._timely(spool, some, reason) if refusal.status == _TIME_OUT_OF_RANGE else some
                if len(timely.lines) == len(some.lines):
                    raise Rejected(reason) from None
                if timely.lines:
                    sift(timely, put, spool.refuse)

        sift(events, put, spool.refuse)

    def _timely(self, spool: Spool, events: Chunk, reason: str) -> Chunk:
        """Refuse the events whose time the service does not take, and return the others."""
        timely, now = Chunk([], []), time.time()
        for line, ordinal in zip(events.lines, events.ordinals, strict=True):
            if -_OLDEST_SECONDS <= self._logs[ordinal][0].seconds - now <= _NEWEST_SECONDS:
                timely.lines.append(line)
                timely.ordinals.append(ordinal)
            else:
                spool.refuse(Chunk([line], [ordinal]), reason)
        return timely

    def _encode(self, header: _Header, events: Chunk) -> bytes:
        parts = {name: value for name, value in header if value is not None}
        group: Any = self._new_group(topic=parts.pop(TOPIC, ""), source=parts.pop(SOURCE, ""))
        for name, value in parts.items():
            group.tags.add(key=name.removeprefix(TAG), value=value)
        add_log = group.logs.add
        for (seconds, nanoseconds), contents in map(self._logs.__getitem__, events.ordinals):
            add = add_log(time=seconds, time_ns=nanoseconds).contents.add
            for name, text in contents.items():
                add(key=name, value=text)
        encoded: bytes = group.SerializeToString()
        return encoded


@lru_cache(256)
def _header_names(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if name in (TOPIC, SOURCE) or name.startswith(TAG)]


def _as_text(lines: bytes) -> list[_Fields]:
    """The service stores only text, so other values are sent as their JSON."""
    try:
        return _decode_plain(lines)
    except ValueError:
        events = decode_events(lines)
        values = iter(texts([value for event in events for value in event.values()]))
        return [{name: next(values) for name in event} for event in events]

"""Turns events into Loki's entries: a time, a stream and a line."""

from collections.abc import Mapping
from hashlib import blake2b
from itertools import repeat
from typing import Any

from shardmill.core.events import encode_lines
from sinks.encoding.columns import NULL, decode_events, take, texts
from sinks.event_times import NANOSECONDS, SECOND, TIME, event_time
from sinks.loki.labels import values_of
from sinks.spool import Chunk, Spool

Stream = tuple[str | None, ...]
"""The values of the labels that come from fields, in the order of the settings."""
Entry = tuple[int, int, Stream, str]
"""Unix nanoseconds, the event's index in its chunk, its stream and its line. Entries sort by time."""

_MILLISECOND, _MICROSECOND = 1_000_000, 1000


def entries_of(spool: Spool, chunk: Chunk, fields: Mapping[str, str], limit: int) -> list[Entry]:
    """Return the entries in the order of their times. Refuse the events whose time cannot be read."""
    delivery, events = spool.delivery, decode_events(b"".join(chunk.lines))
    values = {field: texts(list(map(dict.get, events, repeat(field), repeat(NULL)))) for field in fields.values()}
    times = _times(spool, chunk, events)
    labels = []
    for name, field in fields.items():
        admitted = values_of(delivery.placement, delivery.target, name, limit).admit(values[field], delivery.clock)
        labels.append(list(map(admitted.__getitem__, values[field])))
        for event, value, label in zip(events, values[field], labels[-1], strict=True):
            if label and label == value:
                event.pop(field, None)
    streams = zip(*labels, strict=True) if labels else repeat(())
    lines = encode_lines(events).decode().split("\n")
    entries: Any = zip(times, range(len(events)), streams, lines, strict=False)
    return sorted(entry for entry in entries if entry[0] is not None) if None in times else sorted(entries)


def _times(spool: Spool, chunk: Chunk, events: list[Any]) -> list[int | None]:
    """Remove the events' times, and return them in nanoseconds.

    Loki keeps one of the entries that have the same time, stream and line. That drops the repeats of a retry, but it
    would also drop equal events of the same second. So the digits that an event's time does not give are filled with a
    number that differs between events, is the same in every attempt, and grows within a batch.
    """
    delivery = spool.delivery
    spread = int.from_bytes(blake2b(delivery.event_id_prefix.encode(), digest_size=8).digest()) % _MILLISECOND
    first = int(delivery.clock * 1000) * _MILLISECOND + spread
    written = zip(texts(take(events, TIME)), texts(take(events, NANOSECONDS)), strict=True)
    times: list[int | None] = []
    for number, (seconds, nanoseconds) in zip(delivery.event_numbers(chunk.ordinals), written, strict=True):
        try:
            time = event_time(seconds, nanoseconds)
        except ValueError as error:
            spool.refuse(chunk.part(len(times), len(times) + 1), str(error))
            times.append(None)
            continue
        if time is None:
            times.append(first + number)
        elif (part := time.nanoseconds) is None:
            times.append(time.seconds * SECOND + (first + number) % SECOND)
        else:
            precision = 1 if part % _MICROSECOND else _MICROSECOND if part % _MILLISECOND else _MILLISECOND
            times.append(time.seconds * SECOND + part + (first + number) % precision)
    return times

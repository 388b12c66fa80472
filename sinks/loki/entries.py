"""Turns events into Loki's entries: a time, a stream and a line."""

from collections.abc import Mapping
from hashlib import blake2b
from itertools import groupby, islice
from typing import NamedTuple

from shardmill.core.events import encode_lines
from sinks.encoding.columns import Column, decode_events, read_known, take, texts
from sinks.event_times import NANOSECONDS, SECOND, TIME, EventTime, event_time
from sinks.loki.labels import values_of
from sinks.spool import Chunk, Spool

Stream = tuple[str | None, ...]
"""The values of the labels that come from fields, in the order of the settings."""

_MILLISECOND, _MICROSECOND = 1_000_000, 1000


class Entries(NamedTuple):
    """The entries of a chunk's events, as parallel lists."""

    chunk: Chunk
    times: list[int]
    """In Unix nanoseconds."""
    streams: list[Stream]
    values: list[tuple[str, str]]
    """The time and the line, as a request has them."""

    def by_time(self) -> list[int]:
        """Return the indexes of the events that have not been refused, oldest first."""
        return sorted(range(len(self.times)), key=self.times.__getitem__)[self.times.count(-1) :]


def entries_of(spool: Spool, chunk: Chunk, fields: Mapping[str, str], limit: int) -> Entries:
    """Refuse the events whose time cannot be read."""
    data, delivery = b"".join(chunk.lines), spool.delivery
    columns = _columns(data, tuple(dict.fromkeys((TIME, NANOSECONDS, *fields.values()))))
    times, labels = _times(spool, chunk, columns[TIME], columns[NANOSECONDS]), []
    for name, field in fields.items():
        values = columns[field]
        replaced = values_of(delivery.placement, delivery.target, name, limit).admit(values, delivery.clock)
        labels.append(map(replaced.get, values, values) if replaced else iter(values))
    streams: list[Stream] = list(zip(*labels, strict=True)) if labels else [()] * len(times)
    written_times, lines = encode_lines(times).decode().split(), data[:-1].decode().split("\n")
    return Entries(chunk, times, streams, list(zip(written_times, lines, strict=True)))


def _columns(lines: bytes, names: tuple[str, ...]) -> dict[str, Column]:
    if (columns := read_known(lines, names, others=None)) is None:
        events = decode_events(lines)
        columns = [texts(take(events, name)) for name in names]
    return dict(zip(names, columns, strict=True))


def _times(spool: Spool, chunk: Chunk, seconds: Column, nanoseconds: Column) -> list[int]:
    """Return the events' times in nanoseconds, and -1 for those that are refused.

    Loki keeps one of the entries that have the same time, stream and line. That drops the repeats of a retry, but it
    would also drop equal events of the same second. So the digits that an event's time does not give are filled with a
    number that differs between events, is the same in every attempt, and grows within a batch.
    """
    delivery = spool.delivery
    spread = int.from_bytes(blake2b(delivery.event_id_prefix.encode(), digest_size=8).digest()) % _MILLISECOND
    first = int(delivery.clock * 1000) * _MILLISECOND + spread
    numbers, times = iter(delivery.event_numbers(chunk.ordinals)), list[int]()
    for written, equal in groupby(zip(seconds, nanoseconds, strict=True)):
        of_run = list(islice(numbers, len(list(equal))))
        try:
            start, precision = _start_and_precision(event_time(*written))
        except ValueError as error:
            for index in range(len(times), len(times) + len(of_run)):
                spool.refuse(chunk.part(index, index + 1), str(error))
            start, precision = -1, 1
        times += [start + (first + number) % precision for number in of_run]
    return times


def _start_and_precision(time: EventTime | None) -> tuple[int, int]:
    """An event without a time gives no digit, and so gets them all from the batch's clock."""
    if time is None:
        return 0, 2**63
    if (part := time.nanoseconds) is None:
        return time.seconds * SECOND, SECOND
    precision = 1 if part % _MICROSECOND else _MICROSECOND if part % _MILLISECOND else _MILLISECOND
    return time.seconds * SECOND + part, precision

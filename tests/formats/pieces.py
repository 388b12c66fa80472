"""Reads bytes as a job does, with the producer's cuts and the workers' slices, but without a ledger."""

import json

from shardmill.core.events import encode_lines, parse_event
from shardmill.formats.cutting import in_memory, slices
from shardmill.sources.byte_stream import next_extent, up_to
from workers.records import Records


def pieces_of(source, data, wanted, lengths=()):
    """`lengths` are those at which the producer sees the shard while it grows."""
    start, known = 0, None
    for length in [*sorted(lengths), None]:
        read = up_to(in_memory(data), length)
        while extent := next_extent(source, known, read, start, wanted, finished=length is None):
            first, start, layout, known = extent
            yield first, layout, data[first:start]


def decoded(source, layout, data):
    """The events of a slice, and its bad records."""
    form = source.record_format(layout)

    def strictly(good):
        lines = source.json_lines(form, good)
        try:
            return None if lines is None else list(map(parse_event, lines.splitlines()))
        except ValueError:
            return None

    records = Records.decode(form, data, strictly)
    events = records.decoded
    if isinstance(events, dict):
        events = [dict(zip(events, row, strict=True)) for row in zip(*events.values(), strict=True)]
    return [json.loads(line) for line in encode_lines(events).splitlines()], records


def read_all(source, data, wanted=1 << 20, size=1 << 20, lengths=()):
    """Return the events and the bad records, after checking that each record would give the same in a replay."""
    events, bad = [], []
    for _, layout, piece in pieces_of(source, data, wanted, lengths):
        form = source.record_format(layout)
        for _, part in slices(in_memory(piece), form, size):
            found, records = decoded(source, layout, part)
            assert [decoded(source, layout, raw)[0] for raw in records.locate(form, part)[1]] == [
                [one] for one in found
            ]
            events += found
            bad += [each.record for each in records.undecodable]
    return events, bad

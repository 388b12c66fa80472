"""Decodes one slice of records, selects those of the lane, reads their times and runs the rules. It does no I/O."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache, lru_cache, partial
from itertools import compress, count
from operator import attrgetter, not_
from typing import cast

import msgspec
from msgspec.structs import replace

from shardmill.batch import Batch, Claim, Layout, Piece, is_replacement
from shardmill.core.dead_letters import DeadLetter, Stage
from shardmill.core.events import Event
from shardmill.core.record_time import RecordTime, TimeColumn, TimeReader
from shardmill.core.times.zones import ClockChange
from shardmill.formats.lines import BadRecord, Text
from shardmill.rules import Context, Outcome, Program
from shardmill.rules.optimize.json_shapes import Structs
from shardmill.rules.runtime.outcome import CLOCK_WARNINGS
from shardmill.sources.protocol import Source
from shardmill.sources.time_index import ANY_TIME, NO_TIME
from workers.records import Failed, Records

SLICE_BYTES = 128 << 10
"""A slice is small enough for its objects to stay in the processor's cache."""
_HOST, _PATH, _TIME = "__source__", "__tag__:__path__", "__time__"


class Transformed(msgspec.Struct):
    outcome: Outcome
    ingest: int
    letters: list[DeadLetter] = msgspec.field(default_factory=list)
    scanned: int = 0
    """How many records were read, including those that belong to other lanes."""
    already_taken: int = 0
    """How many records were skipped because another lane had delivered them."""
    times: tuple[int, int] = ANY_TIME
    """The earliest and latest time of all the records that were read."""
    offsets: dict[str, list[int]] = msgspec.field(default_factory=dict)
    """For each located target, where in the piece the record of each of its events begins."""


class Transform:
    def __init__(
        self,
        source: Source,
        program: Program,
        batch: Batch,
        traced: Collection[str] = (),
        located: Collection[str] = (),
    ) -> None:
        """The events of the `traced` targets are labelled with the times of their records, and those of the `located`
        ones get the offsets of their records.
        """
        self._located = located
        self._source, self._program, self._batch, self._traced = source, program, batch, traced
        self.record_format = cache(self._record_format)
        self._time_reader = lru_cache(16)(TimeReader)
        self._times_seen = ANY_TIME
        self._added = frozenset([_HOST, _PATH] * source.origin + [_TIME] * (source.time is not None))

    def run(self, piece: Piece, offset: int, data: bytes, context: Context) -> Transformed:
        """`data` is whole records, and begins `offset` bytes into the piece."""
        form = self.record_format(piece.layout)
        year = (self._source.time and self._source.time.year) or None
        self._times_seen = ANY_TIME
        records = Records.decode(form, data, partial(self._decode_json_lines, piece, form))
        bad = self._leave_out_undecodable(records, piece, data)
        taken = self._select(records, piece)
        times, doubtful = self._set_times(records, piece, self._source.time) if self._source.time else ([], [])
        starts = records.locate(form, data)[0] if self._located else []
        labels = [str(offset + starts[place]) for place in records.places] if self._located else times
        context = Context(
            context.clock,
            context.batch,
            context.first_record,
            piece.modified,
            year,
            labels=labels,
            labelled=(*self._traced, *self._located),
        )
        origin = {_HOST: self._batch.hostname, _PATH: piece.name} if self._source.origin else {}
        for name, value in (*self._source.shard_fields(piece.name).items(), *origin.items()):
            records.set_column(name, [value] * len(records.places), overwrite=False)
        outcome = records.run(self._program, context)
        offsets_of = {name: list(map(int, outcome.labels.pop(name, ()))) for name in self._located}
        if self._located and self._traced:
            time_of = dict(zip(labels, times, strict=True)).__getitem__
            outcome.labels = {name: list(map(time_of, outcome.labels.get(name, ()))) for name in self._traced}
        for change, text in doubtful:
            outcome.warn(CLOCK_WARNINGS[change], None, text)
        ingest = len(records.places) + len(records.failed) + len(bad)
        records.fail_in_rules(outcome.failures)
        letters = [letter_for(piece, offset + at, record, "decode", reason) for at, record, reason in bad]
        if records.failed:
            offsets, raw = records.locate(form, data)
            for place, stage, reason, line in records.failed:
                letters.append(letter_for(piece, offset + offsets[place], raw[place], stage, reason, line))
            letters.sort(key=attrgetter("offset"))
        scanned = records.count + len(records.undecodable)
        return Transformed(outcome, ingest, letters, scanned, taken, self._times_seen, offsets_of)

    def _decode_json_lines(self, piece: Piece, form: Text, data: bytes) -> Structs | list[Event] | None:
        lines = None if piece.layout.bare_returns else self._source.json_lines(form, data)
        if lines is not None and _is_utf8(lines):
            return self._program.decode_json_lines(lines, self._added)
        return None

    def _leave_out_undecodable(self, records: Records, piece: Piece, data: bytes) -> list[BadRecord]:
        """Remove the records that an earlier lane could not decode, as it has already made dead letters of them.

        Return the undecodable records that are left.
        """
        known: set[int] = set()
        for encoding in {claim.encoding or self._source.encoding for claim in piece.covered}:
            as_it_read = records
            if encoding != self._source.encoding:
                as_it_read = Records.decode(replace(self._source, encoding=encoding).record_format(piece.layout), data)
            known.update(bad.offset for bad in as_it_read.undecodable)
        if known:
            offsets, _ = records.locate(self.record_format(piece.layout), data)
            records.keep([offset not in known for offset in offsets])
        return [bad for bad in records.undecodable if bad.offset not in known]

    def _select(self, records: Records, piece: Piece) -> int:
        """Keep only the records that this lane delivers. Return how many were removed because another lane had them."""
        taken, covered = 0, piece.covered
        if (claim := self._batch.claim).window and claim.time:
            times = self._times(records, piece, claim.time)
            self._times_seen = _earliest_and_latest(times)
            records.keep(_within(claim.window, times))
        if is_replacement(self._batch.lane):
            claims = [self._claimed(records, piece, claim) for claim in covered]
            records.keep(list(map(any, zip(*claims, strict=True))))
        elif covered and not self._batch.again:
            before = self._count_timed(records, piece)
            for claim in covered:
                records.keep([not claimed for claimed in self._claimed(records, piece, claim)])
            taken = before - self._count_timed(records, piece)
        return taken

    def _set_times(
        self, records: Records, piece: Piece, settings: RecordTime
    ) -> tuple[list[str], list[tuple[ClockChange, str]]]:
        """Set `__time__`. Return its values, and the local times that a change of the clocks makes doubtful."""
        reader = self._reader_for(piece, settings)
        values = records.joined(reader.fields)
        times = reader.read_column(values)
        if not (piece.covered or self._batch.claim.window):  # Otherwise some records have been left out by now.
            self._times_seen = _earliest_and_latest(times.distinct)
        column = times.texts
        if None in times.distinct:
            if not (piece.covered and self._batch.again):
                self._fail_untimed(records, reader, values, times)
            records.keep(column)
            column = list(filter(None, column))
        records.set_column(_TIME, column, overwrite=True)
        return column, reader.clock_changes(values)

    def _fail_untimed(self, records: Records, reader: TimeReader, values: Sequence[str], times: TimeColumn) -> None:
        names = " ".join(reader.fields)
        for index in compress(count(), map(not_, times.texts)):
            cause = reader.why_unreadable(values[index])
            ending = f": {cause}" if cause else "" if values[index] else ", which is missing or empty"
            records.failed.append(Failed(records.places[index], "time", f"no readable time in '{names}'{ending}"))

    def _count_timed(self, records: Records, piece: Piece) -> int:
        untimed = self._times(records, piece, self._source.time).count(None) if self._source.time else 0
        return len(records.places) - untimed

    def _claimed(self, records: Records, piece: Piece, claim: Claim) -> list[bool]:
        if not claim.window or not claim.time:
            return [True] * len(records.places)
        return _within(claim.window, self._times(records, piece, claim.time))

    def _times(self, records: Records, piece: Piece, settings: RecordTime) -> list[int | None]:
        reader = self._reader_for(piece, settings)
        return reader.read(records.joined(reader.fields))

    def _reader_for(self, piece: Piece, settings: RecordTime) -> TimeReader:
        return self._time_reader(settings, piece.modified or self._batch.clock)

    def _record_format(self, layout: Layout) -> Text:
        return self._source.record_format(layout)


def letter_for(
    piece: Piece, offset: int, record: bytes, stage: Stage, reason: str, line: int | None = None
) -> DeadLetter:
    place = (piece.shard, piece.name, piece.start + offset)
    return DeadLetter(
        *place, stage, reason, record, piece.layout, line, piece.oversize, piece.target, piece.modified, piece.time
    )


def _within(window: tuple[float, float], times: Sequence[int | None]) -> list[bool]:
    start, end = window
    return [time is None or start <= time < end for time in times]


def _earliest_and_latest(times: Iterable[int | None]) -> tuple[int, int]:
    known = set(times) - {None}
    return (min(cast(set[int], known)), max(cast(set[int], known))) if known else NO_TIME


def _is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False

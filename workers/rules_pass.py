"""Runs the rules over a batch, slice by slice. A record that exceeds its time budget fails alone."""

import gc
from collections.abc import Callable, Collection, Iterator
from contextlib import nullcontext

from msgspec.structs import replace

from shardmill.batch import MAX_RECORD_BYTES, Piece
from shardmill.core.cpu_budget import CpuTimeout, cpu_budget
from shardmill.core.dead_letters import DeadLetter
from shardmill.core.events import parse_event
from shardmill.ledger.attempt import Verdict
from shardmill.rules import Context, Outcome
from shardmill.sources.message_format import Framed
from workers.input.reader import BatchInput, BatchReader, Slice
from workers.record_limits import TOO_LONG, seconds_for, too_slow
from workers.transform import Transform, Transformed, letter_for


class RulesPass:
    def __init__(
        self,
        work: BatchInput,
        verdict: Verdict,
        *,
        is_agreed: bool,
        traced: Collection[str] = (),
        located: Collection[str] = (),
    ) -> None:
        """If the ledger has already agreed on the verdict, exactly its records fail and no time budget applies.
        Otherwise records that time out are added to it.
        """
        self._work, self.verdict, self._is_agreed = work, dict(verdict), is_agreed
        self._transform = Transform(work.source, work.program, work.batch, traced, located)
        self.reader = BatchReader(work, self._transform.record_format)
        self._failing = [(int(index), int(offset)) for index, offset in (each.split(":") for each in verdict)]
        self._records_run = 0
        self._vanished = {index: each.records for index, each in work.agreed.items() if work.has_vanished(index)}
        """How many records each vanished piece had. The records after it must keep their ordinals."""

    def run(self, take: Callable[[Slice, Transformed], None]) -> None:
        for span in self.reader.slices():
            # Nearly all objects of a slice live until its end, so collecting garbage during it would be wasted work.
            gc.disable()
            try:
                for result in self.results(span):
                    if span.framed:
                        result.letters = [_as_message(letter, span.piece, span.framed) for letter in result.letters]
                    self.reader.note_dead_letters(sum(len(letter.record) for letter in result.letters))
                    take(span, result)
                    del result
            finally:
                gc.enable()

    def records(self, span: Slice) -> Iterator[Slice]:
        for offset, record in self._transform.record_format(span.piece.layout).records(span.data):
            yield Slice(span.index, span.piece, span.offset + offset, record)

    def run_record(self, record: Slice) -> Transformed:
        if record.position not in self.verdict:
            try:
                return self._run_within_budget(record)
            except CpuTimeout:
                self.verdict[record.position] = too_slow(self._work.event_budget)
        letter = letter_for(record.piece, record.offset, record.data, "rules", self.verdict[record.position])
        return Transformed(Outcome(), 1, [letter])

    def results(self, span: Slice) -> Iterator[Transformed]:
        if span.piece.oversize:
            if not span.piece.covered:
                yield Transformed(Outcome(), 1, [letter_for(span.piece, 0, b"", "size", TOO_LONG)])
            return
        if span.piece.target:
            yield self._redeliver(span)
            return
        if span.framed and len(span.data) > MAX_RECORD_BYTES < len(span.framed.message_at(span.offset)[1]) - 1:
            if not span.piece.covered:
                yield Transformed(Outcome(), 1, [letter_for(span.piece, span.offset, b"", "size", TOO_LONG)])
            return
        offsets = range(span.offset, span.offset + len(span.data))
        if not any(index == span.index and offset in offsets for index, offset in self._failing):
            try:
                result = self._run_within_budget(span)
            except CpuTimeout:
                yield from self._after_timeout(span)
            else:
                yield result
            return
        yield from map(self.run_record, self.records(span))

    def _after_timeout(self, span: Slice) -> list[Transformed]:
        """Run a slice that timed out again, record by record, to find those that are too slow.

        If none is, the slice is run once more as a whole. Other attempts will run it whole too, and their output must
        be the same bytes.
        """
        records_run, known_faults = self._records_run, len(self.verdict)
        results = list(map(self.run_record, self.records(span)))
        if len(self.verdict) > known_faults:
            return results
        self._records_run = records_run
        result = self._run(span)
        self._records_run += result.outcome.records
        return [result]

    def _redeliver(self, span: Slice) -> Transformed:
        if span.piece.target in self._work.targets:
            outcome = Outcome({span.piece.target: [parse_event(span.data)]})
            if span.piece.time is not None:
                outcome.labels[span.piece.target] = [str(span.piece.time)]
            return Transformed(outcome, 1)
        reason = f"the job no longer has the target '{span.piece.target}'; add a target of that name to replay it"
        return Transformed(Outcome(), 1, [letter_for(span.piece, 0, span.data, "deliver", reason)])

    def _run_within_budget(self, span: Slice) -> Transformed:
        with nullcontext() if self._is_agreed else cpu_budget(seconds_for(span.data, self._work.event_budget)):
            result = self._run(span)
        self._records_run += result.outcome.records
        return result

    def _run(self, span: Slice) -> Transformed:
        vanished = sum(records for index, records in self._vanished.items() if index < span.index)
        context = Context(self._work.batch.clock, self._work.id, self._records_run + vanished)
        return self._transform.run(span.piece, span.offset, span.data, context)


def _as_message(letter: DeadLetter, piece: Piece, framed: Framed) -> DeadLetter:
    position, record, layout = framed.message_at(letter.offset - piece.start)
    name = framed.name_at(letter.offset - piece.start) or letter.name
    return replace(letter, name=name, offset=position, record=record, layout=layout)

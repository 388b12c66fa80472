"""What the rules do to each record, as data that `msgspec.json` can encode.

The CPU time limits use signals, so a preview must run in the main thread of its process.
"""

import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Literal

import msgspec

from shardmill.authoring.inputs import Input, Record, replayed_records
from shardmill.authoring.regex_diagnosis import Mismatch, find_mismatch
from shardmill.batch import LIVE, Batch, Piece
from shardmill.core.cpu_budget import CpuTimeout, cpu_budget
from shardmill.core.dead_letters import DeadLetter, Stage
from shardmill.core.events import Event, parse_event, text_of
from shardmill.errors import suggestion
from shardmill.rules import Context, Outcome, Program
from shardmill.rules.runtime.outcome import WARNING_MESSAGES, WarningName
from shardmill.rules.tracing import FieldProbe, MissDetail, WatchedProgram, interrupted_site
from shardmill.sources.protocol import Source
from workers.record_limits import TOO_LONG, seconds_for, too_slow
from workers.transform import Transform

_DIAGNOSIS_SECONDS = 1
_SMALL_GROUP = 16


class OutputEvent(msgspec.Struct, frozen=True):
    """An event as a target would get it, and how its fields differ from the input when both are read as text."""

    target: str
    event: Event
    added: dict[str, str]
    changed: dict[str, tuple[str, str]]
    removed: dict[str, str]


class RecordWarning(msgspec.Struct, frozen=True):
    """A miss (an extraction that matched nothing), or a delivered value that may not be what the user meant."""

    name: Literal["miss", "missing_field"] | WarningName
    line: int | None
    """None for a warning about the source, or about renaming or removing a field."""
    function: str | None
    """The function that missed."""
    message: str
    text: str
    """The text that was not matched, the cause of a data error in SPL, or the sample of another warning."""
    mismatch: Mismatch | None = None

    def describe(self, script: str) -> str:
        message = self.message if self.name == "miss" else f"({self.name}) {self.message}"
        return f"{script}:{self.line}: {message}" if self.line else message


class RecordFailure(msgspec.Struct, frozen=True):
    stage: Stage
    line: int | None
    reason: str

    def describe(self, script: str) -> str:
        return f"{script}:{self.line}: {self.reason}" if self.line else self.reason


class RecordPreview(msgspec.Struct, frozen=True):
    number: int
    """Counts from 1."""
    shard: str
    event: Event
    """The event as the rules got it. For a record that cannot be decoded, its text is in `message`."""
    outputs: list[OutputEvent]
    dropped: int
    warnings: list[RecordWarning]
    error: RecordFailure | None


@dataclass(frozen=True)
class Previewer:
    program: Program
    source: Source
    event_budget: float = 1
    clock: float = field(default_factory=time.time)
    hostname: str = field(default_factory=socket.gethostname)
    diagnose_misses: bool = True
    """Whether to find, for each miss, the point at which the pattern stops matching."""
    finds_missing_fields: bool = False
    """Whether to warn of a step that names a field which no record so far has had. A run passes over it silently."""

    def of_text(self, text: str, limit: int | None = None) -> list[RecordPreview]:
        """Preview records that were typed or pasted. The source's `encoding` does not apply to them."""
        source = msgspec.structs.replace(self.source, encoding="utf-8")
        return list(islice(self._previews(Input.of_text(text).records(source), source), limit))

    def of_records(self, records: Iterable[Record]) -> Iterator[RecordPreview]:
        return self._previews(records, self.source)

    def of_letter(self, letter: DeadLetter, piece: Piece) -> Iterator[RecordPreview]:
        """Preview the replay of a dead letter. `piece` gives it the layout of the shard that it came from."""
        if not letter.target:
            return self.of_records(replayed_records(self.source, piece, letter.record))
        cause = f"'{letter.target}' refused this event, and a replay sends it again without running the script"
        error = RecordFailure("deliver", None, f"{cause}: {letter.reason}")
        return iter([RecordPreview(1, letter.name, parse_event(letter.record), [], 0, [], error)])

    def in_bulk(self, records: Iterable[Record]) -> Iterator[Outcome | RecordPreview]:
        """A faster form of `of_records`, which yields one outcome for many records if none of them failed or missed.

        Otherwise they are run again in smaller groups. A small group is run record by record, for a preview of each.
        """
        transform, watched, first = self._transform(self.source, self.program), WatchedProgram(self.program), 0

        def results(group: list[Record], first: int) -> Iterator[Outcome | RecordPreview]:
            whole = Record(group[0].piece, group[0].offset, b"".join(record.data for record in group))
            outcome, error = self._run(transform, whole, Context(self.clock, "preview", first))
            if not (error or outcome.misses or outcome.records != len(group)):
                yield outcome
            elif len(group) <= _SMALL_GROUP:
                yield from self._previews(group, self.source, watched, first)
            else:
                size = max(_SMALL_GROUP, len(group) // _SMALL_GROUP)
                for start in range(0, len(group), size):
                    yield from results(group[start : start + size], first + start)

        for _, grouped in groupby(records, lambda record: record.piece):
            yield from results(group := list(grouped), first)
            first += len(group)

    def _transform(self, source: Source, program: Program) -> Transform:
        return Transform(source, program, Batch(LIVE, self.clock, [], self.hostname))

    def _previews(
        self, records: Iterable[Record], source: Source, watched: WatchedProgram | None = None, first: int = 0
    ) -> Iterator[RecordPreview]:
        watched = watched or WatchedProgram(self.program)
        transform = self._transform(source, watched)
        probe = FieldProbe(self.program) if self.finds_missing_fields else None
        for index, record in enumerate(records, first):
            watched.forget()
            outcome, error = self._run(transform, record, Context(self.clock, "preview", index))
            event = _as_read(transform, record) if watched.entered is None else watched.entered
            outputs = [_output(target, event, each) for target, sent in outcome.targets.items() for each in sent]
            # After a split, many events may miss in the same call. Keep only the first miss of each call.
            missed = {each.site: each for each in reversed(watched.missed)}
            warnings = [self._warning(missed[site]) for site in sorted(missed, key=lambda site: site[1:])]
            if probe and watched.entered is not None:
                warnings += self._missing_fields(probe, watched.entered)
            warnings += value_warnings(outcome)
            yield RecordPreview(index + 1, record.piece.name, event, outputs, outcome.dropped, warnings, error)

    def _run(self, transform: Transform, record: Record, context: Context) -> tuple[Outcome, RecordFailure | None]:
        if record.piece.oversize:
            return Outcome(), RecordFailure("size", None, TOO_LONG)
        try:
            with cpu_budget(seconds_for(record.data, self.event_budget)):
                result = transform.run(record.piece, record.offset, record.data, context)
        except CpuTimeout as error:
            site = interrupted_site(error)
            return Outcome(), RecordFailure("rules", site and site.line, too_slow(self.event_budget))
        return result.outcome, next(
            (RecordFailure(each.stage, each.line, each.reason) for each in result.letters), None
        )

    def _missing_fields(self, probe: FieldProbe, event: Event) -> Iterator[RecordWarning]:
        missing = []
        with suppress(CpuTimeout), cpu_budget(self.event_budget):
            missing = probe.missing_in(event, Context(self.clock, "preview", 0))
        for site, name, fields in missing:
            line, function = (site.line, site.function) if site else (None, None)
            purpose = "" if site else " to rename, keep or drop"
            message = f"there is no field '{name}'{purpose}{suggestion(name, fields)}"
            yield RecordWarning("missing_field", line, function, message, f"fields: {', '.join(fields)}")

    def _warning(self, missed: MissDetail) -> RecordWarning:
        mismatch = None
        if self.diagnose_misses and missed.pattern:
            with suppress(CpuTimeout), cpu_budget(_DIAGNOSIS_SECONDS):
                mismatch = find_mismatch(missed.pattern, missed.text)
        return RecordWarning("miss", missed.site.line, missed.site.function, missed.message, missed.text, mismatch)


def value_warnings(outcome: Outcome) -> dict[RecordWarning, int]:
    """The warnings of an outcome, apart from its misses, each with the number of events that it applies to."""
    return {
        RecordWarning(name, line, None, WARNING_MESSAGES[name], found.sample): found.count
        for (name, line), found in outcome.warnings.items()
    }


def _as_read(transform: Transform, record: Record) -> Event:
    """The event to show for a record that failed before it reached the rules."""
    form = transform.record_format(record.piece.layout)
    try:
        decoded = form.decode(record.data)
        return {name: column[0] for name, column in decoded.items()} if isinstance(decoded, dict) else decoded[0]
    except (ValueError, IndexError):
        return {"message": record.data.decode(form.encoding, "backslashreplace").rstrip("\r\n")}


def field_texts(event: Event) -> dict[str, str]:
    return {name: text_of(value) for name, value in event.items()}


def _output(target: str, entered: Event, sent: object) -> OutputEvent:
    event = parse_event(msgspec.json.encode(sent))
    before, after = field_texts(entered), field_texts(event)
    return OutputEvent(
        target,
        event,
        added={name: text for name, text in after.items() if name not in before},
        changed={name: (before[name], text) for name, text in after.items() if before.get(name, text) != text},
        removed={name: text for name, text in before.items() if name not in after},
    )

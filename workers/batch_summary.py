"""Adds up the results of a batch's slices into the report and the dead letters of its commit."""

import time
from collections import Counter, defaultdict

from msgspec.structs import replace

from shardmill.batch import LIVE, Piece, PieceResult
from shardmill.core.dead_letters import DeadLetter, DeadLetterBatch, DeadLetterChunker, Stage
from shardmill.ledger.attempt import Commit, CommittedResults, Done, PieceResults
from shardmill.ledger.metrics import SAMPLE_CHARACTERS, Action, Incident, Report
from shardmill.rules.runtime.outcome import WARNING_MESSAGES
from shardmill.sources.message_format import Framed
from workers.input.reader import BatchInput, Slice
from workers.time_ranges import TimeRanges
from workers.transform import Transformed

_INCIDENTS_PER_BATCH = 10
_KEPT_SLICE_BYTES = 1 << 20
_ACTIONS: dict[Stage, Action] = {"rules": "transform", "deliver": "deliver"}


class BatchSummary:
    def __init__(self, work: BatchInput) -> None:
        self._work, self._batch = work, work.batch
        self._time_ranges = TimeRanges(work)
        self.events: dict[int, Counter[str]] = defaultdict(Counter)
        """By the index of the piece, how many events it gave to each target."""
        self.records: Counter[int] = Counter()
        """By the index of the piece, how many records the rules ran on."""
        self._report = Report()
        self.counts = self._report.counts
        self.first_slice: Slice | None = None
        self.first_letter: DeadLetter | None = None
        self._chunker = DeadLetterChunker(work.id)
        self._incidents: dict[tuple[str, int | None], tuple[Incident, int]] = {}
        self._arrivals: dict[float, int] = {}
        self._ingest: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        """Both are by the name of the shard."""
        self._counted_block: Framed | None = None

    @property
    def dead_letter_bytes(self) -> int:
        return self._chunker.packed_bytes

    def add(self, span: Slice, result: Transformed) -> None:
        piece, counts, outcome = span.piece, self.counts, result.outcome
        if not self.first_slice and len(span.data) <= _KEPT_SLICE_BYTES:
            self.first_slice = span
        self._time_ranges.add(span, result.times)
        counts["ingest"] += result.ingest
        counts["dropped"] += outcome.dropped
        counts["scanned"] += result.scanned
        counts["already_taken"] += result.already_taken
        self._arrivals[piece.arrived] = self._arrivals.get(piece.arrived, 0) + result.ingest
        self._count_by_shard(span, result)
        self.records[span.index] += outcome.records
        for target, events in outcome.targets.items():
            self.events[span.index][target] += len(events)
            counts["deliver"] += len(events)
            counts[f"target:{target}"] += len(events)
        for line, miss in outcome.misses.items():
            counts[f"miss:{line}:{miss.function}"] += miss.count
            incident = Incident(0, "WARNING", "transform", miss.message, line=line, sample=miss.sample)
            self._note("miss", incident, miss.count)
        for (name, at_line), found in outcome.warnings.items():
            counts[f"warning:{name}"] += found.count
            action: Action = "transform" if at_line else "ingest"
            sample = found.sample[:SAMPLE_CHARACTERS]
            incident = Incident(0, "WARNING", action, WARNING_MESSAGES[name], line=at_line, sample=sample)
            self._note(name, incident, found.count)
        for letter in result.letters:
            self.first_letter = self.first_letter or letter
            self._count_failures(letter, 1)
            self._chunker.add(letter)

    def _count_by_shard(self, span: Slice, result: Transformed) -> None:
        self._failed.update(letter.name for letter in result.letters)
        if not (span.framed and span.framed.names):
            self._ingest[span.piece.name] += result.ingest
        elif span.framed is not self._counted_block:
            self._counted_block = span.framed
            self._ingest.update(span.framed.names)

    def finish(self, done: Done, results: PieceResults, seconds: float) -> Commit:
        chunks = self._chunker.chunks()
        for target, written in done.items():
            self.counts[f"target_bytes:{target}"] += written.size
            for chunk in written.refused:
                self.counts.subtract({"deliver": chunk.count, f"target:{target}": chunk.count})
                self.counts["refused"] += chunk.count
                self._count_failures(chunk.letters()[0], chunk.count)
                chunks = [*chunks, chunk]
        bytes_written = sum(written.size for written in done.values())
        now, report = time.time(), self._report
        measured = {} if self._work.source.revises else results  # A rollup has read its events, and not its rows.
        sizes = [measured.get(index, each).size for index, each in enumerate(self._batch.pieces)]
        report.counts.update(
            batches=1, bytes_read=sum(sizes), bytes_written=bytes_written, busy_ms=round(seconds * 1000)
        )
        report.add_latency("system", now - self._batch.clock, self.counts["ingest"])
        for arrived, records in self._arrivals.items():
            report.add_latency("total", now - arrived, records)
            report.add_peak("freshness", (self._batch.clock - arrived) * 1000)
        for piece, size in zip(self._batch.pieces, sizes, strict=True):
            ingest, failed = self._ingest.pop(piece.name, 0), self._failed.pop(piece.name, 0)
            report.add_shard(piece.name, lag=now - piece.arrived, ingest=ingest, failed=failed, size=size)
        for name, ingest in self._ingest.items():
            report.add_shard(name, lag=now - min(self._arrivals), ingest=ingest, failed=self._failed[name])
        report.incidents = [replace(incident, time=now, count=count) for incident, count in self._incidents.values()]
        self._count_lost_messages(results)
        news = [result for index, result in results.items() if _is_news(self._batch.pieces[index], result)]
        for_producer = CommittedResults(self._batch.lane, news) if news else None
        return Commit(
            report, DeadLetterBatch(chunks, self._batch.replaces), for_producer, self._time_ranges.finish(results)
        )

    def _count_lost_messages(self, results: PieceResults) -> None:
        """Only the live job reports losses. What a backfill finds missing, the live job will find missing too."""
        for index, result in results.items() if self._batch.lane == LIVE else ():
            if lost := result.lost_messages:
                piece = self._batch.pieces[index]
                self._report.add_message_loss(piece.name, lost, max(1, piece.size * lost // (lost + result.messages)))

    def _count_failures(self, letter: DeadLetter, count: int) -> None:
        self.counts["failed"] += count
        if letter.stage != "rules":
            self.counts["unsupported"] += count
        sample = letter.sample(SAMPLE_CHARACTERS)
        action = _ACTIONS.get(letter.stage, "ingest")
        self._note(letter.stage, Incident(0, "ERROR", action, letter.reason, line=letter.line, sample=sample), count)

    def _note(self, kind: str, incident: Incident, count: int) -> None:
        key = (kind, incident.line)
        if key in self._incidents or len(self._incidents) < _INCIDENTS_PER_BATCH:
            first, so_far = self._incidents.get(key, (incident, 0))
            self._incidents[key] = first, so_far + count


def _is_news(piece: Piece, result: PieceResult) -> bool:
    """Whether the producer needs the result: to move its cursor, to tell of a loss, or to correct its estimates."""
    return bool(piece.estimate or result.lost_messages) or not piece.size / 2 <= result.size <= piece.size * 2

"""Cuts a source's shards into batches, for the live job or a backfill."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from producer.arrivals import Arrivals
from producer.coverage import overlap
from producer.planning import Backlog
from shardmill.batch import LIVE, Batch, Payload, Piece, Shard
from shardmill.errors import Unavailable
from shardmill.job.variables import hide_passwords
from shardmill.ledger.lane import Lane
from shardmill.ledger.metrics import Incident, Report
from shardmill.ledger.views import OpenBatch, View, checkpoints
from shardmill.sources.protocol import Acknowledging, Cut, Damaged, Reader, Survey

MAX_PIECES = 1000
_SHARDS_IN_TURN = 8
"""Large shards that are read side by side. Each may hold an open archive."""
_CUTTING_SECONDS = 2
"""Many small shards of a distant store must not keep the producer from its lease."""
_REMEMBER_SECONDS = 30 * 86400
_REMEMBERED_SHARDS = 10_000


@dataclass(frozen=True)
class Intake:
    follow: bool
    max_wait: float
    ordered: bool
    start_at_end: bool
    again: bool = False


class SourcePlanner:
    def __init__(self, lane: Lane, reader: Reader, intake: Intake, say: Callable[[str], None]) -> None:
        self._lane, self._reader, self._intake, self._say = lane, reader, intake, say
        self.backlog = Backlog()
        self._waiting: dict[str, float] = {}
        """Shards with bytes to plan, and since when."""
        self._arrivals = Arrivals()
        self._by_reference = not intake.follow  # A followed file may be gone by the time a worker looks.
        self._needs_thorough_look = True
        self._stopped = False
        self._turn = 0
        self._begun = False
        self._retry_at = 0.0
        self._failed_shard = ""
        self._acknowledge = reader.acknowledge if isinstance(reader, Acknowledging) and lane.name == LIVE else None

    def look(self, view: View) -> None:
        if self._acknowledge:
            self._acknowledge(checkpoints(self._lane.shards.values(), self._lane.batches(view.batches)))
        if self._stopped or time.monotonic() < self._retry_at:
            return
        self._begun = view.begun
        with self._holding_on_outage():
            self._survey(skip_existing=self._intake.start_at_end and not view.begun, is_first=not view.begun)
            if self.backlog.outage and self._failed_shard not in self._waiting:
                self.backlog.outage = ""
                self._say("the source can be read again")
        self._measure_backlog()

    def plan(self, view: View, size: int) -> OpenBatch | None:
        if self._stopped or self._needs_thorough_look or not self._is_due(size):
            return None
        pieces: list[Piece] = []
        payload: Payload = {}
        shards: list[Shard] = []
        deadline = time.monotonic() + _CUTTING_SECONDS
        for id in self._candidates(size):
            cut, taken, left = self._cut(self._lane.shards[id], size), 0, 0
            if time.monotonic() < self._retry_at:
                break
            if cut:
                shards.append(cut.shard)
                taken, left = cut.piece.size, self._reader.unread(cut.shard, cut.piece.end)
            if cut and taken:
                if cut.data is not None:
                    payload[len(pieces)] = cut.data
                pieces.append(cut.piece)
            rest_arrived = self._arrivals.take(id, taken, time.time())
            if taken + left <= size:
                self._waiting[id] = time.time()  # What is left, if anything, is an unfinished record.
            elif taken and self._intake.follow:
                self._waiting[id] = rest_arrived
            if taken + left >= size or len(pieces) == MAX_PIECES or time.monotonic() > deadline:
                break
            size -= taken
        lane, opened = self._lane, None
        if pieces:
            batch = Batch(lane.name, time.time(), pieces, socket.gethostname(), lane.claim, self._intake.again)
            opened = lane.open(batch, payload, shards)
        elif shards:
            lane.record(shards)
        self._measure_backlog()
        return opened

    def recover(self, batch: Batch, payload: Payload) -> Report | None:
        if time.monotonic() >= self._retry_at:
            with self._holding_on_outage():
                return self._recover(batch, payload)
        return None

    def stop(self) -> None:
        self._stopped = not self._reader.stop()

    def is_exhausted(self) -> bool:
        return self._stopped or (self._reader.ended() and not self._waiting and not self._needs_thorough_look)

    def reset(self) -> None:
        self._needs_thorough_look = True

    @contextmanager
    def _holding_on_outage(self, shard: str = "") -> Iterator[None]:
        """The producer goes on sending open batches, and spends at most half its time on a store that is silent."""
        began = time.monotonic()
        try:
            yield
        except Unavailable as error:
            self._retry_at = time.monotonic() + max(1, time.monotonic() - began)
            self._needs_thorough_look, self._failed_shard = True, shard
            if shard:  # The others go first, in case only this one is refused.
                self._waiting[shard] = self._waiting.pop(shard)
            outage = hide_passwords(str(error))
            if outage.partition(":")[0] != self.backlog.outage.partition(":")[0]:
                self.backlog.outage = outage
                if self._begun:  # Any record would count as the first look, by which `start: end` goes.
                    self._lane.record([], Report(incidents=[Incident(time.time(), "ERROR", "ingest", outage)]))
        else:
            if shard == self._failed_shard:
                self._failed_shard = ""

    def _recover(self, batch: Batch, payload: Payload) -> Report | None:
        self._by_reference = False
        missing = [index for index, piece in enumerate(batch.pieces) if piece.reference and index not in payload]
        for _ in range(2):
            for index in missing:
                shard = self._lane.shards.get(batch.pieces[index].shard)
                if shard and (data := self._reader.fetch(shard, batch.pieces[index])) is not None:
                    payload[index] = data
            if not (missing := [index for index in missing if index not in payload]):
                break
            self._needs_thorough_look = True
            self._survey()
        names = tuple(f"{batch.pieces[index].name}:" for index in missing)
        if self._needs_thorough_look or any(problem.startswith(names) for problem in self.backlog.problems):
            return None  # The file is still there, though unreadable for now.
        report = Report()
        for index in missing:
            piece, payload[index] = batch.pieces[index], b""
            self._say(report.add_loss(piece.name, piece.size))
        return report

    def _survey(self, *, skip_existing: bool = False, is_first: bool = False) -> None:
        lane = self._lane
        survey = self._reader.survey(lane.shards, thorough=self._needs_thorough_look)
        changed = {shard.id: shard for shard in survey.changed}
        if skip_existing:
            for id in survey.grown:
                shard, end = self._reader.skip_to_end(changed.get(id) or lane.shards[id])
                changed[id] = replace(shard, begins=end, cursors={**shard.cursors, LIVE: end})
        report = self._report_of(survey)
        needs_record = changed or report.incidents or is_first
        self._needs_thorough_look = bool(needs_record) and not lane.record(
            list(changed.values()), report, [id for id in self._long_gone() if id not in changed]
        )
        if not self._needs_thorough_look:
            for incident in report.incidents:
                self._say(incident.message)
            self.backlog.problems.update(dict.fromkeys(survey.problems))
            now = time.time()
            for id in survey.grown:
                self._waiting.setdefault(id, now)

    def _report_of(self, survey: Survey) -> Report:
        report = Report()
        for name, size in survey.lost if self._lane.name == LIVE else ():
            report.add_loss(name, size)
        for name, count, size in survey.lost_messages:
            report.counts["bytes_lost"] += size
            message = f"{name}: {count:,} of its messages vanished before they were read"
            report.incidents.append(Incident(time.time(), "ERROR", "ingest", message, count))
        problems = (problem for problem in survey.problems if problem not in self.backlog.problems)
        report.incidents += [Incident(time.time(), "ERROR", "ingest", problem) for problem in problems]
        return report

    def _long_gone(self) -> list[str]:
        """A vanished shard is remembered for a while, in case it comes back as an archive or with its disk."""
        gone = sorted((shard for shard in self._lane.shards.values() if shard.gone), key=lambda shard: -shard.gone)
        now = time.time()
        return [
            shard.id
            for place, shard in enumerate(gone)
            if now - shard.gone > (_REMEMBER_SECONDS if place < _REMEMBERED_SHARDS else 86400)
        ]

    def _unread(self, id: str) -> int:
        shard = self._lane.shards.get(id)
        return self._reader.unread(shard, shard.cursors.get(self._lane.name, 0)) if shard else 0

    def _measure_backlog(self) -> None:
        unread = {id: size for id in self._waiting if (size := self._unread(id))}
        self._waiting = self.backlog.waiting = {id: self._waiting[id] for id in unread}
        if self._intake.follow:
            self._arrivals.see(unread, time.time())
        self.backlog.size, self.backlog.oldest = sum(unread.values()), min(self._waiting.values(), default=None)

    def _is_due(self, size: int) -> bool:
        if self.backlog.oldest is None:
            return False
        waited = time.time() - self.backlog.oldest
        return self._reader.ended() or self.backlog.size >= size or waited >= self._intake.max_wait

    def _candidates(self, size: int) -> Iterator[str]:
        """A finite job reads shard after shard. Otherwise large shards take turns, and small ones never wait."""
        ids = list(self._waiting)
        if self._intake.ordered:
            shards = sorted((self._lane.shards[id] for id in ids), key=lambda shard: shard.found)
            ids = list({shard.name: shard.id for shard in reversed(shards)}.values())[::-1]
        if not (self._intake.follow or self._intake.ordered):
            yield from ids
            return
        large = [id for id in ids if self._unread(id) > size]
        yield from (id for id in ids if id not in large)
        if large:
            self._turn += 1
            yield large[self._turn % min(len(large), _SHARDS_IN_TURN)]

    def _cut(self, shard: Shard, size: int) -> Cut | None:
        lane = self._lane
        start = shard.cursors.get(lane.name, 0)
        covering, stop = overlap(shard, lane.name, start)
        if unseen := {other: begins for other, begins in shard.sought.items() if other in covering and start < begins}:
            covering = [other for other in covering if other not in unseen]
            stop = min(filter(None, (stop, *unseen.values())))
        cut = None
        try:
            with self._holding_on_outage(shard.id):
                cut = self._reader.cut(shard, start, size, stop, self._by_reference)
        except (Damaged, OSError) as error:
            self._give_up(shard, (isinstance(error, OSError) and error.strerror) or str(error))
            return None
        if cut is None:
            return None
        piece = replace(cut.piece, arrived=self._waiting[shard.id], covered=tuple(map(lane.claim_of, covering)))
        return Cut(replace(cut.shard, cursors={**shard.cursors, lane.name: piece.end}), piece, cut.data)

    def _give_up(self, shard: Shard, cause: str) -> None:
        """The shard is tried again when it changes, or by the next run."""
        self._reader.set_aside(shard)
        problem = f"{shard.name}: {cause}"
        if problem not in self.backlog.problems:
            self.backlog.problems[problem] = None
            self._lane.record([], Report(incidents=[Incident(time.time(), "ERROR", "ingest", problem)]))
            self._say(problem)

"""Cuts a source's shards into batches, for the live job or a backfill."""

import socket
import time
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf

from msgspec.structs import replace

from producer.planning.cutter import LARGEST_PIECE, Cutter, Room
from producer.planning.next_batch import NextBatch
from producer.planning.protocol import Backlog
from producer.planning.recovery import Recovery
from producer.planning.references import ReferencePolicy
from producer.planning.shard_table import LaneAccess, record_survey, report_of
from producer.planning.waiting import WaitingShards
from shardmill.batch import BATCH_BYTES, LIVE, OPEN_END, Batch, Shard
from shardmill.core.variables import hide_passwords
from shardmill.errors import Unavailable
from shardmill.ledger.lane import Lane
from shardmill.ledger.metrics import Incident, Report, describe_lost_messages
from shardmill.ledger.views import OpenBatch, View, checkpoints
from shardmill.sources import time_index
from shardmill.sources.protocol import (
    Acknowledging,
    Cut,
    Damaged,
    PartlyReadable,
    Reader,
    Retaining,
    Source,
    UsesLedger,
    Withholding,
)

MAX_PIECES = 1000
_SHARDS_IN_TURN = 8
"""How many large shards are read in turn. It is limited because each may keep an archive open."""
_CUTTING_SECONDS = 2
"""Cutting one batch stops after this long, so that many small shards in a slow store cannot delay the renewal of the
producer's lease.
"""
_READ_AHEAD_SECONDS = 0.2
_SHARE_OF_BACKLOG = 3
"""An archive is delegated if it is at most a third of the backlog, so that other workers have work meanwhile. A larger
one is done sooner if the producer decompresses it and several workers share its records.
"""
_PARKED_INTERVAL_SECONDS = 1
"""While batches are parked, those that are not full come no more often than this, as each takes Redis's memory."""


@dataclass(frozen=True)
class PlannerSettings:
    follow: bool
    max_wait: float
    ordered: bool
    start_at_end: bool
    again: bool = False
    min_interval: float = 0
    """A batch that is not full comes at least so many seconds after the last one."""
    reads_ahead: bool = False
    """New records are cut at once and wait for their batch in memory, because the source may not keep them."""
    has_fixed_size: bool = False
    """True if the job or a rate limit sets the size of batches. An archive that is larger is then not delegated."""


class SourcePlanner:
    def __init__(
        self,
        lane: Lane,
        source: Source,
        reader: Reader,
        settings: PlannerSettings,
        say: Callable[[str], None],
        cutter: Callable[[Lane, Reader, int], Cutter] = Cutter,
    ) -> None:
        self._lane, self._source, self._reader, self._settings, self._say = lane, source, reader, settings, say
        self.backlog = Backlog()
        self._waiting = WaitingShards(self._measure_shard, follow=settings.follow)
        self._pending = NextBatch()
        self._cutter = cutter(lane, reader, time_index.settings_checksum(source, lane.claim.time))
        self._references = ReferencePolicy(follow=settings.follow)
        self._recovery = Recovery(lane, reader, self._locate_again, say, keeps_held_bytes=settings.reads_ahead)
        self._ledger = LaneAccess(lane, self._in_flight)
        self._view: View | None = None
        self._opened: list[OpenBatch] = []
        """The batches that have been planned since that view was taken."""
        self._shards_in_flight: Collection[str] | None = None
        self._needs_thorough_look = True
        self._has_just_reported = self._has_unapplied_results = self._stopped = False
        self._turn = self._reloads = self._peak_backlog = 0
        self._retry_at = 0.0
        self._opened_at = self._cut_at = -inf
        self._waiting_since: float | None = None
        self._failed_shard = ""
        self._acknowledge = reader.acknowledge if isinstance(reader, Acknowledging) and lane.name == LIVE else None
        self._unfinished = reader.unfinished if isinstance(reader, Withholding) else dict
        self._retained = reader.retained_bytes if isinstance(reader, Retaining) else lambda: None
        self._partial_outage = reader.partial_outage if isinstance(reader, PartlyReadable) else None
        if isinstance(reader, UsesLedger):
            reader.use_ledger(self._ledger)

    def look(self, view: View) -> None:
        lane, self._has_just_reported = self._lane, False
        self._view, self._opened, self._shards_in_flight, self._ledger.has_begun = view, [], None, view.begun
        self._needs_thorough_look |= lane.reloads != self._reloads
        self._reloads = lane.reloads
        self._waiting.touch(self._waiting.since if self._needs_thorough_look else ())
        self._has_unapplied_results = bool(view.results) and not self._apply_results()
        if self._acknowledge:
            self._acknowledge(checkpoints(lane.shards.values(), lane.batches(view.batches), lane.parked_starts(view)))
        if any(lane.shards.get(id) != shard for id, shard in self._pending.originals.items()):
            self._drop_next_batch()  # Another lane has changed one of its shards.
        if self._stopped or time.monotonic() < self._retry_at:
            return
        with self._holding_on_outage():
            self._survey(skip_existing=self._settings.start_at_end and not view.begun, is_first=not view.begun)
            if self._partial_outage and (outage := self._partial_outage()):
                self._note_outage(outage)
            elif self.backlog.outage and self._failed_shard not in self._waiting.since:
                self.backlog.outage = ""
                self._say("the source can be read again")
        self._waiting.add(filter(self._unread, self._cutter.returned()))
        self._measure_backlog()

    def largest_batch(self) -> int:
        return self._source.largest_batch if self._references.is_trusted else BATCH_BYTES

    def log_of(self, shard: Shard) -> str:
        return self._source.log_of(shard)

    def plan(self, view: View, size: int) -> OpenBatch | None:
        if self._stopped:
            return self._open_next_batch()
        if self._needs_thorough_look:
            return None
        # Tiny objects fill a batch by their number long before they do by their bytes.
        has_full_batch = len(self._waiting.unread) >= MAX_PIECES and not self._settings.reads_ahead
        is_due = has_full_batch or self._is_due(size, _PARKED_INTERVAL_SECONDS if view.parked.count else 0)
        unread = max(size, BATCH_BYTES) if has_full_batch else self.backlog.size - self._pending.size
        by_reference = self._references.allows(unread, size)
        reads_ahead = self._settings.reads_ahead and not by_reference
        if not is_due and not (reads_ahead and time.monotonic() >= self._cut_at + _READ_AHEAD_SECONDS):
            return None
        self._fill_next_batch(size, by_reference)
        opened = self._open_next_batch() if is_due or self._is_full(size) else None
        self._measure_backlog()
        return opened

    def _is_full(self, size: int) -> bool:
        pending = self._pending
        is_large_payload = pending.payload_size >= BATCH_BYTES and not self._settings.has_fixed_size
        return pending.size >= size or len(pending.pieces) >= MAX_PIECES or is_large_payload

    def _fill_next_batch(self, size: int, by_reference: bool) -> None:
        self._cut_at, settings = time.monotonic(), self._settings
        largest_delegated = size if settings.has_fixed_size else max(size, self._peak_backlog // _SHARE_OF_BACKLOG)
        if not by_reference:
            largest_delegated = 0
        if self._is_full(size):
            return
        size_before, pieces_before = self._pending.size, len(self._pending.pieces)
        for id in self._candidates(size):
            if not self._add_pieces(id, size, by_reference, largest_delegated):
                break
        has_reference = any(piece.reference for piece in self._pending.pieces[pieces_before:])
        self._references.note_cut(self._pending.size - size_before, has_reference=has_reference)

    def _add_pieces(self, id: str, size: int, by_reference: bool, largest_delegated: int) -> bool:
        """Add to the next batch what it has room for of one shard. Return whether it may take from others too."""
        pending = self._pending
        while True:
            shard, room = pending.shards.get(id) or self._lane.shards[id], size - pending.size
            cut, taken, left = self._cut(shard, Room(room, by_reference, largest_delegated)), 0, 0
            if time.monotonic() < self._retry_at or (cut and pending.size and cut.piece.estimate > room):
                return False
            if cut:
                cut.piece = replace(cut.piece, arrived=cut.piece.arrived or self._waiting.since[id])
                pending.add(shard, cut)
                taken = cut.piece.size
            if cut and cut.piece.estimate:  # What is left of a delegated shard is known only when its result comes.
                self._waiting.remove(id)
                self.backlog.sizes.pop(id, None)
            else:
                left = self._unread(id) if cut else 0
                self._waiting.note_cut(id, taken, has_taken_all=taken + left <= room)
            if self._is_full(size) or time.monotonic() > self._cut_at + _CUTTING_SECONDS:
                return False
            if not left:
                return taken < room
            has_skipped = cut and not taken and cut.shard.cursors != shard.cursors
            has_filled_a_piece = taken and min(room, taken + left) > LARGEST_PIECE
            if not (has_skipped or has_filled_a_piece):
                return taken + left < room

    def _open_next_batch(self) -> OpenBatch | None:
        """Store the next batch in the ledger. If Redis is down this raises, and the pieces stay in memory."""
        lane, pending = self._lane, self._pending
        shards, opened = list(pending.shards.values()), None
        if pending.pieces:
            batch = Batch(
                lane.name, time.time(), pending.pieces, socket.gethostname(), lane.claim, self._settings.again
            )
            if opened := lane.open(batch, pending.stored_payload(), shards):
                self._cutter.note_open_ends(shards)
                self._opened.append(opened)
                self._shards_in_flight = None
                self._opened_at, self._waiting_since = time.monotonic(), None
        elif shards:
            lane.record(shards)
        self._drop_next_batch(is_stored=opened is not None)
        return opened

    def _drop_next_batch(self, *, is_stored: bool = False) -> None:
        """Forget the next batch. Any of its pieces that the ledger has not stored will be cut again."""
        pending, self._pending = self._pending, NextBatch()
        if is_stored:
            self._waiting.touch(pending.shards)
        else:
            self._waiting.add(pending.shards)

    @property
    def _shards(self) -> Mapping[str, Shard]:
        return ChainMap(self._pending.shards, self._lane.shards) if self._pending.shards else self._lane.shards

    def recover(self, state: OpenBatch) -> int:
        if state.status == "unreachable":
            self._references.note_failure()
        if time.monotonic() >= self._retry_at:
            with self._holding_on_outage():
                return self._recovery.recover(state)
        return 0

    def _locate_again(self) -> Collection[str] | None:
        """Compare the source with the ledger anew. Return its problems, or None if the ledger has refused."""
        self._needs_thorough_look = True
        self._survey()
        return None if self._needs_thorough_look else self.backlog.problems

    def _in_flight(self) -> Collection[str]:
        if self._shards_in_flight is None and (view := self._view):
            states = [state for state in (*view.batches, *self._opened) if not self._recovery.has_stored(state)]
            pieces = (piece for batch in self._lane.batches(states) for piece in batch.pieces)
            parked = {} if self._settings.reads_ahead else self._lane.parked_starts(view)
            self._shards_in_flight = {piece.shard for piece in pieces if piece.reference} | parked.keys()
        return self._shards_in_flight or ()

    def _apply_results(self) -> bool:
        """Move the cursors of delegated pieces to where their workers ended. Return False if the ledger refuses."""
        lane, report, changed = self._lane, Report(), dict[str, Shard]()
        committed, messages = lane.committed_results(), []
        for of_batch in committed.values():
            for result in of_batch.results:
                if shard := changed.get(result.shard) or lane.shards.get(result.shard):
                    changed[shard.id] = self._cutter.applied(of_batch.lane, shard, result, report)
                    if result.lost_messages and of_batch.lane == LIVE:
                        messages.append(describe_lost_messages(shard.name, result.lost_messages))
                if result.ending == "unreachable":
                    self._references.note_failure()
        shards = [shard for id, shard in changed.items() if shard != lane.shards[id]]
        if not lane.record(shards, report if report.incidents else None, applied=list(committed)):
            return False
        for message in (*messages, *(incident.message for incident in report.incidents)):
            self._say(message)
        self._has_just_reported |= bool(report.incidents)
        return True

    def stop(self) -> None:
        self._stopped = not self._reader.stop()

    def is_exhausted(self) -> bool:
        if self._pending.shards:
            return False
        # After a report, the producer takes one more step so that its figures include the report's.
        has_work = self._waiting.since or self._has_unapplied_results or self._needs_thorough_look
        is_settled = not (has_work or self._has_just_reported)
        return self._stopped or (self._reader.ended() and is_settled)

    def reset(self) -> None:
        self._needs_thorough_look = True

    @contextmanager
    def _holding_on_outage(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        except Unavailable as error:
            self._hold(error, began)

    def _hold(self, error: Unavailable, began: float, shard: str = "") -> None:
        """Report an outage of the source and try again later, without stopping the producer.

        The pause is as long as the failed call took, so that a store which times out takes at most half of the
        producer's time.
        """
        self._retry_at = time.monotonic() + max(1, time.monotonic() - began)
        self._needs_thorough_look, self._failed_shard = True, shard
        # Move the shard to the back of the queue, in case the store refuses only this one.
        if shard:
            self._waiting.move_to_back(shard)
        self._note_outage(str(error))

    def _note_outage(self, outage: str) -> None:
        """An incident is recorded when the kind of outage changes, or the part of the source that it concerns."""
        outage = hide_passwords(outage)
        if outage.split(": ")[:2] != self.backlog.outage.split(": ")[:2]:
            self.backlog.outage = outage
            # Before the first look nothing is recorded, because `start: end` would take any write to the ledger as that
            # look.
            if self._ledger.has_begun:
                self._lane.record([], Report(incidents=[Incident(time.time(), "ERROR", "ingest", outage)]))

    def _survey(self, *, skip_existing: bool = False, is_first: bool = False) -> None:
        lane = self._lane
        is_thorough = self._needs_thorough_look
        survey = self._reader.survey(self._shards, thorough=is_thorough)
        changed = {shard.id: shard for shard in survey.changed}
        # Without reading ahead, pieces wait only after an outage of Redis. A mark that says they are planned must not
        # be stored without them.
        if (changed and not self._settings.reads_ahead) or not self._pending.survives(changed.values()):
            expected = self._pending.shards
            self._open_next_batch()
            if any(lane.shards.get(id) != shard for id, shard in expected.items()):
                self._needs_thorough_look = True
                return
        if skip_existing:
            for id in survey.grown:
                shard, end = self._reader.skip_to_end(changed.get(id) or lane.shards[id])
                changed[id] = replace(shard, begins=end, cursors={**shard.cursors, LIVE: end})
        report = report_of(survey, lane.name, self.backlog.problems)
        needs_record = changed or report.incidents or survey.finished or survey.unlisted or survey.forgotten or is_first
        shards = list(map(self._pending.without_its_pieces, changed.values()))
        self._needs_thorough_look = bool(needs_record) and not record_survey(lane, survey, shards, report)
        if not self._needs_thorough_look:
            self._pending.follow(changed.values())
            for incident in report.incidents:
                self._say(incident.message)
            self._has_just_reported |= bool(report.incidents)
            self.backlog.problems.update(dict.fromkeys(survey.problems))
            self._waiting.add(survey.grown)
            self._waiting.touch(self._waiting.since if is_thorough else (*changed, *survey.finished))
            self._cutter.note_open_ends(lane.shards.values() if is_thorough else ())

    def _unread(self, id: str) -> int:
        shard = self._pending.shards.get(id) or self._lane.shards.get(id)
        cursor = shard.cursors.get(self._lane.name, 0) if shard else OPEN_END
        return self._cutter.unread(shard, cursor) if shard and cursor != OPEN_END else 0

    def _measure_shard(self, id: str) -> int:
        """Return the shard's unread bytes, and note its size if that has outgrown the one in the ledger."""
        self.backlog.sizes.pop(id, None)
        if (unread := self._unread(id)) and (shard := self._lane.shards.get(id)):
            is_of_messages = shard.layout and shard.layout.messages
            if (size := unread + (0 if is_of_messages else shard.cursors.get(self._lane.name, 0))) > shard.size:
                self.backlog.sizes[id] = size
        return unread

    def _measure_backlog(self) -> None:
        now, backlog, waiting = time.time(), self.backlog, self._waiting
        waiting.measure()
        pending = {piece.shard: min(now, piece.arrived) for piece in self._pending.pieces[::-1]}
        backlog.waiting = waiting.since | pending if pending else waiting.since
        backlog.unread = waiting.unread
        backlog.size = waiting.size + self._pending.size
        backlog.unfinished, backlog.retained = self._unfinished(), self._retained()
        is_busy = self._opened or (self._view and self._view.batches)
        self._peak_backlog = max(self._peak_backlog, backlog.size) if backlog.size or is_busy else 0
        if not backlog.waiting:
            self._waiting_since = None
        elif self._waiting_since is None:
            self._waiting_since = time.monotonic()

    def _is_due(self, size: int, least_interval: float) -> bool:
        if self._waiting_since is None:
            return bool(self._pending.shards)
        now, settings = time.monotonic(), self._settings
        interval = max(settings.min_interval, least_interval)
        has_waited = now >= max(self._waiting_since + settings.max_wait, self._opened_at + interval)
        return self._reader.ended() or self.backlog.size >= size or has_waited

    def _candidates(self, size: int) -> Iterator[str]:
        """Yield the shards to cut from, in order.

        A finite job reads one shard after another. A followed or ordered job takes all small shards first and then one
        large one, in turn, so that a busy log cannot delay the others.
        """
        ids = list(self._waiting.since)
        if self._settings.ordered:
            ids = self._oldest_generations(ids)
        if not (self._settings.follow or self._settings.ordered):
            yield from ids
            return
        unread = self._waiting.unread
        large = [id for id in ids if unread.get(id, 0) > size]
        yield from (id for id in ids if unread.get(id, 0) <= size)
        if large:
            self._turn += 1
            yield large[self._turn % min(len(large), _SHARDS_IN_TURN)]

    def _oldest_generations(self, ids: list[str]) -> list[str]:
        """A worker may hand the rest of a delegated piece back, so that log's next generation waits for the result."""
        oldest: dict[str, str] = {}
        for shard in sorted((self._lane.shards[id] for id in ids), key=lambda shard: shard.found):
            oldest.setdefault(self.log_of(shard), shard.id)
        busy = set(map(self.log_of, self._cutter.delegated_shards()))
        return [id for log, id in oldest.items() if log not in busy]

    def _cut(self, shard: Shard, room: Room) -> Cut | None:
        began = time.monotonic()
        try:
            cut = self._cutter.cut(shard, room)
        except Unavailable as error:
            self._hold(error, began, shard.id)
        except (Damaged, OSError) as error:
            self._give_up(shard, (isinstance(error, OSError) and error.strerror) or str(error))
        else:
            if shard.id == self._failed_shard:
                self._failed_shard = ""
            return cut
        return None

    def _give_up(self, shard: Shard, cause: str) -> None:
        """Report a shard that cannot be read. It is tried again when it changes, or by the next run."""
        self._reader.set_aside(shard)
        problem = f"{shard.name}: {cause}"
        if problem not in self.backlog.problems:
            self.backlog.problems[problem] = None
            self._lane.record([], Report(incidents=[Incident(time.time(), "ERROR", "ingest", problem)]))
            self._say(problem)

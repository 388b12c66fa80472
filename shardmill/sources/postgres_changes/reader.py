"""Plans copies and changes in the order of their positions.

When a table has to be copied, the stream runs up to the snapshot's position, waits until every range is planned, and
then goes on. Each step is decided by the shards' marks, so that any producer can take over at any moment.
"""

import math
import time
from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from shardmill.batch import LIVE, Blocks, Piece, PieceResult, Shard
from shardmill.errors import ShardmillError, Unavailable
from shardmill.sources.message_log import LAYOUT
from shardmill.sources.postgres_changes import copying, slot
from shardmill.sources.postgres_changes.catalog import Table
from shardmill.sources.postgres_changes.changes import Chosen, UnsupportedPiece
from shardmill.sources.postgres_changes.following import Follower
from shardmill.sources.postgres_changes.marks import SLOT, TABLE, Copy, Position, SlotMark, TableMark
from shardmill.sources.postgres_changes.names import TableName, new_slot_name, slot_prefix
from shardmill.sources.postgres_changes.session import transaction
from shardmill.sources.postgres_changes.snapshots import SlotRequest, Snapshot
from shardmill.sources.postgres_changes.tables import Tables, with_new_copy
from shardmill.sources.protocol import Cut, LedgerAccess, Reading, Survey

_POLL_SECONDS = 2
_SHORT_WAIT_SECONDS = 0.1
_LONG_WAIT_SECONDS = 5
"""A wait for the source's transactions is reported after this long."""
_DRAIN_SECONDS = 10
"""For how long open batches may still finish once the slot is lost."""


class ChangesReader:
    def __init__(
        self, url: str, names: Sequence[TableName], publication: str, reading: Reading, *, copies: bool
    ) -> None:
        self._url, self._names, self._publication, self._reading = url, names, publication, reading
        self._copies_at_first = copies
        self._copier, self._follower = copying.Copier(url), Follower(url, follow=reading.follow)
        self._ledger = LedgerAccess()
        self._slot_request: SlotRequest | None = None
        self._slot, self._state = "", slot.SlotState()
        self._tables: dict[str, Table] = {}
        """The tables that have no problem, by the ids of their shards."""
        self._chosen: list[Chosen] = []
        self._uncopied: tuple[str, ...] = ()
        self._snapshot: Snapshot | None = None
        """Set while ranges may be cut."""
        self._end: int | None = None
        """The position at which a finite run ends."""
        self._checkpoints: Mapping[str, int] = {}
        self._poll_at, self._lost_at = 0.0, math.inf
        self._is_caught_up = self._is_wanted = False

    def use_ledger(self, ledger: LedgerAccess) -> None:
        self._ledger = ledger

    def survey(self, shards: Mapping[str, Shard], *, thorough: bool) -> Survey:
        survey, self._snapshot = Survey(), None
        try:
            if thorough or time.monotonic() >= self._poll_at:
                self._poll_at = 0
                self._poll(shards, survey)
            if self._poll_at:
                self._advance(shards, survey)
        except Unavailable:
            # A server that shuts down waits until its stream has been confirmed to the end, or closed.
            self._follower.stop()
            raise
        current = {**shards, **{shard.id: shard for shard in survey.changed}}
        survey.grown = [id for id, shard in current.items() if id == SLOT or self._has_work(shard)]
        return survey

    def _poll(self, shards: Mapping[str, Shard], survey: Survey) -> None:
        """Compare the ledger with the server. Nothing is done on the server before the ledger has all that changed."""
        job = self._reading.state_folder.name
        self._slot = shards[SLOT].name if SLOT in shards else new_slot_name(job)
        mark = SlotMark.of(shards[SLOT]) if SLOT in shards else SlotMark(self._publication or self._slot)
        if mark.publication != (self._publication or self._slot):
            raise ShardmillError("a job cannot change its 'publication'; undo that, or run `shardmill reset`")
        with transaction(self._url) as connection:
            tables = Tables(connection, self._names, self._publication, self._slot)
            state = slot.read_state(connection, self._slot)
            self._state = state or slot.SlotState()
            if mark.position.lsn and self._stops_if_lost(shards[SLOT], state, tables, survey):
                return
            self._tables, survey.problems = tables.usable, tables.messages
            tables.compare(shards, survey, skips_copy=SLOT not in shards and not self._copies_at_first)
            if SLOT not in shards:
                survey.changed.append(mark.on(Shard(SLOT, self._slot, time.time(), layout=LAYOUT)))
                survey.warnings += map(_describe_unused, slot.unused_slots(connection, slot_prefix(job)))
            if survey.changed:
                self._follower.stop()
                self._copier.release()
                return
            if tables.publish():
                self._copier.release()
        self._poll_at = time.monotonic() + _POLL_SECONDS

    def _stops_if_lost(self, shard: Shard, state: slot.SlotState | None, tables: Tables, survey: Survey) -> bool:
        """The problem is first recorded, for `status` and alerts, and then ends the run."""
        reason = slot.why_unusable(shard.name, state, SlotMark.of(shard).position.lsn)
        if not reason and tables.published is None:
            reason = f"the publication {shard.name} has been dropped"
        if not reason:
            self._lost_at = math.inf
            return False
        self._follower.stop()
        problem = f"{reason}. Changes may be missing, so the job stops; `shardmill reset` lets it copy the tables anew"
        is_drained = self._checkpoints.get(SLOT, 0) >= shard.cursors.get(LIVE, 0)
        if time.monotonic() > self._lost_at + (0 if is_drained else _DRAIN_SECONDS):
            raise ShardmillError(problem)
        survey.problems, self._lost_at = [problem], min(self._lost_at, time.monotonic())
        return True

    def _advance(self, shards: Mapping[str, Shard], survey: Survey) -> None:
        shard = shards[SLOT]
        position = SlotMark.of(shard).position
        if not position.lsn:
            self._make_slot(shard, survey)
            return
        self._follower.note(shard)
        marks = {id: TableMark.of(each) for id, each in shards.items() if id.startswith(TABLE)}
        self._chosen = [
            Chosen(shards[id].name, mark.definition.id, mark.since, mark.definition.key)
            for id, mark in marks.items()
            if mark.since is not None
        ]
        self._uncopied = tuple(shards[id].name for id in self._tables if marks[id].copy)
        if self._uncopied:
            self._is_caught_up, self._end = False, None
            if not (snapshot := self._snapshot_after(position)):
                self._follower.stop()
                return
            survey.changed += self._restarted(shards, snapshot)
            until: int | None = snapshot.lsn
            self._snapshot = snapshot if position.lsn == until and not survey.changed else None
        else:
            if marks.keys().isdisjoint(self._ledger.in_flight()):
                self._copier.release()
            until = self._end = None if self._reading.follow else self._end or slot.end_of_commits(self._url)
            self._is_caught_up = until is not None and position.lsn >= until
        survey.changed += filter(None, [self._follower.advance(shard, until)])

    def _make_slot(self, shard: Shard, survey: Survey) -> None:
        """A slot that exists already is from a producer that was killed before it could record it."""
        self._is_caught_up = not self._tables
        if self._state.confirmed:
            survey.changed.append(replace(SlotMark.of(shard), position=Position(self._state.confirmed)).on(shard))
        elif self._tables:
            request, self._slot_request = self._slot_request or SlotRequest(self._url, shard.name), None
            if request.wait(_SHORT_WAIT_SECONDS):
                self._poll_at = 0
            else:
                self._slot_request = request

    def _snapshot_after(self, position: Position) -> Snapshot | None:
        """One that has expired, as while the job is paused, is taken anew only when a range is wanted."""
        if self._copier.has_expired:
            if not self._is_wanted:
                return None
            self._copier.release()
        self._is_wanted = False
        snapshot = self._copier.snapshot(self._slot, _SHORT_WAIT_SECONDS)
        if snapshot and position > Position(snapshot.lsn):
            self._copier.release()
            return None
        return snapshot

    def _restarted(self, shards: Mapping[str, Shard], snapshot: Snapshot) -> list[Shard]:
        restarted = []
        for id, table in self._tables.items():
            mark = TableMark.of(shards[id])
            if mark.copy and not copying.can_resume(mark.copy, snapshot, mark.definition.files.get(table.id)):
                restarted.append(with_new_copy(shards[id], mark, Copy(truncates=True)))
        return restarted

    def _has_work(self, shard: Shard) -> bool:
        if shard.id == SLOT or shard.gone:
            return False
        mark = TableMark.of(shard)
        return bool(mark.unsupported or (mark.copy and shard.id in self._tables))

    def unread(self, shard: Shard, cursor: int) -> int:
        if shard.id == SLOT:
            is_owed = not (self._reading.follow or self._is_caught_up)
            return max(is_owed, self._follower.unread(cursor, self._state.end_of_log))
        return max(1, copying.unread_bytes(shard, cursor)) if self._has_work(shard) else 0

    def cut(self, shard: Shard, start: int, wanted: int, stop: int | None, by_reference: bool) -> Cut | None:
        """A range always goes by reference. If workers cannot read it, `fetch` does."""
        if shard.id == SLOT:
            return self._follower.cut(shard, start, wanted, self._chosen, self._uncopied, self._state.end_of_log)
        if not self._has_work(shard):
            return None
        if reasons := (mark := TableMark.of(shard)).unsupported:
            data = msgspec.msgpack.encode(UnsupportedPiece(reasons))
            piece = Piece(shard.id, shard.name, start, start + len(reasons), 0, LAYOUT, message_bytes=len(data))
            return Cut(replace(mark, unsupported=()).on(shard), piece, data)
        self._is_wanted = True
        if not self._snapshot:
            return None
        if not (cut := self._copier.cut(shard, start, self._tables[shard.id], self._snapshot, wanted)):
            self._snapshot, self._poll_at = None, 0
        return cut

    def fetch(self, shard: Shard, piece: Piece) -> Blocks | None:
        self._snapshot = None
        return self._copier.fetch(self._slot, piece, self._tables.get(shard.id))

    def apply(self, shard: Shard, result: PieceResult) -> Shard:
        """A range was far from its planned size, so the next ones get another number of rows."""
        mark = TableMark.of(shard)
        if not (mark.copy and mark.copy.last and result.messages):
            return shard
        return replace(mark, copy=replace(mark.copy, row_bytes=max(1, result.size // result.messages))).on(shard)

    def acknowledge(self, checkpoints: Mapping[str, int]) -> None:
        self._checkpoints = checkpoints
        self._follower.confirm(checkpoints.get(SLOT, 0))

    def retained_bytes(self) -> int | None:
        return self._state.retained_bytes if self._state.confirmed else None

    def partial_outage(self) -> str:
        waited = max(self._copier.waited_seconds, self._slot_request.waited_seconds if self._slot_request else 0)
        return copying.WAITING if waited > _LONG_WAIT_SECONDS else ""

    def set_aside(self, shard: Shard) -> None:
        self._tables.pop(shard.id, None)

    def skip_to_end(self, shard: Shard) -> tuple[Shard, int]:
        """The first survey has marked the copies as skipped."""
        return shard, 0

    def stop(self) -> bool:
        return False

    def ended(self) -> bool:
        return not (self._reading.follow or self._lost_at < math.inf or self.partial_outage())

    def close(self) -> None:
        if self._slot_request:
            self._slot_request.close()
        self._copier.release()
        self._follower.close()


def _describe_unused(name: str) -> str:
    return (
        f"the replication slot {name} is from another job of this name, and keeps the server from freeing its log. "
        f"If that job is gone, run SELECT pg_drop_replication_slot('{name}') and DROP PUBLICATION IF EXISTS {name}"
    )

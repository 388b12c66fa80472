"""The steps of a replacement: check, note the other lanes' cursors, stage, check again, swap, tidy up.

Until the swap nothing is visible and no record is taken from another lane, so a replacement can be abandoned.
"""

import fcntl
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain

from msgspec.structs import replace

from producer.checked_job import CheckedJob
from shardmill.api.replacing.dead_letters import remove_letters_of, remove_replaced_letters
from shardmill.api.replacing.exclusion import describe_range, locked
from shardmill.api.replacing.scope import Scope, is_being_read
from shardmill.batch import REPLACEMENT, Claim, pack
from shardmill.core.dead_letters import DeadLetterStore
from shardmill.core.messages import count_of, say
from shardmill.core.provenance import UNKNOWN, Origin
from shardmill.errors import InvalidInput, ShardmillError, Unavailable
from shardmill.ledger import replacement as stored
from shardmill.ledger.job import JobLedger
from shardmill.ledger.lane import Lane, spec_version
from shardmill.ledger.replacement import ReplacementPlan
from shardmill.sources import time_index
from sinks import build_targets

_WAIT_SECONDS = 30


def replace_range(
    checked: CheckedJob, ledger: JobLedger, claim: Claim, stage: Callable[[ReplacementPlan], None]
) -> None:
    """`stage` runs the replacement's lane to its end."""
    for name, target in checked.targets.items():
        if not target.is_replaceable:
            kind = checked.spec.targets[name]["type"]
            raise _refusal(f"target '{name}' is of type {kind}, and only logstore and postgres can remove events")
    lane, spec = REPLACEMENT + secrets.token_hex(6), spec_version(pack(checked.spec))
    wanted = ReplacementPlan(lane=lane, claim=claim, spec=spec, targets=checked.spec.targets, shards={}, awaited=())
    with locked(checked.job, fcntl.LOCK_EX):
        plan = stored.read_plan(ledger)
        if plan and (plan.claim, plan.spec) != (claim, spec):
            _Replacement(checked, ledger, plan).settle()
            plan = None
        replacement = _Replacement(checked, ledger, plan or wanted)
        if not plan:
            replacement.start()
        if not replacement.plan.is_staged:
            replacement.stage(stage)
        replacement.swap()


def _refusal(cause: str) -> InvalidInput:
    return InvalidInput(f"nothing was replaced: {cause}")


class _Replacement:
    def __init__(self, checked: CheckedJob, ledger: JobLedger, plan: ReplacementPlan) -> None:
        self.plan, self._job, self._ledger = plan, checked.job, ledger
        self._lane = Lane(ledger, plan.lane, plan.claim)
        self._settings = time_index.settings_checksum(checked.job.source, plan.claim.time)
        self._letters = DeadLetterStore(checked.job.state_folder)
        targets = build_targets(plan.targets)
        self._replacers = {name: target.replacer(checked.placement, ledger.host) for name, target in targets.items()}
        """Targets that share a store also share what is staged there, so the first swap does the work for all."""

    def start(self) -> None:
        """Note how far the other lanes have come. Refuse if a target has events that cannot be made again."""
        self._check_hosts()
        last_by_key: dict[str, tuple[int, str]] = {}
        for name, origin in self._intact_origins():
            last_by_key[origin.key] = max((origin.last, name), last_by_key.get(origin.key, (0, "")))
        # The cursors are read after the targets, so that they account for every event that was found there.
        view = self._lane.poll()
        if any(map(is_being_read, self._lane.shards.values())) and not view.live_is_owned:
            raise _refusal("an interrupted run has left batches open; run the job, or that backfill, first")
        shards = {id: replace(shard, mark=b"") for id, shard in self._lane.shards.items() if not is_being_read(shard)}
        self.plan = replace(self.plan, shards=shards, awaited=tuple(stored.open_batch_ids(self._ledger)))
        scope = self._scope()
        for key, (last, name) in last_by_key.items():
            shard = scope.shard_by_key.get(key)
            if not shard or shard.gone or not scope.selection.includes(Origin(key, last, last)):
                raise _cannot_be_made_again(name, shard.name if shard else None)
        stored.store_plan(self._ledger, self.plan)

    def stage(self, run_lane: Callable[[ReplacementPlan], None]) -> None:
        for name, replacer in self._replacers.items():
            with _naming(name):
                replacer.begin(self.plan.lane)
        run_lane(self.plan)
        self._wait_for_earlier_batches()
        try:
            self._check_reads()
        except InvalidInput:
            self._abandon()
            raise
        self.plan = replace(self.plan, is_staged=True)
        stored.store_plan(self._ledger, self.plan)

    def swap(self) -> None:
        scope = self._scope()
        for name, replacer in self._replacers.items():
            with _naming(name, "; the same command resumes"):
                was_pending = replacer.is_pending(self.plan.lane)
                removed = replacer.swap(self.plan.lane, scope.selection)
            outcome = f"replaced {count_of(removed, 'earlier event')}" if was_pending else "has the new events already"
            say(f"target '{name}': {outcome}")
        self._ledger.collect_letters(self._letters)
        batches = stored.extents_by_batch(self._ledger)
        read = scope.read(chain.from_iterable(batches.values()))
        if count := remove_replaced_letters(self._letters, self._job.source, scope, read, batches):
            say(f"removed {count_of(count, 'earlier dead letter')} of the range, whose records have run again")
        stored.forget_plan(self._ledger)

    def settle(self) -> None:
        """End an interrupted replacement that has another range or other rules than the one that is wanted now."""
        if self.plan.is_staged and not all(each.is_pending(self.plan.lane) for each in self._replacers.values()):
            say(f"first finishing the interrupted replacement {describe_range(self.plan)}")
            self.swap()
        else:
            say(f"dropping the interrupted replacement {describe_range(self.plan)}, which had changed nothing")
            self._abandon()

    def _abandon(self) -> None:
        # If this is interrupted too, no command may take the half that is left for a replacement to resume.
        stored.store_plan(self._ledger, replace(self.plan, spec="", is_staged=False))
        stored.abandon_lane(self._ledger, self.plan.lane)
        for name, replacer in self._replacers.items():
            try:
                replacer.discard(self.plan.lane)
            except ShardmillError as error:  # Its settings may be what was wrong with the replacement.
                say(f"warning: target '{name}' keeps the staged events of {self.plan.lane}: {error}")
        self._ledger.collect_letters(self._letters)
        remove_letters_of(self._letters, stored.extents_by_batch(self._ledger))
        stored.forget_plan(self._ledger)

    def _check_hosts(self) -> None:
        """Only the host that has read a shard can read it again."""
        others = [host.lanes() for host in self._ledger.hosts() if host.host != self._ledger.host]
        if names := ", ".join(sorted({lane["hostname"] or "?" for lanes in others for lane in lanes.values()})):
            if not self._ledger.lanes():
                raise _refusal(f"the job has not run from this folder; run the command where it has, on {names}")
            say(f"warning: what the job read from its other folders, on {names}, stays until this is run there too")

    def _wait_for_earlier_batches(self) -> None:
        """The parts of a batch that has been split have ids that begin with its own."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while late := [id for id in stored.open_batch_ids(self._ledger) if id.startswith(self.plan.awaited)]:
            if time.monotonic() > deadline:
                raise ShardmillError(
                    f"nothing was replaced yet: {len(late):,} of the job's earlier batches are still open, and may "
                    "hold events of the range. `shardmill status` says why; the same command resumes"
                )
            time.sleep(0.1)

    def _check_reads(self) -> None:
        extents = list(chain.from_iterable(stored.extents_by_batch(self._ledger).values()))
        untraced, scope = stored.untraced_ends(self._ledger), self._scope()
        if early := next((each for each in extents if each.records and each.first < untraced.get(each.shard, 0)), None):
            raise _refusal(
                f"records of the range in {self.plan.shards[early.shard].name} were delivered without a note of their "
                "origin, so their events cannot be found. They were written by an earlier release, under another "
                "'time' or 'format', or to a table without the column __origin__"
            )
        read = scope.read(extents)
        for name, origin in self._intact_origins():
            if scope.selection.includes(origin):
                shard = scope.shard_by_key[origin.key]
                if not (read.has(shard.id, origin.first) and read.has(shard.id, origin.last)):
                    raise _cannot_be_made_again(name, shard.name)

    def _intact_origins(self) -> Iterator[tuple[str, Origin]]:
        """Reading again shows only that an origin's first and last record are there, and not those between them."""
        removals_end = self._job.source.removals_end(self._job.folder)
        for name, origin in self._origins():
            if origin.first < removals_end:
                raise _refusal(
                    f"target '{name}' has events of the range that perhaps cannot be made again, since compaction or "
                    "XDEL removes messages from between others in this source"
                )
            yield name, origin

    def _origins(self) -> Iterator[tuple[str, Origin]]:
        assert self.plan.claim.window
        for name, replacer in self._replacers.items():
            with _naming(name):
                yield from ((name, each) for each in replacer.origins(self.plan.claim.window) if each != UNKNOWN)

    def _scope(self) -> Scope:
        return Scope(self._lane, self.plan.shards, self._settings)


def _cannot_be_made_again(target: str, shard: str | None) -> InvalidInput:
    cause = (
        f"the source no longer holds their records in {shard}"
        if shard
        else "their input is gone, or was read before a reset or under another 'time' or 'format'"
    )
    return _refusal(f"target '{target}' has events of the range that cannot be made again: {cause}; narrow the range")


@contextmanager
def _naming(target: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise _refusal(f"target '{target}': {error.cause}") from None
    except Unavailable as error:
        raise Unavailable(f"target '{target}': {error}{advice}") from None

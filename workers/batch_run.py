"""One attempt at a batch, from its claim to the moment before its commit."""

import logging
import socket
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from redis import RedisError

from shardmill.batch import is_replacement
from shardmill.core.dead_letters import DeadLetter
from shardmill.core.provenance import ProvenanceLog
from shardmill.core.revisions import Revised
from shardmill.errors import InvalidInput, MissingDependency, Unavailable
from shardmill.job.spec import Spec
from shardmill.job.state import target_marker
from shardmill.ledger.attempt import LEASE_SECONDS, Attempt, BatchLedger, Claimed, Commit, Done
from shardmill.ledger.views import HoldKind
from shardmill.sources import time_index
from shardmill.sources.protocol import Unreachable
from sinks.protocol import Delivery, Placement
from workers import splitting, tap
from workers.agreement import Agreeing, BatchClosed
from workers.batch_summary import BatchSummary
from workers.delivery import Drafts, TargetCalls
from workers.direct_copy import copy_directly, may_copy_directly
from workers.input.reader import BatchInput, Slice
from workers.origins import find_origins
from workers.positions import Positions
from workers.provenance import Origins
from workers.rules_pass import RulesPass
from workers.specs import load_spec
from workers.targets import choose_targets
from workers.transform import Transformed


class BatchHeld(Exception):
    """The batch cannot be finished now, and goes back to the ledger.

    Flower shows the exception's message to anyone with its login, so the details, which may quote events, are kept in
    `problem`.
    """

    kind: HoldKind
    problem: str
    done: Done | None

    @classmethod
    def because(cls, kind: HoldKind, problem: str, done: Done | None = None) -> "BatchHeld":
        held = cls(f"{kind}; the batch stays open, and `shardmill status` says why")
        held.kind, held.done = kind, done
        held.problem = f"the worker on {socket.gethostname()} declines: {problem}" if kind == "unequipped" else problem
        return held


@dataclass(frozen=True, repr=False)
class Finished:
    """A batch that has been written to all its targets. The `task_success` handler commits it."""

    attempt: Attempt
    spec: str
    outcome: Commit

    def commit(self) -> None:
        for shard in self.attempt.commit(self.spec, self.outcome) or ():
            self.attempt.compact_times(shard, time_index.compact)

    def __repr__(self) -> str:
        """The result that Flower shows."""
        counts = self.outcome.report.counts
        return " ".join(f"{name}={counts[name]}" for name in ("ingest", "deliver", "dropped", "failed"))


def run_batch(attempt: Attempt, only: Collection[str] | None = None) -> Finished | None:
    """Run one attempt. Return None if the batch is closed or has been split, or another task is running it.

    In an ordered job, `only` has the targets that have taken all earlier batches. The others must wait.
    """
    claimed = attempt.claim()
    if claimed is None:
        return None
    try:
        with _renewing_lease(attempt, calls := TargetCalls()):
            return _run_claimed(attempt, claimed, calls, only)
    except BatchClosed:
        return None
    except splitting.TooManyDeadLetters:
        attempt.split(claimed.spec, splitting.split(claimed.batch, claimed.payload))
        return None
    except (BatchHeld, RedisError):
        raise
    except Unreachable as error:
        raise BatchHeld.because("unreachable", str(error)) from None
    # The producer has accepted this job, so the settings are valid and this worker must lack a plugin.
    except (MissingDependency, InvalidInput) as error:
        raise BatchHeld.because("unequipped", str(error)) from None
    except Unavailable as error:
        raise BatchHeld.because("unavailable", str(error)) from None
    except Exception as error:
        logging.getLogger("shardmill").exception("batch %s raised", attempt.batch)
        raise BatchHeld.because(
            "died", f"a batch raised {type(error).__name__}; the worker's log has the details"
        ) from None


def _run_claimed(attempt: Attempt, claimed: Claimed, calls: TargetCalls, only: Collection[str] | None) -> Finished:
    planned = load_spec(attempt, claimed.spec)
    if planned is None:
        raise BatchClosed
    current = load_spec(attempt, claimed.current_spec) or planned
    targets = choose_targets(planned.spec, current.spec, current.targets, was_held=claimed.done is not None)
    placement = Placement(Path(current.spec.folder), target_marker(attempt.host))
    batch, began = claimed.batch, time.monotonic()
    script = planned.program, planned.spec.event_budget
    agreed = claimed.agreement.results if claimed.agreement else {}
    work = BatchInput(attempt.batch, batch, claimed.payload, planned.source, *script, targets, agreed)
    uses_ids = not all(target.writes_whole_parts or target.is_keyed for target in targets.values())
    agreeing = Agreeing(attempt, claimed, work, targets_use_ids=uses_ids)
    revising = [name for name, target in targets.items() if target.keeps_latest_revision and planned.source.revises]
    keyed = [name for name, target in targets.items() if target.is_keyed]
    replaceable = [name for name, each in targets.items() if each.is_replaceable and planned.source.time]
    traced = [name for name in targets if name in revising or (name in replaceable and name not in keyed)]
    located = [] if planned.source.revises or planned.source.captures_changes else keyed
    ledger = BatchLedger(attempt, claimed)

    def delivery(revised: Sequence[Revised], positions: Positions, target: str) -> Delivery:
        known = Delivery(placement, target, attempt.batch, claimed.attempt, batch.clock, lane=batch.lane, ledger=ledger)
        known = replace(known, provenance=ProvenanceLog(attempt.host) if target in traced else None)
        known = replace(known, revised=revised if target in revising else None)
        known = replace(known, positions=positions.logs.get(target), source=planned.source, pieces=batch.pieces)
        return replace(known, gaps=agreeing.losses.gaps.get(target, ()), vanished=agreeing.losses.vanished)

    if not planned.spec.rules and only is None and may_copy_directly(work, claimed):
        ((name, target),) = targets.items()
        with calls.timing(name):
            if copied := copy_directly(attempt, claimed.spec, work, target, delivery((), Positions(work, ()), name)):
                return Finished(attempt, claimed.spec, copied)
    while True:
        rules = RulesPass(agreeing.work, agreeing.verdict, is_agreed=agreeing.is_agreed, traced=traced, located=located)
        positions = Positions(agreeing.work, located)
        deliveries = partial(delivery, rules.reader.revised, positions)
        with closing(Drafts(targets, deliveries, batch.pieces[0], claimed.done or {}, calls, only)) as drafts:
            if claimed.done is not None and not drafts.begin_remaining():
                raise _held_by(drafts)
            origins = Origins(agreeing.work, claimed.ledger)
            summary = _stage(agreeing, rules, drafts, origins, traced, positions)
            if not agreeing.accepts(rules, summary):
                continue
            if summary.first_letter and planned.spec.on_failure == "stop" and not batch.replaces:
                raise BatchHeld.because("halted", _describe(summary.first_letter, planned.spec))
            for name in revising if rules.reader.revised else ():
                drafts.add(name, ())  # A revision without rows still removes those of the one before.
            drafts.publish()
            if claimed.is_tapped and summary.first_slice:
                attempt.show(list(tap.samples(agreeing.work, agreeing.verdict, summary.first_slice)))
            drafts.trace_refusals(partial(find_origins, agreeing.work, agreeing.verdict))
            if drafts.errors:
                raise _held_by(drafts)
            if is_replacement(batch.lane):
                attempt.note_read(origins.extents)
            outcome = summary.finish(drafts.done, rules.reader.results, time.monotonic() - began)
            return Finished(attempt, claimed.spec, outcome)


def _stage(
    agreeing: Agreeing,
    rules: RulesPass,
    drafts: Drafts,
    origins: Origins,
    traced: Collection[str],
    positions: Positions,
) -> BatchSummary:
    summary, may_split = (
        BatchSummary(agreeing.work),
        not agreeing.is_agreed and splitting.can_split(agreeing.work.batch),
    )

    def take(span: Slice, result: Transformed) -> None:
        summary.add(span, result)
        if is_replacement(agreeing.work.batch.lane):
            origins.note_read(span, result)
        positions.note(span, result)
        for target, events in result.outcome.targets.items():
            if events:
                drafts.add(target, events, origins.of(span, result, target) if target in traced else None)
        if may_split and summary.dead_letter_bytes + drafts.refused_bytes > splitting.MOST_DEAD_LETTER_BYTES:
            raise splitting.TooManyDeadLetters

    rules.run(take)
    return summary


def _held_by(drafts: Drafts) -> BatchHeld:
    return BatchHeld.because("unequipped" if drafts.lacks_dependency else "unavailable", drafts.problem, drafts.done)


def _describe(letter: DeadLetter, spec: Spec) -> str:
    line = f"{spec.rules_file}:{letter.line}: " if letter.line else ""
    return f"the record at offset {letter.offset} of {letter.name} failed: {line}{letter.reason}"


@contextmanager
def _renewing_lease(attempt: Attempt, calls: TargetCalls) -> Iterator[None]:
    over = threading.Event()

    def renew() -> None:
        while not over.wait(LEASE_SECONDS / 4):
            with suppress(RedisError):
                attempt.renew(calls.slow_target())

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        over.set()

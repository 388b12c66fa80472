"""Runs a job's planner and its batches in this process, one step at a time, so that a test can act between steps."""

import json
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from producer.planning.replay_planner import ReplayPlanner
from producer.planning.source_planner import PlannerSettings, SourcePlanner
from shardmill.batch import LIVE, REPLAY, Claim, pack
from shardmill.core.dead_letters import DeadLetter, DeadLetterStore
from shardmill.job.spec import Spec
from shardmill.job.state import target_marker
from shardmill.ledger import metrics
from shardmill.ledger.attempt import Attempt
from shardmill.ledger.job import JobLedger, create_ledger
from shardmill.ledger.lane import Lane
from shardmill.ledger.server.connection import connect
from shardmill.ledger.views import View
from shardmill.sources import SOURCES
from shardmill.sources.protocol import Reading
from shardmill.testing.writing import Section, build
from sinks.protocol import Placement
from workers.batch_run import BatchHeld, Finished, run_batch

_HOST = "host"
_LEASE_SECONDS = 600


class SteppedJob:
    """One run of a job, on a real ledger. A second one with the same Redis, name and folder is a restart of it."""

    def __init__(
        self,
        redis_url: str,
        name: str,
        folder: Path,
        section: Section,
        *,
        follow: bool = False,
        window: tuple[float, float] | None = None,
        lane: str = LIVE,
        rules: str = "",
        size: int = 1 << 20,
        target: Section | None = None,
        ordered: bool = False,
        again: bool = False,
    ) -> None:
        """`section` is the source's, `window` makes the run a backfill, and `size` is a batch's size in bytes."""
        self.source, self._folder, self._size = SOURCES.build(section, "source"), folder, size
        self.messages: list[str] = []
        """What the producer would have printed."""
        client, state = connect(redis_url), folder / ".shardmill" / "test"
        state.mkdir(parents=True, exist_ok=True)
        self.ledger = JobLedger(client, name, create_ledger(client, name), _HOST)
        self._dead_letters = DeadLetterStore(state)

        lane = "backfill" if window and lane == LIVE else lane
        self.lane = Lane(self.ledger, lane, Claim(window, self.source.time) if window else Claim())
        client.hset(self.ledger.keys.lane + lane, "expires", 0)  # Do not wait for the previous run's lease to expire.
        assert self.lane.lease({}, _LEASE_SECONDS)

        target = target or {"type": "files", "path": "out"}
        build(target).prepare(Placement(folder, target_marker(_HOST)))
        spec = Spec(
            folder=str(folder),
            source=dict(section),
            rules=rules,
            rules_file="rules.dsl",
            targets={"default": dict(target)},
            on_miss="warn",
            on_failure="continue",
            event_budget=5,
        )
        self.lane.adopt_spec(pack(spec))

        self.reading = Reading(
            folder, state, follow, lane, target_marker=target_marker(_HOST), window=window, again=again
        )
        self.reader, self._is_closed = self.source.open(self.reading), False
        settings = PlannerSettings(
            follow,
            max_wait=0,
            ordered=ordered,
            start_at_end=self.source.start == "end" and lane == LIVE,
            reads_ahead=follow and self.source.is_volatile,
            has_fixed_size=True,
        )
        self.planner: SourcePlanner | ReplayPlanner = (
            ReplayPlanner(self.lane, self._dead_letters)
            if lane == REPLAY
            else SourcePlanner(self.lane, self.source, self.reader, settings, self.messages.append)
        )

    def look(self) -> View:
        """Let the planner compare the source with the ledger, and return the state of the lane."""
        view = self.lane.poll()
        self.ledger.collect_letters(self._dead_letters)
        self.planner.look(view)
        return view

    def plan(self) -> str | None:
        """Plan one batch, if one is due, and return its id."""
        opened = self.planner.plan(self.look(), self._size)
        return opened.id if opened else None

    def plan_with_conflict(self) -> str | None:
        """Like `plan`, but the lane changes in the ledger meanwhile, so the ledger refuses the batch."""
        view = self.look()
        self.ledger.client.hincrby(self.ledger.keys.lane + self.lane.name, "sequence", 1)
        opened = self.planner.plan(view, self._size)
        return opened.id if opened else None

    def attempt(self, batch: str, *, commit: bool = True) -> Finished | BatchHeld | None:
        """Run a batch as a worker does, and return its result, or the error for which it must be retried.

        With `commit=False` the worker is as good as killed after it has written to the target.
        """
        attempt = Attempt(self.ledger.client, self.ledger.name, _HOST, batch, uuid.uuid4().hex)
        self.ledger.client.hset(self.ledger.keys.batch + batch, "due", 0)  # Do not wait for the retry delay.
        try:
            finished = run_batch(attempt)
        except BatchHeld as held:
            attempt.release(held.kind, held.problem, held.done)
            return held
        if commit and finished:
            finished.commit()
        return finished

    def step(self) -> None:
        """Plan a batch, and run each open batch once."""
        self.plan()
        for state in self.lane.poll().batches:
            if state.status == "unreachable":
                self.planner.recover(state)
            elif isinstance(self.attempt(state.id), BatchHeld):
                for held in (each for each in self.lane.poll().batches if each.id == state.id and each.is_held):
                    self.planner.recover(held)

    def run_until(self, condition: Callable[[], object], seconds: float = 40) -> Self:
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, (self.planner.backlog, self.messages, self.lane.poll().batches)
            self.step()
            time.sleep(0.005)
        return self

    def run(self) -> Self:
        """Run until the source has ended and every batch is committed."""
        self.run_until(lambda: not self.look().batches and self.planner.is_exhausted())
        self.close()
        return self

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self.reader.close()

    @property
    def events(self) -> list[dict[str, Any]]:
        """What this run and the earlier ones have delivered to the default target."""
        parts = sorted((self._folder / "out").glob("[!.]*.jsonl"))
        return [json.loads(line) for part in parts for line in part.read_bytes().splitlines()]

    @property
    def numbers(self) -> list[int]:
        """The field `n` of each delivered event, sorted."""
        return sorted(int(event["n"]) for event in self.events)

    @property
    def totals(self) -> dict[str, int]:
        """The job's counters, such as `ingest`, `deliver` and `bytes_lost`."""
        return metrics.totals(self.ledger.client, self.ledger.keys)

    @property
    def dead_letters(self) -> list[DeadLetter]:
        self.ledger.collect_letters(self._dead_letters)
        return [letter for chunk in self._dead_letters.chunks() for letter in chunk.letters()]

"""The producer: holds a lane, and keeps its batches planned, sent and accounted for."""

import socket
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError
from redis.client import PubSub

from producer.batch_sizes import LARGEST_FOR_EVENT_TARGETS, BatchSizer
from producer.dispatcher import Dispatcher
from producer.high_water import HighWater
from producer.ordering import Ordering
from producer.parking import OrderedParking, Parking
from producer.planning.protocol import Planner
from producer.spec_watcher import SpecWatcher
from producer.throttle import Throttle
from shardmill.batch import LIVE, REPLAY, pack
from shardmill.core.dead_letters import DeadLetterStore
from shardmill.core.variables import hide_passwords
from shardmill.errors import Unavailable
from shardmill.job.spec import Spec
from shardmill.ledger.lane import Lane
from shardmill.ledger.metrics import Incident, Report
from shardmill.ledger.sampling import Sampler
from shardmill.ledger.views import OpenBatch, View
from sinks import build_targets

MAX_OPEN_BATCHES = 64
"""The limit is three batches for each worker process if that is more. Parked batches do not count."""
MAX_BYTES_IN_REDIS = 48 << 20
"""The limit on the compressed payloads of one lane's batches that are not held, plus the dead letters in the outbox."""
MAX_HELD_BYTES = 128 << 20
"""The limit on these together with the held batches. Both limits are lowered to a quarter of Redis's `maxmemory`."""
DRAIN_SECONDS = 25
_TICK_SECONDS = 0.1
_LONG_TICK_SECONDS = 1
"""For a finite run that only waits for workers. Each of them wakes it when it has finished a batch."""
_SHARE_OF_QUEUE = 4
"""The next step waits until a quarter of the queued batches have been taken, or for one tick. A step costs the producer
and Redis some time for each open batch, so a large cluster could not afford one for every batch that is finished.
"""
_RENEW_SECONDS = 1
_REPORTED_SIZES = 1000

Phase = Literal["standby", "running", "paused", "halted", "draining", "no workers", "no Redis"]


@dataclass(frozen=True)
class Options:
    follow: bool
    ordered: bool
    batch_bytes: int | None
    throttle: Throttle | None = None


@dataclass
class Progress:
    """How far this run has come, for the progress display and the summary."""

    phase: Phase = "running"
    counts: Counter[str] = field(default_factory=Counter)
    """The figures of the batches that have been committed since this producer took the lane."""
    remaining_bytes: int = 0
    problems: list[str] = field(default_factory=list)
    """Why batches are held or halted."""
    source_outage: str = ""
    is_complete: bool = False


class Producer:
    def __init__(
        self,
        lane: Lane,
        planner: Planner,
        app: Celery,
        specs: SpecWatcher,
        letters: DeadLetterStore,
        high_water: HighWater,
        options: Options,
        say: Callable[[str], None],
    ) -> None:
        self._lane, self._planner, self._specs, self._letters = lane, planner, specs, letters
        self._high_water, self._options, self._say = high_water, options, say
        lane.before_opening, lane.after_opening = high_water.approve, high_water.note
        self._dispatcher = Dispatcher(lane, app, Ordering(lane, planner.log_of) if options.ordered else None)
        self._sampler, self._sizer = Sampler(lane), BatchSizer()
        self._parking = OrderedParking(lane) if options.ordered else Parking(lane)
        self._waits_for_workers = self._writes_whole_parts = False
        self.progress = Progress()
        self._adopted: Spec | None = None
        self._counts_before: Counter[str] | None = None
        self._inherited: tuple[str, ...] = ()
        """The batches that were open when the live job began. If one is split, its parts' ids begin with its own."""
        self._sizes: dict[str, int] = {}
        self._renew_at = 0.0
        self._stop_asked = False
        self._drain_until: float | None = None
        self._spool_limit, self._held_limit = MAX_BYTES_IN_REDIS, MAX_HELD_BYTES
        self._trouble = ""

    def stop(self) -> None:
        """Ask `run` to finish the open batches and return. It is safe to call from a signal handler."""
        self._stop_asked = True

    def run(self, each_step: Callable[[Progress], None]) -> Progress:
        wake = self._lane.job.client.pubsub(ignore_subscribe_messages=True)
        try:
            while True:
                try:
                    if not wake.subscribed:
                        wake.subscribe(self._lane.job.keys.wake)
                    if self._step():
                        self._high_water.finish()
                        return self.progress
                    each_step(self.progress)
                    self._wait_for_next_step(wake)
                    self._trouble = ""
                except (RedisError, OperationalError, Unavailable) as error:
                    if self._stop_asked:
                        return self.progress
                    wake.reset()  # The next step subscribes again, in case another server is the primary now.
                    self._wait_after_outage(error)
                    each_step(self.progress)
        finally:
            wake.close()
            with suppress(RedisError):
                self._lane.lease(self._report(), seconds=0)

    def _wait_for_next_step(self, wake: PubSub) -> None:
        """`wake` gets a message for each batch that a worker has finished or given back."""
        deadline = time.monotonic() + (_LONG_TICK_SECONDS if self._waits_for_workers else _TICK_SECONDS)
        awaited = max(1, self._dispatcher.queued // _SHARE_OF_QUEUE)
        while wake.get_message(timeout=max(0, deadline - time.monotonic()) if awaited > 0 else 0):
            awaited -= 1

    def _step(self) -> bool:
        """Return whether the run is over."""
        if self._stop_asked and self._drain_until is None:
            self._drain_until = time.monotonic() + DRAIN_SECONDS
            self._planner.stop()
        view = self._lane.poll()
        if not self._hold_lane():
            self.progress.phase = "standby"
            return self._stop_asked
        if self._adopt_spec(view):
            self._high_water.load()  # The lane is new to this producer, or the targets may have changed.
            view = self._lane.poll()
        self._high_water.check(view.planned)
        batches = [state for state in view.batches if self._is_ours(state)]
        if self._counts_before is None:
            self._counts_before = Counter(view.counts)
            self._inherited = tuple(state.id for state in view.batches) if self._lane.name == LIVE else ()
        if view.outbox_bytes:
            self._lane.job.collect_letters(self._letters)
        halted = any(state.status == "halted" for state in batches)
        self._planner.look(view)
        self._recover(view, batches)
        if self._looks_after_parked(view):
            self._parking.step(view, max(2, view.slots))
        is_full = halted or self._plan_and_dispatch(view, batches)
        is_moving = view.slots and not any(state.kind for state in batches) and not self._options.follow
        self._waits_for_workers = bool(is_moving and batches and (is_full or self._planner.is_exhausted()))
        self._update_progress(view, batches, halted)
        backlog = self._planner.backlog
        self._sampler.observe(batches, backlog.waiting, self.progress.remaining_bytes, view.slots, backlog.outage)
        if backlog.retained is not None:
            self._sampler.note_retained(backlog.retained)
        return self._is_over(view, batches, halted)

    def _is_ours(self, state: OpenBatch) -> bool:
        """Whether this producer looks after the batch.

        It also takes over the batches of a lane whose producer has died, because other lanes skip those records as
        already planned.
        """
        if state.lane == self._lane.name:
            return True
        return not state.lane_is_owned and self._lane.name != REPLAY and state.status != "halted"

    def _hold_lane(self) -> bool:
        if time.monotonic() >= self._renew_at:
            if not self._lane.lease(self._report()):
                self._adopted = None
                self._planner.reset()
                return False
            self._renew_at = time.monotonic() + _RENEW_SECONDS
        return True

    def _report(self) -> dict[str, object]:
        backlog = self._planner.backlog
        return {
            "hostname": socket.gethostname(),
            "follow": self._options.follow,
            "backlog": backlog.size,
            "sizes": backlog.largest_sizes(_REPORTED_SIZES),
            "oldest": backlog.oldest,
            "finished": self.progress.is_complete,
            "stopping": self._stop_asked,
            **self._sampler.report(),
        }

    def _adopt_spec(self, view: View) -> bool:
        while self._specs.complaints:
            complaint = self._specs.complaints.pop(0)
            self._say(complaint)
            self._lane.record([], Report(incidents=[Incident(time.time(), "ERROR", "transform", complaint)]))
        latest, before = self._specs.latest, self._adopted
        if latest is before and view.spec:
            return False
        if memory := self._lane.job.client.info("memory").get("maxmemory"):
            self._spool_limit, self._held_limit = min(MAX_BYTES_IN_REDIS, memory // 4), min(MAX_HELD_BYTES, memory // 4)
        self._lane.adopt_spec(pack(latest))
        for state in self._lane.poll().batches:
            if state.lane == self._lane.name and state.kind in ("halted", "unavailable", "unequipped"):
                self._lane.retry(state.id)
        self._adopted = latest
        self._writes_whole_parts = all(target.writes_whole_parts for target in build_targets(latest.targets).values())
        if before and before.rules != latest.rules:
            self._say("the changed rules apply from the next batch")
        return True

    def _looks_after_parked(self, view: View) -> bool:
        return self._lane.name == LIVE or not (view.live_is_owned or self._lane.name == REPLAY)

    def _recover(self, view: View, batches: list[OpenBatch]) -> None:
        moving, held = _stored_bytes(view, batches)
        for state in batches:
            if state.status == "unreachable" and moving < self._spool_limit:
                moving += self._planner.recover(state)
            elif state.is_held and state.status == "waiting" and moving + held < self._held_limit:
                held += self._planner.recover(state)

    def _plan_and_dispatch(self, view: View, batches: list[OpenBatch]) -> bool:
        """Add the new batches to `batches`. Return whether no more may be planned until one of them moves on."""
        window = max(2, view.slots)
        room = window - self._dispatcher.dispatch(batches, view.parked, window)
        moving, held = _stored_bytes(view, batches)
        while room > 0 and not view.paused:
            has_memory = moving < self._spool_limit and moving + held < self._held_limit
            if len(batches) >= max(MAX_OPEN_BATCHES, 3 * view.slots) or not has_memory:
                return True
            size = self._next_size(view, batches)
            if not size or not (opened := self._planner.plan(view, size)):
                return False
            batches.append(opened)
            self._dispatcher.dispatch_new(batches, view.parked, window)
            room, moving = room - 1, moving + opened.spooled
        return room <= 0

    def _next_size(self, view: View, batches: list[OpenBatch]) -> int:
        largest, options = self._planner.largest_batch(), self._options
        largest = largest if self._writes_whole_parts else min(largest, LARGEST_FOR_EVENT_TARGETS)
        size = options.batch_bytes or self._sizer.size(view.counts, self._planner.backlog.size, view.slots, largest)
        size = min(size, self._spool_limit) if self._spool_limit < MAX_BYTES_IN_REDIS else size
        if options.throttle:
            size = min(size, options.throttle.allowance(view.counts, self._open_bytes(batches)))
        return size

    def _open_bytes(self, batches: list[OpenBatch]) -> int:
        """A batch may have a thousand pieces, so its size is added up only once."""
        known, lane = self._sizes, self._lane
        self._sizes = {
            state.id: known.get(state.id) or (batch.size if (batch := lane.batch(state.id)) else 0) for state in batches
        }
        return sum(self._sizes.values())

    def _update_progress(self, view: View, batches: list[OpenBatch], halted: bool) -> None:
        progress = self.progress
        progress.counts = Counter(view.counts) - (self._counts_before or Counter())
        parked = view.parked.size if self._looks_after_parked(view) else 0
        progress.remaining_bytes = self._planner.backlog.size + self._open_bytes(batches) + parked
        problems = (state.problem for state in batches if state.problem and state.kind != "unreachable")
        progress.problems, progress.source_outage = list(dict.fromkeys(problems)), self._planner.backlog.outage
        if halted:
            progress.phase = "halted"
        elif self._stop_asked:
            progress.phase = "draining"
        elif view.paused:
            progress.phase = "paused"
        else:
            progress.phase = "no workers" if batches and not view.slots else "running"

    def _is_over(self, view: View, batches: list[OpenBatch], halted: bool) -> bool:
        running = any(state.status == "running" and not state.is_due for state in batches)
        if halted:
            return not running and (self._stop_asked or not self._options.follow)
        if self._drain_until is not None:
            moving = running or (view.slots and any(state.kind in ("", "unreachable") for state in batches))
            return time.monotonic() > self._drain_until or (
                (view.paused or self._planner.is_exhausted()) and not moving
            )
        inherited = any(state.id.startswith(self._inherited) and state.status != "halted" for state in view.batches)
        has_parked = view.parked.count and self._looks_after_parked(view)
        self.progress.is_complete = self._planner.is_exhausted() and not (batches or inherited or has_parked)
        return self.progress.is_complete

    def _wait_after_outage(self, error: Exception) -> None:
        if isinstance(error, Unavailable):
            with suppress(RedisError):
                self._sampler.note_trouble(hide_passwords(str(error)))
        else:
            self.progress.phase = "no Redis"
            self._dispatcher.reconnect()
        if not self._trouble:
            self._trouble = str(error)
            self._say(f"{error}; trying again" if isinstance(error, Unavailable) else f"waiting for Redis: {error}")
        self._lane.forget_shards()
        self._planner.reset()
        self._renew_at = 0
        time.sleep(0.3)


def _stored_bytes(view: View, batches: list[OpenBatch]) -> tuple[int, int]:
    """Return how much of Redis's memory the batches take that are on their way, and how much the held ones take."""
    held = sum(state.spooled for state in batches if state.is_held)
    return view.outbox_bytes + sum(state.spooled for state in batches) - held, held + view.parked.stored_bytes

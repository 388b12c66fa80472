"""Sends a Celery message for each batch that needs a worker, and sends it again if the broker loses it."""

import secrets
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePath

from celery import Celery

from producer.ordering import Ordering
from shardmill.batch import LIVE, Batch
from shardmill.ledger.keys import BROKER_PREFIX
from shardmill.ledger.lane import Lane
from shardmill.ledger.server.broker import CATCH_UP_QUEUE, LIVE_QUEUE, TASK
from shardmill.ledger.views import OpenBatch, Parked

_CHECK_SECONDS = 1
_LOST_AFTER_SECONDS = 3
"""A message that has left the queue is claimed within milliseconds, unless the worker that took it has died."""


@dataclass
class _Message:
    task_id: str
    queue: str
    seen_at: float


class Dispatcher:
    def __init__(self, lane: Lane, app: Celery, ordering: Ordering | None) -> None:
        self._lane, self._app, self._ordering = lane, app, ordering
        self._messages: dict[str, _Message] = {}
        self._next_check = 0.0
        self._connection = app.connection_for_write()

    @property
    def queued(self) -> int:
        """How many of its messages no worker has taken yet."""
        return len(self._messages)

    def reconnect(self) -> None:
        """After an error of Redis. The open connection may lead to a server that is no longer the primary."""
        self._connection.collect()
        self._connection = self._app.connection_for_write()

    def dispatch(self, batches: list[OpenBatch], parked: Parked, window: int) -> int:
        """Send the batches that are due, keeping at most `window` messages queued. Return how many wait for a worker.

        Every producer uses the same window and the queue is first in, first out, so jobs get equal shares of the
        workers. Held batches have a separate window, so that their retries do not crowd out new batches for the healthy
        targets.
        """
        self._forget_settled(batches)
        queued = Counter(state.is_held for state in batches if state.id in self._messages)
        waiting = 0
        allowed = self._ordering.allowed_targets(batches, parked) if self._ordering else {}
        for state in batches:
            only = allowed.get(state.id)
            waiting += state.needs_worker and not state.is_held
            is_blocked = only is not None and only <= state.written
            sendable = state.needs_worker and not is_blocked and state.id not in self._messages
            if sendable and queued[state.is_held] < window and (batch := self._lane.batch(state.id)):
                self._send(state.id, batch, only)
                queued[state.is_held] += 1
        return waiting

    def dispatch_new(self, batches: list[OpenBatch], parked: Parked, window: int) -> None:
        """Send the batch that has just been appended to `batches`, for which `dispatch` has left room in the window."""
        if self._ordering:
            self.dispatch(batches, parked, window)
        elif batch := self._lane.batch(batches[-1].id):
            self._send(batches[-1].id, batch, None)

    def _forget_settled(self, batches: list[OpenBatch]) -> None:
        """Forget the messages that a worker has claimed, and those that have been lost, so that these are
        sent again.
        """
        unclaimed = {state.id: state.holder for state in batches if state.needs_worker}
        self._messages = {
            id: message
            for id, message in self._messages.items()
            if unclaimed.get(id, message.task_id) != message.task_id
        }
        now = time.monotonic()
        doubtful = [message for message in self._messages.values() if now - message.seen_at > _CHECK_SECONDS]
        if not doubtful or now < self._next_check:
            return
        self._next_check = now + _CHECK_SECONDS
        for queue in {message.queue for message in doubtful}:
            queued = b"".join(self._lane.job.client.lrange(BROKER_PREFIX + queue, 0, -1))
            for message in doubtful:
                if message.task_id.encode() in queued:
                    message.seen_at = now
        self._messages = {id: each for id, each in self._messages.items() if now - each.seen_at < _LOST_AFTER_SECONDS}

    def _send(self, id: str, batch: Batch, only: frozenset[str] | None) -> None:
        job = self._lane.job
        message = _Message(f"{id}-{secrets.token_hex(3)}", LIVE_QUEUE if batch.lane == LIVE else CATCH_UP_QUEUE, 0)
        self._app.send_task(
            TASK,
            (job.name, job.host, id),
            {} if only is None else {"only": sorted(only)},
            task_id=message.task_id,
            queue=message.queue,
            argsrepr=_label(job.name, batch),
            connection=self._connection,
        )
        message.seen_at = time.monotonic()
        self._messages[id] = message


def _label(job: str, batch: Batch) -> str:
    """What Flower shows as the task's arguments."""
    first, others = batch.pieces[0], len(batch.pieces) - 1
    lane = "" if batch.lane == LIVE else f" ({batch.lane})"
    more = f" and {others} more" if others else ""
    return f"job={job}{lane} shard={PurePath(first.name).name} range={first.start}-{first.end}{more}"

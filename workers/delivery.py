"""Writes a batch to all its targets. A failure at one target does not keep the others from being written."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import msgspec
from redis import RedisError

from shardmill.batch import Piece
from shardmill.core.dead_letters import DeadLetter, DeadLetterChunk, DeadLetterChunker
from shardmill.core.provenance import UNKNOWN, Provenance, ProvenanceLog
from shardmill.core.variables import hide_passwords
from shardmill.errors import MissingDependency, ShardmillError, Unavailable
from shardmill.ledger.attempt import Done, Written
from sinks.protocol import Delivery, Draft, Target

_SLOW_SECONDS = 5
Origins = Mapping[int | None, tuple[Piece, int]]
"""Maps an event's ordinal at its target to the piece and offset of the record that it came from."""


class _Refusals:
    """Collects the events that one target refuses. Each has the batch's first position until `traced` finds its own."""

    def __init__(self, delivery: Delivery, first: Piece) -> None:
        self._target, self._first = delivery.target, first
        self._provenance = delivery.provenance
        self._key = f"{delivery.batch}:{delivery.target}"
        self.chunker = DeadLetterChunker(self._key)
        self.ordinals: list[int | None] = []

    def add(self, event: bytes, reason: str, ordinal: int | None = None) -> None:
        first, reason = self._first, hide_passwords(f"target '{self._target}' refused the event: {reason}")
        letter = DeadLetter(first.shard, first.name, first.start, "deliver", reason, event, target=self._target)
        self.chunker.add(letter)
        self.ordinals.append(ordinal)

    def traced(self, origins: Origins) -> list[DeadLetterChunk]:
        chunker = DeadLetterChunker(self._key)
        letters = (letter for chunk in self.chunker.chunks() for letter in chunk.letters())
        times = self._times()
        for letter, ordinal in zip(letters, self.ordinals, strict=True):
            piece, offset = origins.get(ordinal, (self._first, self._first.start))
            time = times.get(ordinal)
            place = {"shard": piece.shard, "name": piece.name, "offset": offset, "modified": piece.modified}
            chunker.add(msgspec.structs.replace(letter, **place, time=time))
        return chunker.chunks()

    def _times(self) -> dict[int | None, int | None]:
        """By the ordinal of each refused event, the time of its record."""
        if self._provenance is None:
            return {}
        ordinals = sorted({each for each in self.ordinals if each is not None})
        entries = self._provenance.select(ordinals)
        times = (None if entry.origin == UNKNOWN else int(time) for entry in entries for time in entry.times)
        return dict(zip(ordinals, times, strict=True))


class TargetCalls:
    """Times the call to a target that is in progress, so that another thread can report a target that hangs."""

    def __init__(self) -> None:
        self._current: tuple[str, float] | None = None

    @contextmanager
    def timing(self, target: str) -> Iterator[None]:
        self._current = target, time.monotonic()
        try:
            yield
        finally:
            self._current = None

    def slow_target(self) -> str:
        current = self._current
        return current[0] if current and time.monotonic() - current[1] >= _SLOW_SECONDS else ""


class Drafts:
    def __init__(
        self,
        targets: Mapping[str, Target],
        delivery: Callable[[str], Delivery],
        first: Piece,
        done: Done,
        calls: TargetCalls,
        only: Collection[str] | None = None,
    ) -> None:
        """If `only` is given, any other target that has events to take holds the batch."""
        self._targets, self._delivery, self._first, self._only = targets, delivery, first, only
        self._calls = calls
        self._drafts: dict[str, Draft] = {}
        self._refused: dict[str, _Refusals] = {}
        self._provenance: dict[str, ProvenanceLog | None] = {}
        self.done = dict(done)
        self.errors: dict[str, Exception] = {}

    def begin_remaining(self) -> bool:
        """Open the targets that still need the batch. Return False if all are down, so that the rules need not run."""
        for name in self._targets.keys() - self.done.keys():
            self.add(name, ())
        return bool(self._drafts) or not self.errors

    def add(self, name: str, events: Sequence[object], provenance: Provenance | None = None) -> None:
        if name in self.done or name in self.errors:
            return
        with self._noting_errors(name):
            if name not in self._drafts:
                self._drafts[name] = self._begin(name)
            if provenance and (log := self._provenance[name]):
                log.add(provenance)
            if events:
                self._drafts[name].add(events)

    def publish(self) -> None:
        for name in self._targets:
            if name not in self.done and name not in self.errors:
                with self._noting_errors(name):
                    draft = self._drafts.get(name)
                    size = draft.publish() if draft else 0
                    self.done[name] = Written(size, self._refused[name].chunker.chunks() if draft else [])

    def trace_refusals(self, find: Callable[[str, Collection[int]], Origins]) -> None:
        """Give refused events the positions of their records. Call it after `publish`.

        `find` is called with a target's name and the ordinals of the events that it refused.
        """
        for name, refusals in self._refused.items():
            if name in self.done and (ordinals := {each for each in refusals.ordinals if each is not None}):
                self.done[name] = Written(self.done[name].size, refusals.traced(find(name, ordinals)))

    def close(self) -> None:
        while self._drafts:
            self._drafts.popitem()[1].close()

    @property
    def refused_bytes(self) -> int:
        return sum(refusals.chunker.packed_bytes for refusals in self._refused.values())

    @property
    def lacks_dependency(self) -> bool:
        return all(isinstance(error, MissingDependency) for error in self.errors.values())

    @property
    def problem(self) -> str:
        return hide_passwords("; ".join(f"target '{name}': {_describe(error)}" for name, error in self.errors.items()))

    def _begin(self, name: str) -> Draft:
        if self._only is not None and name not in self._only:
            raise Unavailable("it must take the earlier batches first, as the job is ordered")
        delivery = self._delivery(name)
        self._refused[name], self._provenance[name] = _Refusals(delivery, self._first), delivery.provenance
        return self._targets[name].begin(replace(delivery, refuse=self._refused[name].add))

    @contextmanager
    def _noting_errors(self, name: str) -> Iterator[None]:
        try:
            with self._calls.timing(name):
                yield
        except RedisError:  # A target has asked the ledger, and it is not the target that is down.
            raise
        except Exception as error:
            if not isinstance(error, OSError | ShardmillError):
                logging.getLogger("shardmill").exception("target '%s' raised", name)
            self.errors[name] = error


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) if isinstance(error, ShardmillError) else f"{type(error).__name__}: {error}"

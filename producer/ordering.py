"""Decides how far each open batch of an ordered job may go, so that every target gets each log in order."""

from collections.abc import Callable, Sequence

from shardmill.batch import LIVE, Shard
from shardmill.ledger.lane import Lane
from shardmill.ledger.views import OpenBatch, Parked


class Ordering:
    def __init__(self, lane: Lane, log_of: Callable[[Shard], str]) -> None:
        self._lane, self._log_of = lane, log_of
        self._logs: dict[str, set[str]] = {}
        """By batch id, the logs that its pieces are from."""

    def allowed_targets(self, batches: Sequence[OpenBatch], parked: Parked) -> dict[str, frozenset[str]]:
        """For each batch that follows open or parked ones of the same log, the targets that have taken all of those.

        The parked batches count as having every log.
        """
        self._logs = {state.id: self._logs.get(state.id) or self._logs_in(state.id) for state in batches}
        allowed: dict[str, frozenset[str]] = {}
        taken: dict[tuple[str, str], frozenset[str]] = {}
        for state in batches:
            logs = [(state.lane, log) for log in self._logs[state.id]]
            limits = {taken[log] for log in logs if log in taken}
            if parked.count and state.lane == LIVE and state.id > parked.first:
                limits.add(parked.written)
            if limits:
                allowed[state.id] = frozenset.intersection(*limits)
            taken |= {log: taken.get(log, state.written) & state.written for log in logs}
        return allowed

    def _logs_in(self, id: str) -> set[str]:
        batch, shards = self._lane.batch(id), self._lane.shards
        pieces = batch.pieces if batch else ()
        return {self._log_of(shards[piece.shard]) if piece.shard in shards else piece.name for piece in pieces}

"""Turns stored dead letters into batches, so that a replay has the same guarantee as the job."""

import socket
import time

from msgspec.structs import replace

from producer.planning.protocol import Backlog
from shardmill.batch import BATCH_BYTES, Batch, Payload, Piece, Shard
from shardmill.core.dead_letters import DeadLetter, DeadLetterChunk, DeadLetterStore
from shardmill.ledger.lane import Lane
from shardmill.ledger.views import OpenBatch, View

_MAX_LETTERS = 5000


def piece_of(letter: DeadLetter, chunk: DeadLetterChunk, now: float) -> Piece:
    """Return the piece whose bytes are the letter's record."""
    piece = Piece(letter.shard, letter.name, letter.offset, letter.offset + len(letter.record), now, letter.layout)
    # A message has no file time. The time of its failure is close to when it was read, however late the replay is.
    modified = letter.modified or chunk.failed_at
    return replace(piece, oversize=letter.oversize, target=letter.target, time=letter.time, modified=modified)


class ReplayPlanner:
    """Replays the dead letters that are stored when it starts. Those that fail again wait for the next replay."""

    def __init__(self, lane: Lane, store: DeadLetterStore) -> None:
        self._lane, self._store = lane, store
        self.backlog = Backlog()
        self._keys: list[str] | None = None
        self._bytes_per_chunk = 0

    def look(self, view: View) -> None:
        if self._keys is None:
            self._keys = self._store.keys()
        # Leave out the letters that an interrupted replay has already put into open batches. Those of its finished
        # batches are no longer in the store, because the producer has just emptied the outbox.
        taken = {key for batch in self._lane.batches(view.batches) for key in batch.replaces}
        if any(self._lane.batch(state.id) is None for state in view.batches):
            self._lane.job.collect_letters(self._store)
        self._keys = [key for key in self._keys if key not in taken]
        self.backlog.size = len(self._keys) * self._bytes_per_chunk

    def plan(self, view: View, size: int) -> OpenBatch | None:
        keys, now = self._keys or [], time.time()
        pieces: list[Piece] = []
        payload: Payload = {}
        count = 0
        while count < len(keys) and len(pieces) < _MAX_LETTERS and size > 0:
            chunk = self._store.chunk(keys[count])
            count += 1
            if chunk is None:
                continue
            for letter in chunk.letters():
                payload[len(pieces)] = letter.record
                pieces.append(piece_of(letter, chunk, now))
                size -= len(letter.record)
        opened = None
        if pieces:
            batch = Batch(self._lane.name, now, pieces, socket.gethostname(), replaces=tuple(keys[:count]))
            self._bytes_per_chunk = batch.size // count
            opened = self._lane.open(batch, payload, [])
        if opened or not pieces:
            del keys[:count]
        return opened

    def log_of(self, shard: Shard) -> str:
        return shard.name

    def largest_batch(self) -> int:
        return BATCH_BYTES

    def recover(self, state: OpenBatch) -> int:
        return 0

    def stop(self) -> None:
        self._keys = []

    def is_exhausted(self) -> bool:
        return self._keys == []

    def reset(self) -> None:
        pass

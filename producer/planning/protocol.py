"""The interface between the producer and its planner. There is one planner for sources, and one for replays."""

from dataclasses import dataclass, field
from typing import Protocol

from shardmill.batch import Shard
from shardmill.ledger.views import OpenBatch, View


@dataclass
class Backlog:
    """What the source holds that has not been planned yet."""

    size: int = 0
    waiting: dict[str, float] = field(default_factory=dict)
    """When each shard's oldest unplanned bytes arrived, by shard id."""
    unread: dict[str, int] = field(default_factory=dict)
    """How many bytes of each shard have not been cut yet, by shard id."""
    sizes: dict[str, int] = field(default_factory=dict)
    """The current `Shard.size` of the shards for which the ledger's is too low, by shard id.

    The ledger learns a shard's size only when it is cut, which does not happen while the job is paused or held.
    """
    problems: dict[str, None] = field(default_factory=dict)
    """One message for each shard that cannot be read. It is a dict to keep them in order without repeats."""
    unfinished: dict[str, int] = field(default_factory=dict)
    """The sizes of last records that their writers have not finished, by shard name. `size` does not include them."""
    outage: str = ""
    """Why the source cannot be read for now. It begins with its kind, such as `Unauthorized:`."""
    retained: int | None = None
    """How many bytes of log the source keeps for the job, if it is one that does."""

    @property
    def oldest(self) -> float | None:
        return min(self.waiting.values(), default=None)

    def largest_sizes(self, most: int) -> dict[str, int]:
        """Return the `sizes` of the shards that have most unread bytes."""
        return {id: self.sizes[id] for id in sorted(self.sizes, key=self.unread.__getitem__, reverse=True)[:most]}


class Planner(Protocol):
    backlog: Backlog

    def look(self, view: View) -> None:
        """Bring the backlog up to date."""

    def plan(self, view: View, size: int) -> OpenBatch | None:
        """Open a batch of about `size` bytes, if one is due."""

    def largest_batch(self) -> int:
        """Return how large the next batch may be."""

    def log_of(self, shard: Shard) -> str:
        """Name the log that a shard is a generation of."""

    def recover(self, state: OpenBatch) -> int:
        """Store in the ledger the bytes that an open batch needs there, and report any that are gone.

        Those are the bytes that a worker could not read, or that the source may not keep for as long as the batch is
        held. Return by how much its payload has grown.
        """

    def stop(self) -> None:
        """Stop planning, except for input that exists only in this process and would be lost."""

    def is_exhausted(self) -> bool: ...

    def reset(self) -> None:
        """Forget any state that the ledger may not have stored, as after an outage of Redis."""

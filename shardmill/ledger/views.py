"""Read-only views of one host's part of the ledger."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from operator import attrgetter
from typing import Literal

import msgspec

from shardmill.batch import LIVE, OPEN_END, Batch, Claim, Shard
from shardmill.ledger.keys import Keys
from shardmill.ledger.presence import PRESENCE_MILLISECONDS
from shardmill.ledger.server.connection import Client, run_confirmed, run_script

HoldKind = Literal["unavailable", "unequipped", "unreachable", "halted", "died"]
"""Why a batch was given back: a target is down, this worker lacks a driver or folder, it cannot read the source,
`on_failure: stop` applies, or the worker died. These names are stored in the ledger.
"""

_READING_SECONDS = 10
"""Callers read the clock before they read the lanes, so a lease may seem to have been renewed up to this much in the
future without the clock having been stepped back.
"""


class OpenBatch(msgspec.Struct, frozen=True, array_like=True):
    """The state of a batch that has been planned and not yet committed."""

    id: str
    lane: str
    lane_is_owned: bool
    """Whether a producer currently runs the batch's lane."""
    status: Literal["waiting", "running", "unreachable", "halted"]
    is_due: bool
    """True once its back-off has passed, or the lease of the task that was running it has expired."""
    holder: str
    """The id of the task that claimed it last."""
    kind: HoldKind | Literal[""]
    problem: str
    spooled: int
    """How many bytes of its payload are stored in Redis."""
    spec: str
    written: frozenset[str] = frozenset()
    """The targets that have taken it, while others hold it."""

    @property
    def is_held(self) -> bool:
        """A retry clears `kind`, but a batch that only some targets have taken is still held for the others."""
        return self.kind in ("unavailable", "unequipped") or bool(self.written)

    @property
    def needs_worker(self) -> bool:
        return self.is_due and self.status in ("waiting", "running")


class Parked(msgspec.Struct, frozen=True, array_like=True):
    """The live job's held batches that wait for their turn to be tried again, and so are not in `View.batches`."""

    count: int
    size: int
    """How many bytes of the source they hold."""
    stored_bytes: int
    """About how much of Redis's memory they take."""
    first: str = ""
    """The id of the one that will be taken up next."""
    written: frozenset[str] = frozenset()
    """In an ordered job, the targets that have taken all of them."""


class View(msgspec.Struct, array_like=True):
    """One consistent snapshot of the ledger, which the producer takes at the start of each step."""

    ledger: str
    paused: bool
    shard_version: int
    forgotten_version: int
    """The version of the shard table at which a shard was last deleted from it."""
    outbox_bytes: int
    slots: int
    """The number of worker processes on this Redis, for all jobs together."""
    sequence: int
    begun: bool
    """Whether the lane has looked at its source before. `start: end` applies only to the first look."""
    spec: str
    planned: int
    """How many batches the host has planned, on all its lanes."""
    results: int
    """How many committed batches have results that no producer has applied to the shards yet."""
    live_is_owned: bool
    parked: Parked
    batches: list[OpenBatch]
    """The open batches of all the host's lanes. Those of one lane are in the order in which they were planned."""
    counts: dict[str, int]


class LaneReport(msgspec.Struct, frozen=True):
    """What a lane's producer reported when it last renewed its lease; see `Producer._report` and `Sampler.report`."""

    renewed: int = 0
    expires: int = 0
    claim: Claim = Claim()
    hostname: str | None = None
    follow: bool = False
    finished: bool = False
    stopping: bool = True
    backlog: int = 0
    sizes: dict[str, int] = {}
    oldest: float | None = None
    trend: float = 0
    waiting: dict[str, float] = {}
    trouble: tuple[float, str] | None = None
    alone_since: float | None = None
    retained_bytes: int | None = None
    """How much log the source keeps for the job. None unless the source is one that does."""

    def is_owned(self, now: float) -> bool:
        """A lease that was renewed in the future dates from before the clock was stepped back, and has ended."""
        return self.renewed / 1000 - _READING_SECONDS <= now < self.expires / 1000


_decode_view = msgspec.json.Decoder(View).decode


def poll(client: Client, keys: Keys, lane: str, *, confirmed: bool = False) -> View:
    run = run_confirmed if confirmed else run_script
    view = _decode_view(run(client, "poll", keys, {"lane": lane, "presence": PRESENCE_MILLISECONDS}))
    view.batches.sort(key=attrgetter("id"))
    view.counts = Counter(view.counts)
    return view


def parked_starts(client: Client, keys: Keys, view: View) -> dict[str, int]:
    """By shard id, an offset at or before which the shard's parked pieces begin."""
    starts = client.hgetall(keys.parked_starts) if view.parked.count else {}
    return {id.decode(): int(start) for id, start in starts.items()}


def checkpoints(shards: Iterable[Shard], open_batches: Iterable[Batch], parked: Mapping[str, int]) -> dict[str, int]:
    """For each shard id, an offset before which the live job has delivered everything.

    That is the start of the shard's earliest open or parked piece, or its cursor if it has none.
    """
    cursors = ((shard, shard.cursors.get(LIVE, 0)) for shard in shards)
    reached = {shard.id: shard.size if cursor == OPEN_END else cursor for shard, cursor in cursors}
    starts = ((piece.shard, piece.start) for batch in open_batches if batch.lane == LIVE for piece in batch.pieces)
    for id, start in chain(starts, parked.items()):
        reached[id] = min(start, reached.get(id, 0))
    return reached


def as_counts(fields: dict[bytes, bytes]) -> Counter[str]:
    return Counter({name.decode(): int(amount) for name, amount in fields.items()})

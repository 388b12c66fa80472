"""What the ledger holds for `backfill --replace`. A host has at most one unfinished replacement."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from shardmill.batch import Claim, Shard, is_replacement, pack, unpack
from shardmill.errors import ShardmillError
from shardmill.ledger import views
from shardmill.ledger.job import JobLedger
from shardmill.ledger.keys import Keys
from shardmill.ledger.server.connection import Client, confirm, run_confirmed

FORMAT = 1


class Extent(NamedTuple):
    """Positions of a shard that a replacement has read, and how many records it has run again from them."""

    shard: str
    first: int
    last: int
    records: int


class ReplacementPlan(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    lane: str
    """It also names the replacement in the targets."""
    claim: Claim
    spec: str
    """The version of the spec that it began with."""
    targets: dict[str, Any]
    shards: dict[str, Shard]
    """The shards when it began. Their cursors say which records had been planned by then; only those are replaced."""
    awaited: tuple[str, ...]
    """The batches that were open then. Their events must be in the targets before they can be replaced."""
    is_staged: bool = False
    """True once all its events are staged and checked. From then on some targets may have been swapped."""


def read_plan(job: JobLedger) -> ReplacementPlan | None:
    if not (packed := job.client.get(job.keys.replacement)):
        return None
    if (version := unpack(packed, dict)["format"]) > FORMAT:
        raise ShardmillError(f"the job's unfinished replacement has format {version}; upgrade shardmill to finish it")
    return unpack(packed, ReplacementPlan)


def store_plan(job: JobLedger, plan: ReplacementPlan) -> None:
    job.client.set(job.keys.replacement, pack(plan))
    confirm(job.client)


def forget_plan(job: JobLedger) -> None:
    job.client.delete(job.keys.replacement, job.keys.replacement_reads)
    confirm(job.client)


def extents_by_batch(job: JobLedger) -> dict[str, list[Extent]]:
    stored = job.client.hgetall(job.keys.replacement_reads)
    return {id.decode(): msgspec.msgpack.decode(each, type=list[Extent]) for id, each in stored.items()}


def open_batch_ids(job: JobLedger) -> list[str]:
    """The host's open batches, including those that are parked."""
    opened, parked = job.client.pipeline().smembers(job.keys.open).lrange(job.keys.parked, 0, -1).execute()
    return [entry.decode().partition(" ")[0] for entry in (*opened, *parked)]


def abandon_lane(job: JobLedger, lane: str) -> None:
    """Close the lane's batches without a commit, and take the lane off the list that `status` shows."""
    while ids := [state.id for state in views.poll(job.client, job.keys, lane).batches if state.lane == lane]:
        job.client.pipeline().delete(*(job.keys.batch + id for id in ids)).srem(job.keys.open, *ids).execute()
    job.client.srem(job.keys.lanes, lane)


def note_untraced(client: Client, keys: Keys, ends: Mapping[str, int], **settings: str) -> None:
    """Record, by shard id, a position before which events may lack their provenance in some target."""
    run_confirmed(client, "untraced", keys, {"ends": {id: f"{end:020d}" for id, end in ends.items()}, **settings})


def note_time_settings(job: JobLedger, checksum: int) -> None:
    """What was delivered under other settings, or by a release that recorded none, has no usable provenance."""
    if job.client.hget(job.keys.host, "time_settings") != b"%d" % checksum:
        ends = {shard.id: max(delivered_cursors(shard).values(), default=0) for shard in job.shards()}
        note_untraced(job.client, job.keys, {id: end for id, end in ends.items() if end}, settings=str(checksum))


def untraced_ends(job: JobLedger) -> dict[str, int]:
    return {id.decode(): int(end) for id, end in job.client.hgetall(job.keys.untraced).items()}


def delivered_cursors(shard: Shard) -> dict[str, int]:
    """The cursors of the lanes that deliver records for the first time."""
    return {lane: cursor for lane, cursor in shard.cursors.items() if not is_replacement(lane)}

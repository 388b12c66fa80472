"""How the live job and its backfills share a shard without delivering any record twice."""

from collections.abc import Iterator
from hashlib import blake2b

import msgspec

from shardmill.batch import LIVE, Claim, Shard
from shardmill.ledger.job import JobLedger
from shardmill.ledger.replacement import delivered_cursors


def overlap(shard: Shard, lane: str, start: int) -> tuple[list[str], int | None]:
    """Return the other lanes that have already planned the byte at `start`, and the next offset at which
    that changes.
    """
    covering, stops = [], []
    for other, begins, ends in extents(shard):
        if other != lane and begins < ends and start < ends:
            stops.append(ends if begins <= start else begins)
            if begins <= start:
                covering.append(other)
    return sorted(covering), min(stops, default=None)


def backfill_lane(ledger: JobLedger, claim: Claim, *, again: bool) -> str:
    """Name a backfill's lane. The same command gets the same name, so an interrupted backfill resumes.

    `--again` gets a new lane each time that the previous one has finished.
    """
    name = f"backfill-{blake2b(msgspec.json.encode(claim), digest_size=4).hexdigest()}"
    if not again:
        return name
    lanes, repeat = ledger.lanes(), 1
    while lanes.get(f"{name}-{repeat}", {}).get("finished"):
        repeat += 1
    return f"{name}-{repeat}"


def extents(shard: Shard) -> Iterator[tuple[str, int, int]]:
    """Yield each lane, and from where to where it has planned the shard."""
    for lane, cursor in delivered_cursors(shard).items():
        yield lane, shard.begins if lane == LIVE else 0, cursor

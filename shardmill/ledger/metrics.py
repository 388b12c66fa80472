"""The figures that commits add up, and how to read them back.

Counters are `ingest`, `deliver`, `dropped`, `failed`, `bytes_read`, `bytes_written`, `bytes_lost`, `batches`,
`scanned`, `already_taken`, `busy_ms`, `unsupported`, `refused`, `target:<name>`, `target_bytes:<name>`,
`miss:<line>:<function>` and `warning:<name>`. Latencies are histograms, weighted by records. history.py reads figures
over time.
"""

import math
import re
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from hashlib import blake2b
from itertools import accumulate
from typing import Any, Literal

import msgspec

from shardmill.ledger.keys import Keys
from shardmill.ledger.server.connection import Client, run_script
from shardmill.ledger.views import HoldKind, as_counts

SAMPLE_CHARACTERS = 300
_MESSAGE_CHARACTERS = 1000
_SHARD_NAME_CHARACTERS = 100
_BUCKET_RATIO = 1.2
_PARTICULARS = re.compile(r"""(?<!target )(?<!\w)'[^']*'|"[^"]*"|\w*\d[\w.,]*""")

Action = Literal["ingest", "transform", "deliver"]
Latency = Literal["system", "total"]
"""The time until a record's commit: "system" counts from when it was planned, "total" from when it was first seen."""
Peak = Literal["lag", "freshness", "backlog", "retained_wal"]
"""Figures of which each period keeps the highest value. Lag and freshness are in milliseconds, others in bytes."""


class Incident(msgspec.Struct, frozen=True, omit_defaults=True):
    """One row of the job's runtime exceptions."""

    time: float
    level: Literal["WARNING", "ERROR"]
    action: Action
    message: str
    count: int = 1
    """How often it occurred. It is 0 when an outage that has already been counted is reported as still going on."""
    line: int | None = None
    sample: str = ""

    @property
    def group(self) -> str:
        """An id that is the same for all messages which differ only in their numbers and quoted values."""
        pattern = _PARTICULARS.sub("", self.message[:_MESSAGE_CHARACTERS])[:200]
        kind = f"{self.level} {self.action} {self.line} {pattern}"
        return blake2b(kind.encode(errors="replace"), digest_size=5).hexdigest()


def hold_incident(now: float, kind: HoldKind | Literal[""], problem: str, count: int = 1) -> Incident:
    return Incident(now, "ERROR", "transform" if kind in ("halted", "died") else "deliver", problem, count)


class ShardCounts(msgspec.Struct, array_like=True, gc=False):
    ingest: int = 0
    failed: int = 0
    size: int = 0
    lag: int = 0
    """The highest lag, in milliseconds."""


class Report(msgspec.Struct):
    """Figures and exceptions that a Lua script adds to the metrics, atomically with the change that they describe."""

    counts: Counter[str] = msgspec.field(default_factory=Counter)
    latencies: Counter[str] = msgspec.field(default_factory=Counter)
    incidents: list[Incident] = msgspec.field(default_factory=list)
    peaks: dict[Peak, int] = msgspec.field(default_factory=dict)
    shards: dict[str, ShardCounts] = msgspec.field(default_factory=dict)

    def add_latency(self, kind: Latency, seconds: float, records: int) -> None:
        self.latencies[f"{kind}:{math.ceil(math.log(max(1, seconds * 1000), _BUCKET_RATIO))}"] += records
        self.latencies[f"sum:{kind}"] += round(max(0, seconds) * 1000 * records)

    def add_peak(self, peak: Peak, value: float) -> None:
        self.peaks[peak] = max(self.peaks.get(peak, 0), round(value))

    def add_shard(self, name: str, *, lag: float, ingest: int = 0, failed: int = 0, size: int = 0) -> None:
        shard = self.shards.setdefault(shard_label(name), ShardCounts())
        shard.ingest += ingest
        shard.failed += failed
        shard.size += size
        shard.lag = max(shard.lag, round(lag * 1000))
        if shard.lag > self.peaks.get("lag", -1):
            self.peaks["lag"] = shard.lag

    def add_loss(self, name: str, size: int) -> str:
        message = f"{name}: {size:,} bytes vanished before they were read"
        self.counts["bytes_lost"] += size
        self.incidents.append(Incident(time.time(), "ERROR", "ingest", message))
        return message

    def add_message_loss(self, name: str, messages: int, estimated_bytes: int) -> None:
        self.counts["bytes_lost"] += estimated_bytes
        self.incidents.append(
            Incident(time.time(), "ERROR", "ingest", describe_lost_messages(name, messages), messages)
        )

    def for_script(self) -> dict[str, Any]:
        return {
            "counts": dict(+self.counts),
            "latencies": dict(+self.latencies),
            "peaks": self.peaks,
            "shards": _shards_for_script(self.shards),
            "exceptions": list(map(_for_script, self.incidents)),
        }


def describe_lost_messages(name: str, messages: int) -> str:
    return f"{name}: {messages:,} of its messages vanished before they were read"


def _shards_for_script(shards: Mapping[str, ShardCounts]) -> dict[str, Any]:
    """A batch may have a thousand shards, so their figures are formatted and added up here and not by Redis."""
    counts = shards.values()
    sums = (sum(each.ingest for each in counts), sum(each.failed for each in counts), sum(each.size for each in counts))
    return {
        "names": list(shards),
        "figures": [f"{each.ingest} {each.failed} {each.size} {each.lag}" for each in counts],
        "total": "{} {} {} {}".format(*sums, max((each.lag for each in counts), default=0)),
    }


def _for_script(incident: Incident) -> dict[str, Any]:
    short = msgspec.structs.replace(incident, message=incident.message[:_MESSAGE_CHARACTERS])
    text = msgspec.json.encode(short).decode()
    return {"group": incident.group, "level": incident.level, "count": incident.count, "text": text}


def shard_label(name: str) -> str:
    """The name under which a shard's figures are stored. A very long name is shortened to its end and a hash.

    Figures go by name and not by id, so that a log keeps its figures when it is rotated.
    """
    if len(name) <= _SHARD_NAME_CHARACTERS:
        return name
    digest = blake2b(name.encode(errors="replace"), digest_size=4).hexdigest()
    return f"{digest}…{name[9 - _SHARD_NAME_CHARACTERS :]}"


def record(client: Client, keys: Keys, lane: str, report: Report, at: float | None = None) -> None:
    """Add a report that belongs to no change of the ledger. Use it only for samples that may safely be
    recorded twice.
    """
    moment = {} if at is None else {"at": int(at * 1000)}
    run_script(client, "record", keys, {"lane": lane, "report": report.for_script(), **moment})


def totals(client: Client, keys: Keys) -> Counter[str]:
    return as_counts(client.hgetall(keys.totals))


def incidents(client: Client, keys: Keys) -> list[Incident]:
    """Return the latest exceptions, the newest first."""
    return [msgspec.json.decode(entry, type=Incident) for entry in client.lrange(keys.exceptions, 0, -1)]


def with_prefix(counts: Mapping[str, int], prefix: str) -> dict[str, int]:
    return {name.removeprefix(prefix): amount for name, amount in counts.items() if name.startswith(prefix)}


def histogram(counts: Mapping[str, int], kind: Latency) -> list[tuple[int, int]]:
    """Buckets in ascending order, with their records."""
    return sorted((int(bucket), records) for bucket, records in with_prefix(counts, f"{kind}:").items())


def upper_bound(bucket: int) -> float:
    return round(_BUCKET_RATIO**bucket / 1000, 3)


def percentiles(counts: Mapping[str, int], kind: Latency) -> dict[str, float | None]:
    """Return p50, p95 and p99 in seconds. Each is its bucket's upper bound, at most a fifth above the true value."""
    buckets = histogram(counts, kind)
    below = list(accumulate(records for _, records in buckets))
    return {
        f"p{rank}": upper_bound(buckets[bisect_left(below, below[-1] * rank / 100)][0]) if buckets else None
        for rank in (50, 95, 99)
    }

"""The types that monitoring returns. `msgspec.to_builtins` turns each into JSON values. Times are Unix seconds."""

from typing import Literal, NamedTuple

from msgspec import Struct

from shardmill.ledger.metrics import Action

State = Literal["running", "held", "halted", "paused", "dead", "stopped", "idle"]
"""The state of a job. The less obvious ones:

- held: a source or target is unavailable.
- dead: a followed job's producer vanished without being asked to stop.
- stopped: there is no producer, and the job had not finished.
- idle: the last run finished.
"""
Percentiles = dict[str, float | None]
"""Seconds at `p50`, `p95` and `p99`."""


class Figure(NamedTuple):
    title: str
    unit: Literal["events/s", "bytes/s", "events", "bytes", "seconds", "ratio"]


FIGURES: dict[str, Figure] = {
    "ingest": Figure("Events read", "events/s"),
    "deliver": Figure("Events delivered", "events/s"),
    "failed": Figure("Events failed", "events/s"),
    "dropped": Figure("Events dropped", "events/s"),
    "catch_up": Figure("Events read by backfills and replays", "events/s"),
    "bytes_read": Figure("Bytes read", "bytes/s"),
    "bytes_written": Figure("Bytes written", "bytes/s"),
    "unsupported": Figure("Unsupported events", "events"),
    "delivery_ratio": Figure("Delivery ratio", "ratio"),
    "lag": Figure("Shard consumption latency", "seconds"),
    "backlog": Figure("Backlog", "bytes"),
    "retained_wal": Figure("Retained WAL", "bytes"),
    "freshness": Figure("Data freshness", "seconds"),
    **{
        f"{kind}_p{rank}": Figure(f"{kind.title()} latency, p{rank}", "seconds")
        for kind in ("system", "total")
        for rank in (50, 95, 99)
    },
}
"""The time series, by the names that `Series.values` and an alert rule's `figure` use.
Only `catch_up` counts backfills and replays."""


class Totals(Struct, frozen=True):
    """Counts of events and bytes, including those of backfills and replays."""

    ingest: int
    deliver: int
    dropped: int
    failed: int
    unsupported: int
    """The failed events that could not be decoded, were too large, or were refused by a target."""
    bytes_read: int
    bytes_written: int
    bytes_lost: int
    delivery_ratio: float | None
    targets: dict[str, int]


class Series(Struct, frozen=True):
    start: int
    """The range that was asked for, widened to whole minutes. The first and last step count only what lies in it."""
    end: int
    step: int
    times: list[int]
    """When each step begins."""
    values: dict[str, list[float | None]]
    """For each of `FIGURES`, a value for each time. None means unknown, as a latency is without deliveries."""
    totals: Totals
    detail_start: int
    """The part of the range that deliveries per target and exceptions cover. Old ones are kept by the half hour."""
    detail_end: int


class Backfill(Struct, frozen=True):
    start: float
    end: float
    state: Literal["running", "interrupted", "done"]
    ingest: int
    bytes_read: int
    backlog_bytes: int
    progress: float
    """From 0 to 1."""


class Overview(Struct, frozen=True):
    """A job at this moment."""

    job: str
    time: float
    state: State
    followed: bool
    paused: bool
    is_moving: bool
    """Whether the live job is running and nothing blocks it."""
    totals: Totals
    """Since the job's first run."""
    rates: dict[str, float]
    """`ingest`, `deliver`, `failed`, `bytes_read` and `bytes_written` per second, over the last one to two minutes.
    They are 0 unless `is_moving`."""
    latencies: dict[str, Percentiles]
    """The `system` and `total` latencies over the last five minutes."""
    lag_seconds: float
    freshness_seconds: float
    backlog_bytes: int
    backlog_is_known: bool
    """If not, nothing sees the source, and the backlog and lag are only the least that they can be."""
    backlog_trend: float
    """Bytes a second by which the backlog grows; negative if it shrinks."""
    catch_up_seconds: float | None
    """None if the backlog is not shrinking, or not known."""
    open_batches: int
    workers: int
    """The number of worker processes, which all jobs in this Redis share."""
    problems: list[str]
    slow_targets: list[str]
    """The targets to which a write has been in progress for more than five seconds."""
    backfills: list[Backfill]
    retained_wal_bytes: int | None = None
    """How much log PostgreSQL keeps for the job's replication slot, if it has one."""


class ShardFigures(Struct, frozen=True):
    name: str
    ingest: int
    failed: int
    bytes_read: int
    peak_lag_seconds: float
    lag_seconds: float
    """The current lag. `backlog_bytes` is also current, while the other figures cover the range."""
    backlog_bytes: int
    copy_progress: float | None = None
    """For a table: how much of its copy has been delivered, from 0 to 1."""


class Shards(Struct, frozen=True):
    start: int
    """The part of the range that the counts cover. It leaves out a part of an hour whose minutes are no longer kept."""
    end: int
    count: int
    active: int
    """How many had events in the range."""
    shards: list[ShardFigures]
    """Those furthest behind first, then the busiest."""
    backlog_is_known: bool


class ShardLags(Struct, frozen=True):
    step: int
    times: list[int]
    values: dict[str, list[float | None]]
    """Peak seconds, by shard."""


class Sample(Struct, frozen=True):
    time: float
    message: str
    event: str
    """The beginning of the record; empty if no event is at fault."""


class ExceptionGroup(Struct, frozen=True):
    id: str
    time: float
    """When it was last seen in the range."""
    first_time: float
    level: Literal["WARNING", "ERROR"]
    action: Action
    message: str
    kind: str
    """The kind of error that the message names, such as `Unauthorized`, or an empty string."""
    count: int
    ongoing: bool
    """Whether the error is blocking the job now."""
    catch_up: bool
    """Whether it comes from a backfill or a replay."""
    file: str
    line: int | None
    script_line: str
    """The text at `line`; empty if the script has changed since."""
    samples: list[Sample]


class Cluster(Struct, frozen=True):
    workers: dict[str, int]
    """The number of processes of each worker."""
    queues: dict[str, int]
    """The number of messages that wait in the queues `live` and `catch-up`."""

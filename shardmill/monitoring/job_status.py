"""A job's status at one moment: its state, lag, backlog and outages.

It is computed from the lanes and open batches in the ledger, so it is also right when no producer is running.
"""

from collections import Counter
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from shardmill.batch import LIVE, REPLAY, Batch, Piece
from shardmill.ledger import views
from shardmill.ledger.job import JobLedger
from shardmill.ledger.lane import LEASE_SECONDS
from shardmill.ledger.metrics import Incident, shard_label
from shardmill.ledger.sampling import held_incidents
from shardmill.ledger.views import LaneReport
from shardmill.monitoring.figures import Backfill, State


class HostStatus:
    """The part of a job that one host's producer reads."""

    def __init__(self, ledger: JobLedger, now: float) -> None:
        self.ledger, self._now = ledger, now
        self.view = views.poll(ledger.client, ledger.keys, LIVE)
        self.lanes = ledger.lane_reports()
        self.live = self.lanes.get(LIVE, LaneReport(finished=True))

    def is_owned(self, lane: LaneReport) -> bool:
        """Tell whether a running producer holds the lane's lease."""
        return lane.is_owned(self._now)

    @property
    def dead_since(self) -> float | None:
        """When a following producer last renewed its lease, if it then vanished without being asked to stop."""
        live = self.live
        vanished = live.follow and not (self.is_owned(live) or live.finished or live.stopping)
        return live.expires / 1000 - LEASE_SECONDS if vanished else None

    @property
    def source_error(self) -> tuple[float, str] | None:
        """Since when the producer has been unable to read the source, and why."""
        return self.live.trouble if self.is_owned(self.live) else None

    @property
    def source_unseen_since(self) -> float | None:
        """Since when no producer has checked the source. Records may have been waiting there for that long."""
        return self.source_error[0] if self.source_error else self.dead_since

    @cached_property
    def open_batches(self) -> list[Batch]:
        return list(filter(None, (self.ledger.open_batch(state.id) for state in self.view.batches)))

    @cached_property
    def pieces(self) -> list[Piece]:
        return [piece for batch in self.open_batches if batch.lane == LIVE for piece in batch.pieces]

    def backlog_bytes(self, lane: str) -> int:
        unplanned = self.lanes[lane].backlog if lane in self.lanes else 0
        parked = self.view.parked.size if lane == LIVE else 0
        return unplanned + parked + sum(batch.size for batch in self.open_batches if batch.lane == lane)

    @cached_property
    def shards(self) -> list[dict[str, Any]]:
        shards = sorted(self.ledger.shards(), key=lambda shard: (shard.name, shard.found))
        parked = views.parked_starts(self.ledger.client, self.ledger.keys, self.view)
        checkpoints = views.checkpoints(shards, self.open_batches, parked)
        arrived: dict[str, float] = {}
        for piece in self.pieces:
            arrived[piece.shard] = min(piece.arrived, arrived.get(piece.shard, piece.arrived))
        rows = []
        for shard in shards:
            if shard.gone and shard.id not in arrived:
                continue
            checkpoint = checkpoints[shard.id]
            lag = _age(self._now, [arrived.get(shard.id), self.live.waiting.get(shard.id), self.source_unseen_since])
            row: dict[str, Any] = {"id": shard.id, "name": shard.name, "host": self.live.hostname}
            row["checkpoint"] = checkpoint
            current = replace(shard, size=max(shard.size, self.live.sizes.get(shard.id, 0)))
            if shard.is_computed:
                row["computed_at"] = max(shard.cursors.values(), default=0) / 1e6 or None
            if shard.copy:
                first, end = shard.copy
                row["copy_progress"] = (
                    1 if checkpoint >= end else round(max(0, checkpoint - first) / max(1, end - first), 4)
                )
            rows.append(row | {"backlog_bytes": current.backlog_bytes(checkpoint), "lag_seconds": lag})
        return rows

    def backfills(self) -> list[Backfill]:
        found = []
        for name, lane in self.lanes.items():
            if name not in (LIVE, REPLAY) and lane.claim.window:
                counts = views.as_counts(self.ledger.client.hgetall(self.ledger.keys.counts + name))
                read, left = counts["bytes_read"], self.backlog_bytes(name)
                found.append(
                    Backfill(
                        *lane.claim.window,
                        state="done" if lane.finished else "running" if self.is_owned(lane) else "interrupted",
                        ingest=counts["ingest"],
                        bytes_read=read,
                        backlog_bytes=left,
                        progress=1 if lane.finished else round(read / max(1, read + left), 4),
                    )
                )
        return found


class JobStatus:
    """The status of a job across all of its hosts."""

    def __init__(self, ledger: JobLedger, now: float) -> None:
        self.now = now
        self.hosts = [HostStatus(host, now) for host in ledger.hosts()]
        self.batches = [state for host in self.hosts for state in host.view.batches]
        self.paused: bool = ledger.client.hget(ledger.keys.meta, "paused") == b"1"

    @property
    def state(self) -> State:
        kinds = {state.kind for state in self.batches}
        if "halted" in kinds:
            return "halted"
        if self.paused:
            return "paused"
        if any(host.dead_since for host in self.hosts):
            return "dead"
        if self._live_is_stopped:
            return "stopped"
        if any(host.is_owned(lane) for host in self.hosts for lane in host.lanes.values()):
            held = kinds & {"unavailable", "unequipped"} or any(host.source_error for host in self.hosts)
            return "held" if held else "running"
        return "stopped" if self.batches else "idle"

    @property
    def _live_is_stopped(self) -> bool:
        """A backfill or replay may be running all the same."""
        return not self._live_is_owned and not all(host.live.finished for host in self.hosts)

    @property
    def _live_is_owned(self) -> bool:
        return any(host.is_owned(host.live) for host in self.hosts)

    @property
    def is_moving(self) -> bool:
        """Whether the live job is running and nothing blocks it."""
        return self._live_is_owned and self.state in ("running", "held") and not self._live_is_held

    @property
    def _live_is_held(self) -> bool:
        is_held = any(state.is_held for state in self.batches if state.lane == LIVE)
        return is_held or any(host.source_error for host in self.hosts)

    @property
    def backlog_is_known(self) -> bool:
        """False if nothing sees the source, so that more may be waiting there. That is also so between finite runs."""
        return self._live_is_owned and not any(host.source_unseen_since for host in self.hosts)

    @property
    def freshness_seconds(self) -> float:
        arrivals = [piece.arrived for host in self.hosts for piece in host.pieces]
        return _age(self.now, [*arrivals, *(host.source_unseen_since for host in self.hosts)])

    @property
    def lag_seconds(self) -> float:
        return max(self.freshness_seconds, _age(self.now, [host.live.oldest for host in self.hosts]))

    @property
    def backlog_bytes(self) -> int:
        return sum(host.backlog_bytes(LIVE) for host in self.hosts)

    @property
    def retained_wal_bytes(self) -> int | None:
        """None unless the job has a replication slot."""
        return max((size for host in self.hosts if (size := host.live.retained_bytes) is not None), default=None)

    @property
    def backlog_trend(self) -> float:
        return sum(host.live.trend for host in self.hosts if host.is_owned(host.live))

    @cached_property
    def by_shard(self) -> tuple[dict[str, float], Counter[str]]:
        """Lag and backlog, by the name under which a shard's figures are recorded."""
        lags: dict[str, float] = {}
        backlogs: Counter[str] = Counter()
        for shard in (shard for host in self.hosts for shard in host.shards):
            name = shard_label(shard["name"])
            lags[name] = max(lags.get(name, 0), shard["lag_seconds"])
            backlogs[name] += shard["backlog_bytes"]
        return lags, backlogs

    @cached_property
    def copies(self) -> dict[str, float]:
        """For each table, by the name of its shard, how much of its copy has been delivered, from 0 to 1."""
        shards = (shard for host in self.hosts for shard in host.shards if "copy_progress" in shard)
        return {shard_label(shard["name"]): shard["copy_progress"] for shard in shards}

    def slow_targets(self) -> list[str]:
        """Return the targets that keep a running batch waiting, although no call to them has failed yet."""
        names = {
            host.ledger.slow_target(state.id)
            for host in self.hosts
            for state in host.view.batches
            if state.status == "running" and not (state.is_due or state.problem)
        }
        return sorted(names - {""})

    def outages(self, *, live: bool) -> list[Incident]:
        """Return what is blocking the live job or, if `live` is false, its backfills and replays."""
        found = held_incidents([state for state in self.batches if (state.lane == LIVE) == live], self.now)
        causes = (host.source_error[1] for host in self.hosts if live and host.source_error)
        return found + [Incident(self.now, "ERROR", "ingest", cause, count=0) for cause in causes]


def _age(now: float, moments: list[float | None]) -> float:
    """Return the seconds since the earliest of some times, or 0 if there is none."""
    return round(max(0, now - min(filter(None, moments), default=now)), 1)

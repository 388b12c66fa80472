"""A job's ledger as a whole: its identity, pausing, and what is not tied to one lane."""

import uuid
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from shardmill.batch import LIVE, Batch, Shard, unpack
from shardmill.core.dead_letters import DeadLetterBatch, DeadLetterStore
from shardmill.errors import ShardmillError
from shardmill.ledger.keys import FORMAT, JOBS, Keys
from shardmill.ledger.server.connection import Client, confirm, run_script, server_time
from shardmill.ledger.views import LaneReport


def find_ledger(client: Client, job: str) -> str | None:
    """The id of the job's ledger on this Redis, if it has one."""
    id, version, is_being_removed = client.hmget(Keys(job, "").meta, "id", "format", "removing")
    if is_being_removed:
        raise ShardmillError(f"job '{job}' is being reset or deleted; if that was interrupted, run the command again")
    if id and int(version) > FORMAT:
        raise ShardmillError(f"the ledger of job '{job}' has format {int(version)}; upgrade shardmill to use it")
    return id.decode() if id else None


def name_of_ledger(client: Client, id: str) -> str | None:
    return next((name for name in map(bytes.decode, client.smembers(JOBS)) if find_ledger(client, name) == id), None)


def create_ledger(client: Client, job: str) -> str:
    """Return the id of the job's ledger, which another host may have created first."""
    meta = Keys(job, "").meta
    pipeline = client.pipeline().hsetnx(meta, "format", FORMAT).hsetnx(meta, "id", uuid.uuid4().hex).sadd(JOBS, job)
    id: bytes = pipeline.hget(meta, "id").execute()[-1]
    confirm(client)
    return id.decode()


@dataclass(frozen=True)
class JobLedger:
    client: Client
    name: str
    id: str
    host: str

    @cached_property
    def keys(self) -> Keys:
        return Keys(self.name, self.host)

    def join(self) -> None:
        """Register this host. Also mark the ledger with the current format, so that an earlier release refuses it."""
        self.client.pipeline().hset(self.keys.meta, "format", FORMAT).sadd(self.keys.hosts, self.host).execute()

    def hosts(self) -> list["JobLedger"]:
        names = sorted(host.decode() for host in self.client.smembers(self.keys.hosts))
        return [JobLedger(self.client, self.name, self.id, host) for host in names]

    def set_paused(self, paused: bool) -> None:
        self.client.hset(self.keys.meta, "paused", int(paused))
        confirm(self.client)

    def lane_reports(self) -> dict[str, LaneReport]:
        reports, fields = {}, LaneReport.__struct_fields__
        for name in sorted(lane.decode() for lane in self.client.smembers(self.keys.lanes)):
            values = zip(fields, self.client.hmget(self.keys.lane + name, fields), strict=True)
            reports[name] = msgspec.convert(
                {key: msgspec.json.decode(text) for key, text in values if text}, LaneReport
            )
        return reports

    def lanes(self) -> dict[str, dict[str, Any]]:
        """Each lane's last report, with `owned` for whether a producer has it now."""
        now, reports = server_time(self.client), self.lane_reports()
        return {name: msgspec.structs.asdict(each) | {"owned": each.is_owned(now)} for name, each in reports.items()}

    def note_retained_bytes(self, size: int) -> None:
        """Update the live lane's report while it has no producer."""
        if self.client.exists(lane := self.keys.lane + LIVE):
            self.client.hset(lane, "retained_bytes", size)

    def shards(self) -> list[Shard]:
        return [msgspec.msgpack.decode(shard, type=Shard) for shard in self.client.hvals(self.keys.shards)]

    def open_batch(self, id: str) -> Batch | None:
        plan = self.client.hget(self.keys.batch + id, "plan")
        return unpack(plan, Batch) if plan else None

    def slow_target(self, id: str) -> str:
        """Return the target for which a running batch has been waiting for long, or ''."""
        return (self.client.hget(self.keys.batch + id, "slow_target") or b"").decode()

    def collect_letters(self, store: DeadLetterStore) -> None:
        """Move dead letters from the outbox into the state folder."""
        for batch in self.client.hkeys(self.keys.outbox):
            if packed := self.client.hget(self.keys.outbox, batch):
                store.store(dead_letter_batch := msgspec.msgpack.decode(packed, type=DeadLetterBatch))
                arguments = {"batch": batch.decode(), "replaces": dead_letter_batch.replaces}
                run_script(self.client, "trim_outbox", self.keys, arguments)

    def drop_replayed_letters(self, store: DeadLetterStore) -> None:
        """A state folder that was restored from an older copy may hold letters that have been replayed since."""
        replayed = {key.decode() for key in self.client.zrange(self.keys.replayed, 0, -1)}
        if stale := replayed.intersection(store.keys()):
            store.store(DeadLetterBatch([], replaces=tuple(stale)))

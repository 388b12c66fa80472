"""A producer's side of the ledger. A lane is one line of work on one host: the live job, a backfill, or replays."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from shardmill.batch import Batch, Claim, Payload, Shard, pack
from shardmill.errors import ShardmillError
from shardmill.ledger import views
from shardmill.ledger.attempt import Agreement, CommittedResults, PieceResults, pack_payload, unpack_payload
from shardmill.ledger.finished import FinishedShards
from shardmill.ledger.job import JobLedger
from shardmill.ledger.metrics import Report
from shardmill.ledger.server.connection import run_confirmed, run_script

LEASE_SECONDS = 5
_BATCH_OVERHEAD_BYTES = 1500
"""About what Redis needs for an open batch's hash, apart from its long values."""
_CONFIRMED = ("plan", "attach")
"""The scripts that store bytes which the source then need not keep."""

_decode_shard = msgspec.msgpack.Decoder(Shard).decode


class Stored(NamedTuple):
    """What the ledger has of an open batch's input."""

    payload: Payload
    size: int
    """The payload's compressed size."""
    results: PieceResults
    """Empty until an attempt has finished the rules."""


class Lane:
    def __init__(self, job: JobLedger, name: str, claim: Claim) -> None:
        self.job, self.name, self.claim = job, name, claim
        self._client, self._keys = job.client, job.keys
        self._owner = uuid.uuid4().hex
        self._claims: dict[str, Claim] = {}
        self._batches: dict[str, Batch] = {}
        self._sequence = self._version = self._forgotten_version = 0
        self.finished = FinishedShards(job.client, job.keys)
        self.reloads = 0
        """How often `shards` has been read anew because another producer had deleted some or Redis had lost writes."""
        self.spec = ""
        self.shards: dict[str, Shard] = {}
        """The host's shards as of the last `poll`. The ledger refuses a plan that is based on an outdated shard."""
        self.before_opening: Callable[[str], None] = lambda id: None
        """Gets the id of each batch that is about to be opened, and may raise to prevent that."""
        self.after_opening: Callable[[str], None] = lambda id: None
        self.on_shards_changed: Callable[[Iterable[str]], None] = lambda ids: None
        """Gets the ids of the entries of `shards` that are being added, replaced or removed."""

    def lease(self, report: Mapping[str, object], seconds: float = LEASE_SECONDS) -> bool:
        """Take or renew the lease on the lane, and store a report for `status`. Return False if another producer has
        it.
        """
        fields = {"claim": self.claim, **report}
        encoded = {name: msgspec.json.encode(value).decode() for name, value in fields.items()}
        times = {"milliseconds": int(seconds * 1000), "lease": LEASE_SECONDS * 1000}
        return bool(self._run("lease", ledger=self.job.id, fields=encoded, **times))

    def adopt_spec(self, packed: bytes) -> None:
        """Make this spec the one that new batches are planned under."""
        self._run("adopt_spec", packed, version=spec_version(packed))
        self.spec = spec_version(packed)

    def poll(self) -> views.View:
        view = views.poll(self._client, self._keys, self.name, confirmed=True)
        if view.ledger != self.job.id:
            raise ShardmillError(
                f"Redis has lost the ledger of job '{self.job.name}'; was it reset, flushed or restarted?"
            )
        self._sequence, self.spec = view.sequence, view.spec
        self._batches = {each.id: self._batches[each.id] for each in view.batches if each.id in self._batches}
        if view.forgotten_version != self._forgotten_version or view.shard_version < self._version:
            self._forgotten_version, self.reloads = view.forgotten_version, self.reloads + 1
            self.forget_shards()
        self._catch_up(view.shard_version)
        return view

    def forget_shards(self) -> None:
        """Forget the cached shards. Call it after an outage, because a restarted Redis may have lost its
        last writes.
        """
        self.on_shards_changed(self.shards)
        self._version, self.shards = 0, {}

    def record(
        self,
        shards: Sequence[Shard],
        report: Report | None = None,
        forget: Sequence[str] = (),
        pages: Mapping[str, bytes] | None = None,
        **batch: Any,
    ) -> bool:
        """Store changed shards, delete those in `forget`, and store `pages` of the finished shards.

        Return False if another producer has changed one of them first. The caller must then poll and survey again.
        """
        blobs, pages = batch.pop("blobs", (b"", b"")), pages or {}
        changed = {shard.id: shard for shard in shards}
        version = self._run(
            "plan",
            *blobs,
            b"".join([len(each).to_bytes(4) + each for each in map(msgspec.msgpack.encode, changed.values())]),
            *pages.values(),
            **batch,
            **({"report": report.for_script()} if report else {}),
            sequence=self._sequence,
            version=self._version,
            shards=list(changed),
            adds=not all(map(self.shards.__contains__, changed)),
            forget=forget,
            pages=list(pages),
        )
        if not version:
            return False
        self.on_shards_changed(forget)
        for id in forget:
            del self.shards[id]
        if forget or pages:
            self._forgotten_version = version
        if version == self._version + 1:
            self._update_shards(changed, version)
        self._catch_up(version)
        return True

    def committed_results(self) -> dict[str, CommittedResults]:
        """By batch id. Pass the ids to `record` as `applied`, together with the shards that they change."""
        stored = self._client.hgetall(self._keys.results)
        return {id.decode(): msgspec.msgpack.decode(each, type=CommittedResults) for id, each in stored.items()}

    def time_indexes(self, ids: Sequence[str]) -> list[bytes]:
        return [index or b"" for index in self._client.mget([self._keys.times + id for id in ids])] if ids else []

    def open(self, batch: Batch, payload: Payload, shards: Sequence[Shard]) -> views.OpenBatch | None:
        """Store a new batch together with its shards' new cursors. Return None if the ledger refuses, as
        for `record`.
        """
        # The id depends only on what is planned. So if Redis loses its last writes and the same batch is planned again,
        # it gets the same id, and targets recognise it.
        bounds = [
            self.job.id,
            self._keys.host,
            self.name,
            [(each.shard, each.start, each.reference if each.estimate else each.end) for each in batch.pieces],
        ]
        id = f"{self._sequence + 1:010d}-{blake2b(msgspec.msgpack.encode(bounds), digest_size=6).hexdigest()}"
        self.before_opening(id)
        spooled = pack_payload(payload)
        if not self.record(shards, batch=id, spec=self.spec, blobs=(pack(batch), spooled)):
            return None
        self._sequence += 1
        self._batches[id] = batch
        self.after_opening(id)
        return views.OpenBatch(id, self.name, True, "waiting", True, "", "", "", len(spooled), self.spec)

    def batch(self, id: str) -> Batch | None:
        """Return the plan of an open batch, or None if it has been committed."""
        if id not in self._batches and (batch := self.job.open_batch(id)):
            self._batches[id] = batch
        return self._batches.get(id)

    def batches(self, states: Iterable[views.OpenBatch]) -> list[Batch]:
        return [batch for state in states if (batch := self.batch(state.id))]

    def stored(self, id: str) -> Stored:
        packed, *agreed = self._client.hmget(self._keys.batch + id, "payload", "verdict", "results")
        agreement = Agreement.decode(*agreed)
        return Stored(unpack_payload(packed), len(packed or b""), agreement.results if agreement else {})

    def attach(self, id: str, stored: Stored, report: Report) -> int:
        """Store a payload to which the bytes of pieces have been added. Return its compressed size, or 0 if the batch
        has changed meanwhile.
        """
        packed = pack(stored.payload)
        return len(packed) * int(self._run("attach", packed, batch=id, spooled=stored.size, report=report.for_script()))

    def park(self, ids: Iterable[str], unpark: int, written: Iterable[str] = ()) -> None:
        """Bring back the `unpark` batches that have been parked longest, and then park these.

        `written` are targets that these and all other parked batches have been written to.
        """
        parking = [
            {"id": id, "size": batch.size, "starts": {each.shard: f"{each.start:020d}" for each in batch.pieces[::-1]}}
            for id in ids
            if (batch := self.batch(id))
        ]
        targets = msgspec.json.encode(sorted(written)).decode()
        self._run("park", park=parking, count=unpark, written=targets, overhead=_BATCH_OVERHEAD_BYTES)

    def parked_starts(self, view: views.View) -> dict[str, int]:
        return views.parked_starts(self._client, self._keys, view)

    def retry(self, id: str) -> None:
        """Let a halted or held batch run again at once."""
        self._run("retry", batch=id, spec=self.spec)

    def claim_of(self, lane: str) -> Claim:
        if lane not in self._claims:
            self._claims[lane] = msgspec.json.decode(self._client.hget(self._keys.lane + lane, "claim"), type=Claim)
        return self._claims[lane]

    def _catch_up(self, version: int) -> None:
        if version > self._version:
            ids = self._client.zrangebyscore(self._keys.changes, f"({self._version}", "+inf")
            found = self._client.hmget(self._keys.shards, ids) if ids else []
            self._update_shards({shard.id: shard for shard in map(_decode_shard, filter(None, found))}, version)

    def _update_shards(self, changed: dict[str, Shard], version: int) -> None:
        self.on_shards_changed(changed)
        self.shards |= changed
        self._version = version

    def _run(self, script: str, *blobs: bytes, **arguments: Any) -> Any:
        arguments |= {"lane": self.name, "owner": self._owner}
        run = run_confirmed if script in _CONFIRMED else run_script
        return run(self._client, script, self._keys, arguments, *blobs)


def spec_version(packed: bytes) -> str:
    return blake2b(packed, digest_size=8).hexdigest()

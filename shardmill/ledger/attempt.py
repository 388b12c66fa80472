"""A worker's side of the ledger: one task's attempt at one batch."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import msgspec

from shardmill.batch import Batch, Payload, PieceResult, pack, unpack
from shardmill.core.dead_letters import DeadLetterBatch, DeadLetterChunk
from shardmill.job.spec import Spec
from shardmill.ledger.keys import Keys
from shardmill.ledger.metrics import Report, hold_incident
from shardmill.ledger.replacement import Extent, note_untraced
from shardmill.ledger.server.connection import Client, confirm, run_confirmed, run_script
from shardmill.ledger.tap import TapSample
from shardmill.ledger.views import HoldKind

LEASE_SECONDS = 8
_LONGEST_INDEX_BYTES = 32 << 10
_LONGEST_DELAY_SECONDS: dict[HoldKind, int] = {
    "unavailable": 10,
    "died": 10,
    "unequipped": 1,  # Another worker may be able to take it.
    "unreachable": 0,
    "halted": 0,
}
"""The longest back-off before a held batch runs again, by the reason that it was held."""

Verdict = dict[str, str]
"""The records that timed out or crashed a worker, as a map from "<piece index>:<offset in the piece>" to the reason."""

PieceResults = dict[int, PieceResult]
"""By the index of the piece."""


class Agreement(NamedTuple):
    """All that two attempts at a batch could see differently, because it depends on the machine or on the moment.

    The first attempt to finish the rules stores it in the ledger, and every later attempt follows it.
    """

    verdict: Verdict
    results: PieceResults

    @classmethod
    def decode(cls, verdict: bytes | None, results: bytes | None) -> "Agreement | None":
        if verdict is None:
            return None
        return cls(msgspec.json.decode(verdict), msgspec.msgpack.decode(results, type=PieceResults) if results else {})


class CommittedResults(msgspec.Struct, frozen=True):
    """The results of a batch's pieces that the producer has to know."""

    lane: str
    results: list[PieceResult]


class Commit(msgspec.Struct, frozen=True):
    """What a batch leaves in the ledger when it is closed."""

    report: Report
    dead_letters: DeadLetterBatch
    results: CommittedResults | None = None
    times: Mapping[str, bytes] = msgspec.field(default_factory=dict)
    """By shard id, the entries to append to its time index."""


class Written(msgspec.Struct, frozen=True):
    """The result of writing a batch to one target: the bytes written, and the events that the target refused."""

    size: int = 0
    refused: list[DeadLetterChunk] = []


Done = dict[str, Written]
"""The targets that have been written in full, by name. Later attempts skip them."""


class Claimed(msgspec.Struct, frozen=True):
    """All that a task gets from the ledger when it takes the lease on a batch."""

    batch: Batch
    payload: Payload
    spec: str
    """The version of the spec under which the batch was planned."""
    current_spec: str
    """The job's current version of the spec, in which targets may have been corrected or removed."""
    attempt: int
    deaths: int
    """How many earlier attempts ended because their worker died."""
    agreement: Agreement | None
    done: Done | None
    """None until a target has been unavailable for this batch. After that it lists the targets that were written."""
    is_tapped: bool
    ledger: str
    """The id of the job's ledger. It is empty while the job is being removed."""


def pack_payload(payload: Payload) -> bytes:
    return pack(payload) if payload else b""


def unpack_payload(packed: bytes | None) -> Payload:
    return unpack(packed, Payload) if packed else {}


class Attempt:
    def __init__(self, client: Client, job: str, host: str, batch: str, holder: str) -> None:
        self._client, self._keys, self._holder = client, Keys(job, host), holder
        self.host, self.batch = host, batch

    def claim(self) -> Claimed | None:
        """Take the lease. Return None if the batch is closed, not yet due, or leased to another task."""
        reply = self._run("claim", milliseconds=LEASE_SECONDS * 1000)
        if not reply:
            return None
        plan, payload, spec, attempts, deaths, verdict, results, done, current_spec, is_tapped, ledger = reply
        return Claimed(
            unpack(plan, Batch),
            unpack_payload(payload),
            spec.decode(),
            (current_spec or spec).decode(),
            int(attempts),
            int(deaths or 0),
            Agreement.decode(verdict, results),
            done and msgspec.msgpack.decode(done, type=Done),
            bool(is_tapped),
            ledger.decode(),
        )

    def spec(self, version: str) -> Spec | None:
        packed = self._client.hget(self._keys.specs, version)
        return unpack(packed, Spec) if packed else None

    def renew(self, slow_target: str = "") -> None:
        self._run("renew", milliseconds=LEASE_SECONDS * 1000, slow_target=slow_target)

    def payload(self) -> Payload:
        return unpack_payload(self._client.hget(self._keys.batch + self.batch, "payload"))

    def split(self, spec: str, parts: Sequence[tuple[Batch, Payload]]) -> None:
        """Replace the batch by these, unless another attempt has agreed on it. Their ids sort where its own did."""
        blobs = (blob for batch, payload in parts for blob in (pack(batch), pack_payload(payload)))
        self._run("split", *blobs, spec=spec, parts=[f"{self.batch}-{place:03d}" for place in range(len(parts))])

    def agree(self, spec: str, proposal: Agreement, payload: Payload | None = None) -> Agreement | None:
        """Propose an agreement, and return the one that counts. None means that this attempt must write nothing.

        If the proposal is the first, `payload` replaces the batch's.
        """
        blobs = msgspec.msgpack.encode(proposal.results), pack_payload(payload or {})
        agreed = self._run("agree", *blobs, spec=spec, verdict=msgspec.json.encode(proposal.verdict).decode())
        if agreed == 1:
            return proposal
        return Agreement.decode(*agreed) if agreed else None

    def commit(self, spec: str, commit: Commit) -> list[str] | None:
        """Close the batch and record its figures. Return None if another attempt has already done so, and otherwise
        the ids of the shards whose time index should be compacted.
        """
        letters, encode = commit.dead_letters, msgspec.msgpack.encode
        too_long = self._run(
            "commit",
            encode(letters) if letters.chunks or letters.replaces else b"",
            encode(commit.results) if commit.results else b"",
            *commit.times.values(),
            spec=spec,
            report=commit.report.for_script(),
            indexed=list(commit.times),
            longest_index=_LONGEST_INDEX_BYTES,
        )
        return None if too_long is None else [id.decode() for id in too_long]

    def note_read(self, extents: Sequence[Extent]) -> None:
        """For a replacement's batch, before its commit."""
        self._run("note_read", msgspec.msgpack.encode(extents))

    def note_untraced(self, ends: Mapping[str, int]) -> None:
        note_untraced(self._client, self._keys, ends)

    def open_among(self, batches: Sequence[str]) -> set[str]:
        """Return those of the host's batches that are open or parked. No failover opens one of the others again."""
        pipeline = self._client.pipeline(transaction=False)
        for id in batches:
            pipeline.hexists(self._keys.batch + id, "spec")
        found = set(compress(batches, pipeline.execute()))
        if len(found) < len(batches):
            confirm(self._client)
        return found

    def open_batches(self) -> dict[str, list[str]]:
        """Return the host's open and parked batches, each with the targets that an earlier attempt has written."""
        listed, parked = self._client.pipeline().smembers(self._keys.open).lrange(self._keys.parked, 0, -1).execute()
        confirm(self._client)
        batches = [each.split()[0].decode() for each in (*listed, *parked)]
        pipeline = self._client.pipeline(transaction=False)
        for id in batches:
            pipeline.hget(self._keys.batch + id, "written_to")
        return {id: msgspec.json.decode(each or b"[]") for id, each in zip(batches, pipeline.execute(), strict=True)}

    def has_failed_events(self) -> bool:
        return int(self._client.hget(self._keys.totals, "failed") or 0) > 0

    def is_retired(self, ledger: str) -> bool:
        return bool(self._client.sismember(self._keys.retired, ledger))

    def show(self, samples: Sequence[TapSample]) -> None:
        self._client.publish(self._keys.tap, msgspec.json.encode(samples))

    def compact_times(self, shard: str, compact: Callable[[bytes], bytes]) -> None:
        if index := self._client.get(self._keys.times + shard):
            self._run("compact_times", index, compact(index), shard=shard)

    def release(self, kind: HoldKind, problem: str, done: Done | None = None) -> None:
        """Give the batch back to be tried again later, and record why."""
        extras: dict[str, Any] = {}
        if kind != "unreachable":
            extras["report"] = Report(incidents=[hold_incident(time.time(), kind, problem)]).for_script()
        self._run(
            "release",
            b"" if done is None else msgspec.msgpack.encode(done),
            **extras,
            written=msgspec.json.encode(sorted(done or ())).decode(),
            status=kind if kind in ("unreachable", "halted") else "waiting",
            kind=kind,
            problem=problem,
            longest_delay=_LONGEST_DELAY_SECONDS[kind] * 1000,
            jitter=random.uniform(0.5, 1),
        )

    def _run(self, script: str, *blobs: bytes, **arguments: Any) -> Any:
        arguments |= {"batch": self.batch, "holder": self._holder}
        # Targets are written on the strength of the agreement. A lost claim or commit only makes the batch run again.
        run = run_confirmed if script == "agree" else run_script
        return run(self._client, script, self._keys, arguments, *blobs)


class BatchLedger:
    """What a target may ask of the ledger while it writes a batch. `sinks.protocol.Ledger` describes the methods."""

    def __init__(self, attempt: Attempt, claimed: Claimed) -> None:
        self._attempt, self._batch = attempt, claimed.batch
        self.owner = f"{claimed.ledger}:{attempt.host}"

    def open_among(self, batches: Sequence[str]) -> set[str]:
        return self._attempt.open_among(batches)

    def open_batches(self) -> dict[str, list[str]]:
        return self._attempt.open_batches()

    def has_failed_events(self) -> bool:
        return self._attempt.has_failed_events()

    def is_retired(self, owner: str) -> bool:
        return self._attempt.is_retired(owner.partition(":")[0])

    def note_untraced(self) -> None:
        self._attempt.note_untraced({each.shard: each.end for each in sorted(self._batch.pieces, key=lambda p: p.end)})

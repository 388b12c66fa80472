"""The ledger's scripts on a real Redis, under every interleaving that hypothesis can think of."""

import time
import uuid
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from shardmill.batch import LIVE, Batch, Claim, Piece, PieceResult, Shard, pack
from shardmill.core.dead_letters import DeadLetter, DeadLetterBatch, DeadLetterChunker, DeadLetterStore
from shardmill.errors import ShardmillError
from shardmill.ledger import metrics
from shardmill.ledger.attempt import Agreement, Attempt, Commit
from shardmill.ledger.job import JobLedger, create_ledger, find_ledger
from shardmill.ledger.lane import Lane
from shardmill.ledger.server.connection import connect
from shardmill.ledger.views import Parked

ACTIONS = ["poll", "plan", "plan", "usurp", "claim", "claim", "expire", "agree", "release", "commit", "commit"]
ACTIONS += ["park", "unpark", "split"]
STEPS = st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 50)), min_size=10, max_size=60)


def new_ledger(server):
    client, name = connect(server.url), uuid.uuid4().hex
    return JobLedger(client, name, create_ledger(client, name), "host")


class Cluster:
    """Two producers of one lane, and any number of attempts, none of which knows whether it is still wanted."""

    def __init__(self, ledger):
        self.ledger, self.lanes = ledger, [Lane(ledger, LIVE, Claim()) for _ in range(2)]
        self.planned, self.attempts, self.verdicts, self.committed = {}, [], {}, []
        self.usurp(0)
        self.lanes[0].adopt_spec(pack("spec"))
        self.lanes[0].record([Shard("s", "a.log", 0)])
        self.spec = self.lanes[0].spec
        self.poll(1)

    def poll(self, choice):
        self.lanes[choice % 2].poll()

    def usurp(self, choice):
        self.ledger.client.hset(self.ledger.keys.lane + LIVE, "expires", 0)
        assert self.lanes[choice % 2].lease({})
        assert not self.lanes[1 - choice % 2].lease({})

    def plan(self, choice):
        lane = self.lanes[choice % 2]
        start = lane.shards["s"].cursors.get(LIVE, 0)
        piece = Piece("s", "a.log", start, start + choice + 1, 0)
        if opened := lane.open(Batch(LIVE, 0, [piece]), {}, [replace(lane.shards["s"], cursors={LIVE: piece.end})]):
            self.planned[opened.id] = piece

    def claim(self, choice):
        if self.planned:
            batch = list(self.planned)[choice % len(self.planned)]
            attempt = Attempt(self.ledger.client, self.ledger.name, "host", batch, uuid.uuid4().hex)
            if attempt.claim():
                assert batch not in self.committed
                self.attempts.append(attempt)

    def expire(self, _):
        for state in self.lanes[0].poll().batches:
            self.ledger.client.hset(self.ledger.keys.batch + state.id, "due", 0)

    def agree(self, choice):
        for attempt in self._pick(choice):
            agreed = attempt.agree(self.spec, Agreement({"0:0": str(choice)}, {0: PieceResult("s", 0, choice)}))
            assert (agreed is None) == (attempt.batch in self.committed or attempt.batch not in self.planned)
            assert agreed is None or self.verdicts.setdefault(attempt.batch, agreed) == agreed

    def split(self, choice):
        for attempt in self._pick(choice):
            piece, is_settled = self.planned.get(attempt.batch), attempt.batch in (*self.verdicts, *self.committed)
            middle = (piece.start + piece.end) // 2 if piece else 0
            halves = [replace(piece, end=middle), replace(piece, start=middle)] if piece else []
            attempt.split(self.spec, [(Batch(LIVE, 0, [half]), {}) for half in halves])
            if piece and not is_settled:
                del self.planned[attempt.batch]
                self.planned |= {f"{attempt.batch}-00{place}": half for place, half in enumerate(halves)}
                self.planned = dict(sorted(self.planned.items()))

    def release(self, choice):
        for attempt in self._pick(choice):
            attempt.release("unavailable", "down")

    def park(self, choice):
        self.lanes[0].park([state.id for state in self.lanes[0].poll().batches[choice % 3 :]], 0)

    def unpark(self, choice):
        self.lanes[0].park([], choice % 4)

    def commit(self, choice):
        for attempt in self._pick(choice):
            piece = self.planned.get(attempt.batch) or Piece("s", "a.log", 0, 1, 0)  # The batch has been split.
            report = metrics.Report(Counter(ingest=piece.end - piece.start, failed=1))
            letters = DeadLetterChunker(attempt.batch)
            letters.add(DeadLetter("s", "a.log", piece.start, "rules", "bad", b"x"))
            if attempt.commit(self.spec, Commit(report, DeadLetterBatch(letters.chunks()))) is not None:
                self.committed.append(attempt.batch)

    def _pick(self, choice):
        return self.attempts and [self.attempts[choice % len(self.attempts)]]


def test_every_byte_is_planned_once_and_counted_once(make_redis, tmp_path):
    server = make_redis("--appendonly", "no")

    @settings(max_examples=60)
    @given(STEPS)
    def check(steps):
        cluster = Cluster(new_ledger(server))
        for action, choice in steps:
            getattr(cluster, action)(choice)
        cluster.lanes[0].park([], len(steps) ** 2)
        cluster.expire(0)
        for place in range(len(cluster.planned)):
            cluster.claim(place)
            cluster.commit(-1)
        pieces = list(cluster.planned.values())
        assert [piece.start for piece in pieces] == [0, *(piece.end for piece in pieces)][:-1]
        assert sorted(cluster.committed) == list(cluster.planned)
        totals = metrics.totals(cluster.ledger.client, cluster.ledger.keys)
        assert totals["ingest"] == sum(piece.end - piece.start for piece in pieces)
        (folder := tmp_path / cluster.ledger.name).mkdir()
        cluster.ledger.collect_letters(store := DeadLetterStore(folder))
        assert store.count() == totals["failed"] == len(pieces)
        view = cluster.lanes[0].poll()
        assert (view.batches, view.outbox_bytes, view.parked) == ([], 0, Parked(0, 0, 0))

    check()


def test_a_batch_of_dead_letters_that_is_stored_again_after_its_replay_stays_replayed(tmp_path):
    letters, store = DeadLetterChunker("batch"), DeadLetterStore(tmp_path)
    letters.add(DeadLetter("s", "a.log", 0, "rules", "bad", b"x"))
    store.store(dead_letter_batch := DeadLetterBatch(letters.chunks()))
    store.store(DeadLetterBatch([], replaces=tuple(store.keys())))
    store.store(dead_letter_batch)
    assert store.count() == 0


def test_a_ledger_of_a_later_format_is_refused(server):
    ledger = new_ledger(server)
    server.client.hset(ledger.keys.meta, "format", 99)
    with pytest.raises(ShardmillError, match="upgrade shardmill"):
        find_ledger(ledger.client, ledger.name)


def test_a_held_batch_waits_longer_each_time_with_jitter_up_to_a_cap(server):
    cluster, delays = Cluster(new_ledger(server)), []
    cluster.plan(0)
    for _ in range(12):
        cluster.expire(0)
        cluster.claim(0)
        cluster.release(-1)
        due = int(server.client.hget(cluster.ledger.keys.batch + cluster.attempts[-1].batch, "due"))
        delays.append(due / 1000 - time.time())
    assert delays[0] <= 0.25 < delays[4] <= 4
    assert all(3 < delay <= 10 for delay in delays[7:])
    assert len({round(delay, 1) for delay in delays[7:]}) > 1

import random
import time
from collections import Counter

import pytest

from shardmill.batch import REPLAY
from shardmill.errors import InvalidInput
from shardmill.logstore import compaction, manifest, retention
from shardmill.logstore.manifest import open_manifest
from tests.logstore.support import NOON, Store
from tests.sources.rollup.support import COUNTS, LOGSTORE, brief

DAY = 86400
RARE = f"{COUNTS} having count(*) < 3"


def test_only_windows_with_late_events_get_their_next_revision(rollup):
    rollup.add((0, 200), (59, 200), (60, 500), (200, 200))
    assert brief(rollup.run().events) == [(0, 1, 200, 2), (60, 1, 500, 1), (180, 1, 200, 1)]
    rollup.add((1, 404), (130, 200), (239, 200))
    rollup.run()
    rollup.add((2, 404))
    assert brief(rollup.run().events) == [
        *((0, 1, 200, 2), (0, 2, 200, 2), (0, 2, 404, 1), (0, 3, 200, 2), (0, 3, 404, 2)),
        *((60, 1, 500, 1), (120, 1, 200, 1), (180, 1, 200, 1), (180, 2, 200, 2)),
    ]
    assert rollup.run().totals["batches"] == 3


@pytest.mark.parametrize("seed", range(3))
def test_after_any_order_of_arrival_and_of_batches_the_latest_revisions_equal_one_query(rollup, seed):
    chance = random.Random(seed)
    events = [(chance.choice([0, 60, 300, DAY]) + chance.randrange(120), chance.randrange(3)) for _ in range(45)]
    job, arrived, planned = rollup.start(RARE, target=LOGSTORE, follow=True), 0, []
    while arrived < len(events):
        count = chance.randint(1, 8)
        rollup.add(*events[arrived : arrived + count])
        arrived += count
        if chance.random() < 0.2:
            job = rollup.start(RARE, target=LOGSTORE, follow=True)
        job.planner.reset()
        planned += filter(None, [job.plan()])
        chance.shuffle(planned)
        while planned and chance.random() < 0.5:
            if chance.random() < 0.3:
                job.attempt(planned[-1], commit=False)
                job.ledger.client.hset(job.ledger.keys.batch + planned[-1], "status", "waiting")
            job.attempt(planned.pop())
            revisions = {row[:2] for row in rollup.stored()}
            assert len(revisions) == len(dict(revisions))
    for batch in planned:
        job.attempt(batch)
    rollup.run(RARE, target=LOGSTORE)
    counts = Counter((seconds // 60 * 60, status) for seconds, status in events)
    assert sorted((start, status, n) for start, _, status, n in rollup.stored()) == sorted(
        (*group, n) for group, n in counts.items() if n < 3
    )


def test_a_revision_without_rows_removes_the_earlier_ones_even_if_it_runs_first(rollup):
    rollup.add((0, 200), (60, 200))
    first = (job := rollup.start(RARE, target=LOGSTORE)).plan()
    rollup.add((1, 200), (2, 200))
    second = (job := rollup.start(RARE, target=LOGSTORE)).plan()
    job.attempt(second), job.attempt(first)
    assert rollup.stored() == [(60, 1, 200, 1)]
    rollup.add((61, 200), (62, 200))
    rollup.run(RARE, target=LOGSTORE)
    assert rollup.stored() == []


def test_rows_are_replaced_by_their_window_whatever_the_rules_make_of_them(rollup):
    options = {"target": LOGSTORE, "rules": f'e_set("__time__", {NOON + DAY})\ne_drop_fields("__revision__")'}
    rollup.add((0, 200), (60, 500))
    rollup.run(**options)
    rollup.add((0, 200))
    rollup.run(**options)
    assert rollup.stored() == [(DAY, 200, 2), (DAY, 500, 1)]


def test_a_window_is_computed_from_the_events_that_were_stored_when_it_was_planned(rollup):
    rollup.add((0, 200))
    batch = (job := rollup.start()).plan()
    for _ in range(compaction.FAN_IN):
        rollup.add((1, 200))
    rollup.expire(DAY)
    job.attempt(batch)
    assert brief(job.events) == [(0, 1, 200, 1)]


def test_a_later_attempt_gives_the_rows_of_the_first_although_the_store_and_chance_have_changed(rollup):
    rollup.add((0, 200))
    batch = (job := rollup.start("* | select count(*) as n, random() as r")).plan()
    job.attempt(batch, commit=False)
    written = job.events
    for path in (*rollup.folder.glob("out/*.jsonl"), *rollup.folder.glob("store/.logstore/parts/*")):
        path.unlink()
    job.ledger.client.hset(job.ledger.keys.batch + batch, "status", "waiting")
    job.attempt(batch)
    assert job.events == written != []


def test_a_batch_that_outlives_its_parts_reports_expired_windows_and_computes_the_others(rollup, monkeypatch):
    rollup.add((0, 200), (DAY, 200))
    rollup.run(target=LOGSTORE)
    rollup.add((0, 200), (DAY, 200))
    batch = (job := rollup.start(target=LOGSTORE)).plan()
    rollup.expire(100)
    monkeypatch.setattr(retention, "GRACE_SECONDS", -1)
    rollup.store.prepare()
    job.attempt(batch)
    assert rollup.stored() == [(0, 1, 200, 1), (DAY, 2, 200, 2)] and job.totals["bytes_lost"] > 0


def test_a_window_that_retention_has_partly_removed_is_not_computed_again(rollup):
    rollup.add((0, 200), (1, 200))
    rollup.run(target=LOGSTORE)
    rollup.expire(100)
    rollup.add((2, 200), (600, 200))
    job = rollup.run(target=LOGSTORE)
    assert rollup.stored() == [(0, 1, 200, 2), (600, 1, 200, 1)] and not job.totals["bytes_lost"]
    (warning,) = job.messages
    assert "between 2026-03-01 12:00:00 UTC and 2026-03-01 12:01:00 UTC" in warning and "retention" in warning
    assert rollup.run(target=LOGSTORE).messages == []


def test_a_window_waits_until_it_is_due_and_times_far_apart_cost_nothing(rollup):
    now = int(time.time()) - NOON
    rollup.add((-NOON - 1, 1), (0, 2), (now - 120, 3), (now, 4), (100 * 365 * DAY, 5))
    job = rollup.run(source={"every": "1s", "delay": "1h"})
    assert brief(job.events) == [(-NOON - 1, 1, 1, 1), (0, 1, 2, 1)] and job.totals["batches"] == 1
    assert [row[2] for row in brief(rollup.run(source={"every": "1s", "delay": "1m"}).events)] == [1, 2, 3]


def test_a_failed_window_is_a_dead_letter_that_a_replay_computes_again(rollup):
    failing, mended = "* | select 6 / (count(*) - 2) as x", "* | select count(*) as x"
    rollup.add((0, 200), (60, 200), (120, 200))
    rollup.run(failing, target=LOGSTORE)
    rollup.add((0, 200), (60, 200))
    job = rollup.run(failing, target=LOGSTORE)
    assert len(job.dead_letters) == 2 and "zero" in job.dead_letters[0].reason
    assert len(rollup.run(failing, target=LOGSTORE, lane=REPLAY).dead_letters) == 2
    rollup.add((60, 200))
    rollup.run(failing, target=LOGSTORE)
    assert rollup.stored() == [(0, 1, -6), (60, 3, 6), (120, 1, -6)]
    assert rollup.run(mended, target=LOGSTORE, lane=REPLAY).dead_letters == []
    assert rollup.stored() == [(0, 2, 2), (60, 3, 6), (120, 1, -6)]


def test_a_replayed_row_joins_its_revision_unless_a_later_one_is_stored(rollup):
    rules = 'e_set("x", op_div_floor(1, op_sub(ct_int(v("status")), 500)))\ne_drop_fields("x")'
    rollup.add((0, 200), (0, 500), (60, 500))
    rollup.run(target=LOGSTORE, rules=rules)
    rollup.add((60, 500))
    assert len(rollup.run(target=LOGSTORE, rules=rules).dead_letters) == 3
    rollup.run(target=LOGSTORE, lane=REPLAY)
    assert rollup.stored() == [(0, 1, 200, 1), (0, 1, 500, 1), (60, 2, 500, 2)]


def test_backfills_share_windows_with_the_live_job_and_again_gives_the_next_revision(rollup):
    rollup.add((0, 200), (60, 200), (120, 200))
    assert rollup.run(source={"start": "end"}).events == []
    assert brief(rollup.run(window=(NOON + 1, NOON + 61)).events) == [(60, 1, 200, 1)]
    assert len(rollup.run().events) == 1
    job = rollup.run(window=(NOON + 60, NOON + DAY), lane="again", again=True)
    assert brief(job.events) == [(60, 1, 200, 1), (60, 2, 200, 1), (120, 1, 200, 1)]


def test_a_new_ledger_replaces_the_rows_of_the_old_and_other_windows_are_refused(rollup):
    rollup.add((0, 200))
    rollup.run(target=LOGSTORE)
    rollup.add((0, 200))
    rollup.run(target=LOGSTORE)
    with pytest.raises(InvalidInput, match="windows of 60 s"):
        rollup.run(source={"every": "5m"})
    rollup.name += "-reset"
    rollup.run(target=LOGSTORE)
    assert rollup.stored() == [(0, 1, 200, 2)]


def test_a_rollup_of_a_rollup_follows_revisions_that_only_remove_rows(rollup):
    def hourly():
        rollup.name += "-hourly"
        job = rollup.run("* | select sum(n) as n", {"path": "rows", "every": "1h"}, target={**LOGSTORE, "path": "h"})
        rollup.name = rollup.name.removesuffix("-hourly")
        assert not job.messages
        return brief(Store(rollup.folder, "h").events())

    rollup.add((0, 200), (60, 200), (3600, 200))
    rollup.run(RARE, target=LOGSTORE)
    (rollup.folder / "rows/.shardmill-host").unlink()  # Both jobs have the same host here.
    assert hourly() == [(0, 1, 2), (3600, 1, 1)]
    rollup.add((0, 200), (0, 200), (3600, 200), (3600, 200))
    rollup.run(RARE, target=LOGSTORE)
    (rollup.folder / "rows/.shardmill-host").unlink()
    assert hourly() == [(0, 2, 1)]


def test_changes_that_the_manifest_no_longer_lists_are_found_by_their_parts(rollup, monkeypatch):
    monkeypatch.setattr(manifest, "KEPT_CHANGES", 2)
    for minute in range(4):
        rollup.add((60 * minute, 200))
    assert rollup.store.count_in_manifest("changes") == 2
    assert brief(rollup.run().events) == [(60 * minute, 1, 200, 1) for minute in range(4)]


def test_revised_parts_are_merged_and_a_reader_of_the_rows_keeps_its_place(rollup):
    rows, seen, offset = Store(rollup.folder, "rows"), [], 0
    job = rollup.start(target=LOGSTORE, follow=True)
    for minute in range(1, 12):
        rollup.add((60 * minute, 200), (60 * minute - 60, 200))
        job.planner.reset()
        job.step()
        with open_manifest(rows.folder) as opened:
            (partition,) = opened.partitions()
        (piece,) = rows.pieces()
        seen += rows.source.read(type(piece)(piece.shard, "", offset, piece.end, 0, reference=piece.reference)).split()
        offset = partition.size
    assert len(seen) == len(set(seen)) == 22 and len(rows.files()) < 8
    assert len(rollup.stored()) == len(rows.outside("n")) == 12

"""When batches refer to their bytes, how large they get, and which vanished shards the ledger forgets."""

import os
import time

from producer.batch_sizes import BatchSizer
from producer.planning.shard_table import long_gone
from shardmill.batch import BATCH_BYTES, Shard
from shardmill.testing.source_contract import records
from tests.clients.origins import json_lines

SECTION = {"type": "files", "path": "a.log", "format": "jsonl"}
BACKLOG = json_lines(records(0, 2000, padding=5000))


def has_references(job, batch):
    return all(piece.reference for piece in job.lane.batch(batch).pieces)


def test_a_followed_job_refers_to_a_backlog_and_copies_a_trickle(tmp_path, intake):
    (tmp_path / "a.log").write_bytes(json_lines(records(0, 5)))
    job = intake(SECTION, follow=True, size=16 << 20)
    assert not has_references(job, job.plan())
    with (tmp_path / "a.log").open("ab") as file:
        file.write(BACKLOG * 2)
    while not (batch := job.plan()):
        time.sleep(0.01)
    assert has_references(job, batch)


def test_a_followed_file_that_is_deleted_stays_open_for_the_batches_that_refer_to_it(tmp_path, intake):
    (tmp_path / "a.log").write_bytes(BACKLOG)
    job = intake(SECTION, follow=True, size=8 << 20)
    assert has_references(job, job.plan()) and job.plan()
    (tmp_path / "a.log").unlink()
    for _ in range(10):
        job.look()
        time.sleep(0.05)
    job.run_until(lambda: not job.look().batches)
    assert (job.numbers, job.totals["bytes_lost"]) == (list(range(2000)), 0)


def test_a_held_batch_of_a_followed_job_no_longer_depends_on_its_file(tmp_path, intake):
    (tmp_path / "a.log").write_bytes(BACKLOG)
    job = intake(SECTION, follow=True, size=8 << 20)
    (tmp_path / "out").rename(tmp_path / "away")
    job.step()
    job.step()
    assert has_references(job, job.look().batches[0].id)
    (tmp_path / "a.log").write_bytes(b"")
    (tmp_path / "away").rename(tmp_path / "out")
    job.run_until(lambda: not job.look().batches)
    assert (job.numbers, job.totals["bytes_lost"]) == (list(range(2000)), 0)


def test_of_a_batch_that_copytruncate_overtakes_only_what_the_copy_lacks_is_lost(tmp_path, intake):
    (tmp_path / "a.log").write_bytes(BACKLOG)
    job, copied = intake(SECTION, follow=True, size=8 << 20), len(json_lines(records(0, 1000, padding=5000)))
    assert has_references(job, job.plan())
    (tmp_path / "a.log.1").write_bytes(BACKLOG[: copied + 100])
    os.utime(tmp_path / "a.log.1", ns=(0, (tmp_path / "a.log").stat().st_mtime_ns - 1))
    (tmp_path / "a.log").write_bytes(b"")
    job.run_until(lambda: not job.look().batches)
    assert (job.numbers, job.totals["bytes_lost"]) == (list(range(1000)), len(BACKLOG) - copied)


def test_a_large_batch_has_several_pieces_and_survives_a_rotation(tmp_path, intake):
    (tmp_path / "a.log").write_bytes(json_lines(records(0, 800, padding=50_000)))
    job = intake(SECTION, size=64 << 20)
    assert len(job.lane.batch(job.plan()).pieces) == 3
    (tmp_path / "a.log").rename(tmp_path / "a.log.1")
    assert (job.run().numbers, job.totals["batches"]) == (list(range(800)), 1)


def size_after(megabytes_a_second, backlog, slots=2):
    sizer = BatchSizer()
    assert sizer.size({}, backlog, slots, 128 << 20) == BATCH_BYTES
    return sizer.size({"bytes_read": megabytes_a_second << 20, "busy_ms": 1000}, backlog, slots, 128 << 20) >> 20


def test_batches_take_about_two_seconds_within_their_bounds():
    assert [size_after(rate, 10 << 30) for rate in (1, 50, 500)] == [8, 100, 128]


def test_batches_are_small_enough_for_every_worker_to_get_some():
    assert size_after(500, 1 << 30, slots=16) == 32


def shards(count, found, gone=0):
    return {f"{found}-{number}": Shard(f"{found}-{number}", "a", found, gone=gone) for number in range(count)}


def test_the_files_of_a_disk_that_is_away_are_remembered_however_many_they_are():
    assert long_gone(shards(50_000, found=1, gone=2) | shards(100, found=3), now=86400) == []


def test_vanished_files_are_forgotten_once_ten_thousand_others_have_come():
    old = shards(2000, found=1, gone=2)
    assert set(long_gone(old | shards(9000, found=3, gone=4) | shards(1000, found=5), now=6)) == old.keys()

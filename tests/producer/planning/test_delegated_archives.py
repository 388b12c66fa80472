"""Archives that the producer hands to a worker unread, and what happens when they change meanwhile."""

import gzip
import os

import pytest

from shardmill.batch import BLOCK_BYTES, OPEN_END
from shardmill.core.compression import zstd
from shardmill.testing.source_contract import NOON, records
from tests.clients.origins import json_lines
from workers.input import delegated

SECTION = {"type": "files", "path": "in/*", "format": "jsonl"}
TIMED = {**SECTION, "time": {"field": "at"}}


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "in").mkdir()
    (path := tmp_path / "in/a.log.1.gz").write_bytes(gzip.compress(json_lines(records(0, 3000))))
    return path


def delegate(job):
    batch = job.plan()
    assert all(piece.estimate for piece in job.lane.batch(batch).pieces) and not job.lane.stored(batch).payload
    return batch


def attempt_that_dies_before_publishing(job, batch):
    job.attempt(batch, commit=False)
    for part in (job.reading.job_folder / "out").glob("*.jsonl"):
        part.unlink()


def test_an_archive_is_read_by_the_worker_and_its_length_is_known_afterwards(archive, intake):
    job = intake(SECTION)
    job.attempt(delegate(job))
    job.run()
    (shard,), length = job.lane.shards.values(), len(json_lines(records(0, 3000)))
    assert (job.numbers, shard.cursors["live"], job.totals["bytes_read"]) == (list(range(3000)), length, length)
    assert intake(SECTION).run().totals["batches"] == 1


@pytest.mark.parametrize("reloads", [False, True])
def test_the_rest_of_an_archive_is_planned_if_another_lane_applies_the_workers_result(archive, intake, reloads):
    job, backfill = intake(TIMED), intake(TIMED, window=(0, 1))
    batch = delegate(job)
    grow(archive)
    job.look()
    job.attempt(batch)
    backfill.look()
    if reloads:
        job.lane.forget_shards()
    assert job.run().numbers == list(range(3100))


def test_a_long_piece_that_the_producer_has_unpacked_is_stored_in_blocks_and_read_whole(archive, intake):
    archive.write_bytes(gzip.compress(json_lines(records(0, count := 150_000)), 1))
    job = intake(SECTION, size=5 * BLOCK_BYTES // 2)
    (stored,) = job.lane.stored(job.plan()).payload.values()
    assert len(stored.compressed) == 3
    assert job.run().numbers == list(range(count))


def test_an_unpacked_archive_that_then_grows_gives_only_its_new_lines(archive, intake):
    intake(SECTION).run()
    archive.with_suffix("").write_bytes(json_lines(records(0, 3010)))
    archive.unlink()
    assert intake(SECTION).run().numbers == list(range(3010))


def test_a_file_that_only_begins_like_a_delegated_archive_is_read_whole(archive, intake):
    intake(SECTION).run()
    archive.with_suffix("").write_bytes(json_lines(records(0, 10) + records(5000, 8000)))
    archive.unlink()
    assert set(intake(SECTION).run().numbers) == {*range(3000), *range(5000, 8000)}


def rename(path):
    path.rename(path.with_name("a.log.2.gz"))


def recompress(path):
    path.with_suffix(".zst").write_bytes(zstd.compress(gzip.decompress(path.read_bytes())))
    path.unlink()


def unpack(path):
    path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
    path.unlink()


def grow(path):
    with path.open("ab") as file:
        file.write(gzip.compress(json_lines(records(3000, 3100))))


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("change", [rename, recompress, unpack, grow])
def test_an_archive_that_changes_while_its_batch_is_open_is_delivered_once(archive, intake, change, restarts, has_run):
    job = intake(SECTION)
    batch = delegate(job)
    if has_run:
        attempt_that_dies_before_publishing(job, batch)
    change(archive)
    (intake(SECTION) if restarts else job).run()
    job = intake(SECTION).run()
    assert (job.numbers, job.totals["bytes_lost"]) == (list(range(3100 if change is grow else 3000)), 0)
    assert job.totals["ingest"] == len(job.numbers)


@pytest.mark.parametrize("has_run", [False, True])
def test_an_archive_that_is_deleted_while_no_producer_runs_is_reported_as_lost(archive, intake, has_run):
    job = intake(SECTION)
    batch = delegate(job)
    if has_run:
        attempt_that_dies_before_publishing(job, batch)
    job.close()
    archive.unlink()
    job = intake(SECTION).run()
    assert job.numbers == [] and job.totals["bytes_lost"] > 0
    assert ["vanished before they were read" in message for message in job.messages] == [True]


def test_an_archive_that_is_deleted_under_a_running_producer_is_still_delivered(archive, intake):
    job = intake(SECTION)
    delegate(job)
    archive.unlink()
    assert (job.run().numbers, job.totals["bytes_lost"]) == (list(range(3000)), 0)


def test_a_cut_off_archive_gives_its_whole_records_and_the_rest_once_it_is_complete(archive, intake):
    whole = archive.read_bytes()
    archive.write_bytes(whole[:-3000])
    os.utime(archive, (0, 0))
    job = intake(SECTION).run()
    assert 1000 < len(job.numbers) < 3000 and job.dead_letters == [] and "cut off" in job.messages[0]
    archive.write_bytes(whole)
    assert intake(SECTION).run().numbers == list(range(3000))


def test_archives_that_hold_more_than_a_batch_may_are_continued_in_later_ones(archive, intake, monkeypatch):
    monkeypatch.setattr(delegated, "MOST_BYTES", 50_000)
    monkeypatch.setattr(delegated, "_PART_BYTES", 10_000)
    archive.with_name("b.gz").write_bytes(gzip.compress(json_lines(records(3000, 6000))))
    job = intake(SECTION).run()
    assert job.numbers == list(range(6000)) and job.totals["batches"] >= 5


def test_an_oversize_record_in_an_archive_fails_alone(archive, intake):
    archive.write_bytes(
        gzip.compress(json_lines(records(0, 5)) + b"x" * (17 << 20) + b"\n" + json_lines(records(5, 9)))
    )
    job = intake(SECTION).run()
    assert job.numbers == list(range(9)) and [letter.stage for letter in job.dead_letters] == ["size"]


@pytest.mark.parametrize(
    ("format", "content", "offset"),
    [
        ("csv", "\ufeffReport\r\n\r\nn;kind\r\n0;a\r\nx;b\r\n2;c", 26),
        ("w3c", "#Version: 1.0\n#Fields: n kind\n0 a\n#Fields: kind n\nb x\nc 2\n", 50),
    ],
)
def test_a_worker_finds_an_archives_header_and_its_dead_letters_replay(archive, intake, format, content, offset):
    archive.write_bytes(gzip.compress(content.encode()))
    job = intake({**SECTION, "format": format}, rules='e_set("n", ct_int(v("n")))')
    job.attempt(delegate(job))
    assert [(event["n"], event["kind"]) for event in job.run().events] == [("0", "a"), ("2", "c")]
    assert [letter.offset for letter in job.dead_letters] == [offset]
    assert {"n": "x", "kind": "b"} in intake({**SECTION, "format": format}, lane="replay").run().events


def test_a_backfill_waits_until_it_is_known_how_far_the_live_job_has_read_an_archive(archive, intake, monkeypatch):
    monkeypatch.setattr(delegated, "MOST_BYTES", 50_000)
    monkeypatch.setattr(delegated, "_PART_BYTES", 10_000)
    live = intake(TIMED)
    delegate(live)
    backfill = intake(TIMED, window=(NOON + 500, NOON + 2500))
    assert backfill.plan() is None and [each.cursors for each in backfill.lane.shards.values()] == [{"live": OPEN_END}]
    assert backfill.run().numbers == list(range(2500))
    assert live.run().numbers == list(range(3000))

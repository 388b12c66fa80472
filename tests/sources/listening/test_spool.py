"""What a crash, damage or a full disk leaves in the spool, as a job on a real ledger reads it."""

import errno
import json
from contextlib import closing

import pytest
from redis import RedisError

from shardmill.batch import REPLAY
from shardmill.sources.listening import segments, spool
from shardmill.testing.stepped_job import SteppedJob
from tests.support import wait_for

SECTION = {"type": "http", "port": 8088, "format": "jsonl"}


@pytest.fixture
def run(server, tmp_path):
    return lambda folder=tmp_path, **settings: SteppedJob(server.url, "test", folder, SECTION | settings).run()


def write_segment(job_folder, numbers):
    """Return the file, with one block for each number, and the offsets at which those begin."""
    (folder := job_folder / ".shardmill/test/spool").mkdir(parents=True, exist_ok=True)
    with closing(segments.SegmentWriter(folder, "http")) as segment:
        starts = []
        for number in numbers:
            starts.append(segment.size)
            segment.append([segments.Entry(1772366400_000, "127.0.0.1", json.dumps({"n": number}).encode())])
    return folder / segment.id, starts


def test_a_tail_that_a_crash_has_torn_is_left_out_and_the_segment_is_deleted(run, tmp_path):
    for number, tear in enumerate([lambda last: last[:3], lambda last: last[:-1], lambda last: bytes(5000)]):
        path, (_, last) = write_segment(tmp_path, [number, 99])
        path.write_bytes((data := path.read_bytes())[:last] + tear(data[last:]))
    write_segment(tmp_path, [])
    job = run()
    assert job.numbers == [0, 1, 2] and job.messages == [] and job.totals["bytes_lost"] == 0
    assert list(path.parent.iterdir()) == [] and job.lane.shards == {}


@pytest.mark.parametrize(("block", "offset"), [(1, 0), (1, 6), (1, 20), (2, 20)])
def test_a_damaged_block_is_reported_as_lost_and_the_others_are_delivered(run, tmp_path, block, offset):
    path, starts = write_segment(tmp_path, range(3))
    data = bytearray(path.read_bytes())
    data[starts[block] + offset] ^= 0x40
    path.write_bytes(data)
    job = run()
    assert job.numbers == sorted({0, 1, 2} - {block}) and job.totals["bytes_lost"] == starts[1] - starts[0]
    assert run().messages == []


def test_a_segment_of_a_newer_format_or_another_source_is_kept_and_reported(run, tmp_path):
    newer, other = (write_segment(tmp_path, [number])[0] for number in (1, 2))
    newer.write_bytes(newer.read_bytes().replace(b"spool 1", b"spool 2"))
    other.write_bytes(other.read_bytes().replace(b"http", b"otlp"))
    job = run()
    assert job.events == [] and newer.exists() and other.exists()
    assert "needs a newer shardmill" in job.messages[0] and "source of type otlp" in job.messages[1]


def test_a_segment_stays_until_its_last_batch_is_committed(server, tmp_path):
    path, _ = write_segment(tmp_path, range(3))
    job = SteppedJob(server.url, "test", tmp_path, SECTION)
    job.attempt(batch := job.plan(), commit=False)
    assert job.look().batches and path.exists()
    job.attempt(batch)
    assert not job.look().batches and not path.exists()


def test_a_request_that_failed_whole_is_replayed_once_the_setting_is_mended(server, run, tmp_path):
    write_segment(tmp_path, [[{"n": 1}, {"n": 2, "x": float("nan")}, 3]])
    assert "no records at 'typo'" in run(format="json", records="typo").dead_letters[0].reason
    replay = SteppedJob(server.url, "test", tmp_path, SECTION | {"format": "json", "records": "n"}, lane=REPLAY).run()
    assert replay.numbers == [1, 2] and [letter.record for letter in replay.dead_letters] == [b"3\n"]


def test_the_time_of_arrival_can_be_the_events_time(run, tmp_path):
    write_segment(tmp_path, [1])
    assert run(time={"field": "__timestamp__"}).events[0]["__time__"] == "1772366400"


@pytest.fixture
def disk(monkeypatch):
    """While `is_full` is set, a write stores its first bytes and then fails."""
    write = segments.SegmentWriter._write

    def failing(segment, data):
        write(segment, data[:5] if failing.is_full else data)
        if failing.is_full:
            raise OSError(errno.ENOSPC, "No space left on device")

    failing.is_full = False
    monkeypatch.setattr(segments.SegmentWriter, "_write", failing)
    monkeypatch.setattr(spool, "_RETRY_SECONDS", 0.02)
    return failing


def test_on_a_full_disk_a_request_is_refused_and_none_of_it_is_delivered(listen, disk):
    listener = listen("http")
    assert listener.post(b"before").status == 200
    disk.is_full = True
    assert all("No space left" in listener.post(b"refused").text for _ in range(3))
    disk.is_full = False
    wait_for(lambda: listener.post(b"after").status == 200)
    assert listener.messages == ["before", "after"]


def test_on_a_full_disk_what_cannot_be_refused_is_written_later(listen, disk):
    listener, disk.is_full = listen("syslog"), True
    with listener.connect() as connection:
        connection.sendall(b"<13>first\n")
        wait_for(lambda: listener.server.spool.outage)
        connection.sendall(b"<13>second\n")
        disk.is_full = False
        assert listener.wait_for(2).messages == ["first", "second"]


def test_a_segment_that_closes_while_redis_refuses_its_batch_is_delivered_once(server, tmp_path):
    job = SteppedJob(server.url, "test", tmp_path, SECTION)
    (folder := tmp_path / ".shardmill/test/spool").mkdir()
    with closing(segments.SegmentWriter(folder, "http")) as segment:
        job.look()
        segment.append([segments.Entry(0, "", b'{"n": 1}')])
        view = job.look()
        server.client.config_set("maxmemory", 1)
        with pytest.raises(RedisError):
            job.planner.plan(view, 1000)
        server.client.config_set("maxmemory", 0)
        segment.append([segments.Entry(0, "", b'{"n": 2}')])
    assert job.run().numbers == [1, 2]

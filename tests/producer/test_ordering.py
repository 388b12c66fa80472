"""Ordered jobs while a target is down, and with archives."""

import gzip
import os

from tests.support import numbered, text, wait_for
from workers.input import delegated

TARGETS = {"default": {"type": "files", "path": "out"}, "copy": {"type": "files", "path": "copy"}}


def was_published_in_order(folder):
    published = [part.stat().st_ctime_ns for part in sorted(folder.glob("[!.]*.jsonl"))]
    return published == sorted(published)


def test_the_healthy_target_stays_current_and_both_get_the_log_in_order(job, server):
    job.write("in/a.log", "first\n")
    job.use(server).configure('e_coutput("copy")', ordered=True, targets=TARGETS, batch={"max_bytes": 40})
    process = job.follow("--workers", "3")
    job.wait_for_events(1, "copy")
    (job.folder / "copy").rename(job.folder / "away")
    job.write("copy", "")
    job.append("in/a.log", text(lines := numbered(0, 400)))
    job.wait_for_events(401)
    assert len(list((job.folder / "out").glob("*.jsonl"))) > 64 and server.client.keys("*:parked")

    process.kill_all()
    job.follow("--workers", "3")
    job.append("in/a.log", "last\n")
    job.wait_for_events(402)
    (job.folder / "copy").unlink()
    (job.folder / "away").rename(job.folder / "copy")
    wait_for(lambda: job.status()["deliver"] == 804)
    for folder in ("out", "copy"):
        assert job.messages(folder) == ["first", *lines, "last"]
        assert was_published_in_order(job.folder / folder)


def test_the_rest_of_a_delegated_archive_comes_before_the_next_generation(tmp_path, intake, monkeypatch):
    monkeypatch.setattr(delegated, "_PART_BYTES", 1024)
    monkeypatch.setattr(delegated, "MOST_BYTES", 4096)
    (tmp_path / "in").mkdir()
    for age, name in enumerate(["a.log.3.gz", "a.log.2.gz", "a.log.1.gz"]):
        (path := tmp_path / "in" / name).write_bytes(
            gzip.compress(text(numbered(age * 1000, age * 1000 + 1000)).encode())
        )
        os.utime(path, (1e9 + age, 1e9 + age))
    (tmp_path / "in/a.log").write_text("last\n")
    job = intake({"type": "files", "path": "in/*"}, ordered=True)
    assert [bool(piece.estimate) for piece in job.lane.batch(job.plan()).pieces] == [True]
    assert job.plan() is None
    assert [event["message"] for event in job.run().events] == [*numbered(0, 3000), "last"]

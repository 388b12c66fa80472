"""Large batches whose records fail."""

import random

import pytest

from producer.planning import cutter, source_planner
from workers import splitting

SECTION = {"type": "files", "path": "in/*"}
STRICT = 'e_set("n", ct_int(v("message")))'


@pytest.fixture
def lines(tmp_path, monkeypatch):
    """Four MB of which every second line is noise, with limits under which that is a large batch."""
    monkeypatch.setattr(splitting, "MOST_DEAD_LETTER_BYTES", 100_000)
    monkeypatch.setattr(splitting, "BATCH_BYTES", 1 << 20)
    for module in (cutter, source_planner):
        monkeypatch.setattr(module, "LARGEST_PIECE", 1 << 19)
    noise = random.Random(1)
    lines = [line for number in range(2000) for line in (str(number), f"x{noise.randbytes(1000).hex()}")]
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.log").write_text("".join(f"{line}\n" for line in lines))
    return lines


def test_a_batch_is_split_before_it_writes_and_every_record_is_accounted_for_once(lines, intake):
    job = intake(SECTION, rules=STRICT, size=16 << 20)
    whole = job.lane.batch(batch := job.plan())
    assert job.attempt(batch) is None and not job.events
    parts = job.lane.batches(job.look().batches)
    assert len(parts) > 2 and [piece for part in parts for piece in part.pieces] == whole.pieces
    job.run()
    assert [event["n"] for event in job.events] == lines[::2]
    assert [letter.record.decode().strip() for letter in job.dead_letters] == lines[1::2]
    assert (job.totals["ingest"], job.totals["batches"]) == (len(lines), len(parts))


def test_events_that_a_target_refuses_count_too(lines, intake):
    job = intake(SECTION, size=16 << 20, target={"type": "files", "path": "out", "types": {"message": "int"}})
    job.run()
    assert job.totals["batches"] > 2 and (job.totals["deliver"], job.totals["refused"]) == (2000, 2000)


def test_a_batch_that_may_have_been_written_stays_whole(lines, intake, monkeypatch):
    job = intake(SECTION, rules=STRICT, size=16 << 20)
    with monkeypatch.context() as patch:
        patch.setattr(splitting, "MOST_DEAD_LETTER_BYTES", 1 << 30)
        job.attempt(job.plan(), commit=False)
    job.run()
    assert (job.totals["batches"], [event["n"] for event in job.events]) == (1, lines[::2])


def test_the_bytes_that_a_batch_carries_go_with_their_pieces(lines, intake, tmp_path):
    for number in range(4):
        (tmp_path / f"in/{number}x.log").write_text("".join(f"{line}\n" for line in lines[number::4]))
    (tmp_path / "in/a.log").unlink()
    job = intake(SECTION, rules=STRICT, size=16 << 20, follow=True)
    assert job.lane.stored(job.plan()).payload
    job.run_until(lambda: job.totals["ingest"] == len(lines))
    assert job.totals["batches"] > 1 and job.numbers == list(range(2000))

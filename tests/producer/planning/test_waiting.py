"""The backlog that the planner reports is kept up to date from changes, and must equal what a full count would give."""

import time

from hypothesis import given
from hypothesis import strategies as st

from producer.planning.waiting import WaitingShards
from tests.support import wait_for

STEPS = st.lists(st.tuples(st.sampled_from(["grow", "cut", "delegate"]), st.sampled_from("abc"), st.integers(1, 9)))


@given(STEPS, st.booleans())
def test_the_size_is_the_sum_of_what_the_shards_have_left(steps, follow):
    left = dict.fromkeys("abc", 0)
    waiting = WaitingShards(left.__getitem__, follow=follow)
    for action, id, size in steps:
        if action == "grow":
            left[id] += size
            waiting.add([id])
        elif id in waiting.since:
            taken = left[id] if action == "delegate" else min(size, left[id])
            left[id] -= taken
            waiting.note_cut(id, taken, has_taken_all=not left[id])
            if action == "delegate":
                waiting.remove(id)
        if size % 2:
            waiting.measure()
    waiting.measure()
    assert waiting.unread == {id: size for id, size in left.items() if size}
    assert (waiting.size, waiting.since.keys()) == (sum(left.values()), waiting.unread.keys())


def test_nothing_has_arrived_in_the_future_after_the_clock_is_set_back(monkeypatch):
    waiting = WaitingShards(lambda id: 1, follow=True)
    for id, now in (("old", 100), ("new", 5000)):
        monkeypatch.setattr(time, "time", lambda now=now: now)
        waiting.add([id])
    monkeypatch.setattr(time, "time", lambda: 200)
    waiting.measure()
    assert waiting.since == {"old": 100, "new": 200}


def test_the_backlog_has_its_age_and_the_sizes_of_the_files_that_have_outgrown_the_ledger(intake, tmp_path):
    (tmp_path / "in").mkdir()
    for name in "abc":
        (tmp_path / "in" / name).write_text(f"{name}\n")
    job = intake({"type": "files", "path": "in/*"}, follow=True)
    job.run_until(lambda: job.totals["deliver"] == 3)
    backlog, ids = job.planner.backlog, {shard.name[-1]: id for id, shard in job.lane.shards.items()}
    assert (backlog.oldest, backlog.largest_sizes(2)) == (None, {})

    began = time.time()
    for name, lines in zip("abc", (5, 1, 50), strict=True):
        with (tmp_path / "in" / name).open("a") as file:
            file.write("x\n" * lines)
    wait_for(lambda: job.look() and backlog.size == 112)
    assert began <= backlog.oldest <= time.time()
    assert backlog.largest_sizes(2) == {ids["c"]: 102, ids["a"]: 12}

    job.run_until(lambda: job.totals["deliver"] == 59)
    assert (backlog.oldest, backlog.size, backlog.largest_sizes(2)) == (None, 0, {})

import os
import random
import signal
import sys
from contextlib import closing
from itertools import count

import pytest

from shardmill.core.provenance import Origin, Provenance, ProvenanceLog, Selection
from shardmill.logstore import parquet
from shardmill.testing.writing import in_processes
from sinks.protocol import Delivery
from tests.logstore.support import NOON, Store, exact

ID = "replace-1"
_batches = count()


def write(store, numbers, version, writer="job", lane="live"):
    """A record's time is its number. Its event's own time lies on one of two days."""
    log, batch = ProvenanceLog(writer), f"b{next(_batches)}"
    delivery = Delivery(store.placement, "default", batch, 1, NOON, lambda *_: None, lane=lane, provenance=log)
    with closing(store.target.begin(delivery)) as draft:
        for start in range(0, len(numbers), 7):
            some = numbers[start : start + 7]
            log.add(Provenance.of(Origin("key", 0, 0), (min(some), max(some)), list(map(str, some))))
            events = [{"n": n, "v": version, "__time__": NOON + n % 2 * 86400} for n in some]
            draft.add([event | {"size": "?" if event["n"] % 13 == 0 else "1"} for event in events])
        draft.publish()


def stage(store, numbers, version):
    store.target.replacer(store.placement, "job").begin(ID)
    write(store, numbers, version, lane=ID)


def swap(store, start, end):
    return store.target.replacer(store.placement, "job").swap(ID, Selection((start, end), {"key": 1}))


def pairs(events):
    return sorted((int(event["n"]), event["v"]) for event in events)


@pytest.mark.parametrize("seed", range(2))
def test_swaps_among_compactions_remove_the_right_rows_and_move_no_other_rows_offset(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(parquet, "GROUP_BYTES", 3000)
    chance, store, expected = random.Random(seed), Store(tmp_path, types={"size": "int"}), []
    for round in range(4):
        for _ in range(10):
            numbers, writer = chance.sample(range(100), chance.randint(1, 30)), chance.choice(["job", "job", "other"])
            write(store, numbers, f"{writer}{round}", writer)
            expected += [(n, f"{writer}{round}") for n in numbers if n % 13]
        pieces = list(store.pieces(700))
        before = [list(map(exact, store.source.read(piece).splitlines())) for piece in pieces]
        start, end = (0, 100) if round == 2 else sorted(chance.sample(range(100), 2))
        stage(store, list(range(start, end)), f"job{round} again")
        assert pairs(store.events()) == sorted(expected)

        def stays(n, version, start=start, end=end):
            return not (version.startswith("job") and start <= int(n) < end)

        assert swap(store, start, end) == sum(not stays(*each) for each in expected)
        expected = [each for each in expected if stays(*each)]
        expected += [(n, f"job{round} again") for n in range(start, end) if n % 13]
        assert pairs(store.events()) == sorted((int(n), v) for n, v in store.outside("n, v")) == sorted(expected)
        for piece, events in zip(pieces, before, strict=True):
            found = list(map(exact, store.source.read(piece).splitlines()))
            assert found == [event for event in events if stays(event["n"], event["v"])]


def swap_until_step(folder, last_step):
    """A step is the return of a call that changes a file or the manifest."""
    store, steps = Store(folder), count(1)

    def note(frame, event, function):
        is_change = event == "c_return" and function.__name__ in ("link", "replace", "unlink", "fsync", "__exit__")
        if is_change and next(steps) == last_step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(note)
    swap(store, 10, 20)
    sys.setprofile(None)


def test_a_swap_that_is_killed_at_any_step_shows_one_version_and_can_be_repeated(tmp_path):
    old = [(n, "old") for n in range(30)]
    new = [(n, "new" if 10 <= n < 20 else "old") for n in range(30)]
    seen = []
    for step in count(1, 5):
        (folder := tmp_path / str(step)).mkdir()
        write(store := Store(folder), list(range(30)), "old")
        stage(store, list(range(10, 20)), "new")
        (status,) = in_processes((swap_until_step, folder, step))
        seen.append(pairs(store.events()))
        swap(store, 10, 20)
        assert pairs(store.events()) == sorted((int(n), v) for n, v in store.outside("n, v")) == new
        if status == 0:
            break
    assert old in seen and new in seen[:-1] and all(each in (old, new) for each in seen)


def test_a_worker_that_is_late_for_a_finished_or_abandoned_replacement_adds_nothing(tmp_path):
    stage(store := Store(tmp_path), [1], "new")
    swap(store, 0, 5)
    write(store, [2], "late", lane=ID)
    assert swap(store, 0, 5) == 0 and pairs(store.events()) == [(1, "new")]

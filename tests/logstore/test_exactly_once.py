import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest

from shardmill.core.settings import BadSetting
from shardmill.errors import MissingDependency, Unavailable
from shardmill.logstore import compaction, manifest, retention
from shardmill.sources.protocol import Unreachable
from sinks.logstore import Logstore
from tests.logstore.support import NOON, Store
from tests.support import ROOT

# Forks a writer for each step, which is killed just before that call to the disk or the manifest.
KILLED_WRITER = """
import os, signal, sys
from pathlib import Path
import shardmill.logstore.compaction, shardmill.logstore.writing
from tests.logstore.support import NOON, Store

def countdown(frame, event, function):
    global steps
    if event == "c_call" and function.__name__ in ("fsync", "link", "unlink", "replace", "rmdir", "__exit__"):
        if not (steps := steps - 1):
            os.kill(os.getpid(), signal.SIGKILL)

for line in sys.stdin:
    folder, steps = line.rsplit(maxsplit=1)
    store, steps = Store(Path(folder)), int(steps)
    if not (child := os.fork()):
        sys.setprofile(countdown)
        store.write([{"n": 7}, {"n": 8, "__time__": NOON + 86400}], batch="last")
        os._exit(0)
    print(os.waitpid(child, 0)[1], flush=True)
"""


def numbers(store):
    ours = sorted(event["n"] for event in store.events())
    assert [number for (number,) in store.outside("n::INT")] == ours
    return ours


def test_a_writer_killed_at_any_step_of_publishing_or_merging_leaves_each_event_once(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", KILLED_WRITER], cwd=ROOT, **pipes) as killer:
        for step in count(1):
            store = Store(tmp_path / str(step))
            for number in range(7):
                store.write([{"n": number}])
            print(tmp_path / str(step), step, file=killer.stdin)
            status = int(killer.stdout.readline())
            assert len(store.events()) in (7, 9)
            store.write([{"n": 7}, {"n": 8, "__time__": NOON + 86400}], batch="last", attempt=2)
            assert numbers(store) == list(range(9))
            assert len(store.files()) == 2
            if not status:
                break
    assert step > 10


def test_simultaneous_attempts_and_compactions_leave_each_event_once(store):
    def attempt(turn):
        store.write([{"n": turn // 2}], batch=f"b{turn // 2}", attempt=1 + turn % 2)
        seen = [event["n"] for event in store.events()]
        assert len(seen) == len(set(seen)) and turn // 2 in seen

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(attempt, range(80)))
    assert numbers(store) == list(range(40))
    assert not list(manifest.staging_folder(store.folder).iterdir())


def test_a_late_worker_does_not_publish_what_has_been_merged(store):
    with closing(store.begin("b0")) as late:
        late.add([{"n": 0}])
        for number in range(10):
            store.write([{"n": number}], batch=f"b{number}", attempt=2)
        late.publish()
    assert numbers(store) == list(range(10))


def test_files_and_manifest_stay_small_and_a_forgotten_batch_is_refused(store, monkeypatch):
    monkeypatch.setattr(manifest, "KEPT_BATCHES", 20)
    monkeypatch.setattr(retention, "GRACE_SECONDS", 0)
    for number in range(90):
        store.write([{"n": number}], clock=NOON + number)
    store.prepare()
    assert len(store.files()) == len(list(store.folder.glob("**/*.part"))) == store.count_in_manifest("parts") < 16
    assert store.count_in_manifest("batches") == 20
    with pytest.raises(Unavailable, match="may already hold it"):
        store.write([{"n": 3}], batch="batch3", clock=NOON + 3)
    assert numbers(store) == list(range(90))


def test_pieces_hold_the_same_bytes_before_and_after_a_compaction(store, monkeypatch):
    for number in range(6):
        store.write([{f"f{number % 3}": "x" * size, "n": size, "N": None} for size in range(20)])
    pieces = list(store.pieces(wanted=333))
    before = list(map(store.source.read, pieces))
    assert b"".join(before) == store.lines()
    monkeypatch.setattr(compaction, "IDLE_SECONDS", 0)
    store.write([{"new": "field"}])
    assert len(store.files()) == 1
    assert list(map(store.source.read, pieces)) == before


def test_retention_removes_old_partitions_for_good_and_a_reader_reports_them_lost(tmp_path):
    now, store = int(time.time()), Store(tmp_path)
    store.write([{"n": 0, "__time__": now - 9 * 86400}, {"n": 1, "__time__": now}], batch="old")
    old, _ = store.pieces()
    reader = store.reader()
    shards = {shard.id: shard for shard in reader.survey({}, thorough=True).changed}

    store = Store(tmp_path, retention="7d")
    store.write([{"n": 0, "__time__": now - 9 * 86400}, {"n": 1, "__time__": now}], batch="old", attempt=2)
    store.write([{"n": 2, "__time__": now - 20 * 86400}])
    assert numbers(store) == [1]
    with pytest.raises(Unreachable):
        store.source.read(old)
    survey = reader.survey(shards, thorough=True)
    assert [size for _, size in survey.lost] == [old.end, old.end]
    assert not reader.survey(shards | {shard.id: shard for shard in survey.changed}, thorough=True).lost


def test_a_backfill_is_offered_only_the_partitions_of_its_span(store):
    store.write([{"__time__": NOON + day * 86400} for day in range(5)])
    pieces = store.pieces(lane="backfill", window=(NOON + 86400, NOON + 2 * 86400))
    assert list(map(store.source.read, pieces)) == [b'{"__time__":%d}\n' % (NOON + 86400)]


@pytest.mark.parametrize("written", ["0d", 30, "soon"])
def test_a_retention_that_could_be_a_mistake_is_refused(written):
    with pytest.raises(BadSetting):
        Logstore(path="store", retention=written)


def test_a_store_of_a_later_format_is_refused(store):
    with closing(sqlite3.connect(store.folder / ".logstore/manifest.sqlite")) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(MissingDependency, match="format 4"):
        store.prepare()
    with pytest.raises(MissingDependency, match="format 4"):
        store.target.check(store.placement)


def test_the_producers_side_loads_neither_pyarrow_nor_duckdb(store):
    store.write([{"n": 1}])
    script = f"""
import sys
from pathlib import Path
from shardmill.sources.logstore import Logstore as Source, Reading
from sinks.logstore import Logstore, Placement
folder = Path({str(store.folder.parent)!r})
Logstore(path="store", retention="9999d").prepare(Placement(folder, ".marker"))
assert Source(path="store").open(Reading(folder, folder, False)).survey({{}}, thorough=True).grown
assert not {{"pyarrow", "duckdb"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)

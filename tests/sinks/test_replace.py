"""`backfill --replace`, through the installed command, into a logstore and a PostgreSQL table at once."""

import gzip
import json
import threading
import time
import uuid
from collections import Counter

import psycopg
import pytest

from shardmill.logstore.manifest import is_store, open_manifest
from shardmill.logstore.parquet import read_events
from tests.support import Job, figures, text, wait_for
from tests.upgrade.test_stored_state import unpack, use_usual_batch_size

START = 1_772_323_200
SOURCE = {"format": "jsonl", "time": {"field": "at"}}


def records(numbers, **fields):
    """One record a minute."""
    return text(json.dumps({"n": str(n), "at": START + 60 * n, **fields}) for n in numbers)


def rules(version, more=""):
    """They drop `__time__`, so that nothing in a stored event tells which range it belongs to."""
    return f'{more}\ne_set("v", "{version}")\ne_keep_fields("^n$", "^v$")\ne_coutput("table")\n'


def replacing(first, end):
    return "backfill", "--from", str(START + 60 * first), "--to", str(START + 60 * end), "--replace", "--workers", "1"


def versions(**numbers):
    return sorted((n, version) for version, some in numbers.items() for n in some)


class Stores:
    def __init__(self, job, database):
        self.job, self.database, self.schema = job, database, f"s{uuid.uuid4().hex}"
        self.folder = job.folder / "store"
        self.targets = {
            "default": {"type": "logstore", "path": str(self.folder)},
            "table": {"type": "postgres", "url": database.url, "table": f"{self.schema}.events", "columns": ["n", "v"]},
        }
        database.execute(f"CREATE SCHEMA {self.schema}")

    def configure(self, script, job=None, source=(), **settings):
        settings = {"targets": self.targets, "batch": {"max_bytes": "2KB"}, **settings}
        return (job or self.job).configure(script, source={**SOURCE, **dict(source)}, **settings)

    def sql(self, *statements):
        return self.database.execute(f"SET search_path = {self.schema}", *statements)

    def table(self):
        try:
            return sorted((int(n), version) for n, version in self.sql("SELECT n, v FROM events"))
        except psycopg.errors.UndefinedTable:
            return []

    def store(self):
        if not is_store(self.folder):
            return []
        with open_manifest(self.folder) as manifest:
            parts = manifest.parts_during()
        events = map(json.loads, read_events(parts, 0, 1 << 62, ()).splitlines())
        return sorted((int(event["n"]), event["v"]) for event in events)

    def both(self):
        assert self.store() == self.table()
        return self.store()

    def leftovers(self):
        tables = self.sql(f"SELECT tablename FROM pg_tables WHERE schemaname = '{self.schema}'")
        staged = [path.name for path in self.folder.glob(".logstore/pending/*")]
        return {name for (name,) in tables}.union(staged) - {"events", "shardmill_batches"}


@pytest.fixture
def stores(job, postgres):
    return Stores(job, postgres)


def test_only_this_jobs_events_of_the_range_are_replaced_whatever_the_rules_made_of_them(stores, job, tmp_path):
    other = stores.configure(rules("other"), Job(tmp_path / "other"))
    other.write("in/a.log", records(range(50, 60)))
    other.run()
    job.write("in/a.log", records(range(0, 200, 2), copies="a,b") + "not JSON\n")
    job.write("in/b.log.gz", gzip.compress(records(range(199, 0, -2), copies="a,b").encode()))
    stores.configure(rules("old", 'e_if(op_eq(v("n"), "70"), e_drop())\ne_split("copies")')).run()
    old = [n for n in range(200) if n != 70] * 2
    assert stores.both() == versions(old=old, other=range(50, 60))

    job.write("in/late.log", records([55, 300]))
    stores.configure(rules("new"))
    assert figures(job.json(*replacing(45, 100))) == (56, 112, 0, 0)
    old = [n for n in old if not 45 <= n < 100]
    assert stores.both() == versions(old=old, new=[*range(45, 100), 55], other=range(50, 60))

    # The ranges overlap, and the rules now send the table nothing.
    stores.configure('e_set("v", "last")')
    assert "'table': replaced 50 earlier events" in job.command(*replacing(90, 120), "job.yaml").stderr
    rest = {"old": [n for n in old if not 100 <= n < 120], "new": [*range(45, 90), 55], "other": range(50, 60)}
    assert stores.table() == versions(**rest)
    assert stores.store() == versions(**rest, last=range(90, 120))
    assert figures(job.run()) == (1, 1, 0, 0)
    assert len(job.letters()) == 1 and not stores.leftovers()


def test_the_dead_letters_of_the_range_go_and_replayed_events_are_replaced_too(stores, job):
    stores.sql("CREATE TABLE events (id int GENERATED ALWAYS AS IDENTITY, n int UNIQUE CHECK (n % 10 <> 3), v text)")
    stores.sql("ALTER TABLE events ADD __origin__ text, ADD __extra__ jsonb")
    job.write("in/a.log", records(range(40)))
    stores.configure(rules("old", 'e_set("x", op_div_floor(1, op_mod(ct_int(v("n")), 10)))')).run()
    assert len(job.letters()) == 8
    stores.sql("ALTER TABLE events DROP CONSTRAINT events_n_check")
    stores.configure(rules("new"))
    assert "removed 2 earlier dead letters" in job.command(*replacing(10, 20), "job.yaml").stderr
    job.command("failed", "replay", "job.yaml", "--workers", "1")
    assert [n for n, _ in stores.both()] == list(range(40))
    stores.configure(rules("last")).json(*replacing(20, 40))
    assert stores.both() == versions(old=range(1, 10), new=[0, *range(10, 20)], last=range(20, 40))


def test_a_killed_replacement_resumes_beside_the_live_job_and_no_reader_sees_both_versions(stores, job):
    job.write("in/a.log", records(range(400)))
    live = stores.configure(rules("old")).follow()
    wait_for(lambda: len(stores.store()) == len(stores.table()) == 400)
    stores.configure(rules("new"))
    live.wait_for_message("the changed rules apply")
    seen, is_over = set(), threading.Event()

    def poll():
        while not is_over.wait(0.02):
            for events in (stores.store(), stores.table()):
                seen.add(tuple(Counter(version for n, version in set(events) if 100 < n < 300).items()))

    reader = threading.Thread(target=poll)
    reader.start()
    try:
        killed = job.start(*replacing(100, 300), "job.yaml", "--rate", "3KB")
        wait_for(lambda: list(stores.folder.glob(".logstore/pending/*/*")), what=lambda: killed.messages)
        killed.kill_all()
        job.append("in/a.log", records([100, 500]))
        wait_for(lambda: len(stores.table()) == 402)
        assert "--replace" in job.command("failed", "replay", "job.yaml", status=2).stderr
        job.json(*replacing(100, 300))
        time.sleep(0.2)
    finally:
        is_over.set()
        reader.join()
    assert seen == {(("old", 199),), (("new", 199),)}
    assert stores.both() == versions(old=[*range(100), *range(300, 400)], new=[*range(100, 300), 100, 500])
    assert live.stop() == 0 and not stores.leftovers()


def test_a_swap_that_fails_at_the_second_target_is_finished_before_another_replacement(stores, job):
    job.write("in/a.log", records(range(30)))
    stores.configure(rules("old")).run()
    stores.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not now'; END $$",
        "CREATE TRIGGER refuse BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION refuse()",
    )
    stores.configure(rules("new"))
    assert "not now" in job.command(*replacing(0, 10), "job.yaml", status=1).stderr
    assert stores.table() == versions(old=range(30))
    stores.sql("DROP TRIGGER refuse ON events")
    assert "first finishing" in job.command(*replacing(20, 30), "job.yaml").stderr
    assert stores.both() == versions(old=range(10, 20), new=[*range(10), *range(20, 30)])


def test_a_range_whose_records_are_gone_is_refused_and_another_is_not(stores, job):
    gone = job.write("in/a.log", records(range(20)))
    job.write("in/b.log", records(range(20, 40)))
    stores.configure(rules("old")).run()
    gone.unlink()
    stores.configure(rules("new", 'e_set("x", op_div_floor(1, op_sub(ct_int(v("n")), 21)))'))
    assert f"no longer holds their records in {gone}" in job.command(*replacing(10, 30), "job.yaml", status=2).stderr
    assert stores.both() == versions(old=range(40)) and not stores.leftovers() and not job.letters()
    job.json(*replacing(25, 30))
    assert stores.both() == versions(old=[*range(25), *range(30, 40)], new=range(25, 30))


def test_events_that_were_written_without_their_origin_are_refused_and_later_ones_are_not(stores, job):
    job.write("in/a.log", records(range(20)))
    stores.configure(rules("old"), source={"time": None}).run()
    stores.configure(rules("old"))
    assert "no column __origin__" in job.command(*replacing(0, 10), "job.yaml", status=2).stderr
    job.append("in/a.log", records(range(20, 30)))
    job.run()
    stores.sql("ALTER TABLE events ADD __origin__ text")
    job.append("in/a.log", records(range(30, 40)))
    job.run()
    stores.configure(rules("new"))
    assert "without a note of their origin" in job.command(*replacing(29, 40), "job.yaml", status=2).stderr
    job.json(*replacing(30, 40))
    assert stores.both() == versions(old=range(30), new=range(30, 40)) and not stores.leftovers()


def test_another_type_of_target_is_refused(job):
    job.write("in/a.log", records(range(5)))
    job.configure(source=SOURCE)
    assert "'default' is of type files" in job.command(*replacing(0, 5), "job.yaml", status=2).stderr
    assert "only one" in job.command(*replacing(0, 5), "--again", "job.yaml", status=2).stderr
    assert job.events() == []


def test_the_first_releases_events_are_refused_and_later_ones_in_its_store_are_not(job):
    use_usual_batch_size(unpack("format-1.tar.xz", job))
    job.write("in/z.log", "2026-04-01T00:00:00Z n=1\n")
    job.run("--workers", "1")
    source = {"time": {"pattern": r"^(\S+)"}}
    job.configure("e_drop()", source=source, name="shop", targets={"default": {"type": "logstore", "path": "store"}})
    assert "by an earlier release" in job.command(*replacing(0, 1), "job.yaml", status=2).stderr
    april = "backfill", "job.yaml", "--from", "2026-04-01", "--to", "2026-04-02", "--replace"
    assert "replaced 1 earlier event" in job.command(*april).stderr


def test_a_range_from_which_stream_entries_were_deleted_is_not_replaced(stores, job, make_redis):
    store = make_redis()
    ids = [store.client.xadd("logs", {"n": n, "at": START + 60 * n}) for n in range(9)]
    source = {"type": "redis_stream", "url": store.url, "stream": "logs"}
    stores.configure(rules("old"), source=source).run()
    store.client.xdel("logs", ids[4])
    refused = stores.configure(rules("new"), source=source).command(*replacing(0, 9), "job.yaml", status=2)
    assert "XDEL" in refused.stderr and stores.both() == versions(old=range(9))

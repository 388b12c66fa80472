import uuid

import pytest

from shardmill.ledger.removal import remove_ledger
from shardmill.testing.stepped_job import SteppedJob
from sinks.postgres import markers
from sinks.spool import Spool
from tests.support import numbered, text


class Schema:
    def __init__(self, database, redis_url, folder):
        self.database, self.redis_url, self.folder, self.name = database, redis_url, folder, f"s{uuid.uuid4().hex}"
        database.execute(f"CREATE SCHEMA {self.name}")
        (folder / "a.log").write_text(text(numbered(100, 200)))

    def job(self):
        target = {"type": "postgres", "url": self.database.url, "table": f"{self.name}.events"}
        source = {"type": "files", "path": "a.log"}
        return SteppedJob(self.redis_url, f"j{uuid.uuid4().hex}", self.folder, source, size=90, target=target)

    def sql(self, *statements):
        return self.database.execute(f"SET search_path = {self.name}", *statements)

    def age(self):
        self.sql("UPDATE shardmill_batches SET written_at = now() - interval '11 minutes'")

    def marked(self):
        return {batch.partition(":")[0] for (batch,) in self.sql("SELECT batch FROM shardmill_batches")}

    def rows(self):
        return self.sql("SELECT count(*) FROM events")[0][0]


@pytest.fixture
def schema(postgres, server, tmp_path, monkeypatch):
    monkeypatch.setattr(markers, "_TRIM_SECONDS", 0)
    return Schema(postgres, server.url, tmp_path)


def write(job, **options):
    job.attempt(batch := job.plan(), **options)
    return batch


def test_only_old_markers_of_closed_batches_and_removed_ledgers_are_trimmed(schema):
    job, other, removed = schema.job(), schema.job(), schema.job()
    write(job), write(removed)
    is_open, parked, of_other = write(job, commit=False), write(job, commit=False), write(other)
    job.ledger.client.hset(job.ledger.keys.batch + parked, "status", "waiting")
    job.lane.park([parked], 0)
    removed.lane.lease({}, 0)
    remove_ledger(removed.ledger, keep_alerts=False)
    schema.age()
    recent = {write(job), write(job)}
    assert schema.marked() == {is_open, parked, of_other, *recent}
    rows = schema.rows()
    job.attempt(is_open), job.attempt(parked)
    assert schema.rows() == rows


def test_a_worker_that_was_frozen_until_its_marker_was_trimmed_writes_nothing(schema, monkeypatch):
    job, publish = schema.job(), Spool.publish
    frozen = job.plan()

    def wake_up_late(spool):
        monkeypatch.setattr(Spool, "publish", publish)
        job.attempt(frozen)
        schema.age()
        write(job)
        assert frozen not in schema.marked() and schema.rows() == 20
        return publish(spool)

    monkeypatch.setattr(Spool, "publish", wake_up_late)
    assert job.attempt(frozen).outcome.report.counts["deliver"] == 10
    assert frozen not in schema.marked() and schema.rows() == job.totals["deliver"] == 20


def test_the_first_releases_table_gets_owners_and_keeps_its_markers(schema):
    schema.sql(
        "CREATE TABLE shardmill_batches (batch text PRIMARY KEY, format smallint NOT NULL DEFAULT 1,"
        " written_at timestamptz NOT NULL DEFAULT now(), refused integer[], reasons text[])",
        "INSERT INTO shardmill_batches (batch) VALUES ('earlier:default:')",
    )
    job = schema.job()
    first, _ = write(job), write(job)
    schema.age()
    assert {"earlier", first, write(job)} == schema.marked()

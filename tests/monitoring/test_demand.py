import re
from collections import Counter

import pytest

from shardmill.ledger import metrics
from shardmill.ledger.metrics import Report
from shardmill.ledger.server.connection import connect
from shardmill.monitoring import prometheus_text
from shardmill.monitoring.demand import processes_wanted
from tests.monitoring.support import MINUTE
from tests.support import numbered, text, wait_for

MB = 1 << 20


def work_for_a_minute(recorded, busy_seconds, size):
    report = Report(counts=Counter(busy_ms=1000 * busy_seconds, bytes_read=size))
    metrics.record(recorded.client, recorded.ledger.keys, "live", report, recorded.now)
    recorded.now += MINUTE


def open_batches(recorded, number, kind=""):
    keys = recorded.ledger.keys
    for id in map(str, range(number)):
        recorded.client.sadd(keys.open, id)
        fields = {"lane": "live", "status": "waiting", "spooled": 0, "spec": "", "kind": kind}
        recorded.client.hset(keys.batch + id, mapping=fields)


def wanted(recorded):
    return processes_wanted(recorded.monitor.history, recorded.monitor.status())


def test_a_steady_job_wants_its_busy_processes_and_a_quarter_more_until_it_falls_quiet(recorded):
    recorded.producer()
    work_for_a_minute(recorded, 4 * MINUTE, 600 * MB)
    assert wanted(recorded) == pytest.approx(5)
    recorded.now += MINUTE
    assert wanted(recorded) == 0


@pytest.mark.parametrize(
    ("batches", "kind", "expected"), [(64, "", 10), (3, "", 3), (64, "unavailable", 0), (64, "halted", 0)]
)
def test_a_backlog_wants_enough_to_clear_it_in_a_minute_as_far_as_workers_can_help(recorded, batches, kind, expected):
    recorded.producer(backlog=6000 * MB, trend=-10 * MB)
    work_for_a_minute(recorded, MINUTE, 600 * MB)
    open_batches(recorded, batches, kind)
    assert wanted(recorded) == pytest.approx(expected)


def test_the_gauge_rises_from_no_workers_and_falls_when_the_job_is_paused_or_done(job, server):
    def gauge():
        return float(re.search(r"(?m)^shardmill_worker_processes_wanted (.*)", prometheus_text(client))[1])

    client = connect(server.url)
    job.use(server).configure().write("in/a.log", text(numbered(0, 100)))
    assert gauge() == 0
    producer = job.start("produce", "job.yaml")
    wait_for(lambda: gauge() == 1)
    client.hset("shardmill:job:test:meta", "paused", 1)
    assert gauge() == 0
    client.hset("shardmill:job:test:meta", "paused", 0)
    job.start("worker", "--concurrency", "1")
    assert producer.wait() == 0
    assert client.delete(*client.keys("*:minute:*"))  # As they count no more after two minutes.
    assert gauge() == 0

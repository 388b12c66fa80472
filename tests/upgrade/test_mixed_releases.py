"""Two releases on one Redis. The next release is this one with a higher format; rolling_upgrade.py uses a real one."""

import sys

import pytest

from tests.support import numbered, text

NEXT_RELEASE = """
import importlib.util, re, sys
spec = importlib.util.find_spec("shardmill.ledger.keys")
keys = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
exec(re.sub(r"(?m)^FORMAT = .*", r"\\g<0> + 1", spec.loader.get_source(spec.name)), vars(keys))
from shardmill.cli.main import main
main()
"""


def start_next_release(job, *arguments):
    return job.start("-c", NEXT_RELEASE, *arguments, program=sys.executable)


@pytest.fixture
def job(job, server):
    job.use(server).configure().write("in/a.log", text(numbered(0, 50)))
    return job


def test_a_worker_gets_no_batch_of_a_later_release_whose_own_worker_then_does_it(job):
    job.start("worker", "--concurrency", "1")
    job.json("produce")
    job.append("in/a.log", text(numbered(50, 100)))
    producer = start_next_release(job, "produce", "job.yaml")
    producer.wait_for_message("waiting for workers")
    assert job.messages() == numbered(0, 50)
    start_next_release(job, "worker", "--concurrency", "1")
    assert producer.wait() == 0
    assert job.messages() == numbered(0, 100)


def test_a_worker_does_the_batches_of_an_earlier_release(job):
    start_next_release(job, "worker", "--concurrency", "1")
    assert job.json("produce")["deliver"] == 50
    assert job.messages() == numbered(0, 50)

import shutil
import socket
import time

from shardmill.batch import Claim
from shardmill.ledger.lane import Lane
from tests.monitoring.test_running_jobs import monitor_of
from tests.support import wait_for


def test_a_stopped_job_has_an_unknown_backlog_and_stays_stopped_during_a_backfill(recorded):
    recorded.producer(lasts=0, stopping=True)
    assert Lane(recorded.ledger, "backfill", Claim()).lease({}, seconds=recorded.now + 60 - time.time())
    recorded.now += 1
    overview = recorded.monitor.overview()
    assert (overview.state, overview.backlog_is_known, overview.catch_up_seconds) == ("stopped", False, None)


def test_a_paused_job_has_no_rate_and_no_time_to_catch_up(recorded):
    recorded.producer(backlog=6000, oldest=recorded.now - 30, trend=-100)
    recorded.commit(600)
    assert recorded.monitor.overview().rates["ingest"] == 10
    recorded.ledger.set_paused(True)
    overview = recorded.monitor.overview()
    assert (overview.rates["ingest"], overview.catch_up_seconds, overview.backlog_is_known) == (0, None, True)


def test_the_figures_follow_a_pause_a_vanished_source_and_a_target_replaced_by_a_file(job, server):
    job.use(server).configure()
    for name in "ab":
        job.write(f"in/{name}.log", f"{name}\n")
    job.follow()
    job.wait_for_events(2)
    monitor, folder = monitor_of(server), job.folder

    def backlogs():
        return sorted(
            (shard.name[-5:], shard.backlog_bytes) for shard in monitor.shards(time.time() - 60, time.time()).shards
        )

    monitor.ledger.set_paused(True)
    job.append("in/a.log", "a\n" * 5)
    job.append("in/b.log", "b\n" * 50)
    wait_for(lambda: backlogs() == [("a.log", 10), ("b.log", 100)])
    assert monitor.overview().backlog_bytes == 110

    (folder / "out").rename(folder / "away")
    job.write("out", "a file")
    monitor.ledger.set_paused(False)
    assert wait_for(lambda: monitor.overview().problems) == [f"target 'default': {folder}/out is not a folder"]
    (folder / "out").unlink()
    (folder / "away").rename(folder / "out")
    wait_for(lambda: monitor.overview().totals.deliver == 57)

    shutil.rmtree(folder / "in")
    assert wait_for(lambda: monitor.overview().problems) == [f"Missing store: the folder {folder}/in has vanished"]
    assert (monitor.overview().state, monitor.overview().backlog_is_known) == ("held", False)
    job.write("in/c.log", "c\n")
    wait_for(lambda: monitor.overview().state == "running" and monitor.overview().totals.deliver == 58)


def test_a_target_that_hangs_is_named_before_its_request_times_out(job, server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        job.use(server).configure(targets={"default": {"type": "http", "url": url}}).write("in/a.log", "one\n")
        run, monitor = job.follow(), monitor_of(server)
        assert wait_for(lambda: monitor.overview().slow_targets) == ["default"]
        assert not monitor.overview().problems
        run.kill_all()

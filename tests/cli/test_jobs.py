"""`jobs`, `reset` and `delete`, jobs by name, `tap`, and where state and logs go."""

import json
import shutil
import signal

import psutil
import pytest

from tests.support import figures, numbered, text, wait_for

STRICT = 'e_set("n", ct_int(v("message")))'


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_reset_says_what_goes_asks_first_and_starts_the_job_over(job, make_redis, is_shared):
    job.write("in/a.log", "1\n2\nbad\n")
    (job.use(make_redis()) if is_shared else job).configure(STRICT).run()
    refused = job.command("reset", "job.yaml", input="n\n", status=1).stderr
    assert "(3 events)" in refused and "1 dead letter" in refused and "targets keep what they hold" in refused
    assert "--yes" in job.command("reset", "job.yaml", input="", status=2).stderr
    assert len(job.letters()) == 1

    job.command("reset", "job.yaml", input="y\n")
    assert (job.status()["state"], job.letters()) == ("new", [])
    assert figures(job.run()) == figures(job.status()) == (3, 2, 0, 1)
    assert sorted(job.messages()) == ["1", "1", "2", "2"]

    job.command("delete", "job.yaml", "--yes")
    assert not (job.folder / ".shardmill/test").exists()
    assert "nothing to remove" in job.command("delete", "job.yaml").stderr


def test_a_clusters_jobs_are_listed_and_controlled_by_name(make_job, server):
    first, second, elsewhere = (make_job(name).use(server) for name in ("first", "second", "elsewhere"))
    for job, name in ((first, "web"), (second, "web.2")):
        job.write("in/a.log", "1\nbad\n")
        job.configure(STRICT, name=name).run()
    assert [
        (each["job"], each["state"], each["failed"]) for each in json.loads(elsewhere.command("jobs", "--json").stdout)
    ] == [
        ("web", "idle", 1),
        ("web.2", "idle", 1),
    ]
    elsewhere.command("pause", "web")
    status = json.loads(elsewhere.command("status", "web", "--json").stdout)
    assert (status["state"], status["targets"], status["dead_letters"]) == ("paused", {"default": 1}, None)
    assert "did you mean 'web'" in elsewhere.command("resume", "webb", status=2).stderr

    assert "1 state folder elsewhere" in elsewhere.command("delete", "web", "--yes").stderr
    assert not server.client.keys("shardmill:job:web:*")
    assert [line.split()[0] for line in elsewhere.command("jobs").stdout.splitlines()] == ["JOB", "web.2"]
    assert "Its old state is in" in first.command("run", "job.yaml").stderr
    assert first.messages() == ["1", "1"] and len(first.letters()) == 1
    assert len(list(first.folder.glob(".shardmill/web.retired-*/failed.sqlite"))) == 1


def test_a_late_worker_writes_nothing_into_a_job_that_was_reset(job, server):
    job.write("in/a.log", "old\n")
    job.use(server).with_plugin().configure('e_set("x", test_sleep(v("message"), 0.8))')
    worker, producer = job.start("worker", "--concurrency", "1"), job.start("produce", "job.yaml", "--follow")
    (batch,) = wait_for(lambda: [key for key in server.client.keys("*:batch:*") if server.client.hget(key, "holder")])
    late = [psutil.Process(worker.pid), *worker.descendants()]
    for process in late:
        process.suspend()
    assert not server.client.hexists(batch, "verdict")
    assert "stop it first" in job.command("reset", "job.yaml", "--yes", status=1).stderr

    producer.kill_all()
    server.client.hset(server.client.keys("*:lane:live")[0], "expires", 0)
    server.client.hset(batch, "due", 0)
    assert "in 1 open batches" in job.command("reset", "job.yaml", "--yes").stderr
    job.write("in/a.log", "new\n")
    job.configure("").run()
    for process in late:
        process.resume()
    worker.stop()
    assert (job.messages(), figures(job.status())) == (["new"], (1, 1, 0, 0))


def test_a_job_whose_removal_was_interrupted_does_not_run_until_it_is_finished(job, server):
    job.write("in/a.log", "one\n")
    job.use(server).configure().run()
    meta = "shardmill:job:test:meta"
    server.client.sadd("shardmill:retired", server.client.hget(meta, "id"))
    server.client.pipeline().hdel(meta, "id").hset(meta, "removing", 1).execute()
    assert "run the command again" in job.command("run", "job.yaml", status=1).stderr
    job.command("reset", "job.yaml", "--yes")
    assert job.run()["ingest"] == 1


def test_removing_the_state_folder_on_a_cluster_points_to_reset(job, server):
    job.write("in/a.log", "one\n")
    job.use(server).configure().run()
    shutil.rmtree(job.folder / ".shardmill")
    assert "shardmill reset job.yaml" in job.command("run", "job.yaml").stderr
    assert job.messages() == ["one"]


def test_tap_shows_records_with_their_events_and_changes_nothing(job, make_job, server):
    rules = f'e_drop(v("message") == "0")\n{STRICT}\ne_if(v("n") == "77", e_output("rare"))'
    targets = {"default": {"type": "files", "path": "out"}, "rare": {"type": "files", "path": "rare"}}
    job.write("in/a.log", "1\n")
    job.use(server).configure(rules, targets=targets).follow()
    job.wait_for_events(1)
    assert not server.client.keys("*:tap")
    elsewhere = make_job("elsewhere").use(server)
    assert "did you mean 'rare'" in elsewhere.command("tap", "test", "--target", "rar", status=2).stderr
    everything, rare = elsewhere.start("tap", "test"), job.start("tap", "job.yaml", "--target", "rare", "--json")
    for tap in (everything, rare):
        tap.wait_for_message("watching")
    job.append("in/a.log", text(["\x1b[2Jbad", *map(str, range(100))]))
    wait_for(lambda: rare.output and "to rare" in everything.output)
    assert everything.stop(signal.SIGINT) == 0

    sample = json.loads(rare.output)
    assert (sample["record"], sample["targets"]) == ("77", {"rare": [{"message": "77", "n": "77"}]})
    assert everything.output.count("read: ") == 5 and "\x1b" not in everything.output
    assert "  read: 0\n  dropped\n" in everything.output and "  failed: ct_int" in everything.output
    wait_for(lambda: figures(job.status()) == (102, 100, 1, 1))


def test_the_state_may_lie_elsewhere_and_is_not_shared_by_accident(make_job, tmp_path):
    job, twin = make_job("job"), make_job("twin")
    for each in (job, twin):
        each.write("in/a.log", text(numbered(0, 3)))
        each.configure(source={"path": f"{tmp_path}/**/*.*" if each is twin else "in/*"})
    job.run()
    job.env["SHARDMILL_STATE_DIR"] = twin.env["SHARDMILL_STATE_DIR"] = str(tmp_path / "state")
    assert f"into {tmp_path}/state/" in job.command("run", "job.yaml", status=2).stderr
    (job.folder / ".shardmill").rename(tmp_path / "state")
    job.append("in/a.log", "more\n")
    assert job.run()["ingest"] == 1 and not (job.folder / ".shardmill").exists()
    assert "also has the name 'test'" in twin.command("run", "job.yaml", status=2).stderr


def test_a_source_does_not_read_a_state_folder_that_is_not_hidden(job):
    job.write("data/a.log", "one\n")
    job.configure(source={"path": "data/**/*"}).env["SHARDMILL_STATE_DIR"] = str(job.folder / "data/state")
    assert [job.run()["ingest"], job.run()["ingest"]] == [1, 0]


def test_an_outage_of_redis_is_logged_as_json_lines_without_a_traceback(job, server):
    job.write("in/a.log", "one\n")
    job.use(server).configure().env["SHARDMILL_LOG_FORMAT"] = "json"
    processes = [job.start("worker", "--concurrency", "1"), job.start("produce", "job.yaml", "--follow")]
    job.wait_for_events(1)
    server.kill()
    for process, message in zip(processes, ("Cannot connect", "waiting for Redis"), strict=True):
        process.wait_for_message(message)
        entries = list(map(json.loads, process.messages.splitlines()))
        assert {tuple(entry) for entry in entries} == {("time", "level", "logger", "pid", "message")}

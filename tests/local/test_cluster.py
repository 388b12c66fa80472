import json
import random
import signal
import subprocess
import time

import pytest

from shardmill.ledger.keys import BROKER_PREFIX
from shardmill.ledger.server.broker import LIVE_QUEUE
from tests.support import figures, free_port, numbered, text, wait_for

SLOW = 'e_set("pid", test_pid(test_sleep(v("message"), 0.02)))'


def test_workers_join_and_leave_mid_job_without_a_job_file(make_job, make_redis):
    server = make_redis(password="s3cret")
    job, elsewhere = (make_job(name).use(server).with_plugin() for name in ("job", "elsewhere"))
    job.write("in/a.log", text(numbered(0, 400)))
    producer = job.configure(SLOW, batch={"max_bytes": 50}).start("produce", "job.yaml", "--json")
    first = elsewhere.start("worker", "--concurrency", "1")
    job.wait_for_events(10)
    elsewhere.start("-A", "workers", "worker", "--concurrency", "2", program="celery")
    wait_for(lambda: len({event["pid"] for event in job.events()}) > 1)
    assert first.stop() == 0
    assert producer.wait() == 0
    assert figures(json.loads(producer.output)) == (400, 400, 0, 0)
    assert job.messages() == numbered(0, 400)


def test_tls_is_verified(job, make_redis, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ["--tls-port", str(port), "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
    make_redis(*tls, password="s3cret")
    job.write("in/a.log", "one\n")
    job.configure().env["SHARDMILL_REDIS_URL"] = url = f"rediss://:s3cret@127.0.0.1:{port}/0"
    refused = job.command("run", "job.yaml", status=1).stderr
    assert "certificate verify failed" in refused and "s3cret" not in refused
    job.env["SHARDMILL_REDIS_URL"] = f"{url}?ssl_ca_certs={certificate}"
    assert job.run()["deliver"] == 1


def test_several_hosts_feed_one_job_and_a_second_producer_stands_by(make_job, server, tmp_path):
    targets = {"default": {"type": "files", "path": str(tmp_path / "out")}}
    north, south = (make_job(name).use(server).configure(targets=targets) for name in ("north", "south"))
    north.write("in/a.log", "same\nnorth\n")
    south.write("in/a.log", "same\nsouth\n")
    north.start("worker", "--concurrency", "1")
    active = north.start("produce", "job.yaml", "--follow")
    assert south.json("produce")["ingest"] == 2
    north.wait_for_events(4, tmp_path / "out")
    standby = north.start("produce", "job.yaml", "--follow")
    standby.wait_for_message("standby")
    active.stop(signal.SIGKILL)
    north.append("in/a.log", "later\n")
    wait_for(lambda: south.status()["deliver"] == 5)
    assert sorted(north.messages(tmp_path / "out")) == ["later", "north", "same", "same", "south"]


def test_another_redis_is_refused_until_the_job_is_migrated(job, make_redis):
    job.write("in/a.log", "1\nbad\n")
    job.configure('e_set("n", ct_int(v("message")))').run()
    server = make_redis()
    assert "shardmill migrate" in job.use(server).command("run", "job.yaml", status=2).stderr
    job.command("migrate", "job.yaml")
    job.append("in/a.log", "2\n")
    assert job.run()["ingest"] == 1
    assert (figures(job.status()), job.messages(), len(job.letters())) == ((3, 2, 0, 1), ["1", "2"], 1)
    assert "does not hold the ledger" in job.use(make_redis()).command("run", "job.yaml", status=2).stderr
    del job.env["SHARDMILL_REDIS_URL"]
    assert "set SHARDMILL_REDIS_URL" in job.command("run", "job.yaml", status=2).stderr


def test_a_redis_that_may_evict_is_refused(job, make_redis):
    job.write("in/a.log", "one\n")
    job.configure().use(make_redis("--maxmemory-policy", "allkeys-lru"))
    assert "noeviction" in job.command("run", "job.yaml", status=2).stderr
    assert "noeviction" in job.command("worker", status=2).stderr


def test_jobs_share_workers_and_a_backfill_does_not_starve_them(make_job, server):
    jobs = [make_job(name).use(server).with_plugin() for name in ("one", "two", "old")]
    for job in jobs:
        job.write("in/a.log", text(numbered(1000, 9000)))
        source = {"time": {"pattern": r"\d+", "format": "epoch"}}
        job.configure(SLOW, name=job.folder.name, source=source, batch={"max_bytes": 20})
    jobs[0].start("worker", "--concurrency", "2")
    wait_for(lambda: server.client.zcard("shardmill:workers"))
    jobs[2].start("backfill", "job.yaml", "--from", "0", "--to", "now")
    for job in jobs[:2]:
        job.start("produce", "job.yaml")
    for job in jobs:
        job.wait_for_events(10)
    before = [len(job.events()) for job in jobs]
    wait_for(lambda: sum(len(job.events()) for job in jobs) > sum(before) + 200)
    one, two, old = (len(job.events()) - count for job, count in zip(jobs, before, strict=True))
    assert min(one, two) > 0.6 * max(one, two)
    assert min(one + two, old) > 0.25 * (one + two + old)


def test_a_worker_that_is_not_equipped_declines_and_says_why(make_job, server):
    job, bare = make_job("job").use(server), make_job("bare").use(server)
    job.env["OUT"] = str(job.folder / "out")
    job.write("in/a.log", "one\n")
    bare.start("worker", "--concurrency", "1")
    job.configure(targets={"default": {"type": "files", "path": "${OUT}"}})
    producer = job.start("produce", "job.yaml")
    status = wait_for(lambda: (status := job.status())["problems"] and status)
    assert "variable OUT is not set" in status["problems"][0]
    assert (status["state"], status["failed"]) == ("held", 0)
    bare.env["OUT"] = str(bare.folder)
    bare.start("worker", "--concurrency", "1")
    producer.wait_for_message("not the folder that the producer sees")
    job.start("worker", "--concurrency", "1")
    assert producer.wait() == 0
    assert job.messages() == ["one"]
    assert not list(bare.folder.glob("*.jsonl"))


def test_a_queued_batch_finds_its_bytes_after_rotation_or_reports_them_gone(job, server):
    log, doomed = job.write("in/a.log", text(numbered(0, 10))), job.write("in/b.log", "doomed\n")
    producer = job.use(server).configure(source={"path": "in/*.log"}).start("produce", "job.yaml")
    wait_for(lambda: job.status()["open_batches"])
    producer.stop(signal.SIGKILL)
    log.rename(f"{log}.1")
    job.write("in/a.log", text(numbered(10, 40)))
    doomed.unlink()
    producer = job.start("produce", "job.yaml")
    job.start("worker", "--concurrency", "1")
    assert producer.wait() == 1
    assert job.messages() == numbered(0, 40)
    assert "b.log: 7 bytes vanished" in producer.messages


def test_a_target_that_is_down_holds_its_events_while_the_others_go_on(job):
    job.write("in/a.log", text(numbered(0, 20)))
    blocker = job.write("blocked", "")
    targets = {"default": {"type": "files", "path": "out"}, "copy": {"type": "files", "path": "blocked/copy"}}
    process = job.configure('e_coutput("copy")', targets=targets, batch={"max_bytes": 40}).start("run", "job.yaml")
    job.wait_for_events(20)
    process.wait_for_message("held")
    for part in (job.folder / "out").glob("*.jsonl"):
        part.unlink()
    blocker.unlink()
    assert process.wait() == 0
    assert (job.messages(), job.messages("blocked/copy")) == ([], numbered(0, 20))
    assert figures(job.status()) == (20, 40, 0, 0)


def test_a_lost_message_is_sent_again(job, server):
    job.write("in/a.log", "one\n")
    producer = job.use(server).configure().start("produce", "job.yaml")
    wait_for(lambda: server.client.rpop(BROKER_PREFIX + LIVE_QUEUE))
    job.start("worker", "--concurrency", "1")
    assert producer.wait() == 0
    assert job.messages() == ["one"]


def test_a_ledger_that_steps_back_repeats_nothing_of_finished_files(job, server):
    job.write("in/a.log", "first\n")
    job.use(server).configure(batch={"max_bytes": 100}).run()
    earlier = {key: server.client.dump(key) for key in server.client.keys("shardmill:job:*")}
    job.write("in/b.log", text(numbered(0, 200)))
    job.run()
    server.client.flushall()
    for key, value in earlier.items():
        server.client.restore(key, 0, value)
    assert job.run()["ingest"] == 200
    assert job.messages() == ["first", *numbered(0, 200)]


def test_a_flushed_redis_stops_the_producer(job, server):
    job.write("in/a.log", "one\n")
    process = job.use(server).configure().follow()
    job.wait_for_events(1)
    time.sleep(0.3)
    server.client.flushall()
    assert process.wait() == 1
    assert "has lost the ledger" in process.messages
    assert job.messages() == ["one"]


@pytest.fixture
def one_target_down(job, server):
    """Each line is a batch."""
    job.write("blocked", "")
    targets = {"default": {"type": "files", "path": "out"}, "copy": {"type": "files", "path": "blocked/copy"}}
    return job.use(server).configure('e_coutput("copy")', targets=targets, batch={"max_bytes": 9})


def test_healthy_targets_stay_current_while_one_is_down_and_that_catches_up_later(one_target_down):
    job, lines = one_target_down, numbered(100, 400)
    job.write("in/a.log", text(lines))
    process = job.follow()
    job.wait_for_events(len(lines))
    wait_for(lambda: job.status()["lag_seconds"] > 2)
    # The producer reports its backlog once a second.
    status = wait_for(lambda: (status := job.status())["backlog_bytes"] == 9 * len(lines) and status)
    assert (status["state"], status["open_batches"], status["ingest"]) == ("held", len(lines), 0)
    assert [shard["checkpoint"] for shard in status["shards"]] == [0]
    process.kill_all()
    job.write("in/a.log", "")  # What is held no longer depends on the source.
    (job.folder / "blocked").unlink()
    assert figures(job.run()) == (len(lines), 2 * len(lines), 0, 0)
    assert job.messages() == job.messages("blocked/copy") == lines


def test_what_is_held_for_a_target_takes_at_most_a_quarter_of_redis(one_target_down, server):
    job, limit = one_target_down, 6 << 20
    server.client.config_set("maxmemory", limit)
    job.write("job.yaml", (job.folder / "job.yaml").read_text().replace("max_bytes: 9", "max_bytes: 20KB"))
    chance = random.Random(1)
    job.write("in/a.log", text(lines := [chance.randbytes(5000).hex() for _ in range(700)]))
    job.follow()
    job.wait_for_events(200)
    wait_for(lambda: (count := len(job.events())) and (time.sleep(2) or len(job.events()) == count))
    assert 5000 * len(job.events()) < limit / 4 + 100_000
    (job.folder / "blocked").unlink()
    job.wait_for_events(len(lines), "blocked/copy")
    job.wait_for_events(len(lines))
    assert job.messages() == job.messages("blocked/copy") == lines

import base64
import json
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pytest

from tests.support import free_port, wait_for


def get(port, path, login=None):
    headers = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}
    request = Request(f"http://127.0.0.1:{port}{path}", headers=headers)
    with build_opener(ProxyHandler({})).open(request, timeout=20) as response:
        return response.read().decode()


def start_flower(job, *arguments):
    port = free_port()
    process = job.start("flower", *arguments, "--port", str(port))

    def is_up():
        with suppress(OSError):
            return get(port, "/healthcheck")

    wait_for(is_up, what=lambda: process.messages)
    return process, port


def test_flower_shows_workers_queues_and_batches_but_no_event_or_secret(job, make_redis):
    job.use(make_redis(password="redis-secret")).env["SHARDMILL_LOGIN"] = login = "admin:pass,word"
    job.write("in/app.log", "1\nprivate words\n")
    job.configure('e_set("n", ct_int(v("message")))')
    _, port = start_flower(job)
    job.start("worker", "--concurrency", "1")
    (worker,) = wait_for(lambda: json.loads(get(port, "/api/workers?refresh=1", login)))
    job.json("produce")

    def finished_tasks():
        return [task for task in json.loads(get(port, "/api/tasks", login)).values() if task["state"] == "SUCCESS"]

    (task,) = wait_for(finished_tasks)
    assert task["args"] == "job=test shard=app.log range=0-16"
    assert task["result"] == "ingest=2 deliver=1 dropped=0 failed=1"
    queues = json.loads(get(port, "/api/queues/length", login))["active_queues"]
    assert {queue["name"] for queue in queues} == {"live", "catch-up", "live-v2", "catch-up-v2"}
    for path in ("/", "/broker", "/api/tasks", "/api/workers?refresh=1", f"/worker/{worker}", f"/task/{task['uuid']}"):
        page = get(port, path, login)
        assert "redis-secret" not in page and "private words" not in page
    with pytest.raises(HTTPError, match="401"):
        get(port, "/")


def test_flower_stays_on_loopback_without_a_login_and_joins_a_private_redis(job):
    job.configure()
    assert "needs a login" in job.command("flower", "job.yaml", "--address", "0.0.0.0", status=2).stderr
    process, port = start_flower(job, "job.yaml")
    listening = [each.laddr for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"]
    assert listening == [("127.0.0.1", port)]
    assert job.private_redis()
    assert process.stop() == 0
    assert not job.private_redis()

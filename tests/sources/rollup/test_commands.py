"""Rollups through the installed command, as their page and their example show them."""

import json
import runpy
import shutil

import httpx
import yaml

from tests.docs.pages import blocks
from tests.logstore.support import NOON, Store
from tests.sinks.servers import prometheus_server
from tests.support import ROOT


def configure(job, query):
    source = {"type": "rollup", "path": "store", "every": "1m", "query": query}
    job.write("job.yaml", json.dumps({"source": source, "targets": {"default": {"type": "files", "path": "out"}}}))


def test_check_refuses_an_invalid_query_and_warns_of_a_field_that_no_recent_event_has(job):
    Store(job.folder).write([{"__time__": NOON, "status": 200, "rare": 1}])
    Store(job.folder).write([{"__time__": NOON + 86400, "status": 200}])
    configure(job, "* | select cont(*)")
    assert "did you mean 'count'" in job.command("check", ".", status=2).stdout
    for query in ("* | select stauts, sum(rare) group by 1", "* | stats n = count(rare) by stauts"):
        configure(job, query)
        findings = job.command("check", ".").stdout.splitlines()
        (warning,) = (line for line in findings if line.startswith("warning"))
        assert warning.endswith("no recent event has the field 'stauts'; did you mean 'status'?")


def test_a_failed_window_is_named_and_its_alert_points_to_the_query(job):
    Store(job.folder).write([{"__time__": NOON + 61, "n": "many"}])
    configure(job, "* | select sum(cast(n as bigint)) as total")
    assert "in the window from 2026-03-01 12:01:00 UTC" in job.command("run", ".", "-w", "1", status=1).stdout
    assert "Fix the source's query" in job.command("alerts", ".").stdout
    assert "store: last computed at 20" in job.command("status", ".").stdout


def test_the_job_on_the_page_removes_duplicates_also_when_they_come_late(rollup):
    *_, settings, rules = blocks(ROOT / "docs/stores/rollup.md")
    query, target = yaml.safe_load(settings.text)["source"]["query"], {"type": "logstore", "path": "rows"}
    events = [{"__time__": NOON + 5, "id": "a"}, {"__time__": NOON + 7}, {"__time__": NOON + 7}]
    rollup.store.write([*events, {"__time__": NOON + 6, "id": "a"}])
    rollup.run(query, target=target, rules=rules.text)
    rollup.store.write(events[:1])
    rollup.run(query, target=target, rules=rules.text)
    assert rollup.stored() == [(5, "a"), (7,), (7,)]


def test_the_example_turns_an_access_log_into_equal_rows_and_samples(job):
    leftovers = shutil.ignore_patterns("stores", ".shardmill", "access.log", "data")
    shutil.copytree(ROOT / "examples/nginx-metrics", job.folder, ignore=leftovers, dirs_exist_ok=True)
    runpy.run_path(str(job.folder / "requests/make_log.py"))
    with prometheus_server() as port:
        job.write("metrics/job.yaml", (job.folder / "metrics/job.yaml").read_text().replace("9090", str(port)))
        for command in ("test metrics", "run requests --workers 1", "run metrics --workers 1"):
            job.command(*command.split())
        query = {"query": "sum(sum_over_time(nginx_requests[1h]))"}
        (series,) = httpx.get(f"http://127.0.0.1:{port}/api/v1/query", params=query).json()["data"]["result"]
    rows = map(json.loads, Store(job.folder / "metrics", "stores/minutes").lines().splitlines())
    assert 500 < sum(row["requests"] for row in rows) == int(series["value"][1])

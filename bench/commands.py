"""Times every command and dashboard page on a tiny job and on a large one: python -m bench.commands [--scale 10]

The usual job has a million events in 10 files, 1,000 dead letters and 10 test cases. Each row is one run, by the wall
clock, with the peak memory of its largest process other than Redis. A server is timed until it answers, and a page
until its last byte; bench.dashboard times the drawing. It needs Linux, and about 200 bytes of disk for each event.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import httpx

from bench.measure import SHARDMILL, machine, measure
from shardmill.dashboard.app import VIEWS
from shardmill.ledger.presence import present_workers
from shardmill.ledger.server.connection import connect
from tests.docs.test_commands import COMMANDS
from tests.support import Job, Process, Redis, free_port, wait_for

START, SECONDS = 1_772_323_200, 86_400
RULES = """e_regex("message", r"^\\d+ (?P<host>\\S+) (?P<method>\\w+) (?P<path>\\S+) (?P<status>\\d+) (?P<took>\\S+)")
e_set("slow", ct_int(v("took")) > 900)
e_drop_fields("message")
e_if(e_search("status >= 500"), e_output("errors"))
"""
MENDED_RULES = RULES.replace('v("took")', 'str_replace(v("took"), "-", "0")')
"""Delivers half of the dead letters, which leaves the others to purge."""
GROUPED = "* | select host, count(*) as n, avg(took) as took group by host"
SEARCH = "method: POST and took > 990"

Row = tuple[str, float, float]
"""What was timed, its seconds and its megabytes."""


@dataclass(frozen=True)
class Size:
    events: int
    shards: int
    letters: int
    cases: int

    def __str__(self) -> str:
        return (
            f"events {self.events:,}, files {self.shards:,}, dead letters {self.letters:,}, test cases {self.cases:,}"
        )


TINY, USUAL = Size(100, 1, 2, 1), Size(1_000_000, 10, 1000, 10)


def write_job(job: Job, size: Size, name: str) -> None:
    source = {"path": "in/*", "time": {"pattern": r"^(\d+)"}}
    targets = {
        "default": {"type": "logstore", "path": f"{name}/store"},
        "errors": {"type": "files", "path": f"{name}/errors"},
    }
    alerts = [{"name": "busy", "target": "default", "query": GROUPED, "group_by": ["host"]}]
    job.configure(RULES, source=source, name=name, targets=targets, alerts=alerts)
    case = {"input": line(1, size), "partial": True, "expect": {"default": [{"slow": "false"}]}}
    cases = [case | {"name": f"case {number}"} for number in range(size.cases)]
    job.write("job.test.yaml", json.dumps({"format": 1, "cases": cases}))


def line(number: int, size: Size) -> str:
    letter, rest = divmod(number, size.events // size.letters)
    took = number * 37 % 1000 if rest else ("-", "n/a")[letter % 2]
    return (
        f"{START + number * SECONDS // size.events} web-{number % 23} {'GET' if number % 7 else 'POST'} "
        f"/shop/items/{number * 7919 % 1_000_003}?page={number % 41} {503 if number % 19 == 5 else 200} {took}\n"
    )


def write_input(job: Job, size: Size) -> None:
    for shard in range(size.shards):
        job.write(f"in/{shard}.log", "".join(line(number, size) for number in range(shard, size.events, size.shards)))


def command(job: Job, name: str, *arguments: str | Path, note: str = "") -> Row:
    cost = measure([SHARDMILL, *name.split(), *arguments], job.folder / "stdout", job.env)
    return f"`{name}`{note and f', {note}'}", cost.wall, cost.peak_mb


def peak_mb(server: Process) -> float:
    peaks = []
    for pid in (server.pid, *(each.pid for each in server.descendants() if each.name() != "redis-server")):
        with suppress(OSError):
            peaks += re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return max(map(int, peaks)) / 1024


def start(job: Job, name: str, *arguments: str, ready: Callable[[], object]) -> tuple[Process, Row]:
    def answers() -> object:
        with suppress(httpx.TransportError):
            return ready()
        return False

    began, server = time.perf_counter(), job.start(name, *arguments)
    wait_for(answers, what=lambda: server.messages)
    return server, (f"`{name}`, until it is ready", time.perf_counter() - began, peak_mb(server))


def pages(server: Process, client: httpx.Client) -> Iterator[Row]:
    query = {"target": "default", "query": GROUPED, "range": "all"}
    for call in VIEWS:
        method, path = call.split()
        if path.startswith("/api/"):
            continue
        url = path.format(job="local", rule="busy") + (f"?{urlencode(query)}" if "/query" in path else "")
        body = query if "/query" in path else {"script": RULES}
        params = {"field": "host"} if path.endswith("/values") else None
        Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # Starts the peak anew.
        began = time.perf_counter()
        client.request(method, url, params=params, json=body if method == "POST" else None).raise_for_status()
        yield f"page `{call}`", time.perf_counter() - began, peak_mb(server)


def servers(job: Job) -> Iterator[Row]:
    for name, health in (("dashboard", "/healthz"), ("flower", "/healthcheck")):
        port = str(free_port())
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", timeout=120, follow_redirects=True, trust_env=False
        ) as client:
            server, row = start(job, name, "job.yaml", "--port", port, ready=partial(client.get, health))
            yield row
            if name == "dashboard":
                yield from pages(server, client)
        server.stop()


def one_machine(job: Job) -> Iterator[Row]:
    file, sample = job.folder / "job.yaml", job.folder / "in/0.log"
    yield command(job, "--version")
    yield command(job, "--help")
    yield command(job, "init", sample, "--dir", job.folder / "starter")
    yield command(job, "preview", file)
    yield command(job, "preview", file, sample, "--json", note="one whole file")
    yield command(job, "check", file)
    yield command(job, "test", file)
    yield command(job, "run", file)
    yield command(job, "run", file, note="nothing new")
    for name in ("status", "alerts", "pause", "resume", "failed list"):
        yield command(job, name, file)
    yield command(job, "query", file, "default", GROUPED, note="grouped, logstore")
    yield command(job, "query", file, "default", SEARCH, note="search, logstore")
    yield command(job, "query", file, "errors", GROUPED, note="grouped, JSON Lines of 5% of the events")
    yield command(job, "query", file, "metrics", "*", note="metrics")
    yield from servers(job)
    job.write("rules.dsl", MENDED_RULES)
    yield command(job, "failed replay", file)
    yield command(job, "failed purge", file, "--older-than", "0s")
    span = ("--from", str(START), "--to", str(START + SECONDS // 10))
    yield command(job, "backfill", file, *span, "--again", note="a tenth of the events")
    yield command(job, "reset", file, "--yes")


def cluster(job: Job, size: Size) -> Iterator[Row]:
    file, redis = job.folder / "job.yaml", Redis(job.folder / "redis")
    try:
        yield command(job.use(redis), "migrate", file)
        worker, row = start(job, "worker", ready=lambda: present_workers(connect(redis.url)))
        yield row
        yield command(job, "health")
        write_job(job, size, "shared")
        yield command(job, "produce", file)
        yield command(job, "jobs")
        began, tap = time.perf_counter(), job.start("tap", "job.yaml")
        wait_for(lambda: tap.messages)
        yield "`tap`, until it watches", time.perf_counter() - began, peak_mb(tap)
        tap.stop()
        yield command(job, "delete", file, "--yes")
        worker.stop()
    finally:
        redis.kill()


def time_all(size: Size, parent: str | None) -> list[Row]:
    with tempfile.TemporaryDirectory(dir=parent) as folder, closing(Job(Path(folder).resolve(), max_wait=None)) as job:
        write_input(job, size)
        write_job(job, size, "local")
        return [*one_machine(job), *cluster(job, size)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=10, help="of the large job, in times the usual size")
    parser.add_argument("--folder", help="where to work")
    options = parser.parse_args()
    os.environ.pop("SHARDMILL_REDIS_URL", None)  # The jobs must not land on a real cluster.
    large = Size(
        *(max(least, round(usual * options.scale)) for least, usual in zip(astuple(TINY), astuple(USUAL), strict=True))
    )
    tiny_rows = time_all(TINY, options.folder)
    if missing := [name for name in COMMANDS if not any(row[0].startswith(f"`{name}`") for row in tiny_rows)]:
        sys.exit(f"not timed: {', '.join(missing)}")
    large_rows = time_all(large, options.folder)
    print(f"{machine()}\n\nTiny: {TINY}. Large: {large}.\n")
    print("| Command or page | Tiny, s | Tiny, MB | Large, s | Large, MB |\n|---|--:|--:|--:|--:|")
    for (name, *tiny), (_, *big) in zip(tiny_rows, large_rows, strict=True):
        print(f"| {name} | {' | '.join(f'{seconds:.2f} | {megabytes:.0f}' for seconds, megabytes in (tiny, big))} |")


if __name__ == "__main__":
    main()

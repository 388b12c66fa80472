"""Starts the installed dashboard, and records a past for it to show."""

import math
import random
import time

import httpx
from playwright.sync_api import expect

from shardmill.batch import LIVE
from shardmill.ledger import metrics
from shardmill.ledger.keys import Keys
from tests.support import free_port

HOSTILE = "<img src=x onerror=document.title='run'><a href='#'>x</a>%{y}"
RULES = """e_regex("message", r"^(?P<level>[A-Z]+) (?P<who>.+) took (?P<took>\\S+) ms")
e_drop(v("level") == "DEBUG")
e_set("slow", ct_int(v("took")) > 100)
e_if(v("level") == "ERROR", e_output("errors"))
"""
MENDED_RULES = RULES.replace('ct_int(v("took")) > 100', 'v("took") == "long"')
TARGETS = {"default": {"type": "files", "path": "out"}, "errors": {"type": "files", "path": "errors"}}
API = "/api/v1/jobs/test"


def write_shop(job, **settings):
    """Of 100 records, 70 go to `default`, 20 to `errors`, 7 are dropped and 3 fail."""
    job.configure(RULES, targets=TARGETS, **settings)
    job.write("in/web.log", "INFO web took 5 ms\n" * 70 + "DEBUG web took 1 ms\n" * 7)
    job.write(f"in/{HOSTILE.replace('/', '')}.log", f"ERROR {HOSTILE} took 300 ms\n" * 20)
    job.write("in/bad.log", "".join(f"INFO {HOSTILE} {number} took long ms\n" for number in range(3)))
    return job


class Dashboard:
    def __init__(self, job, *arguments, auth=None):
        self.job, self.port = job, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = job.start("dashboard", *arguments, "--port", str(self.port))
        self.process.wait_for_message("the dashboard is at")
        self.http = httpx.Client(base_url=self.url, auth=auth, trust_env=False, timeout=60)

    def call(self, method, path, body=None, status=200):
        response = self.http.request(method, path, json=body)
        assert response.status_code == status, f"{response.text} {self.process.messages}"
        return response.json()

    def get(self, path, status=200):
        return self.call("GET", path, status=status)

    def post(self, path, body=None, status=200):
        return self.call("POST", path, body, status)


def tab_to(page, element, key="Tab"):
    expect(element).to_be_visible()
    for _ in range(80):
        page.keyboard.press(key)
        if element.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"Tab does not reach {element}")


def record_past(client, name, *, seconds, step, shards, rate=900):
    """Traffic that swells and ebbs, through the script that commits use. Returns how many records were read."""
    chance, now, total = random.Random(7), time.time(), 0
    for at in range(int(now - seconds), int(now), step):
        read = int(rate * step * (1 + 0.3 * math.sin(at / seconds * 20) + chance.uniform(-0.05, 0.05)))
        report = metrics.Report()
        report.counts.update({"ingest": read, "deliver": read, "target:default": read, "bytes_read": read * 160})
        report.add_latency("total", chance.uniform(0.2, 0.9), read)
        for number in range(shards):
            report.add_shard(f"in/host-{number:04}.log", lag=chance.uniform(0, 2), ingest=read // shards)
        metrics.record(client, Keys(name, ""), LIVE, report, at)
        total += read
    return total

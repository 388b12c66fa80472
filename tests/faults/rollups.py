"""Strikes a rollup while late events keep revising its windows.

Every revision must be delivered once, and the logstore target must hold the latest of each window and nothing else.
"""

import json
import random
import time
from collections import Counter, defaultdict
from contextlib import closing

from tests.faults.cluster import FAULTS, Cluster
from tests.faults.trapped import STEPS
from tests.logstore.support import NOON, Store
from tests.support import Job, Redis, wait_for

QUERY = "* | select status, count(*) as n, sum(seconds) as total, random() as chance group by status having n % 5 > 0"
RULES = """
e_if(v("status") == "bad", e_set("status", ct_int(v("status"))))
e_coutput("audit")
e_coutput("stream")
"""
EVENTS_PER_ROUND = 40


class RevisedWindows:
    """Each round adds events to new windows and to old ones. Groups vanish whenever their count is a multiple of 5."""

    paths = frozenset()
    steps = (*STEPS, "before append", "after append", "before revise", "after revise")

    def __init__(self, folder):
        self.job, self.stream = Job(folder / "job"), Redis(folder / "store", "--appendonly", "no")
        self.events, self.counts, self.revisions = Store(self.job.folder), Counter(), Counter()
        self.expected = Counter()
        """The rows of every revision so far, as their window, revision, status and count."""
        targets = {
            "default": {"type": "logstore", "path": "rows"},
            "audit": {"type": "files", "path": "audit"},
            "stream": {"type": "redis_stream", "url": self.stream.url, "stream": "out"},
        }
        source = {"type": "rollup", "path": "store", "every": "1m", "query": QUERY}
        self.job.configure(RULES, source=source, targets=targets, batch={"max_bytes": "1KB"})

    def add(self, seed, number):
        """All events of a round are in one write, so each window that they fall into gets exactly one revision."""
        chance, events = random.Random(f"{seed}/{number}"), []
        for status in ["bad", *chance.choices(["200", "404", "500"], k=EVENTS_PER_ROUND)]:
            minute = 3 * number + 2 if status == "bad" else chance.randrange(max(0, 3 * number - 9), 3 * number + 3)
            events.append({"__time__": NOON + 60 * minute + chance.randrange(60), "status": status, "seconds": 0.1})
            self.counts[NOON + 60 * minute, status] += 1
        self.revisions.update(changed := {event["__time__"] // 60 * 60 for event in events})
        self.expected.update(row for row in self.latest_rows() if row[0] in changed)
        self.events.write(events)

    def latest_rows(self):
        return [(start, self.revisions[start], status, n) for (start, status), n in self.counts.items() if n % 5]

    def check(self, cluster):
        def caught_up():
            totals = cluster.totals()
            return totals["ingest"] >= self.expected.total() and cluster.is_idle() and totals

        totals = wait_for(caught_up, seconds=120, what=cluster.messages)
        good = Counter(row for row in self.expected.elements() if row[2] != "bad")
        entries = self.stream.client.xrange("out")
        found = {
            "audit": self.job.events("audit"),
            "stream": [{key.decode(): value.decode() for key, value in fields.items()} for _, fields in entries],
            "default": list(map(json.loads, Store(self.job.folder, "rows").lines().splitlines())),
        }
        chances = defaultdict(set)
        for name, rows in found.items():
            keys = [(int(row["__time__"]), int(row["__revision__"]), row["status"], int(row["n"])) for row in rows]
            wanted = good & Counter(self.latest_rows()) if name == "default" else good
            assert Counter(keys) == wanted, f"{name} lacks {wanted - Counter(keys)}, and has {Counter(keys) - wanted}"
            for key, row in zip(keys, rows, strict=True):
                chances[key].add((float(row["chance"]), float(row["total"])))
        assert all(len(each) == 1 for each in chances.values()), "two attempts gave different rows"
        figures = totals["ingest"], totals["failed"], totals["deliver"], totals["bytes_lost"]
        assert figures == (self.expected.total(), (self.expected - good).total(), 3 * good.total(), 0), totals

    def close(self):
        self.job.close()
        self.stream.kill()


def strike_rollup(folder, mode, seed, faults):
    """Run (fault, step) pairs, one to a round, and yield how many rows have been checked after each."""
    workload = RevisedWindows(folder)
    with closing(Cluster(folder, mode, workload)) as cluster:
        for number, (fault, step) in enumerate(faults):
            cluster.arm(step)
            workload.add(seed, number)
            cluster.wait_for_trap()
            end = cluster.begin(fault)
            cluster.thaw()
            time.sleep(FAULTS[fault])
            end()
            workload.check(cluster)
            cluster.stop_second_producer()
            yield workload.expected.total()

"""The jobs that the harness runs: one for each way in which records get from a source to a worker.

Input comes in numbered rounds of seeded lines. A clean run over them in a plain file gives the expected output.
"""

import gzip
import json
import random
import re
import socket
from collections import Counter
from http.client import HTTPException
from itertools import count

from shardmill.core.compression import zstd
from shardmill.core.dead_letters import DeadLetterStore
from tests.clients import kafka_cluster
from tests.faults.trapped import STEPS
from tests.sources.listening.listeners import forward_request, otlp_request, post
from tests.support import Job, Redis, free_port, text, wait_for

RULES = """
e_kv("message")
e_drop(v("kind") == "noise")
e_set("number", ct_int(v("number")))
e_if(v("kind") == "audit", e_coutput("audit"))
e_split("tags")
"""
TARGETS = {"default": {"type": "files", "path": "out"}, "audit": {"type": "files", "path": "audit"}}
LINES_PER_ROUND = 300


def round_lines(seed, number):
    chance = random.Random(f"{seed}/{number}")
    return [
        f"round={number} line={line} kind={chance.choice(['plain', 'plain', 'audit', 'noise'])} "
        f'number={"bad" if line % 20 == 7 else line} tags="{chance.choice(["a", "a,b", "a,b,c"])}"'
        for line in range(LINES_PER_ROUND)
    ]


def results(job, more_events=()):
    """Everything that came out, as a multiset of (round, line, where, what)."""
    events = [(name, event) for name, target in TARGETS.items() for event in job.events(target["path"])]
    events += [("default", event) for event in more_events]
    found = Counter((*_origin(event["message"]), name, json.dumps(event, sort_keys=True)) for name, event in events)
    return found + dead_letters(job)


def dead_letters(job):
    """A stream's record is a JSON object that holds the line."""
    chunks = DeadLetterStore(job.folder / ".shardmill/test").chunks()
    records = (letter.record.decode().rstrip("\n") for chunk in chunks for letter in chunk.letters())
    lines = (json.loads(record)["message"] if record.startswith("{") else record for record in records)
    return Counter((*_origin(line), "failed", line) for line in lines)


def _origin(line):
    found = re.match(r"round=(\d+) line=(\d+)", line)
    return (int(found[1]), int(found[2])) if found else (-1, -1)


def clean_results(folder, seed, rounds):
    clean = Job(folder / "clean").configure(RULES, targets=TARGETS)
    for number in range(rounds):
        clean.append("in/a.log", text(round_lines(seed, number)))
    clean.run()
    return results(clean)


class Workload:
    """Two growing logs and some archives, with the product's own thresholds. The producer reads the archives."""

    paths = frozenset()
    """The code paths that this workload exists for, as trapped.py names them."""
    changes = ()
    """The methods that change what `add` has last added. Each also takes some more lines to add. One that removes lines
    returns their numbers.
    """
    batch_bytes = "4KB"

    def __init__(self, folder, target="files", batch_bytes=None):
        """With the target `redis_stream`, the default target is one that goes by event ids."""
        self.job, self._numbers, targets = Job(folder / "job"), count(), dict(TARGETS)
        self.store = Redis(folder / "store", "--appendonly", "no")
        self.steps = [*STEPS, *(["before append", "after append"] if target == "redis_stream" else [])]
        if target == "redis_stream":
            targets["default"] = {"type": "redis_stream", "url": self.store.url, "stream": "out"}
        batch = {"max_bytes": batch_bytes or self.batch_bytes}
        self.job.configure(RULES, source=self.prepare(), targets=targets, batch=batch)

    def prepare(self):
        """Create the source, and return its section of the job file."""
        self.job.write("in/a.log", "")
        return {"path": "in/*"}

    def add(self, lines):
        number, data = next(self._numbers), text(lines).encode()
        if number % 3 == 2:
            self.job.write(f"in/{number}.gz", gzip.compress(data))
        else:
            self.job.append(f"in/{'ab'[number % 2]}.log", data)

    def lead_to(self, step, lines, cluster):
        """Add the lines so that some process gets to the step, and freezes there."""
        cluster.arm(step)
        self.add(lines)

    def results(self):
        entries = (fields for _, fields in self.store.client.xrange("out"))
        return results(self.job, ({k.decode(): v.decode() for k, v in fields.items()} for fields in entries))

    def close(self):
        self.job.close()
        self.store.kill()


class RotatedLogs(Workload):
    def prepare(self):
        return {**super().prepare(), "path": "in/*.log"}


class ReferredRotatedLogs(RotatedLogs):
    paths = frozenset({"file by reference"})
    batch_bytes = "64KB"


class ReferredFiles(Workload):
    paths = frozenset({"file by reference"})

    def add(self, lines):
        self.job.append(f"in/{'ab'[next(self._numbers) % 2]}.log", text(lines))


class ParkedBatches(ReferredFiles):
    paths = frozenset({"parked"})
    batch_bytes = "1KB"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.steps += ["before park", "after park"]

    def lead_to(self, step, lines, cluster):
        """One target is down until batches are parked. The fault then strikes while they are taken up again."""
        wait_for(lambda: cluster.revive() or any((self.job.folder / "audit").glob(".shardmill*")))
        restore = cluster.block_target()
        self.add(lines[:200])
        wait_for(lambda: cluster.revive() or (cluster.traps / "taken/parked").exists(), what=cluster.messages)
        super().lead_to(step, lines[200:], cluster)
        restore()


class Archives(Workload):
    paths = frozenset({"delegated archive"})
    changes = ("rename", "recompress", "unpack", "grow", "delete_first", "delete_second")
    batch_bytes = "32KB"

    def add(self, lines):
        parts = [lines[start : start + 100] for start in range(0, len(lines), 100)]
        self._last = [self._put(f"{next(self._numbers):05}x.gz", gzip.compress(text(each).encode())) for each in parts]

    def rename(self, lines):
        for path in self._last:
            path.rename(path.with_name(f"moved-{path.name}"))
        self.add(lines)

    def recompress(self, lines):
        self._convert(".zst", zstd.compress)
        self.add(lines)

    def unpack(self, lines):
        self._convert("", bytes)
        self.add(lines)

    def grow(self, lines):
        self.job.append(self._last[0], gzip.compress(text(lines).encode()))

    def delete_first(self, lines):
        self._last[0].unlink()
        self.add(lines)
        return range(100)

    def delete_second(self, lines):
        self._last[1].unlink()
        self.add(lines)
        return range(100, 200)

    def _convert(self, suffix, compress):
        for path in self._last:
            self._put(path.stem + suffix, compress(gzip.decompress(path.read_bytes())))
            path.unlink()

    def _put(self, name, data):
        return self.job.write("incoming", data).rename(self.job.folder / "in" / name)


class Stream(Workload):
    paths = frozenset({"messages by reference"})
    changes = ("trim", "delete_entries", "delete_stream")

    def prepare(self):
        self.store.client.xgroup_create("in", "unused", mkstream=True)
        return {"type": "redis_stream", "url": self.store.url, "stream": "in"}

    def add(self, lines):
        pipeline = self.store.client.pipeline()
        for line in lines:
            pipeline.xadd("in", {"message": line})
        self._last = pipeline.execute()

    def trim(self, lines):
        self.store.client.xtrim("in", minid=self._last[40], approximate=False)
        self.add(lines)
        return range(40)

    def delete_entries(self, lines):
        self.store.client.xdel("in", *self._last[3::7])
        self.add(lines)
        return range(3, LINES_PER_ROUND - len(lines), 7)

    def delete_stream(self, lines):
        self.store.client.delete("in")
        self.add(lines)
        return range(LINES_PER_ROUND - len(lines))


class Topic(Workload):
    paths = frozenset({"messages by reference"})
    changes = ("trim", "trim_all")

    def prepare(self):
        self._broker, self._starts, self._ends = kafka_cluster.Cluster(), [0, 0], [0, 0]
        self._broker.create("logs", 2)
        return {"type": "kafka", "brokers": self._broker.address, "topic": "logs"}

    def add(self, lines):
        self._starts = list(self._ends)
        for partition in (0, 1):
            self._broker.send("logs", lines[partition::2], partition)
            self._ends[partition] += len(lines[partition::2])

    def trim(self, lines):
        self._broker.delete_before("logs", 0, self._starts[0] + 40)
        self.add(lines)
        return range(0, 80, 2)

    def trim_all(self, lines):
        for partition, end in enumerate(self._ends):
            self._broker.delete_before("logs", partition, end)
        self.add(lines)
        return range(LINES_PER_ROUND - len(lines))

    def close(self):
        super().close()
        self._broker.close()


class HttpRequests(Workload):
    """When a fault strikes, all of the round has been answered, and most of it is still only in the spool."""

    kind = "http"

    def prepare(self):
        self.port = free_port()
        return {"type": self.kind, "port": self.port}

    def send(self, lines):
        """Return whether the lines were accepted, or None if there was no answer."""
        try:
            return self._request(lines)
        except ConnectionRefusedError:
            return False
        except (OSError, HTTPException):
            return None

    def _request(self, lines):
        return post(self.port, text(lines).encode()).status == 200

    def lead_to(self, step, lines, cluster):
        cluster.arm(step)
        for part in (lines[start : start + 50] for start in range(0, len(lines), 50)):
            wait_for(lambda part=part: cluster.revive() or self.send(part) is not False, what=cluster.messages)


class OtlpRequests(HttpRequests):
    kind = "otlp"

    def _request(self, lines):
        request = otlp_request({"message": line} for line in lines)
        return post(self.port, request, "/v1/logs", Content_Type="application/x-protobuf").status == 200


class ForwardRequests(HttpRequests):
    kind = "forward"

    def _request(self, lines):
        with socket.create_connection(("127.0.0.1", self.port), timeout=20) as connection:
            connection.sendall(forward_request([{"message": line} for line in lines], chunk="1"))
            return bool(connection.recv(100)) or None

    def results(self):
        """The protocol adds a time and a tag, which a line in a file does not have."""
        added = r'"__(time|time_ns_part|tag)__": "\w+", '
        return Counter((*rest, re.sub(added, "", event)) for *rest, event in super().results().elements())


LISTENER_WORKLOADS = {"http": HttpRequests, "otlp": OtlpRequests, "forward": ForwardRequests}
WORKLOADS = {
    "files": Workload,
    "references": ReferredFiles,
    "archives": Archives,
    "stream": Stream,
    "topic": Topic,
    "parked": ParkedBatches,
    **LISTENER_WORKLOADS,
}
STORM_WORKLOADS = {"files": RotatedLogs, "references": ReferredRotatedLogs}

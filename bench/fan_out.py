"""How many busy worker cores one job can feed: the workers' CPU time over the larger of the producer's and Redis's."""

import gzip
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bench.generated_bucket import GeneratedBucket
from bench.measure import WORK
from tests.servers import HOST, ObjectStore, _serving
from tests.support import ROOT, Job, Process, Redis, free_port, wait_for

BLOCK_BYTES = 20_000_000
_TIMED_PRODUCER = ("-m", "bench.timed_producer", "produce", "job.yaml")


@dataclass
class Input:
    source: dict[str, Any]
    blocks: int
    """How many copies of the block of lines it holds."""
    feed: Callable[[], None] | None = None
    """For a followed job: writes the input while the job runs."""
    store: Redis | None = None
    is_private: bool = False
    """True if the producer reads for the workers, as it does when they cannot see its files."""
    processes: int = 2
    sample: dict[str, Any] | None = None
    """A small source in the same store, with which the workers load its driver before they are timed."""


@dataclass
class Bench:
    rules: str
    block: bytes
    job: Job
    stack: ExitStack = field(default_factory=ExitStack)

    def append(self, name: str, blocks: int) -> None:
        for _ in range(blocks):
            self.job.append(name, self.block)

    def parts(self, size: int) -> list[bytes]:
        """The block, cut at line ends into parts of about this size."""
        return re.findall(rb"(?s).{%d}[^\n]*\n|.+" % size, self.block)


def plain_file(bench: Bench, blocks: int = 30) -> Input:
    bench.append("in/a.log", blocks)
    return Input({}, blocks)


def long_backlog(bench: Bench) -> Input:
    return plain_file(bench, 500)


def gzip_files(bench: Bench) -> Input:
    packed = gzip.compress(bench.block, 6)
    for number in range(30):
        bench.job.write(f"in/{number}x.gz", packed)
    return Input({}, 30)


def files_of_50_kb(bench: Bench) -> Input:
    for number, part in enumerate(bench.parts(50_000) * 30):
        bench.job.write(f"in/{number}x.log", b"%d" % number + part)
    return Input({}, 30)


def followed_backlog(bench: Bench) -> Input:
    bench.append("in/a.log", 30)
    return Input({}, 30, lambda: None)


def followed_writer(bench: Bench) -> Input:
    """A program appends 80 MB a second."""
    bench.job.write("in/a.log", "")

    def feed() -> None:
        began, parts = time.monotonic(), bench.parts(1_000_000) * 60
        for number, part in enumerate(parts):
            time.sleep(max(0, began + number / 80 - time.monotonic()))
            bench.job.append("in/a.log", part)

    return Input({}, 60, feed)


def followed_private_writer(bench: Bench) -> Input:
    return replace(followed_writer(bench), is_private=True)


def redis_stream(bench: Bench) -> Input:
    store = Redis(bench.job.folder / "stream", "--appendonly", "no")
    bench.stack.callback(store.kill)
    command = b"*5\r\n$4\r\nXADD\r\n$4\r\nlogs\r\n$1\r\n*\r\n$7\r\nmessage\r\n$%d\r\n%b\r\n"
    commands = b"".join(command % (len(line), line) for line in bench.block.splitlines())
    for _ in range(30):
        subprocess.run(["redis-cli", "-p", str(store.port), "--pipe"], input=commands, check=True, capture_output=True)
    return Input({"type": "redis_stream", "url": store.url, "stream": "logs"}, 30, store=store)


def kafka(bench: Bench) -> Input:
    """librdkafka's mock broker keeps 5 MB of each partition, so each holds one compressed block."""
    import confluent_kafka

    from tests.clients.kafka_cluster import Cluster

    cluster = bench.stack.enter_context(closing(Cluster()))
    cluster.create("logs", 30)
    options = {"compression.type": "zstd", "linger.ms": 50, "queue.buffering.max.messages": 10**6}
    with confluent_kafka.Producer({**cluster.config, **options}) as producer:
        for partition in range(30):
            for line in bench.block.splitlines():
                producer.produce("logs", line, partition=partition)
            producer.flush(60)
    return Input({"type": "kafka", "brokers": cluster.address, "topic": "logs"}, 30)


def s3_archives(bench: Bench) -> Input:
    return _objects(bench, [gzip.compress(part, 6) for part in bench.parts(4_000_000)], 30, ".gz")


def s3_objects_of_500_kb(bench: Bench) -> Input:
    return _objects(bench, bench.parts(500_000), 30, "")


def s3_objects_of_50_kb(bench: Bench) -> Input:
    return _objects(bench, bench.parts(50_000), 30, "")


def long_bucket(bench: Bench) -> Input:
    """60,000 objects of 50 KB, most of which leave the shard table during the run."""
    parts, blocks = bench.parts(50_000), 150
    bucket = GeneratedBucket(lambda number: parts[number % len(parts)], blocks * len(parts))
    bench.stack.callback(bucket.close)
    return Input(bucket.source, blocks, sample=bucket.sample)


def long_bucket_for_50_processes(bench: Bench) -> Input:
    """With as many batches open as 50 worker cores need, which shows any cost that grows with their number."""
    return replace(long_bucket(bench), processes=50)


def _objects(bench: Bench, parts: list[bytes], blocks: int, suffix: str) -> Input:
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", HOST, "-p", str(port)]
    bench.stack.enter_context(_serving(command, lambda: socket.create_connection((HOST, port)).close()))
    client = (store := ObjectStore(f"http://{HOST}:{port}")).client()
    client.create_bucket(Bucket="bench")
    for number, part in enumerate(parts * blocks):
        client.put_object(Bucket="bench", Key=f"{number:06d}{suffix}", Body=part)
    login = {"endpoint": store.endpoint, "access_key_id": store.key_id, "secret_access_key": store.key}
    source = {"type": "s3", "bucket": "bench", **login}
    return Input(source, blocks, sample={**source, "prefix": "0000"})


INPUTS: list[Callable[[Bench], Input]] = [
    *(plain_file, long_backlog, files_of_50_kb, gzip_files, redis_stream, kafka),
    *(s3_archives, s3_objects_of_500_kb, s3_objects_of_50_kb, long_bucket, long_bucket_for_50_processes),
    *(followed_backlog, followed_writer, followed_private_writer),
]


def cpu_seconds(*pids: int) -> float:
    """Of all the processes' threads. `psutil` counts in hundredths of a second, which is too coarse for Redis."""
    return sum(time.clock_gettime((~pid << 3) | 2) for pid in pids)


def peak_megabytes(pid: int) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


@contextmanager
def removing_parts(folder: Path) -> Iterator[None]:
    """Keeps the output of a long run from filling the disk."""
    over = threading.Event()

    def remove() -> None:
        while not over.wait(1):
            for part in folder.glob("[!.]*.jsonl"):
                part.unlink()

    threading.Thread(target=remove, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def fan_out(make: Callable[[Bench], Input], rules: str, block: bytes) -> str:
    """Return a row of the table."""
    shutil.rmtree(folder := WORK / "fan-out", ignore_errors=True)
    with closing(Job(folder / "job", max_wait=None)) as job, ExitStack() as stack:
        server = Redis(folder / "redis")
        stack.callback(server.kill)
        job.use(server).env |= {"PYTHONPATH": str(ROOT), "AWS_EC2_METADATA_DISABLED": "true"}
        given = make(Bench(rules, block, job, stack))
        worker = job.start("worker", "--concurrency", str(given.processes))
        job.write("warm/a.log", block)  # A first job takes the workers' start-up out of the measurement.
        job.configure(rules, name="warm", source=given.sample or {"path": "warm/*"}, batch={"max_bytes": "1MB"})
        job.command("produce", "job.yaml")
        job.write("tiny/a.log", block[: block.index(b"\n") + 1])  # And this one shows the producer's.
        job.configure(
            rules, name="tiny", source={"path": "tiny/*"}, targets={"default": {"type": "files", "path": "one"}}
        )
        (tiny := job.start(*_TIMED_PRODUCER, program=sys.executable)).wait()
        job.configure(rules, source=given.source, targets={"default": {"type": "files", "path": "parts"}})
        workers = [worker.pid, *(each.pid for each in worker.descendants())]
        pids = [server.process.pid, given.store.process.pid if given.store else server.process.pid, *workers]
        before, events = list(map(cpu_seconds, pids)), given.blocks * block.count(b"\n")
        stack.enter_context(removing_parts(job.folder / "parts"))
        job.env["WITHOUT_REFERENCES"] = "1" * given.is_private
        follow = ["--follow"] * bool(given.feed)
        producer = job.start(*_TIMED_PRODUCER, *follow, program=sys.executable)
        if given.feed:
            wait_for(lambda: server.client.exists("shardmill:job:test:meta"))
            given.feed()
            while _total(server, "ingest") < events - block.count(b"\n"):
                time.sleep(0.25)
            producer.stop()
        producer_peak = 0.0
        while producer.popen.poll() is None:
            producer_peak = max(producer_peak, peak_megabytes(producer.pid))
            time.sleep(0.25)
        assert given.feed or _total(server, "ingest") == events, producer.messages
        redis, store, *used = (cpu_seconds(pid) - then for pid, then in zip(pids, before, strict=True))
        planning = _loop_seconds(producer) - _loop_seconds(tiny)
        peak = max(producer_peak, *map(peak_megabytes, workers))
        cells = (
            f"{sum(used):.1f} | {1000 * planning:.0f} | {1000 * redis:.0f} | {_total(server, 'batches')} | {peak:.0f}"
        )
        note = f" the stream's own Redis took {store:.1f} s" if given.store else ""
    shutil.rmtree(folder)
    return f"| {make.__name__} | {sum(used) / max(planning, redis):.0f} | {cells} |{note}"


def _loop_seconds(producer: Process) -> float:
    return float(re.findall(r"producer CPU seconds: (\S+)", producer.messages)[0])


def _total(server: Redis, name: str) -> int:
    return int(server.client.hget("shardmill:job:test:totals", name) or 0)


HEADER = "| Input | Worker cores | Workers, s | Producer, ms | Redis, ms | Batches | Peak MB |\n" + "|---" * 7 + "|"

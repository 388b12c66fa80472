"""Each S3, Kafka, Redis Streams and SLS connector beside its driver's own bulk path, on the same events.

    python bench/stores.py [--events 200000] [--rounds 3] [s3 kafka redis_stream sls]

A target's side runs from events in memory to the store's acknowledgement. A source's side runs from the store to the
bytes that a worker decodes, without the ledger. The servers are those of the tests, on loopback.
"""

import argparse
import os
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

sys.path.insert(0, str(Path(__file__).parent.parent))

from shardmill.batch import LIVE
from shardmill.core.events import encode_lines
from shardmill.sources import SOURCES
from shardmill.sources.message_format import Framed
from shardmill.sources.protocol import Reading
from sinks import build_targets
from sinks.protocol import Delivery, Placement
from tests.servers import HOST, ObjectStore, _serving, free_port
from tests.support import Redis

Events = list[dict[str, str]]
BATCH_EVENTS, SLICE_EVENTS, BATCH_BYTES = 40_000, 600, 8 << 20


@dataclass
class Bench:
    fresh: Callable[[], None]
    """Empties the store."""
    section: dict[str, Any]
    write: Callable[[Events], object]
    read: Callable[[int], list[bytes]]
    """Gives that many events as JSON Lines, or nothing where the driver has no bytes to give."""


def sample(count: int) -> Events:
    return [
        {
            "time": f"2026-03-01T12:{number // 60 % 60:02}:{number % 60:02}Z",
            "level": ("INFO", "WARN", "ERROR")[number % 3],
            "service": f"service-{number % 17}",
            "request": uuid.UUID(int=number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128).hex,
            "message": f"GET /api/orders/{number} answered {200 + number % 5} in {number % 900} ms",
        }
        for number in range(count)
    ]


def parts(events: Events, size: int) -> Iterator[Events]:
    return (events[start : start + size] for start in range(0, len(events), size))


@contextmanager
def s3(folder: Path, count: int) -> Iterator[Bench]:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    port = free_port()
    store = ObjectStore(f"http://{HOST}:{port}")
    client = store.client()

    def keys() -> list[str]:
        return [each["Key"] for each in client.list_objects_v2(Bucket="bench").get("Contents", ())]

    def fresh() -> None:
        for key in keys():
            client.delete_object(Bucket="bench", Key=key)

    def write(events: Events) -> None:
        client.put_object(Bucket="bench", Key=uuid.uuid4().hex, Body=encode_lines(events))

    def read(_: int) -> list[bytes]:
        return [client.get_object(Bucket="bench", Key=key)["Body"].read() for key in keys()]

    login = {"endpoint": store.endpoint, "access_key_id": store.key_id, "secret_access_key": store.key}
    command = [sys.executable, "-m", "moto.server", "-H", HOST, "-p", str(port)]
    with _serving(command, lambda: client.create_bucket(Bucket="bench")):
        yield Bench(fresh, {"type": "s3", "bucket": "bench", **login}, write, read)


@contextmanager
def kafka(folder: Path, count: int) -> Iterator[Bench]:
    import confluent_kafka as driver

    from tests.clients.kafka_cluster import Cluster

    partitions = 2 + count // 40_000  # The mock cluster keeps 5 MB of each.
    with closing(Cluster()) as cluster:
        section = {"type": "kafka", "brokers": cluster.address, "key": "request"}
        config = {"enable.idempotence": True, "compression.type": "lz4", "delivery.report.only.error": True}
        producer, encode = driver.Producer({**cluster.config, **config}), msgspec.json.Encoder().encode

        def fresh() -> None:
            section["topic"] = uuid.uuid4().hex
            cluster.create(section["topic"], partitions)
            producer.list_topics(section["topic"], 10)

        def write(events: Events) -> None:
            topic = section["topic"]
            for number, event in enumerate(events):
                producer.produce(topic, encode(event), event["request"], headers=[("event_id", f"batch:{number}")])
            assert not producer.flush(60)

        def read(left: int) -> list[bytes]:
            pieces = []
            config = {"group.id": "bench", "fetch.queue.backoff.ms": 2, "fetch.wait.max.ms": 20}
            with driver.Consumer({**cluster.config, **config}) as consumer:
                consumer.assign([driver.TopicPartition(section["topic"], each, 0) for each in range(partitions)])
                while left:  # The driver is faster with 500 messages a call than with thousands.
                    values = [each.value() for each in consumer.consume(min(left, 500), 10) if not each.error()]
                    pieces.append(b"\n".join([*values, b""]))
                    left -= len(values)
            return pieces

        yield Bench(fresh, section, write, read)
        producer.close()


@contextmanager
def redis_stream(folder: Path, count: int) -> Iterator[Bench]:
    server = Redis(folder / "redis", "--appendonly", "no")

    def write(events: Events) -> None:
        for some in parts(events, 1000):
            pipeline = server.client.pipeline(transaction=False)
            for event in some:
                pipeline.xadd("bench", event)
            pipeline.execute()

    def read(_: int) -> list[bytes]:
        start = b"-"
        while entries := server.client.xrange("bench", start, count=5000):
            start = b"(" + entries[-1][0]
        return []

    try:
        yield Bench(server.client.flushall, {"type": "redis_stream", "url": server.url, "stream": "bench"}, write, read)
    finally:
        server.kill()


SLS_SDK = """
import json, time
from aliyun.log import LogItem, PutLogsRequest

events = json.load(open(sys.argv[1]))
for command, count in map(str.split, sys.stdin):
    if command == "write":
        for start in range(0, int(count), 4096):
            some, now = events[start : min(int(count), start + 4096)], int(time.time())
            client.put_logs(PutLogsRequest("p", "l", "", "", [LogItem(now, list(each.items())) for each in some]))
    else:
        cursor, end = (client.get_cursor("p", "l", 0, each).get_cursor() for each in ("begin", "end"))
        while cursor != end:
            response = client.pull_logs("p", "l", 0, cursor, 10, end)
            response.get_flatten_logs_json(time_as_str=True)
            cursor = response.get_next_cursor()
    print(flush=True)
"""
"""The vendor's SDK runs in a process of its own, and has the events in memory before it is timed."""


@contextmanager
def sls(folder: Path, count: int) -> Iterator[Bench]:
    from tests.clients.sls_server import SlsServer, start_sdk

    (folder / "events.json").write_bytes(msgspec.json.encode(sample(BATCH_EVENTS)))
    with closing(SlsServer()) as server, start_sdk(server, SLS_SDK, folder / "events.json") as sdk:

        def ask(command: str, events: int) -> list[bytes]:
            print(command, events, file=sdk.stdin, flush=True)
            assert sdk.stdout.readline()
            return []

        def fresh() -> None:
            server.shards[0].expire()
            server.requests.clear()

        yield Bench(fresh, server.section(), lambda events: ask("write", len(events)), partial(ask, "read"))
        sdk.stdin.close()


def write_by_target(section: dict[str, Any], folder: Path, events: Events) -> None:
    target = build_targets({"default": section})["default"]
    with closing(target.begin(Delivery(Placement(folder, ".bench"), "default", uuid.uuid4().hex, 1, 0))) as draft:
        for some in parts(events, SLICE_EVENTS):
            draft.add(some)
        draft.publish()


def read_by_source(section: dict[str, Any], folder: Path, pieces: list[bytes]) -> None:
    source = SOURCES.build({name: each for name, each in section.items() if name != "key"}, "source")
    with closing(source.open(Reading(folder, folder, follow=False))) as reader:
        for shard in reader.survey({}, thorough=True).changed:
            start = shard.cursors.get(LIVE, 0)
            while reader.unread(shard, start) and (cut := reader.cut(shard, start, BATCH_BYTES, None, True)):
                shard, start, piece = cut.shard, cut.piece.end, cut.piece
                if not piece.layout.messages:
                    pieces.append(cut.data or source.read(piece))
                    continue
                payloads = [cut.data] if cut.data else (block.payload for block in source.read_messages(piece))
                pieces += (Framed(piece, payload, stamped=False).data for payload in payloads)


def timed(call: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began


def compare(bench: Bench, folder: Path, events: Events, rounds: int) -> dict[str, tuple[float, float]]:
    """For each side, the best seconds of the connector and of the driver."""
    runs, opening = [], sample(1)  # The first write connects, which a running job does not do again.
    for _ in range(rounds):
        bench.fresh()
        bench.write(opening)
        driver = sum(timed(bench.write, batch) for batch in parts(events, BATCH_EVENTS))
        bench.fresh()
        write_by_target(bench.section, folder, opening)
        target = sum(timed(write_by_target, bench.section, folder, batch) for batch in parts(events, BATCH_EVENTS))
        pieces: list[bytes] = []
        source = timed(read_by_source, bench.section, folder, pieces)
        assert sum(piece.count(b"\n") for piece in pieces) == len(events) + 1
        runs.append((target, driver, source, timed(bench.read, len(events) + 1)))
    best = [min(column) for column in zip(*runs, strict=True)]
    return {"target": (best[0], best[1]), "source": (best[2], best[3])}


def main() -> None:
    stores = {each.__name__: each for each in (s3, kafka, redis_stream, sls)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stores", nargs="*", default=list(stores), help=", ".join(stores))
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    events = sample(options.events)
    print("| Connector | Events/s | Driver's events/s | Ratio |\n|---|--:|--:|--:|")
    for name in options.stores:
        with tempfile.TemporaryDirectory() as folder, stores[name](Path(folder), len(events)) as bench:
            for side, (ours, theirs) in compare(bench, Path(folder), events, options.rounds).items():
                rates = f"{len(events) / ours:,.0f} | {len(events) / theirs:,.0f}"
                print(f"| `{name}` {side} | {rates} | {theirs / ours:.0%} |", flush=True)


if __name__ == "__main__":
    main()

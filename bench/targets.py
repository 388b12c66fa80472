"""Each target beside its driver's own bulk path: python -m bench.targets [--events N] [--rounds N] [NAME ...]

Both sides get the same events as dictionaries, a batch at a time, keep their connection, and make each batch durable.
The driver's side has no marker, no staging and no search for refused events. Rates are by the wall clock, the best of
a few rounds that take turns, so the server's work counts. The servers are those of the tests, on loopback.
"""

import argparse
import csv
import gzip
import inspect
import os
import random
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import httpx
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from google.protobuf import descriptor_pb2, message_factory
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from shardmill.batch import LIVE
from shardmill.core import garbage_collection
from shardmill.core.durable import sync_folder
from shardmill.core.events import encode_lines
from sinks import build_targets
from sinks.protocol import Delivery, Placement
from sinks.stdout.printer import Printer
from tests.servers import postgres
from tests.sinks.receiver import Receiver, Request
from tests.sinks.servers import CLICKHOUSE_LOGIN, clickhouse_server, opensearch_server, prometheus_server

BATCH, SLICE, REQUEST = 25_000, 1000, 5000
FIELDS = ["__time__", "client", "method", "path", "status", "bytes", "agent"]

Events = list[dict[str, str]]
Case = tuple[str, dict[str, Any], Callable[[Events], object]]
"""A name, the target's settings, and what writes one batch with the driver alone."""

_numbers, _milliseconds = count(), count(1_772_366_400_000)


def access_events(total: int) -> Events:
    chance = random.Random(0)
    return [
        {
            "__time__": str(1_772_366_400 + number // 200),
            "client": ".".join(str(chance.randrange(256)) for _ in range(4)),
            "method": chance.choice(["GET", "GET", "POST"]),
            "path": f"/shop/items/{chance.randrange(10**6)}?page={chance.randrange(50)}",
            "status": chance.choice(["200", "200", "304", "404"]),
            "bytes": str(chance.randrange(50_000)),
            "agent": f"Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/{chance.randrange(100, 140)}.0",
        }
        for number in range(total)
    ]


def metric_points(events: Events) -> Events:
    """What `e_to_metric` makes. Each point is a millisecond after the last, as a series takes a time only once."""
    return [
        {
            "__name__": "bytes",
            "__value__": f"{event['bytes']}.0",
            "__time_nano__": f"{next(_milliseconds)}000000",
            "__labels__": f"method#$#{event['method']}|status#$#{event['status']}",
        }
        for event in events
    ]


def pieces(events: Events, size: int) -> Iterator[Events]:
    return (events[start : start + size] for start in range(0, len(events), size))


def files(folder: Path) -> Iterator[Case]:
    def durably(write: Callable[[Any, Events], object], mode: str = "wb") -> Callable[[Events], None]:
        def run(events: Events) -> None:
            with open(folder / str(next(_numbers)), mode) as file:
                write(file, events)
                file.flush()
                os.fsync(file.fileno())
            sync_folder(folder)

        return run

    target = {"type": "files", "path": "out"}
    yield "jsonl", target, durably(lambda file, events: file.write(encode_lines(events)))
    yield (
        "csv",
        target | {"format": "csv"},
        durably(lambda file, events: csv.DictWriter(file, FIELDS).writerows(events), "w"),
    )
    yield (
        "parquet",
        target | {"format": "parquet"},
        durably(lambda file, events: pq.write_table(pa.Table.from_pylist(events), file, compression="zstd")),
    )


def postgresql(folder: Path) -> Iterator[Case]:
    with contextmanager(inspect.unwrap(postgres))() as database, database.connect() as connection:

        def copy(table: str, rows: Iterator[tuple[str, ...]]) -> None:
            with connection.cursor().copy(f"COPY {table} FROM STDIN") as copying:
                for row in rows:
                    copying.write_row(row)

        connection.execute("CREATE TABLE whole (event jsonb)")
        connection.execute(f"CREATE TABLE named ({', '.join(f'{name} text' for name in FIELDS)})")
        target = {"type": "postgres", "url": database.url}
        yield (
            "jsonb",
            target | {"table": "whole"},
            lambda events: copy("whole", ((msgspec.json.encode(event).decode(),) for event in events)),
        )
        yield "columns", target | {"table": "named"}, lambda events: copy("named", (tuple(e.values()) for e in events))


def elasticsearch(folder: Path) -> Iterator[Case]:
    with opensearch_server() as port, httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120) as client:

        def bulk(events: Events) -> None:
            for some in pieces(events, REQUEST):
                lines: list[object] = []
                for event in some:
                    action = {"create": {"_index": "plain", "_id": str(next(_numbers))}}
                    lines += action, {"@timestamp": "2026-03-01T12:00:00Z", **event}
                headers = {"content-type": "application/x-ndjson"}
                assert not client.post("/_bulk", content=encode_lines(lines), headers=headers).json()["errors"]

        yield "bulk", {"type": "elasticsearch", "url": str(client.base_url), "index": "logs-{date}"}, bulk


def clickhouse(folder: Path) -> Iterator[Case]:
    with clickhouse_server() as port, httpx.Client(timeout=120) as client:
        url = f"http://{CLICKHOUSE_LOGIN}@127.0.0.1:{port}"
        columns = (
            "__time__ DateTime, client String, method String, path String, status UInt16, bytes UInt32, agent String"
        )
        engine = "MergeTree ORDER BY __time__ SETTINGS non_replicated_deduplication_window = 100"
        client.post(url, content=f"CREATE TABLE logs ({columns}) ENGINE = {engine}").raise_for_status()

        def insert(events: Events) -> None:
            query = {"query": "INSERT INTO logs FORMAT JSONEachRow", "insert_deduplicate": "0", "async_insert": "0"}
            client.post(url, params=query, content=encode_lines(events)).raise_for_status()

        yield "columns", {"type": "clickhouse", "url": url, "table": "logs"}, insert


def http(folder: Path) -> Iterator[Case]:
    parse = msgspec.json.Decoder().decode_lines
    with Receiver(lambda request: (200, b"%d" % len(parse(request.body)))) as receiver, httpx.Client() as client:

        def post(events: Events) -> None:
            for some in pieces(events, REQUEST):
                client.post(receiver.url, content=encode_lines(some)).raise_for_status()

        yield "to a receiver that parses", {"type": "http", "url": receiver.url}, post


def post_compressed(client: httpx.Client, url: str, body: bytes) -> None:
    client.post(url, content=gzip.compress(body, 1), headers={"content-encoding": "gzip"}).raise_for_status()


def otlp(folder: Path) -> Iterator[Case]:
    def answer(request: Request) -> tuple[int, bytes]:
        ExportLogsServiceRequest.FromString(request.body)
        return 200, b""

    with Receiver(answer) as receiver, httpx.Client() as client:

        def export(events: Events) -> None:
            for some in pieces(events, REQUEST):
                request = ExportLogsServiceRequest()
                records = request.resource_logs.add().scope_logs.add().log_records
                for event in some:
                    attributes = records.add(time_unix_nano=int(event["__time__"]) * 10**9).attributes
                    for name in FIELDS[1:]:
                        attributes.add(key=name).value.string_value = event[name]
                post_compressed(client, receiver.url, request.SerializeToString())

        yield "to a receiver that parses", {"type": "otlp", "url": receiver.url}, export


def loki(folder: Path) -> Iterator[Case]:
    def answer(request: Request) -> tuple[int, bytes]:
        msgspec.json.decode(request.body)
        return 204, b""

    with Receiver(answer) as receiver, httpx.Client() as client:

        def push(events: Events) -> None:
            for some in pieces(events, REQUEST):
                by_labels = defaultdict(list)
                for event in some:
                    entry = f"{event['__time__']}000000000", msgspec.json.encode(event).decode()
                    by_labels[event["method"], event["status"]].append(entry)
                streams = [
                    {"stream": {"method": method, "status": status}, "values": values}
                    for (method, status), values in by_labels.items()
                ]
                post_compressed(client, receiver.url, msgspec.json.encode({"streams": streams}))

        yield "two labels", {"type": "loki", "url": receiver.url, "labels": ["method", "status"]}, push


def prometheus(folder: Path) -> Iterator[Case]:
    file = descriptor_pb2.FileDescriptorProto(name="write.proto", syntax="proto3")
    messages = {
        "Label": [("name", "STRING"), ("value", "STRING")],
        "Sample": [("value", "DOUBLE"), ("timestamp", "INT64")],
        "Series": [("labels", "Label"), ("samples", "Sample")],
        "Request": [("series", "Series")],
    }
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, (field, kind) in enumerate(fields, 1):
            details = {"type_name": kind, "label": "LABEL_REPEATED"} if kind in messages else {"type": f"TYPE_{kind}"}
            message.field.add(name=field, number=number, **details)
    request_class = message_factory.GetMessages([file])["Request"]

    with prometheus_server() as port, httpx.Client(base_url=f"http://127.0.0.1:{port}") as client:

        def remote_write(events: Events) -> None:
            request, by_labels = request_class(), {}
            for event in events:
                if (add := by_labels.get(key := (event["__name__"], event["__labels__"]))) is None:
                    labels = [("__name__", f"plain_{key[0]}"), *(pair.split("#$#") for pair in key[1].split("|"))]
                    series = request.series.add(labels=[{"name": name, "value": value} for name, value in labels])
                    add = by_labels[key] = series.samples.add
                add(value=float(event["__value__"]), timestamp=int(event["__time_nano__"]) // 10**6)
            body = pa.compress(request.SerializeToString(), "snappy", asbytes=True)
            client.post("/api/v1/write", content=body).raise_for_status()

        yield "metric points", {"type": "prometheus", "url": str(client.base_url)}, remote_write


def stdout(folder: Path) -> Iterator[Case]:
    with subprocess.Popen(["wc", "-l"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as reader:

        def print_lines(events: Events) -> None:
            reader.stdin.write(encode_lines(events))
            reader.stdin.flush()

        with Printer(Placement(folder, ".bench"), LIVE, reader.stdin.fileno()):
            yield "to a pipe", {"type": "stdout"}, print_lines


def writer(section: dict[str, Any], folder: Path) -> Callable[[Events], None]:
    target, placement = build_targets({"bench": section})["bench"], Placement(folder, ".bench")
    target.prepare(placement)

    def write(events: Events) -> None:
        with closing(target.begin(Delivery(placement, "bench", f"b{next(_numbers)}", 1, time.time()))) as draft:
            for some in pieces(events, SLICE):
                draft.add(some)
            draft.publish()

    return write


def rate(write: Callable[[Events], object], events: Events) -> float:
    began = time.perf_counter()
    for batch in pieces(events, BATCH):
        write(batch)
    return len(events) / (time.perf_counter() - began)


def main() -> None:
    cases = (files, postgresql, elasticsearch, clickhouse, http, otlp, loki, prometheus, stdout)
    stores = {store.__name__: store for store in cases}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(stores), help=", ".join(stores))
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    events = access_events(arguments.events)
    garbage_collection.settle()  # As in a worker, and for both sides.
    print("| Target | shardmill, events/s | Driver alone, events/s | Ratio |\n|---|--:|--:|--:|")
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as folder:
            for case, section, driver in stores[name](Path(folder)):
                sides = (writer(section, Path(folder)), driver)
                inputs = (metric_points(events) if name == "prometheus" else events for _ in range(arguments.rounds))
                rounds = [[rate(side, some) for side in sides] for some in inputs]
                ours, theirs = map(max, zip(*rounds, strict=True))
                print(f"| {name}, {case} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.0%} |", flush=True)


if __name__ == "__main__":
    main()

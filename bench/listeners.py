"""Each listener beside a bare receiver on the same library, rsyslog, and Fluent Bit if it is on PATH.

    python -m bench.listeners [--events 2000000] [--rounds 3] [--receivers listener job] [syslog http ...]

Four connections on loopback send requests of 1,000 events, each waiting for its answer. Syslog has no answers, so its
time ends when the receiver has read everything. `listener` only fills its spool, and `job` is `shardmill run` until all
is in a `files` target. rsyslog writes a file without syncing it; Fluent Bit syncs its buffer and discards the events.
CPU time covers all of a receiver's processes, and memory is the peak of the largest. It needs Linux.
"""

import argparse
import http.client
import json
import os
import re
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import grpc
import msgpack
import psutil
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from bench.measure import WORK, machine
from bench.stores import sample
from shardmill.formats.otlp import log_record_of, resource_logs_of
from shardmill.sources import SOURCES
from shardmill.sources.listening.process import ListenerProcess
from shardmill.sources.protocol import Reading
from tests.support import ROOT, Job, Process, free_port, wait_for

HOST, CONNECTIONS, REQUEST_EVENTS = "127.0.0.1", 4, 1000


class Case(NamedTuple):
    kind: str
    request: bytes
    send: Callable[[int, bytes, int], None]
    """Takes a port, and sends the request so many times on one connection."""
    fluent_bit_input: str

    def section(self, port: int) -> dict[str, Any]:
        ports = {"type": "otlp", "port": free_port(), "grpc_port": port} if self.kind == "grpc" else {"port": port}
        return {"type": self.kind, **ports, "spool_limit": "20GB"} | (
            {"format": "jsonl"} if self.kind == "http" else {}
        )


def send_stream(port: int, request: bytes, count: int) -> None:
    with socket.create_connection((HOST, port)) as connection:
        for _ in range(count):
            connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)


def send_forward(port: int, request: bytes, count: int) -> None:
    with socket.create_connection((HOST, port)) as connection:
        for _ in range(count):
            connection.sendall(request)
            assert b"ack" in connection.recv(100)


def poster(path: str, content_type: str) -> Callable[[int, bytes, int], None]:
    def send(port: int, request: bytes, count: int) -> None:
        with closing(http.client.HTTPConnection(HOST, port)) as connection:
            for _ in range(count):
                connection.request("POST", path, request, {"Content-Type": content_type})
                response = connection.getresponse()
                assert response.read() is not None and response.status < 300, response.status

    return send


def send_grpc(port: int, request: bytes, count: int) -> None:
    with grpc.insecure_channel(f"{HOST}:{port}", [("grpc.use_local_subchannel_pool", 1)]) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.logs.v1.LogsService/Export")
        for _ in range(count):
            export(request)


def make_cases() -> dict[str, Case]:
    events = sample(REQUEST_EVENTS)
    lines = ["<134>1 {time} web1 {service} 812 - - {level} {request} {message}".format(**each) for each in events]
    logs = resource_logs_of((("resource.service.name", "shop"),))
    logs.scope_logs[0].log_records.extend(log_record_of({**event, "__time__": "1772366400"})[1] for event in events)
    protobuf = LogsData(resource_logs=[logs]).SerializeToString()
    json_lines = "".join(f"{json.dumps(event)}\n" for event in events).encode()
    packed = msgpack.packb(["app", b"".join(msgpack.packb([1772366400, event]) for event in events), {"chunk": "1"}])
    syslog = "syslog -p mode=tcp -p parser=syslog -p buffer_max_size=1M"
    return {
        "syslog": Case("syslog", "".join(f"{line}\n" for line in lines).encode(), send_stream, syslog),
        "syslog-counted": Case(
            "syslog",
            "".join(f"{len(line)} {line}" for line in lines).encode(),
            send_stream,
            f"{syslog} -p format=octet_counting",
        ),
        "http": Case("http", json_lines, poster("/", "application/json"), "http"),
        "otlp": Case("otlp", protobuf, poster("/v1/logs", "application/x-protobuf"), "opentelemetry"),
        "otlp-grpc": Case("grpc", protobuf, send_grpc, "opentelemetry"),
        "forward": Case("forward", packed, send_forward, "forward"),
    }


Running = Iterator[Callable[[int], object]]
"""A receiver yields a function that says whether it has finished with so many events."""


@contextmanager
def program(folder: Path, *command: object) -> Running:
    process = Process(list(map(str, command)), folder, os.environ | {"PYTHONPATH": str(ROOT)})
    try:
        yield lambda _: True
    finally:
        process.kill_all()


@contextmanager
def listener(folder: Path, case: Case, port: int) -> Running:
    with closing(ListenerProcess(SOURCES.build(case.section(port)), Reading(folder, folder, follow=True))) as process:
        process.tend()
        yield lambda _: True


@contextmanager
def job(folder: Path, case: Case, port: int) -> Running:
    def count_new_lines(count: int) -> bool:
        for part in set(folder.glob("out/[!.]*.jsonl")) - lines.keys():
            lines[part] = part.read_bytes().count(b"\n")
        return sum(lines.values()) >= count

    lines: dict[Path, int] = {}
    with closing(Job(folder).configure(source=case.section(port))) as running:
        running.start("run", "job.yaml")
        yield count_new_lines


def bare(folder: Path, case: Case, port: int) -> Any:
    return program(folder, sys.executable, "-m", "bench.bare_listeners", case.kind, port, "received")


def rsyslog(folder: Path, case: Case, port: int) -> Any:
    if case.kind != "syslog" or not (found := shutil.which("rsyslogd", path=f"{os.environ['PATH']}:/usr/sbin")):
        return None
    (folder / "conf").write_text(
        f'module(load="imtcp")\ninput(type="imtcp" address="{HOST}" port="{port}")\n'
        f'action(type="omfile" file="{folder}/received" ioBufferSize="256k" flushOnTXEnd="off")\n'
    )
    return program(folder, found, "-n", "-f", folder / "conf", "-i", folder / "pid")


def fluent_bit(folder: Path, case: Case, port: int) -> Any:
    if not (found := shutil.which("fluent-bit")):
        return None
    header = r"^<(?<pri>\d+)>1 (?<at>\S+) (?<host>\S+) (?<program>\S+) (?<pid>\S+) \S+ \S+ (?<message>.*)"
    (folder / "parsers").write_text(f"[PARSER]\n  Name syslog\n  Format regex\n  Regex {header}\n")
    (folder / "conf").write_text(f"[SERVICE]\n  Parsers_File parsers\n  storage.path {folder}\n  storage.sync full\n")
    settings = f"-c conf -i {case.fluent_bit_input} -p listen={HOST} -p port={port} -p storage.type=filesystem -o null"
    return program(folder, found, *settings.split())


RECEIVERS = {"listener": listener, "bare": bare, "rsyslog": rsyslog, "fluent-bit": fluent_bit, "job": job}


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def cpu_seconds() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def peak_mb() -> float:
    statuses = (Path(f"/proc/{child.pid}/status").read_text() for child in psutil.Process().children(recursive=True))
    return max(int(size) for status in statuses for size in re.findall(r"VmHWM:\s*(\d+)", status)) / 1024


def measure(receiver: Any, case: Case, events: int) -> tuple[float, float, float] | None:
    """Return the events a second, the microseconds of CPU time for each, and the peak memory."""
    port, requests = free_port(), max(1, events // REQUEST_EVENTS // CONNECTIONS)
    events = requests * REQUEST_EVENTS * CONNECTIONS
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        if not (running := receiver(Path(folder), case, port)):
            return None
        with running as has_finished, ThreadPoolExecutor(CONNECTIONS) as senders:
            wait_for(lambda: is_listening(port))
            began, cpu = time.perf_counter(), cpu_seconds()
            list(senders.map(lambda _: case.send(port, case.request, requests), range(CONNECTIONS)))
            wait_for(lambda: has_finished(events), seconds=600)
            return events / (time.perf_counter() - began), (cpu_seconds() - cpu) / events * 1e6, peak_mb()


def main() -> None:
    cases = make_cases()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--receivers", nargs="+", choices=RECEIVERS, default=list(RECEIVERS))
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    print(f"{machine()}; the median of {options.rounds}\n")
    print("| Input | Receiver | Events a second | CPU µs an event | Peak MB |\n|---|---|--:|--:|--:|")
    for name in options.cases or cases:
        for receiver in options.receivers:
            rounds = [measure(RECEIVERS[receiver], cases[name], options.events) for _ in range(options.rounds)]
            if measured := sorted(filter(None, rounds)):
                rate, cpu, memory = measured[len(measured) // 2]
                print(f"| {name} | {receiver} | {rate:,.0f} | {cpu:.2f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()

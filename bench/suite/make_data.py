"""Writes a seeded, invented log: python -m bench.suite.make_data KIND EVENTS FILE."""

import gzip
import io
import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from random import Random
from typing import BinaryIO

from bench.suite.logs import operations, platforms, services, standard
from bench.suite.logs.common import EVENTS_PER_SECOND, START

EVENTS_PER_BLOCK = 20_000
KINDS: dict[str, Callable[[Random, int], str]] = {
    "traces": services.traces,
    "grok": services.grok,
    "nested": services.nested,
    "enrich": services.enrich,
    "elb": platforms.elb,
    "alb": platforms.alb,
    "vpc-flow": platforms.vpc_flow,
    "apache-error": platforms.apache_error,
    "cri": platforms.cri,
    "docker": platforms.docker,
    "access": standard.access,
    "nginx": standard.access,
    "vhosts": standard.vhosts,
    "w3c": standard.w3c,
    "logfmt": standard.logfmt,
    "app": standard.app,
    "personal": standard.personal,
    "syslog": standard.syslog,
    "syslog-iso": standard.syslog_iso,
    "syslog-5424": standard.syslog_5424,
    "orders": standard.orders,
    "orders-no-header": standard.orders,
    "orders-parquet": standard.orders,
    "app-array": standard.app,
    "plain": standard.plain,
    "timed": standard.timed,
    "logback": standard.logback,
    "firewall": operations.firewall,
    "shipments": operations.shipments,
    "cdn": operations.cdn,
    "queries": operations.queries,
}
HEADERS = {"enrich": services.READINGS_HEADER, "orders": standard.ORDERS_HEADER, "w3c": standard.W3C_HEADER}


def block(kind: str, numbers: range) -> bytes:
    """Each block has its own seed, so the file is the same on any number of cores."""
    make, chance = KINDS[kind], Random(f"{kind} {numbers.start}")
    data = "".join([f"{make(chance, number // EVENTS_PER_SECOND)}\n" for number in numbers]).encode()
    return gzip.compress(data, compresslevel=1, mtime=0) if kind == "grok" else data


def write_array(blocks: Iterable[bytes], out: BinaryIO) -> None:
    for number, lines in enumerate(blocks):
        out.write((b",\n" if number else b"[\n") + lines.rstrip().replace(b"\n", b",\n"))
    out.write(b"\n]\n")


def write_parquet(blocks: Iterable[bytes], out: BinaryIO) -> None:
    from pyarrow import csv, parquet, string

    rows = io.BytesIO(b"".join([standard.ORDERS_HEADER.encode(), *blocks]))
    table = csv.read_csv(rows, convert_options=csv.ConvertOptions(column_types={"placed": string()}))
    parquet.write_table(table, out, row_group_size=100_000)


def write_lines(blocks: Iterable[bytes], out: BinaryIO) -> None:
    out.writelines(blocks)


WRITERS = {"app-array": write_array, "orders-parquet": write_parquet}


def main() -> None:
    kind, events, path = sys.argv[1:]
    numbers = range(int(events))
    blocks = [numbers[start : start + EVENTS_PER_BLOCK] for start in numbers[::EVENTS_PER_BLOCK]]
    with open(path, "wb") as out, ProcessPoolExecutor() as pool:
        out.write(HEADERS.get(kind, "").encode())
        WRITERS.get(kind, write_lines)(pool.map(partial(block, kind), blocks), out)
    # A time without a year takes it from the file's modification time.
    ended = START.timestamp() + len(numbers) / EVENTS_PER_SECOND
    os.utime(path, (ended, ended))


if __name__ == "__main__":
    main()

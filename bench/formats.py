"""The formats `container`, `json` and `parquet`, each beside its driver's own bulk path on the same file.

    python bench/formats.py [--events 300000] [--rounds 3] [--only-ours] [cri docker traces array trail objects parquet]

Both sides run in this process, from the file to events encoded as JSON Lines. Ours has the producer's cutting and a
worker's reading with an empty script, and no ledger. The drivers hold the whole input in memory, and those of container
logs read no times. That of `traces` joins lines in a plain loop.
"""

import argparse
import gzip
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

sys.path.insert(0, str(Path(__file__).parent.parent))

from shardmill.batch import BATCH_BYTES, LIVE, Batch
from shardmill.core.events import encode_lines
from shardmill.formats.cutting import in_memory, slices
from shardmill.logstore.arrow import pa, pq
from shardmill.rules import Context, compile_rules
from shardmill.sources import SOURCES
from shardmill.sources.protocol import Reading
from workers.transform import SLICE_BYTES, Transform

NOON = 1772366400


@dataclass
class Case:
    settings: dict[str, Any]
    write: Callable[[Path, int], object]
    driver: Callable[[Path], Iterator[list[Any]]]


def stamp(number: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(NOON + number // 500)) + f".{number * 7919 % 10**9:09d}Z"


def lines(count: int, frames: int = 0) -> Iterator[tuple[str, str, str]]:
    """Each line's time, stream and text. One record in twenty is an error, which has this many more lines."""
    for number in range(count):
        stream = "stderr" if number % 20 == 0 else "stdout"
        yield stamp(number), stream, f'INFO "GET /api/orders/{number}" answered {200 + number % 5} in {number % 900} ms'
        for frame in range(frames if stream == "stderr" else 0):
            yield stamp(number), stream, f"    at com.example.shop.Checkout.step{frame}(Checkout.java:{number % 300})"


def write_cri(path: Path, count: int, frames: int = 0) -> None:
    path.write_text("".join(f"{at} {stream} F {text}\n" for at, stream, text in lines(count, frames)))


def write_docker(path: Path, count: int) -> None:
    path.write_bytes(encode_lines([{"log": f"{text}\n", "stream": to, "time": at} for at, to, text in lines(count)]))


def calls(count: int) -> list[dict[str, Any]]:
    return [
        {
            "eventTime": stamp(number),
            "eventName": ("GetObject", "PutObject", "AssumeRole")[number % 3],
            "sourceIPAddress": f"10.0.{number % 200}.{number % 251}",
            "identity": {"type": "AssumedRole", "arn": f"arn:aws:sts::111122223333:assumed-role/app/{number % 40}"},
            "request": {"bucketName": "orders", "key": f"2026/03/01/{number}.json"},
            "bytes": number * 37 % 100_000,
            "readOnly": number % 3 == 0,
        }
        for number in range(count)
    ]


def write_parquet(path: Path, count: int) -> None:
    table = pa.Table.from_pylist(calls(count))
    table = table.set_column(
        0, "eventTime", pa.array(range(NOON * 1000, NOON * 1000 + count), pa.timestamp("ms", "UTC"))
    )
    pq.write_table(table, path, row_group_size=100_000, compression="zstd")


def split_cri(path: Path) -> Iterator[list[Any]]:
    with path.open() as file:
        while block := file.readlines(SLICE_BYTES):
            rows = (line[:-1].split(" ", 3) for line in block)
            yield [{"message": text, "stream": stream, "time": at} for at, stream, _, text in rows]


def join_cri(path: Path) -> Iterator[list[Any]]:
    begins_record = re.compile(r"^\S").search
    latest: dict[str, dict[str, str]] = {}
    for lines in split_cri(path):
        records = []
        for line in lines:
            if begins_record(line["message"]):
                records.append(line)
                latest[line["stream"]] = line
            else:
                latest[line["stream"]]["message"] += f"\n{line['message']}"
        yield records


def decode_lines(path: Path) -> Iterator[list[Any]]:
    yield msgspec.json.Decoder().decode_lines(path.read_bytes())


CASES = {
    "cri": Case({"format": "container"}, write_cri, split_cri),
    "docker": Case({"format": "container"}, write_docker, decode_lines),
    "traces": Case(
        {"format": "container", "multiline": {"start": r"^\S"}},
        lambda path, count: write_cri(path, count, 12),
        join_cri,
    ),
    "array": Case(
        {"format": "json"},
        lambda path, count: path.write_text(json.dumps(calls(count), indent=2)),
        lambda path: iter([msgspec.json.decode(path.read_bytes())]),
    ),
    "trail": Case(
        {"format": "json", "records": "Records"},
        lambda path, count: path.write_bytes(gzip.compress(msgspec.json.encode({"Records": calls(count)}), 6)),
        lambda path: iter([msgspec.json.decode(gzip.decompress(path.read_bytes()))["Records"]]),
    ),
    "objects": Case(
        {"format": "json"},
        lambda path, count: path.write_bytes(b"".join(map(msgspec.json.encode, calls(count)))),
        decode_lines,
    ),
    "parquet": Case(
        {"format": "parquet"},
        write_parquet,
        lambda path: (rows.to_pylist() for rows in pq.ParquetFile(path).iter_batches(2048, use_threads=False)),
    ),
}


def ours(case: Case, path: Path) -> Iterator[list[Any]]:
    source = SOURCES.build({"type": "files", "path": path.name, **case.settings}, "source")
    transform = Transform(source, compile_rules(""), Batch(LIVE, NOON, []))
    with closing(source.open(Reading(path.parent, path.parent, follow=False))) as reader:
        (shard,), start = reader.survey({}, thorough=True).changed, 0
        while reader.unread(shard, start) and (cut := reader.cut(shard, start, BATCH_BYTES, None, True)):
            shard, piece, start = cut.shard, cut.piece, cut.piece.end
            with source.stream(piece) if cut.data is None else nullcontext(in_memory(cut.data)) as read:
                for offset, data in slices(read, transform.record_format(piece.layout), SLICE_BYTES):
                    yield transform.run(piece, offset, data, Context(NOON, "bench", 0)).outcome.targets["default"]


def cpu_seconds(blocks: Iterator[list[Any]], least: int) -> float:
    began, count = time.process_time(), 0
    for events in blocks:
        encode_lines(events)
        count += len(events)
    assert count >= least, f"{count} of {least} events"
    return time.process_time() - began


def lazily(driver: Callable[[Path], Iterator[list[Any]]], path: Path) -> Iterator[list[Any]]:
    yield from driver(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--events", type=int, default=300_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only-ours", action="store_true", help="for profiles")
    options = parser.parse_args()
    count, rounds = options.events, range(options.rounds)
    print("| Input | Events a CPU second | The driver's | Share |\n|---|---|---|---|")
    for name in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            CASES[name].write(path := Path(folder, "input"), count)
            own = min(cpu_seconds(ours(CASES[name], path), count) for _ in rounds)
            driver = (
                own if options.only_ours else min(cpu_seconds(lazily(CASES[name].driver, path), count) for _ in rounds)
            )
            print(f"| {name} | {count / own:,.0f} | {count / driver:,.0f} | {driver / own:.0%} |", flush=True)


if __name__ == "__main__":
    main()

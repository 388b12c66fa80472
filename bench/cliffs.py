"""Takes each workload through ordinary variations, and prints how many times the plain case's CPU time each takes.

The plain case has no `source.time` or `origin`, reads uncompressed input and writes JSON Lines.
Times are of the whole job, less its start-up.
"""

import argparse
import gzip
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import yaml

from bench.compare import chosen_workloads
from bench.measure import SHARDMILL, WORK, machine
from bench.workloads import Workload, input_for, write_job

HERE = Path(__file__).parent
_START_UP_LINES = 200
_LEAST_CPU_SECONDS = 0.1
"""An input is repeated until its plain case takes this long, as less would be lost in the noise of start-up."""
_FOLLOWED_BYTES_PER_SECOND = 20 << 20
_LAST_VOWEL = re.compile(rb'(.*[a-z])(?<!tr)(?<!\bn)(?<!\bf)[aeiou](?=[a-z])(?!\w*"?[:=])')
"""The last vowel inside a word that is neither a key nor one of JSON's constants."""
_EXTRACTION = re.compile(r'\b(e_(?:kv|json|logfmt)\("\w+")(?=\)|, \w+=)')


class NotApplicable(Exception):
    """The variation has no meaning for this workload."""


@dataclass
class Case:
    """A job with its input, for a variation to change."""

    name: str
    job: dict[str, Any]
    script: str
    lines: list[bytes]
    time: object
    """The `source.time` that suits the input, if any."""
    event: dict[str, Any] = field(default_factory=dict)
    """One event of the plain case's output."""
    follows: bool = False

    @property
    def format(self) -> str:
        return str(self.job["source"].get("format", "text"))


class Result(NamedTuple):
    cpu: float
    events: int
    written: int


def change_lines(case: Case, every: int, change: Callable[[bytes], bytes]) -> None:
    case.lines[every::every] = [line if line[:1] == b"#" else change(line) for line in case.lines[every::every]]


def with_time(case: Case) -> None:
    if not case.time:
        raise NotApplicable
    case.job["source"]["time"] = case.time


def with_origin(case: Case) -> None:
    case.job["source"]["origin"] = True


def with_crlf(case: Case) -> None:
    case.lines = [line.rstrip(b"\r\n") + b"\r\n" for line in case.lines]


def with_non_ascii(case: Case) -> None:
    change_lines(case, 10, lambda line: _LAST_VOWEL.sub("\\1ő".encode(), line, 1))


def with_misses(case: Case, every: int = 20) -> None:
    if case.format not in ("text", "jsonl"):
        raise NotApplicable
    text = b"connection reset by peer while reading the response header from upstream"
    change_lines(case, every, lambda line: b'{"message":"%b"}\n' % text if case.format == "jsonl" else text + b"\n")


def with_failures(case: Case) -> None:
    if case.format != "text":
        raise NotApplicable
    with_misses(case, every=100)
    case.job["on_miss"] = "fail"


def with_bad_records(case: Case) -> None:
    """Cut lines short. Plain text can fail to decode only by its encoding."""
    change_lines(case, 100, lambda line: line[: len(line) // 2] + (b"\xff\n" if case.format == "text" else b"\n"))


def with_prefix(case: Case) -> None:
    case.script, count = _EXTRACTION.subn(r'\1, prefix="x_"', case.script)
    if not count:
        raise NotApplicable


def with_first_statement(case: Case) -> None:
    if not case.job["rules"].endswith(".dsl"):
        raise NotApplicable
    case.script = f'e_set("cluster", "west")\n{case.script}'


def in_spl(case: Case) -> None:
    if not (twin := HERE / f"rules/{case.name}.spl").exists():
        raise NotApplicable
    case.job["rules"], case.script = "rules.spl", twin.read_text()


def with_targets(case: Case, folders: str = "", **settings: object) -> None:
    for target in case.job["targets"].values():
        target |= {"path": target["path"] + folders, **settings}


def with_types(case: Case) -> None:
    numbers = [name for name, value in case.event.items() if re.fullmatch(r"\d{1,18}", str(value))]
    if not numbers:
        raise NotApplicable
    with_targets(case, types=dict.fromkeys(numbers[:2], "float"))


def followed(case: Case) -> None:
    case.follows, case.job["batch"] = True, {"max_wait": "250ms"}


VARIATIONS: dict[str, Callable[[Case], None]] = {
    "time": with_time,
    "origin": with_origin,
    "crlf": with_crlf,
    "non-ascii": with_non_ascii,
    "misses": with_misses,
    "failures": with_failures,
    "bad-records": with_bad_records,
    "prefix": with_prefix,
    "statement": with_first_statement,
    "spl": in_spl,
    "types": with_types,
    "partitions": partial(with_targets, folders="/dt={date}"),
    "gzip": partial(with_targets, compression="gzip"),
    "zstd": partial(with_targets, compression="zstd"),
    "csv": partial(with_targets, format="csv"),
    "parquet": partial(with_targets, format="parquet"),
    "logstore": partial(with_targets, type="logstore"),
    "follow": followed,
}
_LOAD_ARROW = ("parquet", "logstore")
"""These variations have a start-up of their own."""


def plain_case(workload: Workload, input: Path, folder: Path) -> Case:
    job = yaml.safe_load(write_job(workload, input, folder).read_text())
    if not (record_time := job["source"].pop("time", None)) and not workload.settings.init:
        subprocess.run([SHARDMILL, "init", input, "--dir", folder / "init"], capture_output=True, check=False)
        with suppress(FileNotFoundError):
            record_time = yaml.safe_load((folder / "init/job.yaml").read_text())["source"].get("time")
    rules = folder / job["rules"]
    job["source"] |= {"path": "input", "origin": False}
    job["rules"] = f"rules{rules.suffix}"
    job["targets"] = {name: {"type": "files", "path": f"out/{name}"} for name in job["targets"]}
    if (data := input.read_bytes()).startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    return Case(workload.name, job, rules.read_text(), io.BytesIO(data).readlines(), record_time)


def run(case: Case, folder: Path, lines: int | None = None, expected_bytes: int = 0) -> Result:
    for left_over in (".shardmill", "out"):
        shutil.rmtree(folder / left_over, ignore_errors=True)
    data, input = b"".join(case.lines[:lines]), folder / "input"
    input.write_bytes(b"" if case.follows else data)
    (folder / case.job["rules"]).write_text(case.script)
    (folder / "job.yaml").write_text(yaml.safe_dump(case.job))
    command = [SHARDMILL, "run", "job.yaml", "--json", "--workers", "1", *["--follow"] * case.follows]
    with (folder / "summary.json").open("w") as summary, (folder / "errors").open("w") as errors:
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=summary, stderr=errors)
    if case.follows:
        feed(input, data, folder / "out", expected_bytes)
        process.send_signal(signal.SIGINT)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if not (report := (folder / "summary.json").read_text()):
        sys.exit(f"{case.name}: {(folder / 'errors').read_text()}")
    return Result(usage.ru_utime + usage.ru_stime, json.loads(report)["ingest"], size_of(folder / "out"))


def feed(input: Path, data: bytes, out: Path, expected_bytes: int) -> None:
    """Append the data to a followed file at a steady rate, and wait until nearly all of it has been delivered."""
    deadline, step = time.monotonic() + 120, _FOLLOWED_BYTES_PER_SECOND // 20
    while not out.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    with input.open("ab", buffering=0) as file:
        for start in range(0, len(data), step):
            file.write(data[start : start + step])
            time.sleep(0.05)
    while size_of(out) < 0.995 * expected_bytes and time.monotonic() < deadline:
        time.sleep(0.05)


def size_of(out: Path) -> int:
    return sum(part.stat().st_size for part in out.rglob("[!.]*.jsonl"))


def measure(workload: Workload, input: Path, variations: list[str]) -> tuple[float, dict[str, float]]:
    """Return the CPU microseconds for each event of the plain case, and of each variation that applies."""
    folder = WORK / "cliffs" / workload.name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    plain = plain_case(workload, input, folder)
    # Every ratio depends on these two figures, so each is the better of two runs.
    start_up = min(run(plain, folder, _START_UP_LINES) for _ in range(2)).cpu
    while (whole := run(plain, folder)).cpu - start_up < _LEAST_CPU_SECONDS:
        plain.lines += plain.lines[1:]  # The first line may be a header.
    whole = min(whole, run(plain, folder))
    with max(folder.glob("out/*/*.jsonl"), key=os.path.getsize).open("rb") as part:
        plain.event = json.loads(part.readline())
    costs = {}
    for name in variations:
        case = replace(plain, job=deepcopy(plain.job), lines=list(plain.lines))
        with suppress(NotApplicable):
            VARIATIONS[name](case)
            own_start_up = run(case, folder, _START_UP_LINES).cpu if name in _LOAD_ARROW else start_up
            costs[name] = (run(case, folder, None, whole.written).cpu - own_start_up) / whole.events * 1e6
    shutil.rmtree(folder)
    return (whole.cpu - start_up) / whole.events * 1e6, costs


def print_worst(results: dict[str, tuple[float, dict[str, float]]], variations: list[str]) -> None:
    print("\n| Variation | Geometric mean | Worst | Workload | Added µs an event |\n|---|--:|--:|---|--:|")
    worst = []
    for variation in variations:
        costs = {name: (plain, each[variation]) for name, (plain, each) in results.items() if variation in each}
        if ratios := {name: max(cost / plain, 0.01) for name, (plain, cost) in costs.items()}:
            name = max(ratios, key=ratios.__getitem__)
            mean, added = geometric_mean(ratios.values()), costs[name][1] - costs[name][0]
            print(f"| {variation} | {mean:.2f} | {ratios[name]:.2f} | {name} | {added:.2f} |")
            worst.append((ratios[name], variation, name))
    if worst:
        print("\nThe worst: {:.2f} times the plain case, for {} on {}.".format(*max(worst)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["*"], help="names or patterns such as 'init-*'")
    parser.add_argument("--suite", type=Path, default=HERE / "suite")
    parser.add_argument(
        "--variations",
        nargs="+",
        choices=VARIATIONS,
        default=list(VARIATIONS),
        metavar="NAME",
        help=", ".join(VARIATIONS),
    )
    parser.add_argument("--events", type=int, default=60_000, help="of input for each run; more gives steadier ratios")
    parser.add_argument("--parallel", type=int, default=os.cpu_count(), help="how many workloads run at a time")
    options = parser.parse_args()
    suite = options.suite.resolve()
    workloads = chosen_workloads(suite, suite, options.workloads)
    inputs = [input_for(each, suite, options.events) for each in workloads]
    print(f"{machine()}\n\n| Workload | Plain, µs | {' | '.join(options.variations)} |")
    print(f"|---{'|--:' * (len(options.variations) + 1)}|")
    results = {}
    with ThreadPoolExecutor(options.parallel) as pool:
        measured = pool.map(partial(measure, variations=options.variations), workloads, inputs)
        for workload, (plain, costs) in zip(workloads, measured, strict=True):
            results[workload.name] = plain, costs
            cells = (f"{costs[name] / plain:.2f}" if name in costs else "" for name in options.variations)
            print(f"| {workload.name} | {plain:.2f} | {' | '.join(cells)} |", flush=True)
    print_worst(results, options.variations)


if __name__ == "__main__":
    main()

"""Runs the same jobs on shardmill and its peers, checks that their outputs agree, and prints events per CPU-second.

Peers are used where they are on PATH. bench/workloads.py says what a suite holds. Inputs are kept in bench/.work/data.
"""

import argparse
import compileall
import json
import shutil
import sys
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from subprocess import CalledProcessError
from typing import NamedTuple

from bench.agreement import count_events, difference, fingerprint
from bench.measure import SHARDMILL, WORK, Cost, machine, measure, median
from bench.workloads import ROOT, Workload, events_in, input_for, make_log, read_suite, write_job

HERE = Path(__file__).parent
PACKAGES = ("shardmill", "sinks", "workers", "producer")
START_UP_EVENTS, START_UP_ROUNDS = 100, 5
FLUENT_BIT_OVER_TENZIR = {"access": 1.22, "logfmt": 3.5}
"""Where Fluent Bit 5.1 was the faster peer, by how much. It stands in for Fluent Bit where that is not installed."""
UNCOMPARED = {"logfmt": {"ts"}}
"""The rule language ends an unquoted value at a colon, and the peers do not."""
UNCOMPARED_WITH_SPL = {"logfmt": {"msg"}}
"""SPL keeps a value's quotes."""

Engine = Callable[[Path], Cost]
"""Runs a workload in an empty folder, and leaves the events below its `out`."""


class OutputsDiffer(Exception):
    pass


class Ratio(NamedTuple):
    """Of the faster peer's cost to shardmill's."""

    cpu: float
    wall: float


def make_input(suite: Path, kind: str, megabytes: int) -> Path:
    return make_log(suite, kind, events_in(suite, kind, megabytes))


def run_shardmill(workload: Workload, input: Path, rules: Path | None, folder: Path) -> Cost:
    return measure([SHARDMILL, "run", write_job(workload, input, folder, rules), "--json"], folder / "summary.json")


def run_peer(command: list[str | Path], input: Path, folder: Path) -> Cost:
    (folder / "out").mkdir()
    return measure(command, folder / "out/stdout", {"INPUT": str(input), "OUTPUT": str(folder / "out")})


def engines(workload: Workload, input: Path, *, spl: bool) -> dict[str, Engine]:
    found: dict[str, Engine] = {"shardmill": partial(run_shardmill, workload, input, None)}
    if spl and (rules := HERE / f"rules/{workload.name}.spl").exists():
        found["shardmill SPL"] = partial(run_shardmill, workload, input, rules)
    for peer, flags, suffix in (("tenzir", ["--bare-mode", "-f"], "tql"), ("fluent-bit", ["-q", "-c"], "conf")):
        if shutil.which(peer) and (config := workload.suite / f"{peer}/{workload.name}.{suffix}").exists():
            found[peer] = partial(run_peer, [peer, *flags, config], input)
    return found


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def compare(workload: Workload, input: Path, options: argparse.Namespace) -> dict[str, Cost]:
    """Print the workload's rows, and return each engine's cost."""
    left_out = UNCOMPARED.get(workload.name, set())
    if options.spl:
        left_out = left_out | UNCOMPARED_WITH_SPL.get(workload.name, set())
    runs, costs, outputs = WORK / "run", {}, {}
    for engine, run in engines(workload, input, spl=options.spl).items():
        cost = costs[engine] = median([run(emptied(runs / engine)) for _ in range(options.rounds)])
        events = json.loads((runs / "shardmill/summary.json").read_text())["ingest"]
        out = runs / engine / "out"
        count, checksum = outputs[engine] = (count_events(out), 0) if options.count_only else fingerprint(out, left_out)
        rates = f"{events / cost.cpu / 1000:,.0f} | {events / cost.wall / 1000:,.0f}"
        print(f"| {workload.name} | {engine} | {rates} | {cost.peak_mb:.0f} | {count:,} | {checksum:08x} |", flush=True)
        if outputs[engine] != outputs["shardmill"]:
            ours, theirs = difference(runs / "shardmill/out", out, left_out)
            raise OutputsDiffer(f"only shardmill wrote {ours}\nand only {engine} wrote {theirs}")
    shutil.rmtree(runs)
    return costs


def ratio(workload: Workload, costs: dict[str, Cost]) -> Ratio | None:
    peers = [cost for engine, cost in costs.items() if not engine.startswith("shardmill")]
    if not peers:
        return None
    allowance = 1 if "fluent-bit" in costs else FLUENT_BIT_OVER_TENZIR.get(workload.name, 1)
    own = costs["shardmill"]
    return Ratio(min(cost.cpu for cost in peers) / allowance / own.cpu, min(cost.wall for cost in peers) / own.wall)


def print_start_up(workload: Workload, input: Path) -> None:
    """What each engine takes for a job that has next to no input."""
    for engine, run in engines(workload, input, spl=False).items():
        cost = median([run(emptied(WORK / "run")) for _ in range(START_UP_ROUNDS)])
        print(f"Start-up of {engine}: {cost.cpu:.2f} CPU-seconds, {cost.wall:.2f} s for {workload.name}", flush=True)


def print_ratios(ratios: dict[str, Ratio]) -> None:
    worst = min(ratios, key=lambda name: ratios[name].cpu)
    mean = Ratio(*map(geometric_mean, zip(*ratios.values(), strict=True)))
    print("\n| Workload | Times the faster peer, per CPU-second | By wall clock |\n|---|--:|--:|")
    for name, each in (ratios | {"geometric mean": mean, f"worst: {worst}": ratios[worst]}).items():
        print(f"| {name} | {each.cpu:.2f} | {each.wall:.2f} |")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["*"], help="names or patterns such as 'init-*'")
    parser.add_argument("--suite", type=Path, default=HERE / "suite")
    parser.add_argument("--data", type=Path, help="another suite, to run the workloads that can read its logs on them")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--events", type=int, default=2_000_000, help="of input for each workload")
    size.add_argument("--megabytes", type=int, help="of input for each workload")
    parser.add_argument("--rounds", "--runs", type=int, default=1, help="of each engine; the median counts")
    parser.add_argument("--spl", action="store_true", help="also run the workload's SPL twin from bench/rules")
    parser.add_argument("--count-only", action="store_true", help="leave out the checksums, which take half the time")
    parser.add_argument("--prepare", action="store_true", help="only write the inputs and jobs, and print their paths")
    return parser.parse_args()


def chosen_workloads(suite: Path, data: Path, patterns: list[str]) -> list[Workload]:
    kinds = {each.kind for each in read_suite(data)}
    possible = [each for each in read_suite(suite) if each.kind in kinds]
    if unknown := [pattern for pattern in patterns if not any(fnmatch(each.name, pattern) for each in possible)]:
        sys.exit(f"no workload matches {', '.join(unknown)}; there are {', '.join(each.name for each in possible)}")
    return [each for each in possible if any(fnmatch(each.name, pattern) for pattern in patterns)]


def main() -> None:
    options = parse_arguments()
    data = (options.data or options.suite).resolve()
    workloads = chosen_workloads(options.suite.resolve(), data, options.workloads)

    def full_input(workload: Workload) -> Path:
        events = events_in(data, workload.kind, options.megabytes) if options.megabytes else options.events
        return input_for(workload, data, events)

    if options.prepare:
        for each in workloads:
            print(write_job(each, full_input(each), emptied(WORK / "jobs" / each.name)))
        return
    for package in PACKAGES:  # An installed package has its bytecode, and a checkout may not.
        compileall.compile_dir(ROOT / package, quiet=1)
    print(machine())
    print_start_up(workloads[0], input_for(workloads[0], data, START_UP_EVENTS))
    print(f"\n| Workload | Engine | k/CPU-s | k/s | Peak MB | Events out | Checksum |\n{'|---' * 7}|")
    ratios, failed = {}, []
    for each in workloads:
        try:
            costs = compare(each, full_input(each), options)
        except (CalledProcessError, OutputsDiffer) as error:
            print(f"{each.name}: {error}", file=sys.stderr)
            failed.append(each.name)
        else:
            if found := ratio(each, costs):
                ratios[each.name] = found
    if ratios:
        print_ratios(ratios)
    if failed:
        sys.exit(f"left out, because a run failed or the outputs differ: {', '.join(failed)}")


if __name__ == "__main__":
    main()

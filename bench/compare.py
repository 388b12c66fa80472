"""Runs the same jobs on shardmill and its peers, checks that their outputs agree, and prints events per CPU-second.

A suite is a folder with make_data.py (WORKLOAD EVENTS FILE), rules/WORKLOAD.dsl, tenzir/WORKLOAD.tql and, optionally,
fluent-bit/WORKLOAD.conf and jobs/WORKLOAD.yaml for source and target settings. Peers are used where they are on PATH.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import yaml

from bench.agreement import fingerprint
from bench.measure import SHARDMILL, WORK, Cost, machine, measure, median

HERE = Path(__file__).parent
FLUENT_BIT_OVER_TENZIR = {"access": 1.12, "logfmt": 3.0}
"""Where Fluent Bit 5.1 was the faster peer, by how much. It stands in for Fluent Bit where that is not installed."""
UNCOMPARED = {"logfmt": {"ts"}}
"""The rule language ends an unquoted value at a colon, and the peers do not."""
UNCOMPARED_WITH_SPL = {"logfmt": {"msg"}}
"""SPL keeps a value's quotes."""


@dataclass(frozen=True)
class Workload:
    suite: Path
    name: str
    input: Path

    def settings(self) -> dict[str, Any]:
        path = self.suite / f"jobs/{self.name}.yaml"
        return dict(yaml.safe_load(path.read_text())) if path.exists() else {}


def make_input(suite: Path, name: str, megabytes: int) -> Path:
    path = WORK / "data" / f"{suite.name}-{name}-{megabytes}mb"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        aside, make = path.with_suffix(".tmp"), [sys.executable, suite / "make_data.py", name]
        subprocess.run([*make, "5000", aside], check=True)
        subprocess.run([*make, str(5000 * megabytes * 10**6 // aside.stat().st_size), aside], check=True)
        aside.rename(path)
    return path


def run_shardmill(workload: Workload, folder: Path, rules: Path) -> Cost:
    settings = workload.settings()
    with workload.input.open("rb") as file:
        source = {"type": "files", "path": str(workload.input), "format": "jsonl" if file.read(1) == b"{" else "text"}
    names = ["default", *re.findall(r'(?:e_output\("|^\$)([\w-]+)', rules.read_text(), re.MULTILINE)]
    names += re.findall(r"'([\w]+-error)'", rules.read_text())
    job = {
        "source": source | settings.get("source", {}),
        "rules": str(rules),
        "targets": {name: {"type": "files", "path": "out", **settings.get("target", {})} for name in names},
    }
    for extra in settings.get("files", []):
        shutil.copy(workload.suite / extra, folder)
    (folder / "job.yaml").write_text(yaml.safe_dump(job))
    return measure([SHARDMILL, "run", folder / "job.yaml", "--json"], folder / "summary.json")


def run_peer(workload: Workload, folder: Path, peer: str, config: Path) -> Cost:
    (folder / "out").mkdir()
    env = {"INPUT": str(workload.input), "OUTPUT": str(folder / "out"), "SUITE": str(workload.suite)}
    command = ["tenzir", "--bare-mode", "-f", config] if peer == "tenzir" else ["fluent-bit", "-q", "-c", config]
    return measure(command, folder / "out/stdout", env)


def engines(workload: Workload, *, spl: bool) -> Iterator[tuple[str, Path]]:
    yield "shardmill", workload.suite / f"rules/{workload.name}.dsl"
    if spl and (rules := HERE / f"rules/{workload.name}.spl").exists():
        yield "shardmill SPL", rules
    for peer, suffix in (("tenzir", "tql"), ("fluent-bit", "conf")):
        if shutil.which(peer) and (config := workload.suite / f"{peer}/{workload.name}.{suffix}").exists():
            yield peer, config


def compare(workload: Workload, runs: int, *, spl: bool) -> tuple[float, float] | None:
    """Print the workload's rows, and return our ratios to the faster peer by CPU and by wall clock."""
    costs: dict[str, Cost] = {}
    left_out = UNCOMPARED.get(workload.name, set()) | (UNCOMPARED_WITH_SPL.get(workload.name, set()) if spl else set())
    outputs, events, folder = set(), 0, WORK / "run"
    for engine, config in engines(workload, spl=spl):
        measured = []
        for _ in range(runs):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            ours = engine.startswith("shardmill")
            measured.append(
                run_shardmill(workload, folder, config) if ours else run_peer(workload, folder, engine, config)
            )
        events = events or json.loads((folder / "summary.json").read_text())["ingest"]
        count, checksum = fingerprint(folder / "out", left_out)
        outputs.add((count, checksum))
        cost = costs[engine] = median(measured)
        rates = f"{events / cost.cpu / 1000:,.0f} | {events / cost.wall / 1000:,.0f}"
        print(f"| {workload.name} | {engine} | {rates} | {cost.peak_mb:.0f} | {count:,} | {checksum:08x} |", flush=True)
    shutil.rmtree(folder)
    if len(outputs) > 1:
        sys.exit(f"{workload.name}: the outputs differ")
    peers = [cost for engine, cost in costs.items() if not engine.startswith("shardmill")]
    if not peers:
        return None
    allowance = 1 if "fluent-bit" in costs else FLUENT_BIT_OVER_TENZIR.get(workload.name, 1)
    own = costs["shardmill"]
    return min(cost.cpu for cost in peers) / allowance / own.cpu, min(cost.wall for cost in peers) / own.wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="by default, all of the suite")
    parser.add_argument("--suite", type=Path, default=HERE / "suite")
    parser.add_argument("--megabytes", type=int, default=1000, help="of input for each workload")
    parser.add_argument("--runs", type=int, default=3, help="of each engine; the median counts")
    parser.add_argument("--spl", action="store_true", help="also run the workload's SPL twin from bench/rules")
    options = parser.parse_args()
    suite = options.suite.resolve()
    names = options.workloads or sorted(path.stem for path in suite.glob("rules/*.dsl"))
    workloads = [Workload(suite, name, make_input(suite, name, options.megabytes)) for name in names]
    print(f"{machine()}\n\n| Workload | Engine | k/CPU-s | k/s | Peak MB | Events out | Checksum |\n{'|---' * 7}|")
    ratios = {each.name: ratio for each in workloads if (ratio := compare(each, options.runs, spl=options.spl))}
    if ratios:
        ratios["geometric mean"] = tuple(map(geometric_mean, zip(*ratios.values(), strict=True)))
    for name, (cpu, wall) in ratios.items():
        print(f"{name}: {cpu:.2f} times the faster peer per CPU-second, {wall:.2f} times by wall clock")


if __name__ == "__main__":
    main()

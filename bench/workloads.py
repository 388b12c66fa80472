"""Reads a suite's workloads, and writes each one's input and job.

A suite is a folder with make_data.py (KIND EVENTS FILE), rules/WORKLOAD.dsl or .spl, tenzir/WORKLOAD.tql and,
optionally, fluent-bit/WORKLOAD.conf and workloads.yaml. Without that last file, each script in rules/ is a workload.
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import msgspec
import yaml

from bench.measure import SHARDMILL, WORK
from bench.suite.logs.common import EVENTS_PER_SECOND, START

ROOT = Path(__file__).parents[1]
_SAMPLE_EVENTS = 5000


class Settings(msgspec.Struct, forbid_unknown_fields=True):
    """An entry of workloads.yaml."""

    data: str = ""
    """The kind of log for make_data.py, if that is not the workload's name."""
    line_prefix: str = ""
    """Goes before each line of the log. It may have strftime's directives."""
    init: bool = False
    """The job is whatever `shardmill init` writes for the input."""
    example: str = ""
    """The job is this folder of examples/, with the input in place of its samples."""
    source: dict[str, Any] = {}
    target: dict[str, Any] = {}
    files: list[str] = []
    """Files of the suite that the rules read."""


@dataclass(frozen=True)
class Workload:
    suite: Path
    name: str
    settings: Settings

    @property
    def kind(self) -> str:
        return self.settings.data or self.name


def read_suite(suite: Path) -> list[Workload]:
    if (listing := suite / "workloads.yaml").exists():
        entries = msgspec.convert(yaml.safe_load(listing.read_text()), dict[str, Settings])
    else:
        entries = {path.stem: Settings() for path in sorted(suite.glob("rules/*.dsl"))}
    return [Workload(suite, name, settings) for name, settings in entries.items()]


def make_log(suite: Path, kind: str, events: int) -> Path:
    path = WORK / "data" / f"{suite.name}-{kind}-{events}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        aside = path.with_suffix(".tmp")
        command = [sys.executable, str(suite / "make_data.py"), kind, str(events), str(aside)]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
        aside.rename(path)
    return path


def events_in(suite: Path, kind: str, megabytes: int) -> int:
    return _SAMPLE_EVENTS * megabytes * 10**6 // make_log(suite, kind, _SAMPLE_EVENTS).stat().st_size


def input_for(workload: Workload, data: Path, events: int) -> Path:
    """`data` is the suite whose make_data.py writes the log."""
    log, prefix = make_log(data, workload.kind, events), workload.settings.line_prefix
    return _with_line_prefix(log, prefix) if prefix else log


def _with_line_prefix(log: Path, prefix: str) -> Path:
    path = log.with_name(f"{log.name}-prefixed")
    if not path.exists():
        aside, stamp = path.with_suffix(".tmp"), b""
        with log.open("rb") as lines, aside.open("wb") as out:
            for number, line in enumerate(lines):
                if not number % EVENTS_PER_SECOND:
                    stamp = (START + timedelta(seconds=number // EVENTS_PER_SECOND)).strftime(prefix).encode()
                out.write(stamp + line)
        aside.rename(path)
    return path


def write_job(workload: Workload, input: Path, folder: Path, rules: Path | None = None) -> Path:
    """Return the job file. All its targets are below `folder`/out."""
    job = folder / "job.yaml"
    if workload.settings.init:
        subprocess.run([SHARDMILL, "init", input, "--dir", folder], stdout=subprocess.DEVNULL, check=True)
    elif workload.settings.example:
        leftovers = shutil.ignore_patterns("out", ".shardmill")
        shutil.copytree(ROOT / "examples" / workload.settings.example, folder, ignore=leftovers, dirs_exist_ok=True)
        samples = sorted(folder.glob(yaml.safe_load(job.read_text())["source"]["path"]))
        for sample in samples:
            sample.unlink()
        samples[0].hardlink_to(input)
    else:
        for extra in workload.settings.files:
            shutil.copy(workload.suite / extra, folder)
        rules = rules or next(workload.suite.glob(f"rules/{workload.name}.*"))
        job.write_text(yaml.safe_dump(_job_for_script(rules, input, workload.settings)))
    return job


def _job_for_script(rules: Path, input: Path, settings: Settings) -> dict[str, Any]:
    with input.open("rb") as file:
        source = {"type": "files", "path": str(input), "format": "jsonl" if file.read(1) == b"{" else "text"}
    names = ["default", *re.findall(r'(?:e_c?output\("|^\$)([\w-]+)', rules.read_text(), re.MULTILINE)]
    names += re.findall(r"'([\w]+-error)'", rules.read_text())
    return {
        "source": source | settings.source,
        "rules": str(rules),
        "targets": {name: {"type": "files", "path": "out", **settings.target} for name in names},
    }

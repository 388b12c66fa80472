"""The rows of the targets that can be queried. Files are read where they lie."""

import glob
import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from console.monitoring import Monitor
from console.monitoring.records import metric_rows
from console.query.rows import Field, MemoryRows, Range, Rows, Scan, identifier, joined_lines, literal
from console.redis_choice import existing_ledger
from shardmill.errors import InvalidInput
from shardmill.job.file import Job
from shardmill.job.variables import resolve_path
from shardmill.logstore.layout import EXTRA, RESERVED, TIME, common_kinds, json_lines
from shardmill.logstore.manifest import is_store, open_manifest
from shardmill.rules.runtime import no_such_target
from sinks import build_targets
from sinks.files import Files
from sinks.logstore import Logstore
from sinks.parts import part_name
from sinks.protocol import Delivery, Placement, Target

_NOTHING = MemoryRows({}, lambda _: [])
_JSON_LINES = (".jsonl", ".jsonl.gz", ".jsonl.zst")


def target_rows(job: Job, name: str) -> Rows:
    with job.document.locating_errors():
        targets = build_targets(job.settings.targets)
    return _rows_of(targets, job.folder, name)


@contextmanager
def job_rows(job: Job, name: str) -> Iterator[Rows]:
    """A target, or the job's metrics. These are in its Redis, which has to run until the query has ended."""
    if name not in ("metrics", "etl_metrics") or name in job.settings.targets:
        yield target_rows(job, name)
        return
    with existing_ledger(job) as ledger:
        yield metric_rows(Monitor(ledger.client, ledger.name) if ledger else None)


def ledger_rows(monitor: Monitor, name: str) -> Rows:
    """`metrics` or a target, without the job file."""
    if name == "metrics":
        return metric_rows(monitor)
    spec = monitor.spec()
    return _rows_of(build_targets(spec.targets), Path(spec.folder), name) if spec else _NOTHING


def _rows_of(targets: Mapping[str, Target], folder: Path, name: str) -> Rows:
    match targets.get(name):
        case Logstore() as store:
            return LogstoreRows(resolve_path(store.path, folder), store.retention_seconds)
        case Files(format="jsonl") as files:
            return FileRows(resolve_path(files.root, folder), name, tuple(targets))
        case None:
            raise InvalidInput(no_such_target(name, targets, "metrics"))
    raise InvalidInput(f"the target '{name}' cannot be queried: only a logstore and JSON Lines files can")


@dataclass(frozen=True)
class LogstoreRows:
    folder: Path
    retention: float | None = None

    def scan(self, ranges: Sequence[Range]) -> Scan:
        if not is_store(self.folder):
            return _NOTHING.scan(ranges)
        horizon = time.time() - self.retention if self.retention else -math.inf
        with open_manifest(self.folder) as manifest:
            found = manifest.parts_during(max(horizon, min(ranges).start), max(end for _, end in ranges))
            order = manifest.columns()
        parts = [
            part
            for part in found
            if any(part.contents.latest >= start and part.contents.earliest < end for start, end in ranges)
        ]
        if not parts:
            return _NOTHING.scan(ranges)
        kinds = common_kinds([part.contents.columns for part in parts])
        files = [part.path for part in parts]
        # Matching columns by name opens every file before the first row is read.
        differ = any(len(part.contents.columns) != len(kinds) for part in parts)
        relation = f"read_parquet({_file_list(files)}, union_by_name = {differ}, hive_partitioning = false)"
        if any(part.contents.earliest < horizon for part in parts):
            relation = f"(SELECT * FROM {relation} WHERE {TIME} >= {math.ceil(horizon)})"
        columns = [TIME, *(name for name in (*order, *RESERVED) if name in kinds)]
        return Scan(
            relation=relation,
            time=TIME,
            fields={name: Field(identifier(name), kinds[name]) for name in order if name in kinds},
            event_columns=list(map(identifier, columns)),
            to_json=lambda rows: json_lines(dict(zip(columns, zip(*rows, strict=True), strict=True))),
            rest=EXTRA if EXTRA in kinds else None,
            files=files,
        )


@dataclass(frozen=True)
class FileRows:
    """An event without a readable `__time__` has the time at which its part was written."""

    folder: Path
    target: str
    neighbours: Sequence[str] = ()
    """The job's targets, which may share the folder."""

    def scan(self, ranges: Sequence[Range]) -> Scan:
        longer = [name for name in self.neighbours if len(name) > len(self.target)]
        own, others = _endings([self.target]), _endings(longer)
        paths = (os.path.join(folder, name) for folder, _, names in os.walk(self.folder) for name in names)
        files = sorted(path for path in paths if path.endswith(own) and not path.endswith(others))
        if not files:
            return _NOTHING.scan(ranges)
        listed = _file_list(files)
        options = f"filename = true, hive_partitioning = false, maximum_object_size = {32 << 20}"
        events = f"read_ndjson_objects({listed}, {options})"
        written = f"(SELECT filename, floor(epoch(last_modified))::BIGINT AS written FROM read_blob({listed}))"
        return Scan(
            relation=f"{events} LEFT JOIN {written} USING (filename)",
            fields={},
            time=f"coalesce(text_seconds(json ->> '{TIME}'), written)",
            event_columns=["json"],
            to_json=joined_lines,
            rest="json",
            files=files,
        )


def _endings(targets: Sequence[str]) -> tuple[str, ...]:
    return tuple(
        part_name(Delivery(Placement(Path(), ""), target, batch="", attempt=1, clock=0), suffix)
        for target in targets
        for suffix in _JSON_LINES
    )


def _file_list(files: Sequence[str]) -> str:
    return f"[{', '.join(literal(glob.escape(file)) for file in files)}]"

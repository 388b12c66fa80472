"""Finds the rows behind the name that a query is run on: one of a job's targets, or its metrics."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from producer.job import Job
from shardmill.core.variables import resolve_path
from shardmill.errors import InvalidInput
from shardmill.monitoring import Monitor
from shardmill.monitoring.etl_metrics import metric_rows
from shardmill.query.rows import NO_ROWS, JobRows, Rows
from shardmill.query.stores import FileRows, LogstoreRows
from shardmill.rules.runtime.run import no_such_target
from sinks import build_targets
from sinks.files import Files
from sinks.logstore import Logstore
from sinks.parts import part_name
from sinks.protocol import Delivery, Placement, Target

_JSON_LINES = (".jsonl", ".jsonl.gz", ".jsonl.zst")


def target_rows(job: Job, name: str) -> Rows:
    with job.document.locating_errors():
        targets = build_targets(job.settings.targets)
    return _job_rows(targets, job.folder, name, job.settings.ip_database)


def ledger_rows(monitor: Monitor, name: str) -> Rows:
    """Return the rows of `metrics` or of a target, using the settings in the ledger and not the job file."""
    if name == "metrics":
        return metric_rows(monitor)
    spec = monitor.spec()
    return _job_rows(build_targets(spec.targets), Path(spec.folder), name, spec.ip_database) if spec else NO_ROWS


def _job_rows(targets: Mapping[str, Target], folder: Path, name: str, ip_database: str | list[str]) -> JobRows:
    others = {other: partial(_rows_of, targets, folder, other) for other in targets if other != name}
    paths = [ip_database] if isinstance(ip_database, str) else ip_database
    return JobRows(_rows_of(targets, folder, name), name, others, [resolve_path(path, folder) for path in paths])


def _rows_of(targets: Mapping[str, Target], folder: Path, name: str) -> Rows:
    match targets.get(name):
        case Logstore() as store:
            return LogstoreRows(resolve_path(store.path, folder), store.retention_seconds)
        case Files(format="jsonl") as files:
            longer_names = [other for other in targets if len(other) > len(name)]
            return FileRows(resolve_path(files.root, folder), _endings([name]), _endings(longer_names))
        case None:
            raise InvalidInput(no_such_target(name, targets, "metrics"))
    raise InvalidInput(f"the target '{name}' cannot be queried: only a logstore and JSON Lines files can")


def _endings(targets: Sequence[str]) -> tuple[str, ...]:
    """Return how the names of these targets' JSON Lines files end."""
    return tuple(
        part_name(Delivery(Placement(Path(), ""), target, batch="", attempt=1, clock=0), suffix)
        for target in targets
        for suffix in _JSON_LINES
    )

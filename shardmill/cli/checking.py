"""The `check` command: validates a job and its script, and connects to each store that they name, without writing."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import msgspec

from producer.checked_job import CheckedJob
from producer.job import Job, load_job
from shardmill.authoring.scripts import compile_budget
from shardmill.batch import LIVE
from shardmill.core.messages import count_of
from shardmill.core.variables import hide_passwords
from shardmill.errors import InvalidInput, ShardmillError, Unavailable
from shardmill.job.document import read_text
from shardmill.job.spec import Spec
from shardmill.job.state import read_state
from shardmill.local.earlier_state import refuse_if_state_is_elsewhere
from shardmill.lookups import Loader
from shardmill.rules import compile_rules
from shardmill.rules.runtime.resource_requests import FileRequest, LogstoreRequest, ObjectRequest, Request, SqlRequest
from shardmill.rules.runtime.run import no_such_target
from shardmill.sources.listening.source import Listener
from sinks import build_targets
from sinks.folders import check_folder
from sinks.protocol import Placement, Target


@dataclass(frozen=True)
class CheckFinding:
    item: str
    state: Literal["ok", "warning", "error"]
    detail: str
    exit_status: int = 0


def check_everything(path: Path) -> Iterator[CheckFinding]:
    """Yield a finding for each item. After an error, go on with the items that do not depend on the failed one."""
    try:
        job = load_job(path)
        with job.document.locating_errors():
            targets = build_targets(job.settings.targets)
            if job.settings.alerts:
                from shardmill.alerts import parse_rules

                parse_rules(job.settings.alerts, job.settings.targets)
    except ShardmillError as error:
        yield _error("job", error)
        return
    yield CheckFinding("job", "ok", f"{job.document.path} defines '{job.name}'")
    yield from _check_script(job)
    # The stores can be reached whether or not the script compiles.
    checked = CheckedJob(job, _without_script(job), targets)
    yield from _source_findings(checked)
    for name, target in targets.items():
        yield _check_target(checked, name, target)
    yield _run_check("state", partial(_check_state, checked))
    yield from _check_redis(job)


def _without_script(job: Job) -> Spec:
    return replace(job, settings=msgspec.structs.replace(job.settings, rules=None)).read_spec()


def _error(item: str, error: Exception) -> CheckFinding:
    status = error.exit_status if isinstance(error, ShardmillError) else 1
    return CheckFinding(item, "error", hide_passwords(str(error)), status)


def _run_check(item: str, check: Callable[[], str]) -> CheckFinding:
    try:
        return CheckFinding(item, "ok", check())
    except (ShardmillError, OSError) as error:
        return _error(item, error)


class _RecordingLoader(Loader):
    """Records a finding for each resource, so that one which cannot be loaded is not reported as a script error."""

    def __init__(self, job: Job) -> None:
        super().__init__(job.folder, job.settings.parameters, job.logstores)
        self.findings: dict[str, CheckFinding] = {}

    def fetch(self, request: Request) -> bytes:
        try:
            data = super().fetch(request)
        except InvalidInput as error:
            self.findings[request.key] = CheckFinding("resource", "error", error.cause, 1)
            raise
        self.findings[request.key] = CheckFinding("resource", "ok", _resource_name(request))
        return data


def _resource_name(request: Request) -> str:
    match request:
        case FileRequest(path=path):
            return path
        case ObjectRequest(bucket=bucket, name=name):
            return f"{name} in the bucket {bucket}"
        case SqlRequest(database=database, table=table):
            return f"{table or 'a query'} in the database {database}"
        case LogstoreRequest(logstore=name):
            return f"the logstore {name}"
    return "loaded"


def _check_script(job: Job) -> Iterator[CheckFinding]:
    loader, named = _RecordingLoader(job), {}
    path, targets = None, list(job.settings.targets)
    try:
        path = job.rules_path
        with compile_budget(str(path)):
            if path and path.is_file():
                # Allow any target here, to report every missing one. The job's own compilation stops at the first.
                named = compile_rules(read_text(path), file=str(path), resources=loader).named_targets
            missing = {name: line for name, line in named.items() if name not in targets}
            if not missing:
                job.read_spec()
    except ShardmillError as error:
        if any(finding.exit_status for finding in loader.findings.values()):
            yield CheckFinding("rules", "warning", f"{path} cannot be fully checked without its resources")
        else:
            yield _error("rules", error)
    else:
        for name, line in missing.items():
            yield CheckFinding("rules", "error", f"{path}:{line}: {no_such_target(name, targets)}", 2)
        if not missing:
            yield CheckFinding("rules", "ok", f"{path} compiles" if path else "none, so events are copied unchanged")
    yield from loader.findings.values()


def _source_findings(checked: CheckedJob) -> Iterator[CheckFinding]:
    try:
        warnings = checked.validate_source()
    except ShardmillError as error:
        yield _error("source", error)
        return
    yield from (CheckFinding("source", "warning", warning) for warning in warnings)
    source = _run_check("source", partial(_check_source, checked))
    yield from (replace(source, detail=problem) for problem in source.detail.split("\n"))


def _check_source(checked: CheckedJob) -> str:
    source, kind = checked.job.source, str(checked.job.settings.source["type"]).lower()
    if kind == "stdin":
        return "stdin, which is read when the job runs"
    if isinstance(source, Listener):
        checked.check_source(checked.reading(LIVE, follow=True))
        return f"{source.describe()}, which is bound when the job runs"
    with TemporaryDirectory() as scratch:
        reading = replace(checked.reading(LIVE, follow=False), state_folder=Path(scratch), is_preview=True)
        checked.check_source(reading)
        with closing(source.open(reading)) as reader:
            survey = reader.survey({}, thorough=True)
    if survey.problems:
        raise Unavailable("; ".join(survey.problems[:3]))
    return f"{kind}, {count_of(len(survey.grown), 'shard')}"


def _check_target(checked: CheckedJob, name: str, target: Target) -> CheckFinding:
    item, section = f"target {name}", checked.job.settings.targets[name]
    if type(target).check is Target.check:
        return CheckFinding(item, "warning", f"valid, but the type {section['type']} has no connection check")

    def check() -> str:
        target.check(checked.placement)
        return ", ".join(str(section[key]) for key in ("type", "path") if key in section)

    return _run_check(item, check)


def _check_state(checked: CheckedJob) -> str:
    job = checked.job
    refuse_if_state_is_elsewhere(job)
    check_folder(os.path.relpath(job.state_folder, job.folder), Placement(job.folder, ""))
    return (
        f"{os.path.relpath(job.state_folder)}{'' if read_state(job.state_folder) else ', which the first run creates'}"
    )


def _check_redis(job: Job) -> Iterator[CheckFinding]:
    from shardmill.ledger.server.connection import URL_VARIABLE, shared_url
    from shardmill.local.private_redis import find_redis_server
    from shardmill.local.redis_choice import existing_ledger, job_redis

    try:
        state = read_state(job.state_folder)
        if not shared_url() and not (state and state.redis == "shared"):
            if program := find_redis_server():
                yield CheckFinding("redis", "ok", f"private, started from {program}")
                return
            raise Unavailable(f"redis-server is not on PATH; install it, or set {URL_VARIABLE}")
        with job_redis(job) as server, existing_ledger(job):
            yield CheckFinding("redis", "ok", hide_passwords(server.url))
            yield from (CheckFinding("redis", "warning", warning) for warning in server.warnings)
    except ShardmillError as error:
        yield _error("redis", error)

"""The child process in which an edited script is previewed.

It reads a `PreviewTask` from standard input and writes a `PreviewResult` to standard output.

The script is compiled against a snapshot of the resources that the job's own script loads, so that someone
with access to the dashboard cannot use it to read other files or databases.
"""

import os
import resource
import signal
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from producer.checked_job import CheckedJob
from producer.job import Job, load_job
from shardmill.authoring.inputs import Record, source_records
from shardmill.authoring.missed_records import missed_records
from shardmill.authoring.preview import Previewer, RecordPreview, field_texts
from shardmill.authoring.scripts import compile_budget
from shardmill.core.messages import abridged
from shardmill.dashboard.previews import TIMEOUT_SECONDS, PreviewProblem, PreviewResult, PreviewTask
from shardmill.dashboard.script_secrets import restore
from shardmill.errors import InvalidInput, ShardmillError
from shardmill.job.snapshot import Snapshot
from shardmill.job.spec import Spec
from shardmill.rules import Program, compile_rules
from shardmill.rules.runtime.resource_requests import Request
from shardmill.sources import SOURCES
from shardmill.sources.protocol import Source

_MAX_MEMORY_BYTES = 4 << 30
_MAX_RESULT_BYTES = 8 << 20
_SCRIPT = "script"


class _JobResources(Snapshot):
    def fetch(self, request: Request) -> bytes:
        if request.key not in self._data:
            raise ValueError("the editor can use only the files, objects and tables that the job's own script loads")
        return super().fetch(request)


def _spec_of(job: Job) -> Spec:
    """If the job's own script does not compile, the edited script gets a spec without resources."""
    try:
        return job.read_spec()
    except InvalidInput:
        bare = Job(job.document, job.name, job.folder, msgspec.structs.replace(job.settings, rules=None), job.source)
        return msgspec.structs.replace(bare.read_spec(), rules_file=str(job.rules_path))


def _compile(script: str, file: str, spec: Spec) -> Program:
    resources = _JobResources(spec.resources)
    return compile_rules(script, file=file, targets=list(spec.targets), on_miss=spec.on_miss, resources=resources)


def _chosen_records(task: PreviewTask, source: Source, records: Iterator[Record]) -> list[Record]:
    if not task.missed:
        return list(islice(records, task.limit))
    ran = task.missed.spec
    previewer = Previewer(_compile(ran.rules, ran.rules_file, ran), source, ran.event_budget, diagnose_misses=False)
    return missed_records(previewer, records, task.missed.line, task.limit)


def _previews(task: PreviewTask) -> Iterator[RecordPreview]:
    job = load_job(Path(task.job_file)) if task.job_file else None
    spec = _spec_of(job) if job else task.spec
    assert spec
    source, records = SOURCES.build(spec.source, "source"), []
    if job and task.input is None and not task.failed:
        records = _chosen_records(task, source, source_records(CheckedJob(job, spec, {})))
    os.environ.clear()
    name = _SCRIPT + Path(spec.rules_file).suffix
    with compile_budget(name):
        program = _compile(restore(task.script, spec.rules), name, spec)
    previewer = Previewer(program, source, spec.event_budget, finds_missing_fields=True)
    if task.failed:
        yield from islice(previewer.of_letter(task.failed.letter, task.failed.piece), task.limit)
    elif task.input is None:
        yield from previewer.of_records(records)
    else:
        yield from previewer.of_text(task.input, task.limit)


def _with_text_values(preview: RecordPreview) -> RecordPreview:
    outputs = [msgspec.structs.replace(each, event=field_texts(each.event)) for each in preview.outputs]
    return msgspec.structs.replace(preview, event=field_texts(preview.event), outputs=outputs)


def _encoded_result(task: PreviewTask) -> bytes:
    try:
        result = msgspec.json.encode(PreviewResult(records=list(map(_with_text_values, _previews(task)))))
        if len(result) <= _MAX_RESULT_BYTES:
            return result
        problem = PreviewProblem(f"the preview is larger than {_MAX_RESULT_BYTES >> 20} MB; try fewer records")
    except ShardmillError as error:
        problem = PreviewProblem(abridged(str(error)))
        if isinstance(error, InvalidInput) and Path(error.file or "").stem == _SCRIPT:
            problem = PreviewProblem(abridged(error.cause), error.line, error.column)
    return msgspec.json.encode(PreviewResult(problem=problem))


if __name__ == "__main__":
    signal.alarm(TIMEOUT_SECONDS + 5)  # Ends this process even if the dashboard has died and cannot.
    if sys.platform == "linux":
        allowed = resource.getrlimit(resource.RLIMIT_DATA)[0]
        if not 0 <= allowed <= _MAX_MEMORY_BYTES:  # Keep an inherited limit that is lower.
            resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
    sys.stdout.buffer.write(_encoded_result(msgspec.msgpack.decode(sys.stdin.buffer.read(), type=PreviewTask)))

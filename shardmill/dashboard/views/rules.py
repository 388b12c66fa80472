"""The rule editor. It previews edits, and never writes to the job's script."""

from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from starlette.responses import Response

from producer.planning.replay_planner import piece_of
from shardmill.core.settings import Settings
from shardmill.dashboard.jobs import FolderUnavailable, JobHandle
from shardmill.dashboard.letter_references import find_letter
from shardmill.dashboard.parameters import whole_number
from shardmill.dashboard.previews import FailedRecord, MissedLine, PreviewResult, PreviewTask, preview_script
from shardmill.dashboard.rendering import render
from shardmill.dashboard.request_context import RequestContext
from shardmill.dashboard.script_secrets import hide
from shardmill.errors import InvalidInput
from shardmill.job.document import read_text
from shardmill.job.spec import Spec


class PreviewRequest(Settings, frozen=True):
    script: str
    input: str | None = None
    letter: str | None = None
    miss: int | None = None
    limit: Annotated[int, msgspec.Meta(ge=1, le=200)] = 20


class Script(NamedTuple):
    file: str
    text: str
    note: str


def rules_page(context: RequestContext) -> Response:
    job, params = context.job, context.params
    chosen: dict[str, object] = {}
    if letter := params.get("letter"):
        chosen = {"letter": letter}
    elif "miss" in params:
        chosen = {"miss": whole_number(params, "miss", 1, 1_000_000)}
    return render(context, "rules", "Rules", script=_script(job), folder_error=job.folder_error, chosen=chosen)


def preview_part(context: RequestContext) -> Response:
    return render(context, "preview", result=_run_preview(context))


def get_script(context: RequestContext) -> object:
    return _script(context.job)._asdict()


def preview(context: RequestContext) -> object:
    result = _run_preview(context)
    if problem := result.problem:
        raise InvalidInput(problem.cause, "script" if problem.line else None, problem.line, problem.column)
    return {"records": result.records}


def _script(job: JobHandle) -> Script:
    try:
        path = job.file.rules_path or Path("rules.dsl")
        text = read_text(path) if job.file.rules_path else ""
    except InvalidInput as error:
        return Script(path.name, "", str(error))
    except FolderUnavailable as error:
        spec = _last_spec(job, error)
        path, text = Path(spec.rules_file), spec.rules
    shown = hide(text)
    if shown is None:
        return Script(path.name, "", "The script is not shown: it may hold a key, and its syntax is not valid.")
    note = "Passwords and keys are shown as ${HIDDEN_n}. A downloaded script runs only once you have put them back."
    return Script(path.name, shown, note if shown != text else "")


def _run_preview(context: RequestContext) -> PreviewResult:
    body = context.body(PreviewRequest)
    if sum(each is not None for each in (body.input, body.letter, body.miss)) > 1:
        raise InvalidInput("give only one of 'input', 'letter' and 'miss'")
    if body.miss is not None:
        missed = MissedLine(body.miss, _last_spec(context.job, InvalidInput("the job has not run, so nothing missed")))
        job_file = str(context.job.file.document.path)
        return preview_script(PreviewTask(body.script, None, body.limit, job_file, missed=missed))
    if body.letter is not None:
        letter, chunk = find_letter(context.job.dead_letters(), body.letter)
        failed = FailedRecord(letter, piece_of(letter, chunk, chunk.failed_at))
        job_file = str(context.job.file.document.path)
        return preview_script(PreviewTask(body.script, None, body.limit, job_file, failed=failed))
    try:
        task = PreviewTask(body.script, body.input, body.limit, job_file=str(context.job.file.document.path))
    except FolderUnavailable as error:
        if body.input is None:
            raise FolderUnavailable(f"paste some records, as the source cannot be read: {error}") from None
        task = PreviewTask(body.script, body.input, body.limit, spec=_last_spec(context.job, error))
    return preview_script(task)


def _last_spec(job: JobHandle, error: Exception) -> Spec:
    if not job.spec:
        raise error
    return job.spec

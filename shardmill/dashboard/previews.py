"""Previews an edited script in a child process, which is killed if it takes too long."""

import subprocess
from typing import Any

import msgspec

from shardmill.batch import Piece
from shardmill.core.dead_letters import DeadLetter
from shardmill.dashboard.replays import RUN_MODULE
from shardmill.job.spec import Spec

TIMEOUT_SECONDS = 30


class FailedRecord(msgspec.Struct, frozen=True):
    letter: DeadLetter
    piece: Piece
    """The piece as which a replay would run it."""


class MissedLine(msgspec.Struct, frozen=True):
    line: int
    spec: Spec
    """What the job ran with when it missed. The script on disk may have been mended since."""


class PreviewTask(msgspec.Struct, frozen=True):
    script: str
    input: str | None
    """Pasted records, or None to take the first records of the source."""
    limit: int
    job_file: str | None = None
    spec: Spec | None = None
    """Used instead of `job_file` when the job's folder is not available."""
    failed: FailedRecord | None = None
    """Used instead of the first records of the source."""
    missed: MissedLine | None = None
    """Takes only the records of the source on which this line misses."""


class PreviewProblem(msgspec.Struct, frozen=True):
    cause: str
    line: int | None = None
    column: int | None = None


class PreviewResult(msgspec.Struct, frozen=True):
    records: list[Any] = []
    """Each a `RecordPreview`, with every field's value as the text that rules read."""
    problem: PreviewProblem | None = None


def preview_script(task: PreviewTask) -> PreviewResult:
    command = [*RUN_MODULE, "shardmill.dashboard.preview_process"]
    try:
        done = subprocess.run(command, input=msgspec.msgpack.encode(task), capture_output=True, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return PreviewResult(
            problem=PreviewProblem(f"the preview took more than {TIMEOUT_SECONDS} s; try fewer records")
        )
    if done.returncode:
        return PreviewResult(
            problem=PreviewProblem("the preview stopped, perhaps for lack of memory; `shardmill preview` says more")
        )
    return msgspec.json.decode(done.stdout, type=PreviewResult)

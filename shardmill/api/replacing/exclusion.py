"""Keeps a replacement apart from replays and other replacements of its host, as they deliver the same records."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from producer.job import Job
from shardmill.errors import InvalidInput
from shardmill.ledger.job import JobLedger
from shardmill.ledger.replacement import ReplacementPlan, read_plan


@contextmanager
def locked(job: Job, mode: int) -> Iterator[None]:
    """Forked workers do not inherit a lock of `lockf`, so it ends with this process."""
    with (job.state_folder / "replace.lock").open("a+") as file:
        try:
            fcntl.lockf(file, mode | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise InvalidInput("a replay or `backfill --replace` of this job is running; wait for its end") from None
        yield


@contextmanager
def excluding_replacements(job: Job, ledger: JobLedger) -> Iterator[None]:
    with locked(job, fcntl.LOCK_SH):
        if plan := read_plan(ledger):
            raise InvalidInput(
                "a replacement is unfinished, and a replay could deliver its events twice. "
                f"First run `shardmill backfill {job.document.path} {describe_range(plan)} --replace`"
            )
        yield


def describe_range(plan: ReplacementPlan) -> str:
    start, end = (datetime.fromtimestamp(each, UTC).isoformat() for each in plan.claim.window or ())
    return f"--from {start} --to {end}".replace("+00:00", "Z")

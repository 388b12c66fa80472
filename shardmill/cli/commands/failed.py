"""The `failed` commands, for dead letters."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from shardmill.cli.commands import options
from shardmill.core.messages import count_of, print_json, say

if TYPE_CHECKING:
    from shardmill.core.dead_letters import DeadLetterStore


@click.group()
def failed() -> None:
    """List, replay and purge the events that failed."""


@failed.command("list")
@options.job_file
@options.as_json
def list_letters(job: Path, as_json: bool) -> None:
    """Show failed events. They are grouped by reason on a terminal, and otherwise one JSON object a line.

    Example: shardmill failed list job.yaml --json
    """
    from shardmill.cli.views.dead_letters import print_grouped, write_json_lines

    store = _open_dead_letters(job)
    if as_json or not sys.stdout.isatty():
        write_json_lines(store, sys.stdout.buffer)
    else:
        print_grouped(store)


@failed.command()
@options.job_file
@options.workers
@options.as_json
def replay(job: Path, workers: str | None, as_json: bool) -> None:
    """Run failed events through the current rules. Those that fail again are kept.

    Example: shardmill failed replay job.yaml
    """
    from shardmill.api.runs import run_replay

    run_replay(job, workers=workers, report=options.reporter(as_json))


@failed.command()
@options.job_file
@click.option("--older-than", required=True, metavar="AGE", help="An age such as 30d or 12h; 0s means all.")
@options.as_json
def purge(job: Path, older_than: str, as_json: bool) -> None:
    """Delete failed events for good, by how long ago they last failed.

    Example: shardmill failed purge job.yaml --older-than 30d
    """
    from shardmill.job.units import seconds

    failed_before = time.time() - seconds(older_than)
    store = _open_dead_letters(job)
    purged = store.purge(failed_before)
    if as_json:
        print_json({"purged": purged, "kept": store.count()})
    else:
        say(f"purged {count_of(purged, 'failed event')}, kept {store.count():,}")


def _open_dead_letters(path: Path) -> "DeadLetterStore":
    """The job's dead letters, after moving any that are still in Redis to the state folder."""
    from producer.job import load_job
    from shardmill.core.dead_letters import DeadLetterStore
    from shardmill.local.redis_choice import existing_ledger

    job = load_job(path)
    store = DeadLetterStore(job.state_folder)
    with existing_ledger(job) as ledger:
        if ledger:
            ledger.collect_letters(store)
    return store

"""The commands for a job's life cycle: `jobs`, `reset` and `delete`."""

import sys

import click

from shardmill.cli.commands import options
from shardmill.core.messages import print_json, say
from shardmill.errors import InvalidInput, ShardmillError

_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
_leave_slot = click.option(
    "--leave-slot", is_flag=True, help="Do not drop a PostgreSQL source's replication slot, as its server is gone."
)


@click.command()
@options.as_json
def jobs(as_json: bool) -> None:
    """List the jobs of the cluster at SHARDMILL_REDIS_URL.

    Example: shardmill jobs --json
    """
    from shardmill.cli.status import read_jobs
    from shardmill.cli.views.status import print_jobs
    from shardmill.local.redis_choice import shared_redis

    with shared_redis() as server:
        found = read_jobs(server.client)
    (print_json if as_json else print_jobs)(found)


@click.command()
@options.job_file_or_name
@_yes
@_leave_slot
def reset(job: str, yes: bool, leave_slot: bool) -> None:
    """Start a job over. It forgets what it has read and its dead letters, and its targets keep what they hold.

    Example: shardmill reset job.yaml
    """
    _remove(job, yes, leave_slot, is_reset=True)


@click.command()
@options.job_file_or_name
@_yes
@_leave_slot
def delete(job: str, yes: bool, leave_slot: bool) -> None:
    """Remove a job. Its ledger, metrics, alerts and dead letters go, and its files and targets stay.

    Example: shardmill delete job.yaml
    """
    _remove(job, yes, leave_slot, is_reset=False)


def _remove(argument: str, yes: bool, leave_slot: bool, *, is_reset: bool) -> None:
    from shardmill.local.redis_choice import job_or_name
    from shardmill.local.removal import remove_job

    def approve(description: str) -> None:
        print(description, file=sys.stderr)
        if yes:
            return
        print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
        if not (answer := sys.stdin.readline()):
            print(file=sys.stderr)
            raise InvalidInput("nothing was removed, as there was no answer; add --yes to go on without one")
        if answer.strip().lower() not in ("y", "yes"):
            raise ShardmillError("nothing was removed")

    job = job_or_name(argument)
    name = job if isinstance(job, str) else job.name
    if not remove_job(job, approve, is_reset=is_reset, leaves_source=leave_slot):
        say(f"job '{name}' has not run yet, so there is nothing to remove")
    else:
        say(f"job '{name}' " + ("will start from the beginning" if is_reset else "has been deleted"))

"""The commands that show and control a job: `status`, `pause` and `resume`."""

import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click

from shardmill.cli.commands import options
from shardmill.core.messages import print_json, say


@click.command()
@options.job_file
@options.as_json
@click.option("--watch", is_flag=True, help="Refresh it every second, until Ctrl-C.")
def status(job: Path, as_json: bool, watch: bool) -> None:
    """Show how a job is doing. This includes its totals, state, rates, latencies, alerts and shards.

    Example: shardmill status job.yaml --watch
    """
    from producer.job import load_job
    from shardmill.cli.status import read_status
    from shardmill.cli.views.status import WATCH_SECONDS, print_status, watch_status
    from shardmill.local.redis_choice import existing_ledger

    loaded = load_job(job)
    if not watch:
        with existing_ledger(loaded) as ledger:
            found = read_status(loaded, ledger)
        (print_json if as_json else print_status)(found)
        return
    for number in (signal.SIGTERM, signal.SIGHUP):  # Exit cleanly, so that a private Redis is stopped too.
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        ledger = None

        def read() -> dict[str, Any]:
            nonlocal ledger
            if ledger is None:
                stack.close()
                ledger = stack.enter_context(existing_ledger(loaded))
            return read_status(loaded, ledger)

        while as_json:
            print_json(read())
            time.sleep(WATCH_SECONDS)
        watch_status(read)


@click.command()
@options.job_file
def pause(job: Path) -> None:
    """Stop reading records, on every host. Batches that are already open are still delivered.

    Example: shardmill pause job.yaml
    """
    _set_paused(job, True)


@click.command()
@options.job_file
def resume(job: Path) -> None:
    """Start reading records again after `pause`.

    Example: shardmill resume job.yaml
    """
    _set_paused(job, False)


def _set_paused(path: Path, paused: bool) -> None:
    from producer.job import load_job
    from shardmill.local.redis_choice import job_redis, open_ledger

    job = load_job(path)
    with job_redis(job) as server:
        open_ledger(job, server).set_paused(paused)
    say(f"job '{job.name}' is {'paused' if paused else 'no longer paused'}")

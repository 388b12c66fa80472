"""The commands that show and control a job: `status`, `pause` and `resume`."""

import signal
import time
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import click

from shardmill.cli.commands import options
from shardmill.core.messages import print_json, say


@click.command()
@options.job_file_or_name
@options.as_json
@click.option("--watch", is_flag=True, help="Refresh it every second, until Ctrl-C.")
def status(job: str, as_json: bool, watch: bool) -> None:
    """Show how a job is doing. This includes its totals, state, rates, latencies, alerts and shards.

    Example: shardmill status job.yaml --watch
    """
    from shardmill.cli.status import read_status
    from shardmill.cli.views.status import WATCH_SECONDS, print_status, watch_status
    from shardmill.local.redis_choice import existing_ledger, job_or_name, named_ledger

    loaded = job_or_name(job)
    open_ledger = partial(named_ledger, loaded) if isinstance(loaded, str) else partial(existing_ledger, loaded)
    if not watch:
        with open_ledger() as ledger:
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
                ledger = stack.enter_context(open_ledger())
            return read_status(loaded, ledger)

        while as_json:
            print_json(read())
            time.sleep(WATCH_SECONDS)
        watch_status(read)


@click.command()
@options.job_file_or_name
def pause(job: str) -> None:
    """Stop reading records, on every host. Batches that are already open are still delivered.

    Example: shardmill pause job.yaml
    """
    _set_paused(job, True)


@click.command()
@options.job_file_or_name
def resume(job: str) -> None:
    """Start reading records again after `pause`.

    Example: shardmill resume job.yaml
    """
    _set_paused(job, False)


def _set_paused(argument: str, paused: bool) -> None:
    from shardmill.local.redis_choice import job_or_name, job_redis, named_ledger, open_ledger

    with ExitStack() as stack:
        if isinstance(job := job_or_name(argument), str):
            ledger = stack.enter_context(named_ledger(job))
        else:
            ledger = open_ledger(job, stack.enter_context(job_redis(job)))
        ledger.set_paused(paused)
    say(f"job '{ledger.name}' is {'paused' if paused else 'no longer paused'}")

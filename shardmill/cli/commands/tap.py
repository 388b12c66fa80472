"""The `tap` command."""

import signal
import time
from contextlib import suppress

import click

from shardmill.cli.commands import options
from shardmill.core.messages import print_json, say
from shardmill.errors import InvalidInput, suggestion


@click.command()
@options.job_file_or_name
@click.option("--target", metavar="NAME", help="Show only the records that have events for this target.")
@options.as_json
def tap(job: str, target: str | None, as_json: bool) -> None:
    """Print a sample of live events. It shows each record and what the rules made of it, until Ctrl-C.

    Example: shardmill tap job.yaml --target errors
    """
    import redis
    from msgspec.structs import replace

    from shardmill.cli.views.tap import print_sample
    from shardmill.ledger.tap import watch
    from shardmill.local.redis_choice import job_or_name, job_redis, named_ledger

    found = job_or_name(job)
    for number in (signal.SIGTERM, signal.SIGHUP):  # Exit cleanly, so that a private Redis is stopped too.
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), named_ledger(found) if isinstance(found, str) else job_redis(found) as opened:
        client, name = opened.client, found if isinstance(found, str) else found.name
        _check_target(target, _named_targets(client, name) if isinstance(found, str) else list(found.settings.targets))
        while True:
            try:
                for place, samples in enumerate(watch(client, name)):
                    if not place:
                        say(f"watching job '{name}'; Ctrl-C ends it")
                    for sample in samples:
                        targets = {key: events for key, events in sample.targets.items() if target in (None, key)}
                        if targets or not target:
                            (print_json if as_json else print_sample)(replace(sample, targets=targets))
            except redis.ConnectionError as error:
                say(f"waiting for Redis: {error}")
                time.sleep(2)


def _named_targets(client: object, job: str) -> list[str]:
    from shardmill.monitoring import Monitor

    spec = Monitor(client, job).spec()
    return list(spec.targets) if spec else []


def _check_target(target: str | None, names: list[str]) -> None:
    if target and names and target not in names:
        raise InvalidInput(
            f"the job has no target '{target}'{suggestion(target, names) or '; it has ' + ', '.join(names)}"
        )

"""The cluster commands `worker`, `flower` and `migrate`. `produce` is in run.py."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

import click

from shardmill.cli.commands import options
from shardmill.core.messages import say


@click.command()
@click.option("--concurrency", "-c", metavar="N|MIN:MAX", help="Processes.", show_default="one for each core")
def worker(concurrency: str | None) -> None:
    """Run a worker for all jobs of a cluster. It needs SHARDMILL_REDIS_URL, and no job file.

    Example: shardmill worker --concurrency 8
    """
    import redis

    from shardmill.alerts import evaluating
    from shardmill.errors import Unavailable
    from shardmill.ledger.server.connection import check_server, connect, required_url
    from shardmill.local.workers import PoolSize, serve

    size, url = PoolSize.parse(concurrency), required_url()
    try:
        check_server(connect(url), url)
    except Unavailable as error:
        if type(error.__context__) not in (redis.ConnectionError, redis.TimeoutError, redis.BusyLoadingError):
            raise
        say(f"{error}; waiting for it")
    say(f"worker started with {size}")
    with evaluating(url):  # Workers evaluate alerts too, because a producer cannot report its own death.
        sys.exit(serve(size))


@click.command()
@click.argument("job", type=options.PATH, required=False, help="A job, to inspect its private Redis.")
@options.port(5555)
@options.address
def flower(job: Path | None, port: int, address: str) -> None:
    """Inspect workers, queues and batches in a browser.

    Example: shardmill flower job.yaml --port 5555
    """
    from producer.job import load_job
    from shardmill.ledger.server.connection import required_url
    from shardmill.local.flower import serve_flower
    from shardmill.local.login import login_for
    from shardmill.local.redis_choice import job_redis

    login = login_for(address)
    with ExitStack() as stack:
        url = stack.enter_context(job_redis(load_job(job))).url if job else required_url()
        serve_flower(url, address, port, login)
    os._exit(0)  # Python would wait for Flower's threads, which may be retrying a Redis that has just stopped.


@click.command()
@options.job_file
def migrate(job: Path) -> None:
    """Move a job to a cluster. Its ledger goes from its private Redis to the one at SHARDMILL_REDIS_URL.

    Example: SHARDMILL_REDIS_URL=redis://:password@redis:6379/0 shardmill migrate job.yaml
    """
    from producer.job import load_job
    from shardmill.local.redis_choice import migrate_job

    say(migrate_job(load_job(job)))

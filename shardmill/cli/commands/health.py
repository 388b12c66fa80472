"""The `health` command, for container health checks."""

import socket
import threading
from concurrent.futures import Future
from pathlib import Path

import click

from shardmill.cli.commands import options
from shardmill.core.messages import say
from shardmill.errors import ShardmillError, Unavailable

_ANSWER_SECONDS = 10


@click.command()
@click.argument("job", type=options.PATH, required=False, help="Ask about this job's producer instead.")
@click.option("--liveness", is_flag=True, help="Exit 0 also if a restart would not help, as while Redis is down.")
def health(job: Path | None, liveness: bool) -> None:
    """Tell whether this host's worker or producer is alive.

    It exits 0 if a worker on this host has sent a heartbeat to Redis in the last few seconds, else 1.

    Example: shardmill health job.yaml
    """
    try:
        is_alive = _check_in_time(job)
    except ShardmillError as error:
        if not liveness:
            raise
        say(f"warning: {error}")
        return
    if not is_alive:
        raise ShardmillError(
            "the job has no producer on this host" if job else "no worker on this host is in touch with Redis"
        )


def _check_in_time(job: Path | None) -> bool:
    """A thread makes the check, because a look-up in DNS or a Redis that hangs may outlast the probe's time limit."""
    from redis import RedisError

    answer: Future[bool] = Future()

    def check() -> None:
        try:
            answer.set_result(_has_producer(job) if job else _has_worker())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=check, daemon=True).start()
    try:
        return answer.result(_ANSWER_SECONDS)
    except TimeoutError:
        raise Unavailable(f"Redis has not answered in {_ANSWER_SECONDS} s") from None
    except RedisError as error:
        raise Unavailable(f"Redis failed: {error}") from None


def _has_worker() -> bool:
    from shardmill.ledger.presence import check_writable, present_workers
    from shardmill.ledger.server.connection import check_server, connect, required_url

    client = connect(url := required_url())
    check_server(client, url)
    if any(f"@{socket.gethostname()}/" in worker for worker in present_workers(client)):
        return True
    check_writable(client)
    return False


def _has_producer(job: Path) -> bool:
    from producer.job import load_job
    from shardmill.batch import LIVE
    from shardmill.ledger.presence import check_writable
    from shardmill.local.redis_choice import existing_ledger

    with existing_ledger(load_job(job)) as ledger:
        if ledger and ledger.lanes().get(LIVE, {}).get("owned"):
            return True
        if ledger:
            check_writable(ledger.client)
        return False

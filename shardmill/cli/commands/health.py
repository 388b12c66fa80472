"""The `health` command, for container health checks."""

import socket
from pathlib import Path

import click

from shardmill.cli.commands import options
from shardmill.errors import ShardmillError


@click.command()
@click.argument("job", type=options.PATH, required=False, help="Ask about this job's producer instead.")
def health(job: Path | None) -> None:
    """Tell whether this host's worker or producer is alive.

    It exits 0 if a worker on this host has sent a heartbeat to Redis in the last few seconds, else 1.

    Example: shardmill health job.yaml
    """
    from producer.job import load_job
    from shardmill.batch import LIVE
    from shardmill.ledger.presence import present_workers
    from shardmill.ledger.server.connection import check_server, connect, required_url
    from shardmill.local.redis_choice import existing_ledger

    if job:
        with existing_ledger(load_job(job)) as ledger:
            if not ledger or not ledger.lanes().get(LIVE, {}).get("owned"):
                raise ShardmillError("the job has no producer on this host")
        return
    client = connect(url := required_url())
    check_server(client, url)
    if not any(f"@{socket.gethostname()}/" in worker for worker in present_workers(client)):
        raise ShardmillError("no worker on this host is in touch with Redis")

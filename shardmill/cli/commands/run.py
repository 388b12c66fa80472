"""The commands that move events: `run`, `produce` and `backfill`."""

from pathlib import Path

import click

from shardmill.cli.commands import options


@click.command()
@options.job_file
@options.follow
@options.workers
@options.as_json
def run(job: Path, follow: bool, workers: str | None, as_json: bool) -> None:
    """Run a job on this machine. A second run reads only what is new.

    Example: shardmill run job.yaml --follow --workers 1:8
    """
    from shardmill.api.runs import run_live
    from shardmill.local.workers import PoolSize

    run_live(job, follow=follow, pool=PoolSize.parse(workers), report=options.reporter(as_json))


@click.command()
@options.job_file
@options.follow
@options.as_json
def produce(job: Path, follow: bool, as_json: bool) -> None:
    """Feed a job to the workers of a cluster. It needs SHARDMILL_REDIS_URL.

    Example: shardmill produce job.yaml --follow
    """
    from shardmill.api.runs import run_live
    from shardmill.ledger.server.connection import required_url

    required_url()
    run_live(job, follow=follow, pool=None, report=options.reporter(as_json))


@click.command()
@options.job_file
@click.option(
    "--from",
    "start",
    required=True,
    metavar="TIME",
    help="2026-03-01, 2026-03-01T12:00:00Z, Unix seconds, or 2d (ago).",
)
@click.option("--to", "end", required=True, metavar="TIME", help="The end, which is excluded. Also: now.")
@click.option("--again", is_flag=True, help="Also deliver records that were delivered before.")
@click.option("--replace", is_flag=True, help="Replace what the job delivered for the range (logstore, postgres).")
@click.option("--rate", help="At most this many events (5000) or bytes (2MB) a second.")
@options.workers
@options.as_json
def backfill(
    job: Path, start: str, end: str, again: bool, replace: bool, rate: str | None, workers: str | None, as_json: bool
) -> None:
    """Deliver the records of a past time range. It can run alongside the live job, and resumes if repeated.

    A record's time comes from source.time. Times without a zone are read in the zone that is set there.

    Example: shardmill backfill job.yaml --from 2026-03-01 --to 2026-03-08 --rate 50000
    """
    from shardmill.api.runs import run_backfill

    if again and replace:
        raise click.UsageError("--again adds events and --replace replaces them; give only one")
    report = options.reporter(as_json)
    run_backfill(job, start, end, again=again, replaces=replace, rate=rate, workers=workers, report=report)

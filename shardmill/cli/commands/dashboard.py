"""The `dashboard` command."""

from pathlib import Path

import click

from shardmill.cli.commands import options


@click.command()
@click.argument(
    "job",
    type=options.PATH,
    required=False,
    help="A job file or its folder. Without one, every job of SHARDMILL_REDIS_URL.",
)
@options.port(8080)
@options.address
@click.option(
    "--flower-url",
    envvar="SHARDMILL_FLOWER_URL",
    show_envvar=True,
    help="Where Flower is.",
    show_default="port 5555 of this host",
)
def dashboard(job: Path | None, port: int, address: str, flower_url: str | None) -> None:
    """Watch and control jobs in a browser. It also evaluates their alerts, and serves Prometheus text at /metrics.

    Example: shardmill dashboard job.yaml --port 8080
    """
    from shardmill.dashboard.server import serve_dashboard
    from shardmill.local.login import login_for

    serve_dashboard(job, address, port, login_for(address), flower_url)

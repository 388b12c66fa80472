"""The arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from shardmill.api.runs import Reporter

PATH = click.Path(path_type=Path, readable=False)
"""Checks nothing, because the code that opens a path gives the better message."""

job_file = click.argument("job", type=PATH, help="The job file, or a folder that holds a job.yaml.")
job_file_or_name = click.argument(
    "job",
    type=click.Path(readable=False),
    help="The job file, a folder that holds a job.yaml, or on a cluster the job's name.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
follow = click.option("--follow", "-f", is_flag=True, help="Keep reading as the source grows, until stopped.")
workers = click.option(
    "--workers",
    "-w",
    metavar="N|MIN:MAX",
    help="Worker processes on this machine. MIN:MAX grows and shrinks with the backlog.",
    show_default="one for each core",
)
address = click.option(
    "--address", default="127.0.0.1", help="Anything but loopback needs SHARDMILL_LOGIN=user:password."
)


def port(default: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--port", type=click.IntRange(1, 65535), default=default, metavar="N", help="The port to listen on."
    )


def reporter(as_json: bool) -> "Reporter":
    """The function that prints the result of a run in the form that `--json` asks for.

    A JSON log implies it, because a service's log also collects its standard output.
    """
    from shardmill.cli.views.summary import print_report, print_report_as_json
    from shardmill.core.messages import logs_json

    return print_report_as_json if as_json or logs_json() else print_report

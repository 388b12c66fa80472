"""The `query` command."""

import sys
from pathlib import Path

import click

from shardmill.cli.commands import options


@click.command()
@options.job_file
@click.argument("target", help="A logstore or files target, or metrics.")
@click.argument("text", metavar="QUERY", help="A search statement, then optionally '|' and SQL or SPL.")
@click.option("--from", "start", metavar="TIME", help="15m (ago), 2026-03-01, 2026-03-01T12:00:00Z or Unix seconds.")
@click.option("--to", "end", metavar="TIME", help="The end, which is excluded. Also: now.")
@click.option("--zone", default="UTC", help="The zone in which times are read and shown: Asia/Shanghai, +08:00.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each row.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV with a header.")
def query(
    job: Path, target: str, text: str, start: str | None, end: str | None, zone: str, as_json: bool, as_csv: bool
) -> None:
    """Search a target's events, and analyse them with SQL or SPL. Without --from and --to it covers all time.

    Example: shardmill query job.yaml errors 'status >= 500 | select method, count(*) as n group by method' --from 1h
    """
    from shardmill.api.queries import query_job
    from shardmill.core.messages import say
    from shardmill.errors import InvalidInput
    from shardmill.query.output import write_csv, write_json, write_table

    if as_json and as_csv:
        raise InvalidInput("give --json or --csv, not both")
    result = query_job(job, target, text, start, end, zone)
    (write_json if as_json else write_csv if as_csv else write_table)(result, sys.stdout)
    sys.stdout.flush()
    for remark in result.remarks:
        say(remark)
    if result.cut:
        more = "narrow the search, or add '| select * limit 1000'" if result.events else "add a LIMIT to get more"
        say(f"the result was cut at the default limit of {len(result.rows):,} rows; {more}")
    elif not result.rows and not as_json:
        say("no rows")

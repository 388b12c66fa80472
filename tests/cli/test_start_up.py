"""What a run imports, which is most of the time that a small job takes."""

import re
from collections import Counter

SLOW_AND_UNNEEDED = {
    *("apprise", "boto3", "duckdb", "flower", "grpc", "httpx", "jinja2", "jmespath", "numpy"),
    *("pyarrow", "pydantic", "regex", "requests", "rich", "sqlglot", "starlette", "ua_parser"),
}
UNUSED_PARTS = re.compile(r"shardmill\.(alerts|dashboard|logstore|query|rules\.spl|lookups\.(sql|s3)|clients\.\w+)")
MOST_OWN_MODULES = 300
"""Each takes about a third of a millisecond."""


def imports_of(job, *arguments):
    """How many of the command's processes import each module."""
    job.env["PYTHONPROFILEIMPORTTIME"] = "1"
    return Counter(re.findall(r"import time: +\d+ \| +\d+ \| +([\w.]+)", job.command(*arguments).stderr))


def test_the_starter_job_imports_no_slow_library_that_it_does_not_use_and_nothing_for_each_worker(job):
    job.command("init")
    imported = imports_of(job, "run", "job.yaml", "--workers", "4")
    assert {"celery.worker", "workers.batch_run"} <= imported.keys()
    assert imported.keys() & SLOW_AND_UNNEEDED == set()
    own = {name for name in imported if re.match(r"shardmill|sinks|workers|producer", name)}
    assert set(filter(UNUSED_PARTS.match, own)) == set()
    assert len(own) <= MOST_OWN_MODULES
    assert max(imported[name] for name in ("pycparser", "celery.canvas", "celery.result")) == 1


def test_the_help_imports_nothing_that_only_a_run_needs(job):
    imported = imports_of(job, "--help")
    assert "shardmill.cli.commands.run" in imported
    assert imported.keys() & {*SLOW_AND_UNNEEDED, "celery", "redis", "yaml", "shardmill.rules"} == set()

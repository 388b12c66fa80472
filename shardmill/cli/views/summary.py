"""Prints the figures at the end of a run. `status` prints its totals in the same table."""

import sys
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any

from shardmill.api.summary import RunReport
from shardmill.core.messages import count_of, print_json, printable, say, size_of


def print_report(report: RunReport) -> None:
    job, counts = report.job, report.counts
    events = f"{count_of(counts['ingest'], 'event')} ({size_of(counts['bytes_read'])}) in {report.seconds:.1f} s"
    headline = f"{job.name}: {events if counts['batches'] else 'nothing new'}"
    paths = {name: printable(str(target.get("path", ""))) for name, target in job.settings.targets.items()}
    with _away_from_events(report):
        print(headline, *describe_figures(report.summary, paths), *report.notes, sep="\n", flush=True)


def print_report_as_json(report: RunReport) -> None:
    with _away_from_events(report):
        print_json(report.summary)
    for note in report.notes:
        say(note)


def _away_from_events(report: RunReport) -> AbstractContextManager[object]:
    return redirect_stdout(sys.stderr if report.prints_events else sys.stdout)


def describe_figures(summary: dict[str, Any], paths: dict[str, str]) -> list[str]:
    rows = [("read", summary["ingest"], ""), ("delivered", summary["deliver"], "")]
    rows += [(f"  {printable(name)}", count, paths.get(name, "")) for name, count in summary["targets"].items()]
    rows += [("dropped", summary["dropped"], ""), ("failed", summary["failed"], "")]
    names, numbers = max(len(row[0]) for row in rows), max(len(f"{row[1]:,}") for row in rows)
    return [f"  {name:<{names}}  {count:>{numbers},}  {path}".rstrip() for name, count, path in rows]

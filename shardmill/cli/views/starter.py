"""Prints what `init` found and wrote."""

import shlex

from shardmill.authoring.starter.writing import Starter
from shardmill.cli.views.terminal import Terminal
from shardmill.core.messages import count_of


def print_starter(starter: Starter, terminal: Terminal) -> None:
    tried, time = starter.tried, starter.source.get("time")
    terminal.line("Recognised ", (starter.kind, "bold"), ".")
    if starter.source.get("format") == "container":
        terminal.line("Each record's time is the one that the container runtime wrote.")
    elif time:
        where = f"the field '{time['field']}'" if "field" in time else "its text"
        terminal.line(f"Each record's time is read from {where}, in UTC unless it names a zone.")
    else:
        terminal.line("No unambiguous time was found in every record. Backfills need source.time.")
    for remark in starter.remarks:
        terminal.line((remark, "yellow"))
    missed = sum(1 for preview in tried if preview.warnings and not preview.error)
    errors = [preview.error for preview in tried if preview.error]
    terminal.line(
        f"Tried {count_of(len(tried), 'record')}: {len(tried) - len(errors) - missed} passed",
        (f", {missed} passed with a warning" if missed else "", "yellow"),
        (f", {len(errors)} failed ({errors[0].reason})" if errors else "", "red"),
        ".",
    )
    terminal.line(f"Wrote {', '.join(map(str, starter.written))}.")
    terminal.line()
    terminal.line("Next:")
    job = shlex.quote(str(starter.written[0]))
    steps = {"preview": "see what the rules do to each record", "test": "run the cases", "run": "deliver the events"}
    for command, purpose in steps.items():
        terminal.line((f"  shardmill {command} {job}", "bold"), " " * (10 - len(command)), (f"# {purpose}", "dim"))

"""The commands for writing rules: `preview`, `check`, `test` and `init`."""

import sys
from itertools import islice
from pathlib import Path

import click

from shardmill.cli.commands import options
from shardmill.core.messages import abridged, count_of, say
from shardmill.errors import InvalidInput

_FIRST_RECORDS = 10
_encoding = click.option("--encoding", metavar="NAME", help="The input's encoding, such as cp1252 or gbk.")


@click.command()
@click.argument("first", metavar="JOB", type=options.PATH, help="The job file; with --rules, the INPUT in its place.")
@click.argument(
    "second",
    metavar="[INPUT]",
    type=options.PATH,
    required=False,
    help="A file to read instead of the job's source; - is stdin.",
)
@click.option("--rules", type=options.PATH, metavar="FILE", help="A script to try without a job.")
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(min=0),
    metavar="N",
    help="How many records to take; 0 takes all.",
    show_default=f"{_FIRST_RECORDS}, or all of an INPUT with --json",
)
@click.option(
    "--format",
    metavar="NAME",
    help="With --rules: text, jsonl, csv, w3c, container, json or parquet.",
    show_default="detected",
)
@click.option("--multiline", metavar="REGEX", help="With --rules: matches the first line of each record.")
@_encoding
@click.option("--parameter", "-p", multiple=True, metavar="NAME=VALUE", help="With --rules: a value for res_local.")
@options.as_json
def preview(
    first: Path,
    second: Path | None,
    rules: Path | None,
    limit: int | None,
    format: str | None,
    multiline: str | None,
    encoding: str | None,
    parameter: tuple[str, ...],
    as_json: bool,
) -> None:
    """Show what the rules do to each record. It needs no Redis and writes nothing.

    Example: shardmill preview job.yaml

    Example without a job: shardmill preview --rules rules.dsl --json events.jsonl
    """
    from shardmill.api.loading import load_and_compile
    from shardmill.authoring.inputs import Input, source_records
    from shardmill.authoring.preview import Previewer
    from shardmill.authoring.scripts import script_program
    from shardmill.cli.views.preview_json import print_as_json
    from shardmill.job.document import read_text
    from shardmill.sources.stdin import Stdin

    if rules:
        from shardmill.authoring.starter.recognition import input_source

        if second or first.suffix in (".yaml", ".yml"):
            raise InvalidInput("with --rules, give one INPUT and no job")
        script = str(rules)
        program = script_program(read_text(rules), script, rules.parent.resolve(), _parameters(parameter))
        input: Input | None = (given := Input.at(first))
        settings = input_source(given, format, multiline, encoding)
        previewer = Previewer(program, settings, diagnose_misses=not as_json, finds_missing_fields=not as_json)
        if settings.multiline and not multiline:
            say(f"joining stack traces as by --multiline '{settings.multiline.start}'; --format text would not")
    else:
        if format or multiline or encoding or parameter:
            raise InvalidInput("--format, --multiline, --encoding and --parameter go with --rules; a job has its own")
        if str(first) == "-" or first.suffix in (".dsl", ".spl", ".jsonl", ".log", ".csv"):
            raise InvalidInput("this is not a job file; without a job, write: preview --rules FILE INPUT", str(first))
        checked, program = load_and_compile(first)
        script, source = checked.spec.rules_file, checked.job.source
        input = Input.at(second or Path("-")) if second or isinstance(source, Stdin) else None
        previewer = Previewer(
            program, source, checked.spec.event_budget, diagnose_misses=not as_json, finds_missing_fields=not as_json
        )
    if input and input.name == "stdin" and sys.stdin.isatty():
        say("type or paste records, then press Ctrl-D")

    records = input.records(previewer.source) if input else source_records(checked)
    max_records = (0 if as_json and input else _FIRST_RECORDS) if limit is None else limit
    taken = islice(records, max_records or None)
    if as_json:
        print_as_json(previewer.in_bulk(taken), script)
    else:
        from shardmill.cli.views.preview import PreviewView
        from shardmill.cli.views.terminal import Terminal

        PreviewView(script, Terminal()).print_all(previewer.of_records(taken))
    if limit is None and next(records, None):
        say(f"these are the first {max_records} records; --limit N takes more, and --limit 0 all")


def _parameters(written: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in each[1:] for each in written):
        raise InvalidInput("write a parameter as --parameter NAME=VALUE")
    return dict(each.split("=", 1) for each in written)


@click.command()
@options.job_file
def check(job: Path) -> None:
    """Validate a job and its script. It also tries the source, targets, resources and Redis, and changes nothing.

    Example: shardmill check job.yaml
    """
    from shardmill.cli.checking import check_everything
    from shardmill.cli.views.terminal import Terminal

    terminal, errors = Terminal(), []
    for finding in check_everything(job):
        style = {"ok": "green", "warning": "yellow", "error": "bold red"}[finding.state]
        terminal.line((f"{finding.state:<8}", style), (f"{finding.item}: ", "bold"), abridged(finding.detail))
        errors += [finding] * bool(finding.exit_status)
    if errors:
        worst = max(errors, key=lambda finding: finding.exit_status)
        if not sys.stdout.isatty():  # A shell script that discards the list should still show the cause.
            for finding in (each for each in errors if each is worst or each.item == worst.item == "source"):
                say(f"error: {finding.detail}")
        sys.exit(worst.exit_status)


@click.command()
@options.job_file
@click.argument(
    "files",
    metavar="[CASES]...",
    nargs=-1,
    type=options.PATH,
    help="Files of cases. Without any, job.test.yaml for job.yaml.",
)
def test(job: Path, files: tuple[Path, ...]) -> None:
    """Run the test cases beside a job through its decoding and rules. It needs no Redis and writes nothing.

    Example: shardmill test job.yaml
    """
    from shardmill.api.loading import load_and_compile
    from shardmill.authoring.case_runs import run_case
    from shardmill.authoring.cases import case_files, read_cases
    from shardmill.cli.views.cases import print_case
    from shardmill.cli.views.terminal import Terminal

    checked, program = load_and_compile(job)
    path, spec = checked.job.document.path, checked.spec
    cases = [case for file in files or case_files(path) for case in read_cases(file, list(checked.targets))]
    if not cases:
        file, expect = path.with_suffix(".test.yaml"), f"{next(iter(checked.targets))}: [{{message: hello}}]"
        example = f"cases:\n  - name: a line passes\n    input: hello\n    expect:\n      {expect}"
        raise InvalidInput(f"there are no test cases; write them in {file}, as in:\n{example}")
    terminal, failed = Terminal(), 0
    for located in cases:
        result = run_case(located.case, program, checked.job.source, spec.event_budget)
        print_case(located, result, spec.rules_file, terminal)
        failed += bool(result.differences)
    terminal.line(f"{count_of(len(cases), 'case')}: {len(cases) - failed} passed", f", {failed} failed" * bool(failed))
    sys.exit(1 if failed else 0)


@click.command()
@click.argument("sample", type=options.PATH, required=False, help="A log file for the job to read.")
@click.option("--dir", "folder", type=options.PATH, default=".", metavar="FOLDER", help="Where to write the job.")
@_encoding
def init(sample: Path | None, folder: Path, encoding: str | None) -> None:
    """Write a starter job, rules and a test for a sample file. Without one it writes a sample. It never overwrites.

    It knows JSON, CSV, Parquet, container logs, web server and AWS logs, syslog and logfmt, and finds the time and
    level in other text.

    Example: shardmill init /var/log/nginx/access.log
    """
    from shardmill.authoring.starter.writing import write_starter
    from shardmill.cli.views.starter import print_starter
    from shardmill.cli.views.terminal import Terminal

    print_starter(write_starter(sample, folder, encoding), Terminal())

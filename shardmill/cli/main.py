"""The `shardmill` command."""

import io
import os
import sys
from functools import partial

import click

from shardmill.cli.commands import alerts, cluster, control, dashboard, failed, health, jobs, query, rules, run, tap
from shardmill.core import garbage_collection
from shardmill.core.messages import describe_os_error, say
from shardmill.errors import ShardmillError

_COMMANDS = [
    *(rules.preview, rules.check, rules.test, rules.init),
    *(run.run, run.produce, run.backfill),
    *(control.status, control.pause, control.resume, tap.tap, failed.failed),
    *(jobs.jobs, jobs.reset, jobs.delete),
    *(query.query, dashboard.dashboard, alerts.alerts),
    *(cluster.worker, cluster.flower, cluster.migrate, health.health),
]


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """Keep the order of `_COMMANDS`, where click would sort them."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> object:
        """Exit with the shell's usual status after Ctrl-C, where click would give 1."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)


def _show_completion(context: click.Context, _: click.Parameter, is_requested: bool) -> None:
    if is_requested and not context.resilient_parsing:
        from shardmill.cli.completion import completion_script, running_shell

        print(completion_script(context.command, running_shell()), end="")
        context.exit()


def _install_completion(context: click.Context, _: click.Parameter, is_requested: bool) -> None:
    if is_requested and not context.resilient_parsing:
        from shardmill.cli.completion import install_completion, running_shell

        install_completion(context.command, running_shell())
        context.exit()


_action = partial(click.option, is_flag=True, expose_value=False)


@click.group(
    cls=_Program,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120, "show_default": True},
)
@click.version_option(package_name="shardmill", message="%(prog)s %(version)s", help="Show the version.")
@_action("--install-completion", callback=_install_completion, help="Set up tab completion for your shell.")
@_action("--show-completion", callback=_show_completion, help="Print the completion script for your shell.")
def app() -> None:
    """Transform logs on one machine or many, and deliver every event exactly once."""


def _use_utf8() -> None:
    """Write UTF-8. Under an ASCII locale, restart in UTF-8 mode, or non-ASCII paths and arguments would not work."""
    if sys.getfilesystemencoding() == "ascii":
        os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], {**os.environ, "PYTHONUTF8": "1"})
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")


def main() -> None:
    _use_utf8()
    # Importing numpy, as pyarrow and DuckDB do, would start a thread for each core that spins for a while.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    garbage_collection.defer()
    try:
        app(prog_name="shardmill")
    except ShardmillError as error:
        say(f"error: {error}")
        sys.exit(error.exit_status)
    except OSError as error:
        say(f"error: {describe_os_error(error)}")
        sys.exit(1)

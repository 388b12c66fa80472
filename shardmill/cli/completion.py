"""Sets up tab completion in the user's shell."""

from pathlib import Path
from typing import NamedTuple

import click
import shellingham
from click.shell_completion import get_completion_class

from shardmill.core.messages import say
from shardmill.errors import InvalidInput


class _Setup(NamedTuple):
    """Paths are relative to the user's home."""

    script: str
    startup_file: str = ""
    startup_line: str = ""


_SETUPS = {
    "bash": _Setup(".bash_completions/shardmill.sh", ".bashrc", "source ~/.bash_completions/shardmill.sh"),
    "zsh": _Setup(".zfunc/_shardmill", ".zshrc", "fpath+=~/.zfunc; autoload -Uz compinit; compinit"),
    "fish": _Setup(".config/fish/completions/shardmill.fish"),
}


def completion_script(program: click.Command, shell: str) -> str:
    completion = get_completion_class(shell)
    assert completion
    return completion(program, {}, "shardmill", "_SHARDMILL_COMPLETE").source()


def install_completion(program: click.Command, shell: str) -> None:
    setup = _SETUPS[shell]
    script = Path.home() / setup.script
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_text(completion_script(program, shell))
    if setup.startup_file:
        with (Path.home() / setup.startup_file).open("a+", errors="replace") as startup:
            startup.seek(0)
            if setup.startup_line not in startup.read().splitlines():
                startup.write(f"\n{setup.startup_line}\n")
    say(f"wrote {script}; completion works in each new terminal")


def running_shell() -> str:
    """The shell that runs this command. The variable SHELL names the login shell, and containers leave it unset."""
    try:
        name: str = shellingham.detect_shell()[0]
    except shellingham.ShellDetectionFailure:
        name = ""
    if name not in _SETUPS:
        raise InvalidInput(f"there is completion for {', '.join(_SETUPS)}; run this command in one of those shells")
    return name

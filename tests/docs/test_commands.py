"""The command lines that the pages and the help show."""

import re
import shlex
import subprocess
from itertools import takewhile

import pytest

from shardmill.cli.main import app
from tests.docs.pages import PAGES, blocks, name_of, prose
from tests.support import BIN

_BEFORE = r"(?:^|[|&;$] |\w=\S+ )(?:\S*bin/)?"
_IN_SHELL = re.compile(_BEFORE + r"""(shardmill (?:'[^']*'|"[^"]*"|[^\n#])*)""", re.MULTILINE)


def commands_under(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_under(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


COMMANDS = dict(commands_under(app))


def command_lines(page):
    for block in blocks(page):
        if block.language in ("sh", "bash", "shell", "console"):
            yield from _IN_SHELL.findall(block.text.replace("\\\n", " "))
    for span in re.findall(r"`([^`]+)`", prose(page)):
        if span.startswith("shardmill "):
            yield " ".join(span.split())


def unknown_words(line):
    """The commands and options in a line that the program does not have."""
    words = list(takewhile(lambda word: word not in ("|", "&&", "&", ">"), shlex.split(line, comments=True)))[1:]
    command = app
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        if (name := words.pop(0)) not in command.commands:
            return [name]
        command = command.commands[name]
    known = {"-h", "--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
    options = (found[1] for word in words if (found := re.match(r"\[?(--?[a-z][\w-]*)", word)))
    return [option for option in options if option not in known]


def test_a_wrong_command_or_option_is_noticed():
    assert unknown_words("shardmill failed lists job.yaml") == ["lists"]
    assert unknown_words("shardmill run job.yaml --follow [--fast] | head -n 1  # --slow") == ["--fast"]


def test_the_pages_name_only_real_commands_and_options():
    lines = [(name_of(page), line) for page in PAGES for line in command_lines(page)]
    assert len(lines) > 50
    assert [(page, line, wrong) for page, line in lines if (wrong := unknown_words(line))] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_of_a_command_has_an_example_of_it(name):
    examples = re.findall(r"shardmill .*", COMMANDS[name].help.partition("Example")[2])
    assert any(example.startswith(f"shardmill {name}") for example in examples)
    assert [word for example in examples for word in unknown_words(example)] == []


@pytest.mark.parametrize("group", [(), ("failed",)])
def test_the_list_of_commands_cuts_no_summary_short(job, group):
    job.env["COLUMNS"] = "80"
    listed = job.command(*group, "--help").stdout.partition("Commands:")[2]
    assert listed.strip()
    assert "..." not in listed


def test_the_version_is_printed(job):
    assert re.fullmatch(r"shardmill \d+\.\d+\S*\n", job.command("--version").stdout)


@pytest.mark.parametrize(("typed", "completed"), [("shardmill prev", "preview"), ("shardmill run --fol", "--follow")])
def test_bash_completes_commands_and_options(job, typed, completed):
    job.env |= {"_SHARDMILL_COMPLETE": "bash_complete", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert job.command().stdout.split() == [f"plain,{completed}"]


def in_shell(job, shell, script, status=0):
    """The final `exit` keeps the shell from replacing itself with the script's last command."""
    environment = {"HOME": str(job.folder), "PATH": f"{BIN}:/usr/bin:/bin"}
    command = [shell, "-c", f"{script}; exit $?"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


@pytest.mark.parametrize("login_shell", ["", "SHELL=/bin/zsh"])
def test_installing_completion_twice_adds_one_line_for_the_running_shell(job, login_shell):
    job.write(".bashrc", "mine=kept")
    for _ in range(2):
        in_shell(job, "bash", f"{login_shell} shardmill --install-completion")
    assert (job.folder / ".bashrc").read_text().count("source") == 1
    shown = in_shell(job, "bash", "source ~/.bashrc; echo $mine; complete -p shardmill").stdout
    assert re.fullmatch(r"kept\ncomplete .* shardmill\n", shown)


def test_a_shell_without_completion_is_told_which_ones_have_it(job):
    done = in_shell(job, "sh", "shardmill --install-completion", status=2)
    assert "completion for bash, zsh, fish" in done.stderr

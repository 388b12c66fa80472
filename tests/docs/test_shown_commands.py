"""Every command in a page's shell blocks, run in the page's order on a sample job."""

import re
import shlex
import shutil

import pytest

from tests.docs.pages import PAGES, Block, blocks, name_of
from tests.support import BIN, ROOT, free_port, wait_for

SAMPLE = ROOT / "examples/nginx/access.log"
RULES = """e_regex("message", grok("%{COMMONAPACHELOG}"))
e_rename("verb", "method", "response", "status")
e_if(e_search("status >= 500"), e_output("errors"))
"""
NOT_RUN = (
    *("make ", ". .venv/bin/activate", ".venv/bin/pytest "),  # They set up or start this very test run.
    *("python -m tests.faults.", "python -m bench."),  # They take many minutes.
    *("sudo ", "kubectl "),  # They would change the machine, or a cluster.
    *("docker ", "kafka-consumer-groups.sh "),  # Other people's programs.
)
_COMMAND = re.compile(r"""^(?:\$ )?((?:'[^']*'|"[^"]*"|\\\n|[^\n#])+)""", re.MULTILINE)


def commands_in(block):
    return [found.replace("\\\n", " ").strip() for found in _COMMAND.findall(block.text)]


def runnable(page):
    """The tutorial's transcripts have a test of their own, which also compares what they print."""
    languages = ("sh",) if page.name == "tutorial.md" else ("sh", "console")
    commands = (command for block in blocks(page) if block.language in languages for command in commands_in(block))
    return [command for command in commands if not command.startswith(NOT_RUN)]


def prepare(job, page):
    """What the page takes its reader to have."""
    if page.name == "from-sls.md":
        job.write("rules.dsl", 'e_if(e_search("level: ERROR"), e_output("sls-error"))')
        job.write("events.jsonl", '{"level": "ERROR"}\n{"level": "INFO"}\n')
        for block in blocks(page):
            block.save_in(job.folder)
    elif any(command.startswith("shardmill init") for command in runnable(page)):
        shutil.copytree(SAMPLE.parent, job.folder / "examples/nginx", ignore=shutil.ignore_patterns(".*", "out"))
    else:
        job.configure(
            RULES,
            name="java-errors",
            source={"time": {"pattern": r"\[(.*?)\]", "format": "%d/%b/%Y:%H:%M:%S %z"}},
            targets={"default": {"type": "files", "path": "out"}, "errors": {"type": "logstore", "path": "errors"}},
            alerts=[{"name": "behind", "builtin": "latency"}],
        )
        job.write("in/first.log", SAMPLE.read_bytes())
        if page.name != "cluster.md":
            job.run("--workers", "1")
        job.write("in/unread.log", SAMPLE.read_text().replace("02/Mar", "03/Mar"))


def test_commands_are_told_from_prompts_and_comments():
    shown = Block("console", "$ a 'b\n | #c' d  # e\nf \\\n g\n", "")
    assert [shlex.split(command) for command in commands_in(shown)] == [["a", "b\n | #c", "d"], ["f", "g"]]


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=name_of)
def test_the_commands_of_a_page_succeed(page, job, make_redis):
    prepare(job, page)
    job.env |= {"PATH": f"{BIN}:{job.env['PATH']}", "no_proxy": "*"}
    ports, lasting, delivered = [], [], len(job.events())
    for command in runnable(page):
        words = shlex.split(command.replace("/var/log/nginx", "examples/nginx"))
        if command.startswith("export SHARDMILL_REDIS_URL="):
            job.use(make_redis())
            continue
        if is_server := bool({"dashboard", "flower"} & set(words)):
            ports.append(free_port())
            words += ["--address", "127.0.0.1", "--port", str(ports[-1])]
        if words[0] == "curl":
            words = [word.replace("localhost:8080", f"127.0.0.1:{ports[0]}") for word in (*words, "--fail")]
        process = job.start(*words, program=shutil.which("env"))
        if "--follow" in words:
            job.wait_for_events(delivered + 1)
        elif is_server or {"worker", "--watch"} & set(words):
            wait_for(lambda started=process: started.messages or started.output)
        else:
            assert process.wait() == 0, f"{command}\n{process.output}{process.messages}"
            continue
        lasting.append(process)
    assert [process.messages for process in lasting if process.popen.poll() is not None] == []

import gzip
import json
import re
import subprocess

import msgspec
import pytest

from shardmill.authoring.preview import Previewer
from shardmill.rules import compile_rules
from shardmill.sources.protocol import Source
from tests.authoring.support import json_lines, on_terminal, tree
from tests.support import BIN, SHARED, needs_shared, numbered, text

ALONE = ("preview", "--rules", "rules.dsl")


def test_json_holds_events_by_target_and_each_failed_event_whole(shell):
    shell.write(
        "rules.dsl", 'e_set("n", ct_int(v("s")))\ne_if(v("s") == "2", e_output("any name"))\ne_drop(v("s") == "3")'
    )
    shell.write("in.jsonl", '{"s": "1", "big": 1.10}\n\n{"s": "2"}\n{"s": "3"}\n{"s": "x", "k": [1]}\n{oops\n')
    printed = shell(*ALONE, "--json", "in.jsonl").out
    assert '"big":1.10' in printed
    result = json.loads(printed)
    assert result["targets"] == {"default": [{"s": "1", "big": 1.1, "n": "1"}], "any name": [{"s": "2", "n": "2"}]}
    assert result["failed"][0] == {"event": {"s": "x", "k": [1]}, "error": "rules.dsl:1: ct_int: 'x' is not an integer"}
    assert result["failed"][1]["event"] == {"message": "{oops"}


@pytest.mark.parametrize(
    ("name", "content", "options", "events"),
    [
        ("in", '\ufeff{"a": "1"}\r\n{"a": "2"}', (), [{"a": "1"}, {"a": "2"}]),
        ("in.gz", gzip.compress(b'{"a": "1"}\n', mtime=0), (), [{"a": "1"}]),
        ("in", '{"a": "ø"}\r\n'.encode("utf-16"), (), [{"a": "ø"}]),
        ("in", "a;b\r\n1;2\r\n", (), [{"a": "1", "b": "2"}]),
        ("in.CSV", "a\n1\n", (), [{"a": "1"}]),
        (
            "in",
            "one, two and a half more\nthree, four\n",
            (),
            [{"message": "one, two and a half more"}, {"message": "three, four"}],
        ),
        ("in.jsonl", '{"a": "1"}\n', ("--format", "text"), [{"message": '{"a": "1"}'}]),
        ("in", "a\n b\nc\n", ("--multiline", r"^\S"), [{"message": "a\n b"}, {"message": "c"}]),
        ("in", "a.BError\n\tat a.B.c(B.java:1)\n", (), [{"message": "a.BError\n\tat a.B.c(B.java:1)"}]),
        ("in", "blå\n".encode("cp1252"), ("--encoding", "cp1252"), [{"message": "blå"}]),
        ("in", "", (), None),
    ],
)
def test_input_is_read_as_its_evident_kind_or_as_told(shell, name, content, options, events):
    shell.write("rules.dsl", "")
    shell.write(name, content)
    assert shell.json(*ALONE, name, *options) == {"targets": {"default": events} if events else {}, "failed": []}


def test_a_job_shows_its_first_records_and_a_given_input_is_taken_whole(job, shell):
    job.configure().write("in/a.log", text(numbered(0, 20_000)))
    shell.write("other.log", text(numbered(0, 30)))

    def count(*arguments):
        return len(shell.json("preview", job.folder, *arguments)["targets"]["default"])

    assert [count(), count("--limit", 0), count("other.log"), count("other.log", "-n", 3)] == [10, 20_000, 30, 3]
    assert "first 10 records" in shell("preview", job.folder).err


def test_a_job_is_previewed_with_its_decoding_time_and_origin_and_nothing_is_written(job):
    source = {"multiline": {"start": r"^\w"}, "time": {"pattern": r"^\S+", "zone": "+01:00"}, "origin": True}
    job.configure('e_drop_fields("__source__")', source=source)
    path = job.write("in/a.log.gz", gzip.compress(b"2026-03-02T10:00:04 one\r\n two\r\nnever three"))
    job.env["PYTHONPROFILEIMPORTTIME"] = "1"
    before = tree(job.folder)
    done = job.command("preview", "job.yaml", "--json")
    event = {"message": "2026-03-02T10:00:04 one\n two", "__time__": "1772442004", "__tag__:__path__": str(path)}
    assert json.loads(done.stdout) == {
        "targets": {"default": [event]},
        "failed": [{"event": {"message": "never three"}, "error": "no readable time in 'message'"}],
    }
    imports = done.stderr + job.command("preview", "job.yaml").stderr + job.command("test", ".", status=2).stderr
    assert " msgspec\n" in imports and not re.search(r" (redis|celery|kombu|duckdb|pyarrow)\n", imports)
    assert tree(job.folder) == before


def test_an_endless_pipe_is_read_only_up_to_the_limit(job):
    job.configure(source={"type": "stdin"})
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        command = [BIN / "shardmill", "preview", "job.yaml", "--json", "--limit", "2"]
        printed = subprocess.check_output(command, cwd=job.folder, stdin=endless.stdout, timeout=60)
        endless.kill()
    assert json.loads(printed)["targets"] == {"default": [{"message": "y"}] * 2}


def test_resources_lie_beside_the_script_and_parameters_come_from_options(shell):
    shell.write("lib/owners.csv", "service,owner\ndb,ida\n")
    shell.write(
        "lib/r.dsl", 'e_table_map(res_file("owners.csv"), "service", "owner")\ne_set("site", res_local("site"))'
    )
    shell.write("in.jsonl", '{"service": "db"}')
    result = shell.json("preview", "--rules", "lib/r.dsl", "in.jsonl", "-p", "site=a=b")
    assert result["targets"]["default"] == [{"service": "db", "owner": "ida", "site": "a=b"}]


def test_a_backtracking_pattern_fails_its_event_with_its_line_and_the_rest_go_on(job, shell):
    job.configure('e_set("a", 1)\ne_regex("message", r"^(?P<x>(a|aa)+)+$")', event_budget="100ms")
    job.write("in/a.log", f"{'a' * 60}!\naa\n")
    result = shell.json("preview", job.folder)
    assert re.search(r"rules.dsl:2: the rules took more than 0.1 s", result["failed"][0]["error"])
    assert [event["x"] for event in result["targets"]["default"]] == ["aa"]


def test_a_record_over_the_limit_fails_alone(job, shell):
    path = job.configure().write("in/a.log", f"{'x' * (17 << 20)}\nshort\n")
    for arguments in ((), (path,)):
        result = shell.json("preview", job.folder, *arguments)
        assert result["targets"] == {"default": [{"message": "short"}]}
        assert "limit of 16 MB" in result["failed"][0]["error"]
    assert not (job.folder / ".shardmill").exists()


def test_the_facts_of_each_record_are_data():
    script = 'e_set("a", "new", "b", "2")\ne_drop_fields("c")\ne_regex("long", r"x+y(?P<n>\\d)", {"n": "1"})'
    previewer = Previewer(compile_rules(script), Source(format="jsonl"))
    [preview] = json.loads(
        msgspec.json.encode(previewer.of_text(json_lines([{"a": "old", "c": 3, "long": "x" * 999}])))
    )
    [output], [warning] = preview["outputs"], preview["warnings"]
    assert (output["added"], output["changed"], output["removed"]) == ({"b": "2"}, {"a": ["old", "new"]}, {"c": "3"})
    assert (warning["line"], warning["mismatch"]["pattern_at"], warning["mismatch"]["text_at"]) == (3, 2, 999)


def test_a_data_error_in_spl_is_worded_as_one_with_its_cause(job):
    job.write("rules.spl", "*\n| parse-regexp n, '(y)' as y\n| extend m = cast(n as bigint)")
    job.write("in.jsonl", json_lines([{"n": "x"}]))
    shown = job.command("preview", "--rules", "rules.spl", "in.jsonl").stdout
    assert "rules.spl:2: parse-regexp matched nothing" in shown
    assert "rules.spl:3: cast failed on a value and gave null\n    'x' is not an integer" in shown


def test_a_terminal_shows_changes_and_problems_and_log_text_stays_text(job):
    job.write("rules.dsl", 'e_set("a", "new")\ne_rename("b", "c")\ne_regex("c", r"(?P<n>red\\d)")\ne_output(v("to"))')
    job.write(
        "in.jsonl", json_lines([{"a": "old", "b": "[red]\x1b]0;title\x07\r", "to": "\x1b[2J", "\x9b1m": ":smile:"}])
    )
    shown = on_terminal(job.folder, *ALONE, "in.jsonl")
    plain = re.sub(r"\x1b\[[\d;]*m", "", shown)
    assert plain != shown and not re.search("[\x1b\x07\r\x9b]", plain)
    for expected in (r"-> \\x1b\[2J", r"~ a +new\n +was +old", r"- b +\[red\]\\x1b", r"\+ c +\[red\]", ":smile:"):
        assert re.search(expected, plain), plain
    assert "rules.dsl:3: e_regex matched nothing" in plain


@needs_shared
def test_the_java_tutorial_is_seen_to_miss_at_its_misspelt_package(shell):
    cases = map(json.loads, (SHARED / "conformance/dsl.jsonl").read_text().splitlines())
    case = next(case for case in cases if case["id"] == "java/tutorial-sample-is-dead-letter")
    shell.write("rules.dsl", case["rules"])
    shell.write("in.jsonl", json_lines(case["input"]))
    lines = shell(*ALONE, "in.jsonl").out.splitlines()
    place = next(index for index, line in enumerate(lines) if line.strip() == "^")
    pattern, missed, at = lines[place - 2], lines[place - 1], lines[place].index("^")
    assert pattern[:at].endswith("openservice") and pattern[at:].startswith(r"s\.log")
    assert missed[:at].endswith("openservice") and missed[at:].startswith(".log")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*ALONE, "absent"), "absent: No such file"),
        (("preview", "--rules", "absent", "in.log"), "absent: No such file"),
        ((*ALONE, "cut.gz"), "cut off"),
        ((*ALONE, "in.log", "--format", "xml"), "'xml' is not one of"),
        ((*ALONE, "in.log", "--multiline", "("), "invalid regular expression"),
        ((*ALONE, "in.log", "-p", "site"), "NAME=VALUE"),
        (("preview", "rules.dsl", "in.log"), "preview --rules FILE INPUT"),
    ],
)
def test_bad_usage_names_its_cause(shell, arguments, message):
    shell.write("rules.dsl", "")
    shell.write("in.log", "a\n")
    shell.write("cut.gz", gzip.compress(text(numbered(0, 999)).encode())[:-99])
    assert message in shell(*arguments, "--json", status=2).err

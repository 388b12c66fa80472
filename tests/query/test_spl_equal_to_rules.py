"""A pipeline gives the same events as a query that it gives as a job's rules."""

import json
import random

import pytest

from shardmill.errors import InvalidInput
from shardmill.query.engine import run_query
from shardmill.query.spl import is_pipeline
from shardmill.query.stores import FileRows, LogstoreRows
from shardmill.rules.spl.instructions import INSTRUCTIONS
from tests.query.support import Queried
from tests.rules.spl.support import compile_spl
from tests.rules.support import as_lines, delivered

SEED, PIPELINES, START = 1, 100, 1_800_000_000
VALUES = {
    "a": ["1", "22", "-3", "0", "x", "", "1.5", "Ab c", "10", "9"],
    "b": ["2", "0", "7", "y", "it's", "é\\"],
    "n": [1, 200, 503, 0],
    "line": ["GET /a 200", "POST /b/c 503 slow", "PUT  404", "junk", "<38>Mar  2 10:00:04 web1 sshd[812]: bye"],
    "row": ["1,2,3", "x", "", '"p,q",r', "4,,5,6", '7,"8""9"'],
    "pairs": ["a=5&k=v", "k=1&k=2;b=3", " k =&=x&loose", 'k="v w" a=2', "none"],
    "doc": [
        *('{"a": "4", "k": 1.10, "in": {"b": 8, "list": [1, "x"]}}', '{"a": null, "b": true, "0": "é\\n"}'),
        *('[1, "two", null, {"k": 2.50}]', "[]", "7", "{broken", {"k": "nested", "b": 12}),
    ],
}
NAMES = ["a", "b", "k", "n", "x", "y"]
STAGES = [
    "where {condition}",
    "where {condition}",
    "extend {f} = {text}",
    "extend {f} = {number}, {g} = {text}",
    "extend {f} = {condition}",
    "extend {f} = cast({f} as bigint) | where {f} > 1",
    "extend {f} = try_cast({g} as double) / 4",
    "extend {f} = split({g}, ' '), {g} = null",
    "extend __time__ = __time__ + {number}",
    "extend {f} = from_unixtime(__time__, '+08:00') | extend {g} = to_unixtime({f}) + hour({f})",
    "extend j = json_extract(doc, '$.in'), r = ({text}, {number})",
    "project {f}, {g}, line, doc, row, pairs, absent",
    "project {f}={g}, doc, line",
    'project -wildcard "*a*", "*o*", {f}',
    "project-away {f}",
    'project-away -wildcard "p_*", {f}',
    "project-rename {mode} {f}={g}",
    "project-rename {f}={g}, {g}={f}",
    r"parse-regexp {mode} line, '^(\w+) (\S*) (\d+)( slow)?' as {f}, path, {g}, y",
    r"parse-regexp {f}, '(?P<x>\d)(?<k>\d*)'",
    "parse-json {mode} doc",
    "parse-json -path='$.in' -prefix='p_' doc | extend {f} = p_b || p_list",
    'parse-json doc | extend {f} = "0"',
    "parse-csv {mode} row as {f}, {g}",
    "parse-csv -strict -quote='\"' row as {f}, {g}",
    "parse-kv {mode} pairs, '&', '='",
    "parse-kv -delims='&;' pairs",
    "parse-kv -greedy pairs, '&', '='",
    r"parse-kv -regexp {mode} pairs, '(\w*)=(\w+)?'",
    "parse-logfmt {mode} pairs",
    "parse-syslog line | extend {f} = program",
    "merge-json doc",
    "expand-values doc as {f}",
    "expand-values -keep -limit=1 -path='$.in.list' doc as {f}",
    "expand-values {f}",
    "sample 0.7 by concat('key', cast(__time__ as varchar))",
    "pack-fields -include='{f}|{g}' as packed",
]
EXPRESSIONS = {
    "text": [
        *("{f}", "{f}", "{f}", "'9'", "upper({text})", "{text} || '-' || {text}", "coalesce({text}, {text})"),
        *("cast({number} as varchar)", "if({condition}, {text})", "split_part({text}, ' ', 2)", "nullif({f}, '1')"),
        *("case {f} when '1' then 'one' else {text} end", "json_extract_scalar(doc, '$.k')"),
        "array_join(transform(split({f}, '.'), {g} -> {g} || '!'), '+')",
    ],
    "number": [
        *("cast({f} as bigint)", "cast({f} as bigint)", "try_cast({f} as bigint)", "2", "length({text})"),
        *("({number} + {number})", "({number} / {number})", "({number} % 3)", "coalesce({number}, -1)", "-({number})"),
        *("try({number})", "cast(cast({f} as double) / {number} as bigint)"),
    ],
    "condition": [
        *("{text} = '1'", "{text} > {text}", "{number} >= {number}", "{text} is null", "{number} is not null"),
        *("({condition} or {condition})", "({condition} and {condition})", "(not {condition})", "{f} like '%2'"),
        *("{f} in ('1', 'x', {text})", "{number} between 0 and 9", r"regexp_like({f}, '^\d')"),
    ],
}


class Choices(dict):
    """Fills the placeholders of a template at random."""

    def __init__(self, chance, depth=0):
        super().__init__(zip("fg", chance.sample(NAMES, 2), strict=True))
        self._chance, self._depth = chance, depth

    def __missing__(self, kind):
        if kind == "mode":
            return self._chance.choice(["", "-mode='preserve'"])
        template = self._chance.choice(EXPRESSIONS[kind][: 3 if self._depth > 2 else None])
        return template.format_map(Choices(self._chance, self._depth + 1))


def random_pipeline(number):
    """Return a pipeline that the rules accept. Every stage is the first of some."""
    chance = random.Random(f"{SEED} {number}")
    while True:
        stages = [
            STAGES[number % len(STAGES)],
            *chance.choices(STAGES, k=chance.randrange(3)),
            chance.choice(STAGES[:5]),
        ]
        script = " | ".join(["*", *(stage.format_map(Choices(chance)) for stage in stages)])
        try:
            return script, compile_spl(script)
        except InvalidInput:
            continue


def random_events():
    chance = random.Random(SEED)
    return [
        {"__time__": START - age, "id": age}
        | {name: chance.choice(values) for name, values in VALUES.items() if chance.random() < 0.85}
        for age in range(60)
    ]


EVENTS = random_events()


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    store = Queried(tmp_path_factory.mktemp("store"))
    store.write(EVENTS)
    folder = tmp_path_factory.mktemp("files")
    (folder / "events.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in EVENTS))
    return [LogstoreRows(store.folder), FileRows(folder, (".jsonl",))]


def comparable(events):
    """Events that the rules leave with only a time fail if an extraction has missed, and a query shows them."""
    return [{**event, "__time__": int(event["__time__"])} for event in events if event.keys() != {"__time__"}]


@pytest.mark.parametrize("number", range(PIPELINES))
def test_a_random_pipeline_gives_the_events_that_rules_give(targets, number):
    script, program = random_pipeline(number)
    expected = delivered(*as_lines(program, EVENTS)).get("default", [])
    result = run_query(f"{script} | limit 10000", targets[number % 3 == 2])
    assert comparable(map(json.loads, result.events)) == comparable(expected), script


@pytest.mark.parametrize("name", INSTRUCTIONS)
def test_a_query_can_begin_with_any_instruction(name):
    assert is_pipeline(f" -- first\n{name.upper()} f")
    assert any(stage.startswith(name) for stage in STAGES)

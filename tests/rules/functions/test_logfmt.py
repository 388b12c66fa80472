import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardmill.rules import compile_rules
from shardmill.rules.functions.logfmt import parse_logfmt
from tests.rules.optimize.test_fast_paths import EDIT, MODE, STATEMENT, call, reference, seeded, summary
from tests.rules.support import CONTEXT, as_columns, as_one_text, outcome_of, run

DROPPING = 'e_logfmt("m", drop_parsed=True)'


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("url=http://a/b?c=d&e at=10:45 b64=YQ==", {"url": "http://a/b?c=d&e", "at": "10:45", "b64": "YQ=="}),
        (
            '@t=1 2xx=2 k8s.io/name=3 état=é\xa0x "user agent"=5',
            {"@t": "1", "2xx": "2", "k8s.io/name": "3", "état": "é\xa0x", "user agent": "5"},
        ),
        (' a= b=""\tc="x=1 y"  ', {"a": "", "b": "", "c": "x=1 y"}),
        (r'a="q\" s\\n n\n t\t" b="end\\" c=C:\new', {"a": 'q" s\\n n\n t\t', "b": "end\\", "c": r"C:\new"}),
        (r'a="\u00e9\ud83d\ude00\U0001f600\x1b\xc3\xa9"', {"a": "é😀😀\x1bé"}),
        (r'a="\d \xff \ud83d \u12"', {"a": "\\d \\xff \ufffd \\u12"}),
        ('a=5" b="two\nlines"', {"a": '5"', "b": "two\nlines"}),
        ("m=inner", {"m": "inner"}),
        ("a=1 a=2 a=1 a=3", {"a": "1", "m.a": "2", "m.a_2": "3"}),
    ],
)
def test_a_line_of_pairs_gives_every_value_whole_and_is_removed(line, fields):
    assert run(DROPPING, [{"m": line}]) == [fields]


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ('10:00 INFO "GET /?x=1" a=1', {"a": "1"}),
        ("a=1 retry b b=2 (cached)", {"a": "1", "b": "2", "retry": "true"}),
        ('a=1 b="cut o=ff\\', {"a": "1", "b": "cut o=ff\\"}),
        ("oops m=inner", {"m.m": "inner"}),
    ],
)
def test_a_line_with_anything_else_gives_its_pairs_and_keeps_its_text(line, fields):
    assert run(DROPPING, [{"m": line}]) == [{"m": line, **fields}]


def test_text_without_a_pair_is_a_miss_and_a_missing_field_is_none():
    outcome = outcome_of(DROPPING, [{"m": "just words"}, {"m": ""}, {"other": "a=1"}])
    assert outcome.misses[1].count == 2 and len(outcome.targets["default"]) == 3


def test_the_field_stays_by_default_and_the_options_name_and_overwrite():
    event = {"m": "a=1 a=2", "p_a_s": "old"}
    assert run('e_logfmt("m", "p_", "_s", mode="overwrite")', [event]) == [event | {"p_a_s": "2"}]


@seeded(200)
@given(
    st.lists(st.tuples(st.text('a="\\ é', min_size=1), st.text(st.characters(codec="utf-8"))), max_size=4),
    st.booleans(),
)
def test_what_a_logger_writes_is_read_back(pairs, ascii):
    def written(text):
        return text if min(text, default="!") > " " and not {*'"='} & {*text} else json.dumps(text, ensure_ascii=ascii)

    assert parse_logfmt(" ".join(f"{written(key)}={written(value)}" for key, value in pairs)) == (pairs, True)


@seeded(300)
@given(st.text('ab=" \t', max_size=12))
def test_an_escape_elsewhere_in_the_line_changes_no_other_pair(text):
    pairs, is_only_pairs = parse_logfmt(f"z=z {text}")
    assert parse_logfmt(f"z=\\ {text}") == ([("z", "\\"), *pairs[1:]], is_only_pairs)


PAIR = call(
    "{}{}={}",
    st.sampled_from([" ", " ", "  "]),
    st.sampled_from(["a", "b", "c.d", "m", "m.a", "2é", "__time__"]),
    st.sampled_from(["1", "", "x=/é", '"p q"', '""', '"k=v"']),
)


@seeded(200)
@given(
    st.lists(st.lists(PAIR, min_size=1, max_size=3).map("".join), min_size=1, max_size=3),
    st.lists(EDIT, min_size=6, max_size=12),
    MODE,
    st.booleans(),
    st.sampled_from([{}, {"a": "1"}, {"__time__": "7"}]),
    st.lists(STATEMENT, max_size=1),
)
def test_learned_layouts_find_what_the_parser_finds(lines, edits, mode, drops, others, after):
    script = "\n".join([f"e_logfmt('m', mode={mode}, drop_parsed={drops})", *after])
    program, lines = compile_rules(script), [line[1:] for line in lines]
    program.run_columns({"m": lines * 5}, CONTEXT)
    lines += [line[:at] + text + line[at + cut :] for line in lines for at, cut, text in edits]
    events = [{"m": line, **others} for line in lines]
    outcome = program.run_columns(as_columns(events), CONTEXT)
    assert summary(outcome) == reference(script, events)
    plain = [line for line in lines if "\n" not in line]
    outcome = program.run_columns({"m": as_one_text(plain)}, CONTEXT)
    assert summary(outcome) == reference(script, [{"m": line} for line in plain])

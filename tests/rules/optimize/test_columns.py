"""Patterns run ahead of the loop wherever their text comes from, and give what they give record by record."""

import json
import random

import pytest

from shardmill.core.regex.columns import ColumnGroup, ColumnReplace, ColumnSearch
from shardmill.rules import compile_rules
from tests.rules.optimize.test_fast_paths import summary
from tests.rules.support import CONTEXT, as_columns, as_json_lines, as_one_text, run_json_lines

MASK = r"e_set('{0}', regex_replace(v('{0}'), r'\w+@(\w+)', r'*@\1'))"
SCRIPTS = {
    "later statement": "e_set('c', 'x')\ne_drop(v('m') == '')\ne_regex('m', r'(?P<k>\\w+)=(?P<n>\\d*)(?P<u>ms)?')",
    "unset group": r"e_regex('m', r'(?P<k>\w+)=(?P<n>\d*)(?P<u>m*s)?', mode='overwrite')",
    "group of a group": "e_regex('m', r'to=(?P<a>\\S+)')\ne_rename('a', 'b')\ne_regex('b', r'@(?P<host>.+)')",
    "masks": MASK.format("m") + "\n" + r"""e_set('m', regex_replace(v('m'), r'\d', '$1'))""",
    "test and selection": r"e_if(regex_match(v('m'), r'\d'), e_set('n', regex_select(v('m'), r'=(\d+)|(to)', gi=0)))",
    "test for a field": r"""e_regex('m', r'(?P<k>\w+)=(?P<n>\d*)(?P<u>ms)?', mode='overwrite')
e_if_else(e_has('u'), e_regex('k', r'(?P<c>\w)'), e_set('c', regex_select(v('n'), r'\d*')))
e_if(e_not_has('n'), e_regex('m', r'(?P<d>\W)'))""",
    "pairs": f"e_logfmt('m')\n{MASK.format('to')}",
    "expanded JSON": f"e_json('j')\ne_drop_fields('j')\n{MASK.format('to')}",
    "selected JSON": f"e_set('to', json_select(v('j'), 'to'))\ne_drop_fields('j')\n{MASK.format('to')}",
    "dict": f"e_pack_fields('all', include='j')\n{MASK.format('m')}",
    "changed value": f"e_if(regex_match(v('m'), '7'), e_set('m', str_upper(v('m'))))\n{MASK.format('m')}",
    "branches": f"""e_switch(regex_match(v('m'), '=1'), {MASK.format("m")}, regex_match(v('m'), r'=[2-5]'),
        e_regex('m', r'=(?P<n>\\d+)'), default=e_regex('m', r'@(?P<host>.+)'))""",
    "filter on a changed value": f"""e_if(regex_match(v('m'), '7'), e_set('m', str_replace(v('m'), '7', '1')))
e_keep(op_in(v('m', default=''), '=1'))
{MASK.format("m")}""",
    "parse-regexp": r"* | where m != '' | parse-regexp m, '(\w+)=(\d*)(ms)?' as k, n, u",
    "two tests": f"e_if(e_match_all('m', '.*1.*', 'j', '.*2.*'), {MASK.format('m')})",
    "cells": f"e_csv('m', ['a', 'b'], sep=' ')\n{MASK.format('b')}",
    "SPL cells and URLs": """* | parse-csv -delim=' ' m as a, b | extend u = concat('x://', b, '?', a)
        | extend h = url_extract_host(u), p = url_extract_path(b), q = url_extract_query(m)""",
    "SPL masks": r"* | extend m = regexp_replace(m, '@', '-') | extend m = regexp_replace(m, '\d', '')",
    "SPL filter": r"* | where m like '%=1%' | parse-regexp m, '(\w+)=(\d*)' as k, n",
    "SPL functions": r"""* | extend m = regexp_replace(m, '\w+@(\w+)', '*@$1'), n = regexp_extract(m, '=(\d+)|(to)', 1)
        | where regexp_like(m, '\d') or try(regexp_extract(m, 'x', 3)) is null""",
}


def make_events(chance, odd_share):
    """Some slices repeat their texts and others do not."""
    odd = ["", "-", "é=7 to=中文@例", "a=\nb=1", "a=1\vto=x@y", "n=ms", "a=1 " * 9000]
    odd = odd[: chance.choice([4, 4, len(odd)])]
    events, choices = [], chance.choice([3, 1000])
    for _ in range(60):
        number = chance.randrange(choices)
        text = chance.choice(odd) if chance.random() < odd_share else f"took={number}ms to=u{number}@example"
        to = chance.choice([None, 7, ["a@b"]]) if chance.random() < odd_share else text
        events.append({"m": text, "j": {"to": to, "n": number}})
    return events


def as_texts(events):
    return [{"m": event["m"], "j": json.dumps(event["j"])} for event in events]


def in_columns(program, events):
    return program.run_columns(as_columns(as_texts(events)), CONTEXT)


def in_lines(program, events):
    columns = as_columns(as_texts(events))
    lines = as_one_text([text.replace("\n", " ") for text in columns["m"]])
    return program.run_columns({"m": lines, "j": as_one_text(columns["j"])}, CONTEXT)


def in_json(program, events):
    return run_json_lines(program, as_json_lines([*events, {"m": 12}, {"m": None}, {"j": None}]), CONTEXT)


def in_dicts(program, events):
    return program.run_events([*as_texts(events), {}], CONTEXT)


def compiled(name, **options):
    return compile_rules(SCRIPTS[name], file="a.spl" if SCRIPTS[name][0] == "*" else "a.dsl", **options)


@pytest.mark.parametrize("run", [in_columns, in_lines, in_json, in_dicts])
@pytest.mark.parametrize("name", SCRIPTS)
def test_columns_change_no_byte(name, run):
    chance, program, reference = random.Random(name), compiled(name), compiled(name, shortcuts=False)
    for _ in range(6):
        events = make_events(chance, 0.1)
        assert summary(run(program, events)) == summary(run(reference, events))


@pytest.fixture
def sizes(monkeypatch):
    """How many texts each successful call of PCRE2 has been given."""
    seen = []
    for kind in (ColumnSearch, ColumnGroup, ColumnReplace):

        def call(self, texts, original=kind.__call__):
            results = original(self, texts)
            seen.append(len(texts))
            return results

        monkeypatch.setattr(kind, "__call__", call)
    return seen


@pytest.mark.parametrize("run", [in_columns, in_lines, in_json])
@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_goes_on_using_its_columns(name, run, sizes):
    program, events = compiled(name), [{"m": f"n={n} to=u{n}@x", "j": {"to": f"u{n}@x"}} for n in range(1000)]
    for _ in range(2):
        run(program, events)
    for _ in range(6):
        sizes.clear()
        run(program, events)
        assert sizes


def test_a_repeated_text_is_matched_once(sizes):
    compiled("unset group").run_columns({"m": ["a=1", "b=2"] * 50}, CONTEXT)
    assert sizes == [2]


def test_a_pattern_is_matched_only_on_the_records_that_pass_the_test_before_it(sizes):
    program = compile_rules("e_keep(op_in(v('m'), '77'))\ne_regex('m', r'(?P<n>\\d)')")
    outcome = program.run_columns({"m": list(map(str, range(1000)))}, CONTEXT)
    assert sizes == [len(outcome.targets["default"])] == [19]


def test_a_pattern_is_matched_only_on_the_records_that_have_its_field(sizes):
    program = compile_rules("e_regex('m', r'(?P<a>77.*)')\ne_if(e_has('a'), e_regex('a', r'(?P<n>\\d)'))")
    program.run_columns({"m": list(map(str, range(1000)))}, CONTEXT)
    assert sizes == [1000, 19]


def test_a_pattern_that_few_records_reach_is_left_to_them(sizes):
    program = compile_rules("e_keep(ct_int(v('m')) == 7)\ne_regex('m', r'(?P<n>\\d)')")
    outcomes = [program.run_columns({"m": list(map(str, range(1000)))}, CONTEXT) for _ in range(20)]
    assert 0 < len(sizes) <= 5
    assert {summary(outcome)[0]["default"] for outcome in outcomes} == {b'{"m":"7","n":"7"}\n'}


def test_the_branch_for_records_of_another_layout_gives_its_columns_up_alone(sizes):
    program = compile_rules(f"e_json('j')\ne_drop(v('n') == '7')\n{MASK.format('m')}")
    events = [{"m": f"u{n}@x", "j": {"n": n}} for n in range(1000)]
    for _ in range(12):
        sizes.clear()
        in_columns(program, events)
    assert sizes == [1000]


def test_only_so_many_patterns_of_a_long_script_keep_a_column(sizes):
    script = "\n".join(f"e_set('m', regex_replace(v('m'), '{n}$', '{n + 1}'))" for n in range(100))
    outcome = compile_rules(script).run_columns({"m": ["0", "x"]}, CONTEXT)
    assert summary(outcome)[0]["default"] == b'{"m":"100"}\n{"m":"x"}\n'
    assert len(sizes) == 32


def test_lines_are_split_only_if_a_rule_needs_one():
    program = compile_rules("e_regex('m', r'(?P<n>\\d)')\ne_if(e_has('n'), e_drop_fields('m'))")
    for texts, is_split in [(["a1", "b2"], False), (["a1", "b"], True)]:
        program.run_columns({"m": (lines := as_one_text(texts))}, CONTEXT)
        assert ("values" in vars(lines)) == is_split

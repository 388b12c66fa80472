import csv
import json
import random

import jmespath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.errors import InvalidInput
from shardmill.rules import compile_rules
from shardmill.rules.functions.delimited import row_reader
from shardmill.rules.functions.jmes_paths import compile_path
from tests.rules.support import as_events, as_lines, delivered, failure_of, value_of

DOCUMENTS = st.recursive(
    st.none() | st.integers(0, 3) | st.just("ab"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=12,
)
STEPS = st.lists(st.sampled_from([".a", '."b"', "[0]", "[-2]", "[*]", "[1:]", "|[@,a]", ".{a:b}"]), max_size=5)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(DOCUMENTS, st.sampled_from(["a", "[0]", "@"]), STEPS)
def test_a_compiled_path_selects_what_jmespath_selects(document, start, steps):
    path = start + "".join(steps)
    assert compile_path(path)(document) == jmespath.search(path, document)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ('json_parse(v("absent"), default=1)', "1"),
        ('json_parse("null", default=1)', None),
        ('json_parse({"a": 1})', '{"a": 1}'),
        ('json_select(v("d"), "no", default=1)', "false"),
        ('json_select(v("d"), "empty", default=1)', ""),
        ('json_select(v("d"), "nothing", default=1)', "1"),
        ('json_select(v("d"), "absent", default=1, restrict=True)', "1"),
        ('json_select(v("absent"), "length(@)", default=1)', "1"),
        ('json_select(v("d"), v("path"))', '["empty", "no", "nothing"]'),
        ('lst_insert((1, 2), 9, "z")', '[1, 2, "z"]'),
        ('lst_delete_at("[1, 2]", "-1")', "[1]"),
        ('lst_get(str_partition("a=b", "="), 2)', "b"),
        ('dct_update({"a": 1}, \'{"a": 2}\')', '{"a": 2}'),
        ('dct_get(v("d"), "absent")', None),
        ("dct_make()", "{}"),
        ("mat_log(MATH_E)", "1.0"),
    ],
)
def test_containers_are_taken_as_values_or_json_text(call, expected):
    event = {"d": '{"no": false, "empty": "", "nothing": null}', "path": "sort(keys(@))"}
    assert value_of(call, event) == expected


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ('lst_get(v("l"), 2)', "a list of 2 has no position 2"),
        ('dct_keys(v("l"))', "expected a dictionary"),
        ('lst_reverse(v("absent"))', "is a field missing?"),
        ('json_parse(v("absent"), restrict=True)', "is a field missing?"),
        ('json_select(v("l"), "keys(@)")', "keys() takes object, not array"),
        ('mat_sqrt(lst_get(v("l"), 1))', "no result for -2"),
    ],
)
def test_a_wrong_value_fails_the_event_with_its_cause(call, cause):
    assert cause in failure_of(f'e_set("a", {call})', {"l": "[1, -2]"}).reason


@pytest.mark.parametrize("call", ['dct_make("a", v("a"), "b")', 'json_select(v("a"), "a[")', 'dct_get("{", v("a"))'])
def test_a_call_that_can_never_work_is_refused(call):
    with pytest.raises(InvalidInput):
        compile_rules(f'e_set("a", {call})')


def test_xml_is_read_as_people_save_it():
    text = '\ufeff\n<?xml version="1.0" encoding="GBK"?>\r\n<!DOCTYPE a SYSTEM "a.dtd">'
    text += '<a k="1">港 &amp;<b/><c><![CDATA[<]]></c></a>'
    expected = {"a": {"@k": "1", "b": None, "c": "<", "#text": "港 &"}}
    assert json.loads(value_of('xml_to_json(v("x"))', {"x": text})) == expected


@pytest.mark.parametrize(("sep", "quote", "lstrip"), [(",", '"', True), (" ", "", True), ("\t", '"', False)])
def test_a_row_is_cut_as_the_csv_module_cuts_it(sep, quote, lstrip):
    chance, read = random.Random(1), row_reader(sep, quote, lstrip)
    dialect = {"delimiter": sep, "quotechar": quote or None, "skipinitialspace": lstrip}
    for _ in range(1000):
        text = "".join(chance.choices('aa,, \t"\\', k=chance.randrange(6)))
        assert read(text) == next(csv.reader([text], **dialect, quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE))


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ('fmt="{parent_list[1]}:{current}"', {"car:make": "vw", "car:tyres_0": "17"}),
        ('fmt="{parent_rlist[2]}:{current}"', {"j:tyres_0": "17"}),
        ('fmt_array="{parent_list[3]}{index}"', {"id": "7", "make": "vw"}),
    ],
)
def test_a_template_skips_a_key_that_lacks_the_parent_which_it_names(options, fields):
    program = compile_rules(f'e_json("j", {options})\ne_drop_fields("j")\ne_set("seen", 1)')
    events = [{"j": '{"id": 7, "car": {"make": "vw", "tyres": [17]}}'}] * 300
    for enter in (as_events, as_lines, as_events):
        assert delivered(*enter(program, events)) == {"default": [fields | {"seen": "1"}] * 300}

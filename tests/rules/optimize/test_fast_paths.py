"""Every fast path gives the bytes that the plain functions give on dicts, field order included."""

import json
import re

import msgspec
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from shardmill.core.events import encode_lines
from shardmill.rules import Context, compile_rules
from shardmill.rules.functions.caching import Remembered
from shardmill.rules.runtime.patterns import compile_pattern, literal_of
from shardmill.rules.runtime.values import MODES
from tests.rules.support import CONTEXT, as_columns, as_json_lines, as_one_text, delivered, run_json_lines


def seeded(examples):
    return settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


def call(template, *arguments):
    return st.builds(template.format, *arguments)


NAMES = st.sampled_from(["a", "b", "c", "ab", "__time__"])
ODD_NAMES = st.sampled_from(["a", "b", "c", "ab", "__time__", 'q"', "class"])
NAME, MODE = ODD_NAMES.map(repr), st.sampled_from(MODES).map(repr)
TEXTS = st.sampled_from(["", "1", "x", "x 1", "b=1 c=x", "a=2", "1,,x", "é 2", '{"a": 1}', "x\ny"])
PATTERN = st.sampled_from(["x", "1", "", r"\d", r"^(?P<a>\w) (?P<c>\d*)", r"(?P<b>x)?(\d)", r"(?P<ab>\S+)$"]).map(repr)
NAME_PATTERN = st.one_of(NAME, st.sampled_from(["a.*", "[bc]"]).map(repr))
VALUE = st.one_of(
    TEXTS.map(repr),
    call("v({})", NAME),
    call("v({}, {}, default=0)", NAME, NAME),
    call("ct_int(v({}))", NAME),
    call("json_select(v({}), 'a')", NAME),
    call("regex_replace(v({}), {}, '-')", NAME, PATTERN),
    call("regex_select(v({}), {})", NAME, PATTERN),
    call("op_slice(v({}), 1, 3)", NAME),
    call("str_format('{{}}/{{}}', v({}), op_sum(v({}, default=1), 0.5))", NAME, NAME),
    call("str_join('-', v({}), 2, v({}))", NAME, NAME),
    call("dct_get(v({}), 'a')", NAME),
    call("op_add('<', v({}), '>')", NAME),
    st.just("None"),
)
CONDITION = st.one_of(
    VALUE,
    call("{} == {}", VALUE, VALUE),
    call("e_has({})", NAME),
    call("regex_match({}, {})", VALUE, PATTERN),
    call("e_match({}, {})", NAME, PATTERN),
    call("e_match_any({}, {}, {}, {}, full=False)", NAME, PATTERN, NAME, PATTERN),
)
SIMPLE = st.one_of(
    call("e_set({}, {}, {}, {}, mode={})", NAME, VALUE, NAME, VALUE, MODE),
    call("e_set({}, {})", NAME, VALUE),
    call("e_drop_fields({})", NAME_PATTERN),
    call("e_keep_fields({}, {})", NAME_PATTERN, NAME_PATTERN),
    call("e_rename({}, {})", NAME_PATTERN, NAME),
    call("e_regex({}, {}, mode={})", NAME, PATTERN, MODE),
    call("e_regex({}, {}, [{}, {}], mode={})", NAME, PATTERN, NAME, NAME, MODE),
    call("e_csv({}, [{}, {}], restrict={}, mode={})", NAME, NAME, NAME, st.booleans(), MODE),
    call("e_regex({}, {}, {}, mode={})", NAME, PATTERN, NAME, MODE),
    call("e_dict_map({{'x': 'y', '1': ''}}, {}, {}, mode={})", NAME, NAME, MODE),
    call("e_table_map([{{'a': 'x', 'b': '*', 'c': '2'}}], ['a', 'b'], 'c', mode={})", MODE),
    call("e_search_dict_map({{'a > 0': '', '*': 'z', 'b == x or c: 1': 'y', 'x': None}}, {}, mode={})", NAME, MODE),
    call("e_search_table_map([{{'q': 'a: 1', 'c': '2'}}, {{'q': 'b: x', 'c': ''}}], 'q', 'c', mode={})", MODE),
    call("e_kv({}, mode={})", NAME, MODE),
    call("e_drop({})", CONDITION),
    call("e_coutput('copy', topic={})", VALUE),
    st.sampled_from(["e_output('out')", "e_split('a')", "e_pack_fields('c')", "e_set(v('b'), 1)", "e_json('a')"]),
)
STATEMENT = st.recursive(
    SIMPLE,
    lambda inner: st.one_of(
        call("e_if({}, {})", CONDITION, inner),
        call("e_switch({}, {}, {}, {}, default={})", CONDITION, inner, CONDITION, inner, inner),
        call("e_compose({}, {})", inner, inner),
    ),
    max_leaves=4,
)
SCRIPT = st.lists(STATEMENT, min_size=1, max_size=4).map("\n".join)
JSON_EVENTS = st.lists(
    st.dictionaries(NAMES, st.one_of(TEXTS, TEXTS, st.sampled_from([None, 1, 2.5, True, [1], {"a": "é"}]))),
    min_size=1,
    max_size=4,
)
TABLES = st.lists(ODD_NAMES, min_size=1, unique=True).flatmap(
    lambda names: st.lists(st.tuples(*[TEXTS] * len(names)), min_size=1, max_size=4).map(
        lambda rows: [dict(zip(names, row, strict=True)) for row in rows]
    )
)


def summary(outcome):
    failures = [(failure.index, failure.line) for failure in outcome.failures]
    warnings = {kind: found.count for kind, found in outcome.warnings.items()}
    written = {name: encode_lines(events) for name, events in outcome.targets.items()}
    return written, outcome.records, outcome.dropped, failures, outcome.misses, warnings


def reference(script, events):
    return summary(compile_rules(script, shortcuts=False).run_events([dict(event) for event in events], CONTEXT))


def reference_for_lines(script, data):
    """A slice of JSON Lines is decoded with one order of keys, and the rules start from that."""
    decoded = compile_rules(script).decode_json_lines(data, only_to_run=False)
    events = decoded if isinstance(decoded, list) else decoded.as_events()
    assert list(map(json.loads, encode_lines(events).splitlines())) == list(map(json.loads, data.splitlines()))
    return reference(script, events)


@seeded(400)
@given(SCRIPT, TABLES)
def test_fields_in_locals_behave_as_a_dict(script, events):
    program, expected = compile_rules(script), reference(script, events)
    assert summary(program.run_columns(as_columns(events), CONTEXT)) == expected
    assert summary(program.run_events(events, CONTEXT)) == expected


@seeded(400)
@given(SCRIPT, JSON_EVENTS, JSON_EVENTS)
def test_json_structs_behave_as_dicts_and_earlier_slices_change_no_byte(script, earlier, events):
    data = as_json_lines(events)
    fresh, used = compile_rules(script), compile_rules(script)
    run_json_lines(used, as_json_lines(earlier), CONTEXT)
    first, second = run_json_lines(fresh, data, CONTEXT), run_json_lines(used, data, CONTEXT)
    assert summary(first) == reference_for_lines(script, data)
    assert summary(second) == summary(first)


PAIR = call(
    "{}{}={}",
    st.sampled_from([" ", " ", " ", ":0 ", ", ", " some words ", "%"]),
    st.sampled_from(["a", "b", "c.d", "_e", "m", "c", "ab", "__time__"]),
    st.sampled_from(["1", "x-y", '"p q"', '"k=v"', r'"p\q"']),
)
LINE = st.lists(PAIR, min_size=1, max_size=3).map("".join)
EDIT = st.tuples(st.integers(0, 24), st.integers(0, 2), st.sampled_from(["", *' ="\\a9_:%é\t\n中', "z=1", "a=1"]))


@seeded(400)
@given(
    st.lists(LINE, min_size=1, max_size=3),
    st.lists(EDIT, min_size=8, max_size=20),
    MODE,
    st.booleans(),
    st.lists(st.one_of(st.just("e_drop_fields('m')"), STATEMENT), max_size=2),
)
def test_learned_layouts_find_the_pairs_that_a_scan_finds(lines, edits, mode, escape, after):
    script = "\n".join([f"e_kv('m', mode={mode}, escape={escape})", *after])
    lines = [line.lstrip() for line in lines]
    program = compile_rules(script)
    program.run_columns({"m": lines * 5}, CONTEXT)
    lines += [line[:at] + text + line[at + cut :] for line in lines for at, cut, text in edits]
    outcome = program.run_columns({"m": lines}, CONTEXT)
    assert summary(outcome) == reference(script, [{"m": line} for line in lines])
    plain = [line for line in lines if "\n" not in line]
    outcome = program.run_columns({"m": as_one_text(plain)}, CONTEXT)
    assert summary(outcome) == reference(script, [{"m": line} for line in plain])


ATOM = st.sampled_from(["a", "b", "A", " ", ".", r"\S", r"\s", r"\w", r"\d", "[^a]", "[ab]", r"[^\W\d]", r"\n"])
REPEAT = st.sampled_from(["", "", "*", "+", "?", "*?", "+?", "{1,2}", "{0}"])
REGEX = st.recursive(
    st.one_of(call("{}{}", ATOM, REPEAT), call("{}{}", ATOM, REPEAT), st.sampled_from(["^", "$", r"\b"])),
    lambda inner: st.one_of(
        st.lists(inner, min_size=2, max_size=4).map("".join),
        call("({}){}", inner, REPEAT),
        call("(?:{}|{}){}", inner, inner, REPEAT),
        call("({}{})", st.sampled_from(["?=", "?!", "?>", "?i:", ""]), inner),
    ),
    max_leaves=6,
)


@seeded(300)
@given(PATTERN, MODE, SCRIPT, st.lists(TEXTS.filter(lambda text: "\n" not in text), min_size=1, max_size=4))
def test_lines_that_are_kept_as_one_text_behave_as_a_dict(pattern, mode, rest, lines):
    script = f"e_regex('a', {pattern}, mode={mode})\n{rest}"
    outcome = compile_rules(script).run_columns({"a": as_one_text(lines), "b": lines[::-1]}, CONTEXT)
    assert summary(outcome) == reference(script, [{"a": a, "b": b} for a, b in zip(lines, lines[::-1], strict=True)])


@seeded(200)
@given(REGEX, st.sampled_from(["", "é", r"<\g<0>>"]), st.integers(-1, 2), st.lists(st.text("abA 1\né", max_size=7)))
def test_a_constant_replacement_gives_what_the_plain_function_gives(pattern, replace, count, texts):
    script = f"e_set('b', regex_replace(v('a'), {pattern!r}, {replace!r}, {count}))"
    events = [{}, *({"a": text} for text in texts)]
    expected = reference(script, events)
    assert summary(compile_rules(script).run_events(events, CONTEXT)) == expected
    assert summary(run_json_lines(compile_rules(script), as_json_lines(events[::-1]), CONTEXT)) == reference_for_lines(
        script, as_json_lines(events[::-1])
    )


@seeded(300)
@given(st.text("a.\\d- #(", max_size=5))
def test_a_pattern_taken_for_a_literal_matches_just_that_text(pattern):
    if (literal := literal_of(pattern)) is not None:
        assert re.fullmatch(pattern, literal)
        assert not any(re.fullmatch(pattern, literal[:at] + "7" + literal[at + 1 :]) for at in range(len(literal)))


DOCUMENT = st.recursive(
    st.sampled_from(["1", "1.10", "1e999", "9" * 30, "null", "false", '""', '"é"', r'"\ud83d\ude00"', r'"{\"a\": 1}"']),
    lambda inner: st.one_of(
        call("[{}]", inner),
        call('{{"a": {}}}', inner),
        call('{{"{}": {}, "{}": {}}}', st.sampled_from("ab"), inner, st.sampled_from(["a", "b", r"\u0061"]), inner),
    ),
    max_leaves=4,
)


@seeded(200)
@given(
    st.sampled_from(["a", "b", "a.a", "b.a.a", "a[0]", "[0].a", "@"]),
    st.booleans(),
    DOCUMENT,
    st.lists(EDIT, max_size=6),
)
def test_selecting_straight_from_a_field_equals_parsing_it_all(path, restrict, document, edits):
    script = f"""e_set('found', json_select(v('j'), {path!r}, 'nothing', {restrict}), 'b', json_select(v('j'), 'b.a'))
e_json('j', jmes={path!r}, output='written')"""
    program = compile_rules(script)
    texts = [document, *(document[:at] + text + document[at + cut :] for at, cut, text in edits)]
    events = [{}, *({"j": text} for text in texts)]
    expected = reference(script, events)
    assert summary(program.run_events(events, CONTEXT)) == expected
    line = f'{{"j": {document}}}'.encode()
    assert summary(run_json_lines(program, line, CONTEXT)) == reference_for_lines(script, line)


def test_a_selected_value_that_is_nested_too_deeply_fails_the_event():
    events = [{"j": f'{{"a": {"[" * 200}{"]" * 200}}}'}]
    [failure] = compile_rules("e_set('x', json_select(v('j'), 'a'))").run_events(events, CONTEXT).failures
    assert "nested deeper" in failure.reason


EXPANSION = st.sampled_from(
    ["", "fmt='full'", "fmt='parent'", "depth=1", "depth=2, fmt='root'", "expand_array=False", "exclude_node='b'"]
)


@seeded(400)
@given(EXPANSION, MODE, st.lists(DOCUMENT, min_size=1, max_size=4), st.lists(DOCUMENT, max_size=4), SIMPLE)
def test_a_learned_json_layout_gives_what_a_full_expansion_gives(options, mode, taught, others, after):
    script = f"e_json('j', mode={mode}, {options})\n{after}"
    program = compile_rules(script)
    program.run_columns({"j": taught}, CONTEXT)
    events = [{"j": text, "a": "old" * (place % 2)} for place, text in enumerate([*taught, *others, "{", "{}"])]
    assert summary(program.run_columns(as_columns(events), CONTEXT)) == reference(script, events)
    data = "".join(f'{{"j": {text}}}\n' for text in taught + others).encode() + b"{}\n"
    assert summary(run_json_lines(program, data, CONTEXT)) == reference_for_lines(script, data)


TAKING_APART = st.sampled_from(
    [
        "e_json('a')",
        "e_json('a', depth=1, prefix='p', mode='overwrite')",
        "e_json('a', jmes='a', output='c')",
        "e_json('a', jmes='b.a', output='b')",
        "e_set('c', json_select(v('a'), 'a', 'none'))",
        "e_set('b', json_select(v('a'), 'b[0]', restrict=True))",
        "e_set('c', dct_get(v('a'), 'a'))",
        "e_drop_fields('a')",
    ]
)


@seeded(400)
@given(
    st.lists(st.one_of(TAKING_APART, TAKING_APART, STATEMENT), min_size=1, max_size=4), st.lists(DOCUMENT, max_size=3)
)
def test_json_that_is_decoded_with_its_record_behaves_as_text(statements, values):
    script = "\n".join(statements)
    lines = [f'{{"a": {{"a": {value}, "b": null}}, "b": "x"}}\n'.encode() for value in ["1.50", *values]] + [b"{}\n"]
    program, expected = compile_rules(script), reference_for_lines(script, b"".join(lines))
    outcomes = [run_json_lines(program, b"".join(lines), CONTEXT) for _ in range(3)]
    assert [summary(outcome) for outcome in outcomes] == [expected] * 3


def test_a_field_is_decoded_with_its_record_until_it_turns_out_to_be_needed_whole():
    select, data = "e_set('n', json_select(v('j'), 'n'))\n", b'{"j": {"n": 1}}\n' * 500
    for rest, is_nested in [("e_drop_fields('j')", True), ("", False)]:
        program = compile_rules(select + rest)
        assert delivered(run_json_lines(program, data, CONTEXT))["default"][0]["n"] == "1"
        assert bool(program.decode_json_lines(data).lines) == is_nested


def test_expanded_json_stays_in_structs_and_in_its_order_once_its_layout_is_known():
    program = compile_rules('e_json("j")\ne_drop_fields("j")')
    data = b'{"j": {"z": 1, "in": {"y": 1.50}, "list": [true]}}\n{"j": {"z": "x", "new": null, "in": {"y": 2}}}\n'
    first, second = (run_json_lines(program, data, CONTEXT).targets["default"] for _ in range(2))
    assert all(isinstance(event, msgspec.Struct) for event in second)
    assert encode_lines(first) == encode_lines(second) == b'{"z":"1","y":"1.50","list_0":"true"}\n{"z":"x","y":"2"}\n'


def test_a_remembered_result_does_not_outlive_the_clock_that_it_depends_on():
    program = compile_rules('e_set("year", dt_prop(v("t"), "year"))')
    for clock, year in [(1_700_000_000, "2023"), (1_800_000_000, "2026")]:
        outcome = program.run_columns({"t": ["Nov 14 10:00:00"] * 2}, Context(clock, "batch"))
        assert [event["year"] for event in delivered(outcome)["default"]] == [year, year]


def test_results_stay_right_when_remembering_is_given_up():
    program = compile_rules('e_set("n", op_sum(v("n"), 1))')
    for start in range(0, 30_000, 5000):
        outcome = program.run_columns({"n": list(map(str, range(start, start + 5000)))}, CONTEXT)
        assert [int(event["n"]) for event in delivered(outcome)["default"]] == list(range(start + 1, start + 5001))


@seeded(200)
@given(st.lists(st.sampled_from([r"\1", r"\2", r"\g<n>", r"\g<0>", r"\n", "0", "{", "'", r"\\"]), max_size=4), TABLES)
def test_a_compiled_replacement_fills_in_the_same_groups(pieces, events):
    script = f"e_if(v('a'), e_set('b', regex_replace(v('a'), r'(x)?(?P<n>\\d)', {''.join(pieces)!r})))"
    assume(not re.search(r"\\[12]0", "".join(pieces)))
    assert summary(compile_rules(script).run_columns(as_columns(events), CONTEXT)) == reference(script, events)


KEY = st.sampled_from(["a", "A", "b", "", "*", "é" * 2000])


@seeded(100)
@given(st.lists(KEY, min_size=1, max_size=4), st.lists(KEY, min_size=2), MODE, st.sampled_from([None, "?"]))
def test_remembered_rows_are_those_that_a_look_up_finds(keys, texts, mode, missing):
    table = [{"k": key, "n": str(number or "")} for number, key in enumerate(keys)]
    script = f"e_table_map({table!r}, 'k', ['n'], {missing!r}, {mode})"
    events = [{"k": text, "n": "old" * (place % 2)} for place, text in enumerate(texts)]
    assert summary(compile_rules(script).run_columns(as_columns(events), CONTEXT)) == reference(script, events)


def test_only_so_many_short_texts_are_remembered():
    remembered = Remembered(len, 2)
    assert [remembered[text] for text in ("x" * 2000, "a", "bb", "ccc")] == [2000, 1, 2, 3]
    assert list(remembered) == ["a", "bb"]


def test_json_lines_with_a_few_extra_keys_stay_structs():
    outcome = run_json_lines(compile_rules('e_rename("a", "b")'), b'{"a":1}\n{"a":2,"x":3}\n{"y":4}\n', CONTEXT)
    assert all(isinstance(event, msgspec.Struct) for event in outcome.targets["default"])


def test_layouts_are_learned_for_lines_of_several_kinds_and_after_other_steps():
    lines = ['10:00 INFO at=1:2 say="hi there" n=1', "10:01 WARN at=3:4 say=bye m=2", "[x] only=1, other=2 end"] * 5
    program = compile_rules("e_drop(v('text') == 'x')\ne_kv('text')\ne_drop_fields('text')")
    first, second = (program.run_columns({"text": lines}, CONTEXT).targets["default"] for _ in range(2))
    assert not any(isinstance(event, dict) for event in second)
    kinds = [{"at": "1", "say": "hi there", "n": "1"}, {"at": "3", "say": "bye", "m": "2"}, {"only": "1", "other": "2"}]
    assert encode_lines(first) == encode_lines(second) == encode_lines(kinds * 5)


def test_the_other_spelling_of_named_groups_does_not_need_the_slower_library():
    pattern = compile_pattern(r"(?<=a)(?<n>b)[(?<x>]\(?<y>")
    assert pattern == re.compile(r"(?<=a)(?P<n>b)[(?<x>]\(?<y>")

"""A number keeps its digits through every function that only moves it."""

import json
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.rules import compile_rules
from shardmill.rules.runtime.values import parse_json, stored, to_compact_json, to_json, to_text
from tests.rules.support import ENTRY_POINTS, delivered, run, value_of

KEY = "a secret of at least thirty-two bytes"


@pytest.mark.parametrize("number", ["12345678901234567.89", "1.10", "1E3", "1e999", "0.1"])
@pytest.mark.parametrize(
    ("script", "result"),
    [
        ('e_split("j", jmes="l", output="x")', "N"),
        ('e_split("j", jmes="[o]", output="x")', '{"n": N}'),
        ('e_json("j", depth=1)\ne_split("l", output="x")', "N"),
        ('e_json("j", depth=1)\ne_rename("o", "x")', '{"n": N}'),
        ('e_json("j", expand_array=False)\ne_rename("l", "x")', "[N]"),
        ('e_json("j", jmes="o", output="x")', '{"n": N}'),
        ('e_json("j", jmes="o.n", output="x")', "N"),
        ('e_set("x", json_select(v("j"), "o.n"))', "N"),
        ('e_set("x", json_select(v("j"), "max(l)"))', "N"),
        ('e_set("x", json_select(v("j"), "to_string(o)"))', '{"n":N}'),
        ('e_set("x", json_parse(v("j")))', '{"o": {"n": N}, "l": [N]}'),
        ('e_set("x", dct_get(v("j"), "o"))', '{"n": N}'),
        ('e_set("x", dct_update(dct_delete(v("j"), "o"), {"f": 1e16, 2: None}))', '{"l": [N], "f": 1e+16, "2": null}'),
        ('e_set("x", lst_append(dct_get(v("j"), "l"), b"b"))', '[N, "b"]'),
        ('e_set("x", str_format("{} EUR", json_select(v("j"), "o.n")))', "N EUR"),
        ('e_set("x", ct_str(json_select(v("j"), "l[0]")))', "N"),
        ('e_set("k", "n")\ne_dict_map(dct_get(v("j"), "o"), "k", "x")', "N"),
        (f'e_set("x", jwt_decoding(jwt_encoding(dct_get(v("j"), "o"), "{KEY}"), "{KEY}"))', '{"n": N}'),
    ],
)
def test_a_number_keeps_its_digits(script, result, number):
    document = '{"o":{"n":N},"l":[N]}'.replace("N", number)
    for program in (compile_rules(script), compile_rules(script, shortcuts=False)):
        for enter in ENTRY_POINTS:
            [outcome] = enter(program, [{"j": document}])
            assert delivered(outcome)["default"][0]["x"] == result.replace("N", number)


def test_a_number_that_keeps_its_digits_still_computes():
    assert value_of('op_mul(json_select(v("j"), "n"), 2)', {"j": '{"n": 1.50}'}) == "3.0"


def test_a_parameter_keeps_its_digits():
    assert run('res_local_update({"version": "1.10"})\ne_set("v", res_local("version"))', [{}]) == [{"v": "1.10"}]


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=6,
    )
)
def test_the_rest_of_a_document_is_written_as_python_writes_it(value):
    document = parse_json(f'{{"n": 1.10, "rest": {json.dumps(value)}}}')
    assert to_json(document) == f'{{"n": 1.10, "rest": {json.dumps(value, ensure_ascii=False)}}}'
    assert to_compact_json(document) == f'{{"n":1.10,"rest":{json.dumps(value, separators=(",", ":"))}}}'


@pytest.mark.parametrize(
    "value",
    [
        1e16,
        1e-5,
        float("nan"),
        float("-inf"),
        b"ab",
        datetime(2024, 5, 6),
        {1},
        (1, "é"),
        {1: 2, None: 3},
        "\x7f\ud800",
    ],
)
def test_values_that_msgspec_would_spell_differently_are_written_as_python_writes_them(value):
    assert to_json([value]) == json.dumps([value], ensure_ascii=False, default=to_text)
    assert to_compact_json([value]) == json.dumps([value], separators=(",", ":"), default=to_text)


@settings(max_examples=500)
@given(st.floats() | st.builds(lambda whole, shift: whole / 2**shift, st.integers(-(2**54), 2**54), st.integers(0, 70)))
def test_a_computed_float_is_stored_as_python_writes_it(number):
    assert stored(number) == repr(number)

"""The fast paths for JSON give the bytes that the plain functions give, in SPL as in the DSL."""

import random

import msgspec
import pytest

from shardmill.core.events import encode_lines, parse_event
from shardmill.rules import compile_rules
from shardmill.rules.runtime import limits
from tests.rules.support import CONTEXT, delivered, run_json_lines

SCALARS = [
    '"x"',
    '""',
    '"é"',
    r'"\u00e9\"\/"',
    "1",
    "0",
    "-0",
    "1.10",
    "-0.0",
    "1e999",
    "9" * 30,
    "true",
    "false",
    "null",
]
SEPARATORS = [","] * 9 + [",\n"]
ODD = [r'"\ud800"', "NaN", "oops"]
BEYOND_LIMITS = ["9" * 5000, "[" * 150 + "]" * 150]
SCRIPTS = [
    "* | parse-json j",
    "* | parse-json -mode='preserve' -prefix='_' j | project-away j",
    "* | extend b = 1 | parse-json j | project-away j | where a != 'x'",
    "* | parse-json j | pack-fields as packed",
    "* | extend x = json_extract_scalar(j, '$.a'), y = json_extract_scalar(j, '$.b[0]') | project-away j",
    "* | where json_extract_scalar(j, '$.a.b') is null | extend x = json_extract_scalar(j, '$.b.a')",
    "e_set('x', json_select(v('j', default='{\"a\": 2}'), 'a', 3))\ne_drop_fields('j')",
    "e_json('j', depth=1)\ne_drop_fields('j')",
    "e_json('j', fmt='full', mode='overwrite')\ne_drop_fields('j')",
    "e_set('x', json_select(v('j'), 'a'), 'y', op_sum(json_select(v('j'), 'b', 0), 1))\ne_drop_fields('j')",
    "e_merge_json('j', drop_parsed=True)",
    "e_merge_json('j')\ne_drop(v('a') == 'x')\ne_set('n', v('b'))",
    "e_set('a', 'x', 'b', '', 'c', 1)\ne_merge_json('j', drop_parsed=True)",
    "e_set('a', 'x', 'b', '')\ne_merge_json('j', mode='add')",
    "e_set('_a', 'x')\ne_merge_json('j', prefix='_', mode='overwrite', drop_parsed=True)",
    "e_if(op_len(v('j')) > 9, e_merge_json('j', drop_parsed=True))\ne_if(v('b'), e_output('b'))\ne_set('c', v('a'))",
    "e_switch(op_len(v('j')) > 20, e_json('j'), v('j'), e_json('j', depth=1))\ne_drop_fields('j')",
    "* | merge-json j | where a is null",
    "e_split('j')",
    "e_set('k', 'x')\ne_split('j', output='k')\ne_json('k')\ne_drop_fields('j', 'k')\ne_set('n', ct_int(v('a')))",
    "e_if(v('j') != '1', e_split('j', jmes='a', output='p'))\ne_if(v('p') == 'x', e_coutput('x'))\ne_set('j', v('p'))",
    "e_json('j', depth=1)\ne_split('a')\ne_drop(v('a') == 'x')\ne_if(v('a'), e_set('b', 1, 'c', 2))\ne_set('d', 3)",
]


def document(chance, odd, depth=0):
    if depth and chance.random() < 0.4 + depth / 4:
        return chance.choice(odd if chance.random() < 0.03 else SCALARS)
    if chance.random() < 0.3:
        return f"[{', '.join(document(chance, odd, depth + 1) for _ in range(chance.randrange(3)))}]"
    keys = chance.choices(["a", "a", "b", "b", "c", "j", "_time__", "__time__"], k=chance.randrange(4))
    members = (f'"{key}": {document(chance, odd, depth + 1)}' for key in keys)
    return f"{{{chance.choice(SEPARATORS).join(members)}}}"


def summary(outcome):
    written = {name: encode_lines(events) for name, events in outcome.targets.items()}
    return written, outcome.dropped, outcome.failures, outcome.misses, outcome.warnings


@pytest.mark.parametrize("script", SCRIPTS)
def test_json_as_text_and_within_its_record_gives_what_the_plain_functions_give(script, rounds=12):
    chance, file = random.Random(script), "rules.spl" if script[0] == "*" else "rules.dsl"
    # `json_select` passes over the values that it does not select, so it holds only the selected one to the limits.
    odd = ODD if "json_select" in script else ODD + BEYOND_LIMITS
    for _ in range(rounds):
        program, plain = compile_rules(script, file=file), compile_rules(script, file=file, shortcuts=False)
        texts = [document(chance, odd) for _ in range(3)]
        for _ in range(3):
            texts = [*chance.sample(texts, len(texts)), document(chance, odd), chance.choice(SCALARS)]
            expected = summary(plain.run_columns({"j": texts}, CONTEXT))
            assert summary(program.run_columns({"j": texts}, CONTEXT)) == expected
            data = "".join(f'{{"j": {text}}}'.replace("\n", "") + "\n" for text in texts).encode() + b"{}\n"
            if outcome := run_json_lines(program, data, CONTEXT):
                assert summary(outcome) == summary(plain.run_events(list(map(parse_event, data.splitlines())), CONTEXT))


@pytest.mark.parametrize(("limit", "value"), [("MAX_PIECES", 5), ("MAX_PIECES_LENGTH", 300)])
def test_a_split_in_structs_meets_the_same_limits(limit, value, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    columns = {"j": [",".join(["\1" * length] * count) for count in range(1, 12) for length in range(1, 9)]}
    script = "e_set('other', 'a value')\ne_split('j')"
    fast, plain = (compile_rules(script, shortcuts=each).run_columns(columns, CONTEXT) for each in (True, False))
    assert summary(fast) == summary(plain)
    assert fast.failures
    assert isinstance(fast.targets["default"][0], msgspec.Struct)


def test_parse_json_stays_in_structs_once_its_layout_is_known():
    program = compile_rules("* | parse-json j | project-away j", file="rules.spl")
    data = b'{"j": {"z": "", "n": -0, "in": {"y": 1.50}}}\n{"j": {"n": null, "z": "x"}}\n'
    first, second = (run_json_lines(program, data, CONTEXT).targets["default"] for _ in range(2))
    assert all(isinstance(event, msgspec.Struct) for event in second)
    assert encode_lines(first) == encode_lines(second) == b'{"z":"","n":"-0","in":"{\\"y\\":1.50}"}\n{"z":"x"}\n'


def test_members_that_are_merged_under_a_condition_stay_in_structs_and_keep_their_spelling():
    program = compile_rules("e_if(v('j') != 'text', e_merge_json('j', drop_parsed=True))\ne_set('z', 1)")
    columns = {"j": [r'{"n": 1.50, "s": "\/"}', "text", '{"s": null, "n": [1, 2]}']}
    first, second = (program.run_columns(columns, CONTEXT).targets["default"] for _ in range(2))
    assert all(isinstance(event, msgspec.Struct) for event in second)
    lines = [rb'{"n":1.50,"s":"\/","z":"1"}', b'{"j":"text","z":"1"}', b'{"n":[1, 2],"s":null,"z":"1"}']
    assert encode_lines(first).splitlines() == encode_lines(second).splitlines() == lines


@pytest.mark.parametrize(
    ("file", "script"),
    [
        ("rules.dsl", "e_set('n', json_select(v('j'), 'n'))\ne_drop_fields('j')"),
        ("rules.spl", "* | extend n = json_extract_scalar(j, '$.n') | project-away j"),
    ],
)
def test_a_selected_float_keeps_its_digits_and_its_field_stays_decoded_with_the_record(file, script):
    program, data = compile_rules(script, file=file), b'{"j": {"n": 1.50}}\n' * 500
    assert delivered(run_json_lines(program, data, CONTEXT))["default"][0] == {"n": "1.50"}
    assert program.decode_json_lines(data).lines

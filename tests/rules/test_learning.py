"""What a program learns from earlier slices changes no event, and costs no more than it saves."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.events import encode_lines, parse_event
from shardmill.rules import compile_rules
from shardmill.rules.spl import json_text
from tests.rules.support import CONTEXT, as_json_lines, delivered, run_json_lines

KEYS = ["a", "b", "c", "id", "__time__"]
SCRIPTS = [
    "e_kv('m')\ne_json('j')\ne_set('n', str_upper(v('a', default='')))\ne_drop_fields('m', 'j')",
    "e_json('j', fmt='full', mode='overwrite')\ne_coutput('copy')\ne_kv('m', mode='add')\ne_if(v('b'), e_output('b'))",
    "e_if(e_has('a'), e_kv('m', mode='overwrite'))\ne_json('j', depth=1)\ne_split('c')\ne_rename('a', 'b')",
    "e_json('j', jmes='a.b', output='c')\ne_set('n', json_select(v('j'), 'c[0]'))\ne_kv('m')\ne_keep_fields('[a-n]')",
    "* | parse-kv m, ' ', '=' | extend n = json_extract_scalar(j, '$.a.b') | where a is not null | project-away m",
    ".let s = * | parse-kv -greedy m, ' ', '=';\n.let x = $s | parse-json j;\n$x;\n.let y = $s | project a, b;\n$y;",
]


def varied_events(chance, count):
    def seldom(odd, usual):
        return chance.choice(odd) if chance.random() < 0.1 else usual

    def leaf():
        return seldom([None, "", 1.5, True, 'q"é', [], {"b": 2}], chance.choice([1, "x"]))

    def event():
        document = {"a": seldom([None, 3], {"b": leaf()}), "c": [leaf(), leaf()], seldom(KEYS, "id"): leaf()}
        pairs = (f"{key}={seldom(['', json.dumps('p=1 q'), 'é'], '7')}" for key in ("b", chance.choice(KEYS)))
        return {"m": seldom(["junk"], " ".join(pairs)), "j": seldom([json.dumps(document), "{"], document)}

    return [event() | seldom([{"a": "1"}, {"b": None}], {}) for _ in range(count)]


def summary(outcome):
    return delivered(outcome), outcome.dropped, outcome.failures, outcome.misses


def sizes(outcome):
    return [len(encode_lines([event])) for events in outcome.targets.values() for event in events]


@pytest.mark.parametrize("on_miss", ["warn", "fail"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_later_slices_give_the_plain_events_in_the_sizes_that_a_new_program_gives(script, on_miss):
    options = {"file": "rules.dsl" if script.startswith("e_") else "rules.spl", "on_miss": on_miss}
    used, plain = compile_rules(script, **options), compile_rules(script, shortcuts=False, **options)
    chance = random.Random(1)
    for _ in range(5):
        data = as_json_lines(varied_events(chance, 60))
        outcome = run_json_lines(used, data, CONTEXT)
        assert summary(outcome) == summary(plain.run_events(list(map(parse_event, data.splitlines())), CONTEXT))
        assert sizes(outcome) == sizes(run_json_lines(compile_rules(script, **options), data, CONTEXT))


STEPS = st.sampled_from(["a", "0", 'q"', "é", "", 0, 1, 40])
DOCUMENTS = st.recursive(
    st.sampled_from(["null", "1.10", "1e999", '"x"', '"\\u00e9"', '"\\ud800"', "oops"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.lists(st.tuples(STEPS, inner), max_size=4).map(
            lambda pairs: f"{{{', '.join(f'{json.dumps(str(key))}: {value}' for key, value in pairs)}}}"
        )
    ),
    max_leaves=8,
)


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(DOCUMENTS, st.lists(st.lists(STEPS, min_size=1, max_size=3).map(tuple), min_size=8, max_size=8))
def test_a_json_path_decoded_at_once_finds_what_is_found_level_by_level(document, paths):
    for path in paths:
        assert json_text.find(document, path) == json_text.find_by_levels(document, path)

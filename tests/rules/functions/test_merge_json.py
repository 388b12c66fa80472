import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardmill.core.events import encode_lines
from shardmill.rules import compile_rules
from tests.rules.optimize.test_fast_paths import seeded
from tests.rules.support import ENTRY_POINTS, delivered, outcome_of, run

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)
DROPPING = compile_rules('e_merge_json("m", drop_parsed=True)')


@seeded(100)
@given(st.dictionaries(st.text('m@ ."é', max_size=3), VALUES, min_size=1), st.sampled_from(ENTRY_POINTS))
def test_any_object_arrives_as_it_was_written(document, entry_point):
    [outcome] = entry_point(DROPPING, [{"m": json.dumps(document, indent=1)}])
    assert delivered(outcome) == {"default": [document]}


def test_numbers_keep_their_spelling_and_later_rules_read_the_members():
    script = 'e_merge_json("m", drop_parsed=True)\ne_keep(e_search("n > 1"))\ne_rename("n", "took")'
    outcome = outcome_of(script, [{"m": '{"n": 1.50, "id": 12345678901234567890123}'}, {"m": '{"n": 0}'}])
    assert encode_lines(outcome.targets["default"]) == b'{"id":12345678901234567890123,"took":1.50}\n'


@pytest.mark.parametrize("shortcuts", [True, False])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", {"m": "hi", "pod": "real", "m.pod": "7", "blank": 1, "none": None}),
        (', mode="fill-auto"', {"m": "hi", "pod": "real", "m.pod": "7", "blank": 1}),
        (', mode="overwrite"', {"m": "hi", "pod": 7, "blank": 1, "none": None}),
        (', mode="add", drop_parsed=True', {"m": "hi", "pod": "real", "blank": "", "none": None}),
        (
            ', "a.", drop_parsed=True',
            {"pod": "real", "blank": "", "a.m": "hi", "a.pod": 7, "a.blank": 1, "a.none": None},
        ),
    ],
)
def test_the_mode_says_who_gets_a_name_that_is_taken(options, expected, shortcuts):
    event = {"m": '{"m": "hi", "pod": 7, "blank": 1, "none": null}', "pod": "real", "blank": ""}
    assert run(f'e_merge_json("m"{options})', [event], shortcuts=shortcuts) == [expected]


def test_a_member_is_not_kept_under_its_path_if_the_script_masks_its_name():
    script = 'e_merge_json("m", drop_parsed=True)\ne_set("email", "***")'
    assert run(script, [{"m": '{"email": "b@example.com"}', "email": "a@example.com"}]) == [{"email": "***"}]


@pytest.mark.parametrize("text", ["", "plain", "[1]", "3", '{"a": 1', '{"a": 1} tail', '{"a":' * 100_000], ids=len)
def test_other_text_is_a_miss_and_stays(text):
    outcome = outcome_of('e_merge_json("m", drop_parsed=True)', [{"m": text}, {"other": "x"}])
    assert (delivered(outcome), outcome.misses[1].count) == ({"default": [{"m": text}, {"other": "x"}]}, 1)

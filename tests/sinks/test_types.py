import json
from datetime import UTC
from typing import get_args
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw, defstruct

from shardmill.core.events import encode_lines
from sinks.encoding import field_types
from sinks.encoding.field_types import Kind, apply_types
from sinks.encoding.times import read_time

NOON = '"2026-03-01T12:00:00Z"'


def typed(kind, value):
    """The value's JSON, or None if it is refused."""
    events = apply_types({"v": kind}, [{"v": value}], lambda *_: None)
    return encode_lines(events).decode()[len('{"v":') : -2] or None


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("int", " +007 ", "7"),
        ("int", "2.0e3", "2000"),
        ("int", Raw(b"9223372036854775807"), "9223372036854775807"),
        *[("int", text, None) for text in ("9223372036854775808", "1.5", "1,000", "1_000", "0x10", "1e9999", "٣")],
        ("float", "0.1234567890123456789012", "0.1234567890123456789012"),
        ("float", "3", "3.0"),
        ("float", ".5", "0.5"),
        *[("float", text, None) for text in ("NaN", "inf", "1e999", "1,5", Raw(b"true"))],
        ("bool", "YES", "true"),
        ("bool", Raw(b"0"), "false"),
        ("bool", "maybe", None),
        ("text", Raw(b'{"a":1.0}'), '"{\\"a\\":1.0}"'),
        ("text", "", '""'),
        (
            "json",
            '{\n "a": [1.10, "x y"],\r\n "b": 123456789012345678901234}',
            '{"a":[1.10,"x y"],"b":123456789012345678901234}',
        ),
        ("json", Raw(b'{"a": null}'), '{"a":null}'),
        *[("json", text, text) for text in ("12", "true", '"é"', f"[{'1,' * 300}1]")],
        *[("json", text, None) for text in ("plain", '{"a": 1', "1 2", "007", "{'a': 1}")],
        *[
            (kind, text, "null")
            for kind in ("int", "float", "bool", "time", "json")
            for text in ("", "-", Raw(b"null"))
        ],
        ("time", "2026-03-01 13:00:00,250 +01:00", '"2026-03-01T12:00:00.250000Z"'),
        ("time", "1772366400.000001", '"2026-03-01T12:00:00.000001Z"'),
        *[("time", "1772366400" + "000" * units, NOON) for units in range(4)],
        *[
            ("time", text, NOON)
            for text in (
                "2026-03-01t12:00:00z",
                "2026/3/1 12:00:00",
                "2026-03-01 12:00:00 UTC",
                "20260301120000",
                "[01/Mar/2026:05:00:00 -0700]",
                "Sun, 01 Mar 2026 12:00:00 GMT",
            )
        ],
        *[("time", text, None) for text in ("01/03/2026", "2026-02-30", "2026-03-01 12:00 CST", "9" * 19 + "e99")],
    ],
    ids=lambda each: repr(bytes(each) if isinstance(each, Raw) else each),
)
def test_a_value_gets_its_type_or_is_refused(kind, value, expected):
    assert typed(kind, value) == expected


@given(st.sampled_from(["int", "float", "bool", "time", "text"]), st.text() | st.text("0123456789+-.:eETZ /"))
def test_any_text_is_refused_or_gives_a_value_that_a_replay_leaves_alone(kind, text):
    if (once := typed(kind, text)) is not None:
        assert json.loads(typed(kind, Raw(once))) == json.loads(once)


def test_json_that_is_nested_without_end_is_refused():
    assert typed("json", "[" * 100_000 + "]" * 100_000) is None


@given(st.datetimes(timezones=st.just(UTC)))
def test_every_time_reads_back(time):
    assert read_time(json.loads(typed("time", time.isoformat()))) == time


def test_absent_fields_stay_absent_and_others_untouched():
    events = [{"big": Raw(b"123456789012345678901234567890.0")}]
    assert encode_lines(apply_types({"v": "int"}, events, pytest.fail)) == encode_lines(events)


_Event = defstruct("Event", [("a", object, None), ("b", object, None)], rename={"b": "b c"}, omit_defaults=True)
_VALUES = st.none() | st.text("0123456789-.e \n", max_size=20) | st.sampled_from([Raw(b"null"), Raw(b"1.50"), 0, "yes"])


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.sampled_from(get_args(Kind)), st.lists(st.builds(_Event, _VALUES, _VALUES), min_size=1, max_size=4))
def test_structs_get_the_same_types_as_their_json_does_value_by_value_and_are_left_unchanged(kind, events):
    def outcome(events):
        refused = []
        typed = apply_types({"a": kind, "b c": "int", "z": kind}, events, lambda *refusal: refused.append(refusal))
        return encode_lines(typed), refused

    before, found = encode_lines(events), outcome(events)
    with patch.dict(field_types._FINISHED, clear=True):
        assert found == outcome(list(map(Raw, before.splitlines())))
    assert encode_lines(events) == before

"""Each quick way to decode, sift or locate records must agree with taking them one at a time."""

import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.core.events import encode_lines
from shardmill.formats.bare_returns import BareReturns
from shardmill.formats.csv_rows import CsvRows
from shardmill.formats.lines import JsonLines, Text
from shardmill.formats.multiline import Multiline
from shardmill.formats.w3c import W3cRows
from shardmill.sources.message_format import MessageLines
from workers.records import Records

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
ENDINGS = [b"\n"] * 6 + [b"\r\n", b"\r\r\n", b"\n\n", b"\n \n", b""]
WORDS = [
    b"a",
    b"S1 x",
    b"S2",
    b" at b",
    "é€".encode(),
    "\u3000".encode(),
    b"\xff",
    b"\xe2\x82",
    b"\r",
    b"#",
    b"x" * 1100,
]
OBJECTS = [
    b'{"a":"1"}',
    b'{"b": [1, {}], "a":2}',
    b'{"a":NaN}',
    b'{"a":"\xff"}',
    b'{"a":',
    b"1",
    '{"é":"\\n"}'.encode(),
]
ROWS = [b"1,2", b"1,2", b'"x\ny",""""', b"1", b"1,2,", b"1,2,3", b'"1,2', b'"a"b,2', b",", b"p,q", b"\xff,2", b"1\r,2"]
FORMS = {
    "text": (Text("utf-8"), WORDS),
    "gbk": (Text("gbk"), WORDS),
    "bare returns": (BareReturns(Text("utf-8")), WORDS),
    "multiline": (Multiline("utf-8", re.compile(r"^S\d")), WORDS),
    "multiline with a choice": (Multiline("utf-8", re.compile(r"^(S1|é)|b$")), WORDS),
    "w3c": (W3cRows("utf-8", ["p", "q"]), WORDS),
    "messages": (MessageLines("utf-8", is_json=True), [*OBJECTS[:3], b"1", b"\xff@1", b'{"a":1}\xff@2']),
    "jsonl": (JsonLines("utf-8"), OBJECTS),
    "csv": (CsvRows("utf-8", ",", ["p", "q"]), ROWS),
}


def as_json(decoded):
    if isinstance(decoded, dict):
        decoded = [dict(zip(decoded, row, strict=True)) for row in zip(*decoded.values(), strict=True)]
    return encode_lines(decoded)


@pytest.mark.parametrize("name", FORMS)
@seeded
@given(st.data())
def test_a_slice_decodes_as_its_records_do_one_by_one(name, chance):
    form, words = FORMS[name]
    endings = [b"\n"] if name == "messages" else ENDINGS
    lines = chance.draw(st.lists(st.tuples(st.sampled_from(words), st.sampled_from(endings)), max_size=8))
    data, good, events, bad = b"".join(word + ending for word, ending in lines), {}, b"", {}
    for offset, record in form.records(data):
        try:
            events += as_json(form.decode(record))
            good[offset] = record
        except ValueError:
            bad[offset] = record
    records = Records.decode(form, data)
    assert as_json(records.decoded) == events
    assert {each.offset: each.record for each in records.undecodable} == bad
    assert records.locate(form, data) == (list(good), list(good.values()))


def test_a_line_of_any_white_space_is_no_record():
    for space in filter(str.isspace, map(chr, range(sys.maxunicode))):
        assert list(Text("utf-8").decode(f"a\n{space}\nb".encode())["message"]) == ["a", "b"]


def test_a_repaired_line_is_written_as_strict_json_and_a_blank_one_is_left_out():
    good, bad = JsonLines("utf-8").sift(b'{"a": 1}\n\n{"a":NaN}\n{}{}\n{\n')
    assert good == b'{"a": 1}\n{"a":"NaN"}\n{}\n{}\n'
    assert [(each.offset, each.record) for each in bad] == [(25, b"{\n")]


@pytest.mark.parametrize(
    "start", [r"^S\d", r"^(S1|é)|b$", r"^(?P<s>S)(1)?|^a\s", r"^S|b", r"^[^S]*x", r"^(a)?\s*^S", "x{1050}", "^x{1024}$"]
)
@seeded
@given(st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(ENDINGS)), min_size=1, max_size=8))
def test_multiline_records_begin_where_the_producer_would_cut(start, lines):
    form, data = Multiline("utf-8", re.compile(start)), b"".join(word + ending for word, ending in lines) + b"\n"
    offset = 0
    for part in form._split(data):
        assert len(part) == (form.first_boundary(data[offset:]) or len(data) - offset)
        offset += len(part)
    assert offset == len(data)

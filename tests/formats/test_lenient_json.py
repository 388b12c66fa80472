"""JSON Lines as programs write them: with NaN, half a surrogate pair, or no line break between objects."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.core.events import encode_lines
from shardmill.core.lenient_json import repaired
from shardmill.formats.lines import JsonLines
from tests.rules.support import run
from tests.support import figures, text
from workers.records import Records

seeded = settings(max_examples=200, derandomize=True, database=None, deadline=None)
TEXT = st.lists(st.sampled_from(["}", "{", '"', "\\", "NaN", " ", "é", "😀", "\\ud800", "\n"]), max_size=4).map("".join)
OBJECT = st.dictionaries(
    TEXT, st.recursive(TEXT | st.integers(), lambda inner: st.dictionaries(TEXT, inner)), max_size=2
)


def strictly(data):
    return [json.loads(line, parse_constant=pytest.fail) for line in data.splitlines()]


@pytest.mark.parametrize(
    ("line", "event"),
    [
        (
            '{"a":NaN,"b":[Infinity,-Infinity],"c":"NaN, inf"}',
            {"a": "NaN", "b": ["Infinity", "-Infinity"], "c": "NaN, inf"},
        ),
        ('{"a":-nan,"b":{"c":+Inf}}', {"a": "-nan", "b": {"c": "+Inf"}}),
        (r'{"a":"x\ud83d","\uDC00":["\ud83d\ud83d\ude00"]}', {"a": "x\ufffd", "\ufffd": ["\ufffd😀"]}),
        (r'{"a":"\\ud83d","b":NaN}', {"a": "\\ud83d", "b": "NaN"}),
        ('{"a":"x\ty\x1b[0m"}', {"a": "x\ty\x1b[0m"}),
    ],
)
def test_a_usual_fault_is_mended_in_a_record_and_in_a_field(line, event):
    assert strictly(encode_lines(JsonLines("utf-8").decode(line.encode()))) == [event]
    [result] = run('e_set("j", json_parse(v("j"), restrict=True))', [{"j": line}])
    assert json.loads(result["j"]) == event


@pytest.mark.parametrize(
    "line",
    ['{"a":info}', '{"a":1NaN}', '{"a":"\0"}', '{"a":NaN', '{"a":1}{"a":', '{"a":1}{x}', "{}x{}", '{"a":{}{"b":1}'],
)
def test_a_line_that_is_broken_in_another_way_fails_whole(line):
    data = f"{{}}{{}}\n{line}\n{{}}".encode()
    records = Records.decode(JsonLines("utf-8"), data)
    assert (records.decoded, [bad.offset for bad in records.undecodable]) == ([{}] * 3, [5])
    assert list(JsonLines("utf-8").records(data))[2] == (5, f"{line}\n".encode())


@seeded
@given(OBJECT, st.booleans())
def test_valid_json_needs_no_repair(document, ascii):
    assert repaired(written := json.dumps(document, ensure_ascii=ascii)) == written


@seeded
@given(st.lists(st.tuples(OBJECT, st.sampled_from(["", " ", "\n", "\r\n"]))), st.sampled_from(["utf-8", "gb18030"]))
def test_each_object_is_a_record_at_its_own_offset(objects, encoding):
    form = JsonLines(encoding)
    data = "".join(json.dumps(document, ensure_ascii=False) + gap for document, gap in objects).encode(encoding)
    documents, records = [document for document, _ in objects], list(form.records(data))
    assert strictly(encode_lines(form.decode(data))) == documents
    assert [json.loads(record.decode(encoding)) for _, record in records] == documents
    assert all(data.startswith(record, offset) for offset, record in records)


def test_a_job_counts_each_object_and_replays_only_the_one_that_failed(job):
    lines = ['{"n":1,"x":NaN}', '{"n":2}{"n":0} {"n":3}', "{broken", r'{"n":4,"x":"\ud83d"}']
    job.write("in/a.jsonl", text(lines))
    job.configure('e_set("share", op_div_floor(12, v("n")))', source={"format": "jsonl"})
    assert figures(job.run("--workers", "1")) == (6, 4, 0, 2)
    letters = [(letter["offset"], letter["record"].strip()) for letter in job.letters()]
    assert letters == [(text(lines).index(record), record) for record in ('{"n":0}', "{broken")]
    job.configure("", source={"format": "jsonl"}).json("failed", "replay", status=None)
    events = strictly(b"".join(part.read_bytes() for part in (job.folder / "out").glob("*.jsonl")))
    assert sorted((event["n"], event.get("x")) for event in events) == list(
        enumerate([None, "NaN", None, None, "\ufffd"])
    )

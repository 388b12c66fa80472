import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.batch import REPLAY
from shardmill.formats import json_scanner
from shardmill.formats.cutting import in_memory
from shardmill.formats.detection import detect_format
from shardmill.sources.byte_source import ByteSource
from shardmill.sources.byte_stream import next_extent, up_to
from shardmill.sources.protocol import Damaged
from shardmill.testing.source_contract import NOON, records
from tests.formats.pieces import pieces_of, read_all
from tests.support import figures
from workers.input import delegated

PLAIN, TRAIL = ByteSource(format="json"), ByteSource(format="json", records="Records")
SECTION = {"type": "files", "path": "in/*", "format": "json", "records": "Records"}

texts = st.text('a]}[{,:"\\é\n', max_size=5)
values = st.recursive(
    st.none() | st.integers(-(2**70), 2**70) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts | st.just("Records"), inner, max_size=2),
    max_leaves=4,
)
objects = st.dictionaries(st.sampled_from(["a", "b", "Records", 'c"}']), values, max_size=3)


@st.composite
def documents(draw):
    path, expected, written = (
        draw(st.sampled_from([None, "Records", "in.é"])),
        [],
        draw(st.sampled_from(["", "\ufeff"])),
    )
    for _ in range(draw(st.integers(1, 3))):
        document = draw(st.lists(objects, max_size=4) if path else objects | st.lists(objects, max_size=4))
        expected += document if isinstance(document, list) else [document]
        for name in reversed(path.split(".") if path else ()):
            document = {"before": draw(values), name: document, "after": draw(values)}
            document = {key: each for key, each in document.items() if key == name or draw(st.booleans())}
        text = json.dumps(document, indent=draw(st.sampled_from([None, 2])), ensure_ascii=draw(st.booleans()))
        written += text.replace("\n", draw(st.sampled_from(["\n", "\r\n", "\r"]))) + draw(
            st.sampled_from(["", "\n", " "])
        )
    return ByteSource(format="json", records=path), written.encode(), expected


@settings(max_examples=120)
@given(documents(), st.integers(1, 200), st.integers(1, 100), st.lists(st.integers(0, 400)), st.integers(2, 300))
def test_any_cutting_gives_the_same_events_also_while_the_file_grows(case, wanted, size, lengths, chunk):
    source, data, expected = case
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_scanner, "_CHUNK_BYTES", chunk)
        assert read_all(source, data, wanted, size, lengths) == (expected, [])


@given(documents(), st.integers(1, 100))
def test_another_lane_can_stop_and_go_on_at_any_start_or_end_of_a_piece(case, wanted):
    source, data, expected = case
    stops = {at for first, _, piece in pieces_of(source, data, wanted) for at in (first, first + len(piece))}
    start, known, count = 0, None, 0
    for stop in sorted(stops):
        read = up_to(in_memory(data), stop)
        while extent := next_extent(source, known, read, start, 1 << 20, finished=True, stop=stop):
            first, start, layout, known = extent
            count += len(list(source.record_format(layout).records(data[first:start])))
        assert start == stop
    assert count == len(expected)


def test_a_document_that_is_cut_off_anywhere_is_reported_after_its_whole_records():
    data = b'{"x": "\\"", "Records": [{"a": [1]}, {"b": "}"}], "y": [{}]}'
    for length in range(1, len(data)):
        found = []
        with pytest.raises(Damaged, match="cut off"):
            found.extend(piece for *_, piece in pieces_of(TRAIL, data[:length], 1 << 20))
        assert (b'{"a": [1]}' in b"".join(found)) == (length > data.index(b', {"b"'))


def test_an_element_that_is_no_valid_object_fails_alone_and_common_mistakes_are_repaired():
    data = b'{"Records": [{"a": 1}, 7, "x", [{"b": 2}], [], {"c": oops}, {"d": "\xff"}, {"e": NaN}, null, {"f": 3}]}'
    events, bad = read_all(TRAIL, data)
    assert events == [{"a": 1}, {"e": "NaN"}, {"f": 3}]
    assert bad == [b"7", b'"x"', b'[{"b": 2}]', b"[]", b'{"c": oops}', b'{"d": "\xff"}', b"null"]


@pytest.mark.parametrize(
    ("source", "data", "cause"),
    [
        (TRAIL, b'{"records": [], "n": 1}', "it has no array of records at 'Records': its members are 'records', 'n'"),
        (TRAIL, b'{"Records": {}}', "that is not an array"),
        (TRAIL, b'{"Records": [{"a": 1} {"a": 2}]}', "at offset 22: expected ',' or ']', found '{\"a\": 2}]}'"),
        (PLAIN, b"plain text\n", "at offset 0: expected '{' or '['"),
        (PLAIN, b'{"a": 1}}', "at offset 8"),
        (PLAIN, b'{"a":' * 100_002, "nested more than 100,000 levels"),
    ],
    ids=range(6),
)
def test_a_broken_structure_is_named_with_its_place(source, data, cause):
    with pytest.raises(Damaged) as raised:
        read_all(source, data)
    assert cause in str(raised.value)


def test_a_document_over_the_limit_of_a_record_is_reported_with_the_setting_that_reads_it():
    data = b'{"Records": [%b{}]}' % (b'{"a": "%b"},' % (b"x" * (1 << 20)) * 17)
    with pytest.raises(Damaged, match="over the limit of 16 MB for a record; set 'records: Records'"):
        read_all(PLAIN, data)


def test_a_record_that_is_nested_too_deeply_fails_alone():
    deep = b'{"a":' * 5000 + b"1" + b"}" * 5000
    assert read_all(PLAIN, b'[{"n": 1}, %b, {"n": 2}]' % deep) == ([{"n": 1}, {"n": 2}], [deep])


@pytest.mark.parametrize(
    ("head", "found"),
    [
        (b'\xef\xbb\xbf[\r\n {"a": 1', {"format": "json"}),
        (b'{\n  "a": 1,\n  "tags": [{"k": 1}]\n}\n', {"format": "json"}),
        (b'{"Records":[{"eventVersion":"1.0', {"format": "json", "records": "Records"}),
        (b'{"next": null, "items": [{"a": 1}], "n": 1}\n', {"format": "json", "records": "items"}),
        (b'{"orders": [{"a": 1}]}', {"format": "json", "records": "orders"}),
        (b'{"items": [{"a": 1}]}\n{"items": [{"a": 2}]}\n', None),
        (b'{"log": "a line of an application", "stream": "stdout"}\n', None),
        (b'{"log":"a\\n","stream":"stdout","time":"2026-03-01T12:00:00.5Z"}\n', {"format": "container"}),
        (b"2026-03-01T12:00:00.5+01:00 stderr P a", {"format": "container"}),
        (b"PAR1\x15\x04", {"format": "parquet"}),
        (b"[2026-03-01 12:00:00] text\n", None),
    ],
)
def test_a_format_is_told_by_the_first_bytes(head, found):
    assert detect_format(head) == found


def trail(first, end, **options):
    return json.dumps({"Records": records(first, end)}, **options).encode()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def test_a_run_reports_a_cut_off_file_and_goes_on_where_it_stopped_once_that_is_whole(job):
    job.write("in/a.json.gz", gzip.compress(trail(0, 50)))
    job.write("in/b.json", trail(50, 100, indent=2)[:-500])
    job.configure(source={"format": "json", "records": "Records", "time": {"field": "at"}})
    assert "b.json: the JSON is cut off" in job.command("run", "job.yaml", status=1).stderr
    assert 90 < (count := len(job.events())) < 100
    job.write("in/b.json", trail(50, 100, indent=2))
    assert figures(job.run()) == (100 - count, 100 - count, 0, 0)
    assert sorted(int(event["n"]) for event in job.events()) == list(range(100))


def test_standard_input_gives_values_as_they_were_written(job):
    job.configure(source={"type": "stdin", "format": "json"})
    job.run(input='{\n "id": 12345678901234567890123,\n "x": {\n  "y": [1.50, null]\n }\n}[{"b": true}]')
    written = b"".join(part.read_bytes() for part in sorted((job.folder / "out").glob("*.jsonl")))
    assert written == b'{"id":12345678901234567890123,"x":{"y":[1.50,null]}}\n{"b":true}\n'


def test_workers_find_the_records_of_a_plain_file_and_a_later_attempt_finds_the_same(folder, intake, monkeypatch):
    monkeypatch.setattr(delegated, "_PART_BYTES", 3000)
    (folder / "a.json").write_bytes(trail(0, 300) + trail(300, 400, indent=1))
    job = intake(SECTION)
    batch = job.plan()
    assert job.lane.batch(batch).pieces[0].estimate
    job.attempt(batch, commit=False)
    assert job.run().numbers == list(range(400))
    with (folder / "a.json").open("ab") as file:
        file.write(trail(400, 410))
    assert intake(SECTION).run().numbers == list(range(410))


@pytest.mark.parametrize("store", ["files", "s3"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_backfill_the_job_and_a_replay_deliver_each_record_once(store, pack, folder, intake, request):
    section, data = {**SECTION, "time": {"field": "at"}}, pack(trail(0, 300) + trail(300, 600))
    if store == "s3":
        bucket = request.getfixturevalue("bucket")
        section = {**bucket.section, "format": "json", "records": "Records", "time": section["time"]}
        bucket.put("in/a", data)
    else:
        (folder / "a").write_bytes(data)
    assert intake(section, window=(NOON + 100, NOON + 350), size=4096).run().numbers == list(range(100, 350))
    job = intake(section, rules='e_if(e_search("n==500"), e_set("x", op_div_true(1, ct_int(v("no", default="0")))))')
    assert len(job.run().dead_letters) == 1
    assert intake(section, lane=REPLAY).run().numbers == list(range(600))


def test_a_rewritten_file_is_never_taken_for_one_that_has_been_read(folder, intake):
    (folder / "a.json").write_bytes(trail(0, 100, indent=2))
    intake(SECTION).run()
    (folder / "a.json").write_bytes(trail(0, 101, indent=2))
    assert 100 in intake(SECTION).run().numbers


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("indent", [None, 2])
def test_the_job_goes_on_where_it_stopped_once_a_broken_document_is_repaired(pack, indent, folder, intake):
    whole = trail(0, 40, indent=indent)
    at = whole.index(b"},", len(whole) // 2) + 2
    (folder / "a").write_bytes(pack(whole[:at] + b"}oops" + whole[at:]))
    job = intake(SECTION).run()
    assert 10 < len(job.numbers) < 30 and "it is not valid JSON at offset" in job.messages[0]
    (folder / "a").write_bytes(pack(whole))
    job = intake(SECTION).run()
    assert (job.numbers, job.messages) == (list(range(40)), [])


def test_start_end_skips_the_documents_that_are_there(folder, intake):
    (folder / "a.json").write_bytes(trail(0, 10))
    intake({**SECTION, "start": "end"}).run()
    (folder / "a.json").write_bytes(trail(0, 10) + trail(10, 12))
    assert intake({**SECTION, "start": "end"}).run().numbers == [10, 11]

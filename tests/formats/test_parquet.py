import io
import json
import uuid
from datetime import date, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.batch import REPLAY, Piece
from shardmill.formats.cutting import chunks_to_end, in_memory
from shardmill.sources.parquet.row_groups import RowGroupCutter, read_rows
from shardmill.testing.source_contract import NOON, records
from tests.support import figures

SECTION = {"type": "files", "path": "in/*", "format": "parquet"}


def parquet(table, **options):
    pq.write_table(table, stored := io.BytesIO(), **options)
    return stored.getvalue()


def numbered(first, end, **options):
    return parquet(pa.Table.from_pylist(records(first, end)), **{"row_group_size": 50, **options})


def lines_of(data, wanted=1 << 30):
    read, start, lines = in_memory(data), 0, b""
    while extent := RowGroupCutter().next_extent(0, read, len(data), start, start + wanted, finished=True):
        start = extent.end
        lines += b"".join(chunks_to_end(read_rows(read, len(data), Piece("", "", extent.start, start, 0)), 0))
    return lines.splitlines()


NANOSECONDS = NOON * 10**9
VALUES = [
    (2**64 - 1, pa.uint64(), "18446744073709551615"),
    (True, pa.bool_(), "true"),
    (0.1, pa.float32(), "0.1"),
    (float("-inf"), pa.float64(), '"-Infinity"'),
    (float("nan"), pa.float32(), '"NaN"'),
    (Decimal("12345678901234567890.50"), pa.decimal128(30, 2), "12345678901234567890.50"),
    (Decimal(0), pa.decimal128(20, 8), "0.00000000"),
    (2**63 - 1, pa.timestamp("us", "UTC"), '"9223372036854775807"'),
    ('é"\n', pa.large_string(), '"é\\"\\n"'),
    ("a", pa.dictionary(pa.int8(), pa.string()), '"a"'),
    (b"\xff\x00", pa.binary(), '"/wA="'),
    (uuid.UUID(int=1).bytes, pa.uuid(), '"00000000-0000-0000-0000-000000000001"'),
    (NANOSECONDS + 1, pa.timestamp("ns", "Europe/Oslo"), '"2026-03-01T12:00:00.000000001Z"'),
    (NOON * 1000, pa.timestamp("ms"), '"2026-03-01T12:00:00"'),
    (date(2026, 3, 10), pa.date32(), '"2026-03-10"'),
    (time(10, 0, 0, 500_000), pa.time64("us"), '"10:00:00.5"'),
    (1500, pa.duration("ms"), "1.5"),
    ([[1], None, []], pa.list_(pa.list_(pa.int8())), "[[1],null,[]]"),
    ({"at": NANOSECONDS}, pa.struct([("at", pa.timestamp("ns", "UTC"))]), '{"at":"2026-03-01T12:00:00Z"}'),
    ([(1, [0.5])], pa.map_(pa.int32(), pa.list_(pa.float32())), '{"1":[0.5]}'),
    (None, pa.null(), "null"),
]


@pytest.mark.parametrize(("value", "kind", "written"), VALUES, ids=[str(kind) for _, kind, _ in VALUES])
def test_each_type_gives_the_json_value_that_the_docs_state(value, kind, written):
    data = parquet(pa.table({'a "b"': pa.array([None, value], kind)}))
    assert lines_of(data) == [b'{"a \\"b\\"":null}', f'{{"a \\"b\\"":{written}}}'.encode()]


KINDS = pa.schema([("n", pa.int64()), ("tags", pa.list_(pa.struct([("k", pa.string())])))])
tags = st.none() | st.lists(st.none() | st.fixed_dictionaries({"k": st.none() | st.text(max_size=3)}), max_size=3)
rows = st.lists(st.fixed_dictionaries({"n": st.none() | st.integers(-(2**63), 2**63 - 1), "tags": tags}), max_size=12)


@settings(max_examples=50)
@given(rows, st.integers(1, 5), st.integers(1, 600), st.booleans())
def test_any_cutting_gives_each_row_once(rows, group, wanted, dictionary):
    data = parquet(pa.Table.from_pylist(rows, KINDS), row_group_size=group, use_dictionary=dictionary)
    assert list(map(json.loads, lines_of(data, wanted))) == rows


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.mark.parametrize("store", ["files", "s3"])
def test_backfills_the_job_and_a_replay_deliver_each_row_once(store, folder, intake, request):
    section = {**SECTION, "time": {"field": "at"}}
    if store == "s3":
        bucket = request.getfixturevalue("bucket")
        section = {**bucket.section, "format": "parquet", "time": section["time"]}
        bucket.put("in/a", numbered(0, 600))
    else:
        (folder / "a").write_bytes(numbered(0, 600))
    assert intake(section, window=(NOON + 110, NOON + 320), size=2000).run().numbers == list(range(110, 320))
    second = intake(section, window=(NOON + 300, NOON + 420), lane="second", size=5000).run()
    assert second.numbers == list(range(110, 420)) and second.totals["scanned"] < 1000
    job = intake(section, rules='e_set("x", op_div_true(1, op_sub(ct_int(v("n")), 500)))')
    assert [json.loads(letter.record)["n"] for letter in job.run().dead_letters] == ["500"]
    assert intake(section, lane=REPLAY).run().numbers == list(range(600))


def test_a_file_that_is_being_written_is_read_once_it_has_its_footer(folder, intake):
    data, job = numbered(0, 200), intake(SECTION, follow=True)
    with (folder / "a.parquet").open("wb", buffering=0) as writer:
        writer.write(data[:3000])
        job.run_until(lambda: job.planner.backlog.unfinished)
        writer.write(data[3000:])
        job.run_until(lambda: job.events)
    assert (job.numbers, job.messages) == (list(range(200)), [])


def test_the_producer_passes_on_the_rows_of_a_file_that_a_worker_cannot_find(folder, intake):
    (folder / "a.parquet").write_bytes(numbered(0, 200))
    job = intake(SECTION)
    job.plan()
    (folder / "a.parquet").unlink()
    assert job.run().numbers == list(range(200))


def test_a_damaged_row_group_and_a_row_with_bad_text_become_dead_letters(folder, intake):
    data = numbered(0, 150, compression="zstd", write_page_checksum=True)
    at = pq.read_metadata(io.BytesIO(data)).row_group(1).column(0).dictionary_page_offset + 40
    (folder / "a").write_bytes(data[:at] + bytes(20) + data[at + 20 :])
    (folder / "b").write_bytes(parquet(pa.table({"n": pa.array([b"150", b"\xff"]).view(pa.string())})))
    job = intake(SECTION).run()
    assert job.numbers == [*range(50), *range(100, 151)]
    damaged, bad_text = job.dead_letters
    assert damaged.reason.startswith("the last 50 rows of row group 2 cannot be read: ")
    assert bad_text.record == b'{"n":"\xff"}\n'


def test_start_end_skips_the_files_that_are_whole(folder, intake):
    (folder / "a").write_bytes(numbered(0, 100))
    intake({**SECTION, "start": "end"}).run()
    (folder / "b").write_bytes(numbered(100, 102))
    assert intake({**SECTION, "start": "end"}).run().numbers == [100, 101]


def test_a_run_delivers_typed_rows_and_names_the_files_that_it_cannot_read(job):
    table = pa.table({"at": pa.array([NANOSECONDS], pa.timestamp("ns", "UTC")), "n": [1], "tags": [["a"]]})
    job.write("in/a.parquet", parquet(table))
    job.write("in/cut.parquet", numbered(0, 10)[:-10])
    job.write("in/notes.txt", "text\n")
    job.write("in/_SUCCESS", "")
    job.configure('e_set("m", op_add(ct_int(v("n")), 1))', source={"format": "parquet", "time": {"field": "at"}})
    done = job.command("run", "job.yaml", "--json", status=1)
    assert "cut.parquet: the Parquet file has no footer" in done.stderr and "notes.txt: it is not a Parq" in done.stderr
    event = {"at": "2026-03-01T12:00:00Z", "n": 1, "tags": ["a"], "__time__": str(NOON), "m": "2"}
    assert (figures(json.loads(done.stdout)), job.events()) == ((1, 1, 0, 0), [event])
    assert "2026-03-01T12:00:00Z" in job.command("preview", "job.yaml", "--limit", "1").stdout

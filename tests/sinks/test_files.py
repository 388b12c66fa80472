import csv
import gzip
import io
import json
import os
import resource
import signal
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from unittest.mock import patch

import duckdb
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import settings as trials
from hypothesis import strategies as st
from msgspec import UNSET, Raw, defstruct

from shardmill.core.compression import zstd
from shardmill.core.events import encode_lines
from shardmill.errors import InvalidInput
from shardmill.testing import TargetContract, TargetStore
from shardmill.testing.target_contract import sample
from shardmill.testing.writing import CLOCK, build, write
from sinks.encoding.columns import tabulate
from sinks.encoding.csv_text import _without_formula, csv_rows
from sinks.encoding.encoders import Packer
from sinks.encoding.templates import split_path
from sinks.parts import PartsDraft
from sinks.protocol import Delivery
from tests.support import figures, text

JSON_VALUES = (
    st.none() | st.text(max_size=5) | st.integers() | st.booleans() | st.lists(st.text(max_size=2), max_size=2)
)


def parts(folder):
    return sorted(path for path in folder.rglob("[!.]*") if path.is_file())


def read_part(path):
    if path.suffix == ".parquet":
        return pq.ParquetFile(path).read().to_pylist()
    content = {".gz": gzip.decompress, ".zst": zstd.decompress}.get(path.suffix, bytes)(path.read_bytes())
    if ".csv" in path.suffixes:
        return list(csv.DictReader(io.StringIO(content.decode(), newline="")))
    return list(map(json.loads, content.splitlines()))


def rows(folder):
    return [row for path in parts(folder) for row in read_part(path)]


def folders(root):
    return [str(path.parent.relative_to(root)) for path in parts(root)]


class Folder(TargetStore):
    def __init__(self, root, path="", **settings):
        self.root, self.section = root, {"type": "files", "path": f"{root}/{path}", **settings}
        self.keeps_types = settings.get("format") != "csv"

    def events(self):
        events = [{**row, **json.loads(row.pop("__extra__", None) or "{}")} for row in rows(self.root)]
        return [{k: v for k, v in event.items() if v not in (None, "") and k != "__extra__"} for event in events]

    @contextmanager
    def outage(self, room=0):
        """As on a full disk."""
        handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)

    def failing_midway(self):
        return self.outage(room=1000)


class TestFiles(TargetContract):
    @pytest.fixture(
        params=[
            {},
            {"format": "csv", "compression": "gzip", "path": "service={service}"},
            {"format": "parquet", "columns": ["n", "message"], "path": "dt={date}/{service}"},
        ],
        ids=["jsonl", "csv", "parquet"],
    )
    def store(self, request, tmp_path):
        return Folder(tmp_path / "out", **request.param)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def put(out, events, batch="b1", path="", **settings):
    return write(Folder(out, path, **settings).section, out.parent, events, batch)


@pytest.mark.parametrize("compression", ["none", "gzip", "zstd"])
@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_duckdb_reads_every_format_and_compression(out, format, compression):
    put(out, sample(30), path="service={service}", format=format, compression=compression, types={"n": "int"})
    query = f"SELECT service, sum(n) FROM '{out}/*/*{''.join(parts(out)[0].suffixes)}' GROUP BY 1 ORDER BY 1"
    assert duckdb.sql(query).fetchall() == [("s0", 135), ("s1", 145), ("s2", 155)]


def test_a_job_writes_typed_parquet_partitioned_by_day_and_field_and_keeps_a_misfit(job):
    types = {"status": "int", "took": "float", "ok": "bool", "at": "time"}
    target = {"type": "files", "path": "out/dt={date}/service={service}", "format": "parquet", "types": types}
    job.configure(source={"format": "jsonl", "time": {"field": "at"}}, targets={"default": target})
    events = [
        {"at": "2026-03-01T23:30:00.25-02:00", "service": "shop", "status": "200", "took": 1, "ok": "true"},
        {"at": "2026-03-01T10:00:00Z", "service": "pay", "status": 503, "took": "-"},
        {"at": "2026-03-01T10:00:00Z", "service": "pay", "status": "n/a"},
    ]
    job.write("in/a.jsonl", text(map(json.dumps, events)))
    assert figures(job.run()) == (3, 2, 0, 1)
    assert folders(job.folder / "out") == ["dt=2026-03-01/service=pay", "dt=2026-03-02/service=shop"]
    table = pyarrow.dataset.dataset(job.folder / "out", partitioning="hive").to_table()
    assert [table[name].to_pylist() for name in ("status", "took", "ok")] == [[503, 200], [None, 1.0], [None, True]]
    assert table["at"].type == pa.timestamp("us", "UTC") and table["at"][1].value == 1772415000_250000
    assert pq.read_table(job.folder / "out", partitioning=None)["service"].to_pylist() == ["pay", "shop"]
    assert "'status' is not a whole number" in job.letters()[0]["reason"]


def test_declared_columns_give_every_part_one_schema_whatever_fields_drift(out):
    settings = {"format": "parquet", "columns": ["a"], "types": {"n": "int"}}
    put(out, [{"a": "1"}], "b1", **settings)
    put(out, [{"n": "2", "new": Raw(b'{"x":1.50}')}], "b2", **settings)
    assert duckdb.sql(f"FROM '{out}/*.parquet'").fetchall() == [("1", None, None), (None, 2, '{"new":{"x":1.50}}')]


def test_other_fields_are_dropped_only_on_request(out):
    put(out, [{"b": "2", "a": "1", "c": "3"}], format="csv", columns=["a", "b"], other_fields="drop")
    assert parts(out)[0].read_bytes() == b"a,b\r\n1,2\r\n"


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_field_that_first_appears_late_in_a_batch_gets_its_column(out, format):
    put(out, [*sample(3000, padding=500), {"late": Raw(b"12345678901234567890.10")}], format=format)
    assert rows(out)[-1]["late"] == "12345678901234567890.10"


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_flood_of_names_and_names_that_no_column_can_have_are_kept_as_json(out, format):
    events = [{"n": str(n), f"key{n}": "v"} for n in range(700)] + [{"N": "x", "": "y", "__extra__": "z"}, {}]
    put(out, events, format=format)
    found = rows(out)
    assert len(found[0]) <= 501
    restored = [(json.loads(row.pop("__extra__") or "{}"), {k: v for k, v in row.items() if v}) for row in found]
    assert [extra | own for extra, own in restored] == events


@given(st.lists(st.dictionaries(st.sampled_from(["a", "b", 'q"', "c"]), JSON_VALUES), min_size=1))
def test_columns_hold_each_value_as_written_whatever_the_events_around_it(events):
    for names in (["a", "b"], ["b", 'q"'], ["c", *"0123456789", "a"]):
        (columns,) = tabulate([encode_lines(events)], [*names, "__extra__"])
        for event, (*cells, extra) in zip(events, zip(*columns, strict=True), strict=True):
            values = map(event.get, names)
            assert cells == [v if v is None or isinstance(v, str) else encode_lines([v])[:-1].decode() for v in values]
            assert json.loads(extra or "{}") == {name: value for name, value in event.items() if name not in names}


_NAMES = ["a", "A", "b", "__extra__"]
_VALUES = JSON_VALUES | st.sampled_from([Raw(b"null"), Raw(b"1.50"), Raw(rb'"\u00e9"')])
_SHAPES = [
    st.dictionaries(st.sampled_from(_NAMES), _VALUES),
    st.fixed_dictionaries({"b": _VALUES, "a": st.text(max_size=3)}),
    st.builds(defstruct("Full", ["c", "a"]), _VALUES, _VALUES | st.just(UNSET)),
    st.builds(defstruct("Sparse", [(n, object, None) for n in "dba"], omit_defaults=True), st.none(), _VALUES, _VALUES),
]


def encoded_part(section, slices):
    target, file = build({"type": "files", "path": "out", **section}), io.BytesIO()
    delivery, folders = Delivery(None, "default", "b1", 1, CLOCK), split_path("out", "path")[1]
    with closing(PartsDraft(delivery, target.encoder, folders, lambda name, write: write(file))) as draft:
        for events in slices:
            draft.add(events)
        draft.publish()
    return pq.ParquetFile(file).read() if section["format"] == "parquet" else file.getvalue()


@trials(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(st.one_of([st.lists(shape, min_size=1, max_size=3) for shape in _SHAPES]), min_size=1, max_size=3),
    st.sampled_from([{}, {}, {"columns": ["a", "b", "z"]}, {"columns": ["b"], "other_fields": "drop"}]),
    st.sampled_from(["csv", "parquet"]),
)
def test_a_part_is_the_same_whatever_the_form_of_its_events_and_whether_they_are_packed(slices, settings, format):
    section, slices = {"format": format, **settings}, [events * 50 for events in slices]
    as_json = [list(map(Raw, encode_lines(events).split(b"\n")[:-1])) for events in slices]
    packed = encoded_part(section, slices)
    assert packed == encoded_part(section, as_json)
    with patch.object(Packer, "pack", return_value=None):
        assert packed == encoded_part(section, slices)


@given(st.lists(st.tuples(*[st.none() | st.text('-=+@1.e,"\r\n\t \x1c\u3000a', max_size=4)] * 2), min_size=1))
def test_csv_is_what_the_standard_library_writes_once_formulas_are_marked(table):
    for width in (1, 2):
        expected = io.StringIO()
        csv.writer(expected).writerows([_without_formula(cell or "") for cell in row[:width]] for row in table)
        assert csv_rows(list(map(list, zip(*table, strict=True)))[:width]) == expected.getvalue().encode()


def test_fields_that_were_packed_keep_their_columns_in_a_later_flood_of_names(out):
    events = [{"rare": "1"}, *sample(3000, padding=500), *({f"key{n}": "v", "RARE": "2"} for n in range(700))]
    put(out, events, format="parquet")
    assert Folder(out).events() == json.loads(b"[%b]" % b",".join(encode_lines(events).splitlines()))


_Sparse = defstruct("Sparse", [(name, object, None) for name in "abc"], omit_defaults=True)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([{"a": "1", "b": Raw(rb'"\u00e9"')}], [r'{"b":"\u00e9"}']),
        ([_Sparse("1", None, "3"), _Sparse("1", "2", "3")], ['{"c":"3"}', '{"b":"2","c":"3"}']),
        ([{"a": "1", "b": "2", "c": "3"}, {"a": "1", "c": "3", "b": "2"}], ['{"b":"2","c":"3"}', '{"c":"3","b":"2"}']),
    ],
)
def test_other_fields_in_parquet_keep_their_order_and_their_escapes(out, events, expected):
    put(out, events * 50, format="parquet", columns=["a"])
    assert [row["__extra__"] for row in rows(out)] == expected * 50


def test_a_part_larger_than_a_row_group_has_each_event_once_and_in_order(out):
    events = [{"n": str(n), "padding": "x" * 4000} for n in range(3000)]
    put(out, events, format="parquet")
    assert rows(out) == events


def test_csv_cells_and_headings_that_a_spreadsheet_would_run_stay_text(out):
    formulas, harmless = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", " =1"], ["-5", "+1.5e3", "-", "a=b"]
    put(out, [{"=name": cell} for cell in formulas + harmless], format="csv")
    assert [row["'=name"] for row in rows(out)] == [f"'{cell}" for cell in formulas] + harmless


def test_an_event_without_the_field_or_a_time_goes_to_a_fallback_partition(out):
    put(out, [{"__time__": "soon"}], path="{year}/{time:%m%d}-{hour}/service={service}/{__tag__:host}")
    assert folders(out) == ["2026/0301-12/service=__HIVE_DEFAULT_PARTITION__/unknown"]


def test_field_values_stay_inside_the_folder_and_read_back(out):
    values = [
        "..",
        "../../x",
        "/etc",
        ".",
        "a/b",
        "a\\b",
        "\0",
        "_hidden",
        "${HOME}",
        "~",
        "%2F",
        "日" * 300,
        "x" * 999,
    ]
    events = [{"v": value} for value in values]
    put(out, events, path="{v}/k={v}{v}")
    assert os.listdir(out.parent) == ["out"]
    assert [folder.count("/") for folder in folders(out)] == [1] * len(values)
    assert sorted(pyarrow.dataset.dataset(out, format="json").to_table()["v"].to_pylist()) == sorted(values)


@given(st.text(), st.text())
def test_any_two_values_give_two_ordinary_folder_names(first, second):
    (name,) = split_path("out/{a}/x{b}", "path")[1].renderer(CLOCK)(encode_lines([{"a": first, "b": second}]))
    assert [0 < len(each.encode()) < 255 and each[0] not in "._" for each in name.split("/")] == [True, True]


def test_a_partition_for_every_event_takes_few_open_files(out):
    events, limits = sample(200), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/dev/fd"))) + 10, limits[1]))
    try:
        put(out, events, path="n={n}")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(parts(out)) == 200


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_a_finished_part_is_never_written_again(out, format):
    put(out, sample(3), format=format)
    before = parts(out)[0].stat()
    write(Folder(out, format=format).section, out.parent, sample(3), attempt=2)
    assert [(part.stat().st_ino, part.stat().st_mtime_ns) for part in parts(out)] == [
        (before.st_ino, before.st_mtime_ns)
    ]
    assert not list(out.glob(".*.tmp"))


def test_variables_in_a_path_are_not_placeholders(out, monkeypatch):
    monkeypatch.setenv("ROOT", str(out))
    monkeypatch.setenv("STAGE", "{n}")
    write({"type": "files", "path": "${ROOT}/{service}/${STAGE}/{{x}}"}, out.parent, sample(1))
    assert folders(out) == ["s0/{n}/{x}"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"path": "out/{date"}, "an unmatched brace"),
        ({"path": "out/{}"}, "a field's name in braces"),
        ({"path": "out/{a}/../b"}, "cannot follow a placeholder"),
        ({"columns": ["a"]}, "only CSV and Parquet have columns"),
        ({"format": "csv", "other_fields": "drop"}, "list the 'columns'"),
        ({"types": {"a": "intger"}}, "did you mean 'integer'"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(InvalidInput, match=message):
        build({"type": "files", "path": "out", **settings})


@given(st.integers(10**9, 10**10 - 7200), st.sampled_from(["%Y-%m-%d-%H", "%j-%I%p", "%H%M", "%S"]))
def test_a_time_gives_the_same_folder_as_unix_seconds_and_as_iso_text(first, format):
    times = [datetime.fromtimestamp(first + later, UTC) for later in (0, 1, 61, 3599, 3600)]
    names = split_path(f"out/{{time:{format}}}", "path")[1].renderer(CLOCK)
    expected = [time.strftime(format) for time in times]
    assert names([{"__time__": str(int(time.timestamp()))} for time in times]) == expected
    assert names(encode_lines([{"@timestamp": time.isoformat()} for time in times])) == expected

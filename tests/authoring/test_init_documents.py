import gzip
import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.authoring.test_init_times_and_headers import NINE, events_of

POD = "pods/shop_web-1_0a1b2c3d-0000-4000-8000-000000000000/app/0.log"
STAMP = "2026-03-02T09:00:01.120000000Z"
RECORDS = [{"eventTime": "2026-03-02T09:00:01Z", "n": n, "user": {"name": "ida"}, "note": None} for n in range(3)]
TRACE = ["2020-01-01 00:00:00,1 ERROR failed", "java.io.IOException: full", "\tat a.B.save(B.java:7)"]


def cri(lines):
    return "".join(f"{STAMP} stdout P {line[:3]}\n{STAMP} stdout F {line[3:]}\n" for line in lines)


def docker(lines):
    return "".join(json.dumps({"log": f"{line}\n", "stream": "stdout", "time": STAMP}) + "\n" for line in lines)


@pytest.mark.parametrize("runtime", [cri, docker])
@pytest.mark.parametrize(
    ("lines", "kind", "fields"),
    [
        (['{"level": "warn", "took": 1.5}'], "JSON", {"level": "warn", "took": 1.5, "message": None}),
        (["level=warn took=2"], "logfmt", {"level": "warn", "took": "2"}),
        (TRACE, "a Java log", {"level": "ERROR", "exception": "java.io.IOException", "message": "\n".join(TRACE)}),
        (["hello there"], "plain text", {"message": "hello there"}),
    ],
)
def test_a_container_log_gets_the_rules_for_what_its_program_wrote(shell, runtime, lines, kind, fields):
    shell.write(POD, runtime(lines))
    assert f"a container log that holds {kind}" in shell("init", POD).out
    [event] = events_of(shell)
    expected = fields | {"__time__": NINE, "stream": "stdout", "pod": "web-1"}
    assert {name: event.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS).encode(),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode("utf-16"),
        gzip.compress(json.dumps({"Records": RECORDS}).encode()),
    ],
    ids=["an array", "indented objects", "CloudTrail"],
)
def test_json_documents_are_read_as_their_records(shell, content):
    shell.write("trail.json", content)
    assert "Recognised JSON." in shell("init", "trail.json").out
    assert events_of(shell) == [record | {"__time__": NINE} for record in RECORDS]


def test_one_line_of_json_lines_is_not_taken_for_a_document(shell):
    shell.write("orders.jsonl", json.dumps({"items": RECORDS}))
    shell("init", "orders.jsonl")
    assert events_of(shell) == [{"items": RECORDS}]


def test_parquet_gets_its_time_from_a_column(shell):
    pq.write_table(pa.table({"ts": [datetime.fromtimestamp(int(NINE), UTC)], "n": [7]}), shell.folder / "part")
    assert "Recognised Parquet." in shell("init", "part").out
    assert [(event["__time__"], event["n"]) for event in events_of(shell)] == [(NINE, 7)]

import gzip
import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import grpc
import pytest
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from shardmill.formats.otlp import events_of
from shardmill.sources.otlp import splitting
from tests.sources.listening.listeners import otlp_request
from tests.support import ROOT, free_port

PROTOBUF, JSON = {"Content_Type": "application/x-protobuf"}, {"Content_Type": "application/json; charset=utf-8"}


def export(channel, request, **options):
    try:
        channel.unary_unary("/opentelemetry.proto.collector.logs.v1.LogsService/Export")(request, timeout=20, **options)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def as_json(*records):
    return json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]})


def test_the_sdk_exports_over_http_and_grpc(listen):
    listener = listen("otlp", grpc_port=(port := free_port()), token="s3cret")
    sender = [ROOT / ".venv/otel-sdk/bin/python", "-P", Path(__file__).with_name("otel_sender.py")]
    subprocess.run([*sender, str(listener.port), str(port), "s3cret"], check=True, timeout=60)
    expected = {"__time__": "1772366400", "__time_ns_part__": "7", "observed_time_unix_nano": 9}
    expected |= {"message": "paid\nin full", "severity_text": "WARN", "cents": 250, "items": ["a", "b"]}
    assert listener.events == [expected | {"resource.service.name": "shop", "scope.name": "checkout"}] * 2


def test_json_is_answered_in_json(listen):
    listener = listen("otlp")
    body = as_json({"timeUnixNano": "1772366400000000000", "body": {"intValue": "7"}, "traceId": "AB" * 16}, {})
    answer = listener.post(gzip.compress(body.encode()), "/v1/logs", Content_Encoding="gzip", **JSON)
    assert (answer.status, answer.text, answer.headers["Content-Type"]) == (200, "{}", "application/json")
    first = {"__time__": "1772366400", "__time_ns_part__": "0", "message": 7, "trace_id": "ab" * 16}
    assert listener.events == [first, {}]


def test_a_bad_request_is_refused_with_a_status_that_says_why(listen):
    listener, deep = listen("otlp"), {}
    for _ in range(40):
        deep = {"arrayValue": {"values": [deep]}}
    repeating = json.loads(as_json(*[{}] * 6000))
    repeating["resourceLogs"][0]["schemaUrl"] = "x" * 100_000
    for body, status, cause in [
        (as_json({"timeUnixNano": "noon"}), 400, "timeUnixNano"),
        (as_json({"body": deep}), 400, "nested"),
        ("[" * 100_000, 400, "not an OTLP"),
        (b'{"resourceLogs": [{"schemaUrl": "\xff"}]}', 400, "not an OTLP"),
        (json.dumps(repeating), 413, "repeated in each event"),
    ]:
        answer = listener.post(body, "/v1/logs", **JSON)
        assert answer.status == status and cause in json.loads(answer.text)["message"]
    answer = listener.post(b"\xff\xff", "/v1/logs", **PROTOBUF)
    assert answer.status == 400 and "not an OTLP" in Status.FromString(answer.text.encode()).message
    assert listener.post(b"", "/v1/traces", **PROTOBUF).status == 404 and listener.post(b"", "/v1/logs").status == 415
    assert listener.post(b"", "/v1/logs", **PROTOBUF).status == 200 and listener.events == []


def test_grpc_refuses_with_the_codes_that_tell_a_sender_whether_to_retry(listen):
    listener = listen("otlp", grpc_port=(port := free_port()), token="s3cret", max_size="4KB", spool_limit="1KB")
    login, request = {"metadata": [("authorization", "Bearer s3cret")]}, otlp_request([{"message": "x" * 2000}])
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        assert export(channel, request) == "UNAUTHENTICATED"
        assert export(channel, b"\xff", **login) == "INVALID_ARGUMENT"
        assert export(channel, request * 3, **login) == "RESOURCE_EXHAUSTED"
        assert export(channel, request * 3, compression=grpc.Compression.Gzip, **login) == "RESOURCE_EXHAUSTED"
        assert [export(channel, request, **login) for _ in range(2)] == ["OK", "UNAVAILABLE"]
    assert len(listener.events) == 1


@pytest.mark.parametrize(("is_known", "code"), [(True, "OK"), (False, "UNAVAILABLE")])
def test_grpc_asks_for_a_client_certificate(listen, tls, is_known, code):
    listener = listen("otlp", grpc_port=(port := free_port()), tls=tls.mutual)
    files = ["ca.pem", *["client.key", "client.pem"] * is_known]
    credentials = grpc.ssl_channel_credentials(*((tls.folder / name).read_bytes() for name in files))
    with grpc.secure_channel(f"127.0.0.1:{port}", credentials) as channel:
        assert export(channel, otlp_request([{"message": "a"}])) == code
    assert listener.messages == ["a"] * is_known


def events_or_none(parts):
    with suppress(ValueError, DecodeError):
        return [event for part in parts() for event in events_of(LogsData.FromString(part))]


@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100)))
@given(
    st.lists(st.lists(st.integers(0, 6), max_size=3), min_size=1, max_size=3),
    st.sampled_from([10, 40, 150]),
    st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), max_size=1),
)
def test_a_request_gives_the_same_events_when_it_is_split_and_damage_is_still_noticed(shape, part_bytes, edits):
    request = LogsData()
    for counts in shape:
        of_resource = request.resource_logs.add(schema_url=f"{counts}")
        for count in counts:
            records = [{"severity_text": f"record {number}", "flags": 1} for number in range(count)]
            of_resource.scope_logs.add(scope={"name": f"{count}"}, log_records=records)
    body = bytearray(request.SerializeToString())
    for place, byte in edits:
        body[place % len(body)] = byte
    with patch.object(splitting, "_PART_BYTES", part_bytes):
        split = events_or_none(lambda: splitting.split_request(bytes(body)))
    # Splitting also refuses groups, a kind of field that OTLP does not have.
    assert split == events_or_none(lambda: [bytes(body)]) or (edits and split is None)

import json

import msgspec
from google.protobuf.json_format import MessageToDict
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from shardmill.core.events import parse_event
from shardmill.formats.otlp import events_of, log_record_of, resource_logs_of
from shardmill.formats.otlp_json import decode_request


def request_of(fields):
    origin, record = log_record_of(parse_event(json.dumps(fields)))
    logs = resource_logs_of(origin)
    logs.scope_logs[0].log_records.append(record)
    return LogsData.FromString(LogsData(resource_logs=[logs]).SerializeToString())


EVERY_PART = {
    "__time__": "1772366400",
    "__time_ns_part__": "5000",
    "message": "paid",
    "observed_time_unix_nano": 1772366401000000000,
    "severity_number": 9,
    "severity_text": "INFO",
    "event_name": "payment",
    "trace_id": "0123456789abcdef" * 2,
    "span_id": "0123456789abcdef",
    "flags": 1,
    "cart": {"items": [1, 2.5, True, None, ""], "empty": {}},
    "attributes.message": "an attribute",
    "resource.service.name": "shop",
    "resource_schema_url": "r",
    "scope.name": "checkout",
    "scope.version": "2",
    "scope.schema_url": "s",
    "scope.attributes.tier": 3,
}


def test_each_field_goes_to_its_part_of_the_record_and_comes_back():
    request = request_of(EVERY_PART)
    (of_resource,) = request.resource_logs
    (record,) = of_resource.scope_logs[0].log_records
    assert (record.time_unix_nano, record.body.string_value) == (1772366400000005000, "paid")
    assert [each.key for each in record.attributes] == ["cart", "message"]
    assert (of_resource.resource.attributes[0].key, of_resource.scope_logs[0].scope.name) == (
        "service.name",
        "checkout",
    )
    assert list(events_of(request)) == [EVERY_PART]


def test_json_gives_the_same_event_as_protobuf():
    document = MessageToDict(request_of(EVERY_PART))
    record = document["resourceLogs"][0]["scopeLogs"][0]["logRecords"][0]
    record |= {"traceId": EVERY_PART["trace_id"].upper(), "spanId": EVERY_PART["span_id"], "newField": 1}
    assert list(events_of(decode_request(json.dumps(document)))) == [EVERY_PART]


def test_a_field_that_does_not_fit_its_part_becomes_an_attribute():
    fields = {"trace_id": "abc", "severity_number": "high", "flags": -1, "__time__": "noon", "__time_ns_part__": "1"}
    assert list(events_of(request_of(fields))) == [{f"attributes.{name}": value for name, value in fields.items()}]


def test_values_that_otlp_has_no_type_for_are_sent_as_text():
    deep = msgspec.json.decode("[" * 200 + "]" * 200)
    (event,) = events_of(request_of({"big": 10**30, "deep": deep}))
    assert event["big"] == str(10**30) and json.dumps(event["deep"]).count("[") == 200


_NAMES = st.sampled_from(["a", "b.c", "resource.a", "scope.attributes.a", "attributes.flags", "attributes.scope.x"])
_VALUES = st.recursive(
    st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.dictionaries(_NAMES | st.just("message"), _VALUES))
def test_any_event_survives_the_round_trip(fields):
    assert list(events_of(request_of(fields))) == [fields]

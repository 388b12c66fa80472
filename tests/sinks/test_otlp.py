import time
from email.utils import formatdate

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse

from shardmill.errors import Unavailable
from shardmill.formats.otlp import events_of
from shardmill.testing import TargetContract, TargetStore
from shardmill.testing.target_contract import sample
from shardmill.testing.writing import CLOCK, check, write
from tests.sinks.receiver import Receiver

PROTOBUF = ("content-type", "application/x-protobuf")


class Collector(TargetStore):
    exactly_once = False

    def __init__(self):
        self.requests, self.accepted, self.times = [], [], []
        self.judge = lambda request, count: None

    def answer(self, request):
        self.requests.append(request)
        self.times.append(time.monotonic())
        if request.path != "/v1/logs" or request.headers["content-type"] != PROTOBUF[1]:
            return 404, b""
        export = ExportLogsServiceRequest.FromString(request.body)
        if answer := self.judge(request, len(list(events_of(export)))):
            return answer
        self.accepted.append(export)
        return 200, b"", PROTOBUF

    def whole_events(self):
        return [event for export in list(self.accepted) for event in events_of(export)]

    def events(self):
        added = ("__time__", "__time_ns_part__", "observed_time_unix_nano")
        return [{name: value for name, value in event.items() if name not in added} for event in self.whole_events()]

    def failing_midway(self):
        return self.relay.failing_after(15_000)  # The sample's padding compresses to almost nothing.


@pytest.fixture
def store(relay_to):
    collector = Collector()
    with Receiver(collector.answer) as receiver:
        collector.relay = relay_to(receiver.port)
        collector.section = {"type": "otlp", "url": f"http://127.0.0.1:{collector.relay.port}"}
        yield collector


def status_of(message):
    """A `google.rpc.Status` with the code INVALID_ARGUMENT."""
    return b"\x08\x03\x12%c%b" % (len(message), message)


def partial_success(rejected, message):
    answer = ExportLogsServiceResponse(partial_success={"rejected_log_records": rejected, "error_message": message})
    return 200, answer.SerializeToString(), PROTOBUF


class TestOtlp(TargetContract):
    pass


def test_events_of_the_otlp_source_come_back_whole_and_share_their_resource(store, tmp_path):
    record = {"__time__": "1772366400", "__time_ns_part__": "5", "message": {"a": [1]}, "trace_id": "ab" * 16, "n": 1.5}
    events = [record | {"resource.service.name": name, "scope.name": "app"} for name in ("a", "a", "b")]
    assert write(store.section | {"url": f"{store.section['url']}/v1/logs"}, tmp_path, events) == []
    assert store.whole_events() == events and len(store.accepted[0].resource_logs) == 2


def test_a_time_may_be_a_date_and_an_event_without_one_is_observed_at_the_batch_s_clock(store, tmp_path):
    write(store.section | {"types": {"__time__": "time"}}, tmp_path, [{"__time__": "1700000000"}, {"n": "1"}])
    records = store.accepted[0].resource_logs[0].scope_logs[0].log_records
    times = [(each.time_unix_nano, each.observed_time_unix_nano) for each in records]
    assert times == [(1_700_000_000 * 10**9, 0), (0, CLOCK * 10**9)]


@pytest.mark.parametrize("status", [400, 413])
def test_a_bad_record_is_found_by_halving_and_has_the_receiver_s_reason(store, tmp_path, status):
    store.judge = lambda request, _: b"line 77" in request.body and (status, status_of(b"no good"), PROTOBUF)
    ((event, reason),) = write(store.section, tmp_path, sample(200))
    assert event["n"] == "77" and reason.endswith(": no good")
    assert store.events() == sample(77) + sample(122, 78)


def test_a_receiver_that_refuses_any_request_alike_holds_the_batch(store, tmp_path):
    store.judge = lambda request, _: (400, status_of(b"no tenant"), PROTOBUF)
    with pytest.raises(Unavailable, match=r"^Misconfigured: .*400 Bad Request: no tenant$"):
        write(store.section, tmp_path, sample(20))


def test_a_receiver_that_refuses_empty_requests_passes_the_check_and_a_wrong_path_does_not(store, tmp_path):
    store.judge = lambda request, count: (not count or b"line 0" in request.body) and (400, b"deserialisation error")
    check(store.section, tmp_path)
    assert [event for event, _ in write(store.section, tmp_path, sample(20))] == sample(1)
    with pytest.raises(Unavailable, match=r"^Missing store: "):
        check(store.section | {"url": f"{store.section['url']}/other"}, tmp_path)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (partial_success(0, "only a warning"), None),
        (partial_success(5, "too old"), "rejected the record: too old"),
        (partial_success(2, "too old"), "rejected 2 of the 5 records of one request without saying which"),
        ((200, b'{"partialSuccess":{"rejectedLogRecords":"1"}}', ("content-type", "application/json")), "1 of the 5"),
    ],
)
def test_a_partial_success_is_not_sent_again_and_its_records_are_kept(store, tmp_path, answer, reason):
    store.judge = lambda request, _: answer
    refused = write(store.section, tmp_path, sample(5))
    assert [event for event, _ in refused] == (sample(5) if reason else []) and len(store.requests) == 1
    assert all(reason in why for _, why in refused)


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ((401, b""), "Unauthorized"),
        ((429, b""), "Throttled"),
        ((500, b""), "Unavailable"),
        ((503, b""), "Unavailable"),
        ((200, b"<p>Please log in", ("content-type", "text/html")), "Misconfigured"),
    ],
)
def test_other_answers_hold_the_batch(store, tmp_path, answer, kind):
    store.judge = lambda request, _: answer
    with pytest.raises(Unavailable, match=f"^{kind}: "):
        write(store.section, tmp_path, sample(5))


@pytest.mark.parametrize("status", [429, 502, 503, 504])
def test_a_request_that_finds_the_receiver_busy_midway_is_repeated_alone(store, tmp_path, status):
    store.judge = lambda request, _: len(store.requests) == 2 and (status, b"")
    assert write(store.section | {"max_bytes": "1KB"}, tmp_path, sample(50)) == []
    assert store.events() == sample(50)


def test_a_short_retry_after_is_waited_for(store, tmp_path):
    store.judge = lambda request, _: len(store.requests) == 1 and (429, b"", ("retry-after", "1"))
    write(store.section, tmp_path, sample(5))
    assert store.events() == sample(5) and store.times[1] - store.times[0] >= 1


@pytest.mark.parametrize("form", [str, lambda seconds: formatdate(time.time() + seconds, usegmt=True)])
def test_a_long_retry_after_holds_the_batch_and_no_request_is_made_meanwhile(store, tmp_path, form):
    store.judge = lambda request, _: (503, b"", ("retry-after", form(600)))
    section = store.section | {"headers": {"x-test": str(tmp_path)}}  # A later test's server may get the same port.
    for attempt in (1, 2):
        with pytest.raises(Unavailable, match=r"^Unavailable: .*503"):
            write(section, tmp_path, sample(5), attempt=attempt)
    assert len(store.requests) == 1

import json
import time
from contextlib import contextmanager
from itertools import count

import httpx
import pyarrow as pa
import pytest

from shardmill.errors import InvalidInput, Unavailable
from shardmill.testing import TargetContract, TargetStore
from shardmill.testing.writing import CLOCK, build, check, write
from tests.sinks.receiver import Receiver
from tests.sinks.servers import prometheus_server
from tests.support import figures, text

NOW, HOUR, DAY = int(CLOCK), 3600, 86400
_prefixes = count()


class Store(TargetStore):
    """Tests share a server, and each has a prefix for its metrics."""

    exactly_once = keeps_types = False

    def __init__(self, port, relay=None, **settings):
        self.url, self.relay, self.prefix = f"http://127.0.0.1:{port}", relay, f"t{next(_prefixes)}_"
        url = f"http://127.0.0.1:{relay.port}" if relay else self.url
        self.section = {"type": "prometheus", "url": url, "prefix": self.prefix, **settings}

    def samples(self, now=NOW):
        """Each as its metric, its labels, its seconds from `now` and its value."""
        query = {"query": f'{{__name__=~"{self.prefix}.*"}}[40d]', "time": now + DAY}
        found = []
        for each in httpx.get(f"{self.url}/api/v1/query", params=query).json()["data"]["result"]:
            name = each["metric"].pop("__name__").removeprefix(self.prefix)
            found += [(name, each["metric"], round(at - now, 3), float(value)) for at, value in each["values"]]
        return sorted(found, key=lambda each: (each[0], sorted(each[1].items()), each[2]))

    def values(self):
        return [(at, value) for _, _, at, value in self.samples()]

    def events(self):
        return [
            {name: f"{value:.0f}", **{key.replace("tag___a_b", "__tag__:a b"): each for key, each in labels.items()}}
            for name, labels, _, value in self.samples()
        ]

    def failing_midway(self):
        return self.relay.failing_after(90_000)  # The sample's padding compresses to a twentieth.


@pytest.fixture(scope="module")
def prometheus():
    with prometheus_server() as port:
        write({"type": "prometheus", "url": f"http://127.0.0.1:{port}"}, None, points((0, 1)))
        yield port


@pytest.fixture(scope="module")
def lenient():
    with prometheus_server("storage: {tsdb: {out_of_order_time_window: 1d}}") as port:
        write({"type": "prometheus", "url": f"http://127.0.0.1:{port}"}, None, points((0, 1)))
        yield port


@pytest.fixture
def store(prometheus):
    return Store(prometheus)


@pytest.fixture(params=["prometheus", "lenient"])
def either(request):
    return Store(request.getfixturevalue(request.param))


@contextmanager
def receiving(answer):
    """Gives the settings for a receiver that only takes writes, and its requests."""
    requests = []
    with Receiver(lambda request: requests.append(request) or answer(request)) as receiver:
        yield {"type": "prometheus", "url": f"{receiver.url}/push"}, requests


def points(*samples):
    return [{"__name__": "m", "__value__": str(v), "__time_nano__": str((NOW + at) * 10**9)} for at, v in samples]


def row(at, revision=1, **columns):
    return {"__time__": NOW + at, "__revision__": revision, **columns}


class TestPrometheus(TargetContract):
    @pytest.fixture
    def store(self, prometheus, relay_to):
        return Store(prometheus, relay_to(prometheus), values=["n"])


def test_the_numbers_of_a_row_become_samples_and_its_other_columns_labels(store, tmp_path, monkeypatch):
    monkeypatch.setenv("SITE", "eu")
    rows = [
        row(-60, **{"status": "200", "k8s.pod": "a", "ok": True, "tags": ["x"], "n": 3, "p95(ms)": 0.25}),
        row(-120, **{"status": "", "k8s.pod": None, "n": 1, "p95(ms)": None}),
        row(-180, status="500", n=None),
    ]
    assert write(store.section | {"static_labels": {"site": "${SITE}"}}, tmp_path, rows) == []
    labels = {"site": "eu", "status": "200", "k8s_pod": "a", "ok": "true", "tags": '["x"]'}
    assert store.samples() == [("n", labels, -60, 3), ("n", {"site": "eu"}, -120, 1), ("p95_ms_", labels, -60, 0.25)]


def test_values_and_labels_can_be_chosen_and_renamed(store, tmp_path):
    event = {"__time__": "2026-03-01T11:59:59.25Z", "status": 200, "rt": "1.5", "size": 7, "path": "/"}
    write(store.section | {"values": [{"seconds": "rt"}], "labels": [{"code": "status"}]}, tmp_path, [event])
    write(store.section | {"labels": ["status"]}, tmp_path, [event])
    assert store.samples() == [("seconds", {"code": "200"}, -0.75, 1.5), ("size", {"status": "200"}, -0.75, 7)]


def test_events_that_give_no_sample_are_refused_with_the_cause(store, tmp_path):
    bad = {
        "has no number": {"message": "text"},
        "is not a time": {"__time__": "soon", "n": 1},
        "in the future": {"__time__": NOW + HOUR, "n": 1},
        "two of its fields": {"a.b": "x", "a-b": "y", "n": 1},
        "not a valid metric point": {"__name__": "m", "__value__": [1]},
    }
    refused = write(store.section, tmp_path, [*bad.values(), *points((-1, "inf"))])
    assert [event for event, _ in refused] == list(bad.values())
    assert all(cause in reason for cause, (_, reason) in zip(bad, refused, strict=True))
    assert store.values() == [(-1, float("inf"))]


def test_a_batch_is_sorted_and_its_repeat_is_neither_stored_nor_refused(either, tmp_path):
    events = points(*((-at, at % 7) for at in range(1, 300)), (-5, 5), (-5, 9))
    for attempt in (1, 2):
        assert write(either.section | {"max_bytes": "1KB"}, tmp_path, events, attempt=attempt) == []
    write(either.section, tmp_path, points((0, 1)), "b2")
    assert write(either.section, tmp_path, events, attempt=3) == []
    assert either.values() == sorted([*((-at, at % 7) for at in range(1, 300)), (-4.999, 5), (-4.998, 9), (0, 1)])


def test_events_of_one_second_are_all_kept_although_two_batches_share_it(either, tmp_path):
    for batch, values in (("b1", [1]), ("b2", [1, 1]), ("b3", [2, 1])):
        assert write(either.section, tmp_path, points(*((-1, value) for value in values)), batch) == []
    assert either.values() == [(-1, 1), (-0.999, 1), (-0.998, 1), (-0.997, 2), (-0.996, 1)]


def test_a_second_holds_a_thousand_samples_of_a_series(store, tmp_path):
    events = points(*((-1, value) for value in range(1002)))
    for attempt in (1, 2):
        refused = write(store.section, tmp_path, events, attempt=attempt)
        assert [event for event, _ in refused] == events[1000:] and "use a rollup" in refused[0][1]
    assert len(store.values()) == 1000


def test_only_the_samples_that_are_out_of_order_are_refused(store, tmp_path):
    write(store.section, tmp_path, points((-10, 1)))
    late = points(*((-at, 2) for at in range(11, 3000)))
    for attempt in (1, 2):
        refused = write(store.section | {"max_bytes": "20KB"}, tmp_path, late + points((-9, 3)), "b2", attempt)
        assert [event for event, _ in refused] == late and "out_of_order_time_window" in refused[0][1]
    assert store.values() == [(-10, 1), (-9, 3)]


def test_a_server_that_allows_it_gets_samples_out_of_order(lenient, tmp_path):
    store = Store(lenient)
    for batch, at in enumerate((-10, -5 * HOUR, -20)):
        assert write(store.section, tmp_path, points((at, batch)), f"b{batch}") == []
    assert store.values() == [(-5 * HOUR, 1), (-20, 2), (-10, 0)]


@pytest.mark.parametrize(("server", "limit"), [("prometheus", HOUR), ("lenient", DAY)])
def test_exactly_the_samples_that_are_too_old_are_refused(request, tmp_path, server, limit):
    store, times = Store(request.getfixturevalue(server)), range(-limit - 3 * HOUR + 5, 0, 10)
    refused = write(store.section, tmp_path, points(*((at, 1) for at in times)))
    assert [event for event, _ in refused] == points(*((at, 1) for at in times if at < -limit))
    assert "too old" in refused[0][1] and store.values() == [(at, 1) for at in times if at > -limit]


def test_a_revised_window_adds_its_new_groups_and_only_a_changed_value_is_refused(either, tmp_path):
    write(either.section, tmp_path, [row(-60, host="a", n=1), row(-60, host="b", n=1), row(0, host="b", n=5)])
    revised = [row(-60, 2, host="a", n=1), row(-60, 2, host="b", n=2), row(-60, 2, host="c", n=1)]
    ((event, reason),) = write(either.section, tmp_path, revised, "b2")
    assert event == revised[1] and "its window was revised" in reason
    assert either.values() == [(-60, 1), (-60, 1), (0, 5), (-60, 1)]


@pytest.mark.parametrize(
    ("revisions", "stored"), [("skip", [({}, 1)]), ("label", [({"revision": "1"}, 1), ({"revision": "2"}, 2)])]
)
def test_revisions_can_be_skipped_or_labelled(store, tmp_path, revisions, stored):
    for revision in (1, 2):
        assert write(store.section | {"revisions": revisions}, tmp_path, [row(0, revision, n=revision)]) == []
    assert [(labels, value) for _, labels, _, value in store.samples()] == stored


def test_rows_that_differ_only_in_their_numbers_are_not_dropped_in_silence(store, tmp_path):
    rows = [row(0, status=200, n=1), row(0, status=404, n=1)]
    for attempt in (1, 2):
        ((event, reason),) = write(store.section, tmp_path, rows, attempt=attempt)
        assert event == rows[1] and "status is no metric, set 'labels'" in reason


def test_a_request_has_the_headers_of_the_protocol_and_its_labels_in_order(tmp_path):
    with receiving(lambda request: (204, b"")) as (section, requests):
        write(section | {"tenant": "shop"}, tmp_path, [{"b": "1", "Z": "2", "9": "3", "n": 1}])
    (request,) = requests
    names = ("content-encoding", "content-type", "x-prometheus-remote-write-version", "x-scope-orgid")
    assert [request.headers[name] for name in names] == ["snappy", "application/x-protobuf", "0.1.0", "shop"]
    body = pa.decompress(request.body, request.body[0], "snappy", asbytes=True)
    assert body.index(b"Z") < body.index(b"_9") < body.index(b"__name__") < body.index(b"\x01b")


def test_a_request_that_is_throttled_is_repeated_and_one_that_is_too_large_is_halved(tmp_path):
    answers = iter([(429, b"", ("retry-after", "0")), (413, b"")])
    with receiving(lambda request: next(answers, (204, b""))) as (section, requests):
        assert write(section, tmp_path, points((-2, 1), (-1, 1))) == []
    assert len(requests) == 4 and requests[0].body == requests[1].body != requests[2].body != requests[3].body


@pytest.mark.parametrize(
    ("status", "kind"), [(400, "Misconfigured"), (401, "Unauthorized"), (404, "Missing store"), (500, "Unavailable")]
)
def test_a_fault_of_the_receiver_or_its_set_up_holds_the_batch_and_fails_the_check(tmp_path, status, kind):
    with receiving(lambda request: (status, b"no")) as (section, _):
        with pytest.raises(Unavailable, match=f"^{kind}: "):
            write(section, tmp_path, points((-2, 1), (-1, 1)))
        with pytest.raises(Unavailable, match=f"^{kind}: "):
            check(section, tmp_path)


def test_a_series_that_the_receiver_refuses_fails_alone(tmp_path):
    events = [{"host": host, "n": 1} for host in ("a", "b", "FORBIDDEN", "c")]
    with receiving(lambda request: (400, b"bad") if b"FORBIDDEN" in request.body else (204, b"")) as (section, _):
        assert [event for event, _ in write(section, tmp_path, events)] == [events[2]]


@pytest.mark.parametrize(
    "settings",
    [
        {"labels": ["a.b", "a-b"]},
        {"values": [""]},
        {"static_labels": {"__x": "y"}},
        {"prefix": "a-"},
        {"query_url": "x"},
    ],
)
def test_wrong_settings_are_refused(settings):
    with pytest.raises(InvalidInput):
        build({"type": "prometheus", "url": "${URL}", **settings})


def test_metric_points_of_a_backlog_of_days_arrive_whole_from_several_workers(job):
    now = int(time.time())
    times = [at for at in range(-2 * DAY, 0, 600) for _ in range(3)]
    job.write("in/a.jsonl", text(json.dumps({"at": now + at, "host": "web", "rt": 1}) for at in times))
    with prometheus_server() as port:
        store, source = Store(port), {"format": "jsonl", "time": {"field": "at"}}
        rules = 'e_to_metric(names=[("rt", "latency")], labels="host")'
        job.configure(rules, source=source, targets={"default": store.section}, batch={"max_bytes": "4KB"})
        assert figures(job.run("--workers", "2")) == (len(times), len(times), 0, 0)
        found = [(name, labels, round(at)) for name, labels, at, _ in store.samples(now)]
    assert found == [("latency", {"host": "web"}, at) for at in times]

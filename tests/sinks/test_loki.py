import json
import time
from contextlib import closing
from itertools import count

import pytest

from shardmill.errors import InvalidInput, Unavailable
from shardmill.testing import TargetContract, TargetStore
from shardmill.testing.target_contract import sample
from shardmill.testing.writing import CLOCK, build, check, write
from sinks.loki.labels import OVERFLOW, LabelValues
from tests.sinks.loki_server import SECOND, LokiServer
from tests.support import figures, text

NOW, HOUR, DAY = int(CLOCK), 3600, 86400


class Store(TargetStore):
    def __init__(self, server, relay):
        self.server, self.relay = server, relay
        self.section = {"type": "loki", "url": f"http://127.0.0.1:{relay.port}", "labels": ["service"]}

    def events(self):
        return [line for _, _, line in self.server.entries()]

    def failing_midway(self):
        return self.relay.failing_after(15_000)  # The sample's padding compresses to almost nothing.


@pytest.fixture
def store(relay_to):
    with closing(LokiServer(NOW)) as server:
        yield Store(server, relay_to(server.port))


def timed(*times):
    return [{"__time__": str(at), "n": str(number)} for number, at in enumerate(times)]


class TestLoki(TargetContract):
    pass


def test_named_fields_become_labels_and_the_line_is_the_whole_event(store, tmp_path, monkeypatch):
    monkeypatch.setenv("TEAM", "shop")
    store.server.tenant = "shop"
    settings = {
        "labels": ["k8s.pod", "__tag__:zone", "status"],
        "static_labels": {"team": "${TEAM}"},
        "tenant": "${TEAM}",
    }
    events = [
        {"__time__": NOW - 2, "k8s.pod": 'a "b"\n', "__tag__:zone": "eu", "status": 200, "nested": {"x": [1.5]}},
        {"__time__": NOW - 1, "k8s.pod": "", "status": None},
    ]
    assert write(store.section | settings, tmp_path, events) == []
    assert [(at // SECOND, labels) for at, labels, _ in store.server.entries()] == [
        (NOW - 2, {"team": "shop", "k8s_pod": 'a "b"\n', "tag_zone": "eu", "status": "200"}),
        (NOW - 1, {"team": "shop"}),
    ]
    assert store.events() == events


def test_a_field_whose_name_needs_escaping_can_be_a_label(store, tmp_path):
    write(store.section | {"labels": [{"odd": 'a"\\b'}]}, tmp_path, [{'a"\\b': "x"}])
    assert store.server.entries()[0][1] == {"job": "shardmill", "odd": "x"}


@pytest.mark.parametrize(
    ("fields", "earliest", "precision"),
    [
        ({"__time__": str(NOW - 5)}, (NOW - 5) * SECOND, SECOND),
        ({"__time__": "2026-03-01T12:59:55.25+01:00"}, (NOW - 5) * SECOND + 250_000_000, 1_000_000),
        ({"__time__": NOW, "__time_ns_part__": "123456000"}, NOW * SECOND + 123_456_000, 1000),
        ({}, NOW * SECOND, SECOND),
    ],
)
def test_equal_events_of_one_instant_are_all_kept_once(store, tmp_path, fields, earliest, precision):
    for attempt in (1, 2):
        write(store.section, tmp_path, [{**fields, "message": "same"}] * 50, attempt=attempt)
    times = [at for at, _, _ in store.server.entries()]
    assert len(times) == 50 and all(earliest <= at < earliest + precision for at in times)


def test_events_of_one_second_keep_their_order_and_a_time_in_nanoseconds_is_exact(store, tmp_path):
    write(store.section, tmp_path, [*timed(*[NOW - 1] * 300), {"__time__": NOW, "__time_ns_part__": 7, "n": "300"}])
    assert [event["n"] for event in store.events()] == list(map(str, range(301)))
    assert store.server.entries()[-1][0] == NOW * SECOND + 7


def test_values_past_the_limit_stay_in_the_line_and_no_event_is_lost(store, tmp_path):
    section = store.section | {"labels": [{"id": "n"}], "max_label_values": 3}
    events = [{"n": "x" * 3000}, *({"n": str(number)} for number in range(20))]
    assert write(section, tmp_path, events[:10]) == write(section, tmp_path, events[10:], "b2") == []
    assert {labels["id"] for _, labels, _ in store.server.entries()} == {"0", "1", "2", OVERFLOW}
    assert sorted(event["n"] for event in store.events()) == sorted(event["n"] for event in events)


def test_a_value_that_has_been_idle_for_an_hour_makes_room():
    values = LabelValues(2)
    assert values.admit(["a", "b", "c"], 0) == {"c": OVERFLOW}
    assert values.admit(["b", "c"], HOUR - 1) == {"c": OVERFLOW}
    assert values.admit(["c", "a", "b"], HOUR) == {"a": OVERFLOW}


def test_only_the_entries_that_loki_refuses_become_dead_letters(store, tmp_path):
    good = timed(*range(NOW - 5 * HOUR, NOW, 60))[::-1]  # Newest first, and over more than Loki's window.
    bad = {
        "is not a time": {"__time__": "soon"},
        "too old": {"__time__": str(NOW - 8 * DAY)},
        "max entry size": {"__time__": str(NOW - 4 * HOUR), "message": "x" * 300_000},
        "too new": {"__time__": str(NOW + HOUR)},
    }
    refused = write(store.section, tmp_path, [*good[:100], *bad.values(), *good[100:]])
    assert [event for event, _ in refused] == list(bad.values())
    assert all(cause in reason for cause, (_, reason) in zip(bad, refused, strict=True))
    assert store.events() == good[::-1]


@pytest.mark.parametrize("start", [NOW - 30 * DAY, NOW - 3 * HOUR, NOW + DAY], ids=["old", "behind", "new"])
def test_a_run_of_refused_times_takes_few_requests(store, tmp_path, start):
    write(store.section, tmp_path, timed(NOW), "b0")
    events = timed(*range(start, start + 2000), NOW - 1)
    assert [event for event, _ in write(store.section, tmp_path, events)] == events[:-1]
    assert len(store.events()) == 2 and len(store.server.requests) < 20


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ((400, b"missing required labels 'app' for user 'a'"), "Misconfigured"),
        ((260, b"ingestion blocked for user 'a'"), "Misconfigured"),
        ((429, b"maximum active stream limit exceeded"), "Throttled"),
        ((500, b"empty ring"), "Unavailable"),
    ],
)
def test_a_fault_of_loki_or_its_set_up_holds_the_batch(store, tmp_path, answer, kind):
    store.server.judge = lambda request: answer
    with pytest.raises(Unavailable, match=f"^{kind}: .*{answer[1].decode()}"):
        write(store.section, tmp_path, sample(20))
    assert len(store.server.requests) == 1


def test_a_batch_that_is_larger_than_the_rate_limit_lets_through_is_finished(store, tmp_path):
    numbers = count()
    store.server.judge = lambda request: (429, b"ingestion rate limit exceeded") if next(numbers) % 3 == 2 else None
    assert write(store.section | {"max_bytes": "1KB"}, tmp_path, sample(100)) == []
    assert store.events() == sample(100)


def test_the_check_fails_for_a_missing_tenant_or_a_wrong_path_and_takes_the_full_path(store, tmp_path):
    url, store.server.tenant = store.section["url"], "a"
    check(store.section | {"tenant": "a", "url": f"{url}/loki/api/v1/push"}, tmp_path)
    for settings, kind in [({}, "Unauthorized"), ({"url": f"{url}/grafana"}, "Missing store")]:
        with pytest.raises(Unavailable, match=f"^{kind}: "):
            check(store.section | settings, tmp_path)


@pytest.mark.parametrize(
    "settings",
    [
        {"labels": [{"a-b": "x"}]},
        {"labels": ["2xx"]},
        {"labels": ["a.b", "a-b"]},
        {"labels": list("abcdefghijklmnopq")},
        {"static_labels": {}},
        {"static_labels": {"__name__": "x"}},
        {"max_label_values": 0},
    ],
)
def test_wrong_settings_are_refused(settings):
    with pytest.raises(InvalidInput):
        build({"type": "loki", "url": "${URL}", **settings})


def test_a_backlog_of_days_arrives_whole_from_several_workers(job, store):
    store.server.now, now = None, int(time.time())
    times = [now - 9 * DAY, *range(now - 2 * DAY, now, 120)]
    job.write("in/a.jsonl", text(json.dumps({"at": at, "service": "web"}) for at in times))
    source = {"format": "jsonl", "time": {"field": "at"}}
    job.configure(source=source, targets={"default": store.section}, batch={"max_bytes": "8KB"})
    assert figures(job.run("--workers", "2")) == (len(times), len(times) - 1, 0, 1)
    assert [event["at"] for event in store.events()] == times[1:]

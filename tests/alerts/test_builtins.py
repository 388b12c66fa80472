import pytest

from shardmill.alerts import BUILTINS, Alerts, evaluate
from shardmill.alerts.expressions import parse_condition
from shardmill.ledger.alerts import AlertLedger
from shardmill.ledger.presence import announce
from tests.monitoring.support import DAY, HOUR, MINUTE, vendor_query
from tests.support import needs_shared

CHANGED = "(ratio_1d > 1.2 || ratio_1d < 0.8) && (ratio_1w > 1.2 || ratio_1w < 0.8)"
VENDOR_RULES = {
    "latency": ("lags > 120", 5 * MINUTE),
    "exceptions": ("true", 10 * MINUTE),
    **dict.fromkeys(("delivery_ratio", "source_count", "delivered_count"), (CHANGED, HOUR)),
}


@pytest.fixture(autouse=True)
def running(recorded):
    recorded.producer()
    recorded.add_shard("a")


def firing(recorded):
    evaluate(recorded.monitor, forced=True)
    return {state.name: state.alerts for state in Alerts(recorded.monitor).states() if state.status == "firing"}


def test_over_eight_days_only_a_real_change_is_notified_and_then_its_end(recorded, webhook):
    AlertLedger(recorded.client, "test").set_file_rules([{"builtin": "all", "notify": [webhook.url]}])
    assert [state.name for state in Alerts(recorded.monitor).states()] == [
        name for name in BUILTINS if name != "retained_wal"
    ]
    for hour in range(8 * 24):
        usual = 1000 if 8 <= hour % 24 < 18 else 100
        # The second day's drop has no week to compare with.
        recorded.pass_time(HOUR, usual // 2 if hour in (24 + 3, 7 * 24 + 10) else usual, step=15 * MINUTE)
        evaluate(recorded.monitor)
    assert [title.partition(":")[0] for title in webhook.titles] == [
        "[firing] test/delivered_count",
        "[firing] test/source_count",
        "[resolved] test/delivered_count",
        "[resolved] test/source_count",
    ]
    assert "Events read: -50% on a day ago, -50% on a week ago" in webhook.titles[1]
    assert "2,000 events in 60 min, against 4,000 events and 4,000 events" in webhook.received[1]["message"]


@needs_shared
def test_the_built_in_rules_agree_with_the_vendors_queries_where_there_is_history(recorded):
    def by_queries():
        rows = {name: recorded.query(vendor_query(name), window) for name, (_, window) in VENDOR_RULES.items()}
        return {name for name, (text, _) in VENDOR_RULES.items() if any(map(parse_condition(text).matches, rows[name]))}

    for hours, rest in ((6, 6 * DAY), (6, DAY)):
        recorded.pass_time(hours * HOUR, 1000)
        recorded.now += rest - hours * HOUR
    for figures, expected in [
        ({"ingest": 1100}, set()),
        ({"ingest": 2000}, {"source_count", "delivered_count"}),
        ({"ingest": 1000, "deliver": 500}, {"delivery_ratio", "delivered_count"}),
        ({"ingest": 500, "deliver": 1000}, {"delivery_ratio", "source_count"}),
    ]:
        recorded.pass_time(HOUR, **figures)
        assert set(firing(recorded)) == by_queries() == expected
    recorded.pass_time(HOUR - 5 * MINUTE, 1000)
    recorded.fail("ct_int: 'x' is not an integer", line=1)
    recorded.pass_time(5 * MINUTE, 1000)
    recorded.producer(oldest=recorded.now - 121, waiting={"a": recorded.now - 121})
    assert set(firing(recorded)) == by_queries() == {"latency", "exceptions"}


@pytest.mark.parametrize(("day", "week", "fires"), [(1000, 1000, True), (1010, 1000, False), (1000, 0, False)])
def test_a_change_must_be_over_a_fifth_against_both_a_day_and_a_week(recorded, day, week, fires):
    for events, rest in ((week, 6 * DAY), (day, DAY), (1210, HOUR)):
        recorded.pass_time(HOUR, events)
        recorded.now += rest - HOUR
    assert ("source_count" in firing(recorded)) is fires


def test_warnings_and_backfills_raise_no_alert(recorded):
    recorded.fail("e_regex matched nothing", level="WARNING", line=1)
    recorded.fail("ct_int: 'x' is not an integer", lane="backfill")
    recorded.commit(1000, latency=900, lane="backfill")
    assert not firing(recorded)


def test_a_missing_producer_or_missing_workers_fire_after_a_moment(recorded):
    recorded.producer(alone_since=recorded.now)
    assert not firing(recorded)
    recorded.now += 11
    (alert,) = firing(recorded)["liveness"]
    assert (alert.labels, "shardmill worker" in alert.advice) == ({"part": "workers"}, True)
    recorded.producer(lasts=5)
    recorded.now += 11
    (alert,) = firing(recorded)["liveness"]
    assert (alert.labels, "producer is gone" in alert.advice) == ({"part": "producer", "host": "web-1"}, True)


@pytest.mark.parametrize(
    ("report", "advice"),
    [
        ({"trend": -1000}, "is shrinking, and should be gone in 300 s"),
        ({"trend": 1000}, "2 workers process 1,000 bytes. Use 5:"),
        ({"trouble": (1, "Unauthorized: HTTP 401")}, "The source refuses the credential"),
    ],
)
def test_the_latency_alert_says_what_to_do(recorded, report, advice):
    announce(recorded.client, "worker", 2)
    recorded.pass_time(MINUTE, 600, step=MINUTE)
    recorded.producer(oldest=recorded.now - 200, backlog=300_000, **report)
    assert advice in firing(recorded)["latency"][0].advice


@pytest.mark.parametrize(
    ("message", "details", "advice"),
    [
        ("target 'audit': Unauthorized: bad password", {"action": "deliver"}, "target 'audit' refuses the credential"),
        ("target 'audit': Missing store: no table", {"action": "deliver"}, "target 'audit' does not exist"),
        ("the job goes on with its earlier rules: rules.dsl:2: oops", {}, "kept the earlier one"),
        ("ct_int: 'x' is not an integer", {"line": 4, "sample": "x"}, "Fix line 4 of the script"),
    ],
)
def test_the_exceptions_alert_says_what_to_do_and_ends_after_its_window(recorded, message, details, advice):
    recorded.fail(message, **details)
    (alert,) = firing(recorded)["exceptions"]
    assert advice in alert.advice and message in alert.description
    recorded.now += 10 * MINUTE + 1
    assert not firing(recorded)

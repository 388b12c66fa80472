import time

import pytest

from shardmill.alerts import Alerts, evaluate
from shardmill.ledger.history import added_up
from tests.monitoring.support import DAY, HOUR


@pytest.mark.parametrize(
    ("week", "day", "today", "expected"),
    [
        ((1000, 1000), (1000, 1000), (1100, 1100), set()),
        ((1000, 1000), (1000, 1000), (1000, 500), {"delivery_ratio", "delivered_count"}),
        ((1000, 1000), (1000, 1000), (2000, 1000), {"delivery_ratio", "source_count"}),
        ((500, 500), (1000, 1000), (500, 500), set()),
        ((1000, 1000), (500, 500), (500, 500), set()),
    ],
)
def test_a_comparison_fires_when_its_figure_differs_from_both_a_day_and_a_week_ago(
    recorded, week, day, today, expected
):
    for (ingest, deliver), rest in ((week, 6 * DAY), (day, DAY), (today, HOUR)):
        recorded.pass_time(HOUR, ingest, deliver=deliver)
        recorded.now += rest - HOUR
    evaluate(recorded.monitor)
    assert {state.name for state in Alerts(recorded.monitor).states() if state.status == "firing"} == expected


def test_figures_and_error_counts_expire_after_31_days_and_the_totals_stay(recorded):
    now, history = time.time(), recorded.monitor.history
    for age, events in ((31 * DAY + HOUR, 1000), (31 * DAY - HOUR, 20), (DAY, 3)):
        recorded.now = now - age
        recorded.commit(events)
        recorded.fail("ct_int: 'x' is not an integer")
    for read in (history.minutes, history.half_hours):
        assert added_up(read(now - 32 * DAY, now))["ingest"] == 23
    assert added_up(history.errors(now - 32 * DAY, now, HOUR // 2)).total() == 2
    assert [shards["a"].ingest for _, shards in history.shards(now - 32 * DAY, now, HOUR)] == [20, 3]
    assert recorded.monitor.counters()["ingest"] == 1023

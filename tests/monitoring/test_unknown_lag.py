import time

from shardmill.monitoring.series import value_during


def test_lag_and_backlog_are_not_known_while_a_job_is_stopped(recorded):
    recorded.producer(lasts=90, stopping=True)
    recorded.now += 210
    monitor = recorded.monitor
    values = monitor.series(recorded.start, recorded.now).values
    assert values["lag"] == values["freshness"] == values["backlog"] == [0, 0, None, None]
    assert value_during(monitor.history, monitor.status(), "backlog", 60) is None


def test_the_gap_stays_after_the_job_has_started_again(recorded):
    recorded.now = time.time()  # The gap ends by Redis's own clock.
    minute = recorded.now // 60 * 60
    recorded.producer(lasts=minute - 190 - recorded.now, stopping=True)
    recorded.producer()
    assert recorded.monitor.series(minute - 240, minute).values["lag"] == [0, None, None, None]


def test_the_backlog_is_not_known_while_the_producer_is_dead(recorded):
    recorded.producer(lasts=5)
    recorded.now += 150
    assert recorded.monitor.series(recorded.start, recorded.now).values["backlog"] == [None] * 3

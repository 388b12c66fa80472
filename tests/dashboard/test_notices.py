import pytest

from shardmill.alerts import Alert
from shardmill.dashboard.notices import job_notices, replay_notice
from shardmill.dashboard.replays import Replay
from tests.monitoring.support import VOLATILE, Recorded


@pytest.fixture
def recorded(make_redis):
    return Recorded(make_redis(*VOLATILE))


def notices(recorded, **alerts):
    labels, monitor = {"action": "deliver"}, recorded.monitor
    firing = [(rule, Alert(labels, "firing", 6, title, "", "Old advice.", 0, 1)) for rule, title in alerts.items()]
    return [
        f"{each.heading} {each.text}" for each in job_notices(monitor, monitor.overview(), monitor.status(), firing)
    ]


def test_an_outage_that_is_over_leaves_no_notice_but_refused_events_do(recorded):
    recorded.producer()
    recorded.fail("target 'default': out is not a folder", action="deliver")
    assert notices(recorded, exceptions="1 error in deliver") == []
    recorded.fail("too long for its column", action="deliver", sample='{"a": "b"}')
    assert notices(recorded, exceptions="2 errors in deliver") == ["Alert: 2 errors in deliver. Old advice."]


def test_a_notice_ends_with_its_cause_although_the_alert_has_not_been_checked_again(recorded):
    recorded.producer(lasts=5)
    recorded.now += 60
    [dead] = notices(recorded, liveness="The producer has been gone")
    assert dead.startswith("The producer is not running.")
    recorded.producer(alone_since=recorded.now - 20)
    [alone] = notices(recorded, liveness="The producer has been gone")
    assert alone.startswith("No worker is running.")
    recorded.producer()
    assert notices(recorded, liveness="All workers have been gone") == []


def test_an_alert_gives_advice_only_if_no_notice_tells_of_the_present(recorded):
    recorded.producer(trouble=(recorded.now, "in/ is gone"))
    assert notices(recorded, latency="Late") == ["The source cannot be read. in/ is gone", "Alert: Late. "]
    recorded.producer()
    assert notices(recorded, latency="Late") == ["Alert: Late. Old advice."]


def test_a_paused_job_that_is_stopped_too_does_not_promise_to_go_on_when_resumed(recorded):
    recorded.ledger.set_paused(True)
    recorded.producer()
    assert "start it again" not in notices(recorded)[0]
    recorded.producer(lasts=0, stopping=True)
    recorded.now += 1
    [paused] = notices(recorded)
    assert paused.startswith("Paused.") and "start it again" in paused


def test_the_notice_of_a_replay_is_green_only_if_all_passed_and_does_not_stay():
    def tone(state, failed, dead_letters, age=0):
        summary = {"ingest": 3, "deliver": 3 - failed, "dropped": 0, "failed": failed}
        notice = replay_notice(Replay(state, 90, summary, ended=100), dead_letters, 100 + age)
        return notice and notice.tone

    assert [tone("done", 0, 0), tone("done", 2, 2), tone("failed", 0, 3)] == ["good", "warn", "bad"]
    assert tone("done", 2, 0) is tone("failed", 0, 0) is tone("done", 0, 0, age=600) is None

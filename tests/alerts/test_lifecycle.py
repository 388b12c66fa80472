from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from shardmill.alerts import Alerts, evaluate
from shardmill.alerts.subprocess_runner import SubprocessRunner, fork_lock
from shardmill.core.settings import BadSetting
from shardmill.errors import InvalidInput
from shardmill.ledger.alerts import AlertLedger
from tests.monitoring.support import DAY, HOUR, MINUTE
from tests.sinks.receiver import Receiver

BY_SHARD = """* | select split_part("_etl_:connector_meta.task_name", '#', 2) as shard,
    sum("_etl_:connector_metrics.failed") as failed where "_etl_:connector_meta.action" = 'ingest' group by shard"""


@pytest.fixture
def alerts(recorded):
    return Alerts(recorded.monitor)


@pytest.fixture
def save(alerts, webhook):
    def save(**settings):
        kind = {} if "query" in settings else {"figure": "failed", "above": 1}
        alerts.save_rule({"name": "mine", "window": "1m", "every": "1m", "notify": [webhook.url], **kind, **settings})

    return save


def minutes(recorded, *failures, **figures):
    """The rule's status after each minute, in which so many events fail."""
    statuses = []
    for failed in failures:
        recorded.pass_time(MINUTE, 1000, step=MINUTE, failed=failed, **figures)
        evaluate(recorded.monitor)
        statuses.append(state(recorded).status)
    return statuses


def state(recorded):
    return Alerts(recorded.monitor).states()[-1]


def kinds(webhook):
    return [title.split()[0].strip("[]") for title in webhook.titles]


def test_an_alert_fires_after_so_many_checks_in_a_row_and_recovers(recorded, alerts, save, webhook):
    save(consecutive=2)
    assert minutes(recorded, 600, 0) == ["pending", "inactive"]
    assert minutes(recorded, 600, 600, 600, 0) == ["pending", "firing", "firing", "inactive"]
    assert [(each["title"], each["type"]) for each in webhook.received] == [
        ("[firing] test/mine: Events failed: 10 events/s, above 1 events/s", "failure"),
        ("[resolved] test/mine: Events failed: 10 events/s, above 1 events/s", "success"),
    ]
    assert set(webhook.paths) == {"/hooks/s3cret?token=t0ken"}
    assert [entry.event for entry in alerts.history()] == ["sent", "resolved", "sent", "firing"]


def test_an_alert_that_goes_on_is_repeated_and_recovery_is_optional(recorded, save, webhook):
    save(repeat="3m", recovery=False)
    minutes(recorded, *[600] * 7, 0)
    assert kinds(webhook) == ["firing"] * 3


def test_an_alert_that_outlives_its_silence_is_sent(recorded, alerts, save, webhook):
    save()
    alerts.silence(150, rule="mine")
    alerts.silence(DAY, labels={"severity": "low"})
    assert minutes(recorded, 600, 600) == ["firing"] * 2
    assert state(recorded).alerts[0].silenced and not webhook.received
    minutes(recorded, 600)
    assert (kinds(webhook), len(alerts.silences())) == (["firing"], 1)


def test_a_failed_notification_is_shown_and_retried_in_order(recorded, alerts, save, webhook):
    save()
    webhook.status = 503
    minutes(recorded, 600, 0)
    assert [(each.status, each.attempts, each.error) for each in alerts.unsent()] == [
        ("firing", 2, "the service answered with HTTP status 503"),
        ("resolved", 0, ""),
    ]
    shown = msgspec.json.encode([alerts.unsent(), alerts.history(), alerts.rules(), alerts.states()]).decode()
    assert "not sent" in shown and not any(secret in shown for secret in ("s3cret", "t0ken", "127.0.0.1"))
    webhook.status = 200
    minutes(recorded, 0)
    assert (kinds(webhook), alerts.unsent()) == (["firing", "resolved"], [])


def test_a_notification_is_given_up_after_a_day(recorded, alerts, save):
    save(notify=["slack://token"], recovery=False)
    minutes(recorded, 600)
    assert alerts.unsent()[0].error == "this is not a URL that Apprise can use"
    recorded.now += DAY
    minutes(recorded, 0)
    assert (alerts.unsent(), alerts.history()[0].event) == ([], "given up")


def test_a_notification_waits_for_an_evaluator_that_has_its_variable(recorded, alerts, save, webhook, monkeypatch):
    save(notify=["${TEST_ALERT_URL}"])
    minutes(recorded, 600, 600)
    assert alerts.unsent()[0].error == "the environment variable TEST_ALERT_URL is not set"
    monkeypatch.setenv("TEST_ALERT_URL", webhook.url)
    minutes(recorded, 600)
    assert kinds(webhook) == ["firing"]


def test_many_evaluators_notify_once(recorded, save, webhook):
    save()
    with ThreadPoolExecutor(6) as pool:
        for failed in (600, 0) * 5:
            recorded.pass_time(MINUTE, 1000, step=MINUTE, failed=failed)
            list(pool.map(lambda forced: evaluate(recorded.monitor, forced=forced), [True, False] * 3))
    evaluate(recorded.monitor)
    assert kinds(webhook) == ["firing", "resolved"] * 5


def test_groups_are_judged_alone_and_share_a_notification(recorded, save, webhook):
    severities = [{"condition": "failed > 100", "severity": "critical"}]
    save(query=BY_SHARD, condition="failed > 5", group_by="shard", severities=severities, title="${shard}: ${failed}")
    recorded.commit(1000, failed=500, shards=("b",))
    recorded.commit(1000, failed=1, shards=("c",))
    minutes(recorded, 10)
    assert {alert.title: alert.severity for alert in state(recorded).alerts} == {
        "a: 10": "medium",
        "b: 500": "critical",
    }
    minutes(recorded, 10)
    assert webhook.titles == ["[firing] test/mine: 2 alerts", "[resolved] test/mine: b: 500"]


def test_a_rule_may_count_rows_and_miss_data(recorded, save):
    save(query=BY_SHARD, condition="failed > 0", count=">= 2", no_data="high")
    assert minutes(recorded, 1) + minutes(recorded, 1, shards=("a", "b")) == ["inactive", "firing"]
    minutes(recorded, 0, shards=())
    assert [(alert.labels, alert.severity) for alert in state(recorded).alerts] == [({"data": "none"}, "high")]


def test_a_failed_check_neither_counts_nor_resolves(recorded, save, webhook):
    save(query=BY_SHARD, condition="failed > 0")
    minutes(recorded, 1)
    save(query=BY_SHARD, condition="faild > 0")
    assert minutes(recorded, 0) == ["error"]
    assert state(recorded).note == "the query has no column 'faild'; it has shard, failed"
    assert (len(state(recorded).alerts), kinds(webhook)) == (1, ["firing"])


def test_a_query_and_a_notification_also_work_in_a_process_of_their_own(recorded, save, webhook):
    save(query="* | select count(*) as n", condition="n == 0", description="<!channel> ${n}")
    runner = SubprocessRunner(recorded.url)
    with fork_lock:
        evaluate(recorded.monitor, run_query=runner.run_query, send=runner.send)
    assert "< !channel> 0" in webhook.received[0]["message"]


@pytest.mark.parametrize(("every", "wait"), [("90s", 90), ("hourly", HOUR - 60), ("30 9 * * *", 9.5 * HOUR - 60)])
def test_a_rule_is_checked_when_its_schedule_says(recorded, save, every, wait):
    save(every=every)
    minutes(recorded, 0)
    first = recorded.now
    for recorded.now, checked in ((first + wait - 1, first), (first + wait, first + wait)):
        evaluate(recorded.monitor)
        assert state(recorded).checked == checked


def test_saving_a_listed_rule_again_keeps_its_hidden_url(recorded, alerts, save, webhook):
    save()
    alerts.save_rule(msgspec.structs.replace(alerts.rules()[-1].rule, above=2))
    minutes(recorded, 600)
    assert "above 2" in webhook.titles[0]


def test_saved_rules_replace_built_in_ones_but_not_those_of_the_job_file(recorded, alerts, save):
    AlertLedger(recorded.client, "test").set_file_rules([{"name": "behind", "builtin": "latency"}])
    alerts.save_rule({"builtin": "liveness", "enabled": False})
    origins = {listed.rule.name: listed.origin for listed in alerts.rules()}
    assert (origins["behind"], origins["liveness"], "latency" in origins) == ("file", "dashboard", False)
    assert state(recorded).status == "paused"
    alerts.delete_rule("liveness")
    assert {listed.rule.name: listed.origin for listed in alerts.rules()}["liveness"] == "builtin"
    with pytest.raises(BadSetting, match="change it there"):
        save(name="behind")
    with pytest.raises(BadSetting, match="must be the whole URL"):
        save(notify=["json://127.0.0.1/${DATABASE_PASSWORD}"])
    with pytest.raises(InvalidInput, match="not a saved rule"):
        alerts.delete_rule("behind")


def test_a_corrected_url_gets_the_alert_at_once_and_the_old_one_nothing_more(recorded, alerts, save, webhook):
    with Receiver(lambda request: tried.append(request) or (404, b"")) as wrong:
        tried = []
        save(notify=[wrong.url], every="1h")
        minutes(recorded, 600)
        save(every="1h")
        minutes(recorded, 600, 600)
    assert (len(tried), kinds(webhook), alerts.unsent()) == (1, ["firing"], [])


def test_an_added_url_gets_a_firing_alert_and_the_others_no_copy(recorded, save, webhook):
    save()
    minutes(recorded, 600)
    save(notify=[webhook.url, f"{webhook.url}2"])
    minutes(recorded, 600, 0)
    assert list(zip(kinds(webhook), (path[-1] for path in webhook.paths), strict=True))[:2] == [
        ("firing", "n"),
        ("firing", "2"),
    ]
    assert kinds(webhook)[2:] == ["resolved"] * 2


def test_a_deleted_rule_gives_up_what_it_could_not_send(recorded, alerts, save, webhook):
    save()
    webhook.status = 503
    minutes(recorded, 600)
    alerts.delete_rule("mine")
    minutes(recorded, 600, 600)
    assert (len(webhook.paths), alerts.unsent(), alerts.history()[0].event) == (1, [], "given up")


@pytest.mark.parametrize("recovery", [True, False])
@pytest.mark.parametrize("change", ["deleted", "disabled", "silenced"])
def test_an_alert_that_was_sent_gets_its_recovery_whatever_becomes_of_the_rule(
    recorded, alerts, save, webhook, change, recovery
):
    save(recovery=recovery)
    minutes(recorded, 600)
    {
        "deleted": lambda: alerts.delete_rule("mine"),
        "disabled": lambda: save(enabled=False, recovery=recovery),
        "silenced": lambda: alerts.silence(DAY),
    }[change]()
    minutes(recorded, 600, 0, 0)
    assert kinds(webhook) == ["firing", "resolved"][: 1 + recovery]
    assert [entry.event for entry in alerts.history()].count("resolved") == 1


def test_an_alert_that_was_stored_without_its_urls_is_not_sent_again_and_recovers(recorded, save, webhook):
    save()
    minutes(recorded, 600)
    ledger = AlertLedger(recorded.client, "test")
    stored = msgspec.json.decode(ledger.read("states")[0]["mine"])
    del stored["recovery"], stored["alerts"][0]["urls"]
    ledger.put("states", "mine", stored)
    minutes(recorded, 600, 0)
    assert kinds(webhook) == ["firing", "resolved"]

import pytest

TO_NUMBER = 'e_set("n", ct_int(v("message")))'


def advice(job):
    return {rule["name"]: alert["advice"] for rule in job.json("alerts")["rules"] for alert in rule["alerts"]}


@pytest.fixture
def failing(job, server):
    rules = [{"name": "large", "target": "default", "query": "n > 5"}]
    job.use(server).configure(TO_NUMBER, alerts=rules).write("in/a.log", "1\n7\nx\n")
    job.run("--workers", "1")
    return rules


def test_advice_on_failed_events_is_kept_from_a_query_and_ends_when_a_replay_delivers_them(job, failing):
    job.command("failed", "replay", "job.yaml", "--workers", "1", status=None)
    before = advice(job)
    assert "Fix line 1" in before["exceptions"]
    assert before["large"].startswith("Look at what matched: run the rule's query on 'default'")
    job.configure('e_set("n", 0)', alerts=failing)
    job.command("failed", "replay", "job.yaml", "--workers", "1")
    assert list(advice(job)) == ["large"]

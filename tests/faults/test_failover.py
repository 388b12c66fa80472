import pytest

from shardmill.errors import InvalidInput
from shardmill.ledger.server.connection import connect
from shardmill.ledger.server.sentinel import SentinelUrl
from tests.faults.failover import failovers
from tests.faults.workloads import Workload


def test_failovers_lose_and_repeat_nothing(tmp_path):
    cases = [("kill_ahead_of_replicas", "before plan"), ("hang", "before claim")]
    assert len(list(failovers(tmp_path, 1, Workload(tmp_path), cases, down_after=2))) == 2


def test_a_sentinel_url_gives_each_login_and_address():
    url = SentinelUrl.parse(
        "sentinel://me:p%40ss@a:1,b,[::1]:3/logs/2?sentinel_password=x&tls=true&ssl_ca_certs=ca.pem"
    )
    assert (url.sentinels, url.name) == ([("a", 1), ("b", 26379), ("::1", 3)], "logs")
    assert url.primary == {"username": "me", "password": "p@ss", "db": 2, "ssl_ca_certs": "ca.pem"}
    assert (url.sentinel_login, url.uses_tls) == ({"password": "x"}, True)


@pytest.mark.parametrize("rest", ["a:1", "a:1,/logs", "a:x/logs", "a/logs?ssl_ca_certs=x", "a/0;sentinel://b/0"])
def test_a_wrong_sentinel_url_is_refused_with_the_right_form_and_without_its_password(rest):
    with pytest.raises(InvalidInput, match="PRIMARY_NAME") as refusal:
        connect(f"sentinel://:hunter2@{rest}")
    assert "hunter2" not in str(refusal.value)

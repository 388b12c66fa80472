import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.alerts.validation import parse_rule
from shardmill.core.settings import BadSetting
from tests.fuzzing import damaged

TEXTS = ["${host} has ${__count__} rows", "*/5 9-17 * * mon", "15m", "> 3", "a: 1 | select count(*) c"]


@settings(max_examples=300)
@given(st.sampled_from(["title", "every", "window", "repeat", "count", "query"]), damaged(TEXTS))
def test_a_damaged_rule_is_refused_or_can_be_stored_and_scheduled(key, text):
    try:
        rule = parse_rule({"name": "a", "query": "*", key: text})
    except BadSetting as error:
        assert error.keys in ((), (key,))
    else:
        assert msgspec.json.encode(rule) and rule.next_check(1.8e9) > 1.8e9


@pytest.mark.parametrize(
    ("given", "cause"), [({"query": "a " * 20_000}, "at most 30000"), ({"title": "\ud800"}, "not valid Unicode")]
)
def test_a_rule_that_could_not_be_stored_or_run_is_refused_at_once(given, cause):
    with pytest.raises(BadSetting, match=cause):
        parse_rule({"name": "a", "query": "*", **given})


def test_a_rule_takes_spl_and_the_names_of_the_job_s_targets_as_tables():
    targets = {name: {"type": "logstore"} for name in ("web", "users")}
    for query in ("* | where a = 'b' | stats n = count(*)", "* | select count(*) from web join users using (id)"):
        assert parse_rule({"name": "a", "target": "web", "query": query}, targets).query == query
    with pytest.raises(BadSetting, match="unknown function 'nope'"):
        parse_rule({"name": "a", "target": "web", "query": "* | where nope(1)"}, targets)

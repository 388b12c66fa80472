from tests.rules import support
from tests.rules.functions.test_syslog import SENT
from tests.rules.spl.support import run


def test_parse_syslog_gives_the_fields_of_e_syslog():
    events = [{"m": case[0]} for case in SENT]
    assert run("* | parse-syslog -prefix='s_' m", events) == support.run('e_syslog("m", "s_")', events)


def test_merge_json_keeps_types_and_leaves_the_time_and_typed_fields_alone():
    script = "* | extend n = 1 | merge-json m | where b is null and cast(a as bigint) = 2 | project-away m"
    event = {"__time__": "5", "m": '{"__time__": 6, "n": 9, "a": 2, "b": null, "c": {"d": [true]}}'}
    assert run(script, [event]) == [{"__time__": "5", "n": "1", "a": 2, "b": None, "c": {"d": [True]}}]

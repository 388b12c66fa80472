import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardmill.rules.functions.grok import grok
from shardmill.rules.functions.grok_library import PATTERNS
from shardmill.rules.runtime.patterns import compile_pattern
from tests.rules.support import run

SAMPLES = {
    "QS": (r'"a \" b"', '"a" b"'),
    "CHINAID": ("11010519491231002X", "11010519491331002X"),
    "EXTRACTJSON": ('{"a": {"b": "}"}}', '{"a": {'),
    "NUMBER": ("-.5", "1.2.3"),
    "BASE16FLOAT": ("0x1f.8", "0xg"),
    "IP": ("::ffff:192.0.2.1", "1:2:3"),
    "HOSTPORT": ("db-1.example.com:5432", "db:0"),
    "MAC": ("0000.5e00.530a", "00:00:5e"),
    "PATH": ("C:\\Program Files\\a.txt", "a/b"),
    "TTY": ("/dev/pts/3", "/dev/null"),
    "URI": ("https://ida:pw@example.com:8443/a?b=1", "example.com"),
    "DATESTAMP": ("31.12.2024 23:59:60", "32.12.2024 23:59:00"),
    "DATESTAMP_RFC822": ("Mon May 6 2024 10:15:32 UTC", "Mon May 6"),
    "DATESTAMP_RFC2822": ("Mon, 06 May 2024 10:15:32 +0200", "06 May 2024"),
    "DATESTAMP_OTHER": ("Mon May 06 10:15:32 PDT 2024", "Mon May 06 2024"),
    "DATESTAMP_EVENTLOG": ("20240506101532", "2024"),
    "HTTPDATE": ("06/May/2024:10:15:32 +0200", "06/Foo/2024:10:15:32 +0200"),
    "HTTPD_ERRORLOG": ("[Mon May 06 10:15:32.1 2024] [core:error] [pid 7:tid 9] [client ::1:80] AH01: no", "[x] no"),
    "COMBINEDAPACHELOG": (r'2001:db8::1 - - [06/May/2024:10:15:32 +0000] "GET /" 200 - "" "a \"b\""', "a - - b"),
    "SYSLOG5424LINE": ('<34>1 2024-05-06T10:15:32Z gate su - ID47 [x@1 a="]"] failed', "<34> failed"),
    "CRONLOG": ("May  6 04:02:11 gate CRON[81]: (root) CMD (run)", "May  6 04:02:11 gate CRON[81]: run"),
    "JAVASTACKTRACEPART": ("\tat java.base/java.lang.Thread.run(Thread.java:833)", "at noon"),
    "REDISLOG": ("7:M 06 May 2024 10:15:32.250 * ", "7:M 06 May"),
    "POSTGRESQL": ("2024-05-06 10:15:32 UTC ida 6638.1f 812", "2024-05-06 10:15:32"),
    "MONGO3_LOG": ("2024-05-06T10:15:32.250+0000 I NETWORK  [conn1] end", "I NETWORK end"),
    "HAPROXYHTTP": (
        'May  6 04:02:11 lb haproxy[1]: 192.0.2.1:33 [06/May/2024:04:02:11.655] in web/a 1/0/3/6/10 200 27 - - ---- 1/1/1/1/0 0/0 "GET / HTTP/1.1"',  # noqa: E501
        "May  6 04:02:11 lb haproxy[1]: started",
    ),
}


def test_every_pattern_has_only_named_groups_and_nearly_all_suit_the_fast_engine():
    compiled = {name: compile_pattern(grok(f"%{{{name}}}")) for name in PATTERNS}
    assert all(each.groups == len(each.groupindex) for each in compiled.values())
    slow = {name for name, each in compiled.items() if not isinstance(each, re.Pattern)}
    assert slow == {"EXTRACTJSON", "HTTPD_ERRORLOG"}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_pattern_matches_what_it_names_and_not_a_near_miss(name):
    matches = compile_pattern(grok(f"%{{{name}}}")).fullmatch
    assert [bool(matches(text)) for text in SAMPLES[name]] == [True, False]


@given(st.ip_addresses())
def test_an_address_is_found_whole(address):
    for text in (address.compressed, address.exploded):
        assert re.search(grok("%{IP}"), f"from {text}, once")[0] == text


@pytest.mark.parametrize(
    ("pattern", "extend", "message"),
    [
        ("%{IPv4}", None, "did you mean 'IPV4'"),
        ("%{WORD:[a]b]}", None, "cannot name a capture"),
        ("%{WORD}", "patterns/postfix", "holds no pattern"),
        ("%{A}", {"A": "%{B}", "B": "%{A}"}, "A -> B -> A"),
        ("%{A0}", {f"A{n}": f"%{{A{n + 1}}}" * 9 for n in range(20)} | {"A20": "x"}, "expands to more than"),
        ("%{A0}", {f"A{n}": f"%{{A{n + 1}}}" for n in range(999)}, "nested deeper"),
    ],
)
def test_a_bad_pattern_is_refused(pattern, extend, message):
    with pytest.raises(ValueError, match=message):
        grok(pattern, extend=extend)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("(?m)%{LOGLEVEL} %{GREEDYDATA:text}", "boom\n at a\n at b"),
        ("^%{LOGLEVEL} (?m)%{GREEDYDATA:text}", "boom\n at a\n at b"),
        ("(?im)error %{GREEDYDATA:text}", "boom\n at a\n at b"),
        ("%{LOGLEVEL} (?m:%{GREEDYDATA:text})", "boom\n at a\n at b"),
        ("%{LOGLEVEL} %{REST:text}", "boom\n at a\n at b"),
        ("(?m)%{LOGLEVEL} (?-m:%{GREEDYDATA:text})", "boom"),
        ("(?m)^ at %{DATA:text}$", "a"),
        ("%{LOGLEVEL} %{GREEDYDATA:text}", "boom"),
        ("(?P<text>[(?m)])", "m"),
    ],
)
def test_the_m_flag_lets_a_dot_cross_lines_as_in_logstash(pattern, text):
    found = compile_pattern(grok(pattern, extend={"REST": "(?m).*"})).search("ERROR boom\n at a\n at b")
    assert found["text"] == text


@pytest.mark.parametrize("shortcuts", [True, False])
@pytest.mark.parametrize(
    ("pattern", "fields"),
    [
        ("%{IP:client.ip} %{INT:[client][port]:int}", {"client.ip": "192.0.2.1", "client.port": "80"}),
        ("%{IP:[@metadata][é-1]} %{INT:2xx:float}", {"@metadata.é-1": "192.0.2.1", "2xx": "80"}),
        (r"(?<a.b>\d+)\.(?'c'\d)\S+ (?<[d][e]:int>[\h]\h)", {"a.b": "192", "c": "0", "d.e": "80"}),
        (r"(?<[n][0]>2)\.0\.\k<[n][0]>", {"n.0": "2"}),
        (r"(?:x%{INT:a.b}|(?<= )%{INT:a.b})[(?<x>]?\z", {"a.b": "80"}),
    ],
)
def test_captures_are_named_as_in_logstash(pattern, fields, shortcuts):
    script = f'e_regex("m", grok({pattern!r}))\ne_drop_fields("m")'
    assert run(script, [{"m": "192.0.2.1 80"}], shortcuts=shortcuts) == [fields]


def test_later_definitions_in_a_list_replace_earlier_ones():
    assert grok("%{A}%{B}", extend=["# mine\rA a\nB b", {"B": "c"}]) == "(?:a)(?:c)"

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardmill.core.syslog import FIELDS, parse_syslog, parse_syslog_column
from shardmill.rules import compile_rules
from tests.rules.optimize.test_fast_paths import seeded
from tests.rules.support import ENTRY_POINTS, delivered, outcome_of, run

BSD, ISO = "Oct  1 22:14:15", "2026-03-02T10:00:04.123456+01:00"
SENT = [
    (f"<34>{BSD} web1 su: it failed: twice", BSD, "web1", "su", None, "it failed: twice"),
    (f"{BSD} web1 sshd(pam_unix)[19]: x", BSD, "web1", "sshd(pam_unix)", "19", "x"),
    (f"\ufeff{ISO} web1 postfix/smtpd[7]:  x\r\n", ISO, "web1", "postfix/smtpd", "7", " x"),
    (f"<13>{BSD} sshd[12]: no host", BSD, None, "sshd", "12", "no host"),
    (f"<13>{BSD} su: no host", BSD, None, "su", None, "no host"),
    (f"<13> {BSD} 2001:db8::1 app[3]:tight", BSD, "2001:db8::1", "app", "3", "tight"),
    (f"{BSD} web1 last message repeated: 3", BSD, "web1", None, None, "last message repeated: 3"),
    (f"{BSD} web1 kernel:", BSD, "web1", "kernel", None, ""),
    (f"{BSD} mac Mail Helper[44]: x", BSD, "mac", "Mail Helper", "44", "x"),
    (f"{BSD} mac launchd[1] (agent[5]): x", BSD, "mac", "launchd", "1", "(agent[5]): x"),
    (f"<13>{BSD} fw CEF:0|Maker|Wall|", BSD, "fw", None, None, "CEF:0|Maker|Wall|"),
    (f"<13>{BSD} name=fw action=deny", BSD, None, None, None, "name=fw action=deny"),
    (f"<13>{BSD} web1 app: one\n two", BSD, "web1", "app", None, "one\n two"),
    (f"<13>{BSD}.120 2026 web1 app: x", f"{BSD}.120 2026", "web1", "app", None, "x"),
    ("<166>Oct 11 2026 22:14:15 asa : %ASA-6-3: x", "Oct 11 2026 22:14:15", "asa", "%ASA-6-3", None, "x"),
    (f"<166>{BSD} CET: %ASA-6-3: x", f"{BSD} CET", None, "%ASA-6-3", None, "x"),
    (f"<189>52: r1: *{BSD}.123: %SYS-5-CONFIG_I: x", f"{BSD}.123", "r1", "%SYS-5-CONFIG_I", None, "x"),
    ("<14>as Python's handler sends it\0", None, None, None, None, "as Python's handler sends it"),
    ("<14>app[5]: x", None, None, "app", "5", "x"),
    (f"<165>1 {ISO} web1 app 87 - - \ufeffGrüße", ISO, "web1", "app", "87", "Grüße"),
    (f"1 {ISO} web1 app - - - - a dash", ISO, "web1", "app", None, "- a dash"),
    ("<165>1 - - - - - -", None, None, None, None, ""),
    (f"<40>1 {ISO} host app web.3 - State changed", ISO, "host", "app", "web.3", "State changed"),
    (f'<165>1 {ISO} web1 app - - [id a="cut', ISO, "web1", "app", None, '[id a="cut'),
    (f"<165>1 {ISO} web1 cut", ISO, "web1", None, None, "cut"),
]


def parts(text):
    return dict(zip(FIELDS, parse_syslog(text), strict=True))


@pytest.mark.parametrize("case", SENT, ids=lambda case: ascii(case[0]))
def test_a_message_is_parsed_as_its_sender_meant_it(case):
    found = parts(case[0])
    assert tuple(found[name] for name in ("time", "host", "program", "pid", "message")) == case[1:]


@pytest.mark.parametrize(
    ("priority", "meaning"), [("0", "0 kern emerg"), ("086", "86 authpriv info"), ("191", "191 local7 debug")]
)
def test_a_priority_gives_its_facility_and_severity(priority, meaning):
    assert parse_syslog(f"<{priority}>x")[:3] == tuple(meaning.split())


@pytest.mark.parametrize("text", ["", "hello: world", "<192>x", "<1234>x", "<٣>x", "<b>bold</b>", "1 2 3 4 5 6 7"])
def test_text_without_a_priority_or_a_time_is_a_miss_and_stays_whole(text):
    outcome = outcome_of('e_syslog("message")', [{"message": text}])
    assert (delivered(outcome), outcome.misses[1].count) == ({"default": [{"message": text}]}, 1)


def test_structured_data_becomes_json():
    found = parts(rf'<165>1 {ISO} h a - ID47 [a@1 ip="1" ip="2" ip="3" path="C:\new"][b][c d="]"] [e f="text"]')
    assert (found["msgid"], found["message"]) == ("ID47", '[e f="text"]')
    assert json.loads(found["structured_data"]) == {
        "a@1": {"ip": ["1", "2", "3"], "path": r"C:\new"},
        "b": {},
        "c": {"d": "]"},
    }


NAME = st.text("abZ09@.-_[", min_size=1, max_size=5)


@seeded(100)
@given(st.dictionaries(NAME, st.dictionaries(NAME, st.text('a é"\\]=[\n'), max_size=3), min_size=1, max_size=3))
def test_any_structured_data_reads_back(elements):
    escapes = str.maketrans({character: f"\\{character}" for character in '"\\]'})
    written = "".join(
        f"[{element}" + "".join(f' {name}="{value.translate(escapes)}"' for name, value in parameters.items()) + "]"
        for element, parameters in elements.items()
    )
    found = parts(f"<165>1 - - - - - {written} text")
    assert (json.loads(found["structured_data"]), found["message"]) == (elements, "text")


@seeded(100)
@given(st.lists(st.sampled_from([BSD, ISO, "1", "-", " ", " ", ":", "[", "]", "7", "a", '="', '"', "\n", "é"])))
def test_whatever_follows_a_priority_is_parsed_and_ends_in_the_message(pieces):
    text = "<13>" + "".join(pieces)
    assert text.rstrip("\n").endswith(parts(text)["message"])


STARTS = ["", "<13>", "<013>1 ", "<192>", "\ufeff<7> ", f"<165>1 {ISO} h a ", "<189>12: r1: *"]
PIECES = [BSD, ISO, "-", " ", " ", " ", ": ", "a", "su[7]", "su[]", '[a b="c"]', "é", "\r", "\n", "\0"]


@seeded(100)
@given(st.lists(st.tuples(st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES))), min_size=1))
def test_a_column_is_parsed_as_its_messages_are_one_by_one(messages):
    texts = [start + "".join(pieces) for start, pieces in messages]
    for column in (texts, [*texts, *(case[0] for case in SENT)]):
        assert parse_syslog_column(column) == list(map(parse_syslog, column))


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize(
    "call", ['e_syslog("message")', 'e_syslog("message", "log.")', 'e_syslog("message", mode="fill")']
)
def test_the_compiled_call_gives_what_the_plain_function_gives(call, entry_point):
    events = [{"host": "relay", "message": text} for text in ("no syslog", *(case[0] for case in SENT))]
    outcomes = entry_point(compile_rules(call), [dict(event) for event in events])
    assert [event for each in outcomes for event in delivered(each)["default"]] == run(call, events, shortcuts=False)

from contextlib import suppress
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardmill.errors import InvalidInput
from shardmill.rules import compile_rules
from shardmill.rules.search.matching import predicate_of
from shardmill.rules.search.syntax import parse_query
from tests.rules.support import failure_of, value_of

TOKENS = [*'ab1:()[],*?"\\!=<>.- \n', " and ", " or ", "not ", "==", "~=", "&&", "||", "状", "a: ", '"a"']


def holds(query, event):
    answers = {value_of(f"e_search({query!r})", event, shortcuts=fast) for fast in (True, False)}
    assert len(answers) == 1
    return answers == {"true"}


@pytest.mark.parametrize(
    ("query", "event", "expected"),
    [
        ("android or order", {"a": "order"}, True),
        ("not: 1 and or == and", {"not": "1", "or": "and"}, True),
        ("n > -1.5", {"n": "-1"}, True),
        ("n = 9007199254740993", {"n": "9007199254740992"}, False),
        ("n > 1", {"n": "inf"}, False),
        ("n: [*, *]", {"n": "x"}, False),
        ("m = GET", {"m": "GETS"}, False),
        ("ip = 192.0.2.1", {"ip": "192.0.2.1"}, True),
        ("n != 5", {"n": "5.0"}, False),
        ("m == a*b", {"m": "a\nb"}, True),
        (r'p: "c:\tmp"', {"p": "c:\\tmp"}, True),
        (r'p ~= "^\\d$"', {"p": "7"}, True),
        ("name", {"name": "x"}, False),
        ("a+b: x", {"a+b": "x"}, True),
        ("a+b: x", {"a": "x", "b": "x"}, False),
        (r"\(c++\) == x and not+1 > 2", {"(c++)": "x", "not+1": "3"}, True),
        ("(@timestamp: 20 and !k8s.io/app: web)", {"@timestamp": "2031", "k8s.io/app": "db"}, True),
        ("m: (a and k: b)", {"m": "a", "k": "b"}, True),
    ],
)
def test_a_query_gives_the_documented_answer(query, event, expected):
    assert holds(query, event) is expected


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("", "a value is missing"),
        ("a: 1)", "closes nothing, at character 5"),
        ("path: /x", "out of place.*character 7"),
        ("to: ida@host=1", "out of place.*character 8"),
        ("a: 1 +b: 2", "out of place.*character 6"),
        ('a: "x', "never closed, at character 4"),
        ("n > x", "a number is needed, at character 5"),
        ('a ~= "("', "not a valid regular expression"),
        ("(" * 5000 + "a", "deeper than the limit"),
        ("!" * 5000 + "a", "deeper than the limit"),
    ],
    ids=lambda text: text[:12],
)
def test_a_malformed_query_is_refused_with_its_place(query, message):
    with pytest.raises(InvalidInput, match=message):
        compile_rules(f"e_keep(e_search({query!r}))")


def test_a_malformed_query_from_a_field_fails_only_its_event():
    assert "missing" in failure_of('e_keep(e_search(v("q")))', {"q": "(a"}).reason


@given(st.lists(st.sampled_from(TOKENS), max_size=9).map("".join))
def test_any_text_is_refused_or_means_the_same_planned_and_interpreted(text):
    event = {"a": "1", "b": "a b"}
    with suppress(ValueError):
        expected = predicate_of(parse_query(text))(event)
        assert holds(text, event) is expected


@given(st.text("ab*?", max_size=6), st.text("ab\n", max_size=6))
def test_wildcards_agree_with_shell_patterns(pattern, text):
    assert holds(f'f == "{pattern}"', {"f": text}) is fnmatchcase(text, pattern)
    assert holds(f'f: "{pattern}"', {"f": text}) is fnmatchcase(text, f"*{pattern}*")


def test_many_wildcards_do_not_backtrack():
    assert not holds(f"f: {'a*' * 200}b", {"f": "a" * 100_000})

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.query.engine import run_query
from shardmill.query.errors import BadQuery
from shardmill.query.explore.fields import event_fields, top_values
from shardmill.query.explore.marks import Marker
from shardmill.query.explore.suggestions import add_suggestion, wider_search
from shardmill.query.explore.terms import equals, search_text, with_term
from shardmill.query.rows import Range
from shardmill.query.search import EVERYTHING, Match, parse_search
from tests.query.support import Queried

VALUES = ["/a", "/a/b", "/A", "", "*", 'say "hi" | or', "C:\\new\\", "a\r\nb\0", "\u202e😀'"]


def count(target, query):
    return run_query(f"{query} | select count(*)", target.rows).rows[0][0]


def test_the_term_of_a_top_value_finds_just_the_events_that_were_counted(target):
    name = 'odd "name": x'
    target.write([{name: value} for at, value in enumerate(VALUES) for _ in range(at + 1)] + [{"other": 1}])
    top = top_values(EVERYTHING, target.rows, Range(), "UTC", name)
    assert [value.text for value, _ in top.values] == VALUES[::-1]
    assert (top.events, top.present, top.distinct, top.is_sample) == (46, 45, 9, False)
    for value, n in top.values:
        assert count(target, with_term("*", value.term)) == n
    assert count(target, with_term("*", f"not {top.values[0][0].term}")) == 46 - 9


def test_each_value_of_an_event_has_a_term_that_finds_it(target):
    event = {"n": 2**63 + 1, "x": 1.5, "ok": True, "no": None, "user": {"id": 7, "geo": {"city": "Köln"}}, "tags": [1]}
    target.write([event, {"n": 2**63, "x": 2, "ok": False, "no": 1, "user": {"id": 8, "geo": {"city": "köln"}}}])
    fields = event_fields(json.dumps(event).encode())
    assert list(fields) == ["n", "x", "ok", "no", "user.id", "user.geo.city", "tags"]
    assert [count(target, value.term) for value in fields.values() if value.term] == [1] * 6


@settings(max_examples=200)
@given(st.text('aA.-@ :|()"\\=<é') | st.sampled_from(["and", "NOT", "in", "#"]), st.text())
def test_any_name_and_value_survive_quoting(name, value):
    assert parse_search(equals(name, value)) == (Match(name, value, "exact"), None)


@pytest.mark.parametrize(
    ("query", "term", "narrowed"),
    [
        ("", "a = 1", "a = 1"),
        ("* | select 1", 'not a = "x"', 'not a = "x" | select 1'),
        ("x  OR y|select '|'", "a = 1", "(x  OR y) and a = 1 |select '|'"),
        ("x y |", "a: *", "x y and a: *"),
        ("x and a = 1", "a = 1", "x and a = 1"),
        ('a = 1 (x or #"y z")', "not a = 1", '(x or #"y z") and not a = 1'),
    ],
)
def test_a_term_narrows_the_whole_search_and_replaces_its_opposite(query, term, narrowed):
    assert with_term(query, term) == narrowed


def test_a_search_is_written_as_it_parses():
    search, _ = parse_search('not (a or "b \\" c") "x y": z* n in [1 2) or not not __tag__:env: #"p q"')
    assert parse_search(search_text(search))[0] == search


@pytest.mark.parametrize("query", ['a = "C:\\data"', 'a = "\\ud800"'])
def test_a_bad_escape_in_an_exact_value_is_named(query):
    with pytest.raises(BadQuery, match=r"column 5.*JSON's escapes"):
        parse_search(query)


@pytest.mark.parametrize(
    ("search", "marked"),
    [
        ("DISK not full", ["Disk", "disk"]),
        ('#"disk full" full', ["Disk full"]),
        ("*Exception other: disk", ["java.io.IOException"]),
        ("msg: d?s* *", ["Disk", "disk"]),
        ('"d*"', []),
    ],
)
def test_the_tokens_that_a_search_asks_for_are_marked(search, marked):
    text = "Disk full: java.io.IOException\n\tat (disk)"
    assert [text[start:end] for start, end in Marker(parse_search(search)[0]).spans("msg", text)] == marked


def test_a_value_that_is_compared_is_marked_whole():
    marker = Marker(parse_search('status >= 500 or path = "/a"')[0])
    found = [marker.spans(*each) for each in [("status", "500"), ("status", "404"), ("path", "/a"), ("path", "/a/b")]]
    assert found == [[(0, 3)], [], [(0, 2)], []]


def test_a_word_that_is_part_of_a_token_gets_a_suggestion_that_finds_it(target):
    target.write([{"error": "java.lang.NullPointerException: x", "level": "ERROR"}] * 29 + [{"level": "INFO"}])

    def suggested(query):
        suggestion = wider_search(query, target.rows, Range(), "UTC")
        return suggestion and (suggestion.query, suggestion.events)

    assert suggested("NullPointerException") == ("*NullPointerException*", 29)
    assert suggested('error: "lang x" not INFO | select 1') == (
        "(error: *lang* and error: *x*) and not INFO | select 1",
        29,
    )
    assert suggested("IOException") is None
    query = "ERROR | select count(*) where false"
    assert add_suggestion(run_query(query, target.rows), query, target.rows, Range(), "UTC").remarks == []
    assert count(target, "*NullPointerException") == 29


def test_the_command_suggests_it_too(job):
    job.configure(targets={"store": {"type": "logstore", "path": "store"}})
    Queried(job.folder).write([{"error": "java.lang.NullPointerException"}])
    done = job.command("query", "job.yaml", "store", "NullPointerException | select count(*)")
    assert "this finds 1 event: *NullPointerException* | select count(*)" in done.stderr

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.query.engine import run_query
from shardmill.query.errors import BadQuery
from shardmill.query.search import parse_search
from shardmill.query.stores import FileRows
from tests.logstore.support import NOON
from tests.query.support import Queried

EVENTS = [
    {"job": "etl-2", "msg": "Disk full: /var/log", "status": "500", "__topic__": "a/b", "__tag__:env": "prod"},
    {"job": "etl", "msg": "full disk", "status": "404", "doc": {"user": {"name": "Ann Lee"}}, "id": 2**53 + 1},
    {"job": "ETL", "msg": 'say "hi" | or not', "status": "n/a", "empty": "", "id": 2**53, "Job": "other"},
    {"msg": "Überlauf\nzwei", "status": "99.5", "a b:c": "odd", "doc": '{"user": {"name": "Bo"}}'},
]


@pytest.fixture(scope="module", params=["logstore", "files"])
def find(request, tmp_path_factory):
    store = Queried(tmp_path_factory.mktemp("job"))
    events = [{"n": number, **event} for number, event in enumerate(EVENTS)]
    store.write(events)
    (store.folder / "1-out.jsonl").write_text("\n".join(map(json.dumps, events)))
    run = (
        store.result
        if request.param == "logstore"
        else lambda query: run_query(query, FileRows(store.folder, ("-out.jsonl",)))
    )
    return lambda search: [number for (number,) in run(f"{search} | select n order by n").rows]


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ("*", [0, 1, 2, 3]),
        ("", [0, 1, 2, 3]),
        ("job: etl", [1, 2]),
        ("job\n:\netl-2", [0]),
        ("Job: other", [2]),
        ("JOB: etl", []),
        ("disk full", [0, 1]),
        ('msg: "full DISK"', [0, 1]),
        ('#"disk full"', [0]),
        ('msg: #"full disk"', [1]),
        ("dis", []),
        ("empty", [2]),
        ("other", [2]),
        ("überlauf zwei", [3]),
        ("msg: /var/log", [0]),
        ('msg: "/"', [0]),
        ("job: et*", [0, 1, 2]),
        ("job: *-?", [0]),
        ("msg: d*l", []),
        ('job: "et*"', []),
        ("job: *", [0, 1, 2]),
        ("empty: *", [2]),
        ('empty: ""', [2]),
        ("not job: etl", [0, 3]),
        ("NOT nowhere: x", [0, 1, 2, 3]),
        ("disk not status: 500", [1]),
        ("not disk and job: etl", [2]),
        ("zwei or disk and status: 500", [0, 3]),
        ("(zwei OR disk) status < 450", [1, 3]),
        (r'"\"hi\" |" "or"', [2]),
        ("status >= 404", [0, 1]),
        ("not status > 0", [2]),
        ("status = 99.50", [3]),
        ("job=etl and msg = FULL", [1]),
        ("(job=et*-2) or status=n/a", [0, 2]),
        ("status in [404 500)", [1]),
        ("status in (404 500]", [0]),
        ("id = 9007199254740993", [1]),
        ("n: 1.0", [1]),
        ("doc.user.name: ann or doc.user.name: bo", [1, 3]),
        ('"a b:c": odd', [3]),
        ("__tag__:env: prod", [0]),
        ("__topic__: a", []),
        ("__topic__: A/b", [0]),
        ("""msg: "') or true --" """, []),
    ],
)
def test_a_search_finds_these_events(find, search, found):
    assert find(search) == found


def test_source_stands_for_the_reserved_field_in_events_that_have_none_of_their_own(store):
    store.write([{"n": 0, "__source__": "10.0.0.1"}, {"n": 1, "__source__": "10.0.0.2"}])
    assert store.rows("source: 10.0.0.1 | select n") == [[0]]
    assert not store.result("source: 10.0.0.1").remarks
    store.write([{"n": 2, "__source__": "10.0.0.1", "source": "bill"}])
    assert store.rows("source: 10.0.0.1 | select n") == [[0]]
    assert store.rows("source: bill | select n") == [[2]]


def test_a_search_without_sql_gives_the_newest_hundred_events_whole(store):
    store.write([{"__time__": NOON + number, "n": number, "N": [None]} for number in range(150)])
    result = store.result("n >= 10", NOON, NOON + 140)
    assert result.cut and [json.loads(line)["n"] for line in result.events] == list(range(139, 39, -1))
    assert dict(zip(result.columns, result.rows[0], strict=True)) == {"__time__": NOON + 139, "n": 139, "N": [None]}
    assert not store.result("n >= 50").cut


@pytest.mark.parametrize(
    ("search", "place", "cause"),
    [
        ("a and", (1, 6), "expected a search term"),
        ("a\n and (b", (2, 6), "never closed"),
        ("a)", (1, 2), "closes nothing"),
        ('a: "b | select 1', (1, 4), "never closed"),
        ("a > b", (1, 5), "expected a number"),
        ("a != 1", (1, 3), "not name = 1"),
        ("a in [1 2", (1, 10), "end the range"),
        ("a or or b", (1, 6), "double quotes"),
        ("(" * 999, (1, 52), "nested"),
    ],
)
def test_a_bad_search_gets_its_position_and_cause(search, place, cause):
    with pytest.raises(BadQuery, match=cause) as raised:
        parse_search(search)
    assert (raised.value.line, raised.value.column) == place


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*'()[]"\\:|*?#<= \n1a', "and", "or", "not", " in ", "__tag__:"])).map("".join))
def test_any_text_is_parsed_or_refused_with_a_position(text):
    try:
        _, sql_at = parse_search(text)
    except BadQuery as error:
        assert 1 <= error.column <= len(text.split("\n")[error.line - 1]) + 1
    else:
        assert sql_at is None or text[sql_at - 1] == "|"


def test_a_word_matches_in_the_whole_event_where_it_matches_in_the_one_field(store):
    choose = random.Random(5)
    letters = ["s", "S", "\u017f", "k", "K", "\u212a", "ä", "Ä", "日", "7", "_", "%", "-", " ", "/"]
    texts = ["".join(choose.choices(letters, k=choose.randint(1, 4))) for _ in range(1500)]
    store.write([{"m": text} for text in texts])
    for text in [each for each in texts if each.strip()][:25]:
        for word in (f'"{text}"', f'#"{text}"', f"{text.split()[0]}*"):
            found = store.rows(f"{word} | select count(*)")
            assert found == store.rows(f"m: {word} | select count(*)") != [[0]], word

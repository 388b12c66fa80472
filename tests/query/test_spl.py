"""What SPL has only in queries: `stats`, `sort` and `limit`, the search before it, and its messages."""

import json

import pytest

from shardmill.query.database import Limits
from shardmill.query.engine import run_query
from shardmill.query.errors import BadQuery
from shardmill.query.rows import NO_ROWS
from tests.logstore.support import NOON
from tests.query.support import Queried

HITS = [
    ("GET", 200, "9", '{"user": "ida", "items": [1, 2]}'),
    ("GET", 200, "100", '{"user": "bo", "items": [3]}'),
    ("POST", 500, "20", '{"user": "ida"}'),
    ("GET", 404, "-", "not json"),
    (None, 200, "31", '{"user": "cy", "items": []}'),
]


@pytest.fixture(scope="module")
def hits(tmp_path_factory):
    store = Queried(tmp_path_factory.mktemp("hits"))
    events = (dict(zip(("verb", "status", "ms", "body"), hit, strict=True)) for hit in HITS)
    store.write([{"__time__": NOON + at} | {k: v for k, v in it.items() if v} for at, it in enumerate(events)])
    return store


@pytest.mark.parametrize(
    ("query", "columns", "rows"),
    [
        ("* | stats n = count(*) by verb", "verb n", [["GET", 3], ["POST", 1], [None, 1]]),
        ("verb: get | STATS count(*) as n, count(distinct status) as kinds;", "n kinds", [[3, 2]]),
        ("* | where verb = 'PUT' | stats n = count(*), most = max(ms)", "n most", [[0, None]]),
        ("* | stats total = sum(ms), most = max(ms), worst = max(status)", "total most worst", [[160, "100", "500"]]),
        ("* | extend ms = cast(ms as bigint) | stats m = avg(ms), n = count(ms)", "m n", [[40.0, 4]]),
        ("* | stats p = approx_percentile(cast(ms as bigint), array[0.1, 0.99])", "p", [[[9, 100]]]),
        ("* | stats bad = round(100.0 * count_if(status >= '400') / count(*), 1)", "bad", [[40.0]]),
        ("* | stats ok = every(status = '200'), who = max_by(verb, ms)", "ok who", [[False, "GET"]]),
        (
            "* | stats all = array_sort(array_agg(status)) by verb | limit 1",
            "verb all",
            [["GET", ["200", "200", "404"]]],
        ),
        ("* | stats n = count(*) by status | where n > 1 | extend half = n / 2.0", "status n half", [["200", 3, 1.5]]),
        ("* | stats n = count(*) by verb | stats groups = count(*), n = sum(n)", "groups n", [[3, 5]]),
        (
            "* | stats n = count(*) by verb | sort n, verb desc | project n, v=verb",
            "n v",
            [[1, "POST"], [1, None], [3, "GET"]],
        ),
        ("* | sort ms desc | limit 2 | stats total = sum(ms)", "total", [[131]]),
        ("* | parse-json body | stats n = count(*) by user | sort n desc | limit 2", "user n", [["ida", 2], ["bo", 1]]),
        ("* | expand-values -path='$.items' body as item | stats total = sum(cast(item as int))", "total", [[6]]),
        ("ida | stats body = min(body) | parse-json body | project-away body", "user items", [["ida", "[1,2]"]]),
        ("* | extend __time__ = __time__ - __time__ % 60 | stats n = count(*) by __time__", "__time__ n", [[NOON, 5]]),
        (
            "* | extend t = date_trunc('hour', __time__) | stats n = count(*) by t",
            "t n",
            [["2026-03-01 12:00:00.000", 5]],
        ),
        (
            "* | project ms, verb | sort ms | limit 1, 2",
            "ms verb __time__",
            [["20", "POST", NOON + 2], ["31", None, NOON + 4]],
        ),
        ("* | limit 2 | where status = '200' | project status", "status __time__", [[200, NOON + 4]]),
        ("* | extend net = ip_prefix('10.1.2.3', 8) | stats n = count(*) by net", "net n", [["10.0.0.0/8", 5]]),
        (
            r"""* | parse-regexp body, '"(?<k>user)": "(?<who>\w+)' | limit 1 | project who""",
            "who __time__",
            [["cy", NOON + 4]],
        ),
        (
            "* | limit 1 | extend a = json_parse(body), b = json_extract(body, '$.user') | project a, b",
            "a b __time__",
            [['{"user":"cy","items":[]}', '"cy"', NOON + 4]],
        ),
        (
            "* | limit 1 | extend a = zip_with(array[1], array[ms], (x, y) -> (y, (x, 2.5))) | project a",
            "a __time__",
            [['[["31",[1,2.5]]]', NOON + 4]],
        ),
        ("* | where false | project verb", "verb", []),
    ],
)
def test_a_pipeline_gives_its_table(hits, query, columns, rows):
    result = hits.result(query)
    assert (result.columns, [list(row) for row in result.rows]) == (columns.split(), rows)
    assert result.remarks == []


def test_sorting_puts_numbers_in_order_of_value_and_keeps_the_earlier_order_of_ties(hits):
    assert [row[0] for row in hits.rows("* | sort ms | project ms")] == ["9", "20", "31", "100", "-"]
    assert [row[0] for row in hits.rows("* | sort status | project ms")] == ["31", "100", "9", "-", "20"]
    assert [row[0] for row in hits.rows("* | sort -__time__ desc | sort verb | project ms")][:3] == ["9", "100", "-"]


def test_the_time_range_and_the_search_apply_before_the_pipeline(hits):
    assert hits.rows("status = 200 | stats n = count(*)", NOON + 1, NOON + 4) == [[1]]


def test_the_default_limit_cuts_events_and_groups_unless_the_query_has_its_own(store):
    store.write([{"__time__": NOON + n, "n": str(n)} for n in range(150)])
    for query, count, is_cut in [
        ("* | where n <> ''", 100, True),
        ("* | stats c = count(*) by n", 100, True),
        ("* | limit 140 | stats c = count(*) by n", 100, True),
        ("* | stats c = count(*) by n | limit 120", 120, False),
        ("* | limit 120 | project n", 120, False),
    ]:
        result = store.result(query)
        assert (len(result.rows), result.cut) == (count, is_cut), query
    assert len(store.rows("* | project n", limits=Limits(rows=None))) == 150
    assert json.loads(store.result("* | project n").events[0]) == {"__time__": NOON + 149, "n": "149"}


@pytest.mark.parametrize(
    ("query", "remark"),
    [
        ("* | where Verb = 'GET'", "has the field 'Verb'; did you mean 'verb'?"),
        ("* | project stauts", "did you mean 'status'?"),
        ("* | parse-json bdy", "did you mean 'body'?"),
        ("* | stats count = count(*) by verb | sort cuont", "did you mean 'count'?"),
        ("* | project verb | where ms = '9'", "'ms' is read after an earlier stage has left it out"),
    ],
)
def test_a_field_that_cannot_exist_gets_a_remark(hits, query, remark):
    [found] = hits.result(query).remarks
    assert remark in found


@pytest.mark.parametrize(
    ("query", "line", "column", "cause"),
    [
        ("* | where ms > 9", 1, 14, "cast first"),
        ("a | where true\r\n| projct a", 2, 3, "did you mean 'project'?"),
        ("* | where true | stat n = count(*)", 1, 18, "did you mean 'stats'?"),
        ("* | where true | select a", 1, 18, "SQL cannot follow SPL"),
        ("* | where true; * | where true", 1, 17, "single pipeline"),
        ("* | where a = 'open", 1, 15, "never closed"),
        ("* | stats n = a", 1, 15, "inside an aggregate"),
        ("* | stats n = 1 by a", 1, 15, "needs an aggregate"),
        ("* | stats n = sum(count(*))", 1, 19, "stats"),
        ("* | stats n = sum()", 1, 15, "arguments"),
        ("* | stats n = cuont(a)", 1, 15, "did you mean 'count'?"),
        ("* | stats a = count(*) by a", 1, 27, "named twice"),
        ("* | stats n = count(*) | where n = '1'", 1, 34, "cannot mix bigint with varchar"),
        ("* | sort split(a, ',')", 1, 10, "no order"),
        ("* | limit 1.5", 1, 11, "whole numbers"),
        ("* | limit 1000001", 1, 5, "at most 1000000"),
        ("* | extend city = ip_to_city(a)", 1, 19, "ip_database"),
        ("* | sample 0.5", 1, 5, "needs 'by'"),
        ("* | pack-fields as all | where all = ''", 1, 32, "cannot compute"),
        ("* | extend t = date_format(now(), a)", 1, 16, "constant"),
    ],
)
def test_a_mistake_is_refused_with_its_place_even_without_events(query, line, column, cause):
    with pytest.raises(BadQuery) as refusal:
        run_query(query, NO_ROWS)
    assert (refusal.value.line, refusal.value.column) == (line, column)
    assert cause in refusal.value.cause


def test_text_in_a_pipeline_stays_text(hits):
    odd = 'x\'); drop table log; -- \\ "c0"'
    name, text = odd.replace('"', '""'), odd.replace("'", "''")
    query = f"""* | extend "{name}" = '{text}' | parse-kv "{name}", '{text}', '''' | parse-json -prefix='{text}' body
        | where "{name}{"user"}" = 'bo' | stats n = count(*) by "{name}" """
    result = hits.result(query)
    assert (result.columns, result.rows) == ([odd, "n"], [[odd, 1]])


def test_a_pattern_that_backtracks_in_rules_is_quick_in_a_query(store):
    store.write([{"__time__": NOON, "s": "a" * 5000 + "!"}])
    assert store.rows("* | parse-regexp s, '^(a+)+$' as x | parse-kv -regexp s, '(a+)+(b)' | project x") == [
        [None, NOON]
    ]


def test_stages_that_each_use_a_field_twice_do_not_double_the_work(hits):
    swap = " | extend verb = if(verb > ms, verb, ms), ms = if(verb < ms, verb, ms)"
    assert hits.rows(f"*{swap * 20} | where verb = 'POST' | stats n = count(*)") == [[1]]

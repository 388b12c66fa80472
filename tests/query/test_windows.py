import random

import pytest

from shardmill.logstore.manifest import open_manifest
from shardmill.query.database import Limits
from shardmill.query.engine import run_query
from shardmill.query.rows import Range
from shardmill.query.sql import catalog
from shardmill.query.stores import PartRows
from shardmill.query.windows import running, shared_run
from shardmill.query.windows.running import FailedWindow, count_events, run_windows
from shardmill.query.windows.windows import Window, WindowQuery
from tests.logstore.support import NOON, Store


def parts_of(store):
    with open_manifest(store.folder) as manifest:
        return PartRows(manifest.parts_during(), manifest.columns())


def windows_of(rows):
    return [Window(start, start + 60, n) for start, n in count_events(rows, Range(NOON, NOON + 86400), 60)]


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """In the last window no event is an error."""
    store, chance = Store(tmp_path_factory.mktemp("job")), random.Random(5)
    events = [
        {
            "__time__": NOON + 60 * minute + chance.randrange(60),
            "id": 100 * minute + number,
            "status": chance.choice([200, 200, 404] + [500, 503] * (minute < 9)),
            "path": chance.choice(["/a", "/b", "/c,/d"]),
            "size": str(chance.randrange(1000)),
            **({"user": chance.choice("uvw")} if number % 4 else {}),
        }
        for minute, count in ((0, 40), (1, 7), (9, 3))
        for number in range(count)
    ]
    chance.shuffle(events)
    store.write(events)
    return parts_of(store)


def results(query, rows, windows=None):
    found = {}
    for each in run_windows(WindowQuery(query, table="store"), rows, windows or windows_of(rows)):
        if isinstance(each, FailedWindow):
            found[each.start] = each.reason
        else:
            found.setdefault(each.start, []).extend(dict(zip(each.columns, row, strict=True)) for row in each.rows)
    return found


def alone(query, rows):
    found = {
        each.start: run_query(query, rows, Range(*each[:2]), limits=Limits(rows=None)) for each in windows_of(rows)
    }
    return {
        start: [dict(zip(each.columns, row, strict=True)) for row in each.rows]
        for start, each in found.items()
        if each.rows
    }


@pytest.fixture
def queries_run(monkeypatch):
    sizes, original = [], running.SharedRun

    def counted(search, query, store, windows, limits):
        sizes.append(len(windows))
        return original(search, query, store, windows, limits)

    monkeypatch.setattr(running, "SharedRun", counted)
    return sizes


SHARED = [
    "* | select status, user, count(*) as n group by status, user order by n desc, status, user",
    "* | select path, sum(size) as s group by path having count(*) > 2 order by max(id) desc limit 1, 2",
    "status >= 500 | select count(*), count(user), count_if(id > 3), approx_distinct(user), sum(size), max_by(id, id),"
    " approx_percentile(size, 0.95), array_sort(array_agg(id)), bool_or(id > 1), histogram(status), count(distinct id)",
    "status >= 500 | select count(*) + 1 as n having count(*) < 5",
    "* | select id, rank() over (partition by path order by id) as r, sum(size) over () as s order by id desc",
    "* | select path, count(*) * 1.0 / (select count(*) from log) as share from log group by 1 order by 1",
    "* | select id from log a where size > (select avg(size) from log b where b.path = a.path) order by id",
    "* | select id from log where user not in (select user from log where status = 500 and id < 3) order by id",
    "* | select id from log a where not exists (select 1 from log b where b.id = a.id + 1) order by id",
    "* | select a.path, b.n from (select distinct path from log) a left join"
    " (select path, count(*) as n from log where status = 500 group by path) b on a.path = b.path order by a.path",
    "* | select path as x from log union select user from log union all select 'all' order by x desc limit 5",
    "* | select path from log except select path from log where status = 503 order by 1",
    "* | with top as (select * from log order by id desc limit 2) select count(*), min(id) from top",
    "* | select part, count(*) as n from log, unnest(split(path, ',')) as t(part) group by part order by part",
    "* | select distinct user order by user desc",
    "path: /a | select * order by id limit 3",
]
ALONE = [
    "status >= 500 | select path, count(*) as n group by rollup(path) order by path",
    "* | select a.id, b.id from log a full join log b on a.id = b.id + 1 order by 1, 2",
    "* | select time_series(__time__, '20s', '%i:%s', '0') as t, count(*) as n group by t order by t",
]


@pytest.mark.parametrize("query", SHARED + ALONE)
def test_each_window_gets_the_rows_that_the_query_gives_for_it_alone(rows, query, queries_run):
    assert results(query, rows) == alone(query, rows)
    assert queries_run == ([3] if query in SHARED else [3, 1, 1, 1])


@pytest.mark.parametrize("query", ["* | select user, path from store limit 3", "* | select * limit 2"])
def test_ties_are_broken_alike_whichever_windows_share_a_query(rows, query):
    singly = {start: found for each in windows_of(rows) for start, found in results(query, rows, [each]).items()}
    assert results(query, rows) == singly and len(singly) == 3


def test_the_values_and_parts_of_one_window_do_not_decide_the_types_in_another(tmp_path):
    store = Store(tmp_path)
    store.write([{"__time__": NOON + 60 * n, "x": x, "y": 5} for n, x in enumerate(["7", "7.5", "9", "b"])])
    store.write([{"__time__": NOON + 300, "x": "10", "y": "5"}, {"__time__": NOON + 300, "x": "9", "y": "5"}])
    query, rows = "* | select y, sum(x) / 2 as half, max(x) as most group by y", parts_of(store)
    found = results(query, rows)
    assert found == alone(query, rows)
    assert [tuple(found[start][0].values()) for start in sorted(found)] == [
        (5, 3, 7),
        (5, 3.75, 7.5),
        (5, 4, 9),
        (5, None, "b"),
        ("5", 9, 10),
    ]


@pytest.mark.parametrize("sample", [2, 10_000])
def test_each_window_decides_alone_whether_its_text_is_numbers(tmp_path, monkeypatch, sample):
    for module in (catalog, shared_run):
        monkeypatch.setattr(module, "SAMPLE_ROWS", sample)
    texts = [
        ["9", "10", "-"],
        ["9", "10", "a", "b", "c"],
        ["a", "b", "9", "10", "11"],
        ["-"],
        ["9", "10"],
        ["9", "0.5"],
        ["0.5"],
    ]
    store = Store(tmp_path)
    store.write([{"__time__": NOON + 60 * at, "number": text} for at, some in enumerate(texts) for text in some])
    query, rows = "* | select max(number) as most", parts_of(store)
    assert repr(sorted(results(query, rows).items())) == repr(sorted(alone(query, rows).items()))  # 10 is not 10.0.
    assert results(query, rows)[NOON] == [{"most": 10}]


def test_a_window_in_which_the_query_fails_does_not_take_others_with_it(rows):
    found = results("* | select 100 / (count(*) - 7) as x", rows)
    assert "zero" in found.pop(NOON + 60)
    assert found == {NOON: [{"x": 3}], NOON + 540: [{"x": -25}]}


def test_percentiles_are_exact_and_no_default_limit_applies(tmp_path):
    store = Store(tmp_path)
    store.write([{"__time__": NOON + n % 2 * 60, "n": n // 2 + 1} for n in range(2000)])
    query = "* | select approx_percentile(n, 0.99) as p, approx_percentile(n, array[0.5, 0.95]) as ps"
    assert list(results(query, parts_of(store)).values()) == [[{"p": 990, "ps": [500, 950]}]] * 2
    assert list(map(len, results("* | select n", parts_of(store)).values())) == [1000, 1000]

"""Results that follow from Presto's documentation and source, where DuckDB's namesakes give others."""

import math
import statistics

import pytest

from shardmill.query.errors import BadQuery
from tests.logstore.support import NOON
from tests.query.support import Queried

VALUES = {
    """cast(json_extract(doc, '$.w') as varchar)""": "hi",
    """json_extract_scalar(doc, '$.price')""": "19.90",
    """json_extract(doc, '$.big')""": "[12345678901234567.89]",
    """json_extract(doc, '$.big[*]')""": ["12345678901234568.0"],
    """json_array_length(doc)""": None,
    "cast(2.5 as bigint)": 3,
    "cast(-2.5 as integer)": -3,
    "cast(cast(row(2.5) as row(x double)).x as bigint)": 3,
    "transform(split('1.5,2', ','), x -> try_cast(x as bigint))": [None, 2],
    "filter(split('10,9,x', ','), x -> x > 9)": ["10"],
    "cast('abcdef' as varchar(3))": "abc",
    "cast(2.5 as decimal)": 3,
    "decimal '1.25'": 1.25,
    "cast('12345678901234567.89' as decimal(30, 2))": "12345678901234567.89",
    "cast('2026-03-01T20:00:00+08:00' as timestamp)": "2026-03-01 12:00:00.000",
    "array_position(array[5, 6], 7)": 0,
    "array[1] || 2": [1, 2],
    "array_distinct(array[2, null, 1, 2])": [2, None, 1],
    "substr(s, 0)": "",
    "substring('abc' from 2 for 1)": "b",
    "concat_ws(',', 'a', null, 'b')": "a,b",
    "format('%s: %.1f', s, 2.26)": "a: 2.3",
    "url_extract_protocol('HTTP://h/')": "HTTP",
    "floor(7) / 2": 3,
    "round(1.005, 2)": 1.0,
    "truncate(0.29, 2)": 0.29,
    "log(8, 2)": 3.0,
    "0.0 / 0 > 0.5": False,
    "random(1)": 0,
    "typeof(1.5)": "double",
    "date_format(timestamp '2021-01-03 00:00:00', '%X-%V %x-%v %U %u')": "2021-01 2020-53 01 00",
    "date_parse('08:05', '%H:%i')": "1970-01-01 08:05:00.000",
    "date_trunc(day, __time__)": "2026-03-01 00:00:00.000",
    "extract(dow from date '2021-01-03')": 7,
    "extract(year_of_week from date '2021-01-03')": 2020,
    "date '2012-08-08' + interval '2' day": "2012-08-10",
    "date_add('month', 1, date '2024-01-31')": "2024-02-29",
    "sequence(date '2020-02-28', date '2020-03-01')": ["2020-02-28", "2020-02-29", "2020-03-01"],
    "timestamp '2012-08-08 01:00' - timestamp '2012-08-06 00:00'": "2 01:00:00.000",
    "from_unixtime(__time__) at time zone 'Asia/Shanghai'": "2026-03-01 20:00:00.000",
    "to_unixtime(at_timezone(from_unixtime(__time__), '-03:30'))": NOON,
    "to_unixtime(with_timezone(timestamp '2026-03-01 20:00:00', 'Asia/Shanghai'))": NOON,
    "date_format('202603011200', '%Y-%m-%d %H') || date_format('20260301', ' %d')": "2026-03-01 12 01",
    "date_format('1772366400000', '%Y-%m-%d %H')": "2026-03-01 12",
}
NUMBERS = [1, 2, 2, 10]
AGGREGATES = {
    "approx_percentile(n, 0.8)": 10,
    "approx_percentile(n, array[0, 0.5, 1])": [1, 2, 10],
    "approx_percentile(n, 0.5) filter (where n <> 2)": 10,
    "approx_distinct(n, 0.01)": 3,
    "approx_distinct(nowhere)": 0,
    "max_by(s, d, 5)": ["c", "b", "a", None, "a"],
    "array_sort(set_agg(s))": ["a", "b", "c", None],
    "map_agg(s, n) filter (where n > 1)": {"a": 10, "b": 2},
    "skewness(n)": pytest.approx(statistics.fmean((n - 3.75) ** 3 for n in NUMBERS) / statistics.pstdev(NUMBERS) ** 3),
    "stddev(n)": pytest.approx(statistics.stdev(NUMBERS)),
    "geometric_mean(n)": pytest.approx(statistics.geometric_mean(NUMBERS)),
    "corr(n, 1)": None,
    "regr_slope(n, 1)": None,
    "every(n > 0)": True,
    "cast(sum(n) / 6.0 as bigint)": 3,
    "substr('abcdefghijklmnop', sum(n))": "op",
    "try(sum(n) / count_if(n > 99))": None,
    "try(approx_percentile(n, 0.5) / count(*))": 0,
    "json_extract_scalar(max(doc), '$.w')": "hi",
    "array_join(array_agg(n order by n), '-')": "1-2-2-10",
}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    store = Queried(tmp_path_factory.mktemp("results"))
    rows = [(1, 1.5, "a"), (2, 2.5, "b"), (2, 0.0, None), (10, -4.0, "a"), (None, 8.0, "c")]
    events = [{"__time__": NOON, "n": n, "d": d, "s": s} for n, d, s in rows]
    events[0]["doc"] = '{"w": "hi", "price": 19.90, "big": [12345678901234567.89]}'
    store.write([{name: value for name, value in event.items() if value is not None} for event in events])
    return store


def results(log, search, expressions, **options):
    [row] = log.rows(f"{search} | select {', '.join(expressions)}", **options)
    return dict(zip(expressions, row, strict=True))


def test_functions_and_casts_give_prestos_results(log):
    assert results(log, "n: 1", VALUES) == VALUES


def test_aggregates_give_prestos_results(log):
    assert results(log, "*", AGGREGATES) == AGGREGATES


def test_an_aggregate_that_is_made_of_several_keeps_its_window(log):
    query = "n > 0 | select approx_percentile(n, 0.5) over (order by d rows 1 preceding) order by d"
    assert log.rows(query) == [[10], [10], [2], [2]]


def test_estimates_of_many_values_are_as_close_as_prestos(log):
    numbers = "(select a % 40 g, a * 25 + b x from unnest(sequence(0, 3999)) t(a), unnest(sequence(0, 24)) u(b))"
    rows = log.rows(f"n: 1 | select approx_distinct(x), approx_percentile(x, 0.9) from {numbers} group by g")
    assert math.sqrt(statistics.fmean((count / 2500 - 1) ** 2 for count, _ in rows)) < 0.025
    assert [percentile for _, percentile in rows] == [pytest.approx(90_000, rel=0.02)] * 40


def test_a_ratio_of_nothing_to_nothing_passes_no_threshold(log):
    assert log.rows("* | select d group by d having sum(d) / sum(d) > 0.5 and d < 1") == [[-4.0]]


@pytest.mark.parametrize("zone", ["UTC", "America/Lima"])
def test_a_time_keeps_its_own_zone_through_a_subquery(log, zone):
    days = "select date_trunc('day', from_unixtime(__time__, 'Asia/Tokyo')) as t from log"
    query = f"* | select t, to_unixtime(t), t < from_unixtime({NOON - 72000}) from ({days}) group by t"
    assert log.rows(query, zone=zone) == [["2026-03-01 00:00:00.000", NOON - 21 * 3600, True]]


def test_a_rewritten_call_can_be_grouped_and_ordered_by(log):
    query = "s: * | select upper(trim(s)) || '!', cast(count(*) as varchar) group by upper(trim(s)) order by 1 desc"
    assert log.rows(query) == [["C!", "1"], ["B!", "1"], ["A!", "2"]]


def test_a_lambda_sees_the_querys_names_and_not_those_of_a_macro(log):
    query = "n: 1 | select transform(array['b'], item -> array_position(array_distinct(array[part, item]), item))"
    assert log.rows(f"{query} from (select s as part from log)") == [[[2]]]


def test_deeply_nested_calls_compute_each_operand_once(log):
    assert log.rows(f"n: 1 | select {'trim(replace(' * 12}s{', s, s || s))' * 12}") == [["a" * 2**12]]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("cast(json_extract(doc, '$.big') as varchar)", "json_format gives its text"),
        ("split_part(s, ',', -1)", "counts pieces from 1"),
        ("split(s, ',')[0]", "positions start at 1"),
        ("date_format(__time__, s)", "must be a constant"),
    ],
)
def test_what_has_no_right_answer_is_refused(log, sql, cause):
    with pytest.raises(BadQuery, match=cause):
        log.result(f"* | select {sql}")

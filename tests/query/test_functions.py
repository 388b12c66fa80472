"""The functions that queries have and SPL does not. `test_equal_to_spl.py` covers those of both."""

import math
import random
import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from shardmill.query.engine import run_query
from shardmill.query.errors import BadQuery
from shardmill.query.python import distributions, summaries
from tests.query.memory_rows import MemoryRows

ROWS = [("1", "1", "view"), ("2", "2", "cart"), ("2", "3", "view"), ("10", "4", "pay"), ("-", "5", None)]
LOG = MemoryRows(
    dict.fromkeys(("n", "w", "step", "doc"), "text"),
    [
        {"__time__": 60 * place, "n": n, "w": w, "step": step, "doc": f'{{"n": "{n}", "ok": true}}'}
        for place, (n, w, step) in enumerate(ROWS)
    ],
)
N, W = [1, 2, 2, 10], [1, 2, 3, 4]
SQUARE = "'polygon ((0 0, 4 0, 4 4, 0 4))'"

ADDRESSES = {
    "transform(array['10.9.9.9', '172.31.0.1', '172.32.0.1', '::1', 'fd00::1', '2a00::1', 'x'], a->ip_to_domain(a))": [
        *("intranet", "intranet", "internet", "intranet", "intranet", "internet", None)
    ],
    "ip_to_domain('::ffff:192.168.0.1')": "intranet",
    "ip_prefix('198.51.100.77', 26)": "198.51.100.64/26",
    "ip_prefix('2001:db8:aa::1', 32)": "2001:db8::/32",
    "ip_prefix('198.51.100.77', 33)": None,
    "ip_subnet_min('198.51.100.77/23') || ' ' || ip_subnet_max('198.51.100.77/23')": "198.51.100.0 198.51.101.255",
    "ip_subnet_range('1.2.3.4/0')": ["0.0.0.0", "255.255.255.255"],
    "is_subnet_of('198.51.100.1/24', '198.51.100.255')": True,
    "is_subnet_of('::/0', '198.51.100.255')": False,
    "is_prefix_subnet_of('198.51.100.0/24', '198.51.100.0/23')": False,
    "is_subnet_of('198.51.100.0/24', nowhere)": None,
}
TEXTS = {
    r"regexp_extract('id=42', '(?<key>\w+)=(?<value>\d+)', 2)": "42",
    r"regexp_replace('id=42', '(?<outer>(?<key>\w+))=', '${key}:')": "id:42",
    r"regexp_like('(<a>', '^\(?<a>')": True,
    r"regexp_split('a1b', '(?<d' || n || '>\d)')": ["a", "b"],
    r"regexp_extract_long('took 17ms', '(\d+)ms', 1) + regexp_extract_double('1.5', '.+')": 18.5,
    r"regexp_extract_bool('maybe', '\w+')": None,
    r"regexp_extract_map('h2/1.3', '(\w+)/(.+)', array['name', 'version'])": {"name": "h2", "version": "1.3"},
    r"regexp_extract_map('none', '(\w+)/(.+)', array['name', 'version'])": None,
    r"regexp_extract_map('a=1 b=2', '(\w)=(\d)')": {"a": "1", "b": "2"},
    "split_to_multimap('a:1,b:2,a:3', ',', ':')": {"a": ["1", "3"], "b": ["2"]},
    """csv_extract_map('x;"y;z"', ';', '"', array['a', 'b'])""": {"a": "x", "b": "y;z"},
    """csv_extract_map('x', ';', '"', array['a', 'b'])""": None,
    "hamming_distance('grün', 'gran')": 1,
    "ilike(step, 'V%')": True,
    "normalize('ﬁ', NFKC)": "fi",
    "to_hex(hmac_md5('abc', 'key'))": "D2FE98063F876B03193AFB49B4979591",
    "json_extract_long(doc, '$.n') + json_extract(doc, '$.n')": 2.0,
    "json_extract_bool(doc, '$.ok')": True,
    """json_extract(doc, '$.n') = 'x' or json_extract(doc, '$.n') <> '"1"'""": False,
    """json_object_flatten('{"a": "x", "b": [1.50], "c": null}')""": {"a": "x", "b": "[1.50]", "c": None},
    "json_object_flatten('[1]')": None,
}
CONTAINERS = {
    "zip(array[1], array['a', 'b'], array[true])": [[1, "a", True], [None, "b", None]],
    "cast(zip(array[1.5], array['a']) as json)": '[[1.5,"a"]]',
    "zip_with(split('4,6', ','), array[2, 3], (a, b) -> a / b)": [2.0, 2.0],
    "array_transpose(array[array[1, 2], array[3, 4], array[5]])": [[1, 3, 5], [2, 4]],
    "array_sum(split('1,x,2.5', ','))": 3.5,
    "array_sort(shuffle(sequence(1, 50))) = sequence(1, 50) and shuffle(sequence(1, 50)) <> sequence(1, 50)": True,
    "cosine_similarity(map(array['a', 'b'], array[3, 4]), map(array['a'], array[2.0]))": 0.6,
    "random(7, 8)": 7,
    "array[2 < all (values 2, 3), 2 < some (values 2, 3), n = any (values (1), (5))]": [False, True, True],
}
TIMES_AND_UNITS = {
    "to_iso8601(from_unixtime(0, -3, -30))": "1969-12-31T20:30:00.000-03:30",
    "timezone_hour(from_unixtime(0, 'Asia/Kolkata')) * 100 + timezone_minute(from_unixtime(0, 'Asia/Kolkata'))": 530,
    "format_datetime(from_unixtime(0, 'Asia/Tokyo'), 'H ZZZ')": "9 Asia/Tokyo",
    "current_timezone()": "UTC",
    "abs(current_unixtimestamp() - to_unixtime(now())) < 2": True,
    "convert_data_size('1536 kB') || convert_data_size('2GB', 'MB')": "1.50MB2048MB",
    "format_data_size(100, 'KB')": "0.10KB",
    "parse_data_size('2KB') + to_data_size_MB('1GB')": 3072.0,
    "parse_data_size('much')": None,
    "format_duration(90061)": "1 day, 1 hour, 1 minute, 1 second",
    "parse_duration('1.5h')": "0 01:30:00.000",
    "to_minutes('90s') + to_milliseconds(interval '2' second)": 2001.5,
    "to_most_succinct_time_unit('2500us')": "2.50ms",
    "normal_cdf(0, 1, 1.96)": approx(0.975, abs=1e-5),
    "inverse_chi_squared_cdf(1, 0.95)": approx(1.959963984540054**2),
    "binomial_cdf(4, 0.5, 1)": approx(5 / 16),
    "poisson_cdf(2, 1)": approx(3 / math.e**2),
    "beta_cdf(2, 1, 0.3)": approx(0.09),
}
SHAPES = {
    "geohash('57.64911,10.40744')": "u4pruydqqvj8",
    "geohash(-90, -180) || geohash(90, 180)": "0" * 12 + "z" * 12,
    "geohash('91,0')": None,
    "st_point(n, 2.5)": "POINT (1 2.5)",
    f"st_area({SQUARE}) + st_length(st_exteriorring({SQUARE})) + st_xmax({SQUARE})": 36.0,
    f"st_contains({SQUARE}, st_point(1, 1)) and not st_touches({SQUARE}, st_point(1, 1))": True,
    f"st_relate({SQUARE}, st_point(0, 1), 'F**T*****')": True,
    f"st_area(st_difference({SQUARE}, 'polygon ((0 0, 4 4, 4 0, 0 4, 0 0))'))": 8.0,
    f"st_distance({SQUARE}, st_endpoint(st_linefromtext('linestring (9 9, 7 8)')))": 5.0,
    "st_area(st_buffer(st_point(0, 0), 1))": approx(math.pi, rel=0.001),
    "st_dimension('linestring (0 0, 1 1)')": 1,
    "array[st_isempty('nonsense'), st_within(nowhere, st_point(1, 1))]": [None, None],
}
AGGREGATES = {
    "numeric_histogram(3, n)": {"1.0": 1.0, "2.0": 2.0, "10.0": 1.0},
    "numeric_histogram(2, n, w)": {str(1 + 5 / 6): 6.0, "10.0": 4.0},
    "numeric_histogram(2, nowhere)": None,
    "approx_percentile(n, w, 0.7)": 10,
    "approx_percentile(n, w, array[0, 0.5])": [1, 2],
    "approx_percentile(n, 0.7, 0.01)": 2,
    "approx_most_frequent(1, step)": {"view": 2},
    "multimap_agg(step, w)": {"cart": ["2"], "pay": ["4"], "view": ["1", "3"]},
    "map_union(map(array[n], array[1]))": {"-": 1, "1": 1, "10": 1, "2": 1},
    "cardinality(approx_set(step))": 3,
    "checksum(n) filter (where w < 3) = checksum(if(w = 1, '2', '1')) filter (where w < 3)": True,
    "checksum(n) = checksum(w)": False,
    "window_funnel(180, __time__, step, array['view', 'cart', 'pay'])": 3,
    "window_funnel(179, __time__, array[step = 'view', step = 'cart', step = 'pay'])": 2,
    "window_funnel(999, __time__, step, array['view', 'pay', 'cart'])": 2,
    "window_funnel(999, __time__, step, array['login', 'view'])": 0,
}
OF_NUMERIC_TEXT = {
    "geometric_mean(distinct n)": approx(statistics.geometric_mean([1, 2, 10])),
    "covar_samp(n, w)": approx(statistics.covariance(N, W)),
    "regr_slope(n, w)": approx(statistics.linear_regression(W, N).slope),
    "regr_r2(n, w)": approx(statistics.correlation(N, W) ** 2),
    "array[regr_count(n, w), regr_avgx(n, w), regr_sxx(n, w)]": [4, 2.5, 5],
    "array[bitwise_and_agg(n), bitwise_or_agg(n), bitwise_xor_agg(n)]": [0, 11, 11],
    "bitwise_or_agg(json_extract_scalar(doc, '$.n'))": 11,
    "sum(json_extract(doc, '$.n'))": 15.0,
    "bool_and(json_extract_scalar(doc, '$.ok'))": True,
    "9 < any (select n from log) and 10 >= all (select n from log where w < 5) and 2 in (select n from log)": True,
}


def rows(query):
    return list(map(list, run_query(query, LOG).rows))


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        *(("w: 1", each) for each in (ADDRESSES, TEXTS, CONTAINERS, TIMES_AND_UNITS, SHAPES)),
        *(("*", each) for each in (AGGREGATES, OF_NUMERIC_TEXT)),
    ],
    ids=["addresses", "texts", "containers", "times and units", "shapes", "aggregates", "numeric text"],
)
def test_functions_give_the_documented_results(search, expected):
    [row] = rows(f"{search} | select {', '.join(expected)}")
    assert dict(zip(expected, row, strict=True)) == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("* | select numeric_histogram_u(2, w)", [[1.5, 2.0], [4.0, 3.0]]),
        ("step: * | select histogram_u(step) order by count desc, key", [["view", 2], ["cart", 1], ["pay", 1]]),
        ("* | select k from (select numeric_histogram(2, n) as h), unnest(h) as t(k, v) where v = 1", [[10.0]]),
        ("* | select cardinality(merge(steps)) from (select approx_set(step) as steps group by n)", [[3]]),
        ("w: 1 | select a + 1, b from log, unnest(zip(array['4'], array['x'])) as t(a, b)", [[5.0, "x"]]),
        ("w < 4 | select sum(w) over (order by n range 1 preceding) order by w", [[1], [6], [6]]),
        ("* | select st_x(st_point(n, 0)) order by w desc limit 2", [[None], [10.0]]),
        ("* | select w where search('step: view') and (n > 0 and search('not w: 1'))", [["3"]]),
        ("* | select count(*), (select count(*) from log where search('pay')) from log", [[5, 1]]),
        ("* | set session parallel_sql = true; select count(*)", [[5]]),
    ],
)
def test_calls_that_shape_the_rows_of_a_query(query, expected):
    assert rows(query) == expected


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("numeric_histogram(1, n)", "at least 2 buckets"),
        ("approx_percentile(n, -1, 0.5)", "must not be negative"),
        ("format_data_size(n, 'km')", "the unit must be one of B, KB"),
        ("format_datetime(now(), 'yyyy-bb')", "column 35: b is not one of the pattern letters"),
        ("combinations(sequence(1, 99), 5)", "more than 10000 combinations"),
        ("normal_cdf(0, 0, 1)", "must be above 0"),
        ("w where search('a') or w > 1", "search.. belongs in the WHERE"),
        ("w where search('a and (')", "expected a search term"),
        ("ts_smooth_simple(n, n)", "machine-learning functions, which are not available"),
        ("mobile_city(n)", "needs data that only the vendor has"),
        ("step like \u2018v%\u2019", "column 22: write ' in place of \u2018"),
        ("python_ip_to_domain(n)", "there is no function"),
    ],
)
def test_wrong_arguments_are_refused_with_the_cause(sql, cause):
    with pytest.raises(BadQuery, match=cause):
        rows(f"* | select {sql}")


def test_try_catches_the_error_of_a_python_function():
    assert rows("* | select try(hamming_distance(n, 'x')) order by w limit 2, 2") == [[1], [None]]


@given(st.lists(st.integers(-1000, 1000), min_size=1, max_size=200), st.integers(2, 12))
def test_a_numeric_histogram_keeps_the_count_and_the_sum(values, count):
    buckets = summaries.merged_buckets(count, np.array(values, dtype=float))
    assert len(buckets) == min(count, len(set(values)))
    assert list(buckets) == sorted(buckets)
    assert sum(buckets.values()) == len(values)
    assert sum(mean * size for mean, size in buckets.items()) == approx(sum(values), abs=1e-6)


def test_a_numeric_histogram_finds_clusters():
    chance = random.Random(1)
    values = np.array([chance.gauss(centre, 1) for centre in (0, 50, 60, 900) for _ in range(5000)])
    buckets = summaries.merged_buckets(4, values)
    assert list(buckets) == approx([0, 50, 60, 900], abs=0.1)
    assert list(buckets.values()) == [5000] * 4


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *(("beta", (0.5, 3)), ("beta", (900, 1200)), ("cauchy", (1, 2)), ("chi_squared", (3,))),
        *(("chi_squared", (5000,)), ("laplace", (1, 2)), ("normal", (1, 2)), ("weibull", (1.5, 2))),
        *(("binomial", (100_000, 0.3)), ("poisson", (7.5,))),
    ],
)
def test_each_inverse_gives_the_lowest_value_that_reaches_a_probability(name, parameters):
    cdf, inverse = getattr(distributions, f"{name}_cdf"), getattr(distributions, f"inverse_{name}_cdf")
    for probability in (0.001, 0.3, 0.5, 0.99):
        found = inverse(*parameters, probability)
        if isinstance(found, int):
            assert cdf(*parameters, found - 1) < probability <= cdf(*parameters, found)
        else:
            assert cdf(*parameters, found) == approx(probability)

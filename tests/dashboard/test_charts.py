import pytest

from shardmill.dashboard import filters
from shardmill.dashboard.explorer.result_charts import chart_of_result


def drawn(columns, *rows):
    chart = chart_of_result(columns.split(), rows)
    return chart and (chart.axis, list(chart.x), {series.name: series.values for series in chart.series})


def test_labels_become_bars_in_the_result_s_order():
    assert drawn("n method", [5, "put"], [3, None]) == ("category", ["put", "null"], {"n": [5, 3]})
    assert drawn("status n", [500, 1], [200, 2.5]) == ("category", ["500", "200"], {"n": [1, 2.5]})


def test_a_timeline_draws_nothing_through_empty_periods():
    rows = [["2026-03-01 18:00:00", 3, 4], ["2026-03-01 12:05:00", 2, 3], ["2026-03-01 12:00:00", 1, 2]]
    one = chart_of_result(["t", "n"], [row[:2] for row in rows])
    assert (one.bars, one.step, one.series[0].values) == (True, 300, [1, 2, 3])
    assert drawn("t a b", *rows)[2] == {"a": [1, 2, None, 3], "b": [2, 3, None, 4]}
    assert drawn("t a b", ["2026-02-01", 1, 1], ["2026-03-01", 2, 2], ["2026-05-01", 3, 3])[2]["a"] == [1, 2, None, 3]


def test_numeric_buckets_get_a_numeric_axis():
    assert drawn("took n", [400, 1], [0, 7], [100, 7]) == ("number", [0, 100, 400], {"n": [7, 7, 1]})
    assert drawn("n took", [1, 0.75], [7, 0.0], [7, 0.25]) == ("number", [0, 0.25, 0.75], {"n": [7, 7, 1]})
    assert drawn("h", [{"10": 1, "20": 2, "40": 3}]) == ("number", [10, 20, 40], {"h": [1, 2, 3]})
    by_status = drawn("took status n", [0, 200, 5], [0, 500, 1], [10, 200, 4], [20, 200, 3])
    assert by_status == ("number", [0, 10, 20], {"200": [5, 4, 3], "500": [1, None, None]})
    assert drawn("status n", [200, 1], [404, 2], [302, 3], [500, 4])[0] == "category"


def test_a_second_label_splits_the_number_into_series():
    rows = ["a", "2026-03-01", 1], ["b", "2026-03-01", 2], ["a", "2026-03-02", 3]
    assert drawn("host day n", *rows) == ("date", ["2026-03-01", "2026-03-02"], {"a": [1, 3], "b": [2, None]})


@pytest.mark.parametrize("rows", [[], [["a", "b"]], [["a", True]], [["a", [1]]], [["a", 1], ["a", 2]]])
def test_a_result_that_a_chart_would_misstate_gets_none(rows):
    assert drawn("x y", *rows) is None


def test_a_chart_of_part_of_a_result_says_so():
    chart = chart_of_result(["name", "n"], [[f"host {number}", number] for number in range(310)])
    assert (len(chart.x), "first part" in chart.note) == (300, True)
    chart = chart_of_result(["took", "n"], [[0, 7], [100, 5], [200, 1], [None, 2]])
    assert (list(chart.x), chart.note) == ([0, 100, 200], "The chart leaves out rows whose key is null.")


def test_figures_are_not_rounded_to_all_or_nothing():
    assert list(map(filters.percent, [0, 0.0001, 0.9, 0.9999, 1, None])) == [
        "0%",
        "<0.1%",
        "90%",
        ">99.9%",
        "100%",
        "–",
    ]
    assert list(map(filters.duration, [0, 0.25, 90, 30 * 86400])) == ["0 s", "250 ms", "1.5 min", "30 d"]


def test_only_commands_in_a_message_become_markup():
    assert filters.prose("<b> run `a <b>`\u202e") == "&lt;b&gt; run <code>a &lt;b&gt;</code>\\u202e"

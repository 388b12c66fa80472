"""A pipeline as a rollup's query, where one DuckDB query answers several windows."""

import msgspec
import pytest

from shardmill.query.errors import BadQuery
from shardmill.query.spl.windows import SharedPipelineRun
from shardmill.query.windows.running import check_query
from shardmill.query.windows.windows import WindowQuery
from tests.query.test_windows import alone, results, rows, windows_of

__all__ = ["rows"]


def plain(windows):
    """Decode the stored values, and leave out the fields that an event lacks."""
    decoded = msgspec.json.decode(msgspec.json.encode(windows))
    return {start: [{k: v for k, v in row.items() if v is not None} for row in each] for start, each in decoded.items()}


@pytest.mark.parametrize(
    "query",
    [
        "* | stats n = count(*), bytes = sum(size) by status, user",
        "status >= 500 | stats n = count(*), errors = count_if(status = '503') + 1, most = max(size)",
        "* | where status >= '500' | stats n = count(*), p = approx_percentile(cast(size as bigint), 0.95)",
        "* | stats n = count(*) by path | sort n desc | limit 1, 1 | extend twice = 2 * n",
        "* | stats n = count(*) by user | stats users = count(*), most = max(n)",
        r"* | parse-regexp path, '^/(\w)' as first | where first <> 'a' | sort size | limit 3 | project first, user",
        "* | extend parts = split(path, ',') | expand-values parts as part | stats n = count(*) by part",
        "* | extend pair = 'k=' || user | parse-logfmt pair | where k = 'u' | sort id",
    ],
)
def test_each_window_gets_the_rows_that_it_gets_alone(rows, monkeypatch, query):
    runs, original = [], SharedPipelineRun.window_rows
    monkeypatch.setattr(SharedPipelineRun, "window_rows", lambda *given: runs.append(1) or original(*given))
    expected = plain(alone(query, rows))
    assert expected and plain(results(query, rows)) == expected
    assert len(runs) == 1
    first = windows_of(rows)[0]
    assert plain(results(query, rows, [first])) == {str(first.start): expected[str(first.start)]}


def test_a_rollups_pipeline_is_checked_before_it_runs(rows):
    check_query(WindowQuery("* | stats bytes = sum(size), most = max(id) | where bytes > 1 and most <> ''"), rows)
    with pytest.raises(BadQuery, match="cast first"):
        check_query(WindowQuery("* | where size > 1 | stats n = count(*)"), rows)

from contextlib import suppress
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.core.record_time import RecordTime, TimeReader
from shardmill.core.times.parser import TimeParser
from shardmill.core.times.reference import Reference


def unix(text):
    return int(datetime.fromisoformat(text).timestamp())


@pytest.mark.parametrize(
    ("settings", "value", "expected"),
    [
        ({}, "2026-03-01T12:00:00.999Z", "2026-03-01T12:00Z"),
        ({}, "2026-03-01 12:00:00,5", "2026-03-01T12:00Z"),
        ({"zone": "Europe/Oslo"}, "2026-07-01 12:00:00", "2026-07-01T10:00Z"),
        ({"zone": "+08:00"}, "2026-07-01T12:00:00-01:00", "2026-07-01T13:00Z"),
        ({}, "1772366400", "2026-03-01T12:00Z"),
        ({"format": "epoch"}, "1772366400123456789", "2026-03-01T12:00Z"),
        ({"format": "%d/%b/%Y:%H:%M:%S %z"}, "01/MAR/2026:13:00:00 +0100", "2026-03-01T12:00Z"),
        ({"format": "%Y-%m-%d %H:%M:%S.%f"}, "2026-03-01 12:00:00.123456789", "2026-03-01T12:00Z"),
        ({"format": "%b %d %H:%M:%S"}, "Dec 31 23:00:00", "2026-12-31T23:00Z"),
        ({"format": "%b %d %H:%M:%S"}, "Jan  2 01:00:00", "2027-01-02T01:00Z"),
        ({"format": "%b %d %H:%M:%S"}, "Feb 29 01:00:00", "2024-02-29T01:00Z"),
        ({"format": "%b %d %H:%M:%S"}, "Jul 15 01:00:00", "2026-07-15T01:00Z"),
        ({}, "Mar  2 09:00:01", "2026-03-02T09:00:01Z"),
        ({}, "Jan  4 22:00:00", "2027-01-04T22:00Z"),  # Written east of the zone that it is read in.
        ({}, "Jan  5 09:00:00", "2026-01-05T09:00Z"),
        ({"zone": "Pacific/Auckland"}, "Jan  5 09:00:00", "2027-01-04T20:00Z"),
        ({"year": 2019}, "Jul 15 01:00:00", "2019-07-15T01:00Z"),
        ({"year": 2019}, "Feb 29 01:00:00", None),
        ({"year": 2019}, "2026-03-01 12:00", "2026-03-01T12:00Z"),
        ({"format": "%j %H:%M"}, "061 12:00", "2026-03-02T12:00Z"),
        ({"format": "%H:%M:%S"}, "07:59:00", "2027-01-04T07:59Z"),
        ({"format": "%H:%M:%S"}, "23:59:00", "2027-01-03T23:59Z"),
        ({"format": "%F %T %Z", "zone": "Europe/Berlin"}, "2026-07-01 09:00:01 UTC", "2026-07-01T09:00:01Z"),
        ({"format": "%F %T %Z", "zone": "Europe/Berlin"}, "2026-07-01 09:00:01 PDT", "2026-07-01T16:00:01Z"),
        ({"format": "%F %T %Z", "zone": "Asia/Shanghai"}, "2026-07-01 09:00:01 CST", "2026-07-01T01:00:01Z"),
        ({"format": "%F %T %z %Z"}, "2026-03-02 09:00:01 +0800 CST", "2026-03-02T01:00:01Z"),
        ({"format": "%Y-%m-%dT%H:%M:%SZ", "zone": "Europe/Berlin"}, "2026-07-01T09:00:01Z", "2026-07-01T09:00:01Z"),
        ({"format": "%s", "zone": "Europe/Berlin"}, "1772366400", "2026-03-01T12:00Z"),
        ({"format": "iso8601"}, "2026-03-02 11:00:01.377 +02:00", "2026-03-02T09:00:01Z"),
        ({"format": "iso8601"}, "1772366400", None),
        ({"format": "epoch"}, "202603011200", "1976-06-02T22:36:51Z"),
        ({"zone": "America/Chicago"}, "2026-07-01 09:00:01 CST", "2026-07-01T15:00:01Z"),
        ({"zone": "Europe/Berlin"}, "2026-10-25 02:30:00 CET", "2026-10-25T01:30Z"),
        ({"zone": "Europe/Berlin"}, "2026-10-25 02:30:00 CEST", "2026-10-25T00:30Z"),
        ({"pattern": r"at=(\S+)"}, "x at=2026-03-01T12:00Z y", "2026-03-01T12:00Z"),
        ({"pattern": r"at=(\S+)"}, "nothing", None),
        ({}, "01/02/2026", None),
        ({}, "46082.5", None),
        ({}, "2026/02/30", None),
        ({}, "1 Mar 2026 12:00 CST", None),
        ({}, "20260301", "2026-03-01T00:00Z"),
        ({}, "20260301120005", "2026-03-01T12:00:05Z"),
        ({}, "2026/3/1 9:05:00.25", "2026-03-01T09:05Z"),
        ({}, "2026-03-01 12:00:00 UTC", "2026-03-01T12:00Z"),
        ({"zone": "Europe/Oslo"}, "01.03.2026 13:00", "2026-03-01T12:00Z"),
        ({"zone": "Europe/Oslo"}, "Sun, 01 Mar 2026 12:00:00 GMT", "2026-03-01T12:00Z"),
        ({}, "01/Mar/2026:13:00:00 +0100", "2026-03-01T12:00Z"),
        ({}, "March 1, 2026 12:30:00 AM", "2026-03-01T00:30Z"),
        ({}, "Mar 1, 2026, 1:30 pm", "2026-03-01T13:30Z"),
        ({}, "1 March 2026", "2026-03-01T00:00Z"),
        ({"format": "epoch"}, "inf", None),
    ],
)
def test_a_time_is_read_and_a_missing_year_is_the_latest_before_the_files_time(settings, value, expected):
    reader = TimeReader(RecordTime(field="t", **settings), written=unix("2027-01-04T08:00Z"))
    assert reader.read([value]) == [expected and unix(expected)]


TIMES = st.tuples(
    st.sampled_from(["2026-03-01T12:00:59", "1969-12-31 23:59:59", "01/Mar/2026:12:00:00", "1772366400", "1972366400"]),
    st.sampled_from(["", ".", ",", ":"]),
    st.text("09", max_size=11),
    st.sampled_from(["", "Z", " +0100", ".5", "\n", " é"]),
).map("".join)


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.sampled_from([None, "iso8601", "epoch", "%Y-%m-%d %H:%M:%S.%f", "%FT%T,%f%z"]), st.lists(TIMES, max_size=4))
def test_a_column_of_times_is_read_as_each_time_is_alone(format, texts):
    def alone(text):
        with suppress(ValueError):
            return TimeParser(format, reference=Reference(0)).seconds(text)

    expected = list(map(alone, texts))
    column = TimeReader(RecordTime(field="t", format=format), 0).read_column(texts)
    assert column == (["" if seconds is None else str(seconds) for seconds in expected], set(expected))

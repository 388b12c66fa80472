from datetime import datetime

import pytest

from shardmill.formats.timestamps import RecordTime, TimeReader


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
        ({"format": "%b %d %H:%M:%S"}, "Feb 29 01:00:00", "2028-02-29T01:00Z"),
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
def test_a_time_is_read_and_a_missing_year_is_the_nearest(settings, value, expected):
    reader = TimeReader(RecordTime(field="t", **settings), clock=unix("2027-01-04T08:00Z"))
    assert reader.read([value]) == [expected and unix(expected)]

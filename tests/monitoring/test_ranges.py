import pytest

from tests.monitoring.support import DAY, HOUR, MINUTE


@pytest.mark.parametrize("length", [HOUR, 10 * HOUR, DAY, 3 * DAY, 20 * DAY])
def test_what_lies_a_minute_outside_a_range_is_not_counted(recorded, length):
    start = recorded.start + 14 * HOUR + 31 * MINUTE
    end = start + length
    for recorded.now, events in ((start - 1, 1000), (start, 1), (end - 1, 20), (end, 7960)):
        recorded.commit(events)
        recorded.fail("no", count=events)
    recorded.now += 5 * MINUTE
    series, is_recent = recorded.monitor.series(start, end), length <= DAY
    assert (series.start, series.end, series.totals.ingest) == (start, end, 21)
    assert max(series.values["ingest"]) <= 20 / MINUTE + 0.001
    assert (series.detail_start, series.detail_end) == (start if is_recent else start + 29 * MINUTE, end)
    assert series.totals.targets == {"default": 20 + is_recent}
    assert [group.count for group in recorded.monitor.exceptions(start, end)] == [20 + is_recent]
    assert [shard.ingest for shard in recorded.monitor.shards(start, end).shards] == [21]


def test_a_part_of_an_hour_whose_minutes_per_shard_are_gone_is_left_out(recorded):
    recorded.pass_time(4 * HOUR, 10)
    recorded.client.delete(*recorded.client.keys("*:shards:60:*"))
    found = recorded.monitor.shards(recorded.start + 20 * MINUTE, recorded.start + 2.5 * HOUR)
    assert (found.start, found.end) == (recorded.start + HOUR, recorded.start + 2 * HOUR)
    assert found.shards[0].ingest == 120

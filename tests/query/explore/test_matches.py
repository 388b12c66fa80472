import json
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.query.explore.buckets import DAY, FIRST_TIME, HOUR, LAST_TIME, bucket_edges, step_for
from shardmill.query.explore.matches import PageRequest, Position, find_matches
from shardmill.query.rows import Range
from shardmill.query.search import parse_search
from tests.logstore.support import NOON


def find(target, search="*", span=(), zone="UTC", size=1, **page):
    return find_matches(parse_search(search)[0], target.rows, Range(*span), zone, PageRequest(size, **page))


def numbers(page):
    return [json.loads(event)["n"] for event in page.events.values()]


@pytest.mark.parametrize("oldest_first", [False, True])
def test_pages_give_each_event_once_in_order_while_more_arrive_in_the_same_second(target, oldest_first):
    written = []

    def write(*times):
        events = [{"__time__": time, "n": len(written) + at, "filename": "a"} for at, time in enumerate(times)]
        written.extend(events)
        target.write([*events, {"__time__": NOON, "other": 1}])

    for _ in range(6):
        write(NOON, NOON - 1, NOON, NOON, NOON + 5)
    at_first, seen, start = list(written), [], None
    while not seen or start:
        page = find(target, "n: *", size=7, start=start, oldest_first=oldest_first).page
        seen, start = seen + numbers(page), page.next
        if len(seen) in (7, 14):
            write(NOON, NOON)
    assert not target.store or len(target.store.files()) == 1  # The eighth batch has set off a compaction.
    # The first page ends in the second NOON, so only an ascending order still has the new events ahead of it.
    expected = sorted(written if oldest_first else at_first, key=lambda event: (event["__time__"], event["n"]))
    assert seen == [event["n"] for event in expected][:: 1 if oldest_first else -1]
    again = find(target, "n: *", size=7, start=next(iter(page.events)), oldest_first=oldest_first).page
    assert again.events == page.events


def test_a_page_knows_its_place_and_leads_back(target):
    target.write([{"__time__": NOON + n // 10, "n": n} for n in range(25)])
    page = find(target, size=4, start=Position(NOON + 1, 1)).page
    assert (numbers(page), page.skipped, page.previous) == ([11, 10, 9, 8], 13, (NOON + 1, 5))
    assert find(target, size=4, start=Position(NOON + 2, 0)).page.previous is None
    assert numbers(find(target, size=4, start=Position(NOON, 99)).page) == [9, 8, 7, 6]
    assert find(target, size=4, start=Position(0, 0)).page.events == {}


def test_a_large_part_keeps_its_order_within_one_second(target):
    target.write([{"__time__": NOON, "n": n} for n in range(30_000)])
    assert numbers(find(target, size=3, start=Position(NOON, 20_481)).page) == [20_481, 20_480, 20_479]


def test_a_page_of_huge_events_ends_early_and_the_next_goes_on_from_there(target):
    target.write([{"__time__": NOON, "n": n, "text": "x" * (3 << 20)} for n in range(3)])
    page = find(target, size=100).page
    assert (numbers(page), page.next) == ([2, 1], (NOON, 0))


def test_the_histogram_has_empty_buckets_and_follows_the_zone_s_days(target):
    midnight = int(datetime(2026, 3, 29, tzinfo=ZoneInfo("Europe/Berlin")).timestamp())
    target.write([{"__time__": midnight + offset} for offset in (-1, 0, 23 * HOUR - 1, 23 * HOUR, 80 * DAY)])
    histogram = find(target, zone="Europe/Berlin").histogram
    assert (histogram.step, histogram.edges[1:3]) == (DAY, [midnight, midnight + 23 * HOUR])
    assert histogram.counts == [1, 2, 1, *[0] * 78, 1]
    zoomed = find(target, span=(midnight - 1, midnight + 9))
    assert (zoomed.total, zoomed.histogram.counts) == (2, [1, 1, *[0] * 8])
    assert find(target, "absent", size=5).histogram is None


@settings(max_examples=150)
@given(
    st.integers(FIRST_TIME, LAST_TIME - 1) | st.integers(NOON - 400 * DAY, NOON),
    st.integers(0, 38),
    st.sampled_from(["UTC", "Asia/Kathmandu", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"]),
)
def test_buckets_cover_any_range(start, magnitude, zone):
    end = min(start + 2**magnitude, LAST_TIME)
    edges = bucket_edges(start, end, step_for(end - start, 120), ZoneInfo(zone))
    assert edges[0] <= start < end <= edges[-1] and len(edges) < 130
    assert all(a < b for a, b in pairwise(edges))

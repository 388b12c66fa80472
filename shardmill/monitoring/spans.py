"""Divides a time range among the resolutions at which figures are kept, so that nothing outside it is counted."""

import math
from collections.abc import Callable
from typing import NamedTuple

from shardmill.ledger.history import DETAIL_SECONDS, HALF_HOUR, MINUTE


class Span(NamedTuple):
    start: int
    end: int
    period: int
    """The resolution at which to read it."""


def whole_minutes(start: float, end: float) -> tuple[int, int]:
    return int(start // MINUTE) * MINUTE, math.ceil(end / MINUTE) * MINUTE


def split(start: float, end: float, now: float, period: int, has_minutes: Callable[[Span], bool]) -> list[Span]:
    """Return the whole periods in a range, and the minutes before and after them if those are still kept."""
    first, last = whole_minutes(start, end)
    inner_start = min(last, math.ceil(first / period) * period)
    # The current period holds nothing later than now, so a range that reaches now may take all of it.
    inner_end = last if last > now else max(inner_start, last // period * period)
    spans = Span(first, inner_start, MINUTE), Span(inner_start, inner_end, period), Span(inner_end, last, MINUTE)
    return [span for span in spans if span.start < span.end and (span.period == period or has_minutes(span))]


def detail_spans(start: float, end: float, now: float) -> list[Span]:
    """The spans of deliveries per target and of exceptions, whose minutes expire before their half hours."""
    return split(start, end, now, HALF_HOUR, lambda span: span.start >= now - DETAIL_SECONDS)


def covered(spans: list[Span], start: int) -> tuple[int, int]:
    """Return where the spans begin and end. Without any, that is an empty range at `start`."""
    return (spans[0].start, spans[-1].end) if spans else (start, start)

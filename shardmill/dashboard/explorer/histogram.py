"""Lays out the histogram, which the page draws as SVG so that the first screen does not wait for plotly.js."""

import math
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from shardmill.core.messages import count_of
from shardmill.dashboard.explorer.clock import Clock, url_time
from shardmill.dashboard.filters import duration
from shardmill.query.explore.buckets import DAY, MONTH, YEAR, bucket_edges, step_for
from shardmill.query.explore.matches import Histogram
from shardmill.query.rows import Range

_MOST_LABELS = 9
_LEAST_HEIGHT = 2
"""Keeps a single event visible beside thousands."""


class Bar(NamedTuple):
    left: float
    width: float
    height: float
    """All three are percentages of the drawing."""
    events: int
    start: float
    end: float


@dataclass(frozen=True)
class Drawing:
    bars: list[Bar]
    labels: list[tuple[float, str]]
    top: int
    """The count at the upper edge."""
    step: str
    wider: dict[str, str]
    """The URL parameters of a range with the same middle and three times the length."""


def draw(histogram: Histogram, span: Range, clock: Clock) -> Drawing:
    first, last = histogram.edges[0], histogram.edges[-1]
    most, length = max(histogram.counts), last - first
    unit = 2 * 10 ** max(0, len(str(most)) - 2)
    top = math.ceil(most / unit) * unit
    bars = [
        Bar(
            left=100 * (start - first) / length,
            width=100 * (end - start) / length,
            height=max(_LEAST_HEIGHT, 100 * events / top) if events else 0,
            events=events,
            start=max(start, span.start),
            end=min(end, span.end),
        )
        for (start, end), events in zip(pairwise(histogram.edges), histogram.counts, strict=True)
    ]
    step = step_for(length, _MOST_LABELS)
    places = {edge: 100 * (edge - first) / length for edge in bucket_edges(first, last, step, clock.zone)}
    labels = [(left, _label(edge, step, clock)) for edge, left in places.items() if 0 <= left < 96]
    start, end = bars[0].start, bars[-1].end
    wider = {"from": url_time(2 * start - end), "to": url_time(2 * end - start)}
    return Drawing(bars, labels, top, _step_name(histogram.step), wider)


def _label(seconds: int, step: int, clock: Clock) -> str:
    local = datetime.fromtimestamp(seconds, clock.zone)
    if step >= MONTH:
        return f"{local:%Y}" if step >= YEAR else f"{local:%b %Y}"
    if step >= DAY or not (local.hour or local.minute or local.second):
        return f"{local:%b} {local.day}"
    return f"{local:%H:%M}" if step >= 60 else f"{local:%H:%M:%S}"


def _step_name(step: int) -> str:
    if step >= MONTH:
        return count_of(step // YEAR, "year") if step >= YEAR else count_of(step // MONTH, "month")
    return duration(step)

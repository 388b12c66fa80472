"""The chart data that static/charts.js draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class ChartSeries:
    name: str
    values: Sequence[float | None]
    colour: str = ""


@dataclass(frozen=True)
class Chart:
    x: Sequence[Any]
    series: Sequence[ChartSeries]
    unit: Literal["", "count", "/s", "bytes", "bytes/s", "seconds"] = ""
    axis: Literal["unix", "date", "number", "category"] = "unix"
    bars: bool = False
    step: float | None = None
    """The width of a bucket, in seconds or in the unit of `x`."""
    span: tuple[float, float] | None = None
    note: str = ""
    always_show_legend: bool = False
    empty_text: str = "No events in this range"

"""The chart data that static/charts.js draws, and the choice of a chart for a query's result."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
_MAX_SERIES = 7
_MAX_BARS = 50
_MAX_POINTS = 5000
_MAX_LABEL_LENGTH = 200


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
    axis: Literal["unix", "date", "category"] = "unix"
    bars: bool = False
    span: tuple[float, float] | None = None
    note: str = ""
    always_show_legend: bool = False
    empty_text: str = "No events in this range"


def chart_of_result(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> Chart | None:
    """Plot the numeric columns against one column of times or labels, or return None if no chart suits the result.

    With one numeric column and a further column of labels, each label becomes a series.
    """
    by_name = dict(zip(columns, zip(*rows[:_MAX_POINTS], strict=True), strict=False))
    if len(by_name) < 2:
        return None
    kinds = {name: _kind(values) for name, values in by_name.items()}
    x_column = next(
        (name for wanted in ("unix", "date", "category") for name in columns if kinds[name] == wanted), None
    )
    x_column = columns[0] if x_column is None else x_column
    numbers = [name for name in columns if kinds[name] == "number" and name != x_column]
    labels = [name for name in columns if kinds[name] == "category" and name != x_column]
    if not numbers:
        return None
    kind = kinds[x_column]
    axis = "category" if kind == "number" else kind
    keys = list(map(_label, by_name[x_column])) if axis == "category" else list(by_name[x_column])
    lines: dict[str, dict[Any, float | None]] = {}
    if len(labels) == len(numbers) == 1 and len(set(keys)) < len(keys):
        for key, label, value in zip(keys, by_name[labels[0]], by_name[numbers[0]], strict=True):
            lines.setdefault(_label(label), {})[key] = value
    else:
        lines = {name: dict(zip(keys, by_name[name], strict=True)) for name in numbers}
    if sum(map(len, lines.values())) < len(keys) * len(numbers):
        return None  # Several rows have the same x value, and a chart would show only one of them.
    x = list(dict.fromkeys(keys))[:_MAX_BARS] if axis == "category" else sorted(set(keys))
    series = [ChartSeries(name, [line.get(key) for key in x]) for name, line in list(lines.items())[:_MAX_SERIES]]
    is_cut = len(x) < len(set(keys)) or len(series) < len(lines) or len(rows) > _MAX_POINTS
    note = "The chart shows only the first part of the result." if is_cut else ""
    return Chart(x, series, axis=axis, bars=axis == "category", note=note, always_show_legend=True)


def _kind(values: Sequence[Any]) -> Literal["number", "unix", "date", "category"]:
    if all(type(value) is int and 1e9 < value < 4e9 for value in values):
        return "unix"
    if all(isinstance(value, str) and _DATE.fullmatch(value) for value in values):
        return "date"
    return (
        "number" if {type(value) for value in values} - {type(None)} in ({int}, {float}, {int, float}) else "category"
    )


def _label(value: object) -> str:
    return "null" if value is None else str(value)[:_MAX_LABEL_LENGTH]

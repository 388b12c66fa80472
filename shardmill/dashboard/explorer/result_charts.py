"""Chooses a chart for a query's result."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, Literal

from shardmill.dashboard.charts import Chart, ChartSeries
from shardmill.query.explore.buckets import DAY, STEPS

MAX_POINTS = 5000
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?([-+]\d\d:\d\d)?)?")
_MAX_SERIES = 7
_MAX_BARS = 300
_MAX_NUMBERS_AS_LABELS = 50
_MAX_LABEL_LENGTH = 200
_MAX_BUCKETS_PER_ROW = 20
_Axis = Literal["date", "number", "category"]
_Lines = dict[str, dict[Any, float | None]]


def chart_of_result(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> Chart | None:
    """Plot the numeric columns against one column of times, buckets or labels. Return None if no chart suits."""
    if len(rows) == len(columns) == 1 and isinstance(counts := rows[0][0], dict):  # As from `histogram(x)`.
        columns, rows = [f"{columns[0]} key", columns[0]], [(_as_number(key), n) for key, n in counts.items()]
    by_name = dict(zip(columns, zip(*rows[:MAX_POINTS], strict=True), strict=False))
    kinds = {name: _kind(values) for name, values in by_name.items()}
    # Times are the best x axis, and labels the next best. Of several numbers, the first that tells the rows apart is.
    for x_column in sorted(by_name, key=lambda name: ("date", "category", "number").index(kinds[name])):
        if lines := _lines(by_name, kinds, x_column):
            return _chart(lines, kinds[x_column], is_cut=len(rows) > MAX_POINTS)
        if kinds[x_column] != "number":
            break
    return None


def _lines(by_name: Mapping[str, Sequence[Any]], kinds: Mapping[str, _Axis], x_column: str) -> _Lines:
    """Return each series' values by x. If x repeats in a result of three columns, the second key names the series."""
    keys = list(map(_label, by_name[x_column])) if kinds[x_column] == "category" else by_name[x_column]
    others = [name for name in by_name if name != x_column]
    numbers = [name for name in others if kinds[name] == "number"]
    if len(set(keys)) == len(keys):
        return {name: dict(zip(keys, by_name[name], strict=True)) for name in numbers}
    if len(others) != 2 or not numbers:
        return {}
    others.remove(numbers[-1])
    lines: _Lines = {}
    for key, label, value in zip(keys, by_name[others[0]], by_name[numbers[-1]], strict=True):
        lines.setdefault(_label(label), {})[key] = value
    return lines if sum(map(len, lines.values())) == len(keys) else {}  # A chart would hide rows with equal keys.


def _chart(lines: _Lines, axis: _Axis, *, is_cut: bool) -> Chart:
    keys = list(dict.fromkeys(key for line in lines.values() for key in line))
    known = [key for key in keys if key is not None]
    step = _time_step(known) if axis == "date" else _number_step(known) if axis == "number" else None
    shown = sorted(known) if step else keys[:_MAX_BARS]
    is_cut = is_cut or len(shown) < len(known if step else keys) or len(lines) > _MAX_SERIES
    # Bars say nothing about the buckets between them. Several series are easier to read as lines, which break there.
    bars = axis != "date" or len(lines) == 1
    x = list(map(_label, shown)) if not step else shown if bars else _with_gaps(shown, step)
    series = [
        ChartSeries(name, [line.get(key) for key in (x if step else shown)])
        for name, line in list(lines.items())[:_MAX_SERIES]
    ]
    note = "The chart shows only the first part of the result." if is_cut else ""
    if step and len(known) < len(keys):
        note = f"{note} The chart leaves out rows whose key is null.".lstrip()
    return Chart(x, series, axis=axis if step else "category", bars=bars, step=step, note=note, always_show_legend=True)


def _time_step(times: Sequence[str]) -> float:
    """Return the widest round bucket at whose starts all the times lie."""
    if all(time[8:10] == "01" and not _seconds(time) % DAY for time in times) and len(times) > 1:
        return 31 * DAY
    seconds = list(map(_seconds, times))
    return next((step for step in reversed(STEPS) if step <= DAY and not any(each % step for each in seconds)), 1)


def _number_step(numbers: Sequence[float]) -> float | None:
    """Return the width of the buckets that these numbers begin, or None if they are labels, such as status codes."""
    ordered = sorted(numbers)
    if len(ordered) < 3:
        return None
    step = min(b - a for a, b in pairwise(ordered))
    places = [(each - ordered[0]) / step for each in ordered]
    is_regular = all(math.isclose(place, round(place), abs_tol=1e-6) for place in places)
    return (
        step
        if len(ordered) > _MAX_NUMBERS_AS_LABELS or (is_regular and places[-1] <= _MAX_BUCKETS_PER_ROW * len(places))
        else None
    )


def _with_gaps(times: list[str], step: float) -> list[str]:
    """Add a time without values wherever buckets are missing."""
    x = times[:1]
    for before, time in pairwise(times):
        if _seconds(time) - _seconds(before) > step:
            x.append(f"{datetime.fromtimestamp(_seconds(before) + step, UTC):%Y-%m-%d %H:%M:%S}")
        x.append(time)
    return x


def _seconds(time: str) -> float:
    """Count by the wall clock, on which the buckets are round."""
    return datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp()


def _kind(values: Sequence[Any]) -> _Axis:
    known = [value for value in values if value is not None]
    if known and all(map(_is_date, known)):
        return "date"
    return "number" if known and {type(value) for value in known} <= {int, float} else "category"


def _is_date(value: object) -> bool:
    try:
        return isinstance(value, str) and bool(_DATE.fullmatch(value) and datetime.fromisoformat(value))
    except ValueError:
        return False


def _as_number(key: str) -> float | str:
    if not re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]+)?", key):
        return key
    return float(key) if "." in key else int(key)


def _label(value: object) -> str:
    return "null" if value is None else str(value)[:_MAX_LABEL_LENGTH]

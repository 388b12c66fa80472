"""Chooses the format of a sample's times, and says when the order of day, month and year is in doubt."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

from shardmill.core.record_time import RecordTime, TimeReader

_HOUR, _DAY, _YEAR = 3600, 86400, 365 * 86400
DATE_TO_CLOCK = r"[T_:-]|,?\s+(?:- |time=)?"
"""What may stand between a date and its time of day."""
_DATE_FORMATS = {
    r"\d\d?[-/]\d\d?[-/]\d{4}": ("%d/%m/%Y", "%m/%d/%Y"),
    r"\d\d?[-/.]\d\d?[-/.]\d\d|\d{6}": ("%y/%m/%d", "%d/%m/%y", "%m/%d/%y"),
    r"\d\d?[-/ ][A-Za-z]{3}[-/ ]\d\d": ("%d/%b/%y",),
    r"\d\d?[/.]\d\d?": ("%m/%d", "%d/%m"),
    r"\d{4}(?= )": ("%m/%d",),
    r"\d{4}[-/.]\d\d?[-/.]\d\d?(?=.\d+[.-]\d|.*=)": ("%Y/%m/%d",),
}
"""The dates that the time parser cannot read unaided, each with what it may mean. `/` stands for its separator."""
_CLOCK = (
    rf"(?P<gap>{DATE_TO_CLOCK})(?:\d\d?(?P<mark>[:.-])\d\d?(?P<second>(?P=mark)\d\d?)?|\d{{6}})"
    r"(?:(?P<point>[.,:])\d+)?(?P<half>\s?[AP]M\b)?(?:(?P<space>\s?)\S+)?"
)


class FoundTime(NamedTuple):
    """What a sample shows about its `source.time`."""

    setting: dict[str, Any] | None = None
    remarks: Sequence[str] = ()
    """What was assumed, or why there is no setting."""
    choices: Sequence[tuple[dict[str, Any], str]] = ()
    """If the date is ambiguous: each setting that reads it, with what the first date then is."""


def read_times(texts: Sequence[str], format: str, written: float) -> list[int | None]:
    return TimeReader(RecordTime(field="time", format=format), written).read(texts)


def choose_format(where: dict[str, Any], texts: Sequence[str], written: float) -> FoundTime:
    """Add a format to `where`, the field or pattern that gave `texts`, if they need one and it has none.

    The sample may show the order of day and month where later dates do not, so that order is always written down.
    """
    formats = [where["format"]] if "format" in where else _formats(texts[0].strip())
    readings = {format: read_times(texts, format, written) for format in formats}
    fewest_unread = min(times.count(None) for times in readings.values())
    readings = {format: times for format, times in readings.items() if times.count(None) == fewest_unread}
    if fewest_unread == len(texts):
        return FoundTime(where)
    likely, reason = _likeliest(readings, written)
    first = next(place for place, time in enumerate(readings[likely[0]]) if time is not None)
    dates = {format: _in_words(readings[format][first] or 0) for format in likely}
    if len(likely) > 1:
        meanings = " or ".join(dict.fromkeys(dates.values()))
        doubt = f"could be {meanings}" if len(set(dates.values())) > 1 else "does not show the order of day and month"
        remark = f"The date in '{texts[first]}' is ambiguous: it {doubt}. Choose its format in the job file."
        return FoundTime(None, [remark], [(where | {"format": format}, dates[format]) for format in likely])
    [format] = likely
    remarks = []
    if reason:
        remarks += [
            f"The date in '{texts[first]}' is ambiguous. It is read as {dates[format]}, since {reason}; "
            "change source.time.format if that is wrong."
        ]
    if read_times(texts, format, written - 2 * _YEAR) != readings[format]:
        remarks += [
            f"The times have no year, so it comes from when the file was last written: the first is {dates[format]}. "
            "source.time.year sets another."
        ]
    return FoundTime(where | ({"format": format} if format else {}), remarks)


def _formats(text: str) -> list[str]:
    """Return the formats that a time may have. The empty one leaves it to the time parser."""
    for date, orders in _DATE_FORMATS.items():
        if found := re.fullmatch(f"(?P<date>{date}){_CLOCK}", text):
            separator = re.sub(r"\w", "", found["date"])[:1]
            clock = ["%I" if found["half"] else "%H", "%M", *(["%S"] if found["second"] or not found["mark"] else [])]
            rest = [re.sub(r"\s+", " ", found["gap"]), (found["mark"] or "").join(clock)]
            rest += [f"{found['point']}%f"] if found["point"] else []
            rest += [" " * (len(found["half"]) > 2) + "%p"] if found["half"] else []
            rest += [] if found["space"] is None else [f"{found['space']}%Z"]
            return [order.replace("/", separator) + "".join(rest) for order in orders]
    return [""]


def _likeliest(readings: dict[str, list[int | None]], written: float) -> tuple[list[str], str]:
    """Return the formats that the evidence leaves, and the evidence if it has ruled any out."""
    known = {format: [time for time in times if time is not None] for format, times in readings.items()}
    ages = {format: written - max(times) for format, times in known.items()}
    past = {format: age for format, age in ages.items() if age > -_DAY}
    evidence = {
        "the records then run on through midnight": [format for format in known if _runs_on(known[format])],
        "the file was written in that week": [format for format in past if past[format] < 7 * _DAY],
        "any other reading is years older, or later than the file": [
            format for format in past if past[format] < min(past.values()) + 5 * _YEAR
        ],
    }
    formats = list(readings)
    for reason, supported in evidence.items():
        if len(left := [format for format in formats if format in supported]) == 1 < len(formats):
            return left, reason
        formats = left or formats
    return formats, ""


def _runs_on(times: Sequence[int]) -> bool:
    """Whether the date changes between records that are only hours apart. Under a wrong order they are months apart."""
    gaps = [abs(later - earlier) for earlier, later in pairwise(times) if earlier // _DAY != later // _DAY]
    return bool(gaps) and median(gaps) < 20 * _HOUR


def _in_words(time: int) -> str:
    moment = datetime.fromtimestamp(time, UTC)
    return f"{moment.day} {moment:%B %Y}"

"""Functions on timestamps, which are in UTC unless `from_unixtime` is given a zone."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from operator import attrgetter
from typing import Any

from shardmill.core.times.parser import TimeParser
from shardmill.core.times.text import check_date_length
from shardmill.core.times.unix import UTC_EPOCH
from shardmill.core.times.zones import to_zone
from shardmill.rules.functions.date_arithmetic import UNIT_STARTS
from shardmill.rules.functions.date_formats import to_date_reader, to_date_writer
from shardmill.rules.runtime.values import brief
from shardmill.rules.spl import casts, joda
from shardmill.rules.spl.library import PREPARED, Family
from shardmill.rules.spl.sql_types import DATE, VARCHAR

scalar = Family("Time")
_ISO_8601 = TimeParser("iso8601")
_AT = "timestamp '2031-03-09 08:05:07'"
_SPECIFIER = re.compile("%(.?)", re.DOTALL)
STRFTIME = {
    **{letter: f"%{letter}" for letter in "YymbdjawHIpSTUrf%"},
    "c": "%-m",
    "M": "%B",
    "e": "%-d",
    "W": "%A",
    "k": "%-H",
    "h": "%I",
    "l": "%-I",
    "i": "%M",
    "s": "%S",
    "v": "%V",
    "x": "%G",
    "": "%%",
}
"""MySQL's specifiers, and those of `strftime` that mean the same."""
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_SPANS = {name: timedelta(**{f"{name}s": 1}) for name in ("millisecond", "second", "minute", "hour", "day", "week")}


def _ordinal(moment: datetime) -> str:
    return f"{moment.day}{'th' if moment.day // 10 == 1 else {1: 'st', 2: 'nd', 3: 'rd'}.get(moment.day % 10, 'th')}"


def _sunday(moment: datetime) -> datetime:
    return moment - timedelta(moment.isoweekday() % 7)


_COMPUTED: dict[str, Callable[[datetime], str]] = {
    "%D": _ordinal,
    "%V": lambda moment: f"{_sunday(moment):%U}",
    "%X": lambda moment: f"{_sunday(moment).year:04}",
    "%u": lambda moment: f"{(moment.timetuple().tm_yday - moment.isoweekday() + 10) // 7:02}",
}
"""The specifiers that `strftime` lacks."""


@lru_cache(maxsize=128)
def _writer(text: str) -> Callable[[datetime], str]:
    translated = _SPECIFIER.sub(lambda it: STRFTIME.get(it[1], it[1]), check_date_length(text))
    if _COMPUTED.keys().isdisjoint(found[0] for found in _SPECIFIER.finditer(text)):
        return to_date_writer(translated)
    writers = [_COMPUTED.get(part) or _writer(part) for part in re.findall("(?s)%.?|[^%]+", text)]
    return lambda moment: "".join([write(moment) for write in writers])


@lru_cache(maxsize=128)
def _reader(text: str) -> Callable[[str], datetime]:
    letters = _SPECIFIER.findall(check_date_length(text))
    if unreadable := [letter for letter in letters if letter in "VXuU" and letter]:
        raise ValueError(f"%{unreadable[0]} can be written but not read")
    translated = _SPECIFIER.sub(lambda it: {**STRFTIME, "D": "%dth"}.get(it[1], it[1]), text)
    monday = " 1" if "v" in letters and not set("aWw") & set(letters) else ""  # A week alone means its first day.
    reader = to_date_reader(translated + (monday and " %w"))

    def read(written: str) -> datetime:
        plain = re.sub(r"(?<=\d)(?:st|nd|rd)", "th", written) if "D" in letters else written
        if (moment := reader.read_padded(plain + monday) or reader.read(plain + monday)) is None:
            raise ValueError(f"{brief(written)} does not match the format {brief(text)}")
        if not reader.has_year:
            moment = moment.replace(UTC_EPOCH.year)
        elif moment.year == 1969 and "y" in letters:
            moment = moment.replace(2069)  # Presto's two-digit years are those from 1970 to 2069.
        return datetime.combine(moment, moment.time(), UTC)

    return read


def _unit(name: str) -> str:
    if name.lower() not in _SPANS and name.lower() not in _MONTHS:
        raise ValueError(f"the unit must be one of {', '.join([*_SPANS, *_MONTHS])}, not {brief(name)}")
    return name.lower()


def is_mysql_format(pattern: str) -> bool:
    """Tell whether MySQL's specifiers stand where a Joda pattern belongs, as they do in the vendor's own examples."""
    return re.search("%[A-Za-z].*%[A-Za-z]", pattern) is not None


PREPARED.update(
    format=_writer,
    layout=_reader,
    joda_format=lambda text: _writer(text) if is_mysql_format(text) else joda.joda_writer(text),
    joda_layout=lambda text: _reader(text) if is_mysql_format(text) else joda.joda_reader(text),
    unit=_unit,
    zone=lambda name: to_zone(name) or UTC,
)


@scalar("double, [zone] -> timestamp", "from_unixtime(1930809907)", "2031-03-09 08:05:07.000")
def from_unixtime(seconds: float, zone: tzinfo = UTC) -> datetime:
    """Read Unix seconds. With a zone such as `Asia/Shanghai` or `+08:00`, the result shows the local time there."""
    try:
        return (UTC_EPOCH + timedelta(0, seconds)).astimezone(zone)
    except OverflowError:
        raise ValueError(f"{seconds} is out of range for Unix seconds") from None


def _moment(value: datetime | float) -> datetime:
    return value if isinstance(value, datetime) else from_unixtime(value)


scalar.add(
    "to_unixtime",
    "timestamp -> double",
    datetime.timestamp,
    "Return Unix seconds.",
    (f"to_unixtime({_AT})", "1930809907.0"),
)
scalar.add(
    "now current_timestamp",
    "-> timestamp",
    lambda context: from_unixtime(context.clock),
    "Return the time at which the batch was planned, which is the same if it runs again.",
    ("now() > from_unixtime(0)", "true"),
    supplied="context",
)
scalar.add(
    "current_date",
    "-> date",
    lambda context: from_unixtime(context.clock).date(),
    "Return the date of `now()`.",
    ("current_date = date(now())", "true"),
    supplied="context",
)
scalar.add("date", "timestamp -> date", datetime.date, "Drop the time of day.", (f"date({_AT})", "2031-03-09"))
scalar.add("date", "varchar -> date", casts.caster(VARCHAR, DATE), "Read a date.", ("date('2031-3-9')", "2031-03-09"))


@scalar("varchar, layout -> timestamp", "date_parse('9/Mar/2031 8:05', '%e/%b/%Y %k:%i')", "2031-03-09 08:05:00.000")
def date_parse(text: str, read: Callable[[str], datetime]) -> datetime:
    """Read all of a text by a MySQL format. Parts that it lacks come from 1970-01-01 00:00:00."""
    return read(text)


@scalar("timestamp, format -> varchar; double, format -> varchar", f"date_format({_AT}, '%M %D')", "March 9th")
def date_format(value: datetime | float, write: Callable[[datetime], str]) -> str:
    """Write a timestamp, or Unix seconds, by a MySQL format."""
    return write(_moment(value))


scalar.add(
    "parse_datetime",
    "varchar, joda_layout -> timestamp",
    date_parse,
    "Read all of a text by a Joda pattern. A time with an offset is converted to UTC.",
    ("parse_datetime('09/Mar/2031:16:05 +0800', 'dd/MMM/yyyy:HH:mm Z')", "2031-03-09 08:05:00.000"),
)
scalar.add(
    "format_datetime",
    "timestamp, joda_format -> varchar",
    date_format,
    "Write a timestamp by a Joda pattern.",
    (f"format_datetime({_AT}, 'yyyyMMdd HH:mm')", "20310309 08:05"),
)


@scalar("date -> varchar; timestamp -> varchar", f"to_iso8601({_AT})", "2031-03-09T08:05:07.000Z")
def to_iso8601(value: date) -> str:
    """Write ISO 8601 text."""
    if not isinstance(value, datetime):
        return value.isoformat()
    return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")


@scalar("varchar -> date", "from_iso8601_date('2031-W10-7')", "2031-03-09")
def from_iso8601_date(text: str) -> date:
    """Read an ISO 8601 date."""
    return date.fromisoformat(text)


@scalar("varchar -> timestamp", "from_iso8601_timestamp('2031-03-09T16:05:07+08:00')", "2031-03-09 08:05:07.000")
def from_iso8601_timestamp(text: str) -> datetime:
    """Read ISO 8601 text, and convert it to UTC."""
    return _ISO_8601.parse(text)


def _whole_days(unit: str) -> str:
    if unit in _SPANS and _is_fixed_length(unit):
        raise ValueError(f"a date has no {unit}s; cast it to a timestamp")
    return unit


# These two come before their overloads for timestamps, which would take a date too.
@scalar("unit, date -> date", "date_trunc('month', date '2031-03-09')", "2031-03-01", names="date_trunc")
def first_day(unit: str, day: date) -> date:
    """Return the first day of the week, month, quarter or year."""
    return date_trunc(_whole_days(unit), casts.midnight(day)).date()


@scalar("unit, bigint, date -> date", "date_add('week', 1, date '2031-03-09')", "2031-03-16", names="date_add")
def later_day(unit: str, count: int, day: date) -> date:
    """Add days or longer units to a date."""
    return date_add(_whole_days(unit), count, casts.midnight(day)).date()


@scalar(
    "unit, timestamp -> timestamp; unit, double -> timestamp", f"date_trunc('week', {_AT})", "2031-03-03 00:00:00.000"
)
def date_trunc(unit: str, value: datetime | float) -> datetime:
    """Return the start of the second, minute, hour, day, week (from Monday), month, quarter or year."""
    moment = _moment(value)
    if unit == "millisecond":
        return moment.replace(microsecond=moment.microsecond // 1000 * 1000)
    return UNIT_STARTS[unit](moment)


def _is_fixed_length(unit: str) -> bool:
    """Tell whether a unit measures elapsed time. Days and longer units follow the zone's calendar instead."""
    return _SPANS[unit].days == 0


@scalar("unit, bigint, timestamp -> timestamp", f"date_add('day', -9, {_AT})", "2031-02-28 08:05:07.000")
def date_add(unit: str, count: int, moment: datetime) -> datetime:
    """Add units. If the resulting month has no such day, its last day is used."""
    if unit in _MONTHS:
        from dateutil.relativedelta import relativedelta

        return moment + relativedelta(months=count * _MONTHS[unit])
    start = moment.astimezone(UTC) if _is_fixed_length(unit) else moment
    return (start + count * _SPANS[unit]).astimezone(moment.tzinfo)


@scalar("unit, timestamp, timestamp -> bigint", f"date_diff('year', from_unixtime(0), {_AT})", "61")
def date_diff(unit: str, start: datetime, end: datetime) -> int:
    """Count the whole units from the first time to the second."""
    if end < start:
        return -date_diff(unit, end, start)
    if unit in _SPANS:
        return (end.astimezone(UTC if _is_fixed_length(unit) else start.tzinfo) - start) // _SPANS[unit]
    end = end.astimezone(start.tzinfo)
    months = (end.year - start.year) * 12 + end.month - start.month
    return (months - (date_add("month", months, start) > end)) // _MONTHS[unit]


_PARTS: list[tuple[str, Callable[[datetime], Any], str, str]] = [
    ("year", attrgetter("year"), "year", "2031"),
    ("quarter", lambda moment: (moment.month + 2) // 3, "quarter, from 1 to 4", "1"),
    ("month", attrgetter("month"), "month, from 1 to 12", "3"),
    ("day day_of_month", attrgetter("day"), "day of the month", "9"),
    ("hour", attrgetter("hour"), "hour", "8"),
    ("minute", attrgetter("minute"), "minute", "5"),
    ("second", attrgetter("second"), "second", "7"),
    ("millisecond", lambda moment: moment.microsecond // 1000, "millisecond", "0"),
    ("week week_of_year", lambda moment: moment.isocalendar().week, "ISO week, from 1 to 53", "10"),
    ("year_of_week yow", lambda moment: moment.isocalendar().year, "year that the ISO week belongs to", "2031"),
    ("day_of_week dow", datetime.isoweekday, "day of the week, with 1 for Monday", "7"),
    ("day_of_year doy", lambda moment: moment.timetuple().tm_yday, "day of the year", "68"),
]
for _names, _part, _what, _result in _PARTS:
    scalar.add(_names, "timestamp -> bigint", _part, f"Return the {_what}.", (f"{_names.split()[0]}({_AT})", _result))

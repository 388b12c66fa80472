"""Reading and writing dates and times.

A time is a Unix timestamp, date text, or a datetime that another function returned. Where no zone is given, it is
UTC. `tz` is an IANA name such as `Europe/Oslo`, or an offset such as `+08:00`. The clock is the time at which the
batch was planned, so a batch that runs again gives the same events.

Formats use the directives of Python's `strftime`, always in English, along with `%F`, `%T`, `%e`, `%s`, `%:z` and
the unpadded forms such as `%-d`.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, tzinfo
from functools import lru_cache
from operator import attrgetter
from typing import Annotated, Any

from shardmill.core.times.formats import DateReader
from shardmill.core.times.text import check_date_length
from shardmill.core.times.unix import whole_seconds
from shardmill.rules.functions.choices import one_of
from shardmill.rules.functions.date_formats import DateWriter, shows_fraction, to_date_reader, to_date_writer
from shardmill.rules.functions.date_text import (
    CACHED_TIMES,
    from_timestamp,
    read_format,
    require_datetime,
    to_datetime,
)
from shardmill.rules.functions.zones import Zone
from shardmill.rules.ir import plan
from shardmill.rules.ir.calls import Call
from shardmill.rules.parameters import Prepare, Text
from shardmill.rules.registry import Example, expression, shortcut
from shardmill.rules.runtime.outcome import Context

Datetime = Annotated[datetime, Prepare(require_datetime, unchanged=datetime)]
Format = Annotated[DateWriter, Prepare(to_date_writer)]
Rounding = Annotated[
    Callable[[Any], int], one_of("normalize", {"floor": math.floor, "ceil": math.ceil, "int": int, "round": round})
]

_APACHE = {"t": "06/May/2024:10:15:32 +0200"}
_STAMP = {"t": "1715000000"}


@expression(
    Example('dt_parse(v("t"))', _APACHE, "2024-05-06 10:15:32+02:00"),
    Example('dt_parse(v("t"), tz="Europe/Oslo")', {"t": "1715000000250"}, "2024-05-06 14:53:20.250000+02:00"),
)
def dt_parse(value: object, tz: Zone = None, *, context: Context) -> datetime:
    """Read any time as a datetime. Text without a zone is taken to be in `tz`; other times are converted to it.

    Timestamps may count seconds, milliseconds, microseconds or nanoseconds, but text such as `20240506` or
    `20240506101532` is a date. `05/06/2024` has the month first and `06.05.2024` the day; use `dt_strptime` for other
    orders.

    A missing year is `source.time.year` if that is set, and otherwise the latest year that does not put the time after
    its file's modification time. A missing month or day comes from the clock. An abbreviation that several zones share,
    such as CST, needs a `tz` that uses it.
    """
    return to_datetime(value, tz, context)


@expression(Example('dt_str(v("t"), "%d %b %Y, %H:%M", tz="Asia/Tokyo")', _STAMP, "06 May 2024, 21:53"))
def dt_str(value: object, fmt: Format = None, tz: Zone = None, *, context: Context) -> str:  # type: ignore[assignment]
    """Read any time as `dt_parse` does, and write it in a format."""
    return fmt(to_datetime(value, tz, context))


@expression(Example('dt_parsetimestamp(v("t"))', {"t": "2024-05-06 12:53:20,250"}, 1715000000))
def dt_parsetimestamp(value: object, tz: Zone = None, *, context: Context) -> int:
    """Read any time as `dt_parse` does, and return whole Unix seconds."""
    return whole_seconds(to_datetime(value, tz, context))


@expression(Example('dt_strptime(v("t"), "%d/%b/%Y:%H:%M:%S %z")', _APACHE, "2024-05-06 10:15:32+02:00"))
def dt_strptime(value: Text, fmt: Annotated[DateReader, Prepare(to_date_reader)], *, context: Context) -> datetime:
    """Read text that has exactly the given format. Other text is an error.

    A missing year is supplied as in `dt_parse`. A time of day without a date gets the clock's date.
    """
    return read_format(value, fmt, context.times)


@expression(Example('dt_totimestamp(dt_strptime(v("t"), "%d/%b/%Y:%H:%M:%S %z"))', _APACHE, 1714983332))
def dt_totimestamp(value: Datetime) -> int:
    """Return a datetime as whole Unix seconds. For text, use `dt_parsetimestamp`."""
    return whole_seconds(value)


@expression(Example('dt_fromtimestamp(v("t"), tz="America/Denver")', _STAMP, "2024-05-06 06:53:20-06:00"))
def dt_fromtimestamp(value: object, tz: Zone = None) -> datetime:
    """Turn a timestamp into a datetime, which has a zone only if `tz` is given."""
    return from_timestamp(value, tz)


@expression(Example('dt_utcfromtimestamp(v("t"))', _STAMP, "2024-05-06 12:53:20"))
def dt_utcfromtimestamp(value: object) -> datetime:
    """Turn a timestamp into a datetime in UTC, without a zone."""
    return from_timestamp(value, None)


@expression(Example('dt_strftime(dt_parse(v("t")), "%A %H:%M")', _APACHE, "Monday 10:15"))
def dt_strftime(value: Datetime, fmt: Format) -> str:
    """Write a datetime in a format, in its own zone. For text, use `dt_str`."""
    return fmt(value)


@lru_cache(CACHED_TIMES)
def _write_timestamp(text: str, write: DateWriter, zone: tzinfo | None) -> str:
    return write(from_timestamp(check_date_length(text), zone))


@expression(Example('dt_strftimestamp(v("t"), "%Y/%m/%d %H:%M")', _STAMP, "2024/05/06 12:53"))
def dt_strftimestamp(value: Text, fmt: Format, tz: Zone = None) -> str:
    """Write a timestamp in a format, in `tz` or UTC."""
    return _write_timestamp(value, fmt, tz)


def _number_from(directive: str) -> Callable[[datetime], int]:
    return lambda moment: int(moment.strftime(directive))


_PROPERTIES: dict[str, Callable[[datetime], object]] = {
    **{name: attrgetter(name) for name in ("year", "month", "day", "hour", "minute", "second", "microsecond")},
    "weekdayname": to_date_writer("%A"),
    "weekdayshortname": to_date_writer("%a"),
    "monthname": to_date_writer("%B"),
    "monthshortname": to_date_writer("%b"),
    "tzname": lambda moment: moment.tzname() or "UTC",
    "weekday": datetime.weekday,
    "dayofweek": _number_from("%w"),
    "dayofyear": _number_from("%j"),
    "weekofyear": _number_from("%U"),
    "weekofyear_m": _number_from("%W"),
    "weekofmonth": lambda moment: (moment.day + 6) // 7,
}


@expression(Example('dt_prop(v("t"), "weekdayname")', _STAMP, "Monday"))
def dt_prop(
    value: object, name: Annotated[Callable[[datetime], object], one_of("name", _PROPERTIES)], *, context: Context
) -> object:
    """Return one property of any time.

    | `name` | Result |
    |---|---|
    | `year`, `month`, `day`, `hour`, `minute`, `second`, `microsecond`, `dayofyear` | a number |
    | `weekdayname`, `weekdayshortname`, `monthname`, `monthshortname`, `tzname` | a name |
    | `weekday`, `dayofweek` | 0 to 6, from Monday and from Sunday |
    | `weekofyear`, `weekofyear_m` | 0 to 53; week 1 begins on the year's first Sunday, or first Monday |
    | `weekofmonth` | 1 for days 1 to 7, and so on |
    """
    return name(to_datetime(value, None, context))


@shortcut(dt_parsetimestamp, dt_totimestamp, dt_str, dt_strftime, dt_prop)
def _in_whole_seconds(call: Call) -> plan.Expr | None:
    """Tell the optimiser if a field's fraction of a second cannot change the result, so that it can be cached."""
    for name, argument in call.arguments.items():
        match name, argument:
            case "fmt", plan.Constant(write) if shows_fraction(write):
                return None
            case "name", plan.Constant(getter) if getter is _PROPERTIES["microsecond"]:
                return None
            case "fmt" | "name", _ if not isinstance(argument, plan.Constant):
                return None
    assert isinstance(call.general, plan.Apply)
    return _ignoring_fraction(call.general)


def _ignoring_fraction(call: plan.Apply) -> plan.Apply:
    """Mark the field that a call's first argument reads as a time."""

    def marked(expr: plan.Expr) -> plan.Expr:
        match expr:
            case plan.Read(name):
                return plan.ReadSeconds(name)
            case plan.Convert(value=value):
                return replace(expr, value=marked(value))
            case plan.Apply(_, function) if function is dt_parse:
                return _ignoring_fraction(expr)
            case plan.Apply(_, function, [_, plan.Constant(fmt)]) if function is dt_strptime and fmt.ends_with_fraction:
                return _ignoring_fraction(expr)
        return expr

    return replace(call, arguments=[marked(call.arguments[0]), *call.arguments[1:]])


_read_clock = lru_cache(64)(from_timestamp)


@expression(Example('dt_prop(dt_now(tz="Asia/Tokyo"), "tzname")', {}, "JST"))
def dt_now(tz: Zone = None, *, context: Context) -> datetime:
    """Return the clock as a datetime, which has a zone only if `tz` is given."""
    return _read_clock(context.clock, tz)


@expression(Example('dt_diff(dt_utcnow(), dt_now("Asia/Tokyo"))', {}, 0))
def dt_utcnow(*, context: Context) -> datetime:
    """Return the clock as a datetime in UTC, without a zone."""
    return _read_clock(context.clock, None)


@expression(Example('dt_today() == dt_today("UTC")', {}, True))
def dt_today(tz: Zone = None, *, context: Context) -> date:
    """Return the clock's date in `tz` or UTC. It is stored as `2024-05-06`."""
    return _read_clock(context.clock, tz).date()


@expression(Example('dt_currentstamp() > ct_int(v("t"))', {"t": "1700000000"}, True))
def dt_currentstamp(normalize: Rounding = "floor", *, context: Context) -> int:  # type: ignore[assignment]
    """Return the clock in whole Unix seconds. `normalize` is `floor`, `ceil`, `int` or `round`."""
    return normalize(context.clock)

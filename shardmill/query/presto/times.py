"""Presto's functions on times: MySQL's and Joda's formats, and times that have a zone of their own."""

import re
from collections.abc import Callable
from functools import reduce

from sqlglot import exp

from shardmill.query.errors import SqlProblem
from shardmill.query.presto.macros import call, macro, with_operands
from shardmill.query.sql import kinds
from shardmill.query.sql.kinds import DATE, TIMESTAMP, kind_of, typed
from shardmill.query.sql.trees import to_sql

_PART = re.compile("%.?|[^%]+", re.DOTALL)
_COMPUTED = {"%D": "ordinal_day", "%V": "sunday_week", "%X": "sunday_year", "%u": "monday_week"}
_JODA_DIRECTIVES = {
    "yy": "%y",
    "YY": "%y",
    "MM": "%m",
    "MMM": "%b",
    "MMMM": "%B",
    "dd": "%d",
    "HH": "%H",
    "mm": "%M",
    "ss": "%S",
    **{"E" * width: "%a" if width < 4 else "%A" for width in range(1, 5)},
    **{"a" * width: "%p" for width in range(1, 5)},
}
"""What `strftime` writes for the first four letters of a run. Any other run is a number with at least its width."""
_FIXED_LENGTH_UNITS = ("millisecond", "second", "minute", "hour")
"""These units measure elapsed time. Longer ones follow the calendar of the time's zone, across daylight saving."""
_text = exp.Literal.string


def _format_parts(pattern: exp.Expr) -> list[str]:
    if not pattern.is_string:
        raise SqlProblem("a time format must be a constant, such as '%Y-%m-%d'", pattern)
    return _PART.findall(pattern.name)


def _in_duckdb(parts: list[str]) -> str:
    from shardmill.rules.spl.functions.times import STRFTIME

    specifiers = {**STRFTIME, "T": "%H:%M:%S", "r": "%I:%M:%S %p"}
    return "".join(specifiers.get(part[1:], part[1:]) if part.startswith("%") else part for part in parts)


def date_format(time: exp.Expr, pattern: exp.Expr) -> exp.Expr:
    runs: list[list[str]] = [[]]
    for part in _format_parts(pattern):
        if part in _COMPUTED:
            runs += [[part], []]
        else:
            runs[-1].append(part)

    def written(run: list[str], named: exp.Expr) -> exp.Expr:
        if run[0] in _COMPUTED:
            return call(f"presto_{_COMPUTED[run[0]]}", named)
        return call("strftime", named, _text(_in_duckdb(run)))

    def joined(named: exp.Expr) -> exp.Expr:
        pieces = [written(run, named.copy()) for run in runs if run]
        if not pieces:  # DuckDB refuses an empty format.
            return exp.If(this=named.is_(exp.null()), true=exp.null(), false=_text(""))
        return reduce(lambda left, right: exp.DPipe(this=left, expression=right), pieces)

    result = written(runs[0], time) if runs[0] and not runs[1:] else exp.paren(with_operands(joined, time), copy=False)
    result.meta["formatted"] = True
    return result


def date_parse(text: exp.Expr, pattern: exp.Expr) -> exp.Expr:
    parts = _format_parts(pattern)
    if unreadable := [part for part in parts if part in ("%V", "%X", "%u", "%U")]:
        raise SqlProblem(f"{unreadable[0]} can be written but not read", pattern)
    if "%v" in parts and {"%a", "%W", "%w"} & set(parts):  # DuckDB would give the week's Monday.
        raise SqlProblem("a query cannot read a weekday together with %v", pattern)
    if "%D" in parts:
        text = call("regexp_replace", text, _text(r"(\d)(?:st|nd|rd)"), _text(r"\1th"), _text("g"))
        parts = [each for part in parts for each in (("%d", "th") if part == "%D" else (part,))]
    read = _parsed(text, _in_duckdb(parts))
    return macro("from_1970", read) if "%y" in parts else read


def _parsed(text: exp.Expr, duckdb_format: str) -> exp.Expr:
    parts = _PART.findall(duckdb_format)
    if "%f" in parts:  # DuckDB reads six digits at most.
        text = call("regexp_replace", text, _text(r"([.,]\d{6})\d{1,3}"), _text(r"\1"))
    if not {"%Y", "%y", "%G"} & set(parts):  # Without a year DuckDB would assume 1900, and Presto 1970.
        text, parts = exp.DPipe(this=_text("1970|"), expression=text), ["%Y", "|", *parts]
    return call("strptime", macro("time_text", text), _text("".join(parts)))


def _is_mysql_format(pattern: exp.Expr) -> bool:
    from shardmill.rules.spl.functions.times import is_mysql_format

    return is_mysql_format("".join(_format_parts(pattern)))


def parse_datetime(text: exp.Expr, pattern: exp.Expr) -> exp.Expr:
    from shardmill.rules.spl.joda import strptime_format

    if _is_mysql_format(pattern):
        return date_parse(text, pattern)
    try:
        return _parsed(text, strptime_format(pattern.name))
    except ValueError as error:
        raise SqlProblem(str(error), pattern) from None


def format_datetime(time: exp.Expr, pattern: exp.Expr) -> exp.Expr:
    from shardmill.rules.spl.joda import joda_parts

    if _is_mysql_format(pattern) or not pattern.name:
        return date_format(time, pattern)
    try:
        parts = joda_parts(pattern.name)
    except ValueError as error:
        raise SqlProblem(str(error), pattern) from None

    def written(named: exp.Expr, offset: exp.Expr) -> exp.Expr:
        pieces = [_text(run) if is_text else _joda_field(run, named.copy(), offset.copy()) for run, is_text in parts]
        return exp.If(this=named.is_(exp.null()).not_(), true=call("concat", *pieces))

    result = with_operands(written, time, utc_offset(time.copy()) if "Z" in pattern.name else exp.null())
    result.meta["formatted"] = True
    return result


def _joda_field(run: str, time: exp.Expr, offset: exp.Expr) -> exp.Expr:
    """Write what a run of one of Joda's pattern letters stands for."""
    letter, width = run[0], len(run)
    if letter == "z" or run.startswith("ZZZ"):
        return exp.Var(this=kinds.zone_of(kind_of(time)) or "presto_current_timezone()")
    if letter == "Z":
        return macro("offset_text", offset, _text(":" * (width - 1)))
    if letter == "S":
        return call("rpad", call("strftime", time, _text("%f")), exp.Literal.number(width), _text("0"))
    if directive := _JODA_DIRECTIVES.get(run[:4]):
        return call("strftime", time, _text(directive))
    number = call("presto_joda_number", _text(letter), time)
    return call("printf", _text(f"%0{width}d"), number % 100 if run == "xx" else number)


def to_iso8601(time: exp.Expr) -> exp.Expr:
    if kind_of(time) == DATE:
        return exp.cast(time, "TEXT", copy=False)
    return macro("iso8601", time, utc_offset(time.copy()))


def utc_offset(time: exp.Expr) -> exp.Expr:
    """Return the minutes by which a time's zone is ahead of UTC."""
    return macro("utc_offset", time.copy(), instant(time))


def from_unixtime(seconds: exp.Expr, zone: exp.Expr | None = None, minutes: exp.Expr | None = None) -> exp.Expr:
    if zone and minutes:
        if not zone.is_int or not minutes.is_int:
            raise SqlProblem("the hours and minutes of from_unixtime must be constants", minutes)
        offset = 60 * int(zone.to_py()) + int(minutes.to_py())
        zone = _text(f"{'-' if offset < 0 else '+'}{abs(offset) // 60:02}:{abs(offset) % 60:02}")
    return at_timezone(call("to_timestamp", seconds), zone) if zone else call("number_time", seconds)


def at_timezone(time: exp.Expr, zone: exp.Expr) -> exp.Expr:
    return _as_local_time(time, to_sql(call("presto_zone", zone)))


def with_timezone(time: exp.Expr, zone: exp.Expr) -> exp.Expr:
    return typed(exp.cast(time, "TIMESTAMP", copy=False), kinds.in_zone(to_sql(call("presto_zone", zone))))


def _as_local_time(time: exp.Expr, zone_sql: str) -> exp.Expr:
    local = call("timezone", exp.Var(this=zone_sql), exp.cast(time, "TIMESTAMPTZ", copy=False))
    local.meta["wraps_instant"] = True
    return typed(local, kinds.in_zone(zone_sql))


def instant(time: exp.Expr) -> exp.Expr:
    """Convert a time that has its own zone to an instant, so that it can be compared with other times."""
    if not (zone_sql := kinds.zone_of(kind_of(time))):
        return time
    inner = time.unnest()
    # Use the original instant if there is one, because local time is ambiguous when daylight saving ends.
    found = inner.expressions[1] if inner.meta.get("wraps_instant") else call("timezone", exp.Var(this=zone_sql), time)
    return typed(found.copy(), TIMESTAMP)


def date_trunc(unit: exp.Expr, time: exp.Expr) -> exp.Expr:
    start = call("date_trunc", unit, time)
    return exp.cast(start, "DATE", copy=False) if kind_of(time) == DATE else start


def date_add(unit: exp.Expr, count: exp.Expr, time: exp.Expr) -> exp.Expr:
    return add_interval(time, unit.name, lambda start: macro("date_add", unit, count, start))


def date_diff(unit: exp.Expr, start: exp.Expr, end: exp.Expr) -> exp.Expr:
    if _is_fixed_length(unit.name) or kind_of(start) != kind_of(end):
        start, end = instant(start), instant(end)
    return call("date_sub", unit, start, end)


def add_interval(time: exp.Expr, unit: str, move: Callable[[exp.Expr], exp.Expr]) -> exp.Expr:
    """Add some units to a time. A date stays a date unless they are shorter than a day."""
    kind = kind_of(time)
    if not _is_fixed_length(unit):
        return exp.cast(move(time), "DATE", copy=False) if kind == DATE else move(time)
    if zone_sql := kinds.zone_of(kind):
        return _as_local_time(move(instant(time)), zone_sql)
    return typed(move(time), TIMESTAMP)


def _is_fixed_length(unit: str) -> bool:
    return unit.lower().removesuffix("s") in _FIXED_LENGTH_UNITS

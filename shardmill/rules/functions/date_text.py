"""Reading a time in whatever form it comes: a timestamp, a datetime, or text in a spelling that logs use."""

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from shardmill.rules.functions.date_formats import (
    EPOCH,
    MAX_DATE_LENGTH,
    NO_YEAR,
    UTC_EPOCH,
    check_date_length,
    date_reader,
    full_year,
    in_nearest_year,
)
from shardmill.rules.functions.zones import with_abbreviation
from shardmill.rules.values import brief, to_number, to_text

if TYPE_CHECKING:
    from dateutil.parser import parser

CACHED_TIMES = 4096
"""Neighbouring records share their second. Only text and numbers are keys: datetimes in two zones can be equal."""

_common_formats = [
    *("%d/%b/%Y:%H:%M:%S %z", "%d/%b/%Y:%H:%M:%S.%f", "%d-%b-%Y %H:%M:%S.%f", "%d-%b-%Y %H:%M:%S", "%d %b %Y %H:%M:%S"),
    *("%Y/%m/%d %H:%M:%S", "%Y/%m/%d %H:%M:%S.%f", "%Y-%m-%d %H:%M:%S.%f %z", "%Y-%m-%d %H:%M:%S %z"),
    *("%m/%d/%Y %H:%M:%S", "%m/%d/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p"),
    *("%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S.%f %Y", "%a, %d %b %Y %H:%M:%S %z"),
]
"""No text fits two of them, so the last one that fitted may move to the front."""
_YEAR = re.compile(r"\d{4}")
_YEARLESS_FORMATS = ("%b %d %H:%M:%S", "%b %d %H:%M:%S.%f", "%m-%d %H:%M:%S.%f")
_COMPACT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%f"}
_RESPELLINGS = (
    (r"(?<=\d{4}):(?=\d\d:\d\d)", " "),  # Apache's colon after the year
    (r"(?<=\d:\d\d:\d\d)[,:](?=\d{3})", "."),  # a comma or colon before milliseconds
    (r"(?:GMT|UTC)(?=[+-]\d)", " "),  # dateutil would turn this sign round
    (r"(:.*[+-]\d\d:?\d\d) ?(?:\(.*\)|\[.*\]|[A-Z]{2,5})$", r"\1"),  # a zone's name after its offset
    (r"^(\d\d?)\.(\d\d?)\.(\d{4})\b", r"\3-\2-\1"),  # with dots, the day comes first
    (r"(\d{4})年 ?(\d\d?)月 ?(\d\d?)日", r"\1-\2-\3 "),
)


def from_timestamp(value: object, zone: tzinfo | None) -> datetime:
    """Read Unix time in seconds, or in a finer unit where seconds would lie beyond the year 5000."""
    number = to_number(value)
    if not -1e20 < number < 1e20:
        raise ValueError(f"{brief(value)} is out of range for a timestamp")
    if -1e11 < number < 1e11:
        elapsed = timedelta(0, number)
    else:
        size = abs(number)
        elapsed = timedelta(0, 0, number * 1000 if size < 1e14 else number if size < 1e17 else number // 1000)
    return (UTC_EPOCH + elapsed).astimezone(zone) if zone else EPOCH + elapsed


def in_zone(moment: datetime, zone: tzinfo | None) -> datetime:
    """Convert a zoned time to a zone, and label an unzoned one with it."""
    if zone is None:
        return moment
    return moment.astimezone(zone) if moment.tzinfo else datetime.combine(moment, moment.time(), zone)


@lru_cache(64)
def today_in(zone: tzinfo | None, clock: float) -> date:
    return datetime.fromtimestamp(clock, zone or UTC).date()


def _read_whole(text: str, zone: tzinfo | None) -> datetime | None:
    """Read the common spellings that need nothing from the clock. Return None for any other."""
    if (text[4:5] == "-" or text[8:9] == "T") and len(text) <= MAX_DATE_LENGTH:
        try:
            moment = datetime.fromisoformat(text)
            return in_zone(moment, zone) if zone else moment
        except ValueError:
            pass
    return _read_common(text, zone)


@lru_cache(CACHED_TIMES)
def _read_common(text: str, zone: tzinfo | None) -> datetime | None:
    check_date_length(text)
    if ":" not in text and text.removeprefix("-").replace(".", "", 1).isdecimal():
        is_compact = len(text) in _COMPACT_FORMATS and text.startswith(("19", "20"))
        moment = date_reader(_COMPACT_FORMATS[len(text)]).read(text) if is_compact else None
        return in_zone(moment, zone) if moment else from_timestamp(text, zone)
    for fmt in tuple(_common_formats) if _YEAR.search(text) else ():
        if moment := date_reader(fmt).read(text):
            if fmt is not _common_formats[0]:
                _common_formats[:] = sorted(_common_formats, key=fmt.__ne__)
            return in_zone(moment, zone)
    return None


@cache
def _lenient_parser() -> "parser":
    from dateutil.parser import parser, parserinfo

    class FixedCentury(parserinfo):
        def convertyear(self, year: int, century_specified: bool = False) -> int:
            return year if year >= 100 or century_specified else full_year(year)  # The base class asks the wall clock.

    return parser(FixedCentury())


def _read_leniently(text: str, zone: tzinfo | None, today: date) -> datetime:
    respelled = text
    for pattern, replacement in _RESPELLINGS:
        respelled = re.sub(pattern, replacement, respelled)
    abbreviations = []

    def zone_of(name: str | None, offset: int | None) -> tzinfo | None:
        if offset is None and name:
            abbreviations.append(name)
        return None if offset is None else timezone(timedelta(seconds=offset))

    try:
        moment = _lenient_parser().parse(respelled, datetime(NO_YEAR, today.month, today.day), tzinfos=zone_of)
    except (ValueError, ArithmeticError):
        raise ValueError(f"{brief(text)} is not a date or time; dt_strptime takes a format for it") from None
    if moment.year == NO_YEAR:
        moment = in_nearest_year(moment, today)
    return with_abbreviation(moment, abbreviations[0], zone) if abbreviations else moment


@lru_cache(CACHED_TIMES)
def _read_with_clock(text: str, zone: tzinfo | None, clock: float) -> datetime:
    bare, today = text.strip(" \t\r\n\"'"), today_in(zone, clock)
    if bare.startswith("[") and bare.endswith("]"):
        bare = bare[1:-1]
    if bare != text and (moment := _read_whole(bare, zone)):
        return moment
    for fmt in _YEARLESS_FORMATS:
        if moment := date_reader(fmt).read(bare):
            return in_zone(in_nearest_year(moment, today), zone)
    return in_zone(_read_leniently(bare, zone, today), zone)


def to_datetime(value: object, zone: tzinfo | None, clock: float) -> datetime:
    """Read any form of time. Parts that text leaves out come from `clock`."""
    if isinstance(value, str):
        return _read_whole(value, zone) or _read_with_clock(value, zone, clock)
    if isinstance(value, date):
        return in_zone(require_datetime(value), zone)
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return from_timestamp(value, zone)
    return to_datetime(to_text(value), zone, clock)


def require_datetime(value: object) -> datetime:
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    raise ValueError(f"expected a datetime but got {brief(value)}; read it with dt_parse first")

"""Reads a time without being told its format, if it has one of the unambiguous formats that logs use."""

import re
from datetime import datetime, tzinfo
from functools import cache

from shardmill.core.times.fast_paths import COMMON_FORMATS, MONTH_FIRST_FORMATS, CommonFormats
from shardmill.core.times.reference import NO_YEAR, Reference, with_year
from shardmill.core.times.text import MONTHS, WEEKDAYS, AmbiguousTime, check_date_length
from shardmill.core.times.unix import read_unix
from shardmill.core.times.zones import fixed_zone, with_zone_name

_WEEKDAY = rf"(?:(?:{'|'.join(name[:3] for name in WEEKDAYS)})[a-z]{{0,6}}\.?,? +)?"
_MONTH = rf"(?P<month>{'|'.join(name[:3] for name in MONTHS)})[a-z]{{0,6}}\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4})"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d?)(?::(?P<second>\d\d?)(?:(?:[.,]|:(?=\d{3}))(?P<fraction>\d+))?)?+"
    r"(?: ?(?P<half>[AP])\.?M(?=Z|\b)\.?)?+"
)
_OFFSET = r"(?P<offset>(?:UTC|GMT)?[+-]\d\d?(?::?\d\d){0,2})"
_ZONE_NAME = r"(?P<name>[a-z]{1,5}|[a-z]+/[\w/+-]+)"
# A name after an offset adds nothing, as in `+0100 CET`, `+01:00[Europe/Oslo]` and `GMT+0100 (Central European Time)`.
_ZONE = rf"(?: *{_OFFSET}(?: ?(?:[a-z]{{2,5}}|[+-]\d+|\(.*\)|\[.*\]))?| *{_ZONE_NAME}(?:\[.*\])?)?"
_GO_CLOCK = r"(?: m=[+-][\d.]+)?"
"""Go prints its monotonic clock after a time."""
_THEN_CLOCK = rf"(?:(?:(?:[T:_-]|,? +(?:at |- )?){_CLOCK}|(?= UTC| GMT)){_ZONE}{_GO_CLOCK})?"
_PATTERNS = (
    rf"{_WEEKDAY}{_DAY}[-/ ]{_MONTH}(?:[-/]|,? ){_YEAR}{_THEN_CLOCK}",
    rf"{_WEEKDAY}{_YEAR}[-/.](?P<month>\d\d?)[-/.]{_DAY}{_THEN_CLOCK}",
    rf"{_WEEKDAY}{_MONTH} +{_DAY},? +{_CLOCK}(?: {_YEAR})?{_ZONE}",
    rf"{_WEEKDAY}(?P<month>\d\d?)(?P<either_order>[/-]){_DAY}(?P=either_order){_YEAR}{_THEN_CLOCK}",
    rf"{_WEEKDAY}{_DAY}\.(?P<month>\d\d?)\.{_YEAR}{_THEN_CLOCK}",
    rf"{_WEEKDAY}{_MONTH}[-/ ] ?{_DAY}(?:[-/]|,? ){_YEAR}{_THEN_CLOCK}",
    rf"{_WEEKDAY}{_MONTH} +{_DAY} {_CLOCK}{_ZONE} {_YEAR}",
    rf"{_WEEKDAY}{_DAY}[-/ ]{_MONTH},? +{_CLOCK}{_ZONE}",
    rf"(?P<month>\d\d)-(?P<day>\d\d) {_CLOCK}{_ZONE}",
    rf"{_YEAR}[-/ ]{_MONTH}[-/ ] ?{_DAY}{_THEN_CLOCK}",
    rf"{_YEAR}年 ?(?P<month>\d\d?)月 ?(?P<day>\d\d?)日(?: ?{_CLOCK}{_ZONE})?",
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)[T _-]{_CLOCK}{_ZONE}",
    rf"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)(?:[T _-]?(?P<hour>\d\d)(?P<minute>\d\d)"
    rf"(?:(?P<second>\d\d)(?:[.,]?(?P<fraction>\d+))?)?(?P<half>){_ZONE})?",
)
_PARTS = ("month", "day", "hour", "minute", "second", "fraction", "half", "offset", "name")
_NUMBERS: dict[str | None, int] = {
    None: 0,
    **{text: number for number in range(100) for text in (f"{number}", f"{number:02}")},
    **{name[:3].upper(): number for number, name in enumerate(MONTHS, 1)},
}
"""Looking a number up here is several times faster than `int`."""
_COMPACT_DATE = re.compile(r"(?:19|20)\d{6}(?:\d{4}|\d{6}(?:\d{3}|\.\d+)?)?", re.ASCII)
"""Digits that are read as a date, like 20260301. As Unix times, they would lie in 1970, in 1976 or centuries ahead."""
_SPREADSHEET_DAYS = re.compile(r"\d{5}(?:\.\d+)?")
"""Spreadsheets count days since 1900. As Unix seconds, these would all fall on the first two days of 1970."""
_PLAIN_SPACES = str.maketrans("\t\xa0\u202f", "   ")
"""Java and browsers write a narrow no-break space before AM and PM."""
_read_common = CommonFormats(COMMON_FORMATS).read
_read_common_or_month_first = CommonFormats(COMMON_FORMATS + MONTH_FIRST_FORMATS).read


def read_any_format(
    text: str, zone: tzinfo | None = None, reference: Reference | None = None, lenient: bool = False
) -> datetime | None:
    """Return the time as written, or None if its format is not known. It is naive if the text has no zone.

    `zone` resolves ambiguous abbreviations, and `reference` supplies a missing year. Ambiguous text raises
    `AmbiguousTime`, unless `lenient`: then `01/02/2026` has the month first, and `46082` is Unix seconds.
    """
    if ":" not in text:
        moment = _read_number(text, lenient)
    else:
        moment = (_read_common_or_month_first if lenient else _read_common)(text, zone, reference)
    return moment or read_by_patterns(text, zone, reference, lenient)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Most jobs need none of the patterns, and compiling them all would slow every command's start."""
    return re.compile(pattern, re.ASCII | re.IGNORECASE)


def read_by_patterns(text: str, zone: tzinfo | None, reference: Reference | None, lenient: bool) -> datetime | None:
    """The same as `read_any_format`, without its fast paths."""
    text = strip_wrapping(text)
    if ":" not in text and (moment := _read_number(text, lenient)):
        return moment
    for pattern in _PATTERNS:
        if found := _compiled(pattern).fullmatch(text):
            return _assemble(found, zone, reference, lenient)
    try:  # This covers ISO week dates, and an hour without minutes.
        return None if text[10:11] == "+" else datetime.fromisoformat(text.upper())
    except ValueError:
        return None


def strip_wrapping(text: str) -> str:
    """Remove the spaces, quotes and brackets around a text."""
    text = check_date_length(text).strip(" \t\r\n\"'")
    if text[:1] == "[" and text[-1] == "]":
        text = text[1:-1]
    return text if text.isprintable() else text.translate(_PLAIN_SPACES).strip()


def _read_number(text: str, lenient: bool) -> datetime | None:
    if text[:2] in ("19", "20") and _COMPACT_DATE.fullmatch(text):
        clock = f"{text[8:14]}.{text[14:].lstrip('.')}" if text[14:] else text[8:] or "00"
        try:
            return datetime.fromisoformat(f"{text[:8]}T{clock}")
        except ValueError as error:
            raise ValueError(f"{text!r} is not a valid date: {error}") from None
    if not lenient and text[5:6] in "." and _SPREADSHEET_DAYS.fullmatch(text):
        raise AmbiguousTime(f"{text!r} could be a spreadsheet's days or Unix seconds", "give a format")
    return read_unix(text)


def _assemble(found: re.Match[str], zone: tzinfo | None, reference: Reference | None, lenient: bool) -> datetime:
    written_month, written_day, written_hour, minute, second, fraction, half, offset, name = found.group(*_PARTS)
    month, day, hour = _NUMBERS[written_month.upper()], _NUMBERS[written_day], _NUMBERS[written_hour]
    groups = found.re.groupindex
    year = found["year"] if "year" in groups else None
    if "either_order" in groups and month != day:
        if month > 12:
            month, day = day, month
        elif day <= 12 and not lenient:
            raise AmbiguousTime(f"{found[0]!r} could have the day or the month first", "give a format")
    if half and hour <= 12:
        hour = hour % 12 + 12 * (half in "Pp")
    try:
        moment = datetime(
            int(year) if year else NO_YEAR,
            month,
            day,
            hour,
            _NUMBERS[minute],
            _NUMBERS[second],
            int(f"{fraction}00000"[:6]) if fraction else 0,
            _offset_zone(offset) if offset else None,
        )
        if not year and reference:
            moment = with_year(moment, reference, zone)
    except ValueError as error:
        raise ValueError(f"{found[0]!r} is not a valid date: {error}") from None
    if not (year or reference):
        raise AmbiguousTime(f"{found[0]!r} has no year", "write it")
    return with_zone_name(moment, name, zone) if name else moment


def _offset_zone(offset: str) -> tzinfo:
    if zone := fixed_zone(offset):
        return zone
    raise ValueError(f"{offset} is not an offset")

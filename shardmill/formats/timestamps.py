"""The time that a record carries."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from math import floor

from shardmill.job.settings import BadSetting, Settings
from shardmill.rules.functions.zones import to_zone


def compile_setting(pattern: str, key: str) -> re.Pattern[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise BadSetting(f"invalid regular expression: {error}", key) from None


class RecordTime(Settings, frozen=True):
    field: str | None = None
    """The field that holds the time; `a.b` reaches into nested JSON. The default, with a pattern, is `message`."""
    pattern: str | None = None
    """A regular expression whose first group, or whole match, is the time."""
    format: str | None = None
    """`iso8601`, `epoch` (s, ms, µs or ns) or a `strptime` format. The default takes any unambiguous time."""
    zone: str = "UTC"
    """The zone of times that name none: a name such as Europe/Oslo, or an offset such as '+08:00'."""

    def __post_init__(self) -> None:
        if not self.field and not self.pattern:
            raise BadSetting("give the 'field' that holds the time, or a 'pattern' that finds it")
        if self.pattern:
            compile_setting(self.pattern, "pattern")
        self.timezone()
        if self.format and self.format.lower() not in _NAMED_FORMATS:
            try:
                if "%" not in self.format:
                    raise ValueError("it has no % directive")
                datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(self.format), self.format)
            except (ValueError, re.error) as error:
                advice = "write iso8601, epoch, or directives such as '%Y-%m-%d %H:%M:%S'"
                raise BadSetting(f"invalid time format ({error}); {advice}", "format") from None

    def timezone(self) -> tzinfo:
        try:
            return to_zone(self.zone) or UTC
        except ValueError as error:
            raise BadSetting(str(error), "zone") from None


_NAMED_FORMATS = ("iso8601", "iso", "rfc3339", "epoch")
_EPOCH = re.compile(r"-?\d{1,19}(\.\d+)?")
_DIGITS_OF_A_DATE = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?")
_SPREADSHEET_DAYS = re.compile(r"\d{5}(\.\d+)?")
"""Days since 1900, which as Unix seconds would all fall on the first two days of 1970."""
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[A-Z]{{0,6}}\.?"
_CLOCK = r"(?:(?:T|:|,? +)(?P<hour>\d\d?)(?P<rest>:\d\d[\d:.,]*) ?(?P<half>[AP]M)? ?(?P<zone>[+-][\d:]+|Z|UTC|GMT)?)?"
_SPELLINGS = [
    rf"(?:[A-Z]{{3,9}},? )?{date}{_CLOCK}"
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        rf"(?P<day>\d\d?)[-/ ]{_MONTH}[-/ ](?P<year>\d{{4}})",
        rf"{_MONTH} +(?P<day>\d\d?),? (?P<year>\d{{4}})",
    )
]
"""Those that have one reading, which 01/02/2026 has not."""
_FRACTION = re.compile(r"(?<=:\d\d[.,])\d+")


class TimeReader:
    """Reads whole Unix seconds. `clock` is the batch's, so that a retry guesses a missing year the same way."""

    def __init__(self, settings: RecordTime, clock: float) -> None:
        self.field = settings.field or "message"
        self._pattern = re.compile(settings.pattern) if settings.pattern else None
        self._format = settings.format or ""
        self._zone = settings.timezone()
        self._clock = clock
        self._seconds = lru_cache(4096)(self._parse)

    def read(self, values: Sequence[str]) -> list[int | None]:
        if self._pattern:
            group = min(1, self._pattern.groups)
            values = [(found and found[group]) or "" for found in map(self._pattern.search, values)]
        if "%f" in self._format:  # Without the fraction, neighbouring records share one slow `strptime` call.
            values = [_FRACTION.sub("0", value, 1) for value in values]
        return list(map(self._seconds, values))

    def _parse(self, text: str) -> int | None:
        text, name = text.strip(), self._format.lower()
        try:
            if not name:
                return self._in_any_spelling(text.upper())
            if name == "epoch":
                return _epoch_seconds(text)
            if name in _NAMED_FORMATS:
                return self._in_zone(datetime.fromisoformat(text.upper()))
            if re.search("%[YyGcx]", self._format):
                return self._in_zone(datetime.strptime(text, self._format))
            return self._in_nearest_year(text)
        except (ValueError, OverflowError):
            return None

    def _in_any_spelling(self, text: str) -> int | None:
        if len(text) in (10, 13, 16, 19) and text.isdecimal():
            return _in_seconds(int(text))
        if _EPOCH.fullmatch(text):
            if not (digits := _DIGITS_OF_A_DATE.fullmatch(text)):
                return None if _SPREADSHEET_DAYS.fullmatch(text) else _epoch_seconds(text)
            text = "T".join(filter(None, digits.groups()))
        try:
            return self._in_zone(datetime.fromisoformat(text))
        except ValueError:
            return self._in_zone(datetime.fromisoformat(_as_iso(text)))

    def _in_zone(self, written: datetime) -> int:
        return floor((written if written.tzinfo else written.replace(tzinfo=self._zone)).timestamp())

    def _in_nearest_year(self, text: str) -> int:
        year = datetime.fromtimestamp(self._clock, UTC).year
        for reach in (1, 4):  # 29 February needs the wider search.
            readings = []
            for guess in range(year - reach, year + reach + 1):
                with suppress(ValueError):
                    readings.append(self._in_zone(datetime.strptime(f"{guess} {text}", f"%Y {self._format}")))
            if readings:
                return min(readings, key=lambda seconds: abs(seconds - self._clock))
        raise ValueError(text)


def _as_iso(text: str) -> str:
    found = next(filter(None, (re.fullmatch(spelling, text) for spelling in _SPELLINGS)), None)
    if not found:
        raise ValueError(text)
    month = int(found["month"]) if found["month"].isdigit() else _MONTHS.index(found["month"]) + 1
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] == "PM" else 0)
    zone = "Z" if found["zone"] in ("UTC", "GMT") else found["zone"] or ""
    return f"{found['year']}-{month:02}-{int(found['day']):02}T{hour:02}{found['rest'] or ''}{zone}"


def _epoch_seconds(text: str) -> int:
    return _in_seconds(int(text.partition(".")[0]) if _EPOCH.fullmatch(text) else floor(float(text)))


def _in_seconds(seconds: int) -> int:
    while abs(seconds) >= 10**11:  # Beyond the year 5000, so a finer unit.
        seconds //= 1000
    return seconds

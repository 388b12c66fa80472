"""Date formats, compiled into readers and writers.

The C library's `strftime` and `strptime` are slow, and follow the host's locale and time zone for some directives.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from operator import itemgetter, methodcaller
from typing import Any

from shardmill.rules.codegen.source import Source, f_string
from shardmill.rules.functions.padded_dates import padded_reader
from shardmill.rules.functions.zones import fixed_zone, with_abbreviation
from shardmill.rules.values import brief, to_text

MAX_DATE_LENGTH = 256
"""Characters in date text, and in a date format."""
NO_YEAR = 4
"""Stands in until the clock supplies the year. It is a leap year, so that 29 February can be read."""

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
UTC_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EPOCH = UTC_EPOCH.replace(tzinfo=None)

_SHORTHANDS = {
    "%c": "%a %b %e %H:%M:%S %Y",
    "%x": "%m/%d/%y",
    "%X": "%H:%M:%S",
    "%r": "%I:%M:%S %p",
    "%R": "%H:%M",
    "%D": "%m/%d/%y",
    "%F": "%Y-%m-%d",
    "%T": "%H:%M:%S",
    "%h": "%b",
    "%n": "\n",
    "%t": "\t",
}


def since_epoch(moment: datetime) -> timedelta:
    return moment - (UTC_EPOCH if moment.tzinfo else EPOCH)


def whole_seconds(moment: datetime) -> int:
    elapsed = moment - (UTC_EPOCH if moment.tzinfo else EPOCH)
    return elapsed.days * 86400 + elapsed.seconds


def check_date_length(text: str) -> str:
    if len(text) > MAX_DATE_LENGTH:
        raise ValueError(f"{brief(text)} is longer than the limit of {MAX_DATE_LENGTH} characters for dates")
    return text


def in_nearest_year(written: datetime, today: date) -> datetime:
    """Give a time the year that puts it nearest to today, so that December's logs can be read in January."""
    return written.replace(_nearest_year(written.month, written.day, today))


@lru_cache(1024)
def _nearest_year(month: int, day: int, today: date) -> int:
    readings = []
    for year in range(today.year - 4, today.year + 5) if day == 29 else range(today.year - 1, today.year + 2):
        with suppress(ValueError):
            readings.append(date(year, month, day))
    return min(readings, key=lambda reading: abs(reading - today)).year


def _tokens(fmt: str) -> list[str]:
    """Split a format into literal texts, at even places, and the directives between them."""
    expanded = re.sub("%.", lambda found: _SHORTHANDS.get(found[0], found[0]), check_date_length(fmt))
    return re.split(r"%([-:]?[A-Za-z]|%)", expanded)


def _names(names: tuple[str, ...]) -> str:
    return "|".join(f"{name[:3]}(?:{name[3:]})?" for name in names)


_READ = {
    **dict.fromkeys("YG", r"\d{4}"),
    **dict.fromkeys("de", r"3[01]|[12]\d|0[1-9]|[1-9]| [1-9]"),
    **dict.fromkeys("mI", r"1[0-2]|0[1-9]|[1-9]"),
    **dict.fromkeys("bB", _names(MONTHS)),
    **dict.fromkeys("aA", _names(WEEKDAYS)),
    **dict.fromkeys("UWV", r"5[0-3]|[0-4]\d|\d"),
    "y": r"\d\d",
    "H": r"2[0-3]|[01]\d|\d",
    "M": r"[0-5]\d|\d",
    "S": r"6[01]|[0-5]\d|\d",
    "f": r"\d{1,9}",
    "j": r"36[0-6]|3[0-5]\d|[0-2]\d\d|\d\d?",
    "w": "[0-6]",
    "u": "[1-7]",
    "p": "[AP]M",
    "s": r"-?\d{1,11}",
    "z": r"Z|[+-]\d\d?(?::?[0-5]\d){0,2}",
    "Z": "[A-Z]{1,5}",
}
_SAME_PART = {"e": "d", "b": "m", "B": "m", "A": "a", "y": "Y", "I": "H"}
_NUMBERS = {
    **{spelling: number for number in range(62) for spelling in (f"{number}", f"{number:02}", f"{number:2}")},
    **{name[:end].lower(): number for number, name in enumerate(MONTHS, 1) for end in (3, None)},
    **{name[:end].lower(): number for number, name in enumerate(WEEKDAYS, 1) for end in (3, None)},
}


def full_year(two_digits: int) -> int:
    return two_digits + (2000 if two_digits < 69 else 1900)


_DIGITS = {
    "y": {f"{year:02}": str(full_year(year)) for year in range(100)},
    **{letter: {name[:end]: f"{n:02}" for n, name in enumerate(MONTHS, 1) for end in (3, None)} for letter in "bB"},
}


class DateReader:
    """Reads text as `datetime.strptime` does in English."""

    def __init__(self, fmt: str) -> None:
        self._format = fmt
        self._letters: list[str] = []
        pattern = []
        for place, token in enumerate(_tokens(fmt)):
            if place % 2 == 0 or token == "%":
                pattern.append(r"\s+".join(map(re.escape, re.split(r"\s+", token))))
            elif token[-1] in _READ:
                pattern.append(f"({_READ[token[-1]]})")
                self._letters.append(token[-1])
            else:
                raise ValueError(f"the format {brief(fmt)} has the unknown directive %{token}")
        if not self._letters:
            raise ValueError(f"the format {brief(fmt)} has no directive; write one such as '%Y-%m-%d %H:%M:%S'")
        if len(set(self._letters)) < len(self._letters):
            raise ValueError(f"the format {brief(fmt)} repeats a directive")
        self._read_padded = padded_reader(_tokens(fmt), _DIGITS, NO_YEAR)
        self._match = re.compile(f"{''.join(pattern)}()", re.IGNORECASE | re.ASCII).fullmatch
        places = {_SAME_PART.get(letter, letter): place for place, letter in enumerate(self._letters)}
        self._pick = itemgetter(*(places.get(part, -1) for part in "YmdHMSfz"))  # The last group is always empty.
        self._is_plain = not set(self._letters) & set("yIjUWVsZ")
        self._has_day = bool(places.keys() & set("mdjUW"))
        self.has_year = bool(places.keys() & set("YGs"))

    def read(self, text: str) -> datetime | None:
        """Return the time as written, or None if the text has another form."""
        return self._read_padded(text) or self._read_any(text)

    def _read_any(self, text: str) -> datetime | None:
        if not (found := self._match(text)):
            return None
        groups = found.groups()
        year, month, day, hour, minute, second, fraction, offset = self._pick(groups)
        try:
            moment = datetime(
                (int(year) if len(year) == 4 else full_year(int(year))) if year else NO_YEAR,
                _NUMBERS[month.lower()] if month else 1,
                _NUMBERS[day] if day else 1,
                _NUMBERS[hour] if hour else 0,
                _NUMBERS[minute] if minute else 0,
                _NUMBERS[second] if second else 0,
                int(f"{fraction}00000"[:6]) if fraction else 0,
                fixed_zone(offset) if offset else None,
            )
            return moment if self._is_plain else _adjust(moment, dict(zip(self._letters, groups, strict=False)))
        except ValueError as error:
            raise ValueError(f"{brief(text)} is not a valid date: {error}") from None

    def require(self, text: str) -> datetime:
        if moment := self._read_padded(text) or self._read_any(check_date_length(text)):
            return moment
        raise ValueError(f"{brief(text)} does not match the format {brief(self._format)}")

    def complete(self, written: datetime, today: date) -> datetime:
        """Supply the year, or the whole date, where the format has none."""
        if self.has_year:
            return written
        return in_nearest_year(written, today) if self._has_day else datetime.combine(today, written.timetz())


def _adjust(moment: datetime, parts: dict[str, str]) -> datetime:
    """Apply the less common directives."""
    if "s" in parts:
        moment = EPOCH + timedelta(seconds=int(parts["s"]), microseconds=moment.microsecond)
    if "I" in parts:
        moment = moment.replace(hour=moment.hour % 12 + 12 * (parts.get("p", "").upper() == "PM"))
    if parts.keys() & set("jUWV"):
        counted = {letter: parts[letter] for letter in "GjUWVwu" if letter in parts}
        if name := parts.get("a") or parts.get("A"):
            counted["u"] = str(_NUMBERS[name.lower()])
        if "G" not in parts:
            counted["Y"] = f"{moment.year:04}"
        day = datetime.strptime(" ".join(counted.values()), " ".join(f"%{letter}" for letter in counted))
        moment = datetime.combine(day, moment.timetz())
    if "Z" in parts and not moment.tzinfo and parts["Z"].upper() not in ("UTC", "GMT"):
        moment = with_abbreviation(moment, parts["Z"], None)
    return moment


date_reader = lru_cache(128)(DateReader)

DateWriter = Callable[[datetime], str]


def _offset_with_colon(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")[len("2001-02-03T04:05:06") :]


_ATTRIBUTES = {"Y": "year", "m": "month", "d": "day", "H": "hour", "M": "minute", "S": "second", "f": "microsecond"}
_ATTRIBUTES |= {"e": "day", "k": "hour"}
_PADDED = {
    **dict.fromkeys("mdHMSIy", tuple(f"{number:02}" for number in range(100))),
    **dict.fromkeys("ekl", tuple(f"{number:2}" for number in range(32))),
}
"""A look-up is several times quicker than formatting a number."""
_WIDTHS = {"Y": 4, "f": 6}
_WRITE: dict[str, Callable[[datetime], Any]] = {
    **{letter: methodcaller("strftime", f"%{letter}") for letter in "CGgjUuVWwzZ"},  # These are the same everywhere.
    **dict.fromkeys("Il", lambda moment: moment.hour % 12 or 12),
    "y": lambda moment: moment.year % 100,
    "a": lambda moment: WEEKDAYS[moment.weekday()][:3],
    "A": lambda moment: WEEKDAYS[moment.weekday()],
    "b": lambda moment: MONTHS[moment.month - 1][:3],
    "B": lambda moment: MONTHS[moment.month - 1],
    "p": lambda moment: "AM" if moment.hour < 12 else "PM",
    "P": lambda moment: "am" if moment.hour < 12 else "pm",
    "s": whole_seconds,
    ":z": _offset_with_colon,
    "-j": lambda moment: moment.timetuple().tm_yday,
}


@lru_cache(128)
def _date_writer(fmt: str) -> DateWriter:
    source, pieces = Source(), []
    for place, token in enumerate(_tokens(fmt)):
        letter = token if token in _WRITE or token in _ATTRIBUTES else token.removeprefix("-")
        if place % 2 == 0 or not (letter in _WRITE or letter in _ATTRIBUTES):
            text = f"%{token}" if place % 2 and token != "%" else token
            pieces += [source.constant(text)] if text else []
            continue
        value = f"{source.constant(_WRITE[letter])}(moment)" if letter in _WRITE else f"moment.{_ATTRIBUTES[letter]}"
        if token in _PADDED:
            value = f"{source.constant(_PADDED[token])}[{value}]"
        pieces.append(f"str({value}).zfill({_WIDTHS[token]})" if token in _WIDTHS else value)
    source.add(f"def write(moment): return {f_string(pieces)}")
    write: DateWriter = source.load("write")
    return write


def to_date_reader(fmt: object) -> DateReader:
    return date_reader(to_text(fmt))


def to_date_writer(fmt: object) -> DateWriter:
    return str if fmt is None else _date_writer(to_text(fmt))

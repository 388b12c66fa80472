"""`strptime` formats, compiled into readers.

The library's `strptime` is slow, follows the host's locale, and ignores the zone that `%Z` names.
"""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from operator import itemgetter

from shardmill.core.times.padded import padded_reader
from shardmill.core.times.reference import NO_YEAR, Reference, with_date, with_year
from shardmill.core.times.text import MONTHS, WEEKDAYS, check_date_length, full_year
from shardmill.core.times.unix import EPOCH
from shardmill.core.times.zones import IMPLIED_UTC, fixed_zone, with_zone_name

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


def format_tokens(fmt: str) -> list[str]:
    """Split a format into literal texts, at even indices, and the directives between them."""
    expanded = re.sub("%.", lambda found: _SHORTHANDS.get(found[0], found[0]), check_date_length(fmt))
    return re.split(r"%([-:]?[A-Za-z]|%)", expanded)


def _names(names: tuple[str, ...]) -> str:
    return "|".join(f"{name[:3]}(?:{name[3:]})?" for name in names)


_DIRECTIVE_PATTERNS = {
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
    "Z": r"[A-Z]+/[\w/+-]+|(?:UTC|GMT)?[+-]\d\d?(?::?[0-5]\d)?|[A-Z]{1,5}",
}
_SAME_PART = {"e": "d", "b": "m", "B": "m", "A": "a", "y": "Y", "I": "H"}
_NUMBERS = {
    **{digits: number for number in range(62) for digits in (f"{number}", f"{number:02}", f"{number:2}")},
    **{name[:end].lower(): number for number, name in enumerate(MONTHS, 1) for end in (3, None)},
    **{name[:end].lower(): number for number, name in enumerate(WEEKDAYS, 1) for end in (3, None)},
}


_DIGITS = {
    "y": {f"{year:02}": str(full_year(year)) for year in range(100)},
    **{letter: {name[:end]: f"{n:02}" for n, name in enumerate(MONTHS, 1) for end in (3, None)} for letter in "bB"},
}
_LITERAL_UTC = re.compile(r"%[MSfTX] ?(?:Z|UTC|GMT)\b")
"""Matches a format that has UTC as literal text after the time, such as `%H:%M:%SZ`."""
_LAST_FRACTION = re.compile(r"%[ST][.,]%f(?:Z| ?%z)?\Z")


class DateReader:
    """Reads text as `datetime.strptime` does in English, but keeps the zone wherever the text names one."""

    def __init__(self, fmt: str) -> None:
        self._format = fmt
        self._letters: list[str] = []
        pattern = []
        for place, token in enumerate(format_tokens(fmt)):
            if place % 2 == 0 or token == "%":
                pattern.append(r"\s+".join(map(re.escape, re.split(r"\s+", token))))
            elif token[-1] in _DIRECTIVE_PATTERNS:
                pattern.append(f"({_DIRECTIVE_PATTERNS[token[-1]]})")
                self._letters.append(token[-1])
            else:
                raise ValueError(f"the format {fmt!r} has the unknown directive %{token}")
        if not self._letters:
            raise ValueError(f"the format {fmt!r} has no directive; write one such as '%Y-%m-%d %H:%M:%S'")
        if len(set(self._letters)) < len(self._letters):
            raise ValueError(f"the format {fmt!r} repeats a directive")
        places = {_SAME_PART.get(letter, letter): place for place, letter in enumerate(self._letters)}
        if ("G" in places) != ("V" in places):
            raise ValueError(f"the format {fmt!r} needs %G and %V together")
        self.read_padded = padded_reader(format_tokens(fmt), _DIGITS, NO_YEAR)
        self._match = re.compile(f"{''.join(pattern)}()", re.IGNORECASE | re.ASCII).fullmatch
        self._pick = itemgetter(*(places.get(part, -1) for part in "YmdHMSfzZ"))  # The last group is always empty.
        self._is_plain = not set(self._letters) & set("yIjUWVs")
        self._counts_days = bool(places.keys() & set("jUW"))
        self._has_day = self._counts_days or bool(places.keys() & set("md"))
        self.has_year = bool(places.keys() & set("YGs"))
        self.is_utc = "s" in places or bool(_LITERAL_UTC.search(fmt))
        """Whether the format itself says that its times are in UTC."""
        self.ends_with_fraction = bool(_LAST_FRACTION.search(fmt.replace("%%", "x")))
        """Whether it ends with the fraction of a second, apart from any offset."""

    def read(
        self, text: str, zone: tzinfo | None = None, reference: Reference | None = None, today: date | None = None
    ) -> datetime | None:
        """Return the time as written, or None if the text does not match. It is naive if the text has no zone.

        `zone` resolves ambiguous abbreviations. A missing year comes from `reference`, and without one it is `NO_YEAR`.
        A time of day without a date gets the date `today`, if that is given.
        """
        name = ""
        if not (moment := self.read_padded(text)):
            if not (found := self._match(check_date_length(text))):
                return None
            moment, name = self._assemble(found, NO_YEAR)
            # The date of a day or week number depends on the year, so read it again once the year is known.
            if self._counts_days and reference and not self.has_year:
                moment = self._assemble(found, with_year(moment, reference, zone).year)[0]
        if reference and not self.has_year:
            if self._has_day:
                moment = with_year(moment, reference, zone)
            else:
                moment = datetime.combine(today, moment.timetz()) if today else with_date(moment, reference, zone)
        if not name or moment.tzinfo:
            return moment
        if name.upper() in ("UTC", "GMT"):
            return datetime.combine(moment, moment.time(), IMPLIED_UTC)
        return with_zone_name(moment, name, zone)

    def require(self, text: str, reference: Reference | None = None, today: date | None = None) -> datetime:
        if moment := (self.has_year and self.read_padded(text)) or self.read(text, None, reference, today):
            return moment
        raise ValueError(f"{text!r} does not match the format {self._format!r}")

    def bind(self, zone: tzinfo, reference: Reference | None) -> Callable[[str], datetime | None]:
        """Return a faster `read` for many texts, which may have spaces around them."""
        read, read_padded = self.read, self.read_padded
        if self.has_year:
            return lambda text: read_padded(text) or read(text.strip(), zone)
        if reference is None:
            raise ValueError(f"the format {self._format!r} has no year")
        return lambda text: read(text.strip(), zone, reference)

    def _assemble(self, found: re.Match[str], default_year: int) -> tuple[datetime, str]:
        """Return the time, and the text that `%Z` matched."""
        groups = found.groups()
        year, month, day, hour, minute, second, fraction, offset, name = self._pick(groups)
        try:
            moment = datetime(
                (int(year) if len(year) == 4 else full_year(int(year))) if year else default_year,
                _NUMBERS[month.lower()] if month else 1,
                _NUMBERS[day] if day else 1,
                _NUMBERS[hour] if hour else 0,
                _NUMBERS[minute] if minute else 0,
                _NUMBERS[second] if second else 0,
                int(f"{fraction}00000"[:6]) if fraction else 0,
                fixed_zone(offset) if offset else None,
            )
            return moment if self._is_plain else _adjust(moment, dict(zip(self._letters, groups, strict=False))), name
        except ValueError as error:
            raise ValueError(f"{found[0]!r} is not a valid date: {error}") from None


def _adjust(moment: datetime, parts: dict[str, str]) -> datetime:
    """Apply the less common directives."""
    if "s" in parts:
        instant = EPOCH + timedelta(seconds=int(parts["s"]), microseconds=moment.microsecond)
        moment = instant.replace(tzinfo=UTC).astimezone(moment.tzinfo) if moment.tzinfo else instant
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
    return moment


date_reader = lru_cache(128)(DateReader)

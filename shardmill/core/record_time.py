"""A source's `time` setting, and the reader that finds each record's time by it."""

import re
import warnings
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, tzinfo
from functools import lru_cache
from typing import NamedTuple

import pcre2
from msgspec import UNSET, UnsetType

from shardmill.core.regex.columns import as_one_text, search_column
from shardmill.core.settings import BadSetting, Settings
from shardmill.core.times.parser import TimeParser
from shardmill.core.times.reference import Reference
from shardmill.core.times.text import AmbiguousTime
from shardmill.core.times.zones import ClockChange, to_zone

_FRACTION = pcre2.compile(r"[ T:]\d\d:\d\d:\d\d[.,]\K\d{1,9}+(?![\d./])", pcre2.ASCII)
_UNIX_FRACTION = pcre2.compile(r"(?<!\V)[1-9]\d{9}\K(?:(?:\d{3}){1,3}+(?:\.\d++)?|\.\d++)(?=\v)", pcre2.ASCII)
"""All that follows the seconds of a Unix time. To PCRE2, `\\v` is any vertical space, and so any column's separator."""
_SAMPLED_CHARACTERS = 128


def compile_setting(pattern: str, key: str) -> re.Pattern[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise BadSetting(f"invalid regular expression: {error}", key) from None


class RecordTime(Settings, frozen=True):
    field: str | tuple[str, ...] | None = None
    """The field that holds the time; `a.b` reaches into nested JSON. Several, as in `[date, time]`, are joined by a
    space. The default, with a pattern, is `message`."""
    pattern: str | None = None
    """A regular expression whose first group, or whole match, is the time."""
    format: str | None = None
    """`iso8601`, `epoch` (s, ms, µs or ns) or a `strptime` format. The default takes any unambiguous time."""
    zone: str = "UTC"
    """The zone of times that have none: a name such as Europe/Oslo, or an offset such as '+08:00'."""
    # A backfill is identified by a hash of its settings. UNSET is left out of that hash, so adding this key does not
    # change the identity of backfills that do not use it.
    year: int | UnsetType = UNSET
    """The year of times that have none. By default, the latest year that does not put a time after its file's
    modification time.
    """

    def __post_init__(self) -> None:
        if not self.field and not self.pattern:
            raise BadSetting("give the 'field' that holds the time, or a 'pattern' that finds it")
        if self.pattern:
            compile_setting(self.pattern, "pattern")
        if self.year is not UNSET and not 1000 <= self.year <= 9999:
            raise BadSetting("write the year with four digits", "year")
        try:
            TimeParser(self.format, self.timezone(), Reference(0))
        except ValueError as error:
            advice = "write iso8601, epoch, or directives such as '%Y-%m-%d %H:%M:%S'"
            raise BadSetting(
                f"invalid time format ({str(error).partition('; write')[0]}); {advice}", "format"
            ) from None

    def reference(self, written: float) -> Reference:
        return Reference(written, self.year or None)

    def timezone(self) -> tzinfo:
        try:
            return to_zone(self.zone) or UTC
        except ValueError as error:
            raise BadSetting(str(error), "zone") from None


class TimeColumn(NamedTuple):
    texts: list[str]
    """Each record's Unix seconds as text, or '' if it has no readable time."""
    distinct: Collection[int | None]


class _SecondsAsText(dict[str, str]):
    """Looks up a slice's times. Only the first record with a given text costs a step of the interpreter."""

    def __init__(self, parse: Callable[[str], int | None]) -> None:
        self._parse = parse
        self.distinct: set[int | None] = set()

    def __missing__(self, text: str) -> str:
        self.distinct.add(seconds := self._parse(text))
        self[text] = found = "" if seconds is None else f"{seconds}"
        return found


class TimeReader:
    """Reads times as whole Unix seconds.

    `written` supplies a missing year. It is fixed when a batch is planned, so that a retry chooses the same year.
    """

    def __init__(self, settings: RecordTime, written: float) -> None:
        self.fields = settings.field if isinstance(settings.field, tuple) else (settings.field or "message",)
        self._pattern = re.compile(settings.pattern) if settings.pattern else None
        self._group = min(1, self._pattern.groups) if self._pattern else 0
        self._fractions = _fractions_in(settings.format)
        self._parser = TimeParser(settings.format, settings.timezone(), settings.reference(written))
        self._seconds = lru_cache(4096)(self._parse)
        self._ambiguity = lru_cache(16)(self._find_ambiguity)

    def read(self, values: Sequence[str]) -> list[int | None]:
        return list(map(self._seconds, self._texts(values)))

    def read_column(self, values: Sequence[str]) -> TimeColumn:
        found = _SecondsAsText(self._seconds)
        return TimeColumn(list(map(found.__getitem__, self._texts(values))), found.distinct)

    def clock_changes(self, values: Sequence[str]) -> list[tuple[ClockChange, str]]:
        """After `read`, return each local time that a change of the clocks repeated or skipped, with its text."""
        if not (changes := self._parser.clock_changes):
            return []
        pairs = zip(self._texts(values), self._matches(values), strict=True)
        return [(changes[text], written) for text, written in pairs if text in changes]

    def why_unreadable(self, value: str) -> str:
        """Return why a time is ambiguous, which a setting can resolve. For any other failure, return ''."""
        if self._pattern:
            found = self._pattern.search(value)
            value = (found and found[self._group]) or ""
        return self._ambiguity(value)

    def _find_ambiguity(self, text: str) -> str:
        try:
            self._parser.seconds(text)
        except ValueError as error:
            return str(error) if isinstance(error, AmbiguousTime) else ""
        return ""

    def _matches(self, values: Sequence[str]) -> Sequence[str]:
        return search_column(self._pattern, values, self._group) if self._pattern else values

    def _texts(self, values: Sequence[str]) -> Sequence[str]:
        """Return the times with their fractions of a second removed, so that neighbouring records share one parse."""
        texts = self._matches(values)
        if not self._fractions:
            return texts
        joined, separator = as_one_text(texts)
        for fraction, replacement in self._fractions:
            if fraction.search(joined[:_SAMPLED_CHARACTERS] + separator + joined[-_SAMPLED_CHARACTERS:]):
                shortened = fraction.sub(replacement, joined).split(separator)[:-1]
                return shortened if len(shortened) == len(texts) else texts
        return texts

    def _parse(self, text: str) -> int | None:
        try:
            return self._parser.seconds(text)
        except ValueError:
            return None


def _fractions_in(format: str | None) -> list[tuple[pcre2.Pattern, str]]:
    """The fractions of a second that times of this format may have, each with what can stand in its place."""
    if format and "%" in format:
        return [(_FRACTION, "0")] if re.search(r"%[ST][.,]%f", format) else []
    return [(_FRACTION, "0"), (_UNIX_FRACTION, "")]

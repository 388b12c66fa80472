"""Joda-Time's patterns, such as `yyyy-MM-dd HH:mm:ss`, which `format_datetime` and `parse_datetime` take."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from shardmill.core.times.text import check_date_length
from shardmill.rules.functions.date_formats import to_date_reader, to_date_writer
from shardmill.rules.runtime.values import brief

_PART = re.compile(r"(?P<letter>[A-Za-z])(?P=letter)*|'(?P<quoted>(?:[^']|'')*+)'|[^A-Za-z']+|(?P<open>')")
_NUMBERS: dict[str, Callable[[datetime], int]] = {
    **dict.fromkeys("yY", lambda moment: moment.year),
    "x": lambda moment: moment.isocalendar().year,
    "w": lambda moment: moment.isocalendar().week,
    "e": datetime.isoweekday,
    "D": lambda moment: moment.timetuple().tm_yday,
    "M": lambda moment: moment.month,
    "d": lambda moment: moment.day,
    "H": lambda moment: moment.hour,
    "k": lambda moment: moment.hour or 24,
    "h": lambda moment: moment.hour % 12 or 12,
    "K": lambda moment: moment.hour % 12,
    "m": lambda moment: moment.minute,
    "s": lambda moment: moment.second,
}
_DIRECTIVES = dict(zip("yYxweDMdHhmsSaZz", "YYGVujmdHIMSfpzZ", strict=True))
"""The directive of `strptime` that reads each letter, where it stands for a number or has one form."""
_LETTERS = "".join({**_NUMBERS, **_DIRECTIVES, "E": ""})


class Part(NamedTuple):
    text: str
    is_literal: bool
    """If not, `text` is a run of one pattern letter."""


def joda_parts(pattern: str) -> list[Part]:
    parts = []
    for found in _PART.finditer(check_date_length(pattern)):
        if found["open"]:
            raise ValueError(f"a quote in the pattern {brief(pattern)} is never closed")
        if found["letter"] and found["letter"] not in _LETTERS:
            raise ValueError(
                f"{found['letter']} is not one of the pattern letters {_LETTERS}; put plain text in quotes"
            )
        text = found[0] if found["quoted"] is None else found["quoted"].replace("''", "'") or "'"
        parts.append(Part(text, not found["letter"]))
    return parts


def _name_directive(run: str) -> str | None:
    """Return the directive for a run of letters that stands for a word, such as the name of a month."""
    if run[0] == "E":
        return "%A" if len(run) > 3 else "%a"
    if run[0] == "M" and len(run) > 2:
        return "%B" if len(run) > 3 else "%b"
    return "%Z" if run[0] == "z" or run.startswith("ZZZ") else "%p" if run[0] == "a" else None


def _part_writer(part: Part) -> Callable[[datetime], str]:
    run, width = part.text, len(part.text)
    if part.is_literal:
        return lambda moment: run
    if run.startswith("ZZZ"):
        return lambda moment: str(moment.tzinfo).removeprefix("UTC") or "UTC"
    if directive := _name_directive(run) or {"Z": "%z", "ZZ": "%:z"}.get(run):
        return to_date_writer(directive)
    if run[0] == "S":
        return lambda moment: f"{moment.microsecond:06}".ljust(width, "0")[:width]
    number = _NUMBERS[run[0]]
    if run in ("yy", "YY", "xx"):
        return lambda moment: f"{number(moment) % 100:02}"
    return lambda moment: f"{number(moment):0{width}}"


@lru_cache(maxsize=128)
def joda_writer(pattern: str) -> Callable[[datetime], str]:
    writers = list(map(_part_writer, joda_parts(pattern)))
    return lambda moment: "".join([write(moment) for write in writers])


def strptime_format(pattern: str) -> str:
    """Return the format with which `strptime` reads what a pattern describes."""

    def directive(run: str) -> str:
        if run[0] in "kK":
            raise ValueError(f"{run[0]} can be written but not read")
        return "%y" if run in ("yy", "YY") else _name_directive(run) or f"%{_DIRECTIVES[run[0]]}"

    parts = joda_parts(pattern)
    return "".join(text.replace("%", "%%") if is_literal else directive(text) for text, is_literal in parts)


@lru_cache(maxsize=128)
def joda_reader(pattern: str) -> Callable[[str], datetime]:
    reader = to_date_reader(strptime_format(pattern))

    def read(text: str) -> datetime:
        if (moment := reader.read(text)) is None:
            raise ValueError(f"{brief(text)} does not match the pattern {brief(pattern)}")
        moment = moment if reader.has_year else moment.replace(1970)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)

    return read

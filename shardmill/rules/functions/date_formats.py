"""Date formats as rule functions take them, compiled into readers and writers.

The C library's `strftime` is slow, and follows the host's locale and time zone for some directives.
"""

from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from operator import methodcaller
from typing import Any
from weakref import WeakSet

from shardmill.core.times.formats import DateReader, date_reader, format_tokens
from shardmill.core.times.text import MONTHS, WEEKDAYS
from shardmill.core.times.unix import whole_seconds
from shardmill.rules.codegen.builder import CodeBuilder, f_string
from shardmill.rules.runtime.values import to_text

DateWriter = Callable[[datetime], str]


def _offset_with_colon(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")[len("2001-02-03T04:05:06") :]


_ATTRIBUTES = {"Y": "year", "m": "month", "d": "day", "H": "hour", "M": "minute", "S": "second", "f": "microsecond"}
_ATTRIBUTES |= {"e": "day", "k": "hour"}
_PADDED = {
    **dict.fromkeys("mdHMSIy", tuple(f"{number:02}" for number in range(100))),
    **dict.fromkeys("ekl", tuple(f"{number:2}" for number in range(32))),
}
"""Looking a number up here is several times faster than formatting it."""
_WIDTHS = {"Y": 4, "f": 6}
_WRITE: dict[str, Callable[[datetime], Any]] = {
    **{letter: methodcaller("strftime", f"%{letter}") for letter in "CGgjUuVWwzZ"},  # No locale changes these.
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
_IN_WHOLE_SECONDS: WeakSet[DateWriter] = WeakSet()


@lru_cache(128)
def _date_writer(fmt: str) -> DateWriter:
    builder, pieces = CodeBuilder(), []
    for place, token in enumerate(format_tokens(fmt)):
        letter = token if token in _WRITE or token in _ATTRIBUTES else token.removeprefix("-")
        if place % 2 == 0 or not (letter in _WRITE or letter in _ATTRIBUTES):
            text = f"%{token}" if place % 2 and token != "%" else token
            pieces += [builder.constant(text)] if text else []
            continue
        value = f"{builder.constant(_WRITE[letter])}(moment)" if letter in _WRITE else f"moment.{_ATTRIBUTES[letter]}"
        if token in _PADDED:
            value = f"{builder.constant(_PADDED[token])}[{value}]"
        pieces.append(f"str({value}).zfill({_WIDTHS[token]})" if token in _WIDTHS else value)
    builder.add(f"def write(moment): return {f_string(pieces)}")
    write: DateWriter = builder.load("write")
    if not any(token.endswith("f") for token in format_tokens(fmt)[1::2]):
        _IN_WHOLE_SECONDS.add(write)
    return write


def shows_fraction(write: DateWriter) -> bool:
    return write not in _IN_WHOLE_SECONDS


def to_date_reader(fmt: object) -> DateReader:
    return date_reader(to_text(fmt))


def to_date_writer(fmt: object) -> DateWriter:
    return str if fmt is None else _date_writer(to_text(fmt))

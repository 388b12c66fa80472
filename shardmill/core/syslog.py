"""Parses syslog messages: RFC 5424, and the many forms that senders write under the name of RFC 3164."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import compress, count
from operator import not_
from typing import TypeAlias

from msgspec import json

from shardmill.core.regex.columns import ColumnTemplates, none_for_empty

FIELDS = ("priority", "facility", "severity", "time", "host", "program", "pid", "msgid", "structured_data", "message")
Parts: TypeAlias = tuple[str | None, ...]
"""A text for each of `FIELDS`, or None where the message has no such part."""

_SEVERITIES = ("emerg", "alert", "crit", "err", "warning", "notice", "info", "debug")
_FACILITIES = (
    *("kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news"),
    *("uucp", "cron", "authpriv", "ftp", "ntp", "audit", "alert", "clock"),
    *(f"local{number}" for number in range(8)),
)
_PRIORITIES: dict[str | None, Parts] = {
    None: (None, None, None),
    **{
        f"{number:0{width}}": (str(number), _FACILITIES[number // 8], _SEVERITIES[number % 8])
        for number in range(8 * len(_FACILITIES))
        for width in (1, 2, 3)
    },
}
_MEANINGS = [{text or "": parts[place] for text, parts in _PRIORITIES.items()} for place in range(3)]
"""The number, the facility and the severity of each priority."""

_PRIORITY = r"\ufeff?+(?:<(\d{1,3}+)> ?+|)"
_VALUE = r'[^"\\]*+(?>(?:\\.[^"\\]*+)*)'
_NAME = r'[^ ="\]]++'
_ELEMENTS = rf'(?>(?:\[{_NAME}(?>(?: ++{_NAME}="{_VALUE}")*) *+\])+)'
_NIL_OR_WORD = r"(?:- |([^ ]++) )"
# Some senders, such as Heroku's, leave out the structured data and not just its content.
_RFC_5424 = (
    rf"{_PRIORITY}1 (?:- |(\d{{4}}-[^ ]++) ){_NIL_OR_WORD * 3}(?:-|([^ ]++))(?: |\Z)"
    rf"(?:-(?: |\Z)|({_ELEMENTS}) ?+|)\ufeff?+(.*)"
)

_CLOCK = r"\d\d?+:\d\d:\d\d(?:[.,]\d++|)"
# A word after the time is a zone only if a colon follows it, as on Cisco's devices. Otherwise it is the host.
_ZONE = r"(?: (?:[A-Z]{2,4}T|UTC)(?=:)|)"
_BSD_TIME = rf"[A-Z][a-z][a-z] ++\d\d?+ (?:{_CLOCK}(?: (?:19|20)\d\d(?=[ :])|)|\d{{4}} {_CLOCK}){_ZONE}"
_ISO_TIME = rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:Z|[-+]\d\d(?::?\d\d|)|)"
_HOST = r"[\w.:%/@-]++(?<!:)"
_PROGRAM = r"[^ :\[=]++"
# A program's name may have spaces in it only if a process id follows, because any sentence may end in a colon.
_TAG = rf"(?:({_PROGRAM}(?:(?: {_PROGRAM}){{1,3}}(?=\[\d++\]:)|))(?:\[(?:([^\] ]++)|)\](?:: ?+| |\Z)|:(?: |\Z))|)"
_RFC_3164 = (
    rf"{_PRIORITY}(?:(?:1 |)({_BSD_TIME}|{_ISO_TIME})(?::(?: ++|\Z)| ++(?:({_HOST})(?: : | ++|\Z)|)|\Z)|)"
    rf"{_TAG}\ufeff?+(.*)"
)
_match_5424, _match_3164 = (re.compile(each, re.ASCII | re.DOTALL).match for each in (_RFC_5424, _RFC_3164))
# Cisco IOS puts a sequence number and the host before the time, and marks a time from a clock that is not in step.
_AFTER_SEQUENCE_NUMBER = rf"(?as)(?:\d++: |)(?:([\w.-]++): |)[*.]?({_BSD_TIME}): (?:(%[\w-]++): |)(.*)"

_find_elements = re.compile(rf'\[({_NAME})| ({_NAME})="({_VALUE})"', re.DOTALL).findall
_unescape = re.compile(r'\\(["\\\]])').sub
_encode = json.Encoder().encode
_CACHED_LENGTH = 500
"""Senders repeat their structured data. Only short data is cached, which bounds the memory."""


def parse_syslog(text: str) -> Parts | None:
    """Return the parts of one message, or None if it begins with neither a valid priority nor a time.

    The time stays as it was written. Whatever does not fit the header is left in `message`, so no text is lost.
    """
    text = text.rstrip("\0\r\n")
    if found := _match_5424(text):
        priority, time, host, program, pid, msgid, data, message = found.groups()
        data = data and _json_of(data)
    else:
        priority, time, host, program, pid, message = _match_3164(text).groups()  # type: ignore[union-attr]
        msgid = data = None
        if not time:
            if not priority:
                return None
            if program and program.isdigit() and (found := re.match(_AFTER_SEQUENCE_NUMBER, message)):
                data = _encode({"meta": {"sequenceId": program}}).decode()
                host, time, program, message = found.groups()
    if not (meaning := _PRIORITIES.get(priority)):
        return None
    number, facility, severity = meaning
    return number, facility, severity, time, host, program, pid, msgid, data, message


def parse_syslog_column(texts: Sequence[str]) -> list[Parts | None]:
    """Return what `parse_syslog` gives for each text, or raise NotByColumn."""
    pieces = _either_form().fill(texts)
    priorities, times, *header, data, messages = (pieces[place::8] for place in range(8))
    meanings = (map(each.get, priorities) if any(priorities) else [None] * len(texts) for each in _MEANINGS)
    documents = [_json_of(each) if each else None for each in data] if any(data) else [None] * len(texts)
    rows: list[Parts | None] = list(
        zip(*meanings, times, *map(none_for_empty, header), documents, messages, strict=True)
    )
    unusual = [] if all(times) else list(compress(count(), map(not_, times)))
    if invalid := set(priorities).difference(_MEANINGS[0]):
        unusual += compress(count(), map(invalid.__contains__, priorities))
    for index in unusual:
        rows[index] = parse_syslog(texts[index])
    return rows


@cache
def _either_form() -> ColumnTemplates:
    """Gives the groups of RFC 5424, from whichever form matches. A text that needs stripping matches neither."""
    pattern = re.compile(rf"(?>{_RFC_5424}|{_RFC_3164})(?<![\0\r\n])", re.ASCII | re.DOTALL)
    return ColumnTemplates(pattern, [(1, 9), (2, 10), (3, 11), (4, 12), (5, 13), (6,), (7,), (8, 14)], "match")


def _json_of(structured_data: str) -> str:
    return (_cached_json if len(structured_data) < _CACHED_LENGTH else _as_json)(structured_data)


def _as_json(structured_data: str) -> str:
    """Return an object of elements, each an object of its parameters. A parameter that is repeated becomes a list."""
    elements: dict[str, dict[str, str | list[str]]] = {}
    for element, name, value in _find_elements(structured_data):
        if element:
            parameters = elements.setdefault(element, {})
            continue
        if "\\" in value:
            value = _unescape(r"\1", value)
        if (earlier := parameters.get(name)) is None:
            parameters[name] = value
        elif isinstance(earlier, list):
            earlier.append(value)
        else:
            parameters[name] = [earlier, value]
    return _encode(elements).decode()


_cached_json = lru_cache(256)(_as_json)

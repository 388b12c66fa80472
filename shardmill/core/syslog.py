"""Parses syslog messages: RFC 5424, and the many forms that senders write under the name of RFC 3164."""

import re
from functools import lru_cache
from typing import TypeAlias

from msgspec import json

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

_PRIORITY = r"\ufeff?+(?:<(\d{1,3}+)> ?+|)"
_VALUE = r'[^"\\]*+(?>(?:\\.[^"\\]*+)*)'
_NAME = r'[^ ="\]]++'
_ELEMENTS = rf'(?>(?:\[{_NAME}(?>(?: ++{_NAME}="{_VALUE}")*) *+\])+)'
_NIL_OR_WORD = r"(?:- |([^ ]++) )"
# Some senders, such as Heroku's, leave out the structured data and not just its content.
_match_5424 = re.compile(
    rf"{_PRIORITY}1 (?:- |(\d{{4}}-[^ ]++) ){_NIL_OR_WORD * 3}(?:-|([^ ]++))(?: |\Z)"
    rf"(?:-(?: |\Z)|({_ELEMENTS}) ?+|)\ufeff?+(.*)",
    re.ASCII | re.DOTALL,
).match

_CLOCK = r"\d\d?+:\d\d:\d\d(?:[.,]\d++|)"
# A word after the time is a zone only if a colon follows it, as on Cisco's devices. Otherwise it is the host.
_ZONE = r"(?: (?:[A-Z]{2,4}T|UTC)(?=:)|)"
_BSD_TIME = rf"[A-Z][a-z][a-z] ++\d\d?+ (?:{_CLOCK}(?: (?:19|20)\d\d(?=[ :])|)|\d{{4}} {_CLOCK}){_ZONE}"
_ISO_TIME = rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:Z|[-+]\d\d(?::?\d\d|)|)"
_HOST = r"[\w.:%/@-]++(?<!:)"
_PROGRAM = r"[^ :\[=]++"
# A program's name may have spaces in it only if a process id follows, because any sentence may end in a colon.
_TAG = rf"(?:({_PROGRAM}(?:(?: {_PROGRAM}){{1,3}}(?=\[\d++\]:)|))(?:\[([^\] ]*+)\](?:: ?+| |\Z)|:(?: |\Z))|)"
_match_3164 = re.compile(
    rf"{_PRIORITY}(?:(?:1 |)({_BSD_TIME}|{_ISO_TIME})(?::(?: ++|\Z)| ++(?:({_HOST})(?: : | ++|\Z)|)|\Z)|)"
    rf"{_TAG}\ufeff?+(.*)",
    re.ASCII | re.DOTALL,
).match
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
        data = data and (_cached_json if len(data) < _CACHED_LENGTH else _as_json)(data)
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

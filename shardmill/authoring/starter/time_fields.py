"""Finds the field that holds each event's own time."""

import re
from collections.abc import Mapping, Sequence

from shardmill.authoring.starter.time_formats import FoundTime, choose_format, read_times

_NAMES = (
    *("timestamp", "time", "ts", "datetime", "eventtime", "timelocal", "timeiso", "date", "createdat", "t"),
    *("asctime", "timegenerated", "realtimetimestamp", "starttime", "start"),
)
_PLAUSIBLE = range(946_684_800, 4_102_444_800)
"""The years 2000 to 2099. A field called `time` may well hold a duration."""


def find_time_field(events: Sequence[Mapping[str, str]], written: float) -> FoundTime:
    """Look for a `source.time` that reads every event, because an event without a time would fail.

    Fields are chosen by name. If the columns are only numbered, the first with a date and a time of day is taken.
    """
    are_named = "column_1" not in events[0]
    words = {name: re.sub("[^a-z]", "", name.lower()) for name in events[0]}
    ranked = sorted((_NAMES.index(word), name) for name, word in words.items() if word in _NAMES)
    choices = [[name] for name in ([name for _, name in ranked] if are_named else events[0])]
    if {"date", "time"} <= (by_word := {word: name for name, word in words.items()}).keys():
        choices.append([by_word["date"], by_word["time"]])
    ambiguous = []
    for names in choices:
        values = [" ".join(event.get(name, "") for name in names) for event in events]
        if not all(":" in value or (are_named and re.match(r"\d{9}|\d{8}T", value)) for value in values):
            continue  # A date alone would put every event at midnight.
        found = choose_format({"field": names if len(names) > 1 else names[0]}, values, written)
        if not found.setting:
            ambiguous.append(found)
        elif all((time or 0) in _PLAUSIBLE for time in read_times(values, found.setting.get("format", ""), written)):
            return found
    return ambiguous[0] if ambiguous else FoundTime()

"""Finds the field that holds each event's own time."""

import re
from collections.abc import Mapping, Sequence

from shardmill.formats.timestamps import RecordTime, TimeReader

_NAMES = ("timestamp", "time", "ts", "datetime", "eventtime", "timelocal", "timeiso", "date", "createdat", "t")
_FORMATS = (
    None,
    *(f"{date} {time}" for date in ("%d/%m/%Y", "%m/%d/%Y") for time in ("%H:%M:%S", "%H:%M:%S.%f", "%H:%M")),
)
_PLAUSIBLE = range(946_684_800, 4_102_444_800)
"""The years 2000 to 2099. A field called `time` may well hold a duration."""


def find_time_field(events: Sequence[Mapping[str, str]]) -> dict[str, str] | None:
    """A `source.time` that reads every one of the events in one way only, since an event without a time fails."""
    ranked = (
        (_NAMES.index(word), name) for name in events[0] if (word := re.sub("[^a-z]", "", name.lower())) in _NAMES
    )
    for _, name in sorted(ranked):
        values = [event.get(name, "") for event in events]
        if not all(re.search(r":|^\d{9}", value) for value in values):
            continue  # A date alone would put every event at midnight.
        readings = {}
        for format in _FORMATS:
            times = TimeReader(RecordTime(field=name, format=format), 0).read(values)
            if all(time is not None and time in _PLAUSIBLE for time in times):
                readings[format] = times
        if len(readings) == 1:
            [format] = readings
            return {"field": name} | ({"format": format} if format else {})
    return None

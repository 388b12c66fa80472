"""Takes a stream's labels from an event's fields, and limits how many values each label has."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from shardmill.core.settings import BadSetting
from sinks.protocol import Placement

OVERFLOW = "_other"
"""The label's value for events whose own value is past the limit. The line still has their value."""
_NAME = re.compile(r"(?!__)[A-Za-z_]\w*", re.ASCII)
_NOT_IN_NAME = re.compile(r"_*\W+_*", re.ASCII)
_MAX_LABELS = 15
_MAX_VALUE_BYTES = 2048
"""This and `_MAX_LABELS` are Loki's default limits."""
_IDLE_SECONDS = 3600
"""A value that has not been seen for this long makes room for another, as pod names do."""


def label_fields(labels: list[str | dict[str, str]], static: Mapping[str, str]) -> dict[str, str]:
    """Check the settings, and return each label's field by the label's name."""
    named = (each if isinstance(each, dict) else {_NOT_IN_NAME.sub("_", each).strip("_"): each} for each in labels)
    pairs = [pair for each in named for pair in each.items()]
    names = [name for name, _ in pairs]
    for key, of_key in (("labels", names), ("static_labels", static)):
        if bad := [name for name in of_key if not _NAME.fullmatch(name)]:
            advice = "write {name: field}, with a name of letters, digits and _ that does not begin with a digit or __"
            raise BadSetting(f"'{bad[0]}' cannot name a label; {advice}", key)
    if repeated := [name for name in names if names.count(name) > 1]:
        raise BadSetting(f"two fields give the label '{repeated[0]}'", "labels")
    if not static or not all(static.values()):
        raise BadSetting(
            "Loki needs a label on every stream, so give at least one, and a value for each", "static_labels"
        )
    if len({*names, *static} - {"service_name"}) > _MAX_LABELS:
        raise BadSetting(f"Loki takes at most {_MAX_LABELS} labels", "labels")
    return dict(pairs)


class LabelValues:
    """The values that one process has given to one label."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._last_seen: dict[str, float] = {}

    def admit(self, values: Iterable[str | None], now: float) -> dict[str | None, str | None]:
        """Return what takes the place of the values that cannot be the label's: `OVERFLOW`, or None for no label."""
        seen = self._last_seen = {value: at for value, at in self._last_seen.items() if now - at < _IDLE_SECONDS}
        replaced: dict[str | None, str | None] = {}
        for value in dict.fromkeys(values):
            if not value:
                replaced[value] = None
            elif value in seen or (len(seen) < self._limit and len(value.encode()) <= _MAX_VALUE_BYTES):
                seen[value] = max(now, seen.get(value, now))
            else:
                replaced[value] = OVERFLOW
        return replaced


@lru_cache(1024)
def values_of(placement: Placement, target: str, label: str, limit: int) -> LabelValues:
    """The first three arguments only tell one label from another."""
    return LabelValues(limit)

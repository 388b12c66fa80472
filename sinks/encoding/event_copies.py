"""Copies of events in which one target can replace values, since other targets may hold the same events."""

import sys
from collections import deque
from collections.abc import Sequence
from itertools import compress, count, repeat
from operator import attrgetter, contains, is_not, itemgetter, setitem
from typing import Any

from shardmill.core.events import encode_lines
from sinks.encoding.columns import NULL, Column, decode_events, struct_class, texts


class EventCopies:
    """Structs of one class stay structs. Any other events become dicts."""

    def __init__(self, events: Sequence[Any]) -> None:
        self._attributes: dict[str, str] | None = None
        self.events: list[Any]
        if kind := struct_class(events):
            self._attributes = dict(
                zip(kind.__struct_encode_fields__, map(sys.intern, kind.__struct_fields__), strict=True)
            )
            self.events = list(map(kind.__copy__, events))  # type: ignore[attr-defined]
        else:
            self.events = decode_events(encode_lines(events))

    def read(self, name: str) -> tuple[Sequence[int], Column]:
        """Return the indexes of the events that have a field, and its text in each of them."""
        if self._attributes is None:
            rows = list(compress(count(), map(contains, self.events, repeat(name))))
            return rows, texts(list(map(itemgetter(name), self._at(rows))))
        values = list(map(attrgetter(self._attributes[name]), self.events)) if name in self._attributes else []
        if all(values):
            return range(len(values)), texts(values)
        rows = list(compress(count(), map(is_not, values, repeat(None))))
        return rows, texts([values[row] for row in rows])

    def write(self, name: str, rows: Sequence[int], values: Sequence[object]) -> None:
        """Replace a field in the events that `read` has named. None stands for `null`."""
        if self._attributes is None:
            deque(map(setitem, self._at(rows), repeat(name), values), maxlen=0)
        elif rows:
            stored = values if all(values) else [NULL if value is None else value for value in values]
            deque(map(setattr, self._at(rows), repeat(self._attributes[name]), stored), maxlen=0)

    def _at(self, rows: Sequence[int]) -> list[Any]:
        return self.events if len(rows) == len(self.events) else [self.events[row] for row in rows]

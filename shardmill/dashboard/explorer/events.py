"""A page of events as rows of a table, with the text that the search matched marked."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from markupsafe import Markup

from shardmill.core.messages import printable
from shardmill.dashboard.explorer.clock import Clock
from shardmill.dashboard.explorer.tables import Table
from shardmill.logstore.layout import TIME
from shardmill.query.engine import Result
from shardmill.query.explore.fields import event_fields
from shardmill.query.explore.marks import Marker, Span
from shardmill.query.explore.matches import Position

MAX_PAGE_SIZE = 500
MAX_VALUE_CHARACTERS = 100_000
_PREVIEW_CHARACTERS = 160
_CHARACTERS_BEFORE_MATCH = 40
_SUMMARY_FIELDS = 30
_LEVEL_FIELDS = ("level", "severity", "log.level", "loglevel", "severity_text")
_TONES = {"WARN": "warn", "WARNING": "warn"} | dict.fromkeys(("ERR", "ERROR", "SEVERE", "CRITICAL", "FATAL"), "bad")


class Cell(NamedTuple):
    text: str
    term: str | None
    marks: list[Span]
    left_out: int
    """How many characters of a very long value are not in `text`."""

    def whole(self) -> Markup:
        return Markup().join(self._pieces(0, len(self.text)))

    def preview(self) -> Markup:
        """Return the beginning of the value or, if its first match lies far in, the part around that."""
        first = self.marks[0][0] if self.marks else 0
        start = first - _CHARACTERS_BEFORE_MATCH if first > 3 * _CHARACTERS_BEFORE_MATCH else 0
        end = start + _PREVIEW_CHARACTERS
        return Markup().join(["…" * bool(start), *self._pieces(start, end), "…" * (end < len(self.text))])

    def _pieces(self, start: int, end: int) -> Iterator[str]:
        for first, last in self.marks:
            if first >= end:
                break
            yield _shown(self.text[start:first])
            yield Markup("<mark>{}</mark>").format(_shown(self.text[first : min(last, end)]))
            start = last
        yield _shown(self.text[start:end])


@dataclass(frozen=True)
class EventRow:
    position: Position
    cells: dict[str, Cell]
    stored: bytes

    @property
    def json(self) -> str | None:
        return msgspec.json.format(self.stored).decode() if len(self.stored) <= MAX_VALUE_CHARACTERS else None

    @property
    def summary(self) -> list[tuple[str, Cell]]:
        """The cells with a match come first, because the row shows only its first lines."""
        return sorted(self.cells.items(), key=lambda item: not item[1].marks)[:_SUMMARY_FIELDS]

    @property
    def tone(self) -> str:
        level = next((self.cells[name].text for name in _LEVEL_FIELDS if name in self.cells), "")
        return _TONES.get(level.upper(), "")


def event_rows(events: Mapping[Position, bytes], marker: Marker, *, are_stored: bool = True) -> list[EventRow]:
    """Events that SPL has made get no terms, because the search statement sees only the stored values."""

    def cells(event: bytes) -> Iterator[tuple[str, Cell]]:
        for name, (whole, term) in event_fields(event).items():
            if name != TIME:
                text = whole[:MAX_VALUE_CHARACTERS]
                yield name, Cell(text, term if are_stored else None, marker.spans(name, text), len(whole) - len(text))

    return [EventRow(position, dict(cells(event)), event) for position, event in events.items()]


def events_of_result(result: Result) -> dict[Position, bytes]:
    """Return the events that SPL has made, or none if they lack a time or are too many to show as rows that open."""
    if not result.events or TIME not in result.columns or len(result.events) > MAX_PAGE_SIZE:
        return {}
    times = [str(row[result.columns.index(TIME)]) for row in result.rows]
    if not all(re.fullmatch("-?[0-9]{1,18}", time) for time in times):
        return {}
    return {Position(int(times[index]), index): event for index, event in enumerate(result.events)}


def event_table(rows: Sequence[EventRow], columns: Sequence[str], clock: Clock) -> Table:
    """Without chosen columns, the table has every field of these events."""
    names = columns or list(dict.fromkeys(name for row in rows for name in row.cells))
    values = [
        [clock.text(row.position.time), *(row.cells[name].text if name in row.cells else None for name in names)]
        for row in rows
    ]
    return Table([f"Time ({clock.name})", *names], values)


def _shown(text: str) -> str:
    return printable(text.replace("\r\n", "\n"))

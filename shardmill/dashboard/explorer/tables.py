"""The table of a query's result. The page carries its CSV, so that a download cannot differ from what is shown."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from shardmill.dashboard.explorer.clock import Clock
from shardmill.logstore.layout import TIME
from shardmill.query.engine import Result
from shardmill.query.explore.buckets import DAY, MONTH
from shardmill.query.explore.matches import Histogram
from shardmill.query.output import write_csv

_MAX_CELLS = 20_000
_MAX_CHARACTERS = 4 << 20
_LEAST_TIME = 1e9
"""September 2001. Smaller numbers are too often counts."""


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: Sequence[Sequence[Any]]

    def csv(self) -> str:
        out = io.StringIO()
        write_csv(Result(self.columns, list(self.rows), cut=False), out)
        return out.getvalue()

    def first(self, rows: int) -> "Table":
        return Table(self.columns, self.rows[:rows])

    def fitting_page(self) -> "Table":
        """Return as many of the first rows as a browser shows without delay."""
        most, room = max(1, _MAX_CELLS // max(1, len(self.columns))), _MAX_CHARACTERS
        for index, row in enumerate(self.rows[:most]):
            if (room := room - len(repr(row))) < 0:
                return self.first(max(1, index))
        return self.first(most)


def with_times(table: Table, events: Histogram | None, clock: Clock) -> Table:
    """Write the columns of Unix seconds as times, and name the zone in their headings.

    SQL has only numbers for them. A column counts if all its values lie about the time of the events that the query
    read, which tells a bucket of `__time__` from a sum of bytes of the same magnitude.
    """
    start, end = (max(_LEAST_TIME, events.edges[0] - MONTH), events.edges[-1] + DAY) if events else (0, 0)

    def holds_times(index: int, name: str) -> bool:
        values = [row[index] for row in table.rows if row[index] is not None]
        are_numbers = bool(values) and all(type(value) in (int, float) for value in values)
        return are_numbers and (name == TIME or all(start <= value < end for value in values))

    times = {index for index, name in enumerate(table.columns) if holds_times(index, name)}
    return Table(
        [f"{name} ({clock.name})" if index in times else name for index, name in enumerate(table.columns)],
        [
            [clock.text(value) if index in times and value is not None else value for index, value in enumerate(row)]
            for row in table.rows
        ],
    )

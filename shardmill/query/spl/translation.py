"""A translated pipeline: its SQL, and how the rows of that become the result."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from shardmill.core.events import decode_event
from shardmill.query.rows import Scan
from shardmill.query.spl.output import Output
from shardmill.query.spl.relation import order_by
from shardmill.query.values import plain_rows


class Translation(NamedTuple):
    body: str
    """A SELECT of the result's rows in any order, with more columns than are needed."""
    order: list[str]
    """The terms of ORDER BY."""
    scan: Scan
    columns: list[str]
    """The columns that `records` needs."""
    event_columns: list[str]
    """The columns from which the scan rebuilds a row's event. There are none after `stats`."""
    group_columns: dict[str, str]
    """After `stats`, the column of each field that a row begins with."""
    output: Output
    names: list[str]
    """The result's fields, as far as the query lists them."""
    most: int | None
    """The default limit on rows, if it applies. The SQL gives one more, to show whether any were left out."""

    @property
    def sql(self) -> str:
        return f"SELECT {', '.join(self.columns)} FROM ({self.body}) {order_by(self.order)}"

    def records(self, found: list[Sequence[Any]], types: Sequence[str]) -> list[dict[str, Any]]:
        """Return the fields of each row. Those of a stored event that no instruction has set are undecoded JSON."""
        rows = [dict(zip(self.columns, row, strict=True)) for row in plain_rows(found, types)]
        first: Iterable[dict[str, Any]]
        if self.event_columns and rows:
            lines = self.scan.to_json([[row[name] for name in self.event_columns] for row in rows])
            first = map(decode_event, lines.rstrip(b"\n").split(b"\n"))
        else:
            columns = self.group_columns.items()
            first = ({name: row[column] for name, column in columns if row[column] is not None} for row in rows)
        return list(map(self.output.apply, first, rows))

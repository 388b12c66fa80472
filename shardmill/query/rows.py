"""The interface through which the engine reads rows, and helpers for writing DuckDB's SQL."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol


class Range(NamedTuple):
    """A time range in Unix seconds, which excludes its end."""

    start: float = -math.inf
    end: float = math.inf


class Field(NamedTuple):
    text: str
    """SQL for its value as text, NULL where an event lacks it."""
    kind: str
    """`text`, `long` or `double`."""


@dataclass(frozen=True)
class Scan:
    """Rows, described in DuckDB's SQL."""

    relation: str
    """The SQL that follows FROM."""
    time: str
    """SQL for an event's time in Unix seconds."""
    fields: Mapping[str, Field]
    event_columns: Sequence[str]
    """The columns that are needed to rebuild whole events."""
    to_json: Callable[[Sequence[Sequence[Any]]], bytes]
    """Turns rows of `event_columns` into JSON Lines."""
    rest: str | None = None
    """SQL for a JSON object of further fields, whose names are not known before the rows are read."""
    files: Sequence[str] = ()
    """The only files that the query may open."""
    file_order: str = "0"
    """SQL for a value that sorts a row's file among the others, in the order in which they were written."""


class Rows(Protocol):
    def scan(self, ranges: Sequence[Range]) -> Scan:
        """Describe rows that include all events of these ranges. The engine filters out any others."""


@dataclass(frozen=True)
class JobRows:
    """The rows of one of a job's targets, with what else a query on them may read."""

    rows: Rows
    name: str = ""
    """The target's name, which SQL may use in place of `log`."""
    others: Mapping[str, Callable[[], Rows]] = field(default_factory=dict)
    """The job's other targets. The function raises `InvalidInput` for one that cannot be queried."""
    ip_databases: Sequence[Path] = ()

    def scan(self, ranges: Sequence[Range]) -> Scan:
        return self.rows.scan(ranges)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def pointer(*keys: str) -> str:
    """SQL for the JSON Pointer that follows these keys."""
    return literal(pointer_text(*keys))


def pointer_text(*keys: str) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)


def joined_lines(rows: Sequence[Sequence[str]]) -> bytes:
    return "\n".join(row[0] for row in rows).encode()


class _NoRows:
    def scan(self, ranges: Sequence[Range]) -> Scan:
        empty_table = "(SELECT 0::BIGINT AS seconds, '' AS line WHERE false)"
        return Scan(empty_table, time="seconds", fields={}, event_columns=["line"], to_json=joined_lines)


NO_ROWS: Rows = _NoRows()
"""The rows of a target that has not been written to yet."""

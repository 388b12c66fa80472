"""The fields of one event, and the most frequent values of one field among a search's matches."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from shardmill.logstore.layout import LONG
from shardmill.query.errors import OverLimit
from shardmill.query.explore.selection import select_matches
from shardmill.query.explore.terms import MAX_VALUE_LENGTH, equals, exists
from shardmill.query.rows import Range, Rows
from shardmill.query.search import Search

SAMPLE_EVENTS = 500_000
_TOP_VALUES = 10
_MAX_DEPTH = 5
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Value(NamedTuple):
    text: str
    term: str | None
    """The search term that finds this value, if there is one."""


@dataclass(frozen=True)
class TopValues:
    values: list[tuple[Value, int]]
    events: int
    """How many events were counted, with or without the field."""
    present: int
    distinct: int
    is_sample: bool


def event_fields(event: bytes) -> dict[str, Value]:
    """Return an event's values. The members of an object get the dotted names under which a search finds them."""
    return dict(_members(_decode_object(event), "", 0))


def _members(members: dict[str, msgspec.Raw], prefix: str, depth: int) -> Iterator[tuple[str, Value]]:
    for key, raw in members.items():
        name, written = prefix + key, str(raw, "utf-8")
        inner = _decode_object(raw) if written[0] == "{" and depth < _MAX_DEPTH else {}
        # An object stays whole if a dotted name would be ambiguous.
        if inner and not any("." in each or f"{key}.{each}" in members for each in inner):
            yield from _members(inner, f"{name}.", depth + 1)
        elif written[0] == '"':
            text = msgspec.json.decode(raw)
            yield name, Value(text, equals(name, text))
        elif written == "null":
            yield name, Value(written, (term := exists(name)) and f"not {term}")
        else:  # DuckDB may spell an array or object differently, so a term for it could miss.
            yield name, Value(written, None if written[0] in "[{" else equals(name, written, is_number=True))


def top_values(search: Search, rows: Rows, span: Range, zone: str, field: str) -> TopValues:
    """Count all matches, or only some if the field has more distinct values than fit into memory."""
    with suppress(OverLimit):
        return _count_values(search, rows, span, zone, field, None)
    return _count_values(search, rows, span, zone, field, SAMPLE_EVENTS)


def _count_values(search: Search, rows: Rows, span: Range, zone: str, name: str, limit: int | None) -> TopValues:
    with select_matches(search, rows, span, zone, [name]) as selection:
        field = selection.catalog.field(name)
        values = (
            f"SELECT {field.text if field else 'NULL::VARCHAR'} AS value {selection.clauses} LIMIT {limit or 'ALL'}"
        )
        selection.database.execute(f"CREATE TABLE counts AS SELECT value, count(*) AS n FROM ({values}) GROUP BY value")
        [(events, present, distinct)] = selection.database.execute(
            "SELECT sum(n), sum(n) FILTER (value IS NOT NULL), count(value) FROM counts"
        ).fetchall()
        found = selection.database.execute(f"""
            SELECT left(value, {MAX_VALUE_LENGTH + 1}), n FROM counts WHERE value IS NOT NULL
            ORDER BY n DESC, value LIMIT {_TOP_VALUES}
        """).fetchall()
    is_number = bool(field and field.kind == LONG)
    counted = [(Value(text, equals(name, text, is_number=is_number)), n) for text, n in found]
    return TopValues(counted, events or 0, present or 0, distinct, events == limit)

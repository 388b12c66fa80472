"""Turns delivered events into columns, for the targets that store columns."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, compress, count, groupby, repeat
from operator import is_not, itemgetter
from typing import Any, TypeGuard

import msgspec

from shardmill.core.events import decode_event, encode_lines, is_string
from shardmill.core.json_paths import needs_no_escape

Values = dict[str, list[Any]]
"""For each field, in the order in which they first appear, its value in each event. None means that it is absent."""

COLLECTED_BYTES = 1 << 20
"""This many bytes of events are collected before they are turned into columns, as each column has a fixed cost."""
MOST_ROWS = 2048
_MOST_SLICES = 64
_ROWS_PER_CLASS = 32
_SAMPLED_EVERY = 16
_decode_events = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode_lines


def row_groups(events: Sequence[object]) -> Iterator[Sequence[object]]:
    """Split events into groups of equal size, small enough for the cells of all their columns to fit in memory."""
    groups = -(-len(events) // MOST_ROWS)
    return (events[len(events) * index // groups : len(events) * (index + 1) // groups] for index in range(groups))


def json_size(events: Sequence[object]) -> int:
    """About the length of the events as JSON Lines."""
    sample = events[::_SAMPLED_EVERY] if len(events) > 4 * _SAMPLED_EVERY else events
    return len(encode_lines(sample)) * len(events) // max(1, len(sample))


def estimate_size(events: Sequence[object]) -> int:
    """About how much memory one slice's events hold, to be counted towards `COLLECTED_BYTES`.

    An undecoded value keeps its whole slice in memory, so even a single event counts for a share.
    """
    return max(json_size(events), COLLECTED_BYTES // _MOST_SLICES)


def is_plain_struct(kind: type) -> TypeGuard[type[msgspec.Struct]]:
    """Whether the JSON of a class's instances has exactly those of their attributes that are not None."""
    if not issubclass(kind, msgspec.Struct):
        return False
    config, defaults = kind.__struct_config__, (None,) * len(kind.__struct_fields__)
    return config.tag is None and config.omit_defaults and kind.__struct_defaults__ == defaults


class EventColumns:
    """Takes the values straight from structs and from dicts with the same keys. Other events go through JSON.

    The columns are the same in either case, except that a value may be given as its undecoded JSON.
    """

    def __init__(self, most_fields: int) -> None:
        self._most_fields = most_fields
        self._kinds: dict[str, type] = {}
        """The fields seen in JSON so far: `str` for those that have always been strings, and else `Raw`."""

    def values(self, events: Sequence[Any]) -> Values | None:
        """Return None if the events have too many fields, or one whose name needs an escape in JSON."""
        found = _of_structs(events) or _of_dicts(events) or self._of_json(encode_lines(events))
        first_rows = {name: _first_row(column) for name, column in found.items()}
        firsts = [events[row] for row in sorted(set(first_rows.values()) - {len(events)})]
        names = dict.fromkeys(chain.from_iterable(map(decode_event, map(msgspec.json.encode, firsts))))
        if not names or len(names) > self._most_fields or not all(map(needs_no_escape, names)):
            return None
        return {name: found[name] for name in names}

    def _of_json(self, lines: bytes) -> Values:
        with suppress(msgspec.DecodeError):
            return _of_structs(_decoder(tuple(self._kinds.items())).decode_lines(lines))
        events = _decode_events(lines)
        names = dict.fromkeys(chain.from_iterable(events))
        if len(names) > self._most_fields or not all(map(needs_no_escape, names)):
            return {}
        found = {name: list(map(dict.get, events, repeat(name))) for name in names}
        if len(self._kinds.keys() | names) > self._most_fields:
            self._kinds.clear()
        for name, column in found.items():
            stays_string = self._kinds.get(name, str) is str and all(map(is_string, filter(None, column)))
            self._kinds[name] = str if stays_string else msgspec.Raw
        return found


def _of_structs(events: Sequence[Any]) -> Values:
    found: Values = {}
    rows = 0
    for runs, (kind, run) in enumerate(groupby(events, type)):
        if runs > len(events) // _ROWS_PER_CLASS or not is_plain_struct(kind):
            return {}
        structs = list(run)
        for name, column in _transposed(kind.__struct_encode_fields__, map(msgspec.structs.astuple, structs)).items():
            if rows:
                earlier = found.setdefault(name, [])
                earlier += [None] * (rows - len(earlier)) + column
            else:
                found[name] = column
        rows += len(structs)
    for column in found.values():
        column += [None] * (rows - len(column))
    return found


def _of_dicts(events: Sequence[Any]) -> Values:
    if set(map(type, events)) == {dict} and set(map(len, events)) == {len(events[0])} and len(events[0]) > 1:
        with suppress(KeyError):
            found = _transposed(list(events[0]), map(itemgetter(*events[0]), events))
            return {} if any(None in column for column in found.values()) else found  # In a dict, None is `null`.
    return {}


def _transposed(names: Sequence[str], rows: Iterable[tuple[Any, ...]]) -> Values:
    cells: list[Any] = []
    deque(map(cells.extend, rows), maxlen=0)
    return {name: cells[index :: len(names)] for index, name in enumerate(names)}


def _first_row(column: list[Any]) -> int:
    if column[0] is None and column.count(None) == len(column):
        return len(column)
    return next(compress(count(), map(is_not, column, repeat(None))))


@lru_cache(64)
def _decoder(kinds: tuple[tuple[str, type], ...]) -> msgspec.json.Decoder[Any]:
    fields = [(f"f{index}", kind, msgspec.field(default=None, name=name)) for index, (name, kind) in enumerate(kinds)]
    struct = msgspec.defstruct("Fields", fields, forbid_unknown_fields=True, omit_defaults=True, gc=False)
    return msgspec.json.Decoder(struct)

"""Turns JSON Lines into columns of text. Fields without a column of their own go into `EXTRA`, as a JSON object."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

from msgspec import DecodeError, Raw, Struct, defstruct, field, json, structs

from shardmill.core.event_columns import is_plain_struct
from shardmill.core.events import decode_event, encode_lines, is_string

EXTRA = "__extra__"
NULL = Raw(b"null")
_MAX_CELLS = 1 << 18
"""The most cells (rows times columns) that are held in memory at a time."""
_CELLS_PER_FIELD = 3
"""Placing one field costs about as much as reading this many cells of a column."""

Column = list[str | None]

decode_events = json.Decoder(dict[str, Raw]).decode_lines
_decode_strings = json.Decoder(list[str | None]).decode
_decode_string = json.Decoder(str).decode
_encode = json.Encoder().encode


def texts(values: Sequence[object]) -> Column:
    """Return JSON values as text: a string unquoted, `null` as None, and any other value as it was written."""
    with suppress(DecodeError):
        return _decode_strings(_encode(values))
    lines = encode_lines(values).decode()
    written: list[Any] = lines.split("\n")[:-1]
    if "null" not in lines and '"' not in lines:
        return written
    return [None if text == "null" else _string(text) if text[0] == '"' else text for text in written]


def field_texts(events: Sequence[Any], names: Sequence[str]) -> list[Column]:
    """Return one column of text for each of `names`."""
    if kind := struct_class(events):
        attributes = dict(zip(kind.__struct_encode_fields__, kind.__struct_fields__, strict=True))
        return [
            texts(list(map(attrgetter(attributes[name]), events))) if name in attributes else [None] * len(events)
            for name in names
        ]
    return read_fields(encode_lines(events), names)


def read_fields(lines: bytes, names: Sequence[str]) -> list[Column]:
    """Return one column of text for each of `names`."""
    distinct = tuple(dict.fromkeys(names))
    if (columns := read_known(lines, distinct, None)) is None:
        events = decode_events(lines)
        columns = [texts(take(events, name)) for name in distinct]
    return [columns[distinct.index(name)] for name in names]


def struct_class(events: Sequence[object]) -> type[Struct] | None:
    """The class of all the events, if they have one whose attributes are their fields."""
    kinds = set(map(type, events))
    return kind if len(kinds) == 1 and is_plain_struct(kind := kinds.pop()) else None


def take(events: Sequence[dict[str, Raw]], name: str) -> list[Raw]:
    """Remove a field from every event, and return its values."""
    return list(map(dict.pop, events, repeat(name), repeat(NULL)))


def read_known(lines: bytes, names: tuple[str, ...], others: tuple[str, ...] | None = ()) -> list[Column] | None:
    """Return the columns `names`. This decodes into structs, which is much faster than dictionaries.

    Return None if an event has a field that is in neither `names` nor `others`, or if a name is not valid in a struct.
    With `others=None`, events may have any other fields.
    """
    try:
        first = decode_event(lines[: lines.index(b"\n")])
    except DecodeError:
        return None
    likely_strings = tuple(name for name in names if name in first and is_string(first[name]))
    for strings in dict.fromkeys((likely_strings, ())):
        with suppress(ValueError, DecodeError):
            events = _decoder(names, strings, others).decode_lines(lines)
            columns = (list(map(attrgetter(f"f{index}"), events)) for index in range(len(names)))
            return [column if name in strings else texts(column) for name, column in zip(names, columns, strict=True)]
    return None


def read_strings(lines: bytes, names: tuple[str, ...], absent: str) -> Iterator[tuple[str, ...]] | None:
    """Return rows, which is cheaper than columns, or None if a field is not among `names` or is not a string."""
    with suppress(ValueError, DecodeError):
        return map(structs.astuple, _string_decoder(names, absent).decode_lines(lines))
    return None


def tabulate(chunks: Iterable[bytes], names: Sequence[str]) -> Iterator[list[Column]]:
    """Yield the columns `names` for one group of rows after another. If `EXTRA` is among them, it must be last."""
    named = tuple(name for name in names if name != EXTRA)
    for lines in chain.from_iterable(_split_rows(chunk, len(names)) for chunk in chunks):
        is_sparse = len(named) > _CELLS_PER_FIELD * len(decode_event(lines[: lines.index(b"\n")]))
        if is_sparse or not (named and (columns := read_known(lines, named))):
            columns = _field_by_field(decode_events(lines), named)
        else:
            columns.append([None] * len(columns[0]))
        yield columns[: len(names)]


def _field_by_field(events: Sequence[dict[str, Raw]], names: Sequence[str]) -> list[Column]:
    """Return the columns `names` and `EXTRA`. This takes a step for each field, and none for an empty cell."""
    columns: dict[str, Column] = {name: [None] * len(events) for name in names}
    extra: Column = [None] * len(events)
    all_texts = iter(texts(list(chain.from_iterable(map(dict.values, events)))))
    for row, event in enumerate(events):
        others = {}
        for name, text in zip(event, all_texts, strict=False):
            if column := columns.get(name):
                column[row] = text
            else:
                others[name] = event[name]
        if others:
            extra[row] = _encode(others).decode()
    return [*columns.values(), extra]


def _split_rows(lines: bytes, width: int) -> Iterator[bytes]:
    """Split JSON Lines into groups of at most `_MAX_CELLS` cells. Short events in a wide table have many empty ones."""
    if lines.count(b"\n") <= (step := rows_at_a_time(width)):
        yield lines
        return
    each = lines[:-1].split(b"\n")
    for start in range(0, len(each), step):
        yield b"\n".join([*each[start : start + step], b""])


def rows_at_a_time(width: int) -> int:
    return max(1, _MAX_CELLS // width)


@lru_cache(64)
def _decoder(names: tuple[str, ...], strings: tuple[str, ...], others: tuple[str, ...] | None) -> json.Decoder[Any]:
    members: list[tuple[str, Any, Any]] = [
        (
            f"f{index}",
            str | None if name in strings else Raw,
            field(default=None if name in strings else NULL, name=name),
        )
        for index, name in enumerate((*names, *(others or ())))
    ]
    return json.Decoder(defstruct("Fields", members, gc=False, forbid_unknown_fields=others is not None))


@lru_cache(64)
def _string_decoder(names: tuple[str, ...], absent: str) -> json.Decoder[Any]:
    members = [(f"f{index}", str, field(default=absent, name=name)) for index, name in enumerate(names)]
    return json.Decoder(defstruct("Strings", members, gc=False, forbid_unknown_fields=True))


def _string(written: str) -> str:
    try:
        return _decode_string(written) if "\\" in written else written[1:-1]
    except DecodeError:  # Half a surrogate pair cannot be encoded as UTF-8, so such a string keeps its JSON escapes.
        return written

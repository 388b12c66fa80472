"""Turns events of any shape into Arrow tables of the store's layout."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, compress, repeat
from operator import is_not
from typing import Any, NamedTuple

import msgspec

from shardmill.core.event_columns import MOST_ROWS, EventColumns, row_groups
from shardmill.core.events import encode_lines, text_of
from shardmill.core.record_time import RecordTime, TimeReader
from shardmill.logstore.arrow import pa, pc
from shardmill.logstore.layout import DOUBLE, EXTRA, JSON, LONG, ORIGINAL_TIME, TEXT, TIME

_decode_events = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode_lines
_encode = msgspec.json.Encoder().encode
_AT_LINE_ENDS = pc.SplitPatternOptions(b"\n")
_TRUE = pa.scalar(True)
_DIGITS_AS_ZEROS = bytes.maketrans(b"-123456789", b"0" * 10)
_FIRST_SECOND = -62135596800
_MAX_CELLS = 1 << 19
"""The most cells (rows times columns) that are held in memory at a time."""

AssignColumns = Callable[[Collection[str], Callable[[], Mapping[str, float]]], Collection[str]]
"""Returns the names that have columns, after adding columns for new names if there is room. It gets the names, and a
function that gives the share of events that has each.
"""


class TableWithKinds(NamedTuple):
    table: pa.Table
    kinds: dict[str, str]


class _Column(NamedTuple):
    text: pa.Array
    kind: str
    is_json: pa.Array | None = None


class TableBuilder:
    def __init__(self, assign_columns: AssignColumns, clock: float) -> None:
        self._assign_columns, self._clock = assign_columns, int(clock)
        self._clock_scalar = pa.scalar(self._clock, pa.int64())
        self._columns = EventColumns(_MAX_CELLS // MOST_ROWS)
        self._times = TimeReader(RecordTime(field=TIME), clock)

    def build(self, events: Sequence[Any]) -> Iterable[TableWithKinds]:
        for group in row_groups(events):
            if table := self._from_values(group):
                yield table
            else:
                yield from self._from_json(_decode_events(encode_lines(group)))

    def _from_values(self, events: Sequence[Any]) -> TableWithKinds | None:
        """The fast path. Return None if a field has no column, or a time is not whole seconds."""
        if not (values := self._columns.values(events)):
            return None
        with_columns = self._assign_columns(values, dict)
        if not all(name in with_columns or name == TIME for name in values):
            return None
        try:
            columns = {name: text_column(each) for name, each in values.items()}
        except TypeError:  # A struct's field is UNSET.
            return None
        time = columns.pop(TIME, None)
        seconds = pa.repeat(self._clock_scalar, len(events)) if time is None else self._whole_seconds(time)
        return None if seconds is None else _table(seconds, columns)

    def _whole_seconds(self, time: _Column) -> pa.Array | None:
        try:
            seconds = time.text.cast(pa.int64())
        except pa.ArrowInvalid:
            return None
        span = pc.min_max(seconds).as_py()
        if span["min"] is None or not 0 <= span["min"] <= span["max"] < 10**11:
            return None
        if _present(time) != len(seconds) - seconds.null_count:
            return None
        # The text would not survive as a number, like 007 or 0x10.
        if time.kind != LONG and not seconds.cast(pa.string()).equals(time.text):
            return None
        return seconds.fill_null(self._clock_scalar) if seconds.null_count else seconds

    def _from_json(self, events: list[dict[str, msgspec.Raw]]) -> Iterable[TableWithKinds]:
        times = self._times.read([text_of(event.get(TIME, "")) for event in events])
        seconds = list(map(self._take_time, events, times))
        counts = Counter(chain.from_iterable(events))
        with_columns = self._assign_columns(
            counts, lambda: {name: count / len(events) for name, count in counts.items()}
        )
        names = [name for name in counts if name in with_columns]
        step = _MAX_CELLS // (len(names) + 1)
        for start in range(0, len(events), step):
            group = events[start : start + step]
            columns = {name: text_column(each) for name, each in _by_name(group, names).items()}
            if len(names) < len(counts):
                extras = ({name: value for name, value in event.items() if name not in with_columns} for event in group)
                columns[EXTRA] = _Column(
                    pa.array([_encode(each) if each else None for each in extras], pa.string()), TEXT
                )
            yield _table(pa.array(seconds[start : start + step], pa.int64()), columns)

    def _take_time(self, event: dict[str, msgspec.Raw], seconds: int | None) -> int:
        """Remove `__time__`, which was read as `seconds`, and return the time to store.

        If that changes its text, keep the original in another field.
        """
        if (written := event.pop(TIME, None)) is None:
            return self._clock
        text = text_of(written)
        if text.isascii() and text.isdigit() and len(text) <= 11:  # Even eight digits are seconds here, and not a date.
            seconds = int(text)
        if seconds is None or not _FIRST_SECOND <= seconds < 10**11:
            seconds = self._clock
        if text != str(seconds):
            name = ORIGINAL_TIME
            while name in event:
                name += "_"
            event[name] = written
        return seconds


def _by_name(events: Sequence[dict[str, Any]], names: Iterable[str]) -> dict[str, list[Any]]:
    return {name: list(map(dict.get, events, repeat(name))) for name in names}


def _present(column: _Column) -> int:
    if column.is_json is None or not column.text.null_count:
        return int(len(column.text) - column.text.null_count)
    return int(pc.or_(column.is_json, column.text.is_valid()).true_count)


def text_column(values: list[Any]) -> _Column:
    """Convert one field's values to a column of text, and mark those that are JSON. None stands for an absent field."""
    with suppress(pa.ArrowTypeError):
        return _Column(pa.array(values, pa.string()), TEXT)
    is_present = bytes(map(is_not, values, repeat(None)))
    if all(is_present):
        return _dense_column(values)
    text, kind, is_json = _dense_column(list(compress(values, is_present)))
    mask = pa.Array.from_buffers(pa.uint8(), len(values), [None, pa.py_buffer(is_present)]).cast(pa.bool_())
    if is_json is not None:
        is_json = pc.replace_with_mask(mask, mask, is_json) if is_json.false_count else mask
    return _Column(pc.replace_with_mask(pa.nulls(len(values), pa.string()), mask, text), kind, is_json)


def _dense_column(values: list[Any]) -> _Column:
    lines = encode_lines(values)
    written = pc.call_function("split_pattern", [pa.array([lines[:-1]], pa.binary())], _AT_LINE_ENDS).values
    text, strings = written, 0
    if b'"' in lines and (strings := (is_string := pc.starts_with(written, b'"')).true_count):
        inside = pc.binary_slice(written, 1, -1)
        text = inside if strings == len(values) else pc.if_else(is_string, inside, written)
        if b"\\" in lines:
            escaped = pc.and_(is_string, pc.match_substring(written, b"\\"))
            decoded = msgspec.json.decode(b"[%b]" % b",".join(written.filter(escaped).to_pylist()))
            text = pc.replace_with_mask(text, escaped, pa.array(decoded, pa.binary()))
    text = text.view(pa.string())
    if strings == len(values):
        return _Column(text, TEXT)
    if b"l" in lines and b"null\n" in lines:
        text = pc.if_else(pc.equal(written, b"null"), pa.scalar(None, pa.string()), text)
        lines = lines.replace(b"null\n", b"")
    is_json = pc.invert(is_string) if strings else pa.repeat(_TRUE, len(values))
    return _Column(text, TEXT if b'"' in lines else _kind_of_json(lines), is_json)


def _kind_of_json(lines: bytes) -> str:
    shape = lines.translate(_DIGITS_AS_ZEROS)
    others = shape.translate(None, b"0\n")
    if not others:  # Longer integers stay text, since a double would round them.
        return TEXT if b"0" * 19 in shape else LONG
    return TEXT if others.translate(None, b".eE+") else DOUBLE


def _table(seconds: pa.Array, columns: Mapping[str, _Column]) -> TableWithKinds:
    arrays = {TIME: seconds} | {name: column.text for name, column in columns.items()}
    kinds = {name: column.kind for name, column in columns.items()}
    marked = {name: column.is_json for name, column in columns.items() if column.is_json is not None}
    if marked:
        always = "".join(f",{name}" for name, mask in marked.items() if not mask.false_count)
        sometimes = [pc.if_else(mask, f",{name}", "") for name, mask in marked.items() if mask.false_count]
        kinds[JSON] = TEXT
        if sometimes:
            arrays[JSON] = pc.binary_join_element_wise(always, *sometimes, ",", "")
        else:
            arrays[JSON] = pa.repeat(pa.scalar(f"{always},", pa.string()), len(seconds))
    return TableWithKinds(pa.table(arrays), kinds)

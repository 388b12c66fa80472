"""Works out which samples events give: their series, times and values. It goes a column at a time."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, compress, repeat
from operator import attrgetter, floordiv, is_not
from typing import Annotated, Any, NamedTuple

import msgspec

from shardmill.core.messages import excerpt
from sinks.event_times import NANOSECONDS, TIME, event_time
from sinks.spool import Chunk

Series = tuple[tuple[str, str], ...]
"""Labels, with the metric's name among them, sorted by name as the protocol requires."""
Events = list[dict[str, Any]]

NAME, REVISION = "__name__", "__revision__"
FIRST_REVISION = 1
_VALUE = "__value__"
_NOT_IN_LABEL = re.compile(r"^(?=\d)|\W", re.ASCII)
_NOT_IN_METRIC = re.compile(r"^(?=\d)|[^\w:]", re.ASCII)
_NUMBERS = {int, float}
_FUTURE_SECONDS = 600
"""Prometheus 3 refuses a sample that is further ahead. Prometheus 2 stores it, and then refuses all current samples as
too old.
"""


class _Point(msgspec.Struct, gc=False):
    """An event that `e_to_metric` has made."""

    name: str = msgspec.field(name=NAME)
    value: float = msgspec.field(name=_VALUE)
    nanoseconds: Annotated[int, msgspec.Meta(ge=0)] = msgspec.field(name="__time_nano__")
    labels: str = msgspec.field(name="__labels__", default="")


_decode_points = msgspec.json.Decoder(_Point, strict=False).decode_lines
_decode_events = msgspec.json.Decoder(dict[str, Any], float_hook=float).decode_lines


class Columns(NamedTuple):
    """Samples, as parallel lists."""

    series: list[int]
    """Indexes into `SeriesTable.series`."""
    milliseconds: list[int]
    values: list[float]
    ordinals: list[int]


@lru_cache(4096)
def label_name(field: str) -> str:
    """Names that begin with two underscores are reserved."""
    name = _NOT_IN_LABEL.sub("_", field)
    return label_name(name.strip("_") or "_") if name.startswith("__") else name


@lru_cache(4096)
def metric_name(text: str) -> str:
    return _NOT_IN_METRIC.sub("_", text)


@dataclass(frozen=True)
class Naming:
    values: Mapping[str, str]
    """The field for each metric's name. If it is empty, every number is a sample."""
    labels: Mapping[str, str] | None
    """The field for each label's name. If it is None, every other field is a label."""
    static_labels: Mapping[str, str]
    prefix: str
    revisions: str


class SeriesTable:
    """Numbers the series of one batch."""

    def __init__(self, naming: Naming, clock: float) -> None:
        self._naming, self._clock = naming, clock
        self._numbers: dict[Series, int] = {}
        self.revisions: dict[int, float] = {}
        """For each row of a rollup, by its ordinal."""

    @property
    def series(self) -> list[Series]:
        return list(self._numbers)

    def samples(self, chunk: Chunk) -> list[Columns]:
        """Raise ValueError if an event gives no valid sample, or if the events are not all of one kind."""
        lines = b"".join(chunk.lines)
        try:
            points = _decode_points(lines)
        except msgspec.ValidationError as error:
            events = _decode_events(lines)
            if any(NAME in event and _VALUE in event for event in events):
                raise ValueError(f"it is not a valid metric point: {error}") from None
            return self._rows(events, chunk.ordinals)
        series = _each_once(self._point_series, list(map(attrgetter("name", "labels"), points)))
        times = self._checked(list(map(floordiv, map(attrgetter("nanoseconds"), points), repeat(1_000_000))))
        return [Columns(series, times, list(map(attrgetter("value"), points)), chunk.ordinals)]

    def _point_series(self, key: tuple[str, str]) -> int:
        pairs = (pair.partition("#$#") for pair in key[1].split("|") if pair)
        return self._number(key[0], [(label_name(name), value) for name, _, value in pairs])

    def _rows(self, events: Events, ordinals: list[int]) -> list[Columns]:
        written = zip(ordinals, _column(events, REVISION), strict=True)
        revisions = {ordinal: float(each) for ordinal, each in written if each is not None}
        if self._naming.revisions == "skip":
            is_first = [revisions.get(ordinal, 0) <= FIRST_REVISION for ordinal in ordinals]
            events, ordinals = list(compress(events, is_first)), list(compress(ordinals, is_first))
        found = list(self._columns(events, ordinals)) if events else []
        self.revisions |= revisions
        return found

    def _columns(self, events: Events, ordinals: list[int]) -> Iterator[Columns]:
        written = zip(_texts(_column(events, TIME)), _texts(_column(events, NANOSECONDS)), strict=True)
        times = self._checked(_each_once(self._time, list(written)))
        values, labels = self._fields(events)
        label_names = [name for name, _ in labels]
        texts = [_texts(_column(events, field)) for _, field in labels]
        keys = list(zip(*texts, strict=True)) if labels else [()] * len(events)
        for name, field in values.items():
            column = _column(events, field)
            has_value = list(map(is_not, column, repeat(None)))

            def series(key: tuple[str, ...], name: str = name) -> int:
                return self._number(name, zip(label_names, key, strict=True))

            yield Columns(
                _each_once(series, list(compress(keys, has_value))),
                list(compress(times, has_value)),
                _numbers(field, list(compress(column, has_value))),
                list(compress(ordinals, has_value)),
            )

    def _fields(self, events: Events) -> tuple[Mapping[str, str], list[tuple[str, str]]]:
        """Return the fields that give values and those that give labels, with the names that they get."""
        naming = self._naming
        fields = [name for name in dict.fromkeys(chain.from_iterable(events)) if not name[:2] == name[-2:] == "__"]
        candidates = [field for field in fields if field not in (naming.labels or {}).values()]
        values = naming.values or _distinct(
            (metric_name(field), field) for field in candidates if _holds_numbers(_column(events, field))
        )
        # A null is a number that could not be computed, such as the average of no rows.
        if any(None not in each.values() for each in filter(set(values.values()).isdisjoint, events)):
            if naming.values:
                raise ValueError("it has none of the fields in 'values'")
            raise ValueError("it has no number; name the fields that hold one in 'values', or use e_to_metric")
        others = [(label_name(field), field) for field in fields if field not in values.values()]
        labels = others if naming.labels is None else list(naming.labels.items())
        return values, labels + [("revision", REVISION)] * (naming.revisions == "label")

    def _number(self, metric: str, labels: Iterable[tuple[str, str]]) -> int:
        """A label with an empty value is the same as none, and the protocol forbids sending it."""
        own = _distinct(label for label in labels if label[1])
        merged = {**self._naming.static_labels, **own, NAME: metric_name(self._naming.prefix + metric)}
        if not metric or "" in merged:
            raise ValueError("a metric or label has no name")
        series = tuple(sorted(label for label in merged.items() if label[1]))
        return self._numbers.setdefault(series, len(self._numbers))

    def _checked(self, times: list[int]) -> list[int]:
        if max(times) > (self._clock + _FUTURE_SECONDS) * 1000:
            raise ValueError(f"its time is more than {_FUTURE_SECONDS // 60} minutes in the future")
        return times

    def _time(self, written: tuple[str, str]) -> int:
        seconds, nanoseconds = event_time(*written) or (int(self._clock), None)
        return seconds * 1000 + (nanoseconds or 0) // 1_000_000


def _column(events: Events, field: str) -> list[Any]:
    return list(map(dict.get, events, repeat(field)))


def _each_once(function: Callable[[Any], int], keys: Sequence[Hashable]) -> list[int]:
    return list(map({key: function(key) for key in dict.fromkeys(keys)}.__getitem__, keys))


def _holds_numbers(column: list[Any]) -> bool:
    kinds = set(map(type, column)) - {type(None)}
    if kinds & _NUMBERS and kinds - _NUMBERS:
        raise ValueError("a field is a number in only some of them")
    return bool(kinds & _NUMBERS)


def _distinct(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"two of its fields get the name {excerpt(name)}")
        found[name] = value
    return found


def _texts(column: list[Any]) -> list[str]:
    if set(map(type, column)) <= {str}:
        return column
    encode = msgspec.json.encode
    return [each if type(each) is str else "" if each is None else encode(each).decode() for each in column]


def _numbers(field: str, column: list[Any]) -> list[float]:
    try:
        return list(map(float, column))
    except (ValueError, OverflowError, TypeError):
        raise ValueError(f"the field '{field}' is not a number: {excerpt(_texts(column[:1])[0])}") from None

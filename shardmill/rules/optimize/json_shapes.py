"""Decoding JSON Lines into structs, which rules can change in place and which encode much faster than dicts.

A struct has one order of keys. For a slice, that is the keys of its first line, then those of other lines in sorted
order, then those that only the script writes. So the order of each record's fields depends on its slice alone. The keys
and types that are remembered from earlier slices save a second pass over the lines, and change no byte of the output.
"""

import sys
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from operator import attrgetter
from typing import Any, Protocol

import msgspec
from msgspec.structs import replace

from shardmill.core.events import Event, decode_event, is_string
from shardmill.core.json_paths import needs_no_escape
from shardmill.core.object_lines import ObjectLines
from shardmill.rules.codegen.loop import Input, InputField
from shardmill.rules.ir import plan
from shardmill.rules.optimize.learning import Backoff

_MAX_KEYS = 64
_CACHED_SHAPES = 256

_Absent = msgspec.UnsetType
"""No JSON value decodes as this, so the generated code need not test for a key that only the script writes."""
_FORMS: dict[type, Any] = {str: "text", msgspec.Raw: "raw", _Absent: "absent"}
Shape = tuple[tuple[str, type], ...]
"""Each key, and what its value is decoded as: `str`, `Raw`, `_Absent`, or any other type for a `NestedField`."""


class _HasKind(Protocol):
    @property
    def kind(self) -> type | None: ...


class NestedField:
    """A field whose JSON the script takes apart, so that it may be decoded in one pass with its record.

    Code that needs the field as it was written must then decode the line again. If that happens often, or if the
    lines do not fit the type, the field is left undecoded for a while.
    """

    def __init__(self, name: str, reader: _HasKind) -> None:
        self._name, self._reader = name, reader
        self.backoff = Backoff(400, tolerated=0.1)
        self._latest = (b"", msgspec.Raw())

    def kind(self, records: int) -> type | None:
        """Return what to decode the field as in the next slice, if anything."""
        return self._reader.kind if self.backoff.allows(records) else None

    def reread(self, line: bytes) -> msgspec.Raw:
        """Generated code may ask several times for one record."""
        if line is not self._latest[0]:
            self.backoff.misses += 1
            self._latest = (line, decode_event(line)[self._name])
        return self._latest[1]


class Structs(msgspec.Struct):
    """Records of one shape. The first key is the attribute `f0`, and so on. None means that a key is missing."""

    shape: Shape
    records: list[Any]
    lines: Sequence[bytes] = ()
    """The records' lines, if a nested field has been decoded. Whoever removes a record must remove its line too."""
    nested: Mapping[str, NestedField] = msgspec.field(default_factory=dict)

    def column(self, name: str) -> list[Any]:
        """Each record's value as text or undecoded JSON."""
        attribute = self._attribute(name)
        values = list(map(attrgetter(attribute), self.records)) if attribute else [None] * len(self.records)
        if name not in self.nested:
            return values
        reread = self.nested[name].reread
        return [None if value is None else reread(line) for value, line in zip(values, self.lines, strict=True)]

    def set_column(self, name: str, values: Sequence[str], *, overwrite: bool) -> None:
        """`name` must have been among the `added` of `Shapes.decode`."""
        if not overwrite and (present := self.column(name)).count(None) < len(present):
            values = [new if old is None else old for old, new in zip(present, values, strict=True)]
        deque(map(setattr, self.records, repeat(sys.intern(self._attribute(name))), values), maxlen=0)

    def as_events(self) -> list[Event]:
        names = [name for name, _ in self.shape]
        rows = map(msgspec.structs.astuple, self.records)
        events = [{name: value for name, value in zip(names, row, strict=True) if value is not None} for row in rows]
        nested = {name for name, kind in self.shape if kind not in _FORMS}
        for event, line in zip(events, self.lines, strict=False):
            event.update((name, raw) for name, raw in decode_event(line).items() if name in nested)
        return events

    def _attribute(self, name: str) -> str:
        return next((f"f{index}" for index, (key, _) in enumerate(self.shape) if key == name), "")


class Shapes:
    """Finds the shape of each slice of one script's input, and decodes it."""

    def __init__(self, nodes: Iterable[plan.Node], nested: Mapping[str, NestedField]) -> None:
        self._read, self._written = _names_used(nodes)
        self._nested = nested
        self.input_for = lru_cache(_CACHED_SHAPES)(self._describe)
        """Describes records of a shape to the generator."""
        self._seen: frozenset[str] = frozenset()
        """Keys of earlier slices."""
        self._kinds: dict[str, type] = {}
        """For each of those keys: `str` if it has been a string on every line, and else `Raw`."""

    def decode(self, data: bytes, added: frozenset[str], may_nest: bool) -> Structs | list[Event]:
        """Raise what msgspec raises for a bad line. `added` are the fields that the caller will set."""
        lines = ObjectLines(data)
        first = decode_event(lines.first)
        # A string with escapes may be spelled differently after it is decoded, so earlier slices must not decide that.
        has_no_escapes = b"\\" not in data
        kinds = self._kinds if has_no_escapes else {}
        wanted = [(name, each) for name, each in self._nested.items() if may_nest and name not in added]
        nested = {
            name: kind for name, each in wanted if (kind := each.kind(lines.count)) and _is_container(first, name)
        }
        with suppress(msgspec.DecodeError, RecursionError):
            if nested and (found := self._as_structs(first, self._seen | added, kinds | nested, lines)):
                return replace(found, lines=lines.split(), nested={name: self._nested[name] for name in nested})
        if found := self._as_structs(first, self._seen | added, kinds, lines):
            for name in nested:
                self._nested[name].backoff.give_up()
            return found
        events: list[Any] = list(map(decode_event, lines.split()))
        if max(map(len, events)) > _MAX_KEYS or len(needed := added.union(*events)) > _MAX_KEYS:
            return events
        kinds = {name: str if self._stays_string(name, events) else msgspec.Raw for name in needed if has_no_escapes}
        for others in (needed | self._seen, needed):
            if found := self._as_structs(first, others, kinds, lines):
                self._kinds = {name: kind for name, kind in (self._kinds | kinds).items() if name in others}
                self._seen = others
                return found
        return events

    def _describe(self, shape: Shape) -> Input:
        fields = (
            InputField(name, _FORMS[kind])
            if kind in _FORMS
            else InputField(name, "decoded", kind, self._nested[name].reread)
            for name, kind in shape
        )
        return Input("structs", tuple(fields))

    def _stays_string(self, name: str, events: Sequence[Mapping[str, msgspec.Raw]]) -> bool:
        values = (event[name] for event in events if name in event)
        return self._kinds.get(name, str) is str and all(map(is_string, values))

    def _as_structs(
        self, first: Mapping[str, msgspec.Raw], others: frozenset[str], kinds: dict[str, type], lines: ObjectLines
    ) -> Structs | None:
        if len(first) > _MAX_KEYS:
            return None
        names = dict.fromkeys([*first, *sorted(others), *self._written])
        if len(names) > _MAX_KEYS or not all(map(needs_no_escape, names)):
            return None
        shape = tuple((name, self._kind(name, first.get(name), others, kinds)) for name in names)
        try:
            return Structs(shape, lines.decode(_decoder(shape)))
        except msgspec.ValidationError:
            return None

    def _kind(self, name: str, raw: msgspec.Raw | None, others: frozenset[str], kinds: dict[str, type]) -> type:
        if name in kinds:
            return kinds[name]
        if raw is None:
            return msgspec.Raw if name in others else _Absent
        # A string costs less than a raw value, unless it has escapes to decode and encode again.
        return str if is_string(raw) and (name in self._read or b"\\" not in bytes(raw)) else msgspec.Raw


def _names_used(nodes: Iterable[plan.Node]) -> tuple[Collection[str], Sequence[str]]:
    """Return the constant names of the fields that a plan reads, and in order those that it writes."""
    read: set[str] = set()
    written: list[str | None] = []
    for node in nodes:
        match node:
            case plan.Read(name) | plan.RawField(name):
                read.add(name)
            case plan.Capture(source=name, names=names):
                read.add(name)
                written += names
            case plan.Unpack(names=names):
                written += names
            case plan.Set(pairs=pairs):
                written += (name.value for name, _ in pairs if isinstance(name, plan.Constant))
            case plan.Move(new_name=new_name):
                written.append(new_name)
            case plan.Output(extra=plan.Constant(list(pairs))):
                written += (name for name, _ in pairs)
    return read, [name for name in dict.fromkeys(written) if name is not None]


def _is_container(event: Mapping[str, msgspec.Raw], name: str) -> bool:
    return name in event and memoryview(event[name])[0] in b"{["


@lru_cache(_CACHED_SHAPES)
def _decoder(shape: Shape) -> msgspec.json.Decoder[Any]:
    """A float inside a nested field stays undecoded, since it is mostly needed as the text that it was written as."""
    fields = [(f"f{index}", kind, None) for index, (_, kind) in enumerate(shape)]
    keys = {f"f{index}": name for index, (name, _) in enumerate(shape)}
    struct = msgspec.defstruct("Record", fields, rename=keys, forbid_unknown_fields=True, omit_defaults=True, gc=False)
    return msgspec.json.Decoder(struct, float_hook=msgspec.Raw)

"""Decoding JSON Lines into structs, which rules change in place and which are then encoded as they stand.

A slice's struct has the keys of its first line, then in sorted order those that the script writes and those seen on
other lines. Keys remembered from earlier slices save a second pass; being absent, they leave no trace in the output.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache

import msgspec

from shardmill.events import decode_event, is_string
from shardmill.rules.codegen.fields import fits_struct

_MAX_KEYS = 64

Absent = msgspec.UnsetType
"""No JSON value decodes as this, so the generated code need not test for a key that only the script writes."""
Shape = tuple[tuple[str, type], ...]
"""Each key, and what its value is decoded as: `str`, `Raw` or `Absent`."""


class Shapes:
    def __init__(self, read: Collection[str], written: Collection[str]) -> None:
        self._read, self._written = read, frozenset(written)
        self._others: frozenset[str] = frozenset()

    def decode(self, lines: Sequence[bytes]) -> tuple[Shape | None, Sequence[object]]:
        """Return a shape and its structs, or else None and dicts. Raise what msgspec raises for a bad line."""
        first = decode_event(lines[0])
        if found := self._as_structs(first, self._others, lines):
            return found
        events = list(map(decode_event, lines))
        needed = frozenset[str]().union(*events)
        remembered = self._others | first.keys()
        if not needed <= remembered or len(remembered | self._written) > _MAX_KEYS:
            for others in (needed | self._others, needed):
                if found := self._as_structs(first, others, lines):
                    self._others = others
                    return found
        return None, events

    def _as_structs(
        self, first: Mapping[str, msgspec.Raw], others: frozenset[str], lines: Sequence[bytes]
    ) -> tuple[Shape, list[object]] | None:
        names = [*first, *sorted((others | self._written) - first.keys())]
        if len(names) > _MAX_KEYS or not fits_struct(names):
            return None
        # A string costs less than a raw value, unless it has escapes to decode and encode again.
        strings = {
            name for name, raw in first.items() if is_string(raw) and (name in self._read or b"\\" not in bytes(raw))
        }
        present = others | first.keys()
        shape = tuple((name, str if name in strings else msgspec.Raw if name in present else Absent) for name in names)
        try:
            return shape, list(map(_decoder(shape), lines))
        except msgspec.ValidationError:
            return None


@lru_cache(maxsize=128)
def _decoder(shape: Shape) -> Callable[[bytes], object]:
    fields = [(f"f{index}", kind, None) for index, (_, kind) in enumerate(shape)]
    keys = {f"f{index}": name for index, (name, _) in enumerate(shape)}
    struct = msgspec.defstruct("Record", fields, rename=keys, forbid_unknown_fields=True, omit_defaults=True, gc=False)
    return msgspec.json.Decoder(struct).decode

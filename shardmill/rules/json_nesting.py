"""Decoding a field's JSON together with its record, where the script only takes it apart.

Whatever needs such a field as it was written gets it by decoding the line again. If that is frequent, or if the lines
do not fit, the field is left raw for a while.
"""

from collections.abc import Iterable

from msgspec import Raw

from shardmill.events import decode_event
from shardmill.rules import plan

_TOLERATED_REREADS = 0.1
_SLICES_OF_REST = 64


class Nesting:
    def __init__(self, field: str, source: plan.Typed) -> None:
        self.field, self.source = field, source
        self._records = self._rereads = self._slices_to_wait = 0

    def kind(self, records: int) -> type | None:
        """What to decode the field as in the next slice, if anything."""
        if self._rereads > self._records * _TOLERATED_REREADS:
            self.rest()
        self._records, self._rereads = records, 0
        self._slices_to_wait -= 1
        return None if self._slices_to_wait > 0 else self.source.kind

    def rest(self) -> None:
        self._slices_to_wait = _SLICES_OF_REST

    def reread(self, line: bytes) -> Raw:
        self._rereads += 1
        return decode_event(line)[self.field]


def nestings_of(nodes: Iterable[plan.Node]) -> dict[str, Nesting]:
    found: dict[str, Nesting] = {}
    for node in nodes:
        match node:
            case plan.Nested(name, source):
                found.setdefault(name, Nesting(name, source))
            case plan.Extract(subject=plan.Read(name), learner=plan.Typed() as layout):
                found.setdefault(name, Nesting(name, layout))
    return found

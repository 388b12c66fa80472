"""The records of a slice between decoding and the rules, in whichever form they were decoded."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import compress, repeat
from typing import Any, NamedTuple, cast

import msgspec

from shardmill.core.dead_letters import Stage
from shardmill.core.events import Event, encode_lines, parse_event, text_of
from shardmill.formats.lines import BadRecord, Decoded, JsonLines, Text
from shardmill.rules import Context, Outcome, Program
from shardmill.rules.optimize.json_shapes import Structs
from shardmill.rules.runtime.outcome import Failure
from sinks.encoding.columns import Column, read_known, texts

StrictDecoder = Callable[[bytes], Decoded | Structs | None]
"""Decodes faster than a format does, but returns None unless every record is in the usual form."""


class Failed(NamedTuple):
    place: int
    stage: Stage
    reason: str
    line: int | None = None


class Records(msgspec.Struct):
    """The records of a slice that are still to be run, and those that have already failed."""

    decoded: Decoded | Structs
    count: int
    """How many records were decoded."""
    places: Sequence[int]
    """For each remaining record, its index among those."""
    undecodable: list[BadRecord]
    failed: list[Failed] = msgspec.field(default_factory=list)

    @classmethod
    def of(cls, decoded: Decoded | Structs, undecodable: Sequence[BadRecord] = ()) -> "Records":
        if isinstance(decoded, dict):
            count = len(next(iter(decoded.values())))
        else:
            count = len(decoded.records if isinstance(decoded, Structs) else decoded)
        return cls(decoded, count, range(count), list(undecodable))

    @classmethod
    def decode(cls, form: Text, data: bytes, strictly: StrictDecoder = lambda data: None) -> "Records":
        """Bad records are taken out of the data, so that the others are decoded as fast as in a slice without any."""

        def decode(good: bytes) -> Decoded | Structs:
            return form.decode(good) if (decoded := strictly(good)) is None else decoded

        with suppress(ValueError):
            # JSON Lines with a blank or repairable line would decode too, but only as dicts.
            if (decoded := strictly(data) if isinstance(form, JsonLines) else decode(data)) is not None:
                return cls.of(decoded)
        with suppress(ValueError):
            good, bad = form.sift(data)
            return cls.of(decode(good), bad)
        good, bad = form.sift_thoroughly(data)
        return cls.of(decode(good), bad)

    def locate(self, form: Text, data: bytes) -> tuple[list[int], list[bytes]]:
        """The offset and the bytes of each decoded record, by its place."""
        offsets, records = form.locate(data, self.count + len(self.undecodable))
        for bad in reversed(self.undecodable):
            index = bisect_left(offsets, bad.offset)
            del offsets[index], records[index]
        return offsets, records

    def fail_in_rules(self, failures: Iterable[Failure]) -> None:
        self.failed += [Failed(self.places[each.index], "rules", each.reason, each.line) for each in failures]

    def keep(self, wanted: Sequence[object]) -> None:
        if all(wanted):
            return
        self.places = list(compress(self.places, wanted))
        if isinstance(self.decoded, dict):
            self.decoded = {name: list(compress(column, wanted)) for name, column in self.decoded.items()}
        elif isinstance(self.decoded, Structs):
            self.decoded.records = list(compress(self.decoded.records, wanted))
            self.decoded.lines = list(compress(self.decoded.lines, wanted))
        else:
            self.decoded = list(compress(self.decoded, wanted))

    def column(self, name: str) -> Sequence[str]:
        """Each record's text for a field, where `a.b` may reach into JSON."""
        if isinstance(self.decoded, dict):
            return self.decoded.get(name) or [""] * len(self.places)
        column, (outer, _, inner) = self._values(name), name.partition(".")
        if inner and None in column:
            nested = _members(self._values(outer), inner)
            column = [inside if own is None else own for own, inside in zip(column, nested, strict=True)]
        found = column if set(map(type, column)) == {str} else texts(column)
        return cast(list[str], found) if all(found) else [text or "" for text in found]

    def _values(self, name: str) -> list[Any]:
        if isinstance(self.decoded, Structs):
            return self.decoded.column(name)
        return list(map(dict.get, cast(list[Event], self.decoded), repeat(name)))

    def joined(self, names: Sequence[str]) -> Sequence[str]:
        """The texts of several fields, with a space between them."""
        columns = list(map(self.column, names))
        return columns[0] if len(columns) == 1 else [" ".join(texts).strip() for texts in zip(*columns, strict=True)]

    def set_column(self, name: str, values: Sequence[str], *, overwrite: bool) -> None:
        if isinstance(self.decoded, dict):
            if overwrite or name not in self.decoded:
                self.decoded[name] = values
        elif isinstance(self.decoded, Structs):
            self.decoded.set_column(name, values, overwrite=overwrite)
        else:
            for event, value in zip(self.decoded, values, strict=True):
                if overwrite or name not in event:
                    event[name] = value

    def run(self, program: Program, context: Context) -> Outcome:
        if isinstance(self.decoded, dict):
            return program.run_columns(self.decoded, context)
        if isinstance(self.decoded, Structs):
            return program.run_structs(self.decoded, context)
        return program.run_events(self.decoded, context)


def _members(documents: list[Any], name: str) -> Column:
    """The text of a member of each document. `a.b` may reach further in, and a document may be a string of JSON."""
    if documents and "." not in name and (columns := read_known(encode_lines(documents), (name,), None)):
        return columns[0]
    return [_inner_text(text or "", name) for text in texts(documents)]


def _inner_text(document: str, name: str) -> str:
    try:
        event = parse_event(document)
    except ValueError:
        return ""
    outer, _, inner = name.partition(".")
    if name in event:
        return text_of(event[name])
    return _inner_text(text_of(event[outer]), inner) if outer in event else ""

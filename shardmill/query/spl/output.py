"""Giving the rows of a result their fields, by applying the pipeline's effects to each.

Fields that no instruction touches keep their JSON types this way, and extractors can make fields of any name. Every
expression and regular expression is still computed by DuckDB, whose time and memory are limited.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from shardmill.core.events import text_of
from shardmill.query.spl import extractors
from shardmill.query.spl.fields import Fields
from shardmill.query.spl.relation import Column
from shardmill.rules.runtime.values import move_fields
from shardmill.rules.spl import effects
from shardmill.rules.spl.effects import Effect, Extraction
from shardmill.rules.spl.stages import TIME_FIELDS

Row = Mapping[str, Any]
"""The values that DuckDB has computed for a row, by the names of their columns."""
Step = Callable[[dict[str, Any], Row], None]
_Pairs = Iterable[tuple[str | None, object]]


class Output:
    def __init__(self, fields: Fields, keeps_types: bool) -> None:
        """Without `keeps_types`, a computed value becomes text, as in the events that rules deliver."""
        self._fields, self._keeps_types = fields, keeps_types
        self.columns: dict[str, None] = {}
        """The columns that the steps read."""
        self._steps = [*filter(None, (self._step(place, effect) for place, effect in enumerate(fields.effects)))]

    def apply(self, event: dict[str, Any], row: Row) -> dict[str, Any]:
        for step in self._steps:
            step(event, row)
        return event

    def _fetched(self, name: str) -> str:
        self.columns[name] = None
        return name

    def _step(self, place: int, effect: Effect) -> Step | None:
        match effect:
            case effects.Assignment(values):
                return self._setting({name: self._fields.value(*value, place) for name, value in values.items()})
            case effects.Expanding(_, out):
                return self._setting({out: self._fields.pieces[place]})
            case effects.Removal(picks):
                return lambda event, row: move_fields(event, picks, None)
            case effects.Renaming(old, new, overwrites):
                return lambda event, row: _store(event, [(new, event.pop(old, None))], overwrites)
            case effects.Packing(_, _, pack):
                return lambda event, row: pack(event)
            case Extraction(_, overwrites):
                find = self._finder(place, effect)
                return lambda event, row: _store(event, find(event, row), overwrites)
        return None

    def _setting(self, values: Mapping[str, Column]) -> Step:
        columns = {
            name: self._fetched(column.name if self._keeps_types else self._fields.text(column))
            for name, column in values.items()
        }

        def assign(event: dict[str, Any], row: Row) -> None:
            for name, column in columns.items():
                if row[column] is not None:
                    event[name] = row[column]
                elif name not in TIME_FIELDS:
                    event.pop(name, None)

        return assign

    def _finder(self, place: int, effect: Extraction) -> Callable[[dict[str, Any], Row], _Pairs]:
        relation, source = self._fields.relation, effect.source
        match effect.syntax:
            case effects.Groups(pattern):
                text, names = self._fields.read(source, place).name, effect.names or ()
                groups = [extractors.group(relation, effect, text, pattern, 1 + at) for at in range(len(names))]
                columns = list(map(self._fetched, relation.compute_together(groups)))
                return lambda event, row: zip(names, map(row.__getitem__, columns), strict=True)
            case effects.GroupPairs(pattern):
                text = self._fields.read(source, place).name
                keys, values = map(self._fetched, extractors.group_pairs(relation, text, pattern))
                return lambda event, row: _named_pairs(effect, row[keys] or (), row[values] or ())
        return lambda event, row: effect.extract(text_of(event[source])) if source in event else ()


def _named_pairs(effect: Extraction, keys: Sequence[str | None], values: Sequence[str | None]) -> _Pairs:
    found = {effect.prefix + key: value for key, value in zip(keys, values, strict=True) if key}
    return [(name, value) for name, value in found.items() if effect.may_write(name)]


def _store(event: dict[str, Any], pairs: _Pairs, overwrites: bool) -> None:
    for name, value in pairs:
        if name is not None and value is not None and (overwrites or name not in event):
            event[name] = value


def listed_names(first: Sequence[str] | None, applied: Sequence[Effect]) -> list[str] | None:
    """Return the fields that the query lists for its result, in order, or None if they are left to the events."""
    names = None if first is None else list(first)
    for effect in applied:
        match effect:
            case effects.Removal(_, kept) if kept is not None:
                names = list(kept)
            case _ if names is None:
                pass
            case effects.Removal(picks):
                names = [name for name in names if not picks(name)]
            case effects.Renaming(old, new):
                names = [new if name == old else name for name in names]
            case effects.Assignment(values):
                names += values
            case Extraction():
                names += [name for name in effect.names or () if name is not None]
            case effects.Expanding(_, out):
                names.append(out)
            case effects.Packing(out, removes):
                names = [*(name for name in names if not removes(name)), out]
    return None if names is None else list(dict.fromkeys(names))

"""The two ways to store the pairs of a line that fits a learned layout.

The faster keeps each known key's value in a local variable. Pairs whose keys vary are not even taken apart: the match
writes them as JSON, and refuses a line in which the script could tell. The slower stores all pairs in the event's dict.
"""

import re
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from typing import NamedTuple

import msgspec

from shardmill.core.json_paths import needs_no_escape
from shardmill.core.regex.columns import ColumnFormat, IfSet, NotByColumn, Template
from shardmill.rules.codegen.builder import CodeBuilder, f_string
from shardmill.rules.ir import plan
from shardmill.rules.ir.lowered import Candidate, LayoutFields
from shardmill.rules.ir.plan import CallSite, Expr
from shardmill.rules.ir.syntaxes import PairSyntax, ValueSyntax
from shardmill.rules.optimize.column_functions import by_column
from shardmill.rules.optimize.regex_lowering import groups_of_match
from shardmill.rules.optimize.speculation import is_found

_MAX_COMPARISONS = 2000
"""A match compares each unknown key with the others, and with all the names that the loop uses."""


class Place(NamedTuple):
    """The patterns for the first pair of each line, or the second, and so on."""

    before: str
    known_key: str | None
    any_key: str
    separator: str
    value: ValueSyntax
    json_value: ValueSyntax
    """Admits only values that can be copied into JSON as they are."""


class PairLayout(msgspec.Struct, frozen=True):
    field: str
    syntax: PairSyntax
    skips_empty: bool
    places: tuple[Place, ...]
    required: int
    """A line may end before any of the places after so many."""
    end: str

    def candidate(self, site: CallSite) -> Candidate:
        syntax, parts = self.syntax, plan.Variable()
        names: list[str | None] = []
        values: list[ValueSyntax] = []
        for is_known, places in groupby(self.places, lambda place: place.known_key is not None):
            for place in places if is_known else [next(places)]:
                names.append(f"{syntax.prefix}{place.known_key}{syntax.suffix}" if is_known else None)
                values.append(place.value if is_known else place.json_value)
        members = _Members(self) if None in names else None
        fields = LayoutFields(
            tuple(names),
            optional=False,
            never_empty=tuple(value.never_empty for value in values),
            is_plain=tuple(value.is_plain for value in values),
            full_names=tuple((name, f"{self.field}.{name}") for name in names if name and syntax.keeps_displaced),
            removes_source=syntax.removes_field,
            avoid=members.avoid if members else None,
        )
        return Candidate(is_found(site, parts, members.parts() if members else self._groups(site)), parts, fields)

    def pattern(self, avoided_keys: Collection[str] | None = None) -> re.Pattern[str]:
        """With `avoided_keys`, the unknown keys differ from those and from each other, and their values suit JSON."""
        pattern, avoided = "", list(map(re.escape, sorted(avoided_keys or ())))
        for number, (before, known_key, any_key, separator, value, json_value) in enumerate(self.places):
            key = f"(?P<k{number}>{any_key})" if known_key is None else re.escape(known_key)
            if known_key is None and avoided_keys is not None:
                key, value = f"(?!(?:{'|'.join(avoided)}){separator})" * bool(avoided) + key, json_value
                avoided.append(f"(?P=k{number})")
            pattern += f"{'(?:' * (number >= self.required)}{before}{key}{separator}{value.pattern}"
        return re.compile(rf"{pattern}{'|)' * (len(self.places) - self.required)}{self.end}\Z")

    def _groups(self, site: CallSite) -> Expr:
        pattern = self.pattern()
        numbers = range(1, pattern.groups + 1)
        return groups_of_match(site, plan.Read(self.field), pattern, numbers, "match", unset_as_empty=True)

    def stored_in_dict(self, site: CallSite) -> Expr:
        """Plan to store the pairs if the line fits and each has a new name. The value tells whether that was so."""
        builder, syntax = CodeBuilder(), self.syntax
        constant, groups, members, optional = builder.constant, [], [], []
        for number, place in enumerate(self.places):
            key, value = builder.fresh(), builder.fresh()
            if place.known_key is None:
                groups += [key, value]
                pieces = [constant(syntax.prefix), key, constant(syntax.suffix)]
                name = f_string(pieces) if syntax.prefix or syntax.suffix else key
            else:
                groups.append(value)
                name = constant(f"{syntax.prefix}{place.known_key}{syntax.suffix}")
            if number < self.required:
                members.append(f"{name}: {value}")
            else:
                optional.append(f"if {key}: values[{name}] = {value}; count += 1")
        removed = {self.field} if syntax.removes_field else None
        clashes = f"not values.keys().isdisjoint(event) and values.keys() & event != {constant(removed)}"
        with builder.block("def store(event, groups):"):
            builder.add("if groups is None: return False")
            builder.add(f"{', '.join(groups)}, = groups")
            builder.add(f"values, count = {{{', '.join(members)}}}, {len(members)}")
            builder.lines += optional
            builder.add(f"if len(values) < count or ({clashes}): return False")
            if removed:
                builder.add(f"del event[{constant(self.field)}]")
            if self.skips_empty:
                builder.add(f"if not {constant(all)}(values.values()): values = {constant(_unless_empty)}(values)")
            builder.add("event.update(values)")
            builder.add("return True")
        return plan.Apply(site, builder.load("store"), [plan.Given("event"), self._groups(site)])


def _unless_empty(values: dict[str, str]) -> dict[str, str]:
    return {name: text for name, text in values.items() if text}


class _Members:
    """Matches a layout for one loop, and gives each run of pairs with unknown keys as members of a JSON object."""

    def __init__(self, layout: PairLayout) -> None:
        self._layout = layout
        self._names: Collection[str] = ()

    def avoid(self, names: Collection[str]) -> None:
        """The generator adds to `names` until the loop is complete, so they are not read before it runs."""
        self._names = names

    def parts(self) -> Expr:
        return by_column(plan.Bind(plan.Variable(), plan.Read(self._layout.field)), plan.NONE, self._match)

    def _match(self, texts: Sequence[str]) -> Sequence[object]:
        if self._format is None:
            raise NotByColumn
        return self._format(texts)

    @cached_property
    def _format(self) -> ColumnFormat | None:
        layout, prefix, suffix = self._layout, self._layout.syntax.prefix, self._layout.syntax.suffix
        unknown = sum(place.known_key is None for place in layout.places)
        if unknown * (unknown + len(self._names)) > _MAX_COMPARISONS or not needs_no_escape(prefix + suffix):
            return None
        names = (name for name in self._names if name.startswith(prefix) and name[len(prefix) :].endswith(suffix))
        pattern = layout.pattern({name.removeprefix(prefix).removesuffix(suffix) for name in names})
        templates: list[Template] = []
        group, is_in_run = 1, False
        for number, place in enumerate(layout.places):
            if place.known_key is None:
                member: Template = (f',"{prefix}', group, f'{suffix}":"', group + 1, '"')
                member = member if number < layout.required else (IfSet(group, member),)
                templates.append((*(templates.pop() if is_in_run else ()), *member))
            else:
                templates.append((group,))
            is_in_run = place.known_key is None
            group += 1 + is_in_run
        return _column_format(pattern, tuple(templates))


_column_format = lru_cache(16)(ColumnFormat)

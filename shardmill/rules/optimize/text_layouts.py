"""Reading key=value lines with one regex match each, by learning how a log lays them out.

A layout is the extraction's `PairSyntax`, narrowed to what the sampled lines have in each place. So it admits only
lines in which the extraction would find exactly its groups. Lines with a usual number of pairs keep their fields in
local variables. The others are stored in a dict, by a layout whose head of pairs may be followed by a tail of more.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from shardmill.core.events import Event
from shardmill.core.json_paths import needs_no_escape
from shardmill.rules.codegen.builder import CodeBuilder, f_string
from shardmill.rules.ir import lowered, plan
from shardmill.rules.ir.lowered import LayoutFields
from shardmill.rules.ir.syntaxes import PairSyntax, ValueSyntax
from shardmill.rules.optimize.speculation import LayoutLearner, TextLayout

_LONGEST_SAMPLE = 4096
_REMEMBERED_LINES = 256
_MAX_PAIRS = 60
_USUAL_SHARE = 0.3
"""A number of pairs gets a layout of its own if a larger share of the lines has it."""
_SAMPLES_TO_TRUST_A_KEY = 4
"""A key is written into a pattern once so many lines have had it in one place. Until then a group captures it."""

_Store = Callable[[Event, str | None], str | None]
"""Stores the pairs of a text and returns None, if the text fits and each pair has a new name. Else returns the text."""


class _Pair(NamedTuple):
    before: str
    key: str
    separator: str
    value: str
    """With its quotes."""


class _Line(NamedTuple):
    pairs: list[_Pair]
    end: str


class PairLayouts(LayoutLearner[TextLayout]):
    """Its first layout is the one for any number of pairs, and the others are for the usual numbers."""

    break_even = 0.85
    ignored_share, ignored_count = 0.1, _SAMPLES_TO_TRUST_A_KEY

    def __init__(self, field: str, mode: str, syntax: PairSyntax) -> None:
        super().__init__(field)
        self._syntax, self._skips_empty = syntax, mode.endswith("auto")

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._lines: deque[_Line] = deque(maxlen=_REMEMBERED_LINES)

    def apply(self, node: plan.Extract, decision: tuple[TextLayout, ...] | None) -> plan.Step:
        if decision is None:
            return node
        site, text = node.call.site, node.subject
        assert text and isinstance(node.mode, plan.Constant)
        if decision:
            text = plan.Apply(site, self._compile_store(decision[0]), [plan.Given("event"), text])
        step = replace(node, subject=plan.Apply(site, self._observe, [text]))
        candidates = [layout.candidate(site) for layout in decision[1:]]
        return lowered.Speculate(site, self.field, node.mode.value, candidates, step, step)

    def _learn(self, samples: Sequence[str]) -> tuple[TextLayout, ...]:
        self._lines += filter(None, map(self._parse, samples))
        if not self._lines:
            return ()
        lengths = sorted(len(line.pairs) for line in self._lines)
        head = lengths[int(len(lengths) * self.ignored_share)]
        usual = [length for length, count in Counter(lengths).most_common() if count > len(lengths) * _USUAL_SHARE]
        return self._layout(head, lengths[-1]), *(self._layout(length, length) for length in usual)

    def _layout(self, fewest: int, most: int) -> TextLayout:
        """Return the layout of the lines with so many pairs. Its fields are those of the pairs that all have."""
        lines = [line for line in self._lines if fewest <= len(line.pairs) <= most]
        pattern, fields = self._head([line.pairs[:fewest] for line in lines])
        if most > fewest:
            pair, _ = self._pair([pair for line in lines for pair in line.pairs[fewest:]], self._syntax.between)
            optional = most - fewest + 1  # The samples seldom include the longest line.
            pattern += f"(?:{pair}" * optional + "|)" * optional
        end = _narrowest({line.end for line in lines}, self._syntax.end)
        return TextLayout(self.field, re.compile(rf"{pattern}{end}\Z"), fields)

    def _parse(self, text: str) -> _Line | None:
        syntax, at = self._syntax, 0
        pairs: list[_Pair] = []
        rest = f"({syntax.key[-1]})({syntax.separator})({syntax.values[-1].pattern})"
        first, later = (re.compile(f"({before[-1]}){rest}") for before in (syntax.start, syntax.between))
        while len(text) <= _LONGEST_SAMPLE and (found := (later if pairs else first).match(text, at)):
            pairs.append(_Pair(*found.group(1, 2, 3, 4)))
            at = found.end()
        is_simple = 0 < len(pairs) <= _MAX_PAIRS and re.fullmatch(syntax.end[-1], text[at:])
        return _Line(pairs, text[at:]) if is_simple else None

    def _pair(self, pairs: Sequence[_Pair], before: Sequence[str], key: str = "") -> tuple[str, ValueSyntax]:
        """Return a pattern for some pairs, and its part for their values. Without a `key`, a group captures that."""
        syntax = self._syntax
        befores, keys, separators, values = map(set, zip(*pairs, strict=True))
        value = syntax.values[_first_to_match(values, [each.pattern for each in syntax.values])]
        key = re.escape(key) or f"({syntax.key[_first_to_match(keys, syntax.key)]})"
        return f"{_narrowest(befores, before)}{key}{_narrowest(separators, [syntax.separator])}{value.pattern}", value

    def _head(self, lines: Sequence[Sequence[_Pair]]) -> tuple[str, LayoutFields]:
        syntax, pattern, is_plain = self._syntax, "", needs_no_escape(self._syntax.prefix + self._syntax.suffix)
        names: list[str | int | None] = []
        never_empty: list[bool] = []
        for pairs in zip(*lines, strict=True):
            key = pairs[0].key
            name = f"{syntax.prefix}{key}{syntax.suffix}"
            is_known = len(pairs) >= _SAMPLES_TO_TRUST_A_KEY and name not in names and all(p.key == key for p in pairs)
            part, value = self._pair(pairs, syntax.between if names else syntax.start, key if is_known else "")
            pattern += part
            names += [name] if is_known else [None, len(names)]
            never_empty += [value.never_empty] if is_known else [True, value.never_empty]
            is_plain &= value.is_plain
        kept = [name for name in names if isinstance(name, str) and syntax.keeps_displaced]
        return pattern, LayoutFields(
            tuple(names),
            optional=False,
            never_empty=tuple(never_empty),
            is_plain=is_plain,
            full_names=tuple((name, f"{self.field}.{name}") for name in kept),
            removes_source=syntax.removes_field,
            affixes=(syntax.prefix, syntax.suffix),
        )

    def _compile_store(self, layout: TextLayout) -> _Store:
        """The groups after those of the head are the keys and values of the tail."""
        builder, syntax, pattern, head = CodeBuilder(), self._syntax, layout.pattern, layout.fields.names
        constant, groups = builder.constant, [builder.fresh() for _ in range(pattern.groups)]

        def name_in(group: str) -> str:
            pieces = [constant(syntax.prefix), group, constant(syntax.suffix)]
            return f_string(pieces) if syntax.prefix or syntax.suffix else group

        members = [
            f"{name_in(groups[name]) if isinstance(name, int) else constant(name)}: {group}"
            for name, group in zip(head, groups, strict=False)
            if name is not None
        ]
        with builder.block("def store(event, text):"):
            builder.add(f"if text is None or (found := {constant(pattern.match)}(text)) is None: return text")
            builder.add(f"{', '.join(groups)}, = found.groups()")
            builder.add(f"values, count = {{{', '.join(members)}}}, {len(members)}")
            for key, value in zip(groups[len(head) :: 2], groups[len(head) + 1 :: 2], strict=True):
                builder.add(f"if {key}: values[{name_in(key)}] = {value}; count += 1")
            removed = {self.field} if syntax.removes_field else None
            clashes = f"not values.keys().isdisjoint(event) and values.keys() & event != {constant(removed)}"
            builder.add(f"if len(values) < count or ({clashes}): return text")
            if removed:
                builder.add(f"del event[{constant(self.field)}]")
            if self._skips_empty:
                builder.add(f"if not {constant(all)}(values.values()): values = {constant(_unless_empty)}(values)")
            builder.add("event.update(values)")
        store: _Store = builder.load("store")
        return store


def _unless_empty(values: dict[str, Any]) -> dict[str, Any]:
    return {name: text for name, text in values.items() if text}


def _first_to_match(texts: Collection[str], patterns: Sequence[str]) -> int:
    return next((at for at, each in enumerate(patterns) if all(map(re.compile(each).fullmatch, texts))), -1)


def _narrowest(texts: set[str], patterns: Sequence[str]) -> str:
    return re.escape(*texts) if len(texts) == 1 else patterns[_first_to_match(texts, patterns)]

"""Reading key=value lines with one regex match each, by learning how a log lays them out.

A layout is the extraction's `PairSyntax`, narrowed to what the sampled lines have in each place. So it admits only
lines in which the extraction would find exactly its groups. `pair_layout.py` has what is done with those.
"""

import re
from collections import Counter, deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from shardmill.rules.ir import lowered, plan
from shardmill.rules.ir.syntaxes import PairSyntax
from shardmill.rules.optimize.pair_layout import PairLayout, Place
from shardmill.rules.optimize.speculation import LayoutLearner

_LONGEST_SAMPLE = 4096
_REMEMBERED_LINES = 256
_MAX_PAIRS = 60
_USUAL_SHARE = 0.3
"""A number of pairs gets a layout of its own if a larger share of the lines has it."""
_SAMPLES_TO_TRUST_A_KEY = 4
"""A key is written into a pattern once so many lines have had it in one place. Until then a group captures it."""


class _Pair(NamedTuple):
    before: str
    key: str
    separator: str
    value: str
    """With its quotes."""


class _Line(NamedTuple):
    pairs: list[_Pair]
    end: str


class PairLayouts(LayoutLearner[PairLayout]):
    """Has a layout for each usual number of pairs, and last one for nearly any number."""

    break_even = 0.85
    ignored_share, ignored_count = 0.1, _SAMPLES_TO_TRUST_A_KEY

    def __init__(self, field: str, mode: str, syntax: PairSyntax) -> None:
        super().__init__(field)
        self._syntax, self._skips_empty = syntax, mode.endswith("auto")

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._lines: deque[_Line] = deque(maxlen=_REMEMBERED_LINES)

    def apply(self, node: plan.Extract, decision: tuple[PairLayout, ...] | None) -> plan.Step:
        step = super().apply(node, decision)
        if not (decision and isinstance(step, lowered.Speculate)):
            return step
        assert node.subject
        observed = plan.Apply(step.site, self._observe, [node.subject])
        # Without a subject, the general step is skipped.
        in_dict = replace(node, subject=plan.Choose(decision[-1].stored_in_dict(step.site), plan.NONE, observed))
        return replace(step, fallback=in_dict, general=in_dict)

    def _learn(self, samples: Sequence[str]) -> tuple[PairLayout, ...]:
        self._lines += filter(None, map(self._parse, samples))
        if not self._lines:
            return ()
        lengths = sorted(len(line.pairs) for line in self._lines)
        usual = [length for length, count in Counter(lengths).most_common() if count > len(lengths) * _USUAL_SHARE]
        ranges = [*zip(usual, usual, strict=True), (lengths[int(len(lengths) * self.ignored_share)], lengths[-1])]
        return tuple(self._layout(*each) for each in dict.fromkeys(ranges))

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

    def _layout(self, fewest: int, most: int) -> PairLayout:
        """Return the layout of the lines with so many pairs."""
        syntax, lines = self._syntax, [line for line in self._lines if fewest <= len(line.pairs) <= most]
        places: list[Place] = []
        for pairs in zip(*(line.pairs[:fewest] for line in lines), strict=True):
            key = pairs[0].key
            is_known = len(pairs) >= _SAMPLES_TO_TRUST_A_KEY and all(pair.key == key for pair in pairs)
            is_known &= all(place.known_key != key for place in places)
            places.append(self._place(pairs, syntax.between if places else syntax.start, key if is_known else None))
        if most > fewest:
            further = self._place([pair for line in lines for pair in line.pairs[fewest:]], syntax.between, None)
            places += [further] * (most - fewest + 1)  # The samples seldom include the longest line.
        end = _narrowest({line.end for line in lines}, syntax.end)
        return PairLayout(self.field, syntax, self._skips_empty, tuple(places), fewest, end)

    def _place(self, pairs: Sequence[_Pair], before: Sequence[str], known_key: str | None) -> Place:
        syntax = self._syntax
        befores, keys, separators, values = map(set, zip(*pairs, strict=True))
        for_json = [each for each in syntax.values if each.is_plain and (each.never_empty or not self._skips_empty)]
        value, json_value = (
            choices[_first_to_match(values, [each.pattern for each in choices])]
            for choices in (syntax.values, for_json)
        )
        key, separator = syntax.key[_first_to_match(keys, syntax.key)], _narrowest(separators, [syntax.separator])
        return Place(_narrowest(befores, before), known_key, key, separator, value, json_value)


def _first_to_match(texts: Collection[str], patterns: Sequence[str]) -> int:
    """Return the place of the first pattern that matches all the texts, or else that of the last."""
    return next((at for at, each in enumerate(patterns) if all(map(re.compile(each).fullmatch, texts))), -1)


def _narrowest(texts: set[str], patterns: Sequence[str]) -> str:
    return re.escape(*texts) if len(texts) == 1 else patterns[_first_to_match(texts, patterns)]

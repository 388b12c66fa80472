"""Finds the parts of an event's values that a search statement matches."""

import fnmatch
import re
from collections.abc import Iterator

from shardmill.core.search import And, Comparison, Not, Or
from shardmill.query.matching import DELIMITERS
from shardmill.query.search import Match, Search

_TOKEN = re.compile(f"[^{DELIMITERS}]+")
_TOKEN_WITH_WILDCARDS = re.compile(f"[^{DELIMITERS.replace('?', '')}]+")
Span = tuple[int, int]


class Marker:
    def __init__(self, search: Search) -> None:
        self._whole_values: list[Match | Comparison] = []
        self._phrases: list[tuple[str | None, list[re.Pattern[str]]]] = []
        """A field, or None for any, with patterns for tokens that follow each other."""
        for term in _wanted_terms(search, is_negated=False):
            if isinstance(term, Comparison) or term.style == "exact":
                self._whole_values.append(term)
            elif patterns := _token_patterns(term):
                phrases = [patterns] if term.style == "phrase" else [[each] for each in patterns]
                self._phrases += [(term.field, each) for each in phrases]

    def spans(self, field: str, text: str) -> list[Span]:
        """Return the start and end of each match in a field's value, in order and without overlaps."""
        if text and any(term.field == field and _holds_for(term, text) for term in self._whole_values):
            return [(0, len(text))]
        phrases = [patterns for name, patterns in self._phrases if name in (None, field)]
        tokens = list(_TOKEN.finditer(text)) if phrases else []
        found = sorted(
            (tokens[at].start(), tokens[at + len(patterns) - 1].end())
            for patterns in phrases
            for at in range(len(tokens) - len(patterns) + 1)
            if all(pattern.match(tokens[at + index][0]) for index, pattern in enumerate(patterns))
        )
        spans: list[Span] = []
        for start, end in found:
            if spans and start < spans[-1][1]:
                spans[-1] = spans[-1][0], max(end, spans[-1][1])
            else:
                spans.append((start, end))
        return spans


def _wanted_terms(search: Search, *, is_negated: bool) -> Iterator[Match | Comparison]:
    match search:
        case Not(operand):
            yield from _wanted_terms(operand, is_negated=not is_negated)
        case And(operands) | Or(operands):
            for operand in operands:
                yield from _wanted_terms(operand, is_negated=is_negated)
        case _ if not is_negated:
            yield search


def _token_patterns(term: Match) -> list[re.Pattern[str]]:
    if term.style == "bare":  # The patterns of `fnmatch` take linear time, however many stars they have.
        tokens = _TOKEN_WITH_WILDCARDS.findall(term.value)
        patterns = [fnmatch.translate(token) for token in tokens if token.strip("*")]
    else:
        patterns = [rf"{re.escape(token)}\Z" for token in _TOKEN.findall(term.value)]
    return [re.compile(pattern, re.IGNORECASE) for pattern in patterns]


def _holds_for(term: Match | Comparison, text: str) -> bool:
    if isinstance(term, Match):
        return text == term.value
    try:
        value, number = float(text), float(term.number)
    except ValueError:
        return False
    return ("<" if value < number else ">" if value > number else "=") in term.operator

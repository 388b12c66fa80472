"""Explains why a regular expression does not match a text, by finding its longest prefix that still matches."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from shardmill.rules.runtime.patterns import compile_pattern
from shardmill.rules.runtime.written_patterns import WrittenPattern, as_written

_TOKEN = re.compile(
    r"""(?P<atom> %\{(?!\d+\})\w+(?::(?P<field>[^:{}]*)(?::\w+)?)?\}
                | \\Q.*?(?:\\E|\Z)
                | \\(?:[NpPx]\{[^}]*\}|[gk]<[^>]*>|x..|u.{4}|U.{8}|[0-7]{3}|\d\d?|.)
                | \[\^?\]?(?:\\.|\[:\^?[a-z]+:\]|[^\]])*+\]
                | \(\?(?:[a-zA-Z]+|P[=>]\w+|&\w+|[-+]?\d+|\#[^)]*)\) )
      | (?P<group> \((?!\?) | \(\?P?<(?P<name>[\w@.\[\]-]+)(?::\w+)?>| \(\?[a-zA-Z-]*: | \(\?[>|] )
      | (?P<closed> \(\?(?:<?[=!]|\(\w+\))? )
      | (?P<repeat> (?:[*+?]|\{(?=[\d,])(?P<min_repeats>\d*)(?:,\d*)?\})[?+]? )
      | .""",
    re.VERBOSE | re.DOTALL,
)
_LITERAL_TOKEN = re.compile(r"%\{\w+(?::(?P<field>[^:{}]*)(?::\w+)?)?\}|.", re.DOTALL)
_IGNORED_IF_VERBOSE = re.compile(r"(?:\s|#.*)*")


class Mismatch(msgspec.Struct, frozen=True):
    """`pattern[:pattern_at]` matches `text[text_from:text_at]`, and the rest of the pattern fails from there."""

    pattern: str
    pattern_at: int
    text_from: int
    text_at: int
    group: str | None = None
    """The innermost named group at that point."""
    repeats: tuple[int, int] | None = None
    """If a counted repetition such as `{5}` is the cause: how often it matched, and how often it must."""


@dataclass
class _Item:
    """A character, class or group, with its repetition."""

    start: int
    end: int
    body_end: int = 0
    min_repeats: int = 1
    opening: str = ""
    """A group's opening, such as `(?:`. Empty for a look-around or a conditional, which is tested only whole."""
    name: str | None = None
    branches: list[list["_Item"]] = field(default_factory=list)


def find_mismatch(pattern: re.Pattern[str], text: str) -> Mismatch | None:
    """Return None if the pattern cannot be parsed. This backtracks as the pattern does, so give it a time limit."""
    written = as_written(pattern.pattern)
    try:
        tokens = _tokens(written.text, bool(pattern.flags & re.VERBOSE))
        branches = [_literal_items(written.text)] if written.is_literal else _branches(tokens)
        return _PrefixSearch(written, text).furthest(branches, "", "", Mismatch(written.text, 0, 0, 0))
    except (ValueError, RecursionError):
        return None


def _literal_items(pattern: str) -> list[_Item]:
    return [_Item(*found.span(), name=found["field"]) for found in _LITERAL_TOKEN.finditer(pattern)]


def _tokens(pattern: str, is_verbose: bool) -> Iterator[re.Match[str]]:
    at = 0
    while True:
        if is_verbose and (ignored := _IGNORED_IF_VERBOSE.match(pattern, at)):
            at = ignored.end()
        if not (token := _TOKEN.match(pattern, at)):
            return
        yield token
        at = token.end()


def _branches(tokens: Iterator[re.Match[str]], group: _Item | None = None) -> list[list[_Item]]:
    branches: list[list[_Item]] = [[]]
    for token in tokens:
        if token[0] == ")" and group:
            group.end = group.body_end = token.end()
            break
        if token[0] == "|":
            branches.append([])
        elif token["repeat"] and branches[-1]:
            branches[-1][-1].end = token.end()
            branches[-1][-1].min_repeats = int(token["min_repeats"] or token[0][0] == "+")
        else:
            name = token["name"] or token["field"]
            item = _Item(token.start(), token.end(), token.end(), opening=token["group"] or "", name=name)
            if token["group"] or token["closed"]:
                item.branches = _branches(tokens, item)
            branches[-1].append(item)
    return branches


@dataclass
class _PrefixSearch:
    """Searches for the longest prefix of the pattern that matches.

    Each candidate is put between a `head`, which is known to match, and a `tail`, which closes the head's open groups.
    """

    pattern: WrittenPattern
    text: str

    def furthest(self, branches: list[list[_Item]], head: str, tail: str, entry: Mismatch) -> Mismatch:
        if len(branches) == 1:
            return self._in_sequence(branches[0], head, tail, entry)
        tried = (self._in_sequence(branch, head, tail, entry) for branch in branches)
        # If no branch matches any further, report the start of the alternation.
        return max(entry, *tried, key=lambda mismatch: mismatch.text_at - mismatch.text_from)

    def _in_sequence(self, items: list[_Item], head: str, tail: str, entry: Mismatch) -> Mismatch:
        def through(count: int) -> str:
            return head + (self.pattern.text[items[0].start : items[count - 1].end] if count else "")

        good = bisect_left(range(1, len(items) + 1), True, key=lambda count: not self._match(through(count) + tail))
        if good == len(items):
            return entry
        item, head, repeats = items[good], through(good), entry.repeats
        if item.min_repeats > 1:
            body = self.pattern.text[item.start : item.body_end]
            done = bisect_left(
                range(1, item.min_repeats), True, key=lambda n: not self._match(f"{head}{body}{{{n}}}{tail}")
            )
            head, repeats = f"{head}{body}{{{done}}}" if done else head, (done, item.min_repeats)
        if not (reached := self._match(head + tail)):
            return entry
        here = Mismatch(self.pattern.text, item.start, *reached.span(), item.name or entry.group, repeats)
        return self.furthest(item.branches, head + item.opening, f"){tail}", here) if item.opening else here

    def _match(self, pattern: str) -> re.Match[str] | None:
        return compile_pattern(self.pattern.translate(pattern)).search(self.text)

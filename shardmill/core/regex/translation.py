"""Writing a pattern of `re` for PCRE2, to run on many texts that each end with a separator.

Nothing in the translation matches the separator, and anchors hold at it, so each text is matched as if it stood alone.
A pattern that the two engines might match differently is refused with ValueError.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any

from shardmill.core.regex.alphabets import Alphabet
from shardmill.core.regex.syntax import Item, parse

_ONE_CHARACTER = ("LITERAL", "NOT_LITERAL", "IN", "ANY")
_REPEATS = {"MAX_REPEAT": "", "MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}
_ASSERTIONS = {"ASSERT": "=", "ASSERT_NOT": "!"}
_UNBOUNDED = 2**32 - 1
_NON_BOUNDARY_IN_EMPTY_TEXT = re.search(r"\B", "") is not None  # It depends on the version of Python.


class Translation:
    """Of the pattern's groups, only `groups` and those that it refers to are kept. Group n gets the name `gn`.

    Several methods take `after`, which has the characters that can come next in a match.
    """

    def __init__(self, pattern: re.Pattern[str], groups: Collection[int], alphabet: Alphabet, separator: str) -> None:
        self._items, self._flags, self._groups = parse(pattern), pattern.flags, set(groups)
        self._alphabet, self._anything = alphabet, alphabet.everything
        self._end, self._newline = alphabet.matching(separator), alphabet.matching("\n")
        self._inner = self._anything & ~self._end
        self._groups_seen, self._has_references = 0, False

    def anywhere(self) -> str:
        """Return a pattern that matches wherever the original does."""
        return self._group(0, self._sequence(self._items, self._flags, self._anything))

    def from_start(self, method: str) -> str:
        """Return a pattern that matches at the start of a text if this method of the original matches the text."""
        items, flags = self._items, self._flags
        after = self._end if method == "fullmatch" else self._anything
        own = self._group(0, self._sequence(items, flags, after))
        if method != "search" or self._is_anchored():
            return own
        run = 0 if self._has_references else self._leading_run(items, flags)
        # If a match could begin inside a leading run, one would begin earlier. Trying each place is quadratic.
        outside_run = f"(?<!{self._alphabet.source(run)})" * bool(run)
        return f"{self._lazy_run(self._inner, self._first(items, flags, after))}{outside_run}{own}"

    def for_each_text(self, method: str) -> str:
        """Return a pattern that takes one whole text, and sets the groups if this method of the original matches."""
        rest, end = f"{self._alphabet.source(self._inner)}*+", self._alphabet.source(self._end)
        return rf"\G(?:{self.from_start(method)}{'' if method == 'fullmatch' else rest}|{rest}){end}"

    def _is_anchored(self) -> bool:
        starts = ["AT_BEGINNING_STRING"] + ["AT_BEGINNING"] * (not self._flags & re.MULTILINE)
        return len(self._items) > 0 and self._items[0][0].name == "AT" and self._items[0][1].name in starts

    def _leading_run(self, items: Sequence[Item], flags: int) -> int:
        """Return the characters of the unbounded repeat that the items begin with, if there is one."""
        match [(operation.name, argument) for operation, argument in items[:1]]:
            case [("SUBPATTERN", group)]:
                return self._leading_run(group[3], _flags_inside(group, flags))
            case [(name, (_, most, body))] if name in _REPEATS and most == _UNBOUNDED and _is_single(body):
                return self._single(body, flags)
        return 0

    def _group(self, number: int | None, body: str) -> str:
        self._groups_seen += number is not None
        return f"(?<g{number}>{body})" if number in self._groups else f"(?:{body})"

    def _sequence(self, items: Sequence[Item], flags: int, after: int) -> str:
        parts = []
        for item in reversed(list(items)):
            parts.append(self._item(item, flags, after))
            after = self._first([item], flags, after)
        return "".join(reversed(parts))

    def _without_groups(self, items: Sequence[Item], flags: int, after: int) -> str:
        seen, source = self._groups_seen, self._sequence(items, flags, after)
        if self._groups_seen > seen:
            raise ValueError("`re` may keep what a group has captured here, even though that part did not match")
        return source

    def _item(self, item: Item, flags: int, after: int) -> str:
        operation, argument = item
        match operation.name:
            case name if name in _ONE_CHARACTER:
                return self._alphabet.source(self._single([item], flags))
            case "AT":
                return self._anchor(argument.name, flags)
            case "SUBPATTERN":
                return self._group(argument[0], self._sequence(argument[3], _flags_inside(argument, flags), after))
            case "BRANCH":
                return f"(?:{'|'.join(self._sequence(body, flags, after) for body in argument[1])})"
            case name if name in _REPEATS:
                return self._repeat(_REPEATS[name], argument, flags, after)
            case "ATOMIC_GROUP":
                return f"(?>{self._sequence(argument, flags, self._anything)})"
            case name if name in _ASSERTIONS:
                write = self._without_groups if name == "ASSERT_NOT" else self._sequence
                body = write(argument[1], flags, self._anything)
                return f"(?{'<' * (argument[0] < 0)}{_ASSERTIONS[name]}{body})"
            case "GROUPREF" if not flags & re.IGNORECASE:
                self._has_references = True
                self._groups.add(argument)  # Items are written from right to left, so the group is still to come.
                return rf"\k<g{argument}>"
        raise ValueError(f"{operation.name} has no translation")

    def _single(self, items: Sequence[Item], flags: int) -> int:
        """Return the characters that a sequence matches, if it `_is_single`."""
        return self._alphabet.set_of(items[0], flags) & self._inner

    def _anchor(self, name: str, flags: int) -> str:
        source = self._alphabet.source
        in_text, in_line = source(self._inner), source(self._inner & ~self._newline)
        match name:
            case "AT_BEGINNING" if flags & re.MULTILINE:
                return f"(?<!{in_line})"
            case "AT_END" if flags & re.MULTILINE:
                return f"(?!{in_line})"
            case "AT_BEGINNING" | "AT_BEGINNING_STRING":
                return f"(?<!{in_text})"
            case "AT_END" if self._newline != self._end:
                return rf"(?=\n?{source(self._end)})"
            case "AT_END" | "AT_END_STRING":
                return f"(?={source(self._end)})"
        words = self._alphabet.matching(r"\w", flags & re.ASCII)
        word, is_ascii = source(words), words == self._alphabet.matching(r"\w", re.ASCII)
        boundary = r"\b" if is_ascii else f"(?(?={word})(?<!{word})|(?<={word}))"
        in_empty_text = "" if _NON_BOUNDARY_IN_EMPTY_TEXT else f"|(?<!{in_text})(?!{in_text})"
        return {"AT_BOUNDARY": boundary, "AT_NON_BOUNDARY": f"(?!{boundary}{in_empty_text})"}[name]

    def _repeat(self, mode: str, argument: tuple[int, int, Any], flags: int, after: int) -> str:
        least, most, body = argument
        count = f"{{{least},{'' if most == _UNBOUNDED else most}}}"
        if _is_single(body):
            members = self._single(body, flags)
            if mode != "+" and not members & after:
                mode = "+"  # Only the longest run can be followed by the rest of the pattern.
            if mode == "?" and most == _UNBOUNDED:
                return f"{self._alphabet.source(members)}{{{least}}}" * bool(least) + self._lazy_run(members, after)
            return f"{self._alphabet.source(members)}{count}{mode}"
        if most > 1 and body.getwidth()[0] == 0:
            raise ValueError("the engines differ in when they stop repeating an empty match")
        if mode == "+":
            return f"(?:{self._without_groups(body, flags, self._anything)}){count}+"
        again = after | self._first(body, flags, after) if most > 1 else after
        if least <= 1 and most == _UNBOUNDED and len(body) == 1 and body[0][0].name == "BRANCH":
            return f"(?:{self._repeated_choices(body[0][1][1], flags, after, again)}){count}{mode}"
        return f"(?:{self._sequence(body, flags, again)}){count}{mode}"

    def _lazy_run(self, members: int, after: int) -> str:
        """Write a lazy repeat so that it first skips the characters at which the rest of the pattern cannot begin."""
        skipped = members & ~after
        return f"{self._alphabet.source(skipped)}*+" * bool(skipped) + f"{self._alphabet.source(members)}*?"

    def _repeated_choices(self, choices: Sequence[Sequence[Item]], flags: int, after: int, again: int) -> str:
        r"""Let a choice such as the first of `(?:[^"\\]|\\.)*` take a whole run, where nothing else could take a part.

        Each repetition of a group uses the stack of the JIT code, which a long quoted string would exhaust.
        """
        rivals, taken = after, 0
        for choice in choices:
            first = self._first(choice, flags, after)
            rivals, taken = rivals | (taken & first), taken | first
        parts = []
        for choice in choices:
            is_run = _is_single(choice) and not self._single(choice, flags) & rivals
            parts.append(self._sequence(choice, flags, again) + "++" * is_run)
        return "|".join(parts)

    def _first(self, items: Sequence[Item], flags: int, after: int) -> int:
        """Return at least all the characters that can come next where a match of `items`, and what follows, begins."""
        found = 0
        for item in items:
            match item[0].name, item[1]:
                case name, _ if name in _ONE_CHARACTER:
                    return found | self._single([item], flags)
                case "AT", anchor if anchor.name.startswith("AT_END"):
                    return found | self._end | self._newline
                case "AT" | "ASSERT" | "ASSERT_NOT", _:
                    continue
                case "SUBPATTERN", group:
                    bodies, inner_flags, is_required = [group[3]], _flags_inside(group, flags), True
                case "BRANCH", (_, bodies):
                    inner_flags, is_required = flags, True
                case name, (least, _, body) if name in _REPEATS:
                    bodies, inner_flags, is_required = [body], flags, least > 0
                case _:
                    return self._anything
            for body in bodies:
                found |= self._first(body, inner_flags, 0)
            if is_required and all(body.getwidth()[0] for body in bodies):
                return found
        return found | after


def _is_single(items: Sequence[Item]) -> bool:
    return len(items) == 1 and items[0][0].name in _ONE_CHARACTER


def _flags_inside(group: tuple[Any, int, int, Any], flags: int) -> int:
    _, added, removed, body = group
    if added & re.UNICODE or (added & re.ASCII and body.getwidth()[1]):
        raise ValueError("a search of `re` ignores this flag when it looks for the first character")
    return flags & ~removed | added

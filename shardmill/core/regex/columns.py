"""Matching and replacing in all the texts of a column with one call of PCRE2's JIT code.

The `pcre2` package is slower than `re` when it is called for each text. So the texts are joined with a separator, and
one substitution rewrites each of them as its groups, which one `split` then takes apart.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

from shardmill.core.columns import Lines
from shardmill.core.cpu_budget import off_budget
from shardmill.core.regex.alphabets import ASCII, Alphabet
from shardmill.core.regex.syntax import UNKNOWN_SYNTAX, required_groups
from shardmill.core.regex.translation import Translation

Method = Literal["search", "match", "fullmatch"]
MAX_LENGTH = 512 << 10
"""Characters in a column. No signal interrupts PCRE2, so this and the next three limits keep a call short."""
_LONGEST_TEXT = 32 << 10
_STEPS_FOR_A_TEXT = 100_000
_STEPS_FOR_A_POSITION = 2_000
_MAX_BLOCKS = 64
"""Blocks of Unicode in one alphabet. Chinese takes about 25."""
_VT = "\v"
"""Separates texts that may hold line feeds. It is their neighbour in ASCII, so one comparison excludes both."""


class NotByColumn(Exception):
    """The pattern has no exact translation, or these texts are beyond a limit. `re` must match them one by one."""


class _Substitution(ABC):
    """Compiles a translation for each separator and alphabet that the texts turn out to need."""

    def __init__(self) -> None:
        self._compiled = lru_cache(4)(self._compile)
        self._alphabet = ASCII

    @abstractmethod
    def _source(self, alphabet: Alphabet, separator: str) -> str: ...

    @abstractmethod
    def _template(self, numbers: Mapping[int, int], separator: str) -> str:
        """`numbers` has the translation's number for each group that it has kept."""

    def _pieces(self, texts: Sequence[str], width: int) -> list[Any]:
        """Return the `width` pieces that each text is rewritten as, all in one list."""
        import pcre2

        separator, joined = ("\n", texts.text) if isinstance(texts, Lines) else (_VT, _VT.join([*texts, ""]))
        step = _LONGEST_TEXT // 2
        starts = range(0, len(joined) - step, step)
        if len(joined) > MAX_LENGTH or any(joined.find(separator, at, at + step) < 0 for at in starts):
            raise NotByColumn
        try:
            if not (substitute := self._compiled(ASCII if joined.isascii() else self._alphabet_for(joined), separator)):
                raise NotByColumn
            pieces = substitute(joined).split(separator)
        except (pcre2.LibraryError, UnicodeEncodeError) as error:
            raise NotByColumn from error
        pieces.pop()
        if len(pieces) != width * len(texts):  # A text or a replacement holds the separator.
            raise NotByColumn
        return pieces

    def _alphabet_for(self, text: str) -> Alphabet:
        if unknown := _without_known(self._alphabet)(text):
            blocks = self._alphabet.blocks | Alphabet.blocks_of(unknown)
            if len(blocks) > _MAX_BLOCKS:
                raise NotByColumn
            self._alphabet = _alphabet(blocks)
        return self._alphabet

    @off_budget()  # The time that this takes is no record's fault.
    def _compile(self, alphabet: Alphabet, separator: str) -> Callable[[str], str] | None:
        import pcre2

        try:
            source = self._source(alphabet, separator)
            # A pattern for bytes is faster, as it need not look for characters of several bytes.
            code = pcre2.compile(source.encode() if alphabet is ASCII else source, pcre2.ASCII)
            template = self._template({int(name[1:]): number for name, number in code.groupindex.items()}, separator)
        except (pcre2.LibraryError, *UNKNOWN_SYNTAX):
            return None
        if alphabet is ASCII:
            return lambda text: code.sub(template.encode(), text.encode()).decode()
        return partial(code.sub, template)


_alphabet = lru_cache(16)(Alphabet)


@lru_cache(16)
def _without_known(alphabet: Alphabet) -> Callable[[str], str]:
    import pcre2

    return partial(pcre2.compile(f"{alphabet.exact_source()}++").sub, "")


class ColumnSearch(_Substitution):
    """Gives some groups of each text's match. With `unset_as_empty`, one that took no part is "" and not None."""

    def __init__(
        self, pattern: re.Pattern[str], groups: Sequence[int], method: Method = "search", unset_as_empty: bool = False
    ) -> None:
        super().__init__()
        self._pattern, self._groups, self._method = pattern, groups, method
        required = required_groups(pattern)
        # A template gives the same for an unset group as for an empty one, so it adds a piece for each of these
        # groups, which tells if it is set. Group 0 tells of a miss, unless a group that is never empty can.
        self._optional = [] if unset_as_empty else [group for group in groups if group not in required]
        self._witness = next((place for place, group in enumerate(groups) if required.get(group)), None)
        self._tested = [*self._optional, *[0] * (self._witness is None)]

    def __call__(self, texts: Sequence[str]) -> list[tuple[str | None, ...] | None]:
        """Return the groups for each text, or None if it does not match."""
        count, width = len(self._groups), len(self._groups) + len(self._tested)
        pieces = self._pieces(texts, width)
        matched = pieces[width - 1 if self._witness is None else self._witness :: width]
        for test, group in enumerate(self._optional, count):
            place = self._groups.index(group)
            pairs = zip(pieces[place::width], pieces[test::width], strict=True)
            pieces[place::width] = [text if is_set else None for text, is_set in pairs]
        for left in range(width, count, -1):
            del pieces[left - 1 :: left]
        return _rows(pieces, count, matched)

    def _source(self, alphabet: Alphabet, separator: str) -> str:
        translation = Translation(self._pattern, [*self._groups, *self._tested], alphabet, separator)
        return f"(*LIMIT_MATCH={_STEPS_FOR_A_TEXT}){translation.for_each_text(self._method)}"

    def _template(self, numbers: Mapping[int, int], separator: str) -> str:
        pieces = [f"${numbers[group]}" for group in self._groups]
        pieces += [f"${{{numbers[group]}:+1}}" for group in self._tested]
        return separator.join([*pieces, ""])


class ColumnReplace(_Substitution):
    """Replaces every match in each text. `parts` are the replacement's plain texts and numbers of groups."""

    def __init__(self, pattern: re.Pattern[str], parts: Sequence[str | int]) -> None:
        super().__init__()
        self._pattern, self._parts = pattern, parts

    def __call__(self, texts: Sequence[str]) -> list[str]:
        return self._pieces(texts, 1)

    def _source(self, alphabet: Alphabet, separator: str) -> str:
        if not required_groups(self._pattern)[0]:
            raise ValueError("an empty match would also be found after the last text")
        groups = [part for part in self._parts if isinstance(part, int)]
        translation = Translation(self._pattern, groups, alphabet, separator)
        return f"(*LIMIT_MATCH={_STEPS_FOR_A_POSITION}){translation.anywhere()}"

    def _template(self, numbers: Mapping[int, int], separator: str) -> str:
        return _written(self._parts, numbers)


class IfSet(NamedTuple):
    """A part of a template that is left out unless a group has taken part in the match."""

    group: int
    parts: "Template"


Template = tuple[str | int | IfSet, ...]
"""Plain texts and numbers of groups."""


class ColumnFormat(_Substitution):
    """Fills in some templates for each text that a pattern matches at its start."""

    def __init__(self, pattern: re.Pattern[str], templates: Sequence[Template]) -> None:
        super().__init__()
        self._pattern, self._count = pattern, len(templates)
        # A piece that is empty only for a miss is added, unless there is one.
        witnesses = [(group,) for group, length in required_groups(pattern).items() if length]
        self._witness = next((at for at, each in enumerate(templates) if each in witnesses), self._count)
        self._templates = [*templates, *[(IfSet(0, ("1",)),)] * (self._witness == self._count)]

    def __call__(self, texts: Sequence[str]) -> list[tuple[str, ...] | None]:
        width = len(self._templates)
        pieces = self._pieces(texts, width)
        matched = pieces[self._witness :: width]
        if width > self._count:
            del pieces[self._count :: width]
        return _rows(pieces, self._count, matched)

    def _source(self, alphabet: Alphabet, separator: str) -> str:
        groups = range(len(self._templates) == self._count, self._pattern.groups + 1)
        translation = Translation(self._pattern, groups, alphabet, separator)
        return f"(*LIMIT_MATCH={_STEPS_FOR_A_TEXT}){translation.for_each_text('match')}"

    def _template(self, numbers: Mapping[int, int], separator: str) -> str:
        return "".join(_written(each, numbers) + separator for each in self._templates)


def _written(template: Sequence[str | int | IfSet], numbers: Mapping[int, int], in_condition: bool = False) -> str:
    """Write a template in PCRE2's syntax. It is read again for each match, so it is kept short."""
    text = ""
    for part in reversed(template):
        if isinstance(part, str):
            # When PCRE2 10.47 looks for the end of a condition, it overlooks the character after an escape.
            if in_condition and re.search(r"[\\}]|:(?![^$:])", part):
                raise ValueError("this text cannot be written in a condition")
            escaped = part.replace("\\", "\\\\").replace("$", "$$")
            text = (escaped.replace(":", r"\:") if in_condition else escaped) + text
        elif isinstance(part, int):
            text = (f"${{{numbers[part]}}}" if text[:1].isdigit() else f"${numbers[part]}") + text
        else:
            text = f"${{{numbers[part.group]}:+{_written(part.parts, numbers, True)}}}{text}"
    return text


def _rows(pieces: list[Any], width: int, matched: Sequence[str]) -> list[Any]:
    if not width:
        return [() if has_matched else None for has_matched in matched]
    rows = zip(*[iter(pieces)] * width, strict=True)
    if all(matched):
        return list(rows)
    return [row if has_matched else None for row, has_matched in zip(rows, matched, strict=True)]


class _OneGroup(_Substitution):
    """Gives one group of each text's first match, or "" if there is none."""

    def __init__(self, pattern: re.Pattern[str], group: int) -> None:
        super().__init__()
        self._pattern, self._group = pattern, group

    def __call__(self, texts: Sequence[str]) -> list[str]:
        return self._pieces(texts, 1)

    def _source(self, alphabet: Alphabet, separator: str) -> str:
        translation = Translation(self._pattern, [self._group], alphabet, separator)
        return f"(*LIMIT_MATCH={_STEPS_FOR_A_TEXT}){translation.for_each_text('search')}"

    def _template(self, numbers: Mapping[int, int], separator: str) -> str:
        return f"${numbers[self._group]}{separator}"


_one_group = lru_cache(64)(_OneGroup)


def search_column(pattern: re.Pattern[str], texts: Sequence[str], group: int) -> list[str]:
    """Return one group of each text's first match, or "" if there is none."""
    try:
        return _one_group(pattern, group)(texts)
    except NotByColumn:
        return [(found[group] or "") if found else "" for found in map(pattern.search, texts)]

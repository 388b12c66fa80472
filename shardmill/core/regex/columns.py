"""Matching and replacing in all the texts of a column with one call of PCRE2's JIT code.

The `pcre2` package is slower than `re` when it is called for each text. So the texts are joined with a separator, and
one substitution rewrites each of them as its groups, which one `split` then takes apart.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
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


class IfSet(NamedTuple):
    """A part of a template that is left out unless a group has taken part in the match."""

    group: int
    parts: "Template"


Template = tuple[str | int | IfSet, ...]
"""Plain texts and numbers of groups."""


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
        translation = Translation(self._pattern, list(_groups_in(self._parts)), alphabet, separator)
        return f"(*LIMIT_MATCH={_STEPS_FOR_A_POSITION}){translation.anywhere()}"

    def _template(self, numbers: Mapping[int, int], separator: str) -> str:
        return _written(self._parts, numbers)


class _Templates(_Substitution):
    """Fills in some templates for each text. All groups are unset if the pattern does not match."""

    def __init__(self, pattern: re.Pattern[str], templates: Sequence[Template], method: Method) -> None:
        super().__init__()
        self._pattern, self._templates, self._method = pattern, templates, method

    def fill(self, texts: Sequence[str]) -> list[Any]:
        return self._pieces(texts, len(self._templates))

    def _source(self, alphabet: Alphabet, separator: str) -> str:
        groups = [group for template in self._templates for group in _groups_in(template)]
        translation = Translation(self._pattern, groups, alphabet, separator)
        return f"(*LIMIT_MATCH={_STEPS_FOR_A_TEXT}){translation.for_each_text(self._method)}"

    def _template(self, numbers: Mapping[int, int], separator: str) -> str:
        return "".join(_written(each, numbers) + separator for each in self._templates)


class ColumnFormat(_Templates):
    """Gives a row of filled templates for each text, or None if it does not match."""

    def __init__(self, pattern: re.Pattern[str], templates: Sequence[Template], method: Method = "match") -> None:
        # A miss shows as an empty piece where a match never has one. Such a piece is added if there is none.
        never_empty = [(group,) for group, length in required_groups(pattern).items() if length]
        self._count = len(templates)
        self._marker = next((place for place, each in enumerate(templates) if each in never_empty), self._count)
        super().__init__(pattern, [*templates, *[_is_set(0)] * (self._marker == self._count)], method)

    def __call__(self, texts: Sequence[str]) -> list[Any]:
        pieces, width = self.fill(texts), len(self._templates)
        matched = pieces[self._marker :: width]
        if not (count := self._finish(pieces, width)):
            return [() if has_matched else None for has_matched in matched]
        for left in range(width, count, -1):
            del pieces[left - 1 :: left]
        rows = zip(*[iter(pieces)] * count, strict=True)
        if all(matched):
            return list(rows)
        return [row if has_matched else None for row, has_matched in zip(rows, matched, strict=True)]

    def _finish(self, pieces: list[Any], width: int) -> int:
        """Change the pieces as the rows need them, and return how many of each text's pieces go into its row."""
        return self._count


class ColumnSearch(ColumnFormat):
    """Gives some groups of each text's match. With `unset_as_empty`, one that took no part is "" and not None."""

    def __init__(
        self, pattern: re.Pattern[str], groups: Sequence[int], method: Method = "search", unset_as_empty: bool = False
    ) -> None:
        # A template gives the same for an unset group as for an empty one, so a further piece tells them apart.
        self._groups = groups
        self._optional = [] if unset_as_empty else [group for group in groups if group not in required_groups(pattern)]
        super().__init__(pattern, [*((group,) for group in groups), *map(_is_set, self._optional)], method)

    def _finish(self, pieces: list[Any], width: int) -> int:
        for test, group in enumerate(self._optional, len(self._groups)):
            place = self._groups.index(group)
            pairs = zip(pieces[place::width], pieces[test::width], strict=True)
            pieces[place::width] = [text if is_set else None for text, is_set in pairs]
        return len(self._groups)


def _is_set(group: int) -> Template:
    return (IfSet(group, ("1",)),)


def _groups_in(template: Sequence[str | int | IfSet]) -> Iterator[int]:
    for part in template:
        if isinstance(part, IfSet):
            yield from (part.group, *_groups_in(part.parts))
        elif isinstance(part, int):
            yield part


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


_shared_templates = lru_cache(64)(_Templates)


def search_column(pattern: re.Pattern[str], texts: Sequence[str], group: int) -> list[str]:
    """Return one group of each text's first match, or "" if there is none."""
    try:
        return _shared_templates(pattern, ((group,),), "search").fill(texts)
    except NotByColumn:
        return [(found[group] or "") if found else "" for found in map(pattern.search, texts)]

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
from shardmill.core.regex.syntax import UNKNOWN_SYNTAX, least_lengths, required_groups
from shardmill.core.regex.translation import Translation

Method = Literal["search", "match", "fullmatch"]
MAX_LENGTH = 512 << 10
"""Characters in a column. No signal interrupts PCRE2, so this and the next three limits keep a call short."""
_LONGEST_TEXT = 32 << 10
_STEPS_FOR_A_TEXT = 100_000
_STEPS_FOR_A_POSITION = 2_000
_MAX_BLOCKS = 64
"""Blocks of Unicode in one alphabet. Chinese takes about 25."""
_OUTSIDE_ASCII = re.compile(r"[^\0-\x7f]")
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
        joined, separator = as_one_text(texts)
        pieces = self._rewritten(joined, separator)[0].split(separator)
        pieces.pop()
        if len(pieces) != width * len(texts):  # A text or a replacement holds the separator.
            raise NotByColumn
        return pieces

    def _rewritten(self, joined: str, separator: str) -> tuple[str, int]:
        """Return the new text, and the number of matches."""
        import pcre2

        if len(joined) > MAX_LENGTH or any(long_texts(joined, separator, _LONGEST_TEXT)):
            raise NotByColumn
        try:
            if not (substitute := self._compiled(ASCII if joined.isascii() else self._alphabet_for(joined), separator)):
                raise NotByColumn
            return substitute(joined)
        except (pcre2.LibraryError, UnicodeEncodeError) as error:
            raise NotByColumn from error

    def _alphabet_for(self, text: str) -> Alphabet:
        if _find_unknown(self._alphabet)(text):
            blocks = self._alphabet.blocks | Alphabet.blocks_of(_OUTSIDE_ASCII.findall(text))
            if len(blocks) > _MAX_BLOCKS:
                raise NotByColumn
            self._alphabet = _alphabet(blocks)
        return self._alphabet

    @off_budget()  # The time that this takes is no record's fault.
    def _compile(self, alphabet: Alphabet, separator: str) -> Callable[[str], tuple[str, int]] | None:
        import pcre2

        try:
            source = self._source(alphabet, separator)
            # A pattern for bytes is faster, as it need not look for characters of several bytes.
            code = pcre2.compile(source.encode() if alphabet is ASCII else source, pcre2.ASCII)
            template = self._template({int(name[1:]): number for name, number in code.groupindex.items()}, separator)
        except (pcre2.LibraryError, *UNKNOWN_SYNTAX):
            return None
        return (
            partial(_substitute_as_bytes, code, template.encode())
            if alphabet is ASCII
            else partial(code.subn, template)
        )


def _substitute_as_bytes(code: Any, template: bytes, text: str) -> tuple[str, int]:
    rewritten, matches = code.subn(template, text.encode())
    return rewritten.decode(), matches


_alphabet = lru_cache(16)(Alphabet)


def as_one_text(texts: Sequence[str]) -> tuple[str, str]:
    """Return the texts, each followed by a separator, and that separator. A text may hold it too."""
    return (texts.text, texts.separator) if isinstance(texts, Lines) else (_VT.join([*texts, ""]), _VT)


def long_texts(joined: str, separator: str, limit: int) -> Iterator[slice]:
    """Yield where each text of more than `limit` characters is, without looking at the shorter ones in between."""
    skip_short, start = re.compile(f"(?s)(?>.{{0,{limit}}}{separator})*").match, 0
    while (found := skip_short(joined, start)) and found.end() < len(joined):
        start = joined.index(separator, found.end()) + 1
        yield slice(found.end(), start - 1)


@lru_cache(16)
def _find_unknown(alphabet: Alphabet) -> Callable[[str], object]:
    import pcre2

    find: Callable[[str], object] = pcre2.compile(alphabet.source_of_others()).search
    return find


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


class RecordStarts(_Substitution):
    """Groups lines into records. A new record begins with each line in which the pattern is found."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        super().__init__()
        self._pattern = pattern

    def __call__(self, text: str) -> Lines:
        """The text must end with a line feed. The result's text differs from it only in the separators."""
        if _VT in text:
            raise NotByColumn
        return Lines(*self._rewritten(text, "\n"), _VT)

    def _source(self, alphabet: Alphabet, separator: str) -> str:
        start = Translation(self._pattern, (), alphabet, separator).from_start("search")
        return rf"(*LIMIT_MATCH={_STEPS_FOR_A_TEXT})\n(?={start}|\z)"

    def _template(self, numbers: Mapping[int, int], separator: str) -> str:
        return _VT


class ColumnTemplates(_Substitution):
    """Fills in some templates for each text. All groups are unset if the pattern does not match."""

    def __init__(self, pattern: re.Pattern[str], templates: Sequence[Template], method: Method) -> None:
        super().__init__()
        self._pattern, self._templates, self._method = pattern, templates, method

    def fill(self, texts: Sequence[str]) -> list[Any]:
        return self._pieces(texts, len(self._templates))

    def as_lines(self, texts: Sequence[str]) -> Lines:
        """Return what `fill` does, without making a string of each piece. The templates may have only groups."""
        joined, separator = as_one_text(texts)
        filled, matches = self._rewritten(joined, separator)
        if matches != len(texts):  # A text holds the separator.
            raise NotByColumn
        return Lines(filled, matches * len(self._templates), separator)

    def _source(self, alphabet: Alphabet, separator: str) -> str:
        groups = [group for template in self._templates for group in _groups_in(template)]
        translation = Translation(self._pattern, groups, alphabet, separator)
        return f"(*LIMIT_MATCH={_STEPS_FOR_A_TEXT}){translation.for_each_text(self._method)}"

    def _template(self, numbers: Mapping[int, int], separator: str) -> str:
        return "".join(_written(each, numbers) + separator for each in self._templates)


class ColumnFormat(ColumnTemplates):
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
        self._groups = groups
        self._optional = [] if unset_as_empty else [group for group in groups if group not in required_groups(pattern)]
        # A template gives the same for an unset group as for an empty one, so a further piece tells them apart.
        self._tested = [group for group in self._optional if not least_lengths(pattern).get(group)]
        super().__init__(pattern, [*((group,) for group in groups), *map(_is_set, self._tested)], method)

    def _finish(self, pieces: list[Any], width: int) -> int:
        for group in self._optional:
            place = self._groups.index(group)
            if group in self._tested:
                tests = pieces[len(self._groups) + self._tested.index(group) :: width]
                pieces[place::width] = _none_for_unset(pieces[place::width], tests)
            else:
                pieces[place::width] = none_for_empty(pieces[place::width])
        return len(self._groups)


class ColumnGroup(ColumnTemplates):
    """Gives one group of each text's match, or None if there is no match or the group takes no part in it."""

    def __init__(self, pattern: re.Pattern[str], group: int, method: Method = "search") -> None:
        self._may_be_empty = not least_lengths(pattern).get(group)
        super().__init__(pattern, [(group,), *[_is_set(group)] * self._may_be_empty], method)

    def __call__(self, texts: Sequence[str]) -> Sequence[str | None]:
        pieces = self.fill(texts)
        return _none_for_unset(pieces[::2], pieces[1::2]) if self._may_be_empty else none_for_empty(pieces)


def _none_for_unset(texts: Sequence[str], tests: Sequence[str]) -> list[str | None]:
    return [text if is_set else None for text, is_set in zip(texts, tests, strict=True)]


def none_for_empty(texts: Sequence[str]) -> Sequence[str | None]:
    if not any(texts):
        return [None] * len(texts)
    return texts if all(texts) else [text or None for text in texts]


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


_shared_templates = lru_cache(64)(ColumnTemplates)


def search_column(pattern: re.Pattern[str], texts: Sequence[str], group: int) -> Sequence[str]:
    """Return one group of each text's first match, or "" if there is none."""
    try:
        return _shared_templates(pattern, ((group,),), "search").as_lines(texts)
    except NotByColumn:
        return [(found[group] or "") if found else "" for found in map(pattern.search, texts)]

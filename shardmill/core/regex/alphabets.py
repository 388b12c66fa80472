r"""Sets of characters, with exactly the meaning that `re` gives them.

`re` and PCRE2 disagree on `\w`, `\s`, letter case and the version of Unicode. So a class is never passed on as it is
written. `re` is run over an alphabet, and the characters that it matches are listed. The result holds for texts within
that alphabet, which is ASCII and those blocks of Unicode that the texts have been seen to use.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from shardmill.core.regex.syntax import Item

_BLOCK = 1024
_CATEGORIES = {"DIGIT": r"\d", "NOT_DIGIT": r"\D", "SPACE": r"\s", "NOT_SPACE": r"\S", "WORD": r"\w", "NOT_WORD": r"\W"}
_RUN_OF_ONES = re.compile("1+")


class Alphabet:
    """Characters in ascending order. A set of them is an int, whose bit n stands for the nth character."""

    def __init__(self, blocks: frozenset[int] = frozenset()) -> None:
        self.blocks = blocks
        codes = {*range(128), *(code for block in blocks for code in range(block * _BLOCK, (block + 1) * _BLOCK))}
        self._characters = "".join(map(chr, sorted(codes)))
        self.everything = (1 << len(self._characters)) - 1
        self.matching = lru_cache(1024)(self._matching)
        self.source = lru_cache(1024)(self._source)

    @staticmethod
    def blocks_of(characters: Iterable[str]) -> set[int]:
        return {ord(each) // _BLOCK for each in set(characters)}

    def source_of_others(self) -> str:
        """Return a class in the syntax of PCRE2 that matches exactly the characters outside the alphabet."""
        ranges = [(0, 127), *((block * _BLOCK, (block + 1) * _BLOCK - 1) for block in self.blocks)]
        return f"[^{''.join(f'{_escaped(chr(first))}-{_escaped(chr(last))}' for first, last in ranges)}]"

    def set_of(self, item: Item, flags: int) -> int:
        """Return the characters that an item for one character matches."""
        return self.matching(_python_source(item), flags & (re.IGNORECASE | re.DOTALL | re.ASCII))

    def _matching(self, source: str, flags: int = 0) -> int:
        runs = re.finditer(f"(?:{source})+", self._characters, flags)
        return sum((1 << run.end()) - (1 << run.start()) for run in runs)

    def _source(self, members: int) -> str:
        """Return a set in the syntax of PCRE2. It may or may not match characters outside the alphabet."""
        if members.bit_count() == 1:
            return _escaped(self._characters[members.bit_length() - 1])
        listed, others = self._ranges(members), self._ranges(self.everything & ~members)
        if not listed:
            return r"[^\s\S]"
        return f"[^{''.join(others)}]" if 0 < len(others) <= len(listed) else f"[{''.join(listed)}]"

    def _ranges(self, members: int) -> list[str]:
        runs = _RUN_OF_ONES.finditer(f"{members:b}"[::-1])
        ends = ((self._characters[run.start()], self._characters[run.end() - 1]) for run in runs)
        return [_escaped(first) + f"-{_escaped(last)}" * (first != last) for first, last in ends]


ASCII = Alphabet()


def _escaped(character: str) -> str:
    return character if character.isalnum() or not character.isascii() else f"\\x{ord(character):02x}"


def _python_source(item: Item) -> str:
    operation, argument = item
    match operation.name:
        case "ANY":
            return "."
        case "LITERAL":
            return f"\\U{argument:08x}"
        case "NOT_LITERAL":
            return f"[^\\U{argument:08x}]"
        case "IN":
            return f"[{''.join(map(_python_source, argument))}]"
        case "NEGATE":
            return "^"
        case "RANGE":
            return f"\\U{argument[0]:08x}-\\U{argument[1]:08x}"
        case "CATEGORY":
            return _CATEGORIES[argument.name.removeprefix("CATEGORY_")]
    raise ValueError(f"{operation.name} is not a set of characters")

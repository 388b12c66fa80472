"""A column is one field's text for each record of a slice."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import overload


class Lines(Sequence[str]):
    """A column that is kept as one text. A pattern can then match all its values without making a string of each."""

    def __init__(self, text: str, count: int, separator: str = "\n") -> None:
        self.text, self._count, self.separator = text, count, separator
        """`text` has `count` values, each followed by the separator. No value holds one."""

    @cached_property
    def values(self) -> list[str]:
        values = self.text.split(self.separator)
        values.pop()
        return values

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        return self.values[index]

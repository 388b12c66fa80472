"""What each instruction does to an event's fields, in terms that a query can translate to SQL.

The plan cannot serve for that, because it holds Python functions where these hold expressions and patterns.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from shardmill.core.events import Event
from shardmill.core.json_paths import JsonPath
from shardmill.rules.spl.sql_types import Type
from shardmill.rules.spl.syntax import Term


class Condition(NamedTuple):
    term: Term


class Sampling(NamedTuple):
    below: float
    key: tuple[Term, Type] | None


class Assignment(NamedTuple):
    values: dict[str, tuple[Term, Type]]


class Removal(NamedTuple):
    picks: Callable[[str], object]
    kept: Sequence[str] | None = None
    """If it removes all but some listed fields, their names in the order of the list."""


class Renaming(NamedTuple):
    old: str
    new: str
    overwrites: bool


class Groups(NamedTuple):
    pattern: str


class GroupPairs(NamedTuple):
    """In each match, the first group is a key and the second its value."""

    pattern: str


class Cells(NamedTuple):
    delimiter: str
    quote: str
    is_strict: bool


class JsonMembers(NamedTuple):
    path: JsonPath


class DelimitedPairs(NamedTuple):
    delimiters: Sequence[str]
    separator: str


Syntax = Groups | GroupPairs | Cells | JsonMembers | DelimitedPairs


class Extraction(NamedTuple):
    source: str
    overwrites: bool
    extract: Callable[[str], Iterable[tuple[str, object]]]
    """Returns the fields to store for a text, under their final names."""
    syntax: Syntax | None = None
    names: Sequence[str | None] | None = None
    """The field for each group or cell, or None for one that is not stored. Without them, the text has the names."""
    prefix: str = ""
    protected: Collection[str] = ()

    def may_write(self, name: str) -> bool:
        if self.names is not None:
            return name in self.names
        return name.startswith(self.prefix) and name not in self.protected


class Expanding(NamedTuple):
    source: str
    out: str
    path: JsonPath
    limit: int | None


class Packing(NamedTuple):
    out: str
    removes: Callable[[str], object]
    pack: Callable[[Event], None]


Effect = Condition | Sampling | Assignment | Removal | Renaming | Extraction | Expanding | Packing

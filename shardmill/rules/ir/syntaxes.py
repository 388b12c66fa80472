"""The kinds of text that an `Extract` step can say it parses."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import msgspec
from msgspec import Raw


class ValueSyntax(NamedTuple):
    pattern: str
    """Matches a value with its quotes, and has one group for the value."""
    never_empty: bool = False
    is_plain: bool = False
    """The value holds no character that JSON escapes."""


@dataclass(frozen=True, eq=False)
class PairSyntax:
    """A grammar for the simple lines of keys and values, as a regular expression for each of their parts.

    Such a line is `start key separator value (between key separator value)* end`. The extraction must find exactly
    those pairs in any text that can be divided so. Lines with anything else, such as an escape, are left to it.

    Where a part has several patterns, the fastest comes first, and the last matches all that the others do.
    """

    start: Sequence[str]
    key: Sequence[str]
    """A key holds no character that JSON escapes."""
    separator: str
    values: Sequence[ValueSyntax]
    between: Sequence[str]
    end: Sequence[str]
    prefix: str = ""
    suffix: str = ""
    keeps_displaced: bool = False
    removes_field: bool = False
    """Whether the source field is removed if it holds such a line."""


class NamedValues(Protocol):
    pairs: Sequence[tuple[str, object]]

    def full_name(self, place: int) -> str: ...


class JsonSyntax(msgspec.Struct, frozen=True):
    """A JSON document, each of whose leaves becomes a field."""

    leaves: Callable[[Any], NamedValues]
    """Names the leaves of a decoded document."""
    containers: Collection[type]
    """Which of `dict` and `list` are expanded. Others, and those below `depth`, are leaves."""
    depth: int
    keeps_displaced: bool
    from_raw: Callable[[Raw], str | None] | None = None
    """If given, it turns each undecoded member of an object into its field's text, and null into None."""
    keeps_raw: bool = False
    """The members of an object are stored as undecoded JSON."""
    removes_field: bool = False
    """Whether the source field is removed if it holds such a document."""


Syntax = PairSyntax | JsonSyntax

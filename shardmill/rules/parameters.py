"""The annotations with which a rule function declares how its arguments are converted or supplied.

With `| None` added to an annotation, None is passed without conversion. A parameter annotated as `Event`, `Context`,
`RecordId` or `Resources`, or with `Derive`, is supplied by the compiler and is not part of the script's signature.
Arguments may be constants shared by all events: never change one.
"""

import re
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Annotated, Any, TypeAlias

import msgspec

from shardmill.rules.runtime.patterns import compile_pattern
from shardmill.rules.runtime.values import check_mode, to_integer, to_name, to_names, to_number, to_text


class Prepare(msgspec.Struct, frozen=True):
    """Pass the argument, or its default, through `convert`: once if it is constant, otherwise for each event."""

    convert: Callable[[Any], Any]
    unchanged: type | None = None
    """A type whose values `convert` returns unchanged. The generated code skips the call for them."""


class Derive(msgspec.Struct, frozen=True):
    """Supply what `build` returns. Its parameters name those of the rule function, whose prepared values it gets.

    It runs once if they are all constant, otherwise for each event. Declare the derived parameter keyword-only:

        def dt_format(at: Number, fmt: Text, tz: Text = "UTC", *, write: Annotated[Writer, Derive(writer)]) -> str
    """

    build: Callable[..., Any]


class Role(Enum):
    """Marks a parameter whose argument comes from the run or the event, not directly from the script."""

    EVENT = auto()
    CONTEXT = auto()
    RECORD_ID = auto()
    RESOURCES = auto()
    FIELD = auto()


class Missed(msgspec.Struct, frozen=True):
    """What an extractor or a splitter returns when it matched nothing in `text`. The event continues unchanged."""

    text: str


class NoElements:
    """What a splitter returns for an empty list. The event continues, but is not delivered if it ends up empty."""


Pairs: TypeAlias = Iterable[tuple[str, object]]

Text: TypeAlias = Annotated[str, Prepare(to_text, unchanged=str)]
"""Any value as text. None fails the event."""
Number: TypeAlias = Annotated[int | float, Prepare(to_number, unchanged=int)]
Integer: TypeAlias = Annotated[int, Prepare(to_integer, unchanged=int)]
Pattern: TypeAlias = Annotated[re.Pattern[str], Prepare(compile_pattern)]
Name: TypeAlias = Annotated[str, Prepare(to_name)]
Names: TypeAlias = Annotated[tuple[str, ...], Prepare(to_names)]
"""A list of names, or one text with commas between them."""
Mode: TypeAlias = Annotated[str, Prepare(check_mode)]

FieldText: TypeAlias = Annotated[str, Role.FIELD]
"""The script names a field and the function gets its text, which is faster than asking for the event.

An extractor is skipped when the field is missing. Other functions get None, and should say `FieldText | None`.
"""
RecordId: TypeAlias = Annotated[str, Role.RECORD_ID]
"""Text that differs for every record and for every call on it, and is the same when the batch runs again."""
Resources: TypeAlias = Annotated[Any, Role.RESOURCES]
"""This compilation's `resource_scope.Scope`. The call needs constant arguments, and runs at compile time."""

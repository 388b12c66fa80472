"""Remembers how translated patterns were written, so that a miss can be explained in the author's own pattern."""

from collections.abc import Callable
from typing import NamedTuple

_MAX_REMEMBERED = 256


class WrittenPattern(NamedTuple):
    text: str
    translate: Callable[[str], str] = str
    """Turns the text, or a part of it, into a regular expression for Python."""
    is_literal: bool = False
    """Whether everything but grok's `%{...}` stands for itself."""


_BY_TRANSLATION: dict[str, WrittenPattern] = {}


def remember(translated: str, written: WrittenPattern) -> str:
    _BY_TRANSLATION[translated] = written
    if len(_BY_TRANSLATION) > _MAX_REMEMBERED:
        del _BY_TRANSLATION[next(iter(_BY_TRANSLATION))]
    return translated


def as_written(pattern: str) -> WrittenPattern:
    return _BY_TRANSLATION.get(pattern) or WrittenPattern(pattern)

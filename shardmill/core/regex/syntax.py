"""The syntax tree of a pattern, and what it says about the pattern's groups.

`re` has no public way to give a syntax tree, so this uses its private module `re._parser`. If a release of Python
changes that, patterns are only ever run by `re`.
"""

import importlib
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

Item = tuple[Any, Any]
"""An operation, such as `LITERAL` or `MAX_REPEAT`, and its argument."""
UNKNOWN_SYNTAX = (ImportError, AttributeError, LookupError, TypeError, ValueError, RecursionError)
"""What is raised if a pattern, or `re` itself, is not as this package expects."""


def parse(pattern: re.Pattern[str]) -> Any:
    """Return a pattern's sequence of items. Its method `getwidth` gives the least and the greatest length."""
    if not isinstance(pattern, re.Pattern):
        raise TypeError("the pattern was compiled by the `regex` package, whose syntax differs")
    with warnings.catch_warnings(action="ignore"):
        return importlib.import_module("re._parser").parse(pattern.pattern, pattern.flags)


@lru_cache(maxsize=256)
def required_groups(pattern: re.Pattern[str]) -> dict[int, int]:
    """Return the groups that are known to take part in every match, each with its least length."""
    with suppress(*UNKNOWN_SYNTAX):
        lengths = least_lengths(pattern)
        return {number: lengths[number] for number in (0, *_required(parse(pattern)))}
    return {}


@lru_cache(maxsize=256)
def least_lengths(pattern: re.Pattern[str]) -> dict[int, int]:
    """Return each group's least length in a match that it takes part in, or nothing if that is not known."""
    with suppress(*UNKNOWN_SYNTAX):
        items = parse(pattern)
        return dict(enumerate(least for least, _ in [items.getwidth(), *items.state.groupwidths[1:]]))
    return {}


def _required(items: Sequence[Item]) -> Iterator[int]:
    for operation, argument in items:
        if operation.name == "SUBPATTERN":
            number, _, _, body = argument
            yield from _required(body)
            if number:
                yield number

"""Caches that are bounded in bytes as well as in entries."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")

_LONGEST_KEY = 1024
_LONGEST_REMEMBERED = 256


class Remembered(dict[Any, T]):
    """A function's results for some short texts, or tuples of them. Looking a known one up runs no Python code."""

    def __init__(self, compute: Callable[..., T], entries: int) -> None:
        self._compute, self._entries = compute, entries

    def __missing__(self, key: str | tuple[str | None, ...] | None) -> T:
        texts = key if isinstance(key, tuple) else (key,)
        result = self._compute(*texts)
        if len(self) < self._entries and sum(map(len, filter(None, texts))) <= _LONGEST_REMEMBERED:
            self[key] = result
        return result


def cache_short_texts(entries: int) -> Callable[[Callable[[Any], T]], Callable[[Any], T]]:
    """Remember a function's latest results for short texts. Any other argument goes straight through."""

    def decorate(compute: Callable[[Any], T]) -> Callable[[Any], T]:
        remembered = lru_cache(entries)(compute)

        def look_up(value: Any) -> T:
            return remembered(value) if type(value) is str and len(value) <= _LONGEST_KEY else compute(value)

        return look_up

    return decorate

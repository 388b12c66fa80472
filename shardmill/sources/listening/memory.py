"""Limits the memory that the unfinished messages of all connections take together."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

_SHARED_BYTES = 16 << 20
_FREE_BYTES = 16 << 10
"""A connection may always hold this much, so that large messages never delay small ones."""

Hold = Callable[[int], Awaitable[None]]
"""Takes the size of a connection's unfinished message, and waits until it may read more."""


class MessageMemory:
    """Over the limit, one message at a time is read on, so that it finishes and makes room."""

    def __init__(self) -> None:
        self._held: dict[object, int] = {}
        self._total = 0
        self._favoured: object = None
        self._has_shrunk = asyncio.Event()

    @contextmanager
    def share(self) -> Iterator[Hold]:
        key = object()

        async def hold(size: int) -> None:
            if size < self._held.get(key, 0):
                self._release(key)
            if size > _FREE_BYTES:
                self._total += size - self._held.get(key, 0)
                self._held[key] = size
                while self._total > _SHARED_BYTES and self._favoured is not key:
                    if self._favoured in self._held:
                        await self._has_shrunk.wait()
                    else:
                        self._favoured = key

        try:
            yield hold
        finally:
            self._release(key)

    def _release(self, key: object) -> None:
        if size := self._held.pop(key, 0):
            self._total -= size
            self._favoured = None if self._favoured is key else self._favoured
            self._has_shrunk.set()
            self._has_shrunk.clear()

"""Waits for a store that asks its clients to slow down.

A held batch starts again from its first request. If the batch is larger than the store's rate limit lets through at
once, it would never finish that way, so a request that is throttled midway is repeated where it stands.
"""

import random
import time
from collections.abc import Callable, Hashable
from typing import TypeVar

from shardmill.errors import Unavailable

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 2
_LONGEST_RETRY_AFTER_SECONDS = 3600

T = TypeVar("T")

_asked_to_wait: dict[Hashable, tuple[float, str]] = {}
"""By store: until when it has asked this process to stay away, and in which words."""


class Busy(Unavailable):
    """The store has not taken the request, and may take the same one a little later."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Retries:
    """Makes the requests of one attempt at a batch."""

    def __init__(self, store: Hashable, patience: float, *, always_waits: bool = False) -> None:
        """`patience` is for how many seconds one request is repeated.

        Unless `always_waits` is set, the first request is repeated only if the store says when. Nothing is lost by
        holding the batch then, and the worker is free for other targets.
        """
        self._store, self._patience, self._waits = store, patience, always_waits

    def run(self, request: Callable[[], T]) -> T:
        until, message = _asked_to_wait.get(self._store, (0, ""))
        if time.monotonic() < until:
            raise Unavailable(message)
        deadline, backoff = time.monotonic() + self._patience, _FIRST_PAUSE_SECONDS
        while True:
            try:
                result = request()
            except Busy as busy:
                asked = min(busy.retry_after or 0, _LONGEST_RETRY_AFTER_SECONDS)
                pause = max(asked, backoff * random.uniform(0.5, 1))
                if time.monotonic() + pause > deadline or not (self._waits or busy.retry_after is not None):
                    _asked_to_wait[self._store] = time.monotonic() + asked, str(busy)
                    raise Unavailable(str(busy)) from None
                time.sleep(pause)
                backoff = min(2 * backoff, _LONGEST_PAUSE_SECONDS)
            else:
                self._waits = True
                return result

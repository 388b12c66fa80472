"""Sizes batches by the time that workers take for them."""

from collections.abc import Mapping

from shardmill.batch import BATCH_BYTES

LARGEST_FOR_EVENT_TARGETS = 32 << 20
"""For targets that take a batch event by event. They may refuse all its events while it is being written, when it can
no longer be split, and those wait in the worker's memory.
"""
_BATCH_SECONDS = 2
_BATCHES_PER_WORKER = 2
_MEMORY = 0.75
"""How much of their weight earlier measurements keep when a new one is added."""


class BatchSizer:
    """Each batch costs the producer and Redis a fixed time, so on a long backlog a batch should take a worker about two
    seconds. Towards the end of the backlog batches shrink again, so that all workers finish together.

    They never get smaller than usual. If a slow target takes the same time for any batch, that would only slow the job.
    """

    def __init__(self) -> None:
        self._counted: tuple[int, int] | None = None
        self._bytes = self._milliseconds = 0.0

    def size(self, counts: Mapping[str, int], backlog: int, slots: int, largest: int) -> int:
        """`counts` are the lane's counters, and `slots` is the number of worker processes."""
        counted = counts.get("bytes_read", 0), counts.get("busy_ms", 0)
        if self._counted and counted[1] > self._counted[1]:
            self._bytes = _MEMORY * self._bytes + counted[0] - self._counted[0]
            self._milliseconds = _MEMORY * self._milliseconds + counted[1] - self._counted[1]
        self._counted = counted
        by_time = 1000 * _BATCH_SECONDS * self._bytes / max(1, self._milliseconds)
        return int(max(BATCH_BYTES, min(by_time, backlog / (_BATCHES_PER_WORKER * max(1, slots)), largest)))

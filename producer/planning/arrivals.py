"""Remembers when a shard's unread bytes arrived, so that lag is measured from the oldest byte that still waits."""

from collections import deque
from dataclasses import dataclass, field

_PRECISION = 0.02
"""Arrivals that lie closer together than this share of the shard's lag are merged, which keeps the list short."""


@dataclass
class _Queue:
    parts: deque[tuple[float, int]] = field(default_factory=deque)
    """For each arrival, its time and the number of bytes that had arrived by then."""
    taken: int = 0


class Arrivals:
    """Without this, a shard that is always slightly behind would seem to lag ever since it was last fully read."""

    def __init__(self) -> None:
        self._queues: dict[str, _Queue] = {}

    def see(self, id: str, unread: int, now: float) -> None:
        """Note how many unplanned bytes the shard has now."""
        queue = self._queues.setdefault(id, _Queue())
        parts, reach = queue.parts, queue.taken + unread
        if not parts or reach > parts[-1][1]:
            is_close = parts and now - parts[-1][0] < _PRECISION * (now - parts[0][0])
            parts.append((parts.pop()[0] if is_close else now, reach))

    def forget(self, id: str) -> None:
        self._queues.pop(id, None)

    def take(self, id: str, size: int, now: float) -> float:
        """Note that `size` bytes have been planned, and return when the oldest remaining byte arrived."""
        if not (queue := self._queues.get(id)):
            return now
        queue.taken += size
        while queue.parts and queue.parts[0][1] <= queue.taken:
            queue.parts.popleft()
        return queue.parts[0][0] if queue.parts else now

"""The shards that have bytes to plan: how many each has, and since when."""

import time
from collections.abc import Callable, Iterable

from producer.planning.arrivals import Arrivals


class WaitingShards:
    """A shard's unread bytes are asked for again only when it has been touched, because thousands may be waiting."""

    def __init__(self, unread: Callable[[str], int], *, follow: bool) -> None:
        self._ask, self._follow = unread, follow
        self.since: dict[str, float] = {}
        """By shard id and in the order of reading, when the oldest unplanned bytes arrived."""
        self.unread: dict[str, int] = {}
        self.size = 0
        """The sum of `unread`."""
        self._latest_time = 0.0
        self._touched: set[str] = set()
        self._arrivals = Arrivals()

    def add(self, ids: Iterable[str]) -> None:
        """These shards may have something to read."""
        now = self._now()
        for id in ids:
            self.since.setdefault(id, now)
            self._touched.add(id)

    def touch(self, ids: Iterable[str]) -> None:
        """The unread bytes of these shards may have changed."""
        self._touched.update(filter(self.since.__contains__, ids))

    def move_to_back(self, id: str) -> None:
        self.since[id] = self.since.pop(id)

    def note_cut(self, id: str, taken: int, *, has_taken_all: bool) -> None:
        now = self._now()
        rest_arrived = min(now, self._arrivals.take(id, taken, now))
        if has_taken_all:
            self.since[id] = now  # What is left, if anything, is an unfinished record.
        elif taken and self._follow:
            self.since[id] = rest_arrived
        self._touched.add(id)

    def remove(self, id: str) -> None:
        """This shard has nothing more to plan."""
        del self.since[id]
        self.size -= self.unread.pop(id, 0)
        self._touched.discard(id)
        self._arrivals.forget(id)

    def measure(self) -> None:
        now = self._now()
        while self._touched:
            if not (unread := self._ask(id := self._touched.pop())):
                self.remove(id)
                continue
            self.size += unread - self.unread.get(id, 0)
            self.unread[id] = unread
            if self._follow:
                self._arrivals.see(id, unread, now)

    def _now(self) -> float:
        # After the clock has been set back, a time of arrival would lie in the future and delay its batch.
        if (now := time.time()) < self._latest_time:
            self.since.update({id: now for id, since in self.since.items() if since > now})
        self._latest_time = now
        return now

"""Gives each event the label of the record that it came from. The generated loop takes no part in it."""

from collections.abc import Iterator, Sequence, Sized
from itertools import chain, compress, repeat
from operator import not_, sub
from typing import Any


class Growth:
    """Notes the length of a list of events before each record, which tells how many events each record has added."""

    def __init__(self, events: Sized) -> None:
        self._events = events
        self._lengths: list[int] = []

    def watching(self, records: Iterator[Any]) -> Iterator[Any]:
        """Return the same records. Built-in iterators do all the work, which costs far less than a generator."""
        return compress(records, map(not_, map(self._lengths.append, map(len, repeat(self._events)))))

    def labels(self, of_records: Sequence[str]) -> list[str]:
        """After the last record, return a label for each event in the list."""
        counts = list(map(sub, [*self._lengths[1:], len(self._events)], self._lengths))
        labels = list(compress(of_records, counts))
        if len(labels) == len(self._events):
            return labels
        return list(chain.from_iterable(map(repeat, of_records, counts)))

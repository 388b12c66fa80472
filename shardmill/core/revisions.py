"""How a target learns which windows of a rollup a batch has computed, so that it can keep only the latest revision.

A *version* orders the computations of one job: a later one has a higher version, also after `reset`. It is the position
of the rows in their shard, so provenance and dead letters carry it whatever the rules do to the rows.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shardmill.core.provenance import ProvenanceLog


class Revised(NamedTuple):
    """Neighbouring windows that a batch has computed, with or without rows. The bounds are Unix seconds."""

    start: int
    end: int
    version: int


def windows_and_versions(log: ProvenanceLog, ordinals: Sequence[int]) -> Iterator[tuple[int, int]]:
    """For each of these events, whose ordinals ascend, yield the start of its window and its version."""
    for entry in log.select(ordinals):
        yield from ((int(time), entry.origin.first) for time in entry.times)

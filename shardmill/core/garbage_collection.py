"""Tunes the garbage collector. With Python's defaults, collections during imports take a fifth of a short run."""

import atexit
import gc
from itertools import cycle

_GENERATIONS = cycle([1] * 199 + [2])
"""A full collection walks every library that was imported after the fork, so it is rare."""


def defer() -> None:
    """Collect rarely. Call this when a command starts, since nearly all objects made by imports live for ever."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)  # This also spares the collection at exit.


def settle() -> None:
    """Exempt all existing objects from collection, and resume collecting. Call this before forking or a long run."""
    gc.freeze()
    gc.set_threshold(100_000)


def collect_between_tasks() -> None:
    """Free the reference cycles that the last task left.

    Python collects by the number of containers made, and not by their size. A batch leaves a few containers that hold
    megabytes of strings, so thousands of batches would pass before the next automatic collection.
    """
    gc.collect(next(_GENERATIONS))

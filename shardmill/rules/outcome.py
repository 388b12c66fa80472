"""What goes into one run of compiled rules over a slice of records, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Context:
    """All that a run may depend on besides its records, so that a rerun gives the same events."""

    clock: float
    """Unix time at which the batch was planned."""
    batch: str
    first_record: int = 0
    """The ordinal within the batch of the slice's first record. With `batch`, it identifies each record."""


@dataclass(frozen=True, slots=True)
class Failure:
    """A record that gave no output at all because a rule failed on it."""

    index: int
    """Its place in the slice."""
    line: int
    reason: str


@dataclass(slots=True)
class Miss:
    """How often one script line's extraction matched nothing, with the first text that it missed."""

    function: str
    count: int
    sample: str
    is_error: bool = False
    """SPL made null of a value that it could not work on, and `sample` is the cause."""

    @property
    def message(self) -> str:
        return miss_message(self.function, self.is_error)


def miss_message(function: str, is_error: bool) -> str:
    return f"{function} failed on a value and gave null" if is_error else f"{function} matched nothing"


@dataclass(slots=True)
class Outcome:
    targets: dict[str, Sequence[object]] = field(default_factory=dict)
    """Events by target name, in input order. `msgspec.json` encodes each as one JSON object."""
    dropped: int = 0
    failures: list[Failure] = field(default_factory=list)
    misses: dict[int, Miss] = field(default_factory=dict)
    """By script line."""
    records: int = 0
    """How many records went in."""

"""What goes into one run of compiled rules over a slice of records, and what comes out."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

from shardmill.core.times.zones import ClockChange

WarningName = Literal["ambiguous_time", "nonexistent_time", "displaced_value"]
WARNING_MESSAGES: dict[WarningName, str] = {
    "ambiguous_time": "the local time is ambiguous, as the clocks went back and its hour came twice",
    "nonexistent_time": "the clocks went forward and skipped this local time, so the zone may be wrong",
    "displaced_value": (
        "two values had the same field name, so one is kept under its full path "
        "unless the script sets or drops that name"
    ),
}
CLOCK_WARNINGS: dict[ClockChange, WarningName] = {"repeated": "ambiguous_time", "skipped": "nonexistent_time"}


class Times(NamedTuple):
    """All that a function of a time may depend on besides its arguments."""

    clock: float
    written: float
    """When the records' file was last written, or else the clock."""
    year: int | None
    """`source.time.year`."""


@dataclass(frozen=True, slots=True)
class Context:
    """All that a run may depend on besides its records, so that a rerun gives the same events."""

    clock: float
    """Unix time at which the batch was planned."""
    batch: str
    first_record: int = 0
    """The ordinal within the batch of the slice's first record. With `batch`, it identifies each record."""
    written: float = 0
    """When the records' file was last written, or 0. Times without a year get it from `year`, or else from this."""
    year: int | None = None
    warn: Callable[[WarningName, str], None] = field(default=lambda name, sample: None, compare=False)
    """Counts a warning for the current record."""
    labels: Sequence[str] = ()
    """A text for each record, which `Outcome.labels` gives for each of its events that goes to one of `labelled`."""
    labelled: Collection[str] = ()
    times: Times = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "times", Times(self.clock, self.written or self.clock, self.year))


class Failure(msgspec.Struct, frozen=True):
    """A record that gave no output at all because a rule failed on it."""

    index: int
    """Its place in the slice."""
    line: int
    reason: str


class Miss(msgspec.Struct):
    """How often one script line's extraction matched nothing, with the first text that it missed."""

    function: str
    count: int
    sample: str
    is_error: bool = False
    """An SPL function failed on a value and gave null. `sample` is then the error's message."""

    @property
    def message(self) -> str:
        return miss_message(self.function, self.is_error)


def miss_message(function: str, is_error: bool) -> str:
    return f"{function} failed on a value and gave null" if is_error else f"{function} matched nothing"


class Occurrences(msgspec.Struct):
    """How many events a warning applies to, with the first text that caused it."""

    count: int
    sample: str


class Outcome(msgspec.Struct):
    targets: dict[str, Sequence[object]] = msgspec.field(default_factory=dict)
    """Events by target name, in input order. `msgspec.json` encodes each as one JSON object."""
    dropped: int = 0
    failures: list[Failure] = msgspec.field(default_factory=list)
    misses: dict[int, Miss] = msgspec.field(default_factory=dict)
    """By script line."""
    records: int = 0
    """How many records went in."""
    warnings: dict[tuple[WarningName, int | None], Occurrences] = msgspec.field(default_factory=dict)
    """Values that were delivered but may not be what the user meant, by name and script line (None for the source)."""
    labels: dict[str, Sequence[str]] = msgspec.field(default_factory=dict)
    """By target name, the label of each event's record. See `Context.labels`."""

    def warn(self, name: WarningName, line: int | None, sample: str, count: int = 1) -> None:
        self.warnings.setdefault((name, line), Occurrences(0, sample)).count += count

"""What a destination provides. A batch's events are staged as the rules produce them, then published at once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Protocol
from urllib.parse import quote

import msgspec

from shardmill.batch import LIVE, Piece, is_replacement
from shardmill.core.provenance import Origin, ProvenanceLog, Selection, Window
from shardmill.core.record_positions import RecordPositions
from shardmill.core.revisions import Revised
from shardmill.core.settings import Settings
from shardmill.errors import Unavailable
from shardmill.sources.protocol import CopiedRows, Source
from sinks.encoding.field_types import Kind, apply_types, read_kinds


@dataclass(frozen=True)
class Placement:
    """Where the job lies, as its producer sees it."""

    job_folder: Path
    marker: str
    """The name of a file that the producer leaves in each target folder, for workers to know the folder by."""


class Refuse(Protocol):
    def __call__(self, event: bytes, reason: str, ordinal: int | None = None) -> None:
        """`event` is its JSON. Given its `ordinal`, the dead letter names the record that it came from."""


def _refuse_nothing(event: bytes, reason: str, ordinal: int | None = None) -> None:
    raise ValueError(reason)


class Ledger(Protocol):
    """What a target may ask of the job's ledger while it writes a batch."""

    owner: str
    """Names the ledger and the host that the batch belongs to."""

    def open_among(self, batches: Sequence[str]) -> set[str]:
        """Return the owner's batches among these that are still open. The others have been written, or never will."""

    def open_batches(self) -> dict[str, list[str]]:
        """Return all the owner's open batches, each with the targets that are known to have taken it."""

    def has_failed_events(self) -> bool:
        """Whether the job has ever made a dead letter, which a replay may bring at any time."""

    def is_retired(self, owner: str) -> bool:
        """Whether some owner's ledger has been removed by `reset` or `delete`, which closes all its batches."""

    def note_untraced(self) -> None:
        """Call it before writing events whose provenance the store cannot keep, so that they are not replaced."""


@dataclass(frozen=True)
class Delivery:
    placement: Placement
    target: str
    batch: str
    """Unique, safe in a file name, and sorts in the order of planning. Every attempt brings the same events."""
    attempt: int
    """Counts from 1. Two attempts may run at the same time."""
    clock: float
    refuse: Refuse = _refuse_nothing
    """Call it for an event that the store will never take, which becomes a dead letter. Every attempt whose `publish`
    returns must have refused the same events."""
    misfits: set[int] = field(default_factory=set)
    """The ordinals of the events that `types` has refused so far. The others keep theirs, should `types` be mended."""
    gaps: tuple[range, ...] = ()
    """The ordinals that an earlier attempt gave to events whose records have since vanished from the source."""
    vanished: int = 0
    """Not 0 if records have vanished and it is not known which ordinals their events had."""
    lane: str = LIVE
    provenance: ProvenanceLog | None = None
    """For a replaceable target, if the source has `time`. It has an entry for each event by the time that is added."""
    ledger: Ledger | None = None
    revised: Sequence[Revised] | None = None
    """For a rollup's batch at a target that `keeps_latest_revision`: the windows that it has computed. The list is
    complete when `publish` is called. It is empty for replayed rows, which add to their revision and replace nothing.
    """
    positions: RecordPositions | None = None
    """For a target that `is_keyed`, unless the events are changes or a rollup's rows, which have their own."""
    source: Source | None = None
    pieces: Sequence[Piece] = ()

    @property
    def replacement(self) -> str | None:
        """The id of the replacement that the batch belongs to. `publish` then only stages the events for it."""
        return self.lane if is_replacement(self.lane) else None

    @property
    def batch_key(self) -> str:
        """Names this batch at this target, in ASCII."""
        return f"{self.batch}:{quote(self.target, safe='')}:"

    @property
    def event_id_prefix(self) -> str:
        """If records have vanished from unknown places, later events shift position. A new prefix then stops the target
        from skipping them as duplicates.
        """
        return f"{self.batch_key}less-{self.vanished}:" if self.vanished else self.batch_key

    def event_id(self, ordinal: int) -> str:
        """Unique among all jobs and targets, and the same in every attempt. `ordinal` counts this attempt's events from
        0, and `Spool` gives it for each.
        """
        return f"{self.event_id_prefix}{self.event_numbers([ordinal])[0]}"

    def event_numbers(self, ordinals: list[int]) -> list[int]:
        """The numbers that follow the prefix in these events' ids: the ordinals that they had in the first attempt."""
        for gap in self.gaps:
            ordinals = [each + len(gap) if each >= gap.start else each for each in ordinals]
        return ordinals


class Draft(Protocol):
    """One batch's events on their way to one target. Any exception holds the batch for another attempt."""

    def add(self, events: Sequence[object]) -> None:
        """Stage events, in bounded memory and out of readers' sight. `msgspec.json` encodes each as an object."""

    def publish(self) -> int:
        """Make the events visible and durable unless another attempt has, and return their size in bytes."""

    def close(self) -> None:
        """Drop whatever is staged. It is always called, last."""


class Replacer(Protocol):
    """Replaces events that one writer has delivered to one store. Any call may be repeated after a crash."""

    def origins(self, window: Window) -> Iterator[Origin]:
        """Yield the origins of the writer's events whose records' times are in the window, and change nothing.

        Raise `InvalidInput` if the store's events cannot be replaced.
        """

    def begin(self, id: str) -> None:
        """Make room for the events of the replacement's batches, out of readers' sight."""

    def is_pending(self, id: str) -> bool:
        """Whether the replacement has begun, and has been neither swapped nor discarded."""

    def swap(self, id: str, old: Selection) -> int:
        """If it is pending, exchange the old events for the staged ones in one step. Return how many went."""

    def discard(self, id: str) -> None:
        """Drop whatever is staged."""


class Target(Settings, frozen=True, kw_only=True):
    """A destination's settings. Each subclass states its guarantee."""

    default_max_wait: ClassVar[float] = 0.25
    """For how many seconds a live batch may fill, unless the job sets `batch.max_wait`. The longest of a job counts."""

    default_min_interval: ClassVar[float] = 0
    """How many seconds after the last batch one may come that is not full, under the same conditions."""

    writes_whole_parts: ClassVar[bool] = False
    """True if it does not matter to the target which ordinal an event has, because it stores a batch in parts that are
    whole or absent. For other targets, a batch's messages are copied to Redis before the first write.
    """

    is_replaceable: ClassVar[bool] = False
    """True if the target stores `Delivery.provenance`, stages the batches of a replacement, and has a `replacer`."""

    types: dict[str, str] = msgspec.field(default_factory=dict)
    """Fields to turn into `int`, `float`, `bool`, `time`, `json` or `text`. An event that does not fit is a dead
    letter."""

    def __post_init__(self) -> None:
        read_kinds(self.types)

    @property
    def kinds(self) -> dict[str, Kind]:
        return read_kinds(self.types)

    @property
    def needs_order(self) -> bool:
        """True if a job with this target must run as if it were `ordered`."""
        return False

    def load_rows(self, delivery: Delivery, rows: Iterator[CopiedRows]) -> bool:
        """Write a whole batch from the source's own rows. Return False, with nothing written, to get it as events."""
        return False

    @property
    def is_keyed(self) -> bool:
        """True if the target keeps each key's latest event. It gets `Delivery.positions`, and uses no event ids."""
        return False

    @property
    def keeps_latest_revision(self) -> bool:
        """True if the target holds only the latest revision of each window of a rollup. It then gets `Delivery.revised`
        and `Delivery.provenance`, and a draft even for a batch without events. In one transaction, `publish` must

        1. remove the writer's events of each revised window whose stored version is lower, and store the new version;
        2. add each event unless its version is lower than the one now stored for its window.
        """
        return False

    def check(self, placement: Placement) -> None:
        """Reach the store, changing nothing. Raise `Unavailable` or `MissingDependency` if a run could not write."""

    def prepare(self, placement: Placement) -> None:
        """Create what workers will need. The producer's process calls it at the start, and again now and then."""

    def replacer(self, placement: Placement, writer: str) -> Replacer:
        raise NotImplementedError

    def begin(self, delivery: Delivery) -> Draft:
        """What workers call. A subclass provides `stage`, whose draft gets the events with their types."""
        if delivery.replacement and not self.is_replaceable:
            raise Unavailable("Misconfigured: its events cannot be replaced")
        if not self.types:
            return self.stage(delivery)
        delivery = replace(delivery, misfits=set())
        return _Typed(self.stage(delivery), self.kinds, delivery)

    def stage(self, delivery: Delivery) -> Draft:
        """Raise `MissingDependency` if another worker might be able to write here, and `Unavailable` if none can."""
        raise NotImplementedError


class _Typed:
    def __init__(self, draft: Draft, kinds: Mapping[str, Kind], delivery: Delivery) -> None:
        self._draft, self._kinds, self._delivery, self._count = draft, kinds, delivery, 0

    def add(self, events: Sequence[object]) -> None:
        if typed := apply_types(self._kinds, events, self._refuse):
            self._draft.add(typed)
        self._count += len(events)

    def publish(self) -> int:
        return self._draft.publish()

    def close(self) -> None:
        self._draft.close()

    def _refuse(self, index: int, event: bytes, reason: str) -> None:
        self._delivery.misfits.add(self._count + index)
        self._delivery.refuse(event, reason, self._count + index)

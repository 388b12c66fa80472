"""What a source provides: settings, a `Reader` for the producer, and `read` for workers."""

import codecs
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Protocol, runtime_checkable

from msgspec import Raw, Struct
from msgspec.structs import replace

from shardmill.batch import BATCH_BYTES, LIVE, Blocks, Layout, Piece, PieceResult, Shard
from shardmill.core.record_time import RecordTime
from shardmill.core.revisions import Revised
from shardmill.core.settings import BadSetting, Settings
from shardmill.formats.cutting import Read, between_nuls, in_memory
from shardmill.formats.lines import JsonLines, Text
from shardmill.sources.message_format import TIMESTAMP, Framed, MessageLines


class Unreachable(Exception):
    """A worker cannot read a piece's bytes. The producer will read them and pass them through Redis."""


class Damaged(Exception):
    """The rest of a shard cannot be read until someone repairs it. The job goes on with its other shards."""


@dataclass(frozen=True)
class Reading:
    """What a reader needs to know about the run that it belongs to."""

    job_folder: Path
    state_folder: Path
    follow: bool
    lane: str = LIVE
    own_files: frozenset[Path] = frozenset()
    """The job file, its script and its tests. They are never input, even if the source's path matches them."""
    target_marker: str = ""
    """A folder that holds a file of this name is one of the job's targets, and never input."""
    window: tuple[float, float] | None = None
    """A backfill's time range. A source that knows its records' times may leave out shards that lie outside it."""
    is_followed: bool = False
    """True for a backfill while the live job follows the source. The live job will then take an unfinished last line.
    """
    first_run: float | None = None
    """When the job first ran on this host, if that is known. Generations that were rotated away earlier are not read.
    """
    is_preview: bool = False
    """True for `check` and `preview`, which have no ledger. The reader must then create nothing in its store."""
    again: bool = False
    """True for `backfill --again`."""
    ip_databases: Sequence[Path] = ()
    """The files for the `ip_to_*` functions of a query."""


class LostMessages(NamedTuple):
    name: str
    messages: int
    estimated_bytes: int


@dataclass
class Survey:
    """What a reader found when it compared its source with the ledger's shards."""

    changed: list[Shard] = field(default_factory=list)
    """Shards that are new or differ from the ledger's record."""
    grown: list[str] = field(default_factory=list)
    """The ids of shards that may have something to read, older generations first."""
    lost: list[tuple[str, int]] = field(default_factory=list)
    """The names of shards that have vanished, each with the number of bytes that had not been read."""
    problems: list[str] = field(default_factory=list)
    """A message for each shard that cannot be read. A finite run ends with status 1 if there is any."""
    lost_messages: list[LostMessages] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)
    """The ids of shards to delete from the ledger."""
    finished: dict[str, Raw] = field(default_factory=dict)
    """Shards to move from the shard table to the list of finished shards: by id, the entry for that list."""
    unlisted: list[str] = field(default_factory=list)
    """The names to remove from the list of finished shards."""


class Cut(Struct):
    """One piece that a reader proposes for the next batch."""

    shard: Shard
    """The shard as the ledger should store it from now on. The planner sets its cursors."""
    piece: Piece
    data: bytes | None
    """The piece's bytes, unless a worker can read them by its reference."""


class Reader(Protocol):
    """Finds a source's shards and cuts them into pieces.

    The ledger may refuse a piece, so a reader must take its position from the arguments of each call and not remember
    it.

    `survey`, `cut`, `skip_to_end` and `fetch` raise `Unavailable` while the store is down or refuses the login. The
    next call is then a thorough survey, which must ask the store again.
    """

    def survey(self, shards: Mapping[str, Shard], *, thorough: bool) -> Survey:
        """Compare the source with the ledger's shards. It is called many times a second, so unless `thorough` is set it
        may return an empty survey without asking the store.
        """

    def unread(self, shard: Shard, cursor: int) -> int:
        """Estimate how many bytes follow `cursor`. Return 0 only if there are none."""

    def cut(self, shard: Shard, start: int, wanted: int, stop: int | None, by_reference: bool) -> Cut | None:
        """Return the whole records from `start`, about `wanted` bytes and not past `stop`, or None if none is ready."""

    def set_aside(self, shard: Shard) -> None:
        """Called after `cut` has raised `Damaged` or `OSError`. `unread` should return 0 until the shard
        has changed.
        """

    def skip_to_end(self, shard: Shard) -> tuple[Shard, int]:
        """For `start: end`, return the shard and the offset that follows its last whole record."""

    def fetch(self, shard: Shard, piece: Piece) -> bytes | Blocks | None:
        """Return the bytes of a piece that has a reference, or None if they are gone. It is called if a worker could
        not read them, or if their batch is held and the source may not keep them.
        """

    def stop(self) -> bool:
        """Stop taking in new input. Return True if some input exists only in this process and must still be planned."""

    def ended(self) -> bool:
        """Whether the source has nothing more than `unread` reports. A followed source never ends."""

    def close(self) -> None: ...


@runtime_checkable
class PartlyReadable(Protocol):
    """A reader that goes on with its other shards while the store cannot serve some."""

    def partial_outage(self) -> str:
        """Say which shards cannot be read and why, or return ''. `ended` must be false while there are any."""


@runtime_checkable
class Acknowledging(Protocol):
    """A reader that tells its store how far the live job has come."""

    def acknowledge(self, checkpoints: Mapping[str, int]) -> None:
        """Gets, by shard id, the offset before which everything is delivered. It must not block or raise."""


@runtime_checkable
class Retaining(Protocol):
    """A reader whose store keeps its log until the job has delivered it."""

    def retained_bytes(self) -> int | None:
        """Return None until the store has been asked."""


@runtime_checkable
class Withholding(Protocol):
    """A reader that leaves a shard's last record unread while its writer may still finish it."""

    def unfinished(self) -> dict[str, int]:
        """Return the sizes of the unfinished records, by shard name. `unread` does not count them."""


@runtime_checkable
class Delegating(Protocol):
    """A reader that can leave it to a worker to find the records of an archive or a small object."""

    def delegate(self, shard: Shard, start: int, stop: int | None, largest: int) -> Cut | None:
        """Return a delegated piece for all that follows `start`, or None if the shard has to be cut as usual.

        The piece's `estimate` must not be more than `largest`.
        """


@runtime_checkable
class TakesResults(Protocol):
    """A reader that learns from what workers have found in its pieces."""

    def apply(self, shard: Shard, result: PieceResult) -> Shard:
        """Return the shard as the ledger should store it from now on. The planner sets its cursors."""


class DelegatedContent(Protocol):
    """The content of a delegated piece's shard, as a worker reads it. Any method may raise `Unreachable`."""

    @property
    def damage(self) -> str:
        """Why the content ended early, or ''."""

    def read(self, offset: int, length: int) -> bytes: ...

    def estimate_length(self) -> int: ...

    def advance(self, start: int, end: int) -> None:
        """Note that the records from `start` to `end` have been read, and will not be read again."""

    def mark(self) -> bytes:
        """Return `PieceResult.mark`."""

    def close(self) -> None: ...


class LedgerAccess:
    """What a reader may look up in the ledger besides the shards. This base class is an empty ledger."""

    has_begun = False
    """Whether the lane has looked at its source before."""

    def in_flight(self) -> Collection[str]:
        """Return the ids of the shards that open batches refer to, and do not hold the bytes of."""
        return ()

    def time_indexes(self, ids: Sequence[str]) -> list[bytes]:
        return [b""] * len(ids)

    def finished(self, names: Iterable[str]) -> dict[str, Raw]:
        """Return the entries that the list of finished shards has for these names."""
        return {}

    def finished_between(self, after: str, through: str | None) -> Iterator[tuple[str, Raw]]:
        return iter(())


@runtime_checkable
class UsesLedger(Protocol):
    def use_ledger(self, ledger: LedgerAccess) -> None:
        """Called once, before the first survey."""


class MessageBlock(NamedTuple):
    payload: bytes
    """An encoded `Messages`."""
    lost: int = 0
    """How many of the piece's messages were found to have vanished."""
    revised: Sequence[Revised] = ()
    """For a source that `revises`: the windows whose rows are complete with this block."""
    names: Sequence[str] = ()
    """If the messages' figures belong to other shards than the piece's: for each message, that shard's name."""

    def piece_for(self, piece: Piece) -> Piece:
        """A replay's piece says that its data is one message, but the dead letter of a window gives all its rows."""
        return replace(piece, layout=Layout(messages=True)) if self.revised else piece


class CopiedRows(NamedTuple):
    """Whole rows of one snapshot of a table, in the text format of PostgreSQL's COPY."""

    table: str
    position: str
    """Their `__lsn__`."""
    columns: list[str]
    text: bytes
    rows: int = 0
    size: int = 0
    """About how large they would be as events."""


class Source(Settings, frozen=True, kw_only=True):
    """The settings that all sources share."""

    largest_batch: ClassVar[int] = BATCH_BYTES
    """How large a batch may grow on a long backlog. It should be more only if workers read by reference."""
    is_volatile: ClassVar[bool] = False
    """True if new bytes may vanish at any moment. A followed job then reads them before their batch is due."""
    listens: ClassVar[bool] = False
    """True if senders bring the records. The live job then follows, with or without `--follow`."""
    can_backfill: ClassVar[bool] = True
    loses_messages: ClassVar[bool] = True
    """False if messages that an earlier attempt found in a piece, and a later one does not, are accounted for."""
    revises: ClassVar[bool] = False
    """True if the records are computed for windows of time, and a window may be computed again. They must be messages
    whose position is their version, with the window's start as their `time`. See `shardmill.core.revisions`.
    """
    captures_changes: ClassVar[bool] = False
    """True if the records are changes of rows, with `__op__` and `__lsn__`, and batches are planned in their order."""

    start: Literal["beginning", "end"] = "beginning"
    """Where the job's first run begins in the shards that exist then."""
    format: Literal["text", "jsonl"] = "text"
    """With `text` a record goes into the field `message`. With `jsonl` it is one JSON object."""
    encoding: str = "utf-8"
    """Any of Python's text encodings, such as `utf-16`, `latin-1` or `gb18030`."""
    origin: bool = False
    """Add `__source__` (the producer's host) and `__tag__:__path__` to each event."""
    time: RecordTime | None = None
    """Where a record's own time is. It sets `__time__`, and backfills need it."""

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise BadSetting(f"unknown encoding '{self.encoding}'", "encoding") from None

    def validate(self, reading: Reading) -> list[str]:
        """Raise `BadSetting` for a mistake that takes too long to find for every command that loads the job. Return
        warnings of what is probably one.
        """
        return []

    def check(self, reading: Reading) -> None:
        """Raise `BadSetting` if there is evidently nothing to read, `Unavailable` if the store is down or refuses."""

    def open(self, reading: Reading) -> Reader:
        raise NotImplementedError

    def read(self, piece: Piece) -> bytes:
        """Called in a worker to read a piece by its reference. Raise `Unreachable` if the bytes are not the planned
        ones.
        """
        raise Unreachable(f"{piece.name} can be read only by its producer")

    def stream(self, piece: Piece) -> AbstractContextManager[Read]:
        """Like `read`, but gives a function that reads a little at a time. Any step of it may raise `Unreachable`."""
        return nullcontext(in_memory(self.read(piece)))

    def read_messages(self, piece: Piece) -> Iterator[MessageBlock]:
        """Like `read` for a piece of messages, a few megabytes at a time."""
        yield MessageBlock(self.read(piece))

    def unpack_messages(self, piece: Piece, data: bytes) -> Iterator[MessageBlock]:
        """Called in a worker to find the messages in the data of a `Cut`."""
        yield MessageBlock(data)

    def open_delegated(self, piece: Piece) -> DelegatedContent:
        """Called in a worker, perhaps in a thread, for a piece that `Delegating.delegate` has made."""
        raise Unreachable(f"{piece.name} can be read only by its producer")

    @property
    def record_settings(self) -> list[object]:
        """The settings that decide what a shard's records and their fields are."""
        return [self.format, self.encoding]

    @property
    def transcoded(self) -> bool:
        """Whether the bytes must be converted to UTF-8 before their line breaks can be found, as for UTF-16."""
        return codecs.lookup(self.encoding).name.startswith(("utf-16", "utf-32")) or b"\n".decode(self.encoding) != "\n"

    @property
    def transcode_from(self) -> str | None:
        return self.encoding if self.transcoded else None

    @property
    def record_encoding(self) -> str:
        name = codecs.lookup(self.encoding).name
        return "utf-8" if self.transcoded or name == "utf-8-sig" else name

    def record_format(self, layout: Layout) -> Text:
        if layout.messages:
            return MessageLines(self.record_encoding, is_json=self.format == "jsonl")
        return (JsonLines if self.format == "jsonl" else Text)(self.record_encoding)

    def json_lines(self, form: Text, data: bytes) -> bytes | None:
        """Return whole records as JSON Lines, which the rules can decode faster than `form`, or None if they are not
        JSON. The lines may be invalid.
        """
        return data if self.format == "jsonl" and self.record_encoding == "utf-8" else None

    def has_planned(self, shards: Mapping[str, Shard], window: tuple[float, float]) -> bool:
        """Whether the shards' marks show that some of a time range has been delivered, although no record was read."""
        return False

    def removals_end(self, job_folder: Path) -> int:
        """The position before which single records may have been removed from between others, as by compaction."""
        return 0

    def log_of(self, shard: Shard) -> str:
        """The log that a shard is a generation of. An ordered job delivers a log's shards one after another, the oldest
        first.
        """
        return shard.name

    def shard_fields(self, name: str) -> Mapping[str, str]:
        """The fields that every record of a shard gets from the shard's name."""
        return {}

    def read_rows(self, piece: Piece) -> Generator[CopiedRows, None, None]:
        """What `read_messages` would give, without making events of it. It gives nothing if that is not possible."""
        yield from ()

    def planned_snapshot(self, piece: Piece) -> str:
        """For a range of a table's copy: the `__lsn__` of its rows, unless it has been read under a later snapshot."""
        return ""

    def column_types(self, table: str) -> dict[str, str]:
        """The SQL types of the columns of the table that an event's `__table__` names, if the source knows them."""
        return {}

    def holdings(self, shards: Sequence[Shard]) -> list[str]:
        """Describe what the store keeps for a job that has these shards, such as a replication slot."""
        return []

    def retained_bytes(self, shards: Sequence[Shard]) -> int:
        """Ask the store what a `Retaining` reader would report."""
        return 0

    def release(self, shards: Sequence[Shard]) -> None:
        """Remove those from the store, for `reset` and `delete`. It may be called again."""

    @property
    def has_byte_offsets(self) -> bool:
        """Whether an offset within the bytes of a piece, added to the piece's start, is a position in its shard."""
        return False

    def records_in(self, piece: Piece, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Yield the records in a cut's data with their offsets, in the form that `record_format` decodes."""
        if piece.layout.messages:
            data = Framed(piece, data, stamped=bool(self.time and self.time.field == TIMESTAMP)).data
        form = self.record_format(piece.layout)
        return ((start + at, record) for start, part in between_nuls(form, data) for at, record in form.records(part))

"""Shards and batches: what the producer plans and the ledger stores."""

from collections.abc import Iterable
from typing import Literal, TypeVar

import msgspec

from shardmill.core.compression import zstd
from shardmill.core.record_time import RecordTime
from shardmill.core.revisions import Revised

LIVE = "live"
"""The names of two lanes. A lane is one line of work on a host: the live job, replays, or one backfill."""
REPLAY = "replay"
REPLACEMENT = "replace-"
"""How the name of the lane of a `backfill --replace` begins."""
MAX_RECORD_BYTES = 16 << 20
"""The longest record, not counting its line ending."""
BATCH_BYTES = 8 << 20
"""The usual size of a batch. A long backlog that workers read by reference gets larger ones."""
BLOCK_BYTES = 1 << 20
"""How much of a long piece goes into each of its `Blocks`."""
OPEN_END = 2**63 - 1
"""A lane's cursor while a worker reads a delegated piece of the shard. The worker's result gives the real one."""

T = TypeVar("T")


def is_replacement(lane: str) -> bool:
    return lane.startswith(REPLACEMENT)


class Claim(msgspec.Struct, frozen=True, omit_defaults=True):
    """Says which records a lane delivers from the bytes that it reads. The live lane delivers all of them."""

    window: tuple[float, float] | None = None
    """A backfill's time range, with the end excluded. Records without a readable time become its dead letters."""
    time: RecordTime | None = None
    """The `time` setting with which the backfill read the records' times. It is stored so that a later change to the
    job's setting cannot change which records count as already delivered.
    """
    encoding: str = ""
    """The encoding with which the backfill read the records. It is stored for the same reason: the backfill has made
    dead letters of the records that it could not decode, and no other lane may deliver those.
    """


class Layout(msgspec.Struct, frozen=True, omit_defaults=True):
    """How to decode a shard's records, as learned from its first lines."""

    body: int = 0
    """The offset of the first record, after any byte-order mark or header."""
    delimiter: str = ""
    columns: tuple[str, ...] = ()
    messages: bool = False
    """True if the records are messages of a topic or stream. Offsets are then the store's positions, not bytes."""
    sent: int | None = None
    """Only for the dead letter of a message: the store's timestamp for it, in Unix milliseconds."""
    padded: bool = False
    """True for CSV in which a space follows each delimiter. The space is not part of the next cell."""
    bare_returns: bool = False
    """True if lines end with a carriage return alone."""
    sections: tuple[tuple[int, tuple[str, ...]], ...] = ()
    """For W3C logs, whose columns may change within a file: the offset of each change and the new columns."""
    searched: int = 0
    """The offset up to which the shard has been searched for such changes."""


class Shard(msgspec.Struct, frozen=True, omit_defaults=True):
    """One sequence of records that only grows, such as one generation of a log file."""

    id: str
    name: str
    found: float
    """When the producer first saw the shard. It orders the generations of a log."""
    size: int = 0
    cursors: dict[str, int] = {}
    """For each lane, the offset up to which it has planned batches."""
    begins: int = 0
    """The offset at which the live lane started reading. It is more than 0 after `start: end`."""
    layout: Layout | None = None
    gone: float = 0
    """When the shard disappeared from its source, or 0 while it is there."""
    mark: bytes = b""
    """Whatever the source needs to recognise the shard again. Each source has its own format for it."""
    sought: dict[str, int] = {}
    """For each backfill that jumped to its start time in a topic or stream, the position that it jumped to. The
    backfill has not read what lies before that position, so other lanes must still deliver it.
    """
    copy: tuple[int, int] | None = None
    """For a table: the offsets at which its latest copy begins and ends. The end is an estimate until it is planned."""
    is_computed: bool = False
    """True for a rollup's shard, whose offsets are the times at which rows were planned, in Unix microseconds."""

    def backlog_bytes(self, checkpoint: int) -> int:
        """A shard of messages has no length in bytes, so its `size` is an estimate of what is not yet planned."""
        return self.size if self.layout and self.layout.messages else max(0, self.size - checkpoint)


class Piece(msgspec.Struct, frozen=True, omit_defaults=True):
    """A range of whole records in one shard."""

    shard: str
    name: str
    start: int
    end: int
    arrived: float
    """When the producer first saw these bytes, unless the source knows when they were written. Lag and latency are
    measured from it.
    """
    layout: Layout = Layout()
    reference: bytes = b""
    """Tells a worker where to read the piece itself. If it is empty, the piece's bytes are stored in Redis."""
    covered: tuple[Claim, ...] = ()
    """The claims of the other lanes that have already read these bytes. Their records are not delivered again."""
    oversize: str = ""
    """For a record over the size limit: the file in the state folder that holds it."""
    target: str = ""
    """Only when replaying an event that a target refused: the target's name. The event goes there directly, without
    running the rules again.
    """
    time: int | None = None
    """For such an event: the time of its record, if that is known."""
    message_bytes: int = 0
    """The size of a piece of messages, which cannot be computed from its positions. It is an estimate if the piece has
    a reference.
    """
    modified: float = 0
    """When the piece's file or object was last written, in Unix seconds, or 0 if it has none. Times that lack a year
    take it from here.
    """
    estimate: int = 0
    """Set only for a delegated piece: the expected size of its content.

    The producer has not read such a piece, which is an archive or a small object. The worker finds its records and
    decides where it ends, so `end` is only an upper bound.
    """
    uncopied: tuple[str, ...] = ()
    """For changes: the tables whose copy goes on after them, so that a target may still lack the rows they update."""

    @property
    def size(self) -> int:
        return self.estimate or self.message_bytes or self.end - self.start


class PieceResult(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a worker found in a piece that it read by reference."""

    shard: str
    start: int
    end: int
    size: int = 0
    ending: Literal["", "complete", "limit", "producer", "unreachable"] = ""
    """Why a delegated piece ends where it does: the shard has no more, the batch is large enough, the producer has to
    read what follows (such as damage, or an oversize record), or the worker could not read the shard.
    """
    layout: Layout | None = None
    """For a delegated piece: the shard's layout."""
    shard_size: int = 0
    """For a delegated piece: the length of the shard's content. It is an estimate unless the piece is complete."""
    mark: bytes = b""
    """For a delegated piece: what its source needs to update `Shard.mark`."""
    messages: int = 0
    lost_messages: int = 0
    events: dict[str, int] = {}
    """How many events the piece gave to each target. If it vanishes, later events keep their ids by these numbers."""
    records: int = 0
    """How many records the rules ran on. If the piece vanishes, later records keep their `str_uuid` by this number."""


class Batch(msgspec.Struct, frozen=True, omit_defaults=True):
    """The unit of work that one Celery task runs. It never changes once it is in the ledger."""

    lane: str
    clock: float
    """When the batch was planned. Rules use it as the current time, so that every attempt gives the same events."""
    pieces: list[Piece]
    hostname: str = ""
    claim: Claim = Claim()
    again: bool = False
    """True for `backfill --again`, which also delivers the records that other lanes have delivered."""
    replaces: tuple[str, ...] = ()
    """For a replay: the keys of the stored dead letters that this batch retries."""

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


class Blocks(msgspec.Struct, frozen=True, array_like=True):
    """A piece's bytes in blocks that are compressed one by one, so that a large piece takes little memory.

    For messages, each block is an encoded `Messages`. Otherwise all blocks but the last have the same length.
    """

    compressed: list[bytes]
    lost_messages: int = 0
    lost_bytes: int = 0
    """How much is missing at the end of a piece whose file has been cut back."""
    revised: list[Revised] = []

    @classmethod
    def of(cls, blocks: Iterable[bytes | memoryview], lost_bytes: int = 0) -> "Blocks":
        return cls([zstd.compress(block, level=1) for block in blocks], lost_bytes=lost_bytes)

    @classmethod
    def cut_from(cls, data: bytes) -> "Blocks":
        """Unlike `cutting.chunks`, this copies no block before compressing it, which matters for a large archive."""
        whole = memoryview(data)
        return cls.of(whole[start : start + BLOCK_BYTES] for start in range(0, len(data), BLOCK_BYTES))

    def block(self, index: int) -> bytes:
        return zstd.decompress(self.compressed[index]) if index < len(self.compressed) else b""


Payload = dict[int, bytes | Blocks]
"""The bytes of a batch's pieces that are stored in Redis, by the index of the piece.

A piece that has a reference and whose entry is `b""` has vanished from its source.
"""


def pack(value: object) -> bytes:
    return zstd.compress(msgspec.msgpack.encode(value), level=1)


def unpack(packed: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(zstd.decompress(packed), type=kind)

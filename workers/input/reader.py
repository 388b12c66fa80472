"""Reads a batch's pieces slice by slice, from Redis or by their references."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import lru_cache

import msgspec

from shardmill.batch import Batch, Blocks, Layout, Payload, Piece, PieceResult
from shardmill.core.revisions import Revised
from shardmill.errors import MissingDependency, Unavailable
from shardmill.formats.cutting import Read, in_memory, slices
from shardmill.formats.lines import Text
from shardmill.rules import Program
from shardmill.sources.message_format import TIMESTAMP, Framed
from shardmill.sources.message_log import copy_messages
from shardmill.sources.protocol import MessageBlock, Source, Unreachable
from workers.input.delegated import DelegatedPieces
from workers.transform import SLICE_BYTES

_MOST_COPIED_BYTES = 32 << 20


@dataclass(frozen=True)
class BatchInput:
    """All that determines a batch's output, apart from the verdict on records that time out or crash."""

    id: str
    batch: Batch
    payload: Payload
    source: Source
    program: Program
    event_budget: float
    targets: Collection[str]
    agreed: Mapping[int, PieceResult] = field(default_factory=dict)
    """What the first attempt to finish the rules found in the pieces, by their index."""

    def has_vanished(self, index: int) -> bool:
        return bool(self.batch.pieces[index].reference) and self.payload.get(index) == b""

    def has_lost_bytes(self, index: int) -> bool:
        stored = self.payload.get(index)
        return self.has_vanished(index) or (isinstance(stored, Blocks) and stored.lost_bytes > 0)

    def with_messages_copied(self) -> "BatchInput":
        """Return the input with the messages that it refers to in its payload, so that they can no longer change.

        A piece that proves many times larger than planned is left as it is.
        """
        payload, room = dict(self.payload), _MOST_COPIED_BYTES
        for index, piece in enumerate(self.batch.pieces):
            if piece.layout.messages and piece.reference and index not in payload:
                try:
                    with _leaving_trouble_to_the_producer():
                        payload[index] = blocks = copy_messages(self.source, piece, room)
                except OverflowError:
                    continue
                room -= sum(map(len, blocks.compressed))
        return replace(self, payload=payload) if len(payload) > len(self.payload) else self


class Slice(msgspec.Struct, frozen=True):
    """Whole records within one piece."""

    index: int
    """The place of its piece in the batch."""
    piece: Piece
    offset: int
    data: bytes
    framed: Framed | None = None
    """For a piece of messages: the block that the slice is from, which maps offsets in `data` back to messages."""

    @property
    def position(self) -> str:
        return f"{self.index}:{self.offset}"


class BatchReader:
    def __init__(self, work: BatchInput, record_format: Callable[[Layout], Text]) -> None:
        self._work, self._record_format = work, record_format
        self._delegated = DelegatedPieces(work.source, work.batch.pieces, work.payload, work.agreed)
        self.results: dict[int, PieceResult] = self._delegated.results
        """By index, for the delegated pieces and the referred messages that have been read."""
        self.revised: list[Revised] = []
        """The windows of a rollup that have been read."""

    def note_dead_letters(self, size: int) -> None:
        self._delegated.failed_bytes += size

    def slices(self) -> Iterator[Slice]:
        with closing(self._delegated):
            for index, piece in enumerate(self._work.batch.pieces):
                stored = self._work.payload.get(index)
                if piece.oversize or piece.target:
                    yield Slice(index, piece, 0, stored if isinstance(stored, bytes) else b"")
                elif piece.estimate:
                    yield from self._of_delegated(index, piece, stored)
                elif self._work.has_vanished(index):
                    continue
                elif piece.layout.messages:
                    yield from self._of_messages(index, piece, stored)
                else:
                    with self._work.source.stream(piece) if stored is None else nullcontext(_reading(stored)) as read:
                        yield from self._sliced(index, piece, read)

    def _sliced(
        self, index: int, piece: Piece, read: Read, start: int = 0, framed: Framed | None = None
    ) -> Iterator[Slice]:
        for offset, data in slices(read, self._record_format(piece.layout), SLICE_BYTES):
            yield Slice(index, piece, start + offset, data, framed)

    def _of_delegated(self, index: int, piece: Piece, stored: bytes | Blocks | None) -> Iterator[Slice]:
        for part in self._delegated.parts(index, None if stored is None else _reading(stored)):
            with_layout = msgspec.structs.replace(piece, layout=part.layout)
            yield from self._sliced(index, with_layout, in_memory(part.data), part.start - piece.start)

    def _of_messages(self, index: int, piece: Piece, stored: bytes | Blocks | None) -> Iterator[Slice]:
        offset, count, size, lost, stamped = 0, 0, 0, 0, self._needs_timestamps(piece)
        for block in self._message_blocks(piece, stored):
            self.revised += block.revised
            framed = Framed(block.piece_for(piece), block.payload, stamped=stamped, offset=offset, names=block.names)
            yield from self._sliced(index, piece, in_memory(framed.data), offset, framed)
            offset, count, size, lost = (
                offset + len(framed.data),
                count + framed.count,
                size + framed.size,
                lost + block.lost,
            )
        if piece.reference:
            if self._work.source.loses_messages and (agreed := self._work.agreed.get(index)):
                # This also counts what compaction has removed since.
                lost = agreed.lost_messages + max(0, agreed.messages - count)
            self.results[index] = PieceResult(
                piece.shard, piece.start, piece.end, size, messages=count, lost_messages=lost
            )

    def _message_blocks(self, piece: Piece, stored: bytes | Blocks | None) -> Iterator[MessageBlock]:
        if isinstance(stored, bytes):
            yield from self._work.source.unpack_messages(piece, stored)
        elif stored is None:
            with _leaving_trouble_to_the_producer():
                yield from self._work.source.read_messages(piece)
        else:
            for place in range(len(stored.compressed)):
                data = stored.block(place)
                yield MessageBlock(data) if place else MessageBlock(data, stored.lost_messages, stored.revised)

    def _needs_timestamps(self, piece: Piece) -> bool:
        times = (self._work.source.time, self._work.batch.claim.time, *(claim.time for claim in piece.covered))
        return any(time and time.field == TIMESTAMP for time in times)


@contextmanager
def _leaving_trouble_to_the_producer() -> Iterator[None]:
    """Workers need no driver, login or route for a topic or stream, because the producer can read it for them."""
    try:
        yield
    except (Unavailable, MissingDependency) as error:
        raise Unreachable(str(error)) from None


def _reading(stored: bytes | Blocks) -> Read:
    if isinstance(stored, bytes):
        return in_memory(stored)
    block = lru_cache(2)(stored.block)
    size = len(block(0)) or 1

    def read(offset: int, length: int) -> bytes:
        places = range(offset // size, min(len(stored.compressed), (offset + length - 1) // size + 1))
        return b"".join(block(at)[max(0, offset - at * size) : offset + length - at * size] for at in places)

    return read

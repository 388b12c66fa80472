"""Copies into Redis the bytes that an open batch refers to, if workers cannot read them or may soon be unable to."""

from collections import OrderedDict
from collections.abc import Callable, Collection

from msgspec.structs import replace

from shardmill.batch import Batch, Blocks, Piece
from shardmill.ledger.lane import Lane, Stored
from shardmill.ledger.metrics import Report
from shardmill.ledger.views import OpenBatch
from shardmill.sources.protocol import Reader

_REMEMBERED_BATCHES = 4096


class Recovery:
    def __init__(
        self,
        lane: Lane,
        reader: Reader,
        locate_again: Callable[[], Collection[str] | None],
        say: Callable[[str], None],
        *,
        keeps_held_bytes: bool,
    ) -> None:
        """`locate_again` surveys the source and returns its problems, or None if that has to be repeated later.

        A held batch always gets its messages stored. With `keeps_held_bytes`, it also gets its pieces of files.
        """
        self._lane, self._reader, self._locate_again, self._say = lane, reader, locate_again, say
        self._keeps_held_bytes = keeps_held_bytes
        self._held_and_stored: OrderedDict[str, None] = OrderedDict()

    def has_stored(self, state: OpenBatch) -> bool:
        """Whether the batch is held and all its bytes are in Redis."""
        return self._keeps_held_bytes and state.id in self._held_and_stored

    def recover(self, state: OpenBatch) -> int:
        """Return by how much the batch's payload has grown."""
        is_held = state.status != "unreachable"
        if (is_held and state.id in self._held_and_stored) or not (batch := self._lane.batch(state.id)):
            return 0
        wanted = [index for index, piece in enumerate(batch.pieces) if self._is_wanted(piece, is_held)]
        grown = self._store(state, batch, wanted) if wanted or not is_held else 0
        if is_held and grown is not None:
            self._held_and_stored[state.id] = None
            if len(self._held_and_stored) > _REMEMBERED_BATCHES:
                self._held_and_stored.popitem(last=False)
        return grown or 0

    def _is_wanted(self, piece: Piece, is_held: bool) -> bool:
        return bool(piece.reference) and (not is_held or piece.layout.messages or self._keeps_held_bytes)

    def _store(self, state: OpenBatch, batch: Batch, wanted: list[int]) -> int | None:
        """Return None if the bytes cannot be stored now, but may be later."""
        stored = self._lane.stored(state.id)
        missing = {
            index: _as_read(batch.pieces[index], index, stored) for index in wanted if index not in stored.payload
        }
        missing = {index: piece for index, piece in missing.items() if piece.size}
        if not missing and state.status != "unreachable":
            return 0
        problems: Collection[str] | None = ()
        report = Report()
        for _ in range(2):
            missing = {
                index: piece for index, piece in missing.items() if not self._fetch(stored, index, piece, report)
            }
            if not missing:
                break
            problems = self._locate_again()
        names = tuple(f"{piece.name}:" for piece in missing.values())
        if problems is None or any(problem.startswith(names) for problem in problems):
            return None  # The file still exists and only cannot be read at the moment, so its bytes are not lost.
        for index, piece in missing.items():
            stored.payload[index] = b""
            report.add_loss(piece.name, piece.size)
        if not (size := self._lane.attach(state.id, stored, report)):
            return None
        for incident in report.incidents:
            self._say(incident.message)
        return size - stored.size

    def _fetch(self, stored: Stored, index: int, piece: Piece, report: Report) -> bool:
        shard = self._lane.shards.get(piece.shard)
        if not shard or (data := self._reader.fetch(shard, piece)) is None:
            return False
        if isinstance(data, bytes) and not piece.layout.messages and data:
            data = Blocks.cut_from(data)
        if isinstance(data, Blocks) and data.lost_bytes:
            report.add_loss(piece.name, data.lost_bytes)
        stored.payload[index] = data
        return True


def _as_read(piece: Piece, index: int, stored: Stored) -> Piece:
    """A delegated piece needs only the bytes that an attempt has read of it. Before that it needs none, because the
    worker can hand it back.
    """
    if not piece.estimate:
        return piece
    if not (result := stored.results.get(index)) or result.end == result.start:
        return replace(piece, end=piece.start, estimate=0)
    return replace(piece, end=result.end, estimate=result.end - result.start, reference=result.mark)

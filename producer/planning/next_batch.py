"""The next batch while it fills. Its pieces have been cut, but the ledger does not know of them yet."""

from collections.abc import Iterable

from msgspec.structs import replace

from shardmill.batch import BLOCK_BYTES, Blocks, Payload, Piece, Shard
from shardmill.sources.protocol import Cut


class NextBatch:
    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self.payload: dict[int, bytes] = {}
        self.shards: dict[str, Shard] = {}
        """The shards of its pieces, with their cursors moved past those pieces."""
        self.originals: dict[str, Shard] = {}
        """The same shards as they are in the ledger. If another lane changes one, the pieces have to be cut again."""
        self.size = 0
        self.payload_size = 0
        self._last_piece: dict[str, int] = {}

    def add(self, original: Shard, cut: Cut) -> None:
        piece, id = cut.piece, original.id
        self.originals.setdefault(id, original)
        self.shards[id] = cut.shard
        if not (size := piece.size):
            return
        self.size += size
        self.payload_size += len(cut.data or b"")
        index = self._last_piece.get(id, -1)
        # A last line without a line ending has been taken as complete, and must not be joined to what follows.
        if cut.data and self.payload.get(index, b"").endswith(b"\n") and _continues(self.pieces[index], piece):
            self.pieces[index] = replace(self.pieces[index], end=piece.end, modified=piece.modified)
            self.payload[index] += cut.data
            return
        self._last_piece[id] = len(self.pieces)
        if cut.data is not None:
            self.payload[len(self.pieces)] = cut.data
        self.pieces.append(piece)

    def stored_payload(self) -> Payload:
        """Long pieces are stored in blocks. Packing and unpacking one whole would take several large buffers, whose
        pages the system has to map anew for each batch.
        """
        return {
            index: Blocks.cut_from(data) if len(data) > BLOCK_BYTES and not self.pieces[index].layout.messages else data
            for index, data in self.payload.items()
        }

    def survives(self, changed: Iterable[Shard]) -> bool:
        """Whether the batch may go on filling after these changes.

        If a file has been deleted or cut back, the bytes that were read from it exist only here, so the batch must be
        stored at once.
        """
        pairs = ((self.shards[shard.id], shard) for shard in changed if shard.id in self.shards)
        return all(not new.gone and new.size >= old.size and new.cursors == old.cursors for old, new in pairs)

    def without_its_pieces(self, shard: Shard) -> Shard:
        """Return the shard with the cursors that it had before this batch's pieces were cut."""
        return replace(shard, cursors=self.originals[shard.id].cursors) if shard.id in self.shards else shard

    def follow(self, changed: Iterable[Shard]) -> None:
        """Take over changes to the shards, such as a rotation, that the ledger has just stored."""
        for shard in changed:
            if shard.id in self.shards:
                self.originals[shard.id], self.shards[shard.id] = self.without_its_pieces(shard), shard


def _continues(earlier: Piece, later: Piece) -> bool:
    is_alike = (earlier.layout, earlier.covered) == (later.layout, later.covered)
    return is_alike and earlier.end == later.start and not later.layout.messages

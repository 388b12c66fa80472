"""Notes the position in the source of each event that goes to a keyed target."""

from collections.abc import Collection

from shardmill.core.record_positions import RecordPositions, shard_prefix
from workers.input.reader import BatchInput, Slice
from workers.transform import Transformed


class Positions:
    def __init__(self, work: BatchInput, targets: Collection[str]) -> None:
        self.logs = {target: RecordPositions() for target in targets}
        self._work = work
        # A replay may have several pieces of one shard, with different names and times. They get one prefix, so that
        # they sort by their places. Dead letters keep `modified`, so a replayed record has the same position.
        self._prefixes = {
            piece.shard: shard_prefix(piece.shard, piece.name, piece.modified or work.batch.clock)
            for piece in work.batch.pieces
            if targets
        }

    def note(self, span: Slice, result: Transformed) -> None:
        for target, log in self.logs.items():
            piece, prefix = span.piece, self._prefixes[span.piece.shard]
            offsets = result.offsets.get(target) or [span.offset] * len(result.outcome.targets.get(target, ()))
            if span.framed:
                log.add(prefix, (span.framed.message_at(offset)[0] for offset in offsets))
            elif self._work.source.has_byte_offsets:
                log.add(prefix, map(piece.start.__add__, offsets))
            else:
                log.add(prefix, offsets, piece.start)

"""Passes a range of a table's copy from the source to the target as it is, when no rules need its rows as events.

That takes a third of the CPU time. It is only ever a first try: whatever goes wrong, the batch then runs in the usual
way, which reports the cause or makes the dead letters.
"""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

from shardmill.batch import MAX_RECORD_BYTES, PieceResult
from shardmill.errors import MissingDependency, Unavailable
from shardmill.ledger.attempt import Agreement, Attempt, Claimed, Commit, Written
from shardmill.rules import Outcome
from shardmill.sources.protocol import CopiedRows, Unreachable
from sinks.protocol import Delivery, Target
from workers.batch_summary import BatchSummary
from workers.input.reader import BatchInput, Slice
from workers.transform import Transformed


class _GiveUp(Exception):
    pass


def may_copy_directly(work: BatchInput, claimed: Claimed) -> bool:
    """For a job without rules."""
    source, pieces = work.source, work.batch.pieces
    adds_fields, is_retried = source.time or source.origin, claimed.done is not None or claimed.agreement
    is_one_range = source.captures_changes and len(pieces) == 1 and pieces[0].reference and not work.payload
    return bool(is_one_range and len(work.targets) == 1 and not (adds_fields or is_retried or claimed.is_tapped))


def copy_directly(attempt: Attempt, spec: str, work: BatchInput, target: Target, delivery: Delivery) -> Commit | None:
    (piece,), began, results = work.batch.pieces, time.monotonic(), dict[int, PieceResult]()

    def agreed(blocks: Iterator[CopiedRows]) -> Iterator[CopiedRows]:
        """The target commits only after the last block, so the ledger can fix the batch's rules before it does."""
        count = size = 0
        for block in blocks:
            if block.size > MAX_RECORD_BYTES:  # One row may be over the limit for a record.
                raise _GiveUp
            count, size = count + block.rows, size + block.size
            yield block
        results[0] = PieceResult(piece.shard, piece.start, piece.end, size, messages=count)
        if not count or attempt.agree(spec, proposal := Agreement({}, results), None) != proposal:
            raise _GiveUp

    with suppress(Unavailable, Unreachable, MissingDependency, _GiveUp), closing(work.source.read_rows(piece)) as rows:
        if target.load_rows(delivery, agreed(rows)) and results:
            summary, count = BatchSummary(work), results[0].messages
            outcome = Outcome({delivery.target: range(count)}, records=count)
            summary.add(Slice(0, piece, 0, b""), Transformed(outcome, count, scanned=count))
            return summary.finish({delivery.target: Written(results[0].size, [])}, results, time.monotonic() - began)
    return None

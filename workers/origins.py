"""Finds the records that given events of a batch came from.

The rules do not track this, because that would slow down every batch. As they give the same result each time, they are
run again instead: first slice by slice, and then on ever smaller parts of each slice that produced a wanted event.
"""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from contextlib import suppress
from copy import copy
from itertools import pairwise

from msgspec.structs import replace

from shardmill.batch import Piece
from shardmill.errors import Unavailable
from shardmill.ledger.attempt import Verdict
from shardmill.sources.protocol import Unreachable
from workers.delivery import Origins
from workers.input.reader import BatchInput, Slice
from workers.rules_pass import RulesPass


def find_origins(work: BatchInput, verdict: Verdict, target: str, ordinals: Collection[int]) -> Origins:
    rules, search, first = RulesPass(work, verdict, is_agreed=True), _Search(target, sorted(ordinals)), 0
    # The batch has already been written, so an unreadable source costs only the exact positions and does not hold it.
    with suppress(Unreachable, Unavailable):
        for span in rules.reader.slices():
            first = search.through(rules, span, first)
            if len(search.found) == len(ordinals):
                break
    return search.found


class _Search:
    def __init__(self, target: str, wanted: Sequence[int]) -> None:
        self._target, self._wanted = target, wanted
        self.found: dict[int | None, tuple[Piece, int]] = {}

    def through(self, rules: RulesPass, span: Slice, first: int) -> int:
        """Search one slice whose first event has the ordinal `first`. Return the ordinal that follows its
        last event.
        """
        # Keep the state from before this slice. It counts records, and functions such as str_uuid depend on that count.
        rewound = copy(rules)
        end = first + sum(len(result.outcome.targets.get(self._target, ())) for result in rules.results(span))
        if not (inside := self._wanted[bisect_left(self._wanted, first) : bisect_left(self._wanted, end)]):
            return end
        piece = span.piece
        starts = [span.offset] if piece.target else [record.offset for record in rules.records(span)]
        if len(starts) == 1:
            offset = span.framed.message_at(starts[0])[0] if span.framed else piece.start + starts[0]
            self.found.update(dict.fromkeys(inside, (piece, offset)))
            return end
        cuts = starts[:: max(1, len(starts) // (2 * len(inside)))]
        for start, stop in pairwise([*cuts, span.offset + len(span.data)]):
            data = span.data[start - span.offset : stop - span.offset]
            first = self.through(rewound, replace(span, offset=start, data=data), first)
        return end

"""Finds the records that some of a batch's events came from.

The rules keep no such trail, which would slow every batch. They are repeatable, so they run again instead: over the
slices up to the last event in question, and over ever smaller parts of a slice that gave one.
"""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import pairwise

from shardmill.batch import Piece
from shardmill.errors import Unavailable
from shardmill.ledger.attempt import Verdict
from shardmill.sources.protocol import Unreachable
from workers.delivery import Origins
from workers.rules_pass import RulesPass, Span, Work


def find_origins(work: Work, verdict: Verdict, target: str, ordinals: Collection[int]) -> Origins:
    rules, search, first = RulesPass(work, verdict, is_agreed=True), _Search(target, sorted(ordinals)), 0
    with suppress(Unreachable, Unavailable):  # The batch is written, and must not be held for the sake of a position.
        for span in rules.slices():
            first = search.through(rules, span, first)
            if len(search.found) == len(ordinals):
                break
    return search.found


class _Search:
    def __init__(self, target: str, wanted: Sequence[int]) -> None:
        self._target, self._wanted = target, wanted
        self.found: dict[int | None, tuple[Piece, int]] = {}

    def through(self, rules: RulesPass, span: Span, first: int) -> int:
        """From the ordinal of the span's first event, to that of the event after its last."""
        rewound = copy(rules)  # It counts records, and random values go by that count.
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

"""Lets the live job hold many thousands of batches for a target that is down, while it feeds the others.

Every step of a producer reads the state of each open batch, and each held batch is tried again every few seconds. So
when many are held, all but the oldest are *parked*: they wait in a list, from which a few at a time are taken up.
"""

import time

from shardmill.batch import LIVE
from shardmill.ledger.lane import Lane
from shardmill.ledger.views import OpenBatch, View

_HELD_BEFORE_PARKING = 32
_NEVER_PARKED = 8
"""The oldest held batches stay in view, so that monitoring shows their age and why they are held."""
_TRIES_PER_SECOND = 3


class Parking:
    """Tries the parked batches in turn, as each may be held for other targets. Each try that gets further lets two
    more follow, so the list empties quickly once the target is back.
    """

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._written: dict[str, frozenset[str]] = {}
        """For the batches that were held at the last step, the targets that had taken them."""
        self._credit, self._credited_at = 0.0, time.monotonic()

    def step(self, view: View, window: int) -> None:
        held = [state for state in view.batches if state.lane == LIVE and state.is_held]
        is_crowded = view.parked.count or len(held) > _HELD_BEFORE_PARKING
        parking = {state.id for state in held[_NEVER_PARKED:] if is_crowded and self._may_park(state)}
        self._earn_credit(held, 2 * window)
        trying = sum(state.is_due or state.status == "running" for state in held)
        count = max(0, min(int(self._credit), view.parked.count, 2 * window - trying))
        if parking or count:
            self._lane.park(sorted(parking), count)
        self._credit -= count
        self._written = {state.id: state.written for state in held if state.id not in parking}

    def _may_park(self, state: OpenBatch) -> bool:
        """Running ahead is pointless if no target takes the batches and their bytes stay in the source anyway."""
        has_just_failed = state.status == "waiting" and not state.is_due
        return has_just_failed and bool(state.written or state.spooled)

    def _earn_credit(self, held: list[OpenBatch], most: int) -> None:
        now, written = time.monotonic(), {state.id: state.written for state in held}
        advanced = sum(id not in written or written[id] > before for id, before in self._written.items())
        self._credit = min(most, self._credit + 2 * advanced + _TRIES_PER_SECOND * (now - self._credited_at))
        self._credited_at = now


class OrderedParking:
    """Parks an unbroken run of batches and keeps its order, since only the oldest can be written when the target is
    back. The open batches are therefore those before the run, which it refills, and those after it.
    """

    def __init__(self, lane: Lane) -> None:
        self._lane = lane

    def step(self, view: View, window: int) -> None:
        live, parked = [state for state in view.batches if state.lane == LIVE], view.parked
        before = sum(state.id < parked.first for state in live) if parked.count else _NEVER_PARKED
        run, written = [], parked.written if parked.count else None
        for state in live[before:]:
            # Later batches may be written only to the targets that have taken all parked ones, so one must remain.
            common = state.written if written is None else written & state.written
            if not (common and state.status == "waiting"):
                break
            run.append(state.id)
            written = common
        # Waiting for a long run gives a target that is down for a moment the time to take its batches.
        parking = run if len(run) > _HELD_BEFORE_PARKING - _NEVER_PARKED else []
        count = max(0, min(parked.count, _NEVER_PARKED - before))
        if parking or count:
            self._lane.park(parking, count, written or ())

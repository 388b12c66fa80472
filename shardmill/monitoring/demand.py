"""How many worker processes a job could use, for an autoscaler."""

from collections import Counter

from shardmill.batch import LIVE
from shardmill.ledger.history import CATCH_UP, MINUTE, History, added_up
from shardmill.monitoring.job_status import HostStatus, JobStatus

_UTILISATION = 0.8
_CATCH_UP_SECONDS = 60
"""The time in which the workers should clear a backlog."""


def processes_wanted(history: History, status: JobStatus) -> float:
    """Return enough processes to keep up with what arrives, and to clear the backlog soon.

    A producer opens about two batches for each process, unless it is itself the limit or the job is ordered. So the
    backlog counts only up to the number of open batches, which grows for as long as more workers help.
    """
    if status.state in ("paused", "halted"):
        return 0
    minute = int(status.now // MINUTE) * MINUTE
    recent = added_up(history.minutes(minute - MINUTE, minute + MINUTE))
    seconds_per_byte = _both_lanes(recent, "busy_ms") / 1000 / max(1, _both_lanes(recent, "bytes_read"))
    arriving = max(0, recent["bytes_read"] / (status.now - minute + MINUTE) + min(0, status.backlog_trend))
    keeping_up = arriving * seconds_per_byte / _UTILISATION
    moving = [(host, lane) for host in status.hosts for lane in host.lanes if _is_moving(host, lane)]
    backlog = sum(host.backlog_bytes(lane) for host, lane in moving)
    batches = sum(state.lane == lane for host, lane in moving for state in host.view.batches)
    return max(keeping_up, min(batches, keeping_up + backlog * seconds_per_byte / _CATCH_UP_SECONDS))


def needs_a_worker(status: JobStatus) -> bool:
    """Also true for held batches, since only a worker can find out that their target is back."""
    return status.state not in ("paused", "halted") and any(state.lane_is_owned for state in status.batches)


def _is_moving(host: HostStatus, lane: str) -> bool:
    is_held = any(state.is_held for state in host.view.batches if state.lane == lane)
    return host.is_owned(host.lanes[lane]) and not is_held and not (lane == LIVE and host.view.parked.count)


def _both_lanes(counts: Counter[str], name: str) -> int:
    return counts[name] + counts[CATCH_UP + name]

"""The notices above a job's figures and dead letters. Each tells of the present, and no two tell of the same cause."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from shardmill.alerts import Alert
from shardmill.alerts.advice import is_outage
from shardmill.alerts.checks import GONE_SECONDS
from shardmill.dashboard.replays import Replay
from shardmill.monitoring import Monitor, Overview
from shardmill.monitoring.job_status import HostStatus, JobStatus

_MOST_OF_A_KIND = 3
_REPLAY_SECONDS = 300
_ERROR_SECONDS = 3600
_RESTART = "Start the job again, and it resumes where it stopped."


class Notice(NamedTuple):
    tone: Literal["good", "accent", "warn", "bad"]
    heading: str
    text: str
    is_alert: bool = False


_STATES = {
    "dead": Notice("bad", "The producer is not running.", f"Nothing reads the source. {_RESTART}"),
    "halted": Notice("bad", "Halted at a failed event.", "Fix the rules, and the job resumes at that event."),
    "stopped": Notice("warn", "Stopped.", _RESTART),
    "paused": Notice("warn", "Paused.", "No new records are read until the job is resumed."),
}


def job_notices(
    monitor: Monitor, now: Overview, status: JobStatus, firing: Sequence[tuple[str, Alert]]
) -> list[Notice]:
    """`firing` has each alert with the name of its rule."""
    notices = [*_about_state(now, status), *_about_backfills(status)]
    notices += (
        Notice("warn", f"The target '{name}' is slow or does not answer.", "Events wait until its write has finished.")
        for name in now.slow_targets
        if not any(f"target '{name}'" in problem for problem in now.problems)
    )
    # An alert dates from its last check, and may go on for a window after its cause. So its advice gives way to what
    # is known about the present.
    is_explained = bool(notices)
    for alert in list(_further_alerts(monitor, now.time, firing))[:_MOST_OF_A_KIND]:
        notices.append(Notice("bad", f"Alert: {alert.title}.", "" if is_explained else alert.advice, is_alert=True))
    return notices


def replay_notice(replay: Replay | None, dead_letters: int, now: float) -> Notice | None:
    if not replay or now - (replay.ended or now) > _REPLAY_SECONDS:
        return None
    if replay.state == "running":
        return Notice("accent", "Replaying…", "")
    counts = replay.summary or {}
    summary = "{ingest:,} read, {deliver:,} delivered, {dropped:,} dropped, {failed:,} failed again. "
    text = summary.format_map(counts) if counts else ""
    if replay.state == "done" and not counts.get("failed"):
        return Notice("good", "Replayed.", text)
    if not dead_letters:  # A command has replayed or purged what was left.
        return None
    if counts.get("failed") and (replay.state == "done" or counts["failed"] == counts["ingest"]):
        return Notice("warn", "Replayed, but not all passed." if replay.state == "done" else "None passed.", text)
    return Notice("bad", "The replay did not succeed.", text + replay.message)


def _about_state(now: Overview, status: JobStatus) -> Iterator[Notice]:
    outages = status.outages(live=True)[:_MOST_OF_A_KIND]
    is_running = any(host.is_owned(host.live) for host in status.hosts)
    state, is_finished = _STATES.get(now.state), all(host.live.finished for host in status.hosts)
    if state and now.state in ("halted", "paused") and not (is_running or is_finished):
        state = state._replace(text=f"{state.text} It is not running either, so start it again too.")
    if state and outages and (now.state == "halted" or not is_running):
        # Nothing tries again now, so the cause may well have been mended since.
        causes = "\n".join(each.message for each in outages)
        yield state._replace(text=f"{state.text}\nIts last attempt failed: {causes}")
        return
    if state:
        yield state
    elif not now.workers and any(_lacks_workers(host, now.time) for host in status.hosts):
        yield Notice("bad", "No worker is running.", "Start one with `shardmill worker`. Events wait meanwhile.")
    for outage in outages:
        heading = "The source cannot be read." if outage.action == "ingest" else "Delivery is blocked."
        yield Notice("bad", heading, outage.message)


def _about_backfills(status: JobStatus) -> Iterator[Notice]:
    of_live_job = {each.message for each in status.outages(live=True)}
    for outage in status.outages(live=False)[:_MOST_OF_A_KIND]:
        if outage.message not in of_live_job:
            yield Notice("bad", "The last attempt of a backfill or replay failed.", outage.message)


def _further_alerts(monitor: Monitor, now: float, firing: Sequence[tuple[str, Alert]]) -> Iterator[Alert]:
    """Leave out the alerts on an outage or on a part that is gone. Those have their own notice while they last."""
    groups = monitor.exceptions(now - _ERROR_SECONDS, now + 1) if firing else []
    lasting = {(each.action, each.kind) for each in groups if each.level == "ERROR" and not is_outage(each)}
    for rule, alert in firing:
        is_of_outage = (
            rule == "exceptions" and (alert.labels.get("action"), alert.labels.get("kind", "")) not in lasting
        )
        if not (alert.silenced or is_of_outage or rule == "liveness"):
            yield alert


def _lacks_workers(host: HostStatus, now: float) -> bool:
    return host.is_owned(host.live) and now - (host.live.alone_since or now) >= GONE_SECONDS

"""Shows a run's progress: a bar on a terminal, and otherwise a line every few seconds."""

import sys
import time
from typing import TYPE_CHECKING, Self

from producer.loop import Phase, Progress
from shardmill.core.messages import logs_json, say, size_of

if TYPE_CHECKING:
    import rich.progress

_DRAW_SECONDS = 0.2
_LINE_SECONDS = 10
_WORKERS_START_SECONDS = 5
_NOTICES: dict[Phase, str] = {
    "standby": "standby: another producer holds this job; this one takes over 5 s after that one has gone",
    "paused": "the job is paused; `shardmill resume` restarts it",
    "halted": "the job is halted until its rules are fixed",
    "draining": "stopping once the open batches are delivered; a second signal stops at once",
    "no workers": "waiting for workers; start one with `shardmill worker`, of this release or a later one",
}


class ProgressDisplay:
    def __init__(self, job: str, *, follow: bool, has_bar: bool = True) -> None:
        self._job, self._follow, self._has_bar = job, follow, has_bar
        self._bar: rich.progress.Progress | None = None
        self._began = self._shown_at = self._phase_since = time.monotonic()
        self._phase: Phase = "running"
        self._announced: Phase = "running"
        self._problems: dict[str, float] = {}
        self._recent = [(self._began, 0)]

    def __enter__(self) -> Self:
        if self._has_bar and sys.stderr.isatty() and not logs_json():
            self._bar = _make_bar(self._follow)
            self._task = self._bar.add_task(self._job, total=None, events="", note="")
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def show(self, progress: Progress) -> None:
        now = time.monotonic()
        self._announce(progress, now)
        if now - self._shown_at < (_DRAW_SECONDS if self._bar else _LINE_SECONDS):
            return
        self._shown_at = now
        done, events = progress.counts["bytes_read"], progress.counts["ingest"]
        self._recent = [*(point for point in self._recent if now - point[0] < 1.5 * _LINE_SECONDS), (now, events)]
        (since, events_then), total = self._recent[0], done + progress.remaining_bytes
        figures = f"{events:,} events, {(events - events_then) / max(now - since, _DRAW_SECONDS):,.0f}/s"
        if self._bar:
            note = f"{size_of(progress.remaining_bytes)} waiting" if progress.phase == "running" else progress.phase
            self._bar.update(self._task, completed=done, total=total or None, events=figures, note=note, refresh=True)
        elif not self._follow and total:
            say(f"{done / total:.0%} of {size_of(total)}, {figures}")

    def _announce(self, progress: Progress, now: float) -> None:
        if progress.phase != self._phase:
            self._phase, self._phase_since = progress.phase, now
        is_lasting = self._phase != "no workers" or now - self._phase_since > _WORKERS_START_SECONDS
        if is_lasting and self._phase != self._announced:
            if self._phase in _NOTICES and (self._follow or self._phase != "halted"):
                say(_NOTICES[self._phase])
            elif self._phase == "running":
                say("running")
            self._announced = self._phase
        self._problems = {problem: at for problem, at in self._problems.items() if now - at < 60}
        ending = "" if self._phase == "halted" else "; the batch is held and tried again"
        problems = [problem + ending for problem in progress.problems if self._follow or ending]
        for problem in problems + [f"{progress.source_outage}; trying again"] * bool(progress.source_outage):
            if problem not in self._problems:
                self._problems[problem] = now
                say(problem)


def _make_bar(follow: bool) -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    def text(template: str) -> progress.TextColumn:
        return progress.TextColumn(template, markup=False)

    name, events = text("{task.description}"), text("{task.fields[events]}")
    left = (progress.TimeRemainingColumn(compact=True), text("left"))
    columns = (
        (progress.SpinnerColumn(), name, events, text("{task.fields[note]}"))
        if follow
        else (name, progress.BarColumn(), progress.TaskProgressColumn(), events, *left)
    )
    return progress.Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True)

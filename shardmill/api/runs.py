"""The three kinds of run: the live job, a backfill and a replay.

Each runs a producer on its own lane of the ledger. A run uses signals and forks workers, so it needs the main thread
of a process that belongs to shardmill.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from producer.checked_job import CheckedJob
from producer.loop import Options, Progress
from producer.planning.coverage import backfill_lane
from producer.planning.cutter import Cutter
from producer.planning.protocol import Planner
from producer.planning.replacement_cutter import ReplacementCutter
from producer.planning.replay_planner import ReplayPlanner
from producer.planning.source_planner import PlannerSettings, SourcePlanner
from producer.throttle import Throttle
from shardmill.api.loading import check_with_alerts, check_with_time_limit
from shardmill.api.replacing.exclusion import excluding_replacements
from shardmill.api.summary import RunReport
from shardmill.batch import LIVE, REPLAY, Claim, is_replacement
from shardmill.core.dead_letters import DeadLetterStore
from shardmill.core.messages import count_of, say, size_of
from shardmill.errors import InvalidInput, ShardmillError, Unavailable
from shardmill.job.state import read_state
from shardmill.job.units import byte_count, moment
from shardmill.ledger import metrics
from shardmill.ledger.job import JobLedger
from shardmill.ledger.lane import Lane
from shardmill.ledger.replacement import ReplacementPlan, note_time_settings
from shardmill.ledger.server.connection import shared_url
from shardmill.local.redis_choice import RedisServer, job_redis, open_ledger
from shardmill.local.supervisor import Supervisor
from shardmill.local.workers import PoolSize
from shardmill.sources import time_index
from shardmill.sources.protocol import Reader
from shardmill.sources.stdin import Stdin
from sinks.stdout.printer import OutputClosed, Printer
from sinks.stdout.target import Stdout

Reporter = Callable[[RunReport], None]
"""Is called once when a run ends, before any error about how it ended is raised."""


@contextmanager
def _ending_quietly() -> Iterator[None]:
    """A run whose standard output has lost its reader ends without a report, as is usual before `| head`."""
    with suppress(OutputClosed):
        yield


@_ending_quietly()
def run_live(path: Path, *, follow: bool, pool: PoolSize | None, report: Reporter) -> None:
    checked = check_with_time_limit(path)
    follow = follow or checked.job.source.listens
    run = _Run(checked, pool, report, follow=follow)
    job, no_input_error = run.checked.job, None
    try:
        run.checked.check_source(run.checked.reading(LIVE, follow=follow))
    except InvalidInput as error:
        # A job that has run before may have open batches or a rotated file to finish first.
        if not follow and read_state(job.state_folder) is None:
            raise
        no_input_error = error
    except Unavailable:
        if not follow and read_state(job.state_folder) is None:
            raise
    if pool and not shared_url():
        run.checked.check_variables()  # With a private Redis, only local workers exist, and they share our variables.
    if follow and no_input_error:
        say(f"{no_input_error.cause}; waiting for one")
    with job_redis(job) as server:
        lane = Lane(open_ledger(job, server), LIVE, Claim())
        progress = run.read_source(server, lane)
    is_rotating = any(not shard.gone for shard in lane.shards.values())
    if no_input_error and not follow and not progress.counts["batches"] and not is_rotating:
        raise no_input_error


@_ending_quietly()
def run_backfill(
    path: Path,
    start: str,
    end: str,
    *,
    again: bool,
    replaces: bool,
    rate: str | None,
    workers: str | None,
    report: Reporter,
) -> None:
    checked = check_with_time_limit(path)
    job = checked.job
    if not job.source.can_backfill:
        raise InvalidInput("this source keeps no history, so it has no backfill", str(job.document.path))
    if job.source.time is None:
        raise InvalidInput("a backfill needs 'time' in the source, to know each record's time", str(job.document.path))
    zone = job.source.time.timezone()
    window = moment(start, zone), moment(end, zone)
    if window[0] >= window[1]:
        raise InvalidInput(f"--from {start} is not before --to {end}")
    if replaces and job.source.revises:
        _refuse_targets_that_keep_revisions(checked)
        again, replaces = True, False
    run = _Run(checked, PoolSize.parse(workers), report, prefer_running_workers=workers is None, again=again)
    run.throttle = Throttle(rate) if rate else None
    checked.check_source(checked.reading(LIVE, follow=False))
    with job_redis(job) as server:
        ledger, claim = open_ledger(job, server), Claim(window, job.source.time, job.source.encoding)
        if replaces:
            _replace(run, server, ledger, claim)
            return
        lane = Lane(ledger, backfill_lane(ledger, claim, again=again), claim)
        before = Counter(lane.poll().counts if ledger.lanes().get(lane.name, {}).get("finished") else {})
        counts = run.read_source(server, lane).counts
    was_delivered = before["deliver"] or before["dropped"] or (before + counts)["already_taken"]
    if not counts["batches"] and not again:
        was_delivered = was_delivered or job.source.has_planned(lane.shards, window)
    if not counts["ingest"] and was_delivered:
        raise InvalidInput("this range has been delivered already; add --again to deliver it a second time")
    if counts["already_taken"]:
        say(f"left out {count_of(counts['already_taken'], 'record')} delivered before; --again would include them")


def _refuse_targets_that_keep_revisions(checked: CheckedJob) -> None:
    """A rollup replaces a range by giving its windows their next revision."""
    for name, target in checked.targets.items():
        if not target.keeps_latest_revision:
            raise InvalidInput(f"the target '{name}' keeps every revision of a window; use --again to add the next")


def _replace(run: "_Run", server: RedisServer, ledger: JobLedger, claim: Claim) -> None:
    """Replace what has been delivered for the range, and then deliver the rest of it as any backfill would."""
    from shardmill.api.replacing.replacement import replace_range

    reports: list[RunReport] = []
    staging = replace(run, again=True, report=reports.append)

    def stage(plan: ReplacementPlan) -> None:
        staging.read_source(server, Lane(ledger, plan.lane, claim), partial(ReplacementCutter, plan.shards))

    def report_both(rest: RunReport) -> None:
        counts = sum((each.counts for each in reports), rest.counts)
        incidents = rest.incidents or [incident for each in reports for incident in each.incidents]
        seconds = time.monotonic() - began
        run.report(msgspec.structs.replace(rest, counts=counts, seconds=seconds, incidents=incidents))

    began = time.monotonic()
    replace_range(run.checked, ledger, claim, stage)
    replace(run, report=report_both).read_source(server, Lane(ledger, backfill_lane(ledger, claim, again=False), claim))


@_ending_quietly()
def run_replay(path: Path, *, workers: str | None, report: Reporter) -> None:
    run = _Run(check_with_time_limit(path), PoolSize.parse(workers), report, prefer_running_workers=workers is None)
    job = run.checked.job
    with job_redis(job) as server:
        lane = Lane(open_ledger(job, server), REPLAY, Claim())
        with excluding_replacements(job, lane.job):
            run.produce(server, lane, ReplayPlanner(lane, DeadLetterStore(job.state_folder)))


@dataclass
class _Run:
    checked: CheckedJob
    pool: PoolSize | None
    report: Reporter
    follow: bool = False
    prefer_running_workers: bool = False
    again: bool = False
    throttle: Throttle | None = None

    @property
    def ordered(self) -> bool:
        """`on_failure: stop` implies order, because no event after the failed one may have been written."""
        settings = self.checked.job.settings
        is_needed = any(target.needs_order for target in self.checked.targets.values())
        return settings.ordered or settings.on_failure == "stop" or is_needed

    def read_source(
        self, server: RedisServer, lane: Lane, cutter: Callable[[Lane, Reader, int], Cutter] = Cutter
    ) -> Progress:
        job = self.checked.job
        at_end = job.source.start == "end" and lane.name == LIVE
        max_wait, min_interval = self.checked.max_wait, self.checked.min_interval
        reads_ahead = self.follow and job.source.is_volatile
        is_fixed = job.settings.batch.max_bytes is not None or self.throttle is not None
        planning = PlannerSettings(
            self.follow, max_wait, self.ordered, at_end, self.again, min_interval, reads_ahead, is_fixed
        )
        live = lane.job.lanes().get(LIVE, {}) if lane.name != LIVE else {}
        reading = self.checked.reading(lane.name, follow=self.follow)
        # A replacement does not let its reader jump to the range, or it could not tell whether older input is gone.
        window = None if is_replacement(lane.name) else lane.claim.window
        reading = replace(
            reading, window=window, again=self.again, is_followed=bool(live.get("owned") and live["follow"])
        )
        with closing(job.source.open(reading)) as reader:
            return self.produce(server, lane, SourcePlanner(lane, job.source, reader, planning, say, cutter))

    def produce(self, server: RedisServer, lane: Lane, planner: Planner) -> Progress:
        began, source = time.monotonic(), self.checked.job.source
        note_time_settings(lane.job, time_index.settings_checksum(source, source.time))
        settings = self.checked.job.settings
        batch_bytes = None if settings.batch.max_bytes is None else byte_count(settings.batch.max_bytes)
        options = Options(self.follow, self.ordered, batch_bytes, self.throttle)
        supervisor = Supervisor(
            self.checked, check_with_alerts, server, self.pool, prefer_running_workers=self.prefer_running_workers
        )
        printer = self._printer(lane)
        progress = supervisor.run(lane, planner, options, self._background(server, printer), printer)
        if printer and printer.has_lost_reader():
            raise OutputClosed
        self.checked = supervisor.checked
        has_incidents = any(name.startswith(("failed", "miss:", "warning:")) for name in progress.counts)
        incidents = metrics.incidents(lane.job.client, lane.job.keys) if has_incidents else []
        seconds = time.monotonic() - began
        unfinished = planner.backlog.unfinished
        self.report(RunReport(self.checked.job, progress.counts, seconds, incidents, unfinished, printer is not None))
        self._raise_unless_done(progress, planner, is_staging=is_replacement(lane.name))
        return progress

    def _printer(self, lane: Lane) -> Printer | None:
        if not any(isinstance(target, Stdout) for target in self.checked.targets.values()):
            return None
        if sys.stdout is None:
            raise InvalidInput("the job writes to standard output, which is closed")
        # Batches that were left open would be printed by the next run, ahead of that run's own standard input.
        reads_stdin = isinstance(self.checked.job.source, Stdin) and lane.name != REPLAY
        return Printer(self.checked.placement, lane.name, discards_rest=reads_stdin)

    @contextmanager
    def _background(self, server: RedisServer, printer: Printer | None) -> Iterator[None]:
        """Run the threads of a job. Only a followed job evaluates alert rules, and pays for their import."""
        with printer or nullcontext(), ExitStack() as stack:
            if self.follow:
                from shardmill.alerts import evaluating

                stack.enter_context(evaluating(server.url, self.checked.job.name))
            yield

    def _raise_unless_done(self, progress: Progress, planner: Planner, *, is_staging: bool) -> None:
        """A replacement that has staged all it could read goes on, and checks for itself whether that is enough."""
        counts = progress.counts
        if progress.phase == "halted":
            raise ShardmillError(f"stopped, as on_failure says: {progress.problems[0]}. Fix the rules and run again")
        if is_staging and progress.is_complete:
            return
        if counts["bytes_lost"]:
            raise ShardmillError(
                f"{size_of(counts['bytes_lost'])} of the source vanished unread, and cannot be delivered"
            )
        if self.follow:
            return
        if not progress.is_complete:
            raise ShardmillError("stopped before the end; the same command resumes")
        if problems := planner.backlog.problems:
            raise ShardmillError(f"not everything could be read: {'; '.join(list(problems)[:3])}")
        if counts["failed"] and not counts["deliver"] and counts["failed"] == counts["ingest"] >= counts["scanned"]:
            raise ShardmillError("every record failed")

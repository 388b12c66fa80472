"""Runs one producer until it ends, and keeps what it needs on this machine ready: Redis, workers and targets."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path

from redis import RedisError

from producer.checked_job import CheckedJob
from producer.high_water import HighWater, Markers
from producer.job import Job
from producer.loop import Options, Producer, Progress
from producer.planning.protocol import Planner
from producer.spec_watcher import SpecWatcher
from shardmill.batch import REPLAY
from shardmill.core import garbage_collection
from shardmill.core.dead_letters import DeadLetterStore
from shardmill.core.messages import say
from shardmill.errors import InvalidInput, ShardmillError
from shardmill.job.spec import Spec
from shardmill.job.state import make_ignored_folder
from shardmill.ledger.alerts import AlertLedger
from shardmill.ledger.lane import Lane
from shardmill.ledger.presence import present_workers
from shardmill.ledger.server.broker import make_app
from shardmill.local.addresses import (
    is_remote,
    marker_folders,
    remote_marker_folders,
    source_addresses,
    target_addresses,
)
from shardmill.local.earlier_state import refuse_if_state_is_elsewhere
from shardmill.local.progress import ProgressDisplay
from shardmill.local.redis_choice import RedisServer, record_job
from shardmill.local.workers import LocalWorkers, PoolSize, load_before_fork
from sinks.stdout.printer import OutputClosed, Printer

_PREPARE_SECONDS = 60


class Supervisor:
    def __init__(
        self,
        checked: CheckedJob,
        check: Callable[[Path], CheckedJob],
        server: RedisServer,
        pool: PoolSize | None,
        *,
        prefer_running_workers: bool,
    ) -> None:
        """`check` reads the job file again when it changes.

        With `prefer_running_workers`, local workers are started only if the Redis has none, or loses the ones it had.
        """
        self.checked, self._check = checked, check
        self._server, self._pool, self._prefer_running_workers = server, pool, prefer_running_workers
        self._workers: LocalWorkers | None = None
        self._stack = ExitStack()
        self._prepared_at = -float("inf")
        self._messages_shown: set[str] = set()
        self._published_alerts: object = None

    def run(
        self,
        lane: Lane,
        planner: Planner,
        options: Options,
        background: AbstractContextManager[object],
        printer: Printer | None = None,
    ) -> Progress:
        """`background` is active during the run. It may start threads, so it is entered after workers are forked."""
        checked = self.checked
        for warning in self._server.warnings:
            say(f"warning: {warning}")
        self._prepare_targets()
        self._publish_alert_rules()
        specs = SpecWatcher(checked.job, checked.spec, self._reload)
        app = make_app(self._server.url)
        load_before_fork(app)
        dead_letters = DeadLetterStore(checked.job.state_folder)
        if lane.name == REPLAY:
            lane.job.drop_replayed_letters(dead_letters)
        high_water = HighWater(checked.job.state_folder, record_job(checked.job), self._markers, say)
        producer = Producer(lane, planner, app, specs, dead_letters, high_water, options, say)
        garbage_collection.settle()
        with self._stack:
            if not (self._prefer_running_workers and present_workers(self._server.client)):
                self._start_workers()
            self._stack.enter_context(_stopping_on_signal(producer.stop))
            self._stack.enter_context(closing(specs)).start()
            self._stack.enter_context(background)
            has_bar = not (printer and printer.may_reach_terminal)  # A bar would overwrite events.
            display = ProgressDisplay(checked.job.name, follow=options.follow, has_bar=has_bar)
            self._stack.enter_context(display)

            def each_step(progress: Progress) -> None:
                self._check_services(progress)
                if not (printer and printer.has_lost_reader()):
                    display.show(progress)
                elif printer.discards_rest:
                    producer.stop()
                else:
                    raise OutputClosed

            return producer.run(each_step)

    def _markers(self) -> Markers:
        checked = self.checked
        folders = marker_folders(checked.job) if source_addresses(checked.job) else []
        only_folders = not any(map(is_remote, target_addresses(checked.job)))
        return Markers([folder / checked.placement.marker for folder in folders], only_folders)

    def _start_workers(self) -> None:
        if self._pool and not self._workers:
            self._workers = self._stack.enter_context(LocalWorkers(self._pool, self._server.url))

    def _check_services(self, progress: Progress) -> None:
        if progress.phase == "no Redis" and self._server.private:
            try:
                self._server.private.restart_if_dead()
            except (ShardmillError, OSError) as error:
                self._say_once(str(error).partition("\n")[0])
        if progress.phase != "no Redis":
            self._publish_alert_rules()
        if progress.phase == "no workers":
            self._start_workers()
        if self._workers:
            self._workers.restart_if_dead()
        if time.monotonic() - self._prepared_at > (1 if progress.problems else _PREPARE_SECONDS):
            self._prepare_targets()

    def _publish_alert_rules(self) -> None:
        """Store the job file's alert rules in Redis, so that workers and dashboards can evaluate them too."""
        job = self.checked.job
        if job.settings.alerts != self._published_alerts:
            with suppress(RedisError):
                AlertLedger(self._server.client, job.name).set_file_rules(job.settings.alerts)
                self._published_alerts = job.settings.alerts

    def _prepare_targets(self) -> None:
        """If a target cannot be prepared, the run goes on, and its batches are held until the target is ready."""
        self._prepared_at = time.monotonic()
        checked = self.checked
        for folder in remote_marker_folders(checked.job):
            with suppress(OSError):  # A service's user may have no home, and a job's folder may be read-only.
                make_ignored_folder(folder)
        for name, target in checked.targets.items():
            try:
                target.prepare(checked.placement)
            except (ShardmillError, OSError) as error:
                self._say_once(f"target '{name}' is not ready: {error}")

    def _reload(self) -> tuple[Job, Spec]:
        before, now = self.checked.job, self._check(self.checked.job.document.path)
        needs_restart = ("name", "source", "ordered", "batch")
        for key in needs_restart:
            if getattr(before.settings, key) != getattr(now.job.settings, key):
                raise InvalidInput(f"a change to '{key}' needs a restart", str(before.document.path))
        refuse_if_state_is_elsewhere(now.job)
        with suppress(OSError):  # A full disk must not block the change. The next run will record it.
            record_job(now.job)
        self.checked = now
        self._prepare_targets()
        return now.job, now.spec

    def _say_once(self, message: str) -> None:
        if message not in self._messages_shown:
            self._messages_shown.add(message)
            say(message)


@contextmanager
def _stopping_on_signal(stop: Callable[[], None]) -> Iterator[None]:
    """On the first signal, finish the open batches and stop. On a second, exit at once; the next run finishes them."""
    first_at: float | None = None

    def handle(*_: object) -> None:
        nonlocal first_at
        # `timeout` and shells may signal both the process and its group, which is still one request.
        if first_at is not None and time.monotonic() - first_at > 0.2:
            raise KeyboardInterrupt
        first_at = first_at or time.monotonic()
        stop()

    previous = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    if previous[signal.SIGHUP] == signal.SIG_IGN:  # Under nohup.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

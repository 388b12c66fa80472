"""Celery workers on this machine: in the foreground for `worker`, or as a supervised child for `run`."""

import multiprocessing
import os
import re
import secrets
import signal
import socket
import sys
import threading
import time
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, Self

import msgspec

from shardmill.core import garbage_collection
from shardmill.core.messages import say
from shardmill.core.variables import hide_passwords
from shardmill.errors import InvalidInput, ShardmillError
from shardmill.ledger.server.connection import URL_VARIABLE

if TYPE_CHECKING:
    from celery import Celery

MAX_PROCESSES = 1024
_STOP_SECONDS = 10
_MAX_FAILED_STARTS = 3
_STARTING_SECONDS = 60
"""A worker that fails within this time of its start counts as a failed start."""
_STOPPED_EXIT_CODES = (0, -signal.SIGTERM, -signal.SIGKILL)
"""With these exit codes someone stopped the worker, and it did not fail by itself."""
_killing_pool = threading.Lock()
"""Killing a pool that is still starting makes the worker return. It must not then run its own clean-up as well."""


class PoolSize(msgspec.Struct, frozen=True):
    minimum: int
    maximum: int

    @classmethod
    def parse(cls, text: str | None) -> "PoolSize":
        if text is None:
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
            return cls(cores, cores)
        found = re.fullmatch(r"(?:(\d{1,4}):)?(\d{1,4})", text.strip())
        if not found or not 0 < int(found[1] or found[2]) <= int(found[2]) <= MAX_PROCESSES:
            raise InvalidInput(f"'{text}' is not a number of workers from 1 to {MAX_PROCESSES}, or a range such as 1:8")
        return cls(int(found[1] or found[2]), int(found[2]))

    def __str__(self) -> str:
        return (
            f"{self.minimum} to {self.maximum} processes"
            if self.minimum < self.maximum
            else f"{self.maximum} processes"
        )


def serve(size: PoolSize, stop: Connection | None = None) -> int:
    """Run a Celery worker until it gets a signal or the other end of `stop` is closed."""
    try:
        worker = _make_worker(size, is_supervised=stop is not None)
    except Exception as error:
        raise ShardmillError(hide_passwords(f"the worker cannot start: {type(error).__name__}: {error}")) from None
    if stop:
        threading.Thread(target=_exit_when_closed, args=(stop, worker), daemon=True).start()
    # Celery writes its shutdown notices to this stream, past the log. They would be the only lines that are not JSON.
    sys.__stdout__ = None  # type: ignore[misc]
    garbage_collection.settle()
    worker.start()
    with _killing_pool:
        return int(worker.exitcode or 0)


def load_before_fork(app: "Celery") -> None:
    """Load the parts of Celery that it would otherwise load on first use, once in each forked process."""
    _ = app.amqp, app.events.Dispatcher, app.AsyncResult


def _make_worker(size: PoolSize, *, is_supervised: bool) -> Any:
    from billiard.util import get_pdeathsig

    from workers.celery import app

    load_before_fork(app)
    # Each child of the pool sets its parent-death signal through cffi, which imports a C parser for that. Reading the
    # signal here imports it once for all of them. Only Linux has the signal.
    with suppress(OSError):
        get_pdeathsig()
    # Celery warns about root because of pickled tasks, and these workers accept only JSON.
    warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    return app.Worker(
        hostname=f"{secrets.token_hex(3)}@{socket.gethostname()}",
        concurrency=size.minimum,
        autoscale=(size.maximum, size.minimum) if size.minimum < size.maximum else None,
        without_gossip=True,
        without_mingle=True,
        quiet=True,
        loglevel="CRITICAL" if is_supervised and not os.environ.get("SHARDMILL_DEBUG") else "WARNING",
    )


def _exit_when_closed(stop: Connection, worker: Any) -> None:
    """Exit when the supervisor closes the pipe. Its death closes the pipe too, so no worker outlives it."""
    from billiard.process import active_children
    from billiard.util import get_temp_dir
    from celery.worker import state

    with suppress(EOFError, ConnectionResetError):
        stop.recv()
    deadline = time.monotonic() + 0.1
    while state.active_requests and time.monotonic() < deadline:
        time.sleep(0.002)
    if state.active_requests:
        os.kill(os.getpid(), signal.SIGTERM)  # Let batches of other jobs finish.
        time.sleep(_STOP_SECONDS)
    # Celery's own shutdown takes over a second even when idle, so kill the pool instead. If that interrupts a batch,
    # the ledger has it run again.
    _killing_pool.acquire()
    # The main thread would report the children as lost, or that it could not start them.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    for step in worker.steps:
        if step.alias == "Presence":
            step.stop(worker)
    for child in active_children():
        with suppress(OSError):
            os.kill(child.pid, signal.SIGKILL)
            os.waitpid(child.pid, 0)
    with suppress(OSError):
        os.rmdir(get_temp_dir())
    # Kill the whole process group, because a pool that was still starting may have forked another child meanwhile.
    os.killpg(os.getpid(), signal.SIGKILL)


def _serve_supervised(size: PoolSize, url: str, stop: Connection, supervisor_end: Connection | None) -> None:
    os.setpgid(0, 0)  # Ctrl-C goes to the supervisor alone, which drains before it stops the workers.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    if supervisor_end:
        supervisor_end.close()
    os.environ[URL_VARIABLE] = url
    os.dup2(2, 1)  # Standard output is reserved for the command's result.
    try:
        sys.exit(serve(size, stop))
    except ShardmillError as error:
        stop.send(str(error)[:1000])  # This fits in the pipe's buffer, so the send cannot block.
        sys.exit(1)


class LocalWorkers:
    """Enter this before starting any thread. The first worker is forked, which saves importing everything again."""

    def __init__(self, size: PoolSize, url: str) -> None:
        self._size, self._url = size, url
        self._failed_starts = 0

    def __enter__(self) -> Self:
        self._start("fork")
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.close()
        self._process.join(_STOP_SECONDS + 2)
        self._kill_group()

    def restart_if_dead(self) -> None:
        """Replace a worker that has died. Raise if it keeps failing at its start, since no batch would ever run."""
        age = time.monotonic() - self._started_at
        if self._process.is_alive() or age < 1:
            return
        has_failed = self._process.exitcode not in _STOPPED_EXIT_CODES and age < _STARTING_SECONDS
        self._failed_starts = self._failed_starts + 1 if has_failed else 0
        self._kill_group()
        if self._failed_starts == _MAX_FAILED_STARTS:
            raise ShardmillError(f"{self._cause_of_failure()}. Once that is fixed, the same command resumes")
        say("the local worker has died; starting another")
        self._stop.close()
        self._start("spawn")

    def _cause_of_failure(self) -> str:
        with suppress(EOFError, OSError):
            if self._stop.poll():
                return str(self._stop.recv())
        status = self._process.exitcode
        ending = f"exits with status {status}" if status > 0 else f"is ended by a signal ({signal.strsignal(-status)})"
        return f"the worker cannot start: each time it {ending}. SHARDMILL_DEBUG=1 shows its log"

    def _start(self, method: str) -> None:
        context: Any = multiprocessing.get_context(method)
        watched, self._stop = context.Pipe()
        inherited = self._stop if method == "fork" else None
        self._process = context.Process(target=_serve_supervised, args=(self._size, self._url, watched, inherited))
        self._process.start()
        self._started_at = time.monotonic()
        watched.close()

    def _kill_group(self) -> None:
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()

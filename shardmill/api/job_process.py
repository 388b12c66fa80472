"""The child process of `shardmill.run_job`. It runs the job as the `run` command does, and sends back one answer."""

import os
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from shardmill.api.jobs import RunFailed, RunResult
from shardmill.core import garbage_collection
from shardmill.core.messages import abridged, describe_os_error
from shardmill.errors import InvalidInput, ShardmillError, Unavailable


def main(descriptor: int) -> None:
    garbage_collection.defer()
    # A process inherits which signals are ignored or blocked, and a run relies on several of them.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    connection = Connection(descriptor)
    path, workers = connection.recv()
    try:
        threading.Thread(target=_interrupt_when_asked, args=[connection], daemon=True).start()
        answer = _run(Path(path), workers)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    except KeyboardInterrupt:
        answer = RunFailed("stopped before the end; running the job again resumes it")
    with suppress(OSError):  # The caller may have died.
        connection.send(answer)


def _interrupt_when_asked(connection: Connection) -> None:
    """Stop the run as Ctrl-C would, when the caller asks for that or dies.

    Workers may be forked while this thread exists. That is safe because it only waits, and holds no lock.
    """
    connection.poll(None)
    os.kill(os.getpid(), signal.SIGINT)


def _run(path: Path, workers: str | None) -> RunResult | ShardmillError:
    from shardmill.api.runs import run_live  # Imported late, so that the collector is already deferred.
    from shardmill.api.summary import RunReport
    from shardmill.local.workers import PoolSize

    results: list[RunResult] = []

    def keep(report: RunReport) -> None:
        results.append(RunResult(**report.summary, notes=list(map(abridged, report.notes))))

    try:
        run_live(path, follow=False, pool=PoolSize.parse(workers), report=keep)
    except OSError as error:
        return RunFailed(abridged(describe_os_error(error)))
    except InvalidInput as error:
        # Errors are rebuilt as their documented classes, without passwords. Their subclasses cannot all be unpickled.
        return InvalidInput(abridged(error.cause), error.file, error.line, error.column)
    except Unavailable as error:
        return Unavailable(abridged(str(error)))
    except ShardmillError as error:
        failure = RunFailed(abridged(str(error)))
        failure.result = results[0] if results else None
        return failure
    return results[0] if results else RunFailed("standard output was closed; running the job again resumes it")

"""The Celery app, its one task, and the signal handlers that report the task's end to the ledger."""

import gc
import logging
import socket
import warnings
from functools import cache
from typing import Any

from celery import Task, signals
from celery.exceptions import CPendingDeprecationWarning, WorkerLostError
from celery.utils.nodenames import node_format
from redis import RedisError

from shardmill.core import garbage_collection
from shardmill.core.logs import log_like_messages
from shardmill.errors import InvalidInput
from shardmill.ledger.attempt import Attempt
from shardmill.ledger.server.broker import OUTAGES, TASK, make_app
from shardmill.ledger.server.connection import Client, connect, required_url
from workers.batch_run import BatchHeld, Finished, run_batch
from workers.lifecycle import BacklogAutoscaler, Presence

try:
    app = make_app(required_url())
except InvalidInput as error:
    raise SystemExit(f"shardmill: {error}") from None
app.conf.worker_autoscaler = BacklogAutoscaler
app.steps["worker"].add(Presence)
log = logging.getLogger("shardmill")
_FILE_FORMAT = "[%(asctime)s: %(levelname)s/%(processName)s] %(message)s"


@cache
def _client() -> Client:
    return connect(required_url())


@app.task(name=TASK, bind=True, throws=(BatchHeld, RedisError))  # type: ignore[untyped-decorator]
def batch_task(task: Task, job: str, host: str, batch: str, only: list[str] | None = None) -> Finished | str:
    return run_batch(Attempt(_client(), job, host, batch, task.request.id), only) or "nothing to commit"


@signals.task_prerun.connect  # type: ignore[untyped-decorator]
def free_last_batch(**_: Any) -> None:
    """Celery still holds a task's result when it signals the task's end, so this waits for the next task."""
    garbage_collection.collect_between_tasks()


@signals.task_success.connect  # type: ignore[untyped-decorator]
def commit(result: object, **_: Any) -> None:
    """Commit a finished batch. If the process dies before this runs, the lease expires and the batch is sent again."""
    if isinstance(result, Finished):
        try:
            result.commit()
        except RedisError as error:
            log.warning("a batch will run again, as Redis did not take its commit: %s", error)


@signals.task_failure.connect  # type: ignore[untyped-decorator]
def release(task_id: str, exception: BaseException, args: list[str], **_: Any) -> None:
    """Give a failed batch back at once, so that it need not wait for its lease to expire.

    If the pool's child process was killed, Celery calls this in the parent.
    """
    attempt = Attempt(_client(), args[0], args[1], args[2], task_id)
    try:
        if isinstance(exception, BatchHeld):
            attempt.release(exception.kind, exception.problem, exception.done)
        elif isinstance(exception, WorkerLostError):
            attempt.release("died", "a worker process died during a batch")
    except RedisError as error:
        log.warning("a batch stays leased for a few seconds, as Redis did not take it back: %s", error)


@signals.setup_logging.connect  # type: ignore[untyped-decorator]
def set_up_logging(loglevel: int, logfile: str | None, **_: Any) -> None:
    """Celery leaves logging alone if this signal has a handler, so its option `--logfile` is applied here."""
    if logfile:
        logging.basicConfig(level=loglevel, filename=node_format(logfile, socket.gethostname()), format=_FILE_FORMAT)
    else:
        log_like_messages(loglevel, OUTAGES)


@signals.celeryd_after_setup.connect  # type: ignore[untyped-decorator]
def ignore_deprecations(**_: Any) -> None:
    """At each outage Celery warns of a default that the app sets. It turns that on while it sets up logging."""
    warnings.simplefilter("ignore", CPendingDeprecationWarning)


@signals.worker_process_init.connect  # type: ignore[untyped-decorator]
def freeze_inherited_objects(**_: Any) -> None:
    """Exempt all that a child inherits from garbage collection, which would otherwise copy its shared memory pages."""
    gc.freeze()

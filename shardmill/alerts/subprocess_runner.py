"""Running a rule's query and sending a notification, either in this process or in a subprocess.

Producers and workers evaluate alerts too. They fork and must use little memory, so they leave these two steps, which
load DuckDB and Apprise, to a subprocess.
"""

import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import cache

import msgspec

from shardmill.alerts.checks import QueryRequest, QueryResult
from shardmill.alerts.records import Notice
from shardmill.errors import ShardmillError
from shardmill.ledger.server.connection import connect
from shardmill.monitoring import Monitor

TIMEOUT_SECONDS = 60
_MAX_ROWS, _MAX_CHARACTERS = 1000, 1024

fork_lock = threading.Lock()
"""Stops the process from forking while the evaluator thread works.

A child that is forked while that thread imports a module inherits the import lock, and would wait for it forever.
"""
os.register_at_fork(before=fork_lock.acquire, after_in_parent=fork_lock.release, after_in_child=fork_lock.release)


def run_query(monitor: Monitor, request: QueryRequest) -> QueryResult:
    from shardmill.monitoring.query_targets import ledger_rows
    from shardmill.query import engine
    from shardmill.query.database import Limits
    from shardmill.query.rows import Range

    limits = Limits(seconds=TIMEOUT_SECONDS - 10, memory=128 << 20)
    result = engine.run_query(
        request.query, ledger_rows(monitor, request.target), Range(request.start, request.end), limits=limits
    )
    rows = [dict(zip(result.columns, map(_truncated, row), strict=True)) for row in result.rows[:_MAX_ROWS]]
    return QueryResult(rows, result.columns if result.events is None else None, result.remarks)


def send(notice: Notice) -> None:
    from shardmill.alerts.notification import notify

    notify(notice)


@cache
def apprise_schemes() -> list[str]:
    """Return the URL schemes of Apprise's services."""
    script = "from apprise.manager_plugins import NotificationManager; print(*NotificationManager().schemas())"
    return subprocess.check_output([sys.executable, "-P", "-c", script], text=True, timeout=TIMEOUT_SECONDS).split()


def _truncated(value: object) -> object:
    return value[:_MAX_CHARACTERS] if isinstance(value, str) else value


class _Request(msgspec.Struct):
    url: str
    query: QueryRequest | None = None
    notice: Notice | None = None


class _Reply(msgspec.Struct):
    result: QueryResult = QueryResult([], None)
    error: str = ""


@dataclass(frozen=True)
class SubprocessRunner:
    """Runs each request in a new process. It is passed through a pipe, because anyone can read a command line.

    The caller must hold `fork_lock`, which is released while the subprocess runs.
    """

    redis_url: str

    def run_query(self, _: Monitor, query: QueryRequest) -> QueryResult:
        return self._run(_Request(self.redis_url, query=query))

    def send(self, notice: Notice) -> None:
        self._run(_Request("", notice=notice))

    def _run(self, request: _Request) -> QueryResult:
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        fork_lock.release()
        try:
            line = msgspec.json.encode(request) + b"\n"
            done = subprocess.run(
                command, input=line, capture_output=True, timeout=TIMEOUT_SECONDS, start_new_session=True
            )
            reply = msgspec.json.decode(done.stdout, type=_Reply)
        except subprocess.TimeoutExpired:
            raise ShardmillError(f"there was no answer within {TIMEOUT_SECONDS} s") from None
        except (OSError, msgspec.DecodeError):
            raise ShardmillError("its subprocess could not start, or died") from None
        finally:
            fork_lock.acquire()
        if reply.error:
            raise ShardmillError(reply.error)
        return reply.result


def serve() -> None:
    request, reply = msgspec.json.decode(sys.stdin.buffer.readline(), type=_Request), _Reply()
    try:
        if request.query:
            reply.result = run_query(Monitor(connect(request.url), request.query.job), request.query)
        if request.notice:
            send(request.notice)
    except ShardmillError as error:
        reply.error = str(error)
    sys.stdout.buffer.write(msgspec.json.encode(reply))

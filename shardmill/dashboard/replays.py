"""Replays dead letters by running `shardmill failed replay` as a child process."""

import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from producer.job import Job
from shardmill.core.variables import hide_passwords

RUN_MODULE = (sys.executable, "-P", "-m")
"""Runs a module. `-P` keeps a file in the current folder from hiding a module of this installation."""
_DRAIN_SECONDS = 20


@dataclass(frozen=True)
class Replay:
    state: Literal["running", "done", "failed"]
    started: float
    summary: dict[str, Any] | None = None
    message: str = ""
    ended: float | None = None


class Replays:
    """Tracks the latest replay of each job, and runs at most one at a time for a job."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: dict[str, Replay] = {}
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def latest(self, name: str) -> Replay | None:
        return self._latest.get(name)

    def start(self, job: Job) -> Replay:
        with self._lock:
            if job.name not in self._children:
                self._children[job.name] = subprocess.Popen(
                    [*RUN_MODULE, "shardmill", "failed", "replay", "--json", "--", job.document.path],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
                self._latest[job.name] = Replay("running", time.time())
                threading.Thread(target=self._await_end, args=[job.name], daemon=True).start()
            return self._latest[job.name]

    def _await_end(self, name: str) -> None:
        output, messages = self._children[name].communicate()
        with self._lock:
            child, started = self._children.pop(name), self._latest[name].started
            summary = msgspec.json.decode(output) if output.endswith(b"}\n") else None
            message = "\n".join(messages.decode(errors="replace").replace("shardmill: ", "").splitlines()[-5:])
            state: Literal["done", "failed"] = "failed" if child.returncode else "done"
            self._latest[name] = Replay(state, started, summary, hide_passwords(message), time.time())

    def close(self) -> None:
        """Stop the running replays. That loses nothing, because the next replay resumes the work."""
        children = list(self._children.values())
        for child in children:
            child.terminate()
        for child in children:
            try:
                child.wait(_DRAIN_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()

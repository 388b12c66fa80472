"""Runs a listener in a process of its own, so that it answers while the producer is busy or waits for Redis.

The producer writes the settings to the process's standard input, and closes that to stop it; so it also stops when the
producer is killed. The process reports on its standard output, one `Status` to a line.
"""

import os
import pickle
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from shardmill.core.messages import say
from shardmill.errors import ShardmillError
from shardmill.sources.protocol import Reading

if TYPE_CHECKING:
    from shardmill.sources.listening.source import Listener

_RESTART_SECONDS = 1
_EXIT_SECONDS = 10


class Status(msgspec.Struct, omit_defaults=True):
    is_listening: bool = False
    outage: str = ""
    warning: str = ""
    lost_messages: int = 0
    """This and `lost_bytes` count since the previous status."""
    lost_bytes: int = 0


class Losses(msgspec.Struct, frozen=True):
    """What the listener has dropped during one run of the job."""

    run: str
    messages: int = 0
    size: int = 0


class ListenerProcess:
    def __init__(self, source: "Listener", reading: Reading) -> None:
        self._source, self._reading = source, reading
        self._process: subprocess.Popen[bytes] | None = None
        self._start_at = 0.0
        self._has_listened = self._is_stopping = False
        self.outage = ""
        self.losses = Losses(uuid.uuid4().hex)

    @property
    def has_stopped(self) -> bool:
        return self._is_stopping and not self._process

    def tend(self) -> list[str]:
        """Start the process if it is not running, take its reports, and return the warnings among them.

        A listener that fails before it has ever listened, as on a port that is taken, ends the run.
        """
        if not (self._process or self._is_stopping) and time.monotonic() >= self._start_at:
            self._start()
        if not (process := self._process):
            return []
        assert process.stdout
        has_ended = process.poll() is not None
        statuses = msgspec.json.Decoder(Status).decode_lines(process.stdout.read() or b"")
        for status in statuses:
            self._note(status)
        if has_ended:
            self.close(keep_listening=True)
            if not self._is_stopping:
                self.outage = self.outage or f"the listener ended with status {process.returncode}"
                if process.returncode > 0 and not self._has_listened:
                    raise ShardmillError(self.outage)
                self._start_at = time.monotonic() + _RESTART_SECONDS
        return [status.warning for status in statuses if status.warning]

    def stop(self) -> None:
        self._is_stopping = True
        self._close_input()

    def close(self, *, keep_listening: bool = False) -> None:
        self._is_stopping |= not keep_listening
        self._close_input()
        if process := self._process:
            with process, suppress(subprocess.TimeoutExpired):
                try:
                    process.wait(_EXIT_SECONDS)
                finally:
                    process.kill()
        self._process = None

    def _close_input(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()

    def _start(self) -> None:
        command = [sys.executable, "-P", "-m", __package__]
        process = self._process = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert process.stdin and process.stdout
        os.set_blocking(process.stdout.fileno(), False)
        with suppress(BrokenPipeError):
            pickle.dump((self._source, self._reading), process.stdin)

    def _note(self, status: Status) -> None:
        if status.is_listening and not self._has_listened:
            self._has_listened = True
            say(f"listening for {self._source.describe()}")
        self.outage, losses = status.outage, self.losses
        self.losses = Losses(losses.run, losses.messages + status.lost_messages, losses.size + status.lost_bytes)

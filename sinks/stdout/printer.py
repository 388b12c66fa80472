"""The command's side of the `stdout` target: a thread that prints the batches that workers hand it, one at a time.

A worker connects to a Unix socket, sends a batch's key with the descriptor of a file that holds its lines, and waits
for one byte, which says that the batch has been printed.
"""

import os
import re
import select
import shutil
import socket
import stat
import tempfile
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import IO, Self
from zlib import crc32

from shardmill.core.descriptors import is_ready
from sinks.protocol import Placement

SOCKET_ROOT = Path("/tmp")
"""Not `TMPDIR`, which may differ between processes, and be too long for a socket's path."""
_WRITE_BYTES = 256 << 10
_KEY_BYTES = 4096
_REMEMBERED_BATCHES = 10_000
_TERMINAL_CONTROL = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""The control characters that JSON does not have to escape."""


class OutputClosed(Exception):
    """Ends a run because the reader of its standard output has left."""


def _job_prefix(placement: Placement) -> str:
    return f"{placement.marker.lstrip('.')}-stdout-"


def _lane_prefix(placement: Placement, lane: str) -> str:
    return f"{_job_prefix(placement)}{crc32(lane.encode()):08x}-"


def find_sockets(placement: Placement, lane: str) -> list[str]:
    """Return the sockets of the job's commands on this machine, in the order in which to try them.

    Those of the batch's lane come first, and among them the oldest, since a later command for the same lane stands by.
    The others follow because a command also finishes the batches of a lane whose own command has died.
    """
    found, own = [], _lane_prefix(placement, lane)
    for folder in SOCKET_ROOT.glob(f"{_job_prefix(placement)}*"):
        with suppress(FileNotFoundError):
            if folder.lstat().st_uid == os.geteuid():  # Another user must not get the events.
                started = folder.name.split("-")[-2]
                found.append((not folder.name.startswith(own), started, f"{folder}/socket"))
    return [path for *_, path in sorted(found)]


class Printer:
    def __init__(self, placement: Placement, lane: str, output: int = 1, *, discards_rest: bool = False) -> None:
        """If the reader of `output` leaves, the batches that follow fail and stay open. With `discards_rest` they count
        as printed instead.
        """
        self._prefix, self._output, self.discards_rest = _lane_prefix(placement, lane), output, discards_rest
        self._printed: deque[bytes] = deque(maxlen=_REMEMBERED_BATCHES)
        self._error: OSError | None = None
        self._is_terminal = os.isatty(output)
        self._is_stopping = False

    def __enter__(self) -> Self:
        self._folder = tempfile.mkdtemp(prefix=f"{self._prefix}{time.time_ns():016x}-", dir=SOCKET_ROOT)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"{self._folder}/socket")
        self._listener.listen(socket.SOMAXCONN)
        threading.Thread(target=self._serve, name="stdout", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        """This does not wait for the thread, which a reader that has stalled may be blocking."""
        self._is_stopping = True
        with socket.socket(socket.AF_UNIX) as waker, suppress(OSError):
            waker.connect(f"{self._folder}/socket")
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def may_reach_terminal(self) -> bool:
        """True unless the output is a file. The last program of a pipeline usually writes to the terminal."""
        return not stat.S_ISREG(os.fstat(self._output).st_mode)

    def has_lost_reader(self) -> bool:
        """Whether the reader has left, as `head` does. Raise `OSError` if a write has failed for another reason."""
        if self._error and not isinstance(self._error, ConnectionError):
            raise OSError(self._error.errno, self._error.strerror, "standard output")
        return bool(self._error) or is_ready(self._output, select.POLLERR | select.POLLHUP, timeout=0)

    def _serve(self) -> None:
        with self._listener:
            while not self._is_stopping:
                with suppress(OSError), self._listener.accept()[0] as worker:  # The worker may have been killed.
                    key, descriptors, _, _ = socket.recv_fds(worker, _KEY_BYTES, 1)
                    for descriptor in descriptors:
                        with open(descriptor, "rb") as lines:
                            if self._print_once(key, lines):
                                worker.send(b".")

    def _print_once(self, key: bytes, lines: IO[bytes]) -> bool:
        """Return whether the batch is done with."""
        if key in self._printed:
            return True
        if not self._error:
            try:
                self._copy(lines)
            except OSError as error:
                self._error = error
            else:
                self._printed.append(key)
                return True
        return self.discards_rest and isinstance(self._error, ConnectionError)

    def _copy(self, lines: IO[bytes]) -> None:
        lines.seek(0)
        while data := lines.read(_WRITE_BYTES):
            if self._is_terminal:  # Text from logs must not send commands to the terminal.
                text = (data + lines.readline()).decode()
                data = _TERMINAL_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode()
            rest = memoryview(data)
            while rest:
                try:
                    rest = rest[os.write(self._output, rest) :]
                except BlockingIOError:  # The parent process has made the pipe non-blocking.
                    is_ready(self._output, select.POLLOUT, timeout=None)

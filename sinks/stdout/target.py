"""The settings of the `stdout` target, and a worker's side of it."""

import socket
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import ClassVar

from shardmill.core.events import encode_lines
from shardmill.errors import MissingDependency, Unavailable
from sinks.protocol import Delivery, Draft, Placement, Target
from sinks.stdout.printer import SOCKET_ROOT, find_sockets

_NO_PRINTER = (
    "only a worker that shares its machine and user with the job's command can print to that command's standard "
    "output, and the job must have had this target when the command started"
)


class Stdout(Target, frozen=True, kw_only=True):
    """Each batch is printed once in a run. One that was open when a run ended is printed again by the next."""

    writes_whole_parts: ClassVar[bool] = True

    keep_order: bool = True
    """Print each shard's events in the order of their records, by making the job `ordered`. With `false`, workers
    share a shard, and batches are printed as they finish."""

    @property
    def needs_order(self) -> bool:
        return self.keep_order

    def check(self, placement: Placement) -> None:
        """Try the folder for the command's socket. A real socket there would be sent a running job's batches."""
        tempfile.TemporaryFile(dir=SOCKET_ROOT).close()

    def stage(self, delivery: Delivery) -> Draft:
        if not find_sockets(delivery.placement, delivery.lane):
            raise MissingDependency(_NO_PRINTER)
        return _Staged(delivery)


class _Staged:
    """The printer is given the open file and not its bytes, so a worker that dies cannot leave half a batch printed."""

    def __init__(self, delivery: Delivery) -> None:
        self._delivery, self._size = delivery, 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def add(self, events: Sequence[object]) -> None:
        self._size += self._file.write(encode_lines(events))

    def publish(self) -> int:
        if not self._size:
            return 0
        self._file.flush()
        with self._connect() as printer:
            socket.send_fds(printer, [self._delivery.batch_key.encode()], [self._file.fileno()])
            if not printer.recv(1):  # This waits for as long as the reader of standard output does.
                raise Unavailable("Unavailable: standard output was closed before the whole batch was printed")
        return self._size

    def close(self) -> None:
        self._file.close()

    def _connect(self) -> socket.socket:
        for path in find_sockets(self._delivery.placement, self._delivery.lane):
            with socket.socket(socket.AF_UNIX) as connection, suppress(ConnectionRefusedError, FileNotFoundError):
                connection.connect(path)  # A command that was killed has left a socket that refuses.
                return connection.dup()
        raise MissingDependency(_NO_PRINTER)

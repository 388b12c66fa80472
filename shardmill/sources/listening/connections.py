"""One sender's connection."""

import asyncio
import socket
import time
from collections import deque
from collections.abc import Callable, Sized
from contextlib import suppress
from typing import Any, cast

_LARGEST_READ, _SMALLEST_READ = 256 << 10, 16 << 10
_ALL_READS = 8 << 20
"""A connection that is held back keeps a read or two in memory, so reads shrink when there are many connections."""
_buffer = memoryview(bytearray(_LARGEST_READ))


def sender_of(address: Any) -> str:
    """A socket that takes both IP versions reports an IPv4 sender as `::ffff:192.0.2.1`."""
    return str(address[0] if address else "").removeprefix("::ffff:")


class Connection(asyncio.BufferedProtocol):
    """Stands before a protocol, to note when its sender was last heard and to set the size of each read."""

    def __init__(self, inner: asyncio.Protocol, all_connections: Sized) -> None:
        self._inner, self._all = inner, all_connections
        self.transport: asyncio.Transport | None = None
        self.heard = time.monotonic()
        self.is_lost = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if transport.get_extra_info("sslcontext") and self._read_size < _LARGEST_READ:
            # The TLS layer reads ahead, and keeps all that the socket's buffer held, twice.
            cast(Any, transport).set_read_buffer_limits(self._read_size)
            with suppress(OSError):
                transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, self._read_size)
        self._inner.connection_made(transport)

    @property
    def _read_size(self) -> int:
        return max(_SMALLEST_READ, _ALL_READS // (1 + len(self._all)))

    def get_buffer(self, sizehint: int) -> memoryview:
        return _buffer[: self._read_size]

    def buffer_updated(self, nbytes: int) -> None:
        self.heard = time.monotonic()
        self._inner.data_received(bytes(_buffer[:nbytes]))

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_lost.set()
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()


class Stream(asyncio.Protocol):
    """A connection that a coroutine reads. Unlike asyncio's streams it copies nothing, and what has arrived can still
    be read after a reset.
    """

    def __init__(self, on_open: Callable[["Stream"], None], idle_seconds: float) -> None:
        self._on_open, self._idle_seconds = on_open, idle_seconds
        self._chunks: deque[bytes] = deque()
        self._has_changed = asyncio.Event()
        self._is_over = self._is_paused = self._has_unsent_answers = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.sender = sender_of(transport.get_extra_info("peername"))
        self._on_open(self)

    def data_received(self, data: bytes) -> None:
        if self._chunks and not self._is_paused:
            self._is_paused = True
            self._transport.pause_reading()
        self._chunks.append(data)
        self._has_changed.set()

    def eof_received(self) -> bool:
        """Return whether answers can still be sent, which TLS does not allow."""
        self._is_over = True
        self._has_changed.set()
        return self._transport.can_write_eof()

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_over = True
        self.resume_writing()

    def pause_writing(self) -> None:
        self._has_unsent_answers = True

    def resume_writing(self) -> None:
        self._has_unsent_answers = False
        self._has_changed.set()

    @property
    def has_ended(self) -> bool:
        """Whether the sender has closed the connection, and all of it has been read."""
        return self._is_over and not self._chunks

    async def read(self, *, is_expected: bool) -> bytes:
        """Return b'' at the end. If more `is_expected`, as within a message, a long silence is the end too.

        Nothing is read from a sender that does not read its answers.
        """
        with suppress(TimeoutError):
            while self._has_unsent_answers or not (self._chunks or self._is_over):
                self._has_changed.clear()
                async with asyncio.timeout(self._idle_seconds if is_expected else None):
                    await self._has_changed.wait()
        data = self._chunks.popleft() if self._chunks else b""
        if self._is_paused and not (self._chunks or self._transport.is_closing()):
            self._is_paused = False
            self._transport.resume_reading()
        return data

    def write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def close(self) -> None:
        self._transport.close()

"""What every protocol's server needs: sockets, TLS, the limits on connections, and an orderly stop."""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from ssl import SSLError
from typing import Any

from shardmill.errors import ShardmillError
from shardmill.job.units import byte_count, seconds
from shardmill.sources.listening.connections import Connection, Stream, sender_of
from shardmill.sources.listening.memory import MessageMemory
from shardmill.sources.listening.reports import Refused, Reports
from shardmill.sources.listening.source import Listener
from shardmill.sources.listening.spool import Spool

_REPORT_SECONDS = 0.25
_HANDSHAKE_SECONDS = 10
_QUIET_SECONDS = 0.2
_DRAIN_SECONDS = 2


class Server:
    def __init__(self, source: Listener, job_folder: Path, spool_folder: Path, reports: Reports) -> None:
        self._source, self.job_folder, self.reports = source, job_folder, reports
        self.spool = Spool(spool_folder, source.type_name, byte_count(source.spool_limit))
        self.memory = MessageMemory()
        self.max_size, self.idle_seconds = byte_count(source.max_size), seconds(source.idle_timeout)
        self.token = source.secret()
        self.is_stopping = False
        self.on_stop = AsyncExitStack()
        """What closes the ports. It runs before the open connections are drained."""
        self._tls = source.tls.context(job_folder) if source.tls else None
        self._connections: set[Connection] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def bind(self, kind: socket.SocketKind) -> socket.socket:
        host = self._source.host()
        bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind)
        bound.setblocking(False)
        self.on_stop.callback(bound.close)
        if kind == socket.SOCK_STREAM:
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        try:
            bound.bind((host, self._source.port))
        except OSError as error:
            raise ShardmillError(f"cannot listen on {self._source.endpoint()}: {error.strerror}") from None
        return bound

    def accept(self, make_protocol: Callable[[], asyncio.Protocol]) -> None:
        listening = self.bind(socket.SOCK_STREAM)
        listening.listen(socket.SOMAXCONN)
        accepting = asyncio.create_task(self._accept(listening, make_protocol))

        async def stop_accepting() -> None:
            accepting.cancel()
            await asyncio.wait([accepting])
            with suppress(OSError):  # The senders of connections that still wait may already have sent.
                while True:
                    self._admit(*listening.accept(), make_protocol)

        self.on_stop.push_async_callback(stop_accepting)

    def accept_streams(self, handle: Callable[[Stream], Awaitable[None]], *, announces_stop: bool = False) -> None:
        """With `announces_stop`, senders see the connection close while the listener still reads what is under way."""

        def announce_stop() -> None:
            for transport in [each.transport for each in self._connections]:
                if transport and transport.can_write_eof() and not transport.is_closing():
                    transport.write_eof()

        if announces_stop:
            self.on_stop.callback(announce_stop)

        async def serve(stream: Stream) -> None:
            try:
                await handle(stream)
            except Refused as refused:
                self.reports.refused(stream.sender, refused)
            finally:
                stream.close()

        self.accept(lambda: Stream(lambda stream: self._start(serve(stream)), self.idle_seconds))

    async def run(self, stop: asyncio.Event) -> None:
        async with self.on_stop:
            await self._source.listen(self)
            writing = asyncio.create_task(self.spool.run())
            while not (stop.is_set() or writing.done()):
                self.reports.send(self.spool.outage)
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), _REPORT_SECONDS)
            self.is_stopping = True
            self.spool.lift_limit()
        if writing.done():
            writing.result()
        await self._drain()
        self.spool.close()
        await writing
        self.reports.lose(0, self.spool.queued_bytes)
        self.reports.send("")

    async def _drain(self) -> None:
        """Take what senders have already handed over, because some protocols cannot ask for it again."""
        until = time.monotonic() + _DRAIN_SECONDS
        while self._connections and time.monotonic() < until:
            began = time.monotonic()
            await asyncio.wait(self._tasks, timeout=_QUIET_SECONDS)
            if not self.spool.queued_bytes and all(each.heard < began for each in self._connections):
                break
        for connection in list(self._connections):
            if connection.transport:
                connection.transport.close()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_DRAIN_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.spool.wait_until_written(), _DRAIN_SECONDS)

    async def _accept(self, listening: socket.socket, make_protocol: Callable[[], asyncio.Protocol]) -> None:
        while True:
            try:
                accepted, address = await asyncio.get_running_loop().sock_accept(listening)
            except OSError as error:
                self.reports.warn("cannot accept a connection: ", error.strerror or str(error))
                await asyncio.sleep(_QUIET_SECONDS)
                continue
            try:
                while len(self._connections) >= self._source.max_connections and self._source.admits(
                    sender_of(address)
                ):
                    self._make_room()
                    await asyncio.sleep(0.02)
            finally:
                self._admit(accepted, address, make_protocol)

    def _make_room(self) -> None:
        """A connection that is held back is not idle, so none is closed while the spool refuses."""
        idlest = min(self._connections, key=lambda each: each.heard)
        is_idle = time.monotonic() - idlest.heard > self.idle_seconds and self.spool.has_room
        if is_idle and idlest.transport:
            idlest.transport.abort()
        else:
            self.reports.warn("new connections wait: ", f"{len(self._connections):,} are open, see 'max_connections'")

    def _admit(self, accepted: socket.socket, address: Any, make_protocol: Callable[[], asyncio.Protocol]) -> None:
        if self._source.admits(sender := sender_of(address)):
            self._connections.add(connection := Connection(make_protocol(), self._connections))
            self._start(self._serve(accepted, sender, connection))
        else:
            self.reports.refused(sender, "its address is not in 'allow'")
            accepted.close()

    async def _serve(self, accepted: socket.socket, sender: str, connection: Connection) -> None:
        tls: dict[str, Any] = {"ssl": self._tls, "ssl_handshake_timeout": _HANDSHAKE_SECONDS} if self._tls else {}
        try:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, accepted, **tls)
            await connection.is_lost.wait()
        except SSLError as error:
            self.reports.refused(sender, f"TLS failed: {str(error.reason or error).lower().replace('_', ' ')}")
        except OSError:  # A balancer's health check connects and leaves.
            pass
        finally:
            self._connections.remove(connection)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.remove)

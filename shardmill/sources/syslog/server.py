"""Receives syslog over TCP and UDP. Neither has answers, so only TCP's own flow control can hold a sender back."""

import asyncio
import socket
import struct
import sys
from contextlib import suppress
from functools import lru_cache, partial

from shardmill.sources.listening.connections import Stream, sender_of
from shardmill.sources.listening.reports import Refused
from shardmill.sources.listening.server import Server
from shardmill.sources.syslog.framing import Framer, whole_message
from shardmill.sources.syslog.source import Syslog

_RECEIVE_BUFFER_BYTES = 8 << 20
_DATAGRAMS_AT_ONCE = 1000
_LARGEST_DATAGRAM = 65535
_SO_MEMINFO = 55
_MEMINFO_DROPS = struct.Struct("32xI")
"""On Linux, the socket option `SO_MEMINFO` gives nine counters. The last is of datagrams that found no room."""


def listen(source: Syslog, server: Server) -> None:
    if source.takes_tcp:
        server.accept_streams(partial(_receive_stream, server), announces_stop=True)
    if source.takes_udp:
        _Datagrams(source, server)


async def _receive_stream(server: Server, stream: Stream) -> None:
    framer = Framer(server.max_size, server.token)
    with server.memory.share() as hold:
        while True:
            await hold(framer.held)
            await server.spool.wait_for_room()
            data = await stream.read(is_expected=framer.held > 0)
            try:
                framer.feed(data) if data else framer.finish(is_complete=not server.is_stopping)
            finally:
                for body in framer.take():
                    server.spool.append(stream.sender, body)
            if not data:
                return


class _Datagrams:
    def __init__(self, source: Syslog, server: Server) -> None:
        self._server, self._admits = server, lru_cache(4096)(source.admits)
        self._socket = server.bind(socket.SOCK_DGRAM)
        with suppress(OSError):  # The system may allow less.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
        self._drops, self._usual_bytes = 0, 100
        asyncio.get_running_loop().add_reader(self._socket, self._receive)
        server.on_stop.callback(self._stop)

    def _stop(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket)
        self._receive(_RECEIVE_BUFFER_BYTES // 256)

    def _receive(self, most: int = _DATAGRAMS_AT_ONCE) -> None:
        by_address: dict[str, list[bytes]] = {}
        size, receive = 0, self._socket.recvfrom
        with suppress(OSError):
            while most and size < 2 * _RECEIVE_BUFFER_BYTES:
                datagram, address = receive(_LARGEST_DATAGRAM)
                by_address.setdefault(address[0], []).append(datagram)
                most, size = most - 1, size + len(datagram)
        for address, datagrams in by_address.items():
            self._store(sender_of([address]), datagrams)
        self._count_drops()

    def _store(self, sender: str, datagrams: list[bytes]) -> None:
        server = self._server
        if not self._admits(sender):
            server.reports.refused(sender, "its address is not in 'allow'")
            return
        messages = []
        for datagram in datagrams:
            try:
                messages.append(whole_message(datagram, server.max_size, server.token))
            except Refused as refused:
                server.reports.refused(sender, refused)
        if not messages:
            return
        self._usual_bytes = 1 + (size := sum(map(len, messages))) // len(messages)
        if server.spool.refusal or server.spool.queued_bytes > 4 * _RECEIVE_BUFFER_BYTES:
            server.reports.lose(len(messages), size)
        else:
            server.spool.append(sender, messages)

    def _count_drops(self) -> None:
        if sys.platform == "linux":
            with suppress(OSError, struct.error):
                counters = self._socket.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO_DROPS.size)
                (drops,) = _MEMINFO_DROPS.unpack(counters)
                count, self._drops = (drops - self._drops) % 2**32, drops
                self._server.reports.lose(count, count * self._usual_bytes)

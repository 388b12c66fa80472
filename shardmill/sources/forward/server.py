"""Receives the forward protocol. A request that asks for an acknowledgement gets it once it is on disk."""

import asyncio
import hmac
import secrets
import socket
from functools import partial
from hashlib import sha512

from msgspec import Raw
from msgspec.msgpack import encode

from shardmill.sources.forward.framing import Framer, bytes_in, parse_request, parts_of, uncompressed
from shardmill.sources.listening.connections import Stream
from shardmill.sources.listening.reports import Refused
from shardmill.sources.listening.server import Server

_LARGEST_PING = 4 << 10
_NO_KEY = "the shared key is missing or wrong"


def listen(server: Server) -> None:
    server.accept_streams(lambda stream: _Session(server, stream).run())


class _Session:
    def __init__(self, server: Server, stream: Stream) -> None:
        self._server, self._stream = server, stream
        self._framer = Framer(server.max_size)
        self._nonce = secrets.token_hex(8)
        self._is_known = not server.token
        self._was_held_back = False
        self._last_stored: asyncio.Future[bool] | None = None

    async def run(self) -> None:
        if not self._is_known:
            self._stream.write(encode(["HELO", {"nonce": self._nonce, "auth": "", "keepalive": True}]))
        try:
            await self._receive()
        finally:
            if self._last_stored:  # A sender may close its side first, and still wait for the acknowledgement.
                await self._last_stored

    async def _receive(self) -> None:
        server, stream, framer = self._server, self._stream, self._framer
        with server.memory.share() as hold:
            while data := await stream.read(is_expected=framer.held > 0 or not self._is_known):
                await self._wait_for_room()
                if not await self._take(*framer.feed(data)):
                    return
                if not self._is_known and framer.held > _LARGEST_PING:
                    raise Refused(_NO_KEY)
                await hold(framer.held)
        if framer.held:
            raise Refused("the connection ended within a request")

    async def _take(self, requests: list[bytes], refused: Refused | None) -> bool:
        """Return whether to go on with the connection."""
        if requests and not self._is_known:
            self._greet(requests.pop(0))
        run = b"".join(requests)
        # Most senders of single events ask for nothing, so their requests need not be looked at one by one.
        if len(requests) == 1 or b"chunk" in run or b"compressed" in run:
            for request in requests:
                if not await self._store(request):
                    return False
        elif run:
            self._server.spool.append(self._stream.sender, run)
        if refused:
            raise refused
        return True

    async def _wait_for_room(self) -> None:
        self._was_held_back |= bool(self._server.spool.refusal)
        await self._server.spool.wait_for_room()

    async def _store(self, sent: bytes) -> bool:
        server, request = self._server, parse_request(sent)
        await self._wait_for_room()
        # A sender that gets no acknowledgement sends the request again, so storing it now would deliver it twice.
        if request.chunk and (server.is_stopping or (self._was_held_back and self._stream.has_ended)):
            return False
        body = uncompressed(request, server.max_size) if request.compression else sent
        stored = server.spool.append(self._stream.sender, body)
        if request.chunk:
            self._last_stored = stored
            stored.add_done_callback(partial(self._acknowledge, request.chunk))
        return True

    def _acknowledge(self, chunk: Raw, stored: asyncio.Future[bool]) -> None:
        if not stored.cancelled():
            self._stream.write(encode({"ack": chunk}))

    def _greet(self, ping: bytes) -> None:
        """Each side proves itself by a digest of the sender's salt, its own name, our nonce and the key."""
        name, sender_name, salt, digest, *_ = [bytes_in(part) or b"" for part in parts_of(ping)[:4]] + [b""] * 4
        ending = self._nonce.encode() + self._server.token
        if name != b"PING" or not hmac.compare_digest(digest, sha512(salt + sender_name + ending).hexdigest().encode()):
            self._stream.write(encode(["PONG", False, _NO_KEY, "", ""]))
            raise Refused(_NO_KEY)
        # Fluentd refuses a server that gives the same name as its own, as on one machine.
        own_name = f"shardmill.{socket.gethostname()}"
        self._stream.write(encode(["PONG", True, "", own_name, sha512(salt + own_name.encode() + ending).hexdigest()]))
        self._is_known = True

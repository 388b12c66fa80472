"""Receives HTTP requests, for the `http` and `otlp` sources."""

import asyncio
import hmac
import io
import logging
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

from shardmill.sources.listening.compression import decompressed, too_large
from shardmill.sources.listening.connections import sender_of
from shardmill.sources.listening.memory import Hold
from shardmill.sources.listening.reports import Refused
from shardmill.sources.listening.server import Server

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "POST, PUT"}, 503: {"Retry-After": "1"}}


def check_login(server: Server, authorization: str) -> None:
    """Some senders can give only a user and a password, so the token may also be the password."""
    scheme, _, given = authorization.encode(errors="surrogateescape").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            given = b64decode(given).partition(b":")[2]
    if server.token and not hmac.compare_digest(given.strip(), server.token):
        raise Refused("the token is missing or wrong; send it as 'Authorization: Bearer TOKEN'", 401)


def check_room(server: Server) -> None:
    if refusal := "the listener is stopping" if server.is_stopping else server.spool.refusal:
        raise Refused(refusal, 503)


async def store(server: Server, sender: str, kind: str, prepare: Callable[[], bytes]) -> None:
    """Return once the result of `prepare` is on disk. It is called late, so that few large bodies exist at a time."""
    await server.spool.wait_for_room(unless_refused=True)
    check_room(server)
    if (body := prepare()) and not await server.spool.append(sender, body, kind, insist=False):
        raise Refused(server.spool.outage, 503)


class Receiver:
    """Stores the body of every POST. Subclasses check more, and answer in their protocol's way."""

    def __init__(self, server: Server) -> None:
        self.server = server

    def listen(self) -> None:
        # aiohttp answers a request that is not HTTP by itself, and would also log a traceback for it.
        logging.getLogger("aiohttp").addFilter(self._log)
        self.server.accept(
            web.Server(
                self._handle,
                logger=logging.getLogger("aiohttp"),
                access_log=None,
                auto_decompress=False,
                keepalive_timeout=self.server.idle_seconds,
                read_bufsize=16 << 10,
            )
        )

    def kind_of(self, request: web.BaseRequest) -> str:
        """Return the kind of the spool's entry, or raise `Refused`."""
        return ""

    def check(self, body: bytes, kind: str) -> None:
        """Raise `Refused` if the body is not to be stored."""

    def answer(self, request: web.BaseRequest, status: int, reason: str) -> web.Response:
        return web.Response(status=status, text=reason and f"{reason}\n")

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        sender = sender_of([request.remote or ""])
        try:
            if request.method in ("GET", "HEAD") and request.path == "/health":
                check_room(self.server)
            else:
                await self._receive(request, sender)
        except Refused as refused:
            if refused.status != 503:
                self.server.reports.refused(sender, refused)
            response = self.answer(request, refused.status, str(refused).encode(errors="replace").decode())
            response.headers.update(_HEADERS.get(refused.status, {}))
            if not request.content.is_eof():
                response.force_close()
            return response
        return self.answer(request, 200, "")

    async def _receive(self, request: web.BaseRequest, sender: str) -> None:
        server, headers = self.server, request.headers
        check_login(server, headers.get("Authorization", ""))
        if "Origin" in headers and not server.token:
            raise Refused("web pages may send only to a listener that has a token", 403)
        if request.method not in ("POST", "PUT"):
            raise Refused("send events with POST", 405)
        kind = self.kind_of(request)
        if (request.content_length or 0) > server.max_size:
            raise too_large(server.max_size)
        check_room(server)
        with server.memory.share() as hold:
            sent = await self._read(request, hold)

            def prepare() -> bytes:
                body = decompressed(sent, headers.get("Content-Encoding", ""), server.max_size)
                self.check(body, kind)
                return body

            await store(server, sender, kind, prepare)

    async def _read(self, request: web.BaseRequest, hold: Hold) -> bytes:
        body = io.BytesIO()
        try:
            if request.version >= HttpVersion11 and request.headers.get("Expect", "").lower() == "100-continue":
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            while not request.content.at_eof():
                await hold(body.tell())
                async with asyncio.timeout(self.server.idle_seconds):
                    body.write(await request.content.readany())
                if body.tell() > self.server.max_size:
                    raise too_large(self.server.max_size)
        except TimeoutError:
            raise Refused("the rest of the request did not come within 'idle_timeout'", 408) from None
        except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
            raise Refused("the request's body is incomplete") from None
        return body.getvalue()

    def _log(self, record: logging.LogRecord) -> bool:
        """Return whether the record shows a fault of ours. The error's text may quote a header with a token."""
        if record.exc_info and isinstance(record.exc_info[1], HttpProcessingError):
            self.server.reports.refused("a sender", "the request is not valid HTTP; does it use TLS by mistake?")
            return False
        return True

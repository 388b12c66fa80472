"""OTLP over gRPC."""

import asyncio
import os
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from shardmill.core.variables import resolve_path
from shardmill.errors import ShardmillError
from shardmill.sources.listening.memory import Hold
from shardmill.sources.listening.reports import Refused
from shardmill.sources.listening.requests import check_login, check_room, store
from shardmill.sources.listening.server import Server
from shardmill.sources.otlp.requests import PROTOBUF, check_request
from shardmill.sources.otlp.source import Otlp

# gRPC reads this when it is imported. Otherwise it logs each failed handshake to the terminal.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
import grpc

_SERVICE = "opentelemetry.proto.collector.logs.v1.LogsService"
_CODES = {401: "UNAUTHENTICATED", 408: "DEADLINE_EXCEEDED", 413: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}
_LARGEST_REQUEST = 8 << 20
"""It is twice the usual limit of gRPC servers. gRPC holds several copies of a request, so more would take too much
memory.
"""
_TURN_SECONDS = 0.5
_GRACE_SECONDS = 1


async def listen(source: Otlp, server: Server) -> None:
    options = {
        "grpc.so_reuseport": 0,
        # These two keep a sender from filling our memory with a request that is not being read yet.
        "grpc.http2.bdp_probe": 0,
        "grpc.http2.lookahead_bytes": 256 << 10,
        "grpc.max_receive_message_length": min(server.max_size, _LARGEST_REQUEST),
        "grpc.max_allowed_incoming_connections": source.max_connections,
        "grpc.max_connection_idle_ms": min(2**31 - 1, max(1, int(server.idle_seconds * 1000))),
    }
    # The method is declared as a stream, which is the same on the wire, so that a request is read only after its login
    # has been checked and there is room for it.
    export = grpc.stream_unary_rpc_method_handler(partial(_export, server, asyncio.Lock()))
    handlers = [grpc.method_handlers_generic_handler(_SERVICE, {"Export": export})]
    service, endpoint = (
        grpc.aio.server(handlers=handlers, options=list(options.items())),
        source.endpoint(source.grpc_port),
    )
    try:
        if tls := source.tls:
            certificate, key, authority = (
                resolve_path(path, server.job_folder).read_bytes() if path else None
                for path in (tls.cert_file, tls.key_file or tls.cert_file, tls.ca_file)
            )
            service.add_secure_port(
                endpoint, grpc.ssl_server_credentials([(key, certificate)], authority, bool(authority))
            )
        else:
            service.add_insecure_port(endpoint)
    except RuntimeError:
        raise ShardmillError(f"cannot listen on {endpoint}: the port is in use, or not allowed") from None
    await service.start()
    server.on_stop.push_async_callback(service.stop, _GRACE_SECONDS)


async def _export(server: Server, turns: asyncio.Lock, requests: AsyncIterator[bytes], context: Any) -> bytes:
    sender = str(context.peer()).partition(":")[2].rpartition(":")[0].replace("%5B", "").replace("%5D", "")
    try:
        check_login(server, dict(context.invocation_metadata()).get("authorization", ""))
        check_room(server)
        with server.memory.share() as hold:
            body = await _read(server, turns, requests, hold)
            await store(server, sender, PROTOBUF, partial(_checked, body))
    except Refused as refused:
        if refused.status != 503:
            server.reports.refused(sender, refused)
        await context.abort(grpc.StatusCode[_CODES.get(refused.status, "INVALID_ARGUMENT")], str(refused))
    return b""


async def _read(server: Server, turns: asyncio.Lock, requests: AsyncIterator[bytes], hold: Hold) -> bytes:
    """gRPC tells a request's size only after reading it, so requests take turns. A slow one goes on out of turn."""

    async def read() -> bytes:
        try:
            body = await asyncio.wait_for(anext(requests, None), server.idle_seconds)
        except TimeoutError:
            raise Refused("the request did not come within 'idle_timeout'", 408) from None
        if body is None:
            raise Refused("the request is incomplete, or larger than 'max_size' or 8 MB")
        return body

    async with turns:
        await server.spool.wait_for_room(unless_refused=True)
        reading = asyncio.create_task(read())
        # If the call is cancelled, nobody awaits the task, and asyncio would log its error.
        reading.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([reading], timeout=_TURN_SECONDS)
        if reading.done():
            await hold(len(reading.result()))
    await hold(len(body := await reading))
    return body


def _checked(body: bytes) -> bytes:
    check_request(body, PROTOBUF)
    return body

"""Decodes OTLP export requests. The listener does so only to refuse bad ones, as the protocol demands."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import msgspec
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from shardmill.formats import otlp_json
from shardmill.sources.listening.reports import Refused
from shardmill.sources.otlp.splitting import split_request

PROTOBUF, JSON = "protobuf", "json"
"""The kinds of the spool's entries."""
_MOST_REPEATED_BYTES = 512 << 20
_MOST_JSON_OBJECTS = 1_000_000


def decode_parts(body: bytes, kind: str) -> Iterable[Any]:
    """Give requests that together hold the body's records. `LogsData` has the same fields as an export request."""
    return [otlp_json.decode_request(body)] if kind == JSON else map(LogsData.FromString, split_request(body))


def check_request(body: bytes, kind: str) -> None:
    if kind == JSON and body.count(b"{") > _MOST_JSON_OBJECTS:
        raise Refused(f"the request has more than {_MOST_JSON_OBJECTS:,} objects; send smaller ones", 413)
    try:
        is_too_large = any(
            size > _MOST_REPEATED_BYTES for size in accumulate(map(_repeated_bytes, decode_parts(body, kind)))
        )
    except (DecodeError, RecursionError):
        raise Refused("the request is not an OTLP export request for logs, or is nested too deeply") from None
    except ValueError as error:
        raise Refused(f"the request is not an OTLP export request for logs: {error}") from None
    if is_too_large:
        limit = f"{_MOST_REPEATED_BYTES >> 20} MB"
        raise Refused(f"the resources and scopes, repeated in each event, come to more than {limit}", 413)


def _repeated_bytes(request: Any) -> int:
    total = 0
    for of_resource in request.resource_logs:
        of_all = _size(of_resource.resource) + len(of_resource.schema_url or "")
        for of_scope in of_resource.scope_logs:
            total += (of_all + _size(of_scope.scope) + len(of_scope.schema_url or "")) * len(of_scope.log_records)
    return total


def _size(part: object) -> int:
    return part.ByteSize() if isinstance(part, Message) else len(msgspec.msgpack.encode(part))

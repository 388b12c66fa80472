"""Decodes OTLP export requests. The listener does so only to refuse bad ones, as the protocol demands."""

from typing import Any

import msgspec
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from shardmill.formats import otlp_json
from shardmill.sources.listening.reports import Refused

PROTOBUF, JSON = "protobuf", "json"
"""The kinds of the spool's entries."""
_MOST_REPEATED_BYTES = 512 << 20


def decode_request(body: bytes, kind: str) -> Any:
    """`LogsData` has the same fields as the export request."""
    return otlp_json.decode_request(body) if kind == JSON else LogsData.FromString(body)


def check_request(body: bytes, kind: str) -> None:
    try:
        request = decode_request(body, kind)
    except (DecodeError, RecursionError):
        raise Refused("the request is not an OTLP export request for logs, or is nested too deeply") from None
    except ValueError as error:
        raise Refused(f"the request is not an OTLP export request for logs: {error}") from None
    repeated = 0
    for of_resource in request.resource_logs:
        of_all = _size(of_resource.resource) + len(of_resource.schema_url or "")
        for of_scope in of_resource.scope_logs:
            repeated += (of_all + _size(of_scope.scope) + len(of_scope.schema_url or "")) * len(of_scope.log_records)
    if repeated > _MOST_REPEATED_BYTES:
        limit = f"{_MOST_REPEATED_BYTES >> 20} MB"
        raise Refused(f"the resources and scopes, repeated in each event, come to more than {limit}", 413)


def _size(part: object) -> int:
    return part.ByteSize() if isinstance(part, Message) else len(msgspec.msgpack.encode(part))

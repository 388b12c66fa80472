"""OTLP over HTTP."""

from aiohttp import web
from google.protobuf.wrappers_pb2 import StringValue
from msgspec import json

from shardmill.sources.listening.reports import Refused
from shardmill.sources.listening.requests import Receiver
from shardmill.sources.otlp.requests import JSON, PROTOBUF, check_request

_KINDS = {"application/x-protobuf": PROTOBUF, "application/protobuf": PROTOBUF, "application/json": JSON}
_STATUS_MESSAGE_TAG = b"\x12"
"""An error's body is a `google.rpc.Status`. Its `message` is a `StringValue` but for the field's number, 2."""


class OtlpReceiver(Receiver):
    def kind_of(self, request: web.BaseRequest) -> str:
        if request.path.rstrip("/") != "/v1/logs":
            raise Refused("only logs are taken, at /v1/logs", 404)
        if request.content_type not in _KINDS:
            raise Refused("the Content-Type must be application/x-protobuf or application/json", 415)
        return _KINDS[request.content_type]

    def check(self, body: bytes, kind: str) -> None:
        if body:
            check_request(body, kind)

    def answer(self, request: web.BaseRequest, status: int, reason: str) -> web.Response:
        if _KINDS.get(request.content_type) == PROTOBUF:
            body = _STATUS_MESSAGE_TAG + StringValue(value=reason).SerializeToString()[1:] if reason else b""
            return web.Response(status=status, body=body, content_type="application/x-protobuf")
        body = json.encode({"message": reason} if reason else {})
        return web.Response(status=status, body=body, content_type="application/json")

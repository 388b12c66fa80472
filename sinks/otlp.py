"""The `otlp` target: log records over OTLP/HTTP, in protobuf. `shardmill.formats.otlp` maps the fields."""

from contextlib import suppress
from typing import Any, Literal

import msgspec

from shardmill.clients.failures import needs_extra
from shardmill.job.units import byte_count
from sinks.encoding.columns import decode_events
from sinks.endpoint import Endpoint, Response, WebTarget
from sinks.event_times import SECOND, TIME, event_time
from sinks.protocol import Delivery, Draft, Placement
from sinks.request_sender import RequestSender
from sinks.spool import Chunk, Spool

_PATH = "/v1/logs"
_decode_values = msgspec.json.Decoder().decode_lines


class Otlp(WebTarget, frozen=True, kw_only=True):
    """At least once: the protocol has no way to recognise a request that is sent again."""

    compression: Literal["none", "gzip"] = "gzip"
    """The `Content-Encoding` of requests."""

    def check(self, placement: Placement) -> None:
        """Send a request without records. The protocol says to accept it, but Fluent Bit answers 400."""
        exporter = _Exporter(self, placement)
        if (response := exporter.export(b"", 0)).status != 400:
            exporter.require_success(response)

    def stage(self, delivery: Delivery) -> Draft:
        return Spool(delivery, _Exporter(self, delivery.placement).send)


class _OtlpEndpoint(Endpoint):
    def describe(self, response: Response) -> str:
        """A failure's body is a protobuf `Status`, whose text is its field 2."""
        from google.protobuf.empty_pb2 import Empty
        from google.protobuf.message import DecodeError
        from google.protobuf.unknown_fields import UnknownFieldSet

        if "protobuf" in response.headers.get("content-type", ""):
            with suppress(DecodeError):
                fields: Any = UnknownFieldSet(Empty.FromString(response.body))
                texts = (each.data for each in fields if each.field_number == 2 and isinstance(each.data, bytes))
                response = response._replace(body=b"".join(texts))
        return super().describe(response)


class _Exporter(RequestSender):
    def __init__(self, target: Otlp, placement: Placement) -> None:
        with needs_extra("otlp"):
            from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
        endpoint = _OtlpEndpoint(target, placement, "otlp", {"content-type": "application/x-protobuf"})
        super().__init__(endpoint, byte_count(target.max_bytes))
        self._compression, self._messages = target.compression, logs_service_pb2

    def post(self, spool: Spool, chunk: Chunk) -> Response:
        return self.export(b"".join(chunk.lines), int(spool.delivery.clock * SECOND))

    def accept(self, spool: Spool, chunk: Chunk, response: Response) -> None:
        self.require_success(response)
        if reason := self._rejection(response, len(chunk.lines)):
            for index in range(len(chunk.lines)):
                spool.refuse(chunk.part(index, index + 1), reason)

    def export(self, lines: bytes, now: int) -> Response:
        path = "" if self.endpoint.path.endswith(_PATH) else _PATH
        return self.endpoint.post(self._request_of(lines, now).SerializeToString(), self._compression, path)

    def require_success(self, response: Response) -> None:
        # A web server that is no receiver may answer 200 with a page of its own.
        if not 200 <= response.status < 300 or "html" in response.headers.get("content-type", ""):
            raise self.endpoint.failure(response)

    def _request_of(self, lines: bytes, now: int) -> Any:
        from shardmill.formats.otlp import Origin, log_record_of, resource_logs_of

        request, by_origin = self._messages.ExportLogsServiceRequest(), dict[Origin, Any]()

        def new_record(origin: Origin) -> Any:
            if origin not in by_origin:
                request.resource_logs.append(resource_logs_of(origin))
                by_origin[origin] = request.resource_logs[-1].scope_logs[0].log_records.add
            return by_origin[origin]()

        for event in _decode(lines):
            _, record = log_record_of(event, new_record)
            if not record.time_unix_nano:
                with suppress(ValueError):  # The time may be in milliseconds, or a date as `types` writes it.
                    if time := event_time(str(event.get(TIME, "")), None):
                        record.time_unix_nano = time.seconds * SECOND + (time.nanoseconds or 0)
                if not (record.time_unix_nano or record.observed_time_unix_nano):
                    record.observed_time_unix_nano = now
        return request

    def _rejection(self, response: Response, sent: int) -> str:
        """Return why the records of a partial success become dead letters, or '' if all were stored.

        The response does not say which records were rejected, and the protocol forbids sending the request again. So
        all of them are kept.
        """
        from google.protobuf import json_format
        from google.protobuf.message import DecodeError

        answer = self._messages.ExportLogsServiceResponse()
        with suppress(DecodeError, json_format.ParseError, UnicodeError):
            if "json" in response.headers.get("content-type", ""):
                json_format.Parse(response.body, answer, ignore_unknown_fields=True)
            else:
                answer.ParseFromString(response.body)
        if (rejected := answer.partial_success.rejected_log_records) <= 0:
            return ""
        cause = self.endpoint.sanitize(answer.partial_success.error_message) or "it gave no reason"
        if rejected >= sent:
            return f"{self.endpoint.host} rejected the record: {cause}"
        some = f"{rejected:,} of the {sent:,} records of one request without saying which, and stored the others"
        return f"{self.endpoint.host} rejected {some}: {cause}"


def _decode(lines: bytes) -> list[Any]:
    try:
        return _decode_values(lines)
    except (ValueError, RecursionError):  # Some value, such as 1e999, has to stay as it was written.
        return decode_events(lines)

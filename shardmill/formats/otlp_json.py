"""OTLP's JSON encoding of an export request, as structs that read like the protobuf messages.

Protobuf's own JSON parser does not fit: OTLP writes ids in hex rather than base64, and that parser is pure Python.
"""

from typing import Annotated

import msgspec
from opentelemetry.proto.logs.v1.logs_pb2 import SeverityNumber

_Unsigned = Annotated[int, msgspec.Meta(ge=0)]
_DEEPEST = 32


class _Message(msgspec.Struct, rename="camel", gc=False, frozen=True, omit_defaults=True):
    """Names are in camel case, and unknown ones are ignored."""


class _Values(_Message, frozen=True):
    values: "tuple[_AnyValue, ...]" = ()


class _Pairs(_Message, frozen=True):
    values: "tuple[_KeyValue, ...]" = ()


class _AnyValue(_Message, frozen=True):
    string_value: str | None = None
    int_value: int | None = None
    bool_value: bool | None = None
    double_value: float | None = None
    bytes_value: bytes | None = None
    array_value: _Values | None = None
    kvlist_value: _Pairs | None = None

    def __post_init__(self) -> None:
        """Protobuf's parser has a limit on nesting too. Within it, no later step can run out of stack."""
        if (self.array_value or self.kvlist_value) and self.depth() > _DEEPEST:
            raise ValueError(f"a value is nested more than {_DEEPEST} deep")

    def depth(self) -> int:
        items = self.array_value.values if self.array_value else ()
        members = (pair.value for pair in self.kvlist_value.values) if self.kvlist_value else ()
        return 1 + max((each.depth() for each in (*items, *members)), default=0)

    def WhichOneof(self, _: str) -> str | None:
        return next((name for name in self.__struct_fields__ if getattr(self, name) is not None), None)


class _KeyValue(_Message, frozen=True):
    key: str = ""
    value: _AnyValue = _AnyValue()


class _LogRecord(msgspec.Struct, rename="camel", gc=False):
    time_unix_nano: _Unsigned | None = None
    observed_time_unix_nano: _Unsigned | None = None
    severity_number: int | str | None = None
    severity_text: str | None = None
    event_name: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    flags: _Unsigned | None = None
    dropped_attributes_count: _Unsigned | None = None
    body: _AnyValue | None = None
    attributes: tuple[_KeyValue, ...] | None = None

    def __post_init__(self) -> None:
        self.body, self.attributes = self.body or _NO_VALUE, self.attributes or ()
        if self.trace_id or self.span_id:
            self.trace_id, self.span_id = (self.trace_id or "").lower(), (self.span_id or "").lower()
        if isinstance(severity := self.severity_number, str):  # Protobuf's own JSON writer gives the name.
            self.severity_number = int(severity) if severity.isdecimal() else SeverityNumber.Value(severity)


class _Attributed(_Message, frozen=True):
    """A resource or a scope."""

    name: str | None = None
    version: str | None = None
    attributes: tuple[_KeyValue, ...] = ()


class _ScopeLogs(_Message, frozen=True):
    scope: _Attributed = _Attributed()
    schema_url: str | None = None
    log_records: tuple[_LogRecord, ...] = ()


class _ResourceLogs(_Message, frozen=True):
    resource: _Attributed = _Attributed()
    schema_url: str | None = None
    scope_logs: tuple[_ScopeLogs, ...] = ()


class ExportRequest(_Message, frozen=True):
    resource_logs: tuple[_ResourceLogs, ...] = ()


_NO_VALUE = _AnyValue()
decode_request = msgspec.json.Decoder(ExportRequest, strict=False).decode
"""It is not strict, because 64-bit numbers come as text."""

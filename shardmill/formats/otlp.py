"""The mapping between OTLP log records and events, which the `otlp` source and the `otlp` target share.

| OTLP | Field |
|---|---|
| body | `message` |
| time, or else observed time | `__time__` and `__time_ns_part__` |
| the other parts of a record | those in `_PARTS` |
| an attribute | its own name, or `attributes.NAME` if the name has another meaning here |
| the resource | `resource.NAME` for each attribute, and `resource_schema_url` |
| the scope | `scope.name`, `scope.version`, `scope.schema_url`, and `scope.attributes.NAME` |

Values keep their types as JSON does. JSON has no bytes and no infinity, so those become base64 and text.
"""

import math
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, ResourceLogs

from shardmill.core.events import text_of

Origin = tuple[tuple[str, str | bytes], ...]
"""The fields of an event's resource and scope, each as text or as JSON. Events with equal origins can share both."""

_TIME, _NANOSECONDS = "__time__", "__time_ns_part__"
_ATTRIBUTE, _RESOURCE, _SCOPE, _SCOPE_ATTRIBUTE = "attributes.", "resource.", "scope.", "scope.attributes."
_ORIGIN_PARTS = frozenset(("resource_schema_url", "scope.name", "scope.version", "scope.schema_url"))
_SECONDS = re.compile(r"(\d{1,10})(?:\.(\d{1,9})\d*)?", re.ASCII)
_DEEPEST = 20
"""Protobuf parsers refuse more than 100 nested messages, and each level of a JSON object takes three."""


def _id_of(length: int) -> Callable[[str], bytes]:
    def read(text: str) -> bytes:
        if len(found := bytes.fromhex(text)) != length:
            raise ValueError(text)
        return found

    return read


_PARTS: dict[str, Callable[[str], object]] = {
    "observed_time_unix_nano": int,
    "severity_number": int,
    "severity_text": str,
    "event_name": str,
    "trace_id": _id_of(16),
    "span_id": _id_of(8),
    "flags": int,
    "dropped_attributes_count": int,
}
"""The parts of a record that are fields under their own names, each with the function that reads it from text."""
_RESERVED = frozenset(("message", _TIME, _NANOSECONDS, *_PARTS, *_ORIGIN_PARTS))
_PREFIXES = (_ATTRIBUTE, _RESOURCE, _SCOPE)


def events_of(request: Any) -> Iterator[dict[str, object]]:
    """Yield the fields of each record in an export request, be it protobuf or the structs of `otlp_json`."""
    for of_resource in request.resource_logs:
        resource = _fields(of_resource.resource.attributes, _RESOURCE)
        for of_scope in of_resource.scope_logs:
            scope = of_scope.scope
            parts = {
                "resource_schema_url": of_resource.schema_url,
                "scope.name": scope.name,
                "scope.version": scope.version,
                "scope.schema_url": of_scope.schema_url,
            }
            origin = resource | {name: part for name, part in parts.items() if part}
            origin |= _fields(scope.attributes, _SCOPE_ATTRIBUTE)
            for record in of_scope.log_records:
                event = _event_of(record)
                event.update(origin)
                yield event


def _event_of(record: Any) -> dict[str, object]:
    event: dict[str, object] = {}
    if time := record.time_unix_nano or record.observed_time_unix_nano:
        event[_TIME], event[_NANOSECONDS] = str(time // 1_000_000_000), str(time % 1_000_000_000)
    if (body := _from_any(record.body)) is not None:
        event["message"] = body
    for name in _PARTS:
        if part := getattr(record, name):
            event[name] = part.hex() if isinstance(part, bytes) else part
    for attribute in record.attributes:
        name = attribute.key
        event[_ATTRIBUTE + name if name in _RESERVED or name.startswith(_PREFIXES) else name] = _from_any(
            attribute.value
        )
    return event


def _fields(attributes: Iterable[Any], prefix: str = "") -> dict[str, object]:
    return {prefix + each.key: _from_any(each.value) for each in attributes}


def _from_any(value: Any) -> object:
    if text := value.string_value:
        return text
    match kind := value.WhichOneof("value"):
        case "string_value" | "int_value" | "bool_value":
            return getattr(value, kind)
        case "double_value":
            return value.double_value if math.isfinite(value.double_value) else str(value.double_value)
        case "bytes_value":
            return b64encode(value.bytes_value).decode()
        case "array_value":
            return list(map(_from_any, value.array_value.values))
        case "kvlist_value":
            return _fields(value.kvlist_value.values)
    return None


def log_record_of(
    event: Mapping[str, object], new_record: Callable[[Origin], LogRecord] = lambda _: LogRecord()
) -> tuple[Origin, LogRecord]:
    """Return an event's record, and what `resource_logs_of` needs to wrap it. Values may be decoded or raw JSON.

    A field that does not fit the part that it names, such as a `trace_id` that is not 32 hex digits, becomes an
    attribute, so no event is refused. `new_record` can make the record where it belongs, which saves a copy.
    """
    fields = _sort_fields(tuple(event))
    origin = tuple([(name, _hashable(event[name])) for name in fields.origin]) if fields.origin else ()
    record = new_record(origin)
    if "message" in event:
        _set_any(record.body, event["message"])
    add = record.attributes.add
    for name, key in fields.attributes:
        if isinstance(value := event[name], str):
            add(key=key).value.string_value = value
        else:
            _set_any(add(key=key).value, value)
    for name in fields.parts:
        if not _set_part(record, name, event):
            _set_any(add(key=name).value, event[name])
    return origin, record


def _hashable(value: object) -> str | bytes:
    return value if isinstance(value, str) else msgspec.json.encode(value)


class _Fields(NamedTuple):
    origin: list[str]
    parts: list[str]
    attributes: list[tuple[str, str]]
    """Each field's name, with its attribute's."""


@lru_cache(256)
def _sort_fields(names: tuple[str, ...]) -> _Fields:
    fields = _Fields([], [], [])
    for name in names:
        if name in _ORIGIN_PARTS or name.startswith((_RESOURCE, _SCOPE_ATTRIBUTE)):
            fields.origin.append(name)
        elif name not in _RESERVED:
            short = name.removeprefix(_ATTRIBUTE)
            is_escaped = short in _RESERVED or short.startswith(_PREFIXES)
            fields.attributes.append((name, short if is_escaped else name))
        elif name != "message":
            fields.parts.append(name)
    return fields


def _set_part(record: LogRecord, name: str, event: Mapping[str, object]) -> bool:
    try:
        if name in _PARTS:
            setattr(record, name, _PARTS[name](_text(event[name])))
        else:
            time = _nanoseconds(_text(event.get(_TIME, "")), _text(event[name]) if name == _NANOSECONDS else None)
            record.time_unix_nano = max(record.time_unix_nano, time)
    except ValueError:
        return False
    return True


@lru_cache(256)
def _nanoseconds(time: str, part: str | None) -> int:
    if seconds := _SECONDS.fullmatch(time):
        nanoseconds = int((seconds[2] or "").ljust(9, "0") if part is None else part)
        if 0 <= nanoseconds < 1_000_000_000:
            return int(seconds[1]) * 1_000_000_000 + nanoseconds
    raise ValueError(time)


def _text(value: object) -> str:
    return value if isinstance(value, str) else text_of(msgspec.Raw(msgspec.json.encode(value)))


def resource_logs_of(origin: Origin) -> ResourceLogs:
    """Return the resource with its one scope. The records belong in `scope_logs[0].log_records`."""
    logs = ResourceLogs()
    of_scope = logs.scope_logs.add()
    for name, stored in origin:
        value = stored if isinstance(stored, str) else msgspec.Raw(stored)
        if name.startswith(_RESOURCE):
            _set_any(logs.resource.attributes.add(key=name.removeprefix(_RESOURCE)).value, value)
        elif name.startswith(_SCOPE_ATTRIBUTE):
            _set_any(of_scope.scope.attributes.add(key=name.removeprefix(_SCOPE_ATTRIBUTE)).value, value)
        elif name.endswith("schema_url"):
            (of_scope if name.startswith(_SCOPE) else logs).schema_url = text_of(value)
        else:
            setattr(of_scope.scope, name.removeprefix(_SCOPE), text_of(value))
    return logs


def _set_any(into: AnyValue, value: object, depth: int = 0) -> None:
    """A value that OTLP has no type for, such as a number of 30 digits, is sent as its JSON text."""
    match value:
        case str():
            into.string_value = value
        case msgspec.Raw():
            try:
                _set_any(into, msgspec.json.decode(value))
            except (ValueError, RecursionError):
                into.string_value = str(value, "utf-8")
        case bool():
            into.bool_value = value
        case int() if -(2**63) <= value < 2**63:
            into.int_value = value
        case float():
            into.double_value = value
        case list() if depth < _DEEPEST:
            into.array_value.SetInParent()
            for item in value:
                _set_any(into.array_value.values.add(), item, depth + 1)
        case dict() if depth < _DEEPEST:
            into.kvlist_value.SetInParent()
            for name, item in value.items():
                _set_any(into.kvlist_value.values.add(key=name).value, item, depth + 1)
        case None:
            into.SetInParent()
        case _:
            into.string_value = msgspec.json.encode(value).decode()

"""The protobuf messages in which the service takes and gives logs, and the fields that their parts are in an event."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from shardmill.clients.failures import needs_extra

TIME, NANOSECONDS, TOPIC, SOURCE, TAG = "__time__", "__time_ns_part__", "__topic__", "__source__", "__tag__:"

_MESSAGES = {
    "Pair": {"key": (1, "text"), "value": (2, "text")},
    "Log": {"time": (1, "uint32"), "contents": (2, "Pair"), "time_ns": (4, "fixed32")},
    "Group": {"logs": (1, "Log"), "topic": (3, "text"), "source": (4, "text"), "tags": (6, "Pair")},
    "GroupList": {"groups": (1, "Group")},
}
"""Each field's number and type. A field whose type is a message is repeated."""


class Classes(NamedTuple):
    group: Any
    group_list: Any


@cache
def message_classes(text: str = "string") -> Classes:
    """`text` is the protobuf type of keys and values: `string`, which must be UTF-8, or `bytes`."""
    with needs_extra("sls"):
        from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    # In this edition empty text is still written, which the service requires, and parsing checks UTF-8.
    file = descriptor_pb2.FileDescriptorProto(name="sls.proto", syntax="editions", edition=descriptor_pb2.EDITION_2023)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            if kind in _MESSAGES:
                message.field.add(name=field, number=number, type_name=kind, label="LABEL_REPEATED")
            else:
                message.field.add(name=field, number=number, type=f"TYPE_{text if kind == 'text' else kind}".upper())
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return Classes(*(message_factory.GetMessageClass(pool.FindMessageTypeByName(n)) for n in ("Group", "GroupList")))


def events_of(groups: Any) -> Iterator[dict[Any, Any]]:
    for group in groups:
        shared = {TIME: "", TOPIC: group.topic, SOURCE: group.source}
        shared |= {TAG + text(tag.key): tag.value for tag in group.tags}
        for log in group.logs:
            event = shared.copy()
            if nanoseconds := log.time_ns:
                event[NANOSECONDS] = str(nanoseconds)
            for pair in log.contents:
                event[pair.key] = pair.value
            event[TIME] = str(log.time)
            yield event


def text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode(errors="surrogateescape")

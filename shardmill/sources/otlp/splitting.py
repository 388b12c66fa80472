"""Splits a large protobuf export request into small ones, since a parsed request takes many times its size."""

from collections.abc import Iterator

_PART_BYTES = 1 << 20
_MOST_FIELDS = 1_000_000
_CHILD_TAGS = (0x0A, 0x12, 0x12)
"""The tags of `resource_logs`, `scope_logs` and `log_records`, each within the one before."""
_FIXED_LENGTHS = {1: 8, 5: 4}
_VARINT, _DELIMITED = 0, 2


def split_request(message: bytes | memoryview, depth: int = 0) -> Iterator[bytes]:
    """Each part has some of the message's children, in order, and all of its other fields. Raise ValueError if the
    message is malformed.
    """
    if len(message) <= _PART_BYTES or depth == len(_CHILD_TAGS):
        yield bytes(message)
        return
    view, child_tag = memoryview(message), _CHILD_TAGS[depth]
    others, children = bytearray(), bytearray()
    for tag, start, _, end in _fields(view):
        if tag != child_tag:
            others += view[start:end]
    for tag, start, content, end in _fields(view):
        if tag != child_tag:
            continue
        if children and len(children) + end - start > max(_PART_BYTES, len(others)):
            yield bytes(others + children)
            children.clear()
        if end - start <= _PART_BYTES:
            children += view[start:end]
            continue
        for part in split_request(view[content:end], depth + 1):
            if children:
                yield bytes(others + children)
            children = bytearray((tag, *_as_varint(len(part)))) + part
    yield bytes(others + children)


def _fields(view: memoryview) -> Iterator[tuple[int, int, int, int]]:
    """Yield each field's tag, and the offsets of its start, its content and its end."""
    start = 0
    for _ in range(_MOST_FIELDS + 1):
        if start == len(view):
            return
        tag, content = _varint_at(view, start)
        if tag & 7 == _DELIMITED:
            length, content = _varint_at(view, content)
        elif tag & 7 == _VARINT:
            length = _varint_at(view, content)[1] - content
        else:
            length = _FIXED_LENGTHS.get(tag & 7, len(view))
        if (end := content + length) > len(view):
            raise ValueError("a field is cut short")
        yield tag, start, content, end
        start = end
    raise ValueError(f"a list has more than {_MOST_FIELDS:,} items")


def _varint_at(view: memoryview, offset: int) -> tuple[int, int]:
    number = 0
    for place, byte in enumerate(view[offset : offset + 10]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, offset + place + 1
    raise ValueError("a number is cut short")


def _as_varint(number: int) -> Iterator[int]:
    while number >= 0x80:
        yield number & 0x7F | 0x80
        number >>= 7
    yield number

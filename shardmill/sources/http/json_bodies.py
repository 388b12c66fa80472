"""Finds the values in a JSON body a part at a time, since a list of millions of tiny ones would not fit in memory."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from msgspec import Raw, json

from shardmill.core.lenient_json import repaired
from shardmill.formats.cutting import in_memory
from shardmill.formats.json_scanner import JsonScanner

_PART_BYTES = 1 << 20

_decode_documents = json.Decoder(Raw).decode_lines
_decode_array = json.Decoder(list[Raw]).decode


def documents_in(body: bytes) -> Iterable[Raw]:
    """Raise `ValueError` at once if any of them is not valid."""
    try:
        return _checked_documents(body)
    except ValueError as error:
        with suppress(ValueError):
            return _checked_documents(repaired(body.decode()).encode())
        raise error from None


def elements_of(array: bytes) -> Iterator[Raw]:
    """`array` must be valid."""
    for part in _parts(array[1:-1], in_array=True):
        yield from _decode_array(b"[%b]" % part)


def _checked_documents(body: bytes) -> Iterable[Raw]:
    first, *others = _parts(body, in_array=False)
    documents = _decode_documents(first)
    for part in others:
        _decode_documents(part)
    return chain(documents, chain.from_iterable(map(_decode_documents, others)))


def _parts(values: bytes, *, in_array: bool) -> Iterator[bytes]:
    """Cut a run of values between two of them, about every `_PART_BYTES`."""
    scanner, start = JsonScanner(in_memory(values), 0), 0
    while len(values) - start > _PART_BYTES and scanner.peek():
        scanner.skip_value()
        scanner.skip_objects(start + _PART_BYTES, in_array=in_array)
        end = scanner.offset
        if in_array and scanner.peek():
            scanner.take(b",")
        if end - start >= _PART_BYTES:
            yield values[start:end]
            start = scanner.offset
    yield values[start:]

"""Lines that end with a carriage return alone, as spreadsheets on a Mac may save them."""

from collections.abc import Iterator

from shardmill.formats.lines import BadRecord, Decoded, Text


def has_bare_returns(head: bytes) -> bool:
    return b"\n" not in head and b"\r" in head.strip()


def as_line_feeds(data: bytes) -> bytes:
    """Replace each carriage return by a line feed, which leaves every offset unchanged."""
    return data.replace(b"\r", b"\n")


class BareReturns(Text):
    def __init__(self, form: Text) -> None:
        super().__init__(form.encoding)
        self._form, self.needs_record_start = form, form.needs_record_start

    def first_boundary(self, data: bytes) -> int:
        return self._form.first_boundary(as_line_feeds(data))

    def last_boundary(self, data: bytes) -> int:
        return self._form.last_boundary(as_line_feeds(data))

    def decode(self, data: bytes) -> Decoded:
        return self._form.decode(as_line_feeds(data))

    def records(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        return self._form.records(as_line_feeds(data))

    def locate(self, data: bytes, known_count: int) -> tuple[list[int], list[bytes]]:
        return self._form.locate(as_line_feeds(data), known_count)

    def sift(self, data: bytes) -> tuple[bytes, list[BadRecord]]:
        return self._form.sift(as_line_feeds(data))

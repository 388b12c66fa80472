"""Whole JSON documents. The records are the documents, the elements of arrays, or those of the array at a path.

Content is cut only just after a record, just before the `[` of an array of records, or between documents. So the byte
that follows a cut tells whether it lies in such an array, and no state has to be stored with a cursor.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import DecodeError, Raw, json

from shardmill.batch import MAX_RECORD_BYTES
from shardmill.core.events import parse_event
from shardmill.formats.cutting import Read, SelfCutting, chunks_to_end, in_memory
from shardmill.formats.detection import key_of_records
from shardmill.formats.json_scanner import CutOff, JsonScanner
from shardmill.formats.lines import Decoded

_decode_array = json.Decoder(list[Raw]).decode
_decode_sequence = json.Decoder(Raw).decode_lines
_SHOWN_KEYS = 8
_SEARCHED_BYTES = 256 << 10
_LF, _CR = b"\n\r"


class _Run(NamedTuple):
    """Records with nothing but commas and white space between them."""

    cut: int
    """The last place before the run at which the content may be cut."""
    start: int
    end: int


class JsonDocuments(SelfCutting):
    keeps_nuls = True

    def __init__(self, path: Sequence[str]) -> None:
        super().__init__("utf-8")
        self._path = path

    def next_piece(
        self, read: Read, start: int, wanted: int, *, finished: bool, idle: float, stop: int | None
    ) -> tuple[int, int]:
        """Check the structure around the records too. The piece is empty if it only passes over such structure."""
        walk, first, end = _Walk(JsonScanner(read, start), self._path, stop=stop), None, start
        try:
            for run in walk.runs(start + wanted):
                if first is not None and run.end > start + wanted:
                    return first, end
                first, end = (run.cut if first is None else first), run.end
        except ValueError as error:
            if first is None and walk.cut == start and (finished or not isinstance(error, CutOff)):
                raise ValueError(f"{error}; it has been read up to offset {start:,}" if start else error) from None
        if first is None:
            return walk.cut, walk.cut
        if end - first > MAX_RECORD_BYTES and not self._path:
            # As a dead letter such a document could not be replayed, whereas the file can be read with the setting.
            head = read(first, _SEARCHED_BYTES).lstrip()
            if head.startswith(b"{") and (key := key_of_records(head)):
                size = f"{MAX_RECORD_BYTES >> 20} MB"
                raise ValueError(f"its document is over the limit of {size} for a record; set 'records: {key}'")
        return first, walk.cut if end < walk.cut <= start + wanted else end

    def find_cut(self, read: Read, start: int, wanted: int, *, finished: bool, idle: float = 0) -> int:
        end = start
        for run in self._runs(read, start, start + wanted):
            if end > start and run.end > start + wanted:
                return end
            end = run.end
        return _end_of(read, end)

    def records(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        return ((run.start, data[run.start : run.end]) for run in self._runs(in_memory(data), 0, 0))

    def decode(self, data: bytes) -> Decoded:
        return [parse_event(_on_one_line(record)) for _, record in self.records(data)]

    def as_json_lines(self, data: bytes) -> bytes | None:
        """Return None if any record is not strictly valid JSON."""
        records: Sequence[Raw | bytes]
        try:
            try:
                records = _decode_array(b"[%b]" % data.lstrip().removeprefix(b"[").removeprefix(b","))
            except DecodeError:
                runs = self._runs(in_memory(data), 0, len(data))
                records = [record for run in runs for record in _split(data[run.start : run.end])]
            if _LF not in (together := b"".join(records)) and _CR not in together:
                return b"\n".join(records)
            texts = map(bytes, records)
            return b"\n".join([json.format(each, indent=-1) if _LF in each or _CR in each else each for each in texts])
        except (DecodeError, RecursionError):
            return None

    def _runs(self, read: Read, start: int, limit: int) -> Iterator[_Run]:
        """The records of a piece. Whatever is not structured like one, such as an old dead letter, is one record."""
        end = start
        try:
            for run in _Walk(JsonScanner(read, start), self._path, is_piece=True).runs(limit):
                yield run
                end = run.end
        except ValueError:
            yield _Run(end, end, _end_of(read, end))


class _Walk:
    """Goes from a cut through the records that follow it.

    A piece has been checked when it was planned. It may begin with a record and end with one, and its records need no
    commas between them, so that a dead letter or any selection of records is a piece too.
    """

    def __init__(
        self, scanner: JsonScanner, path: Sequence[str], *, is_piece: bool = False, stop: int | None = None
    ) -> None:
        self._scanner, self._path, self._is_piece, self._stop = scanner, path, is_piece, stop
        self.cut = scanner.offset
        """The last place so far at which the content may be cut."""
        first = scanner.peek()
        self._in_array = is_piece or first in (b"[", b",", b"]")
        if first == b"[":
            scanner.offset += 1

    def runs(self, limit: int) -> Iterator[_Run]:
        """Records that end after `limit` come one by one."""
        scanner = self._scanner
        while self._move_to_record():
            cut, start = self.cut, scanner.offset
            scanner.skip_value()
            end = scanner.offset
            following = scanner.peek()
            if self._in_array and not self._may_end_here():
                scanner.expect(b",]")
            if end < limit and following in (b",", b"{"):
                scanner.offset = end
                scanner.skip_objects(limit, in_array=following == b",")
                self._in_array |= scanner.offset > end and following == b","
                end = scanner.offset
            self.cut = end
            yield _Run(cut, start, end)

    def _move_to_record(self) -> bool:
        """Return False if there is no further record."""
        scanner = self._scanner
        while found := scanner.peek():
            if found == b"]" and (self._in_array or not self._path):
                scanner.offset, self._in_array = scanner.offset + 1, False
                self._leave_document()
                self.cut = scanner.offset
            elif self._path and not self._in_array:
                self._enter_document()
            elif found == b"," or (found == b"[" and not self._path):
                scanner.offset, self._in_array = scanner.offset + 1, True
            else:
                if not (self._in_array or self._is_piece):
                    scanner.expect(b"{[")
                return True
        if self._in_array and not self._may_end_here():
            raise CutOff
        self.cut = self.cut if self._in_array else scanner.offset
        return False

    def _may_end_here(self) -> bool:
        return self._is_piece or self._scanner.offset == self._stop

    def _enter_document(self) -> None:
        scanner, start = self._scanner, self._scanner.offset
        for depth, name in enumerate(self._path):
            if depth and scanner.peek() not in b"{":
                raise self._no_array(start, f"'{self._path[depth - 1]}' is not an object")
            scanner.take(b"{")
            others: list[str] = []
            while scanner.peek() != b"}":
                if (key := _name_in(scanner.take_key())) == name:
                    break
                others += [key] * (len(others) < _SHOWN_KEYS)
                scanner.skip_value()
                scanner.offset += scanner.expect(b",}") == b","
            else:
                raise self._no_array(start, f"its members are {', '.join(map(repr, others)) or 'none'}")
        if scanner.peek() not in b"[":
            raise self._no_array(start, "that is not an array")
        cut = scanner.offset
        if scanner.peek() or not self._may_end_here():
            scanner.take(b"[")
        self.cut, self._in_array = cut, True

    def _leave_document(self) -> None:
        for _ in self._path:
            while self._scanner.take(b",}") == b",":
                self._scanner.take_key()
                self._scanner.skip_value()

    def _no_array(self, start: int, cause: str) -> ValueError:
        place = f"the document at offset {start:,}" if start > len("\ufeff".encode()) else "it"
        return ValueError(f"{place} has no array of records at '{'.'.join(self._path)}': {cause}")


def _name_in(key: bytes) -> str:
    try:
        return json.decode(key, type=str)
    except (DecodeError, UnicodeError):
        return key.decode(errors="replace")


def _split(run: bytes) -> list[Raw]:
    try:
        return _decode_array(b"[%b]" % run)
    except DecodeError:
        return _decode_sequence(run)


def _on_one_line(record: bytes) -> bytes:
    """Remove a record's indentation, which its nested values would otherwise keep."""
    if _LF in record or _CR in record:
        with suppress(DecodeError, RecursionError):
            return json.format(record, indent=-1)
    return record


def _end_of(read: Read, offset: int) -> int:
    return offset + sum(map(len, chunks_to_end(read, offset)))

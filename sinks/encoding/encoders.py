"""Writes one part, as JSON Lines, CSV or Parquet, to any binary file."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import chain, islice
from typing import IO, Literal, NamedTuple, TypeVar, cast

import msgspec
from msgspec import DecodeError

from shardmill.core.compression import gzip_writer, zstd
from shardmill.core.event_columns import EventColumns, Values
from shardmill.core.events import decode_event
from sinks.encoding import csv_text
from sinks.encoding.columns import EXTRA, Column, decode_events, read_known, tabulate
from sinks.encoding.field_types import Kind

Format = Literal["jsonl", "csv", "parquet"]
Compression = Literal["none", "gzip", "zstd"]
_Group = TypeVar("_Group")

MAX_COLUMNS = 500
_MAX_PACKED_FIELDS = 200
_FEWEST_PACKED_ROWS = 50
"""Packing has a fixed cost for each column, which fewer rows do not repay."""
_MAX_COUNTED_NAMES = 20_000
_SUFFIXES = {"none": "", "gzip": ".gz", "zstd": ".zst"}
_ZSTD_LEVEL = 1
"""On logs it is a third faster than the default level, and compresses as well."""


class Packed(NamedTuple):
    """Events that wait for their part as columns. Their JSON is gone, so each field must get a column of its own."""

    names: list[str]
    rows: int
    data: bytes | memoryview


Chunks = Callable[[], Iterable[bytes | Packed]]
"""Returns a part's events from the first, as JSON Lines or packed."""


class Encoder(msgspec.Struct, frozen=True):
    format: Format
    compression: Compression
    columns: Sequence[str]
    """If empty, each part has a column for each of its fields."""
    kinds: Mapping[str, Kind]

    @property
    def suffix(self) -> str:
        return ".parquet" if self.format == "parquet" else f".{self.format}{_SUFFIXES[self.compression]}"

    def write(self, file: IO[bytes], chunks: Chunks) -> None:
        """Write the whole part, and leave `file` open."""
        names = () if self.format == "jsonl" else self.columns or self._choose_columns(chunks)
        if self.format == "parquet":
            from sinks.encoding.parquet import unpack, write_parquet

            write_parquet(file, names, self.kinds, _groups(chunks, names, unpack, list), self.compression)
            return
        with compressing(file, self.compression) as stream:
            if self.format == "jsonl":
                stream.writelines(cast(Iterable[bytes], chunks()))
            else:
                stream.write(csv_text.csv_rows([[name] for name in names]))
                stream.writelines(_groups(chunks, names, csv_text.unpack, csv_text.csv_rows))

    def _choose_columns(self, chunks: Chunks) -> Sequence[str]:
        counts: Counter[str] = Counter()
        required, rows = dict.fromkeys(self.kinds), 0
        for chunk in chunks():
            if isinstance(chunk, Packed):
                required |= dict.fromkeys(chunk.names)
                counts.update(dict.fromkeys(chunk.names, chunk.rows))
            else:
                counts.update(_fields_in(chunk))
            rows += chunk.rows if isinstance(chunk, Packed) else chunk.count(b"\n")
            if len(counts) > _MAX_COUNTED_NAMES:
                counts = Counter(dict(counts.most_common(_MAX_COUNTED_NAMES // 2)))
        # When there are too many names, the rare ones are probably data, such as ids, and their columns would be nearly
        # empty. A field then needs to be in 1% of the events.
        min_count = rows / 100 if len(counts) > MAX_COLUMNS else 0
        others = (name for name, count in counts.most_common() if count >= min_count and name not in required)
        common = set(islice(others, max(0, MAX_COLUMNS - len(required))))
        # Readers of these formats ignore case in column names, and invent a name for an empty one. So a field whose
        # name is empty, or differs from another only in case, gets no column.
        names, reserved = {EXTRA: EXTRA, "": ""}, set(map(str.lower, required))
        for name in (*counts, *required):
            if name in required or (name in common and name.lower() not in reserved):
                names.setdefault(name.lower(), name)
        named = list(names.values())[2:]
        return named if named and counts.keys() <= set(named) else [*named, EXTRA]


class Packer:
    """Packs the events of one batch for CSV or Parquet, which is faster than going through JSON."""

    def __init__(self, encoder: Encoder) -> None:
        self._declared, self._columns = encoder.columns, EventColumns(_MAX_PACKED_FIELDS)
        self._by_lower_case = {EXTRA: "", "": EXTRA} | {name.lower(): name for name in reversed(list(encoder.kinds))}
        """The names that are sure of a column. The first two entries match no field."""
        self._pack: Callable[[Values], bytes | memoryview] = csv_text.pack
        if encoder.format == "parquet":
            from sinks.encoding.parquet import pack

            self._pack = pack

    def pack(self, events: Sequence[object]) -> Packed | None:
        """Return None if some field might go into `EXTRA`. That depends on the events alone, and not on their form."""
        if len(events) < _FEWEST_PACKED_ROWS or not (values := self._columns.values(events)):
            return None
        if self._declared and EXTRA not in self._declared:
            values = {name: column for name, column in values.items() if name in self._declared}
        if values and self._have_columns(list(values)):
            with suppress(TypeError, DecodeError):  # These come from an UNSET value, and half a surrogate pair.
                return Packed(list(values), len(events), self._pack(values))
        return None

    def _have_columns(self, names: list[str]) -> bool:
        if self._declared:
            return EXTRA not in names and set(names) <= set(self._declared)
        known = dict(self._by_lower_case)
        if all(known.setdefault(name.lower(), name) == name for name in names) and len(known) <= _MAX_PACKED_FIELDS:
            self._by_lower_case = known
            return True
        return False


def _groups(
    chunks: Chunks,
    names: Sequence[str],
    unpack: Callable[[bytes | memoryview, int, Sequence[str], Sequence[str]], _Group],
    from_texts: Callable[[list[Column]], _Group],
) -> Iterator[_Group]:
    for chunk in chunks():
        if isinstance(chunk, Packed):
            yield unpack(chunk.data, chunk.rows, chunk.names, names)
        else:
            yield from map(from_texts, tabulate([chunk], names))


def _fields_in(lines: bytes) -> Counter[str]:
    """Estimate how many events have each field. Fields are in the order in which they first appear."""
    first_fields = tuple(decode_event(lines[: lines.index(b"\n")]))
    if read_known(lines, (), first_fields) is not None:
        return Counter(dict.fromkeys(first_fields, lines.count(b"\n")))
    return Counter(chain.from_iterable(decode_events(lines)))


def compressing(file: IO[bytes], compression: Compression) -> AbstractContextManager[IO[bytes]]:
    """Wrap `file` in a compressor. Leaving the context ends the compressed stream, but leaves `file` open."""
    if compression == "gzip":
        return gzip_writer(file)
    return cast(IO[bytes], zstd.ZstdFile(file, "wb", level=_ZSTD_LEVEL)) if compression == "zstd" else nullcontext(file)

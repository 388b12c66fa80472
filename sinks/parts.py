"""What the `files` and `s3` targets share: a batch becomes one file, called a part, in each of its partitions."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, ClassVar, Literal

import msgspec

from shardmill.core.event_columns import COLLECTED_BYTES, estimate_size, json_size, row_groups
from shardmill.core.events import encode_lines
from shardmill.core.settings import BadSetting
from shardmill.errors import Unavailable
from sinks.encoding.columns import EXTRA
from sinks.encoding.encoders import Compression, Encoder, Format, Packed, Packer
from sinks.encoding.templates import Template
from sinks.protocol import Delivery, Target

SavePart = Callable[[str, Callable[[IO[bytes]], None]], None]
"""Saves one part, atomically. It gets the part's relative path, and a function that writes the part to a file."""

_CHUNK_BYTES = 1 << 17


class PartTarget(Target, frozen=True, kw_only=True):
    writes_whole_parts: ClassVar[bool] = True

    format: Format = "jsonl"
    """The format of the parts."""
    compression: Compression | None = None
    """The default is `zstd` within Parquet, and `none` for the other formats."""
    columns: list[str] = msgspec.field(default_factory=list)
    """For CSV and Parquet: the fields that have a column in every part, in order. By default, each field of a part."""
    other_fields: Literal["keep", "drop"] = "keep"
    """Whether fields outside `columns` and `types` go as a JSON object into a last column, `__extra__`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.columns and self.format == "jsonl":
            raise BadSetting(
                "only CSV and Parquet have columns; keep fields with e_keep_fields in the rules", "columns"
            )
        if self.other_fields == "drop" and not self.columns:
            raise BadSetting("list the 'columns' to keep", "other_fields")
        if EXTRA in (*self.columns, *self.types):
            raise BadSetting(f"{EXTRA} is the column for other fields, and cannot be declared", "columns")

    @property
    def encoder(self) -> Encoder:
        declared = list(dict.fromkeys((*self.columns, *self.types))) if self.columns else []
        if declared and self.other_fields == "keep":
            declared.append(EXTRA)
        compression = self.compression or ("zstd" if self.format == "parquet" else "none")
        return Encoder(self.format, compression, declared, self.kinds)


def part_name(delivery: Delivery, suffix: str) -> str:
    """The name includes the target's, because two targets may share a folder."""
    target = "".join(each if each.isalnum() or each in "-_" else f"%{ord(each):x}" for each in delivery.target)
    return f"{delivery.batch}-{target}{suffix}"


class PartsDraft:
    """A draft that keeps events in a temporary SQLite table, indexed by partition.

    Parts are then written one after another, so any number of partitions needs only two open files.
    """

    def __init__(self, delivery: Delivery, encoder: Encoder, folders: Template, save_part: SavePart) -> None:
        self._encoder, self._save_part, self._size = encoder, save_part, 0
        self._name = part_name(delivery, encoder.suffix)
        self._folders_of = folders.renderer(delivery.clock) if folders.text else None
        self._packer = None if encoder.format == "jsonl" else Packer(encoder)
        self._waiting: defaultdict[str, list[object]] = defaultdict(list)
        self._waiting_bytes = 0
        self._staged = sqlite3.connect("")  # SQLite uses an unlinked file, so a crash leaves nothing behind.
        self._staged.executescript(
            "PRAGMA page_size = 16384; CREATE TABLE chunks (folder TEXT, names BLOB, rows INTEGER, data BLOB);"
            "CREATE INDEX i ON chunks (folder)"
        )

    def add(self, events: Sequence[object]) -> None:
        if not events:
            return
        folders = self._folders_of(events) if self._folders_of else [""]
        if folders.count(folders[0]) == len(folders):
            self._waiting[folders[0]] += events
        else:
            for folder, event in zip(folders, events, strict=True):
                self._waiting[folder].append(event)
        self._waiting_bytes += estimate_size(events) if self._packer else COLLECTED_BYTES
        if self._waiting_bytes >= COLLECTED_BYTES:
            self._stage()

    def publish(self) -> int:
        self._stage()
        for (folder,) in self._staged.execute("SELECT DISTINCT folder FROM chunks ORDER BY folder"):
            path = f"{folder}/{self._name}" if self._folders_of else self._name
            self._save_part(path, partial(self._encoder.write, chunks=partial(self._chunks, folder)))
        return self._size

    def close(self) -> None:
        self._waiting.clear()
        self._staged.close()

    def _stage(self) -> None:
        rows = (self._row(folder, group) for folder, events in self._waiting.items() for group in row_groups(events))
        try:
            self._staged.executemany("INSERT INTO chunks VALUES (?, ?, ?, ?)", rows)
        except sqlite3.OperationalError as error:
            raise Unavailable(f"Unavailable: cannot stage the batch in the temporary folder: {error}") from None
        self._waiting.clear()
        self._waiting_bytes = 0

    def _row(self, folder: str, events: Sequence[object]) -> tuple[str, bytes | None, int, bytes | memoryview]:
        if packed := self._packer and self._packer.pack(events):
            self._size += json_size(events)
            return folder, msgspec.json.encode(packed.names), packed.rows, packed.data
        self._size += len(lines := encode_lines(events))
        return folder, None, len(events), lines

    def _chunks(self, folder: str) -> Iterator[bytes | Packed]:
        """Yield one partition's events. Short runs of JSON Lines are joined."""
        lines = bytearray()
        query = "SELECT names, rows, data FROM chunks WHERE folder = ? ORDER BY rowid"
        for names, rows, data in self._staged.execute(query, (folder,)):
            if lines and (names or len(lines) + len(data) > _CHUNK_BYTES):
                yield bytes(lines)
                lines.clear()
            if names:
                yield Packed(msgspec.json.decode(names), rows, data)
            elif len(data) < _CHUNK_BYTES:
                lines += data
            else:
                yield data
        if lines:
            yield bytes(lines)

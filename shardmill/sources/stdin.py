"""The `stdin` source. Each producer's input is a shard of its own."""

import os
import select
import sys
import time
import uuid
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from shardmill.batch import MAX_RECORD_BYTES, Piece, Shard
from shardmill.core.durable import write_file
from shardmill.core.settings import BadSetting
from shardmill.errors import InvalidInput
from shardmill.formats.cutting import chunks
from shardmill.sources.byte_source import ByteSource
from shardmill.sources.byte_stream import as_utf8, keep_if_oversize, next_extent
from shardmill.sources.protocol import Cut, Damaged, Reader, Reading, Survey

_READ_AHEAD = MAX_RECORD_BYTES


class Stdin(ByteSource, frozen=True, kw_only=True):
    """Standard input, uncompressed."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format == "parquet":
            raise BadSetting("Parquet is read from its end, so it cannot be piped; use 'type: files'", "format")

    def open(self, reading: Reading) -> Reader:
        if sys.stdin is None:
            raise InvalidInput("the job reads standard input, which is closed")
        return StdinReader(self, reading)


class _Buffer:
    """Input that has been read and not yet planned. It is kept in a file, so that a record of any length fits and the
    next run finds it after a crash.
    """

    def __init__(self, path: Path) -> None:
        self._use(path)
        self.length = self._first + path.stat().st_size
        self.planned = 0

    def append(self, data: bytes) -> None:
        self._file.write(data)
        self._file.flush()
        self.length += len(data)

    def read(self, offset: int, length: int) -> bytes:
        return os.pread(self._file.fileno(), length, offset - self._first)

    def forget_planned(self) -> None:
        if self.planned - self._first > 4 * _READ_AHEAD >= self.length - self.planned:
            old, rest = self._path, self._path.with_suffix(f".{self.planned:020d}")
            write_file(rest, chunks(self.read, self.planned, self.length))
            self._file.close()
            self._use(rest)
            old.unlink()

    def close(self) -> None:
        self._file.close()
        if self.planned >= self.length:
            self._path.unlink(missing_ok=True)

    def _use(self, path: Path) -> None:
        self._path, self._first, self._file = path, int(path.suffix[1:]), path.open("a+b")


class StdinReader:
    def __init__(self, source: ByteSource, reading: Reading) -> None:
        self._source, self._state_folder = source, reading.state_folder
        self._id = uuid.uuid4().hex[:16]
        self._pull = as_utf8(self._pull_raw, source.encoding) if source.transcoded else self._pull_raw
        self._buffers: dict[str, _Buffer] = {}
        self._wanted_length = 0
        self._closed = self._stopped = False
        self._grew_at = time.monotonic()
        self._given_up: set[str] = set()

    def survey(self, shards: Mapping[str, Shard], *, thorough: bool) -> Survey:
        if self._id not in shards:
            earlier = [replace(shard, gone=time.time()) for shard in shards.values() if not shard.gone]
            return Survey([*earlier, Shard(self._id, "stdin", time.time())])
        if not self._buffers:
            leftovers = {path.stem[6:]: path for path in sorted(self._state_folder.glob("stdin-*.*"))}
            self._buffers = {id: _Buffer(path) for id, path in leftovers.items() if id in shards}
            self._buffers[self._id] = _Buffer(self._state_folder / f"stdin-{self._id}.{0:020d}")
        for id, buffer in self._buffers.items():
            buffer.planned = max([buffer.planned, *shards[id].cursors.values()])
        own = self._buffers[self._id]
        own.forget_planned()
        while own.length < max(own.planned + _READ_AHEAD, self._wanted_length) and (more := self._pull()):
            own.append(more)
            self._grew_at = time.monotonic()
        return Survey(grown=list(self._buffers))

    def unread(self, shard: Shard, cursor: int) -> int:
        buffer = self._buffers.get(shard.id)
        return buffer.length - max(cursor, buffer.planned) if buffer and shard.id not in self._given_up else 0

    def cut(self, shard: Shard, start: int, wanted: int, stop: int | None, by_reference: bool) -> Cut | None:
        buffer = self._buffers[shard.id]
        finished, idle = shard.id != self._id or self.ended(), time.monotonic() - self._grew_at
        try:
            extent = next_extent(self._source, shard.layout, buffer.read, start, wanted, finished=finished, idle=idle)
        # A later run could not read this input either, so it is moved aside for the user.
        except Damaged as error:
            kept = self._state_folder / f"refused-stdin-{shard.id}"
            write_file(kept, chunks(buffer.read, start, buffer.length))
            buffer.planned = buffer.length
            raise Damaged(f"{error}. What had been read of it{' after that' * bool(start)} is in {kept}") from None
        if extent is None:
            self._wanted_length = buffer.length + max(_READ_AHEAD, buffer.length - start)
            return None
        first, end, layout, shard_layout = extent
        oversize = keep_if_oversize(buffer.read, shard, first, end, self._state_folder)
        piece = Piece(shard.id, shard.name, first, end, 0, layout, oversize=oversize)
        data = None if oversize else buffer.read(first, end - first)
        return Cut(replace(shard, layout=shard_layout, size=buffer.length), piece, data)

    def set_aside(self, shard: Shard) -> None:
        self._given_up.add(shard.id)
        self._stopped |= shard.id == self._id

    def skip_to_end(self, shard: Shard) -> tuple[Shard, int]:
        return shard, 0

    def fetch(self, shard: Shard, piece: Piece) -> bytes | None:
        return None

    def stop(self) -> bool:
        self._stopped = True
        return True

    def ended(self) -> bool:
        return self._closed or self._stopped

    def close(self) -> None:
        for buffer in self._buffers.values():
            buffer.close()

    def _pull_raw(self) -> bytes:
        # The short wait lets a fast writer refill the pipe, which holds only 64 KB.
        if self.ended() or not select.select([0], [], [], 0.002)[0]:
            return b""
        data = os.read(0, 1 << 20)
        self._closed = not data
        return data

"""The files of a spool.

A segment is a header line and then blocks. A block is a marker, a length, a checksum, and a MessagePack list of
entries. Its writer holds a lock on the file, and nobody appends to it once that lock is gone.
"""

import fcntl
import mmap
import os
import secrets
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from shardmill.core.durable import make_folder, sync_folder

VERSION = 1
ID_PREFIX = "spool-"
_HEADER_START = b"shardmill spool "
_MARKER = b"\xf5SMb"
_BLOCK_HEADER = struct.Struct("<4sIQ")

Body = bytes | list[bytes]
Content = bytes | mmap.mmap


class Entry(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """One request, or the whole messages of one read from a socket. Each protocol gives the body its own meaning."""

    received: int
    """In Unix milliseconds."""
    sender: str
    body: Body
    kind: str = ""

    @property
    def size(self) -> int:
        return len(self.body) if isinstance(self.body, bytes) else sum(map(len, self.body)) + len(self.body)


decode_entries = msgspec.msgpack.Decoder(list[Entry]).decode


class Block(NamedTuple):
    start: int
    end: int
    entries: bytes


def spool_folder(state_folder: Path) -> Path:
    return state_folder / "spool"


def segment_ids(folder: Path) -> list[str]:
    """Oldest first."""
    with suppress(FileNotFoundError):
        return sorted(name for name in os.listdir(folder) if name.startswith(ID_PREFIX))
    return []


def header_of(protocol: str) -> bytes:
    return _HEADER_START + f"{VERSION} {protocol}\n".encode()


def why_unreadable(first_line: bytes, protocol: str) -> str:
    """Return '' if this program can read the segment as the given protocol's."""
    if first_line == header_of(protocol):
        return ""
    version, _, other = first_line.removeprefix(_HEADER_START).decode(errors="replace").strip().partition(" ")
    if not (first_line.startswith(_HEADER_START) and version.isdecimal()):
        return "its header is damaged"
    if int(version) != VERSION:
        return f"it has format {version}, which needs a newer shardmill"
    return f"it holds what a source of type {other} received; run the job with that source to deliver it"


def try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _checksum(entries: bytes, id: str, offset: int) -> int:
    """The block's place is the seed, so that a block which a sender has put inside a message cannot pass for one."""
    return xxh3_64_intdigest(entries, xxh3_64_intdigest(id.encode(), offset))


def claimed_end(content: Content, offset: int) -> int | None:
    """Return where the block at `offset` ends, if one begins there and the content is long enough for it."""
    if len(header := content[offset : offset + _BLOCK_HEADER.size]) < _BLOCK_HEADER.size:
        return None
    marker, length, _ = _BLOCK_HEADER.unpack(header)
    end: int = offset + _BLOCK_HEADER.size + length
    return end if marker == _MARKER and end <= len(content) else None


def block_at(content: Content, id: str, offset: int) -> Block | None:
    if (end := claimed_end(content, offset)) is None:
        return None
    entries = content[offset + _BLOCK_HEADER.size : end]
    is_intact = _BLOCK_HEADER.unpack_from(content, offset)[2] == _checksum(entries, id, offset)
    return Block(offset, end, entries) if is_intact else None


def intact_blocks(content: Content, id: str, offset: int) -> Iterator[Block]:
    """Yield the blocks that begin at `offset` or later, passing over any damage between them."""
    while (offset := content.find(_MARKER, offset)) >= 0:
        if block := block_at(content, id, offset):
            yield block
        offset = block.end if block else offset + 1


class SegmentWriter:
    def __init__(self, folder: Path, protocol: str) -> None:
        # Ids must keep their order even if the clock has been set back.
        latest = int(ids[-1].split("-")[1], 16) if (ids := segment_ids(folder)) else 0
        self.id = f"{ID_PREFIX}{max(time.time_ns() // 1000, latest + 1):014x}-{secrets.token_hex(4)}"
        self.size, self.created = 0, time.monotonic()
        make_folder(folder, 0o700)
        unfinished = folder / "new"
        self._file = unfinished.open("wb", buffering=0)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX)
            self._write(header_of(protocol))
            self.sync()
            unfinished.rename(folder / self.id)
            sync_folder(folder)
        except OSError:
            self.close()
            raise

    def append(self, entries: Sequence[Entry]) -> None:
        encoded = msgspec.msgpack.encode(entries)
        self._write(_BLOCK_HEADER.pack(_MARKER, len(encoded), _checksum(encoded, self.id, self.size)))
        self._write(encoded)

    def sync(self) -> None:
        os.fsync(self._file)

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            written = self._file.write(rest)
            rest, self.size = rest[written:], self.size + written

"""How the ledger describes an object: as a shard, or once it has been read, as a short entry among the finished."""

import time
from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from shardmill.batch import Layout, Shard
from shardmill.sources import time_index
from shardmill.sources.s3.content import Version

EVERYTHING = 2**62
"""The cursor that `start: end` gives an object. Its uncompressed length may be unknown, but an object never grows."""

version_of = msgspec.msgpack.Decoder(Version).decode


def shard_id(bucket: str, version: Version) -> str:
    return blake2b(f"{bucket}/{version.key}\0{version.etag.strip(chr(34))}".encode(), digest_size=10).hexdigest()


def shard_name(bucket: str, key: str) -> str:
    return f"s3://{bucket}/{key}"


def new_shard(id: str, bucket: str, version: Version) -> Shard:
    return Shard(id, shard_name(bucket, version.key), time.time(), version.size, mark=msgspec.msgpack.encode(version))


def unread_bytes(shard: Shard, cursor: int) -> int:
    """Until the object's length is known, the shard's size is an estimate, and more may follow beyond it."""
    if shard.gone or cursor >= EVERYTHING:
        return 0
    return shard.size - cursor if cursor < shard.size else int(version_of(shard.mark).length is None)


class FinishedObject(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """An entry in the list of finished shards. It leaves out what follows from the name, as there may be millions."""

    etag: str
    size: int
    stored_at: float
    length: int | None
    head: int | None
    part_size: int
    cursors: dict[str, int]
    begins: int
    layout: Layout | None
    times: bytes
    """A time index with one entry for the whole object, or nothing if its times are not all known."""

    @classmethod
    def encode(cls, shard: Shard, index: bytes) -> msgspec.Raw:
        version, times = version_of(shard.mark), time_index.compacted(time_index.decode(index), 1)
        body = shard.layout.body if shard.layout else 0
        is_whole = times and times[0].start <= body and times[0].end == version.length
        stored = version.etag, version.size, version.stored_at, version.length, version.head, version.part_size
        entry = cls(*stored, shard.cursors, shard.begins, shard.layout, time_index.encode(times) if is_whole else b"")
        return msgspec.Raw(msgspec.msgpack.encode(entry))

    def is_of(self, version: Version) -> bool:
        return self.etag.strip('"') == version.etag.strip('"')

    def is_read_by(self, lane: str) -> bool:
        return self.cursors.get(lane, 0) >= (EVERYTHING if self.length is None else self.length)

    def as_shard(self, bucket: str, key: str) -> Shard:
        version = Version(key, self.etag, self.size, "", self.length, self.stored_at, self.head, self.part_size)
        size = self.size if self.length is None else self.length
        shard = new_shard(shard_id(bucket, version), bucket, version)
        return replace(shard, size=size, cursors=self.cursors, begins=self.begins, layout=self.layout)


decode_finished = msgspec.msgpack.Decoder(FinishedObject).decode

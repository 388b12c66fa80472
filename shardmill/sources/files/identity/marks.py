"""What the ledger keeps about a shard of the `files` source, in `Shard.mark`."""

import msgspec

from shardmill.sources.files.content import Stamp
from shardmill.sources.files.identity.fingerprint import Fingerprint, Sample, pack


class FileMark(msgspec.Struct, frozen=True, array_like=True, tag=2, gc=False):
    """The struct's tag is the version of this format."""

    path: bytes
    """Where the shard's file was last seen."""
    stamp: Stamp
    fingerprint: Fingerprint
    streamed: bool = False
    length: int | None = None
    """The length of an archive's content as of `stamp`, once it has been read to its end."""
    log: str = ""
    """The path of the log that the shard is a generation of, if that differs from the shard's name."""
    to_skip: int = 0
    """For a file that `start: end` could not open: its size at that time. The job skips that much once it can open it.
    """
    is_refused: bool = False
    """The file has been reported as unreadable, so its removal is not reported as a loss as well."""
    truncated_from: str = ""
    """If copytruncate emptied the file before this shard began: the id of the shard that it held before."""
    splits_line: bool = False
    """True if that truncation fell within a line. This shard then begins with the rest of the earlier shard's last
    line.
    """
    line_goes_on_in: str = ""
    """Set on the earlier shard of such a pair: the id of the shard that has the rest of its last line, or will get it.
    """
    lent: int | None = None
    """For a container log: how many of its first bytes complete records of an earlier generation, once known."""
    rest: tuple[tuple[str, int], ...] | None = None
    """The later generations that complete its last records, each with the number of bytes, once that is known."""
    joined_at: int = 0
    """The offset that those bytes follow."""

    @classmethod
    def decode(cls, encoded: bytes) -> "FileMark":
        try:
            return _decode(encoded)
        except msgspec.ValidationError:
            return msgspec.msgpack.decode(encoded, type=_Version1).migrated()

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


_decode = msgspec.msgpack.Decoder(FileMark).decode


class _Version1(msgspec.Struct, array_like=True):
    """Its checksums are of a file's first kilobyte, and of the kilobyte before the furthest offset planned."""

    path: bytes
    stamp: Stamp
    streamed: bool = False
    length: int | None = None
    head_length: int = 0
    head: tuple[int, ...] = ()
    reach: int = 0
    tail: int = 0
    to_skip: int = 0

    def migrated(self) -> FileMark:
        samples = [Sample(0, self.head_length, self.head[-1])] if self.head else []
        if self.reach:
            samples.append(Sample(max(0, self.reach - 1024), min(self.reach, 1024), self.tail))
        fingerprint = Fingerprint(rest=pack(samples), reach=self.reach)
        # Without its time of change the file is not taken as verified, so its lines are sampled at the next look.
        stamp = self.stamp if self.streamed else self.stamp._replace(changed_ns=0)
        return FileMark(self.path, stamp, fingerprint, self.streamed, self.length, to_skip=self.to_skip)

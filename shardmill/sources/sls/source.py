"""The settings of the `sls` source."""

from collections.abc import Iterator
from typing import ClassVar, Literal

import msgspec

from shardmill.batch import Piece
from shardmill.clients.sls.log_groups import TIME
from shardmill.clients.sls.logstore import Logstore, SlsSettings
from shardmill.core.record_time import RecordTime
from shardmill.sources.message_log import BLOCK_BYTES, LARGEST_BATCH
from shardmill.sources.protocol import MessageBlock, Reader, Reading, Source
from shardmill.sources.sls.pulling import PieceReference, pull_range
from shardmill.sources.sls.reader import LogstoreReader

_PRODUCER_TIMEOUT_SECONDS = 3
"""Short, because the producer cannot renew its lease while it waits."""
_WORKER_TIMEOUT_SECONDS = 30


class Sls(Source, frozen=True, kw_only=True):
    """Exactly once. An event has a log's fields, time, topic, source and tags. No consumer group is made."""

    largest_batch: ClassVar[int] = LARGEST_BATCH

    connection: SlsSettings
    format: Literal["jsonl"] = "jsonl"
    """Each log is one record, with the log's fields."""
    encoding: Literal["utf-8"] = "utf-8"
    """A log that holds other bytes fails alone."""
    time: RecordTime | None = RecordTime(field=TIME, format="epoch")
    """Where a record's time is. By default it is the log's own time."""

    def check(self, reading: Reading) -> None:
        logstore = Logstore(self.connection, _PRODUCER_TIMEOUT_SECONDS, always_waits=True)
        if not reading.follow:
            logstore.shards()

    def open(self, reading: Reading) -> Reader:
        return LogstoreReader(self, Logstore(self.connection, _PRODUCER_TIMEOUT_SECONDS, always_waits=True), reading)

    def read_messages(self, piece: Piece) -> Iterator[MessageBlock]:
        planned = msgspec.msgpack.decode(piece.reference, type=PieceReference)
        logstore = Logstore(self.connection, _WORKER_TIMEOUT_SECONDS, always_waits=True)
        group_bytes = piece.size // (piece.end - piece.start)
        for block in pull_range(logstore, planned.shard, piece.start, piece.end, BLOCK_BYTES, group_bytes):
            yield MessageBlock(block.messages.payload(), block.lost)

"""The settings of the `kafka` source."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from shardmill.batch import OPEN_END, Piece
from shardmill.clients.kafka import KafkaSettings, Topic
from shardmill.core.variables import expand
from shardmill.sources.kafka.consumer import FIXED_OPTIONS
from shardmill.sources.kafka.pieces import read_range
from shardmill.sources.kafka.reader import TopicReader
from shardmill.sources.message_log import LARGEST_BATCH, payload_of
from shardmill.sources.protocol import MessageBlock, Reader, Reading, Source

_CHECK_SECONDS = 5


class Kafka(Source, frozen=True, kw_only=True):
    """Exactly once. A message's value is one record. Only committed transactions are read."""

    largest_batch: ClassVar[int] = LARGEST_BATCH

    connection: KafkaSettings
    group: str = ""
    """The consumer group that shows the job's lag; `shardmill-<job name>` by default. Its offsets are never read."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.connection.refuse_options(FIXED_OPTIONS)

    def check(self, reading: Reading) -> None:
        expand(self.group)
        Topic(self.connection, reading.job_folder).check(None if reading.follow else _CHECK_SECONDS)

    def open(self, reading: Reading) -> Reader:
        group = expand(self.group) or f"shardmill-{reading.state_folder.name}"
        return TopicReader(self, Topic(self.connection, reading.job_folder), group, reading)

    def removals_end(self, job_folder: Path) -> int:
        return OPEN_END if Topic(self.connection, job_folder).is_compacted(_CHECK_SECONDS) else 0

    def read_messages(self, piece: Piece) -> Iterator[MessageBlock]:
        for messages, lost in read_range(self.connection, piece):
            yield MessageBlock(payload_of(self, messages), lost)

"""The settings of a rollup, and what workers call."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Literal

import msgspec
from msgspec.structs import force_setattr

from shardmill.batch import Layout, Piece, Shard
from shardmill.core.record_time import RecordTime
from shardmill.core.settings import BadSetting
from shardmill.core.variables import resolve_path
from shardmill.errors import InvalidInput
from shardmill.formats.lines import Text
from shardmill.job.units import seconds
from shardmill.logstore.layout import TIME
from shardmill.logstore.manifest import is_store
from shardmill.query.ranges import parse_range
from shardmill.sources.protocol import MessageBlock, Reader, Reading, Source
from shardmill.sources.rollup.failures import Failure, RowLines
from shardmill.sources.rollup.grid import Grid
from shardmill.sources.rollup.progress import Progress
from shardmill.sources.rollup.reader import RollupReader
from shardmill.sources.rollup.task import Files, Task

_LONGEST_WINDOW = 366 * 86400


class Rollup(Source, frozen=True, kw_only=True):
    """Exactly once for each revision of a window: the first attempt to finish the rules fixes its rows."""

    revises: ClassVar[bool] = True

    path: str
    """The folder of another job's `logstore` target."""
    query: str
    """`search | SQL` or `search | SPL`, which runs on the events of each window. Its rows have no default limit."""
    every: float | str
    """The length of a window, in whole seconds: `10s`, `1m`, `1d`."""
    delay: float | str = "30s"
    """How long after its end a window is first computed."""
    zone: str = "UTC"
    """The zone whose clock the windows follow, and in which the query reads and shows times."""
    format: Literal["jsonl"] = "jsonl"
    """Each row is one record."""
    encoding: Literal["utf-8"] = "utf-8"
    """Rows have no other."""
    time: RecordTime | None = None
    """It cannot be set: a row's time is the start of its window."""

    def __post_init__(self) -> None:
        length = seconds(self.every, "every")
        if length % 1 or not 1 <= length <= _LONGEST_WINDOW:
            raise BadSetting("must be whole seconds, from 1s to 366d", "every")
        seconds(self.delay, "delay")
        try:
            parse_range(None, None, self.zone)
        except InvalidInput as error:
            raise BadSetting(error.cause, "zone") from None
        own_time = RecordTime(field=TIME, format="epoch", zone=self.zone)
        if self.time not in (None, own_time):
            raise BadSetting("a row's time is the start of its window; leave this out", "time")
        force_setattr(self, "time", own_time)

    @property
    def every_seconds(self) -> int:
        return int(seconds(self.every))

    @property
    def delay_seconds(self) -> float:
        return seconds(self.delay)

    def validate(self, reading: Reading) -> list[str]:
        from shardmill.sources.rollup.computing import check

        try:
            return check(self.query, self.zone, Files.of(self.path, reading))
        except InvalidInput as error:
            raise BadSetting(str(error), "query") from None

    def check(self, reading: Reading) -> None:
        folder = resolve_path(self.path, reading.job_folder)
        if not is_store(folder):
            raise BadSetting(f"there is no logstore at {folder}; run the job that writes it first", "path")

    def open(self, reading: Reading) -> Reader:
        return RollupReader(self, reading)

    def has_planned(self, shards: Mapping[str, Shard], window: tuple[float, float]) -> bool:
        first, end = map(Grid(self.every_seconds, self.zone).first_from, window)
        return any(Progress.decode(shard.mark).revisions.extent(first, end) for shard in shards.values())

    def read_messages(self, piece: Piece) -> Iterator[MessageBlock]:
        from shardmill.sources.rollup.computing import compute

        return compute(self.query, msgspec.msgpack.decode(piece.reference, type=Task), piece.start)

    def unpack_messages(self, piece: Piece, data: bytes) -> Iterator[MessageBlock]:
        from shardmill.sources.rollup.computing import compute_again

        failure = Failure.first_in(data)
        yield compute_again(self.query, self.zone, failure, piece.start) if failure else MessageBlock(data)

    def record_format(self, layout: Layout) -> Text:
        return RowLines("utf-8", is_json=True)

    def json_lines(self, form: Text, data: bytes) -> bytes | None:
        return None if Failure.first_in(data) else data

"""The settings of the sources whose shards are streams of bytes: files, objects and standard input."""

from typing import Literal

from msgspec.structs import replace

from shardmill.batch import Layout
from shardmill.core.record_time import compile_setting
from shardmill.core.settings import BadSetting, Settings
from shardmill.formats.bare_returns import BareReturns
from shardmill.formats.csv_rows import MAX_COLUMNS, CsvRows
from shardmill.formats.lines import Text
from shardmill.formats.multiline import Multiline
from shardmill.formats.w3c import W3cRows
from shardmill.job.units import seconds
from shardmill.sources.protocol import Source

_DELIMITERS = "\t\x01\x1f" + "".join(chr(code) for code in range(32, 127) if chr(code) != '"')


class MultilineSettings(Settings, frozen=True):
    start: str
    """A regular expression that is found in the first line of each record, and in no other."""
    flush_after: float | str = "2s"
    """How long a shard that is still being written must be idle before its last record counts as complete."""

    def __post_init__(self) -> None:
        compile_setting(self.start, "start")
        seconds(self.flush_after, "flush_after")


class ByteSource(Source, frozen=True, kw_only=True):
    """A source that has to find the boundaries of its records itself, and may have a header before them."""

    format: Literal["text", "jsonl", "csv", "w3c"] = "text"  # type: ignore[assignment]
    """`text` puts each line into `message`; `jsonl` is one object a line; `csv` takes its names from the header, or
    numbers the columns; `w3c` takes them from the latest `#Fields` line."""
    multiline: MultilineSettings | None = None
    """For text whose records run over several lines."""
    delimiter: str | None = None
    """For CSV. By default it is the one of comma, semicolon, tab and `|` that fits the file."""
    columns: list[str] | None = None
    """For CSV without a header: the names of its columns."""
    flush_after: float | str | None = None
    """How long a last line without a line ending waits at most. By default, as long as its writer may finish it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.multiline and self.format != "text":
            raise BadSetting("applies only to format: text", "multiline")
        for key in ("delimiter", "columns"):
            if getattr(self, key) is not None and self.format != "csv":
                raise BadSetting("applies only to format: csv", key)
        if self.delimiter is not None and not (len(self.delimiter) == 1 and self.delimiter in _DELIMITERS):
            raise BadSetting('must be one ASCII character; write a tab as "\\t", in double quotes', "delimiter")
        if self.columns is not None and not 0 < len(self.columns) == len(set(self.columns)) <= MAX_COLUMNS:
            raise BadSetting(f"give from 1 to {MAX_COLUMNS:,} names, and each name once", "columns")
        if self.flush_after is not None:
            seconds(self.flush_after, "flush_after")

    @property
    def record_settings(self) -> list[object]:
        return [*super().record_settings, self.multiline and self.multiline.start, self.delimiter, self.columns]

    @property
    def has_byte_offsets(self) -> bool:
        return True

    def record_format(self, layout: Layout) -> Text:
        if layout.messages:  # A dead letter that is replayed after the job's source was changed from a topic.
            return super().record_format(layout)
        if layout.bare_returns:
            return BareReturns(self.record_format(replace(layout, bare_returns=False)))
        if self.format == "csv":
            return CsvRows(self.record_encoding, layout.delimiter or ",", layout.columns, padded=layout.padded)
        if self.format == "w3c":
            return W3cRows(self.record_encoding, layout.columns)
        if self.multiline:
            return Multiline(self.record_encoding, compile_setting(self.multiline.start, "start"))
        return super().record_format(layout)

    @classmethod
    def reading_like(cls, source: Source) -> "ByteSource":
        """Return the settings with which a sample file or text is read in place of `source`, as in a preview."""
        if isinstance(source, ByteSource):
            return source
        return cls(format=source.format, encoding=source.encoding, origin=source.origin, time=source.time)

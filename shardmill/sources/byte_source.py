"""The settings of the sources whose shards are streams of bytes: files, objects and standard input."""

import codecs
from collections.abc import Mapping
from typing import Literal

from msgspec.structs import force_setattr, replace

from shardmill.batch import Layout
from shardmill.core.record_time import RecordTime, compile_setting
from shardmill.core.settings import BadSetting, Settings
from shardmill.formats.bare_returns import BareReturns
from shardmill.formats.container import ContainerLog
from shardmill.formats.csv_rows import MAX_COLUMNS, CsvRows
from shardmill.formats.cutting import SelfCutting
from shardmill.formats.kubelet_paths import pod_fields
from shardmill.formats.lines import Text
from shardmill.formats.multiline import Multiline
from shardmill.formats.parquet_rows import ParquetRows
from shardmill.formats.w3c import W3cRows
from shardmill.job.units import seconds
from shardmill.sources.protocol import Source

_DELIMITERS = "\t\x01\x1f" + "".join(chr(code) for code in range(32, 127) if chr(code) != '"')
RUNTIME_TIME = RecordTime(field="__time__")
"""The default `time` of container logs: when the runtime wrote the record's first line."""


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

    format: Literal["text", "jsonl", "csv", "w3c", "container", "json", "parquet"] = "text"  # type: ignore[assignment]
    """`text` puts each line into `message`; `jsonl` is one object a line; `csv` takes its names from the header, or
    numbers the columns; `w3c` takes them from the latest `#Fields` line; `container` is the CRI format or Docker's;
    `json` is whole documents; `parquet` is for files and objects."""
    records: str | None = None
    """For JSON: the member of each document that holds the array of records, such as `Records`, or `a.b` within it."""
    multiline: MultilineSettings | None = None
    """For text or container logs whose records run over several lines."""
    delimiter: str | None = None
    """For CSV. By default it is the one of comma, semicolon, tab and `|` that fits the file."""
    columns: list[str] | None = None
    """For CSV without a header: the names of its columns."""
    flush_after: float | str | None = None
    """How long a last line without a line ending waits at most. By default, as long as its writer may finish it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.multiline and self.format not in ("text", "container"):
            raise BadSetting("applies only to format: text and format: container", "multiline")
        if self.records is not None and self.format != "json":
            raise BadSetting("applies only to format: json", "records")
        if self.records is not None and (not all(self.records.split(".")) or self.records.startswith("$.")):
            raise BadSetting("write the name of a member, such as Records, or several with dots between", "records")
        if self.format == "parquet" and not codecs.lookup(self.encoding).name.startswith("utf-8"):
            raise BadSetting("does not apply to format: parquet, whose text is always UTF-8", "encoding")
        if self.format == "container" and self.time is None:
            force_setattr(self, "time", RUNTIME_TIME)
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
        # Stored time indexes carry a checksum of this list, so it stays as it was for jobs without `records`.
        settings = [*super().record_settings, self.multiline and self.multiline.start, self.delimiter, self.columns]
        return [*settings, self.records] if self.records else settings

    @property
    def transcoded(self) -> bool:
        """In an encoding such as Shift JIS, a byte of a character may look like one of JSON's brackets."""
        return super().transcoded or (
            self.format == "json" and not codecs.lookup(self.encoding).name.startswith("utf-8")
        )

    @property
    def has_documents(self) -> bool:
        """Whether a file is one structure, in which line breaks mean nothing."""
        return self.format in ("json", "parquet")

    @property
    def has_byte_offsets(self) -> bool:
        return self.format != "parquet"

    def json_lines(self, form: Text, data: bytes) -> bytes | None:
        if isinstance(form, SelfCutting):
            return form.as_json_lines(data)
        return data if self.format == "parquet" else super().json_lines(form, data)

    def shard_fields(self, name: str) -> Mapping[str, str]:
        return pod_fields(name) if self.format == "container" else {}

    def record_format(self, layout: Layout) -> Text:
        if layout.messages:  # A dead letter that is replayed after the job's source was changed from a topic.
            return super().record_format(layout)
        if layout.bare_returns and self.format not in ("json", "container"):
            return BareReturns(self.record_format(replace(layout, bare_returns=False)))
        if self.format == "csv":
            return CsvRows(self.record_encoding, layout.delimiter or ",", layout.columns, padded=layout.padded)
        if self.format == "w3c":
            return W3cRows(self.record_encoding, layout.columns)
        if self.format == "json":
            from shardmill.formats.json_documents import JsonDocuments  # It compiles patterns, which slows the start.

            return JsonDocuments(self.records.split(".") if self.records else ())
        if self.format == "parquet":
            return ParquetRows("utf-8")
        start = compile_setting(self.multiline.start, "start") if self.multiline else None
        if self.format == "container":
            return ContainerLog(
                self.record_encoding, start, seconds(self.multiline.flush_after) if self.multiline else 0
            )
        return Multiline(self.record_encoding, start) if start else super().record_format(layout)

    @classmethod
    def reading_like(cls, source: Source) -> "ByteSource":
        """Return the settings with which a sample file or text is read in place of `source`, as in a preview."""
        if isinstance(source, ByteSource):
            return source
        return cls(format=source.format, encoding=source.encoding, origin=source.origin, time=source.time)

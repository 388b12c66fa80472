"""Parquet's rows as workers see them: JSON Lines, in which a damaged row group has left a line that says so."""

from shardmill.formats.lines import Decoded, JsonLines

UNREADABLE = b"# "
"""Begins the line that stands for rows which cannot be read, so that they become one dead letter."""


class ParquetRows(JsonLines):
    def decode(self, data: bytes) -> Decoded:
        if data.startswith(UNREADABLE):
            raise ValueError(data.removeprefix(UNREADABLE).partition(b"\n")[0].decode())
        return super().decode(data)

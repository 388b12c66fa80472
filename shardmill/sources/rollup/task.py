"""What the producer tells a worker about the windows of one piece."""

import msgspec

from shardmill.core.variables import resolve_path
from shardmill.sources.protocol import Reading
from shardmill.sources.rollup.progress import Windows


class Files(msgspec.Struct, frozen=True):
    """The absolute paths of what the query reads."""

    store: str
    ip_databases: list[str]

    @classmethod
    def of(cls, path: str, reading: Reading) -> "Files":
        return cls(str(resolve_path(path, reading.job_folder)), list(map(str, reading.ip_databases)))


class Task(msgspec.Struct, frozen=True):
    files: Files
    store: str
    every: int
    zone: str
    windows: list[Windows]
    parts: list[int]
    """The ids of the parts that held the windows' events when they were planned."""

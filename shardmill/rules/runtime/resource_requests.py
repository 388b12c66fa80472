"""The files, objects and tables that a script asks for. Texts are as it wrote them, with `${NAME}` unresolved."""

import hashlib
from dataclasses import dataclass, field, fields
from typing import Literal

import msgspec

MAX_SNAPSHOT_BYTES = 256 << 20
"""The limit on the size of all of one script's resources together."""
Format = Literal["csv", "json", "text", "binary"]


class Schedule(msgspec.Struct, frozen=True):
    """When to load a resource again, and to retry after a failure, in seconds. With an interval of 0 it loads once."""

    interval: float = 0
    first_back_off: float = 1
    longest_back_off: float = 60


class Content(msgspec.Struct, frozen=True):
    """How a file's or object's bytes are read."""

    format: Format
    encoding: str = "utf-8"
    errors: str = "strict"
    is_gzip: bool = False
    delimiter: str | None = None


@dataclass(frozen=True)
class Request:
    schedule: Schedule
    secrets: tuple[str, ...] = field(repr=False)
    """The password, or the key's id and secret."""

    @property
    def key(self) -> str:
        """The resource's name in a snapshot. Secrets are left out, as a short one could be guessed from the hash."""
        identity = [getattr(self, each.name) for each in fields(self) if each.name != "secrets"]
        return f"resource:{hashlib.sha256(ascii([type(self).__name__, identity]).encode()).hexdigest()[:32]}"


@dataclass(frozen=True)
class FileRequest(Request):
    path: str
    content: Content


@dataclass(frozen=True)
class ObjectRequest(Request):
    endpoint: str
    bucket: str
    name: str
    region: str | None
    content: Content


@dataclass(frozen=True)
class SqlRequest(Request):
    connector: str
    address: str
    username: str
    database: str
    table: str | None
    sql: str | None
    columns: tuple[tuple[str, str], ...]
    """Each column with its name in the result. Empty for all."""
    include: str | None
    exclude: str | None
    deleted_flag: str | None
    uses_tls: bool
    authority_file: str | None


@dataclass(frozen=True)
class LogstoreRequest(Request):
    endpoint: str
    project: str
    logstore: str
    columns: tuple[tuple[str, str], ...]
    """Each field with the name of its column."""
    start: str
    end: str
    """A time, `begin` or `end`."""
    include: str | None
    exclude: str | None
    keys: tuple[str, ...]
    upsert: str | None
    delete: str | None

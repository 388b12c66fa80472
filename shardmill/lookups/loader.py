"""Fetches the resources that a script uses, and refreshes them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Protocol

from shardmill.core.cpu_budget import off_budget
from shardmill.errors import InvalidInput, Unavailable
from shardmill.job.file import NamedLogstore
from shardmill.job.snapshot import pack
from shardmill.lookups.failures import reason
from shardmill.rules.runtime.resource_requests import FileRequest, LogstoreRequest, ObjectRequest, Request, SqlRequest
from shardmill.rules.runtime.resource_scope import parameter_text


class Fetcher(Protocol):
    name: str

    def load(self) -> bytes | None:
        """Return the resource, or None if it has not changed since the last call."""


@dataclass
class _Entry:
    request: Request
    fetcher: Fetcher
    data: bytes = b""
    due: float = 0
    back_off: float = 0
    problem: str | None = None

    def load(self) -> bool:
        """Try to load, set when to try next, and tell whether the data changed."""
        from shardmill.lookups.content import check_size

        schedule = self.request.schedule
        try:
            with off_budget():
                data = self.fetcher.load()
            check_size(len(data or b""))
        except Exception as error:
            self.problem = f"cannot read {self.fetcher.name}: {reason(error, self.request)}"
            self.back_off = min(2 * self.back_off or schedule.first_back_off, schedule.longest_back_off)
            self.due = time.monotonic() + self.back_off
            return False
        self.problem, self.back_off = None, 0
        self.due = time.monotonic() + (schedule.interval or inf)
        if data is None or data == self.data:
            return False
        self.data = data
        return True


class Loader:
    """Pass this to `compile_rules` as `resources`. One thread may refresh while another compiles."""

    def __init__(
        self, job_folder: Path, parameters: Mapping[str, object], logstores: Mapping[str, NamedLogstore] | None = None
    ) -> None:
        self._job_folder, self._logstores = job_folder, logstores or {}
        self._parameters = {name: parameter_text(value) for name, value in parameters.items()}
        self._fetched: dict[str, _Entry] = {}
        self._in_use: tuple[Mapping[str, str], Mapping[str, _Entry]] = ({}, {})
        """The parameters and resources of the last compiled script. It is replaced and never changed, so it needs no
        lock.
        """
        self._has_unreported_change = False

    def parameter(self, name: str) -> str | None:
        return self._parameters.get(name)

    def fetch(self, request: Request) -> bytes:
        entry = self._fetched.get(request.key)
        if entry is None or entry.request != request:
            entry = _Entry(request, self._fetcher(request))
            entry.load()
            if entry.problem:
                raise InvalidInput(entry.problem)
            self._fetched[request.key] = entry
        return entry.data

    def _fetcher(self, request: Request) -> Fetcher:
        # Most scripts have no resource, and start sooner without these modules.
        from shardmill.lookups.local_file import LocalFile
        from shardmill.lookups.s3_object import S3Object
        from shardmill.lookups.sql_table import SqlTable

        match request:
            case FileRequest():
                return LocalFile(request, self._job_folder)
            case ObjectRequest():
                return S3Object(request)
            case SqlRequest():
                return SqlTable(request, self._job_folder)
            case LogstoreRequest():
                from shardmill.lookups.logstore_table import LogstoreTable

                return LogstoreTable(request, self._job_folder, self._logstores)
        raise TypeError(f"no fetcher for {type(request).__name__}")

    def compiled(self, parameters: Mapping[str, str], requests: Sequence[Request]) -> None:
        entries = {request.key: self._fetched[request.key] for request in requests}
        self._fetched, self._in_use = dict(entries), (parameters, entries)

    def snapshot(self) -> dict[str, bytes]:
        """Return the newest version of everything that the last compiled script uses, for `Snapshot`."""
        parameters, entries = self._in_use
        return pack(parameters, {key: entry.data for key, entry in entries.items()})

    def problems(self) -> list[str]:
        """Return a message for each resource whose last refresh failed."""
        return [entry.problem for entry in self._in_use[1].values() if entry.problem]

    def refresh(self) -> bool:
        """Load what is due, and tell whether anything changed. If so, compile the script again to check the new data.

        Raises `Unavailable` if a load fails. That resource keeps its old data, and is not tried again until its
        back-off has passed. If another resource has changed meanwhile, the next call reports it.
        """
        if self._has_unreported_change:
            self._has_unreported_change = False
            return True
        due = [entry for entry in self._in_use[1].values() if entry.due <= time.monotonic()]
        changes = [entry.load() for entry in due]
        if problems := [entry.problem for entry in due if entry.problem]:
            self._has_unreported_change = any(changes)
            raise Unavailable(f"{'; '.join(problems)}; the last good version stays in use")
        return any(changes)

"""A table of a logstore's events, which is kept up to date by reading only the new ones."""

from collections.abc import Hashable, Mapping
from operator import itemgetter
from pathlib import Path

from shardmill.clients.sls.logstore import SlsSettings
from shardmill.core.events import Event, text_of
from shardmill.core.variables import expand, resolve_path
from shardmill.errors import suggestion
from shardmill.job.file import NamedLogstore
from shardmill.logstore.manifest import is_store
from shardmill.lookups.content import check_size
from shardmill.lookups.logstore_feeds import Feed, FolderFeed, HostedFeed, Position
from shardmill.rules.runtime.resource_requests import LogstoreRequest
from shardmill.rules.runtime.tables import Table
from shardmill.rules.search.matching import predicate_of
from shardmill.rules.search.syntax import parse_query

MAX_ROWS = 500_000
"""The rows stay in the producer's memory between two looks, where each takes about 300 bytes more than its text."""


class LogstoreTable:
    def __init__(self, request: LogstoreRequest, job_folder: Path, named: Mapping[str, NamedLogstore]) -> None:
        self._request, self._job_folder, self._named = request, job_folder, named
        self.name = f"the logstore {request.logstore}"
        self._feed: Feed | None = None
        self._columns = {new: old for old, new in request.columns}
        self._includes, self._upserts = (
            predicate_of(parse_query(it or "*")) for it in (request.include, request.upsert)
        )
        self._excludes, self._deletes = (
            predicate_of(parse_query(it or "not *")) for it in (request.exclude, request.delete)
        )
        self._start_over()

    def _start_over(self) -> None:
        self._rows: dict[Hashable, tuple[Position, tuple[str, ...]]] = {}
        """A deleted row stays without its cells, so that an older event which arrives later cannot bring it back."""
        self._size, self._has_changed = 0, True

    def load(self) -> bytes | None:
        self._feed = self._feed or self._open()
        for position, event in self._feed.news(self._start_over):
            self._add(position, event)
        if not self._has_changed:
            return None
        rows = (cells for _, cells in sorted(self._rows.values(), key=itemgetter(0)) if cells)
        data, self._has_changed = Table.from_rows(list(self._columns), rows).encode(), False
        if not self._request.schedule.interval:
            self._rows.clear()
        return data

    def _open(self) -> Feed:
        request = self._request
        name, project = expand(request.logstore), expand(request.project)
        if named := self._named.get(f"{project}/{name}") or self._named.get(name):
            return FolderFeed(resolve_path(named.path, self._job_folder), request.start, request.end, named.is_target)
        if is_store(folder := resolve_path(request.logstore, self._job_folder)):
            return FolderFeed(folder, request.start, request.end, may_be_missing=False)
        if not (request.endpoint and all(request.secrets)):
            hint = (
                suggestion(name, self._named) or f"; give its folder in the job file, as in logstores: {{{name}: PATH}}"
            )
            raise ValueError(f"the job does not name it, and the script has no endpoint and keys for it{hint}")
        self.name += " (which the job's 'logstores' does not list)"
        key_id, secret = request.secrets
        settings = SlsSettings(
            endpoint=request.endpoint,
            project=request.project,
            logstore=request.logstore,
            access_key_id=key_id,
            access_key_secret=secret,
        )
        return HostedFeed(settings, request.start, request.end)

    def _add(self, position: Position, event: Event) -> None:
        row = {new: text_of(event.get(old, "")) for new, old in self._columns.items()}
        visible: Event = {**event, **{new: row[new] for new, old in self._columns.items() if old in event}}
        if not self._includes(visible) or self._excludes(visible):
            return
        is_deletion = self._deletes(visible)
        if not is_deletion and not self._upserts(visible):
            return
        key = tuple(row[name] for name in self._request.keys) or position
        held_position, held = self._rows.get(key, ((), ()))
        if held_position >= position:
            return
        if not held_position and len(self._rows) >= MAX_ROWS:
            raise ValueError(f"it has more than the limit of {MAX_ROWS:,} rows; set primary_keys or from_time")
        cells = () if is_deletion else tuple(row.values())
        check_size(size := self._size + sum(map(len, cells)) - sum(map(len, held)))
        self._rows[key], self._size = (position, cells), size
        self._has_changed |= cells != held

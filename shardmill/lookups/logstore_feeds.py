"""Reading the events that a logstore has gained since the last look, from a folder or from the hosted service."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from shardmill.clients.sls.log_groups import events_of, text
from shardmill.clients.sls.logstore import Logstore, SlsSettings
from shardmill.core.events import Event, decode_event, text_of
from shardmill.job.units import moment
from shardmill.logstore.layout import TIME, json_lines
from shardmill.logstore.manifest import Part, is_store, open_manifest

Position = tuple[int, ...]
"""An event's time, and then its place in the store. It is the same if the event is read again."""
_GROUPS_AT_ONCE = 100
_REQUEST_SECONDS = 30


class Feed(Protocol):
    def news(self, start_over: Callable[[], None]) -> Iterator[tuple[Position, Event]]:
        """Yield the new events, or after an error some earlier ones too. `start_over` discards all earlier events."""


class FolderFeed:
    def __init__(self, folder: Path, start: str, end: str, may_be_missing: bool) -> None:
        self._folder, self._may_be_missing = folder, may_be_missing
        self._start = time.time() if start == "end" else -math.inf if start == "begin" else moment(start)
        self._end = math.inf if end == "end" else -math.inf if end == "begin" else moment(end)
        self._store = ""
        self._read: dict[int, tuple[int, int]] = {}
        """For each partition, the offset up to which it has been read, and the number of rows before that."""

    def news(self, start_over: Callable[[], None]) -> Iterator[tuple[Position, Event]]:
        store, partitions = self._parts()
        if store == self._store:
            yield from self._new_rows(partitions)
        # Offsets survive compaction, but do not show that retention or a replacement has removed rows. The counts do.
        counts = {id: sum(part.contents.rows for part in parts) for id, parts in partitions.items()}
        if store != self._store or counts != {id: rows for id, (_, rows) in self._read.items()}:
            start_over()
            self._store, self._read = store, {}
            yield from self._new_rows(partitions)

    def _parts(self) -> tuple[str, dict[int, list[Part]]]:
        """Return the store's id, and the parts of each partition that may have events of the time range."""
        if not is_store(self._folder):
            if self._may_be_missing:
                return "", {}
            raise ValueError(f"there is no logstore at {self._folder}")
        with open_manifest(self._folder) as manifest:
            found = {
                each.id: manifest.parts_holding(each.id, 0, each.size)
                for each in manifest.partitions()
                if not each.removed and each.latest >= self._start and each.earliest < self._end
            }
            return manifest.store_id(), {id: parts for id, parts in found.items() if parts}

    def _new_rows(self, partitions: Mapping[int, list[Part]]) -> Iterator[tuple[Position, Event]]:
        from shardmill.logstore.parquet import read_rows

        for id, parts in partitions.items():
            for part in parts:
                offset, rows = self._read.get(id, (0, 0))
                if offset >= (end := part.first + part.contents.size):
                    continue
                for table in read_rows(part, offset, end):
                    for line in json_lines(table.to_pydict()).split(b"\n")[:-1]:
                        event: Event = dict(decode_event(line))
                        rows += 1
                        if self._start <= (seconds := int(text_of(event[TIME]))) < self._end:
                            yield (seconds, id, rows), event
                self._read[id] = end, rows


class HostedFeed:
    """Its time range is that in which the service received the logs."""

    def __init__(self, settings: SlsSettings, start: str, end: str) -> None:
        self._logstore = Logstore(settings, _REQUEST_SECONDS)
        self._start, self._end = (each if each in ("begin", "end") else int(moment(each)) for each in (start, end))
        self._cursors: dict[int, int] | None = None

    def news(self, start_over: Callable[[], None]) -> Iterator[tuple[Position, Event]]:
        logstore = self._logstore
        shards = logstore.shards()
        if self._cursors is None:
            self._cursors = {shard: logstore.cursor(shard, self._start) for shard in shards}
        for shard in shards:
            if (cursor := self._cursors.get(shard, 0)) >= (end := logstore.cursor(shard, self._end)):
                continue
            cursor = max(cursor, logstore.cursor(shard, "begin"))
            while cursor < end:
                try:
                    pulled = logstore.pull(shard, cursor, end, _GROUPS_AT_ONCE)
                except OverflowError:
                    pulled = logstore.pull(shard, cursor, end, 1)
                if pulled.next <= cursor:
                    raise logstore.failure("Unavailable", f"shard {shard} does not give the logs after its cursor")
                groups, _ = logstore.groups_in(pulled.data)
                for place, event in enumerate(map(_as_text, events_of(groups))):
                    yield (int(text_of(event[TIME])), shard, cursor, place), event
                self._cursors[shard] = cursor = pulled.next


def _as_text(event: Mapping[Any, Any]) -> Event:
    """Bytes that are not UTF-8 become question marks, since a table holds only text."""
    return {text(name): text(value).encode(errors="replace").decode() for name, value in event.items()}

"""Computes the rows of a piece's windows, in a worker."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import msgspec

from shardmill.core.events import encode_lines
from shardmill.core.range_map import RangeMap
from shardmill.core.revisions import Revised
from shardmill.errors import ShardmillError, Unavailable
from shardmill.logstore.layout import ORIGINAL_TIME, TIME
from shardmill.logstore.manifest import Manifest, is_store, open_manifest
from shardmill.logstore.retention import GRACE_SECONDS
from shardmill.query.ranges import parse_range
from shardmill.query.rows import Range
from shardmill.query.stores import PartRows
from shardmill.query.windows.running import FailedWindow, check_query, count_events, run_windows
from shardmill.query.windows.shared_run import WindowRows
from shardmill.query.windows.windows import Window, WindowQuery
from shardmill.sources.message_format import Messages
from shardmill.sources.message_log import BLOCK_BYTES
from shardmill.sources.protocol import MessageBlock
from shardmill.sources.rollup.failures import REVISION, Failure
from shardmill.sources.rollup.grid import Grid
from shardmill.sources.rollup.task import Files, Task

_CHECKED_PARTS = 100


def check(query: str, zone: str, files: Files) -> list[str]:
    """Raise `BadQuery` if the query is invalid for the store's newest events. Warn of fields that they lack."""
    parts, columns = [], []
    with suppress(ShardmillError):  # `check` and the run say what is wrong with the store.
        if is_store(Path(files.store)):
            with open_manifest(Path(files.store)) as manifest:
                parts, columns = manifest.parts_during()[:_CHECKED_PARTS], manifest.columns()
    checked = _window_query(query, zone, files)
    remarks = check_query(checked, PartRows(parts[:1], columns))
    if remarks and parts[1:]:
        with suppress(ShardmillError):  # A field may have had another type, which only its own windows get to see.
            remarks = check_query(checked, PartRows(parts, columns))
    return [f"source.query: {each.replace('no event in this time range', 'no recent event')}" for each in remarks]


def compute(query: str, task: Task, version: int) -> Iterator[MessageBlock]:
    grid, revisions = Grid(task.every, task.zone), RangeMap()
    for first, end, revision in task.windows:
        revisions.set(grid.start_of(first), grid.start_of(end), revision)
    span = Range(grid.start_of(task.windows[0].first), grid.start_of(task.windows[-1].end))
    folder, lost = Path(task.files.store), 0
    if not is_store(folder):
        raise Unavailable(f"there is no logstore at {folder}")
    with open_manifest(folder) as manifest, manifest.snapshot():
        parts = manifest.parts_by_id(task.parts, time.time() - GRACE_SECONDS / 2)
        store = PartRows(parts, manifest.columns())
        if manifest.store_id() != task.store or len(parts) < len(task.parts):
            # No attempt has written a row, or its copy would be used. A later revision follows for any change.
            store = _present_parts(manifest, span)
            for earliest, latest in _removed_times(manifest):
                gone = grid.start_of(grid.window_at(earliest)), grid.start_of(grid.window_at(latest) + 1)
                lost += sum(grid.window_at(end) - grid.window_at(start) for start, end in revisions.filled(*gone))
                revisions.set(*gone, 0)
    counts: dict[int, int] = defaultdict(int)
    for start, events in count_events(store, span, grid.step):
        if revisions[start]:
            counts[grid.window_at(start)] += events
    windows = [Window(grid.start_of(each), grid.start_of(each + 1), events) for each, events in counts.items()]
    yield from _Rows(query, task.zone, task.files, revisions, version).blocks(store, windows)
    yield MessageBlock(Messages().payload(), lost, [Revised(*each, version) for each in revisions.filled()])


def compute_again(query: str, zone: str, failure: Failure, version: int) -> MessageBlock:
    """For a replay: return the rows of a window that failed, or a record that fails again."""
    folder, span = Path(failure.files.store), Range(failure.start, failure.end)
    if not is_store(folder):
        return MessageBlock(msgspec.structs.replace(failure, reason=f"there is no logstore at {folder}").record())
    with open_manifest(folder) as manifest, manifest.snapshot():
        store, removed = _present_parts(manifest, span), _removed_times(manifest)
    if any(earliest < span.end and span.start <= latest for earliest, latest in removed):
        return MessageBlock(msgspec.structs.replace(failure, reason="retention has removed its events").record())
    events = sum(count for _, count in count_events(store, span, failure.end - failure.start))
    revisions = RangeMap()
    revisions.set(failure.start, failure.end, failure.revision)
    rows = _Rows(query, zone, failure.files, revisions, version)
    windows = [Window(failure.start, failure.end, events)] * bool(events)
    found = rows.as_messages(b"".join(rows.lines(store, windows)))
    if not revisions[failure.start]:
        return MessageBlock(found.values[0])
    return MessageBlock(found.payload(), revised=[Revised(failure.start, failure.end, version)])


def _window_query(query: str, zone: str, files: Files) -> WindowQuery:
    ip_databases = list(map(Path, files.ip_databases))
    return WindowQuery(query, parse_range(None, None, zone)[1], Path(files.store).name, ip_databases)


def _present_parts(manifest: Manifest, span: Range) -> PartRows:
    ids = [part.id for part in manifest.parts_during(*span)]
    return PartRows(manifest.parts_by_id(ids, time.time()), manifest.columns())


def _removed_times(manifest: Manifest) -> list[tuple[int, int]]:
    return [(each.earliest, each.latest) for each in manifest.partitions() if each.removed]


class _Rows:
    def __init__(self, query: str, zone: str, files: Files, revisions: RangeMap, version: int) -> None:
        """A window that fails is taken out of `revisions`, so that targets keep its earlier rows."""
        self._query = _window_query(query, zone, files)
        self._files, self._revisions, self._version = files, revisions, version

    def blocks(self, store: PartRows, windows: Sequence[Window]) -> Iterator[MessageBlock]:
        block = bytearray()
        for lines in self.lines(store, windows):
            block += lines
            if len(block) >= BLOCK_BYTES:
                yield MessageBlock(self.as_messages(bytes(block)).payload())
                block.clear()
        if block:
            yield MessageBlock(self.as_messages(bytes(block)).payload())

    def lines(self, store: PartRows, windows: Sequence[Window]) -> Iterator[bytes]:
        """Yield JSON Lines in the order of the windows. They wait in a file, so that DuckDB's memory is free again."""
        places: Mapping[int, list[tuple[int, int]]] = {window.start: [] for window in windows}
        ends = {window.start: window.end for window in windows}
        with SpooledTemporaryFile(2 * BLOCK_BYTES) as spool:
            for result in run_windows(self._query, store, windows):
                start, revision = result.start, self._revisions[result.start]
                if isinstance(result, FailedWindow):
                    lines = Failure(result.reason, start, ends[start], revision, self._files).record() + b"\n"
                    self._revisions.set(start, ends[start], 0)
                    places[start].clear()
                else:
                    lines = _encode(result, revision)
                places[start].append((spool.tell(), spool.write(lines)))
            for offset, size in (place for of_window in places.values() for place in of_window):
                spool.seek(offset)
                yield spool.read(size)

    def as_messages(self, lines: bytes) -> Messages:
        values = lines.split(b"\n")[:-1]
        return Messages([self._version] * len(values), [0] * len(values), values)


def _encode(result: WindowRows, revision: int) -> bytes:
    columns = dict(zip(result.columns, zip(*result.rows, strict=True), strict=True))
    columns.pop(REVISION, None)
    row = _row_class(tuple(columns), omits_nulls=result.has_star)
    return encode_lines(list(map(row, repeat(result.start, len(result.rows)), repeat(revision), *columns.values())))


@lru_cache(64)
def _row_class(columns: tuple[str, ...], *, omits_nulls: bool) -> type:
    """A `__time__` that the query selects moves to another field, as that is the window's start."""
    moved = ORIGINAL_TIME
    while moved in columns:
        moved += "_"
    names = [TIME, REVISION, *(moved if name == TIME else name for name in columns)]
    keys = {f"f{index}": name for index, name in enumerate(names)}
    return msgspec.defstruct(
        "Row", [(key, Any, None) for key in keys], rename=keys, omit_defaults=omits_nulls, gc=False
    )

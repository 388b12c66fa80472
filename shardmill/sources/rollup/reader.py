"""Plans a rollup's windows from the manifest of its store. It reads no event.

The job has one shard. Its mark says which windows wait, and a piece's position is the version of its rows.
"""

import time
from bisect import bisect_left
from collections.abc import Mapping
from itertools import islice
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from shardmill.batch import LIVE, Blocks, Piece, PieceResult, Shard
from shardmill.core.messages import count_of, say
from shardmill.core.range_map import EVERYWHERE, RangeMap
from shardmill.errors import InvalidInput, ShardmillError
from shardmill.logstore.changes import read_changes
from shardmill.logstore.manifest import Manifest, is_store, open_manifest
from shardmill.sources.message_log import LAYOUT, copy_messages
from shardmill.sources.protocol import Cut, Reading, Survey
from shardmill.sources.rollup.grid import Grid, time_text
from shardmill.sources.rollup.progress import Progress
from shardmill.sources.rollup.task import Files, Task
from shardmill.sources.rollup.volume import Volume

if TYPE_CHECKING:
    from shardmill.sources.rollup.source import Rollup

SHARD = "windows"
_POLL_SECONDS = 1
"""A window that keeps getting late events is revised no more often than this."""
_MOST_RANGES = 5000
_MOST_REDUCTION = 16
"""A batch's size goes by its rows. It reads up to this many times as much if the query is seen to reduce its events."""
_BATCHES_PER_BACKLOG, _SMALLEST_BATCH_BYTES = 16, 1 << 20
"""Even a small backlog is cut into several batches, so that all workers get some."""


class RollupReader:
    def __init__(self, source: "Rollup", reading: Reading) -> None:
        self._source, self._reading, self._name = source, reading, source.path.rstrip("/")
        self._files = Files.of(source.path, reading)
        self._folder = Path(self._files.store)
        self._grid = Grid(source.every_seconds, source.zone)
        self._range = (*map(self._grid.first_from, reading.window),) if reading.window else EVERYWHERE
        self._due = EVERYWHERE[0]
        """The first window that is not due."""
        self._decoded: tuple[bytes, Progress] | None = None
        self._volume, self._largest_backlog = Volume(), 0
        self._planned_bytes: dict[int, int] = {}
        self._reduction = 1.0
        self._warnings: set[str] = set()
        self._next_look = 0.0

    def survey(self, shards: Mapping[str, Shard], *, thorough: bool) -> Survey:
        if not thorough and time.monotonic() < self._next_look:
            return Survey()
        shard = shards.get(SHARD) or self._new_shard()
        progress, now = self._progress(shard).copy(), time.time() - self._source.delay_seconds
        is_first_look = self._due == EVERYWHERE[0]
        if self._reading.follow or is_first_look:
            self._due = self._grid.window_at(int(now))
        until_due = self._grid.start_of(self._due + 1) - now
        self._next_look = time.monotonic() + min(_POLL_SECONDS, until_due) if self._reading.follow else inf
        if not is_store(self._folder):
            return Survey()
        try:
            with open_manifest(self._folder) as manifest:
                survey = self._compare(manifest, shard, progress)
        except ShardmillError as error:
            return Survey(problems=[f"{self._name}: {error}"])
        if is_first_look and not self._reading.follow:
            self._mention_later_windows(progress)
        return survey

    def unread(self, shard: Shard, cursor: int) -> int:
        windows = self._due_windows(self._progress(shard))
        return self._size_of(windows.start, windows.stop) if windows else 0

    def cut(self, shard: Shard, start: int, wanted: int, stop: int | None, by_reference: bool) -> Cut | None:
        progress, grid = self._progress(shard).copy(), self._grid
        if not (due := self._due_windows(progress)):
            return None
        # Lanes share the windows through the mark, so one must not seem to read again what another has planned.
        if start < (head := max(shard.cursors.values(), default=0)):
            return Cut(shard, Piece(SHARD, shard.name, head, head, 0), None)
        share = max(_SMALLEST_BATCH_BYTES, self._largest_backlog // _BATCHES_PER_BACKLOG)
        most = min(share, wanted * self._reduction)
        count = bisect_left(due, most, key=lambda window: self._size_of(due.start, window + 1)) + 1
        windows = progress.plan(list(islice(progress.waiting.filled(due.start, due[:count].stop), _MOST_RANGES)))
        first, end = windows[0].first, windows[-1].end
        with open_manifest(self._folder) as manifest, manifest.snapshot():
            if manifest.store_id() != progress.store or progress.newly_removed(manifest.partitions()):
                self._next_look = 0
                return None
            parts = [part.id for part in manifest.parts_during(grid.start_of(first), grid.start_of(end))]
        task = Task(self._files, progress.store, progress.every, progress.zone, windows, parts)
        version, size = max(start, time.time_ns() // 1000), self._size_of(first, end)
        self._planned_bytes = dict(list(self._planned_bytes.items())[-255:]) | {version: size}
        piece = Piece(SHARD, shard.name, version, version + 1, 0, LAYOUT, msgspec.msgpack.encode(task))
        return Cut(self._with(shard, progress), replace(piece, message_bytes=size), None)

    def apply(self, shard: Shard, result: PieceResult) -> Shard:
        if planned := self._planned_bytes.pop(result.start, 0):
            self._reduction = min(_MOST_REDUCTION, planned / max(1, result.size))
        return shard

    def skip_to_end(self, shard: Shard) -> tuple[Shard, int]:
        progress = self._progress(shard).copy()
        for each in progress.waiting.filled(end=self._due):
            progress.skipped.set(*each, 1)
        progress.waiting.set(EVERYWHERE[0], self._due, 0)
        return self._with(shard, progress), 0

    def fetch(self, shard: Shard, piece: Piece) -> Blocks:
        return copy_messages(self._source, piece)

    def set_aside(self, shard: Shard) -> None:
        self._due = EVERYWHERE[0]

    def stop(self) -> bool:
        return False

    def ended(self) -> bool:
        return self._next_look == inf

    def close(self) -> None:
        pass

    def _compare(self, manifest: Manifest, shard: Shard, progress: Progress) -> Survey:
        reading, survey, before = self._reading, Survey(grown=[SHARD]), self._progress(shard)
        if reading.target_marker and (self._folder / reading.target_marker).exists():
            raise ShardmillError("a job cannot read the logstore that it writes")
        if (store := manifest.store_id()) != progress.store:
            progress.change_store(store, self._grid)
        changes = read_changes(manifest, progress.change, {id: each.size for id, each in progress.partitions.items()})
        refused = progress.take_changes(changes, self._grid, is_first=not before.store)
        if reading.window and reading.lane not in shard.cursors:
            progress.reopen(*self._range, again=reading.again)
            shard = replace(shard, cursors={**shard.cursors, reading.lane: 0})
            for each in progress.expired.filled(*self._range):
                refused.set(*each, 1)
        survey.warnings = self._warn_of(refused)
        if reading.lane == LIVE:
            survey.lost, progress.lost = [(f"{self._name}/{name}", size) for name, size in progress.lost], []
        due = self._due_windows(progress)
        self._volume = Volume(manifest.parts_during(*map(self._grid.start_of, (due.start, due.stop))) if due else ())
        self._largest_backlog = max(self._largest_backlog, self._size_of(due.start, due.stop)) if due else 0
        # Most changes are to the newest window, which already waits. They are stored with the next that matters.
        if survey.lost or survey.warnings or reading.window or not _plans_alike(before, progress):
            survey.changed.append(self._with(shard, progress))
        else:
            self._decoded = shard.mark, progress
        return survey

    def _new_shard(self) -> Shard:
        mark = Progress(self._source.every_seconds, self._source.zone).encode()
        return Shard(SHARD, self._name, time.time(), layout=LAYOUT, mark=mark, is_computed=True)

    def _progress(self, shard: Shard) -> Progress:
        """The result must not be changed."""
        if not self._decoded or self._decoded[0] != shard.mark:
            progress = Progress.decode(shard.mark)
            if (progress.every, progress.zone) != (self._source.every_seconds, self._source.zone):
                raise InvalidInput(
                    f"the job has run with windows of {progress.every} s in the zone {progress.zone}. To change them,"
                    " give it new targets and run 'shardmill reset', or make it a new job"
                )
            self._decoded = shard.mark, progress
        return self._decoded[1]

    def _with(self, shard: Shard, progress: Progress) -> Shard:
        self._decoded = progress.encode(), progress
        shard = replace(shard, mark=self._decoded[0])
        return replace(shard, size=self.unread(shard, 0))

    def _due_windows(self, progress: Progress) -> range:
        return progress.waiting.extent(self._range[0], min(self._range[1], self._due))

    def _size_of(self, first: int, end: int) -> int:
        return max(1, self._volume.between(self._grid.start_of(first), self._grid.start_of(end)))

    def _warn_of(self, refused: RangeMap) -> list[str]:
        if not (windows := refused.extent(*EVERYWHERE)):
            return []
        start, end = (time_text(self._grid.start_of(each)) for each in (windows.start, windows.stop))
        warning = (
            f"{self._name}: windows between {start} and {end} are not computed,"
            " because retention has removed some of their events; any rows delivered for them stay as they are"
        )
        is_new = warning not in self._warnings
        self._warnings = {*islice(self._warnings, 1000), warning}
        return [warning] * is_new

    def _mention_later_windows(self, progress: Progress) -> None:
        later = list(progress.waiting.filled(max(self._due, self._range[0]), self._range[1]))
        if count := sum(end - first for first, end in later):
            due = time_text(self._grid.start_of(later[0][0] + 1) + self._source.delay_seconds)
            say(f"{count_of(count, 'window')} with events {'is' if count == 1 else 'are'} not due before {due}")


def _plans_alike(one: Progress, other: Progress) -> bool:
    """Whether the two differ at most in how far they have read the store's changes."""
    traits = [
        (each.store, each.lost, each.partitions.keys(), each.newest_partition, each.waiting, each.expired)
        for each in (one, other)
    ]
    return traits[0] == traits[1]

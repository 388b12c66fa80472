"""How a file's last record ends: whether it has to wait for more, and what a later file has of it."""

import os
from collections.abc import Mapping
from math import inf

from shardmill.batch import MAX_RECORD_BYTES, Layout, Shard
from shardmill.formats.container import ContainerLog
from shardmill.formats.cutting import Read, after_nuls, find_cut
from shardmill.formats.lines import Text
from shardmill.sources.byte_source import ByteSource
from shardmill.sources.files.content import Content
from shardmill.sources.files.continuations import Continuations
from shardmill.sources.files.identity.marks import FileMark
from shardmill.sources.files.last_line import SETTLE_SECONDS, Signs, quiet_needed
from shardmill.sources.files.listing import printable
from shardmill.sources.files.tracked_files import TrackedFiles
from shardmill.sources.protocol import Reading


class Endings:
    def __init__(self, source: ByteSource, tracked: TrackedFiles, reading: Reading) -> None:
        self._tracked, self._reading = tracked, reading
        self.shards: Mapping[str, Shard] = {}
        """As of the last survey."""
        self.continuations = None
        if isinstance(form := source.record_format(Layout()), ContainerLog):
            self.continuations = Continuations(form, tracked, self._quiet_still_needed)

    def wait_for_last_record(self, shard: Shard, mark: FileMark, content: Content) -> float:
        if content.compressed and content.damage:
            return inf
        if mark.line_goes_on_in:
            return inf if self.rest_of_line(shard) is None else 0
        own = 0 if content.compressed else self._quiet_still_needed(shard, content)
        return max(own, self.wait_for_next_generation(shard, mark) or 0)

    def wait_for_next_generation(self, shard: Shard, mark: FileMark) -> float | None:
        """For how long the next generation may still complete the shard's last records. None if it cannot."""
        if not self.continuations:
            return None
        if (undecided := self.continuations.wait_for_decision(shard)) is not None:
            return max(undecided, SETTLE_SECONDS)
        id = self.continuations.empty_successor(shard, mark)
        content = self._tracked.content_of(id) if id and id in self.shards else None
        return self._quiet_still_needed(self.shards[id], content) if id and content else None

    def _quiet_still_needed(self, shard: Shard, content: Content) -> float:
        tracked, stamp = self._tracked.by_id[shard.id], content.stamp()
        is_rotated = tracked.entry.is_deleted or os.path.basename(printable(tracked.entry.path)) != os.path.basename(
            shard.name
        )
        has_grown = stamp.modified_ns / 1e9 > shard.found
        is_followed = self._reading.follow or self._reading.is_followed
        needed = quiet_needed(Signs(content.has_writer(), stamp.size, has_grown, is_rotated, is_followed))
        if stamp.size != tracked.entry.stamp.size or content.stamp().size != stamp.size:
            return max(needed, SETTLE_SECONDS + 1)  # It has grown since the last look, so its end is not the one read.
        return needed - tracked.idle

    def rest_of_line(self, shard: Shard) -> bytes | None:
        """What the truncated file has of the line that the shard ends with. None while more of that may come."""
        id = FileMark.decode(shard.mark).line_goes_on_in
        if id not in self._tracked.by_id:
            return b""
        if (content := self._tracked.content_of(id)) is None:
            return None
        later = self.shards[id]
        mark, is_finished = (
            FileMark.decode(later.mark),
            content.compressed or self._quiet_still_needed(later, content) <= 0,
        )
        line = first_line(content.read, finished=is_finished) if mark.splits_line else b""
        return line if (line or is_finished) and self._tracked.is_intact(id, mark, content, 0) else None


def first_line(read: Read, *, finished: bool) -> bytes:
    """With its line ending; without one only if the file is finished."""
    start = after_nuls(read, 0)
    return read(start, min(MAX_RECORD_BYTES, find_cut(read, Text("utf-8"), start, 1, finished=finished) - start))
